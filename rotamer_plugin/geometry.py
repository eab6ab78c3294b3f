"""Measuring angles and laying points on each other. It needs no numba, which is slow to load."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rotamer_plugin.chemistry import (
    ANCESTORS,
    ATOM_CHI,
    OFFSET,
)


def wrap(angle: ArrayLike, period: ArrayLike = 2 * np.pi) -> NDArray[np.float64]:
    """Bring angles into [-period / 2, period / 2)."""
    turns = np.floor(np.divide(angle, period) + 0.5)
    return np.subtract(angle, turns * period)


def unit_vectors(vectors: np.ndarray) -> NDArray[np.float64]:
    """Scale (..., 3) vectors to length 1. One of length 0 becomes NaN."""
    with np.errstate(invalid="ignore"):
        return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def bond_angles(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> NDArray[np.float64]:
    """Return the angles at `b` of (..., 3) points in radians, NaN where a point is."""
    return np.arccos((unit_vectors(a - b) * unit_vectors(c - b)).sum(-1).clip(-1, 1))


def dihedrals(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray) -> NDArray[np.float64]:
    """Return the dihedrals of (..., 3) points in radians, NaN where a point is."""
    first, axis, last = b - a, c - b, d - c
    far = np.cross(axis, last)
    sine = np.linalg.norm(axis, axis=-1) * (first * far).sum(-1)
    return np.arctan2(sine, (np.cross(first, axis) * far).sum(-1))


def measure_chi(types: NDArray[np.int64], xyz: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return (n, 4) chi in radians from (n, 14, 3) atoms, NaN where undefined.

    A branch stands in for an absent main atom, as Leu CD2 for CD1.
    """
    residue, atom = np.nonzero((ATOM_CHI[types] >= 0) & ~np.isnan(xyz[:, :, 0]))
    kind = types[residue]
    third, second, first = (xyz[residue, ancestor] for ancestor in ANCESTORS[kind, atom].T)
    angle = wrap(dihedrals(first, second, third, xyz[residue, atom]) - OFFSET[kind, atom])
    chi = np.full((len(types), 4), np.nan)
    for main in (False, True):
        rows = (OFFSET[kind, atom] == 0) == main
        chi[residue[rows], ATOM_CHI[kind, atom][rows]] = angle[rows]
    return chi


def superposed(points: np.ndarray, moving: np.ndarray, target: np.ndarray) -> NDArray[np.float64]:
    """Return `points` under the rigid motion that best lays `moving` on `target`."""
    origin, goal = moving.mean(axis=0), target.mean(axis=0)
    left, _, right = np.linalg.svd((moving - origin).T @ (target - goal))
    left[:, 2] *= np.linalg.det(left @ right)
    return (points - origin) @ left @ right + goal
