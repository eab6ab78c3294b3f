"""A pairwise Markov random field with ragged states."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class EnergyGraph(NamedTuple):
    """n nodes with m states in all, joined by e edges. Energies are finite and in units of kT.

    offsets : (n + 1,) Node i owns states offsets[i]:offsets[i + 1], at least one.
    self_energy : (m,)
    edges : (e, 2) Nodes i < j, each pair once.
    pair_offsets : (e + 1,) Edge k owns pair_energy[pair_offsets[k]:pair_offsets[k + 1]].
    pair_energy : Row-major blocks, each of shape (states of i, states of j).
    """

    offsets: NDArray[np.int64]
    self_energy: NDArray[np.float64]
    edges: NDArray[np.int64]
    pair_offsets: NDArray[np.int64]
    pair_energy: NDArray[np.float64]
