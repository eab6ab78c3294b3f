"""The atoms of every phi, psi and chi in a Topology.

Exported force fields carry this file's text, so it imports nothing of ours.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from openmm import app


class SideChain(NamedTuple):
    """One residue that the forces can act on.

    name : Its standard amino acid.
    variant : CYH or CYD (in a disulfide), TPR or CPR (trans or cis), HID or HIE, else the name.
    torsions : Four atom indices for phi, psi, chi1 and so on. At a chain end phi or psi is None.
    """

    residue: app.Residue
    name: str
    variant: str
    torsions: tuple[tuple[int, ...] | None, ...]


def bonded_atoms(topology: app.Topology) -> list[list[int]]:
    bonded: list[list[int]] = [[] for _ in range(topology.getNumAtoms())]
    for first, second in topology.bonds():
        bonded[first.index].append(second.index)
        bonded[second.index].append(first.index)
    return bonded


def find_side_chains(
    topology: app.Topology, paths: Mapping[str, Sequence[str]], aliases: Mapping[str, str]
) -> tuple[list[SideChain], list[tuple[app.Residue, str]]]:
    """Return the side chains, and each other amino acid with the reason why it is left out.

    `paths` gives each amino acid's atoms from N to the end of its last chi, and `aliases` the amino
    acid of each protonation state. Neighbours come from bonds, so caps count, even where CHARMM
    makes them part of the residue, and rings close.
    """
    bonded = bonded_atoms(topology)
    element = [atom.element.symbol if atom.element else "" for atom in topology.atoms()]

    def partners(atom: int, *symbols: str) -> list[int]:
        return [other for other in bonded[atom] if element[other] in symbols]

    found, skipped = [], []
    for residue in topology.residues():
        atoms = {atom.name: atom.index for atom in residue.atoms()}
        name = aliases.get(residue.name, residue.name)
        if name not in paths and name[:1] in "NC" and len(name) == 4:  # Amber's NALA and CALA.
            name = aliases.get(name[1:], name[1:])
        if name not in paths:
            if {"N", "CA", "C"} <= atoms.keys():
                skipped.append((residue, "not a standard L-amino acid"))
            continue
        if not paths[name]:
            continue
        if name == "ILE" and "CD" in atoms:
            atoms.setdefault("CD1", atoms["CD"])
        if absent := [atom for atom in ("C", *paths[name]) if atom not in atoms]:
            skipped.append((residue, f"lacks {', '.join(absent)}"))
            continue
        path, n, ca, c = [atoms[atom] for atom in paths[name]], atoms["N"], atoms["CA"], atoms["C"]
        before = [atom for atom in partners(n, "C") if atom != ca and partners(atom, "O")]
        after = partners(c, "N")
        variant = name
        if name == "CYS":
            variant = "CYD" if partners(atoms["SG"], "S") else "CYH"
        elif name == "PRO":
            variant = "TPR"
        elif name == "HIS":
            variant = "HID" if partners(atoms["ND1"], "H", "D") else "HIE"
        phi = (before[0], n, ca, c) if before else None
        psi = (n, ca, c, after[0]) if after else None
        chi = [tuple(path[i : i + 4]) for i in range(len(path) - 3)]
        found.append(SideChain(residue, name, variant, (phi, psi, *chi)))
    return found, skipped
