"""One residue's ranked rotamers as the models of a structure, to look at in a viewer."""

from typing import Any, NamedTuple

import numpy as np

from rotamer_plugin.building import build_side_chains
from rotamer_plugin.chemistry import CB, CHI_COUNT
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.library.kinds import KINDS
from rotamer_plugin.ranking.rank import rank
from rotamer_plugin.structure import Source, Structure, read_structure
from rotamer_plugin.structure.atoms import concatenate
from rotamer_plugin.structure.rebuild import replace_side_chains
from rotamer_plugin.structure.selection import residue_labels, select_residues


class RotamerStates(NamedTuple):
    """structure : The residue alone, with a model for each rotamer, the likeliest first.
    rows : For each model its rotamer, probability, and chi in degrees.
    """

    structure: Structure
    rows: list[dict[str, Any]]


def rotamer_states(
    source: Source, residue: str, top: int | None = None, **options: Any
) -> RotamerStates:
    """Rank the first model, and build the `top` rotamers of a residue such as "A:42".

    options : Keywords of `rank`.
    """
    if top is not None and top < 1:
        raise RotamerError(f"--top is {top}. Give 1 or more.")
    structure = read_structure(source)
    structure = structure.without(structure.atoms.model > 0)
    (model,) = structure.models
    chosen = select_residues(model, residue)[model.scene_residues]
    found = np.flatnonzero(chosen & (CHI_COUNT[model.scene.types] > 0))
    if chosen.sum() != 1 or not len(found):
        raise RotamerError(
            f"{model.name}: '{residue}' is not one standard residue with rotamers. "
            "Name a single one, other than Ala and Gly, as in A:42."
        )
    ranked = rank(structure, **options)[residue_labels(model.labels)[found[0]]]
    chi, kind = ranked.chi[:top], KINDS[ranked.name]
    backbone = model.atom_index[found[0], :CB]
    states = structure.without(~np.isin(np.arange(len(model.atoms)), backbone)).repeated(len(chi))
    pieces = []
    for state, angles in zip(states.models, chi, strict=True):
        padded = np.radians(np.pad(angles, (0, 4 - len(angles))))[None]
        xyz = build_side_chains(state.scene.types, state.scene.xyz, padded)
        pieces.append(replace_side_chains(state, xyz))
    rows = [
        {
            "model": k + 1,
            "rotamer": kind.labels[kind.rotamer_of(angles)],
            "probability": round(float(ranked.probability[k]), 4),
            **{f"chi{j}": round(angle, 1) for j, angle in enumerate(angles.tolist(), 1)},
        }
        for k, angles in enumerate(chi)
    ]
    return RotamerStates(Structure(states.document, concatenate(pieces)), rows)
