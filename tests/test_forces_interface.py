import csv
import gzip
import subprocess
import sys

import numpy as np
import openmm
import pytest
from forces_helpers import (
    KT,
    bare,
    capped,
    context_of,
    evaluate,
    far_side,
    scrambled,
    turn,
    ubiquitin,
)
from openmm import app, unit

import openmm_forces
from openmm_forces import RotamerReporter, add_rotamer_forces, export_force_field
from openmm_forces.residues import select_side_chains
from rotamer_plugin import RotamerError

AMBER = "amber14/protein.ff14SB.xml"


def energy_with(topology, xyz, **options):
    system = bare(topology)
    add_rotamer_forces(system, topology, **options)
    return evaluate(context_of(system, xyz))[0]


def test_temperature_scale_selection_and_group():
    topology, xyz = capped("SER", "VAL")
    serine, valine = (s.residue for s in select_side_chains(topology)[0])
    system = bare(topology)
    handle = add_rotamer_forces(system, topology, force_group=7)
    context = context_of(system, xyz)
    whole, each = evaluate(context, groups={7})[0], handle.energies(context)
    assert whole == pytest.approx(each[serine] + each[valine])
    assert evaluate(context, groups={0})[0] == 0
    assert energy_with(topology, xyz, residues=[valine]) == pytest.approx(each[valine])
    assert energy_with(topology, xyz, residues=[serine.index]) == pytest.approx(each[serine])
    assert energy_with(topology, xyz, temperature=150 * unit.kelvin, scale=3) == pytest.approx(
        1.5 * whole
    )
    assert energy_with(topology, xyz, smoothing=20) != pytest.approx(whole)
    handle.set_scale(context, 0.25)
    assert evaluate(context)[0] == pytest.approx(whole / 4)
    assert handle.energies(context)[valine] == pytest.approx(each[valine] / 4)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"form": "fixed"}, "no form"),
        ({"form": "locked"}, "Give positions"),
        ({"positions": np.zeros((3, 3))}, "position for each"),
        ({"temperature": -1}, "kelvin"),
        ({"scale": float("nan")}, "scale"),
        ({"force_group": 32}, "0 to 31"),
        ({"residues": [99]}, "no residue"),
        ({"residues": "A:1"}, "no residue"),
        ({"terms": ["rotamer"]}, "locked"),
        ({"correction": "amber"}, "amber14, amber19, charmm36"),
        ({"correction": __file__}, "not a rotamer correction"),
        ({"correction": "amber14", "smoothing": 20}, "target built in"),
    ],
)
def test_bad_options_are_named_and_add_nothing(options, words):
    topology, _ = capped("SER")
    system = bare(topology)
    with pytest.raises(RotamerError, match=words):
        add_rotamer_forces(system, topology, **options)
    assert system.getNumForces() == 0


@pytest.mark.parametrize("form", ["free", "locked"])
def test_forces_serialise_and_cannot_be_added_twice(form):
    topology, xyz = capped("SER", "LEU")
    system = bare(topology)
    add_rotamer_forces(system, topology, form=form, positions=xyz)
    copy = openmm.XmlSerializer.deserialize(openmm.XmlSerializer.serialize(system))
    assert evaluate(context_of(copy, xyz))[0] == pytest.approx(evaluate(context_of(system, xyz))[0])
    with pytest.raises(RotamerError, match="already has"):
        add_rotamer_forces(copy, topology)


def test_reassigning_a_live_context_equals_starting_afresh():
    topology, start = capped("LYS", "LYS", "ASN", "SER")
    system = bare(topology)
    handle = add_rotamer_forces(system, topology, form="locked", positions=start)
    context = context_of(system, start)
    for seed in range(2):
        xyz = scrambled(topology, start, seed)
        stale = evaluate(context, xyz)[0]
        handle.reassign(context)
        fresh = energy_with(topology, xyz, form="locked", positions=xyz)
        assert evaluate(context)[0] == pytest.approx(fresh) != stale
    lysine = handle.residues[0]
    other = "tttt" if handle.rotamers[lysine] != "tttt" else "mttt"
    handle.reassign(context, rotamers={lysine: other})
    assert handle.rotamers[lysine] == other
    assert evaluate(context)[0] > fresh
    with pytest.raises(RotamerError, match="LYS2 has no rotamer"):
        handle.reassign(context, rotamers={lysine: "t"})


