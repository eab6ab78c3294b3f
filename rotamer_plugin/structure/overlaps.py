"""Refusing coordinates that cannot be a molecule."""

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.chemistry import CB
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.structure.atoms import Atoms

_SAME_PLACE = 0.25  # angstroms
_CELL, _MOST_IN_CELL = 3.0, 48  # Matter has about two heavy atoms in a cube of 3 angstroms.


def check_overlaps(
    name: str, atoms: Atoms, xyz: np.ndarray, used: np.ndarray, slot: np.ndarray
) -> None:
    """Raise an error if the `used` atoms are piled up, or one backbone atom lies on another.

    A pile would also make every search for neighbours quadratic.
    """
    points = xyz.take(used, 0)
    pile = _fullest_cell(points, _CELL, _MOST_IN_CELL)
    if len(pile):
        raise _error(name, atoms, used[pile[[0, -1]]], f"and {len(pile) - 2} more ")
    # Atoms that are there only part of the time may well share a place.
    whole = (atoms.altloc == "") & ~((atoms.occupancy > 0) & (atoms.occupancy < 1))
    backbone = used[(whole & (slot >= 0) & (slot < CB))[used]]
    pile = _fullest_cell(xyz.take(backbone, 0), _SAME_PLACE, 1)
    if len(pile):
        raise _error(name, atoms, backbone[pile[:2]], "")


def _fullest_cell(points: np.ndarray, edge: float, most: int) -> NDArray[np.int64]:
    """Return the points of a cube that holds over `most` of them, if there is one."""
    x, y, z = np.floor(points.T / edge).astype(np.int64)
    cells = (x << 42) + (y << 21) + z
    ordered = np.sort(cells)
    crowded = np.flatnonzero(ordered[most:] == ordered[: max(len(ordered) - most, 0)])
    return np.flatnonzero(cells == ordered[crowded[0]]) if len(crowded) else crowded


def _error(name: str, atoms: Atoms, pair: np.ndarray, more: str) -> RotamerError:
    first, second = (f"{atoms.name[atom]} of {atoms.residue_label(atom)}" for atom in pair)
    return RotamerError(
        f"{name}: atoms {first} and {second} {more}lie on top of each other. Remove the copies or "
        "placeholders, or give each copy a model of its own. Coordinates must be in angstroms."
    )
