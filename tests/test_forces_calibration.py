import copy
import dataclasses

import numpy as np
import openmm
import pytest
from forces_helpers import KT, context_of, evaluate
from openmm import app
from scipy.special import softmax

from openmm_forces import add_rotamer_forces, calibrate
from openmm_forces.calibration import capped as capped_module
from openmm_forces.calibration import run
from openmm_forces.calibration.capped import capped_residue
from openmm_forces.calibration.fit import CorrectionFit
from openmm_forces.calibration.jumps import propose, remember
from openmm_forces.calibration.reweighting import unbiased_weights
from openmm_forces.calibration.sampling import sample_torsions
from openmm_forces.calibration.states import axes_of, state_of
from openmm_forces.calibration.target import Target, shipped_targets
from openmm_forces.correction import load_correction
from openmm_forces.residues import select_side_chains
from openmm_forces.splines import total
from rotamer_plugin import RotamerError
from rotamer_plugin.cli import main
from rotamer_plugin.library import load_library

AMBER = "amber14/protein.ff14SB.xml"


@pytest.fixture(scope="module")
def amber():
    return app.ForceField(AMBER)


def skeleton(capped):
    """Keep only bonds and angles, under which every torsion is uniform."""
    system = copy.deepcopy(capped.system)
    for index, force in reversed(list(enumerate(capped.system.getForces()))):
        if not isinstance(force, openmm.HarmonicBondForce | openmm.HarmonicAngleForce):
            system.removeForce(index)
    return dataclasses.replace(capped, system=system)


def populations(variant, samples, weights=None):
    counts = np.bincount(state_of(axes_of(variant), samples), weights)
    return counts / counts.sum()


def flat_target(wanted):
    return Target(np.tile(wanted, (36, 36, 1)), np.ones((36, 36)))


def test_sampler_draws_a_known_distribution(amber):
    capped = skeleton(capped_residue(amber, "VAL"))
    torsions, well = (
        select_side_chains(capped.topology)[0][0].torsions,
        openmm.PeriodicTorsionForce(),
    )
    for atoms in torsions:
        well.addTorsion(*atoms, 1, 1.0, -KT)
    capped.system.addForce(well)
    samples = sample_torsions(capped, 1500, 300.0, 0)
    np.testing.assert_allclose(np.cos(samples - 1).mean(0), 0.4464, atol=0.08)  # I1(1) / I0(1)


def test_free_form_alone_gives_the_populations_of_the_library(amber):
    capped = skeleton(capped_residue(amber, "SER"))
    add_rotamer_forces(capped.system, capped.topology)
    samples = sample_torsions(capped, 1500, 300.0, 0)
    expected = load_library(None, 5)["SER"].probabilities(*np.degrees(samples.T[:2]))
    wells = np.eye(3)[state_of(axes_of("SER"), samples)]
    for half in (samples[:, 1] > 0, samples[:, 1] < 0):
        np.testing.assert_allclose(wells[half].mean(0), expected[half].mean(0), atol=0.08)


def test_fit_reweights_to_the_target_and_spares_the_backbone():
    rng = np.random.default_rng(0)
    backbone = rng.vonmises([-1.4, 0], [12, 0], (60000, 2))  # Phi in one band, as in proteins.
    own = softmax(np.outer(np.sin(backbone[:, 1]), [1.5, 0, -1]) + np.array([-1, 0, 1]), axis=1)
    wells = (own.cumsum(1) < rng.random((60000, 1))).sum(1)
    samples = np.column_stack([backbone, np.radians(60 + 120 * wells + rng.normal(0, 12, 60000))])
    wanted = np.array([0.5, 0.2, 0.3])
    maps = CorrectionFit("SER", flat_target(wanted)).add(samples[:6000])
    held_out = samples[6000:]
    weight = np.exp(-total(maps, held_out))
    for half in (held_out[:, 1] > 0, held_out[:, 1] < 0):
        np.testing.assert_allclose(
            populations("SER", held_out[half], weight[half]), wanted, atol=0.07
        )
        assert weight[half].mean() == pytest.approx(1, abs=0.15)


def test_second_run_settles_a_well_that_the_first_never_saw():
    rng = np.random.default_rng(1)
    backbone = rng.vonmises([-1.4, 0], [12, 0], (400, 2))
    states = np.array([[*angles, chi] for angles in backbone for chi in np.radians([60, 180, -60])])
    own, wanted = np.tile([1e-4, 0.3, 0.7], 400), np.array([0.4, 0.3, 0.3])
    fit, weight, errors = CorrectionFit("SER", flat_target(wanted)), own, []
    for count in (2000, 8000):
        maps = fit.add(rng.choice(states, count, p=weight / weight.sum()))
        weight = own * np.exp(-total(maps, states))
        errors.append(np.abs(populations("SER", states, weight) - wanted).max())
    assert errors[1] < 0.03 < 0.1 < errors[0]


