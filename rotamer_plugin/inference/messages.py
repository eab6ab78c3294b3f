"""Sum-product message passing, which loopy, tree-reweighted and generalised BP all run on.

End h = 2 k + side of edge k lies at node edges[k, side], and holds the message into that node.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.inference.components import connected_edges
from rotamer_plugin.inference.graph import EnergyGraph
from rotamer_plugin.jit import inline, kernel

# A pair energy counts as at most this far above its block's lowest, so no message is ever 0.
ENERGY_CAP = 200.0
UNDAMPED_SWEEPS = 20
_DAMPED_SWEEPS = 20
_MEMORY = 10

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Links = tuple[Ints, Ints, Ints]  # A Network's `first_end`, `ends` and `slots`.


class Network(NamedTuple):
    """A graph's Boltzmann factors and messages. Edges to a node of one state are folded away.

    offsets, edges, pair_offsets : As in the graph.
    weight : (e,) Each edge's weight in tree-reweighted BP, otherwise 1.
    node_factor : (m,) exp(-energy), scaled to a largest of 1 in each node.
    pair_factor : exp(-energy / weight), scaled likewise in each block.
    first_end, ends : Node i has ends[first_end[i]:first_end[i + 1]].
    slots : (2 e + 1,) The message at end h is message[slots[h]:slots[h + 1]].
    powered : Each message to the power of its edge's weight.
    """

    offsets: Ints
    edges: Ints
    pair_offsets: Ints
    weight: Floats
    node_factor: Floats
    pair_factor: Floats
    first_end: Ints
    ends: Ints
    slots: Ints
    message: Floats
    powered: Floats


def links_of(graph: EnergyGraph) -> Links:
    first_end = np.zeros(len(graph.offsets) + 1, np.int64)
    ends = np.empty(2 * len(graph.edges), np.int64)
    slots = np.zeros(len(ends) + 1, np.int64)
    _link_ends(graph.offsets, graph.edges, first_end, ends, slots)
    return first_end[:-1], ends, slots


def build_network(graph: EnergyGraph, weight: Floats | None = None) -> tuple[Network, float]:
    """Return the network with uniform messages, and the energy taken out of its factors."""
    first_end, ends, slots = links_of(graph)
    message = np.ones(slots[-1])
    network = Network(
        graph.offsets,
        graph.edges,
        graph.pair_offsets,
        np.ones(len(graph.edges)) if weight is None else weight,
        graph.self_energy.copy(),
        np.empty(len(graph.pair_energy)),
        first_end,
        ends,
        slots,
        message,
        message if weight is None else message.copy(),
    )
    return network, _exponentiate(network, graph.pair_energy)


def propagate(network: Network, tolerance: float, max_sweeps: int) -> tuple[Floats, bool]:
    """Update the messages in place, and return the beliefs and whether they converged.

    Plain sweeps come first, then damped ones, then extrapolated ones. Beliefs that never converge
    are the mean over the damped sweeps.
    """
    belief, total, cavity, fresh = np.zeros((4, len(network.node_factor)))
    stale = np.ones(len(network.offsets) - 1, np.bool_)

    def sweep(count: int, damped: bool) -> bool:
        return _sweep(network, tolerance, count, damped, belief, total, cavity, fresh, stale)

    if sweep(UNDAMPED_SWEEPS, False):
        return belief, True
    before = network.message.copy()
    if sweep(_DAMPED_SWEEPS, True):
        return belief, True
    moving = np.flatnonzero(network.message != before)
    edge = (np.searchsorted(network.slots, moving, "right") - 1) // 2
    # Distant trouble spots have nothing to do with each other, so each is extrapolated alone.
    spots = connected_edges(len(stale), network.edges[edge])
    results: list[Floats] = []
    steps: list[Floats] = []
    for _ in range(UNDAMPED_SWEEPS + _DAMPED_SWEEPS, max_sweeps, 2):
        start = np.log(network.message[moving])
        if sweep(2, False):
            return belief, True
        results = [*results[-_MEMORY:], np.log(network.message[moving])]
        steps = [*steps[-_MEMORY:], results[-1] - start]
        for spot in spots:
            if steps[-1][spot].any():
                mixed = _extrapolate(*(np.array([x[spot] for x in xs]) for xs in (results, steps)))
                guess = network.message[moving[spot]] = np.exp(mixed.clip(-ENERGY_CAP, 0))
                network.powered[moving[spot]] = guess ** network.weight[edge[spot]]
                stale[network.edges[edge[spot]]] = True
    return total / _DAMPED_SWEEPS, False


def _extrapolate(results: Floats, steps: Floats) -> Floats:
    """Mix recent results so that the steps which led to them cancel (Anderson acceleration).

    This reaches the fixed points that frustrated loops circle for ever, however much damped.
    """
    turns = np.diff(steps, axis=0)
    gram = turns @ turns.T
    gram += np.eye(len(gram)) * (1e-8 * gram.trace() + 1e-30)
    return results[-1] - np.linalg.solve(gram, turns @ steps[-1]) @ np.diff(results, axis=0)


@kernel
def _link_ends(offsets: Ints, edges: Ints, first_end: Ints, ends: Ints, slots: Ints) -> None:
    for k in range(len(edges)):
        i, j = edges[k, 0], edges[k, 1]
        size_i, size_j = offsets[i + 1] - offsets[i], offsets[j + 1] - offsets[j]
        live = 1 if size_i > 1 and size_j > 1 else 0
        first_end[i + 2] += live
        first_end[j + 2] += live
        slots[2 * k + 1] = slots[2 * k] + live * size_i
        slots[2 * k + 2] = slots[2 * k + 1] + live * size_j
    for i in range(2, len(first_end)):
        first_end[i] += first_end[i - 1]
    for h in range(2 * len(edges)):
        if slots[h + 1] > slots[h]:
            i = edges[h >> 1, h & 1]
            ends[first_end[i + 1]] = h
            first_end[i + 1] += 1


@inline
def _boltzmann(
    energy: Floats, start: int, stop: int, scale: float, cap: float, out: Floats
) -> float:
    lowest = energy[start]
    for s in range(start, stop):
        lowest = min(lowest, energy[s])
    for s in range(start, stop):
        out[s] = np.exp(-min((energy[s] - lowest) * scale, cap))
    return lowest


@kernel
def _exponentiate(net: Network, pair_energy: Floats) -> float:
    """Fill the factors. `node_factor` comes holding the self energies."""
    offsets, node = net.offsets, net.node_factor
    removed = 0.0
    for k in range(len(net.edges)):
        start, stop = net.pair_offsets[k], net.pair_offsets[k + 1]
        if net.slots[2 * k + 1] > net.slots[2 * k]:
            scale = 1 / net.weight[k]
            removed += _boltzmann(pair_energy, start, stop, scale, ENERGY_CAP, net.pair_factor)
        else:
            i, j = net.edges[k, 0], net.edges[k, 1]
            first = offsets[i] if offsets[i + 1] - offsets[i] > 1 else offsets[j]
            for s in range(stop - start):
                node[first + s] += pair_energy[start + s]
    for i in range(len(offsets) - 1):
        removed += _boltzmann(node, offsets[i], offsets[i + 1], 1.0, 2 * ENERGY_CAP, node)
    return removed


@inline
def gather(net: Network, i: int, belief: Floats) -> tuple[float, int]:
    """Set node i's belief. Its normaliser is the first result times 1e-50 to the second."""
    first, size = net.offsets[i], net.offsets[i + 1] - net.offsets[i]
    total, rescaled = 0.0, 0
    for r in range(size):
        belief[first + r] = net.node_factor[first + r]
        total += belief[first + r]
    for position in range(net.first_end[i], net.first_end[i + 1]):
        slot = net.slots[net.ends[position]]
        total = 0.0
        for r in range(size):
            belief[first + r] *= net.powered[slot + r]
            total += belief[first + r]
        while 0 < total < 1e-50:
            for r in range(size):
                belief[first + r] *= 1e50
            total, rescaled = total * 1e50, rescaled + 1
    for r in range(size):
        belief[first + r] /= total
    return total, rescaled


