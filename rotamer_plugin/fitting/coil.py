"""Which residues lie outside helices and sheets, by Kabsch and Sander's hydrogen-bond patterns."""

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.chemistry import C, N, O
from rotamer_plugin.fitting.flips import amide_directions
from rotamer_plugin.neighbours import neighbours
from rotamer_plugin.scene import Scene


def find_coil(scene: Scene) -> NDArray[np.bool_]:
    """Return (n,): False in an alpha, 3-10 or pi helix, a strand or a bridge."""
    xyz, n = scene.xyz, len(scene)
    near = neighbours(xyz[:, O], xyz[:, N], 5.2)
    i, j = near.query, near.index.astype(np.int64)
    hydrogen = (xyz[:, N] + amide_directions(scene))[j]
    pairs = ((O, xyz[j, N], 1), (C, hydrogen, 1), (O, hydrogen, -1), (C, xyz[j, N], -1))
    with np.errstate(divide="ignore", invalid="ignore"):
        energy = 27.9 * sum(s / np.linalg.norm(xyz[i, a] - to, axis=1) for a, to, s in pairs)
    bonded = (energy < -0.5) & (j != i) & (j != i + 1)  # kcal/mol
    i, j = i[bonded], j[bonded]

    def bond(carbonyl: np.ndarray, amide: np.ndarray) -> np.ndarray:
        return np.isin(carbonyl * (n + 4) + amide, i * (n + 4) + j)

    coil = np.ones(n, bool)
    for turn in (3, 4, 5):
        starts = i[(j - i == turn) & bond(i - 1, j - 1)]
        coil[starts[:, None] + np.arange(turn)] = False
    for one, other, bridged in (
        (i + 1, j, bond(j, i + 2)),
        (i, j, bond(j, i)),
        (i + 1, j - 1, bond(j - 2, i + 2)),
    ):
        bridged &= np.abs(one - other) > 2
        coil[one[bridged]] = coil[other[bridged]] = False
    return coil
