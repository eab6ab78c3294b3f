"""Runs of different lengths stored end to end: run i is offsets[i]:offsets[i + 1]."""

import numpy as np
from numpy.typing import NDArray


def owners(offsets: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return the run that each entry lies in."""
    return np.repeat(np.arange(len(offsets) - 1), offsets[1:] - offsets[:-1])