@inline
def block_strides(offsets: Ints, edges: Ints, end: int) -> tuple[int, int]:
    """Return the steps through an edge's block for a state at this end, and at the other."""
    columns = offsets[edges[end >> 1, 1] + 1] - offsets[edges[end >> 1, 1]]
    return (1, columns) if end & 1 else (columns, 1)


@kernel
def _sweep(
    net: Network,
    tolerance: float,
    count: int,
    damped: bool,
    belief: Floats,
    total: Floats,
    cavity: Floats,
    fresh: Floats,
    stale: NDArray[np.bool_],
) -> bool:
    """Visit the nodes in turn. One speaks again only when a message to it has changed.

    The change is relative. Beliefs are no guide, as two opposite clashes can cancel in one.
    """
    offsets, slots, message, factor = net.offsets, net.slots, net.message, net.pair_factor
    nodes = len(offsets) - 1
    for sweep in range(count):
        quiet = True
        for visit in range(nodes):
            i = nodes - 1 - visit if sweep & 1 else visit
            if not stale[i]:
                continue
            stale[i] = False
            gather(net, i, belief)
            first, size = offsets[i], offsets[i + 1] - offsets[i]
            for position in range(net.first_end[i], net.first_end[i + 1]):
                end = net.ends[position]
                k, inward, outward = end >> 1, slots[end], slots[end ^ 1]
                other_size, weight = slots[(end ^ 1) + 1] - outward, net.weight[k]
                step, other_step = block_strides(offsets, net.edges, end)
                for r in range(size):
                    cavity[r] = belief[first + r] / message[inward + r]
                largest = 0.0
                for s in range(other_size):
                    cell, value = net.pair_offsets[k] + s * other_step, 0.0
                    for r in range(size):
                        value += cavity[r] * factor[cell + r * step]
                    fresh[s] = value
                    largest = max(largest, value)
                changed = False
                for s in range(other_size):
                    fresh[s] /= largest
                    changed |= abs(fresh[s] - message[outward + s]) > tolerance * fresh[s]
                if not changed:
                    continue
                for s in range(other_size):
                    value = np.sqrt(fresh[s] * message[outward + s]) if damped else fresh[s]
                    message[outward + s] = value
                    net.powered[outward + s] = value if weight == 1 else value**weight
                quiet, stale[i], stale[net.edges[k, 1 - (end & 1)]] = False, damped, True
        if quiet:
            return True
        if damped:
            for r in range(len(belief)):
                total[r] += belief[r]
    return False


