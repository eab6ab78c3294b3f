"""One kind of residue in a library: its maps over phi and psi, and look-ups in them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rotamer_plugin.errors import RotamerError
from rotamer_plugin.geometry import wrap
from rotamer_plugin.library.grid import (
    SIDE,
    TO_SPLINE,
    cubic_weights,
    normalised,
    smooth,
    upsampler,
)
from rotamer_plugin.library.kinds import CHI_NODES, Kind

_CHUNK = 1024  # Queries at a time, so that temporaries stay in the cache.
_FINE = 10  # Points per node, in a sampled density.


class Bins(NamedTuple):
    """The non-rotameric chi in B bins. Each array is (..., R, B); shares sum to 1 over B."""

    share: np.ndarray
    mean: np.ndarray
    sigma: np.ndarray


class Splines(NamedTuple):
    """The maps' spline coefficients, (37, 37, R, m). Index 36 averages over an undefined angle."""

    log_probability: np.ndarray
    mean: np.ndarray
    log_sigma: np.ndarray
    log_chi_density: np.ndarray


def _with_sums(values: np.ndarray) -> np.ndarray:
    for axis in (0, 1):
        values = np.concatenate([values, values.sum(axis, keepdims=True)], axis)
    return values


def _coefficients(values: np.ndarray) -> np.ndarray:
    flat = values.reshape(SIDE + 1, SIDE + 1, -1)
    for view in (flat, flat.swapaxes(0, 1)):
        view[:, :SIDE] = TO_SPLINE @ view[:, :SIDE]
    return np.ascontiguousarray(flat.reshape(values.shape), np.float32)


