"""Runs of different lengths stored end to end: run i is offsets[i]:offsets[i + 1]."""

import numpy as np
from numpy.typing import NDArray


def owners(offsets: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return the run that each entry lies in."""
    return np.repeat(np.arange(len(offsets) - 1), offsets[1:] - offsets[:-1])


def ragged_range(starts: NDArray[np.int64], sizes: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return the ranges of these starts and sizes, end to end."""
    return np.repeat(starts - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())


def offsets_of(sizes: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
