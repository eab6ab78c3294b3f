"""How usual each side chain of a structure is, by the library."""

import math
from typing import Any

import numpy as np
from scipy.special import chdtrc

from rotamer_plugin.chemistry import CHI_COUNT, RESIDUE_TYPES
from rotamer_plugin.geometry import measure_chi
from rotamer_plugin.library.kinds import CHI_NODES, in_subtype, kinds_of
from rotamer_plugin.library.load import LibrarySource, load_library
from rotamer_plugin.library.maps import RotamerMaps
from rotamer_plugin.library.model import Library
from rotamer_plugin.structure import Model, Source, read_structure

OUTLIER_PERCENTILE = 0.03
_CHUNK = 2048


def percentiles(maps: RotamerMaps, phi: np.ndarray, psi: np.ndarray, chi: np.ndarray) -> np.ndarray:
    """Return (n,): the percentage of side chains at each phi and psi that are less likely.

    Wells hardly overlap, so each one's part below a density is the tail of a chi-squared.
    """
    kind = maps.kind
    mass = maps.probabilities(phi, psi)[..., None] * maps.chi_shares(phi, psi)
    peak = np.log(mass) - np.log(np.sqrt(2 * np.pi) * maps.widths(phi, psi)).sum(-1, keepdims=True)
    if kind.residue.non_rotameric:
        peak -= np.log(kind.period / CHI_NODES)
    drop = np.maximum(peak - maps.log_density(phi, psi, chi)[:, None, None], 0)
    return 100 * (mass * chdtrc(kind.n_rotameric, 2 * drop)).sum((1, 2))


def _rounded(values: np.ndarray, places: int) -> list[Any]:
    return [None if math.isnan(x) else x for x in (values.round(places) + 0.0).tolist()]


def _score_model(model: Model, number: int, library: Library) -> list[dict[str, Any]]:
    scene, labels = model.scene, model.labels
    phi, psi = np.degrees(scene.torsions[:, :2]).T
    chi, special = np.degrees(measure_chi(scene.types, scene.xyz)), in_subtype(scene)
    rotamer, kind_names = np.full((2, len(scene)), None)
    probability, percentile = np.full((2, len(scene)), np.nan)
    for index in np.flatnonzero(CHI_COUNT):
        name = RESIDUE_TYPES[index].name
        kinds = kinds_of(name)
        for is_special, kind in enumerate(kinds):
            maps = library[kind]
            found = np.flatnonzero((scene.types == index) & (special == is_special))
            kind_names[found] = kind
            rows = maps.kind.rotamer_of(chi[found])
            found, rows = found[rows >= 0], rows[rows >= 0]
            for start in range(0, len(found), _CHUNK):
                own, row = found[start : start + _CHUNK], rows[start : start + _CHUNK]
                rotamer[own] = np.array(maps.kind.labels, object)[row]
                probability[own] = maps.probabilities(phi[own], psi[own], row)
                percentile[own] = percentiles(maps, phi[own], psi[own], chi[own])
    columns = {
        "chain": labels.chain.tolist(),
        "number": labels.number.tolist(),
        "icode": labels.icode.tolist(),
        "residue": labels.residue_name.tolist(),
        "kind": kind_names.tolist(),
        "phi": _rounded(phi, 1),
        "psi": _rounded(psi, 1),
        **{f"chi{j + 1}": _rounded(chi[:, j], 1) for j in range(4)},
        "rotamer": rotamer.tolist(),
        "probability": _rounded(probability, 4),
        "percentile": _rounded(percentile, 3),
        "outlier": [None if np.isnan(p) else p < OUTLIER_PERCENTILE for p in percentile.tolist()],
    }
    return [
        {"file": model.name, "model": number, **{key: row[i] for key, row in columns.items()}}
        for i in np.flatnonzero(CHI_COUNT[scene.types]).tolist()
    ]


def score(
    source: Source, library: LibrarySource = None, smoothing: float | None = None
) -> list[dict[str, Any]]:
    """Return a row for each standard residue with a chi, in every model. Angles are degrees.

    `probability` is that of the residue's wells, given phi and psi. `percentile` is the percentage
    of such residues whose angles are less likely, and `outlier` says that it is under 0.03.
    What missing atoms leave unknown is None.
    """
    library, structure = load_library(library, smoothing), read_structure(source)
    structure.require_residues("scored")
    models = enumerate(structure.models, 1)
    return [row for number, model in models for row in _score_model(model, number, library)]
