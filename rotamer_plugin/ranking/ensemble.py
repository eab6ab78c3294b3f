"""One ranking for a flexible backbone: the mean of its models' marginals."""

from dataclasses import replace

import numpy as np

from rotamer_plugin.chemistry import CHI_PERIOD, RESIDUE_TYPES
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.geometry import wrap
from rotamer_plugin.packing.ranked_file import ALL_MODELS
from rotamer_plugin.ragged import owners
from rotamer_plugin.ranking.ranking import Ranking


def average_models(ranking: Ranking) -> Ranking:
    """Average each residue over the models that have it, matching rotamers by their wells.

    A rotamer's chi and width are those of the mixture of its copies, weighted by probability.
    """
    first, residue = _groups(ranking.label)
    types = ranking.types[first]
    for i in np.flatnonzero(types[residue] != ranking.types)[:1]:
        one, other = (RESIDUE_TYPES[kind].name for kind in (types[residue[i]], ranking.types[i]))
        raise RotamerError(
            f"{ranking.source}: {ranking.label[i]} is {one} in one model and {other} in model "
            f"{ranking.model[i]}. Leave out --ensemble, or give models of one sequence."
        )
    count = np.bincount(residue)
    turns = _sums(residue, np.nan_to_num(np.exp(1j * np.radians(ranking.backbone))))
    backbone = np.where(turns == 0, np.nan, np.degrees(np.angle(turns)))

    owner = residue[owners(ranking.offsets)]
    leader, rotamer = _groups(
        np.ravel_multi_index((owner, *ranking.wells.T), (len(first), *[64] * 4))
    )
    probability = np.bincount(rotamer, ranking.probability) / count[owner[leader]]
    weight = ranking.probability + 1e-300
    weight = (weight / np.bincount(rotamer, weight)[rotamer])[:, None]
    offset = wrap(ranking.chi - ranking.chi[leader][rotamer], np.degrees(CHI_PERIOD[types[owner]]))
    shift = _sums(rotamer, weight * offset)
    variance = _sums(rotamer, weight * (ranking.sigma**2 + (offset - shift[rotamer]) ** 2))
    order = np.lexsort((-probability, owner[leader]))
    return replace(
        ranking,
        model=np.full(len(first), ALL_MODELS),
        label=ranking.label[first],
        types=types,
        backbone=backbone,
        count=count,
        offsets=np.searchsorted(owner[leader][order], np.arange(len(first) + 1)),
        wells=ranking.wells[leader][order],
        probability=probability[order],
        chi=wrap(ranking.chi[leader] + shift, 360)[order],
        sigma=np.sqrt(variance)[order],
    )


def _groups(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number equal keys in order of appearance. Return each group's first, and each key's group."""
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    return np.sort(first), np.argsort(np.argsort(first))[group]


def _sums(group: np.ndarray, values: np.ndarray) -> np.ndarray:
    total = np.zeros((group.max() + 1, values.shape[1]), values.dtype)
    np.add.at(total, group, values)
    return total
