"""The default estimator: a simple model, corrected at ever finer scales as far as the data allow.

Each map starts flat. A stage compares what was observed near each cell with what the model so far
expects of the same residues, and corrects the model by their ratio (for a mean, their difference).
A pseudo-count on both sides leaves the coarser model in force where data are few. Stages run from
no backbone dependence, through phi alone and psi alone, to narrow kernels in both; within a stage,
rotamers that share wells are corrected together before each is corrected alone.

The model is bilinear between cells, as other programs read it, so fitting undoes that blur too.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache, cached_property

import numpy as np
from scipy.sparse import coo_array, csr_array

from rotamer_plugin.fitting.bandwidth import KAPPAS, Curve, cross_validate
from rotamer_plugin.fitting.sample import Sample, sparse_rows
from rotamer_plugin.library.grid import (
    CELLS,
    NEIGHBOURS,
    SIDE,
    STEP,
    bilinear,
    normalised,
    smooth,
    smoother,
)
from rotamer_plugin.library.kinds import CHI_NODES, Kind
from rotamer_plugin.library.maps import RotamerMaps

# Each stage's kappa in phi and in psi as fractions of the fitted one, and a factor on _PRIOR.
_AXES = [(1 / 16, 0, 0.5), (0, 1 / 16, 0.5), *[(1 / 2, 0, 1), (0, 1 / 2, 1)] * 2]
_STAGES = [*_AXES, *[(1 / 16, 1 / 16, 1)] * 2, *[(1 / 4, 1 / 4, 2)] * 2, *[(1, 1, 8)] * 2]
# Pseudo-counts in residues, tuned on held-out chains.
_PRIOR = {"probability": 5.0, "mean": 25.0, "variance": 120.0, "density": 10.0}
_GROWTH = 6.0  # Their factor for a group of rotamers that shares one more well, up to two more.
_CHI_KAPPA = 40.0  # How far along the non-rotameric chi a correction spreads.
_START_SIGMA = 11.0
# Where no residue is, the effects of phi and psi can add up to more than a well holds.
_SIGMA_RANGE, _FARTHEST_MEAN = (3.0, 35.0), 55.0
# Sharing a residue between two nodes blurs a smooth density by this much.
_CHI_BLUR = ((10 * np.eye(CHI_NODES) + NEIGHBOURS) / 12).astype(np.float32)


@cache
def _pool(kind: Kind, wells: tuple[int, ...]) -> np.ndarray:
    """Return (R, G): 1 where a rotamer is in the group that shares these wells."""
    group = np.unique(kind.wells[:, wells], axis=0, return_inverse=True)[1].ravel()
    return np.eye(group.max() + 1, dtype=np.float32)[group]


def _pools(kind: Kind, *groups: Sequence[int]) -> list[np.ndarray]:
    """Return the distinct pools among these sets of chi, and last each rotamer alone."""
    varied = [chi for chi, wells in enumerate(kind.shape) if wells > 1]
    sets = (tuple(chi for chi in varied if chi in group) for group in (*groups, varied))
    return [_pool(kind, wells) for wells in dict.fromkeys(sets) if wells]


def _steps(
    estimate: str, kappa: float, pools: list[np.ndarray], flat: float = 0
) -> Iterator[tuple[float, float, np.ndarray, float]]:
    """Yield kappa in phi and psi, a pool and a pseudo-count. `flat` is that of the first stages."""
    for pool in pools * 2 if flat else []:
        yield 0.0, 0.0, pool, flat
    for in_phi, in_psi, relative in _STAGES:
        for pool in pools:
            depth = round(math.log(pool.shape[1] / pools[0].shape[1], 3))
            growth = 1 if pool is pools[0] else _GROWTH ** min(max(depth, 1), 2)
            yield kappa * in_phi, kappa * in_psi, pool, _PRIOR[estimate] * relative * growth


def _pooled(values: np.ndarray, pool: np.ndarray) -> np.ndarray:
    """Multiply the last axis by a pool, or to go back by its transpose."""
    if pool.shape[0] == pool.shape[1]:  # Each rotamer alone.
        return values
    return (values.reshape(-1, len(pool)) @ pool).reshape(*values.shape[:-1], -1)


def _near(values: np.ndarray, kappas: Sequence[float], pool: np.ndarray) -> np.ndarray:
    """Return the sums of (36, 36, R) values near each cell, by group."""
    if all(kappas):
        return smooth(_pooled(values, pool), *kappas)
    return _pooled(smooth(values, *kappas), pool)


class Design:
    """A sample as sparse matrices that read the grid at each residue, and the maps they give."""

    def __init__(self, sample: Sample) -> None:
        self.sample, self.kind, self.size = sample, sample.kind, len(sample.kind.wells)
        self._cells, self._weights = bilinear((sample.backbone + 180) / STEP)
        own = self._cells * self.size + sample.rotamer[:, None]
        self.read = sparse_rows(own, self._weights, CELLS * self.size)
        self._grid = (SIDE, SIDE, self.size)
        self._counts_near: dict[tuple, np.ndarray] = {}

    @cached_property
    def _overlap(self) -> csr_array | coo_array:
        """Reads a map at each residue's own rotamer, and shares the values out among the cells."""
        matrix = self.read.T @ self.read
        mostly_empty_rows = matrix.nnz < matrix.shape[0]
        return matrix.tocoo() if mostly_empty_rows else matrix.tocsr()

    @cached_property
    def _any_overlap(self) -> csr_array:
        """The same for every rotamer at every residue."""
        read = sparse_rows(self._cells, self._weights, CELLS)
        return (read.T @ read).tocsr()

    def _observed(self, values: np.ndarray) -> np.ndarray:
        return (self.read.T @ values.astype(np.float32)).reshape(self._grid)

    def _expected(self, model: np.ndarray) -> np.ndarray:
        return (self._overlap @ model.ravel()).reshape(self._grid)

    @cached_property
    def _count(self) -> np.ndarray:
        return self._observed(np.ones(len(self.sample)))

    def _count_near(self, kappas: Sequence[float], pool: np.ndarray) -> np.ndarray:
        """The probabilities and every chi's mean ask for the same ones."""
        if (key := (*kappas, id(pool))) not in self._counts_near:
            self._counts_near[key] = _near(self._count, kappas, pool)
        return self._counts_near[key]

    def probability(self, kappa: float) -> np.ndarray:
        """Return P(r | cell) as (36, 36, R)."""
        k = self.kind.n_rotameric
        pools = _pools(self.kind, *([j] for j in range(k)), *(range(j) for j in range(2, k)))
        model = np.full(self._grid, 1 / self.size, np.float32)
        for *kappas, pool, prior in _steps("probability", kappa, pools, flat=0.5):
            by_group = _pooled(model, pool).reshape(CELLS, -1)
            expected = smooth((self._any_overlap @ by_group).reshape(SIDE, SIDE, -1), *kappas)
            model *= _pooled((self._count_near(kappas, pool) + prior) / (expected + prior), pool.T)
            model = normalised(model)
        return model

    def _chi_pools(self, chi: int) -> list[np.ndarray]:
        return _pools(self.kind, [chi], range(chi + 1), range(chi + 2))

    def mean(self, kappa: float, chi: int) -> np.ndarray:
        """Return (36, 36, R) degrees from the wells' centres."""
        model = np.zeros(self._grid, np.float32)
        observed = self._observed(self.sample.offset[:, chi])
        for *kappas, pool, prior in _steps("mean", kappa, self._chi_pools(chi), flat=3):
            excess = _near(observed - self._expected(model), kappas, pool)
            model += _pooled(excess / (self._count_near(kappas, pool) + prior), pool.T)
        return model

    def sigma(self, kappa: float, chi: int, mean: np.ndarray) -> np.ndarray:
        """Return the (36, 36, R) standard deviations about `mean`."""
        model = np.full(self._grid, _START_SIGMA**2, np.float32)
        squares = self._observed((self.sample.offset[:, chi] - self.read @ mean.ravel()) ** 2)
        for *kappas, pool, prior in _steps("variance", kappa, self._chi_pools(chi), flat=10):
            observed = _near(squares, kappas, pool) + prior * _START_SIGMA**2
            expected = _near(self._expected(model), kappas, pool) + prior * _START_SIGMA**2
            model *= _pooled(observed / expected, pool.T)
        return np.sqrt(model).clip(*_SIGMA_RANGE)

    @cached_property
    def _chi_count(self) -> np.ndarray:
        return (self.read.T @ self.sample.read_chi).toarray().reshape(*self._grid, CHI_NODES)

    @cached_property
    def _independent_density(self) -> np.ndarray:
        count = self._chi_count.sum((0, 1))
        model = np.full_like(count, 1 / CHI_NODES)
        for chi_kappa, prior in [(2, 1), (8, 1), (8, 1), (30, 2), (30, 2), (120, 8), (500, 30)]:
            spread = smoother(chi_kappa, self.kind.period)
            for pool in _pools(self.kind, [self.kind.n_rotameric - 1]):
                expected = pool.T @ (count.sum(1, keepdims=True) * model) @ _CHI_BLUR @ spread
                ratio = (pool.T @ count @ spread + prior) / (expected + prior)
                model = normalised(model * (pool @ ratio))
        return model

    def density(self, kappa: float) -> np.ndarray:
        """Return the non-rotameric chi's (36, 36, R, 36) shares."""
        spread = smoother(_CHI_KAPPA, self.kind.period)
        model = np.tile(self._independent_density, (SIDE, SIDE, 1, 1))
        observed: dict[tuple, np.ndarray] = {}

        def along_chi(values: np.ndarray, matrix: np.ndarray) -> np.ndarray:
            return (values.reshape(-1, CHI_NODES) @ matrix).reshape(values.shape)

        for *kappas, _, prior in _steps("density", kappa, _pools(self.kind)):
            if (key := (*kappas, prior)) not in observed:
                observed[key] = along_chi(smooth(self._chi_count, *kappas), spread) + prior
            expected = (self._overlap @ model.reshape(-1, CHI_NODES)).reshape(model.shape)
            expected = along_chi(smooth(expected, *kappas), _CHI_BLUR @ spread)
            model *= observed[key] / (expected + prior)
            model = normalised(model)
        return model


