"""Generalised belief propagation: sum-product messages between the regions of a region graph."""

import numpy as np

from rotamer_plugin.inference.graph import EnergyGraph
from rotamer_plugin.inference.loopy_bp import MAX_SWEEPS
from rotamer_plugin.inference.marginals import Marginals
from rotamer_plugin.inference.messages import (
    UNDAMPED_SWEEPS,
    Floats,
    Ints,
    Network,
    block_strides,
    build_network,
    edge_belief,
    gather,
    log_node_sums,
    log_partition,
    propagate,
)
from rotamer_plugin.inference.reduce import restrict
from rotamer_plugin.inference.regions import RegionGraph, build_regions
from rotamer_plugin.jit import inline, kernel
from rotamer_plugin.ragged import offsets_of

MAX_REGION_SWEEPS = 200
_FLOOR = 1e-90  # Of messages, so that three can be multiplied or divided by.


def generalised_bp(graph: EnergyGraph, tolerance: float) -> Marginals:
    """Loopy BP shows which triangles matter, and its result stands if theirs do not converge."""
    graph = restrict(graph)
    net, removed = build_network(graph)
    start, _ = propagate(net, tolerance, MAX_SWEEPS)
    fallback = Marginals(start, False, removed - log_partition(net))
    scratch = np.empty((3, np.diff(graph.pair_offsets).max(initial=1)))
    strength = np.empty(len(graph.edges))
    _couplings(net, start, scratch[0], strength)
    regions = build_regions(len(graph.offsets) - 1, graph.edges, strength)

    net.message.fill(1)
    slots = offsets_of(np.diff(graph.pair_offsets)[regions.triangles].ravel())
    downward, joint, belief = np.ones(slots[-1]), np.ones(len(graph.pair_energy)), start.copy()
    for sweep in range(MAX_REGION_SWEEPS):
        change, log_z = _sweep(net, regions, slots, downward, joint, belief, scratch, sweep)
        if change <= tolerance and sweep:
            return Marginals(belief, True, removed - log_z)
    return fallback


@kernel
def _couplings(net: Network, belief: Floats, joint: Floats, strength: Floats) -> None:
    """Measure how far each edge's belief is from the product of its nodes' beliefs."""
    for edge in range(len(strength)):
        edge_belief(net, edge, belief, joint)
        i, j, cell = net.edges[edge, 0], net.edges[edge, 1], 0
        strength[edge] = 0.0
        for r in range(net.offsets[i], net.offsets[i + 1]):
            for s in range(net.offsets[j], net.offsets[j + 1]):
                strength[edge] += abs(joint[cell] - belief[r] * belief[s])
                cell += 1


@inline
def _size(net: Network, end: int) -> int:
    return net.slots[end + 1] - net.slots[end]


@inline
def _upward(net: Network, end: int, joint: Floats, downward: Floats, out: Floats) -> None:
    """Write an edge's message to the triangle that sent `downward`. Rows are states at `end`."""
    step, other_step = block_strides(net.offsets, net.edges, end)
    start, columns = net.pair_offsets[end >> 1], _size(net, end ^ 1)
    for r in range(_size(net, end)):
        for z in range(columns):
            cell = r * step + z * other_step
            out[r * columns + z] = max(joint[start + cell] / downward[cell], 1e-140)


@inline
def _replace(message: Floats, fresh: Floats, damped: bool) -> tuple[float, float]:
    """Store a message, scaled to a largest of 1. Return its relative change, and the scale."""
    largest, change = 0.0, 0.0
    for cell in range(len(message)):
        largest = max(largest, fresh[cell])
    for cell in range(len(message)):
        value = max(fresh[cell] / largest, _FLOOR)
        change = max(change, abs(message[cell] / value - 1))
        message[cell] = np.sqrt(value * message[cell]) if damped else value
    return change, largest


@inline
def _absorb(joint: Floats, factor: Floats) -> float:
    """Multiply a belief by a factor and normalise it. Return ln of the normaliser."""
    total = 0.0
    for cell in range(len(joint)):
        joint[cell] *= factor[cell]
        total += joint[cell]
    for cell in range(len(joint)):
        joint[cell] /= total
    return np.log(total)


@kernel
def _sweep(
    net: Network,
    regions: RegionGraph,
    slots: Ints,
    downward: Floats,
    joint: Floats,
    belief: Floats,
    scratch: Floats,
    sweep: int,
) -> tuple[float, float]:
    """Let each edge hear its triangles and tell its nodes. Return the largest change, and ln Z.

    slots, downward : The message of each triangle to each of its sides.
    joint : The belief of each edge, laid out like the pair energies.
    """
    left, right, fresh = scratch[0], scratch[1], scratch[2]
    change, log_z, damped = 0.0, 0.0, sweep >= UNDAMPED_SWEEPS
    for visit in range(len(net.edges)):
        k = len(net.edges) - 1 - visit if sweep & 1 else visit
        rows, columns, start = _size(net, 2 * k), _size(net, 2 * k + 1), net.pair_offsets[k]
        own = joint[start : start + rows * columns]
        for cell in range(len(own)):
            own[cell] = net.pair_factor[start + cell]
        for position in range(regions.first_side[k], regions.first_side[k + 1]):
            t, side = divmod(regions.sides[position], 3)
            # The other two sides run from this edge's first and second node to the apex.
            a, b = 1 if side == 0 else 0, 1 if side == 2 else 2
            end_a = 2 * regions.triangles[t, a] + (1 if side == 2 else 0)
            end_b = 2 * regions.triangles[t, b] + (0 if side == 0 else 1)
            _upward(net, end_a, joint, downward[slots[3 * t + a] :], left)
            _upward(net, end_b, joint, downward[slots[3 * t + b] :], right)
            apex = _size(net, end_a ^ 1)
            for r in range(rows):
                for s in range(columns):
                    row, column, value = left[r * apex :], right[s * apex :], 0.0
                    for z in range(apex):
                        value += row[z] * column[z]
                    fresh[r * columns + s] = value
            message = downward[slots[3 * t + side] : slots[3 * t + side + 1]]
            moved, scale = _replace(message, fresh, damped)
            # At a fixed point, each side's scale is the triangle's share of Z.
            change, log_z = max(change, moved), log_z + _absorb(own, message) + np.log(scale) / 3
        for end in range(2 * k, 2 * k + 2):
            if regions.is_parent[end]:
                node, cavity = net.edges[k, end & 1], scratch[end & 1]
                gather(net, node, belief)
                for r in range(_size(net, end)):
                    share = belief[net.offsets[node] + r] / net.message[net.slots[end] + r]
                    cavity[r] = max(share, _FLOOR)
                for r in range(rows):
                    for s in range(columns):
                        fresh[r * columns + s] = cavity[s if end & 1 else r]
                log_z += _absorb(own, fresh)
        for end in range(2 * k, 2 * k + 2):
            if regions.is_parent[end]:
                step, other_step = block_strides(net.offsets, net.edges, end)
                for r in range(_size(net, end)):
                    value = 0.0
                    for s in range(_size(net, end ^ 1)):
                        value += own[r * step + s * other_step]
                    fresh[r] = value / scratch[end & 1, r]
                message = net.message[net.slots[end] : net.slots[end + 1]]
                change = max(change, _replace(message, fresh, damped)[0])
    return change, log_z + log_node_sums(net, belief)
