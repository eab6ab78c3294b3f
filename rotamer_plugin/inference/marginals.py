"""What every inference method returns, and the choice between the methods."""

from dataclasses import dataclass
from importlib import import_module

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.inference import METHODS
from rotamer_plugin.inference.graph import EnergyGraph
from rotamer_plugin.ragged import owners

TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False)
class Marginals:
    """belief : (m,) Sums to 1 over the states of each node, converged or not.
    converged : Whether the beliefs stopped changing.
    free_energy : The method's estimate of -ln Z, in kT.
    """

    belief: NDArray[np.float64]
    converged: bool
    free_energy: float


def infer(graph: EnergyGraph, method: str = "lbp", tolerance: float = TOLERANCE) -> Marginals:
    """Load one of METHODS, and run it until nothing changes by a share `tolerance`."""
    name = METHODS[method]
    return getattr(import_module(f"rotamer_plugin.inference.{name}"), name)(graph, tolerance)


def most_probable(offsets: NDArray[np.int64], belief: np.ndarray) -> NDArray[np.int64]:
    """Return (n,) the first state of highest belief in each node, as an index into all states."""
    is_best = belief == np.maximum.reduceat(belief, offsets[:-1])[owners(offsets)]
    best = np.flatnonzero(is_best)
    return best[np.searchsorted(best, offsets[:-1])]


def entropy(offsets: NDArray[np.int64], belief: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return (n,) each node's entropy in nats."""
    return np.abs(np.add.reduceat(belief * np.log(np.where(belief > 0, belief, 1)), offsets[:-1]))
