"""Reading the text of the Dunbrack 2002 and 2010 libraries."""

import gzip
import hashlib
import io
import lzma
import os
import warnings
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from rotamer_plugin.errors import RotamerError
from rotamer_plugin.filenames import PathLike
from rotamer_plugin.geometry import wrap
from rotamer_plugin.library.bins import BIN_DEGREES, density_of_bins
from rotamer_plugin.library.grid import AXIS, CELLS, SIDE, STEP, normalised
from rotamer_plugin.library.kinds import KINDS, TYPES, Kind
from rotamer_plugin.library.maps import Bins, RotamerMaps
from rotamer_plugin.library.model import Library

MAX_TEXT_BYTES = 1 << 28  # Three times the 2010 library.
_PRINTS_AS_ZERO = 1e-7  # Stands for 0.000000.
_ROW = np.dtype(
    [
        ("name", "S4"),
        ("backbone", "f4", 2),
        ("count", "f4"),
        ("wells", "i2", 4),
        ("probability", "f8"),
        ("mean", "f4", 4),
        ("sigma", "f4", 4),
    ]
)
_OPENERS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"\xfd7": lzma.open}


def _parse(lines: Any) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):  # Of an empty file, which the caller refuses.
        return np.loadtxt(lines, _ROW, ndmin=1)


def _first_bad_line(lines: list[str]) -> int:
    low, high = 0, len(lines)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            _parse(lines[low:middle])
            low = middle
        except ValueError:
            high = middle
    return low


def _read_rows(path: Path) -> np.ndarray:
    try:
        with path.open("rb") as raw:
            opener = _OPENERS.get(raw.peek(2)[:2])
            data = (opener(raw) if opener else raw).read(MAX_TEXT_BYTES + 1)
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise RotamerError(
            f"{path}: cannot be read ({cause}). Check the library's path."
        ) from error
    if len(data) > MAX_TEXT_BYTES:
        raise RotamerError(f"{path}: is over 256 MB of text, too much for a rotamer library.")
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", errors="replace")
    try:
        return _parse(text)
    except ValueError as error:
        text.seek(0)
        lines = text.readlines()
        bad = _first_bad_line(lines)
        raise RotamerError(
            f"{path}: line {bad + 1} ({lines[bad].strip()[:30]!r}) is not the 17 columns of a "
            "Dunbrack library. Give Dunbrack 2002 or 2010 text, or a file of `rotamer fit`."
        ) from error


def _arrange(kind: Kind, rows: np.ndarray) -> RotamerMaps:
    """Raises ValueError with what is wrong with the rows."""
    rotamers, k = kind.wells.shape
    if not all(np.isfinite(rows[field]).all() for field in _ROW.names[1:]):  # type: ignore[index]
        raise ValueError("has a value that is not a number")
    if (rows["backbone"] % STEP).any() or (np.abs(rows["backbone"]) > 180).any():
        raise ValueError("is not on the 10-degree grid from -180 to 180")
    rows = rows[(rows["backbone"] < 180).all(1)]
    cell = ((rows["backbone"] + 180) // STEP).astype(np.int64) @ (SIDE, 1)
    wells = rows["wells"][:, :k].astype(np.int64) - 1
    if kind.residue.name == "PRO":
        wells[:, 1] = 0
    part = rows["wells"][:, k] - 1 if kind.residue.non_rotameric else np.zeros(len(rows), np.int16)
    if ((wells < 0) | (wells >= kind.shape)).any() or ((part < 0) | (part >= 36)).any():
        raise ValueError("has a rotamer number out of range")
    if (rows["probability"] < 0).any() or (rows["sigma"] < 0).any() or (rows["count"] < 0).any():
        raise ValueError("has a negative count, probability or width")
    total = np.bincount(cell, rows["probability"], CELLS)
    if (wrong := np.flatnonzero(np.abs(total - 1) > 0.02)).size:
        phi, psi = AXIS[list(divmod(wrong[0], SIDE))]
        raise ValueError(f"sums to {total[wrong[0]]:.3f} at phi {phi:g}, psi {psi:g}")

    rotamer = np.ravel_multi_index(tuple(wells.T), kind.shape)
    shape = (CELLS, rotamers, int(part.max()) + 1)
    if np.bincount(np.ravel_multi_index((cell, rotamer, part), shape)).max() > 1:
        raise ValueError("lists a rotamer twice in one cell")

    def spread(values: np.ndarray, absent: float) -> np.ndarray:
        out = np.full(shape + values.shape[1:], absent, np.float64)
        out[cell, rotamer, part] = values
        return out.reshape(SIDE, SIDE, *out.shape[1:])

    joint = spread(rows["probability"], 0)
    share = normalised(joint + _PRINTS_AS_ZERO / shape[2])
    # The 2002 library has other rotameric means in each bin of the last chi, so they are pooled.
    offset = spread(wrap(rows["mean"][:, :k] - kind.centres[rotamer], 360), 0)
    mean = (share[..., None] * offset).sum(3)
    variance = spread(rows["sigma"][:, :k], 15) ** 2 + (offset - mean[:, :, :, None]) ** 2
    density = listed = None
    if kind.residue.non_rotameric:
        bins = Bins(share, spread(rows["mean"][:, k], 0), spread(rows["sigma"][:, k], 15))
        density = density_of_bins(kind, bins._replace(sigma=np.maximum(bins.sigma, 3)))
        listed = bins if shape[2] * BIN_DEGREES == kind.period else None
    count = np.zeros(CELLS, np.int64)
    count[cell] = rows["count"]
    return RotamerMaps(
        kind,
        count.reshape(SIDE, SIDE),
        normalised(np.maximum(joint.sum(3), _PRINTS_AS_ZERO)).astype(np.float32),
        (mean + kind.centres).astype(np.float32),
        np.sqrt((share[..., None] * variance).sum(3)).clip(min=0.1).astype(np.float32),
        density,
        listed,
    )


def read_dunbrack(path: PathLike) -> Library:
    """Read one file, or a folder's `*.rotamers.lib` files."""
    files = sorted(Path(path).glob("*.rotamers.lib*")) if os.path.isdir(path) else [Path(path)]
    whole = [file for file in files if file.name.startswith("ALL.")]  # Repeats the others.
    rows = np.concatenate([np.empty(0, _ROW), *map(_read_rows, whole[:1] or files)])
    listed, name_of_row = np.unique(rows["name"].copy().view("u4"), return_inverse=True)
    names = np.array([name.decode("latin-1").upper() for name in listed.view("S4")], str)
    if missing := sorted(set(TYPES) - set(names)):
        lacks = "holds no rotamers" if len(missing) == len(TYPES) else f"lacks {' '.join(missing)}"
        raise RotamerError(f"{path}: {lacks}. Give the whole library, as one file or a folder.")
    maps, digest = {}, hashlib.sha256()
    for name in sorted(KINDS.keys() & set(names)):
        try:
            maps[name] = found = _arrange(KINDS[name], rows[(names == name)[name_of_row]])
        except ValueError as error:
            raise RotamerError(f"{path}: {name} {error}. Use a whole, unedited library.") from error
        for values in (found.probability, found.mean, found.sigma, found.chi_density):
            digest.update(b"" if values is None else values.tobytes())
    return Library(maps, digest.hexdigest()[:12])
