"""Monte Carlo jumps of torsions, to places like those that a run has already visited.

A jump picks a remembered sample that resembles the present one in the torsions that stay, and moves
the others close to its values. The scatter has heavy tails, so unvisited wells are tried too.
"""

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.jit import inline, kernel
from rotamer_plugin.vectors import along, cross, dot, minus, point, unit

_SCATTER, _RESEMBLANCE = 0.06, 0.6  # Half widths of wrapped Cauchy kernels, in radians.


def remember(samples: NDArray) -> NDArray[np.float64]:
    """Return the `memory` of (m, torsions) radians."""
    return np.ascontiguousarray(np.stack([np.cos(samples.T), np.sin(samples.T)], 1))


@inline
def _weigh(weight: NDArray, remembered: NDArray, angle: float, width: float) -> None:
    """Multiply (m,) weights by the kernel between an angle and (2, m) cosines and sines."""
    cos, sin, offset = np.cos(angle), np.sin(angle), np.cosh(width)
    for row in range(len(weight)):
        weight[row] /= offset - cos * remembered[0, row] - sin * remembered[1, row]


@kernel
def propose(angles: NDArray, chosen: NDArray, memory: NDArray, draws: NDArray) -> tuple:
    """Return new angles, and ln of the density of proposing the way back over the way there.

    angles, chosen : (torsions,) Radians, and which of them jump.
    memory : (torsions, 2, m) Cosines and sines of the remembered samples.
    draws : (torsions + 1,) Uniform in [0, 1).
    """
    back = np.ones(memory.shape[2])
    for torsion in range(len(angles)):
        if not chosen[torsion]:
            _weigh(back, memory[torsion], angles[torsion], _RESEMBLANCE)
    running = np.cumsum(back)
    row = np.searchsorted(running, draws[-1] * running[-1])
    there, proposed = back.copy(), angles.copy()
    for torsion in range(len(angles)):
        if chosen[torsion]:
            scatter = 2 * np.arctan(np.tanh(_SCATTER / 2) * np.tan(np.pi * draws[torsion]))
            centre = np.arctan2(memory[torsion, 1, row], memory[torsion, 0, row])
            proposed[torsion] = centre + scatter
            _weigh(back, memory[torsion], angles[torsion], _SCATTER)
            _weigh(there, memory[torsion], proposed[torsion], _SCATTER)
    return proposed, np.log(back.sum() / there.sum())


@kernel
def turned(motion: NDArray, bonds: NDArray, beyond: NDArray, turns: NDArray) -> NDArray:
    """Return (2, atoms, 3) positions and velocities after turning about bonds.

    bonds : (torsions, 2) Atoms. beyond : (torsions, atoms) Which atoms each turn moves.
    """
    motion = motion.copy()
    for torsion in range(len(turns)):
        if turns[torsion] == 0:
            continue
        pivot = point(motion, 0, bonds[torsion, 1])
        axis = unit(minus(pivot, point(motion, 0, bonds[torsion, 0])))
        cos, sin = np.cos(turns[torsion]), np.sin(turns[torsion])
        for part, origin in enumerate((pivot, (0.0, 0.0, 0.0))):
            for atom in range(motion.shape[1]):
                if beyond[torsion, atom]:
                    arm = minus(point(motion, part, atom), origin)
                    x, y, z = along(
                        along(along(origin, cos, arm), sin, cross(axis, arm)),
                        (1 - cos) * dot(axis, arm),
                        axis,
                    )
                    motion[part, atom, 0], motion[part, atom, 1], motion[part, atom, 2] = x, y, z
    return motion