@inline
def edge_belief(net: Network, edge: int, belief: Floats, out: Floats) -> float:
    """Write an edge's belief to the start of `out`, and return its normaliser."""
    first_i, first_j = net.offsets[net.edges[edge, 0]], net.offsets[net.edges[edge, 1]]
    slot_i, slot_j = net.slots[2 * edge], net.slots[2 * edge + 1]
    rows, columns, total = slot_j - slot_i, net.slots[2 * edge + 2] - slot_j, 0.0
    for r in range(rows):
        left, row = belief[first_i + r] / net.message[slot_i + r], r * columns
        for s in range(columns):
            right = belief[first_j + s] / net.message[slot_j + s]
            out[row + s] = left * net.pair_factor[net.pair_offsets[edge] + row + s] * right
            total += out[row + s]
    for cell in range(rows * columns):
        out[cell] /= total
    return total


@inline
def log_node_sums(net: Network, belief: Floats) -> float:
    """Set every node's belief, and return the sum of ln of their normalisers."""
    result = 0.0
    for i in range(len(net.offsets) - 1):
        total, rescaled = gather(net, i, belief)
        result += np.log(total) + rescaled * np.log(1e-50)
    return result


@kernel
def log_partition(net: Network) -> float:
    """Return the Bethe, or tree-reweighted, estimate of ln Z at a fixed point of the messages."""
    belief, joint = np.empty(len(net.node_factor)), np.empty(len(net.pair_factor))
    result = log_node_sums(net, belief)
    for k in range(len(net.edges)):
        if net.slots[2 * k + 1] > net.slots[2 * k]:
            result += net.weight[k] * np.log(edge_belief(net, k, belief, joint))
    return result
