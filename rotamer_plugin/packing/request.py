"""What the user asks of one packing, and the structure after the changes to its sequence."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.errors import RotamerError
from rotamer_plugin.packing.mutation import UNCHANGED, read_mutations, strip_side_chains
from rotamer_plugin.packing.sequence import thread_sequence
from rotamer_plugin.structure import Model, Structure
from rotamer_plugin.structure.atoms import concatenate
from rotamer_plugin.structure.model import PROBLEMS


@dataclass(frozen=True)
class Request:
    """The arguments of `pack` that choose residues, with their files read."""

    only_missing: bool = False
    select: list[str] | None = None
    fix: list[str] | None = None
    mutate: Sequence[str] = ()
    sequence: str | None = None
    template: Structure | None = None
    keep_template: bool = False
    frame: Structure | None = None

    @property
    def is_local(self) -> bool:
        """Whether only the surroundings of the mutations are repacked."""
        wider = self.only_missing or self.sequence is not None or self.select is not None
        return bool(self.mutate) and not wider


@dataclass(frozen=True, eq=False)
class Edited:
    """A model whose mutated residues are renamed and bare. Arrays are over all its r residues.

    old_name, old_type : Before the mutations. sites : Named in a point mutation.
    kept : In lower case in the sequence. freed : A cysteine whose partner was mutated.
    """

    model: Model
    old_name: NDArray[np.str_]
    old_type: NDArray[np.int64]
    sites: NDArray[np.bool_]
    mutated: NDArray[np.bool_]
    kept: NDArray[np.bool_]
    freed: NDArray[np.bool_]


def edit_sequence(structure: Structure, request: Request) -> tuple[Structure, list[Edited]]:
    pieces, marks = [], []
    for model in structure.models:
        residues = model.residues
        new_type, kept = np.full(len(residues), UNCHANGED), np.zeros(len(residues), bool)
        if request.sequence is not None:
            new_type, kept = thread_sequence(model, request.sequence)
        asked = read_mutations(model, request.mutate)
        sites = asked != UNCHANGED
        new_type = np.where(sites, asked, new_type)
        new_type[(new_type == residues.kind) & (model.scene_index >= 0)] = UNCHANGED
        mutated, freed = new_type != UNCHANGED, np.zeros(len(residues), bool)
        partners = model.scene.disulfide[mutated[model.scene_residues]]
        freed[model.scene_residues[partners[partners >= 0]]] = True
        freed &= ~mutated
        pieces.append(strip_side_chains(model, new_type, freed) if mutated.any() else model.atoms)
        old_name = model.atoms.residue_name[residues.first]
        marks.append((old_name, np.maximum(residues.kind, 0), sites, mutated, kept & ~sites, freed))
    before = structure.models
    if any(piece is not model.atoms for piece, model in zip(pieces, before, strict=True)):
        structure = Structure(structure.document, concatenate(pieces))
    edits = [Edited(model, *mark) for model, mark in zip(structure.models, marks, strict=True)]
    for edited in edits:
        _check_mutated(edited)
    return structure, edits


def _check_mutated(edited: Edited) -> None:
    model = edited.model
    if len(model.residues) != len(edited.mutated):
        raise RotamerError(
            f"{model.name}: a mutated residue has the same number as another. Renumber the chain."
        )
    for residue in np.flatnonzero(edited.mutated & (model.scene_index < 0))[:1]:
        raise RotamerError(
            f"{model.name}: {model.atoms.residue_label(model.residues.first[residue])} cannot be "
            f"mutated ({PROBLEMS[model.problem[residue]]}). Mend its backbone first."
        )
