"""The jumps between minimisations: new side chains, and small turns of the backbone."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from openmm_forces.relaxation.landscape import Landscape
from openmm_forces.relaxation.molecule import Molecule
from rotamer_plugin.chemistry import CA, CB, CHI_COUNT, CHI_PERIOD, PRO, C, N, O
from rotamer_plugin.geometry import measure_chi, wrap
from rotamer_plugin.packing.solve import sample, solve
from rotamer_plugin.structure.bonds import FREE

_SAME_ROTAMER = np.radians(30)
_TURN = 2.0, 3.0  # degrees
_SHEARS = 5


def repack(
    landscape: Landscape,
    xyz: np.ndarray,
    rng: np.random.Generator | None = None,
    only: np.ndarray | None = None,
) -> NDArray[np.float64]:
    """Return the positions with the likeliest side chains, or with `rng` a random draw of them.

    A side chain that comes back in its own rotamer keeps its minimised atoms, unless it is among
    `only`, the residues to which repacking is then limited.
    """
    molecule, scene = landscape.molecule, landscape.scene(xyz)
    model, rows = molecule.model, molecule.residues
    free = np.zeros(len(scene), bool)
    free[rows] = ~molecule.fixed[molecule.index[rows, CB + 1]] & (CHI_COUNT[scene.types[rows]] > 0)
    # Another conformer may share the atoms that would move.
    free &= ~model.residues.any(~model.residues.major)[model.scene_residues]
    free &= scene.disulfide < 0
    if only is not None:
        free &= np.isin(np.arange(len(scene)), only)
    if not free.any():
        return xyz
    bare = scene.xyz.copy()
    bare[free, CB + 1 :] = np.nan
    # No new disulfide can form, since the System's bonds are set.
    partner = np.where(scene.disulfide < 0, FREE, scene.disulfide)
    stripped = replace(scene, xyz=bare, free=free, disulfide=partner)
    if rng is None:
        found = solve(stripped, landscape.settings.packing())
    else:
        found = sample(stripped, landscape.settings.packing(int(rng.integers(2**31))), 1)[0]
    if only is None:
        turn = wrap(found.chi - measure_chi(scene.types, scene.xyz), CHI_PERIOD[scene.types])
        free &= (np.abs(turn) > _SAME_ROTAMER).any(axis=1)
    rebuilt = np.flatnonzero(free[molecule.residue] & (molecule.slot >= CB) & ~molecule.fixed)
    xyz = xyz.copy()
    xyz[rebuilt] = molecule.build(found.xyz)[rebuilt]
    landscape.reassign(xyz)
    return xyz


def perturb_backbone(
    molecule: Molecule, xyz: np.ndarray, rng: np.random.Generator
) -> NDArray[np.float64]:
    """Turn one phi and psi by 2 to 3 degrees, and shear a few peptides by as much.

    A shear turns psi and the next phi against each other, so the rest of the chain hardly moves.
    """
    scene, rows = molecule.model.scene, molecule.residues
    sites = rows[(scene.following[rows] == rows + 1)]
    sites = sites[(scene.types[sites] != PRO) & (scene.types[sites + 1] != PRO)]
    xyz = xyz.copy()
    for move, i in enumerate(rng.choice(sites, 1 + _SHEARS) if len(sites) else ()):
        one, other = np.radians(rng.uniform(*_TURN, size=2)) * rng.choice([-1, 1], 2)
        _turn(molecule, xyz, i, C, one)
        _turn(molecule, xyz, *((i + 1, N, -one) if move else (i, N, other)))
    return xyz


def _turn(molecule: Molecule, xyz: np.ndarray, i: int, slot: int, angle: float) -> None:
    """Add to phi (`slot` N) or psi (C) of residue i, by turning the shorter part of its chain."""
    residue, place = molecule.residue, molecule.slot
    run = np.cumsum(molecule.model.scene.previous != np.arange(len(molecule.index)) - 1)
    same_chain = (run[residue] == run[i]) & ~molecule.fixed
    own = place != N if slot == N else (place == C) | (place == O)
    after = (residue > i) | (residue == i) & own
    start, end = xyz[molecule.index[i, [N, CA] if slot == N else [CA, C]]]
    if (after & same_chain).sum() > same_chain.sum() / 2:
        after, angle = ~after, -angle
    turned = np.flatnonzero(after & same_chain)
    rotation = Rotation.from_rotvec(angle * (end - start) / np.linalg.norm(end - start))
    xyz[turned] = start + rotation.apply(xyz[turned] - start)
