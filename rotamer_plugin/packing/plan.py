"""Deciding, residue by residue, what is built and what is held."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.building import build_side_chains
from rotamer_plugin.chemistry import ANCESTORS, CA, CB, CYS, GLY, SG
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.geometry import measure_chi
from rotamer_plugin.neighbours import neighbours
from rotamer_plugin.packing.request import Edited, Request, edit_sequence
from rotamer_plugin.scene import Scene
from rotamer_plugin.structure import Model, Structure
from rotamer_plugin.structure.atoms import Atoms
from rotamer_plugin.structure.bonds import FREE
from rotamer_plugin.structure.frame import frame_atoms, with_frame
from rotamer_plugin.structure.hydrogens import find_parents
from rotamer_plugin.structure.pairing import pair_by_sequence
from rotamer_plugin.structure.selection import select_amino_acids

_SOUND_DISULFIDE = (1.85, 2.25)  # angstroms
_DEPTH = np.zeros((20, 14))  # Bonds from CB.
for _slot in range(CB + 1, 14):
    _parent = ANCESTORS[:, _slot, 0]
    _DEPTH[:, _slot] = np.where(_parent >= CB, _DEPTH[np.arange(20), _parent] + 1, 0)
# How far from CB a side chain can touch another atom, in angstroms.
_REACH = np.clip(1.25 * _DEPTH.max(axis=1) + 3.5, 6.0, 9.0)


class Action(IntEnum):
    """What happens to a residue of the scene. From BONDED on, it is held."""

    PACKED = 0
    MAJOR_CONFORMER = 1
    MUTATED = 2
    COMPLETED = 3
    FROM_TEMPLATE = 4
    BONDED = 5
    DISULFIDE = 6
    SHARED_CONFORMERS = 7
    NOT_SELECTED = 8
    OUTSIDE_SHELL = 9
    FIXED = 10
    KEPT_BY_SEQUENCE = 11
    ALREADY_COMPLETE = 12


@dataclass(frozen=True, eq=False)
class Plan:
    """`scene` is the model's, with what is to be built taken out, and with the frame's atoms.

    action : (n,) An Action. frame : Fixed atoms from another file, without hydrogens.
    """

    edited: Edited
    scene: Scene
    action: NDArray[np.int64]
    frame: Atoms | None


def make_plans(structure: Structure, request: Request) -> tuple[Structure, list[Plan]]:
    """Return the structure with its mutated residues renamed and bare, and each model's plan."""
    structure, edits = edit_sequence(structure, request)
    structure.require_residues("packed")
    return structure, [_make_plan(edited, request) for edited in edits]


def _make_plan(edited: Edited, request: Request) -> Plan:
    model, scene = edited.model, edited.model.scene
    rows = model.scene_residues
    mutated, freed = edited.mutated[rows], edited.freed[rows]
    reach = np.maximum(_REACH[scene.types], _REACH[edited.old_type[rows]])
    action = _choose_actions(edited, request, reach)

    given = np.repeat((action > Action.MUTATED)[:, None], 14, axis=1)
    given[:, :CB] = True
    _keep_shared_atoms(model, action, given)
    xyz = np.where(given[:, :, None], scene.xyz, np.nan)
    start_chi = scene.start_chi.copy()
    if request.is_local:  # A neighbour that need not move should stay in its rotamer.
        shell = (action <= Action.MAJOR_CONFORMER) & ~freed
        start_chi[shell] = measure_chi(scene.types[shell], scene.xyz[shell])
    if request.template is not None:
        _apply_template(model, request, action, xyz, start_chi)

    water = scene.water_xyz
    if mutated.any() and len(water):  # Waters never block a mutation.
        water = np.delete(water, _within_reach(scene, mutated, reach, water), axis=0)
    planned = replace(
        scene,
        xyz=xyz,
        free=action <= Action.COMPLETED,
        disulfide=np.where(freed, FREE, scene.disulfide),
        start_chi=start_chi,
        water_xyz=water,
    )
    if request.frame is None:
        return Plan(edited, planned, action, None)
    frame = frame_atoms(request.frame)
    return Plan(edited, with_frame(planned, frame), action, frame)


