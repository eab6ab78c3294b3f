"""Corrections: the maps that take one force field to the library's populations, and their file."""

import os
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from openmm_forces.tables import Map
from rotamer_plugin.archives import DATA, read_archive, write_archive
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.filenames import PathLike

SHIPPED = ("amber14", "amber19", "charmm36")
ENDS = ((True, True), (False, True), (True, False), (False, False))  # Has phi, has psi.
_KIND, _VERSION = "rotamer correction", 1
_UNIT = 0.02  # kT, of a stored integer.


MapsByResidue = dict[tuple[str, bool, bool], list[Map]]


def numbered(maps: MapsByResidue) -> tuple[list[Map], dict[tuple[str, bool, bool], list[int]]]:
    """Return each map once, and each residue's maps as places in that list."""
    distinct = {id(one): one for used in maps.values() for one in used}
    number = {key: index for index, key in enumerate(distinct)}
    numbers = {key: [number[id(one)] for one in used] for key, used in maps.items()}
    return list(distinct.values()), numbers


@dataclass(frozen=True, eq=False)
class Correction:
    """maps : By variant, has phi and has psi. In kT at `temperature`, which is in kelvin.

    record : How it was calibrated.
    """

    maps: MapsByResidue
    temperature: float
    record: dict[str, Any]

    def maps_of(self, variant: str, has_phi: bool, has_psi: bool) -> list[Map]:
        """Return none for a variant that was not calibrated. Cis Pro takes trans Pro's."""
        return self.maps.get(("TPR" if variant == "CPR" else variant, has_phi, has_psi), [])

    def write(self, path: PathLike) -> None:
        distinct, numbers = numbered(self.maps)
        header = {
            "temperature": self.temperature,
            "record": self.record,
            "angles": [one.angles for one in distinct],
            "residues": [[*key, used] for key, used in numbers.items()],
        }
        arrays = {
            str(index): np.round(one.coefficients / _UNIT).astype("<i2")
            for index, one in enumerate(distinct)
        }
        write_archive(path, _KIND, _VERSION, header, arrays)


CorrectionSource = Correction | PathLike


def load_correction(source: CorrectionSource) -> Correction:
    """Return a shipped correction by name, or the one in a file of `rotamer calibrate`."""
    if isinstance(source, Correction):
        return source
    if source in SHIPPED:
        return _shipped(source)
    if not os.path.isfile(source):
        raise RotamerError(
            f"{source}: is no correction. Give {', '.join(SHIPPED)}, or a file of "
            "`rotamer calibrate`."
        )
    return _read(Path(source))


@lru_cache
def _shipped(name: str) -> Correction:
    return _read(DATA / f"correction-{name}.npz")


def _read(path: Path) -> Correction:
    header, arrays = read_archive(path, _KIND, _VERSION)
    try:
        tables = [
            Map(tuple(angles), (arrays[str(index)] * _UNIT).astype(np.float32))
            for index, angles in enumerate(header["angles"])
        ]
        if any(not np.isfinite(c).all() or not 0 < len(a) == c.ndim < 4 for a, c in tables):
            raise ValueError("a map is malformed")
        maps = {
            (v, phi, psi): [tables[i] for i in used] for v, phi, psi, used in header["residues"]
        }
        return Correction(maps, float(header["temperature"]), header["record"])
    except (LookupError, TypeError, ValueError) as error:
        raise RotamerError(f"{path}: its maps are damaged. Calibrate again.") from error
