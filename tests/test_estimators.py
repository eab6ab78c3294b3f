"""The fast estimators against the paper's sums, and both methods against a known distribution."""

import numpy as np
import pytest
from scipy.special import i0

from rotamer_plugin.fitting import kernels, paper, shrunk
from rotamer_plugin.fitting.bandwidth import KAPPAS, Curve
from rotamer_plugin.fitting.kernels import LIBRARY_POINTS, Binned
from rotamer_plugin.fitting.sample import Sample
from rotamer_plugin.geometry import wrap
from rotamer_plugin.library.grid import AXIS
from rotamer_plugin.library.kinds import KINDS

GRID = np.radians(np.stack(np.meshgrid(AXIS, AXIS, indexing="ij"), -1).reshape(-1, 2))


def draw(name, n, seed=0):
    random, kind = np.random.default_rng(seed), KINDS[name]
    basins = np.array([[-63, -43], [-120, 170], [60, 40]])
    backbone = wrap(
        basins[random.choice(3, n, p=[0.5, 0.4, 0.1])] + random.normal(0, 18, (n, 2)), 360
    )
    chi = random.choice([60, 180, -60], (n, kind.residue.n_chi), p=[0.2, 0.3, 0.5])
    chi = chi + random.normal(0, 10, chi.shape) + backbone[:, :1] / 20
    return Sample(kind, backbone, chi, np.arange(n) % 2)


def kernel(query, data, kappa):
    """Equations 4, 5 and 11, as (queries, data). Kappa may vary with either."""
    cosines = np.cos(query[:, None] - data).sum(-1)
    return np.exp(kappa * cosines) / (2 * np.pi * i0(kappa)) ** 2


def scale(query, data, kappa):
    """Lambda of equations 6 and 12."""
    g = np.exp(np.log(kernel(data, data, kappa).mean(1)).mean())
    return (g / kernel(query, data, kappa).mean(1)) ** 0.5


def regression_weights(query, data, kappa):
    weights = kernel(query, data, kappa / scale(query, data, kappa)[:, None])
    return weights / weights.sum(1, keepdims=True)


def test_probabilities_equal_bayes_rule_over_adaptive_densities():
    sample = draw("LEU", 400)
    data, count = np.radians(sample.backbone), np.bincount(sample.rotamer, minlength=9)
    assert 0 < (count < 25).sum() < 9
    humps = kernel(GRID, data, 12 / scale(data, data, 12))
    joint = np.empty((len(GRID), 9))
    for r in range(9):
        source = sample.rotamer == r if count[r] >= 25 else sample.rotamer // 3 == r // 3
        joint[:, r] = humps[:, source].mean(1) * count[r] / len(sample)
    found = paper.probabilities(Binned(sample), 12, LIBRARY_POINTS)
    np.testing.assert_allclose(found, joint / joint.sum(1, keepdims=True), atol=1e-5)


def test_means_and_widths_equal_query_adaptive_regression():
    sample = draw("SER", 500)
    sample = sample[sample.rotamer == 1]  # Trans, whose angles cross 180.
    data, chi = np.radians(sample.backbone), sample.chi[:, 0] % 360
    residual = regression_weights(data, data, 20) @ chi - chi
    weights = regression_weights(GRID, data, 20)
    mean, sigma = paper.moments(Binned(sample), 20, 0, LIBRARY_POINTS)
    np.testing.assert_allclose(mean + 180, weights @ chi, atol=1e-3)
    np.testing.assert_allclose(sigma, np.sqrt(weights @ residual**2), atol=1e-3)


