"""A sparse model of the energy's curvature, from the bonds alone.

Bonds are thousands of times stiffer than the motions that relax a protein. A minimiser that knows
them takes tens of steps where a plain one takes thousands.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import splu

# In kJ/mol and nm or radians. They need only be about right: they steer, and are not minimised.
_BOND, _ANGLE = 3e5, 550.0
_FLAT_TORSION, _TORSION, _IMPROPER = 40.0, 15.0, 40.0
_CONTACTS = 1500.0


class Stiffness:
    """bonds : (b, 2). mobile : (p,) The particles that move. tether : (p,) in kJ/mol/nm^2."""

    def __init__(self, bonds: np.ndarray, mobile: np.ndarray, tether: np.ndarray) -> None:
        self._bonds = bonds
        self._free = np.flatnonzero(np.repeat(mobile, 3))
        self._diagonal = sparse.diags_array(np.repeat(_CONTACTS + tether[mobile], 3))
        arms = np.concatenate([bonds, bonds[:, ::-1]])
        arms = arms[np.argsort(arms[:, 0], kind="stable")]
        degree = np.bincount(arms[:, 0], minlength=len(mobile))
        partners = np.full((len(mobile), 4), -1)
        starts = np.cumsum(degree) - degree
        partners[arms[:, 0], np.arange(len(arms)) - starts[arms[:, 0]]] = arms[:, 1]

        def extended(paths: np.ndarray) -> NDArray[np.int64]:
            onward = partners[paths[:, -1]]
            row, arm = np.nonzero((onward >= 0) & (onward != paths[:, -2, None]))
            return np.column_stack([paths[row], onward[row, arm]])

        angles = extended(arms)
        torsions = extended(angles)
        self._angles = angles[angles[:, 0] < angles[:, 2]]
        torsions = torsions[torsions[:, 1] < torsions[:, 2]]
        flat = np.flatnonzero(degree == 3)
        impropers = np.column_stack([partners[flat, :2], flat, partners[flat, 2]])
        self._torsions = np.concatenate([torsions, impropers])
        in_plane = (degree[torsions[:, 1:3]] == 3).all(axis=1)
        self._torsion_weight = np.append(
            np.where(in_plane, _FLAT_TORSION, _TORSION), np.full(len(flat), _IMPROPER)
        )

    def solver(self, xyz: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Return the function from a flat gradient to the model's Newton step, at xyz in nm."""
        blocks = [
            _rows(self._bonds, _bond_slopes(xyz[self._bonds]) * _BOND**0.5, len(xyz)),
            _rows(self._angles, _angle_slopes(xyz[self._angles]) * _ANGLE**0.5, len(xyz)),
            _rows(
                self._torsions,
                _torsion_slopes(xyz[self._torsions]) * self._torsion_weight[:, None, None] ** 0.5,
                len(xyz),
            ),
        ]
        slopes = sparse.vstack(blocks, "csr")[:, self._free]
        matrix = (slopes.T @ slopes + self._diagonal).tocsc()
        options = {"SymmetricMode": True}
        return splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options).solve


def _rows(atoms: np.ndarray, slopes: np.ndarray, count: int) -> sparse.csr_array:
    columns = (3 * atoms[:, :, None] + np.arange(3)).ravel()
    offsets = np.arange(len(atoms) + 1) * 3 * atoms.shape[1]
    return sparse.csr_array((slopes.ravel(), columns, offsets), (len(atoms), 3 * count))


def _square(vectors: np.ndarray, least: float) -> NDArray[np.float64]:
    """The floor keeps atoms that lie on one spot, or on one line, from dividing by zero."""
    return np.maximum(np.einsum("ij,ij->i", vectors, vectors), least)[:, None]


def _bond_slopes(xyz: np.ndarray) -> NDArray[np.float64]:
    bond = xyz[:, 1] - xyz[:, 0]
    bond /= _square(bond, 1e-6) ** 0.5
    return np.stack([-bond, bond], axis=1)


def _angle_slopes(xyz: np.ndarray) -> NDArray[np.float64]:
    one, other = xyz[:, 0] - xyz[:, 1], xyz[:, 2] - xyz[:, 1]
    normal = np.cross(one, other)
    normal /= _square(normal, 1e-8) ** 0.5
    first = np.cross(one, normal) / _square(one, 1e-3)
    last = np.cross(normal, other) / _square(other, 1e-3)
    return np.stack([first, -first - last, last], axis=1)


def _torsion_slopes(xyz: np.ndarray) -> NDArray[np.float64]:
    before, axis, after = np.moveaxis(np.diff(xyz, axis=1), 1, 0)
    square = _square(axis, 1e-3)
    near, far = np.cross(before, axis), np.cross(axis, after)
    first, last = (
        -(square**0.5) * near / _square(near, 1e-5),
        square**0.5 * far / _square(far, 1e-5),
    )
    lead, lag = (np.einsum("ij,ij->i", arm, axis)[:, None] / square for arm in (before, after))
    shear = lag * last - lead * first
    return np.stack([first, shear - first, -shear - last, last], axis=1)
