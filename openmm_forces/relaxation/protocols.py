"""The three ways down: one minimisation, Rosetta's FastRelax schedule, and its ClassicRelax."""

import numpy as np
from numpy.typing import NDArray

from openmm_forces.add import ROOM_TEMPERATURE
from openmm_forces.relaxation.landscape import Landscape
from openmm_forces.relaxation.moves import perturb_backbone, repack
from openmm_forces.tables import GAS_CONSTANT
from rotamer_plugin.progress import progress
from rotamer_plugin.structure.clashes import find_clashes

# Each is an RMS force in kJ/mol/nm at which to stop, and the most steps to take.
_TIGHT, _MEDIUM, _LOOSE = (10.0, 400), (30.0, 50), (100.0, 12)
ROUNDS, RAMP = 5, (0.02, 0.25, 0.55, 1.0)
CYCLES = 12
_KT = GAS_CONSTANT * ROOM_TEMPERATURE
_ENTANGLED = 1.8  # angstroms between heavy atoms. Pushing them apart could leave a ring threaded.
_OVERLAPPED = 500.0  # kJ/mol of van der Waals energy per residue
_UNTANGLING = (100.0, 60)
_LOOSENINGS = 2


def run_protocol(landscape: Landscape, decoy: int) -> NDArray[np.float64]:
    """Return the relaxed positions. They depend on the settings' seed and on `decoy` alone."""
    settings = landscape.settings
    rng = np.random.default_rng([settings.seed, decoy])
    xyz = landscape.molecule.xyz
    if settings.protocol == "minimize" and decoy > 1:  # Otherwise all would be the same.
        xyz = repack(landscape, xyz, rng)
    xyz = _untangled(landscape, xyz)
    if settings.protocol == "fast":
        xyz = _fast(landscape, xyz, rng)
    elif settings.protocol == "classic":
        xyz = _classic(landscape, xyz, rng)
    xyz, _ = landscape.minimise(xyz, *_TIGHT)
    for _ in range(0 if settings.restraints == "none" else _LOOSENINGS):
        if len(residues := _clashing(landscape, xyz)):  # Their tethers are what keeps them there.
            landscape.loosen(residues)
            xyz, _ = landscape.minimise(xyz, *_TIGHT)
    return xyz


def _clashing(landscape: Landscape, xyz: np.ndarray, within: float = np.inf) -> NDArray[np.int64]:
    """Return the residues of the clashes that are closer than `within`, and can move."""
    molecule, scene = landscape.molecule, landscape.molecule.scene
    heavy = molecule.heavy_atoms(xyz)
    found = find_clashes(scene.types, heavy, scene.obstacle_xyz, scene.obstacle_element)
    particles = molecule.index.ravel()
    atoms = np.stack(found[:2])[:, found.distance < within].ravel()
    atoms = atoms[atoms < len(particles)]
    return atoms[(particles[atoms] >= 0) & ~molecule.fixed[particles[atoms]]] // 14


def _untangled(landscape: Landscape, xyz: np.ndarray) -> NDArray[np.float64]:
    """Rebuild side chains that lie within other atoms, and let bad overlaps out gently."""
    xyz = repack(landscape, xyz, only=_clashing(landscape, xyz, _ENTANGLED))
    if not landscape.scores(xyz)["van_der_waals"] < _OVERLAPPED * len(landscape.molecule.residues):
        for repulsion in (1e-4, *RAMP[:2]):
            xyz, _ = landscape.minimise(xyz, *_UNTANGLING, repulsion)
    return xyz


def _settled(landscape: Landscape, xyz: np.ndarray) -> tuple[NDArray[np.float64], float]:
    """Minimise at full strength. A structure that has lost its stereochemistry cannot win."""
    xyz, energy = landscape.minimise(xyz, *_MEDIUM)
    return xyz, np.inf if len(landscape.guards.broken(xyz)) else energy


def _fast(landscape: Landscape, xyz: np.ndarray, rng: np.random.Generator) -> NDArray[np.float64]:
    best, lowest = xyz, np.inf
    for _ in progress(range(ROUNDS), "rounds"):
        xyz = best
        for repulsion in RAMP[:-1]:
            xyz, _ = landscape.minimise(repack(landscape, xyz, rng), *_LOOSE, repulsion)
        xyz, energy = _settled(landscape, repack(landscape, xyz))
        if energy < lowest:
            best, lowest = xyz, energy
    landscape.reassign(best)
    return best


def _classic(
    landscape: Landscape, xyz: np.ndarray, rng: np.random.Generator
) -> NDArray[np.float64]:
    best, lowest, current = xyz, np.inf, np.inf
    for _ in progress(range(CYCLES), "cycles"):
        trial = repack(landscape, perturb_backbone(landscape.molecule, xyz, rng))
        trial, energy = _settled(landscape, trial)
        if energy < current + _KT * rng.exponential():  # Metropolis.
            xyz, current = trial, energy
        if energy < lowest:
            best, lowest = trial, energy
    landscape.reassign(best)
    return best
