"""The adaptive kernel sums of Shapovalov and Dunbrack (2011), on finely binned data.

Equation numbers are the paper's. A point is a flat index into a grid of FINE x FINE nodes.
"""

import numpy as np
from scipy.special import i0e

from rotamer_plugin.fitting.sample import Sample, sparse_rows
from rotamer_plugin.library.grid import SIDE, normalised, von_mises

FINE = 3 * SIDE
_AXIS = np.arange(FINE) * 360 / FINE
_DISTANCE = _AXIS[:, None] - _AXIS
_EVERY_THIRD = np.arange(0, FINE, 3)
LIBRARY_POINTS = (_EVERY_THIRD[:, None] * FINE + _EVERY_THIRD).ravel()
_CHI_BINS = 360


class Binned:
    """A sample's b occupied points. `gather` is the (b, n) matrix that sums over each."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.points, self.point_of, self.count = np.unique(
            sample.nearest_cell(FINE), return_inverse=True, return_counts=True
        )
        ones = np.ones((len(sample), 1))
        self.gather = sparse_rows(self.point_of[:, None], ones, len(self.points)).T

    def sharpening(self, kappa: float, points: np.ndarray) -> np.ndarray:
        """Return 1 / lambda at the points, from a pilot density with this kappa (4, 6, 12)."""
        count = np.bincount(self.points, self.count, FINE * FINE).reshape(FINE, FINE)
        kernel = von_mises(_DISTANCE, kappa)
        pilot = (kernel @ count @ kernel).ravel()
        typical = np.exp(np.average(np.log(pilot[self.points]), weights=self.count))
        return np.sqrt(pilot[points] / typical)

    def densities(self, kappa: float, members: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return (q, G) data-adaptive densities per square radian (5), given (b, G) counts."""
        local = (kappa * self.sharpening(kappa, self.points))[:, None]
        scale = 1 / (2 * np.pi * i0e(local)) ** 2
        profile = von_mises(_AXIS, local)
        in_phi, in_psi = (
            np.take_along_axis(profile, (np.arange(FINE) - node[:, None]) % FINE, 1)
            for node in np.divmod(self.points, FINE)
        )
        out = np.empty((len(points), members.shape[1]))
        for group, count in enumerate(members.T):
            rows = np.flatnonzero(count)
            weighted = in_phi[rows] * (scale[rows] * count[rows, None] / count.sum())
            out[:, group] = (weighted.T @ in_psi[rows]).ravel()[points]
        return out

    def regress(self, kappa: float, sums: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return (q, m) query-adaptive averages (10, 11, 14), given (b, m) sums over residues."""
        local = kappa * self.sharpening(kappa, points)
        # kappa (cos dphi + cos dpsi - 2) as one product of matrices.
        queries = np.column_stack([_on_torus(points), np.full(len(points), -2)]) * local[:, None]
        data = np.column_stack([_on_torus(self.points), np.ones(len(self.points))])
        columns = np.column_stack([self.count, sums]).astype(np.float32)
        exponent = data.T.astype(np.float32)
        totals = np.empty((len(points), columns.shape[1]))
        for start in range(0, len(points), 64):
            weights = queries[start : start + 64].astype(np.float32) @ exponent
            np.exp(np.maximum(weights, -60, out=weights), out=weights)
            totals[start : start + 64] = weights @ columns
        return totals[:, 1:] / totals[:, :1]

    def chi_kernels(self, kappa: float) -> np.ndarray:
        """Return (b, 36) sums of the data-adaptive kernels on the non-rotameric chi (15 to 17)."""
        kind = self.sample.kind
        angles = np.arange(_CHI_BINS) * kind.period / _CHI_BINS
        which = np.round(self.sample.chi[:, -1] * _CHI_BINS / kind.period).astype(int) % _CHI_BINS
        count = np.bincount(which, minlength=_CHI_BINS)
        profile = von_mises(angles, kappa, kind.period)
        pilot = profile[np.arange(_CHI_BINS)[:, None] - np.arange(_CHI_BINS)] @ count
        local = kappa * np.sqrt(pilot / np.exp(np.average(np.log(pilot), weights=count)))
        kernels = von_mises(kind.chi_nodes - angles[:, None], local[:, None], kind.period)
        choice = sparse_rows(which[:, None], np.ones((len(which), 1)), _CHI_BINS)
        return (self.gather @ choice) @ normalised(kernels)


def _on_torus(points: np.ndarray) -> np.ndarray:
    angles = np.radians(_AXIS[np.column_stack(np.divmod(points, FINE))])
    return np.column_stack([np.cos(angles), np.sin(angles)])
