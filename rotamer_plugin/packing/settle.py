"""From beliefs over candidates to finished side chains: continuous chi, disulfides, no clashes."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.chemistry import CA, CB, PRO
from rotamer_plugin.energy.candidates import Candidates, place
from rotamer_plugin.geometry import wrap
from rotamer_plugin.neighbours import neighbours
from rotamer_plugin.packing.bridges import close_bridges, find_partners
from rotamer_plugin.packing.clashes import remove_clashes
from rotamer_plugin.packing.mixture import best_angles, masses
from rotamer_plugin.packing.overlap import OBSTACLE_CLASS, WATER
from rotamer_plugin.packing.rings import ease_rings
from rotamer_plugin.scene import Scene

_REACH = 15.0  # angstroms between the CB of two side chains that can touch
_LOYALTY = 0.999  # The belief given to a chosen candidate. Others are a way out of a bad clash.


@dataclass(frozen=True, eq=False)
class Settled:
    """xyz (n, 14, 3), chi (n, 4) in radians, and the candidate (n,) that each came from.

    mass : (n,) The probability, under the beliefs, that the chi are right.
    """

    xyz: NDArray[np.float64]
    chi: NDArray[np.float64]
    origin: NDArray[np.int64]
    mass: NDArray[np.float64]


def _drawn(scene: Scene, candidates: Candidates, rng: np.random.Generator) -> Candidates:
    """Move every candidate to a draw from its own spread of chi."""
    noise = rng.standard_t(4, candidates.chi.shape).clip(-4, 4)
    ring = scene.types[candidates.residue] == PRO
    noise[ring] = noise[ring, :1].clip(-1, 1) * (1, -1, 0, 0)  # It puckers as a whole.
    return replace(candidates, chi=candidates.chi + noise * candidates.sigma)


def settle(
    scene: Scene,
    candidates: Candidates,
    belief: NDArray[np.float64],
    chosen: NDArray[np.int64] | None = None,
    rng: np.random.Generator | None = None,
) -> Settled:
    """Give each residue the chi likeliest to be right, or else those of its `chosen` candidate.

    With `rng`, chi are drawn about the candidate's. Side chains then give way where they clash.
    """
    types, states, sigma = scene.types, candidates.offsets, candidates.sigma
    aim, weight = _drawn(scene, candidates, rng) if rng else candidates, belief
    if chosen is not None:
        weight = (1 - _LOYALTY) * belief
        weight[chosen] += _LOYALTY
    chi, mass, origin = best_angles(types, states, weight, aim.chi, sigma)
    poses = np.hstack([chi, candidates.bend[origin]])
    xyz = place(scene, np.arange(len(scene)), chi, poses[:, 4:])
    partner = find_partners(scene, xyz)
    close_bridges(scene, aim, weight, partner, poses, xyz)

    movable = sigma[origin].any(1)
    order = np.flatnonzero(movable)
    order = order[np.argsort(mass[order], kind="stable")]  # The least sure gives way first.
    loose = np.concatenate([scene.obstacle_xyz, scene.water_xyz])
    classes = np.append(
        OBSTACLE_CLASS[scene.obstacle_element], np.full(len(scene.water_xyz), WATER)
    )
    centres = np.where(np.isnan(xyz[:, CB]), xyz[:, CA], xyz[:, CB])
    near = neighbours(
        np.where(movable[:, None], centres, np.nan), np.vstack([centres, loose]), _REACH
    )
    remove_clashes(
        *(order, poses, origin, scene.xyz),
        *(states, weight, aim.chi, sigma, aim.bend),
        *(types, xyz, scene.previous, partner, *near, loose, classes),
    )
    ease_rings(scene, poses, xyz)
    chi = wrap(poses[:, :4])
    return Settled(xyz, chi, origin, masses(types, chi, states, belief, candidates.chi, sigma))
