"""Making whole a protein that a simulation has wrapped into its periodic box."""

import itertools

import gemmi
import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.chemistry import C, N
from rotamer_plugin.structure.residues import Residues

_LONGEST_BOND = 1.9  # angstroms
_LONGEST_STEP = 9.0  # Between any two atoms of bonded residues, nearly always.


def cell_vectors(cell: tuple[float, ...]) -> NDArray[np.float64]:
    """Return the (3, 3) edges of a cell, one a row, in the PDB's orientation."""
    return np.array(gemmi.UnitCell(*cell).orth.mat.tolist()).T


def _to_nearest_image(vectors: np.ndarray, box: np.ndarray) -> NDArray[np.float64]:
    """Return the lattice translations that make (k, 3) vectors shortest."""
    rough = -np.rint(vectors @ np.linalg.inv(box)) @ box
    # In a skewed box, rounding can miss the nearest image by one cell.
    steps = np.array(list(itertools.product((0, -1, 1), repeat=3))) @ box
    return rough + steps[(2 * (vectors + rough) @ steps.T + (steps**2).sum(1)).argmin(1)]


def _is_wrapped(xyz: np.ndarray, residues: Residues, cell: tuple[float, ...]) -> bool:
    """Look for a bond that is only a bond across the box."""
    rows = np.flatnonzero(residues.kind[residues.of_atom] >= 0)
    backbone = residues.atom_index[(residues.atom_index[:, [N, C]] >= 0).all(1)]
    inside = residues.of_atom[rows[1:]] == residues.of_atom[rows[:-1]]
    ends = np.concatenate([rows[1:][inside], backbone[1:, N]])
    steps = xyz.take(ends, 0) - xyz.take(np.concatenate([rows[:-1][inside], backbone[:-1, C]]), 0)
    steps = steps[np.einsum("ij,ij->i", steps, steps) > max(min(cell[:3]) / 2, _LONGEST_STEP) ** 2]
    if not len(steps):
        return False
    lengths = np.linalg.norm(steps + _to_nearest_image(steps, cell_vectors(cell)), axis=1)
    return bool(((lengths > 0.8) & (lengths < _LONGEST_BOND)).any())


def unwrapping_shift(
    xyz: NDArray[np.float64], residues: Residues, cell: tuple[float, ...] | None
) -> NDArray[np.float64] | None:
    """Return (m, 3) translations that join each chain and gather the rest around the longest.

    Return None unless the box cuts the protein.
    """
    if cell is None or not _is_wrapped(xyz, residues, cell):
        return None
    box, anchors = cell_vectors(cell), xyz[residues.first]
    in_chain = (residues.kind >= 0) | (residues.atom_index[:, [N, C]] >= 0).all(1)
    steps = np.diff(anchors, axis=0, prepend=anchors[:1])
    closing = _to_nearest_image(steps, box)
    joined = (np.linalg.norm(steps + closing, axis=1) < _LONGEST_STEP) & in_chain
    joined[1:] &= in_chain[:-1]
    joined[0] = False
    shift = np.cumsum(np.where(joined[:, None], closing, 0), axis=0)
    piece = np.cumsum(~joined) - 1
    shift -= shift[~joined][piece]
    size = np.bincount(piece)
    centres = np.stack([np.bincount(piece, axis) / size for axis in (anchors + shift).T], axis=1)
    shift += _to_nearest_image(centres - centres[size.argmax()], box)[piece]
    return shift[residues.of_atom] + _to_nearest_image(xyz - anchors[residues.of_atom], box)
