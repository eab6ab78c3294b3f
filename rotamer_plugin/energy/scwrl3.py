"""The energy of Bhuyan and Gao (2011): SCWRL3's library term and sterics, with hydrogen bonds.

Disulfides are added. Two residues are joined wherever any of their candidates interact.
"""

import math
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.chemistry import CB, CYS, ELEMENT, PRO, C, N
from rotamer_plugin.energy.candidates import Candidates
from rotamer_plugin.energy.scwrl3_terms import (
    CUTOFF,
    DISULFIDE_DEPTH,
    KNOWN_DISULFIDE_DEPTH,
    POLAR_FRAME,
    POLAR_VALUES,
    RADIUS,
    SG,
    Atoms,
    distance,
    disulfide,
    hydrogen_bond,
    sterics,
)
from rotamer_plugin.inference.graph import EnergyGraph
from rotamer_plugin.jit import kernel
from rotamer_plugin.neighbours import Grid
from rotamer_plugin.ragged import offsets_of
from rotamer_plugin.scene import Scene
from rotamer_plugin.vectors import along, dot, minus, point, row, unit

KT = 0.6  # kcal/mol
LIBRARY_WEIGHT = 3.0  # kcal/mol
_BATCH = 128  # Residues. Each has thousands of near pairs of atoms.
Ints = NDArray[np.int64]


def scwrl3_graph(scene: Scene, candidates: Candidates) -> EnergyGraph:
    offsets, log_prior = candidates.offsets, candidates.log_prior
    atoms, common = _list_atoms(scene, candidates)
    # An atom past CB meets the common atoms of other residues, and later residues' candidates.
    owner, size = atoms.residue[common:], len(scene)
    group = np.concatenate([np.full(common, size), owner])
    grid = Grid(atoms.xyz, CUTOFF, group)
    best = np.maximum.reduceat(log_prior, offsets[:-1])[candidates.residue]
    own, context = LIBRARY_WEIGHT / KT * (best - log_prior), (scene.types, scene.disulfide)
    bounds, parts = common + np.searchsorted(owner, np.arange(0, size + _BATCH, _BATCH)), []
    for start, stop in pairwise(bounds.tolist()):
        after = atoms.residue[start:stop] + 1
        near, index = grid.search(atoms.xyz[start:stop], np.stack([0 * after, after], axis=1))
        energy = _score_pairs(atoms, *context, candidates.xyz, start, near, index, grid.order)
        parts.append(
            _sum_by_state(atoms.state, atoms.residue, offsets, start, near, index, energy, own)
        )
    del atoms, grid  # Joining the parts needs room for a second copy.
    edges, ends, blocks = zip(*parts, strict=True)
    pair_offsets = offsets_of(np.concatenate([*map(np.diff, ends)]))
    return EnergyGraph(offsets, own, np.concatenate(edges), pair_offsets, np.concatenate(blocks))


def _list_atoms(scene: Scene, candidates: Candidates) -> tuple[Atoms, int]:
    """Return all atoms, and how many come before the first that belongs to a candidate."""
    present = ~np.isnan(candidates.xyz[:, :, 0])
    first = candidates.offsets[:-1]
    residue, slot = np.nonzero(present[first, : CB + 1])
    state, side_slot = np.nonzero(present[:, CB + 1 :])
    none = np.full(len(scene.obstacle_element), -1)
    source, common = np.concatenate([first[residue], none, state]), len(residue) + len(none)
    count = len(source)
    atoms = Atoms(
        np.empty((count, 3)),
        np.empty(count),
        np.where(np.arange(count) < common, -1, source),
        np.concatenate([residue, none, candidates.residue[state]]),
        np.concatenate([slot, none, side_slot + CB + 1]),
        np.zeros((count, 4)),
        np.zeros((count, 3)),
        np.zeros((count, 3)),
    )
    atoms.xyz[len(residue) : common] = scene.obstacle_xyz
    atoms.radius[len(residue) : common] = RADIUS[scene.obstacle_element]
    previous_row = np.where(scene.previous < 0, -1, first[scene.previous])
    _describe(atoms, source, scene.types, previous_row, candidates.xyz)
    return atoms, common


