"""Writing a library in the formats that other programs read."""

import gzip
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rotamer_plugin import __version__
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.filenames import PathLike
from rotamer_plugin.files import atomic_output, protect
from rotamer_plugin.geometry import wrap
from rotamer_plugin.library.bins import BIN_DEGREES, dunbrack_bins, modal_bins
from rotamer_plugin.library.grid import CELLS, SIDE, normalised
from rotamer_plugin.library.kinds import TYPES, Kind
from rotamer_plugin.library.load import LibrarySource, load_library
from rotamer_plugin.library.maps import Bins, RotamerMaps
from rotamer_plugin.library.model import Library

FORMATS = ("dunbrack", "densities", "faspr", "independent")
FASPR_NAME = "dun2010bbdep.bin"
# The published library never saw these, and its readers count on their absence.
_OMITTED = {
    "ARG": (1131, 1133, 1311, 1313, 2313, 3113),
    "LYS": (1131, 1133, 1311, 1313, 2313, 1132, 1312, 2131),
}
_ROW = "    %2d %2d %2d %2d  %8.6f  %6.1f  %6.1f  %6.1f  %6.1f    %6.1f  %6.1f  %6.1f  %6.1f"
_TITLES = (
    "    r1 r2 r3 r4 Probabil  chi1Val chi2Val chi3Val chi4Val   chi1Sig chi2Sig chi3Sig chi4Sig"
)
_CELL_TITLES = "T  Phi  Psi  Count"
_FASPR_RECORD = np.dtype([("probability", "f4"), ("angles", "i2", 8)])


class _Shape(NamedTuple):
    """A kind at c places: (c, R) probabilities, (c, R, k) means and widths, (c, R, B) bins."""

    probability: np.ndarray
    mean: np.ndarray
    sigma: np.ndarray
    bins: Bins | None


def _on_grid(maps: RotamerMaps) -> _Shape:
    def flat(values: np.ndarray) -> np.ndarray:
        return values.reshape(CELLS, *values.shape[2:])

    bins = None if maps.chi_density is None else Bins(*map(flat, dunbrack_bins(maps)))
    return _Shape(flat(maps.probability), flat(maps.mean), flat(maps.sigma), bins)


def _independent(maps: RotamerMaps) -> _Shape:
    anywhere = [np.nan], [np.nan]
    shares = maps.chi_shares(*anywhere)
    bins = None if maps.chi_density is None else modal_bins(maps.kind, shares)[0]
    return _Shape(
        maps.probabilities(*anywhere), maps.means(*anywhere), maps.widths(*anywhere), bins
    )


def _six_places(shares: np.ndarray) -> np.ndarray:
    """Round so that the last axis still sums to 1. The largest share takes up the difference."""
    shares = normalised(shares.astype(np.float64)).round(6)
    largest = shares.argmax(-1)[..., None]
    rest = shares.sum(-1, keepdims=True) - np.take_along_axis(shares, largest, -1)
    np.put_along_axis(shares, largest, 1 - rest, -1)
    return shares


def _by_falling(rows: np.ndarray, column: int) -> np.ndarray:
    order = np.argsort(-rows[:, :, column], axis=1, kind="stable")
    return np.take_along_axis(rows, order[:, :, None], 1)


def _rows(kind: Kind, shape: _Shape) -> np.ndarray:
    """Return (c, rows, 13): r1 to r4, the probability, four means and four widths."""
    k, count = kind.n_rotameric, shape.bins.share.shape[-1] if shape.bins else 1
    rows = np.zeros((*shape.probability.shape, count, 13))
    wells, mean, sigma = rows[..., :4], rows[..., 5:9], rows[..., 9:]
    wells[..., :k], rows[..., 4] = kind.wells[:, None], shape.probability[..., None]
    mean[..., :k], sigma[..., :k] = shape.mean[:, :, None], shape.sigma[:, :, None]
    if shape.bins:
        rows[..., 4] *= shape.bins.share
        wells[..., k] = np.arange(count) + 1
        mean[..., k], sigma[..., k] = shape.bins.mean, shape.bins.sigma
    if kind.residue.name == "PRO":
        # Around a five-membered ring, a torsion's two neighbours sum to 2 cos(144) times it.
        wells[..., 2], sigma[..., 2] = 1, sigma[..., 0]
        mean[..., 2] = 2 * np.cos(0.8 * np.pi) * mean[..., 1] - mean[..., 0]
    rows = rows.reshape(len(rows), -1, 13)
    rows = rows[:, ~np.isin(rows[0, :, :4] @ (1000, 100, 10, 1), _OMITTED.get(kind.name, ()))]
    rows[..., 4] = _six_places(rows[..., 4])
    rows[..., 5:9] = wrap(rows[..., 5:9].round(1), 360).round(1) + 0.0  # Never -0.0.
    return _by_falling(rows, 4)


def _header(library: Library, *lines: str) -> Iterator[str]:
    smoothing = "" if library.smoothing is None else f", {library.smoothing:g}% step-down"
    for line in (f"Written by rotamer {__version__} from library {library.fingerprint}{smoothing}",
                 *lines, ""):  # fmt: skip
        yield f"# {line}"


def _cells(maps: RotamerMaps, rows: np.ndarray, layout: str) -> Iterator[str]:
    """Yield the 37 x 37 cells of (1296, rows, columns) numbers. +180 repeats -180."""
    tails = [[layout % tuple(row) for row in cell.tolist()] for cell in rows]
    for a in range(SIDE + 1):
        for b in range(SIDE + 1):
            count = min(maps.count[a % SIDE, b % SIDE], 99999)
            start = f"{maps.kind.name:>3}  {10 * a - 180:4d} {10 * b - 180:4d} {count:5d}"
            yield start + f"\r\n{start}".join(tails[a % SIDE * SIDE + b % SIDE])


