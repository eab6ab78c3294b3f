"""Dynamics of a protein with and without the rotamer forces, under amber14.

python benchmarks/forces_dynamics.py drift PROTEIN.pdb   # constant energy, first 20 residues
python benchmarks/forces_dynamics.py chi1 PROTEIN.pdb    # chi1 kept, in OBC2 implicit solvent
"""

import argparse

import numpy as np
import openmm
from forces_common import protein
from openmm import app, unit

import openmm_forces
from openmm_forces.calibration.capped import add_solvent
from openmm_forces.residues import read_frame, select_side_chains, torsion_atoms
from rotamer_plugin.geometry import wrap
from rotamer_plugin.tables import format_rows

ARMS = {"force field": None, "correction": {"correction": "amber14"}, "free": {}}


def drift(model: app.Modeller, system: openmm.System, picoseconds: int, seed: int) -> dict:
    platform = openmm.Platform.getPlatformByName("Reference")
    integrator = openmm.VerletIntegrator(0.001)
    integrator.setConstraintTolerance(1e-9)
    context = openmm.Context(system, integrator, platform)
    context.setPositions(model.positions)
    openmm.LocalEnergyMinimizer.minimize(context, 10, 200)
    context.setVelocitiesToTemperature(600, seed)  # Half of it goes into potential energy.
    energy = []
    for _ in range(50 * (picoseconds + 1)):
        integrator.step(20)
        state = context.getState(energy=True)
        energy.append((state.getPotentialEnergy() + state.getKineticEnergy())._value)
    energy = energy[50:]
    slope = np.polyfit(np.arange(len(energy)) / 50, energy, 1)[0]
    return {"drift kJ/mol/ps": round(slope, 4), "deviation kJ/mol": round(np.std(energy), 3)}


def chi1(model: app.Modeller, system: openmm.System, picoseconds: int, seed: int) -> dict:
    add_solvent(system, model.topology)
    integrator = openmm.LangevinMiddleIntegrator(300, 1, 0.004)
    integrator.setRandomNumberSeed(seed)
    simulation = app.Simulation(model.topology, system, integrator)
    simulation.context.setPositions(model.positions)
    side_chains = [s for s in select_side_chains(model.topology)[0] if s.name != "PRO"]
    atoms = torsion_atoms(side_chains)[:, 2]
    crystal = read_frame(model.positions, system, False).torsions(atoms)
    simulation.minimizeEnergy(maxIterations=200)
    simulation.context.setVelocitiesToTemperature(300, seed)
    simulation.reporters.append(reporter := openmm_forces.RotamerReporter(None, 250))
    kept = []
    for _ in range(picoseconds):
        simulation.step(250)
        now = read_frame(simulation.context, system, False).torsions(atoms)
        kept.append(np.mean(np.abs(wrap(now - crystal)) < np.radians(40)))
    return {
        "side chains": len(atoms),
        "chi1 kept in second half %": round(100 * np.mean(kept[len(kept) // 2 :]), 1),
        "transitions": sum(sum(hops.values()) for hops in reporter.transitions().values()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("test", choices=["drift", "chi1"])
    parser.add_argument("protein")
    parser.add_argument("--picoseconds", type=int, default=10)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--forces", nargs="+", choices=ARMS, default=list(ARMS))
    args = parser.parse_args()
    model = protein(args.protein, residues=20 if args.test == "drift" else None)
    rows = []
    for name in args.forces:
        options = ARMS[name]
        system = app.ForceField("amber14-all.xml").createSystem(
            model.topology, constraints=app.HBonds, hydrogenMass=3 * unit.amu, removeCMMotion=False
        )
        if options is not None:
            openmm_forces.add_rotamer_forces(system, model.topology, **options)
        run = drift if args.test == "drift" else chi1
        rows.append({"forces": name} | run(model, system, args.picoseconds, args.seed))
    print(format_rows(rows))


if __name__ == "__main__":
    main()
