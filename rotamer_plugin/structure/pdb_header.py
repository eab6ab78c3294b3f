"""The records of a PDB file other than its atoms: reading them, and keeping them true."""

import re

import numpy as np

from rotamer_plugin.structure.alignment import align
from rotamer_plugin.structure.atoms import Address, Atoms, Header, Link, changes, real_cell
from rotamer_plugin.structure.mutations import find_removed, find_renamed, is_broken
from rotamer_plugin.structure.names import WATER, residue_kinds
from rotamer_plugin.structure.pdb_fields import decode_number

_RESOLUTION = re.compile(rb"^REMARK   2 RESOLUTION\. *(\d+\.?\d*)", re.MULTILINE)
_R_FACTOR = re.compile(rb"^REMARK   3   R VALUE +\(WORKING[A-Z +]*\) *: *(\d*\.\d+)", re.MULTILINE)
# Where each record names residues: the first column of name, chain and number, counted from 0.
_RESIDUE_COLUMNS = {
    b"SSBOND": [(11, 15, 17), (25, 29, 31)],
    b"CISPEP": [(11, 15, 17), (25, 29, 31)],
    b"LINK  ": [(17, 21, 22), (47, 51, 52)],
    b"HELIX ": [(15, 19, 21), (27, 31, 33)],
    b"SHEET ": [(17, 21, 22), (28, 32, 33), (45, 49, 50), (60, 64, 65)],
    b"SITE  ": [(18, 22, 23), (29, 33, 34), (40, 44, 45), (51, 55, 56)],
    b"SEQADV": [(12, 16, 18)],
    b"MODRES": [(12, 16, 18)],
    b"HET   ": [(7, 12, 13)],
    b"TER   ": [(17, 21, 22)],
}


def _address(line: bytes, chain: int, number: int) -> Address:
    text = line.decode("latin-1").ljust(80)
    return (
        text[chain].strip(),
        decode_number(text[number : number + 4], 4),
        text[number + 4].strip(),
    )


def _read_link(line: bytes) -> tuple[Link, Link]:
    names = ["SG", "SG"]
    if line.startswith(b"LINK"):
        names = [line[start : start + 4].decode("latin-1").strip() for start in (12, 42)]
    first, second = (_address(line, *columns[1:]) for columns in _RESIDUE_COLUMNS[line[:6]])
    return Link(first, names[0]), Link(second, names[1])


def read_header(lines: list[bytes]) -> Header:
    text = b"\n".join(lines)
    resolution, r_factor = _RESOLUTION.search(text), _R_FACTOR.search(text)
    crystal = next((line for line in lines if line.startswith(b"CRYST1")), b"")
    columns = (6, 15), (15, 24), (24, 33), (33, 40), (40, 47), (47, 54)
    try:
        cell = real_cell(float(crystal[start:stop]) for start, stop in columns)
    except ValueError:
        cell = None
    return Header(
        resolution=float(resolution[1]) if resolution else None,
        r_factor=float(r_factor[1]) if r_factor else None,
        cell=cell,
        space_group=crystal[55:66].decode("latin-1").strip(),
        links=tuple(_read_link(line) for line in lines if line[:6] in (b"SSBOND", b"LINK  ")),
    )


def follow_mutations(lines: np.ndarray, header: np.ndarray, old: Atoms, new: Atoms) -> None:
    """Edit `lines` at the indices in `header`. A record that no longer holds becomes None."""
    renamed, removed = find_renamed(old, new), find_removed(old, new)
    if not renamed and not removed:
        return
    sequences: dict[str, list[int]] = {}
    for index in header:
        line = lines[index] or b""
        kind = line[:6]
        if kind == b"SEQRES":
            sequences.setdefault(line[11:12].decode("latin-1").strip(), []).append(index)
        if kind in (b"SSBOND", b"LINK  ") and is_broken(_read_link(line), renamed, removed):
            lines[index] = None
            continue
        for name, chain, number in _RESIDUE_COLUMNS.get(kind, []):
            if new_name := renamed.get(_address(line, chain, number)):
                line = line[:name] + new_name.encode() + line[name + 3 :]
                lines[index] = None if kind in (b"MODRES", b"HET   ") else line
    for chain_id in {address[0] for address in renamed} & sequences.keys():
        _rename_in_sequence(lines, sequences[chain_id], old[old.chain == chain_id], renamed)


def _rename_in_sequence(
    lines: np.ndarray, records: list[int], chain: Atoms, renamed: dict[Address, str]
) -> None:
    """Find each residue's place in the SEQRES records, which also list the unobserved ones."""
    places = [
        (index, column)
        for index in records
        for column in range(19, 70, 4)
        if lines[index][column : column + 3].strip()
    ]
    listed = [lines[i][column : column + 3].decode("latin-1").strip() for i, column in places]
    first = changes([chain.number, chain.icode]) & (chain.model == 0)
    residues = np.flatnonzero(first & (residue_kinds(chain.residue_name) != WATER))
    gap_before = np.diff(chain.number[residues], prepend=0) > 1
    matches = align(chain.residue_name[residues], np.array(listed), gap_before)
    for atom, place in zip(residues, matches, strict=True):
        if place >= 0 and (name := renamed.get(chain.address(atom))):
            index, column = places[place]
            lines[index] = lines[index][:column] + name.encode() + lines[index][column + 3 :]
