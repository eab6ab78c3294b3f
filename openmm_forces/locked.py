"""The locked form: the library's exact terms for one assigned rotamer of each residue.

The maps of every rotamer would take 600 MB in OpenMM. So each type of residue gets as many slots as
it can use at once, and a new assignment loads what it lacks into slots that fell free.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import openmm
from numpy.typing import ArrayLike, NDArray
from openmm import app

from openmm_forces.handle import RotamerForces
from openmm_forces.locked_terms import TERMS, normaliser_function
from openmm_forces.own_wells import OwnWells
from openmm_forces.residues import (
    Frame,
    Skipped,
    label,
    library_name,
    residue_index,
    select_side_chains,
)
from openmm_forces.side_chains import SideChain
from openmm_forces.splines import basis
from openmm_forces.tables import Settings, configure, stack_function, stack_offset, stack_parameters
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.library import Library
from rotamer_plugin.library.kinds import kinds_of

Wells = Mapping[app.Residue | int, tuple[ArrayLike, ArrayLike]]
_Pool = tuple[str, bool, bool, bool]  # Amino acid, has phi, has psi, has wells of its own.
_Rotamer = tuple[str, int]  # The library's kind, and its row.


class _Bond(NamedTuple):
    row: int
    chi: int
    maps: slice
    atoms: list[int]
    offset: float
    turns: float


class LockedForces(RotamerForces):
    """The locked form. `reassign` changes the rotamers, in a live Context too."""

    def __init__(
        self,
        system: openmm.System,
        topology: app.Topology,
        side_chains: list[SideChain],
        skipped: list[Skipped],
        settings: Settings,
        library: Library,
        groups: Mapping[str, int],
        frame: Frame,
        wells: Wells,
    ) -> None:
        super().__init__(system, side_chains, skipped, settings)
        self._topology, self._library, self._names = topology, library, list(groups)
        self._rows = {residue.index: row for row, residue in enumerate(self.residues)}
        self._own = OwnWells(side_chains, self._by_row(wells))
        self._pools: list[_Pool] = [
            (s.name, s.torsions[0] is not None, s.torsions[1] is not None, row in self._own.rows)
            for row, s in enumerate(side_chains)
        ]
        self._assigned = self._nearest(side_chains, frame)
        self._slots: dict[_Pool, list[_Rotamer]] = {}
        for pool, count in Counter(self._pools).items():
            kinds = kinds_of(pool[0])
            every = [(kind, row) for kind in kinds for row in range(len(library[kind].kind.wells))]
            self._slots[pool] = every[:count]
        self._load()

        self._forces: dict[str, openmm.CustomCompoundBondForce] = {}
        for name, group in groups.items():
            stack, bonds = self._layout(name)
            if not bonds:
                continue
            force = openmm.CustomCompoundBondForce(len(bonds[0].atoms), TERMS[name].expression)
            force.addTabulatedFunction("maps", stack_function(stack))
            if name == "wells":
                force.addTabulatedFunction("normaliser", normaliser_function())
            force.addPerBondParameter("offset")
            force.addPerBondParameter("turns")
            for bond in bonds:
                force.addBond(bond.atoms, [bond.offset, bond.turns])
            self._forces[name] = configure(force, name, settings._replace(force_group=group))
        self.forces = list(self._forces.values())
        if self._own.rows:
            own_settings = settings._replace(force_group=groups["wells"])
            self.forces.append(configure(self._own.force, "given wells", own_settings))

    @property
    def rotamers(self) -> dict[app.Residue, str]:
        """Each residue's rotamer: p, t or m for each rotameric chi, or endo or exo."""
        labels = [self._library[kind].kind.labels[row] for kind, row in self._assigned]
        return dict(zip(self.residues, labels, strict=True))

    def reassign(
        self,
        context: openmm.Context,
        positions: Any = None,
        rotamers: Mapping[app.Residue | int, str] | None = None,
        wells: Wells | None = None,
    ) -> None:
        """Lock each residue to the rotamer that it has in `positions`, by default the Context's.

        rotamers : Exceptions, named as in `rotamers`.
        wells : New means and widths, for residues that were given wells when the forces were added.
        """
        frame = self._frame(context if positions is None else positions)
        now = {s.residue: s for s in select_side_chains(self._topology, self.residues, frame)[0]}
        assigned = self._nearest([now.get(s.residue, s) for s in self._side_chains], frame)
        for row, name in self._by_row(rotamers or {}).items():
            labels = self._library[assigned[row][0]].kind.labels
            if name not in labels:
                residue = label(self._side_chains[row].residue)
                raise RotamerError(f"{residue} has no rotamer {name!r}. Give one like {labels[0]}.")
            assigned[row] = assigned[row][0], labels.index(name)
        if wells:
            self._own.update(self._by_row(wells), context)
        if assigned == self._assigned:
            return
        self._assigned = assigned
        reloaded = self._load()
        for name, force in self._forces.items():
            stack, bonds = self._layout(name)
            if any(self._chi(name, pool) for pool in reloaded):
                force.getTabulatedFunction(0).setFunctionParameters(*stack_parameters(stack))
            for index, bond in enumerate(bonds):
                force.setBondParameters(index, bond.atoms, [bond.offset, bond.turns])
            force.updateParametersInContext(context)

    def _by_row(self, values: Mapping[app.Residue | int, Any]) -> dict[int, Any]:
        """Key by row. Residues without forces drop out, so that callers may pass every one."""
        by_index = {residue_index(self._topology, key): value for key, value in values.items()}
        return {self._rows[i]: value for i, value in by_index.items() if i in self._rows}

    def _nearest(self, side_chains: Sequence[SideChain], frame: Frame) -> list[_Rotamer]:
        chi = np.nan_to_num(np.degrees(frame.torsions(self._atoms[:, 2:])))
        kinds = [library_name(s.variant) for s in side_chains]
        return [
            (kind, int(self._library[kind].kind.rotamer_of(angles)))
            for kind, angles in zip(kinds, chi, strict=True)
        ]

    def _load(self) -> set[_Pool]:
        """Give every assigned rotamer a slot, and return the pools that changed."""
        needed = set(zip(self._pools, self._assigned, strict=True))
        changed = set()
        for pool, rotamer in sorted(needed):
            slots = self._slots[pool]
            if rotamer not in slots:
                slots[[(pool, old) in needed for old in slots].index(False)] = rotamer
                changed.add(pool)
        return changed

    def _chi(self, name: str, pool: _Pool) -> Sequence[int | None]:
        return [] if pool[3] and name != "rotamer" else TERMS[name].chi(self._library[pool[0]])

    def _layout(self, name: str) -> tuple[list[NDArray], list[_Bond]]:
        """Return a term's maps and its bonds."""
        stack: list[NDArray] = []
        places = {}
        for pool, slots in self._slots.items():
            for kind, rotamer in slots if self._chi(name, pool) else ():
                for place, maps in enumerate(
                    TERMS[name].maps(self._library[kind], rotamer, *pool[1:3])
                ):
                    places[pool, (kind, rotamer), place] = slice(len(stack), len(stack) + len(maps))
                    stack += list(maps)
        bonds = []
        for row, (side_chain, pool) in enumerate(zip(self._side_chains, self._pools, strict=True)):
            backbone = _backbone_atoms(side_chain)
            turns = 360 / self._library[pool[0]].kind.period if name == "density" else 1.0
            for place, chi in enumerate(self._chi(name, pool)):
                used = places[pool, self._assigned[row], place]
                atoms = backbone + ([] if chi is None else self._atoms[row, 2 + chi].tolist())
                offset = stack_offset(used.start, len(stack[0]))
                bonds.append(_Bond(row, chi or 0, used, atoms, offset, turns))
        return stack, bonds

    def _terms(self, torsions: NDArray) -> dict[str, NDArray[np.float64]]:
        terms = {name: np.zeros(len(torsions)) for name in self._names}
        for name in self._forces:
            stack, bonds = self._layout(name)
            by_phi, by_psi = (basis(len(stack[0]), np.nan_to_num(a)) for a in torsions.T[:2])
            for row, chi, used, _, _, turns in bonds:
                values = np.array(stack[used]) @ by_psi[row] @ by_phi[row]
                terms[name][row] += TERMS[name].value(values, turns * torsions[row, 2 + chi])
        if self._own.rows:
            terms["wells"] += self._own.energies(torsions[:, 2:])
        return terms


def _backbone_atoms(side_chain: SideChain) -> list[int]:
    """Return the five atoms of phi and psi. CB stands in for an absent neighbour."""
    phi, psi, (n, ca, cb, _), *_ = side_chain.torsions  # type: ignore[misc]
    c = next(atom.index for atom in side_chain.residue.atoms() if atom.name == "C")
    return [phi[0] if phi else cb, n, ca, c, psi[3] if psi else cb]
