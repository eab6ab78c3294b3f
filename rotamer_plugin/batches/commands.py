"""`pack`, `rank` and `score` for many files.

`inputs` is a path or any number of them, files and folders alike. With one file, `output` is a
file or an existing folder, and otherwise a folder. `options` are the fields of `Batch` and the
keywords of the function for one structure. Nothing heavy is imported outside the workers.
"""

import json
import os
from collections.abc import Callable, Iterable
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rotamer_plugin.batches.run import Outcome, Tally, run_batch, split_options
from rotamer_plugin.batches.tasks import Task, Tasks
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.filenames import PathLike, stem_of, structure_namer
from rotamer_plugin.files import atomic_output
from rotamer_plugin.packing.settings import PackSettings
from rotamer_plugin.tables import format_rows, printable

if TYPE_CHECKING:
    from rotamer_plugin.structure import Structure

Inputs = PathLike | Iterable[PathLike]
Finish = Callable[["Structure"], tuple["Structure", list[str]]]
RANK_EXTENSIONS = {"dunbrack": "lib", "csv": "csv", "json": "json"}
_SCORE_EXTENSIONS = {"table": "txt", "csv": "csv", "json": "json"}
_PACK_COLUMNS = ("packed", "held", "skipped", "clashes")


def pack_files(
    inputs: Inputs,
    output: PathLike,
    *,
    format: str | None = None,
    report: str | None = None,
    finish: Finish | None = None,
    **options: Any,
) -> Tally:
    """Pack each file and write it.

    format : "pdb" or "cif". By default the output's extension decides, or else the input.
    report : "text" or "json" makes the report each outcome's `detail`.
    finish : Turns each packed structure into the one to write, and a list of warnings.
    """
    batch, options, also_read = split_options(options)
    _check(options)
    if report not in (None, "text", "json"):
        raise RotamerError(f"report {report!r} is unknown. Choose text or json.")
    tasks = Tasks(inputs, output, structure_namer(format), batch.list_file, also_read)
    job = partial(_pack, options, format, report, finish)
    return run_batch(job, tasks, batch, "packing", _PACK_COLUMNS)


def _pack(
    options: dict[str, Any],
    format: str | None,
    style: str | None,
    finish: Finish | None,
    task: Task,
) -> Outcome:
    from rotamer_plugin.packing.pack import pack

    packed = pack(task.read(), **options)
    structure, warnings = finish(packed.structure) if finish else (packed.structure, [])
    report, detail = packed.report, None
    if style == "json":
        detail = json.dumps({"output": task.target, **report.to_dict()})
    elif style == "text":
        detail = str(report)
    counts = [model.counts for model in report.models]
    figures = {name: sum(row[name] for row in counts) for name in _PACK_COLUMNS}
    structure.write(task.destination(), format)
    return Outcome(task.source, task.target, "done", figures, detail, warnings)


def rank_files(
    inputs: Inputs,
    output: PathLike,
    *,
    format: str | None = None,
    top: int | None = None,
    plot: PathLike | None = None,
    **options: Any,
) -> Tally:
    """Rank each file and write the ranking, with the `format` and `top` of `Ranking.write`.

    plot : A picture of the confidence along the chain, for a single input.
    """
    batch, options, also_read = split_options(options)
    _check(options)
    rename = _table_namer(RANK_EXTENSIONS, format or "dunbrack")
    tasks = Tasks(inputs, output, rename, batch.list_file, also_read)
    target = str(next(iter(tasks)).target)
    tasks.protect(target)
    if plot is not None:
        tasks.protect(plot := os.fspath(plot))
        if tasks.is_batch or os.path.realpath(plot) == os.path.realpath(target):
            raise RotamerError(f"{plot}: a plot needs a single input, and a file of its own.")
    job = partial(_rank, options, format, top, plot)
    return run_batch(job, tasks, batch, "ranking", ("residues", "confidence", "converged"))


