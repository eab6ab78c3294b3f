"""Whole assignments: their energy, descent to a local minimum, and Gibbs sampling.

An assignment is (n,) the state of each node, as an index into all states.
"""

import numpy as np

from rotamer_plugin.inference.graph import EnergyGraph
from rotamer_plugin.inference.messages import Floats, Ints, Links, block_strides, links_of
from rotamer_plugin.inference.reduce import restrict
from rotamer_plugin.jit import inline, kernel

GIBBS_SWEEPS = 20
# An option this many kT above the best is never drawn.
_NEGLIGIBLE = 30.0


def node_energies(graph: EnergyGraph, assignment: Ints) -> Floats:
    """Return (n,) each node's self energy and half of its pair energies. They sum to the total."""
    local, (i, j) = assignment - graph.offsets[:-1], graph.edges.T
    cells = graph.pair_offsets[:-1] + local[i] * np.diff(graph.offsets)[j] + local[j]
    halves = np.repeat(graph.pair_energy[cells] / 2, 2)
    return graph.self_energy[assignment] + np.bincount(graph.edges.ravel(), halves, len(local))


def descend(graph: EnergyGraph, assignment: Ints) -> Ints:
    """Return an assignment that no change of one node, or of two joined nodes, improves."""
    graph, assignment = restrict(graph), assignment.copy()
    links = links_of(graph)
    while _move_all(graph, links, np.empty(0), assignment):
        pass
    return assignment


def draw(graph: EnergyGraph, belief: Floats, count: int, seed: int) -> Ints:
    """Return (count, n) assignments from the Boltzmann distribution.

    Each ends a Gibbs chain of its own, which starts from the beliefs, so the first few are the
    same whatever `count` is. Joined nodes move together: two that block each other can swap.
    """
    graph, random = restrict(graph), np.random.default_rng(seed)
    links = links_of(graph)
    starts, nodes = graph.offsets[:-1], len(graph.offsets) - 1
    cumulative = np.cumsum(belief)
    samples = np.empty((count, nodes), np.int64)
    for assignment in samples:
        drawn = np.searchsorted(cumulative, np.arange(nodes) + random.random(nodes))
        assignment[:] = drawn.clip(starts, graph.offsets[1:] - 1)
        for _ in range(GIBBS_SWEEPS):
            uniform = random.random(nodes + len(graph.edges))
            _move_all(graph, links, uniform, assignment)
    return samples


@inline
def _choose(energy: Floats, size: int, current: int, uniform: Floats, move: int) -> int:
    """Draw an option by its Boltzmann weight. With no random numbers, take the lowest."""
    best = current
    for option in range(size):
        if energy[option] < energy[best] - 1e-9:
            best = option
    if len(uniform) == 0:
        return best
    lowest, total = energy[best], 0.0
    for option in range(size):
        if energy[option] < lowest + _NEGLIGIBLE:
            total += np.exp(lowest - energy[option])
        energy[option] = total
    for option in range(size):
        if energy[option] > uniform[move] * total:
            return option
    return best


@kernel
def _move_all(graph: EnergyGraph, links: Links, uniform: Floats, assignment: Ints) -> bool:
    """Move each node, then each joined pair. Return whether anything changed."""
    offsets, self_energy, edges, pair_offsets, pair_energy = graph
    first_end, ends, _ = links
    nodes, changed = len(assignment), False
    field, options = np.empty(len(self_energy)), np.empty(len(self_energy) + len(pair_energy))
    stale = np.ones(nodes, np.bool_)
    for move in range(nodes + len(edges)):
        k = move - nodes
        i, j = (move, move) if k < 0 else (edges[k, 0], edges[k, 1])
        for node in (i, j):
            if stale[node]:
                stale[node] = False
                first, size = offsets[node], offsets[node + 1] - offsets[node]
                for r in range(first, first + size):
                    field[r] = self_energy[r]
                for position in range(first_end[node], first_end[node + 1]):
                    end = ends[position]
                    other = edges[end >> 1, 1 - (end & 1)]
                    step, other_step = block_strides(offsets, edges, end)
                    cell = (
                        pair_offsets[end >> 1] + (assignment[other] - offsets[other]) * other_step
                    )
                    for r in range(size):
                        field[first + r] += pair_energy[cell + r * step]
        rows, columns = offsets[i + 1] - offsets[i], 1 if k < 0 else offsets[j + 1] - offsets[j]
        row, column = assignment[i] - offsets[i], 0 if k < 0 else assignment[j] - offsets[j]
        for r in range(rows):
            if k < 0:
                options[r] = field[offsets[i] + r]
                continue
            # Each field holds this edge at the other node's present state, which must come out.
            block = pair_offsets[k]
            left = field[offsets[i] + r] - pair_energy[block + r * columns + column]
            for s in range(columns):
                right = field[offsets[j] + s] - pair_energy[block + row * columns + s]
                options[r * columns + s] = left + right + pair_energy[block + r * columns + s]
        chosen = _choose(options, rows * columns, row * columns + column, uniform, move)
        if chosen != row * columns + column:
            changed = True
            assignment[j] = offsets[j] + chosen % columns
            assignment[i] = offsets[i] + chosen // columns
            for node in (i, j):
                for position in range(first_end[node], first_end[node + 1]):
                    stale[edges[ends[position] >> 1, 1 - (ends[position] & 1)]] = True
    return changed
