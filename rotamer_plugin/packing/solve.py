"""From a scene to side chains: choose the energy, infer the marginals, then search or sample."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.chemistry import CHI_COUNT
from rotamer_plugin.energy.candidates import Candidates, propose
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.inference.graph import EnergyGraph
from rotamer_plugin.inference.loopy_bp import loopy_beliefs
from rotamer_plugin.inference.marginals import infer, most_probable
from rotamer_plugin.inference.moves import draw, node_energies
from rotamer_plugin.learned.weights import load_weights
from rotamer_plugin.library.load import load_library
from rotamer_plugin.packing.settings import PackSettings
from rotamer_plugin.packing.settle import Settled, settle
from rotamer_plugin.scene import Scene
from rotamer_plugin.structure.atoms import Atoms

SD_PER_SCALE = 2**0.5  # Of Student's t with four degrees of freedom.


@dataclass(frozen=True, eq=False)
class Solution:
    """Side chains for the n residues of a scene.

    xyz : (n, 14, 3) The scene's atoms, with those of the free residues filled in.
    chi : (n, 4) Radians, NaN where the residue has no such angle.
    confidence : (n,) The probability that every chi is within 20 degrees. Only the learned
        energy's is calibrated. 1 for a residue with no choice.
    energy : (n,) In kT: the chosen rotamer's own energy, and half of its pair energies.
    converged : Whether the inference did.
    proved : Whether exact search proved its rotamers the lowest in energy. None without it.
    """

    xyz: NDArray[np.float64]
    chi: NDArray[np.float64]
    confidence: NDArray[np.float64]
    energy: NDArray[np.float64]
    converged: bool
    proved: bool | None


def solve(scene: Scene, settings: PackSettings, labels: Atoms | None = None) -> Solution:
    """Pack the free residues. A ranked file needs `labels`, which name the scene's first ones."""
    candidates, graph = build_graph(scene, settings, labels)
    belief, converged = beliefs(graph, settings)
    chosen, proved = None, None
    if settings.search == "exact":
        from rotamer_plugin.inference.exact import exact_minimum

        start = most_probable(graph.offsets, belief)
        chosen, proved = exact_minimum(graph, start, settings.time_limit)
    settled = settle(scene, candidates, belief, chosen)
    return _solution(scene, settings, candidates, graph, settled, converged, proved)


def sample(
    scene: Scene, settings: PackSettings, count: int, labels: Atoms | None = None
) -> list[Solution]:
    """Draw `count` packings from the energy's Boltzmann distribution."""
    if count < 1:
        raise RotamerError(f"The number of samples is {count}. Give 1 or more.")
    if settings.search == "exact":
        raise RotamerError("Exact search has one answer. Leave out --search exact or --samples.")
    candidates, graph = build_graph(scene, settings, labels)
    belief, converged = beliefs(graph, settings)
    # The angles have a stream of their own, so that a sample does not depend on how many follow.
    random = np.random.default_rng([settings.seed, 1])
    drawn = draw(graph, belief, count, settings.seed)
    settled = (settle(scene, candidates, belief, chosen, random) for chosen in drawn)
    return [_solution(scene, settings, candidates, graph, s, converged, None) for s in settled]


def build_graph(
    scene: Scene, settings: PackSettings, labels: Atoms | None = None
) -> tuple[Candidates, EnergyGraph]:
    """Return the candidates and graph of the chosen energy. Only that energy is loaded.

    The candidates' sigma is the scale that `settle` takes: times SD_PER_SCALE, a deviation.
    """
    if settings.energy == "learned":
        from rotamer_plugin.learned.energy import learned_energy

        return learned_energy(scene, load_weights(settings.weights), settings.threads)
    from rotamer_plugin.energy.scwrl3 import scwrl3_graph

    candidates = propose(scene, load_library(settings.library, settings.smoothing).table())
    if settings.ranked is not None:
        from rotamer_plugin.packing.ranked_candidates import ranked_candidates

        if labels is None:
            raise RotamerError(f"{settings.ranked}: a ranked file needs residues with names.")
        candidates = ranked_candidates(settings.ranked, scene, labels, candidates)
    graph = scwrl3_graph(scene, candidates)
    return replace(candidates, sigma=candidates.sigma / SD_PER_SCALE), graph


def beliefs(graph: EnergyGraph, settings: PackSettings) -> tuple[NDArray[np.float64], bool]:
    """Return the chosen method's marginals, and whether it converged."""
    if settings.inference == "lbp":
        return loopy_beliefs(graph)
    marginals = infer(graph, settings.inference)
    return marginals.belief, marginals.converged


def _solution(
    scene: Scene,
    settings: PackSettings,
    candidates: Candidates,
    graph: EnergyGraph,
    settled: Settled,
    converged: bool,
    proved: bool | None,
) -> Solution:
    chi = np.where(np.arange(4) < CHI_COUNT[scene.types, None], settled.chi, np.nan)
    confidence = settled.mass
    if settings.energy == "learned":
        confidence = load_weights(settings.weights).confidence(confidence)
    confidence = np.where(candidates.sigma[settled.origin].any(axis=1), confidence, 1.0)
    energy = node_energies(graph, settled.origin)
    return Solution(settled.xyz, chi, confidence, energy, converged, proved)
