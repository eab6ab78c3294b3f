"""Tree-reweighted belief propagation. At convergence its free energy is a lower bound."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import minimum_spanning_tree

from rotamer_plugin.inference.graph import EnergyGraph
from rotamer_plugin.inference.marginals import Marginals
from rotamer_plugin.inference.messages import Floats, Ints, build_network, log_partition, propagate
from rotamer_plugin.inference.reduce import restrict

MAX_SWEEPS = 600
MIN_FORESTS = 24


def tree_reweighted_bp(graph: EnergyGraph, tolerance: float) -> Marginals:
    graph = restrict(graph)
    network, removed = build_network(graph, forest_weights(len(graph.offsets) - 1, graph.edges))
    belief, converged = propagate(network, tolerance, MAX_SWEEPS)
    return Marginals(belief, converged, removed - log_partition(network))


def forest_weights(nodes: int, edges: Ints) -> Floats:
    """Return (e,) the share of a set of spanning forests that each edge lies in.

    Each forest takes the edges least used so far, which evens the shares and soon covers all.
    """
    uses, forests = np.zeros(len(edges)), 0
    pairs = tuple(edges.T.astype(np.int32))
    while len(edges) and (forests < MIN_FORESTS or not uses.all()):
        order = np.argsort(uses, kind="stable")
        rank = np.argsort(order) + 1.0  # As lengths, ranks also say which edge was taken.
        forest = minimum_spanning_tree(coo_array((rank, pairs), shape=(nodes, nodes)))
        uses[order[forest.data.astype(np.int64) - 1]] += 1
        forests += 1
    return uses / max(forests, 1)
