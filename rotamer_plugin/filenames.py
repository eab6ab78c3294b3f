"""What a file's name says of it."""

import os
from collections.abc import Callable

from rotamer_plugin.errors import RotamerError

PathLike = str | os.PathLike[str]
_FORMATS = {".pdb": "pdb", ".ent": "pdb", ".cif": "cif", ".mmcif": "cif", ".pdbx": "cif"}
STRUCTURE_SUFFIXES = tuple(_FORMATS)


def split_extension(path: str) -> tuple[str, str]:
    """Split off the extension, together with a .gz behind it."""
    plain = path[:-3] if path.lower().endswith(".gz") else path
    stem = os.path.splitext(plain)[0]
    return stem, path[len(stem) :]


def format_named(path: PathLike) -> str | None:
    """Return "pdb" or "cif" by the extension, which a .gz may follow."""
    return _FORMATS.get(os.path.splitext(os.fspath(path).lower().removesuffix(".gz"))[1])


def is_structure_name(path: PathLike) -> bool:
    return format_named(path) is not None


def check_format(format: str | None) -> None:
    if format not in (None, "pdb", "cif"):
        raise RotamerError(f"{format}: is not a structure format. Choose pdb or cif.")


def structure_namer(format: str | None) -> Callable[[str], str]:
    """Return what gives a structure file the extension of `format`, and keeps its .gz."""
    check_format(format)

    def rename(name: str) -> str:
        zipped = name[-3:] if name.lower().endswith(".gz") else ""
        return name if format is None else f"{stem_of(name)}.{format}{zipped}"

    return rename


def stem_of(name: str) -> str:
    """Drop a structure's extension, but nothing that tells files apart, as in model.1."""
    return split_extension(name)[0] if is_structure_name(name) else name.removesuffix(".gz")