def test_given_wells_pull_each_chi_to_its_mean():
    topology, xyz = capped("PHE")
    (side_chain,), system = select_side_chains(topology)[0], bare(topology)
    chi = np.degrees(
        openmm_forces.residues.Frame(xyz, None).torsions(np.array(side_chain.torsions[2:]))
    )
    wells = {side_chain.residue: (np.add(chi, [0, 180]), [10, 10])}
    handle = add_rotamer_forces(
        system, topology, form="locked", positions=xyz, terms=["wells"], wells=wells
    )
    context = context_of(system, xyz)
    assert evaluate(context)[0] == pytest.approx(0, abs=1e-6)
    handle.reassign(context, wells={side_chain.residue: (np.add(chi, [4, -2]), [2, 2])})
    assert evaluate(context)[0] == pytest.approx(KT * (2**2 + 1**2) / 2, rel=1e-2)
    assert sum(handle.energies(context).values()) == pytest.approx(evaluate(context)[0])


@pytest.mark.parametrize("correction", [None, "amber14", "amber19", "charmm36"])
def test_shipped_xml_gives_the_same_forces(correction):
    topology, xyz = capped("ASP")
    name = f"rotamers-{correction}.xml" if correction else "rotamers.xml"
    system = app.ForceField(AMBER, name).createSystem(topology, rotamerForceGroup=3, rotamerScale=2)
    expected = 2 * energy_with(topology, xyz, correction=correction)
    assert evaluate(context_of(system, xyz), groups={3})[0] == pytest.approx(expected)


STANDALONE = """
import sys
sys.modules["openmm_forces"] = sys.modules["rotamer_plugin"] = None
import openmm
from openmm import app
pdb = app.PDBFile(sys.argv[1])
system = app.ForceField(*sys.argv[2:]).createSystem(pdb.topology, rotamerForceGroup=3)
platform = openmm.Platform.getPlatformByName("Reference")
context = openmm.Context(system, openmm.VerletIntegrator(1), platform)
context.setPositions(pdb.positions)
print(context.getState(energy=True, groups={3}).getPotentialEnergy()._value)
"""


