"""Writing files whole or not at all, and the container of libraries and weights."""

import json
import os
import secrets
import shutil
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from rotamer_plugin.errors import RotamerError

DATA = Path(__file__).parent / "data"
MAX_ARCHIVE_BYTES = 1 << 30


@contextmanager
def atomic_output(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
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


def write_archive(
    path: str | os.PathLike[str],
    kind: str,
    version: int,
    header: Mapping[str, Any],
    arrays: Mapping[str, np.ndarray],
    compress: bool = True,
) -> None:
    """Write a zip of `header.json` and one `.npy` per array. Equal content gives equal bytes."""
    method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    with atomic_output(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        text = json.dumps({"kind": kind, "version": version, **header}, indent=1)
        archive.writestr(zipfile.ZipInfo("header.json"), text, method)
        for name, array in arrays.items():
            member = zipfile.ZipInfo(f"{name}.npy")
            member.compress_type = method
            with archive.open(member, "w") as out:
                np.lib.format.write_array(out, np.asarray(array), allow_pickle=False)


def read_archive(
    path: str | os.PathLike[str], kind: str, version: int, prefix: str = ""
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the header, and the arrays whose names start with `prefix`.

    `version` is the newest format that the caller understands.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_ARCHIVE_BYTES:
                raise RotamerError(f"{path}: unpacks to over 1 GB, too much for a {kind} file.")
            header = json.loads(archive.read("header.json"))
            if header["kind"] != kind:
                raise RotamerError(f"{path}: is a {header['kind']} file. Give a {kind} file.")
            if header["version"] > version:
                raise RotamerError(
                    f"{path}: has {kind} format {header['version']}, and this release reads up to "
                    f"{version}. Upgrade rotamer."
                )
            return header, {
                name[:-4]: np.lib.format.read_array(archive.open(name), allow_pickle=False)
                for name in archive.namelist()
                if name.startswith(prefix) and name.endswith(".npy")
            }
    except RotamerError:
        raise
    except OSError as error:
        raise RotamerError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
    except (zipfile.BadZipFile, zlib.error, KeyError, TypeError, ValueError, MemoryError) as error:
        raise RotamerError(
            f"{path}: is not a {kind} file, or is damaged. Make it again."
        ) from error
