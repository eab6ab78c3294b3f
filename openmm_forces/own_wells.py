"""Wells whose means and widths the caller gives, such as a packer's, in place of the library's."""

from collections.abc import Mapping

import numpy as np
import openmm
from numpy.typing import ArrayLike, NDArray

from openmm_forces.residues import label
from openmm_forces.side_chains import SideChain
from rotamer_plugin.chemistry import CHI_PERIOD, TYPE_INDEX
from rotamer_plugin.errors import RotamerError

_Given = Mapping[int, tuple[ArrayLike, ArrayLike]]


class OwnWells:
    """A von Mises well, in kT and 0 at its mean, on each chi of some rows of `side_chains`."""

    def __init__(self, side_chains: list[SideChain], wells: _Given) -> None:
        self._side_chains, self.rows = side_chains, set(wells)
        self._parameters = np.zeros((len(side_chains), 4, 3))  # Mean, kappa and turns.
        self._parameters[..., 2] = 2 * np.pi / CHI_PERIOD[[TYPE_INDEX[s.name] for s in side_chains]]
        self._store(wells)
        self.force = openmm.CustomTorsionForce("kappa*(1-cos(turns*(theta-mean)))/turns^2")
        for name in ("mean", "kappa", "turns"):
            self.force.addPerTorsionParameter(name)
        for torsion in self._torsions():
            self.force.addTorsion(*torsion)

    def update(self, wells: _Given, context: openmm.Context) -> None:
        if others := sorted(wells.keys() - self.rows):
            raise RotamerError(
                f"{label(self._side_chains[others[0]].residue)} has the library's wells. "
                "Give it wells of its own when adding the forces."
            )
        self._store(wells)
        for index, torsion in enumerate(self._torsions()):
            self.force.setTorsionParameters(index, *torsion)
        if self.rows:
            self.force.updateParametersInContext(context)

    def energies(self, chi: NDArray) -> NDArray[np.float64]:
        """Return (n,) energies at (n, 4) radians."""
        mean, kappa, turns = np.moveaxis(self._parameters, -1, 0)
        return np.nansum(kappa * (1 - np.cos(turns * (chi - mean))) / turns**2, axis=1)

    def _store(self, wells: _Given) -> None:
        parameters = self._parameters.copy()
        for row, pair in wells.items():
            side_chain = self._side_chains[row]
            count = len(side_chain.torsions) - 2
            mean, width = (np.radians(np.ravel(degrees))[:count] for degrees in pair)
            if min(len(mean), len(width)) < count or (width <= 0).any() or np.isinf(mean).any():
                raise RotamerError(
                    f"{label(side_chain.residue)} has {count} chi. Give a mean and a width above 0 "
                    "for each, or NaN for no well."
                )
            known = ~np.isnan(mean + width)
            parameters[row, :count, :2] = np.where(known, [mean, width**-2], 0).T
        self._parameters = parameters

    def _torsions(self) -> list[tuple]:
        return [
            (*atoms, self._parameters[row, chi].tolist())  # type: ignore[misc]
            for row in sorted(self.rows)
            for chi, atoms in enumerate(self._side_chains[row].torsions[2:])
        ]
