"""Which points lie near which: a search by cells, linear in the number of points."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.jit import inline, kernel
from rotamer_plugin.ragged import owners
from rotamer_plugin.simd import below, load, store

_LANES = 8
_SLICES = 4  # Cells per cutoff along z, where a column's cells lie end to end.
# For each 8-bit mask, the positions of its set bits, and how many there are.
_BITS = np.arange(256)[:, None] >> np.arange(_LANES) & 1
_SET_BITS = np.argsort(-_BITS, axis=1, kind="stable").astype(np.int32)
_BIT_COUNT = _BITS.sum(axis=1)
_FAR = 1e15


class Neighbours(NamedTuple):
    """Query q is near the points index[offsets[q]:offsets[q + 1]], in no particular order."""

    offsets: NDArray[np.int64]
    index: NDArray[np.int32]  # type: ignore[assignment]  # It hides tuple's method.

    @property
    def query(self) -> NDArray[np.int64]:
        """The query of each entry of `index`."""
        return owners(self.offsets)

    @property
    def counts(self) -> NDArray[np.int64]:
        """How many points each query has."""
        return np.diff(self.offsets)


@inline
def _column(x: int, y: int, shape: np.ndarray) -> int:
    """Return a column's first cell. Space wraps around, so that stray points cost no memory."""
    return ((x & (shape[0] - 1)) * shape[1] + (y & (shape[1] - 1))) * shape[2]


@kernel
def _sort_into_cells(points: np.ndarray, groups: np.ndarray, cutoff: float) -> tuple:
    """Return the order, then the first arguments of `_scan`: the sorted coordinates (3, n + 8) and
    groups, where each cell starts, and the grid's corner and shape."""
    n, low, shape = len(points), np.zeros(3), np.empty(3, np.int64)
    for axis in range(3):
        least = most = points[0, axis] if n else np.float32(0)
        for i in range(n):
            if not abs(points[i, axis]) < _FAR:
                raise ValueError("points must be finite")
            least, most = min(least, points[i, axis]), max(most, points[i, axis])
        low[axis], shape[axis] = least, 4
        while shape[axis] < min(((most - least) / cutoff + 1) * (_SLICES if axis == 2 else 1), 512):
            shape[axis] *= 2
    while shape[0] * shape[1] * shape[2] > 64 * n + 8192:
        shape[0 if shape[0] > shape[1] else 1] //= 2
    cells = np.empty(n, np.int64)
    starts = np.zeros(shape[0] * shape[1] * shape[2] + 2, np.int32)
    for i in range(n):
        x, y = (points[i, 0] - low[0]) / cutoff, (points[i, 1] - low[1]) / cutoff
        z = min((points[i, 2] - low[2]) * _SLICES / cutoff, shape[2] - 1.0)
        cells[i] = _column(int(x), int(y), shape) + int(z)
        starts[cells[i] + 2] += 1
    running = 0
    for cell in range(len(starts)):
        running += starts[cell]
        starts[cell] = running
    order, sorted_groups = np.empty(n, np.int32), np.zeros(n + _LANES, np.int32)
    columns = np.zeros((3, n + _LANES), np.float32)
    for i in range(n):
        at = starts[cells[i] + 1]
        starts[cells[i] + 1], order[at], sorted_groups[at] = at + 1, i, groups[i]
        columns[0, at], columns[1, at], columns[2, at] = points[i, 0], points[i, 1], points[i, 2]
    return order, columns, sorted_groups, starts, low, shape


