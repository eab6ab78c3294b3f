import numpy as np
import openmm
import pytest
from forces_helpers import (
    KT,
    STRUCTURES,
    bare,
    capped,
    context_of,
    evaluate,
    far_side,
    scrambled,
    turn,
    ubiquitin,
)
from openmm import app
from scipy.interpolate import CubicSpline

from openmm_forces import add_rotamer_forces, tables
from openmm_forces.residues import select_side_chains
from openmm_forces.splines import knots, through
from rotamer_plugin.geometry import measure_chi
from rotamer_plugin.library import load_library
from rotamer_plugin.structure import read_structure

MODEL = ("ARG", "ASN", "CYS", "GLU", "HIE", "LEU", "PHE", "PRO", "THR")
FORMS = {"free": {}, "correction": {"correction": "amber14"}, "locked": {"form": "locked"}}


@pytest.fixture(scope="module", params=FORMS)
def model(request):
    topology, xyz = capped(*MODEL)
    system = bare(topology)
    handle = add_rotamer_forces(system, topology, positions=xyz, **FORMS[request.param])
    return topology, xyz, system, handle, context_of(system, xyz)


def test_work_equals_the_change_of_energy_over_every_degree(model):
    topology, start, _, _, context = model
    side_chains = [s for s in select_side_chains(topology)[0] if s.name != "PRO"]
    for column in range(6):
        bonds = [s.torsions[column][1:3] for s in side_chains if column < len(s.torsions)]
        rotors = [(*bond, far_side(topology, *bond)) for bond in bonds]
        xyz = start.copy()
        # The torque about a bond is the sum of force . (axis x arm) over the atoms that turn.
        energies, torques = [], []
        for _ in range(361):
            energy, forces = evaluate(context, xyz)
            torque = 0.0
            for a, b, moving in rotors:
                axis = (xyz[b] - xyz[a]) / np.linalg.norm(xyz[b] - xyz[a])
                torque += np.cross(xyz[moving] - xyz[b], forces[moving]).sum(0) @ axis
                turn(xyz, a, b, moving, 1)
            energies.append(energy), torques.append(torque)
        work = np.diff(
            CubicSpline(np.radians(np.arange(361)), torques).antiderivative()(
                np.radians(np.arange(361))
            )
        )
        assert np.ptp(energies) > 0.05
        assert np.abs(work + np.diff(energies)).max() < 0.02


def test_forces_are_finite_differences_of_the_energy_anywhere(model):
    topology, start, _, handle, context = model
    for seed in range(5):
        xyz = scrambled(topology, start, seed)
        energy, forces = evaluate(context, xyz)
        assert sum(handle.energies(context).values()) == pytest.approx(energy, abs=1e-3)
        step = 1e-7 * np.random.default_rng(seed).normal(size=xyz.shape)
        change = evaluate(context, xyz + step)[0] - evaluate(context, xyz - step)[0]
        assert change / 2 == pytest.approx(-(forces * step).sum(), rel=1e-4)


def test_cpu_platform_agrees_with_reference(model):
    topology, start, system, _, context = model
    xyz = scrambled(topology, start, 9)
    for ours, theirs in zip(
        evaluate(context_of(system, xyz, "CPU")), evaluate(context, xyz), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-3)


@pytest.mark.parametrize("shape", [(9,), (5, 7), (4, 6, 8)])
def test_stacked_maps_are_their_periodic_splines_up_to_the_seam(shape):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(3, *shape))
    maps = [tables.Map(tuple(range(len(shape))), through(one)) for one in values]
    torsions = [tuple(range(4 * i, 4 * i + 4)) for i in range(len(shape))]
    system = openmm.System()
    for _ in range(4 * len(shape)):
        system.addParticle(1.0)
    (force,) = tables.map_forces([(torsions, maps)], tables.Settings(1.0, 1.0, 0, False))
    system.addForce(force)
    context = context_of(system, rng.normal(size=(4 * len(shape), 3)))
    for angles in [
        *rng.uniform(-np.pi, np.pi, (5, len(shape))),
        *np.outer([3.141, -3.141], np.ones(len(shape))),
    ]:
        expected = values.sum(0)
        for angle, count in zip(angles, shape, strict=True):
            closed = np.concatenate([expected, expected[:1]])
            expected = CubicSpline([*knots(count), np.pi], closed, bc_type="periodic")(angle)
        xyz = [
            p for a in angles for p in ([1, 0, 0], [0, 0, 0], [0, 0, 1], [np.cos(a), np.sin(a), 1])
        ]
        assert evaluate(context, np.array(xyz, float))[0] == pytest.approx(expected, abs=1e-4)


