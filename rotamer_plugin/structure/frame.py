"""Fixed atoms from a second file, which a model has to make room for."""

from dataclasses import replace

import numpy as np

from rotamer_plugin.scene import Scene
from rotamer_plugin.structure.atoms import Atoms
from rotamer_plugin.structure.names import WATER, residue_kinds
from rotamer_plugin.structure.structure import Structure


def frame_atoms(frame: Structure) -> Atoms:
    """Return the heavy atoms of the first model. Of a water, that is only its oxygen."""
    atoms = frame.models[0].atoms
    is_water = residue_kinds(atoms.residue_name) == WATER
    return atoms[np.where(is_water, atoms.element == 8, atoms.element != 1)]


def with_frame(scene: Scene, atoms: Atoms) -> Scene:
    """Append `frame_atoms` to the scene's obstacles and waters."""
    is_water = residue_kinds(atoms.residue_name) == WATER
    elements = np.where(atoms.element, atoms.element, 6)[~is_water]
    return replace(
        scene,
        obstacle_xyz=np.concatenate([scene.obstacle_xyz, atoms.xyz[~is_water]]),
        obstacle_element=np.concatenate([scene.obstacle_element, elements]),
        water_xyz=np.concatenate([scene.water_xyz, atoms.xyz[is_water]]),
    )
