"""The file of ranked rotamers, as Dunbrack-style rows, CSV or JSON. Angles are in degrees."""

import csv
import io
import json
import math
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.chemistry import CHI_COUNT, TYPE_INDEX
from rotamer_plugin.errors import RotamerError, unreadable
from rotamer_plugin.filenames import PathLike
from rotamer_plugin.files import atomic_output
from rotamer_plugin.tables import format_rows, printable

VERSION = 1
ALL_MODELS = 0
MAX_BYTES = 256 << 20
MAX_ROTAMERS = 200  # Of one residue. Pair energies grow with the square.
_WELLS, _CHI, _SIGMA = ([f"{name}{k}" for k in range(1, 5)] for name in ("r", "chi", "sigma"))
# Dunbrack's 17 columns, then ours.
COLUMNS = (
    *("name", "phi", "psi", "count", *_WELLS, "probability", *_CHI, *_SIGMA),
    *("entropy", "model", "residue"),
)
_ROW = (
    "%3s %6.1f %6.1f %5d    %2d %2d %2d %2d  %8.6f" + ("  %6.1f" * 4 + "  ") * 2 + "%5.3f %3d  %s\n"
)
_NEEDED = ("name", "model", "residue", "probability", *_WELLS, *_CHI, *_SIGMA)
_REMEDY = "Give a file that `rotamer rank` wrote."


class RankedResidue(NamedTuple):
    """One residue's k rotamers, the likeliest first. The fields are those of `Ranking`.

    wells, chi, sigma : (k, number of chi)
    """

    model: int
    label: str
    name: str
    phi: float
    psi: float
    models_averaged: int
    entropy: float
    wells: NDArray[np.int64]
    probability: NDArray[np.float64]
    chi: NDArray[np.float64]
    sigma: NDArray[np.float64]


class Listed(NamedTuple):
    """One residue as read: its name, and rows of probability, r1 to r4, four chi and four sigma."""

    name: str
    rows: list[list[float]]


def _rows(residues: Iterable[RankedResidue]) -> Iterator[tuple[Any, ...]]:
    for residue in residues:
        unused = [0] * (4 - residue.chi.shape[1])
        first = residue.name, round(residue.phi, 1), round(residue.psi, 1), residue.models_averaged
        last = round(residue.entropy, 3), residue.model, residue.label
        for wells, probability, chi, sigma in zip(
            residue.wells.tolist(),
            residue.probability.round(6).tolist(),
            residue.chi.round(1).tolist(),
            residue.sigma.round(1).tolist(),
            strict=True,
        ):
            yield *first, *wells, *unused, probability, *chi, *unused, *sigma, *unused, *last


def write_ranked(
    path: PathLike,
    format: str | None,
    header: Mapping[str, Any],
    residues: Iterable[RankedResidue],
) -> None:
    format = format or {".csv": "csv", ".json": "json"}.get(Path(path).suffix.lower(), "dunbrack")
    named = (dict(zip(COLUMNS, row, strict=True)) for row in _rows(residues))
    if format == "dunbrack":
        notes = [
            f"rotamer ranking {VERSION}",
            *(f"{key}: {value}" for key, value in header.items()),
        ]
        text = "".join(f"# {printable(note)}\n" for note in [*notes, " ".join(COLUMNS)])
        text += "".join(_ROW % row for row in _rows(residues))
    elif format == "csv":
        text = format_rows(list(named), "csv")
    elif format == "json":
        lines = ",\n".join(json.dumps(_without_nan(row)) for row in named)
        text = f'{json.dumps({"version": VERSION, **header})[:-1]}, "rotamers": [\n{lines}\n]}}\n'
    else:
        raise RotamerError(f"{format}: is not a format of rankings. Choose dunbrack, csv or json.")
    if os.fspath(path) == "-":
        sys.stdout.write(text)
        return
    with atomic_output(path) as stream:
        stream.write(text.encode())


def _without_nan(row: dict[str, Any]) -> dict[str, Any]:
    return row | {key: None for key in ("phi", "psi") if math.isnan(row[key])}


