"""The neighbours of a model in its crystal."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import gemmi
import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.chemistry import CA, ELEMENT
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.neighbours import Grid, is_near
from rotamer_plugin.scene import Scene, join_scenes
from rotamer_plugin.structure.atoms import Header
from rotamer_plugin.structure.periodic import cell_vectors

_SAME_ATOM, _CLOSEST_CA = 0.5, 2.5  # angstroms
_MOST_IMAGES = 20_000
_MOST_COLLISIONS = 4  # Of CA atoms with one image. A disordered end may cross a symmetry axis.


def _operators(header: Header, ca: np.ndarray, reach: float, name: str) -> Iterator[tuple]:
    """Yield the rotation (to be applied on the right) and shift of each image that may be near."""
    if header.cell is None:
        raise RotamerError(
            f"{name}: has no unit cell (CRYST1), so it has no crystal neighbours. "
            "Do without symmetry."
        )
    group = gemmi.find_spacegroup_by_name(header.space_group, header.cell[3], header.cell[5])
    if group is None or not header.space_group:
        raise RotamerError(
            f"{name}: has the unknown space group '{header.space_group}'. Correct it (CRYST1)."
        )
    box, operations = cell_vectors(header.cell), group.operations()
    to_fraction = np.linalg.inv(box)
    fractions, margin = ca @ to_fraction, reach * np.linalg.norm(to_fraction, axis=0)
    low, high = fractions.min(0) - margin, fractions.max(0) + margin
    if np.prod(2 * (high - low)) * len(operations) > _MOST_IMAGES:
        raise _misfit(name)
    for operation in operations:
        rotation = np.array(operation.rot).T / operation.DEN
        translation = np.array(operation.tran) / operation.DEN
        image = fractions @ rotation + translation
        first, last = np.ceil(low - image.max(0)), np.floor(high - image.min(0))
        for cell in itertools.product(*map(range, first.astype(int), last.astype(int) + 1)):
            if any(cell) or operation.triplet() != "x,y,z":
                yield to_fraction @ rotation @ box, (translation + cell) @ box


def _misfit(name: str) -> RotamerError:
    return RotamerError(
        f"{name}: overlaps its own crystal neighbours, so its unit cell or space group does not "
        "belong to these coordinates. Correct them, or do without symmetry."
    )


def with_crystal_neighbours(
    scene: Scene, header: Header, name: str, reach: float = 14.0
) -> tuple[Scene, NDArray[np.int64]]:
    """Append the residues and obstacles of symmetry mates within `reach` angstroms of any CA.

    Also return for each residue of the result the one of `scene` that it is a copy of. A copy has
    its original's atoms and is free if that is. The scene's own residues come first.
    """
    n, ca = len(scene), scene.xyz[:, CA]
    if not n:
        return scene, np.arange(0)
    near, points = Grid(ca, reach), np.concatenate([ca, scene.obstacle_xyz])
    origins, parts, placed = [np.arange(n)], [scene], points
    for rotation, shift in _operators(header, ca, reach, name):
        image = points @ rotation + shift
        close = near.search(image).counts > 0
        if not close.any():
            continue
        # An assembly holds some of its mates already, and an ion on an axis is its own image.
        close[close] = ~is_near(image[close], placed, _SAME_ATOM)
        placed = np.concatenate([placed, image[close]])
        copied = np.flatnonzero(close[:n])
        if is_near(image[copied], ca, _CLOSEST_CA).sum() > _MOST_COLLISIONS:
            raise _misfit(name)
        mate = scene.crop(copied)
        xyz, obstacles = mate.xyz @ rotation + shift, image[n:][close[n:]]
        elements = scene.obstacle_element[close[n:]]
        if np.linalg.det(rotation) < 0:  # A mirror image has D-amino acids: mere obstacles.
            present = ~np.isnan(xyz[:, :, 0])
            obstacles = np.concatenate([obstacles, xyz[present]])
            elements = np.concatenate([elements, ELEMENT[mate.types][present]])
            copied, mate, xyz = copied[:0], scene.crop(copied[:0]), xyz[:0]
        origins.append(copied)
        parts.append(replace(mate, xyz=xyz, obstacle_xyz=obstacles, obstacle_element=elements))
    return replace(join_scenes(parts), water_xyz=scene.water_xyz), np.concatenate(origins)
