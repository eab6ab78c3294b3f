"""Finding Asn, Gln and His whose end group was built the wrong way round.

X-rays can hardly tell O from N, or N from C. Hydrogen bonds can: each end atom is scored against
its polar neighbours, as built and with the two sides exchanged.
"""

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.chemistry import ANCESTORS, CA, ELEMENT, PRO, RESIDUE_TYPES, TYPE_INDEX, C, N
from rotamer_plugin.geometry import unit_vectors
from rotamer_plugin.neighbours import neighbours
from rotamer_plugin.scene import Scene
from rotamer_plugin.structure.names import IS_METAL

_MARGIN = 1.0  # In hydrogen bonds. The depositor's choice stands unless it is this much worse.
_REACH = 3.4  # angstroms

# 1 for an atom that only gives hydrogen bonds, -1 for one that only takes them, 0 if it does both.
_POLARITY = np.where(ELEMENT == 7, 1.0, np.where(ELEMENT == 8, -1.0, np.nan))
# The polarity of each atom that a flip exchanges; in His, 1 for N and -1 for C.
_SIDE = np.zeros((20, 14))
_POLARITY[PRO, N] = np.nan
for _name, _atoms, _polarity, _side in [
    ("SER", "OG", 0, 0),
    ("THR", "OG1", 0, 0),
    ("TYR", "OH", 0, 0),
    ("HIS", "ND1 NE2", 0, 1),
    ("HIS", "CD2 CE1", np.nan, -1),
    ("ASN", "OD1", -0.5, -1),  # Half, as the partner may itself be flipped.
    ("ASN", "ND2", 0.5, 1),
    ("GLN", "OE1", -0.5, -1),
    ("GLN", "NE2", 0.5, 1),
]:
    _slots = [RESIDUE_TYPES[TYPE_INDEX[_name]].atoms.index(atom) for atom in _atoms.split()]
    _POLARITY[TYPE_INDEX[_name], _slots], _SIDE[TYPE_INDEX[_name], _slots] = _polarity, _side


def amide_directions(scene: Scene) -> np.ndarray:
    """Return (n, 3) unit vectors from each backbone N to its H, NaN for Pro and chain starts."""
    n = scene.xyz[:, N]
    direction = unit_vectors(
        unit_vectors(n - scene.xyz[:, CA]) + unit_vectors(n - scene.xyz[scene.previous, C])
    )
    return np.where(((scene.previous < 0) | (scene.types == PRO))[:, None], np.nan, direction)


def find_flips(scene: Scene) -> NDArray[np.bool_]:
    """Return (n,): whether turning the last chi by 180 degrees gives clearly better bonds."""
    types, xyz, present = scene.types, scene.xyz, ~np.isnan(scene.xyz[:, :, 0])
    site_residue, site_atom = np.nonzero((_SIDE[types] != 0) & present)
    residue, atom = np.nonzero(~np.isnan(_POLARITY[types]) & present)
    metal = IS_METAL[scene.obstacle_element]
    polar = metal | np.isin(scene.obstacle_element, (7, 8))
    others = np.concatenate([scene.obstacle_xyz[polar], scene.water_xyz])
    partners = np.concatenate([xyz[residue, atom], others])
    polarity = np.concatenate([_POLARITY[types[residue], atom], 2.0 * metal[polar]])
    polarity = np.pad(polarity, (0, len(scene.water_xyz)))
    # -1 marks partners that are not backbone N, and those that belong to no residue.
    amide, owner = (
        np.pad(index, (0, len(others)), constant_values=-1)
        for index in (np.where(atom == N, residue, -1), np.where(atom > C + 1, residue, -1))
    )

    near = neighbours(xyz[site_residue, site_atom], partners, _REACH)
    i, a, j = site_residue[near.query], site_atom[near.query], near.index
    ring = types[i] == TYPE_INDEX["HIS"]
    base = np.where(
        ring[:, None], xyz[i, 5:10].mean(1), xyz[i, ANCESTORS[types[i], a, 0]]
    )  # What the atom points away from.
    to_partner = partners[j] - xyz[i, a]
    distance = np.linalg.norm(to_partner, axis=1)
    direction = np.nan_to_num(unit_vectors(to_partner))  # A site is among its own partners.
    ahead = (direction * unit_vectors(xyz[i, a] - base)).sum(1)
    strength = np.clip((_REACH - 0.1 * ring - distance) / 0.35, 0, 1) * (owner[j] != i)
    strength *= np.clip((ahead - np.where(ring, 0.55, -0.05)) / 0.25, 0, 1)
    aimed = -(direction * amide_directions(scene)[amide[j]]).sum(1)
    strength *= np.where((amide[j] >= 0) & ~np.isnan(aimed), np.clip(aimed * 3 - 1, 0, 1), 1)
    # A ring N suits any polar partner. An amide atom suits one of the opposite polarity.
    suits = np.where(ring, np.maximum(polarity[j], 1) * 0.75, -polarity[j]) * _SIDE[types[i], a]
    return -2 * np.bincount(i, strength * suits, len(scene)) > _MARGIN