@kernel
def _describe(atoms: Atoms, source: Ints, types: Ints, previous_row: Ints, xyz: np.ndarray) -> None:
    """Fill in the place, radius and polar frame of each atom, from its row of `xyz`."""
    for a in range(len(source)):
        m, i, slot = source[a], atoms.residue[a], atoms.slot[a]
        if m < 0:
            continue
        kind, here = types[i], point(xyz, m, slot)
        atoms.xyz[a, 0], atoms.xyz[a, 1], atoms.xyz[a, 2] = here
        atoms.radius[a] = RADIUS[ELEMENT[kind, slot]]
        if POLAR_FRAME[kind, slot, 0] < 0 or (slot == N and previous_row[i] < 0):
            continue
        first, second = (
            point(xyz, m, POLAR_FRAME[kind, slot, 0]),
            point(xyz, previous_row[i], C)
            if slot == N
            else point(xyz, m, POLAR_FRAME[kind, slot, 1]),
        )
        axis = unit(along(unit(minus(here, first)), 1.0, unit(minus(here, second))))
        side = (0.0, 0.0, 0.0)
        if POLAR_FRAME[kind, slot, 2] >= 0:
            side = minus(point(xyz, m, POLAR_FRAME[kind, slot, 2]), here)
            side = unit(along(side, -dot(side, axis), axis))
        if math.isnan(axis[0] + side[0]):  # A held side chain may lack atoms.
            continue
        atoms.axis[a, 0], atoms.axis[a, 1], atoms.axis[a, 2] = axis
        atoms.side[a, 0], atoms.side[a, 1], atoms.side[a, 2] = side
        for column in range(4):
            atoms.polar[a, column] = POLAR_VALUES[kind, slot, column]


@kernel
def _score_pairs(
    atoms: Atoms,
    types: Ints,
    partner: Ints,
    xyz: np.ndarray,
    start: int,
    near: Ints,
    index: np.ndarray,
    order: np.ndarray,
) -> np.ndarray:
    """Score the atoms from `start` on against those near, in kT. `index` is put through `order`."""
    energy = np.zeros(len(index))
    for a in range(start, start + len(near) - 1):
        i, state, here = atoms.residue[a], atoms.state[a], row(atoms.xyz, a)
        is_polar = atoms.polar[a, 2] + atoms.polar[a, 3] > 0
        # Through its ring, Pro CG is within three bonds of the C before, and CD of its CA and O.
        ring_reach = 0.0 if types[i] != PRO else 1.7 if atoms.slot[a] == CB + 1 else 2.65
        for pair in range(near[a - start], near[a - start + 1]):
            b = index[pair] = order[index[pair]]
            j, there = atoms.residue[b], row(atoms.xyz, b)
            if j == i or (
                ring_reach
                and atoms.state[b] < 0
                and distance(point(xyz, state, N), there) < ring_reach
            ):
                continue
            apart = distance(here, there)
            value = sterics(apart, atoms.radius[a] + atoms.radius[b])
            if is_polar:
                value += min(hydrogen_bond(atoms, a, b, apart), hydrogen_bond(atoms, b, a, apart))
            elif atoms.slot[b] == SG and types[i] == types[j] == CYS:
                known, open_to_it = partner[i] == j, partner[i] == partner[j] == -1
                depth = KNOWN_DISULFIDE_DEPTH if known else DISULFIDE_DEPTH
                value += disulfide(xyz, state, atoms.state[b], depth) if known or open_to_it else 0
            energy[pair] = value / KT
    return energy


@kernel
def _sum_by_state(
    state: Ints,
    residue: Ints,
    offsets: Ints,
    start: int,
    near: Ints,
    index: np.ndarray,
    energy: np.ndarray,
    own: np.ndarray,
) -> tuple[Ints, Ints, np.ndarray]:
    """Add the common atoms' energies to `own`. Return the edges, pair offsets and pair energies."""
    # The first pass only counts. A residue's atoms are adjacent, so its edges are found together.
    edges, pair_offsets, pair_energy = np.empty((0, 2), np.int64), np.zeros(1, np.int64), own[:0]
    met_by, block = np.empty(len(offsets), np.int64), np.empty(len(offsets), np.int64)
    for fill in range(2):
        count, cells = 0, 0
        for j in range(len(met_by)):
            met_by[j] = -1
        for a in range(start, start + len(near) - 1):
            i = residue[a]
            for pair in range(near[a - start], near[a - start + 1]):
                b = index[pair]
                if energy[pair] == 0 or state[b] < 0:
                    own[state[a]] += fill * energy[pair]
                    continue
                j = residue[b]
                columns = offsets[j + 1] - offsets[j]
                if met_by[j] != i:
                    met_by[j], block[j] = i, cells
                    count, cells = count + 1, cells + (offsets[i + 1] - offsets[i]) * columns
                    if fill:
                        edges[count - 1, 0], edges[count - 1, 1], pair_offsets[count] = i, j, cells
                if fill:
                    cell = (state[a] - offsets[i]) * columns + state[b] - offsets[j]
                    pair_energy[block[j] + cell] += energy[pair]
        if not fill:
            edges, pair_offsets = np.empty((count, 2), np.int64), np.zeros(count + 1, np.int64)
            pair_energy = np.zeros(cells)
    return edges, pair_offsets, pair_energy
