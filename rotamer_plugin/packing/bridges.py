"""Choosing disulfide partners, and the chi1 at which their sulfurs meet."""

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.chemistry import CB, CYS, DISULFIDE_BOND, SG
from rotamer_plugin.energy.candidates import Candidates, place
from rotamer_plugin.geometry import dihedrals, wrap
from rotamer_plugin.neighbours import neighbours
from rotamer_plugin.scene import Scene

BRIDGING = 2.9  # angstroms between two packed sulfurs below which they are taken to be bonded
_ACROSS = 3.05  # angstroms from a CB to the partner's SG
_TURNS = np.radians(np.arange(-180, 180, 6))


def find_partners(scene: Scene, xyz: np.ndarray) -> NDArray[np.int64]:
    """Return (n,) the known partners and those that packed sulfurs suggest, else -1."""
    present = np.append(np.isfinite(xyz[:, SG, 0]), [False, False])
    partner = np.where(present[scene.disulfide], scene.disulfide, -1)
    undecided = np.flatnonzero((scene.types == CYS) & (scene.disulfide == -1) & present[:-2])
    if len(undecided) > 1:
        near = neighbours(xyz[undecided, SG], xyz[undecided, SG], BRIDGING)
        a, b = undecided[near.query], undecided[near.index]
        for pair in np.argsort(np.linalg.norm(xyz[a, SG] - xyz[b, SG], axis=1), kind="stable"):
            if a[pair] < b[pair] and partner[a[pair]] == partner[b[pair]] == -1:
                partner[a[pair]], partner[b[pair]] = b[pair], a[pair]
    return partner


def close_bridges(
    scene: Scene,
    candidates: Candidates,
    belief: np.ndarray,
    partner: np.ndarray,
    poses: np.ndarray,
    xyz: np.ndarray,
) -> None:
    """Turn each pair whose sulfurs are apart to the likeliest chi1 that join them, in place."""
    first = np.flatnonzero(partner > np.arange(len(partner)))
    length = np.linalg.norm(xyz[first, SG] - xyz[partner[first], SG], axis=1)
    for i in first[np.abs(length - DISULFIDE_BOND) > 0.5]:
        pair, atoms, costs = (i, partner[i]), [], []
        for residue in pair:
            rows = slice(*candidates.offsets[residue : residue + 2])
            turned = np.tile(poses[residue], (len(_TURNS), 1))
            turned[:, 0] = _TURNS
            atoms.append(place(scene, np.full(len(_TURNS), residue), turned[:, :4], turned[:, 4:]))
            away = wrap(_TURNS[:, None] - candidates.chi[rows, 0]) / 0.25
            staggered = 0.01 * np.exp(-np.cos(3 * _TURNS))
            costs.append(-np.log(np.exp(-(away**2) / 2) @ belief[rows] + staggered))
        a, b = atoms[0][:, None], atoms[1][None]
        cost = costs[0][:, None] + costs[1]
        cost += np.cos(2 * dihedrals(a[..., CB, :], a[..., SG, :], b[..., SG, :], b[..., CB, :]))
        for p, q, ideal, width in (
            (SG, SG, DISULFIDE_BOND, 0.2),
            (CB, SG, _ACROSS, 0.3),
            (SG, CB, _ACROSS, 0.3),
        ):
            cost += ((np.linalg.norm(a[..., p, :] - b[..., q, :], axis=2) - ideal) / width) ** 2 / 2
        for residue, built, turn in zip(
            pair, atoms, divmod(cost.argmin(), len(_TURNS)), strict=True
        ):
            if np.isnan(scene.xyz[residue, SG, 0]):
                poses[residue, 0], xyz[residue] = _TURNS[turn], built[turn]
