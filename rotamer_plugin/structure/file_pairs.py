"""Which file of one folder corresponds to which of another."""

import os
from pathlib import Path

from rotamer_plugin.errors import RotamerError
from rotamer_plugin.filenames import PathLike
from rotamer_plugin.structure.read import Source

# Any other file counts, so that a structure with an odd extension is not silently left out.
_NOT_STRUCTURES = (".md", ".txt", ".log", ".csv", ".tsv", ".json", ".lib", ".fasta", ".mtz", ".png")


def pair_files(native: Source, model: Source) -> list[tuple[Source, Source]]:
    folders = [isinstance(s, str | os.PathLike) and os.path.isdir(s) for s in (native, model)]
    if not any(folders):
        return [(native, model)]
    if not all(folders):
        raise RotamerError(f"{native} and {model}: give two files or two folders.")
    natives, models = _by_stem(native), _by_stem(model)
    if not natives.keys() & models.keys():
        raise RotamerError(f"{native} and {model}: have no file name in common. Check the folders.")
    return [(path, models.get(stem)) for stem, path in natives.items()]


def _by_stem(folder: PathLike) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in sorted(Path(folder).iterdir()):
        stem = path.name.split(".")[0]
        is_wanted = stem and path.is_file() and path.suffix.lower() not in _NOT_STRUCTURES
        if is_wanted and files.setdefault(stem, path) != path:
            raise RotamerError(f"{files[stem]} and {path}: have the same name. Rename one.")
    return files
