"""The energy of one molecule in an OpenMM Context: its terms, and its nearest minimum."""

from dataclasses import replace

import numpy as np
import openmm
from numpy.typing import NDArray
from openmm import app, unit

from openmm_forces.add import add_rotamer_forces, force_library
from openmm_forces.locked import LockedForces
from openmm_forces.relaxation.engine import load_force_field, open_context
from openmm_forces.relaxation.minimiser import minimise
from openmm_forces.relaxation.molecule import Molecule
from openmm_forces.relaxation.nonbonded import CHARGE, DEPTH, adapt_nonbonded, ramp
from openmm_forces.relaxation.restraints import Guards, Tethers, held_wells
from openmm_forces.relaxation.settings import RelaxSettings
from openmm_forces.relaxation.stiffness import Stiffness
from rotamer_plugin.collector import collector_paused
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.scene import Scene
from rotamer_plugin.structure.peptides import backbone_torsions

# The force groups, in order. All energies are in kJ/mol.
_GROUPS = (
    *("bonds", "angles", "torsions", "pairs_1_4", "pairs"),
    *("solvation", "potential", "rotamer", "restraints"),
)
_STOCK_GROUPS = {
    openmm.HarmonicBondForce: "bonds",
    openmm.HarmonicAngleForce: "angles",
    openmm.CustomBondForce: "pairs_1_4",
    openmm.NonbondedForce: "pairs",
    openmm.CustomGBForce: "solvation",
    openmm.GBSAOBCForce: "solvation",
}
_NM = 0.1  # In an angstrom.


