"""One model of a structure: its residues, and the `Scene` that the energies see of it."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.chemistry import ANCESTORS, ATOM_COUNT, CA, CB, C, N, O
from rotamer_plugin.neighbours import is_near
from rotamer_plugin.scene import Scene
from rotamer_plugin.structure.atoms import Atoms, Header
from rotamer_plugin.structure.bonds import find_disulfides, find_ties
from rotamer_plugin.structure.names import NO_SLOT, OTHER, WATER
from rotamer_plugin.structure.overlaps import check_overlaps
from rotamer_plugin.structure.peptides import backbone_torsions, link_residues
from rotamer_plugin.structure.periodic import unwrapping_shift
from rotamer_plugin.structure.residues import group_residues

# Why an amino acid is not in the scene. The first that applies is reported.
PROBLEMS = (
    "",
    "conformers of different residue types",
    "not a standard amino acid",
    "lacks N, CA or C",
    "has two atoms of one name",
    "N, CA and C are not bonded to each other",
    "has atoms that this residue type does not have",
    "D-amino acid",
    "free amino acid, treated as a ligand",
)
_NOT_STANDARD, _FREE_AMINO_ACID = 2, 8
_PARENT = ANCESTORS[:, :, 0].copy()
_PARENT[:, O] = C
_BOND_RANGE = (0.9, 2.2)  # angstroms


def _is_bond(vectors: np.ndarray) -> NDArray[np.bool_]:
    squares = np.einsum("...i,...i->...", vectors, vectors)
    return (squares > _BOND_RANGE[0] ** 2) & (squares < _BOND_RANGE[1] ** 2)


class Model:
    """A model of m atoms in r residues, of which n standard L-amino acids make the scene.

    Indices of atoms count in `atoms`, which is `Structure.atoms[offset:offset + m]`.

    xyz : (m, 3) As read, plus `shift` where a periodic box has cut the protein.
    residues : All r residues.
    problem : (r,) Index into PROBLEMS. It is 0 for the scene's residues, ligands and waters.
    scene : Major conformers as read, with no residue free. A side-chain atom that is not bonded
        to the rest, such as a placeholder at the origin, counts as absent.
    scene_residues : (n,) Index into `residues`. scene_index : (r,) Its inverse, or -1.
    atom_index : (n, 14) The atom in each slot of the scene, or -1.
    obstacle_atoms, water_atoms : The atoms behind the scene's obstacles and waters.
    """

    def __init__(self, name: str, atoms: Atoms, header: Header, offset: int = 0) -> None:
        self.name, self.atoms, self.header, self.offset = name, atoms, header, offset
        self.residues = residues = group_residues(atoms)
        self.shift = unwrapping_shift(atoms.xyz, residues, header.cell)
        self.xyz = atoms.xyz if self.shift is None else atoms.xyz + self.shift

        candidates = np.flatnonzero(residues.kind != WATER)
        slots = residues.atom_index[candidates]
        xyz = np.concatenate([self.xyz, np.full((1, 3), np.nan)]).take(slots, axis=0)
        self.problem = np.zeros(len(residues), np.int64)
        self.problem[candidates] = self._find_problems(candidates, xyz)
        usable = (self.problem[candidates] == 0) & (residues.kind[candidates] >= 0)
        self.scene_residues, self.atom_index = candidates[usable], slots[usable]
        self.scene_index = np.full(len(residues), -1)
        self.scene_index[self.scene_residues] = np.arange(len(self.scene_residues))
        self.first_atom = residues.first[self.scene_residues]
        self.scene = self._make_scene(xyz[usable])

    def _find_problems(self, rows: np.ndarray, xyz: np.ndarray) -> NDArray[np.int64]:
        atoms, residues = self.atoms, self.residues
        standard, hetero = residues.kind[rows] >= 0, atoms.hetero[residues.first[rows]]
        to_n, to_c, to_cb = (xyz[:, slot] - xyz[:, CA] for slot in (N, C, CB))
        normal = np.cross(to_n, to_c)
        bonded = _is_bond(to_n) & _is_bond(to_c) & (np.einsum("ij,ij->i", normal, normal) > 0.25)
        foreign = residues.major & (residues.slot == NO_SLOT) & (atoms.element != 1)
        linked = np.zeros(len(rows) + 1, bool)
        linked[1:-1] = _is_bond(xyz[1:, N] - xyz[:-1, C])
        linked = linked[1:] | linked[:-1]
        conditions = [
            residues.mixed[rows] & (standard | linked),
            ~standard & (linked | bonded & ~hetero),
            standard & np.isnan(normal[:, 0]),
            standard & residues.repeated[rows],
            standard & ~bonded,
            standard & residues.any(foreign)[rows],
            standard & _is_bond(to_cb) & (np.einsum("ij,ij->i", normal, to_cb) < -0.5),
            standard & hetero & ~linked,
        ]
        return np.argmax([~np.logical_or.reduce(conditions), *conditions], axis=0)

    def _make_scene(self, xyz: np.ndarray) -> Scene:
        atoms, residues = self.atoms, self.residues
        types = residues.kind[self.scene_residues]
        _blank_detached(types, xyz)
        kind, heavy = residues.kind[residues.of_atom], atoms.element != 1
        self.water_atoms = np.flatnonzero((kind == WATER) & residues.major & (atoms.element == 8))
        outside = heavy & (kind != WATER)
        outside[self.atom_index[self.atom_index >= 0]] = False
        obstacles = np.flatnonzero(outside & residues.major)
        used = [self.atom_index[~np.isnan(xyz[:, :, 0])], obstacles, self.water_atoms]
        slot = np.where(kind >= 0, residues.slot, NO_SLOT)
        check_overlaps(self.name, atoms, self.xyz, np.concatenate(used), slot)
        # A side chain has to make room for every pose of a ligand.
        minor = np.flatnonzero(outside & ~residues.major & (kind == OTHER))
        if len(minor):
            away = ~is_near(self.xyz[minor], self.xyz[obstacles], 1.0)
            obstacles = np.concatenate([obstacles, minor[away]])
        self.obstacle_atoms = obstacles
        obstacle_xyz, element = self.xyz[obstacles], atoms.element[obstacles]
        previous, following = link_residues(xyz)
        torsions, continuing = backbone_torsions(xyz, previous, following, obstacle_xyz, element)
        in_chain = residues.of_atom[obstacles[continuing]]
        in_chain = in_chain[(self.problem[in_chain] == 0) & (residues.kind[in_chain] == OTHER)]
        self.problem[in_chain] = _NOT_STANDARD
        return Scene(
            types=types,
            xyz=xyz,
            free=np.zeros(len(types), bool),
            previous=previous,
            following=following,
            torsions=torsions,
            disulfide=find_disulfides(self, types, xyz),
            start_chi=np.full((len(types), 4), np.nan),
            obstacle_xyz=obstacle_xyz,
            obstacle_element=np.where(element == 0, 6, element),
            water_xyz=self.xyz[self.water_atoms],
        )

    @cached_property
    def labels(self) -> Atoms:
        """One atom of each of the scene's residues, for `chain`, `number`, `icode` and so on."""
        return self.atoms[self.first_atom]

    @property
    def is_amino_acid(self) -> NDArray[np.bool_]:
        """(r,) Whether the residue is part of a peptide chain, in the scene or not."""
        return (self.scene_index >= 0) | (self.problem > 0) & (self.problem != _FREE_AMINO_ACID)

    @property
    def side_chain_b(self) -> NDArray[np.float64]:
        """(n,) The mean B-factor past CB, NaN where there is no such atom."""
        return self.mean_b(self.atom_index[:, CB + 1 :])

    def mean_b(self, index: NDArray[np.int64]) -> NDArray[np.float64]:
        """Return the mean B-factor of each row of atoms, in which -1 is none."""
        with np.errstate(invalid="ignore"):
            return (self.atoms.b_factor[index] * (index >= 0)).sum(1) / (index >= 0).sum(1)

    @property
    def occupancy(self) -> NDArray[np.float64]:
        """(n, 14), NaN where there is no atom."""
        return np.where(self.atom_index < 0, np.nan, self.atoms.occupancy[self.atom_index])

    @property
    def has_altloc(self) -> NDArray[np.bool_]:
        """(n,) Whether any heavy atom of the residue has a conformer letter."""
        alternate = (self.atoms.altloc != "") & (self.atoms.element != 1)
        return self.residues.any(alternate)[self.scene_residues]

    @cached_property
    def complete(self) -> NDArray[np.bool_]:
        """(n,) Whether the side chain has all its heavy atoms."""
        present = np.count_nonzero(~np.isnan(self.scene.xyz[:, CB:, 0]), axis=1)
        return present == ATOM_COUNT[self.scene.types] - CB

    @cached_property
    def ties(self) -> NDArray[np.int64]:
        """(n,) An atom of a metal, ligand or other residue bonded to the side chain, or -1."""
        return find_ties(self)

    @cached_property
    def _by_residue(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(self.residues.of_atom, kind="stable")
        return order, np.searchsorted(
            self.residues.of_atom[order], np.arange(len(self.residues) + 1)
        )

    def atoms_of(self, residue: int) -> NDArray[np.int64]:
        """Return all atoms of one of the r residues."""
        order, starts = self._by_residue
        return order[starts[residue] : starts[residue + 1]]


def _blank_detached(types: np.ndarray, xyz: np.ndarray) -> None:
    """Set to NaN each atom past C that no path of bonds joins to the backbone."""
    flat = xyz.reshape(-1, 3)
    present = np.flatnonzero(~np.isnan(flat[:, 0]))
    present = present[present % 14 >= O]
    parents = present - present % 14 + _PARENT[types[present // 14], present % 14]
    while not (sound := _is_bond(flat.take(present, 0) - flat.take(parents, 0))).all():
        flat[present[~sound]] = np.nan
        present, parents = present[sound], parents[sound]
