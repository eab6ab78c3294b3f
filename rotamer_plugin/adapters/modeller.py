"""`add_side_chains`: one call that completes and mutates a PDBFixer or Modeller in place."""

import copy
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from openmm import Vec3, unit

from rotamer_plugin.adapters.columns import in_memory, refuse
from rotamer_plugin.adapters.topology import open_ends, write_topology
from rotamer_plugin.chemistry import CB
from rotamer_plugin.collector import collector_paused
from rotamer_plugin.packing.pack import pack
from rotamer_plugin.packing.report import Report
from rotamer_plugin.structure import Structure
from rotamer_plugin.structure.atoms import Header, real_cell
from rotamer_plugin.structure.openmm_objects import openmm_coordinates, read_topology
from rotamer_plugin.structure.oxygens import add_oxygens

_PDBFIXER_MUTATION = re.compile(r"([A-Za-z]{3})-(-?\d+[A-Za-z]?)-([A-Za-z]{3})")


def add_side_chains(
    model: Any,
    mutations: str | Iterable[str] = (),
    chain_id: str | None = None,
    *,
    repack: bool = False,
    **options: Any,
) -> Report:
    """Mutate, and add the missing heavy atoms with their bonds. On an error nothing is changed.

    model : A PDBFixer or a Modeller. Its `topology` and `positions` are replaced.
    mutations : As PDBFixer writes them, "ALA-57-GLY", or as `pack` does. Neighbours are repacked.
    chain_id : The chain of the mutations that name none.
    repack : Also rebuild the side chains that are there.
    options : Keywords of `pack`, such as fix and energy.

    Amino acids get their side chains, O and OXT from us. A PDBFixer's own builder adds the rest:
    its `missingResidues`, missing N, CA or C, and the missing atoms of other residues.
    """
    refuse(options, "add_side_chains", "samples", "mutate", "only_missing", "symmetry")
    name = f"the {type(model).__name__}"
    texts = [mutations] if isinstance(mutations, str) else mutations
    mutate = [_as_ours(text, chain_id) for text in texts]
    work = copy.copy(model)
    structure = _read(work, name)
    structure.require_residues("packed")
    is_fixer = hasattr(model, "findMissingAtoms")
    if is_fixer:
        structure = _build_the_rest(work, structure)

    structure = add_oxygens(structure, open_ends(work.topology, structure.models[0]))
    if mutate and repack:
        structure = pack(structure, mutate=mutate, **options).structure
        mutate = []
    elif mutate and not structure.models[0].complete.all():
        structure = pack(structure, only_missing=True, **options).structure
    packed = pack(structure, mutate=mutate, only_missing=not (repack or mutate), **options)
    _write(work, packed.structure)
    model.topology, model.positions = work.topology, work.positions
    if is_fixer:  # What they held refers to the old topology.
        model.missingResidues, model.missingAtoms, model.missingTerminals = {}, {}, {}
    return packed.report


def _as_ours(text: str, chain_id: str | None) -> str:
    if parts := _PDBFIXER_MUTATION.fullmatch(text.strip()):
        text = "".join(parts.groups())
    has_chain = re.match(r"[^:]*:[A-Za-z]*-?\d", text.strip())
    return text if has_chain or not chain_id else f"{chain_id.strip()}:{text}"


def _read(model: Any, name: str) -> Structure:
    xyz, cell = openmm_coordinates(model, name)
    return in_memory(
        name, read_topology(model.topology, xyz), Header(cell=cell and real_cell(cell))
    )


@collector_paused()
def _write(model: Any, structure: Structure) -> None:
    model.topology = write_topology(model.topology, structure.models[0])
    points = [Vec3(*point) for point in (structure.atoms.xyz / 10).tolist()]
    model.positions = unit.Quantity(points, unit.nanometer)


def _build_the_rest(fixer: Any, structure: Structure) -> Structure:
    """Let PDBFixer add what is not ours to add, and take off the side chains that it made."""
    (model,) = structure.models
    atoms = list(fixer.topology.atoms())
    ours = {atoms[row].residue for row in model.labels.row.tolist()}
    fixer.missingResidues = getattr(fixer, "missingResidues", {})
    if not fixer.missingResidues and all(
        residue in ours or residue.name == "HOH" or residue.name not in fixer.templates
        for residue in fixer.topology.residues()
    ):
        return structure
    fixer.findMissingAtoms()
    fixer.missingAtoms = {r: lacks for r, lacks in fixer.missingAtoms.items() if r not in ours}
    fixer.missingTerminals = {
        r: ends for r, ends in fixer.missingTerminals.items() if r not in ours
    }
    if not (fixer.missingResidues or fixer.missingAtoms):
        return structure
    box = fixer.topology.getPeriodicBoxVectors()
    fixer._downloadCCDDefinition = lambda name: None  # It would ask the wwPDB about each ligand.
    fixer.addMissingAtoms(seed=1)
    fixer.topology.setPeriodicBoxVectors(box)  # It keeps only the lengths.
    given = set(map(tuple, model.atoms.xyz.round(6).tolist()))
    structure = _read(fixer, structure.name)
    residues = structure.models[0].residues
    new = np.array([tuple(point) not in given for point in structure.atoms.xyz.round(6).tolist()])
    return structure.without(new & (residues.slot >= CB) & (residues.kind[residues.of_atom] >= 0))
