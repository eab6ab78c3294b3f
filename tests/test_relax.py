"""Relaxing: the minimiser, the model that OpenMM is given, and what comes back."""

from pathlib import Path

import gemmi
import numpy as np
import openmm
import pytest
from openmm import app

from openmm_forces import RelaxSettings, relax
from openmm_forces.relaxation import protocols, stiffness
from openmm_forces.relaxation.landscape import Landscape
from openmm_forces.relaxation.minimiser import minimise
from openmm_forces.relaxation.molecule import Molecule
from openmm_forces.relaxation.moves import perturb_backbone
from rotamer_plugin.building import build_side_chains
from rotamer_plugin.chemistry import CA, CB, C, N
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.geometry import dihedrals, measure_chi, wrap
from rotamer_plugin.structure import Structure, read_structure
from rotamer_plugin.structure.rebuild import replace_side_chains

EXAMPLES = Path(__file__).parent.parent / "examples" / "structures"


def cut(source, *ranges):
    structure = read_structure(source)
    numbers = np.concatenate([np.arange(first, last + 1) for first, last in ranges])
    return structure.without(~np.isin(structure.atoms.number, numbers))


@pytest.fixture(scope="module")
def hairpin():
    return cut(EXAMPLES / "1ubi.pdb", (1, 17))


def chi_of(structure):
    return measure_chi(structure.scenes[0].types, structure.scenes[0].xyz)


def given_atoms(structure):
    return structure.atoms[~structure.atoms.added]


def shifts(before, after):
    return np.linalg.norm(given_atoms(after).xyz - before.atoms.xyz, axis=1)


def stock_context(structure, path):
    """Parameterise the written file with nothing of ours."""
    structure.write(path)
    pdb = app.PDBFile(str(path))
    system = app.ForceField("amber14/protein.ff14SB.xml").createSystem(pdb.topology)
    context = openmm.Context(system, openmm.VerletIntegrator(0.001))
    context.setPositions(pdb.positions)
    return context


def test_the_minimiser_solves_rosenbrock_and_never_accepts_nan():
    def valley(x):
        if x[1] > 1.05:
            return np.nan, x * np.nan
        wall = x[1] - x[0] ** 2
        slope = np.array([2 * (x[0] - 1) - 400 * x[0] * wall, 200 * wall])
        return (1 - x[0]) ** 2 + 100 * wall**2, slope

    x, energy = minimise(valley, lambda x: lambda g: g, np.array([-1.0, 1.04]), 1e-8, 2000)
    np.testing.assert_allclose(x, [1, 1], atol=1e-6)
    assert energy < 1e-12


def test_slopes_of_the_preconditioner_match_finite_differences():
    def angle(x):
        one, other = x[:, 0] - x[:, 1], x[:, 2] - x[:, 1]
        return np.arctan2(np.linalg.norm(np.cross(one, other), axis=1), (one * other).sum(1))

    rng = np.random.default_rng(0)
    for size, value, slopes in (
        (2, lambda x: np.linalg.norm(x[:, 1] - x[:, 0], axis=1), stiffness._bond_slopes),
        (3, angle, stiffness._angle_slopes),
        (4, lambda x: dihedrals(*x.swapaxes(0, 1)), stiffness._torsion_slopes),
    ):
        x, step = rng.normal(size=(20, size, 3)), 1e-6 * rng.normal(size=(20, size, 3))
        expected = (value(x + step) - value(x - step)) / 2
        np.testing.assert_allclose((slopes(x) * step).sum((1, 2)), expected, atol=1e-11)


def test_in_vacuum_the_forces_are_those_of_the_stock_force_field(tmp_path):
    peptide = cut(EXAMPLES / "1ubi.pdb", (23, 30))
    free = {"restraints": "none", "rotamer_forces": "none", "solvent": "vacuum"}
    relaxed = relax(peptide, hydrogens=True, **free)
    state = stock_context(relaxed.structure, tmp_path / "out.pdb").getState(forces=True)
    # Rounding to the file's three decimals alone gives about 20 kJ/mol/nm.
    assert np.sqrt(np.mean(state.getForces(asNumpy=True)._value ** 2)) < 35
    terms = dict(relaxed.scores[0])
    total, *_ = (terms.pop(name) for name in ("total", "model", "clashes", "backbone_rmsd"))
    assert sum(terms.values()) == pytest.approx(total, abs=0.6)