@pytest.mark.parametrize(("name", "turns"), [("ASN", 1), ("PHE", 2)])
def test_chi_density_equals_equations_14_to_17(name, turns):
    sample, kappa = draw(name, 200), 16 / turns**2
    chi, nodes = np.radians(sample.chi[:, 1]) * turns, np.radians(sample.kind.chi_nodes) * turns
    pilot = np.exp(kappa * np.cos(chi[:, None] - chi)).mean(1)
    local = (kappa / (np.exp(np.log(pilot).mean()) / pilot) ** 0.5)[:, None]
    humps = np.exp(local * np.cos(nodes - chi[:, None])) / (2 * np.pi * i0(local))
    expected = regression_weights(GRID, np.radians(sample.backbone), 15) @ humps * 2 * np.pi / 36
    data = Binned(sample)
    found = data.regress(15, data.chi_kernels(16), LIBRARY_POINTS)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_binning_changes_little(monkeypatch):
    sample, found = draw("ASN", 1500), []
    for limit in (1500, 0):
        monkeypatch.setattr(kernels, "EXACT_UP_TO", limit)
        data, occupied = Binned(sample), LIBRARY_POINTS[sample.count.ravel() > 2]
        density = data.regress(30, data.chi_kernels(50), occupied)
        found.append(
            (paper.probabilities(data, 30, occupied), paper.moments(data, 30, 0, occupied), density)
        )
    for exact, binned, tolerance in zip(*found, (0.025, 0.4, 0.005), strict=True):
        assert 0 < np.abs(exact - binned).max() < tolerance


def test_a_step_down_loses_its_share_of_the_range():
    curve = Curve("probability", "all", (np.log1p(KAPPAS) - np.log1p(100)) ** 2)
    for step in (0, 5, 20):
        expected = np.expm1(np.log1p(100) * (1 - (step / 100) ** 0.5))
        assert curve.kappa(step) == pytest.approx(expected, rel=0.03)
    assert Curve("probability", "all", np.log1p(KAPPAS)).kappa(5) == 0


def truth(phi, psi):
    """Return P(r), the shift and the width of chi1, and the mode of chi2."""
    x, y = np.radians(phi), np.radians(psi)
    odds = np.exp(np.stack([1.5 * np.sin(2 * x), np.cos(y), 0 * x], -1))
    return odds / odds.sum(-1, keepdims=True), 8 * np.sin(y), 9 + 3 * np.cos(y), 50 * np.cos(y)


@pytest.mark.parametrize("method", [shrunk, paper])
def test_a_known_distribution_is_recovered(method):
    random, n, kind = np.random.default_rng(1), 9000, KINDS["ASN"]
    backbone = draw("ASN", n).backbone
    p, shift, width, mode = truth(*backbone.T)
    rotamer = (p.cumsum(1) < random.random((n, 1))).sum(1)
    chi1 = kind.centres[rotamer, 0] + random.normal(shift, width)
    chi = wrap(np.column_stack([chi1, random.normal(mode, 25)]), 360)
    (best, smooth), _ = method.fit_kind(Sample(kind, backbone, chi, np.arange(n) % 3), (0, 25))

    phi, psi = backbone[:1000].T
    p, shift, width, mode = truth(phi, psi)
    error = np.abs(best.probabilities(phi, psi) - p).mean()
    assert error < 0.025 < 0.1 < np.abs(p.mean(0) - p).mean()
    assert error < np.abs(smooth.probabilities(phi, psi) - p).mean()
    assert (
        np.abs(best.means(phi, psi, 1)[:, 0] - 180 - shift).mean() < 1.2 < np.abs(shift).mean() / 3
    )
    assert np.abs(best.widths(phi, psi, 1)[:, 0] - width).mean() < 0.8
    normal = np.exp(-0.5 * ((kind.chi_nodes - mode[:, None]) / 25) ** 2) / (25 * np.sqrt(2 * np.pi))
    found = best.densities(phi[:, None], psi[:, None], kind.chi_nodes, 2)
    assert (np.abs(found - normal).sum(1) * 10 / 2).mean() < 0.1
    # Most of the map is empty.
    assert all(np.isfinite(a).all() for a in (best.mean, best.sigma, np.log(best.probability)))
    np.testing.assert_allclose(best.chi_density.sum(-1), 1, atol=1e-4)


def test_shrinking_beats_the_paper_on_sparse_rotamers():
    training, test = draw("MET", 600), draw("MET", 3000, seed=1)
    losses = []
    for method in (shrunk, paper):
        (maps,), _ = method.fit_kind(training, (0,))
        losses.append(-maps.log_density(*test.backbone.T, test.chi).mean())
    assert losses[0] < losses[1]
