"""PDB text. Writing changes only the records of atoms that changed, and keeps every other line."""

import re
from functools import cached_property
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.errors import RotamerError
from rotamer_plugin.ragged import offsets_of
from rotamer_plugin.structure.atoms import Atoms
from rotamer_plugin.structure.names import SYMBOLS, find_elements
from rotamer_plugin.structure.pdb_fields import (
    SPACE,
    UNREADABLE,
    Grid,
    join_rows,
    put_field,
    read_decimals,
    read_residue_numbers,
    read_text,
    serial_field,
    text_field,
    to_grid,
    write_decimals,
)
from rotamer_plugin.structure.pdb_header import follow_mutations, read_header

_ATTACHED = (b"ANIS", b"SIGA", b"SIGU")  # Records that describe the atom above them.
# No force field lengthens these names, so a letter after one belongs to the chain id.
_SHORT_NAMES = ["ALA", "GLY", "ILE", "LEU", "PHE", "PRO", "SER", "THR", "VAL", "HOH", "A", "G"]
_INDENTED_ATOM = re.compile(rb"\s+(ATOM|HETATM)\s*\d+\s")


class PdbDocument:
    """The lines of a PDB file, with its atoms and header as read."""

    format = "pdb"

    def __init__(self, text: bytes, name: str) -> None:
        self.name = name
        self.lines = np.array(text.splitlines(), object)
        starts = self.lines.astype("S6")
        self.kinds = starts.astype("S4")
        is_atom = (self.kinds == b"ATOM") | (starts == b"HETATM")
        self.atom_lines = np.flatnonzero(is_atom)
        self.other_lines = np.flatnonzero(~is_atom)
        others = self.lines[self.other_lines].tolist()
        for index, line in zip(self.other_lines.tolist(), others, strict=True):
            if line[:1] in b" \t" and _INDENTED_ATOM.match(line):
                raise self._error(index, "is indented. PDB records must start in column 1")
        if not len(self.atom_lines):
            raise RotamerError(f"{name}: holds no atoms. Give a PDB or mmCIF file.")
        records = self.lines[self.atom_lines].tolist()
        self.grid, self.lengths = to_grid(records), np.fromiter(map(len, records), np.int64)
        self._check_last_line(text)
        self.atoms = self._read_atoms()
        self.header = read_header(others)

    def _error(self, line: int, problem: str) -> RotamerError:
        return RotamerError(f"{self.name}: line {line + 1} {problem}.")

    def _check_last_line(self, text: bytes) -> None:
        last = len(self.lines) - 1
        if text.endswith((b"\n", b"\r")):
            return
        short = len(self.lines[last]) < len(self.lines[self.atom_lines[-2:][0]].rstrip()) - 1
        if short and (self.atom_lines[-1] == last or self.kinds[last] in (b"A", b"AT", b"ATO")):
            raise self._error(last, "is cut short, so the file is truncated. Copy it again")

    def _read_atoms(self) -> Atoms:
        grid = self.grid
        xyz = np.stack([read_decimals(grid, start, start + 8) for start in (30, 38, 46)], axis=1)
        number, icode = read_residue_numbers(grid)
        unreadable = np.isnan(xyz @ np.ones(3)) | (grid[:, 52] == SPACE)
        for bad, problem in (
            (unreadable, "has no valid x, y and z in columns 31 to 54"),
            (number == UNREADABLE, "has no valid residue number in columns 23 to 26"),
        ):
            if bad.any():
                atom = int(bad.argmax())
                label = " ".join(grid[atom, 12:27].tobytes().decode("latin-1").split())
                problem = f"({label}) {problem}. Mend or remove it; the file may be truncated"
                raise self._error(self.atom_lines[atom], problem)
        residue_name, chain = self._read_names()
        name = read_text(grid, 12, 16)
        occupancy, b_factor = read_decimals(grid, 54, 60), read_decimals(grid, 60, 66)
        # Before 1996, columns 73 to 80 held the entry's code and a line number.
        old_layout = (grid[:, 79] - np.uint8(48) < 10).all() and (grid[:, 78] < 58).all()
        return Atoms(
            model=self._number_models(),
            chain=chain,
            segment=np.full(len(grid), "") if old_layout else read_text(grid, 72, 76),
            number=number,
            icode=icode,
            residue_name=residue_name,
            hetero=grid[:, 0] == ord("H"),
            name=name,
            altloc=read_text(grid, 16, 17),
            element=find_elements(
                read_text(grid, 76, 78), name, residue_name, grid[:, 12] != SPACE
            ),
            occupancy=np.where(np.isnan(occupancy), 1.0, occupancy),
            b_factor=np.where(np.isnan(b_factor), 0.0, b_factor),
            xyz=xyz,
            row=np.arange(len(grid)),
            added=np.zeros(len(grid), bool),
        )

    def _read_names(self) -> tuple[NDArray[np.str_], NDArray[np.str_]]:
        """Column 21 ends a four-letter residue name, or starts a two-letter chain id."""
        names, chain = read_text(self.grid, 17, 20), read_text(self.grid, 21, 22)
        used = self.grid[:, 20] != SPACE
        if not used.any():
            return names, chain
        pairs = read_text(self.grid, 20, 22)
        long_chain = np.isin(pairs, pairs[used & (chain != "") & np.isin(names, _SHORT_NAMES)])
        long_names = read_text(self.grid, 17, 21)
        return np.where(long_chain, names, long_names), np.where(long_chain, pairs, chain)

    def _number_models(self) -> NDArray[np.int64]:
        kinds = self.kinds[self.other_lines]
        borders = self.other_lines[(kinds == b"MODE") | (kinds == b"ENDM")]
        starts = np.searchsorted(self.atom_lines, borders)
        if not len(borders):
            # END parts the frames of a trajectory, but also a receptor from a ligand joined to it.
            ends = self.other_lines[(kinds == b"END") | (kinds == b"END ")]
            starts = np.searchsorted(self.atom_lines, ends)
            size, labels = int(starts[0]) if len(starts) else 0, self.grid[:, 12:27]
            if not size or len(labels) % size or (labels[size:] != labels[:-size]).any():
                starts = starts[:0]
        first = np.zeros(len(self.grid) + 1, np.int64)
        first[starts[starts > 0]] = 1
        return np.cumsum(first[:-1])

    @cached_property
    def attached_lines(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The ANISOU and similar lines, and the atom of each."""
        kinds = self.kinds[self.other_lines]
        lines = self.other_lines[np.logical_or.reduce([kinds == kind for kind in _ATTACHED])]
        lines = lines[lines > self.atom_lines[0]]
        return lines, np.searchsorted(self.atom_lines, lines) - 1

    def render(self, atoms: Atoms) -> bytes:
        """Return the file with `atoms` in place of its own."""
        grid, moved = self._edit_records(atoms)
        kept = np.flatnonzero(~atoms.added)
        new_index = np.full(len(self.atoms), -1)
        new_index[atoms.row[kept]] = kept
        lines = self.lines.copy()
        attached, owner = self.attached_lines
        if len(kept) != len(atoms) or len(kept) != len(self.atoms):
            self._renumber(atoms, grid, lines, new_index)
        # An ellipsoid measured at the old position says nothing of the new one.
        stale = (new_index[owner] < 0) | moved[new_index[owner]]
        lines[attached[stale]] = None
        for line, atom in zip(attached[~stale], new_index[owner[~stale]], strict=True):
            lines[line] = lines[line][:6] + grid[atom, 6:27].tobytes() + lines[line][27:]
        follow_mutations(lines, self.other_lines, self.atoms, atoms)

        last_line = self.atom_lines.copy()
        last_line[owner] = attached
        place = np.where(atoms.added, 0, last_line[atoms.row])
        place = np.where(atoms.added, np.maximum.accumulate(place), self.atom_lines[atoms.row])
        return self._join(atoms, grid, place, lines)

    def repeat(self, atoms: Atoms, count: int) -> "PdbDocument":
        """Return a document that has the models of `atoms`, `count` times over."""
        once = PdbDocument(self.render(atoms), self.name)
        first, last = once.atom_lines[[0, -1]]
        while last + 1 < len(once.lines) and once.kinds[last + 1] in (b"TER", b"TER ", *_ATTACHED):
            last += 1
        index = np.arange(len(once.lines))
        border = np.isin(once.kinds, [b"MODE", b"ENDM", b"NUMM", b"MAST", b"END", b"END "])
        model = once.atoms.model[np.searchsorted(once.atom_lines, index, "right") - 1]
        inside = (index >= first) & (index <= last) & ~border
        models = [once.lines[inside & (model == k)] for k in range(atoms.model[-1] + 1)]
        lines = once.lines[(index < first) & ~border].tolist()
        for number, body in enumerate(models * count, 1):
            lines += [b"MODEL %8d" % number, *body, b"ENDMDL"]
        lines += [*once.lines[(index > last) & ~border], b"END\n"]
        return PdbDocument(b"\n".join(lines), self.name)

    def _join(self, atoms: Atoms, grid: Grid, place: np.ndarray, lines: np.ndarray) -> bytes:
        """Merge the atoms' records, which belong at the line numbers `place`, with the others."""
        lengths = self.lengths[atoms.row]
        cut = np.maximum(np.minimum(lengths, 80), 54)
        text, ends = join_rows(grid, cut).data, offsets_of(cut + 1)
        # What is to be inserted, and at which byte: other lines, and all past column 80.
        offsets = ends[np.searchsorted(place, self.other_lines)].tolist()
        others = zip(offsets, lines[self.other_lines].tolist(), strict=True)
        inserts = [(at, line + b"\n") for at, line in others if line is not None]
        for atom in np.flatnonzero(lengths > 80):
            inserts.append((ends[atom + 1] - 1, self.lines[self.atom_lines[atoms.row[atom]]][80:]))
        pieces: list[bytes | memoryview] = []
        done = 0
        for at, insert in sorted(inserts, key=itemgetter(0)):
            pieces += text[done:at], insert
            done = at
        return b"".join([*pieces, text[done:]])

    def _edit_records(self, atoms: Atoms) -> tuple[Grid, NDArray[np.bool_]]:
        old, grid = self.atoms, self.grid.take(atoms.row, axis=0)
        moved = atoms.moved_from(old)
        xyz = atoms.xyz.compress(moved, axis=0).ravel()
        field = np.empty((len(xyz), 8), np.uint8)
        if not write_decimals(field, 0, 8, xyz, 3):
            raise RotamerError(
                f"{self.name}: a new coordinate does not fit the columns of the PDB format. "
                "Write mmCIF, or move the structure towards the origin."
            )
        put_field(grid, np.flatnonzero(moved), 30, field.reshape(-1, 24))

        named = np.flatnonzero(atoms.added | (atoms.name != old.name[atoms.row]))
        words = text_field(atoms.name[named], 4).view("<u4")
        words = np.where(words >> 24 == SPACE, words << 8 | SPACE, words)  # Start in column 14.
        put_field(grid, named, 12, words.view(np.uint8))
        rows = np.flatnonzero(atoms.added & (grid[:, 77] >= ord("A")))
        put_field(grid, rows, 76, _ELEMENT_FIELDS.take(atoms.element[rows], axis=0))

        renamed = np.flatnonzero(atoms.residue_name != old.residue_name[atoms.row])
        if len(renamed):
            grid[renamed, 17:20] = text_field(atoms.residue_name[renamed], 3)
            grid[renamed[np.strings.str_len(atoms.chain[renamed]) < 2], 20] = SPACE
            standard = renamed[old.hetero[atoms.row[renamed]] & ~atoms.hetero[renamed]]
            grid[standard, :6] = np.frombuffer(b"ATOM  ", np.uint8)
        return grid, moved

    def _renumber(self, atoms: Atoms, grid: Grid, lines: np.ndarray, new_index: np.ndarray) -> None:
        """Count the serial numbers afresh in each model, and make other records follow."""
        kinds = self.kinds[self.other_lines]
        ters = self.other_lines[(kinds == b"TER ") & (self.other_lines > self.atom_lines[0])]
        ters = ters[[bool(lines[line][6:11].strip()) for line in ters]]
        place = np.maximum.accumulate(np.where(atoms.added, 0, self.atom_lines[atoms.row]))
        serials = np.arange(len(atoms)) + np.searchsorted(ters, place)
        firsts = np.searchsorted(atoms.model, np.arange(atoms.model[-1] + 1))
        serials += 1 - serials[firsts][atoms.model]
        grid[~atoms.hetero, 5] = SPACE  # Some programs let six-digit serials spill to the left.
        put_field(grid, slice(None), 6, serial_field(serials))
        before = np.searchsorted(place, ters) - 1
        for line, field in zip(ters, serial_field(serials[before] + 1), strict=True):
            lines[line] = lines[line][:6] + field.tobytes() + lines[line][11:]

        bonds = self.other_lines[kinds == b"CONE"]
        if len(bonds):
            # Serial numbers that wrap around repeat. Readers take the first, and so do we.
            rows = np.flatnonzero((self.atoms.model == 0) & (new_index >= 0))[::-1]
            old = np.ascontiguousarray(self.grid[rows, 6:11]).view("S5")[:, 0]
            new = np.ascontiguousarray(grid[new_index[rows], 6:11]).view("S5")[:, 0]
            serial = dict(zip(np.strings.strip(old).tolist(), new.tolist(), strict=True))
            for line in bonds:
                text = lines[line]
                first, *rest = (serial.get(text[i : i + 5].strip()) for i in range(6, 66, 5))
                partners = b"".join(filter(None, rest))
                lines[line] = (
                    (b"CONECT" + first + partners).ljust(len(text)) if first and partners else None
                )
        for line in self.other_lines[kinds == b"MAST"]:
            text = lines[line]
            if text[50:55].strip() == b"%d" % len(self.atoms) and len(atoms) < 10**5:
                lines[line] = text[:50] + b"%5d" % len(atoms) + text[55:]


_ELEMENT_FIELDS = text_field(np.strings.rjust(np.array(SYMBOLS), 2), 4)