def test_minimising_keeps_names_and_chi_and_lowers_the_force(hairpin, tmp_path):
    relaxed = relax(hairpin).structure
    assert relaxed.atoms.name[relaxed.atoms.added].tolist() == ["OXT"]
    for column in ("name", "number", "chain", "b_factor"):
        assert (getattr(given_atoms(relaxed), column) == getattr(hairpin.atoms, column)).all()
    assert 0.01 < shifts(hairpin, relaxed).max() < 0.8
    state = stock_context(relax(hairpin, hydrogens=True).structure, tmp_path / "h.pdb")
    assert np.sqrt(np.mean(state.getState(forces=True).getForces(asNumpy=True)._value ** 2)) < 110


def test_the_rotamer_forces_are_what_holds_the_chi(hairpin):
    def mean_turn(**settings):
        relaxed = relax(hairpin, restraints="backbone", **settings).structure
        return np.degrees(np.nanmean(np.abs(wrap(chi_of(hairpin) - chi_of(relaxed)))))

    assert mean_turn() < 3 < 8 < mean_turn(rotamer_forces="none")


def test_the_result_does_not_depend_on_where_the_model_lies(hairpin):
    far = hairpin.moved(hairpin.atoms.xyz[:, [1, 2, 0]] + 5000)
    here, there = (relax(structure).structure.atoms.xyz for structure in (hairpin, far))
    assert np.abs(here[:, [1, 2, 0]] + 5000 - there).max() < 0.1


def test_a_gap_is_neither_bonded_nor_capped():
    broken = cut(EXAMPLES / "1ubi.pdb", (1, 8), (10, 17))
    relaxed = relax(broken, hydrogens=True).structure
    before, after = broken.scenes[0].xyz, relaxed.scenes[0].xyz
    gaps = [np.linalg.norm(xyz[7, C] - xyz[8, N]) for xyz in (before, after)]
    assert gaps[1] == pytest.approx(gaps[0], abs=0.3)
    atoms = relaxed.atoms
    assert atoms.number[np.isin(atoms.name, ["OXT", "H2", "H3"])].tolist() == [1, 1, 17]


def test_a_bare_backbone_without_oxygens_comes_back_whole(hairpin):
    bare = hairpin.without(~np.isin(hairpin.atoms.name, ["N", "CA", "C"]))
    relaxed = relax(bare).structure
    assert len(relaxed.atoms) == len(hairpin.atoms) + 1
    errors = np.linalg.norm(relaxed.scenes[0].xyz - hairpin.scenes[0].xyz, axis=2)
    assert errors[:-1, : CB + 1][~np.isnan(errors[:-1, : CB + 1])].max() < 0.6


def test_a_stray_oxygen_is_put_back_and_not_doubled(hairpin):
    xyz, oxygen = hairpin.atoms.xyz.copy(), hairpin.models[0].atom_index[4, 3]
    xyz[oxygen] += 30
    relaxed = relax(hairpin.moved(xyz)).structure
    assert len(relaxed.atoms) == len(xyz) + 1 and shifts(hairpin, relaxed)[oxygen] < 0.5


def test_an_obstacle_stays_and_pushes_the_protein_away(hairpin):
    atoms = hairpin.atoms
    tip = np.flatnonzero((atoms.number == 8) & (atoms.name == "CD1"))[0]
    place = atoms.xyz[tip] + 2.2 * (atoms.xyz[tip] - atoms.xyz[tip - 1]) / 1.52
    line = "HETATM 9999  C1  LIG B   1    {:8.3f}{:8.3f}{:8.3f}  1.00  0.00           C\n"
    text = "".join(s for s in hairpin.to_bytes().decode().splitlines(True) if s.startswith("ATOM"))
    structure = read_structure(gemmi.read_pdb_string(text + line.format(*place)))
    relaxed = given_atoms(relax(structure).structure)
    assert (relaxed.xyz[-1] == structure.atoms.xyz[-1]).all()
    assert np.linalg.norm(relaxed.xyz[tip] - place) > 2.8


