"""The twenty amino acids as one table, and the flat arrays that kernels read from it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

BACKBONE = ("N", "CA", "C", "O")
N, CA, C, O, CB = range(5)  # noqa: E741
SG = CB + 1  # Of cysteine.


@dataclass(frozen=True)
class Atom:
    """An atom past CB, placed from its parent and that one's two ancestors.

    Its dihedral is `offset`, plus the chi angle of index `chi` unless that is -1.
    Lengths are in angstroms and angles in radians.
    """

    name: str
    parent: str
    bond: float
    angle: float
    chi: int
    offset: float


@dataclass(frozen=True)
class ResidueType:
    """`cb` is the CA-CB bond and the angles N-CA-CB and C-CA-CB; Gly has none."""

    name: str
    letter: str
    cb: tuple[float, ...]
    side_chain: tuple[Atom, ...]

    @cached_property
    def atoms(self) -> tuple[str, ...]:
        """Heavy atom names in atom14 order."""
        return (*BACKBONE, *(["CB"] if self.cb else []), *(a.name for a in self.side_chain))

    @cached_property
    def chi_atoms(self) -> tuple[tuple[str, ...], ...]:
        path = ["N", "CA", "CB", *(a.name for a in self.side_chain if a.chi >= 0 and not a.offset)]
        return tuple(tuple(path[i : i + 4]) for i in range(len(path) - 3))

    @property
    def n_chi(self) -> int:
        return len(self.chi_atoms)

    @property
    def half_turn(self) -> bool:
        """Whether the last chi has a period of 180 degrees."""
        return self.name in ("ASP", "GLU", "PHE", "TYR")

    @property
    def non_rotameric(self) -> bool:
        """Whether the last chi turns a flat group, and so has no wells."""
        return self.half_turn or self.name in ("ASN", "GLN", "HIS", "TRP")


def _atom(row: str) -> Atom:
    name, parent, bond, angle, dihedral = row.split()
    chi, offset = (int(dihedral[3]) - 1, dihedral[4:]) if "chi" in dihedral else (-1, dihedral)
    degrees = float(angle), float(offset or 0)
    return Atom(name, parent, float(bond), math.radians(degrees[0]), chi, math.radians(degrees[1]))


def _type(name: str, letter: str, geometry: str) -> ResidueType:
    """Rows are `atom parent bond angle dihedral`, but CB's ends in its two angles at CA."""
    first, *rest = geometry.split("; ")
    cb = [float(word) for word in first.split()[2:]]
    return ResidueType(name, letter, (*cb[:1], *map(math.radians, cb[1:])), (*map(_atom, rest),))


