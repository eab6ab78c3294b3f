"""The region graph of generalised belief propagation: triangles above edges above nodes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.inference.messages import Floats, Ints
from rotamer_plugin.ragged import offsets_of


class RegionGraph(NamedTuple):
    """A region's counting number is 1 less the number of its parents.

    The regions that hold any one node form a tree, so every node and edge is counted once in all.

    triangles : (t, 3) The edges ij, ik and jk of nodes i < j < k. A triangle is their parent.
    first_side, sides : Edge k is triangles.flat[sides[first_side[k]:first_side[k + 1]]].
    is_parent : (2 e,) Whether the edge is a parent of the node at this end. Of the edges that
        triangles join about a node, only one is.
    """

    triangles: Ints
    first_side: Ints
    sides: Ints
    is_parent: NDArray[np.bool_]


def build_regions(nodes: int, edges: Ints, strength: Floats) -> RegionGraph:
    """Take every triangle, the most strongly coupled first, unless it closes a ring about a node.

    With rings, counting numbers grow with the density of the graph and messages seldom converge.
    """
    later: list[dict[int, int]] = [{} for _ in range(nodes)]
    for edge, (i, j) in enumerate(edges.tolist()):
        later[i][j] = edge
    found = [
        (ij, later[i][k], later[j][k])
        for ij, (i, j) in enumerate(edges.tolist())
        for k in sorted(later[i].keys() & later[j].keys())
    ]
    every = np.array(found, np.int64).reshape(-1, 3)
    leader = list(range(2 * len(edges)))

    def find(end: int) -> int:
        while leader[end] != end:
            leader[end] = leader[leader[end]]
            end = leader[end]
        return end

    chosen = []
    for ij, ik, jk in every[np.argsort(-strength[every].prod(axis=1), kind="stable")].tolist():
        corners = (2 * ij, 2 * ik), (2 * ij + 1, 2 * jk), (2 * ik + 1, 2 * jk + 1)
        if all(find(a) != find(b) for a, b in corners):
            chosen.append((ij, ik, jk))
            for a, b in corners:
                leader[find(b)] = find(a)
    triangles = np.array(chosen, np.int64).reshape(-1, 3)
    return RegionGraph(
        triangles,
        offsets_of(np.bincount(triangles.ravel(), minlength=len(edges))),
        np.argsort(triangles.ravel(), kind="stable"),
        np.arange(len(leader)) == leader,
    )
