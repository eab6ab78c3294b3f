"""Packing structures that training has not seen, to follow it and to calibrate confidence."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from rotamer_plugin.chemistry import CB, CHI_PERIOD
from rotamer_plugin.geometry import measure_chi, wrap
from rotamer_plugin.inference.loopy_bp import loopy_beliefs
from rotamer_plugin.learned.energy import learned_energy
from rotamer_plugin.learned.weights import Weights, log_odds
from rotamer_plugin.packing.mixture import TOLERANCE
from rotamer_plugin.packing.settle import settle
from rotamer_plugin.scene import Scene
from rotamer_plugin.training.examples import Example

ORDERED = 0.75  # The least trust that a side chain needs to be judged.


def bare_backbone(native: Scene) -> Scene:
    """Take away all that tells of the side chains."""
    return replace(
        native,
        xyz=np.where(np.arange(14)[:, None] < CB, native.xyz, np.nan),
        free=np.ones(len(native), bool),
        disulfide=np.full(len(native), -1),
        obstacle_xyz=native.obstacle_xyz[:0],
        obstacle_element=native.obstacle_element[:0],
        water_xyz=native.water_xyz[:0],
    )


def repack(examples: Sequence[Example], weights: Weights) -> tuple[np.ndarray, np.ndarray]:
    """Pack bare backbones. Return each ordered side chain's raw mass, and whether it is right."""
    masses, right = [], []
    for example in examples:
        native = example.scene
        scene = bare_backbone(native)
        candidates, graph = learned_energy(scene, weights)
        packed = settle(scene, candidates, loopy_beliefs(graph)[0])
        error = wrap(packed.chi - measure_chi(native.types, native.xyz), CHI_PERIOD[native.types])
        judged = example.weight >= ORDERED
        masses.append(packed.mass[judged])
        right.append(~(np.abs(error[judged]) > TOLERANCE).any(1))
    return np.concatenate(masses), np.concatenate(right)


def fit_calibration(mass: np.ndarray, right: np.ndarray) -> tuple[float, float]:
    """Return the slope and intercept of a logistic regression of `right` on the mass's log odds."""
    odds, sign = log_odds(mass), np.where(right, -1, 1)
    fit = minimize(lambda line: np.logaddexp(0, sign * (line[0] * odds + line[1])).mean(), [1, 0])
    return round(float(fit.x[0]), 4), round(float(fit.x[1]), 4)
