"""A batch from start to end: its options, what became of each file, and the summary."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

from rotamer_plugin.batches.tasks import Task, Tasks
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.filenames import PathLike
from rotamer_plugin.files import atomic_output, remove_drafts
from rotamer_plugin.parallel.workers import run_each
from rotamer_plugin.progress import progress
from rotamer_plugin.tables import format_rows

_FILE_OPTIONS = ("sequence", "template", "frame", "ranked", "library", "weights", "force_field")


@dataclass(frozen=True)
class Outcome:
    """What became of one file.

    status : "done", "skipped" or "failed". A failed file has an `error`, which names it.
    figures : Its columns in the summary.
    detail : The report, rows or scores, as the batch function says.
    """

    source: str
    target: str | None
    status: str = "done"
    figures: Mapping[str, Any] = field(default_factory=dict)
    detail: Any = None
    warnings: Sequence[str] = ()
    error: str = ""


@dataclass
class Tally:
    """How many files ended in each way. `errors` has a message for each one that failed."""

    done: int = 0
    skipped: int = 0
    errors: list[str] = field(default_factory=list)

    @property
    def failed(self) -> int:
        return len(self.errors)

    def __str__(self) -> str:
        row = {"done": self.done, "skipped": self.skipped, "failed": self.failed}
        return format_rows([{"files": sum(row.values()), **row}]).rstrip()


@dataclass(frozen=True)
class Batch:
    """The keywords that every batch function takes.

    list_file : A file that names more inputs, one a line.
    jobs : Local processes. executor : Any `concurrent.futures` executor, in their place.
    skip_existing : Leave out the inputs whose output exists.
    summary : A CSV file to write, with a row for each file.
    each : Called with each file's `Outcome`, in the order of the inputs.
    """

    list_file: PathLike | None = None
    jobs: int = 1
    executor: Executor | None = None
    skip_existing: bool = False
    summary: PathLike | None = None
    each: Callable[[Outcome], object] | None = None


def split_options(options: Mapping[str, Any]) -> tuple[Batch, dict[str, Any], list[str]]:
    """Return the batch's own options, the job's, and the files that the job's options name."""
    names = {own.name for own in fields(Batch)}
    batch = Batch(**{name: value for name, value in options.items() if name in names})
    rest = {name: value for name, value in options.items() if name not in names}
    also_read = []
    for name in _FILE_OPTIONS:
        value = rest.get(name)
        if isinstance(value, str | os.PathLike) and os.path.exists(value):
            also_read.append(os.fspath(value))
            if batch.executor is not None:  # Its workers have a working folder of their own.
                rest[name] = type(value)(os.path.abspath(value))  # type: ignore[call-arg]
    return batch, rest, also_read


def run_batch(
    job: Callable[[Task], Outcome],
    tasks: Tasks,
    batch: Batch,
    label: str,
    columns: Sequence[str],
    copies: Callable[[Task], Sequence[Task]] = lambda task: [task],
) -> Tally:
    """Run a job for each task, or for each of its `copies`. A file that fails does so alone."""
    count = len(tasks) * len(copies(next(iter(tasks))))
    jobs = min(batch.jobs, count)
    if tasks.reads_stdin and (jobs > 1 or batch.executor is not None):
        raise RotamerError("Workers cannot read standard input. Name files, or use one job.")
    if tasks.output == "-" and batch.executor is not None:
        raise RotamerError("Workers cannot write to standard output. Name a file or folder.")
    if batch.skip_existing and tasks.output is None:
        raise RotamerError("--skip-existing needs output files to look for. Give -o FOLDER.")
    results = run_each(
        partial(_attempt, job),
        (copy for task in tasks for copy in copies(task)),
        _lost,
        jobs,
        batch.executor,
        ready=partial(_existing, batch.skip_existing),
        abandon=_remove_drafts,
    )
    tally = Tally()
    with closing(tasks), closing(results), _summary(batch.summary, tasks, columns) as record:
        for outcome in progress(results, label, count) if count > 1 else results:
            tally.done += outcome.status == "done"
            tally.skipped += outcome.status == "skipped"
            if outcome.status == "failed":
                tally.errors.append(outcome.error)
            record(outcome)
            if batch.each is not None:
                batch.each(outcome)
    return tally


def _existing(skip: bool, task: Task) -> Outcome | None:
    if skip and task.target != "-" and os.path.isfile(str(task.target)):
        return Outcome(task.source, task.target, "skipped")
    return None


def _attempt(job: Callable[[Task], Outcome], task: Task) -> Outcome:
    try:
        return job(task)
    except BrokenPipeError:
        raise
    except RotamerError as error:
        message = str(error)
    except MemoryError:
        message = f"{task.source}: is too large for the free memory. Split it."
    except Exception as error:  # Whatever one file brings about, the others go on.
        message = f"{task.source}: failed with {type(error).__name__}: {error}"
    return Outcome(task.source, task.target, "failed", error=_named(task, message))


def _named(task: Task, message: str) -> str:
    """In a batch, even an error about an option or the output has to say which file it hit."""
    named = task.source in message or task.source == "-" or not task.in_folder
    return message if named else f"{task.source}: {message}"


def _lost(task: Task, cause: str) -> Outcome:
    _remove_drafts([task])
    error = (
        f"{task.source}: its worker died or failed ({cause.partition(chr(10))[0][:200]}). "
        "Check the free memory, and run again with --skip-existing."
    )
    return Outcome(task.source, task.target, "failed", error=error)


def _remove_drafts(tasks: Iterable[Task]) -> None:
    if targets := [task.target for task in tasks if task.target is not None]:
        remove_drafts(targets)


@contextmanager
def _summary(
    path: PathLike | None, tasks: Tasks, columns: Sequence[str]
) -> Iterator[Callable[[Outcome], object]]:
    """Yield what writes an outcome's row."""
    if path is None:
        yield lambda outcome: None
        return

    tasks.protect(path)
    own = os.path.abspath(path)
    if any(task.target and os.path.abspath(task.target) == own for task in tasks):
        raise RotamerError(f"{path}: is an output already. Give the summary another name.")
    if tasks.in_folder:
        os.makedirs(str(tasks.output), exist_ok=True)

    def record(outcome: Outcome) -> None:
        row = {"input": outcome.source, "output": outcome.target, "status": outcome.status}
        row |= {name: outcome.figures.get(name) for name in columns} | {"error": outcome.error}
        stream.write(os.fsencode(format_rows([row], "csv").partition("\n")[2]))

    with atomic_output(path) as stream:
        stream.write(",".join(["input", "output", "status", *columns, "error\n"]).encode())
        yield record
