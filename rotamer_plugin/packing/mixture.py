"""The distribution of a residue's chi: its candidates, each blurred, weighted by their beliefs.

Each chi of a candidate follows Student's t with four degrees of freedom and scale `sigma`.
A side chain counts as right when every chi is within TOLERANCE.
"""

import math

import numpy as np

from rotamer_plugin.chemistry import CHI_COUNT, CHI_PERIOD
from rotamer_plugin.jit import inline, kernel

TOLERANCE = math.radians(20)


@inline
def offset(kind: int, k: int, angle: float, centre: float) -> float:
    """Return angle - centre, the short way round."""
    period = CHI_PERIOD[kind, k]
    return angle - centre - period * np.floor((angle - centre) / period + 0.5)


@inline
def _cumulative(t: float) -> tuple[float, float]:
    """Return the distribution function less a half, and the density."""
    root = 1 / math.sqrt(1 + t * t / 4)
    x = t * root
    return 0.375 * x * (1 - x * x / 12), 0.375 * root * root * root * root * root


@kernel
def mass_near(
    kind: int,
    angles: np.ndarray,
    first: int,
    last: int,
    belief: np.ndarray,
    chi: np.ndarray,
    sigma: np.ndarray,
    slope: np.ndarray,
) -> float:
    """Return the probability that (4,) `angles` are right, under the candidates first:last.

    The first row of (2, 4) `slope` receives its gradient. The second is scratch.
    """
    mass = 0.0
    for k in range(4):
        slope[0, k] = 0
    for m in range(first, last):
        inside = belief[m]
        for k in range(CHI_COUNT[kind]):
            slope[1, k] = 0
            if sigma[m, k] > 0:
                away, scale = offset(kind, k, angles[k], chi[m, k]), 1 / sigma[m, k]
                high, high_density = _cumulative((away + TOLERANCE) * scale)
                low, low_density = _cumulative((away - TOLERANCE) * scale)
                inside *= high - low + 1e-9
                slope[1, k] = (high_density - low_density) * scale / (high - low + 1e-9)
        mass += inside
        for k in range(CHI_COUNT[kind]):
            slope[0, k] += inside * slope[1, k]
    return mass


@kernel
def best_angles(
    types: np.ndarray, offsets: np.ndarray, belief: np.ndarray, chi: np.ndarray, sigma: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return for each residue the chi likeliest to be right, that probability, and the candidate
    from which they were reached."""
    best, masses = np.zeros((len(types), 4)), np.full(len(types), -1.0)
    origin = np.empty(len(types), np.int64)
    angles, trial, slope = np.empty(4), np.empty(4), np.empty((2, 4))
    for i in range(len(types)):
        kind, first, last = types[i], offsets[i], offsets[i + 1]
        top = 0.0
        for m in range(first, last):
            top = max(top, belief[m])
        for m in range(first, last):
            if belief[m] < 0.25 * top:
                continue
            for k in range(4):
                angles[k] = chi[m, k]
            mass = mass_near(kind, angles, first, last, belief, chi, sigma, slope)
            step = 0.1  # rad^2, about the inverse curvature of ln(mass)
            for _ in range(6 if last - first > 1 else 0):
                moved = 0.0
                for k in range(4):
                    trial[k] = angles[k] + step * slope[0, k] / (mass + 1e-12)
                    moved = max(moved, abs(trial[k] - angles[k]))
                if moved < 0.003:
                    break
                reached = mass_near(kind, trial, first, last, belief, chi, sigma, slope)
                if reached < mass:
                    break
                mass = reached
                for k in range(4):
                    angles[k] = trial[k]
            if mass > masses[i]:
                masses[i], origin[i] = mass, m
                for k in range(4):
                    best[i, k] = angles[k]
    return best, masses, origin


@kernel
def masses(
    types: np.ndarray,
    angles: np.ndarray,
    offsets: np.ndarray,
    belief: np.ndarray,
    chi: np.ndarray,
    sigma: np.ndarray,
) -> np.ndarray:
    """Return the probability that each residue's row of (n, 4) `angles` is right."""
    out, slope = np.empty(len(types)), np.empty((2, 4))
    for i in range(len(types)):
        first, last = offsets[i], offsets[i + 1]
        out[i] = mass_near(types[i], angles[i], first, last, belief, chi, sigma, slope)
    return out
