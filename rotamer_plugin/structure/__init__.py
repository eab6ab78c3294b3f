"""Structure files: reading them into flat arrays, and writing edits back without loss."""

from rotamer_plugin.structure.model import Model
from rotamer_plugin.structure.read import Source, read_structure
from rotamer_plugin.structure.structure import Structure

__all__ = ["Model", "Source", "Structure", "read_structure"]
