"""The correction of one residue type, from samples of the force field and a target.

The force field's state probabilities are modelled as the target's times exp(f), where f is a sum
of smooth terms in (phi, psi, chi1) and in neighbouring chi. The correction is f, normalised. Only
the depths of wells change: crystal wells are narrower than thermal ones, and copying their widths
would raise the barriers.

A well that the force field seldom visits may be one that the correction raises most. So further
samples are drawn under the correction so far, where that well is common, and all are fitted again.
"""

from functools import reduce

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from openmm_forces.calibration.reweighting import unbiased_weights
from openmm_forces.calibration.states import Axis, axes_of, harmonics, state_of
from openmm_forces.calibration.target import Target
from openmm_forces.splines import along, knots, through, total
from openmm_forces.tables import Map

_PRIOR = 4.0  # The expected size of the leading terms, in kT.
_SAMPLES_PER_INDEPENDENT = 5
_RIDGE = _SAMPLES_PER_INDEPENDENT / _PRIOR**2
_POLISHES = 3
_BACKBONE_KNOTS, _CHI_KNOTS = 18, 24
_LEVEL_KAPPA, _LEVEL_PRIOR_COUNT = 20.0, 10.0


def _backbone_features(phi: NDArray, psi: NDArray) -> NDArray[np.float64]:
    return (harmonics(phi)[:, :, None] * harmonics(psi)[:, None]).reshape(len(phi), -1)


def _chi_groups(count: int) -> list[tuple[int, ...]]:
    """Return the chi that share a map, past the one that has chi1 and the backbone."""
    return [(0, 1)] if count == 2 else [(i, i + 1, i + 2) for i in range(count - 2)]


def _state_design(axes: list[Axis], group: tuple[int, ...]) -> NDArray[np.float64]:
    """Return (states, features) of the chi in `group`."""
    factors: list[np.ndarray] = [
        axis.features(axis.centres) if index in group else np.ones((len(axis.degrees), 1))
        for index, axis in enumerate(axes)
    ]
    return reduce(lambda left, right: np.kron(left, right), factors)


