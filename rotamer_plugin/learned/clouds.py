"""Atoms as the learned energy sees them: clouds of sources, and the probes that look at them."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.chemistry import ANCESTORS, ATOM_COUNT, BONDED_TO, CA, CB, PRO, C, N, O
from rotamer_plugin.jit import inline, kernel
from rotamer_plugin.learned.kinds import (
    AMIDE_H,
    CHI_AXIS,
    KIND,
    OBSTACLE_KIND,
    PROBE,
    PROBE_COUNT,
    TURNED_BY,
)
from rotamer_plugin.neighbours import Grid, neighbours
from rotamer_plugin.scene import Scene
from rotamer_plugin.vectors import Vector, along, cross, dot, frame, minus, point, unit

# Columns of Cloud.labels.
KIND_OF, BACKBONE_OF, NODE_OF, SOURCE_OF = range(4)
STATIC = 1 << 30  # The node of an atom that does not move.
_ORIGIN = (0.0, 0.0, 0.0)
_LEVER = 0.3  # Per angstrom, to bring torques to the size of forces.


class Cloud(NamedTuple):
    """k atoms.

    geometry : (k, 6) Position in angstroms, then the direction away from the atom's bonds.
    labels : (k, 4) The kind; the residue, for a backbone atom or CB, else -2; the graph node or
        STATIC; and the candidate, or for a static atom the residue, that it speaks for.
    """

    geometry: NDArray[np.float32]
    labels: NDArray[np.int32]

    def take(self, rows: np.ndarray) -> "Cloud":
        return Cloud(self.geometry.take(rows, 0), self.labels.take(rows, 0))

    def joined(self, other: "Cloud") -> "Cloud":
        return Cloud(*(np.concatenate(pair) for pair in zip(self, other, strict=True)))

    def gridded(self, cutoff: float) -> tuple[Grid, "Cloud"]:
        """Return a grid grouped by node, and the cloud in that grid's order."""
        grid = Grid(self.geometry[:, :3], cutoff, self.labels[:, NODE_OF])
        return grid, self.take(grid.order)


@inline
def _put(out: np.ndarray, row: int, column: int, vector: Vector) -> None:
    out[row, column], out[row, column + 1], out[row, column + 2] = vector


