"""The learned energy of a scene, as candidates and a graph."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from rotamer_plugin.chemistry import CA
from rotamer_plugin.energy.candidates import Candidates, propose, read_prior
from rotamer_plugin.inference.graph import EnergyGraph
from rotamer_plugin.learned.backend import Backend
from rotamer_plugin.learned.network import MAX_BEND, Network
from rotamer_plugin.learned.sweeps import PAIR_RANGE
from rotamer_plugin.learned.weights import Weights
from rotamer_plugin.neighbours import is_near
from rotamer_plugin.ragged import offsets_of, ragged_range
from rotamer_plugin.scene import Scene

REACH = 16.0  # angstroms between CA atoms, past which a fixed residue is not looked at

_thread_pools = cache(ThreadpoolController)
# Once glibc has freed a block this large, it keeps smaller ones for reuse. Otherwise every chunk's
# arrays go back to the system and are faulted in again, which costs 4% of a packing.
np.empty(30 << 20, np.uint8)


@contextmanager
def _backend(threads: int) -> Iterator[Backend]:
    """BLAS's own threads gain nothing on matrices this small, and would change the rounding."""
    with _thread_pools().limit(limits=1, user_api="blas"), ThreadPoolExecutor(threads) as pool:
        yield Backend(pool.map if threads > 1 else map)


def learned_energy(
    scene: Scene, weights: Weights, threads: int = 1
) -> tuple[Candidates, EnergyGraph]:
    """The result does not depend on `threads`."""
    n = len(scene)
    kept, part = np.arange(n), scene
    if not scene.free.all():
        kept = np.flatnonzero(is_near(scene.xyz[:, CA], scene.xyz[scene.free, CA], REACH))
        part = scene.crop(kept)
    prior = read_prior(part, weights.table)
    if not (prior.row >= 0).any():
        none, edges = np.zeros(0), np.zeros((0, 2), np.int64)
        graph = EnergyGraph(np.arange(n + 1), np.zeros(n), edges, np.zeros(1, np.int64), none)
        return propose(scene, weights.table), graph
    with _backend(threads) as ops:
        network = Network(ops, weights.arrays, weights.table, part, prior)
        last = network.run()[-1]

    # The network's nodes are the residues with a choice. Each of the others gets one candidate.
    residues, sizes = kept[network.residues], np.diff(last.offsets)
    counts = np.ones(n, np.int64)
    counts[residues] = sizes
    offsets = offsets_of(counts)
    rows = ragged_range(offsets[residues], sizes)

    def spread(values: np.ndarray, dtype: type = np.float64) -> np.ndarray:
        out: np.ndarray = np.zeros((offsets[-1], *values.shape[1:]), dtype)
        out[rows] = values
        return out

    xyz, chi = np.empty((offsets[-1], 14, 3)), np.zeros((offsets[-1], 4))
    xyz[offsets[:-1]], chi[offsets[kept]] = scene.xyz, np.nan_to_num(prior.known_chi)
    xyz[offsets[kept]] = network.fixed_xyz
    xyz[rows], chi[rows] = last.xyz, last.chi
    loose = prior.loose[network.entry_residue[last.entry]]
    candidates = Candidates(
        offsets=offsets,
        wells=spread(weights.table.wells[prior.row[last.entry]], np.int64),
        log_prior=spread((prior.log_p + prior.log_evidence)[last.entry]),
        chi=chi,
        sigma=spread(last.sigma * loose),
        bend=spread(last.bend.clip(-MAX_BEND, MAX_BEND)),
        xyz=xyz,
    )
    blocks = offsets_of(sizes[last.edges[:, 0]] * sizes[last.edges[:, 1]])
    pairs = last.pair_energy.clip(*PAIR_RANGE).astype(np.float64)
    # Only differences within a residue were fitted, so its lowest energy is set to zero.
    own = last.self_energy - np.repeat(
        np.minimum.reduceat(last.self_energy, last.offsets[:-1]), sizes
    )
    return candidates, EnergyGraph(offsets, spread(own), residues[last.edges], blocks, pairs)
