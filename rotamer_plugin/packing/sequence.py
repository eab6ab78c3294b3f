"""Threading a sequence onto a model, as SCWRL4 and FASPR do."""

import os
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.errors import RotamerError
from rotamer_plugin.filenames import PathLike
from rotamer_plugin.packing.mutation import TYPE_OF_LETTER, UNCHANGED
from rotamer_plugin.structure.model import Model
from rotamer_plugin.structure.names import one_letter
from rotamer_plugin.structure.pairing import split_chains
from rotamer_plugin.structure.read import read_text


def read_sequence(source: PathLike) -> str:
    """Return the letters of a FASTA or plain file. Text that names no file is the sequence."""
    if isinstance(source, str) and not os.path.isfile(source):
        letters = "".join(source.split())
        if letters.isascii() and letters.isalpha():
            return letters
    lines = read_text(Path(source), "a FASTA or plain sequence file").splitlines()
    body = b"".join(line for line in lines if not line.lstrip().startswith((b">", b";", b"#")))
    return re.sub(rb"[^A-Za-z]", b"", body).decode()


def thread_sequence(model: Model, sequence: str) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Return for each of the r residues its new type or UNCHANGED, and whether it is to be kept."""
    atoms, residues = model.atoms, model.residues
    has_backbone = residues.atom_index[:, :3].min(axis=1) >= 0
    rows = np.flatnonzero(model.is_amino_acid & (has_backbone | (residues.kind >= 0)))
    sizes = [len(chain) for chain in split_chains(atoms[residues.first[rows]]).values()]
    if set(sizes) == {len(sequence)}:
        sequence *= len(sizes)
    # SCWRL4 and FASPR see neither HETATM records nor residues without a backbone.
    seen_by_peers = rows[has_backbone[rows] & ~atoms.hetero[residues.first[rows]]]
    if len(sequence) == len(seen_by_peers):
        rows = seen_by_peers
    if len(sequence) != len(rows):
        raise RotamerError(
            f"{model.name}: has {len(rows)} amino acids (chains of "
            f"{', '.join(map(str, sizes[:12]))}), but the sequence has {len(sequence)} letters. "
            "Give one letter for each residue that has coordinates, in the file's order."
        )
    new_type, keep = np.full(len(residues), UNCHANGED), np.zeros(len(residues), bool)
    names = atoms.residue_name[residues.first[rows]].tolist()
    for residue, name, letter in zip(rows.tolist(), names, sequence, strict=True):
        keep[residue] = letter.islower() or letter == "X"
        if letter.upper() in ("X", one_letter(name)):
            continue
        if letter.upper() not in TYPE_OF_LETTER:
            raise RotamerError(
                f"{model.name}: the sequence has {letter} for "
                f"{atoms.residue_label(residues.first[residue])}, which is not one of the 20 amino "
                "acids. Write X to leave a residue alone."
            )
        new_type[residue], keep[residue] = TYPE_OF_LETTER[letter.upper()], False
    return new_type, keep
