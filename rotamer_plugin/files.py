"""Writing files whole or not at all, and never over an input."""

import os
import secrets
import shutil
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from rotamer_plugin.errors import RotamerError
from rotamer_plugin.filenames import PathLike


@contextmanager
def atomic_output(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a binary file that appears at `path` only if the block ends without an error."""
    if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
        with open(path, "wb") as stream:  # A pipe or a device cannot be replaced.
            yield stream
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f"{_draft_prefix(target)}{secrets.token_hex(6)}.part")
    try:
        with draft.open("xb") as stream:
            yield stream
        if target.is_file():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise RotamerError(
            f"{path}: cannot be written ({error.strerror}). Choose another output path."
        ) from error
    finally:
        if draft.exists():
            draft.unlink()


def _draft_prefix(target: Path) -> str:
    return f".{zlib.crc32(os.fsencode(target.name)):08x}."


def remove_drafts(paths: Iterable[str]) -> None:
    """Remove what killed processes have left of `atomic_output` at these paths."""
    prefixes = defaultdict(list)
    for path in paths:
        target = Path(os.path.realpath(path))
        prefixes[target.parent].append(_draft_prefix(target))
    for folder, starts in prefixes.items():
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.name.endswith(".part") and entry.name.startswith(tuple(starts)):
                    os.unlink(entry)


def identity_of(path: PathLike) -> str | None:
    """Tell one file from all others, whatever links lead to it. None if it does not exist."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return f"{status.st_dev}:{status.st_ino}"


def stamp_of(path: PathLike) -> tuple[int, ...] | None:
    """Return what changes whenever a file does, for the key of a cache."""
    status = os.stat(path) if os.path.exists(path) else None
    return status and (status.st_ino, status.st_size, status.st_mtime_ns)


def protect(inputs: Iterable[object], output: PathLike) -> None:
    """Raise an error if `output` is one of the inputs. Those that are no paths do not count."""
    if (identity := identity_of(output)) is None:
        return
    for read in inputs:
        if isinstance(read, str | os.PathLike) and identity_of(read) == identity:
            raise RotamerError(
                f"{output}: would overwrite the input {read}. Choose another output."
            )


def check_writable(output: PathLike) -> None:
    """Fail now, and not after minutes of work."""
    if os.path.isdir(output) or not os.access(os.path.dirname(os.path.abspath(output)), os.W_OK):
        raise RotamerError(f"{output}: cannot be written. Name a file in a folder that exists.")
