"""A structure straight from columns of atoms, for callers that have no file and want none."""

from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from rotamer_plugin.errors import RotamerError
from rotamer_plugin.structure import Structure
from rotamer_plugin.structure.atoms import Atoms, Header
from rotamer_plugin.structure.convert import Document
from rotamer_plugin.structure.read import check_coordinates


class _NoDocument(NamedTuple):
    name: str
    header: Header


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


def in_memory(name: str, atoms: Atoms, header: Header | None = None) -> Structure:
    """Return a structure that can be packed and measured, but not written."""
    if not len(atoms):
        raise RotamerError(f"{name}: has no atoms. Give a protein.")
    check_coordinates(name, atoms)
    return Structure(cast(Document, _NoDocument(name, header or Header())), atoms)


def refuse(options: dict[str, Any], function: str, *names: str) -> None:
    """Reject the keywords of `pack` that a function cannot pass on."""
    for name in options.keys() & names:
        raise TypeError(f"{function}() got an unexpected keyword argument {name!r}")
