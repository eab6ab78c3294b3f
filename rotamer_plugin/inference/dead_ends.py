"""States that cannot be part of the lowest assignment, found by comparison or by a bound."""

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.inference.graph import EnergyGraph
from rotamer_plugin.inference.messages import Floats, Ints, Links, block_strides, links_of
from rotamer_plugin.inference.reduce import restrict
from rotamer_plugin.jit import kernel
from rotamer_plugin.ragged import owners

_BOUND_SWEEPS = 20


def goldstein(graph: EnergyGraph) -> NDArray[np.bool_]:
    """Return (m,) the states that survive dead-end elimination, run until it finds no more.

    A state goes if another of its node is at least as good whatever the neighbours do.
    """
    graph, keep = restrict(graph), np.ones(len(graph.self_energy), np.bool_)
    _eliminate(graph, links_of(graph), keep)
    return keep


def tighten(graph: EnergyGraph) -> tuple[EnergyGraph, Floats]:
    """Move energy between edges and nodes, by max-product linear programming (MPLP).

    Return a graph that gives every assignment the same energy and has no negative pair energy,
    and (m,) a lower bound on the assignments that use each state.
    """
    own, pair = graph.self_energy.copy(), graph.pair_energy.copy()
    _balance(graph.offsets, own, graph.edges, graph.pair_offsets, pair, np.empty(len(own)))
    lowest = np.minimum.reduceat(own, graph.offsets[:-1])
    bound = lowest.sum() + own - lowest[owners(graph.offsets)]
    return EnergyGraph(graph.offsets, own, graph.edges, graph.pair_offsets, pair), bound


@kernel
def _eliminate(graph: EnergyGraph, links: Links, keep: NDArray[np.bool_]) -> None:
    offsets, self_energy, edges, pair_offsets, pair_energy = graph
    first_end, ends, _ = links
    stale, again = np.ones(len(offsets) - 1, np.bool_), True
    while again:
        again = False
        for i in range(len(stale)):
            if not stale[i]:
                continue
            stale[i] = False
            first, size = offsets[i], offsets[i + 1] - offsets[i]
            for pair in range(size * size):
                r, rival = size - 1 - pair // size, pair % size
                if r == rival or not (keep[first + r] and keep[first + rival]):
                    continue
                margin = self_energy[first + r] - self_energy[first + rival]
                for position in range(first_end[i], first_end[i + 1]):
                    end = ends[position]
                    j, least = edges[end >> 1, 1 - (end & 1)], np.inf
                    step, other_step = block_strides(offsets, edges, end)
                    for s in range(offsets[j + 1] - offsets[j]):
                        if keep[offsets[j] + s]:
                            cell = pair_offsets[end >> 1] + s * other_step
                            gap = pair_energy[cell + r * step] - pair_energy[cell + rival * step]
                            least = min(least, gap)
                    margin += least
                if margin >= 0:
                    keep[first + r], again = False, True
                    for position in range(first_end[i], first_end[i + 1]):
                        stale[edges[ends[position] >> 1, 1 - (ends[position] & 1)]] = True


@kernel
def _balance(
    offsets: Ints, own: Floats, edges: Ints, pair_offsets: Ints, pair: Floats, least: Floats
) -> None:
    """Pour both nodes' energies into an edge, and give each back half of its best cases."""
    for _ in range(_BOUND_SWEEPS):
        for k in range(len(edges)):
            i, j = edges[k, 0], edges[k, 1]
            for node in (i, j):
                for r in range(offsets[node], offsets[node + 1]):
                    least[r] = np.inf
            cell = pair_offsets[k]
            for r in range(offsets[i], offsets[i + 1]):
                for s in range(offsets[j], offsets[j + 1]):
                    pair[cell] += own[r] + own[s]
                    least[r], least[s] = min(least[r], pair[cell]), min(least[s], pair[cell])
                    cell += 1
            cell = pair_offsets[k]
            for r in range(offsets[i], offsets[i + 1]):
                for s in range(offsets[j], offsets[j + 1]):
                    own[r], own[s] = least[r] / 2, least[s] / 2
                    pair[cell] -= own[r] + own[s]
                    cell += 1
