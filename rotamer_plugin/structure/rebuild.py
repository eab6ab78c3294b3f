"""Putting built side chains into a model's atoms."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.chemistry import ANCESTORS, CA, CB, ELEMENT, TYPE_INDEX
from rotamer_plugin.structure.atoms import Atoms
from rotamer_plugin.structure.hydrogens import follow_heavy_atoms
from rotamer_plugin.structure.model import Model
from rotamer_plugin.structure.names import ATOM_NAMES

_UNMOVED = 1e-6  # angstroms
_ILE, _CD1 = TYPE_INDEX["ILE"], 7


def replace_side_chains(
    model: Model,
    xyz: NDArray[np.float64],
    mutated: NDArray[np.bool_] | None = None,
    dropped: NDArray[np.bool_] | None = None,
) -> Atoms:
    """Return the model's atoms with the side chains of `xyz` (n, 14, 3), in the scene's frame.

    mutated : (n,) Residues whose missing hydrogens are to be made, if the model has hydrogens.
    dropped : (m,) Atoms to leave out.
    """
    atoms, scene, index = model.atoms, model.scene, model.atom_index
    shift = model.shift
    changed = np.abs(xyz - scene.xyz).reshape(-1, 3) @ np.ones(3) < _UNMOVED
    changed = ~changed.reshape(-1, 14) & ~np.isnan(xyz[:, :, 0]) & (np.arange(14) >= CB)
    there, new = (np.flatnonzero(changed & mask) for mask in (index >= 0, index < 0))
    moved, moved_xyz = index.take(there), xyz.reshape(-1, 3).take(there, axis=0)
    residue, slot = np.divmod(new, 14)
    kind, new_xyz = scene.types[residue], xyz.reshape(-1, 3).take(new, axis=0)
    names, elements = ATOM_NAMES.take(14 * kind + slot), ELEMENT.take(14 * kind + slot)
    known = index[scene.types == _ILE, _CD1]
    if (atoms.name[known[known >= 0]] == "CD").any():
        names[(kind == _ILE) & (slot == _CD1)] = "CD"
    after = index.max(axis=1)[residue]
    keep = np.ones(len(atoms), bool) if dropped is None else ~dropped

    if (atoms.element == 1).any():
        mutated = np.zeros(len(scene), bool) if mutated is None else mutated
        edit = follow_heavy_atoms(model, xyz, changed, mutated)
        keep[edit.removed] = False
        moved = np.concatenate([moved, edit.moved])
        moved_xyz = np.concatenate([moved_xyz, edit.moved_xyz])
        residue, slot = np.concatenate([[residue, slot], [edit.residue, edit.slot]], axis=1)
        names, new_xyz = np.concatenate([names, edit.name]), np.concatenate([new_xyz, edit.xyz])
        elements = np.concatenate([elements, np.ones(len(edit.name), np.int64)])
        after = np.concatenate([after, model.residues.last[model.scene_residues[edit.residue]]])

    # In a wrapped frame each atom goes back to the image that it, or its model atom, was in.
    like = _nearest_given(model, residue, slot)
    positions = atoms.xyz.copy()
    positions[moved] = moved_xyz if shift is None else moved_xyz - shift[moved]
    new_xyz = new_xyz if shift is None else new_xyz - shift[like]
    result = replace(atoms, xyz=positions)
    if len(like):
        result = result.insert(after, like, names, elements, new_xyz)
    if keep.all():
        return result
    return result[np.insert(keep, after + 1, True)]


def _nearest_given(model: Model, residue: np.ndarray, slot: np.ndarray) -> NDArray[np.int64]:
    """Return the atom whose conformer, occupancy and B a new atom takes: its first ancestor."""
    index = model.atom_index
    if (index[:, CB:] < 0).all() and (slot >= CB).all():
        return index[:, CA].take(residue)
    slot = slot.copy()
    while (absent := index[residue, slot] < 0).any():
        slot[absent] = ANCESTORS[model.scene.types[residue[absent]], slot[absent], 0]
    return index[residue, slot]