def _choose_actions(edited: Edited, request: Request, reach: np.ndarray) -> NDArray[np.int64]:
    """Later rules override earlier ones."""
    model, scene = edited.model, edited.model.scene
    rows = model.scene_residues
    mutated = edited.mutated[rows]
    action = np.full(len(scene), int(Action.PACKED))
    if request.only_missing:
        action[:] = Action.ALREADY_COMPLETE
    action[edited.kept[rows]] = Action.KEPT_BY_SEQUENCE
    bridged = np.flatnonzero(scene.disulfide >= 0)
    length = np.linalg.norm(
        scene.xyz[bridged, SG] - scene.xyz[scene.disulfide[bridged], SG], axis=1
    )
    sound = (length > _SOUND_DISULFIDE[0]) & (length < _SOUND_DISULFIDE[1])
    action[bridged[sound]] = Action.DISULFIDE
    action[model.ties >= 0] = Action.BONDED
    bare = np.isnan(scene.xyz[:, CB, 0]) & (scene.types != GLY)
    unfinished = (action != Action.PACKED) & ~model.complete
    action[unfinished] = np.where(bare[unfinished], Action.PACKED, Action.COMPLETED)

    if request.select is not None:
        action[~select_amino_acids(model, request.select)] = Action.NOT_SELECTED
    elif request.is_local:
        side_chains = scene.xyz[:, CB:].reshape(-1, 3)
        shell = bare | edited.sites[rows] | edited.freed[rows]
        shell[_within_reach(scene, edited.sites[rows], reach, side_chains) // (14 - CB)] = True
        action[~shell] = Action.OUTSIDE_SHELL
    if request.fix is not None:
        fixed = select_amino_acids(model, request.fix)
        for residue in np.flatnonzero(fixed & mutated)[:1]:
            raise RotamerError(
                f"{model.name}: {model.labels.residue_label(residue)} is both mutated and fixed. "
                "Leave it out of the fixed selection."
            )
        action[fixed] = Action.FIXED
    action[mutated] = Action.MUTATED
    return action


def _within_reach(
    scene: Scene, sites: np.ndarray, reach: np.ndarray, points: np.ndarray
) -> NDArray[np.int64]:
    """Return the points that a side chain at one of the sites could touch."""
    alanines, no_chi = np.zeros(sites.sum(), np.int64), np.zeros((sites.sum(), 4))
    centres = build_side_chains(alanines, scene.xyz[sites], no_chi)[:, CB]
    near = neighbours(points, centres, _REACH.max())
    distance = np.linalg.norm(points[near.query] - centres[near.index], axis=1)
    return near.query[distance < reach[sites][near.index]]


def _keep_shared_atoms(model: Model, action: np.ndarray, given: np.ndarray) -> None:
    """Pack only the atoms that are the major conformer's own: the others need the shared ones."""
    residues, types = model.residues, model.scene.types
    if residues.major.all():
        return
    minor = residues.any(~residues.major & ((residues.slot >= CB) | (residues.slot == CA)))
    rows = np.flatnonzero(minor[model.scene_residues] & (action == Action.PACKED))
    present = ~np.isnan(model.scene.xyz[rows, :, 0])
    shared = present & (model.atoms.altloc[model.atom_index[rows]] == "")
    # A shared hydrogen pins its own heavy atom and the next ones, which set its direction.
    child, parent = find_parents(model)
    pinned = np.isin(model.atom_index[rows], parent[model.atoms.altloc[child] == ""])
    pinned[:, :CB] = False
    shared |= present & (pinned | np.take_along_axis(pinned, ANCESTORS[types[rows], :, 0], axis=1))
    for slot in range(13, CB, -1):
        shared[np.arange(len(rows)), ANCESTORS[types[rows], slot, 0]] |= shared[:, slot]
    given[rows] |= shared
    nothing_left = model.complete[rows] & (given[rows] | ~present).all(axis=1)
    action[rows] = np.where(nothing_left, Action.SHARED_CONFORMERS, Action.MAJOR_CONFORMER)


def _apply_template(
    model: Model, request: Request, action: np.ndarray, xyz: np.ndarray, start_chi: np.ndarray
) -> None:
    assert request.template is not None
    template, types = request.template.models[0], model.scene.types
    partner = pair_by_sequence(model.labels, template.labels)
    rows = np.flatnonzero(partner >= 0)
    chi = measure_chi(types[rows], template.scene.xyz[partner[rows]])
    if np.isnan(chi).all():
        raise RotamerError(
            f"{template.name}: shares no side chain with {model.name}. A template needs side "
            "chains, and a chain of at least 20% identity."
        )
    built = np.isin(action[rows], [Action.PACKED, Action.MUTATED])
    rows, chi = rows[built], chi[built]
    start_chi[rows] = chi
    if request.keep_template:
        # On another backbone, a template's angles would not close a disulfide.
        whole = template.complete[partner[rows]] & (types[rows] != CYS) & ~np.isnan(chi[:, 0])
        rows, chi = rows[whole], chi[whole]
        xyz[rows] = build_side_chains(types[rows], xyz[rows], chi)
        action[rows] = Action.FROM_TEMPLATE
