"""Small models, and ways to evaluate them, for the tests of the OpenMM forces."""

from functools import cache
from pathlib import Path

import numpy as np
import openmm
from openmm import app
from scipy.spatial.transform import Rotation

from openmm_forces.calibration.capped import build_capped
from openmm_forces.residues import select_side_chains

STRUCTURES = Path(__file__).parent.parent / "examples" / "structures"
KT = 0.008314462618 * 300


@cache
def capped(*names):
    """Return one capped residue of each name, in one topology, and their positions in nm."""
    model = app.Modeller(app.Topology(), [])
    for name in names:
        part = build_capped(name)
        model.add(part.topology, part.positions)
    return model.topology, np.array(model.positions.value_in_unit(openmm.unit.nanometer))


@cache
def ubiquitin():
    pdb = app.PDBFile(str(STRUCTURES / "1ubi.pdb"))
    return pdb.topology, pdb.getPositions(asNumpy=True).value_in_unit(openmm.unit.nanometer)


def bare(topology):
    system = openmm.System()
    for _ in topology.atoms():
        system.addParticle(12.0)
    return system


def context_of(system, xyz, platform="Reference"):
    integrator = openmm.VerletIntegrator(0.001)
    context = openmm.Context(system, integrator, openmm.Platform.getPlatformByName(platform))
    context.setPositions(xyz)
    return context


def evaluate(context, xyz=None, groups=-1):
    if xyz is not None:
        context.setPositions(xyz)
    state = context.getState(energy=True, forces=True, groups=groups)
    return state.getPotentialEnergy()._value, state.getForces(asNumpy=True)._value


def far_side(topology, start, end):
    found = {end}
    pairs = [(a.index, b.index) for a, b in topology.bonds()]
    pairs += [pair[::-1] for pair in pairs]
    while more := {b for a, b in pairs if a in found and b != start} - found:
        found |= more
    return sorted(found)


def turn(xyz, start, end, moving, degrees):
    axis = (xyz[end] - xyz[start]) / np.linalg.norm(xyz[end] - xyz[start])
    rotation = Rotation.from_rotvec(np.radians(degrees) * axis)
    xyz[moving] = rotation.apply(xyz[moving] - xyz[end]) + xyz[end]


def scrambled(topology, xyz, seed):
    """Return positions with every torsion at random, but those of proline."""
    rng, xyz = np.random.default_rng(seed), xyz.copy()
    for side_chain in select_side_chains(topology)[0]:
        for _, start, end, _ in side_chain.torsions if side_chain.name != "PRO" else ():
            turn(xyz, start, end, far_side(topology, start, end), rng.uniform(0, 360))
    return xyz
