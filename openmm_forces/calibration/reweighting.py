"""Pooling runs that were sampled under different biases (MBAR; Shirts & Chodera 2008)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax


def unbiased_weights(biases: NDArray, counts: Sequence[int]) -> NDArray[np.float64]:
    """Return (n,) weights, summing to 1, that make the pooled samples those of no bias.

    biases : (runs, n) Each run's bias in kT, at the samples of all runs.
    counts : How many samples each run gave.
    """
    factors = softmax(-biases, axis=1)
    weights = np.ones(biases.shape[1])
    for _ in range(200):
        weights = 1 / ((counts / (factors @ weights)) @ factors)
    return weights / weights.sum()
