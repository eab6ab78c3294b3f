"""Adapting a force field's nonbonded terms: obstacles, dummies, screening and a ramp.

All of it goes into the stock NonbondedForce, which on a CPU is six times as fast as a custom one.
"""

import numpy as np
import openmm
from numpy.typing import NDArray

from openmm_forces.relaxation.molecule import Molecule
from openmm_forces.relaxation.settings import RelaxSettings
from rotamer_plugin.chemistry import N, O
from rotamer_plugin.neighbours import neighbours
from rotamer_plugin.structure.names import IS_METAL

# Context parameters: factors on every particle's three values, and on the 1-4 pairs' charges.
CHARGE, SIZE, DEPTH, CHARGE_1_4 = "relax_charge", "relax_size", "relax_depth", "relax_charge_1_4"
_SWITCH = 0.1  # nm before the cutoff
_CONDUCTOR = 1e9  # With this dielectric beyond the cutoff, the force fades to 0 at it.
# Sigma in nm and depth in kJ/mol. Amber's hydroxyl H has none, and would fall into an oxygen.
_LEAST_CORE = (0.02, 0.02)
# An obstacle has no charge to draw a hydrogen bond in, so its N and O are small.
_OBSTACLE_SIGMA = np.where(IS_METAL, 0.10, 0.32)
_OBSTACLE_SIGMA[[7, 8, 9]] = 0.24
_OBSTACLE_DEPTH = 0.4
_FIXED_CONTACT = 3.6  # angstroms


def ramp(repulsion: float) -> dict[str, float]:
    """Return the parameters that scale the r^-12 wall, and leave the wells as deep as they were.

    The charges soften with it, or they would pull atoms through each other.
    """
    return {CHARGE: repulsion**0.5, SIZE: repulsion ** (1 / 12), DEPTH: 1, CHARGE_1_4: repulsion}


def _plain(values: list) -> list:
    return [getattr(value, "_value", value) for value in values]  # OpenMM's own units.


def adapt_nonbonded(system: openmm.System, molecule: Molecule, settings: RelaxSettings) -> None:
    """Add the obstacles and the parameters. Only the fast protocol has use for CHARGE_1_4."""
    force = next(f for f in system.getForces() if isinstance(f, openmm.NonbondedForce))
    count = len(molecule)
    values = np.array([_plain(force.getParticleParameters(i)) for i in range(count)])
    for place in reversed(range(system.getNumForces())):
        if isinstance(tabulated := system.getForce(place), openmm.CustomNonbondedForce):
            values[:, 1:] = _tabulated_lennard_jones(tabulated, count)
            system.removeForce(place)
    values[values[:, 2] == 0, 1:] = _LEAST_CORE
    _silence_dummies(force, molecule, values)

    obstacles = np.tile([0, 0, _OBSTACLE_DEPTH], (len(molecule.obstacles), 1))
    obstacles[:, 1] = _OBSTACLE_SIGMA[molecule.obstacles]
    values = np.concatenate([values, obstacles])
    for name in ramp(1.0):
        force.addGlobalParameter(name, 1.0)
    for particle, (charge, sigma, depth) in enumerate(values.tolist()):
        if particle < count:
            force.setParticleParameters(particle, 0, 0, 0)
        else:
            system.addParticle(0)
            force.addParticle(0, 0, 0)
        force.addParticleParameterOffset(CHARGE, particle, charge, 0, 0)
        force.addParticleParameterOffset(SIZE, particle, 0, sigma, 0)
        force.addParticleParameterOffset(DEPTH, particle, 0, 0, depth)
    _exclude_fixed_pairs(force, molecule)
    for index in range(force.getNumExceptions() if settings.protocol == "fast" else 0):
        one, other, product, sigma, depth = _plain(force.getExceptionParameters(index))
        if product:
            force.setExceptionParameters(index, one, other, 0, sigma, depth)
            force.addExceptionParameterOffset(CHARGE_1_4, index, product, 0, 0)

    force.setReactionFieldDielectric(_CONDUCTOR if settings.solvent == "screened" else 1.0)
    force.setUseSwitchingFunction(True)
    force.setSwitchingDistance(settings.cutoff - _SWITCH)
    for born in system.getForces():
        if isinstance(born, openmm.CustomGBForce | openmm.GBSAOBCForce):
            _adapt_born_model(born, molecule, values[:, 0])


def _tabulated_lennard_jones(force: openmm.CustomNonbondedForce, count: int) -> NDArray[np.float64]:
    """Read (p, 2) sigma and depth off the tables that CHARMM has for pairs of types."""
    tables = (force.getTabulatedFunction(i).getFunctionParameters() for i in range(2))
    types = [int(force.getParticleParameters(i)[0]) for i in range(count)]
    a, b = (np.reshape(values, (rows, -1)).diagonal()[types] for rows, _, values in tables)
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(np.stack([(a / b) ** (1 / 6), b * b / (4 * a)], axis=1))


def _silence_dummies(force: openmm.NonbondedForce, molecule: Molecule, values: np.ndarray) -> None:
    """Hand each dummy's charge to a real atom, and leave the ends at a break neutral."""
    dummies, index, charge = np.flatnonzero(molecule.dummy), molecule.index, values[:, 0]
    slot = np.where(molecule.name[dummies] == "OXT", O, molecule.slot[dummies])
    np.add.at(charge, index[molecule.residue[dummies], slot], charge[dummies])
    charge[index[molecule.broken_starts, N]] -= 1
    charge[index[molecule.broken_ends, O]] += 1
    values[dummies, ::2] = 0
    for dummy in dummies.tolist():
        for other in np.flatnonzero(molecule.residue == molecule.residue[dummy]).tolist():
            if other != dummy:
                force.addException(dummy, other, 0, 1, 0, replace=True)


def _exclude_fixed_pairs(force: openmm.NonbondedForce, molecule: Molecule) -> None:
    """Their energy is constant, and so large across a bond that it would drown the rest."""
    fixed = np.flatnonzero(~molecule.mobile)
    near = neighbours(molecule.xyz[fixed], molecule.xyz[fixed], _FIXED_CONTACT)
    for one, other in zip(fixed[near.query].tolist(), fixed[near.index].tolist(), strict=True):
        if one < other:
            force.addException(one, other, 0, 1, 0, replace=True)


def _adapt_born_model(force: openmm.Force, molecule: Molecule, charges: np.ndarray) -> None:
    """Give it the charges in use, and the obstacles as uncharged carbons."""
    carbon = int(np.argmax(molecule.element == 6))
    for particle, charge in enumerate(charges):
        inside = particle < len(molecule)
        values = [charge, *force.getParticleParameters(particle if inside else carbon)[1:]]
        arguments = values if isinstance(force, openmm.GBSAOBCForce) else [values]
        if inside:
            force.setParticleParameters(particle, *arguments)
        else:
            force.addParticle(*arguments)