def _rank(
    options: dict[str, Any], format: str | None, top: int | None, plot: str | None, task: Task
) -> Outcome:
    from rotamer_plugin.ranking.rank import rank

    ranking, warnings = rank(task.read(), **options), []
    ranking.write(task.destination(), format, top)
    if plot is not None:
        ranking.plot(task.locate(plot))
    if failed := ranking.converged.count(False):
        warnings.append(
            f"{ranking.source}: {ranking.inference} did not converge in {failed} of "
            f"{len(ranking.converged)} models, so some marginals are rougher."
        )
    confidence = round(float(ranking.confidence.mean()), 3)
    figures = {"residues": len(ranking), "confidence": confidence, "converged": not failed}
    return Outcome(task.source, task.target, "done", figures, warnings=warnings)


def score_files(
    inputs: Inputs,
    output: PathLike | None = None,
    *,
    format: str | None = None,
    outliers: bool = False,
    **options: Any,
) -> Tally:
    """Score each file. Without an output, each outcome's `detail` has the rows.

    format : "table", "csv" or "json" makes the rows text. Files go by extension, or else are CSV.
    outliers : Keep only the rows of outliers.
    """
    from rotamer_plugin.library.load import load_library

    batch, options, also_read = split_options(options)
    load_library(options.get("library"), options.get("smoothing"))
    if output is not None and format is None:
        styles = {f".{extension}": style for style, extension in _SCORE_EXTENSIONS.items()}
        format = styles.get(Path(output).suffix.lower(), "csv")
    rename = _table_namer(_SCORE_EXTENSIONS, format or "csv")
    tasks = Tasks(inputs, output, rename, batch.list_file, also_read)
    if tasks.output is not None:
        tasks.protect(tasks.output)
    job = partial(_score, options, format, outliers, tasks.is_batch)
    return run_batch(job, tasks, batch, "scoring", ("scored", "outliers", "incomplete"))


def _score(
    options: dict[str, Any], format: str | None, outliers: bool, is_batch: bool, task: Task
) -> Outcome:
    from rotamer_plugin.scoring import score

    rows = score(task.read(), **options)
    flags = [row["outlier"] for row in rows]
    incomplete = flags.count(None)
    figures = {
        "scored": len(rows) - incomplete,
        "outliers": flags.count(True),
        "incomplete": incomplete,
    }
    shown: Any = [row for row in rows if row["outlier"] or not outliers]
    if format == "table":
        same = {key for key in ("file", "model", "icode") if len({row[key] for row in rows}) < 2}
        shown = format_rows([{k: v for k, v in row.items() if k not in same} for row in shown])
        shown += f"{printable(task.source)}: " * is_batch + (
            "outliers: {outliers} of {scored} side chains; "
            "not scored for missing atoms: {incomplete}\n"
        ).format_map(figures)
    elif format is not None:
        shown = format_rows(shown, format)
    if task.target is None:
        return Outcome(task.source, None, "done", figures, shown)
    with atomic_output(task.destination()) as stream:
        stream.write(os.fsencode(shown))
    return Outcome(task.source, task.target, "done", figures)


def _table_namer(extensions: dict[str, str], format: str) -> Callable[[str], str]:
    if format not in extensions:
        raise RotamerError(f"format {format!r} is unknown. Choose {', '.join(extensions)}.")
    return lambda name: f"{stem_of(name)}.{extensions[format]}"


def _check(options: dict[str, Any]) -> None:
    """A bad setting is one error, and not one for each file."""
    names = {field.name for field in fields(PackSettings)}
    PackSettings(**{name: value for name, value in options.items() if name in names})
    for name in ("sequence", "template", "frame", "ranked", "weights"):
        path = options.get(name)
        is_path = isinstance(path, os.PathLike) or (isinstance(path, str) and name != "sequence")
        if is_path and path != "-" and not os.path.exists(str(path)):
            raise RotamerError(f"{path}: cannot be read (No such file). Check the path.")
