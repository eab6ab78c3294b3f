"""Relaxing files to files, many times over, so that an interrupted run can go on where it stopped.

Beside each decoy lies a hidden record of its scores, and of what it was made from.
"""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from openmm_forces.relaxation.settings import RelaxSettings
from rotamer_plugin import __version__
from rotamer_plugin.batch import make_parents, plan_outputs, run_each
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.files import atomic_output
from rotamer_plugin.progress import progress
from rotamer_plugin.tables import format_rows

MAX_DECOYS = 9999
_RECORD_VERSION = 1


class Outcome(NamedTuple):
    """One file that was written. `scores` and `warnings` are as in `Relaxed`."""

    path: str
    scores: list[dict[str, Any]]
    warnings: list[str]
    resumed: bool

    def rows(self) -> list[dict[str, Any]]:
        return [{"file": self.path, **row} for row in self.scores]


def relax_files(
    inputs: Sequence[str],
    output: str,
    *,
    decoys: int = 1,
    jobs: int = 1,
    format: str | None = None,
    **settings: Any,
) -> Iterator[Outcome | RotamerError]:
    """Relax each input, and yield in order each file written or its error.

    With several decoys `output` is a folder, where a.pdb gives a_0001.pdb and so on, and
    a_scores.csv. Decoys that an equal call has finished are not made again.
    """
    chosen = RelaxSettings(**settings)
    if not 1 <= decoys <= MAX_DECOYS:
        raise RotamerError(f"The number of decoys is {decoys}. Give 1 to {MAX_DECOYS}.")
    if decoys == 1:
        pairs = plan_outputs(inputs, output, format=format)
        job = partial(_relax_file, chosen, format, output)
        yield from progress(run_each(job, pairs, jobs), "relaxing", len(pairs))
        return
    stems = plan_outputs([*inputs, *inputs], output, format=format)  # Twice, to get a folder.
    numbers = range(1, decoys + 1)
    pairs = [(source, _renamed(stem, f"_{k:04}")) for source, stem in stems for k in numbers]
    for source, target in pairs:  # Another run's decoys stop this one before it adds to them.
        _finished(chosen, source, target)
    made = run_each(partial(_make_decoy, chosen, format, output), pairs, jobs)
    results = iter(progress(made, "relaxing", len(pairs)))
    for _, stem in stems:
        rows, errors = [], set()
        for result in islice(results, decoys):
            if isinstance(result, Outcome):
                rows += result.rows()
                yield result
            elif str(result) not in errors:  # A bad input fails in the same way every time.
                errors.add(str(result))
                yield result
        if rows and not errors:
            with atomic_output(_renamed(stem, "_scores", ".csv")) as stream:
                stream.write(format_rows(rows, "csv").encode())


def _split(path: str) -> tuple[str, str]:
    """Split off the extension, together with a .gz behind it."""
    plain = path[:-3] if path.lower().endswith(".gz") else path
    stem = os.path.splitext(plain)[0]
    return stem, path[len(stem) :]


def _renamed(path: str, ending: str, extension: str | None = None) -> str:
    stem, own = _split(path)
    return stem + ending + (extension or own)


def _relax_file(
    settings: RelaxSettings,
    format: str | None,
    output: str,
    source: str,
    target: str,
    decoy: int = 1,
) -> Outcome:
    from openmm_forces.relaxation.run import relax

    relaxed = relax(source, decoy=decoy, **vars(settings))
    make_parents(target, output)
    relaxed.write(target, format)
    return Outcome(target, relaxed.scores, relaxed.warnings, False)


def _record_of(target: str) -> Path:
    return Path(target).with_name(f".{Path(target).name}.json")


def _finished(settings: RelaxSettings, source: str, target: str) -> Outcome | None:
    """Return the decoy if an equal run has made it, and refuse one that another run has made."""
    if not (_record_of(target).exists() and os.path.exists(target)):
        return None
    with suppress(json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
        record = json.loads(_record_of(target).read_bytes())
        if (record["recipe"], record["output"]) == (_recipe(source, settings), _digest(target)):
            return Outcome(target, record["scores"], record["warnings"], True)
    raise RotamerError(
        f"{target}: was edited, or made from another input or with other settings. "
        "Delete the decoys, or choose another folder."
    )


def _make_decoy(
    settings: RelaxSettings, format: str | None, output: str, source: str, target: str
) -> Outcome:
    if outcome := _finished(settings, source, target):
        return outcome
    recipe = _recipe(source, settings)
    outcome = _relax_file(settings, format, output, source, target, int(_split(target)[0][-4:]))
    record = {"recipe": recipe, "output": _digest(target), **outcome._asdict()}
    with atomic_output(_record_of(target)) as stream:
        stream.write(json.dumps(record).encode())
    return outcome


def _digest(path: str | os.PathLike[str]) -> str:
    try:
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    except OSError as error:
        raise RotamerError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error


def _recipe(source: str, settings: RelaxSettings) -> dict[str, Any]:
    """Return all that decides a decoy but its number. The machine may change between runs."""
    recipe = {"version": _RECORD_VERSION, "release": __version__, "input": _digest(source)}
    for name, value in vars(settings).items():
        if name in ("library", "force_field") and os.path.isfile(str(value)):
            value = _digest(value)
        if name not in ("platform", "threads"):
            recipe[name] = getattr(value, "fingerprint", getattr(value, "__name__", str(value)))
    return recipe
