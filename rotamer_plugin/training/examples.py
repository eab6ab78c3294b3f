"""Crystal structures to learn from, and how far each side chain is to be trusted."""

import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.chemistry import CA, CHI_COUNT
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.filenames import PathLike
from rotamer_plugin.fitting.entries import find_entries
from rotamer_plugin.neighbours import is_near
from rotamer_plugin.progress import progress
from rotamer_plugin.scene import Scene
from rotamer_plugin.structure import Model, read_structure
from rotamer_plugin.tables import printable

CONTEXT = 12.0  # angstroms of other chains kept around the chains to learn from


@dataclass(frozen=True, eq=False)
class Example:
    """scene : With its side chains.
    chains : The residues of each chain to learn from.
    shares : How often each of those is drawn, in proportion.
    weight : (n,) The trust in each side chain, from 0 to 1.
    """

    scene: Scene
    chains: list[NDArray[np.int64]]
    shares: list[float]
    weight: NDArray[np.float32]


def _relative_b(model: Model) -> NDArray[np.float64]:
    """Return each side chain's mean B over the structure's median, NaN if it cannot be a label."""
    whole = model.complete & (CHI_COUNT[model.scene.types] > 0)
    if not whole.any():
        return np.full(len(whole), np.nan)
    mean = model.side_chain_b
    occupied = ~(model.occupancy < 0.45).any(1)
    return np.where(whole & occupied, mean / max(np.median(mean[whole]), 1), np.nan)


def _read_example(path: Path, shares: dict[str, float]) -> tuple[Example, np.ndarray]:
    structure = read_structure(path)
    model = structure.models[0]
    names = model.labels.chain
    shares = shares or dict.fromkeys(np.unique(names).tolist(), 1.0)
    core, centres = np.isin(names, list(shares)), model.scene.xyz[:, CA]
    kept = np.flatnonzero(is_near(centres, centres[core], CONTEXT))
    sharpness = np.interp(structure.header.resolution or 2.0, [1.3, 1.8, 2.5], [1.3, 1.1, 0.7])
    chains = {name: np.flatnonzero(names[kept] == name) for name in shares if name in names}
    single = ~model.has_altloc & ~(model.occupancy < 0.99).any(1)
    weight = (np.where(single, 1, 0.3) * np.where(core, 1, 0.5))[kept].astype(np.float32)
    example = Example(
        model.scene.crop(kept),
        list(chains.values()),
        [shares[name] * len(rows) * sharpness for name, rows in chains.items()],
        weight,
    )
    return example, _relative_b(model)[kept]


def read_examples(folder: PathLike, chains: PathLike | None = None) -> list[Example]:
    """Read a folder of structures. A file that cannot be read is named and skipped."""
    entries, _, problems = find_entries(folder, chains)
    for problem in problems:
        print(printable(problem), file=sys.stderr)
    sizes = Counter(family for entry in entries for family in entry.families if family)
    found = []
    for entry in progress(entries, "reading"):
        # Members of a large family are drawn less often.
        shares = [max(sizes[family], 1) ** -0.25 for family in entry.families]
        try:
            example, b = _read_example(entry.path, dict(zip(entry.chains, shares, strict=True)))
        except RotamerError as error:
            print(f"skipped {error}", file=sys.stderr)
        else:
            found += [(example, b)] if np.isfinite(b).any() else []
    if not found:
        raise RotamerError(f"{folder}: holds no listed structure with side chains to learn from.")

    # The most mobile quarter of each type is often a guess, so it counts for less.
    types = np.concatenate([example.scene.types for example, _ in found])
    every = np.concatenate([b for _, b in found])
    limits = np.tile([1.0, 2.0], (20, 1))
    for kind in np.unique(types[np.isfinite(every)]):
        limits[kind] = np.nanpercentile(every[types == kind], [70, 88])
    for example, b in found:
        low, high = limits[example.scene.types].T
        mobile = ((b - low) / (high - low + 1e-6)).clip(0, 1)
        example.weight[:] *= np.nan_to_num(1 - 0.75 * mobile)
    return [example for example, _ in found]
