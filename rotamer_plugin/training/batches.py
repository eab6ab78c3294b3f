"""Training batches: pieces of crystal structures, changed into what users bring."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from rotamer_plugin.chemistry import ANGLE, CA, CB, OFFSET, C, N, O
from rotamer_plugin.geometry import bond_angles, measure_chi
from rotamer_plugin.neighbours import is_near, neighbours
from rotamer_plugin.scene import Scene, join_scenes
from rotamer_plugin.structure.peptides import backbone_torsions
from rotamer_plugin.training.examples import Example

# The share of pieces that get each change.
WITH_LIGANDS, WITH_DISULFIDES, PARTLY_FIXED, IMPRECISE, WITH_GAPS = 0.3, 0.25, 0.07, 0.12, 0.04
BLUR = (0.02, 0.004)  # Drift and jitter of the rest, so that no backbone is known by its digits.
LARGEST_PIECE, SMALLEST_PIECE, SHELL = 450, 120, 8.5  # residues, residues, angstroms


@dataclass(frozen=True, eq=False)
class Batch:
    """A scene to pack, with the crystal's chi (n, 4) and bend (n, 3), and their weight (n,)."""

    scene: Scene
    chi: NDArray[np.float64]
    bend: NDArray[np.float32]
    weight: NDArray[np.float32]


def _measure_bend(scene: Scene) -> NDArray[np.float32]:
    corners = [N, C, CA], [CA, CA, CB], [CB, CB, CB + 1]
    angle = bond_angles(*(scene.xyz[:, atoms] for atoms in corners))
    ideal = np.stack([ANGLE[:, CB], OFFSET[:, CB], ANGLE[:, CB + 1]], axis=1)
    return np.nan_to_num(angle - ideal[scene.types]).astype(np.float32)


def _remeasured(scene: Scene) -> Scene:
    torsions, _ = backbone_torsions(
        scene.xyz, scene.previous, scene.following, scene.obstacle_xyz, scene.obstacle_element
    )
    return replace(scene, torsions=torsions)


def shake(scene: Scene, drift: float, jitter: float, rng: np.random.Generator) -> Scene:
    """Make a backbone imprecise. Both sizes are in angstroms along each axis.

    `drift` varies smoothly along the chain, as a prediction's errors do. `jitter` is per atom.
    """
    wave = gaussian_filter1d(rng.normal(size=(3 * len(scene), 3)), 9.0, axis=0, mode="wrap")
    wave = (drift * wave / wave.std()).reshape(-1, 3, 3)[:, [N, CA, C, C] + [CA] * 10]
    xyz = scene.xyz + wave + rng.normal(0, jitter, scene.xyz.shape)
    return _remeasured(replace(scene, xyz=xyz))


def _cut(example: Example, chain: np.ndarray, size: int, rng: np.random.Generator) -> Batch:
    """Take up to `size` residues of a chain with the shell around them, side chains and all."""
    centres = example.scene.xyz[:, CA]
    distance = np.linalg.norm(centres[chain] - centres[rng.choice(chain)], axis=1)
    core = chain[np.argsort(distance)[:size]]
    inside = is_near(centres, centres[core], SHELL)
    gaps = rng.random() < WITH_GAPS
    if gaps:
        inside[rng.choice(core, len(core) // 40)] = False
    kept = np.flatnonzero(inside)
    # A residue that the cut has laid bare would teach that buried rotamers lie on the surface.
    near = neighbours(centres[kept], centres, SHELL + 1)
    whole = np.bincount(near.query, inside[near.index]) / near.counts > 0.85
    scene = example.scene.crop(kept)
    scene = _remeasured(scene) if gaps else scene
    chi = measure_chi(scene.types, scene.xyz)
    return Batch(scene, chi, _measure_bend(scene), example.weight[kept] * whole)


def _hide(scene: Scene, rng: np.random.Generator) -> Scene:
    """Take away the side chains, and by chance whatever else a user may not have."""
    n, xyz = len(scene), scene.xyz.copy()
    first_hidden, free = np.full(n, CB), np.ones(n, bool)
    if rng.random() < PARTLY_FIXED:
        free = rng.random(n) < rng.uniform(0.15, 0.8)
        first_hidden = np.where(
            free, rng.choice([CB, CB + 1, CB + 2, CB + 3], n, p=[0.7, 0.1, 0.1, 0.1]), 14
        )
    else:
        imprecise = rng.uniform(0, 0.4), 0.12 * rng.random() ** 2
        scene = shake(scene, *(imprecise if rng.random() < IMPRECISE else BLUR), rng)
        xyz = scene.xyz
    xyz[np.arange(14) >= first_hidden[:, None]] = np.nan
    xyz[rng.random(n) < 0.002, O] = np.nan
    shown = len(scene.obstacle_xyz) if rng.random() < WITH_LIGANDS else 0
    return replace(
        scene,
        xyz=xyz,
        free=free,
        disulfide=scene.disulfide if rng.random() < WITH_DISULFIDES else np.full(n, -1),
        obstacle_xyz=scene.obstacle_xyz[:shown],
        obstacle_element=scene.obstacle_element[:shown],
    )


def _side_by_side(scenes: Sequence[Scene]) -> Scene:
    """Make one scene, in which these are too far apart to feel each other."""
    placed, floor = [], 0.0
    for scene in scenes:
        low, high = np.nanmin(scene.xyz, (0, 1)) - 8, np.nanmax(scene.xyz, (0, 1)) + 8
        near = ((scene.obstacle_xyz > low) & (scene.obstacle_xyz < high)).all(1)
        shift = (0, 0, floor) - low
        obstacles = {
            "obstacle_xyz": scene.obstacle_xyz[near] + shift,
            "obstacle_element": scene.obstacle_element[near],
        }
        placed.append(replace(scene, xyz=scene.xyz + shift, **obstacles))
        floor = floor + high[2] - low[2] + 8
    return join_scenes(placed)


class Batches:
    """Draws batches. Each depends only on its seed, so a resumed run sees the same ones."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self._chains = [(example, chain) for example in examples for chain in example.chains]
        sizes = np.array([len(chain) for _, chain in self._chains])
        # A piece holds many residues, so its share is that of the chain's residues per piece.
        shares = np.concatenate([e.shares for e in examples]) / np.minimum(sizes, LARGEST_PIECE)
        self._limits = np.cumsum(shares) / shares.sum()

    def draw(self, residues: int, seed: Sequence[int]) -> Batch:
        """Return a batch of about this many residues."""
        rng = np.random.default_rng(seed)
        pieces: list[Batch] = []
        while residues > SMALLEST_PIECE or not pieces:
            example, chain = self._chains[np.searchsorted(self._limits[:-1], rng.random())]
            pieces.append(_cut(example, chain, LARGEST_PIECE, rng))
            residues -= len(pieces[-1].scene)
        scene = _side_by_side([_hide(piece.scene, rng) for piece in pieces])
        columns = zip(*((piece.chi, piece.bend, piece.weight) for piece in pieces), strict=True)
        return Batch(scene, *map(np.concatenate, columns))
