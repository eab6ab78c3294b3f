"""One residue between an acetyl and an N-methyl cap, in implicit solvent."""

import copy
import random
from dataclasses import dataclass, replace
from importlib.resources import files
from itertools import combinations
from typing import Any

import numpy as np
import openmm
from numpy.typing import NDArray
from openmm import app, unit
from openmm.app.internal.customgbforces import GBSAOBC2Force

from openmm_forces.add import add_rotamer_forces
from rotamer_plugin.errors import RotamerError

_TAUTOMERS = ("HID", "HIE")


@dataclass(frozen=True, eq=False)
class CappedResidue:
    """positions : (atoms, 3) nm, not yet minimised."""

    topology: app.Topology
    system: openmm.System
    positions: NDArray[np.float64]

    def with_forces(self, **options: Any) -> "CappedResidue":
        """Return a copy that has the forces of `add_rotamer_forces`."""
        system = copy.deepcopy(self.system)
        add_rotamer_forces(system, self.topology, **options)
        return replace(self, system=system)


def capped_residue(force_field: app.ForceField, name: str) -> CappedResidue:
    """Build a standard residue, or HID or HIE, in OBC2 solvent. Its masses suit 4 fs steps."""
    model = build_capped(name)
    # Amber has the caps as residues, and CHARMM as patches of the residue between them.
    for topology in (model.topology, _as_one_residue(model.topology)):
        try:
            system = force_field.createSystem(
                topology, constraints=app.HBonds, hydrogenMass=3 * unit.amu, removeCMMotion=False
            )
        except ValueError:
            continue
        add_solvent(system, topology)
        _drop_unused_tables(system)
        return CappedResidue(
            topology, system, np.array(model.positions.value_in_unit(unit.nanometer))
        )
    raise RotamerError(
        f"The force field has no template for ACE-{name}-NME. Name its protein files."
    )


def add_solvent(system: openmm.System, topology: app.Topology) -> None:
    """Add the model of implicit/obc2.xml as the built-in force, which is several times faster."""
    forces = system.getForces()
    charges = [force for force in forces if isinstance(force, openmm.NonbondedForce)]
    if len(charges) != 1:
        raise RotamerError("Calibration needs fixed point charges. Name another force field.")
    if any(isinstance(force, openmm.GBSAOBCForce | openmm.CustomGBForce) for force in forces):
        return
    solvent = openmm.GBSAOBCForce()
    for atom, (radius, screening) in enumerate(GBSAOBC2Force.getStandardParameters(topology)):
        solvent.addParticle(charges[0].getParticleParameters(atom)[0], radius, screening)
    system.addForce(solvent)


def _drop_unused_tables(system: openmm.System) -> None:
    """Rid the Reference platform of tables that it copies at each step, at 4 times the cost."""
    for index, force in reversed(list(enumerate(system.getForces()))):
        if isinstance(force, openmm.CMAPTorsionForce):
            used = {force.getTorsionParameters(i)[0] for i in range(force.getNumTorsions())}
            for unused in set(range(force.getNumMaps())) - used:
                force.setMapParameters(unused, 3, [0.0] * 9)
        elif force.getName() == "LennardJones":
            system.addForce(_as_pair_list(force))
            system.removeForce(index)


def _as_pair_list(force: openmm.CustomNonbondedForce) -> openmm.CustomBondForce:
    """Rewrite what ForceField makes of <LennardJonesForce>, which looks up pairs of atom types."""
    pairs = openmm.CustomBondForce(force.getEnergyFunction().replace("(type1, type2)", ""))
    tables = []
    for index in range(force.getNumTabulatedFunctions()):
        pairs.addPerBondParameter(force.getTabulatedFunctionName(index))
        size, _, values = force.getTabulatedFunction(index).getFunctionParameters()
        tables.append(np.reshape(values, (size, size)))
    types = [int(force.getParticleParameters(i)[0]) for i in range(force.getNumParticles())]
    excluded = {frozenset(force.getExclusionParticles(i)) for i in range(force.getNumExclusions())}
    for i, j in combinations(range(len(types)), 2):
        if {i, j} not in excluded:
            pairs.addBond(i, j, [table[types[i], types[j]] for table in tables])
    return pairs


def _extend(a: NDArray, b: NDArray, c: NDArray, length: float, torsion: float) -> NDArray:
    """Place an atom on c at an angle of 120 degrees, and at `torsion` degrees from a."""
    along = (c - b) / np.linalg.norm(c - b)
    normal = np.cross(b - a, along)
    normal /= np.linalg.norm(normal)
    turn = np.radians(torsion)
    across = np.cos(turn) * np.cross(normal, along) + np.sin(turn) * normal
    return c + length * (0.5 * along + 0.75**0.5 * across)


def build_capped(name: str) -> app.Modeller:
    parent = "HIS" if name in _TAUTOMERS else name
    template = app.PDBFile(str(files("pdbfixer") / "templates" / f"{parent}.pdb"))
    xyz = template.getPositions(asNumpy=True).value_in_unit(unit.nanometer)
    middle = {atom.name: xyz[atom.index] for atom in template.topology.atoms()}
    n, ca, c = middle["N"], middle["CA"], middle["C"]
    before, after = _extend(c, ca, n, 0.133, -70), _extend(n, ca, c, 0.133, 145)
    middle["O"] = _extend(n, ca, c, 0.123, -35)
    acetyl = {"CH3": _extend(ca, n, before, 0.152, 180), "C": before}
    acetyl["O"] = _extend(ca, n, before, 0.123, 0)
    amide = {"N": after, "C": _extend(ca, c, after, 0.146, 180)}

    topology, positions = app.Topology(), []
    chain = topology.addChain()
    for residue_name, atoms in (("ACE", acetyl), (parent, middle), ("NME", amide)):
        residue = topology.addResidue(residue_name, chain)
        for atom, position in atoms.items():
            topology.addAtom(atom, app.Element.getBySymbol(atom[0]), residue)
            positions.append(openmm.Vec3(*position))
    topology.createStandardBonds()
    model = app.Modeller(topology, positions * unit.nanometer)
    state = random.getstate()  # addHydrogens draws from the global generator.
    try:
        random.seed(0)
        model.addHydrogens(
            variants=[None, name if name in _TAUTOMERS else None, None],
            platform=openmm.Platform.getPlatformByName("Reference"),
        )
    finally:
        random.setstate(state)
    return model


def _as_one_residue(topology: app.Topology) -> app.Topology:
    middle = list(topology.residues())[1]
    merged = app.Topology()
    residue = merged.addResidue(middle.name, merged.addChain())
    atoms = [
        merged.addAtom(a.name + ("" if a.residue is middle else a.residue.name), a.element, residue)
        for a in topology.atoms()
    ]
    for first, second in topology.bonds():
        merged.addBond(atoms[first.index], atoms[second.index])
    return merged
