"""Row-wise steps of the dense layers, each in one pass over (m, width) arrays, with adjoints."""

import math

import numpy as np

from rotamer_plugin.jit import inline, kernel

_ZERO = np.float32(0)


@kernel
def gate(switch: np.ndarray, signal: np.ndarray) -> tuple[np.ndarray]:
    """Return max(switch, 0) * signal."""
    out = np.empty_like(signal)
    for i in range(len(out)):
        for k in range(out.shape[1]):
            out[i, k] = np.float32(switch[i, k] > 0) * switch[i, k] * signal[i, k]
    return (out,)


@kernel
def gate_adjoint(
    d_out: np.ndarray, switch: np.ndarray, signal: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    d_switch = np.empty_like(switch)
    for i in range(len(switch)):
        for k in range(switch.shape[1]):
            d_switch[i, k] = np.float32(switch[i, k] > 0) * signal[i, k] * d_out[i, k]
    return d_switch, gate(switch, d_out)[0]


@inline
def _scale(rows: np.ndarray, i: int) -> np.float32:
    square = _ZERO
    for k in range(rows.shape[1]):
        square += rows[i, k] * rows[i, k]
    return np.float32(1 / math.sqrt(square / rows.shape[1] + 1e-5))


@kernel
def normalise(rows: np.ndarray) -> tuple[np.ndarray]:
    """Scale each row to a root mean square of 1."""
    out = np.empty_like(rows)
    for i in range(len(rows)):
        scale = _scale(rows, i)
        for k in range(rows.shape[1]):
            out[i, k] = rows[i, k] * scale
    return (out,)


@kernel
def normalise_adjoint(d_out: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray]:
    d_rows = np.empty_like(rows)
    for i in range(len(rows)):
        scale, overlap = _scale(rows, i), _ZERO
        for k in range(rows.shape[1]):
            overlap += d_out[i, k] * rows[i, k]
        overlap *= scale * scale / np.float32(rows.shape[1])
        for k in range(rows.shape[1]):
            d_rows[i, k] = scale * (d_out[i, k] - overlap * rows[i, k])
    return (d_rows,)


@kernel
def pool(rows: np.ndarray, weight: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray]:
    """Sum the rows offsets[i]:offsets[i + 1], each times its (m, 1) weight."""
    out = np.zeros((len(offsets) - 1, rows.shape[1]), np.float32)
    for i in range(len(out)):
        for m in range(offsets[i], offsets[i + 1]):
            share = weight[m, 0]
            for k in range(rows.shape[1]):
                out[i, k] += share * rows[m, k]
    return (out,)


@kernel
def pool_adjoint(
    d_out: np.ndarray, rows: np.ndarray, weight: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    d_rows, d_weight = np.empty_like(rows), np.empty_like(weight)
    for i in range(len(d_out)):
        for m in range(offsets[i], offsets[i + 1]):
            share, overlap = weight[m, 0], _ZERO
            for k in range(rows.shape[1]):
                d_rows[m, k] = share * d_out[i, k]
                overlap += rows[m, k] * d_out[i, k]
            d_weight[m, 0] = overlap
    return d_rows, d_weight
