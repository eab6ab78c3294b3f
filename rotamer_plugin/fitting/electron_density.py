"""How well a crystal's electron density supports each residue."""

from pathlib import Path

import gemmi
import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.chemistry import CB
from rotamer_plugin.errors import RotamerError

MAP_SUFFIXES = (".ccp4", ".map", ".mrc", ".mtz")
_COEFFICIENTS = (("FWT", "PHWT"), ("2FOFCWT", "PH2FOFCWT"))


def _read_grid(path: Path) -> gemmi.FloatGrid:
    if ".mtz" not in path.name.lower():
        ccp4 = gemmi.read_ccp4_map(str(path))
        ccp4.setup(float("nan"))
        return ccp4.grid
    mtz = gemmi.read_mtz_file(str(path))
    for columns in _COEFFICIENTS:
        if set(columns) <= set(mtz.column_labels()):
            return mtz.transform_f_phi_to_map(*columns, sample_rate=3)
    raise ValueError("no columns FWT and PHWT, or 2FOFCWT and PH2FOFCWT")


def residue_density(path: Path, xyz: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return each residue's geometric mean density, relative to the backbone's median.

    xyz : (n, 14, 3) Angstroms, NaN where absent. An atom outside the map counts as unseen.
    """
    try:
        grid = _read_grid(path)
    except (RuntimeError, ValueError, OSError, MemoryError) as error:
        raise RotamerError(f"{path}: is not a usable map ({error}). Mend or remove it.") from error
    present = ~np.isnan(xyz[:, :, 0])
    density = np.zeros(present.shape)
    density[present] = grid.interpolate_position_array(xyz[present]) - np.nanmean(grid.array)
    density = np.nan_to_num(density)
    backbone = np.median(density[:, :CB][present[:, :CB]])
    if not backbone > 0.5 * np.nanstd(grid.array):
        raise RotamerError(
            f"{path}: shows no density at the backbone. Give the model's 2Fo-Fc map."
        )
    logs = np.log(np.maximum(density / backbone, 0.01))
    return np.exp((logs * present).sum(1) / present.sum(1))
