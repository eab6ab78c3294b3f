"""The backbone's oxygens: a carbonyl O that is missing, and the OXT that ends a chain."""

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.chemistry import CA, C, N, O
from rotamer_plugin.geometry import unit_vectors
from rotamer_plugin.neighbours import nearest
from rotamer_plugin.structure.hydrogens import hydrogen_frames
from rotamer_plugin.structure.model import Model
from rotamer_plugin.structure.names import TERMINAL
from rotamer_plugin.structure.structure import Structure

_CARBONYL, _CARBOXYL, _LONGEST_BOND = 1.23, 1.25, 1.8  # angstroms


def _third_arm(xyz: np.ndarray, other: np.ndarray, bond: float) -> NDArray[np.float64]:
    """Place an atom on C, in the plane of CA and C's `other` neighbour."""
    return xyz[:, C] + bond * unit_vectors(
        unit_vectors(xyz[:, C] - xyz[:, CA]) + unit_vectors(xyz[:, C] - other)
    )


def terminal_oxygens(xyz: np.ndarray) -> NDArray[np.float64]:
    """Return (n, 3), where OXT would be on each of (n, 14, 3) residues."""
    return _third_arm(xyz, xyz[:, O], _CARBOXYL)


def with_carbonyls(model: Model) -> NDArray[np.float64]:
    """Return the scene's (n, 14, 3) atoms, with an O on every residue."""
    scene, xyz = model.scene, model.scene.xyz.copy()
    rows = np.flatnonzero(np.isnan(xyz[:, O, 0]))
    axes = hydrogen_frames(model, xyz, rows, np.full(len(rows), C))
    other = xyz[rows, C] + 0.62 * axes[:, 0] + 1.06 * axes[:, 2]  # Anywhere, at a bare end.
    attached = nearest(xyz[rows, C], scene.obstacle_xyz, _LONGEST_BOND)  # A cap, or OXT.
    other[attached >= 0] = scene.obstacle_xyz[attached[attached >= 0]]
    after = scene.following[rows]
    other[after >= 0] = xyz[after[after >= 0], N]
    xyz[rows, O] = _third_arm(xyz[rows], other, _CARBONYL)
    return xyz


def add_oxygens(structure: Structure, open_ends: NDArray[np.bool_] | None = None) -> Structure:
    """Give each standard residue of a single model its O.

    open_ends : (m,) The C atoms that are bonded to no other residue. They also get an OXT.
    """
    (model,) = structure.models
    carbon, bare = model.atom_index[:, C], model.atom_index[:, O] < 0
    ends = np.zeros(len(bare), bool) if open_ends is None else open_ends[carbon]
    ends &= ~model.residues.any(model.residues.slot == TERMINAL)[model.scene_residues]
    if not (bare | ends).any():
        return structure
    xyz = with_carbonyls(model)
    like = np.concatenate([carbon[bare], carbon[ends]])
    after = np.concatenate([carbon[bare], model.atom_index[ends].max(axis=1)])
    places = np.concatenate([xyz[bare, O], terminal_oxygens(xyz[ends])])
    places -= 0 if model.shift is None else model.shift[like]
    names = np.repeat(["O", "OXT"], [bare.sum(), ends.sum()])
    atoms = model.atoms.insert(after, like, names, np.full(len(like), 8), places)
    return Structure(structure.document, atoms)
