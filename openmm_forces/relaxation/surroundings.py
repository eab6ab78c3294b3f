"""What a model relaxes among, beside its own atoms: a frame, and its neighbours in the crystal."""

from dataclasses import replace

import numpy as np

from openmm_forces.relaxation.settings import RelaxSettings
from rotamer_plugin.chemistry import ELEMENT
from rotamer_plugin.scene import Scene
from rotamer_plugin.structure import Model, read_structure
from rotamer_plugin.structure.crystal import with_crystal_neighbours
from rotamer_plugin.structure.frame import frame_atoms, with_frame


def surrounded(model: Model, settings: RelaxSettings) -> Scene:
    """Return the model's scene, with those atoms behind its own obstacles and waters."""
    scene = model.scene
    if settings.frame is not None:
        scene = with_frame(scene, frame_atoms(read_structure(settings.frame)))
    if not settings.symmetry:
        return scene
    crystal, _ = with_crystal_neighbours(scene, model.header, model.name)
    present = ~np.isnan(crystal.xyz[:, :, 0])
    present[: len(scene)] = False
    return replace(
        scene,
        obstacle_xyz=np.concatenate([crystal.obstacle_xyz, crystal.xyz[present]]),
        obstacle_element=np.append(crystal.obstacle_element, ELEMENT[crystal.types][present]),
    )