@kernel
def _scan(
    columns: np.ndarray,
    groups: np.ndarray,
    starts: np.ndarray,
    low: np.ndarray,
    shape: np.ndarray,
    cutoff: float,
    queries: np.ndarray,
    skip: np.ndarray,
    done: int,
    offsets: np.ndarray,
    found: np.ndarray,
) -> int:
    """Search from query `done` on, until `found` is full. Return how many queries are done."""
    count, stride, ceiling = offsets[done], columns.shape[1], shape[2] - 1.0
    for q in range(done, len(queries)):
        qx, qy, qz = queries[q, 0], queries[q, 1], queries[q, 2]
        if abs(qx) + abs(qy) + abs(qz) < _FAR:  # Fastmath folds isfinite away.
            x, y = math.floor((qx - low[0]) / cutoff), math.floor((qy - low[1]) / cutoff)
            z = (qz - low[2]) * _SLICES / cutoff
            bottom = int(min(max(z - _SLICES, 0.0), ceiling))
            top = int(min(max(z + _SLICES, 0.0), ceiling))
            first, last = skip[q, 0], skip[q, 1]
            for dx in range(-1, 2):
                for dy in range(-1, 2):
                    column = _column(x + dx, y + dy, shape)
                    at = np.int64(starts[np.uint64(column + bottom)])
                    stop = starts[np.uint64(column + top + 1)]
                    if count + stop - at + _LANES > len(found):
                        return q
                    while at < stop:
                        a = load(columns, at, _LANES) - qx
                        b = load(columns, stride + at, _LANES) - qy
                        c = load(columns, 2 * stride + at, _LANES) - qz
                        group = load(groups, at, _LANES)
                        mask = below(a * a + b * b + c * c, cutoff * cutoff)
                        mask &= below(group, first) | ~below(group, last)
                        mask &= (1 << min(stop - at, _LANES)) - 1
                        store(found, count, load(_SET_BITS, mask * _LANES, _LANES) + at)
                        count += _BIT_COUNT[np.uint64(mask)]
                        at += _LANES
        offsets[q + 1] = count
    return len(queries)


class Grid:
    """(n, 3) finite points, sorted into cells for searches within `cutoff`.

    `groups` gives each point a number by which a search can leave it out.
    `order` lists the points cell by cell.
    """

    def __init__(self, points: np.ndarray, cutoff: float, groups: np.ndarray | None = None) -> None:
        self.cutoff = float(cutoff)
        groups = np.zeros(len(points), np.int32) if groups is None else groups
        self.order, *self._cells = _sort_into_cells(
            np.ascontiguousarray(points, np.float32),
            np.ascontiguousarray(groups, np.int32),
            self.cutoff,
        )

    def search(self, queries: np.ndarray, skip: np.ndarray | None = None) -> Neighbours:
        """Find the points near (q, 3) queries, as positions in `order`. A NaN query has none.

        skip : (q, 2) Query q leaves out the groups from skip[q, 0] up to, but not, skip[q, 1].
        """
        queries = np.ascontiguousarray(queries, np.float32)
        skip = np.zeros((len(queries), 2), np.int32) if skip is None else skip
        search = (*self._cells, self.cutoff, queries, np.ascontiguousarray(skip, np.int32))
        offsets = np.zeros(len(queries) + 1, np.int64)
        found, done = np.empty(96 * len(queries) + 1024, np.int32), 0
        while (done := _scan(*search, done, offsets, found)) < len(queries):
            found = np.concatenate([found, np.empty_like(found)])
        return Neighbours(offsets, found[: offsets[-1]])


def neighbours(queries: np.ndarray, points: np.ndarray, cutoff: float) -> Neighbours:
    """Find the (n, 3) points within `cutoff` of each of the (q, 3) queries."""
    grid = Grid(points, cutoff)
    offsets, index = grid.search(queries)
    return Neighbours(offsets, grid.order.take(index))


def is_near(queries: np.ndarray, points: np.ndarray, cutoff: float) -> NDArray[np.bool_]:
    """Return (q,): whether any of the points is within `cutoff`."""
    return Grid(points, cutoff).search(queries).counts > 0


def nearest(queries: np.ndarray, points: np.ndarray, cutoff: float) -> NDArray[np.int64]:
    """Return for each query the closest point within `cutoff` but not on it, or -1."""
    found = np.full(len(queries), -1)
    if len(queries) and len(points):
        near = neighbours(queries, points, cutoff)
        query = near.query
        distance = np.linalg.norm(queries[query] - points[near.index], axis=1)
        order = np.argsort(-distance)
        order = order[distance[order] > 0.5]
        found[query[order]] = near.index[order]
    return found
