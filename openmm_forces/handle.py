"""What `add_rotamer_forces` returns: the forces, their residues, and their energies."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from typing import Any

import numpy as np
import openmm
from numpy.typing import NDArray
from openmm import app

from openmm_forces.residues import Frame, Skipped, read_frame, torsion_atoms
from openmm_forces.side_chains import SideChain
from openmm_forces.splines import total
from openmm_forces.tables import SCALE_PARAMETER, Map, Settings, map_forces
from rotamer_plugin.errors import RotamerError


def checked_scale(scale: float) -> float:
    if not (math.isfinite(scale) and scale >= 0):
        raise RotamerError(f"The scale is {scale}. Give a finite number, 0 or more.")
    return float(scale)


class RotamerForces(ABC):
    """The rotamer forces of one System.

    forces : The OpenMM forces, all stock classes.
    skipped : The amino acids that got none, each with the reason. Ala and Gly need none.
    """

    forces: list[openmm.Force]

    def __init__(
        self,
        system: openmm.System,
        side_chains: list[SideChain],
        skipped: list[Skipped],
        settings: Settings,
    ) -> None:
        self.skipped = skipped
        self._system, self._side_chains, self._settings = system, side_chains, settings
        self._atoms = torsion_atoms(side_chains)

    def __repr__(self) -> str:
        counts = f"{len(self._side_chains)} residues, {len(self.skipped)} skipped"
        return f"<{type(self).__name__}: {counts}>"

    @property
    def residues(self) -> list[app.Residue]:
        """The residues that the forces act on."""
        return [side_chain.residue for side_chain in self._side_chains]

    def set_scale(self, context: openmm.Context, scale: float) -> None:
        """Multiply the energy by `scale` in a running Context."""
        if self.forces:
            context.setParameter(SCALE_PARAMETER, checked_scale(scale))

    def energies(self, source: Any, term: str | None = None) -> dict[app.Residue, float]:
        """Return each residue's energy in kJ/mol, for a Context, a State or positions.

        `term` picks one term of the locked form. A Context supplies its current scale.
        """
        terms = self._terms(self._frame(source).torsions(self._atoms))
        if term is not None and term not in terms:
            raise RotamerError(f"These forces have no term {term!r}. Give {' or '.join(terms)}.")
        scale = self._settings.scale
        if isinstance(source, openmm.Context) and self.forces:
            scale = source.getParameter(SCALE_PARAMETER)
        energy = terms[term] if term else np.sum(list(terms.values()), axis=0)
        return dict(zip(self.residues, (scale * self._settings.kt * energy).tolist(), strict=True))

    def _frame(self, source: Any) -> Frame:
        periodic = any(force.usesPeriodicBoundaryConditions() for force in self.forces)
        return read_frame(source, self._system, periodic or self._settings.periodic)

    @abstractmethod
    def _terms(self, torsions: NDArray) -> dict[str, NDArray[np.float64]]:
        """Return each term's (n,) energies in kT, at (n, 6) phi, psi and chi."""


class FreeForces(RotamerForces):
    """The free form, or a correction: a sum of maps for each residue."""

    def __init__(
        self,
        system: openmm.System,
        side_chains: list[SideChain],
        skipped: list[Skipped],
        settings: Settings,
        maps: list[list[Map]],
    ) -> None:
        super().__init__(system, side_chains, skipped, settings)
        self._maps = maps
        torsions = [side_chain.torsions for side_chain in side_chains]
        self.forces = map_forces(zip(torsions, maps, strict=True), settings)

    def _terms(self, torsions: NDArray) -> dict[str, NDArray[np.float64]]:
        alike = defaultdict(list)
        for row, maps in enumerate(self._maps):
            alike[tuple(map(id, maps))].append(row)
        energy = np.zeros(len(torsions))
        for rows in alike.values():
            energy[rows] = total(self._maps[rows[0]], torsions[rows])
        return {"free": energy}
