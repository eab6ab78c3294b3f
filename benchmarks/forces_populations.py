"""What the forces do to capped residues in implicit solvent.

    python benchmarks/forces_populations.py amber14      # or amber19, charmm36
    python benchmarks/forces_populations.py amber14 --raw --dynamics 100
    python benchmarks/forces_populations.py none         # the free form without a force field

A distance is half the summed difference between sampled and target populations, in points, with the
target taken at the sampled phi and psi. "chi" averages it over a residue's chi, and "rotamer" is
over its joint states, where sampling noise is large for the long side chains.
"""

import argparse
import copy
import dataclasses
import sys

import numpy as np
import openmm
from openmm import app

import openmm_forces
from openmm_forces.add import force_library
from openmm_forces.calibration.capped import CappedResidue, capped_residue
from openmm_forces.calibration.sampling import sample_torsions
from openmm_forces.calibration.states import CALIBRATED, axes_of, state_of
from openmm_forces.calibration.target import Target, shipped_targets, targets_of
from openmm_forces.correction import load_correction
from openmm_forces.residues import select_side_chains
from openmm_forces.splines import total
from rotamer_plugin.tables import format_rows

FILES = {"amber14": "amber14-all.xml", "amber19": "amber19-all.xml", "charmm36": "charmm36.xml"}
SEED = 1000  # Calibration used 0 to 18.


def with_forces(capped: CappedResidue, **options: object) -> CappedResidue:
    system = copy.deepcopy(capped.system)
    openmm_forces.add_rotamer_forces(system, capped.topology, **options)
    return dataclasses.replace(capped, system=system)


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


def transitions(capped: CappedResidue, picoseconds: int) -> int:
    integrator = openmm.LangevinMiddleIntegrator(300, 1, 0.004)
    integrator.setRandomNumberSeed(SEED)
    platform = openmm.Platform.getPlatformByName("Reference")
    simulation = app.Simulation(capped.topology, capped.system, integrator, platform)
    simulation.context.setPositions(capped.positions)
    simulation.minimizeEnergy()
    simulation.context.setVelocitiesToTemperature(300, SEED)
    simulation.reporters.append(reporter := openmm_forces.RotamerReporter(None, 250))
    simulation.step(250 * picoseconds)
    return sum(sum(hops.values()) for hops in reporter.transitions().values())


def alone(capped: CappedResidue, phi: float, psi: float) -> CappedResidue:
    """Keep bonds and angles, hold the backbone, and add the free form."""
    held = with_forces(capped)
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
    parser.add_argument("--cycles", type=int, default=2000)
    parser.add_argument("--raw", action="store_true", help="also the uncorrected free form")
    parser.add_argument("--dynamics", type=int, default=0, metavar="PS", help="count transitions")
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
            arms = {"plain": capped, "corrected": with_forces(capped, correction=name)}
            if args.raw:
                arms["raw"] = with_forces(capped)
        row, runs = {"residue": residue}, {}
        for number, (arm, model) in enumerate(arms.items()):
            runs[arm] = sample_torsions(model, args.cycles, 300.0, seed + 100 * number)
            row[f"chi {arm}"], row[f"rotamer {arm}"] = distances(
                variant, runs[arm], targets[variant]
            )
            if args.dynamics:
                row[f"transitions {arm}"] = transitions(model, args.dynamics)
        if name != "none":
            row["basin shift"] = np.abs(basins(runs["corrected"]) - basins(runs["plain"])).max()
            # Reweighting each run to the other's energy takes out the noise between runs.
            maps = load_correction(name).maps_of(variant, True, True)
            shifts = [
                sign
                * (basins(runs[arm]) - basins(runs[arm], np.exp(sign * total(maps, runs[arm]))))
                for arm, sign in (("plain", -1), ("corrected", 1))
            ]
            row["reweighted shift"] = np.abs(np.mean(shifts, axis=0)).max()
        rows.append(row)
        print(row, file=sys.stderr)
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
