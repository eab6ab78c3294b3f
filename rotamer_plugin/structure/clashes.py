"""Overlaps of side-chain heavy atoms with the rest of a structure."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.chemistry import CB, CYS, ELEMENT, PRO, N
from rotamer_plugin.neighbours import Grid
from rotamer_plugin.structure.names import IS_METAL

OVERLAP = 0.6  # All in angstroms.
_RADIUS = np.full(len(IS_METAL), 1.7)
_RADIUS[[7, 8, 9, 15, 16]] = 1.55, 1.52, 1.47, 1.8, 1.8
_LIMIT = _RADIUS[:, None] + _RADIUS - OVERLAP
_LIMIT[7:9, 7:9] = 2.3  # A hydrogen bond is shorter than the sum of the radii.
_LIMIT[:, IS_METAL] = 2.3
_LIMIT[np.array([[7], [8], [16]]), IS_METAL] = 1.8
_PROLINE_CD = 6


class Clashes(NamedTuple):
    """Pairs of atoms. An atom is `14 * residue + slot`, or `14 * n` plus its place in the others.

    The first of a pair is a side-chain atom.
    """

    first: NDArray[np.int64]
    second: NDArray[np.int64]
    distance: NDArray[np.float64]


def find_clashes(
    types: np.ndarray, xyz: np.ndarray, other_xyz: np.ndarray, other_element: np.ndarray
) -> Clashes:
    """Find overlaps of over OVERLAP between residues (n, 14, 3), and with (k, 3) other atoms.

    Sulfurs of two cysteines do not count, nor does a proline's CD with the residue before it.
    """
    n = len(types)
    points = np.concatenate([xyz.reshape(-1, 3), other_xyz])
    element = np.concatenate([ELEMENT[types].ravel(), other_element])
    present = np.flatnonzero(~np.isnan(points[:, 0]))
    side = present[(present < 14 * n) & (present % 14 >= CB)]
    grid = Grid(points.take(present, 0), _LIMIT.max(), np.minimum(present // 14, n))
    near = grid.search(points.take(side, 0), (side // 14)[:, None] + np.arange(2))
    first, second = side[near.query], present[grid.order[near.index]]
    distance = np.linalg.norm(points[first] - points[second], axis=1)
    real = distance < _LIMIT[element[first], element[second]]
    first, second, distance = first[real], second[real], distance[real]

    residue, inside = first // 14, second < 14 * n
    real = ~(inside & (second % 14 >= CB) & (second < first))  # Each pair once.
    cysteines = (types[residue] == CYS) & (types.take(second // 14, mode="clip") == CYS) & inside
    real &= ~(cysteines & (element[first] == 16) & (element[second] == 16))
    # The C, O and CA before a proline lie within 2.6 angstroms of its N.
    by_ring = np.linalg.norm(points[second] - xyz[residue, N], axis=1) < 2.6
    by_ring &= ~inside | (second % 14 < CB)
    real &= ~(by_ring & (types[residue] == PRO) & (first % 14 == _PROLINE_CD))
    order = np.lexsort([second[real], first[real]])
    return Clashes(first[real][order], second[real][order], distance[real][order])
