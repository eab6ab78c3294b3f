"""From relaxed particles back to the atoms of their model."""

from dataclasses import replace

import numpy as np

from openmm_forces.relaxation.molecule import Molecule
from rotamer_plugin.chemistry import CA, CB, C, N, O
from rotamer_plugin.geometry import superposed
from rotamer_plugin.structure.atoms import Atoms


def to_atoms(molecule: Molecule, xyz: np.ndarray, hydrogens: bool) -> Atoms:
    """Return the model's atoms at the particles' `xyz`, with the heavy atoms that it lacked."""
    model, xyz = molecule.model, xyz[: len(molecule)]
    moved = (molecule.source >= 0) & ~molecule.fixed
    step = np.zeros_like(model.xyz)
    _carry_other_conformers(molecule, xyz, step)
    step[molecule.source[moved]] = xyz[moved] - model.xyz[molecule.source[moved]]
    child, parent = molecule.child, molecule.parent
    riders = ~np.isin(child, molecule.source)
    step[child[riders]] = step[parent[riders]]
    atoms = replace(model.atoms, xyz=model.atoms.xyz + step)

    new = (molecule.source < 0) & ~molecule.dummy & ((molecule.element > 1) | hydrogens)
    residue, slot = molecule.residue[new], molecule.slot[new]
    like = model.atom_index[residue, np.where(slot == O, C, slot)]
    after = np.where(slot == O, like, model.residues.last[model.scene_residues[residue]])
    shift = 0 if model.shift is None else model.shift[like]
    return atoms.insert(after, like, molecule.name[new], molecule.element[new], xyz[new] - shift)


def _carry_other_conformers(molecule: Molecule, xyz: np.ndarray, step: np.ndarray) -> None:
    """Move each minor conformer as one body with its residue's N, CA, C and CB."""
    model = molecule.model
    minor = ~model.residues.major
    for i in molecule.residues[model.residues.any(minor)[model.scene_residues[molecule.residues]]]:
        core = molecule.index[i, [N, CA, C, CB]]
        core = core[core >= 0]
        atoms = model.atoms_of(model.scene_residues[i])
        atoms = atoms[minor[atoms]]
        step[atoms] = superposed(model.xyz[atoms], molecule.xyz[core], xyz[core]) - model.xyz[atoms]
