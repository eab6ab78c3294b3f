"""What keeps a model itself: tethers, guards of its stereochemistry, and wells about its chi."""

import numpy as np
import openmm
from numpy.typing import NDArray

from openmm_forces.relaxation.molecule import Molecule
from openmm_forces.relaxation.settings import RelaxSettings
from rotamer_plugin.chemistry import CA, CB, CHI_COUNT, GLY, TYPE_INDEX, C, N
from rotamer_plugin.geometry import dihedrals, measure_chi, wrap
from rotamer_plugin.library import Library
from rotamer_plugin.scene import Scene
from rotamer_plugin.structure.names import TYPE_NAMES

_KCAL_PER_SQUARE_ANGSTROM = 418.4  # kJ/mol/nm^2
_LOOSENING = 0.1
_GUARD = 2000.0  # kJ/mol/rad^2, outside the range that sound structures use.
# Degrees.
_CIS, _PEPTIDE_SLACK = 60.0, 35.0
_CENTRE, _CENTRE_SLACK = 34.0, 16.0
_FLAT_GROUP_WIDTH = 15.0
_FARTHEST = 3.0  # Widths from its rotamer's mean at which a chi may be held.
_NARROWING = 0.25  # The force field's own torques would shift a well of the library's width.


class Tethers:
    """Harmonic restraints to `xyz` in nm. stiffness : (p + k,) in kJ/mol/nm^2."""

    def __init__(self, molecule: Molecule, settings: RelaxSettings, xyz: np.ndarray) -> None:
        slot = molecule.slot
        chosen = {"heavy": slot >= 0, "backbone": slot < CB, "ca": slot == CA, "none": slot < 0}
        tied = chosen[str(settings.restraints)] & (molecule.element > 1) & (molecule.name != "OXT")
        k = settings.stiffness * _KCAL_PER_SQUARE_ANGSTROM
        self.stiffness = np.pad(tied * k, (0, len(molecule.obstacles)))
        self.force = openmm.CustomExternalForce("k/2*((x-x0)^2+(y-y0)^2+(z-z0)^2)")
        for name in ("k", "x0", "y0", "z0"):
            self.force.addPerParticleParameter(name)
        self._particles, self._past_cb = np.flatnonzero(tied), slot[tied] > CB
        self._values = np.column_stack([self.stiffness, xyz])[self._particles]
        for particle, values in zip(self._particles.tolist(), self._values.tolist(), strict=True):
            self.force.addParticle(particle, values)

    def follow_side_chains(self, context: openmm.Context, xyz: np.ndarray) -> None:
        """Tie repacked side chains to where they are now."""
        self._values[self._past_cb, 1:] = xyz[self._particles[self._past_cb]]
        self._update(context, self._past_cb)

    def loosen(self, context: openmm.Context, particles: np.ndarray) -> None:
        """Weaken the tethers of the particles marked in (p,)."""
        self._values[particles[self._particles], 0] *= _LOOSENING
        self._update(context, particles[self._particles])

    def _update(self, context: openmm.Context, changed: np.ndarray) -> None:
        for row in np.flatnonzero(changed).tolist():
            self.force.setParticleParameters(row, self._particles[row], self._values[row].tolist())
        self.force.updateParametersInContext(context)


class Guards:
    """Flat-bottomed torsions that keep each centre's hand, and each peptide cis or trans.

    atoms : (g, 4) Particles. aim, slack : (g,) Radians.
    """

    def __init__(self, molecule: Molecule) -> None:
        scene, rows, index = molecule.model.scene, molecule.residues, molecule.index
        types = scene.types[rows]
        branched = rows[np.isin(types, [TYPE_INDEX["ILE"], TYPE_INDEX["THR"]])]
        centres = np.concatenate(
            [index[rows[types != GLY]][:, [CA, N, C, CB]], index[branched][:, [CB, CA, 5, 6]]]
        )
        one = rows[scene.following[rows] >= 0]
        peptides = np.hstack([index[one][:, [CA, C]], index[scene.following[one]][:, [N, CA]]])
        self.atoms = np.concatenate([centres, peptides])
        hand, omega = np.split(self._angles(molecule.xyz), [len(centres)])
        hand[: (types != GLY).sum()] = 1  # The scene holds only L residues, however flattened.
        cis = np.abs(omega) < np.radians(_CIS)
        self.aim = np.append(np.copysign(np.radians(_CENTRE), hand), np.where(cis, 0, np.pi))
        self.slack = np.radians(np.repeat([_CENTRE_SLACK, _PEPTIDE_SLACK], [len(hand), len(cis)]))
        self._limit = np.radians(np.repeat([_CENTRE, 90], [len(hand), len(cis)]))
        self._mobile = ~molecule.fixed[self.atoms].all(axis=1)

    def _angles(self, xyz: np.ndarray) -> NDArray[np.float64]:
        return dihedrals(*xyz[self.atoms.T])

    def broken(self, xyz: np.ndarray) -> NDArray[np.int64]:
        """Return a particle of each inverted centre and each flipped peptide."""
        beyond = np.abs(wrap(self._angles(xyz) - self.aim)) > self._limit
        return self.atoms[beyond & self._mobile, 0]

    def force(self) -> openmm.Force:
        force = openmm.CustomTorsionForce(
            f"{_GUARD / 2}*max(min(d,{2 * np.pi}-d)-slack,0)^2; d=abs(theta-aim)"
        )
        force.addPerTorsionParameter("aim")
        force.addPerTorsionParameter("slack")
        for atoms, *values in zip(self.atoms.tolist(), self.aim, self.slack, strict=True):
            force.addTorsion(*atoms, values)
        return force


def held_wells(scene: Scene, library: Library) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return (n, 4) means and widths in degrees that hold each chi where the scene has it.

    The widths are in proportion to the library's. A chi far out of its well is drawn in.
    """
    means = np.degrees(measure_chi(scene.types, scene.xyz))
    widths = np.full_like(means, _FLAT_GROUP_WIDTH)
    phi, psi = np.degrees(scene.torsions[:, :2]).T
    for kind in np.unique(scene.types[CHI_COUNT[scene.types] > 0]):
        maps, rows = library[TYPE_NAMES[kind]], np.flatnonzero(scene.types == kind)
        where = phi[rows], psi[rows], maps.kind.rotamer_of(np.nan_to_num(means[rows]))
        mean, sigma, k = maps.means(*where), maps.widths(*where), maps.kind.n_rotameric
        offset = wrap(means[rows, :k] - mean, 360).clip(-_FARTHEST * sigma, _FARTHEST * sigma)
        means[rows, :k], widths[rows, :k] = mean + offset, sigma
    return means, _NARROWING * widths
