"""Simulate ubiquitin in water under amber14 and its rotamer correction, and log the rotamers.

python examples/simulate_with_rotamer_forces.py rotamers.csv --steps 5000
"""

import argparse
from pathlib import Path

import openmm
from openmm import app, unit

import openmm_forces

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("log", help="a CSV file of rotamer states")
parser.add_argument("--steps", type=int, default=5000, help="of 2 fs")
parser.add_argument("--structure", default=Path(__file__).parent / "structures" / "1ubi.pdb")
args = parser.parse_args()

pdb = app.PDBFile(str(args.structure))
force_field = app.ForceField("amber14-all.xml", "amber14/tip3p.xml")
model = app.Modeller(pdb.topology, pdb.positions)
model.deleteWater()
model.addHydrogens()
model.addSolvent(force_field, padding=1 * unit.nanometer, boxShape="dodecahedron")

system = force_field.createSystem(model.topology, app.PME, 0.9 * unit.nanometer, app.HBonds)
# The force field already shapes chi, so dynamics takes only what it lacks.
openmm_forces.add_rotamer_forces(system, model.topology, correction="amber14")
system.addForce(openmm.MonteCarloBarostat(1 * unit.bar, 300 * unit.kelvin))

integrator = openmm.LangevinMiddleIntegrator(
    300 * unit.kelvin, 1 / unit.picosecond, 2 * unit.femtoseconds
)
simulation = app.Simulation(model.topology, system, integrator)
simulation.context.setPositions(model.positions)
simulation.minimizeEnergy(maxIterations=100)
simulation.context.setVelocitiesToTemperature(300 * unit.kelvin)

reporter = openmm_forces.RotamerReporter(args.log, interval=max(1, args.steps // 100))
simulation.reporters.append(reporter)
simulation.step(args.steps)
print(reporter.summary())
