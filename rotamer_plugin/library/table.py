"""The library as discrete rotamers on a grid, which is what packing reads."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.chemistry import RESIDUE_TYPES
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.library.bins import fixed_bins
from rotamer_plugin.library.grid import CELLS, SIDE
from rotamer_plugin.library.maps import RotamerMaps
from rotamer_plugin.ragged import offsets_of


@dataclass(frozen=True, eq=False)
class RotamerTable:
    """R rotamers of all types. Cell (a, b) is at phi = -180 + 10 a and psi = -180 + 10 b degrees.

    A row is the same rotamer in every cell, so cells can be interpolated.

    offsets : (21,) Type t of RESIDUE_TYPES owns rows offsets[t]:offsets[t + 1]; Ala and Gly none.
    wells : (R, 4) Dunbrack's r1 to r4, from 1, the last chi varying fastest. 0 where unused.
    probability : (36, 36, R) Sums to 1 over the rows of a type.
    mean, sigma : (36, 36, R, 4) Radians, 0 where unused. Pro has two chi. A mean stays on one
        branch in all the cells of its row (170 beside 190, never -170).
    backbone_density : (20, 36, 36) Each type's share of residues by cell, summing to 1. It weighs
        the cells where a chain end leaves phi or psi undefined.
    """

    offsets: NDArray[np.int64]
    wells: NDArray[np.int64]
    probability: NDArray[np.float32]
    mean: NDArray[np.float32]
    sigma: NDArray[np.float32]
    backbone_density: NDArray[np.float32]


def build_table(library: Mapping[str, RotamerMaps], bin_degrees: int) -> RotamerTable:
    if bin_degrees < 10 or 180 % bin_degrees:
        raise RotamerError(f"Bins of {bin_degrees} degrees must divide 180, and be 10 or more.")
    present = {t: library[r.name] for t, r in enumerate(RESIDUE_TYPES) if r.n_chi}
    bins, sizes = np.ones(20, np.int64), np.zeros(20, np.int64)
    for t, maps in present.items():
        if maps.chi_density is not None:
            bins[t] = maps.kind.period // bin_degrees
        sizes[t] = len(maps.kind.wells) * bins[t]
    offsets = offsets_of(sizes)
    table = RotamerTable(
        offsets,
        np.zeros((offsets[-1], 4), np.int64),
        np.zeros((SIDE, SIDE, offsets[-1]), np.float32),
        np.zeros((SIDE, SIDE, offsets[-1], 4), np.float32),
        np.zeros((SIDE, SIDE, offsets[-1], 4), np.float32),
        np.full((20, SIDE, SIDE), 1 / CELLS, np.float32),
    )
    radian = np.float32(np.pi / 180)
    for t, maps in present.items():
        rows, k = slice(offsets[t], offsets[t + 1]), maps.kind.n_rotameric
        table.backbone_density[t] = maps.backbone_density
        table.wells[rows, :k] = maps.kind.wells.repeat(bins[t], 0)
        probability = maps.probability[..., None]
        for out, values in ((table.mean, maps.mean), (table.sigma, maps.sigma)):
            if k == 4:
                np.multiply(values, radian, out=out[:, :, rows])
            else:  # Numpy is slow along an axis this short.
                for chi in range(k):
                    out[:, :, rows, chi] = (values[..., chi] * radian).repeat(bins[t], 2)
        if maps.chi_density is not None:
            last = fixed_bins(maps.kind, maps.chi_density, bin_degrees)
            probability = probability * last.share
            table.wells[rows, k] = np.arange(sizes[t]) % bins[t] + 1
            table.mean[:, :, rows, k] = last.mean.reshape(SIDE, SIDE, -1) * radian
            table.sigma[:, :, rows, k] = last.sigma.reshape(SIDE, SIDE, -1) * radian
        table.probability[:, :, rows] = probability.reshape(SIDE, SIDE, -1)
    return table