def test_hydrogens_deuterium_and_disulfides_survive():
    structure = read_structure(EXAMPLES / "5pti.cif.gz")
    relaxed = relax(structure).structure
    assert relaxed.atoms.name.tolist() == structure.atoms.name.tolist()
    model = structure.models[0]
    outside = model.scene_index[model.residues.of_atom] < 0
    assert outside.any() and not shifts(structure, relaxed)[outside].any()
    scene = relaxed.scenes[0]
    bridged = np.flatnonzero(scene.disulfide >= 0)
    lengths = np.linalg.norm(scene.xyz[bridged, 5] - scene.xyz[scene.disulfide[bridged], 5], axis=1)
    np.testing.assert_allclose(lengths, [2.04] * 6, atol=0.08)
    atoms = relaxed.atoms[~outside]
    light, heavy = atoms.xyz[atoms.element == 1], atoms.xyz[atoms.element > 1]
    assert np.linalg.norm(light[:, None] - heavy, axis=2).min(axis=1).max() < 1.2


def test_zinc_keeps_its_ligands_and_they_gain_no_proton(shared):
    structure = read_structure(shared / "awkward" / "1aaf_nmr_zinc.pdb.gz")
    structure = structure.without((structure.atoms.model > 0) | (structure.atoms.element == 1))
    atoms = relax(structure, hydrogens=True).structure.atoms
    for zinc in atoms.xyz[atoms.element == 30]:
        distance = np.linalg.norm(atoms.xyz - zinc, axis=1)
        assert sorted(atoms.element[distance < 2.42]) == [7, 16, 16, 16, 30]


def test_caps_and_d_residues_stay_bonded(shared):
    structure = read_structure(shared / "awkward" / "dpdp_caps.pdb.gz")
    relaxed = relax(structure, hydrogens=True, restraints="none").structure
    assert len(relaxed.atoms) == len(structure.atoms)
    before, after = (
        np.linalg.norm(s.atoms.xyz[:, None] - s.atoms.xyz, axis=2) for s in (structure, relaxed)
    )
    assert np.abs(after - before)[before < 1.6].max() < 0.2


@pytest.mark.parametrize("seed", range(3))
def test_random_side_chains_on_a_noisy_backbone_end_sound(seed):
    rng = np.random.default_rng(seed)
    helix = cut(EXAMPLES / "1ubi.pdb", (18, 45))
    helix = helix.moved(helix.atoms.xyz + rng.normal(0, 0.1, helix.atoms.xyz.shape))
    scene = helix.scenes[0]
    bare = np.where(np.arange(14)[:, None] < CB, scene.xyz, np.nan)
    xyz = build_side_chains(scene.types, bare, rng.uniform(-np.pi, np.pi, (len(scene), 4)))
    relaxed = relax(Structure(helix.document, replace_side_chains(helix.models[0], xyz)))
    assert relaxed.scores[0]["clashes"] == 0 and not relaxed.warnings
    after = relaxed.structure.scenes[0]
    arms = after.xyz[:, [N, C, CB]] - after.xyz[:, CA, None]
    assert (np.linalg.det(arms[~np.isnan(arms[:, 2, 0])]) > 1.5).all() and len(after) == len(scene)
    assert np.nanmin(np.abs(np.degrees(after.torsions[:, 2]))) > 140


def test_two_chains_through_each_other_give_a_structure_or_an_error():
    both = cut(EXAMPLES / "1ubi.pdb", (1, 8), (23, 30))
    xyz, second = both.atoms.xyz.copy(), both.atoms.number > 8
    xyz[second] += xyz[~second].mean(axis=0) - xyz[second].mean(axis=0)
    try:
        relaxed = relax(both.moved(xyz))
    except RotamerError as error:
        assert "overlap" in str(error) and "1ubi" in str(error)
    else:
        assert np.isfinite(relaxed.structure.atoms.xyz).all()
        assert relaxed.scores[0]["van_der_waals"] < 5000


