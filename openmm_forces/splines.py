"""Periodic cubic B-splines on grids that start at -180 degrees."""

import numpy as np
from numpy.typing import NDArray

from openmm_forces.tables import Map
from rotamer_plugin.library.grid import TO_SPLINE
from rotamer_plugin.library.kinds import CHI_NODES, Kind


def knots(count: int) -> NDArray[np.float64]:
    return np.linspace(-np.pi, np.pi, count, endpoint=False)


def through(values: NDArray) -> NDArray[np.float32]:
    """Return the coefficients of the spline through `values`."""
    for axis, count in enumerate(values.shape):
        values = along(np.linalg.inv(basis(count, knots(count))), values, axis)
    return values.astype(np.float32)


def resampler(kind: Kind, chi: NDArray) -> NDArray[np.float64]:
    """Return the (n, 36) matrix from values at `kind.chi_nodes` to values at `chi` radians."""
    turned = (chi - np.radians(kind.chi_nodes[0])) * 360 / kind.period - np.pi
    return basis(CHI_NODES, turned) @ TO_SPLINE


def evaluate(coefficients: NDArray, angles: NDArray) -> NDArray[np.float64]:
    """Return (n,) values at (n, axes) radians."""
    from scipy.ndimage import map_coordinates  # Adding the forces needs no scipy.

    grid = (angles + np.pi) / (2 * np.pi) * coefficients.shape
    return map_coordinates(coefficients, grid.T, float, mode="grid-wrap", prefilter=False)


def total(maps: list[Map], torsions: NDArray) -> NDArray[np.float64]:
    """Return (n,) sums of the maps, in kT, at (n, 2 + chi) phi, psi and chi."""
    return np.sum([evaluate(table, torsions[:, angles]) for angles, table in maps], axis=0)


def basis(count: int, angles: NDArray) -> NDArray[np.float64]:
    """Return the (n, count) weight of each coefficient of one axis at each angle."""
    distance = np.abs((angles[:, None] - knots(count) + np.pi) % (2 * np.pi) - np.pi)
    distance *= count / (2 * np.pi)
    return (np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3) / 6


def along(matrix: NDArray, array: NDArray, axis: int) -> NDArray:
    """Multiply one axis of `array` by a matrix."""
    return np.moveaxis(np.tensordot(matrix, array, (1, axis)), 0, axis)