@pytest.mark.parametrize("correction", [None, "amber14"])
def test_exported_file_works_without_this_package(tmp_path, correction):
    topology, xyz = capped("LYS", "HID", "PRO", "CYS")
    model, exported = str(tmp_path / "model.pdb"), str(tmp_path / "exported.xml")
    app.PDBFile.writeFile(topology, xyz * unit.nanometer, model)
    export_force_field(exported, correction=correction, temperature=310)
    output = subprocess.check_output([sys.executable, "-c", STANDALONE, model, AMBER, exported])
    expected = energy_with(
        topology, app.PDBFile(model).positions, correction=correction, temperature=310
    )
    assert float(output) == pytest.approx(expected)


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, openmm_forces; print('numpy' in sys.modules or 'openmm' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"False"


def test_other_cmap_terms_are_left_alone():
    topology, _ = capped("SER")
    system = app.ForceField("amber19/protein.ff19SB.xml").createSystem(topology)
    before = [openmm.XmlSerializer.serialize(force) for force in system.getForces()]
    add_rotamer_forces(system, topology, correction="amber19")
    after = [openmm.XmlSerializer.serialize(force) for force in system.getForces()]
    assert any("CMAP" in text for text in before) and after[: len(before)] == before


def test_forces_cross_box_walls_when_the_bonds_do():
    topology, xyz = capped("MET")
    system, bonds = bare(topology), openmm.HarmonicBondForce()
    box = np.array([[3.0, 0, 0], [1, 3, 0], [-1, 1, 3]])
    system.setDefaultPeriodicBoxVectors(*box)
    bonds.setUsesPeriodicBoundaryConditions(True)
    system.addForce(bonds)
    handle = add_rotamer_forces(system, topology)
    context = context_of(system, xyz + np.random.default_rng(0).integers(-1, 2, xyz.shape) @ box)
    assert evaluate(context)[0] == pytest.approx(energy_with(topology, xyz))
    assert sum(handle.energies(context).values()) == pytest.approx(evaluate(context)[0])


def test_chain_ends_lack_one_angle_and_keep_their_forces():
    topology, xyz = ubiquitin()
    first = select_side_chains(topology)[0][0]
    assert first.torsions[0] is None and first.torsions[1] is not None
    assert energy_with(topology, xyz, residues=[0]) < 0


def test_mirror_images_and_cis_prolines_show_in_positions():
    topology, xyz = capped("SER", "PRO")
    handle = add_rotamer_forces(bare(topology), topology, positions=-xyz)
    assert [reason for _, reason in handle.skipped] == ["a D-amino acid"] * 2 and not handle.forces
    cis, (c, n, _, _) = xyz.copy(), select_side_chains(topology)[0][1].torsions[0]
    turn(cis, n, c, far_side(topology, n, c), 180)
    assert energy_with(topology, cis) == pytest.approx(energy_with(topology, xyz))
    assert abs(energy_with(topology, cis, positions=cis) - energy_with(topology, xyz)) > 0.1


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("name", "skipped", "variant", "count"),
    [
        ("2src_phosphotyrosine", {"PTR", "LYS"}, "CYD", 0),
        ("4lzt_amber_cyx", set(), "CYD", 8),
        ("dpdp_caps", {"PRO"}, "TPR", 0),
        ("trx_amber_hid_ash", set(), "HID", 1),
    ],
)
def test_awkward_files(shared, name, skipped, variant, count):
    with gzip.open(shared / "awkward" / f"{name}.pdb.gz", "rt") as stream:
        pdb = app.PDBFile(stream)
    frame = openmm_forces.residues.read_frame(pdb.positions, bare(pdb.topology), False)
    found, left = select_side_chains(pdb.topology, frame=frame)
    assert {residue.name for residue, _ in left} == skipped
    assert sum(side_chain.variant == variant for side_chain in found) == count


def test_reporter_counts_transitions_but_not_rattling(tmp_path):
    topology, start = capped("SER")
    platform = openmm.Platform.getPlatformByName("Reference")
    simulation = app.Simulation(topology, bare(topology), openmm.VerletIntegrator(0.001), platform)
    simulation.reporters.append(reporter := RotamerReporter(tmp_path / "log.csv", 2))
    atoms = select_side_chains(topology)[0][0].torsions[2]
    now = np.degrees(openmm_forces.residues.Frame(start, None).torsions(np.array(atoms)))
    for chi in (60, 125, 115, 125, 170, -65, -60, 175):
        xyz = start.copy()
        turn(xyz, *atoms[1:3], far_side(topology, *atoms[1:3]), chi - now)
        simulation.context.setPositions(xyz)
        simulation.step(2)
    rows = list(csv.DictReader((tmp_path / "log.csv").read_text().splitlines()))
    assert "".join(row["1:SER2"] for row in rows) == "pppptmmt"
    assert (rows[-1]["step"], rows[-1]["transitions"]) == ("16", "3")
    assert reporter.populations() == {"1:SER2": {"p": 0.5, "t": 0.25, "m": 0.25}}
    assert reporter.transitions() == {"1:SER2": {("p", "t"): 1, ("t", "m"): 1, ("m", "t"): 1}}
    assert reporter.summary("csv").splitlines()[1] == "1:SER2,p,0.5,1"