def test_backbone_moves_turn_phi_and_psi_and_bend_nothing(hairpin):
    molecule = Molecule(hairpin.models[0], RelaxSettings())
    landscape = Landscape(molecule, RelaxSettings())
    xyz = perturb_backbone(molecule, molecule.xyz, np.random.default_rng(3))
    turn = np.degrees(wrap(landscape.scene(xyz).torsions - hairpin.scenes[0].torsions))
    assert np.nanmax(np.abs(turn[:, 2])) < 1e-6
    assert 2 <= np.nanmedian(np.abs(turn[np.abs(turn) > 1e-6])) <= 3
    before, after = landscape.scores(molecule.xyz), landscape.scores(xyz)
    for term in ("bonds", "angles"):
        assert after[term] == pytest.approx(before[term], abs=0.01)


def test_the_ramp_shrinks_the_wall(hairpin):
    molecule = Molecule(hairpin.models[0], RelaxSettings())
    landscape = Landscape(molecule, RelaxSettings("fast", rotamer_forces="none"))
    soft, hard = (landscape.minimise(molecule.xyz, 10, 60, weight)[0] for weight in (0.02, 1.0))
    assert landscape.scores(soft)["van_der_waals"] > landscape.scores(hard)["van_der_waals"] + 200


@pytest.mark.parametrize("protocol", ["fast", "classic"])
def test_refinement_is_seeded_and_lowers_the_energy(protocol, hairpin, monkeypatch):
    monkeypatch.setattr(protocols, "ROUNDS", 2)
    monkeypatch.setattr(protocols, "CYCLES", 3)
    first, again, other = (relax(hairpin, protocol=protocol, seed=seed) for seed in (1, 1, 2))
    assert first.structure.to_bytes() == again.structure.to_bytes() != other.structure.to_bytes()
    molecule = Molecule(hairpin.models[0], RelaxSettings())
    start = Landscape(molecule, RelaxSettings(protocol)).scores(molecule.xyz)
    assert first.scores[0]["total"] < start["total"] - 500
    assert first.scores[0]["backbone_rmsd"] < 2.5


@pytest.mark.parametrize(
    "settings",
    [
        {"force_field": "amber19"},
        {"force_field": "charmm36"},
        {"force_field": "amber99sb", "solvent": "obc2"},
        {"solvent": "gbn2"},
        {"rotamer_forces": "locked", "decoy": 2},
        {"platform": "reference", "restraints": "ca"},
    ],
    ids=str,
)
def test_every_choice_works_beside_waters_and_a_gap(settings):
    piece = cut(EXAMPLES / "1ubi.pdb", (1, 4), (6, 8), (77, 200))
    scores = relax(piece, **settings).scores[0]
    assert scores["backbone_rmsd"] < 1 and scores["bonds"] < 60 and scores["van_der_waals"] < 0
    assert (scores["solvation"] < 0) == ("solvent" in settings)


def test_a_potential_of_ones_own_acts_and_is_scored(hairpin):
    def pull(system, topology):
        force = openmm.CustomBondForce("5000*(r-0.5)^2+7")
        carbons = [atom.index for atom in topology.atoms() if atom.name == "CA"]
        force.addBond(carbons[0], carbons[2])
        system.addForce(force)

    relaxed = relax(hairpin, potential=pull, restraints="none")
    xyz = relaxed.structure.scenes[0].xyz
    assert np.linalg.norm(xyz[0, CA] - xyz[2, CA]) < 6 and relaxed.scores[0]["potential"] >= 7


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"protocol": "slow"}, "Choose minimize"),
        ({"stiffness": float("nan")}, "stiffness"),
        ({"platform": "Abacus"}, "no platform"),
        ({"force_field": "absent.xml"}, "not a force field"),
        ({"force_field": "tip3p.xml"}, "no parameters"),
    ],
)
def test_bad_settings_are_named(hairpin, settings, words):
    with pytest.raises(RotamerError, match=words):
        relax(hairpin, **settings)