def read_ranked(path: PathLike) -> dict[int, dict[str, Listed]]:
    """Return the residues by model and label. The content tells the format."""
    try:
        with open(path, "rb") as stream:
            data = stream.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ValueError(f"is over {MAX_BYTES >> 20} MB")
        models: dict[int, dict[str, Listed]] = {}
        for place, record in _records(data.decode("utf-8-sig")):
            try:
                _add(models, record)
            except ValueError as error:
                raise ValueError(f"{place} {error}") from error
        if not models:
            raise ValueError("lists no rotamers")
        return models
    except OSError as error:
        raise unreadable(path, error) from error
    except UnicodeDecodeError as error:
        raise RotamerError(f"{path}: is not UTF-8 text. {_REMEDY}") from error
    except (json.JSONDecodeError, RecursionError, csv.Error) as error:
        raise RotamerError(f"{path}: is damaged ({error}). {_REMEDY}") from error
    except ValueError as error:
        raise RotamerError(f"{path}: {error}. {_REMEDY}") from error


def _records(text: str) -> Iterator[tuple[str, Any]]:
    """Yield each rotamer's place in the file, and its fields by name."""
    if text.lstrip().startswith("{"):
        document = json.loads(text)
        _check_version(document.get("version"))
        rotamers = document.get("rotamers")
        for number, record in enumerate(rotamers if isinstance(rotamers, list) else (), 1):
            yield f"rotamer {number}", record
        return
    if stated := re.search(r"^# rotamer ranking (\d+)", text, re.MULTILINE):
        _check_version(int(stated[1]))
    lines = [
        (number, line.strip())
        for number, line in enumerate(io.StringIO(text, newline=None), 1)
        if line.strip(",; \t\n") and not line.lstrip().startswith("#")
    ]
    is_csv = bool(lines) and "probability" in lines[0][1].lower()
    if is_csv:
        delimiter = max(",;\t", key=lines[0][1].count)
        header, *rows = csv.reader(
            (line for _, line in lines), delimiter=delimiter, skipinitialspace=True
        )
        columns = [name.strip().lower() for name in header]
        if missing := [name for name in _NEEDED if name not in columns]:
            raise ValueError(f"has no column {missing[0]} in its header")
    else:
        columns, rows = list(COLUMNS), [line.split(None, len(COLUMNS) - 1) for _, line in lines]
    for (number, _), row in zip(lines[is_csv:], rows, strict=False):
        if len(row) != len(columns):
            raise ValueError(f"line {number} has {len(row)} columns, not {len(columns)}")
        yield f"line {number}", dict(zip(columns, row, strict=True))


def _check_version(version: Any) -> None:
    if version != VERSION:
        raise ValueError(f"has ranking format {version!r}, and this release reads {VERSION}")


def _number(record: Mapping[str, Any], key: str, low: float, high: float) -> float:
    try:
        if low <= (value := float(record[key])) <= high:
            return value
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"has {key} {str(record[key])[:20]!r}, not a number from {low} to {high}")


def _add(models: dict[int, dict[str, Listed]], record: Any) -> None:
    if missing := [key for key in _NEEDED if not isinstance(record, dict) or key not in record]:
        raise ValueError(f"has no {missing[0]}")
    # The apostrophe is what keeps a spreadsheet from running a label as a formula.
    name, label = str(record["name"]).strip().upper(), str(record["residue"]).strip().lstrip("'")
    if name not in TYPE_INDEX or not CHI_COUNT[TYPE_INDEX[name]]:
        raise ValueError(f"names {name[:20]!r}, which is no amino acid with rotamers")
    residues = models.setdefault(int(_number(record, "model", 0, 10**9)), {})
    listed = residues.setdefault(label, Listed(name, []))
    if listed.name != name:
        raise ValueError(f"calls {label} {name}, but it was {listed.name} before")
    if len(listed.rows) == MAX_ROTAMERS:
        raise ValueError(f"gives {label} more than {MAX_ROTAMERS} rotamers")
    listed.rows.append(
        [
            _number(record, "probability", 0, 1),
            *(_number(record, key, 0, 360) for key in _WELLS),
            *(_number(record, key, -360, 360) for key in _CHI),
            *(_number(record, key, 0, 360) for key in _SIGMA),
        ]
    )
