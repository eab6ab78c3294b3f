"""Choosing the side chains that get forces, and measuring their torsions."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import openmm
from numpy.typing import NDArray
from openmm import app

from openmm_forces.side_chains import SideChain, bonded_atoms, find_side_chains
from rotamer_plugin.chemistry import RESIDUE_TYPES, STANDARD_NAME
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.geometry import dihedrals
from rotamer_plugin.library.kinds import TYPES
from rotamer_plugin.units import nanometres

CHI_PATHS = {
    kind.name: ["N", "CA", "CB", *(atoms[3] for atoms in kind.chi_atoms)] if kind.n_chi else []
    for kind in RESIDUE_TYPES
}
CHI_PATHS["PRO"] = CHI_PATHS["PRO"][:4]  # The ring leaves chi2 no freedom of its own.
# All that `find_side_chains` can tell without positions.
VARIANTS = sorted({*TYPES, "CYD", "CYH", "HID", "HIE", "TPR"} - {"CYS", "HIS", "PRO"})

Selection = Iterable[app.Residue | int] | None


class Skipped(NamedTuple):
    residue: app.Residue
    reason: str


class Frame(NamedTuple):
    """xyz : (atoms, 3) and box : (3, 3) or None, in nm."""

    xyz: NDArray[np.float64]
    box: NDArray[np.float64] | None

    def torsions(self, atoms: NDArray[np.int64]) -> NDArray[np.float64]:
        """Return the dihedrals of (..., 4) atoms in radians, NaN where the atoms are -1."""
        bonds = np.diff(self.xyz[atoms], axis=-2)
        if self.box is not None:
            for axis in (2, 1, 0):
                bonds -= np.round(bonds[..., axis, None] / self.box[axis, axis]) * self.box[axis]
        first, middle, last = np.moveaxis(bonds, -2, 0)
        angles = dihedrals(-first, np.zeros_like(first), middle, middle + last)
        return np.where(atoms[..., 0] < 0, np.nan, angles)


def read_frame(source: Any, system: openmm.System, periodic: bool) -> Frame:
    """Take positions from a Context, a State, a Quantity, or plain nm."""
    if isinstance(source, openmm.Context):
        source = source.getState(positions=True)
    if isinstance(source, openmm.State):
        source, vectors = source.getPositions(asNumpy=True), source.getPeriodicBoxVectors()
    else:
        vectors = system.getDefaultPeriodicBoxVectors()
    xyz, count = nanometres(source), system.getNumParticles()
    if xyz.shape != (count, 3) or not np.isfinite(xyz).all():
        raise RotamerError(f"The system has {count} particles. Give a finite position for each.")
    return Frame(xyz, nanometres(vectors) if periodic else None)


def torsion_atoms(side_chains: Sequence[SideChain]) -> NDArray[np.int64]:
    """Return (n, 6, 4) atoms of phi, psi and chi1 to chi4, -1 where there is no such torsion."""
    atoms = np.full((len(side_chains), 6, 4), -1)
    for row, side_chain in zip(atoms, side_chains, strict=True):
        for column, torsion in enumerate(side_chain.torsions):
            row[column] = torsion or -1
    return atoms


def library_name(variant: str) -> str:
    """Crystal structures do not tell the tautomers of His apart."""
    return "HIS" if variant in ("HID", "HIE") else variant


def label(residue: app.Residue) -> str:
    return f"{residue.chain.id.strip()}:{residue.name}{residue.id}{residue.insertionCode.strip()}"


def residue_index(topology: app.Topology, residue: app.Residue | int) -> int:
    count = topology.getNumResidues()
    if isinstance(residue, app.Residue):
        if residue.chain.topology is not topology:
            raise RotamerError(f"{label(residue)} is of another Topology. Take it from this one.")
        return residue.index
    if (
        not isinstance(residue, int | np.integer)
        or isinstance(residue, bool)
        or not 0 <= residue < count
    ):
        raise RotamerError(f"{residue!r} is no residue. Give a Residue, or an index below {count}.")
    return int(residue)


def select_side_chains(
    topology: app.Topology, residues: Selection = None, frame: Frame | None = None
) -> tuple[list[SideChain], list[Skipped]]:
    """Return the selected side chains, and the selected amino acids that are left out."""
    found, others = find_side_chains(topology, CHI_PATHS, STANDARD_NAME)
    skipped = [Skipped(*pair) for pair in others]
    if found and not topology.getNumBonds():
        raise RotamerError("The Topology has no bonds. Call its createStandardBonds() first.")
    if residues is not None:
        chosen = {residue_index(topology, residue) for residue in residues}
        found = [side_chain for side_chain in found if side_chain.residue.index in chosen]
        skipped = [entry for entry in skipped if entry.residue.index in chosen]
    if frame is not None and found:
        found, mirrored = _check_geometry(topology, found, frame)
        skipped += [Skipped(residue, "a D-amino acid") for residue in mirrored]
    return found, sorted(skipped, key=lambda entry: entry.residue.index)


def _check_geometry(
    topology: app.Topology, side_chains: list[SideChain], frame: Frame
) -> tuple[list[SideChain], list[app.Residue]]:
    """Find what names do not tell: cis prolines, and D-residues under the names of L-residues."""
    bonded, atoms = bonded_atoms(topology), list(topology.atoms())
    centres, peptides = [], []
    for side_chain in side_chains:
        phi, _, (n, ca, cb, _), *_ = side_chain.torsions  # type: ignore[misc]
        c = next(atom.index for atom in side_chain.residue.atoms() if atom.name == "C")
        centres.append((n, c, ca, cb))
        alpha = [a for a in bonded[phi[0]] if atoms[a].element is app.element.carbon] if phi else []
        peptides.append((alpha[0], *phi[:3]) if phi and alpha else (-1,) * 4)
    is_mirrored = frame.torsions(np.array(centres)) < 0
    is_cis = np.abs(frame.torsions(np.array(peptides))) < np.pi / 2
    kept = [
        side_chain._replace(variant="CPR") if cis and side_chain.name == "PRO" else side_chain
        for side_chain, cis, mirrored in zip(side_chains, is_cis, is_mirrored, strict=True)
        if not mirrored
    ]
    return kept, [side_chains[index].residue for index in np.flatnonzero(is_mirrored)]
