"""The correction of one residue type, from samples of the force field and a target.

The force field's state probabilities are modelled as the target's times exp(f), where f is a sum
of smooth terms in (phi, psi, chi1) and in neighbouring chi. The correction is f, normalised. Only
the depths of wells change: crystal wells are narrower than thermal ones, and copying their widths
would raise the barriers.
"""

from functools import reduce

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import logsumexp

from openmm_forces.calibration.states import Axis, axes_of, harmonics, state_of
from openmm_forces.calibration.target import Target
from openmm_forces.splines import along, knots, through, total
from openmm_forces.tables import Map

_PRIOR = 4.0  # The expected size of the leading terms, in kT.
_SAMPLES_PER_INDEPENDENT = 3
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


def fit_correction(variant: str, samples: NDArray, target: Target) -> list[Map]:
    """Return the maps for (n, 2 + chi) samples of phi, psi and chi. The backbone's map is first."""
    axes = axes_of(variant)
    groups = _chi_groups(len(axes))
    first, *others = [_state_design(axes, group) for group in [(0,), *groups]]
    backbone, state = _backbone_features(*samples.T[:2]), state_of(axes, samples)
    log_target, rows = np.log(target.at(samples[:, :2])), np.arange(len(samples))
    ends = np.cumsum([backbone.shape[1] * first.shape[1], *(d.shape[1] for d in others)])

    def split(weights: NDArray) -> list[NDArray]:
        main, *rest = np.split(weights, ends[:-1])
        return [main.reshape(backbone.shape[1], -1), *rest]

    def shifts(weights: NDArray, features: NDArray) -> NDArray:
        main, *rest = split(weights)
        return features @ main @ first.T + sum(d @ w for d, w in zip(others, rest, strict=True))

    def loss(weights: NDArray) -> tuple[float, NDArray]:
        logit = log_target + shifts(weights, backbone)
        excess = np.exp(logit - logit.max(1, keepdims=True))
        excess /= excess.sum(1, keepdims=True)
        value = -np.log(excess[rows, state]).sum()
        excess[rows, state] -= 1
        slopes = [(backbone.T @ (excess @ first)).ravel(), *(excess.sum(0) @ d for d in others)]
        ridge = _SAMPLES_PER_INDEPENDENT / _PRIOR**2
        return value + ridge * weights @ weights / 2, np.concatenate(slopes) + ridge * weights

    weights = minimize(loss, np.zeros(ends[-1]), jac=True, method="L-BFGS-B", tol=1e-7).x
    main, *rest = split(weights)

    phi, psi = np.meshgrid(knots(_BACKBONE_KNOTS), knots(_BACKBONE_KNOTS), indexing="ij")
    grid = np.column_stack([phi.ravel(), psi.ravel()])
    features = _backbone_features(*grid.T)
    normaliser = logsumexp(shifts(weights, features), b=target.at(grid), axis=1, keepdims=True)
    at_knots = [axis.features(knots(_CHI_KNOTS)) for axis in axes]
    values = (features @ main @ at_knots[0].T - normaliser).reshape(*phi.shape, -1)
    maps = [Map((0, 1, 2), through(values))]
    for group, flat in zip(groups, rest, strict=True):
        table = flat.reshape([at_knots[index].shape[1] for index in group])
        for axis, index in enumerate(group):
            table = along(at_knots[index], table, axis)
        maps.append(Map(tuple(2 + index for index in group), through(table)))
    maps[0].coefficients[:] += through(_backbone_level(samples, total(maps, samples)))[..., None]
    return maps


def _backbone_level(samples: NDArray, energy: NDArray) -> NDArray[np.float64]:
    """Return what to add at each phi and psi for the correction to leave their weight unchanged."""
    by_phi, by_psi = (
        np.exp(_LEVEL_KAPPA * (np.cos(knots(_BACKBONE_KNOTS)[:, None] - angle) - 1))
        for angle in samples.T[:2]
    )
    after = (by_phi * np.exp(-energy)) @ by_psi.T
    return np.log((after + _LEVEL_PRIOR_COUNT) / (by_phi @ by_psi.T + _LEVEL_PRIOR_COUNT))
