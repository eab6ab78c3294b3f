"""The SCWRL3 energy of two atoms, in kcal/mol: sterics, hydrogen bonds and disulfides."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.chemistry import (
    CA,
    CB,
    DISULFIDE_BOND,
    LARGE_NONMETALS,
    SG,
    TYPE_INDEX,
    C,
    N,
    O,
)
from rotamer_plugin.chemistry import RESIDUE_TYPES as TYPES
from rotamer_plugin.jit import inline
from rotamer_plugin.vectors import Vector, along, cross, dot, minus, point, row, unit

CUTOFF = 3.5  # Angstroms. Every term is 0 beyond it.

# By atomic number. Metals are small, so that the atoms which bind them do not clash.
RADIUS = np.full(119, 0.6)
RADIUS[[5, 6, 7, 8, 9]] = 1.6, 1.6, 1.3, 1.3, 1.3
RADIUS[LARGE_NONMETALS] = 1.7

# The atom, its one or two bonded neighbours, an atom in the plane of its hydrogens if they cannot
# turn, their angle from the axis of the bonds, and its strength as donor and as acceptor.
_POLAR = """
    ARG NE CD CZ - 0 1 0;  ARG NH1 CZ CZ NE 60 1 0;  ARG NH2 CZ CZ NE 60 1 0
    ASN OD1 CG CG - 0 0 1;  ASN ND2 CG CG CB 60 1 0;  GLN OE1 CD CD - 0 0 1
    GLN NE2 CD CD CG 60 1 0;  ASP OD1 CG CG - 0 0 1;  ASP OD2 CG CG - 0 0 1
    GLU OE1 CD CD - 0 0 1;  GLU OE2 CD CD - 0 0 1;  HIS ND1 CG CE1 - 0 1 1
    HIS NE2 CD2 CE1 - 0 1 1;  LYS NZ CE CE - 70 1 0;  SER OG CB CB - 70 .5 .5
    THR OG1 CB CB - 70 .5 .5;  TRP NE1 CD1 CE2 - 0 1 0;  TYR OH CZ CZ CE1 70 1 1
"""
POLAR_FRAME = np.full((20, 14, 3), -1)
POLAR_VALUES = np.zeros((20, 14, 4))  # Cosine and sine of that angle, and the two strengths.
POLAR_FRAME[:, N], POLAR_VALUES[:, N] = (CA, CA, -1), (1, 0, 1, 0)
POLAR_FRAME[:, O], POLAR_VALUES[:, O] = (C, C, -1), (1, 0, 0, 1)
POLAR_VALUES[TYPE_INDEX["PRO"], N] = 0
for _name, *_atoms, _angle, _gives, _takes in np.reshape(_POLAR.replace(";", "").split(), (-1, 8)):
    _kind, _turn = TYPE_INDEX[_name], math.radians(float(_angle))
    _atom, *_frame = (-1 if a == "-" else TYPES[_kind].atoms.index(a) for a in _atoms)
    POLAR_FRAME[_kind, _atom] = _frame
    POLAR_VALUES[_kind, _atom] = math.cos(_turn), math.sin(_turn), float(_gives), float(_takes)

HYDROGEN_BOND_DEPTH = 4.0
DISULFIDE_DEPTH = 12.0
KNOWN_DISULFIDE_DEPTH = 40.0


class Atoms(NamedTuple):
    """The atoms that every rotamer has in common, then obstacles, then those of each candidate.

    state : (a,) The candidate, or -1 for an atom that is always there.
    residue, slot : (a,) The owner and the place in atom14 order. -1 for an obstacle.
    polar : (a, 4) As in POLAR_VALUES.
    axis : (a, 3) Of a polar atom, the unit vector away from its bonded neighbours.
    side : (a, 3) Across the axis in the plane of its hydrogens, or 0 if they turn freely.
    """

    xyz: NDArray[np.float64]
    radius: NDArray[np.float64]
    state: NDArray[np.int64]
    residue: NDArray[np.int64]
    slot: NDArray[np.int64]
    polar: NDArray[np.float64]
    axis: NDArray[np.float64]
    side: NDArray[np.float64]


@inline
def distance(a: Vector, b: Vector) -> float:
    return math.sqrt(dot(minus(a, b), minus(a, b)))


@inline
def sterics(apart: float, contact: float) -> float:
    """A straight line through the repulsive wall of Lennard-Jones, capped at 10."""
    return min(max(57.273 * (1 - apart / contact), 0.0), 10.0)


@inline
def _fade(value: float, none: float, full: float) -> float:
    """Rise smoothly from 0 at `none` to 1 at `full`."""
    x = min(max((value - none) / (full - none), 0.0), 1.0)
    return x * x * (3 - 2 * x)


@inline
def hydrogen_bond(atoms: Atoms, donor: int, acceptor: int, apart: float) -> float:
    """Score the H-acceptor distance and the angles at both, with the best-placed hydrogen."""
    strength = atoms.polar[donor, 2] * atoms.polar[acceptor, 3]
    if strength == 0:
        return 0.0
    reach = minus(row(atoms.xyz, acceptor), row(atoms.xyz, donor))
    axis, side = row(atoms.axis, donor), row(atoms.side, donor)
    lean = atoms.polar[donor, 1]
    if dot(side, side) == 0:
        side = unit(along(reach, -dot(reach, axis), axis))
    elif dot(side, reach) < 0:
        lean = -lean
    bond = along(along((0.0, 0.0, 0.0), atoms.polar[donor, 0], axis), lean, side)  # 1 A long.
    length, toward = distance(reach, bond), unit(minus(reach, bond))
    return (
        -HYDROGEN_BOND_DEPTH
        * strength
        * _fade(length, 2.9, 2.1)
        * _fade(dot(bond, toward), 0.2, 0.8)
        * _fade(-dot(toward, row(atoms.axis, acceptor)), -0.3, 0.3)
        * _fade(apart, CUTOFF, CUTOFF - 0.2)
    )


@inline
def disulfide(xyz: np.ndarray, a: int, b: int, depth: float) -> float:
    """Return what a bond between two Cys candidates adds to their energy, if it lowers it.

    That is a well about the ideal length, angles and dihedral, less the sterics of the atoms
    that the bond brings within three bonds of each other.
    """
    sulfur_a, sulfur_b = point(xyz, a, SG), point(xyz, b, SG)
    length, bond = distance(sulfur_a, sulfur_b), unit(minus(sulfur_b, sulfur_a))
    arm_a, arm_b = (
        unit(minus(point(xyz, a, CB), sulfur_a)),
        unit(minus(point(xyz, b, CB), sulfur_b)),
    )
    twist = dot(unit(cross(arm_a, bond)), unit(cross(arm_b, bond)))  # Cosine: 0 at 90 degrees.
    # Rigid rotamers miss the true geometry by much, so the well is wide.
    strain = ((length - DISULFIDE_BOND) / 0.5) ** 2 + 2 * twist**2
    strain += ((dot(arm_a, bond) + 0.24) / 0.4) ** 2 + ((dot(arm_b, bond) - 0.24) / 0.4) ** 2
    clashes = sterics(length, 2 * RADIUS[16])
    for carbon in range(CA, CB + 1, CB - CA):
        clashes += sterics(distance(sulfur_a, point(xyz, b, carbon)), RADIUS[16] + RADIUS[6])
        clashes += sterics(distance(sulfur_b, point(xyz, a, carbon)), RADIUS[16] + RADIUS[6])
    return min(2 * strain - depth - clashes, 0.0)
