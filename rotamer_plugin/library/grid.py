"""The 10-degree grid of phi and psi, and smoothing and resampling on circles."""

from functools import lru_cache

import numpy as np

SIDE = 36
CELLS = SIDE * SIDE
STEP = 360 / SIDE
AXIS = -180 + STEP * np.arange(SIDE)
# The cubic B-spline. Row p is the factor of t**p in the weights of the nodes at -1, 0, 1 and 2.
CUBIC = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6
NEIGHBOURS = np.roll(np.eye(SIDE), 1, 0) + np.roll(np.eye(SIDE), -1, 0)
_WHOLE_CIRCLE = np.ones((1, SIDE), np.float32)
# From values on a circle to the coefficients of the periodic spline through them. Symmetric.
TO_SPLINE = np.linalg.inv((4 * np.eye(SIDE) + NEIGHBOURS) / 6)


def von_mises(degrees: np.ndarray, kappa: float | np.ndarray, period: float = 360) -> np.ndarray:
    """Return the kernel with a peak of 1. At any period its radius is 1 / sqrt(kappa) radians."""
    turns = 360 / period
    exponent = kappa * ((np.cos(np.radians(degrees) * turns) - 1) / turns**2)
    return np.exp(np.maximum(exponent, -60))  # Denormal numbers are slow.


@lru_cache(maxsize=256)
def smoother(kappa: float, period: float = 360) -> np.ndarray:
    """Return the (36, 36) kernel between the nodes of one circle."""
    nodes = np.arange(SIDE) * period / SIDE
    matrix = von_mises(nodes[:, None] - nodes, kappa, period)
    return np.where(matrix > 1e-12, matrix, 0).astype(np.float32)


def smooth(values: np.ndarray, kappa_phi: float, kappa_psi: float) -> np.ndarray:
    """Return the kernel-weighted sums of (36, 36, ...) values.

    A kappa of 0 gives one sum for the whole circle, so that axis comes back with length 1.
    """
    over_phi, over_psi = (smoother(k) if k else _WHOLE_CIRCLE for k in (kappa_phi, kappa_psi))
    sums = values.reshape(SIDE, SIDE, -1)
    if not kappa_psi:  # The cheaper product first.
        sums = over_psi @ sums
    sums = (over_phi @ sums.reshape(SIDE, -1)).reshape(len(over_phi), *sums.shape[1:])
    if kappa_psi:
        sums = over_psi @ sums
    return sums.reshape(*sums.shape[:2], *values.shape[2:])


def normalised(values: np.ndarray) -> np.ndarray:
    """Scale so that the last axis sums to 1."""
    # A product is several times faster than a sum over a short axis.
    total = values.reshape(-1, values.shape[-1]) @ np.ones(values.shape[-1], values.dtype)
    return values / total.reshape(*values.shape[:-1], 1)


def cubic_weights(position: np.ndarray, slope: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n, 4) spline coefficients' nodes and weights at (n,) positions, in nodes."""
    below = np.floor(np.nan_to_num(position))
    t, one = position - below, np.ones(len(position))
    powers = [0 * one, one, 2 * t, 3 * t * t] if slope else [one, t, t * t, t * t * t]
    return (below.astype(np.int64)[:, None] + np.arange(-1, 3)) % SIDE, np.stack(powers, 1) @ CUBIC


@lru_cache(maxsize=8)
def upsampler(factor: int) -> np.ndarray:
    """Return the (36, 36 * factor) matrix that interpolates between the nodes of a circle."""
    nodes, weights = cubic_weights(np.arange(SIDE * factor) / factor)
    matrix = np.zeros((SIDE * factor, SIDE))
    np.put_along_axis(matrix, nodes, weights, 1)
    return TO_SPLINE @ matrix.T


def bilinear(position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n, 4) flat cells about (n, 2) positions, in nodes, and the share of each."""
    corner = np.floor(position)
    nodes = (corner.astype(np.int64)[:, :, None] + (0, 1)) % SIDE
    shares = np.abs((position - corner)[:, :, None] - (1, 0))
    cells = nodes[:, 0, :, None] * SIDE + nodes[:, 1, None, :]
    return cells.reshape(-1, 4), (shares[:, 0, :, None] * shares[:, 1, None, :]).reshape(-1, 4)
