"""Calibrating a force field: sample every capped residue, then fit its correction."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from openmm import app, unit

from openmm_forces.add import force_library, kelvin
from openmm_forces.calibration.capped import CappedResidue, capped_residue
from openmm_forces.calibration.fit import CorrectionFit
from openmm_forces.calibration.sampling import LEFT_BIAS, sample_torsions
from openmm_forces.calibration.states import CALIBRATED
from openmm_forces.calibration.target import Target, shipped_targets, targets_of
from openmm_forces.correction import ENDS, Correction, MapsByResidue
from openmm_forces.splines import along, basis, knots, through
from openmm_forces.tables import Map, has_rotamer_forces
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.filenames import PathLike
from rotamer_plugin.library.grid import SIDE
from rotamer_plugin.library.load import LibrarySource
from rotamer_plugin.parallel.workers import map_jobs
from rotamer_plugin.progress import progress

FEWEST_CYCLES = 100


class _Work(NamedTuple):
    variant: str
    capped: CappedResidue
    target: Target
    cycles: int
    temperature: float
    seed: int


def calibrate(
    force_field: PathLike | Sequence[PathLike],
    *,
    cycles: int = 12_000,
    temperature: float | unit.Quantity | None = None,
    library: LibrarySource = None,
    smoothing: float | None = None,
    seed: int = 0,
    jobs: int = 1,
) -> Correction:
    """Return the correction of a force field, given as the files that ForceField takes.

    cycles : Of dynamics and jumps, for each of 19 residues. One takes about 2 ms.
    library, smoothing : The target. By default the shipped populations of coil residues.
    """
    if cycles < FEWEST_CYCLES or jobs < 1 or seed < 0:
        raise RotamerError(
            f"Give {FEWEST_CYCLES} cycles or more, 1 job or more, and a seed from 0."
        )
    if library is None and smoothing is not None:
        raise RotamerError("The shipped target has one smoothing. Name a library with it.")
    temperature = kelvin(temperature)
    source = None if library is None else force_library(library, smoothing)
    targets = shipped_targets() if source is None else targets_of(source)
    one_file = isinstance(force_field, str | os.PathLike)
    files = [os.fspath(name) for name in ([force_field] if one_file else force_field)]  # type: ignore[union-attr,arg-type]
    try:
        parameters = app.ForceField(*files)
    except Exception as error:  # OpenMM raises plain Exception for a malformed file.
        raise RotamerError(f"{' '.join(files)}: is no OpenMM force field ({error}).") from error
    residues = [capped_residue(parameters, n) for n in progress(CALIBRATED.values(), "building")]
    if has_rotamer_forces(residues[0].system):
        raise RotamerError("These files already add rotamer forces. Name the force field alone.")

    work = [
        _Work(variant, capped, targets[variant], cycles, temperature, seed * len(residues) + index)
        for index, (variant, capped) in enumerate(zip(CALIBRATED, residues, strict=True))
    ]
    fitted = progress(map_jobs(_calibrate_residue, work, jobs), "sampling", len(work))
    maps: MapsByResidue = {}
    for variant, (first, *later) in zip(CALIBRATED, fitted, strict=True):
        for ends in ENDS:
            maps[variant, *ends] = [_at_chain_end(first, targets[variant], ends), *later]
    record = {
        "force_field": [Path(name).name for name in files],
        "cycles": cycles,
        "seed": seed,
        "target": "coil" if source is None else source.fingerprint,
    }
    return Correction(maps, temperature, record)


def _calibrate_residue(work: _Work) -> list[Map]:
    """Sample the force field alone, then twice as long under the correction that this gives."""
    variant, capped, target, cycles, temperature, seed = work
    fit = CorrectionFit(variant, target, LEFT_BIAS)
    sample = partial(sample_torsions, temperature=temperature, favour_left=True)
    first = fit.add(sample(capped, cycles // 3, seed=2 * seed))
    corrected = capped.with_forces(
        correction=Correction({(variant, True, True): first}, temperature, {})
    )
    return fit.add(sample(corrected, cycles - cycles // 3, seed=2 * seed + 1))


def _at_chain_end(first: Map, target: Target, present: tuple[bool, bool]) -> Map:
    """Average the map of phi, psi and chi1 over the backbone angles that a residue lacks."""
    if all(present):
        return first
    size, _, chi_size = first.coefficients.shape
    design = basis(size, knots(SIDE))
    values = along(design, along(design, first.coefficients, 0), 1)
    values = along(basis(chi_size, knots(chi_size)), values, 2)
    absent = tuple(np.flatnonzero(np.logical_not(present)))
    weight = target.backbone_density[..., None]
    mean = (weight * values).sum(absent) / weight.sum(absent)
    kept = tuple(axis for axis in (0, 1) if present[axis])
    return Map((*kept, 2), through(mean[:: SIDE // size] if kept else mean))