@dataclass(frozen=True, eq=False)
class RotamerMaps:
    """R rotamers with k rotameric chi. Cell (a, b) is at phi = -180 + 10 a, psi = -180 + 10 b.

    count : (36, 36) The residues fitted that lie nearest each cell.
    probability : (36, 36, R) P(r | phi, psi), above 0.
    mean, sigma : (36, 36, R, k) Degrees. A mean stays near its well's centre: 190, not -170.
    chi_density : (36, 36, R, 36) The non-rotameric chi's share at each of `kind.chi_nodes`.
    listed_bins : The 30-degree bins of the text file that this was read from, if it was.

    The look-ups take degrees and broadcast their arguments. NaN for phi or psi is a chain end;
    NaN for both gives the backbone-independent library. `rotamer` is a row of `kind.wells`:
    without it, results have an axis of all R. `derivative` names the angle for which to return
    the partial derivative, per degree, in place of the value.
    """

    kind: Kind
    count: NDArray[np.int64]
    probability: NDArray[np.float32]
    mean: NDArray[np.float32]
    sigma: NDArray[np.float32]
    chi_density: NDArray[np.float32] | None = None
    listed_bins: Bins | None = None

    @cached_property
    def backbone_density(self) -> NDArray[np.float32]:
        """(36, 36) The share of residues in each cell, never 0."""
        count = self.count.astype(np.float32) + 1e-6
        spread = smooth(count, 8, 8)
        return (0.99 * count / count.sum() + 0.01 * spread / spread.sum()).astype(np.float32)

    @cached_property
    def splines(self) -> Splines:
        weight = (self.backbone_density[..., None] * self.probability.astype(np.float64))[..., None]
        total = _with_sums(weight)
        mean = _with_sums(weight * self.mean) / total
        square = self.sigma.astype(np.float64) ** 2 + self.mean.astype(np.float64) ** 2
        density = np.ones(1) if self.chi_density is None else self.chi_density
        maps = (
            np.log(normalised(total[..., 0]))[:, :, None],
            mean,
            np.log(_with_sums(weight * square) / total - mean**2) / 2,
            np.log(_with_sums(weight * density) / total),
        )
        return Splines(*map(_coefficients, maps))

    def probabilities(
        self,
        phi: ArrayLike,
        psi: ArrayLike,
        rotamer: ArrayLike | None = None,
        derivative: str | None = None,
    ) -> np.ndarray:
        """Return P(r | phi, psi), as (..., R) or (...)."""
        table = self.splines.log_probability

        def evaluate(phi: np.ndarray, psi: np.ndarray, *row: np.ndarray) -> np.ndarray:
            p = normalised(np.exp(_read(table, phi, psi, 0)))
            if derivative:
                slope = _read(table, phi, psi, 0, derivative)
                p *= slope - (p * slope).sum(1, keepdims=True)
            return p[np.arange(len(p)), row[0]] if row else p

        return _in_chunks(evaluate, phi, psi, *([] if rotamer is None else [self._rows(rotamer)]))

    def means(
        self,
        phi: ArrayLike,
        psi: ArrayLike,
        rotamer: ArrayLike | None = None,
        derivative: str | None = None,
    ) -> np.ndarray:
        """Return the means of the rotameric chi, as (..., R, k) or (..., k)."""
        queries = self._queries(rotamer, phi, psi)
        return _in_chunks(partial(_read, self.splines.mean, derivative=derivative), *queries)

    def widths(
        self,
        phi: ArrayLike,
        psi: ArrayLike,
        rotamer: ArrayLike | None = None,
        derivative: str | None = None,
    ) -> np.ndarray:
        """Return the standard deviations of the rotameric chi, as (..., R, k) or (..., k)."""
        table = self.splines.log_sigma

        def evaluate(phi: np.ndarray, psi: np.ndarray, row: np.ndarray) -> np.ndarray:
            sigma = np.exp(_read(table, phi, psi, row))
            return sigma * _read(table, phi, psi, row, derivative) if derivative else sigma

        return _in_chunks(evaluate, *self._queries(rotamer, phi, psi))

    def densities(
        self,
        phi: ArrayLike,
        psi: ArrayLike,
        chi: ArrayLike,
        rotamer: ArrayLike | None = None,
        derivative: str | None = None,
    ) -> np.ndarray:
        """Return rho(chi | r, phi, psi) of the non-rotameric chi, per degree, as (..., R) or (...).

        It integrates to 1 over `kind.period`. `derivative` may also be "chi".
        """
        if self.chi_density is None:
            raise RotamerError(f"{self.kind.name} has no non-rotameric chi. Use means and widths.")
        table, step = self.splines.log_chi_density, self.kind.period / CHI_NODES
        halves = upsampler(2).astype(np.float32)

        def evaluate(
            phi: np.ndarray, psi: np.ndarray, chi: np.ndarray, row: np.ndarray
        ) -> np.ndarray:
            def at_chi(values: np.ndarray, slope: bool = False) -> np.ndarray:
                nodes, weights = cubic_weights((chi - self.kind.chi_nodes[0]) / step, slope)
                return np.einsum(
                    "ij,ij->i", np.take_along_axis(values @ TO_SPLINE, nodes, 1), weights
                )

            logs = _read(table, phi, psi, row)
            curve = np.exp(logs.astype(np.float32) @ halves)
            # The trapezoid rule is near exact on a circle.
            total = (curve @ np.ones(2 * CHI_NODES, np.float32)).astype(np.float64)
            rho = np.exp(at_chi(logs)) / (total * step / 2)
            if derivative == "chi":
                return rho * at_chi(logs, slope=True) / step
            if derivative:
                slope = _read(table, phi, psi, row, derivative)
                return rho * (at_chi(slope) - (curve * (slope @ halves)).sum(1) / total)
            return rho

        return _in_chunks(evaluate, *self._queries(rotamer, phi, psi, chi))

    def chi_shares(
        self, phi: ArrayLike, psi: ArrayLike, rotamer: ArrayLike | None = None
    ) -> np.ndarray:
        """Return the non-rotameric chi's shares at `kind.chi_nodes`, as (..., R, 36) or (..., 36).

        A kind with no such chi has one share of 1.
        """
        table, queries = self.splines.log_chi_density, self._queries(rotamer, phi, psi)
        return _in_chunks(lambda *query: normalised(np.exp(_read(table, *query))), *queries)

    def log_density(
        self, phi: ArrayLike, psi: ArrayLike, chi: ArrayLike, rotamer: ArrayLike | None = None
    ) -> np.ndarray:
        """Return ln of the density of whole side chains, per degree of each of (..., n) chi.

        Wells are von Mises with kappa = 1 / sigma**2. With `rotamer` this is the joint density
        of that rotamer and the angles; without, it is summed over rotamers.
        """
        from scipy.special import i0e

        n_chi, k = self.kind.residue.n_chi, self.kind.n_rotameric
        angles = np.atleast_1d(np.asarray(chi, np.float64))
        if angles.shape[-1] < n_chi:
            raise RotamerError(f"{self.kind.name} has {n_chi} chi. Give them on the last axis.")

        def evaluate(phi: np.ndarray, psi: np.ndarray, *columns: np.ndarray) -> np.ndarray:
            row = None if rotamer is None else columns[-1]
            given = np.stack(columns[:k], 1)
            offset = (given[:, None] if row is None else given) - self.means(phi, psi, row)
            kappa = np.radians(self.widths(phi, psi, row)) ** -2
            terms = (kappa * (np.cos(np.radians(offset)) - 1) - np.log(360 * i0e(kappa))).sum(-1)
            terms += np.log(self.probabilities(phi, psi, row))
            if n_chi > k:
                terms += np.log(self.densities(phi, psi, columns[k], row))
            with np.errstate(invalid="ignore"):  # NaN chi give NaN.
                return np.logaddexp.reduce(terms, 1) if row is None else terms

        rows = [] if rotamer is None else [self._rows(rotamer)]
        return _in_chunks(evaluate, phi, psi, *np.moveaxis(angles[..., :n_chi], -1, 0), *rows)

    def sample(
        self, phi: ArrayLike, psi: ArrayLike, seed: int | np.random.Generator = 0
    ) -> np.ndarray:
        """Draw one side chain for each phi and psi, as (..., n) chi in [-180, 180)."""
        random = np.random.default_rng(seed)

        def choose(weights: np.ndarray) -> np.ndarray:
            running = weights.cumsum(1)
            return (running < random.random((len(running), 1)) * running[:, -1:]).sum(1)

        def evaluate(phi: np.ndarray, psi: np.ndarray) -> np.ndarray:
            row = choose(self.probabilities(phi, psi))
            kappa = np.radians(self.widths(phi, psi, row)) ** -2
            chi = self.means(phi, psi, row) + np.degrees(random.vonmises(0, kappa))
            if self.chi_density is not None:
                logs = _read(self.splines.log_chi_density, phi, psi, row)
                point = choose(np.exp(logs @ upsampler(_FINE))) + random.random(len(row)) - 0.5
                last = self.kind.chi_nodes[0] + point * self.kind.period / (CHI_NODES * _FINE)
                chi = np.column_stack([chi, last])
            return wrap(chi, 360)

        return _in_chunks(evaluate, phi, psi)

    def _rows(self, rotamer: ArrayLike) -> np.ndarray:
        rows, size = np.asarray(rotamer), len(self.kind.wells)
        if rows.size and (rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= size):
            raise RotamerError(f"A rotamer of {self.kind.name} is an integer, 0 to {size - 1}.")
        return rows.astype(np.int64, copy=False)

    def _queries(self, rotamer: ArrayLike | None, *angles: ArrayLike) -> list[ArrayLike]:
        if rotamer is None:
            return [*(np.asarray(a)[..., None] for a in angles), np.arange(len(self.kind.wells))]
        return [*angles, self._rows(rotamer)]


