"""Between our documents and the objects of gemmi and OpenMM, and so between the two formats."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import gemmi
import numpy as np

from rotamer_plugin.collector import collector_paused
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.structure.atoms import Atoms
from rotamer_plugin.structure.mmcif import CifDocument, format_cif
from rotamer_plugin.structure.names import OTHER, WATER, residue_kinds
from rotamer_plugin.structure.openmm_objects import openmm_coordinates, read_topology
from rotamer_plugin.structure.pdb import PdbDocument
from rotamer_plugin.structure.pdb_fields import read_decimals, read_text, to_grid
from rotamer_plugin.structure.residues import group_residues

_LAST_HYBRID_36 = 1_223_055  # ZZZZ
_ELEMENTS = [gemmi.Element(number) for number in range(119)]
Document = PdbDocument | CifDocument


@contextmanager
def _converting(name: str) -> Iterator[None]:
    """Report whatever gemmi cannot take, such as a broken header record or an odd name."""
    try:
        yield
    except RotamerError:
        raise
    except (RuntimeError, ValueError, IndexError, TypeError) as error:
        raise RotamerError(
            f"{name}: cannot be converted ({str(error).partition(chr(10))[0]}). "
            "Mend its header and names, or write it in its own format."
        ) from error


@collector_paused()
def to_gemmi(document: Document, atoms: Atoms) -> gemmi.Structure:
    with _converting(document.name):
        if isinstance(document, CifDocument):
            return gemmi.make_structure_from_block(document.edit(atoms)[1])
        return _from_pdb(PdbDocument(document.render(atoms), document.name))


def _from_pdb(document: PdbDocument) -> gemmi.Structure:
    """Take the header from gemmi and the atoms from us: gemmi misreads simulation files."""
    atoms, lines = document.atoms, document.lines.copy()
    lines[document.atom_lines[atoms.model > 0]] = b""
    lines[document.attached_lines[0]] = b""
    lines[np.isin(document.kinds, [b"MODE", b"ENDM", b"END", b"END "])] = b""
    lines[document.atom_lines] = [line[:66] for line in lines[document.atom_lines]]
    structure = gemmi.read_pdb_string(b"\n".join(lines).decode("latin-1"))
    del structure[:]

    attached, owner = document.attached_lines
    is_ellipsoid = document.kinds[attached] == b"ANIS"
    grid = to_grid(document.lines[attached[is_ellipsoid]])
    tensors = np.stack([read_decimals(grid, at, at + 7) for at in range(28, 70, 7)], axis=1) / 1e4
    ellipsoids = dict(zip(owner[is_ellipsoid].tolist(), tensors.tolist(), strict=True))
    symbols, charges = (read_text(document.grid, at, at + 2).tolist() for at in (76, 78))
    for row, atom in _add_models(structure, atoms):
        if row in ellipsoids:
            atom.aniso = gemmi.SMat33f(*ellipsoids[row])
        if symbols[row] == "D":
            atom.element = gemmi.Element("D")
        if charges[row][1:] in ("+", "-") and charges[row][0].isdecimal():
            atom.charge = int(charges[row][::-1])
    # Preparation programs rename residues, such as CYS to CYX, and leave the header as it was.
    names = {
        atoms.address(row): atoms.residue_name[row] for row in np.flatnonzero(atoms.name == "CA")
    }
    for end in (end for bond in structure.connections for end in (bond.partner1, bond.partner2)):
        address = end.chain_name, end.res_id.seqid.num or 0, end.res_id.seqid.icode.strip()
        end.res_id.name = names.get(address, end.res_id.name)
    structure.setup_entities()
    structure.assign_label_seq_id()
    for number, entity in enumerate(structure.entities, 1):
        entity.name = str(number)
    return structure


def _add_models(structure: gemmi.Structure, atoms: Atoms) -> list[tuple[int, gemmi.Atom]]:
    """Fill a structure, and return each of its atoms with the index that it has in `atoms`."""
    order: list[int] = []
    for index in range(atoms.model[-1] + 1):
        rows = np.arange(*np.searchsorted(atoms.model, [index, index + 1]))
        own = atoms[rows]
        chains = own.chain_or_segment.tolist()  # mmCIF has no other place for a segment.
        residues = group_residues(own)
        is_water = (residue_kinds(own.residue_name) == WATER).tolist()
        keys = list(zip(residues.of_atom.tolist(), own.residue_name.tolist(), strict=True))
        columns = own.name, own.altloc, own.element, own.xyz, own.occupancy, own.b_factor
        names, altlocs, elements, xyz, occupancies, b_factors = (c.tolist() for c in columns)
        model, previous, atom = structure.add_model(gemmi.Model(index + 1)), None, gemmi.Atom()
        by_residue = np.argsort(residues.of_atom, kind="stable")
        for row in by_residue.tolist():
            if keys[row] != previous:
                if not len(model) or model[-1].name != chains[row]:
                    model.add_chain(gemmi.Chain(chains[row]))
                residue = model[-1].add_residue(_make_residue(own, row, is_water[row]))
                previous = keys[row]
            atom.name, atom.altloc = names[row], altlocs[row] or "\0"
            atom.element, atom.pos = _ELEMENTS[elements[row]], gemmi.Position(*xyz[row])
            atom.occ, atom.b_iso = occupancies[row], b_factors[row]
            residue.add_atom(atom)  # It takes a copy.
        order += rows[by_residue].tolist()
    made = (atom for model in structure for chain in model for res in chain for atom in res)
    return list(zip(order, made, strict=True))


def _make_residue(atoms: Atoms, row: int, is_water: bool) -> gemmi.Residue:
    residue = gemmi.Residue()
    residue.name, residue.segment = atoms.residue_name[row], atoms.segment[row]
    residue.seqid = gemmi.SeqId(int(atoms.number[row]), atoms.icode[row] or " ")
    residue.het_flag = "H" if atoms.hetero[row] else "A"
    if is_water:
        residue.entity_type = gemmi.EntityType.Water
    return residue


def change_format(document: Document, atoms: Atoms) -> bytes:
    """Return PDB text as mmCIF, or mmCIF as PDB."""
    if isinstance(document, PdbDocument):
        with _converting(document.name):
            text = _as_cif(to_gemmi(document, atoms))
            gemmi.cif.read_string(text)  # gemmi does not quote every name that needs it.
            return text
    limits = [("chain id", atoms.chain, 1), ("residue name", atoms.residue_name, 3)]
    limits += [("atom name", atoms.name, 4), ("conformer id", atoms.altloc, 1)]
    misfits = [
        f"{what} {texts[long.argmax()]}"
        for what, texts, width in limits
        if (long := np.strings.str_len(texts) > width).any()
    ]
    numbers = atoms.number[(atoms.number < -999) | (atoms.number > _LAST_HYBRID_36)]
    misfits += [f"residue number {number}" for number in numbers[:1]]
    misfits += [f"coordinate {x:.3f}" for x in atoms.xyz[np.abs(atoms.xyz - 4500) > 5499.999][:1]]
    if misfits:
        raise RotamerError(
            f"{document.name}: {misfits[0]} does not fit the PDB format. Write mmCIF (.cif)."
        )
    with _converting(document.name):
        structure = to_gemmi(document, atoms)
        structure.setup_entities()
        return structure.make_pdb_string().encode()


def _as_cif(structure: gemmi.Structure) -> bytes:
    structure.name = re.sub(r"\W", "", dict(structure.info).get("_entry.id", "")) or "model"
    groups = gemmi.MmcifOutputGroups(True)
    groups.auth_all = True
    return format_cif(structure.make_mmcif_document(groups))


@collector_paused()
def from_gemmi(source: gemmi.Structure, name: str) -> tuple[CifDocument, Atoms]:
    """Return a document, and its atoms at the object's full precision."""
    with _converting(name):
        structure = source.clone()
        structure.setup_entities()
        structure.assign_label_seq_id()
        document = CifDocument(_as_cif(structure), name)
    xyz = [site.atom.pos.tolist() for model in structure for site in model.all()]
    return document, replace(document.atoms, xyz=np.array(xyz))


@collector_paused()
def from_openmm(source: Any, name: str) -> tuple[CifDocument, Atoms]:
    """Convert an object with `topology` and `positions`. Atoms keep the topology's order."""
    xyz, cell = openmm_coordinates(source, name)
    atoms, structure = read_topology(source.topology, xyz, virtual_site=0), gemmi.Structure()
    atoms = replace(atoms, hetero=residue_kinds(atoms.residue_name) <= OTHER)
    symbols = [getattr(atom.element, "symbol", "") for atom in source.topology.atoms()]
    for row, atom in _add_models(structure, atoms) if len(atoms) else ():
        if symbols[row] == "D":
            atom.element = gemmi.Element("D")
    if cell is not None:
        structure.cell = gemmi.UnitCell(*cell)
    return from_gemmi(structure, name)
