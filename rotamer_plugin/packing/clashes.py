"""Removing clashes: each side chain in turn gives up as little probability as it can.

A pose is seven angles in radians: four chi, then the three bends of `build_side_chains`.
"""

import math

import numpy as np

from rotamer_plugin.building import complete_rows
from rotamer_plugin.chemistry import ATOM_COUNT, CB, DISULFIDE_BOND, PRO
from rotamer_plugin.jit import inline, kernel
from rotamer_plugin.packing.mixture import mass_near
from rotamer_plugin.packing.overlap import (
    ATOM,
    CLASS,
    HARD,
    OTHER_CLASS,
    OWNER,
    SOFT,
    WATER,
    bound,
    surround,
)
from rotamer_plugin.vectors import dot, minus, point, row

# A cost is stiffness / 2 times the square of an overlap in angstroms, in kT.
SOFT_STIFFNESS, HARD_STIFFNESS, WATER_STIFFNESS, BOND_STIFFNESS = 16.0, 60.0, 4.0, 200.0
TOLERATED = 0.15  # kT of overlap that is left alone
BEND_SIGMA, BEND_LIMIT = math.radians(1.6), math.radians(6)
PASSES = 6
_BOND = -1  # In place of a class: the other atom is the disulfide partner.
_PAIRS, _NUDGE = 512, 0.01


@inline
def _strain(kind: int, labels: np.ndarray, pair: int, distance: float, hard: float) -> tuple:
    """Return a pair's cost, and its first and second derivative by distance."""
    mine, other = CLASS[kind, labels[pair, ATOM]], labels[pair, OTHER_CLASS]
    if other == _BOND:
        stretch = distance - DISULFIDE_BOND
        return BOND_STIFFNESS / 2 * stretch**2, BOND_STIFFNESS * stretch, BOND_STIFFNESS
    soft = WATER_STIFFNESS if other == WATER else SOFT_STIFFNESS
    a, b = max(SOFT[mine, other] - distance, 0.0), max(HARD[mine, other] - distance, 0.0)
    cost = (soft * a * a + hard * b * b) / 2
    return cost, -soft * a - hard * b, soft * (a > 0) + hard * (b > 0)


@kernel
def _overlap(
    kind: int, trial: np.ndarray, places: np.ndarray, labels: np.ndarray, pairs: int, hard: float
) -> float:
    cost = 0.0
    for pair in range(pairs):
        step = minus(point(trial, 0, labels[pair, ATOM]), row(places, pair))
        cost += _strain(kind, labels, pair, math.sqrt(dot(step, step)), hard)[0]
    return cost


@kernel
def _build(kind: int, given: np.ndarray, i: int, pose: np.ndarray, count: int, work: tuple) -> None:
    """Build `pose` into trial[0], and into each later row with one more angle nudged."""
    kinds, chi, bend, trial = work
    for copy in range(count):
        kinds[copy] = kind
        for atom in range(14):
            trial[copy, atom, 0], trial[copy, atom, 1], trial[copy, atom, 2] = point(given, i, atom)
        for k in range(4):
            chi[copy, k] = pose[k] + _NUDGE * (copy == k + 1)
        for k in range(3):
            bend[copy, k] = pose[4 + k] + _NUDGE * (copy == k + 5)
    complete_rows(kinds, chi, bend, trial, count)


@kernel
def _descend(
    kind: int,
    pose: np.ndarray,
    anchor: np.ndarray,
    stiffness: np.ndarray,
    trial: np.ndarray,
    places: np.ndarray,
    labels: np.ndarray,
    pairs: int,
    hard: float,
) -> float:
    """Take one Gauss-Newton step on overlap plus springs to `anchor`. Return its largest turn."""
    system = np.zeros((10, 7))  # The Hessian, then the gradient, a pair's slopes and the step.
    for k in range(7):
        system[k, k], system[7, k] = stiffness[k], stiffness[k] * (pose[k] - anchor[k])
    for pair in range(pairs):
        here = point(trial, 0, labels[pair, ATOM])
        step = minus(here, row(places, pair))
        distance = math.sqrt(dot(step, step) + 1e-6)
        _, slope, curvature = _strain(kind, labels, pair, distance, hard)
        if curvature > 0:
            for k in range(7):
                motion = minus(point(trial, k + 1, labels[pair, ATOM]), here)
                system[8, k] = dot(motion, step) / (distance * _NUDGE)
                system[7, k] += slope * system[8, k]
            for k in range(7):
                for other in range(7):
                    system[k, other] += curvature * system[8, k] * system[8, other]
    for _ in range(16):  # Gauss-Seidel, which keeps the bends within their limit as it goes.
        for k in range(7):
            residual = system[7, k]
            for other in range(7):
                residual += system[k, other] * system[9, other]
            system[9, k] -= residual / system[k, k]
            if k >= 4:
                system[9, k] = min(max(system[9, k], -BEND_LIMIT - pose[k]), BEND_LIMIT - pose[k])
    largest = 0.0
    for k in range(7):
        largest = max(largest, abs(system[9, k]))
    for k in range(7):
        pose[k] += system[9, k] * min(1.0, 0.2 / (largest + 1e-9))
    return largest


