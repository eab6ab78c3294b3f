"""`rank`: from a structure to each residue's marginal distribution over its rotamers."""

from dataclasses import replace
from typing import Any

import numpy as np

from rotamer_plugin.chemistry import CHI_COUNT, RESIDUE_TYPES
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.filenames import PathLike
from rotamer_plugin.geometry import wrap
from rotamer_plugin.library.kinds import KINDS
from rotamer_plugin.library.load import LibrarySource
from rotamer_plugin.packing.plan import Plan, make_plans
from rotamer_plugin.packing.request import Request
from rotamer_plugin.packing.settings import PackSettings
from rotamer_plugin.packing.solve import SD_PER_SCALE, beliefs, build_graph
from rotamer_plugin.ragged import offsets_of
from rotamer_plugin.ranking.ensemble import average_models
from rotamer_plugin.ranking.ranking import Ranking
from rotamer_plugin.structure import Source, read_structure
from rotamer_plugin.structure.selection import residue_labels


def rank(
    source: Source,
    *,
    energy: str | None = None,
    inference: str = "lbp",
    library: LibrarySource = None,
    smoothing: float | None = None,
    weights: PathLike | None = None,
    ensemble: bool = False,
) -> Ranking:
    """Rank the rotamers of every residue, given the backbone and all that is around it.

    source : A path, "-", a gemmi.Structure, a Modeller or a PDBFixer. Its side chains are ignored,
        except those that `pack` would hold.
    energy, inference, library, smoothing, weights : As in `PackSettings`.
    ensemble : Average the marginals over the models, which are otherwise ranked one by one.
    """
    settings = PackSettings(energy, library, smoothing, inference, weights=weights)
    structure, plans = make_plans(read_structure(source), Request())
    ranked = [
        _rank_model(plan, number, settings)
        for number, plan in enumerate(plans, 1)
        if CHI_COUNT[plan.scene.types].any()
    ]
    if not ranked:
        raise RotamerError(f"{structure.name}: has only Ala and Gly, which have no rotamers.")
    joined: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in ranked])
        for name, value in vars(ranked[0]).items()
        if isinstance(value, np.ndarray)
    }
    joined["offsets"] = offsets_of(np.concatenate([np.diff(part.offsets) for part in ranked]))
    ranking = replace(ranked[0], converged=tuple(part.converged[0] for part in ranked), **joined)
    return average_models(ranking) if ensemble else ranking


def _rank_model(plan: Plan, number: int, settings: PackSettings) -> Ranking:
    scene, model = plan.scene, plan.edited.model
    candidates, graph = build_graph(scene, settings)
    belief, converged = beliefs(graph, settings)
    has_chi = CHI_COUNT[scene.types] > 0
    order = np.lexsort((-belief, candidates.residue))
    order = order[has_chi[candidates.residue[order]]]
    wells = candidates.wells.copy()
    for i in np.flatnonzero(has_chi & (wells[graph.offsets[:-1], 0] == 0)):  # Those held.
        kind, row = KINDS[RESIDUE_TYPES[scene.types[i]].name], graph.offsets[i]
        wells[row, : kind.n_rotameric] = kind.wells[
            kind.rotamer_of(np.degrees(candidates.chi[row]))
        ]
    return Ranking(
        source=model.name,
        energy=str(settings.energy),
        inference=settings.inference,
        converged=(converged,),
        model=np.full(has_chi.sum(), number),
        label=np.array(residue_labels(model.labels))[has_chi],
        types=scene.types[has_chi],
        backbone=np.degrees(scene.torsions[has_chi, :2]),
        count=np.ones(has_chi.sum(), np.int64),
        offsets=offsets_of(np.diff(graph.offsets)[has_chi]),
        wells=wells[order],
        probability=belief[order],
        chi=np.degrees(wrap(candidates.chi[order])),
        sigma=np.degrees(SD_PER_SCALE * candidates.sigma[order]),
    )
