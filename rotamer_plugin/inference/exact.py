"""The assignment of lowest energy, with proof.

Dead-end elimination shrinks the graph until it falls apart. A narrow part is solved by tree
decomposition, and a wide one by branch and bound, with the same steps in each branch.
"""

import time
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.inference.components import connected_edges
from rotamer_plugin.inference.dead_ends import goldstein, tighten
from rotamer_plugin.inference.elimination import decompose, eliminate
from rotamer_plugin.inference.graph import EnergyGraph
from rotamer_plugin.inference.marginals import most_probable
from rotamer_plugin.inference.messages import Ints
from rotamer_plugin.inference.moves import descend, node_energies
from rotamer_plugin.inference.reduce import restrict, subgraph
from rotamer_plugin.ragged import owners

Flags = NDArray[np.bool_]

MAX_CELLS = 2_000_000
# An assignment must be lower than the best by this many kT to count as better.
GAP = 1e-7
# Python's stack holds this many branchings, one inside another.
_MAX_DEPTH = 200


def exact_minimum(graph: EnergyGraph, start: Ints, time_limit: float) -> tuple[Ints, bool]:
    """Return the lowest assignment found in `time_limit` seconds, and whether none is lower.

    It is never worse than `start`.
    """
    _compile()
    search, start = _Search(time.monotonic() + time_limit), descend(graph, start)
    found = search.lowest(graph, _flags(graph, start), np.inf, 0)
    return _lower(graph, descend(graph, found), start), search.proved


def _compile() -> None:
    """Run each kernel once, so that the first search does not spend its time compiling."""
    edge = np.array([[0, 1]])
    graph = EnergyGraph(np.array([0, 2, 4]), np.zeros(4), edge, np.array([0, 4]), np.eye(2).ravel())
    descend(tighten(graph)[0], np.array([0, 2]))
    goldstein(graph)


def _energy(graph: EnergyGraph, assignment: Ints) -> float:
    return float(node_energies(graph, assignment).sum())


def _lower(graph: EnergyGraph, first: Ints, second: Ints) -> Ints:
    return second if _energy(graph, second) < _energy(graph, first) - GAP else first


def _flags(graph: EnergyGraph, assignment: Ints) -> Flags:
    return np.bincount(assignment, minlength=len(graph.self_energy)) > 0


def _parts(graph: EnergyGraph) -> Iterator[tuple[Ints, EnergyGraph, Ints]]:
    """Yield the nodes, graph and old states of each connected part with an edge, smallest first."""
    for edges in sorted(connected_edges(len(graph.offsets) - 1, graph.edges), key=len):
        nodes = np.unique(graph.edges[edges])
        yield nodes, *subgraph(graph, nodes, edges)


class _Search:
    def __init__(self, deadline: float) -> None:
        self.deadline, self.proved = deadline, True

    def _must_stop(self, depth: int) -> bool:
        if stop := depth > _MAX_DEPTH or time.monotonic() > self.deadline:
            self.proved = False
        return stop

    def lowest(self, graph: EnergyGraph, hint: Flags, target: float, depth: int) -> Ints:
        """Return the lowest assignment if that is below `target`, and otherwise any.

        hint : (m,) The states of a good assignment, as far as they are left.
        """
        keep = goldstein(graph)
        graph, hint = restrict(graph, keep), hint[keep]
        best = most_probable(graph.offsets, -graph.self_energy)
        parts = list(_parts(graph))
        for part in parts:
            nodes, smaller, states = part
            if self._must_stop(depth):
                found = most_probable(smaller.offsets, hint[states])
            elif bags := decompose(smaller, MAX_CELLS):
                found = eliminate(smaller, bags)
            else:
                # Only for the last part is it known how much of the target the others use up.
                others = np.delete(node_energies(graph, best), nodes).sum()
                share = target - others if part is parts[-1] else np.inf
                found = self._branch(smaller, hint[states], share, depth)
            best[nodes] = states[found]
        return np.flatnonzero(keep)[best]

    def _branch(self, graph: EnergyGraph, hint: Flags, target: float, depth: int) -> Ints:
        graph, bound = tighten(graph)
        starts = (most_probable(graph.offsets, score) for score in (hint, -bound))
        best = _lower(graph, *(descend(graph, start) for start in starts))
        alive = bound < min(target, _energy(graph, best)) - GAP
        choices = [alive]
        if alive.mean() > 0.9:  # The bound alone makes too little headway.
            node = np.bincount(graph.edges.ravel()).argmax()
            taken = np.arange(len(bound)) == best[node]
            elsewhere = owners(graph.offsets) != node
            choices = [elsewhere | taken, ~taken]
        for choice in choices:
            target = min(target, _energy(graph, best))
            keep = choice & (bound < target - GAP)
            if np.logical_or.reduceat(keep, graph.offsets[:-1]).all():
                hint = _flags(graph, best)[keep]
                found = self.lowest(restrict(graph, keep), hint, target, depth + 1)
                best = _lower(graph, best, np.flatnonzero(keep)[found])
        return best
