"""Periodic maps of torsions, as stock OpenMM forces.

A force may hold few tables, so maps of one shape lie end to end in one, and each bond carries the
offset of its own. Exported force fields carry this file's text, so it imports nothing of ours.
"""

import warnings
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import openmm
from numpy.typing import NDArray

GAS_CONSTANT = 0.00831446261815324  # kJ/mol/K
SCALE_PARAMETER = "rotamer_scale"
FORCE_NAME = "RotamerForce"
# A dihedral written out in coordinates saves a third of a bond's time, but is slow to compile.
_MANY_BONDS = 100


class Map(NamedTuple):
    """An energy in kT, as a periodic cubic B-spline.

    angles : The torsion along each axis: 0 is phi, 1 is psi, 2 is chi1, and so on.
    coefficients : Those of an axis of length n stand at -180 + 360 i / n degrees.
    """

    angles: tuple[int, ...]
    coefficients: NDArray


class Settings(NamedTuple):
    """kt is in kJ/mol. `periodic` is whether bonds may cross the walls of the box."""

    kt: float
    scale: float
    force_group: int
    periodic: bool


def has_rotamer_forces(system: openmm.System) -> bool:
    return any(force.getName().startswith(FORCE_NAME) for force in system.getForces())


def refuse_twice(system: openmm.System, error: type[ValueError]) -> None:
    if has_rotamer_forces(system):
        raise error(
            "The System already has rotamer forces. Add them once: by one rotamers file in the "
            "ForceField, or by add_rotamer_forces."
        )


def bonds_are_periodic(system: openmm.System) -> bool:
    bonded = (openmm.HarmonicBondForce, openmm.PeriodicTorsionForce)
    forces = [force for force in system.getForces() if isinstance(force, bonded)]
    return any(force.usesPeriodicBoundaryConditions() for force in forces)


def stack_offset(position: int, length: int) -> float:
    """Return what to add to the last angle to reach one of the stacked maps."""
    return np.pi + (position * (length + 3) + 1) * 2 * np.pi / length


def stack_parameters(maps: Sequence[NDArray]) -> list:
    """Return the arguments of the periodic OpenMM function that holds these B-splines.

    Each keeps the three coefficients that wrap around, so OpenMM's spline through the whole stack
    equals each map over its own turn, and the force is continuous at 180 degrees.
    """
    length = maps[0].shape[-1]
    wrapped = np.arange(-1, length + 2) % length
    values = np.concatenate([one[..., wrapped] for one in maps], axis=-1, dtype=float)
    for axis in range(values.ndim):
        values = (np.roll(values, 1, axis) + 4 * values + np.roll(values, -1, axis)) / 6
    ranges = [-np.pi, np.pi] * (values.ndim - 1) + [0.0, values.shape[-1] * 2 * np.pi / length]
    values = np.pad(values, (0, 1), mode="wrap")
    sizes = values.shape if values.ndim > 1 else ()
    return [*sizes, values.ravel(order="F").tolist(), *ranges]


def stack_function(maps: Sequence[NDArray]) -> openmm.TabulatedFunction:
    kind = getattr(openmm, f"Continuous{maps[0].ndim}DFunction")
    return kind(*stack_parameters(maps), True)


def configure(force: openmm.Force, term: str, settings: Settings) -> openmm.Force:
    """Name a custom force, and multiply its energy, which is in kT, by kT and the scale."""
    energy, _, definitions = force.getEnergyFunction().partition(";")
    scaled = f"{SCALE_PARAMETER}*{settings.kt!r}*({energy})"
    force.setEnergyFunction(f"{scaled};{definitions}" if definitions else scaled)
    force.addGlobalParameter(SCALE_PARAMETER, settings.scale)
    force.setName(f"{FORCE_NAME} {term}")
    force.setForceGroup(settings.force_group)
    force.setUsesPeriodicBoundaryConditions(settings.periodic)
    return force


def _dihedral(particles: Sequence[int], written_out: bool) -> str:
    if not written_out:
        return "dihedral({})".format(",".join(f"p{particle}" for particle in particles))
    u, v, w = ([f"({x}{end}-{x}{start})" for x in "xyz"] for start, end in pairwise(particles))

    def dot(first: list[str], second: list[str]) -> str:
        return "({})".format("+".join(f"{a}*{b}" for a, b in zip(first, second, strict=True)))

    normal = [f"({v[i - 2]}*{w[i - 1]}-{v[i - 1]}*{w[i - 2]})" for i in range(3)]
    cosine = f"{dot(u, v)}*{dot(v, w)}-{dot(u, w)}*{dot(v, v)}"
    return f"atan2(sqrt({dot(v, v)})*{dot(u, normal)},{cosine})"


def map_forces(residues: Iterable[tuple[Sequence, Sequence[Map]]], settings: Settings) -> list:
    """Return forces for pairs of a residue's torsions, each four atoms, and its maps.

    OpenMM's CPU code evaluates a bond's expression anew for each coordinate, so a bond has one
    look-up and no atom twice.
    """
    groups: dict[tuple, list] = {}
    for torsions, maps in residues:
        for angles, coefficients in maps:
            atoms = list(dict.fromkeys(atom for angle in angles for atom in torsions[angle]))
            layout = tuple(tuple(atoms.index(a) + 1 for a in torsions[angle]) for angle in angles)
            groups.setdefault((layout, coefficients.shape), []).append((atoms, coefficients))
    forces = []
    for (layout, shape), bonds in groups.items():
        distinct = {id(coefficients): coefficients for _, coefficients in bonds}
        position = {key: index for index, key in enumerate(distinct)}
        written_out = len(bonds) >= _MANY_BONDS and not settings.periodic
        arguments = ",".join(_dihedral(particles, written_out) for particles in layout)
        force = openmm.CustomCompoundBondForce(len(bonds[0][0]), f"maps({arguments}+offset)")
        force.addTabulatedFunction("maps", stack_function(list(distinct.values())))
        force.addPerBondParameter("offset")
        for atoms, coefficients in bonds:
            force.addBond(atoms, [stack_offset(position[id(coefficients)], shape[-1])])
        forces.append(configure(force, "free", settings))
    return forces


def create_system_options(args: Any) -> dict[str, Any]:
    """Return the options that were given to ForceField.createSystem for these forces."""
    names = {"rotamerScale": "scale", "rotamerForceGroup": "force_group"}
    return {option: args[name] for name, option in names.items() if name in args}


def warn_of_skipped(skipped: Sequence[tuple[Any, str]]) -> None:
    """List residues for callers of ForceField.createSystem, who get no handle."""
    if skipped:
        names = [f"{r.chain.id}:{r.name}{r.id} ({reason})" for r, reason in skipped]
        warnings.warn(f"No rotamer forces act on {', '.join(names)}.", stacklevel=2)
