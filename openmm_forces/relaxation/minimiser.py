"""L-BFGS with a preconditioner, a cap on each step, and a cap on the number of steps."""

from collections import deque
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Evaluate = Callable[[np.ndarray], tuple[float, np.ndarray]]
Precondition = Callable[[np.ndarray], Callable[[np.ndarray], np.ndarray]]

_MEMORY = 12
_LONGEST_STEP = 0.04  # nm. No atom can jump through a bond.
_STALE = 0.06  # nm that an atom may move before the preconditioner is made again.
_LEAST_AGE = 12  # Steps. Making it costs as much as several.
_RETREATS = 8


def minimise(
    evaluate: Evaluate, precondition: Precondition, x: np.ndarray, tolerance: float, steps: int
) -> tuple[NDArray[np.float64], float]:
    """Lower the energy from flat `x` in nm, until the gradient's RMS is below `tolerance`.

    Only a step to a lower, finite energy is taken, so it returns the best point and its energy.
    """
    energy, gradient = evaluate(x)
    history: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=_MEMORY)
    solve, made_at, age = precondition(x), x, 0
    for _ in range(steps):
        if not np.mean(gradient**2) > tolerance**2:
            break
        if (age := age + 1) > _LEAST_AGE and np.abs(x - made_at).max() > _STALE:
            solve, made_at, age = precondition(x), x, 0
        step: np.ndarray = -_newton_step(gradient, history, solve)
        step *= min(1.0, _LONGEST_STEP / float(np.abs(step).max()))
        for _ in range(_RETREATS):
            slope = gradient @ step
            new_energy, new_gradient = evaluate(x + step)
            if new_energy < energy + 1e-4 * slope and np.isfinite(new_gradient).all():
                break
            excess = np.nan_to_num(new_energy - energy - slope, nan=np.inf)
            step *= np.clip(-slope / (2 * np.maximum(excess, 1e-12)), 0.1, 0.5)
        else:
            if not history:
                break
            history.clear()
            continue
        change = new_gradient - gradient
        if (curvature := step @ change) > 0:
            history.append((step, change, curvature))
        x, energy, gradient = x + step, new_energy, new_gradient
    return x, energy


def _newton_step(gradient: np.ndarray, history: deque, solve: Callable) -> NDArray[np.float64]:
    direction, shares = gradient.copy(), []
    for step, change, curvature in reversed(history):
        shares.append(step @ direction / curvature)
        direction -= shares[-1] * change
    direction = solve(direction)
    if history:
        _, change, curvature = history[-1]
        direction *= curvature / (change @ solve(change))
    for step, change, curvature in history:
        direction += (shares.pop() - change @ direction / curvature) * step
    return direction
