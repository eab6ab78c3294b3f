"""Point mutations: reading them, and cutting the old side chains out of a model."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.chemistry import CA, CB, GLY, PRO, RESIDUE_TYPES, TYPE_INDEX, N
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.structure.atoms import Atoms
from rotamer_plugin.structure.hydrogens import find_parents
from rotamer_plugin.structure.model import Model
from rotamer_plugin.structure.names import TERMINAL, TYPE_NAMES, one_letter
from rotamer_plugin.structure.selection import in_chain, split_terms

UNCHANGED = -1
TYPE_OF_LETTER = {kind.letter: index for index, kind in enumerate(RESIDUE_TYPES)}
_TYPE_OF_CODE = TYPE_INDEX | TYPE_OF_LETTER
_NUMBER = r"(?P<number>-?[0-9]{1,9})(?P<icode>[A-Z]?)"
_FORMS = [
    re.compile(rf"(?:(?P<chain>[^:]*):)?{form}", re.IGNORECASE)
    for form in (
        rf"(?P<old>){_NUMBER}:(?P<new>\w+)",
        rf"(?P<old>[A-Z]){_NUMBER}(?P<new>[A-Z])",
        rf"(?P<old>[A-Z]{{3}}){_NUMBER}(?P<new>[A-Z]{{3}})",
    )
]


def read_mutations(model: Model, texts: str | Iterable[str]) -> NDArray[np.int64]:
    """Return (r,), the type asked for at each residue, or UNCHANGED."""
    atoms, first = model.atoms, model.residues.first
    wanted = np.full(len(first), UNCHANGED)
    for text in (word for term in split_terms(texts) for word in _words(term)):
        parts = next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)
        if not parts or parts["new"].upper() not in _TYPE_OF_CODE:
            raise RotamerError(
                f"'{text}' is not a mutation to a standard amino acid. Write A:42:TRP or A:L42W."
            )
        here = in_chain(model, parts["chain"] or "") & (atoms.number[first] == int(parts["number"]))
        here &= np.strings.upper(atoms.icode[first]) == parts["icode"].upper()
        found = np.flatnonzero(here & model.is_amino_acid)
        if len(found) != 1:
            labels = ", ".join(atoms.residue_label(atom) for atom in first[found[:4]])
            problem = f"matches several residues ({labels})" if labels else "matches no amino acid"
            raise RotamerError(f"{model.name}: '{text}' {problem}. Check its chain and number.")
        residue, kind = found[0], _TYPE_OF_CODE[parts["new"].upper()]
        label, name = atoms.residue_label(first[residue]), str(atoms.residue_name[first[residue]])
        old, letter = parts["old"].upper(), one_letter(name)
        if old not in ("", name, letter) and one_letter(old) != letter.replace("X", "?"):
            raise RotamerError(
                f"{model.name}: '{text}' expects {old}, but the residue is {label}. "
                "Check the numbering."
            )
        if wanted[residue] not in (UNCHANGED, kind):
            raise RotamerError(f"{model.name}: {label} is given two mutations. Keep one.")
        wanted[residue] = kind
    return wanted


def _words(term: str) -> list[str]:
    return re.sub(r"\s*:\s*", ":", term).split()


def strip_side_chains(model: Model, new_type: NDArray[np.int64], freed: np.ndarray) -> Atoms:
    """Return the atoms with each mutated residue renamed and cut to its backbone.

    new_type : (r,) Or UNCHANGED. freed : (r,) Cysteines that lose their disulfide, and so their
    force-field name.
    """
    atoms, residues = model.atoms, model.residues
    mutated = new_type != UNCHANGED
    for residue in np.flatnonzero(mutated & (residues.atom_index[:, :3] < 0).any(axis=1))[:1]:
        raise RotamerError(
            f"{model.name}: {atoms.residue_label(residues.first[residue])} lacks N, CA or C, so it "
            "cannot be mutated. Rebuild its backbone first."
        )
    old, new = residues.kind[residues.of_atom], new_type[residues.of_atom]
    backbone = (residues.slot >= 0) & (residues.slot < CB) | (atoms.name == "OXT")
    backbone |= (residues.slot == TERMINAL) & (old >= 0)
    child, parent = find_parents(model)
    # Gly and Pro have other backbone hydrogens, and a residue outside the scene may be D.
    same_ca = (old != GLY) & (new != GLY) & (model.scene_index[residues.of_atom] >= 0)
    stays = np.where(residues.slot[parent] == CA, same_ca[parent], backbone[parent])
    backbone[child] = stays & ((residues.slot[parent] != N) | (new[parent] != PRO))
    names = np.where(freed[residues.of_atom], "CYS", atoms.residue_name)
    renamed = replace(
        atoms,
        residue_name=np.where(new == UNCHANGED, names, TYPE_NAMES[new]),
        hetero=atoms.hetero & (new == UNCHANGED),
    )
    return renamed[backbone | (new == UNCHANGED)]
