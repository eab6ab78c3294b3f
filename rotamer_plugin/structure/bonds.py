"""Bonds of side chains: disulfides, and ties to metals, ligands, glycans and other residues."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.chemistry import CA, CB, CYS, DISULFIDE_BOND, ELEMENT, SG, TYPE_INDEX
from rotamer_plugin.neighbours import is_near, neighbours
from rotamer_plugin.structure.atoms import Link
from rotamer_plugin.structure.names import IS_METAL, WATER

if TYPE_CHECKING:
    from rotamer_plugin.structure.model import Model

UNKNOWN, FREE = -1, -2
# All in angstroms.
LONGEST_DISULFIDE = 2.8
_DISULFIDE_CA = 7.6
_TO_METAL = 2.9
_COVALENT = (1.15, 1.75)
_TO_SULFUR_OR_PHOSPHORUS = (1.45, 2.25)
_DECLARED = 3.2
_TWO_BONDS_APART = 2.0
_ACYL_CARBONS = {"ASP": 5, "ASN": 5, "GLU": 6, "GLN": 6}  # Slots.


def _declared_bonds(model: "Model") -> Iterator[tuple[int, int, Link, Link]]:
    """Yield the residues at both ends of each bond in the header, and the ends themselves."""
    if not model.header.links:
        return
    atoms, first = model.atoms, model.residues.first
    numbers = [end.address[1] for bond in model.header.links for end in bond]
    named = np.flatnonzero(np.isin(atoms.number[first], numbers))[::-1]
    residue = {atoms.address(first[index]): index for index in named.tolist()}
    for one, other in model.header.links:
        if one.address in residue and other.address in residue:
            yield residue[one.address], residue[other.address], one, other


def find_disulfides(model: "Model", types: np.ndarray, xyz: np.ndarray) -> NDArray[np.int64]:
    """Return `Scene.disulfide`. The header counts only where a sulfur is missing."""
    partner = np.full(len(types), UNKNOWN)
    cysteines = np.flatnonzero(types == CYS)
    if not len(cysteines):
        return partner
    has_sulfur = ~np.isnan(xyz[:, SG, 0])
    whole, bare = cysteines[has_sulfur[cysteines]], cysteines[~has_sulfur[cysteines]]
    pairs = []
    if len(whole):
        near = neighbours(xyz[whole, SG], xyz[whole, SG], LONGEST_DISULFIDE)
        one, other = whole[near.query], whole[near.index]
        order = np.argsort(
            np.abs(np.linalg.norm(xyz[one, SG] - xyz[other, SG], axis=1) - DISULFIDE_BOND)
        )
        pairs = list(zip(one[order], other[order], strict=True))
    if len(bare):
        for a, b, end_a, end_b in _declared_bonds(model):
            i, j = model.scene_index[[a, b]]
            if end_a.atom == end_b.atom == "SG" and min(i, j) >= 0 and types[i] == types[j] == CYS:
                close = np.linalg.norm(xyz[i, CA] - xyz[j, CA]) < _DISULFIDE_CA
                pairs += [(i, j)] * int(close and not has_sulfur[[i, j]].all())
    for i, j in pairs:
        if i != j and partner[i] == partner[j] == UNKNOWN:
            partner[i], partner[j] = j, i
    single, bare = whole[partner[whole] == UNKNOWN], bare[partner[bare] == UNKNOWN]
    if len(single) and len(bare):
        single = single[~is_near(xyz[single, CA], xyz[bare, CA], _DISULFIDE_CA)]
    partner[single] = FREE
    names = model.atoms.residue_name[model.first_atom[cysteines]]
    thiols = cysteines[(names == "CYM") | (names == "CYSH")]
    partner[thiols[partner[thiols] == UNKNOWN]] = FREE
    return partner


def find_ties(model: "Model") -> NDArray[np.int64]:
    """Return for each residue of the scene an atom that its side chain is bonded to, or -1.

    Disulfides between the scene's own residues are not ties.
    """
    scene, atoms = model.scene, model.atoms
    tie = np.full(len(scene), -1)
    present = ~np.isnan(scene.xyz[:, :, 0])
    present[:, :CB] = False
    if not present.any():
        return tie
    reactive = present & (ELEMENT[scene.types] != 6)
    for name, carbon in _ACYL_CARBONS.items():
        reactive[:, carbon] |= present[:, carbon] & (scene.types == TYPE_INDEX[name])
    residue, slot = np.nonzero(reactive)
    own = model.atom_index[residue, slot]

    metals = model.obstacle_atoms[IS_METAL[scene.obstacle_element]]
    near = neighbours(model.xyz[own], model.xyz[metals], _TO_METAL)
    ligand = atoms.element[own[near.query]] != 6
    tie[residue[near.query[ligand]]] = metals[near.index[ligand]]

    others = np.concatenate([model.obstacle_atoms, model.atom_index[model.atom_index >= 0]])
    near = neighbours(model.xyz[own], model.xyz[others], _TO_SULFUR_OR_PHOSPHORUS[1])
    a, b = own[near.query], others[near.index]
    apart = model.residues.of_atom[a] != model.residues.of_atom[b]
    for i, one, other in zip(residue[near.query[apart]], a[apart], b[apart], strict=True):
        if tie[i] < 0 and _is_covalent(model, i, one, other):
            tie[i] = other

    for first, second, end_a, end_b in _declared_bonds(model):
        ends = [(first, end_a.atom), (second, end_b.atom)]
        for (here, name), (there, other_name) in (ends, ends[::-1]):
            i = model.scene_index[here]
            if i < 0 or tie[i] >= 0 or model.residues.kind[there] == WATER:
                continue
            if name == other_name == "SG" and model.scene_index[there] >= 0:
                continue
            side = model.atom_index[i, present[i]]
            for one in side[atoms.name[side] == name]:
                for other in model.atoms_of(there):
                    distance = np.linalg.norm(model.xyz[one] - model.xyz[other])
                    if atoms.name[other] == other_name and distance < _DECLARED:
                        tie[i] = other
    return tie


def _is_covalent(model: "Model", i: int, one: int, other: int) -> bool:
    """Tell a bond from a clash, which packing is there to remove."""
    atoms, xyz = model.atoms, model.xyz
    elements = {int(atoms.element[one]), int(atoms.element[other])}
    low, high = _TO_SULFUR_OR_PHOSPHORUS if elements & {15, 16, 33, 34} else _COVALENT
    if elements <= {7, 8} or not low < np.linalg.norm(xyz[one] - xyz[other]) < high:
        return False
    partner = model.residues.of_atom[other]
    if model.scene_index[partner] >= 0:
        # Between standard residues only amides count: isopeptide bonds, and a lasso's ring.
        amine, acyl = sorted((one, other), key=lambda atom: -atoms.element[atom])
        if atoms.name[amine] not in ("NZ", "N") or atoms.name[acyl] not in ("C", "CG", "CD"):
            return False
        group = model.atoms_of(model.residues.of_atom[acyl])
        bonded = np.linalg.norm(xyz[group] - xyz[acyl], axis=1) < _COVALENT[1]
        if np.isin(atoms.element[group[bonded]], (7, 8)).sum() != 1:
            return False
    theirs = model.atoms_of(partner)
    theirs = theirs[model.residues.major[theirs] & (atoms.element[theirs] != 1)]
    distances = np.linalg.norm(model.scene.xyz[i, :, None] - xyz[theirs], axis=2)
    return np.count_nonzero(distances < _TWO_BONDS_APART) == 1
