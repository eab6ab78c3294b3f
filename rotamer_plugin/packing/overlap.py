"""How close two heavy atoms may come, and which ones surround a side chain."""

import math

import numpy as np

from rotamer_plugin.chemistry import (
    ATOM_COUNT,
    CB,
    ELEMENT,
    IS_FLAT,
    LARGE_NONMETALS,
    PRO,
    RESIDUE_TYPES,
    N,
    O,
)
from rotamer_plugin.jit import inline, kernel
from rotamer_plugin.vectors import along, dot, minus, point, row

# Radii that few contacts in sharp crystal structures fall short of, hydrogens included.
_RADII = {
    "tetrahedral carbon": 1.8, "flat carbon": 1.62, "nitrogen": 1.45, "oxygen": 1.3,
    "carbonyl oxygen": 1.32, "sulfur": 1.7, "metal": 0.55, "water": 1.3,
}  # fmt: skip
_TETRAHEDRAL, _FLAT, _NITROGEN, _OXYGEN, _CARBONYL, _SULFUR, _METAL, WATER = range(len(_RADII))
_radius = np.array(list(_RADII.values()))
# Overlap starts to cost at SOFT, and steeply at HARD. Both are in angstroms, by class.
SOFT = _radius[:, None] + _radius
_polar = [_NITROGEN, _OXYGEN, _CARBONYL, WATER]
SOFT[np.ix_(_polar, _polar)] = 2.62
SOFT[_NITROGEN, _NITROGEN] = SOFT[_CARBONYL, _CARBONYL] = 2.85
_van_der_waals = np.array([1.7, 1.7, 1.55, 1.52, 1.52, 1.8, 0.7, 1.52])
HARD = _van_der_waals[:, None] + _van_der_waals - 0.42
HARD[np.ix_(_polar, _polar)] = 2.45
HARD[:, WATER] = 0  # Water gives way.
_SLACK = 0.9  # angstroms that a side chain may move after its surroundings are listed

OBSTACLE_CLASS = np.full(128, _METAL)
OBSTACLE_CLASS[[0, 5, 6]], OBSTACLE_CLASS[7], OBSTACLE_CLASS[[8, 9]] = _FLAT, _NITROGEN, _OXYGEN
OBSTACLE_CLASS[LARGE_NONMETALS] = _SULFUR
CLASS = OBSTACLE_CLASS[ELEMENT]  # (20, 14)
CLASS[(ELEMENT == 6) & ~IS_FLAT] = _TETRAHEDRAL
_amides = np.array([[kind.name in ("ASN", "GLN")] for kind in RESIDUE_TYPES])
CLASS[(ELEMENT == 8) & (_amides | (np.arange(14) == O))] = _CARBONYL
# The first atom that is over four bonds from its own N and O. Gamma atoms come before it.
_DELTA = np.array([CB + 1 + sum(a.parent == "CB" for a in k.side_chain) for k in RESIDUE_TYPES])
_DELTA[PRO] = 14

# Columns of the list that `surround` makes.
ATOM, OWNER, OTHER_CLASS = range(3)


@inline
def bound(xyz: np.ndarray, i: int, first: int, last: int) -> tuple[float, float, float, float]:
    """Return the centre and radius of a sphere about some of a residue's atoms."""
    centre, count = (0.0, 0.0, 0.0), 0
    for atom in range(first, last):
        if not math.isnan(xyz[i, atom, 0]):
            centre, count = along(centre, 1.0, point(xyz, i, atom)), count + 1
    centre, farthest = along((0.0, 0.0, 0.0), 1 / count, centre), 0.0
    for atom in range(first, last):
        step = minus(point(xyz, i, atom), centre)
        if dot(step, step) > farthest:
            farthest = dot(step, step)
    return centre[0], centre[1], centre[2], math.sqrt(farthest)


@kernel
def surround(
    i: int,
    trial: np.ndarray,
    types: np.ndarray,
    xyz: np.ndarray,
    spheres: np.ndarray,
    previous: np.ndarray,
    partner: np.ndarray,
    offsets: np.ndarray,
    index: np.ndarray,
    loose_xyz: np.ndarray,
    loose_class: np.ndarray,
    places: np.ndarray,
    labels: np.ndarray,
) -> int:
    """List the pairs of an atom of residue i, as in trial[0], and an atom that may overlap it.

    spheres : (n, 4) About each residue.
    offsets, index : What is near each residue: residues, then from n on obstacles and waters.
    places, labels : Receive the other atom's position, and ATOM, OWNER and OTHER_CLASS.

    Returns the number of pairs.
    """
    kind, count = types[i], 0
    x, y, z, radius = bound(trial, 0, CB + 1, ATOM_COUNT[kind])
    reach = radius + _SLACK + 3.6
    for entry in range(offsets[i], offsets[i + 1]):
        j = index[entry]
        residue = j < len(types)
        if residue:
            step = minus(row(spheres, j), (x, y, z))
            if dot(step, step) > (reach + spheres[j, 3]) ** 2:
                continue
        for other in range(ATOM_COUNT[types[j]] if residue else 1):
            there = point(xyz, j, other) if residue else row(loose_xyz, j - len(types))
            step = minus(there, (x, y, z))
            if not dot(step, step) < reach * reach:
                continue
            first, last = CB + 1, ATOM_COUNT[kind]
            if j == i:
                first = _DELTA[kind] if other == N or other == O else last  # noqa: SIM109
            elif (j == partner[i] and other >= CB) or (
                j == previous[i] and kind == PRO and other < O
            ):
                continue
            other_class = CLASS[types[j], other] if residue else loose_class[j - len(types)]
            for atom in range(first, last):
                step = minus(there, point(trial, 0, atom))
                limit = SOFT[CLASS[kind, atom], other_class] + _SLACK
                if dot(step, step) < limit * limit and count < len(places):
                    places[count, 0], places[count, 1], places[count, 2] = there
                    labels[count, ATOM], labels[count, OWNER] = atom, j
                    labels[count, OTHER_CLASS] = other_class
                    count += 1
    return count
