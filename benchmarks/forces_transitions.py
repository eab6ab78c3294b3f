"""How often capped residues change wells in plain dynamics, with and without the forces.

    python benchmarks/forces_transitions.py amber14 --kelvin 500

At 300 K many side chains turn less than once in a nanosecond. Heat gives enough transitions to
compare, and the forces keep the strength that they have at 300 K.
"""

import argparse

import openmm
from forces_common import FILES, SEED
from openmm import app

import openmm_forces
from openmm_forces.calibration.capped import CappedResidue, capped_residue
from openmm_forces.calibration.states import CALIBRATED
from rotamer_plugin.tables import format_rows


def transitions(capped: CappedResidue, picoseconds: int, kelvin: float) -> tuple[int, int]:
    """Return how many there were, and in how many of them chi1 changed."""
    integrator = openmm.LangevinMiddleIntegrator(kelvin, 1, 0.004)
    integrator.setRandomNumberSeed(SEED)
    platform = openmm.Platform.getPlatformByName("Reference")
    simulation = app.Simulation(capped.topology, capped.system, integrator, platform)
    simulation.context.setPositions(capped.positions)
    simulation.minimizeEnergy()
    simulation.context.setVelocitiesToTemperature(kelvin, SEED)
    simulation.reporters.append(reporter := openmm_forces.RotamerReporter(None, 250))
    simulation.step(250 * picoseconds)
    (hops,) = reporter.transitions().values()
    return sum(hops.values()), sum(n for (old, new), n in hops.items() if old[0] != new[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("force_field", choices=FILES)
    parser.add_argument("--picoseconds", type=int, default=200)
    parser.add_argument("--kelvin", type=float, default=300)
    parser.add_argument("--raw", action="store_true", help="also the uncorrected free form")
    args = parser.parse_args()
    force_field, rows = app.ForceField(FILES[args.force_field]), []
    for residue in CALIBRATED.values():
        capped = capped_residue(force_field, residue)
        arms = {"plain": capped, "corrected": capped.with_forces(correction=args.force_field)}
        if args.raw:
            arms["raw"] = capped.with_forces()
        row = {}
        for arm, model in arms.items():
            row[arm], row[f"{arm} chi1"] = transitions(model, args.picoseconds, args.kelvin)
        rows.append({"residue": residue, **row})
    rows.append({"residue": "all"} | {key: sum(row[key] for row in rows) for key in row})
    print(format_rows(rows))


if __name__ == "__main__":
    main()
