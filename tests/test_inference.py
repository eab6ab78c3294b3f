"""Inference, search and sampling on graphs small enough to enumerate."""

import itertools

import numpy as np
import pytest
from scipy.special import logsumexp

from rotamer_plugin.inference import METHODS, exact
from rotamer_plugin.inference.dead_ends import goldstein, tighten
from rotamer_plugin.inference.graph import EnergyGraph
from rotamer_plugin.inference.marginals import entropy, infer, most_probable
from rotamer_plugin.inference.messages import build_network, propagate
from rotamer_plugin.inference.moves import descend, draw, node_energies
from rotamer_plugin.inference.tree_reweighted_bp import forest_weights

TRIANGLE = [(0, 1), (0, 2), (1, 2)]


def make_graph(own, blocks):
    return EnergyGraph(
        np.cumsum([0, *map(len, own)]),
        np.concatenate(own).astype(float),
        np.array(list(blocks), np.int64).reshape(-1, 2),
        np.cumsum([0, *map(np.size, blocks.values())]),
        np.concatenate([[], *map(np.ravel, blocks.values())]),
    )


def random_graph(random, nodes, edges, scale=1.0, sizes=(1, 5), clashes=0.0):
    size = random.integers(*sizes, nodes)
    blocks = {}
    for i, j in edges:
        shape = size[i], size[j]
        hard = (random.random(shape) < clashes) * random.uniform(10, 60, shape)
        blocks[i, j] = random.normal(0, scale, shape) + hard
    return make_graph([random.normal(0, scale, n) for n in size], blocks)


def random_edges(random, nodes, density):
    return [pair for pair in itertools.combinations(range(nodes), 2) if random.random() < density]


def enumerate_all(graph):
    """Return every assignment, and its energy."""
    sizes = np.diff(graph.offsets)
    local = np.indices(sizes).reshape(len(sizes), -1).T
    energy = graph.self_energy[local + graph.offsets[:-1]].sum(1)
    for (i, j), start in zip(graph.edges, graph.pair_offsets, strict=False):
        energy += graph.pair_energy[start + local[:, i] * sizes[j] + local[:, j]]
    return local + graph.offsets[:-1], energy


def truth(graph):
    """Return the exact marginals and free energy."""
    states, energy = enumerate_all(graph)
    weight = np.exp(-energy - logsumexp(-energy))
    return np.bincount(states.ravel(), weight.repeat(states.shape[1])), -logsumexp(-energy)


@pytest.mark.parametrize("method", ["lbp", "gbp", "trbp"])
@pytest.mark.parametrize("clashes", [0.0, 0.5])
def test_bp_is_exact_on_trees(method, clashes):
    random = np.random.default_rng(0)
    for _ in range(30):
        order = random.permutation(8)
        edges = [tuple(sorted((order[random.integers(j)], order[j]))) for j in range(1, 8)]
        graph = random_graph(random, 8, edges, 2.0, clashes=clashes)
        result, (belief, free_energy) = infer(graph, method, 1e-10), truth(graph)
        assert result.converged
        np.testing.assert_allclose(result.belief, belief, atol=1e-8)
        assert result.free_energy == pytest.approx(free_energy, abs=1e-7)


def test_gbp_is_exact_on_a_triangle():
    random, bp_error = np.random.default_rng(1), 0.0
    for _ in range(30):
        graph = random_graph(random, 3, TRIANGLE, 2.0, (2, 6))
        result, (belief, free_energy) = infer(graph, "gbp", 1e-9), truth(graph)
        assert result.converged
        np.testing.assert_allclose(result.belief, belief, atol=1e-6)
        assert result.free_energy == pytest.approx(free_energy, abs=1e-6)
        bp_error = max(bp_error, np.abs(infer(graph, "lbp").belief - belief).max())
    assert bp_error > 0.05


def test_gbp_beats_bp_on_loopy_graphs():
    random, errors = np.random.default_rng(2), []
    for _ in range(40):
        graph = random_graph(random, 8, random_edges(random, 8, 0.55), 1.0, (2, 4))
        belief = truth(graph)[0]
        errors.append([np.abs(infer(graph, m).belief - belief).mean() for m in ("lbp", "gbp")])
    bp, gbp = np.transpose(errors)
    assert gbp.mean() < 0.8 * bp.mean()
    assert (gbp < bp).mean() > 0.75


@pytest.mark.parametrize("clashes", [0.0, 0.2])
def test_mean_field_and_trbp_bound_the_free_energy(clashes):
    random, converged = np.random.default_rng(3), 0
    for _ in range(40):
        graph = random_graph(random, 7, random_edges(random, 7, 0.6), 1.5, clashes=clashes)
        free_energy, lower = truth(graph)[1], infer(graph, "trbp", 1e-6)
        assert free_energy <= infer(graph, "mf").free_energy + 1e-9
        if lower.converged:
            converged += 1
            assert lower.free_energy <= free_energy + 1e-4
    assert converged >= 36


def test_mean_field_is_exact_without_edges():
    graph = random_graph(np.random.default_rng(4), 5, [])
    result, (belief, free_energy) = infer(graph, "mf"), truth(graph)
    np.testing.assert_allclose(result.belief, belief)
    assert result.free_energy == pytest.approx(free_energy)


