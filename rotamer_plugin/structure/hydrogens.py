"""Hydrogens of rebuilt side chains: they follow their heavy atoms, and new atoms get their own."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.chemistry import (
    ANCESTORS,
    BONDED_TO,
    CA,
    CB,
    CYS,
    HISTIDINE_PROTONS,
    IS_FLAT,
    PRO,
    RESIDUE_TYPES,
    TYPE_INDEX,
    C,
    N,
    O,
)
from rotamer_plugin.geometry import unit_vectors
from rotamer_plugin.neighbours import neighbours
from rotamer_plugin.structure.bonds import LONGEST_DISULFIDE
from rotamer_plugin.structure.model import Model

_LONGEST_BOND = 1.5  # To sulfur it is 1.34 angstroms.
_LENGTH = {"C": 1.09, "N": 1.01, "O": 0.96, "S": 1.34}
_PREVIOUS_C = 14  # A slot past the residue's own.
_BARE = ("O", "C", "OD1", "OD2", "OE1", "OE2", "SD")  # No hydrogen at pH 7.


class _Site(NamedTuple):
    """A hydrogen's name, and its position in the frame of its heavy atom."""

    name: str
    local: tuple[float, float, float]


# Each atom's heavy neighbours that set the places of its hydrogens.
BONDED = BONDED_TO.copy()
BONDED[np.arange(20) != PRO, N, 1] = _PREVIOUS_C
BONDED[:, C, 1] = BONDED[:, O, 0] = -1


def hydrogen_sites(kind: int, slot: int) -> list[_Site]:
    """Return a heavy atom's hydrogens under their wwPDB names."""
    residue = RESIDUE_TYPES[kind]
    atom = residue.atoms[slot]
    if atom in _BARE or (kind, slot) == (PRO, N):
        return []
    flat = IS_FLAT[kind, slot]
    degree, stem, length = (BONDED[kind, slot] >= 0).sum(), "H" + atom[1:], _LENGTH[atom[0]]
    count = 1 if atom[0] in "OS" else (3 if flat else 4) - degree
    # The name's last digit, the angle from the frame's axis, and the turn about that axis.
    angles: Sequence[tuple[str, float, float]]
    if degree > 1:
        angles = [[], [("", 0, 0)], [("2", 54, -90), ("3", 54, 90)]][count]
    elif flat:
        turns = (0, 180) if residue.name == "ARG" else (180, 0)
        angles = [("1", 60, turns[0]), ("2", 60, turns[1])]
    elif count == 1:
        angles = [("", 84 if atom[0] == "S" else 71, 180)]
    else:
        angles = [("1", 70.5, 180), ("2", 70.5, 60), ("3", 70.5, -60)]
    sites = []
    for digit, *degrees in angles:
        tilt, turn = np.radians(degrees)
        across = length * np.sin(tilt)
        local = length * np.cos(tilt), across * np.cos(turn), across * np.sin(turn)
        sites.append(_Site(stem + digit, local))
    return sites


def hydrogen_frames(
    model: Model, xyz: np.ndarray, residue: np.ndarray, slot: np.ndarray
) -> np.ndarray:
    """Return (h, 3, 3) axes, the first away from the atom's neighbours. NaN if one is absent."""
    previous = model.scene.previous
    before = np.where(previous[:, None] < 0, np.nan, xyz[previous, C])
    xyz = np.concatenate([xyz, before[:, None]], axis=1)
    kind, origin = model.scene.types[residue], xyz[residue, slot]
    bonded = BONDED[kind, slot]
    bonds = unit_vectors(origin[:, None] - xyz[residue[:, None], bonded])
    axis = unit_vectors(np.where(bonded[:, :, None] < 0, 0, bonds).sum(axis=1))
    reference = np.where(bonded[:, 1] < 0, ANCESTORS[kind, slot, 1], bonded[:, 0])
    normal = unit_vectors(np.cross(axis, xyz[residue, reference] - origin))
    return np.stack([axis, np.cross(normal, axis), normal], axis=1)


