"""The lowest assignment of a graph of small tree width, by dynamic programming."""

import heapq
import math

import numpy as np

from rotamer_plugin.inference.graph import EnergyGraph
from rotamer_plugin.inference.messages import Floats, Ints
from rotamer_plugin.inference.reduce import pair_block

Bag = tuple[int, list[int]]


def decompose(graph: EnergyGraph, max_cells: int) -> list[Bag] | None:
    """Return a tree decomposition, as each node in its turn with the neighbours it then has.

    The node with the smallest table goes first. None if the tables need over `max_cells` in all.
    """
    sizes = np.diff(graph.offsets).tolist()
    neighbours: dict[int, set[int]] = {node: set() for node in range(len(sizes))}
    for i, j in graph.edges.tolist():
        neighbours[i].add(j)
        neighbours[j].add(i)

    def cells(node: int) -> int:
        return sizes[node] * math.prod(sizes[other] for other in neighbours[node])

    queue, bags = sorted((cells(node), node) for node in neighbours), []
    while queue:
        size, node = heapq.heappop(queue)
        if node not in neighbours or size != cells(node):
            continue
        max_cells -= size
        if max_cells < 0:
            return None
        around = neighbours.pop(node)
        bags.append((node, sorted(around)))
        for other in around:
            neighbours[other] = (neighbours[other] | around) - {node, other}
            heapq.heappush(queue, (cells(other), other))
    return bags


def eliminate(graph: EnergyGraph, bags: list[Bag]) -> Ints:
    """Minimise over each node in its turn, then read the best states off in reverse."""
    sizes = np.diff(graph.offsets).tolist()
    turn = {node: position for position, (node, _) in enumerate(bags)}
    # A table waits for the first of its nodes to go. Its axes are in the order of the nodes.
    waiting: list[list[tuple[list[int], Floats]]] = [
        [([node], own)] for node, own in enumerate(np.split(graph.self_energy, graph.offsets[1:-1]))
    ]
    for edge, pair in enumerate(graph.edges.tolist()):
        waiting[min(pair, key=turn.__getitem__)].append((pair, pair_block(graph, edge)))
    choices = []
    for node, around in bags:
        axes = sorted([node, *around])
        table = np.zeros([sizes[axis] for axis in axes])
        for scope, part in waiting[node]:
            table += part.reshape([sizes[axis] if axis in scope else 1 for axis in axes])
        choices.append(table.argmin(axes.index(node)))
        if around:
            waiting[min(around, key=turn.__getitem__)].append((around, table.min(axes.index(node))))
    local = np.zeros(len(sizes), np.int64)
    for (node, around), choice in zip(reversed(bags), reversed(choices), strict=True):
        local[node] = choice[tuple(local[around])]
    return graph.offsets[:-1] + local