# Medians over crystal structures of the training corpus at 1.3 A or better.
# The order of types and of atoms is AlphaFold's.
RESIDUE_TYPES = (
    _type("ALA", "A",
          "CB CA 1.523 110.3 110.3"),
    _type("ARG", "R",
          "CB CA 1.531 110.5 110.2; CG CB 1.520 113.9 chi1; CD CG 1.519 112.2 chi2; "
          "NE CD 1.460 111.7 chi3; CZ NE 1.329 124.9 chi4; NH1 CZ 1.328 120.8 0; "
          "NH2 CZ 1.327 119.5 180"),
    _type("ASN", "N",
          "CB CA 1.531 110.4 110.6; CG CB 1.514 112.7 chi1; OD1 CG 1.234 120.9 chi2; "
          "ND2 CG 1.326 116.5 chi2+180"),
    _type("ASP", "D",
          "CB CA 1.529 110.5 110.4; CG CB 1.514 113.6 chi1; OD1 CG 1.250 119.2 chi2; "
          "OD2 CG 1.252 118.3 chi2+180"),
    _type("CYS", "C",
          "CB CA 1.529 110.5 109.9; SG CB 1.806 114.1 chi1"),
    _type("GLN", "Q",
          "CB CA 1.531 110.4 110.3; CG CB 1.522 113.6 chi1; CD CG 1.514 113.0 chi2; "
          "OE1 CD 1.235 120.9 chi3; NE2 CD 1.327 116.5 chi3+180"),
    _type("GLU", "E",
          "CB CA 1.531 110.3 110.2; CG CB 1.520 113.8 chi1; CD CG 1.516 113.6 chi2; "
          "OE1 CD 1.251 118.9 chi3; OE2 CD 1.252 118.1 chi3+180"),
    _type("GLY", "G", ""),
    _type("HIS", "H",
          "CB CA 1.532 110.5 110.2; CG CB 1.495 113.5 chi1; ND1 CG 1.377 122.7 chi2; "
          "CD2 CG 1.354 130.9 chi2+180; CE1 ND1 1.324 109.0 180; NE2 CD2 1.373 107.3 180"),
    _type("ILE", "I",
          "CB CA 1.543 111.1 110.9; CG1 CB 1.532 111.0 chi1; CG2 CB 1.525 110.6 chi1-124; "
          "CD1 CG1 1.516 114.2 chi2"),
    _type("LEU", "L",
          "CB CA 1.531 110.3 110.1; CG CB 1.529 115.8 chi1; CD1 CG 1.522 110.3 chi2; "
          "CD2 CG 1.522 110.9 chi2+123"),
    _type("LYS", "K",
          "CB CA 1.531 110.5 110.2; CG CB 1.520 114.0 chi1; CD CG 1.521 111.9 chi2; "
          "CE CD 1.518 111.9 chi3; NZ CE 1.491 111.7 chi4"),
    _type("MET", "M",
          "CB CA 1.531 110.6 110.2; CG CB 1.521 113.6 chi1; SD CG 1.804 113.5 chi2; "
          "CE SD 1.789 100.6 chi3"),
    _type("PHE", "F",
          "CB CA 1.534 110.6 110.4; CG CB 1.508 113.8 chi1; CD1 CG 1.388 120.9 chi2; "
          "CD2 CG 1.387 120.6 chi2+180; CE1 CD1 1.387 120.8 180; CE2 CD2 1.386 120.9 180; "
          "CZ CE1 1.380 119.9 0"),
    _type("PRO", "P",
          "CB CA 1.532 103.2 111.2; CG CB 1.494 104.2 chi1; CD CG 1.508 105.0 chi2"),
    _type("SER", "S",
          "CB CA 1.530 110.4 109.8; OG CB 1.417 111.0 chi1"),
    _type("THR", "T",
          "CB CA 1.540 110.9 110.0; OG1 CB 1.433 109.1 chi1; CG2 CB 1.520 111.6 chi1-120"),
    _type("TRP", "W",
          "CB CA 1.534 110.5 110.3; CG CB 1.498 114.2 chi1; CD1 CG 1.366 127.1 chi2; "
          "CD2 CG 1.432 126.7 chi2+180; NE1 CD1 1.374 110.2 180; CE2 CD2 1.410 107.3 180; "
          "CE3 CD2 1.400 133.9 0; CZ2 CE2 1.395 122.3 180; CZ3 CE3 1.384 118.8 180; "
          "CH2 CZ2 1.369 117.5 0"),
    _type("TYR", "Y",
          "CB CA 1.534 110.6 110.3; CG CB 1.510 113.7 chi1; CD1 CG 1.390 121.1 chi2; "
          "CD2 CG 1.390 120.9 chi2+180; CE1 CD1 1.386 121.2 180; CE2 CD2 1.387 121.3 180; "
          "CZ CE1 1.380 119.7 0; OH CZ 1.378 119.9 180"),
    _type("VAL", "V",
          "CB CA 1.541 111.3 110.8; CG1 CB 1.523 110.8 chi1; CG2 CB 1.524 110.6 chi1+123"),
)  # fmt: skip
TYPE_INDEX = {kind.name: index for index, kind in enumerate(RESIDUE_TYPES)}
CYS, GLY, PRO = TYPE_INDEX["CYS"], TYPE_INDEX["GLY"], TYPE_INDEX["PRO"]
# Protonation states, as Amber, CHARMM and GROMACS name them.
_PROTONATION_STATES = {
    "ARG": "ARN AR0 ARGN",
    "ASN": "ASN1",
    "ASP": "ASH AS4 ASPH ASPP",
    "CYS": "CYX CYM CYN CYS1 CYS2 CYSH",
    "GLU": "GLH GL4 GLUH GLUP",
    "HIS": "HID HIE HIP HIN HSD HSE HSP HIS1 HISA HISB HISD HISE HISH HISP",
    "LYS": "LYN LSN LYP LYSH LYSN",
    "TYR": "TYM",
}
STANDARD_NAME = {
    alias: name for name, text in _PROTONATION_STATES.items() for alias in text.split()
}
# Whether a His of this name has a hydrogen on ND1, and on NE2.
HISTIDINE_PROTONS = {
    **dict.fromkeys(("HID", "HSD", "HISD", "HISA"), (True, False)),
    **dict.fromkeys(("HIE", "HSE", "HISE", "HISB"), (False, True)),
    **dict.fromkeys(("HIP", "HSP", "HISH", "HISP"), (True, True)),
}
LARGE_NONMETALS = [14, 15, 16, 17, 33, 34, 35, 53]  # Atomic numbers of those about sulfur's size.
PROLINE_RING_BOND = 1.473  # N-CD, angstroms
DISULFIDE_BOND, STRETCHED_DISULFIDE = 2.04, 2.5
# The bonds that the tree of parents leaves out.
_RING_BONDS = {
    "HIS": [("CE1", "NE2")],
    "PHE": [("CE2", "CZ")],
    "PRO": [("N", "CD")],
    "TRP": [("NE1", "CE2"), ("CZ3", "CH2")],
    "TYR": [("CE2", "CZ")],
}

