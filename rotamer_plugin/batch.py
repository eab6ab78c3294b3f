"""Running one job for each of many files: where each output goes, and the workers."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from rotamer_plugin.errors import RotamerError

Result = TypeVar("Result")
_FILE_SUFFIXES = (".pdb", ".ent", ".cif", ".mmcif", ".gz")


def plan_outputs(
    inputs: Sequence[str], output: str, also_read: Sequence[str] = (), format: str | None = None
) -> list[tuple[str, str]]:
    """Pair each input with its output path. Nothing is created.

    In a folder, files keep their names, with the extension of `format` if that is given. Inputs of
    one name also keep the folders that tell them apart.
    A file that is read is replaced only if `output` itself names it.
    """
    if len(inputs) == 1 and not (os.path.isdir(output) or output.endswith(("/", os.sep))):
        return [(inputs[0], output)]
    if "-" in inputs:
        raise RotamerError("Standard input has no name to keep. Give it alone, with -o FILE.")
    is_file = os.path.exists(output) or output == "-" or output.lower().endswith(_FILE_SUFFIXES)
    if is_file and not os.path.isdir(output):
        raise RotamerError(f"{output}: is not a folder. Name a folder for the output files.")
    sources: dict[str, str] = {}
    for source in inputs:
        path = _with_format(os.path.abspath(source), format)
        if os.path.abspath(sources.setdefault(path, source)) != os.path.abspath(source):
            raise RotamerError(f"{sources[path]} and {source}: would share one output. Rename one.")
    namesakes = defaultdict(list)
    for path in sources:
        namesakes[os.path.basename(path)].append(os.path.dirname(path))
    roots = {name: os.path.commonpath(folders) for name, folders in namesakes.items()}
    read = {_identity(path): path for path in (*inputs, *also_read) if os.path.exists(path)}
    pairs = []
    for path, source in sources.items():
        target = os.path.join(output, os.path.relpath(path, roots[os.path.basename(path)]))
        if os.path.exists(target) and _identity(target) in read:
            raise RotamerError(
                f"{target}: would overwrite the input {read[_identity(target)]}. Choose another "
                "folder, or name that file itself as the output."
            )
        pairs.append((source, target))
    return pairs


def _with_format(path: str, format: str | None) -> str:
    if format is None:
        return path
    return re.sub(r"(\.(pdb|ent|cif|mmcif))?(\.gz)?$", rf".{format}\3", path, count=1, flags=re.I)


def _identity(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


def make_parents(target: str, output: str) -> None:
    """Create the folders of a target of `plan_outputs`, if `output` is a folder."""
    if target != output:
        Path(target).parent.mkdir(parents=True, exist_ok=True)


def run_each(
    job: Callable[[str, str], Result], pairs: Sequence[tuple[str, str]], jobs: int = 1
) -> Iterator[Result | RotamerError]:
    """Yield each pair's result in order, or its error: a bad file fails alone."""
    if jobs < 1:
        raise RotamerError(f"The number of jobs is {jobs}. Give 1 or more.")
    if jobs == 1 or len(pairs) == 1:
        yield from (_attempt(job, pair) for pair in pairs)
        return
    from concurrent.futures import ProcessPoolExecutor

    pool = ProcessPoolExecutor(min(jobs, len(pairs)))
    try:
        yield from pool.map(_attempt, [job] * len(pairs), pairs)
    finally:
        pool.shutdown(cancel_futures=True)


def _attempt(job: Callable[[str, str], Result], pair: tuple[str, str]) -> Result | RotamerError:
    try:
        return job(*pair)
    except RotamerError as error:
        return error
    except MemoryError:
        return RotamerError(f"{pair[0]}: is too large for the free memory. Split it.")