def find_parents(model: Model) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the hydrogens of the amino acids, and the heavy atom that each is bonded to."""
    atoms, of_atom = model.atoms, model.residues.of_atom
    in_protein = ((model.scene_index >= 0) | (model.problem > 0))[of_atom]
    light = np.flatnonzero(in_protein & (atoms.element == 1))
    if not len(light):
        return light, light
    heavy = np.flatnonzero(in_protein & (atoms.element != 1))
    # A hydrogen far from the rest is a placeholder, and placeholders may be piled up.
    light = light[_is_near_residue(model, light)]
    heavy = heavy[_is_near_residue(model, heavy)]
    near = neighbours(model.xyz[light], model.xyz[heavy], _LONGEST_BOND)
    child, parent = light[near.query], heavy[near.index]
    own, other = atoms.altloc[child], atoms.altloc[parent]
    fits = (of_atom[child] == of_atom[parent]) & ((own == other) | (own == "") | (other == ""))
    child, parent = child[fits], parent[fits]
    distance = np.linalg.norm(model.xyz[child] - model.xyz[parent], axis=1)
    order = np.argsort(distance + ~model.residues.major[parent] * 0.3)
    child, first = np.unique(child[order], return_index=True)
    return child, parent[order][first]


def _is_near_residue(model: Model, atoms: np.ndarray) -> NDArray[np.bool_]:
    first = model.residues.first[model.residues.of_atom[atoms]]
    return np.linalg.norm(model.xyz[atoms] - model.xyz[first], axis=1) < 15


class HydrogenEdit(NamedTuple):
    """`moved` go to `moved_xyz`, `removed` go, and the new ones sit on `residue` and `slot`."""

    moved: NDArray[np.int64]
    moved_xyz: NDArray[np.float64]
    removed: NDArray[np.int64]
    residue: NDArray[np.int64]
    slot: NDArray[np.int64]
    name: NDArray[np.str_]
    xyz: NDArray[np.float64]


def follow_heavy_atoms(
    model: Model, xyz: np.ndarray, changed: np.ndarray, mutated: np.ndarray
) -> HydrogenEdit:
    """Plan the hydrogens for new heavy atoms `xyz` (n, 14, 3), of which `changed` (n, 14) differ.

    A hydrogen whose old surroundings were incomplete is built again. New hydrogens are made only
    in a model that has them on carbon too: on new atoms, and where a `mutated` residue lacks any.
    """
    scene, residues = model.scene, model.residues
    child, parent = find_parents(model)
    residue, slot = model.scene_index[residues.of_atom[parent]], residues.slot[parent]
    own = (residue >= 0) & (slot >= 0) & residues.major[parent]
    child, residue, slot = child[own], residue[own], slot[own]
    all_atom = (slot == CA).any()
    has_hydrogen = np.zeros(changed.shape, bool)
    has_hydrogen[residue, slot] = True

    bonded = BONDED[scene.types[residue], slot]
    padded = np.pad(changed, ((0, 0), (0, 1)))
    follows = changed[residue, slot] | padded[residue[:, None], bonded].any(axis=1)
    follows &= slot != CA
    child, residue, slot, bonded = (a[follows] for a in (child, residue, slot, bonded))
    offset = model.xyz[child] - scene.xyz[residue, slot]
    local = np.einsum("hij,hj->hi", hydrogen_frames(model, scene.xyz, residue, slot), offset)
    # With three heavy neighbours there is one place, whichever way the input named the branches.
    branch = (bonded[:, 2] >= 0) & ~np.isnan(offset[:, 0])
    local[branch] = np.linalg.norm(offset[branch], axis=1)[:, None] * [1, 0, 0]
    axes = hydrogen_frames(model, xyz, residue, slot)
    moved_xyz = xyz[residue, slot] + np.einsum("hi,hij->hj", local, axes)
    lost = np.isnan(moved_xyz[:, 0])
    stays = lost & (slot == N)  # The hydrogens of a first proline are right without its ring.

    wanted = (changed & (model.atom_index < 0) | mutated[:, None]) & ~has_hydrogen & all_atom
    wanted[residue[lost & ~stays], slot[lost & ~stays]] = True
    wanted &= ~np.isnan(xyz[:, :, 0])
    return HydrogenEdit(
        child[~lost], moved_xyz[~lost], child[lost & ~stays], *_build(model, xyz, wanted)
    )


def _build(
    model: Model, xyz: np.ndarray, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    types = model.scene.types
    sulfurs = np.flatnonzero((types == CYS) & ~np.isnan(xyz[:, CB + 1, 0]))
    near = neighbours(xyz[sulfurs, CB + 1], xyz[sulfurs, CB + 1], LONGEST_DISULFIDE)
    wanted[sulfurs[near.counts > 1], CB + 1] = False
    for i in np.flatnonzero(types == TYPE_INDEX["HIS"]):
        wanted[i, [6, 9]] &= HISTIDINE_PROTONS.get(model.labels.residue_name[i], (False, True))
    places = np.argwhere(wanted).tolist()
    sites = {key: hydrogen_sites(*key) for key in {(types[i], slot) for i, slot in places}}
    rows = [(i, slot, site) for i, slot in places for site in sites[types[i], slot]]
    residue, slot = np.array([row[:2] for row in rows], np.int64).reshape(-1, 2).T
    local = np.array([row[2].local for row in rows]).reshape(-1, 3)
    new = xyz[residue, slot] + np.einsum(
        "hi,hij->hj", local, hydrogen_frames(model, xyz, residue, slot)
    )
    placed = ~np.isnan(new[:, 0])
    name = np.array([row[2].name for row in rows], str)
    return residue[placed], slot[placed], name[placed], new[placed]
