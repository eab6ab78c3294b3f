"""Relaxing files to files, many times over, so that an interrupted run can go on where it stopped.

Beside each decoy lies a hidden record of its scores, and of what it was made from.
"""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from openmm_forces.relaxation.settings import RelaxSettings
from rotamer_plugin import __version__
from rotamer_plugin.batches.run import Outcome, Tally, run_batch, split_options
from rotamer_plugin.batches.tasks import Task, Tasks
from rotamer_plugin.errors import RotamerError, unreadable
from rotamer_plugin.filenames import PathLike, split_extension, structure_namer
from rotamer_plugin.files import atomic_output
from rotamer_plugin.tables import format_rows

MAX_DECOYS = 9999
_RECORD_VERSION = 1
_COLUMNS = ("total", "clashes", "backbone_rmsd")


def relax_files(
    inputs: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    decoys: int = 1,
    format: str | None = None,
    **options: Any,
) -> Tally:
    """Relax each input, as `pack_files` packs it. An outcome's `detail` has its rows of scores.

    With several decoys `output` is a folder, where a.pdb gives a_0001.pdb and so on, and
    a_scores.csv. Decoys that an equal call has finished are skipped.
    """
    batch, options, also_read = split_options(options)
    settings = RelaxSettings(**options)
    if not 1 <= decoys <= MAX_DECOYS:
        raise RotamerError(f"The number of decoys is {decoys}. Give 1 to {MAX_DECOYS}.")
    rename = structure_namer(format)
    tasks = Tasks(inputs, output, rename, batch.list_file, also_read, folder=decoys > 1)
    if decoys == 1:
        job = partial(_relax_file, settings, format)
        return run_batch(job, tasks, batch, "relaxing", _COLUMNS)

    def copies(task: Task) -> list[Task]:
        stem, extension = split_extension(str(task.target))
        numbers = range(1, decoys + 1)
        return [task._replace(target=f"{stem}_{k:04}{extension}", copy=k) for k in numbers]

    for decoy in (copy for task in tasks for copy in copies(task)):
        tasks.protect(str(decoy.target))
        _finished(settings, decoy)  # Another run's decoys stop this one before it adds to them.
    group: list[Outcome] = []

    def each(outcome: Outcome) -> None:
        group.append(outcome)
        if len(group) == decoys:
            _write_scores(group)
            group.clear()
        if batch.each is not None:
            batch.each(outcome)

    job = partial(_make_decoy, settings, format)
    resuming = replace(batch, each=each, skip_existing=False)
    return run_batch(job, tasks, resuming, "relaxing", _COLUMNS, copies)


def _write_scores(decoys: list[Outcome]) -> None:
    if not any(decoy.error for decoy in decoys):
        stem = split_extension(str(decoys[0].target))[0].removesuffix("_0001")
        rows = [row for decoy in decoys for row in decoy.detail]
        with atomic_output(f"{stem}_scores.csv") as stream:
            stream.write(os.fsencode(format_rows(rows, "csv")))


def _outcome(task: Task, status: str, scores: list[dict[str, Any]], warnings: list[str]) -> Outcome:
    rows = [{"file": task.target, **row} for row in scores]
    return Outcome(task.source, task.target, status, scores[0], rows, warnings)


def _relax_file(settings: RelaxSettings, format: str | None, task: Task) -> Outcome:
    from openmm_forces.relaxation.run import relax

    relaxed = relax(task.read(), decoy=task.copy, **vars(settings))
    relaxed.write(task.destination(), format)
    return _outcome(task, "done", relaxed.scores, relaxed.warnings)


def _record_of(target: str) -> Path:
    return Path(target).with_name(f".{Path(target).name}.json")


def _finished(settings: RelaxSettings, task: Task) -> Outcome | None:
    """Return the decoy if an equal run has made it, and refuse one that another run has made."""
    source, target = task.locate(task.source), task.locate(str(task.target))
    if not (_record_of(target).exists() and os.path.exists(target)):
        return None
    with suppress(json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
        record = json.loads(_record_of(target).read_bytes())
        if (record["recipe"], record["output"]) == (_recipe(source, settings), _digest(target)):
            return _outcome(task, "skipped", record["scores"], record["warnings"])
    raise RotamerError(
        f"{target}: was edited, or made from another input or with other settings. "
        "Delete the decoys, or choose another folder."
    )


def _make_decoy(settings: RelaxSettings, format: str | None, task: Task) -> Outcome:
    if outcome := _finished(settings, task):
        return outcome
    recipe = _recipe(task.locate(task.source), settings)
    outcome, target = _relax_file(settings, format, task), task.destination()
    scores = [{key: row[key] for key in row if key != "file"} for row in outcome.detail]
    record = {"recipe": recipe, "output": _digest(target), "scores": scores}
    with atomic_output(_record_of(target)) as stream:
        stream.write(json.dumps(record | {"warnings": outcome.warnings}).encode())
    return outcome


def _digest(path: PathLike) -> str:
    try:
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    except OSError as error:
        raise unreadable(path, error) from error


def _recipe(source: str, settings: RelaxSettings) -> dict[str, Any]:
    """Return all that decides a decoy but its number. The machine may change between runs."""
    recipe = {"version": _RECORD_VERSION, "release": __version__, "input": _digest(source)}
    for name, value in vars(settings).items():
        if name in ("library", "force_field", "frame") and os.path.isfile(str(value)):
            value = _digest(value)
        if name not in ("platform", "threads"):
            recipe[name] = getattr(value, "fingerprint", getattr(value, "__name__", str(value)))
    return recipe
