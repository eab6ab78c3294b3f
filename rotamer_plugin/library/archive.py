"""Our own library file: every step-down of a fit, rounded and delta-coded so that it deflates."""

import hashlib
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from rotamer_plugin.archives import read_archive, write_archive
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.filenames import PathLike
from rotamer_plugin.library.grid import SIDE, normalised
from rotamer_plugin.library.kinds import CHI_NODES, KINDS, TYPES, Kind
from rotamer_plugin.library.maps import RotamerMaps
from rotamer_plugin.library.model import Library

_KIND, _VERSION = "rotamer library", 1
# The unit of each stored integer. All but the mean are logarithms.
_UNITS = {"probability": 0.01, "mean": 0.1, "sigma": 0.01, "chi_density": 0.025}
_FLOOR = 1e-9


def _shapes(kind: Kind) -> dict[str, tuple[int, ...]]:
    rotamers, k = kind.wells.shape
    last = {"chi_density": (rotamers, CHI_NODES)} if kind.residue.non_rotameric else {}
    return {"probability": (rotamers,), "mean": (rotamers, k), "sigma": (rotamers, k), **last}


def encode(maps: RotamerMaps) -> np.ndarray:
    """Return the (36, 36, m) integers that stand for a kind's maps."""
    parts = []
    for field in _shapes(maps.kind):
        values = getattr(maps, field)
        values = values - maps.kind.centres if field == "mean" else np.log(values + _FLOOR)
        parts.append(np.round(values / _UNITS[field]).reshape(SIDE, SIDE, -1))
    return np.concatenate(parts, axis=2).astype(np.int16)


def _decode(kind: Kind, count: np.ndarray, codes: np.ndarray) -> tuple[RotamerMaps, np.ndarray]:
    """Return the maps that `codes` starts with, and the codes that are left."""
    fields = {}
    for field, shape in _shapes(kind).items():
        own, codes = np.split(codes, [math.prod(shape)], axis=2)
        values = np.multiply(own, _UNITS[field], dtype=np.float32).reshape(SIDE, SIDE, *shape)
        if field == "mean":
            values += kind.centres.astype(np.float32)
        elif -40 < values.min() <= values.max() < 6:
            np.exp(values, out=values)
        else:
            raise ValueError(f"{field} is out of range")
        fields[field] = values if field in ("mean", "sigma") else normalised(values)
    return RotamerMaps(kind, count.reshape(SIDE, SIDE).astype(np.int64), **fields), codes  # type: ignore[arg-type]


def write_library(
    path: PathLike,
    counts: Mapping[str, np.ndarray],
    levels: Mapping[float, Mapping[str, np.ndarray]],
    record: Mapping[str, Any],
) -> None:
    """Write levels[step-down][kind], each as `encode` gave it. The first level is the default."""
    names = sorted(counts)
    count = np.array([counts[name] for name in names], "<i4")
    arrays: dict[str, np.ndarray] = {}
    fingerprints = {}
    for level, kinds in levels.items():
        codes = np.concatenate([kinds[name] for name in names], axis=2).astype("<i2")
        digest = hashlib.sha256(codes.tobytes() + count.tobytes())
        fingerprints[f"{level:g}"] = digest.hexdigest()[:12]
        for axis in (0, 1):
            codes = np.diff(codes, axis=axis, prepend=np.int16(0))
        large = np.flatnonzero(np.abs(codes) > 127)
        arrays |= {
            f"{level:g}/count": count,
            f"{level:g}/differences": codes.astype("i1"),
            f"{level:g}/large": np.array([large, codes.flat[large]], "<i4"),
        }
    header = {"kinds": names, "fingerprints": fingerprints, "record": record}
    write_archive(path, _KIND, _VERSION, header, arrays)


def read_library(path: PathLike, smoothing: float | None) -> Library:
    header, _ = read_archive(path, _KIND, _VERSION, prefix="/")
    try:
        levels = list(header["fingerprints"])
        level = levels[0] if smoothing is None else f"{smoothing:g}"
        if level not in levels:
            raise RotamerError(
                f"{path}: has no {level}% step-down. Give a smoothing of {', '.join(levels)}, "
                "or fit a library with this one."
            )
        _, arrays = read_archive(path, _KIND, _VERSION, prefix=f"{level}/")
        codes = arrays[f"{level}/differences"].astype(np.int16).reshape(SIDE, SIDE, -1)
        np.put(codes, *arrays[f"{level}/large"])
        for view in (codes, codes.swapaxes(0, 1)):
            for i in range(1, SIDE):  # Far faster than cumsum, which does not vectorise here.
                view[i] += view[i - 1]
        maps = {}
        for name, count in zip(header["kinds"], arrays[f"{level}/count"], strict=True):
            maps[name], codes = _decode(KINDS[name], count, codes)
        if codes.size or not maps.keys() >= set(TYPES):
            raise ValueError("the maps do not match the kinds")
        return Library(maps, header["fingerprints"][level], float(level), header["record"])
    except RotamerError:
        raise
    except (LookupError, ValueError, TypeError) as error:
        raise RotamerError(f"{path}: its maps are damaged. Fit the library again.") from error
