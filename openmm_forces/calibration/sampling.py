"""Boltzmann samples of a capped residue's torsions: short dynamics between Monte Carlo jumps.

Dynamics alone rarely crosses a barrier. A jump turns a torsion from its well to the same place in
another, for the cost of one step.
"""

import copy
from dataclasses import dataclass

import numpy as np
import openmm
from numpy.typing import NDArray

from openmm_forces.calibration.capped import CappedResidue
from openmm_forces.residues import CHI_PATHS
from openmm_forces.side_chains import bonded_atoms, find_side_chains
from openmm_forces.tables import GAS_CONSTANT
from rotamer_plugin.chemistry import RESIDUE_TYPES, TYPE_INDEX
from rotamer_plugin.geometry import dihedrals, wrap
from rotamer_plugin.jit import kernel

_JUMPS, _STEPS = 8, 8  # In one cycle.
_RING_STEPS = 48  # Only dynamics can flip the ring of proline.
_RING_DIP, _RING_WIDTH = 2.5, 0.3  # kT and radians of a bias that lowers the ring's barrier.
_STAGGERED = np.radians([[60.0], [180.0], [-60.0]])
_BASINS = np.radians(
    [[-70.0, 150.0], [-145.0, 155.0], [-75.0, -25.0], [-130.0, 15.0], [55.0, 35.0]]
)
_PROLINE_PSI = np.radians([[150.0], [-20.0], [65.0]])


@dataclass(frozen=True, eq=False)
class _Move:
    """Turns the torsions `columns` between `centres` (wells, columns), or anywhere if None."""

    columns: list[int]
    centres: NDArray[np.float64] | None

    def propose(self, angles: NDArray, draw: float) -> NDArray | None:
        """Return the turn, or None where the move back could not be proposed."""
        if self.centres is None:
            return np.array([2 * np.pi * draw])
        now, count = angles[self.columns], len(self.centres)
        here = np.cos(now - self.centres).sum(1).argmax()
        there = (here + 1 + int(draw * (count - 1))) % count
        turn = self.centres[there] - self.centres[here]
        return turn if np.cos(now + turn - self.centres).sum(1).argmax() == there else None


@kernel
def _turn(motion: NDArray, start: int, end: int, moving: NDArray, angle: float) -> None:
    """Rotate the positions and velocities (2, atoms, 3) of `moving` about a bond, in place."""
    ax = motion[0, end, 0] - motion[0, start, 0]
    ay = motion[0, end, 1] - motion[0, start, 1]
    az = motion[0, end, 2] - motion[0, start, 2]
    length = np.sqrt(ax * ax + ay * ay + az * az)
    ax, ay, az = ax / length, ay / length, az / length
    cos, sin = np.cos(angle), np.sin(angle)
    ox, oy, oz = motion[0, end, 0], motion[0, end, 1], motion[0, end, 2]
    for part in range(2):
        for atom in moving:
            row = motion[part, atom]
            x, y, z = row[0] - ox, row[1] - oy, row[2] - oz
            along = (ax * x + ay * y + az * z) * (1 - cos)
            row[0] = ox + x * cos + (ay * z - az * y) * sin + ax * along
            row[1] = oy + y * cos + (az * x - ax * z) * sin + ay * along
            row[2] = oz + z * cos + (ax * y - ay * x) * sin + az * along
        ox = oy = oz = 0.0


def _beyond(bonded: list[list[int]], start: int, end: int) -> NDArray[np.int64]:
    """Return the atoms on the far side of a bond."""
    found = [end]
    for atom in found:
        found += [other for other in bonded[atom] if other != start and other not in found]
    return np.array(found[1:], dtype=np.int64)


def _add_bias(system: openmm.System, atoms: tuple[int, ...], energy: str) -> None:
    bias = openmm.CustomTorsionForce(energy)
    bias.addTorsion(*atoms)
    system.addForce(bias)