def _read(
    table: np.ndarray,
    phi: np.ndarray,
    psi: np.ndarray,
    row: np.ndarray | int,
    derivative: str | None = None,
) -> np.ndarray:
    # Imported here, so that loading a library does not start numba.
    from rotamer_plugin.library.interpolation import interpolate

    if derivative not in (None, "phi", "psi"):
        raise RotamerError(f'There is no derivative by {derivative!r}. Give "phi" or "psi".')
    angles = (np.where(np.isinf(angle), np.nan, angle.astype(np.float64)) for angle in (phi, psi))
    rows = np.full(len(phi), row, np.int64)
    return interpolate(table, *angles, rows, derivative == "phi", derivative == "psi")


def _in_chunks(evaluate: Callable[..., np.ndarray], *arguments: ArrayLike) -> np.ndarray:
    """Broadcast the arguments, and gather what `evaluate` makes of flat runs of them."""
    arrays = np.broadcast_arrays(*arguments)
    flat, size = [array.ravel() for array in arrays], arrays[0].size
    first = evaluate(*(array[:_CHUNK] for array in flat))
    out = np.empty((size, *first.shape[1:]))
    out[:_CHUNK] = first
    for start in range(_CHUNK, size, _CHUNK):
        out[start : start + _CHUNK] = evaluate(*(array[start : start + _CHUNK] for array in flat))
    return out.reshape(arrays[0].shape + first.shape[1:])
