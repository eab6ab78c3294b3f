"""The container of libraries, weights and corrections: a zip of arrays, with no pickle."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rotamer_plugin.errors import RotamerError, unreadable
from rotamer_plugin.filenames import PathLike
from rotamer_plugin.files import atomic_output

DATA = Path(__file__).parent / "data"
MAX_ARCHIVE_BYTES = 1 << 30


def write_archive(
    path: PathLike,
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
    path: PathLike, kind: str, version: int, prefix: str = ""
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
        raise unreadable(path, error) from error
    except (zipfile.BadZipFile, zlib.error, KeyError, TypeError, ValueError, MemoryError) as error:
        raise RotamerError(
            f"{path}: is not a {kind} file, or is damaged. Make it again."
        ) from error
