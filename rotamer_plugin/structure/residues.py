"""Grouping one model's atoms into residues, and choosing each residue's major conformer."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.structure.atoms import Atoms, changes
from rotamer_plugin.structure.names import (
    NO_SLOT,
    OTHER,
    TERMINAL,
    WATER,
    atom_slots,
    residue_kinds,
)


@dataclass(frozen=True, eq=False)
class Residues:
    """All r residues of a model of m atoms, waters and ligands too, in file order.

    of_atom : (m,) Each atom's residue.
    major : (m,) Whether the atom is in its residue's conformer of highest occupancy.
    slot : (m,) Place in atom14 order, or NO_SLOT or TERMINAL.
    first : (r,) The first major atom, which bears the residue's labels.
    kind : (r,) Index into RESIDUE_TYPES, or OTHER or WATER.
    altloc : (r,) The letter of the major conformer, empty where there is only one.
    atom_index : (r, 14) The major atom in each slot, or -1.
    mixed : (r,) Whether the conformers are of different residue types.
    repeated : (r,) Whether two major atoms claim one slot.
    """

    of_atom: NDArray[np.int64]
    major: NDArray[np.bool_]
    slot: NDArray[np.int64]
    first: NDArray[np.int64]
    kind: NDArray[np.int64]
    altloc: NDArray[np.str_]
    atom_index: NDArray[np.int64]
    mixed: NDArray[np.bool_]
    repeated: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.first)

    @property
    def last(self) -> NDArray[np.int64]:
        """(r,) The last atom, behind which new hydrogens go."""
        last = np.zeros(len(self), np.int64)
        last[self.of_atom] = np.arange(len(self.of_atom))
        return last

    def any(self, atoms: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Tell for each residue whether any of its atoms is marked."""
        found = np.zeros(len(self), bool)
        found[self.of_atom[atoms]] = True
        return found


def group_residues(atoms: Atoms) -> Residues:
    alternate = atoms.altloc != ""
    starts = _find_starts(atoms, alternate)
    of_atom, first = _join_scattered(atoms, starts)
    major, altloc = ~alternate, np.zeros(len(first), atoms.altloc.dtype)
    mixed = np.zeros(len(first), bool)
    if alternate.any():
        _choose_conformers(atoms, of_atom, alternate, altloc)
        major |= atoms.altloc == altloc[of_atom]
        rows = np.flatnonzero(major)[::-1]
        first[of_atom[rows]] = rows
        mixed[of_atom[atoms.residue_name != atoms.residue_name[first][of_atom]]] = True
    kind = residue_kinds(atoms.residue_name[first])
    slot = atom_slots(kind[of_atom], atoms.name)
    # Only an amino acid calls its carboxyl oxygens O1 and O2.
    slot[(kind[of_atom] == OTHER) & np.strings.endswith(atoms.name, "1")] = NO_SLOT
    atom_index = np.full((len(first), 14), -1)
    placed = np.flatnonzero(major & (slot >= 0))[::-1]
    atom_index[of_atom[placed], slot[placed]] = placed
    losers = placed[atom_index[of_atom[placed], slot[placed]] != placed]
    winners = atom_index[of_atom[losers], slot[losers]]
    same_name = atoms.name[losers] == atoms.name[winners]
    slot[losers] = np.where(atoms.element[losers] == 8, TERMINAL, NO_SLOT)
    repeated = np.zeros(len(first), bool)
    repeated[of_atom[losers[same_name]]] = True
    return Residues(of_atom, major, slot, first, kind, altloc, atom_index, mixed, repeated)


def _find_starts(atoms: Atoms, alternate: NDArray[np.bool_]) -> NDArray[np.bool_]:
    starts = changes([atoms.number, atoms.icode, atoms.chain, atoms.segment])
    renamed = changes([atoms.residue_name]) & ~starts
    # Conformers of two residue types share one position.
    renamed[1:] &= ~alternate[1:] & ~alternate[:-1]
    starts |= renamed
    # Where numbers overflow or are all alike, a residue starts when its first atom comes again.
    first, run = np.flatnonzero(starts), np.cumsum(starts) - 1
    again = np.flatnonzero((atoms.name == atoms.name[first][run]) & ~starts & ~alternate)
    again = again[(again > first[run[again]] + 1) | (atoms.element[again] == 8)]
    starts[again[residue_kinds(atoms.residue_name[again]) != OTHER]] = True
    return starts


def _join_scattered(atoms: Atoms, starts: NDArray[np.bool_]) -> tuple[np.ndarray, np.ndarray]:
    """Return each atom's residue and each residue's first atom.

    Runs of atoms with the same labels are one residue, unless that would repeat an atom.
    """
    first, run = np.flatnonzero(starts), np.cumsum(starts) - 1
    falls = (np.diff(atoms.number[first]) <= 0).any()
    if not falls:
        return run, first
    runs = np.flatnonzero(residue_kinds(atoms.residue_name[first]) != WATER)
    columns = (atoms.number, atoms.icode, atoms.chain, atoms.segment, atoms.residue_name)
    labels = [column[first[runs]] for column in columns]
    order = np.lexsort(labels)
    new = changes([label[order] for label in labels])[: len(order)]
    if new.all():
        return run, first
    leader = np.arange(len(first))
    leader[runs[order]] = runs[order][new][np.cumsum(new) - 1]
    keys = [atoms.altloc, atoms.name, leader[run]]
    order = np.lexsort(keys)
    repeats = leader[run[order[~changes([key[order] for key in keys])]]]
    leader = np.where(np.isin(leader, repeats), np.arange(len(first)), leader)
    leaders, residue = np.unique(leader, return_inverse=True)
    return residue[run], first[leaders]


def _choose_conformers(
    atoms: Atoms, of_atom: np.ndarray, alternate: np.ndarray, altloc: NDArray[np.str_]
) -> None:
    """Set `altloc` to the letter of highest mean occupancy, or the earliest of equals."""
    rows = np.flatnonzero(alternate)
    letters, letter = np.unique(atoms.altloc[rows], return_inverse=True)
    keys, conformer = np.unique(of_atom[rows] * len(letters) + letter, return_inverse=True)
    # A residue's first amide hydrogen can belong to its neighbour's conformers.
    weight = np.where(atoms.element[rows] == 1, 1e-6, 1.0)
    total = np.bincount(conformer, weight)
    mean = np.bincount(conformer, weight * atoms.occupancy[rows]) / np.maximum(total, 0.5)
    best_last = keys[np.lexsort([-keys, mean.round(4)])]
    altloc[best_last // len(letters)] = letters[best_last % len(letters)]
