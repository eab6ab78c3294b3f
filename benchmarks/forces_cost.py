"""Time and memory of the rotamer forces beside the force field, for a solvated protein.

    python benchmarks/forces_cost.py PROTEIN.pdb [--platform CUDA]

With OPENMM_CPU_THREADS=1 times are CPU times, and otherwise by the clock. Memory needs Linux.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import openmm
from forces_common import bare_system, protein
from openmm import app, unit

import openmm_forces
from rotamer_plugin.tables import format_rows

ROTAMERS, NOTHING = 1, 2  # Force groups.


def megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("protein")
    parser.add_argument("--atoms", type=int, default=23000)
    parser.add_argument("--platform", default="CPU")
    args = parser.parse_args()
    platform = openmm.Platform.getPlatformByName(args.platform)
    one_thread = args.platform == "CPU" and os.environ.get("OPENMM_CPU_THREADS") == "1"
    clock = time.process_time if one_thread else time.perf_counter

    def start(system: openmm.System, positions: list) -> openmm.Context:
        context = openmm.Context(system, openmm.VerletIntegrator(1e-9), platform)
        context.setPositions(positions)
        context.getState(energy=True)
        return context

    def milliseconds(context: openmm.Context, *groups: int) -> np.ndarray:
        """Return the median cost of each group, over that of a step without forces."""
        times = np.zeros((15, len(groups) + 1))
        for row in times:
            for column, group in enumerate((NOTHING, *groups)):
                context.getIntegrator().setIntegrationForceGroups({group})
                began = clock()
                context.getIntegrator().step(2)
                context.getState(velocities=args.platform != "CPU")  # Waits for a GPU.
                row[column] = (clock() - began) * 500
        return np.median(times[:, 1:] - times[:, :1], axis=0)

    dry = protein(args.protein)
    model = app.Modeller(dry.topology, dry.positions)
    force_field = app.ForceField("amber14-all.xml", "amber14/tip3p.xml")
    model.addSolvent(force_field, numAdded=(args.atoms - dry.topology.getNumAtoms()) // 3)
    plain = force_field.createSystem(model.topology, app.PME, 0.9 * unit.nanometer, app.HBonds)
    print(f"{dry.topology.getNumResidues()} residues, {plain.getNumParticles()} atoms")

    began, before = clock(), megabytes()
    kept = [start(plain, model.positions)]  # Nothing is freed, so no row reuses another's memory.
    plain_seconds, plain_memory = clock() - began, megabytes() - before
    rows = []
    for name, options in {
        "free": {},
        "amber14 correction": {"correction": "amber14"},
        "locked": {"form": "locked", "positions": model.positions},
    }.items():
        system = openmm.XmlSerializer.clone(plain)
        began, before = clock(), megabytes()
        openmm_forces.add_rotamer_forces(system, model.topology, force_group=ROTAMERS, **options)
        kept.append(start(system, model.positions))
        seconds, memory = clock() - began - plain_seconds, megabytes() - before - plain_memory
        own, added = milliseconds(kept[-1], 0, ROTAMERS)
        rows.append(
            {
                "form": name,
                "force field ms": round(own, 1),
                "rotamers ms": round(added, 2),
                "percent": round(100 * added / own, 1),
                "set-up s": round(seconds, 1),
                "MB": round(memory),
            }
        )
    print(format_rows(rows))

    rows = []
    for copies in (1, 10):
        many = app.Modeller(dry.topology, dry.positions)
        for _ in range(copies - 1):
            many.add(dry.topology, dry.positions)
        system = bare_system(many.topology.getNumAtoms())
        began, before = clock(), megabytes()
        openmm_forces.add_rotamer_forces(system, many.topology, force_group=ROTAMERS)
        kept.append(start(system, many.positions))
        rows.append(
            {
                "residues": many.topology.getNumResidues(),
                "set-up s": round(clock() - began, 1),
                "MB": round(megabytes() - before),
                "rotamers ms": round(milliseconds(kept[-1], ROTAMERS)[0], 2),
            }
        )
    print(format_rows(rows))


if __name__ == "__main__":
    main()
