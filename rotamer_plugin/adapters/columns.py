"""A structure straight from columns of atoms, for callers that have no file and want none."""

from typing import Any, NamedTuple, cast

from rotamer_plugin.errors import RotamerError
from rotamer_plugin.structure import Structure
from rotamer_plugin.structure.atoms import Atoms, Header
from rotamer_plugin.structure.convert import Document
from rotamer_plugin.structure.read import check_coordinates


class _NoDocument(NamedTuple):
    name: str
    header: Header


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
