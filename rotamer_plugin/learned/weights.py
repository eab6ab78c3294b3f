"""The file of learned weights, which belong to one library."""

import os
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.archives import DATA, read_archive, write_archive
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.filenames import PathLike
from rotamer_plugin.files import stamp_of
from rotamer_plugin.learned.network import BIN_DEGREES
from rotamer_plugin.library import load_library
from rotamer_plugin.library.table import RotamerTable

KIND, VERSION = "weights", 1
_LAYOUT = 0xC26FD500  # Checksum of the names and shapes of this version's arrays.
SHIPPED = DATA / "weights.npz"


def log_odds(p: np.ndarray) -> np.ndarray:
    return np.log((p + 1e-4) / (1 - p + 1e-4))


@dataclass(frozen=True, eq=False)
class Weights:
    """arrays : The network's weights by name.
    table : The shipped library, as the network reads it.
    calibration : Slope and intercept from the mixture's log odds to those of being right.
    """

    arrays: Mapping[str, NDArray[np.float32]]
    table: RotamerTable
    calibration: tuple[float, float] = (1.0, 0.0)

    def confidence(self, mass: np.ndarray) -> NDArray[np.float64]:
        """Turn the mixture's mass near some chi into the probability that they are right."""
        slope, intercept = self.calibration
        return 1 / (1 + np.exp(-slope * log_odds(mass) - intercept))


def save_weights(path: PathLike, weights: Weights, settings: Mapping[str, Any]) -> None:
    """`settings` is a record of the training, kept in the header."""
    header = {
        "library": load_library().fingerprint,
        "calibration": weights.calibration,
        "training": settings,
    }
    arrays = {name: array.astype(np.float16) for name, array in weights.arrays.items()}
    write_archive(path, KIND, VERSION, header, arrays, compress=False)


def load_weights(path: PathLike | None = None) -> Weights:
    """Return the shipped weights, or those of a file made by `rotamer train`."""
    path = os.path.abspath(path or SHIPPED)
    return _read(path, stamp_of(path))


@lru_cache(maxsize=2)
def _read(path: str, _stamp: object) -> Weights:
    header, stored = read_archive(path, KIND, VERSION)
    library = load_library()
    if header.get("library") != library.fingerprint:
        raise RotamerError(
            f"{path}: was trained with another library than this release's. "
            "Train it again, or use --energy scwrl3."
        )
    arrays = {name: array.astype(np.float32, order="C") for name, array in stored.items()}
    # Kernels trust these shapes, so a file must have exactly those that training writes.
    layout = repr(sorted((name, array.shape) for name, array in arrays.items()))
    sound = path == str(SHIPPED) or all(np.isfinite(array).all() for array in arrays.values())
    if not sound or zlib.crc32(layout.encode()) != _LAYOUT or "calibration" not in header:
        raise RotamerError(f"{path}: is damaged. Train it again, or use the shipped weights.")
    return Weights(arrays, library.table(BIN_DEGREES), tuple(header["calibration"]))
