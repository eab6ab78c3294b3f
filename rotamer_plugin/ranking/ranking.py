"""The result of `rank`. Its angles are in degrees."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.chemistry import CHI_COUNT, RESIDUE_TYPES
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.filenames import PathLike
from rotamer_plugin.inference.marginals import entropy
from rotamer_plugin.packing.ranked_file import ALL_MODELS, RankedResidue, write_ranked


@dataclass(frozen=True, eq=False)
class Ranking:
    """The m rotamers of n residues, end to end, the likeliest first. Ala and Gly are left out.

    Iterate for one `RankedResidue` each, or look one up: `ranking["A:42"]`.

    source, energy, inference : What was ranked, and how.
    converged : For each model, whether the inference did.
    model : (n,) Counts from 1. 0 stands for the average over models.
    label : (n,) Chain, number and insertion code, such as `A:82B`.
    types : (n,) Index into RESIDUE_TYPES.
    backbone : (n, 2) Phi and psi, NaN at a chain end.
    count : (n,) How many models are averaged.
    offsets : (n + 1,) Residue i owns rows offsets[i]:offsets[i + 1].
    wells : (m, 4) The library's r1 to r4.
    probability : (m,) The marginal. It sums to 1 over a residue.
    chi, sigma : (m, 4) 0 where unused. Sigma is 0 too for a chi that is held as it is.
    """

    source: str
    energy: str
    inference: str
    converged: tuple[bool, ...]
    model: NDArray[np.int64]
    label: NDArray[np.str_]
    types: NDArray[np.int64]
    backbone: NDArray[np.float64]
    count: NDArray[np.int64]
    offsets: NDArray[np.int64]
    wells: NDArray[np.int64]
    probability: NDArray[np.float64]
    chi: NDArray[np.float64]
    sigma: NDArray[np.float64]

    def __repr__(self) -> str:
        return f"<Ranking of {self.source}: {len(self)} residues, {len(self.wells)} rotamers>"

    def __len__(self) -> int:
        return len(self.types)

    def __iter__(self) -> Iterator[RankedResidue]:
        return map(self._residue, range(len(self)))

    def __getitem__(self, key: int | str | tuple[str, int]) -> RankedResidue:
        """Take a position, a label in the first model, or a label and a model."""
        if not isinstance(key, str | tuple):
            return self._residue(range(len(self))[key])
        label, model = (key, int(self.model[0])) if isinstance(key, str) else key
        found = np.flatnonzero((self.label == label) & np.isin(self.model, (model, ALL_MODELS)))
        if not len(found):
            raise KeyError(f"{self.source} has no ranked residue {label} in model {model}")
        return self._residue(found[0])

    @cached_property
    def entropy(self) -> NDArray[np.float64]:
        """(n,) In nats."""
        return entropy(self.offsets, self.probability)

    @property
    def confidence(self) -> NDArray[np.float64]:
        """(n,) The probability of the first rotamer."""
        return self.probability[self.offsets[:-1]]

    def _residue(self, i: int, top: int | None = None) -> RankedResidue:
        start, stop = self.offsets[i : i + 2].tolist()
        rows, used = slice(start, min(stop, start + (top or stop))), CHI_COUNT[self.types[i]]
        return RankedResidue(
            int(self.model[i]),
            str(self.label[i]),
            RESIDUE_TYPES[self.types[i]].name,
            float(self.backbone[i, 0]),
            float(self.backbone[i, 1]),
            int(self.count[i]),
            float(self.entropy[i]),
            self.wells[rows, :used],
            self.probability[rows],
            self.chi[rows, :used],
            self.sigma[rows, :used],
        )

    def write(self, path: PathLike, format: str | None = None, top: int | None = None) -> None:
        """Write each residue's `top` rotamers, by default all. "-" is standard output.

        format : "dunbrack", "csv" or "json". By default the extension's, or else "dunbrack".
        """
        if top is not None and top < 1:
            raise RotamerError(f"--top is {top}. Give 1 or more.")
        header = {
            "source": self.source,
            "energy": self.energy,
            "inference": self.inference,
            "converged": all(self.converged),
        }
        write_ranked(path, format, header, (self._residue(i, top) for i in range(len(self))))

    def plot(self, path: PathLike) -> None:
        """Draw confidence and entropy along the chain. The extension chooses the format."""
        from rotamer_plugin.plots.confidence import plot_confidence

        title = f"{os.path.basename(self.source)}, {self.energy} energy"
        plot_confidence(path, title, self.model, self.label, self.confidence, self.entropy)