@kernel
def remove_clashes(
    order: np.ndarray,
    poses: np.ndarray,
    origin: np.ndarray,
    given: np.ndarray,
    states: np.ndarray,
    belief: np.ndarray,
    chi: np.ndarray,
    sigma: np.ndarray,
    bend: np.ndarray,
    types: np.ndarray,
    xyz: np.ndarray,
    previous: np.ndarray,
    partner: np.ndarray,
    offsets: np.ndarray,
    index: np.ndarray,
    loose_xyz: np.ndarray,
    loose_class: np.ndarray,
) -> None:
    """Update `poses` (n, 7), their candidates `origin` (n,) and `xyz`, for the residues `order`.

    given : The scene's own atoms.
    states, belief, chi, sigma, bend : The candidates.
    The rest is as in `surround`. A disulfide `partner` is pulled to the length of the bond.
    """
    work = (np.empty(8, np.int64), np.empty((8, 4)), np.empty((8, 3)), np.empty((8, 14, 3)))
    trial, anchors = work[3], poses.copy()
    places, labels = np.empty((_PAIRS + 1, 3)), np.empty((_PAIRS + 1, 3), np.int64)
    pose, anchor, stiffness, slope = np.empty(7), np.empty(7), np.empty(7), np.empty((2, 4))
    spheres, waiting = np.empty((len(types), 4)), np.ones(len(types) + len(loose_xyz), np.int64)
    for i in range(len(types)):
        spheres[i, 0], spheres[i, 1], spheres[i, 2], spheres[i, 3] = bound(xyz, i, 0, 14)
    room = (places[:_PAIRS], labels[:_PAIRS])
    world = (types, xyz, spheres, previous, partner, offsets, index, loose_xyz, loose_class, *room)
    for sweep in range(PASSES):
        hard = HARD_STIFFNESS * 2.0**sweep
        for i in order:
            if not waiting[i]:
                continue
            kind, current, lowest, waiting[i] = types[i], origin[i], np.inf, 0
            # The pose that it has comes first. A bonded cysteine has no other.
            for start in range(states[i] - 1, states[i] if partner[i] >= 0 else states[i + 1]):
                first = start < states[i]
                m = current if first else start
                if not first and (m == current or -math.log(belief[m] + 1e-12) > lowest):
                    continue
                for k in range(7):
                    anchor[k] = anchors[i, k] if first else chi[m, k] if k < 4 else bend[m, k - 4]
                    pose[k] = poses[i, k] if first else anchor[k]
                    width = BEND_SIGMA if k >= 4 else sigma[m, k] + 1e-4
                    stiffness[k] = (0.02 if kind == PRO else width) ** -2  # A ring is not free.
                pairs, overlap, turn = 0, 0.0, np.inf
                for step in range(8):
                    last = step == 7 or turn < 0.01
                    _build(kind, given, i, pose, 1 if last or not step else 8, work)
                    if step == 0 or (step > 1 and turn > 0.1):
                        pairs = surround(i, trial, *world)
                        if partner[i] >= 0:
                            there = point(xyz, partner[i], CB + 1)
                            places[pairs, 0], places[pairs, 1], places[pairs, 2] = there
                            labels[pairs, ATOM], labels[pairs, OWNER] = CB + 1, partner[i]
                            labels[pairs, OTHER_CLASS], pairs = _BOND, pairs + 1
                    overlap = _overlap(kind, trial, places, labels, pairs, hard)
                    if last or (step == 0 and overlap < TOLERATED):
                        break
                    if step:
                        turn = _descend(
                            kind, pose, anchor, stiffness, trial, places, labels, pairs, hard
                        )
                if first and step == 0:
                    break
                mass = mass_near(kind, pose, states[i], states[i + 1], belief, chi, sigma, slope)
                cost = overlap - math.log(mass + 1e-12)
                if cost >= lowest:
                    continue
                lowest, origin[i] = cost, m
                for k in range(7):
                    poses[i, k], anchors[i, k] = pose[k], anchor[k]
                for atom in range(CB, ATOM_COUNT[kind]):
                    xyz[i, atom, 0], xyz[i, atom, 1], xyz[i, atom, 2] = point(trial, 0, atom)
                spheres[i, 0], spheres[i, 1], spheres[i, 2], spheres[i, 3] = bound(xyz, i, 0, 14)
                waiting[i] = 0
                for pair in range(pairs):
                    apart = minus(point(trial, 0, labels[pair, ATOM]), row(places, pair))
                    distance = math.sqrt(dot(apart, apart))
                    if _strain(kind, labels, pair, distance, hard)[0] > 5 * TOLERATED:
                        waiting[i] = waiting[labels[pair, OWNER]] = 1
