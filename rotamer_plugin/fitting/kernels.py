"""The adaptive kernel sums of Shapovalov and Dunbrack (2011). Equation numbers are the paper's.

Small samples are summed exactly. Large ones are first binned, which bounds the cost.
Points are (q, 2) arrays of phi and psi in degrees.
"""

import numpy as np
from scipy.special import i0e

from rotamer_plugin.fitting.sample import Sample, sparse_rows
from rotamer_plugin.library.grid import AXIS, SIDE, normalised, von_mises

EXACT_UP_TO = 1000  # residues
LIBRARY_POINTS = np.stack(np.meshgrid(AXIS, AXIS, indexing="ij"), -1).reshape(-1, 2)
_FINE = 3 * SIDE  # Bins along phi and along psi.
_AXIS = np.arange(_FINE) * 360 / _FINE - 180
_CHI_BINS = 360


def _nodes(points: np.ndarray) -> np.ndarray:
    return np.round((points + 180) * _FINE / 360).astype(int) % _FINE @ (_FINE, 1)


def _on_torus(points: np.ndarray, last: float) -> np.ndarray:
    angles = np.radians(points)
    return np.column_stack([np.cos(angles), np.sin(angles), np.full(len(points), last)])


class Binned:
    """A sample as b `points`, each with a `count`. The (b, n) matrix `gather` sums over each."""

    def __init__(self, sample: Sample) -> None:
        self.sample, self.exact = sample, len(sample) <= EXACT_UP_TO
        if self.exact:
            self.points, self.point_of = sample.backbone, np.arange(len(sample))
        else:
            nodes, self.point_of = np.unique(_nodes(sample.backbone), return_inverse=True)
            self.points = _AXIS[np.column_stack(np.divmod(nodes, _FINE))]
        self.count = np.bincount(self.point_of)
        ones = np.ones((len(sample), 1))
        self.gather = sparse_rows(self.point_of[:, None], ones, len(self.points)).T

    def _sums(self, kappa: np.ndarray, values: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return (q, m) sums of (b, m) values, under kernels of peak 1 with (q,) kappa."""
        # The exponent, kappa (cos dphi + cos dpsi - 2), is one product of matrices.
        queries = (_on_torus(points, -2) * kappa[:, None]).astype(np.float32)
        data, values = _on_torus(self.points, 1).T.astype(np.float32), values.astype(np.float32)
        totals = np.empty((len(points), values.shape[1]))
        for start in range(0, len(points), 64):
            weights = queries[start : start + 64] @ data
            np.exp(np.maximum(weights, -60, out=weights), out=weights)
            totals[start : start + 64] = weights @ values
        return totals

    def sharpening(self, kappa: float, points: np.ndarray) -> np.ndarray:
        """Return 1 / lambda at the points, from a pilot density with this kappa (4, 6, 12)."""
        both = np.concatenate([self.points, points])
        if self.exact:
            pilot = self._sums(np.full(len(both), kappa), self.count[:, None], both)[:, 0]
        else:
            count = np.bincount(_nodes(self.points), self.count, _FINE**2).reshape(_FINE, _FINE)
            kernel = von_mises(_AXIS[:, None] - _AXIS, kappa)
            pilot = (kernel @ count @ kernel).ravel()[_nodes(both)]
        at_data, at_points = np.split(pilot, [len(self.points)])
        return np.sqrt(at_points / np.exp(np.average(np.log(at_data), weights=self.count)))

    def densities(self, kappa: float, members: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return (q, G) data-adaptive densities per square radian (5), given (b, G) counts.

        They are found on the fine grid, which has the library's nodes, and read at the nearest.
        """
        local = (kappa * self.sharpening(kappa, self.points))[:, None]
        scale = 1 / (2 * np.pi * i0e(local)) ** 2
        in_phi, in_psi = (
            von_mises((_AXIS - angle[:, None]).astype(np.float32), local) for angle in self.points.T
        )
        out, nodes = np.empty((len(points), members.shape[1])), _nodes(points)
        for group, count in enumerate(members.T):
            rows = np.flatnonzero(count)
            weighted = in_phi[rows] * (scale[rows] * count[rows, None] / count.sum())
            out[:, group] = (weighted.T @ in_psi[rows]).ravel()[nodes]
        return out

    def regress(self, kappa: float, sums: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return (q, m) query-adaptive averages (10, 11, 14), given (b, m) sums over residues."""
        local = kappa * self.sharpening(kappa, points)
        totals = self._sums(local, np.column_stack([self.count, sums]), points)
        return totals[:, 1:] / totals[:, :1]

    def chi_kernels(self, kappa: float) -> np.ndarray:
        """Return (b, 36) sums of the data-adaptive kernels on the non-rotameric chi (15 to 17)."""
        kind, chi = self.sample.kind, self.sample.chi[:, -1]
        if not self.exact:
            chi = np.round(chi * _CHI_BINS / kind.period) % _CHI_BINS * kind.period / _CHI_BINS
        angles, which, count = np.unique(chi, return_inverse=True, return_counts=True)
        apart = (angles[:, None] - angles).astype(np.float32)
        pilot = von_mises(apart, kappa, kind.period) @ count.astype(np.float32)
        local = kappa * np.sqrt(pilot / np.exp(np.average(np.log(pilot), weights=count)))
        kernels = von_mises(kind.chi_nodes - angles[:, None], local[:, None], kind.period)
        choice = sparse_rows(which[:, None], np.ones((len(which), 1)), len(angles))
        return (self.gather @ choice) @ normalised(kernels)