@kernel
def _list_atoms(
    types: np.ndarray, xyz: np.ndarray, first: int, previous: np.ndarray, node: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """List the atoms from atom14 position `first` on. From N on, that adds each amide H."""
    geometry = np.empty((len(types) * (15 - first), 6), np.float32)
    labels = np.empty((len(geometry), 4), np.int32)
    count = 0
    for i in range(len(types)):
        kind = types[i]
        for atom in range(first, ATOM_COUNT[kind]):
            here, away = point(xyz, i, atom), _ORIGIN
            if math.isnan(here[0]):
                continue
            for k in range(3):
                other = BONDED_TO[kind, atom, k]
                if other >= 0 and not math.isnan(xyz[i, other, 0]):
                    away = along(away, 1.0, unit(minus(here, point(xyz, i, other))))
            amide = atom == N and previous[i] >= 0
            if amide:
                away = along(away, 1.0, unit(minus(here, point(xyz, previous[i], C))))
            away = along(_ORIGIN, 1 / math.sqrt(max(dot(away, away), 1.0)), away)
            for hydrogen in range(2 if amide and kind != PRO else 1):
                _put(geometry, count, 0, along(here, float(hydrogen), away))
                _put(geometry, count, 3, away)
                labels[count, KIND_OF] = AMIDE_H if hydrogen else KIND[kind, atom]
                labels[count, BACKBONE_OF] = i if atom <= CB else -2
                labels[count, NODE_OF], labels[count, SOURCE_OF] = node[i], i
                count += 1
    return geometry[:count], labels[:count]


def _obstacle_cloud(scene: Scene) -> Cloud:
    """Obstacles speak for a residue past the last. Their bonds come from distance."""
    xyz, element = scene.obstacle_xyz, scene.obstacle_element
    bonds = neighbours(xyz, xyz, 1.85)
    atom = bonds.query
    step = xyz[atom] - xyz[bonds.index]
    away = np.zeros_like(xyz)
    np.add.at(away, atom, step / np.linalg.norm(step, axis=1, keepdims=True).clip(1e-6))
    away /= np.linalg.norm(away, axis=1, keepdims=True).clip(1)
    labels = np.tile(np.array([0, -2, STATIC, len(scene)], np.int32), (len(xyz), 1))
    labels[:, KIND_OF] = OBSTACLE_KIND[element, (bonds.counts > 2).astype(int)]
    return Cloud(np.hstack([xyz, away], dtype=np.float32), labels)


def static_cloud(scene: Scene, xyz: np.ndarray) -> Cloud:
    """Return the obstacles, and the atoms of `xyz` (n, 14, 3) that are not NaN."""
    cloud = Cloud(*_list_atoms(scene.types, xyz, N, scene.previous, np.full(len(scene), STATIC)))
    return cloud.joined(_obstacle_cloud(scene)) if len(scene.obstacle_xyz) else cloud


def candidate_cloud(types: np.ndarray, xyz: np.ndarray, node: np.ndarray) -> Cloud:
    """Return the atoms past CB of m candidates, in their order."""
    return Cloud(*_list_atoms(types, xyz, CB + 1, node, node))


def residue_cloud(types: np.ndarray, xyz: np.ndarray) -> Cloud:
    """Return one source at each CB, whose kind is the residue's type."""
    index = np.arange(len(types))
    geometry = np.hstack([xyz[:, CB], (xyz[:, CB] - xyz[:, CA]) / 1.53], dtype=np.float32)
    labels = np.stack([types, np.full_like(index, -2), index, index], axis=1, dtype=np.int32)
    return Cloud(geometry, labels)


@inline
def _put_probe(
    out: np.ndarray, row: int, xyz: np.ndarray, i: int, first: int, second: int, atom: int
) -> None:
    here = point(xyz, i, atom)
    axis, inward, normal = frame(point(xyz, i, first), point(xyz, i, second), here)
    _put(out, row, 0, here)
    _put(out, row, 3, axis)
    _put(out, row, 6, inward)
    _put(out, row, 9, normal)


# The two atoms that orient each backbone probe, and the probe.
_BACKBONE_PROBES = np.array([[C, CA, N], [CA, C, O], [N, CA, CB]])


@kernel
def backbone_probes(xyz: np.ndarray) -> np.ndarray:
    """Return (3 n, 12) probes at N, O and CB: each a position and three axes."""
    out = np.empty((3 * len(xyz), 12), np.float32)
    for i in range(len(xyz)):
        for k in range(3):
            first, second = _BACKBONE_PROBES[k, 0], _BACKBONE_PROBES[k, 1]
            atom = _BACKBONE_PROBES[k, 2]
            _put_probe(out, 3 * i + k, xyz, i, first, second, atom)
            if math.isnan(xyz[i, atom, 0]):
                for column in range(3, 12):
                    out[3 * i + k, column] = 0
    return out


@kernel
def candidate_probes(types: np.ndarray, xyz: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return (3 m, 24) probes of the candidates `rows`. An unused one is at NaN.

    Each is a position, three axes, and the way that the position moves with each of four chi.
    """
    out = np.zeros((PROBE_COUNT * len(rows), 24), np.float32)
    for row in range(len(out)):
        i = rows[row // PROBE_COUNT]
        kind = types[i]
        atom = PROBE[kind, row % PROBE_COUNT]
        if atom < 0:
            out[row, 0] = np.nan
            continue
        _put_probe(out, row, xyz, i, ANCESTORS[kind, atom, 1], ANCESTORS[kind, atom, 0], atom)
        for k in range(TURNED_BY[kind, atom]):
            pivot = point(xyz, i, CHI_AXIS[kind, k, 1])
            axis = unit(minus(pivot, point(xyz, i, CHI_AXIS[kind, k, 0])))
            lever = cross(axis, minus(point(xyz, i, atom), pivot))
            _put(out, row, 12 + 3 * k, along(_ORIGIN, _LEVER, lever))
    return out
