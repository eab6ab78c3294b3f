"""Finding a library and reading it, in whichever format it is."""

import os
from functools import lru_cache
from pathlib import Path

from rotamer_plugin.archives import DATA
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.filenames import PathLike
from rotamer_plugin.files import stamp_of
from rotamer_plugin.library.archive import read_library
from rotamer_plugin.library.model import Library

LibrarySource = Library | PathLike | None
SHIPPED = {"default": DATA / "library.npz", "paper": DATA / "library-paper.npz"}


@lru_cache(maxsize=4)
def _shipped(name: str, smoothing: float | None) -> Library:
    return read_library(SHIPPED[name], smoothing)


def load_library(path: LibrarySource = None, smoothing: float | None = None) -> Library:
    """Return the shipped library, or the one that `path` names.

    path : A file of `fit`; Dunbrack 2002 or 2010 text, which may be gzip or xz; a folder of such
        text, one file per type; or "paper", our data under the published method.
    smoothing : The step-down in percent. By default, the first that the file was fitted with.
    """
    if isinstance(path, Library):
        if smoothing not in (None, path.smoothing):
            raise RotamerError(f"The library given has no {smoothing:g}% step-down. Give its file.")
        return path
    if path is None or (isinstance(path, str) and path in SHIPPED and not os.path.isfile(path)):
        return _shipped(str(path or "default"), smoothing)
    if not os.path.isfile(path):
        return _read(path, smoothing)
    return _read_once(os.fspath(path), smoothing, stamp_of(path))


@lru_cache(maxsize=2)
def _read_once(path: str, smoothing: float | None, _stamp: object) -> Library:
    """A batch asks for its library with every file."""
    return _read(path, smoothing)


def _read(path: PathLike, smoothing: float | None) -> Library:
    if os.path.isfile(path):
        with Path(path).open("rb") as stream:
            if stream.read(2) == b"PK":
                return read_library(path, smoothing)
    from rotamer_plugin.library.dunbrack import read_dunbrack

    library = read_dunbrack(path)
    if smoothing is not None:
        raise RotamerError(
            f"{path}: a text library has one fixed smoothing. Leave out --smoothing."
        )
    return library
