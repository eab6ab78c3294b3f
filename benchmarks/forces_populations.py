"""What the forces do to capped residues in implicit solvent.

    python benchmarks/forces_populations.py amber14      # or amber19, charmm36
    python benchmarks/forces_populations.py amber14 --raw
    python benchmarks/forces_populations.py none         # the free form without a force field

A distance is half the summed difference between sampled and target populations, in points, with the
target taken at the sampled phi and psi. "chi" averages it over a residue's chi, and "rotamer" is
over its joint states, where sampling noise is large for the long side chains.

A shift is the largest change in the share of a Ramachandran basin. "direct" subtracts one run's
shares from the other's. "pooled" weighs the samples of both runs by each energy, with less noise.
"""

import argparse
import sys

import numpy as np
import openmm
from forces_common import FILES, SEED
from openmm import app
from scipy.stats import sem

from openmm_forces.add import force_library
from openmm_forces.calibration.capped import CappedResidue, capped_residue
from openmm_forces.calibration.reweighting import unbiased_weights
from openmm_forces.calibration.sampling import sample_torsions
from openmm_forces.calibration.states import CALIBRATED, axes_of, state_of
from openmm_forces.calibration.target import Target, shipped_targets, targets_of
from openmm_forces.correction import load_correction
from openmm_forces.residues import select_side_chains
from openmm_forces.splines import total
from openmm_forces.tables import Map
from rotamer_plugin.tables import format_rows


def distances(variant: str, samples: np.ndarray, target: Target) -> tuple[float, float]:
    axes = axes_of(variant)
    expected = target.at(samples[:, :2]).mean(0)
    excess = np.bincount(state_of(axes, samples), minlength=len(expected)) / len(samples) - expected
    excess = excess.reshape([len(axis.degrees) for axis in axes])
    by_chi = [np.moveaxis(excess, i, 0).reshape(n, -1).sum(1) for i, n in enumerate(excess.shape)]
    return 50 * np.mean([np.abs(e).sum() for e in by_chi]), 50 * np.abs(excess).sum()


def basins(samples: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
    """Return the percent in the left-handed, helical, extended and polyproline basins."""
    phi, psi = np.degrees(samples.T[:2])
    basin = np.select(
        [(phi > 0) & (phi < 130), (psi > -120) & (psi < 50), abs(phi) > 100], [0, 1, 2], 3
    )
    counts = np.bincount(basin, weight, 4)
    return 100 * counts / counts.sum()


def basin_shifts(plain: np.ndarray, corrected: np.ndarray, maps: list[Map]) -> dict[str, float]:
    """Return the largest change of a basin's share, estimated in two ways, with standard errors."""

    def direct(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return basins(second) - basins(first)

    def pooled(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        both = np.concatenate([first, second])
        energy = total(maps, both)
        weight = unbiased_weights(np.array([0 * energy, energy]), [len(first), len(second)])
        return basins(both, weight * np.exp(-energy)) - basins(both, weight)

    columns = {}
    for estimate in (direct, pooled):
        shift = np.abs(estimate(plain, corrected))
        blocks = list(map(estimate, np.array_split(plain, 10), np.array_split(corrected, 10)))
        columns[f"{estimate.__name__} shift"] = shift.max()
        columns[f"{estimate.__name__} error"] = sem(blocks)[shift.argmax()]
    return columns


def alone(capped: CappedResidue, phi: float, psi: float) -> CappedResidue:
    """Keep bonds and angles, hold the backbone, and add the free form."""
    held = capped.with_forces()
    for index, force in reversed(list(enumerate(capped.system.getForces()))):
        if not isinstance(force, openmm.HarmonicBondForce | openmm.HarmonicAngleForce):
            held.system.removeForce(index)
    hold = openmm.PeriodicTorsionForce()
    for atoms, angle in zip(
        select_side_chains(held.topology)[0][0].torsions, (phi, psi), strict=False
    ):
        hold.addTorsion(*atoms, 1, np.radians(angle + 180), 100.0)
    held.system.addForce(hold)
    return held


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("force_field", choices=[*FILES, "none"])
    parser.add_argument("--cycles", type=int, default=10_000)
    parser.add_argument("--raw", action="store_true", help="also the uncorrected free form")
    parser.add_argument("--residues", nargs="+", default=list(CALIBRATED.values()))
    args = parser.parse_args()
    name = args.force_field
    force_field = app.ForceField(FILES.get(name, FILES["amber14"]))
    targets = targets_of(force_library()) if name == "none" else shipped_targets()
    rows = []
    for seed, (variant, residue) in enumerate(CALIBRATED.items(), SEED):
        if residue not in args.residues:
            continue
        capped = capped_residue(force_field, residue)
        if name == "none":
            if residue == "PRO":  # Its ring's angles shape chi1 too.
                continue
            arms = {"helix": alone(capped, -63, -42), "sheet": alone(capped, -120, 130)}
        else:
            arms = {"plain": capped, "corrected": capped.with_forces(correction=name)}
            if args.raw:
                arms["raw"] = capped.with_forces()
        row, runs = {"residue": residue}, {}
        for number, (arm, model) in enumerate(arms.items()):
            runs[arm] = sample_torsions(model, args.cycles, 300.0, seed + 100 * number)
            row[f"chi {arm}"], row[f"rotamer {arm}"] = distances(
                variant, runs[arm], targets[variant]
            )
        if name != "none":
            maps = load_correction(name).maps_of(variant, True, True)
            row |= basin_shifts(runs["plain"], runs["corrected"], maps)
        rows.append(row)
        print(format_rows([row], "csv").splitlines()[1], file=sys.stderr)
    for title, summary in (("mean", np.mean), ("largest", np.max)):
        values = [row for row in rows if row["residue"].isupper()]
        rows.append(
            {"residue": title} | {k: summary([r[k] for r in values]) for k in list(rows[0])[1:]}
        )
    print(
        format_rows([{k: v if k == "residue" else round(v, 1) for k, v in r.items()} for r in rows])
    )


if __name__ == "__main__":
    main()
