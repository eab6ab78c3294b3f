"""Which hydrogens a force field needs on a model's amino acids, and where they start."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.chemistry import (
    ATOM_COUNT,
    CB,
    CYS,
    HISTIDINE_PROTONS,
    PRO,
    RESIDUE_TYPES,
    SG,
    TYPE_INDEX,
    C,
    N,
)
from rotamer_plugin.neighbours import neighbours
from rotamer_plugin.structure import Model
from rotamer_plugin.structure.hydrogens import hydrogen_frames, hydrogen_sites
from rotamer_plugin.structure.names import IS_METAL

_HIS, _LYS, _SER = (TYPE_INDEX[name] for name in ("HIS", "LYS", "SER"))
_ND1, _NE2, _NZ = 6, 9, 8
_ACID_OXYGENS = {TYPE_INDEX["ASP"]: (6, 7), TYPE_INDEX["GLU"]: (7, 8)}
_PROTONATED_ACIDS = ("ASH", "ASPH", "ASPP", "GLH", "GLUH", "GLUP")
_REACH = 2.4  # angstroms from a hydrogen to what it may bind

_Site = tuple[str, tuple[float, float, float]]


class Hydrogens(NamedTuple):
    """h hydrogens, each on the heavy atom `slot` of `residue`, at `local` (h, 3) in its frame."""

    residue: NDArray[np.int64]
    slot: NDArray[np.int64]
    name: NDArray[np.str_]
    local: NDArray[np.float64]

    def place(self, model: Model, xyz: np.ndarray) -> NDArray[np.float64]:
        """Return (h, 3) ideal positions on the heavy atoms `xyz` (n, 14, 3)."""
        residue, slot = self.residue, self.slot
        axes = hydrogen_frames(model, xyz, residue, slot)
        # A first N has one heavy neighbour, as C has when its oxygen is left out.
        first = (slot == N) & (model.scene.previous < 0)[residue]
        first &= model.scene.types[residue] != PRO
        exchanged = xyz[:, [C, 1, N, *range(3, 14)]]
        axes[first] = hydrogen_frames(model, exchanged, residue[first], np.full(first.sum(), C))
        return xyz[residue, slot] + np.einsum("hi,hij->hj", self.local, axes)


@cache
def _usual_sites(kind: int) -> list[list[_Site]]:
    return [list(hydrogen_sites(kind, slot)) for slot in range(ATOM_COUNT[kind])]


def choose_hydrogens(model: Model, given: np.ndarray, residues: np.ndarray) -> Hydrogens:
    """Protonate as the input's hydrogens or names say, and otherwise as at pH 7.

    given : (n, 14) How many hydrogens the input has on each atom.
    """
    scene, names = model.scene, model.labels.residue_name
    prefers_delta = _prefers_delta(model)
    rows = []
    for i in residues.tolist():
        kind = int(scene.types[i])
        sites = list(_usual_sites(kind))
        # Force fields have no neutral acid or lysine at the end of a chain.
        inside = scene.previous[i] >= 0 and scene.following[i] >= 0
        if scene.previous[i] < 0:
            like = _usual_sites(_SER)[CB] if kind == PRO else _usual_sites(_LYS)[_NZ]
            labels = ("H", "H2", "H3")[-len(like) :]
            sites[N] = [(label, site[1]) for label, site in zip(labels, like, strict=True)]
        if kind == CYS and scene.disulfide[i] in residues:
            sites[SG] = []
        elif kind == _HIS:
            state = tuple(given[i, [_ND1, _NE2]] > 0)
            if not any(state):
                state = HISTIDINE_PROTONS.get(names[i], (prefers_delta[i], not prefers_delta[i]))
            sites[_ND1], sites[_NE2] = sites[_ND1] * int(state[0]), sites[_NE2] * int(state[1])
        elif kind == _LYS and inside and (given[i, _NZ] == 2 or names[i] in ("LYN", "LSN")):
            sites[_NZ] = sites[_NZ][1:]
        elif kind in _ACID_OXYGENS and inside:
            one, other = _ACID_OXYGENS[kind]
            if given[i, [one, other]].any() or names[i] in _PROTONATED_ACIDS:
                slot = one if given[i, one] else other
                name = "H" + RESIDUE_TYPES[kind].atoms[slot][1:]
                sites[slot] = [(name, _usual_sites(_SER)[CB + 1][0][1])]
        rows += [(i, slot, *site) for slot, on_atom in enumerate(sites) for site in on_atom]
    return Hydrogens(*map(np.array, zip(*rows, strict=True)))


def _prefers_delta(model: Model) -> NDArray[np.bool_]:
    """Return (n,): whether a His has more oxygen, or less metal, before ND1 than before NE2."""
    scene = model.scene
    rows = np.flatnonzero(scene.types == _HIS)
    residue, slot = np.repeat(rows, 2), np.tile([_ND1, _NE2], len(rows))
    tips = scene.xyz[residue, slot] + hydrogen_frames(model, scene.xyz, residue, slot)[:, 0]
    element = model.atoms.element
    partners = np.concatenate([model.atom_index[model.atom_index >= 0], model.obstacle_atoms])
    weight = (element[partners] == 8) - 10.0 * IS_METAL[element[partners]]
    near = neighbours(tips, model.xyz[partners], _REACH)
    score = np.bincount(near.query, weight[near.index], len(tips)).reshape(-1, 2)
    prefers = np.zeros(len(scene), bool)
    prefers[rows] = score[:, 0] > score[:, 1]
    return prefers
