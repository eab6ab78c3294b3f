"""The numbers that describe a backbone and a candidate to the network."""

import math

import numpy as np

from rotamer_plugin.chemistry import CA, C, N, O
from rotamer_plugin.jit import kernel
from rotamer_plugin.scene import Scene
from rotamer_plugin.vectors import cross, dot, minus, point, unit

# A side chain strains its backbone by a degree or two, which sharp crystal structures record.
# Each row is three atoms as (residue step, atom), their usual angle and their first bond's length.
_STRAIN_ATOMS = np.array([
    [(0, N), (0, CA), (0, C)],
    [(0, CA), (0, C), (1, N)],
    [(0, O), (0, C), (0, CA)],
    [(1, N), (0, C), (0, O)],
    [(-1, C), (0, N), (0, CA)],
])  # fmt: skip
_STRAIN_COSINE = np.cos(np.radians([111.2, 116.6, 120.5, 122.8, 121.6]))
_STRAIN_BOND = np.array([1.459, 1.524, 1.233, 1.331, 1.331])
_OWN = 2 * len(_STRAIN_ATOMS) + 1
_TORSION = 27
BACKBONE_FEATURES = 3 * (_OWN + _TORSION + 3)
CANDIDATE_FEATURES = 27


@kernel
def _strain(xyz: np.ndarray, previous: np.ndarray, following: np.ndarray) -> np.ndarray:
    out = np.zeros((len(xyz), _OWN), np.float32)
    for i in range(len(xyz)):
        chain = (previous[i], i, following[i])
        for k in range(len(_STRAIN_ATOMS)):
            first, last = chain[_STRAIN_ATOMS[k, 0, 0] + 1], chain[_STRAIN_ATOMS[k, 2, 0] + 1]
            if first >= 0 and last >= 0:
                centre = point(xyz, i, _STRAIN_ATOMS[k, 1, 1])
                a = minus(point(xyz, first, _STRAIN_ATOMS[k, 0, 1]), centre)
                b = minus(point(xyz, last, _STRAIN_ATOMS[k, 2, 1]), centre)
                out[i, 2 * k] = (dot(unit(a), unit(b)) - _STRAIN_COSINE[k]) / 0.025
                out[i, 2 * k + 1] = (math.sqrt(dot(a, a)) - _STRAIN_BOND[k]) / 0.03
                if k == 1:
                    out[i, -1] = dot(unit(cross(a, b)), minus(point(xyz, i, O), centre)) / 0.05
    return out


def describe_backbone(scene: Scene, packed: np.ndarray) -> np.ndarray:
    """Return (n, BACKBONE_FEATURES) for each residue, its previous and its following one."""
    phi, psi, omega = scene.torsions.T.astype(np.float32)
    waves = np.stack([phi, psi, 2 * phi, 2 * psi, 3 * phi, 3 * psi, phi + psi, phi - psi], axis=1)
    waves = np.hstack([waves, 6 * waves[:, :2], waves[:, :2] + waves[:, 6:7]])
    flags = [8 * np.sin(omega), np.cos(omega) > 0, np.ones_like(phi)]
    flags += [~packed, scene.disulfide >= 0, scene.disulfide == -2]
    strain = _strain(scene.xyz, scene.previous, scene.following)
    own = np.hstack([strain, np.sin(waves), np.cos(waves), np.stack(flags, 1)], dtype=np.float32)
    own[np.isnan(own)] = 0
    own = np.vstack([own.clip(-3, 3), np.zeros_like(own[:1])])  # Row -1 is no residue.
    return np.hstack([own[:-1], own[scene.previous], own[scene.following]])


def describe_candidates(
    chi: np.ndarray, mean: np.ndarray, known: np.ndarray, log_belief: np.ndarray
) -> np.ndarray:
    """Return (m, CANDIDATE_FEATURES). `mean` is the library's chi, and `known` marks given ones."""
    waves = np.hstack([chi, 2 * chi], dtype=np.float32)
    belief = np.stack([2 * np.exp(log_belief), log_belief / 2, np.ones_like(log_belief)], axis=1)
    parts = [np.sin(waves), np.cos(waves), np.where(known, 0, 5 * (chi - mean)), known, belief]
    return np.hstack(parts, dtype=np.float32)
