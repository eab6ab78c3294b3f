"""Finding the files of a batch, one at a time: given by name, in folders, or in a list file."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext

from rotamer_plugin.errors import RotamerError, unreadable
from rotamer_plugin.filenames import STRUCTURE_SUFFIXES, PathLike, is_structure_name

_LONGEST_LINE = 5000


def read_list(path: PathLike) -> Iterator[str]:
    """Yield the path on each line. "-" is standard input."""
    try:
        with (
            nullcontext(sys.stdin)
            if path == "-"
            else open(path, encoding="utf-8-sig", errors="surrogateescape") as stream
        ):
            while line := stream.readline(_LONGEST_LINE):
                if len(line) == _LONGEST_LINE or "\0" in line or line.startswith("ATOM  "):
                    raise RotamerError(f"{path}: is not a list. Write one path a line, in UTF-8.")
                if (text := line.strip()) and not text.startswith("#"):
                    yield os.path.expanduser(text.strip('"'))
    except OSError as error:
        raise unreadable(path, error) from error


def find_files(inputs: Iterable[PathLike], output: str | None) -> Iterator[tuple[int, str, str]]:
    """Yield for each file the position of its input, its path, and the name that it keeps.

    A file in a folder keeps its path from there. The folder `output` is not searched.
    """
    left_out = os.path.realpath(output) if output else None
    for position, path in enumerate(os.fspath(given) for given in inputs):
        if not os.path.isdir(path):
            yield position, path, os.path.basename(os.path.abspath(path))
            continue
        name = None
        for name in _walk(path, "", left_out):
            yield position, os.path.join(path, name), name
        if name is None:
            raise RotamerError(
                f"{path}: holds no file that ends in {', '.join(STRUCTURE_SUFFIXES)}, with or "
                "without .gz. Name other files one by one, or in a list."
            )


def _walk(root: str, inner: str, left_out: str | None) -> Iterator[str]:
    """Unlike os.walk, this holds no folder's listing in memory."""
    with os.scandir(os.path.join(root, inner)) as entries:
        for entry in entries:
            name = os.path.join(inner, entry.name)
            if entry.name.startswith("."):
                continue
            if entry.is_dir(follow_symlinks=False):
                if os.path.realpath(entry) != left_out:
                    yield from _walk(root, name, left_out)
            elif is_structure_name(name):
                yield name
