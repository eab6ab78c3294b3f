"""Boltzmann samples of a capped residue's torsions: short dynamics between Monte Carlo jumps.

Dynamics alone rarely crosses a barrier. A jump crosses it for the cost of one step.
"""

import copy

import numpy as np
import openmm
from numpy.typing import NDArray

from openmm_forces.calibration.capped import CappedResidue
from openmm_forces.calibration.jumps import propose, remember, turned
from openmm_forces.residues import select_side_chains
from openmm_forces.side_chains import bonded_atoms
from openmm_forces.tables import GAS_CONSTANT
from rotamer_plugin.geometry import dihedrals, wrap

LEFT_BIAS = 1.4  # kT, times sin(phi), by which `favour_left` lowers the energy.
_JUMPS, _STEPS = 8, 4  # In one cycle.
_RING_STEPS = 32  # Only dynamics can flip the ring of proline.
_RING_DIP, _RING_WIDTH = 2.5, 0.3  # kT and radians of a bias that lowers the ring's barrier.
_GUESSES, _WARM_UP = 100, 300  # Random angles to jump to at first, and cycles that are dropped.
_REMEMBERED = 600
_RELEARN = 1.3  # The memory is renewed ever more rarely, so that renewing it leaves no bias.


def _beyond(bonded: list[list[int]], start: int, end: int) -> NDArray[np.bool_]:
    """Return which atoms are on the far side of a bond."""
    found = [end]
    for atom in found:
        found += [other for other in bonded[atom] if other != start and other not in found]
    return np.isin(range(len(bonded)), found)


def _add_bias(system: openmm.System, atoms: tuple[int, ...], energy: str) -> None:
    bias = openmm.CustomTorsionForce(energy)
    bias.addTorsion(*atoms)
    system.addForce(bias)


def _start(system: openmm.System, xyz: NDArray, temperature: float, seed: int) -> openmm.Context:
    integrator = openmm.LangevinMiddleIntegrator(temperature, 5.0, 0.004)
    integrator.setRandomNumberSeed(seed)
    platform = openmm.Platform.getPlatformByName("Reference")  # The fastest for 30 atoms.
    context = openmm.Context(system, integrator, platform)
    context.setPositions(xyz)
    openmm.LocalEnergyMinimizer.minimize(context)
    context.setVelocitiesToTemperature(temperature, seed + 1)
    return context


def sample_torsions(
    capped: CappedResidue, cycles: int, temperature: float, seed: int, favour_left: bool = False
) -> NDArray[np.float64]:
    """Return (samples, 2 + chi) phi, psi and chi in radians: one a cycle, fewer for proline.

    `favour_left` draws more of the rare positive phi, and leaves chi given phi and psi as it is.
    """
    bonded = bonded_atoms(capped.topology)
    (side_chain,), _ = select_side_chains(capped.topology)
    torsions = [atoms for atoms in side_chain.torsions if atoms]
    recorded, steps = len(torsions), _STEPS
    kt = GAS_CONSTANT * temperature
    system = copy.deepcopy(capped.system)
    if favour_left:
        _add_bias(system, torsions[0], f"{-LEFT_BIAS * kt}*sin(theta)")
    if side_chain.name in ("SER", "THR", "CYS"):  # The polar hydrogen is as slow as a chi.
        _, ca, cb, end = torsions[2]
        torsions += [(ca, cb, end, hydrogen) for hydrogen in bonded[end] if hydrogen != cb]
    count = len(torsions)
    # Torsions that depend on each other jump together: Leu's common rotamers differ in both chi.
    groups = [[0, 1], [0, 1, 2], *([[i, i + 1] for i in range(2, count - 1)] or [[2]])]
    if side_chain.name == "PRO":
        groups, steps = [[1]], _RING_STEPS
        _add_bias(system, torsions[2], f"{-_RING_DIP * kt}*exp(-(theta/{_RING_WIDTH})^2)")
    chosen = np.array([np.isin(range(count), group) for group in groups])
    beyond = np.array([_beyond(bonded, start, end) for _, start, end, _ in torsions])
    atoms = np.array(torsions)
    bonds = atoms[:, 1:3].copy()

    rng = np.random.default_rng(seed)
    context = _start(system, capped.positions, temperature, int(rng.integers(1, 2**30)))
    history, relearn = rng.uniform(-np.pi, np.pi, (_GUESSES + _WARM_UP + cycles, count)), _GUESSES
    for cycle in range(_GUESSES, len(history)):
        if cycle == relearn:
            memory = remember(history[rng.permutation(cycle)[:_REMEMBERED]])
            relearn = round(_RELEARN * cycle)
        context.getIntegrator().step(steps)
        state = context.getState(positions=True, velocities=True, energy=True)
        parts = state.getPositions(asNumpy=True), state.getVelocities(asNumpy=True)
        motion = np.array([part._value for part in parts])
        energy = state.getPotentialEnergy()._value
        angles = dihedrals(*motion[0, atoms.T])
        for draws in rng.random((_JUMPS, count + 1)):
            proposed, log_ratio = propose(angles, chosen[rng.integers(len(chosen))], memory, draws)
            trial = turned(motion, bonds, beyond, proposed - angles)
            context.setPositions(trial[0])
            trial_energy = context.getState(energy=True).getPotentialEnergy()._value
            if (trial_energy - energy) / kt < log_ratio + rng.exponential():
                motion, angles, energy = trial, proposed, trial_energy
        context.setPositions(motion[0])
        context.setVelocities(motion[1])
        history[cycle] = angles
    samples = wrap(history[-cycles:, :recorded])
    if side_chain.name == "PRO":  # Thinning undoes the bias.
        dip = _RING_DIP * np.exp(-((samples[:, 2] / _RING_WIDTH) ** 2))
        return samples[rng.random(cycles) < np.exp(-dip)]
    return samples