def _text(lines: Iterator[str]) -> bytes:
    return ("\r\n".join(lines) + "\r\n").encode()


def _dunbrack(library: Library, maps: RotamerMaps) -> Iterator[str]:
    about = f"{maps.kind.name}, fitted to {maps.count.sum()} residues"
    yield from _header(library, about, "", _CELL_TITLES + _TITLES)
    yield from _cells(maps, _rows(maps.kind, _on_grid(maps)), _ROW)


def _densities(library: Library, maps: RotamerMaps) -> Iterator[str]:
    assert maps.chi_density is not None
    kind, k = maps.kind, maps.kind.n_rotameric
    titles = [f"r{j + 1}" for j in range(k)] + ["Probabil"]
    titles += [f"chi{j + 1}{part}" for part in ("Val", "Sig") for j in range(k)]
    titles += [f"{angle:8.0f}" for angle in kind.chi_nodes]
    yield from _header(library, kind.name, "", " ".join([_CELL_TITLES, *titles]))
    columns = (
        np.broadcast_to(kind.wells, maps.mean.shape),
        _six_places(maps.probability)[..., None],
        wrap(maps.mean, 360),
        maps.sigma,
        _six_places(maps.chi_density),
    )
    rows = _by_falling(np.concatenate(columns, 3).reshape(CELLS, len(kind.wells), -1), k)
    yield from _cells(maps, rows, " %2d" * k + " %8.6f" + " %7.1f" * 2 * k + " %8.6f" * 36)


def _definitions(library: Library, maps: RotamerMaps) -> Iterator[str]:
    """Yield the backbone-independent bins, which readers of the densities need."""
    kind = maps.kind
    bins, mode = modal_bins(kind, maps.chi_shares(np.nan, np.nan))
    joint = maps.probabilities(np.nan, np.nan)[:, None] * bins.share
    yield from _header(library, kind.name, "", "r1 r2 r3 r4 P -lnP left middle right")
    for (rotamer, part), p in np.ndenumerate(joint):
        wells = " ".join(f"{r:2d}" for r in [*kind.wells[rotamer], part + 1, 0, 0][:4])
        middle = (mode[rotamer] + part * BIN_DEGREES - kind.chi_nodes[0]) % kind.period
        edges = middle + kind.chi_nodes[0] + np.array([-0.5, 0, 0.5]) * BIN_DEGREES
        yield f"{wells}  {p:8.6f} {-np.log(p):8.3f} " + " ".join(f"{e:7.1f}" for e in edges)


def _independent_rows(library: Library) -> Iterator[str]:
    yield from _header(library, "Backbone-independent rotamers", "", "T" + _TITLES)
    for name, maps in library.items():
        yield from (name + _ROW % tuple(row) for row in _rows(maps.kind, _independent(maps))[0])


def _faspr(maps: RotamerMaps) -> bytes:
    rows = _rows(maps.kind, _on_grid(maps))
    records = np.empty(rows.shape[:2], _FASPR_RECORD)
    records["probability"], records["angles"] = rows[..., 4], (rows[..., 5:] * 10).round()
    return records.tobytes()


def export(
    output: PathLike,
    format: str = "dunbrack",
    library: LibrarySource = None,
    smoothing: float | None = None,
    per_type: bool = False,
) -> list[Path]:
    """Write the library for another program, and return the files written.

    format : "dunbrack" is 2010 text, in one file or, with `per_type`, a folder. "densities" is a
        folder. "faspr" is FASPR's binary, which takes its fixed name if `output` is a folder.
        "independent" is the backbone-independent library. A name ending in .gz is compressed.
    """
    if format not in FORMATS:
        raise RotamerError(f"{format}: is not a library format. Choose {', '.join(FORMATS)}.")
    if per_type and format not in ("dunbrack", "densities"):
        raise RotamerError(f"The {format} format is always one file. Leave out --per-type.")
    source, library, target = library, load_library(library, smoothing), Path(output)
    in_folder = per_type or format == "densities"
    if format == "faspr" and (target.is_dir() or os.fspath(output).endswith("/")):
        target, in_folder = target / FASPR_NAME, True
    files: dict[Path, bytes] = {}
    if format == "faspr":
        files[target] = b"".join(_faspr(library[name]) for name in TYPES)
    elif format == "independent":
        files[target] = _text(_independent_rows(library))
    elif not in_folder:
        files[target] = b"".join(_text(_dunbrack(library, maps)) for maps in library.values())
    else:
        for name, maps in library.items():
            stem, last = name.lower(), f"chi{maps.kind.residue.n_chi}"
            if format == "dunbrack":
                files[target / f"{stem}.bbdep.rotamers.lib"] = _text(_dunbrack(library, maps))
            elif maps.chi_density is not None:
                files[target / f"{stem}.bbdep.densities.lib"] = _text(_densities(library, maps))
                definitions = _text(_definitions(library, maps))
                files[target / f"{stem}.bbind.{last}.Definitions.lib"] = definitions
    _write(files, in_folder, source)
    return list(files)


def _write(files: dict[Path, bytes], in_folder: bool, source: LibrarySource) -> None:
    is_folder = isinstance(source, str | os.PathLike) and os.path.isdir(source)
    for path in files:
        protect(Path(str(source)).iterdir() if is_folder else [source], path)
    for path, data in files.items():
        if in_folder:
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise RotamerError(
                    f"{path.parent}: cannot be made a folder ({error.strerror}). Name another."
                ) from error
        with atomic_output(path) as stream:
            stream.write(gzip.compress(data, 4, mtime=0) if path.suffix == ".gz" else data)