def test_dihedrals_written_out_equal_the_built_in_ones(monkeypatch):
    topology, start = capped("SER")
    results = []
    for threshold in (1, 1000):
        monkeypatch.setattr(tables, "_MANY_BONDS", threshold)
        system = bare(topology)
        (force,) = add_rotamer_forces(system, topology).forces
        assert ("atan2" in force.getEnergyFunction()) == (threshold == 1)
        context = context_of(system, start)
        results.append(
            [np.append(*evaluate(context, scrambled(topology, start, i))) for i in range(5)]
        )
    np.testing.assert_allclose(*results, atol=1e-6)


@pytest.fixture(scope="module")
def crystal():
    """Ubiquitin's angles in degrees, as the structure reader measures them, but for Pro."""
    model = read_structure(STRUCTURES / "1ubi.pdb").models[0]
    chi = np.degrees(measure_chi(model.scene.types, model.scene.xyz))
    rows = zip(model.labels.residue_name, np.degrees(model.scene.torsions), chi, strict=True)
    return {
        index: (name, phi, psi, chi)
        for index, (name, (phi, psi, _), chi) in enumerate(rows)
        if name not in ("ALA", "GLY", "PRO")
    }


def test_locked_terms_equal_the_library(crystal):
    topology, xyz = ubiquitin()
    system, library = bare(topology), load_library(None, 5)
    groups = {"rotamer": 1, "wells": 2, "density": 3}
    handle = add_rotamer_forces(system, topology, form="locked", positions=xyz, force_group=groups)
    context = context_of(system, xyz)
    found = {
        term: {r.index: e / KT for r, e in handle.energies(context, term).items()}
        for term in groups
    }
    for term, group in groups.items():
        assert evaluate(context, groups={group})[0] / KT == pytest.approx(sum(found[term].values()))
    for index, (name, phi, psi, chi) in crystal.items():
        maps = library[name]
        rotamer = maps.kind.rotamer_of(chi)
        expected = -maps.log_density(phi, psi, chi, rotamer)
        assert sum(found[term][index] for term in groups) == pytest.approx(expected, abs=0.05)
        expected = -np.log(maps.probabilities(phi, psi, rotamer))
        assert found["rotamer"][index] == pytest.approx(expected, abs=0.05)


def test_free_form_follows_the_mixture(crystal):
    topology, xyz = ubiquitin()
    library = load_library(None, 5)
    energies = {
        r.index: e / KT
        for r, e in add_rotamer_forces(bare(topology), topology).energies(xyz).items()
    }
    errors = [
        # The maps are densities relative to a flat one.
        energies[index]
        + library[name].log_density(phi, psi, chi)
        + np.log(360) * (library[name].kind.residue.n_chi - 1)
        + np.log(library[name].kind.period)
        for index, (name, phi, psi, chi) in crystal.items()
    ]
    assert np.median(np.abs(errors)) < 0.3


def test_tails_keep_the_barriers_crossable():
    topology, start = capped("VAL")
    system, xyz = bare(topology), start.copy()
    add_rotamer_forces(system, topology)
    context, (_, a, b, _) = context_of(system, xyz), select_side_chains(topology)[0][0].torsions[2]
    energies = []
    for _ in range(72):
        turn(xyz, a, b, far_side(topology, a, b), 5)
        energies.append(evaluate(context, xyz)[0] / KT)
    assert 5 < np.ptp(energies) < 12


def test_energy_is_conserved_as_well_as_without_the_forces():
    topology, xyz = capped("GLN")
    spreads = []
    for with_forces in (False, True):
        system = app.ForceField("amber14/protein.ff14SB.xml").createSystem(topology)
        if with_forces:
            add_rotamer_forces(system, topology)
        context = context_of(system, xyz)
        context.getIntegrator().setStepSize(0.0005)
        openmm.LocalEnergyMinimizer.minimize(context)
        context.setVelocitiesToTemperature(600, 1)
        totals = []
        for _ in range(200):
            context.getIntegrator().step(25)
            state = context.getState(energy=True)
            totals.append((state.getPotentialEnergy() + state.getKineticEnergy())._value)
        spreads.append(np.std(totals))
    assert spreads[1] < 2 * spreads[0]
