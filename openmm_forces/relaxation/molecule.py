"""One model as the particles that OpenMM sees.

Every run of bonded amino acids ends in charged termini, since all force fields have those. Where
the chain is only broken, or goes on in a residue without parameters, their extra atoms are dummies.
"""

import numpy as np
from numpy.typing import NDArray
from openmm import app

from openmm_forces.relaxation.hydrogens import choose_hydrogens
from openmm_forces.relaxation.settings import RelaxSettings
from openmm_forces.relaxation.surroundings import surrounded
from rotamer_plugin.chemistry import ATOM_COUNT, CA, CB, CYS, ELEMENT, PRO, SG, C, N, O
from rotamer_plugin.neighbours import is_near, nearest, neighbours
from rotamer_plugin.structure import Model
from rotamer_plugin.structure.atoms import changes
from rotamer_plugin.structure.hydrogens import BONDED, find_parents
from rotamer_plugin.structure.names import ATOM_NAMES, TERMINAL, TYPE_NAMES
from rotamer_plugin.structure.oxygens import terminal_oxygens, with_carbonyls
from rotamer_plugin.structure.selection import select_amino_acids, split_terms

# All in angstroms.
_OBSTACLE_REACH = 12.0
_WATER_REACH = 5.0
_DISPLACED_WATER = 2.2
_LINK = 1.8
_AMIDE_BOND = 1.01
_NO_ROOM_FOR_HYDROGEN = 1.6


def runnable(model: Model) -> NDArray[np.bool_]:
    """Return (n,): the scene's residues that are whole and have a peptide bond to another."""
    return (model.scene.previous >= 0) | (model.scene.following >= 0)


