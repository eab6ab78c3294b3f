"""Our own library file: every step-down of a fit, rounded and delta-coded so that it deflates."""

import hashlib
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from rotamer_plugin.errors import RotamerError
from rotamer_plugin.files import read_archive, write_archive
from rotamer_plugin.library.grid import SIDE, normalised
from rotamer_plugin.library.kinds import CHI_NODES, KINDS, TYPES, Kind
from rotamer_plugin.library.maps import RotamerMaps
from rotamer_plugin.library.model import Library

_KIND, _VERSION = "rotamer library", 1
# The unit of each stored integer. All but the mean are logarithms.
_UNITS = {"probability": 0.01, "mean": 0.1, "sigma": 0.01, "chi_density": 0.025}
_FLOOR = 1e-9


def encode(maps: RotamerMaps) -> dict[str, np.ndarray]:
    """Return the arrays that stand for these maps in a file."""
    arrays = {"count": maps.count.astype("<i4")}
    for field, unit in _UNITS.items():
        if (values := getattr(maps, field)) is None:
            continue
        values = values - maps.kind.centres if field == "mean" else np.log(values + _FLOOR)
        codes = np.round(values / unit)
        for axis in (0, 1):
            codes = np.diff(codes, axis=axis, prepend=0)
        # The first cell is whole values. The rest are small, and often fit in a byte.
        codes = codes.reshape(SIDE * SIDE, *codes.shape[2:])
        arrays[f"{field}.first"] = codes[0].astype("<i2")
        arrays[field] = codes[1:].astype("i1" if np.abs(codes[1:]).max() < 128 else "<i2")
    return arrays


def _decode(kind: Kind, arrays: Mapping[str, np.ndarray], prefix: str) -> RotamerMaps:
    def field(name: str, *shape: int) -> np.ndarray:
        codes = np.concatenate([arrays[f"{prefix}{name}.first"][None], arrays[prefix + name]])
        codes = codes.reshape(SIDE, SIDE, *shape)
        for view in (codes, codes.swapaxes(0, 1)):
            for i in range(1, SIDE):  # Far faster than cumsum, which does not vectorise here.
                view[i] += view[i - 1]
        values = np.multiply(codes, _UNITS[name], dtype=np.float32)
        if name == "mean":
            return np.add(values, kind.centres.astype(np.float32), out=values)
        if not -40 < values.min() <= values.max() < 6:
            raise ValueError(f"{name} is out of range")
        return np.exp(values, out=values)

    rotamers, k = kind.wells.shape
    return RotamerMaps(
        kind,
        arrays[f"{prefix}count"].reshape(SIDE, SIDE).astype(np.int64),
        normalised(field("probability", rotamers)),
        field("mean", rotamers, k),
        field("sigma", rotamers, k),
        normalised(field("chi_density", rotamers, CHI_NODES)) if k < kind.residue.n_chi else None,
    )


def write_library(
    path: str | os.PathLike[str],
    levels: Mapping[float, Mapping[str, Mapping[str, np.ndarray]]],
    record: Mapping[str, Any],
) -> None:
    """Write levels[step-down][kind], each as `encode` gave it. The first level is the default."""
    arrays, fingerprints = {}, {}
    for level, kinds in levels.items():
        digest = hashlib.sha256()
        for name in sorted(kinds):
            for field, codes in kinds[name].items():
                arrays[f"{level:g}/{name}/{field}"] = codes
                digest.update(codes.tobytes())
        fingerprints[f"{level:g}"] = digest.hexdigest()[:12]
    write_archive(path, _KIND, _VERSION, {"fingerprints": fingerprints, "record": record}, arrays)


def stored_smoothings(path: str | os.PathLike[str]) -> list[str]:
    """Return the step-downs in a file, its default first."""
    header, _ = read_archive(path, _KIND, _VERSION, prefix="/")
    if not (isinstance(levels := header.get("fingerprints"), dict) and levels):
        raise RotamerError(f"{path}: holds no maps. Fit the library again.")
    return list(levels)


def read_library(path: str | os.PathLike[str], smoothing: float | None) -> Library:
    levels = stored_smoothings(path)
    level = levels[0] if smoothing is None else f"{smoothing:g}"
    if level not in levels:
        raise RotamerError(
            f"{path}: has no {level}% step-down. Give a smoothing of {', '.join(levels)}, "
            "or fit a library with this one."
        )
    header, arrays = read_archive(path, _KIND, _VERSION, prefix=f"{level}/")
    try:
        maps = {
            name: _decode(kind, arrays, f"{level}/{name}/")
            for name, kind in KINDS.items()
            if name in TYPES or f"{level}/{name}/count" in arrays
        }
        return Library(maps, header["fingerprints"][level], float(level), header["record"])
    except (KeyError, ValueError, TypeError) as error:
        raise RotamerError(f"{path}: its maps are damaged. Fit the library again.") from error
