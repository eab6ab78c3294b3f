"""What the benchmarks of the OpenMM forces share."""

import random

import openmm
from openmm import app
from pdbfixer import PDBFixer

FILES = {"amber14": "amber14-all.xml", "amber19": "amber19-all.xml", "charmm36": "charmm36.xml"}
SEED = 1000  # Calibration used 0 to 37.


def protein(path: str, residues: int | None = None) -> app.Modeller:
    """Return the file's amino acids, or its first ones, complete and with hydrogens."""
    fixer = PDBFixer(path)
    fixer.removeHeterogens(keepWater=False)
    if residues:
        cut = app.Modeller(fixer.topology, fixer.positions)
        cut.delete(list(cut.topology.residues())[residues:])
        fixer.topology, fixer.positions = cut.topology, cut.positions
    fixer.missingResidues = {}
    fixer.findMissingAtoms()
    fixer.addMissingAtoms(seed=1)
    model = app.Modeller(fixer.topology, fixer.positions)
    model.topology.setPeriodicBoxVectors(None)
    random.seed(1)
    model.addHydrogens()
    return model


def bare_system(particles: int) -> openmm.System:
    system = openmm.System()
    for _ in range(particles):
        system.addParticle(12.0)
    return system