class Landscape:
    """Positions are (p + k, 3) in angstroms, as in `Molecule.xyz`."""

    @collector_paused()
    def __init__(self, molecule: Molecule, settings: RelaxSettings) -> None:
        self.molecule, self.settings, self.guards = molecule, settings, Guards(molecule)
        self._centre = molecule.xyz.mean(axis=0)  # Single precision is finest near the origin.
        start = self._to_openmm(molecule.xyz)
        self._tethers = Tethers(molecule, settings, start)
        self._stiffness = Stiffness(molecule.bonds, molecule.mobile, self._tethers.stiffness)

        topology = molecule.topology()
        self._system = system = self._parameterise(topology)
        self._add(self._tethers.force, "restraints")
        self._add(self.guards.force(), "restraints")
        if settings.potential:
            before = system.getNumForces()
            settings.potential(system, topology)
            for force in system.getForces()[before:]:
                force.setForceGroup(_GROUPS.index("potential"))
        self._rotamers = None
        if (form := settings.rotamer_forces) != "none":
            self._library = force_library(settings.library, settings.smoothing)
            held = form == "held"
            self._rotamers = add_rotamer_forces(
                system,
                topology,
                form="free" if form == "free" else "locked",
                force_group=_GROUPS.index("rotamer"),
                library=self._library,
                positions=start,
                terms=("wells",) if held else None,
                wells=self._wells(molecule.xyz) if held else None,
            )
        self._context = open_context(system, settings)

    def _add(self, force: openmm.Force, group: str) -> None:
        force.setForceGroup(_GROUPS.index(group))
        self._system.addForce(force)

    def _parameterise(self, topology: app.Topology) -> openmm.System:
        molecule, name, solvent = self.molecule, self.settings.force_field, self.settings.solvent
        force_field = load_force_field(name, solvent)
        try:
            system = force_field.createSystem(
                topology,
                app.CutoffNonPeriodic,
                self.settings.cutoff * unit.nanometer,
                removeCMMotion=False,
            )
        except Exception as error:  # Again the bare class, where several templates fit.
            raise RotamerError(
                f"{molecule.model.name}: {name} has no parameters for it "
                f"({str(error).split('  ')[0]}). Choose another force field."
            ) from error
        kinds = {type(force) for force in system.getForces()}
        if system.getNumParticles() != len(molecule) or openmm.NonbondedForce not in kinds:
            raise RotamerError(f"{name}: has no plain fixed charges. Choose another force field.")

        adapt_nonbonded(system, molecule, self.settings)
        for force in system.getForces():
            force.setForceGroup(_GROUPS.index(_STOCK_GROUPS.get(type(force), "torsions")))
        return system

    def _to_openmm(self, xyz: np.ndarray) -> NDArray[np.float64]:
        return (xyz - self._centre) * _NM

    def scene(self, xyz: np.ndarray) -> Scene:
        scene, heavy = self.molecule.scene, self.molecule.heavy_atoms(xyz)
        links = scene.previous, scene.following
        torsions, _ = backbone_torsions(heavy, *links, scene.obstacle_xyz, scene.obstacle_element)
        return replace(scene, xyz=heavy, torsions=torsions)

    def _wells(self, xyz: np.ndarray) -> dict:
        means, widths = held_wells(self.scene(xyz), self._library)
        return {row: (means[i], widths[i]) for row, i in enumerate(self.molecule.residues)}

    def reassign(self, xyz: np.ndarray) -> None:
        """Move the tethers, and the wells of the held and locked forces, to these side chains."""
        self._tethers.follow_side_chains(self._context, self._to_openmm(xyz))
        if isinstance(self._rotamers, LockedForces):
            wells = self._wells(xyz) if self.settings.rotamer_forces == "held" else None
            self._rotamers.reassign(self._context, self._to_openmm(xyz), wells=wells)

    def loosen(self, residues: np.ndarray) -> None:
        self._tethers.loosen(self._context, np.isin(self.molecule.residue, residues))

    def _set(self, parameters: dict[str, float]) -> None:
        for name, value in parameters.items():
            self._context.setParameter(name, value)

    def _energy(self, group: str) -> float:
        state = self._context.getState(energy=True, groups={_GROUPS.index(group)})
        return state.getPotentialEnergy().value_in_unit(unit.kilojoule_per_mole)

    def scores(self, xyz: np.ndarray) -> dict[str, float]:
        """Return the total at full strength, and its terms."""
        self._context.setPositions(self._to_openmm(xyz))
        self._set(ramp(1.0))
        terms = {group: self._energy(group) for group in _GROUPS}
        for name, parameter in (("electrostatics", CHARGE), ("van_der_waals", DEPTH)):
            self._set({parameter: 0.0})
            rest = self._energy("pairs")
            terms[name], terms["pairs"] = terms["pairs"] - rest, rest
        terms["pairs_1_4"] += terms.pop("pairs")
        return {"total": sum(terms.values()), **terms}

    def minimise(
        self, xyz: np.ndarray, tolerance: float, steps: int, repulsion: float = 1.0
    ) -> tuple[NDArray[np.float64], float]:
        """Return the new positions and their energy. `tolerance` is an RMS force in kJ/mol/nm."""
        self._set(ramp(repulsion))
        positions, mobile = self._to_openmm(xyz), self.molecule.mobile

        def placed(x: np.ndarray) -> NDArray[np.float64]:
            positions[mobile] = x.reshape(-1, 3)
            return positions

        def evaluate(x: np.ndarray) -> tuple[float, np.ndarray]:
            self._context.setPositions(placed(x))
            state = self._context.getState(energy=True, forces=True)
            forces = state.getForces(asNumpy=True).value_in_unit_system(unit.md_unit_system)
            energy = state.getPotentialEnergy().value_in_unit(unit.kilojoule_per_mole)
            return energy, -forces[mobile].ravel()

        x = positions[mobile].ravel()
        if not len(x):
            return xyz, evaluate(x)[0]
        # Atoms that start on one spot or one line have no direction to part in.
        x += np.random.default_rng(0).normal(0, 1e-5, len(x))
        x, energy = minimise(
            evaluate, lambda x: self._stiffness.solver(placed(x)), x, tolerance, steps
        )
        return np.where(mobile[:, None], placed(x) / _NM + self._centre, xyz), energy
