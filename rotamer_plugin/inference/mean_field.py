"""Mean field: the best product of independent beliefs. Its free energy is an upper bound."""

import numpy as np

from rotamer_plugin.inference.graph import EnergyGraph
from rotamer_plugin.inference.marginals import Marginals, entropy
from rotamer_plugin.inference.messages import Floats, Links, block_strides, links_of
from rotamer_plugin.inference.reduce import restrict
from rotamer_plugin.jit import kernel
from rotamer_plugin.ragged import owners

MAX_SWEEPS = 500
# Cooling keeps the first sweep from freezing each node into a poor state.
_TEMPERATURES = (8.0, 5.6, 4.0, 2.8, 2.0, 1.4, *[1.0] * MAX_SWEEPS)


def mean_field(graph: EnergyGraph, tolerance: float) -> Marginals:
    graph = restrict(graph)
    offsets, own = graph.offsets, graph.self_energy
    belief = np.exp(np.minimum.reduceat(own, offsets[:-1])[owners(offsets)] - own)
    belief /= np.add.reduceat(belief, offsets[:-1])[owners(offsets)]
    links = links_of(graph)
    field, converged = np.empty_like(own), False
    for temperature in _TEMPERATURES:
        change = _update(graph, links, temperature, belief, field, True)
        if converged := temperature == 1 and change <= tolerance:
            break
    _update(graph, links, 1.0, belief, field, False)
    mean_energy = belief @ (own + field) / 2  # The field holds each pair at both of its ends.
    return Marginals(belief, converged, float(mean_energy - entropy(offsets, belief).sum()))


@kernel
def _update(
    graph: EnergyGraph,
    links: Links,
    temperature: float,
    belief: Floats,
    field: Floats,
    move: bool,
) -> float:
    """Set each node's mean field, and its belief if `move`. Return the largest change."""
    offsets, self_energy, edges, pair_offsets, pair_energy = graph
    first_end, ends, _ = links
    change = 0.0
    for i in range(len(offsets) - 1):
        first, last = offsets[i], offsets[i + 1]
        for r in range(first, last):
            field[r] = self_energy[r]
        for position in range(first_end[i], first_end[i + 1]):
            end = ends[position]
            j = edges[end >> 1, 1 - (end & 1)]
            step, other_step = block_strides(offsets, edges, end)
            for s in range(offsets[j + 1] - offsets[j]):
                share, cell = belief[offsets[j] + s], pair_offsets[end >> 1] + s * other_step
                if share > 1e-15:
                    for r in range(last - first):
                        field[first + r] += share * pair_energy[cell + r * step]
        if not move:
            continue
        lowest, total = field[first], 0.0
        for r in range(first, last):
            lowest = min(lowest, field[r])
        for r in range(first, last):
            field[r] = np.exp((lowest - field[r]) / temperature)
            total += field[r]
        for r in range(first, last):
            change = max(change, abs(field[r] / total - belief[r]))
            belief[r] = field[r] / total
    return change
