"""The connected parts of a graph."""

import numpy as np
from numpy.typing import NDArray


def connected_edges(nodes: int, edges: NDArray[np.int64]) -> list[NDArray[np.int64]]:
    """Split (e, 2) edges into groups that share no node. Each is a rising list of rows."""
    root, ends = np.arange(nodes), edges
    while len(apart := ends[ends[:, 0] != ends[:, 1]]):
        np.minimum.at(root, apart.max(axis=1), apart.min(axis=1))
        while (root[root] != root).any():
            root = root[root]
        ends = root[edges]
    order = np.argsort(ends[:, 0], kind="stable")
    return np.split(order, np.flatnonzero(np.diff(ends[order, 0])) + 1) if len(edges) else []
