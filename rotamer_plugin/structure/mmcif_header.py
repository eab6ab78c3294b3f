"""The tables of an mmCIF file other than its atoms: reading them, and keeping them true."""

import math
import re
import textwrap
from collections.abc import Iterator

from gemmi import cif

from rotamer_plugin.chemistry import RESIDUE_TYPES, TYPE_INDEX
from rotamer_plugin.structure.atoms import Address, Atoms, Header, Link, real_cell
from rotamer_plugin.structure.mutations import find_removed, find_renamed, is_broken
from rotamer_plugin.structure.pdb_fields import decode_number

_CELL = ("length_a", "length_b", "length_c", "angle_alpha", "angle_beta", "angle_gamma")
# A residue as the sequence tables name it: label_asym_id and label_seq_id.
Position = tuple[str, str]


def _first(block: cif.Block, *tags: str) -> str:
    values = (value for tag in tags for value in block.find_values(tag))
    return next((cif.as_string(value) for value in values if not cif.is_null(value)), "")


def _number(block: cif.Block, *tags: str) -> float | None:
    value = cif.as_number(_first(block, *tags))
    return value if math.isfinite(value) else None


def _bonds(block: cif.Block) -> Iterator[tuple[int, str, tuple[Link, Link]]]:
    """Yield the row, type and ends of each declared connection."""
    table = block.get_mmcif_category("_struct_conn.")

    def value(row: int, *tags: str) -> str:
        return next((table[tag][row] or "" for tag in tags if tag in table), "")

    def end(row: int, partner: str) -> Link:
        chain = value(row, f"{partner}_auth_asym_id", f"{partner}_label_asym_id")
        number = decode_number(
            value(row, f"{partner}_auth_seq_id", f"{partner}_label_seq_id")[:10], 0
        )
        address = chain, number, value(row, f"pdbx_{partner}_PDB_ins_code")
        return Link(address, value(row, f"{partner}_label_atom_id"))

    for row, kind in enumerate(table.get("conn_type_id", [])):
        yield row, (kind or "").lower(), (end(row, "ptnr1"), end(row, "ptnr2"))


def read_header(block: cif.Block) -> Header:
    return Header(
        resolution=_number(
            block,
            "_refine.ls_d_res_high",
            "_em_3d_reconstruction.resolution",
            "_reflns.d_resolution_high",
        ),
        r_factor=_number(block, "_refine.ls_R_factor_R_work", "_refine.ls_R_factor_obs"),
        cell=real_cell(_number(block, f"_cell.{tag}") or 0.0 for tag in _CELL),
        space_group=_first(block, "_symmetry.space_group_name_H-M", "_space_group.name_H-M_alt"),
        links=tuple(
            bond for _, kind, bond in _bonds(block) if kind.startswith(("disulf", "coval", "metal"))
        ),
    )


def follow_mutations(block: cif.Block, old: Atoms, new: Atoms) -> None:
    """Edit the other tables to agree with `_atom_site`, whose rows are already those of `new`."""
    renamed, removed = find_renamed(old, new), find_removed(old, new)
    broken = [row for row, _, bond in _bonds(block) if is_broken(bond, renamed, removed)]
    _remove_rows(block, "_struct_conn.", broken)
    if not renamed:
        return
    positions: dict[Position, str] = {}
    sites = block.find("_atom_site.", ["label_asym_id", "label_seq_id"])
    if sites:
        rows = (new.residue_name != old.residue_name[new.row]).nonzero()[0].tolist()
        positions = {(sites[row][0], sites[row][1]): str(new.residue_name[row]) for row in rows}
    _rename_in_sequences(block, positions)
    for category in block.get_mmcif_category_names():
        if category != "_atom_site.":
            _rename_in_table(block, category, renamed, positions)
    modified = block.find("_pdbx_struct_mod_residue.", ["label_asym_id", "label_seq_id"])
    gone = [index for index, row in enumerate(modified) if tuple(row) in positions]
    _remove_rows(block, "_pdbx_struct_mod_residue.", gone)
    components = block.find_mmcif_category("_chem_comp.")
    if len(block.find_values("_chem_comp.id")):
        for name in sorted(set(renamed.values()) - set(block.find_values("_chem_comp.id"))):
            kind = "'peptide linking'" if name == "GLY" else "'L-peptide linking'"
            known = {"_chem_comp.id": name, "_chem_comp.type": kind}
            components.ensure_loop()
            components.append_row([known.get(tag, "?") for tag in components.tags])


def _remove_rows(block: cif.Block, category: str, rows: list[int]) -> None:
    table = block.find_mmcif_category(category)
    if rows and len(rows) == len(table):
        table.erase()
    else:
        for row in reversed(rows):
            table.remove_row(row)