class CorrectionFit:
    """Takes runs one after another, each sampled under the maps that the last one returned.

    left_bias : kT, times sin(phi), by which the energy was lowered in every run.
    """

    def __init__(self, variant: str, target: Target, left_bias: float = 0.0) -> None:
        self._target, self._axes, self._left_bias = target, axes_of(variant), left_bias
        self._groups = _chi_groups(len(self._axes))
        self._first, *self._others = [_state_design(self._axes, g) for g in [(0,), *self._groups]]
        backbone = _backbone_features(np.zeros(1), np.zeros(1)).shape[1]
        sizes = [backbone * self._first.shape[1], *(design.shape[1] for design in self._others)]
        self._ends, self._weights = np.cumsum(sizes), np.zeros(sum(sizes))
        self._runs: list[NDArray] = []
        self._offsets: list[NDArray] = []  # (n, states) of each run: its logits, were f zero.
        self._corrections: list[list[Map]] = []

    def add(self, run: NDArray) -> list[Map]:
        """Return the maps after (n, 2 + chi) more of phi, psi and chi. The backbone's is first."""
        applied = self._shifts(self._weights, _backbone_features(*run.T[:2]))
        self._runs.append(run)
        self._offsets.append(np.log(self._target.at(run[:, :2])) - applied)
        samples = np.concatenate(self._runs)
        self._weights = self._most_likely(samples, np.concatenate(self._offsets))
        biases = [np.zeros(len(samples)), *(total(old, samples) for old in self._corrections)]
        share = unbiased_weights(np.array(biases), [len(run) for run in self._runs])
        # Samples of the force field alone are too far from the target to be reweighted to it.
        for _ in range(_POLISHES if self._corrections and not self._axes[-1].sharpness else 0):
            energy = total(self._maps(samples, share), samples)
            self._polish(samples, share * np.exp(-energy - self._left_bias * np.sin(samples[:, 0])))
        self._corrections.append(self._maps(samples, share))
        return self._corrections[-1]

    def _polish(self, samples: NDArray, weight: NDArray) -> None:
        """Take a Newton step of the chi terms from the weighted populations to the target's.

        A flat group's term is not level across a bin, as the likelihood takes it to be. It also has
        to serve every phi and psi, so the basins must count as they do in a real run.
        """
        weight = weight / weight.sum()
        wanted, design = weight @ self._target.at(samples[:, :2]), np.hstack(self._others)
        found = np.bincount(state_of(self._axes, samples), weight, len(wanted))
        # The even share keeps a state that went unseen from being raised without end.
        stiffness = (found + wanted + 2 / len(wanted)) / 2
        centred = design - wanted @ design
        ridge = _RIDGE * (weight @ weight) * np.eye(design.shape[1])
        curvature = centred.T @ (stiffness[:, None] * centred) + ridge
        self._weights[self._ends[0] :] += np.linalg.solve(curvature, (found - wanted) @ centred)

    def _split(self, weights: NDArray) -> list[NDArray]:
        main, *rest = np.split(weights, self._ends[:-1])
        return [main.reshape(-1, self._first.shape[1]), *rest]

    def _shifts(self, weights: NDArray, backbone: NDArray) -> NDArray:
        """Return (n, states) f."""
        main, *rest = self._split(weights)
        later = sum(design @ w for design, w in zip(self._others, rest, strict=True))
        return backbone @ main @ self._first.T + later

    def _most_likely(self, samples: NDArray, offsets: NDArray) -> NDArray:
        backbone = _backbone_features(*samples.T[:2])
        seen = np.arange(len(samples)), state_of(self._axes, samples)

        def loss(weights: NDArray) -> tuple[float, NDArray]:
            excess = softmax(offsets + self._shifts(weights, backbone), axis=1)
            value = -np.log(excess[seen]).sum() + _RIDGE * weights @ weights / 2
            excess[seen] -= 1
            main, by_state = backbone.T @ (excess @ self._first), excess.sum(0)
            slopes = [main.ravel(), *(by_state @ design for design in self._others)]
            return value, np.concatenate(slopes) + _RIDGE * weights

        return minimize(loss, self._weights, jac=True, method="L-BFGS-B", tol=1e-7).x

    def _maps(self, samples: NDArray, share: NDArray) -> list[Map]:
        """`share` weighs the samples into those of the force field alone."""
        main, *rest = self._split(self._weights)
        phi, psi = np.meshgrid(knots(_BACKBONE_KNOTS), knots(_BACKBONE_KNOTS), indexing="ij")
        grid = np.column_stack([phi.ravel(), psi.ravel()])
        features = _backbone_features(*grid.T)
        shifts = self._shifts(self._weights, features)
        normaliser = logsumexp(shifts, b=self._target.at(grid), axis=1, keepdims=True)
        at_knots = [axis.features(knots(_CHI_KNOTS)) for axis in self._axes]
        values = (features @ main @ at_knots[0].T - normaliser).reshape(*phi.shape, -1)
        maps = [Map((0, 1, 2), through(values))]
        for group, flat in zip(self._groups, rest, strict=True):
            table = flat.reshape([at_knots[index].shape[1] for index in group])
            for axis, index in enumerate(group):
                table = along(at_knots[index], table, axis)
            maps.append(Map(tuple(2 + index for index in group), through(table)))
        level = _backbone_level(samples, len(samples) * share, total(maps, samples))
        maps[0].coefficients[:] += through(level)[..., None]
        return maps


def _backbone_level(samples: NDArray, weight: NDArray, energy: NDArray) -> NDArray[np.float64]:
    """Return what to add at each phi and psi for the correction to leave their weight unchanged."""
    by_phi, by_psi = (
        np.exp(_LEVEL_KAPPA * (np.cos(knots(_BACKBONE_KNOTS)[:, None] - angle) - 1))
        for angle in samples.T[:2]
    )
    before, after = ((by_phi * w) @ by_psi.T for w in (weight, weight * np.exp(-energy)))
    return np.log((after + _LEVEL_PRIOR_COUNT) / (before + _LEVEL_PRIOR_COUNT))