def sample_torsions(
    capped: CappedResidue, cycles: int, temperature: float, seed: int, favour_left: bool = False
) -> NDArray[np.float64]:
    """Return (samples, 2 + chi) phi, psi and chi in radians: one a cycle, fewer for proline.

    `favour_left` draws more of the rare positive phi, and leaves chi given phi and psi as it is.
    """
    bonded = bonded_atoms(capped.topology)
    (side_chain,), _ = find_side_chains(capped.topology, CHI_PATHS)
    torsions = [atoms for atoms in side_chain.torsions if atoms]
    recorded, steps = len(torsions), _STEPS
    kt = GAS_CONSTANT * temperature
    system = copy.deepcopy(capped.system)
    if favour_left:
        _add_bias(system, torsions[0], f"{-1.4 * kt}*sin(theta)")
    if side_chain.name == "PRO":
        moves, steps, cycles = [_Move([1], _PROLINE_PSI)], _RING_STEPS, cycles // 2
        _add_bias(system, torsions[2], f"{-_RING_DIP * kt}*exp(-(theta/{_RING_WIDTH})^2)")
    else:
        moves = [_Move([0, 1], _BASINS), _Move([2], _STAGGERED)] * 2
        moves += [_Move([column], _STAGGERED) for column in range(3, recorded)]
        if RESIDUE_TYPES[TYPE_INDEX[side_chain.name]].non_rotameric:
            moves[-1] = _Move([recorded - 1], None)
        if side_chain.name in ("SER", "THR", "CYS"):  # The polar hydrogen is as slow as a chi.
            _, ca, cb, end = torsions[2]
            torsions += [(ca, cb, end, hydrogen) for hydrogen in bonded[end] if hydrogen != cb]
            moves += [_Move([column], None) for column in range(recorded, len(torsions))]
    moving = [_beyond(bonded, start, end) for _, start, end, _ in torsions]
    atoms = np.array(torsions).T

    rng = np.random.default_rng(seed)
    integrator = openmm.LangevinMiddleIntegrator(temperature, 5.0, 0.004)
    integrator.setRandomNumberSeed(int(rng.integers(1, 2**31)))
    platform = openmm.Platform.getPlatformByName("Reference")  # The fastest for 30 atoms.
    context = openmm.Context(system, integrator, platform)
    context.setPositions(capped.positions)
    openmm.LocalEnergyMinimizer.minimize(context)
    context.setVelocitiesToTemperature(temperature, int(rng.integers(1, 2**31)))

    samples = np.empty((cycles + cycles // 50, recorded))
    for sample in samples:
        integrator.step(steps)
        state = context.getState(positions=True, velocities=True, energy=True)
        parts = state.getPositions(asNumpy=True), state.getVelocities(asNumpy=True)
        motion = np.array([part._value for part in parts])
        energy = state.getPotentialEnergy()._value
        angles = dihedrals(*motion[0, atoms])
        for first, second, *draws, luck in rng.random((_JUMPS, 5)).tolist():
            # Two torsions often turn at once, as Leu's two common rotamers differ in both chi.
            chosen = [moves[int(first * len(moves))]]
            if second < 0.4 and (other := moves[int(second / 0.4 * len(moves))]) is not chosen[0]:
                chosen.append(other)
            proposed = (m.propose(angles, draw) for m, draw in zip(chosen, draws, strict=False))
            turns = [turn for turn in proposed if turn is not None]
            if len(turns) < len(chosen):
                continue
            trial, trial_angles = motion.copy(), angles.copy()
            for move, turn in zip(chosen, turns, strict=True):
                trial_angles[move.columns] += turn
                for column, angle in zip(move.columns, turn, strict=True):
                    _turn(trial, *torsions[column][1:3], moving[column], angle)
            context.setPositions(trial[0])
            trial_energy = context.getState(energy=True).getPotentialEnergy()._value
            if trial_energy - energy < -kt * np.log1p(-luck):
                motion, angles, energy = trial, trial_angles, trial_energy
        context.setPositions(motion[0])
        context.setVelocities(motion[1])
        sample[:] = angles[:recorded]
    samples = wrap(samples[-cycles:])
    if side_chain.name == "PRO":  # Thinning undoes the bias.
        dip = _RING_DIP * np.exp(-((samples[:, 2] / _RING_WIDTH) ** 2))
        return samples[rng.random(cycles) < np.exp(-dip)]
    return samples