_FLAT_ENDS = {"ARG": "NE CZ NH1 NH2", "ASN": "CG ND2", "ASP": "CG", "GLN": "CD NE2", "GLU": "CD"}

ATOM_COUNT = np.array([len(kind.atoms) for kind in RESIDUE_TYPES])  # (20,)
CHI_COUNT = np.array([kind.n_chi for kind in RESIDUE_TYPES])  # (20,)
CHI_PERIOD = np.full((20, 4), 2 * np.pi)
ELEMENT = np.zeros((20, 14), np.int64)  # Atomic number, 0 where there is no atom.
ANCESTORS = np.zeros((20, 14, 3), np.int64)  # Parent, grandparent, and so on, from CB onward.
ATOM_CHI = np.full((20, 14), -1)  # The chi about whose bond the atom is placed.
BONDED_TO = np.full((20, 14, 3), -1)  # An atom's neighbours in its residue, its parent first.
IS_FLAT = np.zeros((20, 14), bool)  # The sp2 carbons and nitrogens.
BOND, ANGLE, OFFSET = np.zeros((3, 20, 14))  # As in Atom. CB's offset is the angle C-CA-CB.

for _t, _kind in enumerate(RESIDUE_TYPES):
    ELEMENT[_t, : ATOM_COUNT[_t]] = [{"C": 6, "N": 7, "O": 8, "S": 16}[a[0]] for a in _kind.atoms]
    _flat = ["N", "C", *_FLAT_ENDS.get(_kind.name, "").split()]
    if _kind.name in ("HIS", "PHE", "TRP", "TYR"):
        _flat += [a.name for a in _kind.side_chain if a.name != "OH"]
    IS_FLAT[_t, [*map(_kind.atoms.index, _flat)]] = True
    if _kind.half_turn:
        CHI_PERIOD[_t, _kind.n_chi - 1] = np.pi
    if _kind.cb:
        ANCESTORS[_t, CB] = CA, N, C
        BOND[_t, CB], ANGLE[_t, CB], OFFSET[_t, CB] = _kind.cb
    for _a, _row in enumerate(_kind.side_chain, CB + 1):
        _parent = _kind.atoms.index(_row.parent)
        ANCESTORS[_t, _a] = _parent, *ANCESTORS[_t, _parent, :2]
        BOND[_t, _a], ANGLE[_t, _a], OFFSET[_t, _a] = _row.bond, _row.angle, _row.offset
        ATOM_CHI[_t, _a] = _row.chi
    _bonds = [
        (N, CA),
        (CA, C),
        (C, O),
        *((ANCESTORS[_t, a, 0], a) for a in range(CB, ATOM_COUNT[_t])),
    ]
    _bonds += [
        (_kind.atoms.index(a), _kind.atoms.index(b)) for a, b in _RING_BONDS.get(_kind.name, [])
    ]
    for _a in range(ATOM_COUNT[_t]):
        _others = [sum(pair) - _a for pair in _bonds if _a in pair]
        BONDED_TO[_t, _a, : len(_others)] = _others
