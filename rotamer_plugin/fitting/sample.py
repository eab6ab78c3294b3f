"""The side chains of one kind that a fit learns from."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from rotamer_plugin.geometry import wrap
from rotamer_plugin.library.grid import SIDE
from rotamer_plugin.library.kinds import CHI_NODES, Kind


def sparse_rows(columns: np.ndarray, weights: np.ndarray, width: int) -> csr_array:
    """Return the (n, width) matrix with (n, m) weights in (n, m) columns."""
    starts = np.arange(len(columns) + 1) * columns.shape[1]
    entries = weights.ravel().astype(np.float32), columns.ravel(), starts
    return csr_array(entries, (len(columns), width))


@dataclass(frozen=True, eq=False)
class Sample:
    """n side chains. Angles are finite, in degrees.

    backbone : (n, 2) Phi and psi.
    chi : (n, the kind's number of chi)
    fold : (n,) The part of the cross-validation in which each is held out.
    """

    kind: Kind
    backbone: NDArray[np.float64]
    chi: NDArray[np.float64]
    fold: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.fold)

    def __getitem__(self, rows: np.ndarray) -> "Sample":
        return Sample(self.kind, self.backbone[rows], self.chi[rows], self.fold[rows])

    @cached_property
    def rotamer(self) -> NDArray[np.int64]:
        return self.kind.rotamer_of(self.chi)

    @cached_property
    def offset(self) -> NDArray[np.float64]:
        """(n, k) The rotameric chi, measured on the circle from their wells' centres."""
        return wrap(self.chi[:, : self.kind.n_rotameric] - self.kind.centres[self.rotamer], 360)

    @cached_property
    def read_chi(self) -> csr_array:
        """(n, 36) Reads a density at each non-rotameric chi, linearly between its nodes."""
        position = (self.chi[:, -1:] - self.kind.chi_nodes[0]) * CHI_NODES / self.kind.period
        below = np.floor(position)
        nodes = (below.astype(np.int64) + np.arange(2)) % CHI_NODES
        return sparse_rows(nodes, np.abs(position - below - (1, 0)), CHI_NODES)

    def chi_loss(self, shares: np.ndarray) -> float:
        """Return the total -ln rho, per degree, given (n, 36) shares of the non-rotameric chi."""
        own = self.read_chi.multiply(shares).sum(1).astype(np.float64)
        return -np.log(own * CHI_NODES / self.kind.period + 1e-9).sum()

    @property
    def count(self) -> NDArray[np.int64]:
        """(36, 36) How many lie nearest each cell."""
        cell = (np.floor((self.backbone + 180) * SIDE / 360 + 0.5).astype(int) % SIDE) @ (SIDE, 1)
        return np.bincount(cell, minlength=SIDE * SIDE).reshape(SIDE, SIDE)

    def splits(self) -> Iterator[tuple["Sample", "Sample"]]:
        """Yield each fold's training part and held-out part."""
        for fold in np.unique(self.fold):
            held = self.fold == fold
            if not held.all():
                yield self[~held], self[held]
