"""`add_side_chains` on a PDBFixer or Modeller, checked by OpenMM's own templates and readers."""

import gzip
import io

import numpy as np
import pdbfixer
import pytest
from openmm import Platform, app, unit
from plain_files import INHIBITOR, UBIQUITIN

from rotamer_plugin import RotamerError, add_side_chains, compare, read_structure

PROTEASE = UBIQUITIN.with_name("4e43.pdb.gz")


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """PDBFixer swallows any error of a download, so the attempts are counted."""
    asked = []
    monkeypatch.setattr(pdbfixer.pdbfixer, "urlopen", asked.append)
    yield
    assert not asked


@pytest.fixture(scope="module")
def force_field():
    return app.ForceField("amber14/protein.ff14SB.xml", "amber14/tip3p.xml")


def fixer_of(path, keep):
    structure = read_structure(path)
    text = structure.without(~keep(structure.atoms)).to_bytes("pdb").decode()
    lines = [line for line in text.splitlines(True) if line.startswith(("ATOM", "TER", "SEQRES"))]
    return pdbfixer.PDBFixer(pdbfile=io.StringIO("".join(lines)))


def backbone(atoms):
    return np.isin(atoms.name, ["N", "CA", "C"]) & ~atoms.hetero


def bonds_of(topology):
    return sorted(sorted((a.residue.index, a.name) for a in bond) for bond in topology.bonds())


def places(model):
    xyz = np.array(model.positions.value_in_unit(unit.angstrom))
    return {(a.residue.id, a.name): xyz[a.index] for a in model.topology.atoms()}


def simulate(model, force_field):
    """Return the System, which OpenMM makes only if every residue fits a template."""
    modeller = app.Modeller(model.topology, model.positions)
    modeller.addHydrogens(platform=Platform.getPlatformByName("CPU"))
    return force_field.createSystem(modeller.topology)


def test_a_bare_backbone_gets_the_native_atoms_and_bonds():
    fixer = fixer_of(INHIBITOR, backbone)
    native = fixer_of(INHIBITOR, lambda atoms: atoms.element > 1)
    before = places(fixer)
    add_side_chains(fixer)
    assert bonds_of(fixer.topology) == bonds_of(native.topology)  # With its three disulfides.
    after = places(fixer)
    assert all(np.allclose(after[key], xyz, atol=1e-9) for key, xyz in before.items())
    assert compare(INHIBITOR, fixer).inverted == 0
    assert np.linalg.norm(after["58", "OXT"] - after["58", "O"]) == pytest.approx(2.2, abs=0.1)


def test_mutants_take_hydrogens_and_solvent(force_field):
    fixer = fixer_of(UBIQUITIN, lambda atoms: atoms.number <= 17)
    before = places(fixer)
    add_side_chains(fixer, ["ILE-3-TRP", "GLY-10-PRO"], "A")
    assert [r.name for r in fixer.topology.residues()][2:10:7] == ["TRP", "PRO"]
    assert np.allclose(places(fixer)["7", "OG1"], before["7", "OG1"], atol=1.0)
    fixer.addMissingHydrogens()
    add_side_chains(fixer, "A:F4K")  # Now with hydrogens, which the new residue gets too.
    force_field.createSystem(fixer.topology)
    modeller = app.Modeller(fixer.topology, fixer.positions)
    modeller.addSolvent(force_field, numAdded=100)
    box, waters = modeller.topology.getPeriodicBoxVectors(), modeller.topology.getNumResidues()
    add_side_chains(modeller, "A:4:SER", repack=True)
    force_field.createSystem(modeller.topology)
    assert modeller.topology.getPeriodicBoxVectors() == box
    assert modeller.topology.getNumResidues() == waters


def test_breaking_a_disulfide_removes_its_bond():
    fixer = fixer_of(INHIBITOR, lambda atoms: atoms.element > 1)
    add_side_chains(fixer, "CYS-14-ALA")
    assert sum(a.name == b.name == "SG" for a, b in fixer.topology.bonds()) == 2


def test_missing_residues_are_built_with_our_side_chains(force_field):
    fixer = fixer_of(UBIQUITIN, lambda a: (a.number <= 8) & (a.number != 4) & (a.name != "OG1"))
    fixer.missingResidues = {(0, 3): ["PHE"]}
    report = add_side_chains(fixer)
    assert [r.name for r in fixer.topology.residues()][2:5] == ["ILE", "PHE", "VAL"]
    assert [row["name"] for row in report.models[0].residues() if row["status"] == "packed"] == [
        "PHE",
        "THR",
    ]
    simulate(fixer, force_field)


def test_ligands_keep_their_atoms_and_bonds_and_an_error_changes_nothing():
    pdb = app.PDBFile(io.StringIO(gzip.decompress(PROTEASE.read_bytes()).decode()))
    modeller = app.Modeller(pdb.topology, pdb.positions)
    topology = modeller.topology
    with pytest.raises(RotamerError, match="expects TRP"):
        add_side_chains(modeller, "TRP-2-ALA", "A")
    assert modeller.topology is topology
    add_side_chains(modeller, repack=True)
    old, new = (set(map(str, bonds_of(t))) for t in (topology, modeller.topology))
    assert old <= new and modeller.topology.getNumResidues() == topology.getNumResidues()