def test_polishing_brings_a_flat_group_closer_where_the_correction_is_steep(monkeypatch):
    rng, size = np.random.default_rng(2), 200_000
    backbone = rng.vonmises([-1.4, 0], [12, 0], (size, 2))
    chi1, chi2 = rng.choice(np.radians([60, 180, -60]), size), rng.uniform(-np.pi, np.pi, size)
    states = np.column_stack([backbone, chi1, chi2])
    own = np.exp(2 * np.cos(3 * chi2) + 2 * np.sin(backbone[:, 1]) * np.sin(chi2))
    wanted = np.tile(softmax(2 * np.sin(axes_of("ASN")[1].centres)), 3) / 3

    def distance():
        fit, weight = CorrectionFit("ASN", flat_target(wanted)), own
        for count in (4000, 8000):
            maps = fit.add(rng.choice(states, count, p=weight / weight.sum()))
            weight = own * np.exp(-total(maps, states))
        return np.abs(populations("ASN", states, weight) - wanted).sum() / 2

    polished = distance()
    monkeypatch.setattr("openmm_forces.calibration.fit._POLISHES", 0)
    assert polished < 0.05 < 0.06 < distance()


def test_pooled_weights_undo_a_known_bias():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.normal(0, 1, 2000), rng.normal(2, 1, 20000)])  # A bias of -2x.
    weight = unbiased_weights(np.array([0 * x, 7 - 2 * x]), [2000, 20000])
    np.testing.assert_allclose([weight @ x, weight @ x**2], [0, 1], atol=0.08)


def test_jumps_keep_a_distribution_that_their_memory_misjudges():
    rng = np.random.default_rng(0)
    memory, angles, cosines = remember(rng.vonmises(-1, 1, (200, 2))), np.zeros(2), []
    for draws in rng.random((60000, 3)):
        proposed, log_ratio = propose(angles, np.arange(2) == rng.integers(2), memory, draws)
        if (np.cos(angles - 1) - np.cos(proposed - 1)).sum() < log_ratio + rng.exponential():
            angles = proposed
        cosines.append(np.cos(angles - 1))
    np.testing.assert_allclose(np.mean(cosines, 0), 0.4464, atol=0.04)  # I1(1) / I0(1)


def test_shipped_correction_brings_a_residue_closer(amber):
    capped, distances = capped_residue(amber, "SER"), []
    for corrected in (False, True):
        if corrected:
            add_rotamer_forces(capped.system, capped.topology, correction="amber14")
        samples = sample_torsions(capped, 1200, 300.0, 500)
        wanted = shipped_targets()["SER"].at(samples[:, :2]).mean(0)
        distances.append(np.abs(populations("SER", samples) - wanted).sum())
    assert distances[1] < distances[0] / 2


def test_dropping_unused_tables_keeps_the_energy_under_charmm(monkeypatch):
    drop = capped_module._drop_unused_tables
    monkeypatch.setattr(capped_module, "_drop_unused_tables", lambda system: None)
    capped = capped_residue(app.ForceField("charmm36.xml"), "PRO")
    before = evaluate(context_of(capped.system, capped.positions))[0]
    drop(capped.system)
    assert not any(isinstance(f, openmm.CustomNonbondedForce) for f in capped.system.getForces())
    assert evaluate(context_of(capped.system, capped.positions))[0] == pytest.approx(before)


def test_command_writes_a_correction_that_can_be_used(tmp_path, monkeypatch, amber):
    monkeypatch.setattr(run, "CALIBRATED", {"ASP": "ASP", "TPR": "PRO"})
    output = tmp_path / "mine.npz"
    assert (
        main(["calibrate", AMBER, "-o", str(output), "--cycles", "100", "--temperature", "310"])
        == 0
    )
    correction = load_correction(output)
    assert correction.temperature == 310
    assert [m.angles for m in correction.maps_of("ASP", False, True)] == [(1, 2), (2, 3)]
    capped = capped_residue(amber, "ASP")
    handle = add_rotamer_forces(capped.system, capped.topology, correction=output)
    assert 0 < abs(sum(handle.energies(capped.positions).values())) < 10 * KT


@pytest.mark.parametrize(
    ("files", "words"), [("absent.xml", "no OpenMM force field"), ("tip3p.xml", "no template")]
)
def test_unusable_force_fields_are_refused(files, words):
    with pytest.raises(RotamerError, match=words):
        calibrate(files)


@pytest.mark.parametrize(
    "words", [f"calibrate {AMBER} --library", "export --format openmm --correction"]
)
def test_an_input_is_never_overwritten(words, tmp_path, capsys):
    load_correction("amber14").write(path := tmp_path / "mine.npz")
    before = path.read_bytes()
    assert main([*words.split(), str(path), "-o", str(path)]) == 1
    assert "would overwrite" in capsys.readouterr().err and path.read_bytes() == before
