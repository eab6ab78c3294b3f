"""Reading maps between their nodes, by periodic cubic splines."""

import math

import numpy as np

from rotamer_plugin.jit import inline, kernel
from rotamer_plugin.library.grid import CUBIC, SIDE, STEP


@inline
def _stencil(angle: float, slope: bool, nodes: np.ndarray, weights: np.ndarray) -> None:
    if math.isnan(angle):
        for a in range(4):
            nodes[a], weights[a] = SIDE, 0.0 if slope else 0.25
        return
    position = (angle + 180.0) % 360.0 / STEP
    below = int(position)
    t = position - below
    for a in range(4):
        nodes[a] = (below + a + SIDE - 1) % SIDE
        if slope:
            weights[a] = (CUBIC[1, a] + t * (2 * CUBIC[2, a] + 3 * t * CUBIC[3, a])) / STEP
        else:
            weights[a] = CUBIC[0, a] + t * (CUBIC[1, a] + t * (CUBIC[2, a] + t * CUBIC[3, a]))


@kernel
def interpolate(
    table: np.ndarray, phi: np.ndarray, psi: np.ndarray, row: np.ndarray, by_phi: bool, by_psi: bool
) -> np.ndarray:
    """Read table[:, :, row[i], :] of (37, 37, R, m) coefficients at each phi and psi, as (n, m).

    Index 36 stands for an undefined angle. `by_phi` and `by_psi` ask for a slope per degree.
    """
    out = np.zeros((len(phi), table.shape[3]))
    u, v = np.empty(4, np.uint64), np.empty(4, np.uint64)
    along_u, along_v = np.empty(4), np.empty(4)
    for i in range(len(phi)):
        _stencil(phi[i], by_phi, u, along_u)
        _stencil(psi[i], by_psi, v, along_v)
        r, v0, v1, v2, v3 = np.uint64(row[i]), v[0], v[1], v[2], v[3]
        for a in range(4):
            x, share = u[a], along_u[a]
            w0, w1 = share * along_v[0], share * along_v[1]
            w2, w3 = share * along_v[2], share * along_v[3]
            for m in range(table.shape[3]):
                near = w0 * table[x, v0, r, m] + w1 * table[x, v1, r, m]
                out[i, m] += near + w2 * table[x, v2, r, m] + w3 * table[x, v3, r, m]
    return out
