"""The neighbours of a model in its crystal."""

import itertools
from collections.abc import Iterator

import gemmi
import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.chemistry import CA, ELEMENT
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.neighbours import Grid
from rotamer_plugin.scene import Scene
from rotamer_plugin.structure.atoms import Header
from rotamer_plugin.structure.periodic import cell_vectors

_SAME_ATOM = 1.0  # angstroms
_MOST_IMAGES = 20_000
_LEAST_VOLUME = 60.0  # Cubic angstroms of cell per residue. Protein itself takes about 130.


def _operators(header: Header, ca: np.ndarray, reach: float, name: str) -> Iterator[tuple]:
    """Yield the rotation (to be applied on the right) and shift of each image that may be near."""
    if header.cell is None:
        raise RotamerError(f"{name}: has no unit cell (CRYST1), so it has no crystal neighbours.")
    group = gemmi.find_spacegroup_by_name(header.space_group, header.cell[3], header.cell[5])
    if group is None or not header.space_group:
        raise RotamerError(
            f"{name}: has the unknown space group '{header.space_group}'. Correct it (CRYST1)."
        )
    box, operations = cell_vectors(header.cell), group.operations()
    to_fraction = np.linalg.inv(box)
    fractions, margin = ca @ to_fraction, reach * np.linalg.norm(to_fraction, axis=0)
    low, high = fractions.min(0) - margin, fractions.max(0) + margin
    crowded = np.linalg.det(box) < _LEAST_VOLUME * len(ca) * len(operations)
    if crowded or np.prod(2 * (high - low)) * len(operations) > _MOST_IMAGES:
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
    near, same = Grid(ca, reach), Grid(np.concatenate([ca, scene.obstacle_xyz]), _SAME_ATOM)
    origins, xyz, links = [np.arange(n)], [scene.xyz], [_links(scene)]
    obstacles, elements = [scene.obstacle_xyz], [scene.obstacle_element]
    points, count = np.concatenate([ca, scene.obstacle_xyz]), n
    for rotation, shift in _operators(header, ca, reach, name):
        image = points @ rotation + shift
        close = np.diff(near.search(image).offsets) > 0
        if not close.any():
            continue
        # What lies on a symmetry axis is its own image.
        coincident = np.diff(same.search(image).offsets) > 0
        if coincident[:n].sum() > 2:
            raise _misfit(name)
        close &= ~coincident
        copied = np.flatnonzero(close[:n])
        # A mirror image has D-amino acids, which can only be obstacles.
        if np.linalg.det(rotation) < 0:
            present = ~np.isnan(scene.xyz[copied, :, 0])
            obstacles.append(scene.xyz[copied][present] @ rotation + shift)
            elements.append(ELEMENT[scene.types[copied]][present])
            copied = copied[:0]
        index = np.full(n + 2, -1)  # The links -1 and -2 keep their meaning.
        index[copied], index[-2] = count + np.arange(len(copied)), -2
        count += len(copied)
        origins.append(copied)
        xyz.append(scene.xyz[copied] @ rotation + shift)
        links.append(index[links[0][:, copied]])
        obstacles.append(image[n:][close[n:]])
        elements.append(scene.obstacle_element[close[n:]])
    origin = np.concatenate(origins)
    previous, following, disulfide = np.ascontiguousarray(np.concatenate(links, axis=1))
    return Scene(
        types=scene.types[origin],
        xyz=np.concatenate(xyz),
        free=scene.free[origin],
        previous=previous,
        following=following,
        torsions=scene.torsions[origin],
        disulfide=disulfide,
        start_chi=scene.start_chi[origin],
        obstacle_xyz=np.concatenate(obstacles),
        obstacle_element=np.concatenate(elements),
        water_xyz=scene.water_xyz,
    ), origin


def _links(scene: Scene) -> NDArray[np.int64]:
    return np.stack([scene.previous, scene.following, scene.disulfide])
