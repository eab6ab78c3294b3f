"""Peptide bonds and backbone torsions, found from distances and never from numbering."""

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.chemistry import CA, C, N
from rotamer_plugin.geometry import dihedrals
from rotamer_plugin.neighbours import nearest

# Angstroms. Predicted backbones stretch the bond, so neighbours in the file get more room.
_NEXT_IN_FILE = 2.5
_ANYWHERE = 1.8


def link_residues(xyz: np.ndarray) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the previous and following residue of each of (n, 14, 3), or -1."""
    previous, following = np.full((2, len(xyz)), -1)
    gaps = xyz[1:, N] - xyz[:-1, C]
    bonded = np.flatnonzero(np.einsum("ij,ij->i", gaps, gaps) < _NEXT_IN_FILE**2)
    following[bonded], previous[bonded + 1] = bonded + 1, bonded
    starts, ends = np.flatnonzero(previous < 0), np.flatnonzero(following < 0)
    partner = nearest(xyz[starts, N], xyz[ends, C], _ANYWHERE)
    for start, end in zip(starts[partner >= 0], ends[partner[partner >= 0]], strict=True):
        if following[end] < 0 and start != end:
            following[end], previous[start] = start, end
    return previous, following


def backbone_torsions(
    xyz: np.ndarray,
    previous: np.ndarray,
    following: np.ndarray,
    other_xyz: np.ndarray,
    other_element: np.ndarray,
) -> tuple[NDArray[np.float64], list[int]]:
    """Return (n, 3) phi, psi and omega, and those other atoms that continue the backbone.

    They belong to caps and modified residues, whatever their names.
    """
    continuing = []
    path = np.empty((6, len(xyz), 3))  # CA and C before, N, CA, C, and N after.
    path[:] = xyz[previous, CA], xyz[previous, C], *xyz[:, :3].swapaxes(0, 1), xyz[following, N]
    starts, ends = np.flatnonzero(previous < 0), np.flatnonzero(following < 0)
    path[:2, starts] = path[5, ends] = np.nan
    if len(other_xyz):
        carbons, nitrogens = (np.flatnonzero(other_element == number) for number in (6, 7))
        for place, bonded_to, rows, atoms in (
            (1, 2, starts, carbons),
            (0, 1, starts, carbons),
            (5, 4, ends, nitrogens),
        ):
            found = nearest(path[bonded_to, rows], other_xyz[atoms], _ANYWHERE)
            path[place, rows[found >= 0]] = other_xyz[atoms[found[found >= 0]]]
            continuing += atoms[found[found >= 0]].tolist()
    omega, phi, psi = dihedrals(path[:3], path[1:4], path[2:5], path[3:])
    return np.stack([phi, psi, omega], axis=1), continuing
