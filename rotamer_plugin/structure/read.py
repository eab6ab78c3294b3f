"""Reading a structure from a file, standard input, or an object of gemmi or OpenMM."""

import codecs
import gzip
import io
import os
import re
import sys
import zlib
from typing import Any

import gemmi
import numpy as np

from rotamer_plugin.errors import RotamerError, unreadable
from rotamer_plugin.filenames import PathLike
from rotamer_plugin.structure.atoms import Atoms
from rotamer_plugin.structure.convert import Document, from_gemmi, from_openmm
from rotamer_plugin.structure.mmcif import CifDocument
from rotamer_plugin.structure.pdb import PdbDocument
from rotamer_plugin.structure.structure import Structure

# A path, "-", a Structure, a gemmi.Structure, or anything with OpenMM's `topology` and `positions`.
Source = Any

MAX_BYTES = 100_000_000
MAX_LINES = 1_500_000
_FARTHEST = 1e5  # angstroms
_CIF_START = re.compile(rb"(?:\s++|#[^\r\n]*+)*+data_", re.IGNORECASE)


def read_structure(source: Source) -> Structure:
    """Read PDB or mmCIF, plain or gzipped. The content tells which, whatever the file's name."""
    document: Document
    if isinstance(source, Structure):
        return source
    if isinstance(source, str | os.PathLike):
        name = _name(source)
        text = read_text(source, "a PDB or mmCIF file")
        document = CifDocument(text, name) if _CIF_START.match(text) else PdbDocument(text, name)
        atoms = document.atoms
    elif isinstance(source, gemmi.Structure):
        document, atoms = from_gemmi(source, source.name or "the gemmi structure")
    elif hasattr(source, "topology") and hasattr(source, "positions"):
        document, atoms = from_openmm(source, f"the {type(source).__name__}")
    else:
        raise TypeError(
            f"expected a path, gemmi.Structure, Modeller or PDBFixer, not {type(source).__name__}"
        )
    check_coordinates(document.name, atoms)
    if (np.diff(atoms.model) < 0).any():
        atoms = atoms[np.argsort(atoms.model, kind="stable")]
    return Structure(document, atoms)


def _name(source: PathLike) -> str:
    return "standard input" if source == "-" else os.fspath(source)


def read_text(source: PathLike, expected: str) -> bytes:
    """Return the content of a plain or gzipped text file. `expected` says what it should be."""
    name = _name(source)
    try:
        if source == "-":
            text = _read_to_limit(sys.stdin.buffer)
        else:
            with open(source, "rb") as stream:
                text = _read_to_limit(stream)
        if text.startswith(b"\x1f\x8b") and len(text) <= MAX_BYTES:
            text = _read_to_limit(gzip.GzipFile(fileobj=io.BytesIO(text)))
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise RotamerError(
            f"{name}: is a truncated or damaged gzip file. Copy it again."
        ) from error
    except OSError as error:
        raise unreadable(name, error) from error
    long = len(text) > MAX_LINES and max(text.count(b"\n"), text.count(b"\r")) > MAX_LINES
    if long or len(text) > MAX_BYTES:
        raise RotamerError(
            f"{name}: is past the limit of {MAX_BYTES // 10**6} MB or {MAX_LINES:,} lines of text. "
            "Split it into models or chains."
        )
    if not text or text.isspace():
        raise RotamerError(f"{name}: is empty. Give {expected}.")
    if b"\0" in text:
        raise RotamerError(
            f"{name}: is binary or UTF-16, not plain text. Give {expected} in UTF-8."
        )
    return text.removeprefix(codecs.BOM_UTF8)


def _read_to_limit(stream: Any) -> bytes:
    """Stop just past the limit, so that a small gzip file cannot fill the memory."""
    chunks, size = [], 0
    while size <= MAX_BYTES and (chunk := stream.read(1 << 20)):
        chunks.append(chunk)
        size += len(chunk)
    return b"".join(chunks)


def check_coordinates(name: str, atoms: Atoms) -> None:
    valid = np.abs(atoms.xyz) < _FARTHEST
    if not valid.all():
        atom = int(valid.all(axis=1).argmin())
        raise RotamerError(
            f"{name}: atom {atoms.name[atom]} of {atoms.residue_label(atom)} has a coordinate that "
            f"is not a number, or is beyond {_FARTHEST:,.0f} angstroms. Mend or remove it."
        )
