"""The populations that a correction aims at, by phi and psi.

The shipped ones are those of coil residues. Statistics of whole proteins also hold the packing
inside helices and sheets, which a simulation supplies for itself.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import map_coordinates

from openmm_forces.calibration.states import CALIBRATED
from openmm_forces.residues import library_name
from rotamer_plugin.archives import DATA, read_archive, write_archive
from rotamer_plugin.filenames import PathLike
from rotamer_plugin.library import Library
from rotamer_plugin.library.bins import BIN_DEGREES, fixed_bins
from rotamer_plugin.library.grid import SIDE, normalised

_SHIPPED = DATA / "correction-target.npz"
_KIND, _VERSION = "correction target", 1
_UNIT = 0.1  # Of a stored -ln P.
_FLOOR = 0.003  # The share spread over all states, which bounds the correction.


@dataclass(frozen=True, eq=False)
class Target:
    """probability : (36, 36, states), the states ordered as by `state_of`.

    backbone_density : (36, 36)
    """

    probability: NDArray
    backbone_density: NDArray

    def at(self, backbone: NDArray) -> NDArray[np.float64]:
        """Return (n, states) at (n, 2) phi and psi in radians."""
        grid = (backbone.T + np.pi) * SIDE / (2 * np.pi)
        by_state = np.moveaxis(self.probability, 2, 0)
        return np.stack([map_coordinates(p, grid, float, 1, "grid-wrap") for p in by_state], 1)


def targets_of(library: Library) -> dict[str, Target]:
    targets = {}
    for variant in CALIBRATED:
        maps = library[library_name(variant)]
        share = maps.probability[..., None]
        if maps.chi_density is not None:
            share = share * fixed_bins(maps.kind, maps.chi_density, BIN_DEGREES).share
        share = share.reshape(SIDE, SIDE, -1)
        targets[variant] = Target(
            normalised(share + _FLOOR / share.shape[2]), maps.backbone_density
        )
    return targets


def write_targets(library: Library, path: PathLike = _SHIPPED) -> None:
    """Store the populations of a library, coarsely enough to ship."""
    arrays = {
        f"{variant}/{field}": np.round(-np.log(values) / _UNIT).clip(0, 255).astype(np.uint8)
        for variant, target in targets_of(library).items()
        for field, values in vars(target).items()
    }
    write_archive(path, _KIND, _VERSION, {"library": library.fingerprint}, arrays)


def shipped_targets() -> dict[str, Target]:
    arrays = read_archive(_SHIPPED, _KIND, _VERSION)[1]
    values = {name: np.exp(-_UNIT * codes) for name, codes in arrays.items()}
    return {
        name: Target(normalised(values[f"{name}/probability"]), values[f"{name}/backbone_density"])
        for name in CALIBRATED
    }
