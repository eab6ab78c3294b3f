"""From a scene to side chains: choose the energy, infer the marginals, then search or sample."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.chemistry import CHI_COUNT
from rotamer_plugin.energy.candidates import Candidates, propose
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.inference.graph import EnergyGraph
from rotamer_plugin.inference.loopy_bp import loopy_beliefs
from rotamer_plugin.inference.marginals import infer, most_probable
from rotamer_plugin.inference.moves import draw, node_energies
from rotamer_plugin.library.load import load_library
from rotamer_plugin.packing.settings import PackSettings
from rotamer_plugin.scene import Scene
from rotamer_plugin.structure.atoms import Atoms

__all__ = ["PackSettings", "Solution", "beliefs", "build_graph", "sample", "solve"]


@dataclass(frozen=True, eq=False)
class Solution:
    """Side chains for the n residues of a scene.

    xyz : (n, 14, 3) The scene's atoms, with those of the free residues filled in.
    chi : (n, 4) Radians, NaN where the residue has no such angle.
    confidence : (n,) The probability that the side chain is right.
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
    chosen, proved = most_probable(graph.offsets, belief), None
    if settings.search == "exact":
        from rotamer_plugin.inference.exact import exact_minimum

        chosen, proved = exact_minimum(graph, chosen, settings.time_limit)
    return _finish(scene, candidates, graph, belief, chosen, converged, proved)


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
    return [
        _finish(scene, candidates, graph, belief, chosen, converged, None)
        for chosen in draw(graph, belief, count, settings.seed)
    ]


def build_graph(
    scene: Scene, settings: PackSettings, labels: Atoms | None = None
) -> tuple[Candidates, EnergyGraph]:
    """Return the candidates and graph of the chosen energy. Only that energy is loaded."""
    from rotamer_plugin.energy.scwrl3 import scwrl3_energy, scwrl3_graph

    table = load_library(settings.library, settings.smoothing).table()
    if settings.ranked is None:
        return scwrl3_energy(scene, table)
    from rotamer_plugin.packing.ranked_candidates import ranked_candidates

    if labels is None:
        raise RotamerError(f"{settings.ranked}: a ranked file needs residues with names.")
    candidates = ranked_candidates(settings.ranked, scene, labels, propose(scene, table))
    return candidates, scwrl3_graph(scene, candidates)


def beliefs(graph: EnergyGraph, settings: PackSettings) -> tuple[NDArray[np.float64], bool]:
    """Return the chosen method's marginals, and whether it converged."""
    if settings.inference == "lbp":
        return loopy_beliefs(graph)
    marginals = infer(graph, settings.inference)
    return marginals.belief, marginals.converged


def _finish(
    scene: Scene,
    candidates: Candidates,
    graph: EnergyGraph,
    belief: NDArray[np.float64],
    chosen: NDArray[np.int64],
    converged: bool,
    proved: bool | None,
) -> Solution:
    chi = np.where(np.arange(4) < CHI_COUNT[scene.types, None], candidates.chi[chosen], np.nan)
    energy = node_energies(graph, chosen)
    return Solution(candidates.xyz[chosen], chi, belief[chosen], energy, converged, proved)