def _rename_in_table(
    block: cif.Block, category: str, renamed: dict[Address, str], positions: dict[Position, str]
) -> None:
    """Rename each `..._comp_id` whose sibling columns name a mutated residue."""
    table = block.find_mmcif_category(category)
    tags = [tag[len(category) :] for tag in table.tags]
    for index, tag in enumerate(tags):
        if not re.search(r"(label|auth)_comp_id", tag):
            continue
        for scheme in ("label", "auth"):
            siblings = [
                re.sub(r"(label|auth)_comp_id", f"{scheme}_{part}_id", tag)
                for part in ("asym", "seq")
            ]
            if set(siblings) <= set(tags):
                chain, number = map(tags.index, siblings)
                for row in table:
                    address = row.str(chain), decode_number(row.str(number)[:10], 0), ""
                    by_position = positions.get((row[chain], row[number]))
                    name = by_position if scheme == "label" else renamed.get(address)
                    row[index] = name or row[index]
                break


def _rename_in_sequences(block: cif.Block, positions: dict[Position, str]) -> None:
    sites = block.find("_atom_site.", ["label_asym_id", "label_entity_id", "?auth_asym_id"])
    if not sites or not len(block.find_values("_entity_poly_seq.mon_id")):
        return
    entity_of = {row[0]: row[1] for row in sites}
    strands = {row[0]: row.str(2) if row.has(2) else row[0] for row in sites}
    for entity in dict.fromkeys(entity_of[chain] for chain, _ in positions):
        # Chains of one entity have one sequence, so those that now differ get a new entity.
        variants: dict[frozenset[tuple[str, str]], list[str]] = {}
        for chain in (chain for chain, owner in entity_of.items() if owner == entity):
            own = frozenset((n, name) for (c, n), name in positions.items() if c == chain)
            variants.setdefault(own, []).append(chain)
        ordered = sorted(variants.items(), key=lambda variant: len(variant[0]))
        entities = [entity, *(_copy_entity(block, entity, chains) for _, chains in ordered[1:])]
        for owner, (edits, chains) in zip(entities, ordered, strict=True):
            _write_sequence(block, owner, dict(edits), [strands[chain] for chain in chains])
    scheme = ["asym_id", "seq_id", "mon_id", "?pdb_mon_id", "?auth_mon_id"]
    for row in block.find("_pdbx_poly_seq_scheme.", scheme):
        if name := positions.get((row[0], row[1])):
            for column in filter(row.has, (2, 3, 4)):
                row[column] = name


def _copy_entity(block: cif.Block, entity: str, chains: list[str]) -> str:
    taken = {*block.find_values("_entity.id"), *block.find_values("_entity_poly_seq.entity_id")}
    copy = next(str(number) for number in range(1, len(taken) + 2) if str(number) not in taken)
    for tag in ("_entity.id", "_entity_poly.entity_id", "_entity_poly_seq.entity_id"):
        table = block.find_mmcif_category(tag.split(".")[0] + ".")
        if tag in list(table.tags):
            table.ensure_loop()
            key = list(table.tags).index(tag)
            for values in [list(row) for row in table if row[key] == entity]:
                table.append_row([*values[:key], copy, *values[key + 1 :]])
    for category, tags in (
        ("_atom_site.", ["label_asym_id", "label_entity_id"]),
        ("_struct_asym.", ["id", "entity_id"]),
        ("_pdbx_poly_seq_scheme.", ["asym_id", "entity_id"]),
    ):
        for row in block.find(category, tags):
            if row[0] in chains:
                row[1] = copy
    return copy


def _write_sequence(
    block: cif.Block, entity: str, edits: dict[str, str], chains: list[str]
) -> None:
    for row in block.find("_entity_poly_seq.", ["entity_id", "num", "mon_id"]):
        if row[0] == entity and row[1] in edits:
            row[2] = edits[row[1]]
    for row in block.find("_entity.", ["id", "pdbx_number_of_molecules"]):
        if row[0] == entity:
            row[1] = str(len(chains))
    tags = ["?pdbx_seq_one_letter_code", "?pdbx_seq_one_letter_code_can", "?pdbx_strand_id"]
    for row in block.find("_entity_poly.", ["entity_id", *tags]):
        if row[0] != entity:
            continue
        for column in filter(row.has, (1, 2)):
            letters = re.findall(r"\(\w+\)|\w", row.str(column))
            for place in range(len(letters)):
                if name := edits.get(str(place + 1)):
                    letters[place] = RESIDUE_TYPES[TYPE_INDEX[name]].letter
            if letters:
                row[column] = cif.quote("\n".join(textwrap.wrap("".join(letters), 80)))
        if row.has(3):
            row[3] = cif.quote(",".join(chains))
