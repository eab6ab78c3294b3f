"""The discrete states of a side chain, whose populations a correction sets."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from openmm_forces.residues import library_name
from rotamer_plugin.geometry import wrap
from rotamer_plugin.library.bins import BIN_DEGREES, fixed_centres
from rotamer_plugin.library.kinds import KINDS, TYPES

# Each variant that is calibrated, and the residue that is built for it. A disulfide needs two.
CALIBRATED = {
    {"CYS": "CYH", "PRO": "TPR"}.get(name, name): name
    for name in sorted({*TYPES, "HID", "HIE"} - {"HIS"})
}

_HARMONIC_SIZES = (0.45, 0.35, 0.25, 0.18)  # Expected sizes, beside the constant's 1.


def harmonics(angles: NDArray) -> NDArray[np.float64]:
    """Return (n, 9) Fourier terms, scaled so that a ridge penalty prefers smooth sums."""
    terms = [np.ones_like(angles)]
    for order, size in enumerate(_HARMONIC_SIZES, 1):
        terms += [size * np.cos(order * angles), size * np.sin(order * angles)]
    return np.stack(terms, -1)


@dataclass(frozen=True)
class Axis:
    """The states of one chi: its wells, or for `sharpness` 0, bins of 30 degrees."""

    degrees: tuple[float, ...]
    sharpness: float = 0.0
    period: float = 2 * np.pi

    @property
    def centres(self) -> NDArray[np.float64]:
        return np.radians(self.degrees)

    def nearest(self, chi: NDArray) -> NDArray[np.int64]:
        return np.abs(wrap(chi[:, None] - self.centres, self.period)).argmin(1)

    def features(self, chi: NDArray) -> NDArray[np.float64]:
        """Return (n, features). They are level across a well, and so leave its shape alone."""
        if not self.sharpness:
            return harmonics(chi * 2 * np.pi / self.period)
        share = softmax(self.sharpness * np.cos(chi[:, None] - self.centres), axis=1)
        return np.column_stack([np.ones_like(chi), 0.6 * (share - share.mean(1, keepdims=True))])


def axes_of(variant: str) -> list[Axis]:
    kind = KINDS[library_name(variant)]
    if kind.residue.name == "PRO":
        return [Axis((90, -90), 6.0)]
    axes = [Axis((60, 180, -60), 4.0)] * kind.n_rotameric
    if kind.residue.non_rotameric:
        axes.append(Axis(tuple(fixed_centres(kind, BIN_DEGREES)), period=np.radians(kind.period)))
    return axes


def state_of(axes: list[Axis], samples: NDArray) -> NDArray[np.int64]:
    """Return (n,) flat state numbers of (n, 2 + chi) phi, psi and chi."""
    wells = [axis.nearest(chi) for axis, chi in zip(axes, samples.T[2:], strict=True)]
    return np.ravel_multi_index(wells, [len(axis.degrees) for axis in axes])
