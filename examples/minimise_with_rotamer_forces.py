"""Minimise ubiquitin with each side chain locked in its rotamer.

python examples/minimise_with_rotamer_forces.py minimised.pdb
"""

import argparse
from pathlib import Path

import openmm
from openmm import app, unit

import openmm_forces

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("output")
parser.add_argument("--iterations", type=int, default=200)
args = parser.parse_args()

pdb = app.PDBFile(str(Path(__file__).parent / "structures" / "1ubi.pdb"))
model = app.Modeller(pdb.topology, pdb.positions)
model.deleteWater()
model.addHydrogens()

force_field = app.ForceField("amber14-all.xml")
system = force_field.createSystem(model.topology, app.CutoffNonPeriodic, 1 * unit.nanometer)
rotamers = openmm_forces.add_rotamer_forces(
    system, model.topology, form="locked", positions=model.positions
)

context = openmm.Context(system, openmm.VerletIntegrator(0.001))
context.setPositions(model.positions)
before = rotamers.energies(context)
openmm.LocalEnergyMinimizer.minimize(context, maxIterations=args.iterations)
after = rotamers.energies(context)

print(f"Rotamer energy: {sum(before.values()):.0f} -> {sum(after.values()):.0f} kJ/mol")
for residue in sorted(before, key=lambda residue: after[residue] - before[residue])[:5]:
    name = f"{residue.name}{residue.id} {rotamers.rotamers[residue]}"
    print(f"  {name}: {before[residue]:.0f} -> {after[residue]:.0f}")
app.PDBFile.writeFile(model.topology, context.getState(positions=True).getPositions(), args.output)
