"""Loopy belief propagation."""

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.inference.graph import EnergyGraph
from rotamer_plugin.inference.marginals import TOLERANCE, Marginals
from rotamer_plugin.inference.messages import build_network, log_partition, propagate

MAX_SWEEPS = 400


def loopy_bp(graph: EnergyGraph, tolerance: float) -> Marginals:
    network, removed = build_network(graph)
    belief, converged = propagate(network, tolerance, MAX_SWEEPS)
    return Marginals(belief, converged, removed - log_partition(network))


def loopy_beliefs(graph: EnergyGraph) -> tuple[NDArray[np.float64], bool]:
    """Return (m,) beliefs and whether they converged: all that packing needs."""
    return propagate(build_network(graph)[0], TOLERANCE, MAX_SWEEPS)
