"""From structures to the side chains that a fit trusts, with a count of what each filter drops."""

from collections.abc import Sequence

import numpy as np

from rotamer_plugin.chemistry import CHI_COUNT, RESIDUE_TYPES, TYPE_INDEX
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.fitting.coil import find_coil
from rotamer_plugin.fitting.electron_density import residue_density
from rotamer_plugin.fitting.entries import Entry
from rotamer_plugin.fitting.flips import find_flips
from rotamer_plugin.fitting.sample import Sample
from rotamer_plugin.fitting.settings import FitSettings
from rotamer_plugin.geometry import measure_chi, wrap
from rotamer_plugin.library.kinds import KINDS, in_subtype, kinds_of
from rotamer_plugin.structure import Model, read_structure

FOLDS = 10
RESIDUE = np.dtype(
    [
        ("type", "i1"),
        ("special", "?"),  # Cis Pro, or Cys in a disulfide.
        ("backbone", "f4", 2),  # degrees
        ("chi", "f4", 4),
        ("relative_b", "f4"),  # NaN without a crystal's B-factors, or with a map.
        ("density", "f4"),  # NaN without a map.
        ("complete", "?"),
        ("single", "?"),
        ("flipped", "?"),
        ("coil", "?"),
    ]
)


def _relative_b(model: Model) -> np.ndarray:
    mean = model.side_chain_b
    known = mean[np.isfinite(mean)]
    return mean / max(np.median(known), 1) if len(known) else mean


def observe(settings: FitSettings, entry: Entry) -> np.ndarray | str | RotamerError:
    """Return an entry's RESIDUE rows, the cut-off that it fails, or why it cannot be used."""
    try:
        structure = read_structure(entry.path)
        resolution = structure.header.resolution or entry.resolution
        if (resolution or 0) > settings.max_resolution:
            return "resolution"
        if (structure.header.r_factor or entry.r_factor or 0) > settings.max_r_factor:
            return "R-factor"
        model = structure.models[0]
        scene = model.scene
        wanted = CHI_COUNT[scene.types] > 0
        if entry.chains:
            wanted &= np.isin(model.labels.chain, entry.chains)
        if not wanted.any():
            where = f" in chain {' '.join(entry.chains)}" if entry.chains else ""
            raise RotamerError(f"{entry.path}: has no side chains{where}.")
        rows = np.zeros(len(scene), RESIDUE)
        rows["density"] = residue_density(entry.map_path, scene.xyz) if entry.map_path else np.nan
    except RotamerError as error:
        return error
    # Without a resolution the column may hold anything: a predictor's confidence runs backwards.
    rows["relative_b"] = _relative_b(model) if resolution and not entry.map_path else np.nan
    rows["type"], rows["special"], rows["complete"] = scene.types, in_subtype(scene), model.complete
    rows["backbone"] = np.degrees(scene.torsions[:, :2])
    rows["chi"] = np.degrees(measure_chi(scene.types, scene.xyz))
    partial = (model.occupancy > 0) & (model.occupancy < 0.99)
    # Simulation programs write 0 for every occupancy.
    unseen = (model.occupancy == 0) & (np.nanmax(model.occupancy) > 0)
    rows["single"] = ~model.has_altloc & ~(partial | unseen).any(1)
    if settings.flips:
        rows["flipped"] = flipped = find_flips(scene)
        rows["chi"][flipped, CHI_COUNT[scene.types[flipped]] - 1] += 180
    if settings.coil:
        rows["coil"] = find_coil(scene)
    return rows[wanted]


def misfit_leucines(chi: np.ndarray) -> np.ndarray:
    """Return which (n, 2) chi lie in the two clusters that are a common rotamer built backwards.

    At about (-100, 25) and (-150, -150), CD1 and CD2 lie nearly on CD2 and CD1 of mt and of tp.
    Both clusters vanish at high resolution.
    """
    chi1, chi2 = chi[:, 0] % 360, wrap(chi[:, 1], 360)
    as_mt = (chi1 >= 240) & (chi1 < 295) & (chi2 > -25) & (chi2 < np.where(chi1 < 262, 60, 42))
    as_tp = (chi1 > 195) & (chi1 < 240) & (chi2 > -172) & (chi2 < -115)
    return as_mt | as_tp


def _worst(badness: np.ndarray, types: np.ndarray, among: np.ndarray, percent: float) -> np.ndarray:
    worst, among = np.zeros(len(types), bool), among & ~np.isnan(badness)
    for kind in np.unique(types[among]):
        own = np.flatnonzero(among & (types == kind))
        worst[own] = badness[own] > np.percentile(badness[own], 100 - percent)
    return worst


def select(
    entries: Sequence[np.ndarray], settings: FitSettings
) -> tuple[dict[str, Sample], dict[str, int]]:
    """Return each kind's sample, and counts of residues. A structure lies in one fold."""
    rows = np.concatenate(entries)
    fold = np.repeat(np.arange(len(entries)) % FOLDS, [len(entry) for entry in entries])
    types, kept = rows["type"], np.ones(len(rows), bool)
    counts = {"read": len(rows)}

    def drop(cause: str, bad: np.ndarray) -> None:
        counts[cause] = int(np.count_nonzero(kept & bad))
        kept[bad] = False

    drop("missing atoms", ~rows["complete"])
    drop("conformers or partial occupancy", ~rows["single"])
    drop("weak density", _worst(-rows["density"], types, kept, settings.drop_percent))
    drop("high B-factor", _worst(rows["relative_b"], types, kept, settings.drop_percent))
    drop("chain end", np.isnan(rows["backbone"]).any(1))
    drop("mis-fitted leucine", (types == TYPE_INDEX["LEU"]) & misfit_leucines(rows["chi"]))
    if settings.coil:
        drop("helix or sheet", ~rows["coil"])
    counts["used"] = int(kept.sum())
    counts["used after a flip"] = int((kept & rows["flipped"]).sum())
    samples = {}
    for name, kind in KINDS.items():
        own = kept & (types == RESIDUE_TYPES.index(kind.residue))
        if name != kind.residue.name:
            own &= rows["special"] == kinds_of(kind.residue.name).index(name)
        chi = wrap(rows["chi"][own, : kind.residue.n_chi].astype(np.float64), 360)
        samples[name] = Sample(kind, rows["backbone"][own].astype(np.float64), chi, fold[own])
    return samples, counts
