"""Pairing every input of a batch with its output, and checking the pairs before anything runs."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from rotamer_plugin.batches.inputs import find_files, read_list
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.filenames import (
    PathLike,
    is_structure_name,
)
from rotamer_plugin.files import identity_of, protect

if TYPE_CHECKING:
    from rotamer_plugin.structure import Structure

_TABLE_SUFFIXES = (".lib", ".csv", ".json", ".txt")


class Task(NamedTuple):
    """One file's work. Its paths are as the user wrote them, and count from the folder `origin`.

    in_folder : Whether the target lies in an output folder, which may not exist yet.
    copy : Counts from 1 where an input has several outputs.
    """

    source: str
    target: str | None
    origin: str
    in_folder: bool = False
    copy: int = 1

    def locate(self, path: str) -> str:
        """Return a path that holds in this process: a cluster's worker has a folder of its own."""
        here = path == "-" or os.getcwd() == self.origin
        return path if here else os.path.join(self.origin, path)

    def read(self) -> "Structure":
        from rotamer_plugin.structure import read_structure

        structure = read_structure(path := self.locate(self.source))
        if path != self.source:  # Reports and rankings hold the name, and must not differ.
            structure.document.name = self.source
        return structure

    def destination(self) -> str:
        """Return the path to write to, and make its folders."""
        path = self.locate(self.target or "-")
        if self.in_folder:
            os.makedirs(os.path.dirname(path), exist_ok=True)
        return path


class Tasks:
    """The tasks of a batch, in the order of its inputs and by name within a folder.

    In an output folder, files keep their names, as changed by `rename`. Files of one name also
    keep the folders that tell them apart. A file that is read is replaced only if `output` itself
    names it. The list lives in a temporary database, so memory does not grow with it.
    """

    def __init__(
        self,
        inputs: PathLike | Iterable[PathLike],
        output: PathLike | None,
        rename: Callable[[str], str],
        list_file: PathLike | None = None,
        also_read: Sequence[PathLike] = (),
        folder: bool = False,
    ) -> None:
        given = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        listed = () if list_file is None else read_list(list_file)
        self.output = None if output is None else os.fspath(output)
        self.origin = os.getcwd()
        self.is_batch, self.reads_stdin = folder or list_file is not None, False
        self._also_read = [os.fspath(path) for path in (*also_read, list_file) if path]
        self._database = sqlite3.connect("")
        self._sql = self._database.execute
        self._sql("CREATE TABLE files (position, source, path UNIQUE, home, name, identity)")
        paths = map(self._note, chain(given, listed))
        rows = (_row(*found, rename) for found in find_files(paths, self.output))
        self._database.executemany("INSERT OR IGNORE INTO files VALUES (?, ?, ?, ?, ?, ?)", rows)
        self._sql("CREATE INDEX identities ON files (identity)")
        self._count: int = self._sql("SELECT count(*) FROM files").fetchone()[0]
        self.is_batch |= self._sql("SELECT max(position) > 0 FROM files").fetchone()[0] == 1
        if not self._count:
            where = f"{list_file}: names no input" if list_file else "No input"
            raise RotamerError(f"{where}. Name a structure file, or a folder of them.")
        self.in_folder = self.output is not None and (
            self.is_batch or os.path.isdir(self.output) or self.output.endswith(("/", os.sep))
        )
        if self.in_folder:
            self._check_folder(str(self.output))

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Task]:
        for source, name in self._sql("SELECT source, name FROM files ORDER BY position, source"):
            target = self.output
            if self.in_folder:
                target = os.path.join(str(target), os.fsdecode(name))
            yield Task(os.fsdecode(source), target, self.origin, self.in_folder)

    def close(self) -> None:
        self._database.close()

    def protect(self, path: PathLike) -> None:
        """Raise an error if writing to `path` would replace a file that is read."""
        if (identity := identity_of(path)) is None:
            return
        found = self._sql("SELECT source FROM files WHERE identity = ?", [identity]).fetchone()
        protect([*map(os.fsdecode, found or ()), *self._also_read], path)

    def _note(self, path: PathLike) -> PathLike:
        self.is_batch |= os.path.isdir(path)
        self.reads_stdin |= path == "-"
        return path

    def _check_folder(self, output: str) -> None:
        if self.reads_stdin:
            raise RotamerError("Standard input has no name to keep. Give it alone, with -o FILE.")
        named_as_file = is_structure_name(output) or output.lower().endswith(_TABLE_SUFFIXES)
        if (os.path.exists(output) or output == "-" or named_as_file) and not os.path.isdir(output):
            raise RotamerError(f"{output}: is not a folder. Name a folder for the output files.")
        self._database.create_aggregate("common_folder", 1, _CommonFolder)  # type: ignore[arg-type]
        self._database.create_function("name_from", 3, _name_from)
        self._sql("CREATE TABLE roots (name PRIMARY KEY, root)")
        self._sql(
            "INSERT INTO roots SELECT name, common_folder(home) FROM files "
            "GROUP BY name HAVING count(*) > 1"
        )
        self._sql(
            "UPDATE files SET name = name_from((SELECT root FROM roots WHERE name = files.name), "
            "home, name) WHERE name IN (SELECT name FROM roots)"
        )
        twins = "SELECT min(source), max(source) FROM files GROUP BY name HAVING count(*) > 1"
        for pair in self._sql(twins):
            first, second = map(os.fsdecode, pair)
            raise RotamerError(f"{first} and {second}: would share one output. Rename one.")
        if os.path.isdir(output):
            for task in self:
                self.protect(str(task.target))


class _CommonFolder:
    """An aggregate of SQLite."""

    def __init__(self) -> None:
        self.folder = b""

    def step(self, folder: bytes) -> None:
        self.folder = os.path.commonpath([self.folder or folder, folder])

    def finalize(self) -> bytes:
        return self.folder


def _name_from(root: bytes, home: bytes, name: bytes) -> bytes:
    return os.path.relpath(os.path.join(home, name), root)


def _row(position: int, source: str, name: str, rename: Callable[[str], str]) -> tuple:
    """Paths are stored as bytes, since a file's name need not be valid UTF-8."""
    path = os.path.abspath(source)
    texts = source, path, path.removesuffix(name), rename(name)
    return position, *map(os.fsencode, texts), identity_of(source)
