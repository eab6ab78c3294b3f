"""Smaller graphs with the same energies."""

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.inference.graph import EnergyGraph
from rotamer_plugin.inference.messages import Floats, Ints
from rotamer_plugin.jit import kernel
from rotamer_plugin.ragged import offsets_of, ragged_range

# A block this close to a sum of a row term and a column term couples nothing.
_ADDITIVE = 1e-9


def restrict(graph: EnergyGraph, keep: NDArray[np.bool_] | None = None) -> EnergyGraph:
    """Keep the marked states, at least one of each node, and fold away edges that couple nothing.

    Those include all edges to a node of one state. Nodes keep their numbers.
    """
    states = np.arange(len(graph.self_energy)) if keep is None else np.flatnonzero(keep)
    offsets = np.searchsorted(states, graph.offsets)
    new = EnergyGraph(
        offsets,
        graph.self_energy[states],
        np.empty_like(graph.edges),
        np.zeros_like(graph.pair_offsets),
        np.empty(len(graph.pair_energy)),
    )
    count = _cut_blocks(graph, states, new)
    return new._replace(
        edges=new.edges[:count],
        pair_offsets=new.pair_offsets[: count + 1],
        pair_energy=new.pair_energy[: new.pair_offsets[count]],
    )


def subgraph(graph: EnergyGraph, nodes: Ints, edges: Ints) -> tuple[EnergyGraph, Ints]:
    """Return the graph of these rising nodes and these edges among them, and its old states."""
    sizes = graph.offsets[nodes + 1] - graph.offsets[nodes]
    cells = graph.pair_offsets[edges + 1] - graph.pair_offsets[edges]
    states = ragged_range(graph.offsets[nodes], sizes)
    part = EnergyGraph(
        offsets_of(sizes),
        graph.self_energy[states],
        np.searchsorted(nodes, graph.edges[edges]),
        offsets_of(cells),
        graph.pair_energy[ragged_range(graph.pair_offsets[edges], cells)],
    )
    return part, states


def pair_block(graph: EnergyGraph, edge: int) -> Floats:
    """Return a view of one edge's energies, of shape (states of i, states of j)."""
    i = graph.edges[edge, 0]
    block = graph.pair_energy[graph.pair_offsets[edge] : graph.pair_offsets[edge + 1]]
    return block.reshape(graph.offsets[i + 1] - graph.offsets[i], -1)


@kernel
def _cut_blocks(old: EnergyGraph, states: Ints, new: EnergyGraph) -> int:
    """Fill the edges of `new`, and return how many they are."""
    old_offsets, _, old_edges, old_pair_offsets, old_energy = old
    offsets, self_energy, edges, pair_offsets, energy = new
    count = 0
    for k in range(len(old_edges)):
        i, j = old_edges[k, 0], old_edges[k, 1]
        rows, columns = offsets[i + 1] - offsets[i], offsets[j + 1] - offsets[j]
        start, coupled = pair_offsets[count], False
        for r in range(rows):
            old_row = states[offsets[i] + r] - old_offsets[i]
            source = old_pair_offsets[k] + old_row * (old_offsets[j + 1] - old_offsets[j])
            row = start + r * columns
            for s in range(columns):
                energy[row + s] = old_energy[source + states[offsets[j] + s] - old_offsets[j]]
                coupling = (energy[row + s] - energy[row]) - (energy[start + s] - energy[start])
                coupled |= abs(coupling) > _ADDITIVE
        if coupled:
            edges[count, 0], edges[count, 1] = i, j
            count += 1
            pair_offsets[count] = start + rows * columns
        else:
            for r in range(rows):
                self_energy[offsets[i] + r] += energy[start + r * columns]
            for s in range(columns):
                self_energy[offsets[j] + s] += energy[start + s] - energy[start]
    return count
