"""Refusing coordinates that cannot be a molecule."""

import numpy as np

from rotamer_plugin.chemistry import CB
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.neighbours import neighbours
from rotamer_plugin.structure.atoms import Atoms

_SAME_PLACE = 0.2  # angstroms
_CELL, _MOST_IN_CELL = 3.0, 48  # Matter has about two heavy atoms in a cube of 3 angstroms.


def check_overlaps(
    name: str, atoms: Atoms, xyz: np.ndarray, used: np.ndarray, slot: np.ndarray
) -> None:
    """Raise an error if the `used` atoms are piled up, or one backbone atom lies on another.

    Piles are looked for first, as they would make every search for neighbours quadratic.
    """
    points = xyz.take(used, 0)
    cells = np.floor(points / _CELL).astype(np.int64) @ np.array([1 << 42, 1 << 21, 1])
    ordered = np.sort(cells)
    piled = ordered[_MOST_IN_CELL:] == ordered[: max(len(ordered) - _MOST_IN_CELL, 0)]
    if piled.any():
        pair = used[cells == ordered[piled.argmax()]][[0, -1]]
        raise _error(name, atoms, pair, f"and over {_MOST_IN_CELL - 2} more ")
    # Atoms that are there only part of the time may well share a place.
    occupancy = atoms.occupancy[used]
    whole = (atoms.altloc[used] == "") & ~((occupancy > 0) & (occupancy < 1))
    backbone = np.flatnonzero(whole & (slot[used] >= 0) & (slot[used] < CB))
    near = neighbours(points[backbone], points[backbone], _SAME_PLACE)
    if len(near.index) > len(backbone):
        entry = (near.query != near.index).argmax()
        raise _error(name, atoms, used[backbone[[near.query[entry], near.index[entry]]]], "")


def _error(name: str, atoms: Atoms, pair: np.ndarray, more: str) -> RotamerError:
    first, second = (f"{atoms.name[atom]} of {atoms.residue_label(atom)}" for atom in pair)
    return RotamerError(
        f"{name}: atoms {first} and {second} {more}lie on top of each other. Remove the copies or "
        "placeholders, or give each copy a model of its own. Coordinates must be in angstroms."
    )
