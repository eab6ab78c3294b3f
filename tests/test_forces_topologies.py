"""Topologies from Amber, CHARMM and GROMACS files, each with that program's names."""

import pytest
from forces_helpers import capped
from openmm import app

from openmm_forces.residues import select_side_chains

MODEL = ("ILE", "HID", "LYS", "ASP")


def rows(names, ile_cd="CD1", caps_inside=False):
    """Return each atom's residue number, residue name, name and element, and the bonds."""
    topology, _ = capped(*MODEL)
    residues, atoms = list(topology.residues()), []
    for atom in topology.atoms():
        residue, name = atom.residue, atom.name
        if caps_inside and residue.name in ("ACE", "NME"):
            name += "Y" if residue.name == "ACE" else "T"
            residue = residues[residue.index // 3 * 3 + 1]
        name = ile_cd if (residue.name, name) == ("ILE", "CD1") else name
        atoms.append((residue.index + 1, names.get(residue.name, residue.name), name, atom.element))
    return atoms, [(a.index, b.index) for a, b in topology.bonds()]


def amber(path):
    atoms, bonds = rows({"HIS": "HID", "LYS": "LYN", "ASP": "ASH"})
    starts = [i for i, atom in enumerate(atoms) if i == 0 or atom[0] != atoms[i - 1][0]]
    sections = {
        "POINTERS": [len(atoms), *[0] * 10, len(starts), *[0] * 19],
        "ATOM_NAME": [atom[2] for atom in atoms],
        "ATOMIC_NUMBER": [atom[3].atomic_number for atom in atoms],
        "RESIDUE_LABEL": [atoms[i][1] for i in starts],
        "RESIDUE_POINTER": [i + 1 for i in starts],
        "BOND_FORCE_CONSTANT": [1],
        "BOND_EQUIL_VALUE": [1],
        "BONDS_INC_HYDROGEN": [],
        "BONDS_WITHOUT_HYDROGEN": [n for a, b in bonds for n in (3 * a, 3 * b, 1)],
    }
    lines = ["%VERSION  VERSION_STAMP = V0001.000"]
    for flag, values in sections.items():
        text = flag in ("ATOM_NAME", "RESIDUE_LABEL")
        lines += [f"%FLAG {flag}", "%FORMAT(1a4)" if text else "%FORMAT(1I8)"]
        lines += [f"{value:<4}" if text else f"{value:8}" for value in values]
    path.write_text("\n".join(lines) + "\n")
    return app.AmberPrmtopFile(str(path)).topology


def charmm(path):
    atoms, bonds = rows({"HIS": "HSD", "LYS": "LSN", "ASP": "ASPP"}, "CD", caps_inside=True)
    lines = ["PSF", "", "1 !NTITLE", "* test", "", f"{len(atoms)} !NATOM"]
    lines += [
        f"{i} A {n} {r} {a} X 0.0 {e.mass._value} 0" for i, (n, r, a, e) in enumerate(atoms, 1)
    ]
    lines += ["", f"{len(bonds)} !NBOND", *(f"{a + 1} {b + 1}" for a, b in bonds)]
    for section in ("NTHETA", "NPHI", "NIMPHI", "NDON", "NACC", "NNB"):
        lines += ["", f"0 !{section}", ""]
    path.write_text("\n".join([*lines, "", "0 0 !NGRP", "", ""]))
    return app.CharmmPsfFile(str(path)).topology


def gromacs(path):
    atoms, bonds = rows({"HIS": "HISD", "LYS": "LYSH", "ASP": "ASPH"}, "CD")
    lines = ["[ defaults ]", "1 2 yes 0.5 0.8333", "[ atomtypes ]"]
    lines += [f"{e.symbol} {e.atomic_number} 1.0 0.0 A 0.3 0.1" for e in {a[3] for a in atoms}]
    lines += ["[ moleculetype ]", "peptide 3", "[ atoms ]"]
    lines += [f"{i} {e.symbol} {n} {r} {a} {i} 0.0" for i, (n, r, a, e) in enumerate(atoms, 1)]
    lines += ["[ bonds ]", *(f"{a + 1} {b + 1} 1 0.15 1000" for a, b in bonds)]
    path.write_text("\n".join([*lines, "[ system ]", "test", "[ molecules ]", "peptide 1", ""]))
    return app.GromacsTopFile(str(path), includeDir=str(path.parent)).topology


@pytest.mark.parametrize("program", [amber, charmm, gromacs])
def test_every_program_gives_the_same_torsions(tmp_path, program):
    found, skipped = select_side_chains(program(tmp_path / "topology"))
    expected, _ = select_side_chains(capped(*MODEL)[0])
    assert [s[1:] for s in found] == [s[1:] for s in expected]
    assert len(found) == len(MODEL) and all(all(s.torsions) for s in found) and not skipped
