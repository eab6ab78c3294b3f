"""`relax`: from a structure to the same structure relaxed, with its scores."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from openmm_forces.relaxation.landscape import Landscape
from openmm_forces.relaxation.molecule import Molecule, runnable
from openmm_forces.relaxation.protocols import run_protocol
from openmm_forces.relaxation.settings import RelaxSettings
from openmm_forces.relaxation.write_back import to_atoms
from rotamer_plugin.chemistry import CB
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.filenames import PathLike
from rotamer_plugin.geometry import superposed
from rotamer_plugin.packing.pack import pack
from rotamer_plugin.structure import Model, Source, Structure, read_structure
from rotamer_plugin.structure.atoms import Atoms, concatenate
from rotamer_plugin.structure.clashes import find_clashes

Row = dict[str, Any]
MAX_RESIDUES = 20_000  # In one model.
_TORN = 1.85, 2.4  # angstroms of a bond without sulfur, and with it


@dataclass(frozen=True, eq=False)
class Relaxed:
    """scores : For each model, the energy and its terms in kJ/mol, the side-chain clashes that
        are left, and the backbone's RMSD from the input in angstroms.
    warnings : What could not be mended.
    """

    structure: Structure
    scores: list[Row]
    warnings: list[str]

    def write(self, path: PathLike, format: str | None = None) -> None:
        """See `Structure.write`."""
        self.structure.write(path, format)


def relax(source: Source, *, decoy: int = 1, **settings: Any) -> Relaxed:
    """Relax the standard amino acids of every model. All else stays put, as an obstacle.

    source : As in `pack`. It is not changed. Side chains that it lacks are built first.
    decoy : Which of the seed's independent runs to make, from 1.
    settings : The fields of `RelaxSettings`, such as protocol, force_field and seed.
    """
    chosen = RelaxSettings(**settings)
    if decoy < 1:
        raise RotamerError(f"The decoy is {decoy}. Count them from 1.")
    structure = read_structure(source)
    if chosen.frame is not None:  # Standard input can be read only once.
        chosen = replace(chosen, frame=read_structure(chosen.frame))
    structure = _completed(structure, chosen)
    pieces, scores, warnings = [], [], []
    for number, model in enumerate(structure.models, 1):
        if not runnable(model).any():
            pieces.append(model.atoms)
            warnings.append(f"{model.name}: model {number} has no peptide, and is left as it was.")
            continue
        atoms, row, torn = _relax_model(model, chosen, decoy)
        pieces.append(atoms)
        scores.append({"model": number, **row})
        warnings += torn
    return Relaxed(Structure(structure.document, concatenate(pieces)), scores, warnings)


def _completed(structure: Structure, settings: RelaxSettings) -> Structure:
    structure.require_residues("relaxed")
    if not any(runnable(model).any() for model in structure.models):
        raise RotamerError(
            f"{structure.name}: no two standard amino acids are bonded. Give a peptide chain."
        )
    if (size := max(map(len, structure.scenes))) > MAX_RESIDUES:
        raise RotamerError(
            f"{structure.name}: has {size:,} residues, and the limit is {MAX_RESIDUES:,}. "
            "Relax it in parts."
        )
    if not all(model.complete.all() for model in structure.models):
        context = {"frame": settings.frame, "symmetry": settings.symmetry}
        structure = pack(
            structure, only_missing=True, **context, **vars(settings.packing())
        ).structure
    for model in structure.models:
        for residue in np.flatnonzero(~model.complete)[:1]:
            raise RotamerError(
                f"{model.name}: the side chain of {model.labels.residue_label(residue)} cannot be "
                "completed. Delete its atoms, and they will be built anew."
            )
    return structure


def _relax_model(model: Model, settings: RelaxSettings, decoy: int) -> tuple[Atoms, Row, list[str]]:
    molecule = Molecule(model, settings)
    landscape = Landscape(molecule, settings)
    xyz = run_protocol(landscape, decoy)
    scores = landscape.scores(xyz)

    def label(particle: int) -> str:
        return model.labels.residue_label(molecule.residue[particle])

    if not math.isfinite(scores["total"]):
        raise RotamerError(
            f"{model.name}: its energy is not finite. Remove the atoms that overlap."
        )
    for particle in landscape.guards.broken(xyz)[:1]:
        raise RotamerError(
            f"{model.name}: {label(particle)} is under such strain that it would be inverted, or "
            "its peptide flipped. Rebuild the backbone there, or remove what overlaps it."
        )
    bonds = molecule.bonds[~molecule.fixed[molecule.bonds].all(axis=1)]
    longest = np.take(_TORN, (molecule.element[bonds] == 16).any(axis=1))
    torn = bonds[np.linalg.norm(xyz[bonds[:, 0]] - xyz[bonds[:, 1]], axis=1) > longest, 0]
    names = list(dict.fromkeys(map(label, torn)))
    warnings = [
        f"{model.name}: bonds are still stretched in {len(names)} residues, from {name}. "
        "The chain may pass through itself there: rebuild it."
        for name in names[:1]
    ]

    scene = landscape.scene(xyz)
    clashes = find_clashes(scene.types, scene.xyz, np.zeros((0, 3)), np.zeros(0, np.int64))
    backbone = molecule.index[molecule.residues, :CB].ravel()
    start, end = molecule.xyz[backbone], xyz[backbone]
    rmsd = np.sqrt(3 * np.mean((superposed(end, end, start) - start) ** 2))
    row = {name: round(energy, 1) + 0.0 for name, energy in scores.items()}
    row |= {"clashes": len(clashes.first), "backbone_rmsd": round(float(rmsd), 3)}
    return to_atoms(molecule, xyz, settings.hydrogens), row, warnings
