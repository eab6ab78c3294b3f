"""The atoms of a file as columns, and what its header says, whatever the format."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

# Chain, number and insertion code: how header records and users name a residue.
Address = tuple[str, int, str]


@dataclass(frozen=True, eq=False)
class Atoms:
    """m atoms in file order. Names are as the file spells them, without padding.

    model : (m,) Counts from 0 and never falls.
    segment : (m,) The PDB segment, or mmCIF's label_asym_id.
    element : (m,) Atomic number. Deuterium is 1 and an unknown element is 0.
    xyz : (m, 3) Angstroms.
    row : (m,) The document's atom record that this atom is written from.
    added : (m,) Whether the atom is new, and only borrows that record's other fields.
    """

    model: NDArray[np.int64]
    chain: NDArray[np.str_]
    segment: NDArray[np.str_]
    number: NDArray[np.int64]
    icode: NDArray[np.str_]
    residue_name: NDArray[np.str_]
    hetero: NDArray[np.bool_]
    name: NDArray[np.str_]
    altloc: NDArray[np.str_]
    element: NDArray[np.int64]
    occupancy: NDArray[np.float64]
    b_factor: NDArray[np.float64]
    xyz: NDArray[np.float64]
    row: NDArray[np.int64]
    added: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, index: slice | np.ndarray) -> "Atoms":
        columns = vars(self).values()
        if isinstance(index, slice):
            return Atoms(*(column[index] for column in columns))
        rows = np.flatnonzero(index) if index.dtype == bool else index
        return Atoms(*(column.take(rows, axis=0) for column in columns))

    def insert(
        self,
        after: np.ndarray,
        like: np.ndarray,
        name: ArrayLike,
        element: ArrayLike,
        xyz: ArrayLike,
    ) -> "Atoms":
        """Add atoms, each behind the atom `after`, and with the other fields of the atom `like`."""
        order = np.argsort(np.concatenate([np.arange(len(self)), after]), kind="stable")
        source = np.concatenate([np.arange(len(self)), like])[order]
        own = {"name": name, "element": element, "xyz": xyz, "added": np.ones(len(like), bool)}
        return Atoms(
            *(
                np.concatenate([column, own[field]]).take(order, axis=0)
                if field in own
                else column.take(source)
                for field, column in vars(self).items()
            )
        )

    @property
    def chain_or_segment(self) -> NDArray[np.str_]:
        """A segment is the chain of a file without chain ids."""
        return np.where(self.chain == "", self.segment, self.chain)

    def moved_from(self, original: "Atoms") -> NDArray[np.bool_]:
        """Mark the atoms that are new, or no longer where their document has them."""
        x, y, z = (self.xyz != original.xyz.take(self.row, axis=0)).T
        return x | y | z | self.added

    def address(self, atom: int | np.integer) -> Address:
        return str(self.chain[atom]), int(self.number[atom]), str(self.icode[atom])

    def residue_label(self, atom: int | np.integer) -> str:
        """Name an atom's residue for a message, such as `SER B:82A`."""
        chain = self.chain[atom] or self.segment[atom]
        return f"{self.residue_name[atom]} {chain}:{self.number[atom]}{self.icode[atom]}"


def concatenate(parts: Sequence[Atoms]) -> Atoms:
    if len(parts) == 1:
        return parts[0]
    return Atoms(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


class Link(NamedTuple):
    """One end of a bond that the header declares."""

    address: Address
    atom: str


@dataclass(frozen=True)
class Header:
    """resolution : Angstroms, or None. cell : a, b, c in angstroms and three angles in degrees."""

    resolution: float | None = None
    r_factor: float | None = None
    cell: tuple[float, ...] | None = None
    space_group: str = ""
    links: tuple[tuple[Link, Link], ...] = ()


class Lookup:
    """A table from names to values that translates a whole column at once."""

    def __init__(self, table: Mapping[str, Any], default: Any) -> None:
        self.keys = np.array(sorted(table))
        self.values = np.array([*(table[key] for key in sorted(table)), default])

    def __call__(self, names: NDArray[np.str_]) -> np.ndarray:
        place = np.searchsorted(self.keys, names)
        return self.values[np.where(self.keys.take(place, mode="clip") == names, place, -1)]


def changes(columns: Iterable[np.ndarray]) -> NDArray[np.bool_]:
    """Mark the first row, and each row that differs from the one before it in any column."""
    differs = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return np.concatenate([[True], differs])


def real_cell(values: Iterable[float]) -> tuple[float, ...] | None:
    """Return None for the unit or zero cell that programs write in place of no cell."""
    cell = tuple(values)
    if not all(2 < length < 1e6 for length in cell[:3]) or not all(0 < a < 180 for a in cell[3:]):
        return None
    cosines = np.cos(np.radians(cell[3:]))
    return cell if 1 - (cosines**2).sum() + 2 * cosines.prod() > 1e-4 else None


def make_atoms(xyz: np.ndarray, **columns: ArrayLike) -> Atoms:
    """`columns` are chain, number, residue_name, name and element, and any other of `Atoms`."""
    count = len(xyz)
    blank, no = np.full(count, ""), np.zeros(count, bool)
    fields: dict[str, Any] = {
        "model": np.zeros(count, np.int64),
        "occupancy": np.ones(count),
        "b_factor": np.zeros(count),
        "row": np.arange(count),
        **dict.fromkeys(("segment", "icode", "altloc"), blank),
        **dict.fromkeys(("hetero", "added"), no),
    }
    return Atoms(xyz=xyz, **fields | {name: np.asarray(value) for name, value in columns.items()})