def test_tree_weights_lie_in_the_spanning_tree_polytope():
    edges = np.array([*itertools.combinations(range(6), 2), (5, 6), (7, 8)])
    weight = forest_weights(10, edges)
    assert weight.sum() == pytest.approx(10 - 3)  # Three connected parts.
    assert weight.min() > 0
    assert weight[-2:].tolist() == [1, 1]
    for size in range(2, 8):
        for nodes in itertools.combinations(range(7), size):
            assert weight[np.isin(edges, nodes).all(1)].sum() <= size - 1 + 1e-9


@pytest.mark.parametrize("method", METHODS)
def test_beliefs_are_distributions_on_any_graph(method):
    random = np.random.default_rng(5)
    graphs = [random_graph(random, 4, TRIANGLE, sizes=(1, 2)), random_graph(random, 1, [])]
    for scale in (0.0, 5.0, 300.0, 1e6):
        graphs.append(random_graph(random, 12, random_edges(random, 12, 0.8), scale))
    for graph in graphs:
        result = infer(graph, method)
        assert result.belief.min() >= 0
        assert np.isfinite(result.free_energy)
        np.testing.assert_allclose(np.add.reduceat(result.belief, graph.offsets[:-1]), 1)


@pytest.mark.parametrize("method", METHODS)
def test_unconverged_beliefs_are_flagged_and_usable(method):
    random = np.random.default_rng(6)
    graph = random_graph(random, 8, random_edges(random, 8, 0.6), 0.4, (2, 4))
    result = infer(graph, method, tolerance=-1.0)
    assert not result.converged
    np.testing.assert_allclose(result.belief, truth(graph)[0], atol=0.15)


def test_extrapolation_converges_where_damping_does_not():
    damped = extrapolated = 0
    for seed in range(30):
        random = np.random.default_rng(seed)
        graph = random_graph(random, 6, random_edges(random, 6, 1), 3.0, (3, 4))
        damped += propagate(build_network(graph)[0], 1e-4, 40)[1]
        extrapolated += infer(graph, "lbp", 1e-4).converged
    assert damped < 25
    assert extrapolated == 30


def test_opposite_clashes_do_not_hide_each_other():
    # Node 0's belief never moves, yet node 1 must learn that node 2 pins it.
    own = [[0, 20], [0, 30], [0, 100]]
    graph = make_graph(own, {(0, 1): [[50, 0], [0, 0]], (0, 2): [[0, 0], [70, 0]]})
    np.testing.assert_allclose(infer(graph).belief, truth(graph)[0], atol=1e-6)


@pytest.mark.parametrize("max_cells", [2_000_000, 30, 0])
def test_exact_search_finds_the_minimum(monkeypatch, max_cells):
    monkeypatch.setattr(exact, "MAX_CELLS", max_cells)  # Small tables force branching.
    random = np.random.default_rng(7)
    for trial in range(40):
        edges = random_edges(random, 9, random.uniform(0.1, 1))
        graph = random_graph(random, 9, edges, clashes=0.3 * (trial % 2))
        found, proved = exact.exact_minimum(graph, graph.offsets[:-1], 60)
        states, energy = enumerate_all(graph)
        assert proved
        assert found.tolist() == states[energy.argmin()].tolist()


def test_exact_search_owns_up_when_out_of_time():
    random = np.random.default_rng(8)
    graph = random_graph(random, 60, random_edges(random, 60, 0.5), sizes=(4, 8))
    start = graph.offsets[:-1]
    found, proved = exact.exact_minimum(graph, start, 0.2)
    assert not proved
    assert node_energies(graph, found).sum() < node_energies(graph, start).sum()


def test_dead_ends_and_bounds_spare_the_minimum():
    random, removed = np.random.default_rng(9), 0
    for _ in range(30):
        graph = random_graph(random, 7, random_edges(random, 7, 0.4))
        (states, energy), keep = enumerate_all(graph), goldstein(graph)
        assert keep[states[energy.argmin()]].all()
        removed += (~keep).sum()
        tight, bound = tighten(graph)
        np.testing.assert_allclose(enumerate_all(tight)[1], energy, atol=1e-9)
        assert (bound[states].max(1) <= energy + 1e-9).all()
    assert removed > 60


def test_descent_ends_where_no_single_move_helps():
    random = np.random.default_rng(10)
    for _ in range(20):
        graph = random_graph(random, 7, random_edges(random, 7, 0.6))
        found, (states, energy) = descend(graph, graph.offsets[:-1]), enumerate_all(graph)
        near = (states != found).sum(1) <= 1
        assert node_energies(graph, found).sum() == pytest.approx(energy[near].min())


def test_samples_follow_the_boltzmann_distribution():
    random = np.random.default_rng(11)
    graph = random_graph(random, 4, [*TRIANGLE, (2, 3)], 1.0, (2, 4), clashes=0.25)
    uniform = 1 / np.diff(graph.offsets).repeat(np.diff(graph.offsets))
    samples, (states, energy) = draw(graph, uniform, 3000, seed=1), enumerate_all(graph)
    seen = (samples[:, None] == states).all(2).mean(0)
    np.testing.assert_allclose(seen, np.exp(-energy - logsumexp(-energy)), atol=0.025)
    assert np.array_equal(draw(graph, uniform, 20, seed=1), samples[:20])
    assert not np.array_equal(draw(graph, uniform, 20, seed=2), samples[:20])


def test_best_state_and_entropy():
    offsets, belief = np.array([0, 1, 3, 6]), np.array([1, 0.5, 0.5, 0, 0, 1])
    assert most_probable(offsets, belief).tolist() == [0, 1, 5]
    np.testing.assert_allclose(entropy(offsets, belief), [0, np.log(2), 0])
