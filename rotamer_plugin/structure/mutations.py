"""Which residues of a document have been renamed, for the header records that must follow."""

import numpy as np

from rotamer_plugin.structure.atoms import Address, Atoms, Link

_BACKBONE = ("N", "CA", "C", "O", "OXT")


def find_renamed(old: Atoms, new: Atoms) -> dict[Address, str]:
    """Map each renamed residue to its new name."""
    renamed = np.flatnonzero(new.residue_name != old.residue_name[new.row])
    return {new.address(atom): str(new.residue_name[atom]) for atom in renamed}


def find_removed(old: Atoms, new: Atoms) -> set[Address]:
    """Return the residues of the first model that no longer have any atom."""
    gone = old.model == 0
    gone[new.row] = False
    if not gone.any():
        return set()
    near = np.flatnonzero(np.isin(new.number, old.number[gone]))
    return {old.address(a) for a in np.flatnonzero(gone).tolist()} - set(map(new.address, near))


def is_broken(bond: tuple[Link, Link], renamed: dict[Address, str], removed: set[Address]) -> bool:
    """Tell whether a declared bond ended on a side chain or a water that is no more."""
    return any(
        end.address in removed or (end.address in renamed and end.atom not in _BACKBONE)
        for end in bond
    )