class Molecule:
    """The p particles of a model's amino acids, residue by residue, and k obstacles near them.

    residue, slot : (p,) Place in the scene. A hydrogen or an OXT has the slot that it is bonded to.
    name, element : (p,)
    index : (n, 14) The particle in each slot of the scene, or -1.
    source : (p,) The model's atom, or -1 for a particle that the input lacks.
    dummy : (p,) Particles that only the force field's templates need.
    fixed : (p,) Particles held in place: by request, or by a bond to an obstacle.
    bonds : (b, 2)
    child, parent : The model's hydrogens, and the atom that each is bonded to.
    scene : The model's, with the obstacles of a frame and of the crystal.
    obstacles : (k,) The atomic numbers of those that follow the particles in `xyz`.
    xyz : (p + k, 3) Starting positions in angstroms.
    """

    def __init__(self, model: Model, settings: RelaxSettings) -> None:
        self.model, scene = model, model.scene
        self.scene = surrounded(model, settings)
        self.residues = np.flatnonzero(runnable(model))
        self.child, self.parent = find_parents(model)
        given = np.zeros((len(scene), 14), np.int64)
        np.add.at(given, self._given_hydrogens()[1:], 1)
        self.hydrogens = choose_hydrogens(model, given, self.residues)

        heavy = runnable(model)[:, None] & (np.arange(14) < ATOM_COUNT[scene.types, None])
        residue, slot = np.nonzero(heavy)
        self._ends = ends = self.residues[scene.following[self.residues] < 0]
        kinds, light = scene.types[residue], self.hydrogens
        columns: tuple[tuple[np.ndarray, ...], ...] = (
            (residue, ends, light.residue),
            (slot, np.full(len(ends), C), light.slot),
            (ATOM_NAMES[kinds, slot], np.full(len(ends), "OXT"), light.name),
            (ELEMENT[kinds, slot], np.full(len(ends), 8), np.ones(len(light.name), np.int64)),
        )
        order = np.argsort(np.concatenate(columns[0]), kind="stable")
        self.residue, self.slot, self.name, self.element = (
            np.concatenate(column)[order] for column in columns
        )
        own, self._oxt, self._light = np.split(
            np.argsort(order), np.cumsum([len(residue), len(ends)])
        )
        self.index = np.full(heavy.shape, -1)
        self.index[heavy] = own
        self.bonds = self._find_bonds()

        self.source = np.full(len(order), -1)
        self.source[own] = model.atom_index[heavy]
        xyz = self.build(with_carbonyls(model))
        self._adopt_given_atoms(xyz)
        obstacle_xyz, self.obstacles = self._find_obstacles(xyz)
        self.xyz = np.concatenate([xyz, obstacle_xyz])
        self.dummy, self.fixed = np.zeros((2, len(order)), bool)
        self.broken_starts, self.broken_ends = self._open_the_breaks(given)
        self._fix_bonded_residues()
        if settings.fix is not None:
            held = select_amino_acids(model, split_terms(settings.fix))[self.residue]
            self.fixed |= held & ((self.source >= 0) | (self.element > 1))  # New hydrogens settle.

    def __len__(self) -> int:
        return len(self.residue)

    @property
    def mobile(self) -> NDArray[np.bool_]:
        """(p + k,)"""
        return np.pad(~self.fixed, (0, len(self.obstacles)))

    def build(self, heavy: np.ndarray) -> NDArray[np.float64]:
        """Return (p, 3) from (n, 14, 3) heavy atoms, with ideal hydrogens."""
        xyz = heavy[self.residue, self.slot]
        xyz[self._oxt] = terminal_oxygens(heavy[self._ends])
        xyz[self._light] = self.hydrogens.place(self.model, heavy)
        return xyz

    def heavy_atoms(self, xyz: np.ndarray) -> NDArray[np.float64]:
        """Return the scene's (n, 14, 3) atoms at the particles' positions."""
        return np.where(self.index[:, :, None] < 0, self.model.scene.xyz, xyz[self.index])

    def _given_hydrogens(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the input's hydrogens on the scene's atoms, with their residue and slot."""
        residues, parent = self.model.residues, self.parent
        residue, slot = self.model.scene_index[residues.of_atom[parent]], residues.slot[parent]
        kept = (residue >= 0) & (slot >= 0) & residues.major[parent] & residues.major[self.child]
        return self.child[kept], residue[kept], slot[kept]

    def _find_bonds(self) -> NDArray[np.int64]:
        scene, index = self.model.scene, self.index
        partners = BONDED[scene.types]
        residue, slot, arm = np.nonzero((index[:, :, None] >= 0) & (partners >= 0))
        other = partners[residue, slot, arm]
        once = other < slot
        rows, attached = self.residues, np.concatenate([self._oxt, self._light])
        linked = rows[scene.following[rows] >= 0]
        bridged = rows[(scene.disulfide[rows] > rows) & np.isin(scene.disulfide[rows], rows)]
        pairs = [
            (index[residue[once], other[once]], index[residue[once], slot[once]]),
            (index[rows, C], index[rows, O]),
            (index[linked, C], index[scene.following[linked], N]),
            (index[bridged, SG], index[scene.disulfide[bridged], SG]),
            (index[self.residue[attached], self.slot[attached]], attached),
        ]
        return np.concatenate(pairs, axis=1).T

    def _adopt_given_atoms(self, xyz: np.ndarray) -> None:
        """Match the input's OXT and hydrogens to particles by their bonds, whatever their names."""
        model, residues = self.model, self.model.residues
        oxygens = np.flatnonzero(
            (residues.slot == TERMINAL) & residues.major & (model.atoms.element == 8)
        )
        found = nearest(model.scene.xyz[self._ends, C], model.xyz[oxygens], _LINK)
        self.source[self._oxt[found >= 0]] = oxygens[found[found >= 0]]

        hydrogens, residue, slot = self._given_hydrogens()
        vacant: dict[int, list[int]] = {}
        for particle in self._light.tolist():
            parent = self.index[self.residue[particle], self.slot[particle]]
            vacant.setdefault(parent, []).append(particle)
        for atom, parent in zip(hydrogens, self.index[residue, slot], strict=True):
            if sites := vacant.get(parent):
                closest = np.linalg.norm(xyz[sites] - model.xyz[atom], axis=1).argmin()
                self.source[sites.pop(closest)] = atom
        # Given hydrogens need not fit the ideal ones beside them, so groups are taken whole.
        taken = self.source >= 0
        taken[self.index[self.index >= 0]] = False  # An O that is off its C has been built anew.
        partial = [parent for parent, sites in vacant.items() if sites]
        taken[self._light] &= ~np.isin(self.index[self.residue, self.slot][self._light], partial)
        xyz[taken] = model.xyz[self.source[taken]]

    def _find_obstacles(self, xyz: np.ndarray) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """Return the positions and atomic numbers of those near the particles."""
        model, scene, protein = self.model, self.scene, xyz[self.element > 1]
        lone = model.atom_index[~runnable(model)]
        own = np.setdiff1d(np.append(model.obstacle_atoms, lone[lone >= 0]), self.source)
        outside = slice(len(model.obstacle_atoms), None)
        others = np.concatenate([model.xyz[own], scene.obstacle_xyz[outside]])
        elements = np.append(model.atoms.element[own], scene.obstacle_element[outside])
        near, waters = is_near(others, protein, _OBSTACLE_REACH), scene.water_xyz
        # A water that a side chain was built over must not bend it.
        displaced = is_near(waters, protein, _DISPLACED_WATER)
        waters = waters[is_near(waters, protein, _WATER_REACH) & ~displaced]
        return np.vstack([others[near], waters]), np.append(elements[near], np.full(len(waters), 8))

    def _open_the_breaks(self, given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Make dummies of the termini that are none. Return those residues, N ends then C ends."""
        scene, rows = self.model.scene, self.residues
        first = changes([self.model.labels.chain, self.model.labels.segment])
        starts = rows[scene.previous[rows] < 0]
        capped = ~np.isnan(scene.torsions[:, :2])
        starts = starts[capped[starts, 0] | ~(first[starts] | (given[starts, N] > 1))]
        on_start = np.isin(self.residue, starts) & (self.slot == N) & (self.element == 1)
        amide = on_start & (self.name == "H")
        for particle in np.flatnonzero(on_start & ~amide & (self.source >= 0)):
            own = np.flatnonzero(amide & (self.residue == self.residue[particle]))[:1]
            self.source[own], self.source[particle] = self.source[particle], -1
        self.dummy |= on_start & ~amide

        linked = np.flatnonzero(amide & capped[self.residue, 0])
        n, ca = (scene.xyz[self.residue[linked], slot] for slot in (N, CA))
        carbonyl = scene.obstacle_xyz[nearest(n, scene.obstacle_xyz, _LINK)]
        outward = 2 * n - ca - carbonyl
        self.xyz[linked] = n + _AMIDE_BOND * outward / np.linalg.norm(outward, axis=1)[:, None]

        last = np.append(first[1:], True)[self._ends]
        broken = capped[self._ends, 1] | ~last
        broken &= self.source[self._oxt] < 0
        self.dummy[self._oxt[broken]] = True
        return starts, self._ends[broken]

    def _fix_bonded_residues(self) -> None:
        """Fix what is within three bonds of an obstacle, so that those bonds stay as they are."""
        model, scene = self.model, self.model.scene
        tied = (model.ties >= 0) | (scene.disulfide >= 0) & ~runnable(model)[scene.disulfide]
        partners = model.scene_index[model.residues.of_atom[model.ties[model.ties >= 0]]]
        tied[partners[partners >= 0]] = True
        neighbour = np.stack([scene.previous, scene.following], axis=1)
        linked = (neighbour < 0) & ~np.isnan(scene.torsions[:, :2])
        capped = linked[:, 0] | linked[:, 1]
        on_backbone = (self.slot < CB) | (self.name == "CB") | (scene.types == PRO)[self.residue]
        self.fixed = tied[self.residue] | capped[self.residue] & on_backbone

        new = (self.element == 1) & (self.source < 0)
        on_sulfur = new & (self.slot == SG) & (scene.types == CYS)[self.residue]
        thiolate = tied | (model.labels.residue_name == "CYM")
        self.dummy |= on_sulfur & thiolate[self.residue]
        light = np.flatnonzero(new & tied[self.residue])
        heavy = np.append(np.flatnonzero(self.element > 1), np.arange(len(self), len(self.xyz)))
        near = neighbours(self.xyz[light], self.xyz[heavy], _NO_ROOM_FOR_HYDROGEN)
        self.dummy[light[near.counts > 1]] = True

    def topology(self) -> app.Topology:
        """Return the particles under the wwPDB's names, without the obstacles."""
        topology, labels, types = app.Topology(), self.model.labels, self.model.scene.types
        residues = {}
        for i, starts in zip(self.residues, changes([labels.chain[self.residues]]), strict=True):
            if starts:
                chain = topology.addChain(str(labels.chain[i]))
            name, number, code = TYPE_NAMES[types[i]], labels.number[i], labels.icode[i]
            residues[i] = topology.addResidue(str(name), chain, str(number), str(code))
        columns = self.name.tolist(), self.element.tolist(), self.residue.tolist()
        atoms = [
            topology.addAtom(name, app.Element.getByAtomicNumber(element), residues[i])
            for name, element, i in zip(*columns, strict=True)
        ]
        for one, other in self.bonds.tolist():
            topology.addBond(atoms[one], atoms[other])
        return topology