def _losses(training: Sample, held_out: Sample) -> np.ndarray:
    """Return -ln P, each rotameric chi's squared error, and -ln rho if any, for each kappa."""
    fit, test, kind = Design(training), Design(held_out), training.kind
    losses = np.zeros((len(KAPPAS), 1 + kind.residue.n_chi))
    for row, kappa in zip(losses, KAPPAS, strict=True):
        row[0] = -np.log(test.read @ fit.probability(kappa).ravel()).sum(dtype=np.float64)
        for chi, offset in enumerate(held_out.offset.T):
            row[1 + chi] = ((offset - test.read @ fit.mean(kappa, chi).ravel()) ** 2).sum()
        if kind.residue.non_rotameric:
            shares = test.read @ fit.density(kappa).reshape(-1, CHI_NODES)
            row[-1] = held_out.chi_loss(shares)
    return losses


def maps_at(design: Design, kappas: Sequence[float]) -> RotamerMaps:
    """`kappas` are of the probabilities, then of each chi."""
    kind = design.kind
    means = [design.mean(kappas[1 + chi], chi) for chi in range(kind.n_rotameric)]
    sigmas = [design.sigma(kappas[1 + chi], chi, mean) for chi, mean in enumerate(means)]
    mean = np.stack(means, -1).clip(-_FARTHEST_MEAN, _FARTHEST_MEAN)
    return RotamerMaps(
        kind,
        design.sample.count,
        design.probability(kappas[0]),
        (mean + kind.centres).astype(np.float32),
        np.stack(sigmas, -1),
        design.density(kappas[-1]) if kind.residue.non_rotameric else None,
    )


def fit_kind(sample: Sample, step_downs: Sequence[float]) -> tuple[list[RotamerMaps], list[Curve]]:
    names = ["probability", *(f"chi{chi + 1}" for chi in range(sample.kind.residue.n_chi))]
    losses = cross_validate(sample, _losses, len(names))
    curves = [Curve(name, "all", loss) for name, loss in zip(names, losses.T, strict=True)]
    design = Design(sample)
    return [maps_at(design, [c.kappa(step) for c in curves]) for step in step_downs], curves
