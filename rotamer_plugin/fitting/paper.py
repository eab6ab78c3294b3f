"""The published method (Shapovalov and Dunbrack, 2011), which is the baseline of the default."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from rotamer_plugin.fitting.bandwidth import KAPPAS, Curve, cross_validate
from rotamer_plugin.fitting.kernels import LIBRARY_POINTS, Binned
from rotamer_plugin.fitting.sample import Sample, sparse_rows
from rotamer_plugin.library.grid import SIDE, normalised
from rotamer_plugin.library.kinds import CHI_NODES
from rotamer_plugin.library.maps import RotamerMaps

RARE = 25  # A rotamer with fewer examples borrows from its parent.
_UNSEEN = 0.01  # The count of a rotamer with no examples.
_LEAST_SIGMA = 1.0
_TRIAL_KAPPA = 50.0  # Of phi and psi, while that of the non-rotameric chi is chosen.


def _nearest_family(sample: Sample, shared: Sequence[np.ndarray]) -> np.ndarray:
    """Return (R, R): for each rotamer, the first of its families with enough examples.

    Each of `shared` lists the chi whose wells a family has in common. The last is the fallback.
    """
    wells = sample.kind.wells
    count = np.bincount(sample.rotamer, minlength=len(wells))
    family = np.ones((len(wells), len(wells)), bool)
    for step, chi in enumerate(reversed(shared)):
        alike = (wells[:, None, chi] == wells[:, chi]).all(2)
        family = np.where(((alike @ count >= RARE) | (step == 0))[:, None], alike, family)
    return family


def _parents(sample: Sample) -> np.ndarray:
    return _nearest_family(sample, [np.arange(k) for k in range(sample.kind.n_rotameric, -1, -1)])


def probabilities(data: Binned, kappa: float, points: np.ndarray) -> np.ndarray:
    """Return (q, R) P(r | phi, psi) by Bayes' rule."""
    sample, size = data.sample, len(data.sample.kind.wells)
    own = sparse_rows(sample.rotamer[:, None], np.ones((len(sample), 1)), size)
    count = (data.gather @ own).toarray()
    families, family_of = np.unique(_parents(sample), axis=0, return_inverse=True)
    density = data.densities(kappa, count @ families.T, points)[:, family_of.ravel()]
    return normalised(density * np.maximum(count.sum(0), _UNSEEN))


def moments(data: Binned, kappa: float, chi: int, points: np.ndarray) -> np.ndarray:
    """Return the (2, q) mean, from the well's centre, and standard deviation of one rotamer."""
    offset = data.sample.offset[:, chi]
    sums = (data.gather @ offset)[:, None]
    residual = offset - data.regress(kappa, sums, data.points)[data.point_of, 0]
    mean, variance = data.regress(kappa, np.c_[sums, data.gather @ residual**2], points).T
    return np.array([mean, np.sqrt(variance).clip(min=_LEAST_SIGMA)])


def _probability_losses(training: Sample, held_out: Sample) -> np.ndarray:
    fit, test = Binned(training), Binned(held_out)
    own = (probabilities(fit, k, test.points)[test.point_of, held_out.rotamer] for k in KAPPAS)
    return np.array([-np.log(p + 1e-6).sum() for p in own])


def _chi_kappa_losses(training: Sample, held_out: Sample) -> np.ndarray:
    fit, test = Binned(training), Binned(held_out)
    sums = np.hstack([fit.chi_kernels(kappa) for kappa in KAPPAS])
    shares = fit.regress(_TRIAL_KAPPA, sums, test.points)[test.point_of]
    return np.array([held_out.chi_loss(part) for part in np.hsplit(shares, len(KAPPAS))])


def _regression_losses(chi_kappa: float | None, training: Sample, held_out: Sample) -> np.ndarray:
    """Return each rotameric chi's squared error, and -ln rho if any, for each kappa."""
    fit, test, k = Binned(training), Binned(held_out), training.kind.n_rotameric
    sums = fit.gather @ training.offset
    if chi_kappa is not None:
        sums = np.hstack([sums, fit.chi_kernels(chi_kappa)])
    losses = np.empty((len(KAPPAS), training.kind.residue.n_chi))
    for row, kappa in zip(losses, KAPPAS, strict=True):
        found = fit.regress(kappa, sums, test.points)[test.point_of]
        row[:k] = ((held_out.offset - found[:, :k]) ** 2).sum(0)
        if chi_kappa is not None:
            row[k] = held_out.chi_loss(found[:, k:])
    return losses


def _rotamer_curves(own: Sample, label: str) -> list[Curve]:
    """Return a curve for each chi, and last one for the kernel on a non-rotameric chi."""
    n_chi, along = own.kind.residue.n_chi, []
    if own.kind.residue.non_rotameric:
        along = [Curve(f"along chi{n_chi}", label, cross_validate(own, _chi_kappa_losses))]
    losses = partial(_regression_losses, along[0].kappa(0) if along else None)
    found = cross_validate(own, losses, n_chi).T
    return [*(Curve(f"chi{chi + 1}", label, loss) for chi, loss in enumerate(found)), *along]


def _rare_moments(sample: Sample, rotamer: int, chi: int) -> tuple[float, float]:
    """Return a backbone-independent mean and width, from the rotamers that end alike."""
    family = _nearest_family(sample, [np.arange(first, chi + 1) for first in range(chi + 1)])
    offset = sample.offset[family[rotamer, sample.rotamer], chi]
    return (offset.mean(), max(offset.std(), _LEAST_SIGMA)) if len(offset) >= RARE else (0, 15)


def fit_kind(sample: Sample, step_downs: Sequence[float]) -> tuple[list[RotamerMaps], list[Curve]]:
    kind, parents = sample.kind, _parents(sample)
    (size, k), levels = kind.wells.shape, len(step_downs)
    curves = [Curve("probability", "all", cross_validate(sample, _probability_losses))]
    data = Binned(sample)
    probability = [probabilities(data, curves[0].kappa(s), LIBRARY_POINTS) for s in step_downs]
    shape = np.empty((2, levels, SIDE * SIDE, size, k), np.float32)
    density = np.empty((levels, SIDE * SIDE, size, CHI_NODES * kind.residue.non_rotameric), "f4")
    for rotamer, label in enumerate(kind.labels):
        rare = np.count_nonzero(sample.rotamer == rotamer) < RARE
        if not rare or kind.residue.non_rotameric:
            data = Binned(sample[parents[rotamer, sample.rotamer]])
            own = _rotamer_curves(data.sample, label)
            curves += [] if rare else own
        for level, step in enumerate(step_downs):
            for chi in range(k):
                shape[:, level, :, rotamer, chi] = (
                    np.array(_rare_moments(sample, rotamer, chi))[:, None]
                    if rare
                    else moments(data, own[chi].kappa(step), chi, LIBRARY_POINTS)
                )
            if kind.residue.non_rotameric:
                sums = data.chi_kernels(own[-1].kappa(step))
                density[level, :, rotamer] = data.regress(own[k].kappa(step), sums, LIBRARY_POINTS)
    grid = (SIDE, SIDE, size)
    return [
        RotamerMaps(
            kind,
            sample.count,
            probability[level].reshape(grid).astype(np.float32),
            shape[0, level].reshape(*grid, k) + kind.centres.astype(np.float32),
            shape[1, level].reshape(*grid, k),
            density[level].reshape(*grid, -1) if kind.residue.non_rotameric else None,
        )
        for level in range(levels)
    ], curves
