"""Which points lie near which: a search by cells, linear in the number of points."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.jit import inline, kernel
from rotamer_plugin.simd import below, load, store

_LANES = 8
_SLICES = 4  # Cells per cutoff along z, where a column's cells lie end to end.
# For each 8-bit mask, the positions of its set bits, and how many there are.
_BITS = np.arange(256)[:, None] >> np.arange(_LANES) & 1
_SET_BITS = np.argsort(-_BITS, axis=1, kind="stable").astype(np.int32)
_BIT_COUNT = _BITS.sum(axis=1)


class Neighbours(NamedTuple):
    """Query q is near the points index[offsets[q]:offsets[q + 1]], in no particular order."""

    offsets: NDArray[np.int64]
    index: NDArray[np.int32]

    @property
    def query(self) -> NDArray[np.int64]:
        """The query of each entry of `index`."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))


@inline
def _column(x: float, y: float, shape: np.ndarray) -> int:
    """Return a column's first cell. Space wraps around, so that stray points cost no memory."""
    return ((int(x) & (shape[0] - 1)) * shape[1] + (int(y) & (shape[1] - 1))) * shape[2]


@kernel
def _sort_into_cells(
    points: np.ndarray, cutoff: float, low: np.ndarray, shape: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    cells = np.empty(len(points), np.int64)
    starts = np.zeros(shape[0] * shape[1] * shape[2] + 2, np.int64)
    for i in range(len(points)):
        x, y = (points[i, 0] - low[0]) / cutoff, (points[i, 1] - low[1]) / cutoff
        z = min((points[i, 2] - low[2]) * _SLICES / cutoff, shape[2] - 1.0)
        cells[i] = _column(x, y, shape) + int(z)
        starts[cells[i] + 2] += 1
    for cell in range(1, len(starts)):
        starts[cell] += starts[cell - 1]
    order = np.empty(len(points), np.int32)
    for i in range(len(points)):
        order[starts[cells[i] + 1]] = i
        starts[cells[i] + 1] += 1
    return starts, order


@kernel
def _scan(
    columns: np.ndarray,
    groups: np.ndarray,
    starts: np.ndarray,
    cutoff: float,
    low: np.ndarray,
    shape: np.ndarray,
    queries: np.ndarray,
    skip: np.ndarray,
    done: int,
    offsets: np.ndarray,
    found: np.ndarray,
) -> int:
    """Search from query `done` on, until `found` is full. Return how many queries are done."""
    count, stride = offsets[done], columns.shape[1]
    for q in range(done, len(queries)):
        qx, qy, qz = queries[q, 0], queries[q, 1], queries[q, 2]
        if abs(qx) + abs(qy) + abs(qz) < 1e15:  # Fastmath folds isfinite away.
            x, y = (qx - low[0]) / cutoff, (qy - low[1]) / cutoff
            z = (qz - low[2]) * _SLICES / cutoff
            bottom = int(min(max(z - _SLICES, 0.0), shape[2] - 1.0))
            top = int(min(max(z + _SLICES, 0.0), shape[2] - 1.0))
            first, last = skip[q, 0], skip[q, 1]
            for dx in range(-1, 2):
                for dy in range(-1, 2):
                    column = _column(math.floor(x) + dx, math.floor(y) + dy, shape)
                    at, stop = starts[column + bottom], starts[column + top + 1]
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
        n = len(points)
        columns = np.ascontiguousarray(points.T, np.float32)
        if not np.isfinite(columns).all():
            raise ValueError("points must be finite")
        low, high = (columns.min(1), columns.max(1)) if n else np.zeros((2, 3))
        self.cutoff, self._low = float(cutoff), low.astype(np.float64)
        extent = (high - self._low) / cutoff + 1
        wide = (1 << math.ceil(math.log2(min(max(side, 4), 256))) for side in extent[:2])
        self._shape = np.array([*wide, min(int(extent[2] * _SLICES), 512)])
        while self._shape.prod() > 64 * n + 8192:
            self._shape[self._shape[:2].argmax()] //= 2
        self._starts, self.order = _sort_into_cells(
            np.ascontiguousarray(points, np.float32), self.cutoff, self._low, self._shape
        )
        self._columns = np.zeros((3, n + _LANES), np.float32)
        self._columns[:, :n] = columns.take(self.order, axis=1)
        self._groups = np.zeros(n + _LANES, np.int32)
        if groups is not None:
            self._groups[:n] = groups.take(self.order)

    def search(self, queries: np.ndarray, skip: np.ndarray | None = None) -> Neighbours:
        """Find the points near (q, 3) queries, as positions in `order`. A NaN query has none.

        skip : (q, 2) Query q leaves out the groups from skip[q, 0] up to, but not, skip[q, 1].
        """
        queries = np.ascontiguousarray(queries, np.float32)
        skip = np.zeros((len(queries), 2)) if skip is None else skip
        search = (self._columns, self._groups, self._starts, self.cutoff, self._low, self._shape)
        request = (queries, np.ascontiguousarray(skip, np.int32))
        offsets = np.zeros(len(queries) + 1, np.int64)
        found, done = np.empty(96 * len(queries) + 1024, np.int32), 0
        while (done := _scan(*search, *request, done, offsets, found)) < len(queries):
            found = np.concatenate([found, np.empty_like(found)])
        return Neighbours(offsets, found[: offsets[-1]])


def neighbours(queries: np.ndarray, points: np.ndarray, cutoff: float) -> Neighbours:
    """Find the (n, 3) points within `cutoff` of each of the (q, 3) queries."""
    grid = Grid(points, cutoff)
    offsets, index = grid.search(queries)
    return Neighbours(offsets, grid.order.take(index))
