"""Candidates from a ranked file, in place of the library's."""

import os
from functools import lru_cache

import numpy as np

from rotamer_plugin.chemistry import CHI_COUNT, RESIDUE_TYPES
from rotamer_plugin.energy.candidates import Candidates, place
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.filenames import PathLike
from rotamer_plugin.files import stamp_of
from rotamer_plugin.packing.ranked_file import Listed, read_ranked
from rotamer_plugin.ragged import owners
from rotamer_plugin.scene import Scene
from rotamer_plugin.structure.atoms import Atoms
from rotamer_plugin.structure.selection import residue_labels

_LEAST_PROBABILITY = 1e-7  # For those that the file rounds to 0.
_LEAST_SIGMA = 1.0  # Degrees


@lru_cache(maxsize=1)
def _read(path: str, _stamp: object) -> dict[int, dict[str, Listed]]:
    """Read the file once for all the models of a structure, and again if it changes."""
    return read_ranked(path)


def _listed_for(path: str, labels: Atoms) -> dict[str, Listed]:
    models = _read(path, stamp_of(path))
    number = next(iter(models)) if len(models) == 1 else int(labels.model[0]) + 1
    if number not in models:
        raise RotamerError(f"{path}: has no model {number}. Rank the file that is being packed.")
    return models[number]


def ranked_candidates(
    path: PathLike, scene: Scene, labels: Atoms, library: Candidates
) -> Candidates:
    """Give each residue that has a choice, and that the file lists, the file's rotamers."""
    index = {label: i for i, label in enumerate(residue_labels(labels))}
    # A width of 0 marks a chi that is unused, or fixed by atoms that the residue has.
    first = library.offsets[:-1]
    turns = scene.free[:, None] & (library.sigma[first] > 0)
    listed_residue, rows = [], []
    for label, listed in _listed_for(os.fspath(path), labels).items():
        i = index.get(label)
        if i is None or RESIDUE_TYPES[scene.types[i]].name != listed.name:
            raise RotamerError(
                f"{path}: lists {listed.name} {label}, which the structure does not have. "
                "Rank the structure that is being packed, after any mutations."
            )
        if turns[i].any():
            listed_residue += [i] * len(listed.rows)
            rows += listed.rows
    owner = np.array(listed_residue, np.int64)
    values: np.ndarray = np.reshape(rows, (-1, 13))
    probability, wells, chi, sigma = np.hsplit(values, (1, 5, 9))
    from_file: tuple[np.ndarray, ...] = (
        wells.astype(np.int64) * (np.arange(4) < CHI_COUNT[scene.types[owner], None]),
        np.log(np.maximum(probability[:, 0], _LEAST_PROBABILITY)),
        np.where(turns[owner], np.radians(chi), library.chi[first[owner]]),
        turns[owner] * np.radians(np.maximum(sigma, _LEAST_SIGMA)),
    )
    kept = ~np.isin(library.residue, owner)
    from_library: tuple[np.ndarray, ...] = (
        library.wells,
        library.log_prior,
        library.chi,
        library.sigma,
    )
    wells, log_prior, chi, sigma = (
        np.concatenate([new, old[kept]]) for new, old in zip(from_file, from_library, strict=True)
    )
    residue = np.concatenate([owner, library.residue[kept]])
    order = np.lexsort((-log_prior, residue))
    offsets = np.searchsorted(residue[order], np.arange(len(scene) + 1))
    chi, bend = chi[order], np.zeros((len(order), 3))
    xyz = place(scene, owners(offsets), chi, bend)
    return Candidates(offsets, wells[order], log_prior[order], chi, sigma[order], bend, xyz)
