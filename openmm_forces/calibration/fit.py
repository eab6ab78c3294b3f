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
    """Takes runs one after another, each sampled under the maps that the last one returned."""

    def __init__(self, variant: str, target: Target) -> None:
        self._target, self._axes = target, axes_of(variant)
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
        maps = self._maps()
        biases = [np.zeros(len(samples)), *(total(old, samples) for old in self._corrections)]
        share = unbiased_weights(np.array(biases), [len(run) for run in self._runs])
        level = _backbone_level(samples, len(samples) * share, total(maps, samples))
        maps[0].coefficients[:] += through(level)[..., None]
        self._corrections.append(maps)
        return maps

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
        ridge = _SAMPLES_PER_INDEPENDENT / _PRIOR**2

        def loss(weights: NDArray) -> tuple[float, NDArray]:
            excess = softmax(offsets + self._shifts(weights, backbone), axis=1)
            value = -np.log(excess[seen]).sum() + ridge * weights @ weights / 2
            excess[seen] -= 1
            main, by_state = backbone.T @ (excess @ self._first), excess.sum(0)
            slopes = [main.ravel(), *(by_state @ design for design in self._others)]
            return value, np.concatenate(slopes) + ridge * weights

        return minimize(loss, self._weights, jac=True, method="L-BFGS-B", tol=1e-7).x

    def _maps(self) -> list[Map]:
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
        return maps


def _backbone_level(samples: NDArray, weight: NDArray, energy: NDArray) -> NDArray[np.float64]:
    """Return what to add at each phi and psi for the correction to leave their weight unchanged."""
    by_phi, by_psi = (
        np.exp(_LEVEL_KAPPA * (np.cos(knots(_BACKBONE_KNOTS)[:, None] - angle) - 1))
        for angle in samples.T[:2]
    )
    before, after = ((by_phi * w) @ by_psi.T for w in (weight, weight * np.exp(-energy)))
    return np.log((after + _LEVEL_PRIOR_COUNT) / (before + _LEVEL_PRIOR_COUNT))
