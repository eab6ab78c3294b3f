"""mmCIF text. Writing changes only the rows of atoms that changed, and keeps every other table."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from gemmi import cif
from numpy.typing import NDArray

from rotamer_plugin.errors import RotamerError
from rotamer_plugin.structure.atoms import Atoms
from rotamer_plugin.structure.mmcif_header import follow_mutations, read_header
from rotamer_plugin.structure.names import SYMBOLS, find_elements
from rotamer_plugin.structure.pdb_fields import UNREADABLE, decode_number

_LONGEST_NAME = 32
_AXES = ("cartn_x", "cartn_y", "cartn_z")


class CifDocument:
    """The text of an mmCIF file, with its atoms and header as read."""

    format = "cif"

    def __init__(self, text: bytes, name: str) -> None:
        self.name, self.text = name, b"\n".join([*text.splitlines(), b""])
        with self._checked():
            _, block = self.parse()
            self.atoms = self._read_atoms(block)
            self.header = read_header(block)

    @contextmanager
    def _checked(self) -> Iterator[None]:
        """gemmi finds some faults only when a table or a value is asked for."""
        try:
            yield
        except RotamerError:
            raise
        except MemoryError as error:
            raise RotamerError(
                f"{self.name}: is too large for the free memory. Split it."
            ) from error
        except UnicodeDecodeError as error:
            raise RotamerError(f"{self.name}: is not UTF-8 text. Save it as UTF-8.") from error
        except (ValueError, RuntimeError) as error:
            problem = re.sub(r"^(data|string):", "line ", str(error))
            raise RotamerError(
                f"{self.name}: is not valid mmCIF ({problem}). Mend it; the file may be truncated."
            ) from error

    def parse(self) -> tuple[cif.Document, cif.Block]:
        """Return a fresh document, and its block that holds the atoms."""
        document = cif.read_string(self.text)
        for block in document:
            if len(block.find_values("_atom_site.Cartn_x")):
                _check_categories(block)
                return document, block
        raise RotamerError(f"{self.name}: holds no atoms (_atom_site). Give a coordinate file.")

    def _texts(self, block: cif.Block, *tags: str) -> NDArray[np.str_]:
        """Return a column without quotes. Later tags fill in what earlier ones leave empty."""
        texts = np.full(len(block.find_values("_atom_site.Cartn_x")), "")
        for tag in tags:
            raw = list(block.find_values(f"_atom_site.{tag}"))
            if len(raw) == len(texts) and (texts == "").any():
                codes = {value: code for code, value in enumerate(set(raw))}
                if max(map(len, codes)) > _LONGEST_NAME:
                    raise RotamerError(f"{self.name}: _atom_site.{tag} has an overlong value.")
                values = np.array([cif.as_string(value).strip() for value in codes])
                column = values[np.fromiter(map(codes.__getitem__, raw), np.int64, len(raw))]
                texts = np.where(texts == "", column, texts)
        return texts

    def _numbers(self, block: cif.Block, tag: str, count: int, default: float) -> np.ndarray:
        column = block.find_values(f"_atom_site.{tag}")
        if len(column) != count:
            return np.full(count, default)
        values = np.fromiter(map(cif.as_number, column), np.float64, count)
        return np.where(np.isfinite(values), values, default)

    def _read_atoms(self, block: cif.Block) -> Atoms:
        name = self._texts(block, "auth_atom_id", "label_atom_id")
        residue_name = self._texts(block, "auth_comp_id", "label_comp_id")
        count = len(name)
        texts, inverse = np.unique(self._texts(block, "auth_seq_id", "label_seq_id"), False, True)
        # Some programs join the insertion code to the number.
        parts = [re.fullmatch(r"(-?[0-9]{0,9})([A-Za-z]?)", text) for text in texts.tolist()]
        numbers = [decode_number(part[1], 0) if part else UNREADABLE for part in parts]
        joined = np.array([part[2] if part else "" for part in parts])[inverse]
        icode = self._texts(block, "pdbx_PDB_ins_code")
        _, first, model = np.unique(self._texts(block, "pdbx_PDB_model_num"), True, True)
        symbols = self._texts(block, "type_symbol")
        has_chain = len(block.find_values("_atom_site.auth_asym_id"))
        atoms = Atoms(
            model=np.argsort(np.argsort(first))[model],
            chain=self._texts(block, "auth_asym_id" if has_chain else "label_asym_id"),
            segment=self._texts(block, "label_asym_id"),
            number=np.array(numbers)[inverse],
            icode=np.where(icode == "", joined, icode),
            residue_name=residue_name,
            hetero=self._texts(block, "group_PDB") == "HETATM",
            name=name,
            altloc=self._texts(block, "label_alt_id"),
            element=find_elements(symbols, name, residue_name, np.zeros(count, bool)),
            occupancy=self._numbers(block, "occupancy", count, 1.0),
            b_factor=self._numbers(block, "B_iso_or_equiv", count, 0.0),
            xyz=np.stack([self._numbers(block, axis, count, np.nan) for axis in _AXES], axis=1),
            row=np.arange(count),
            added=np.zeros(count, bool),
        )
        for bad, problem in (
            ((name == "") | (residue_name == ""), "has no atom or residue name"),
            (atoms.number == UNREADABLE, "has no valid residue number"),
        ):
            if bad.any():
                raise RotamerError(
                    f"{self.name}: row {bad.argmax() + 1} of _atom_site {problem}. Mend it."
                )
        return atoms

    def edit(self, atoms: Atoms) -> tuple[cif.Document, cif.Block]:
        """Return the document with `atoms` in place of its own, and its block that holds them."""
        document, block = self.parse()
        table = block.find_mmcif_category("_atom_site.")
        table.ensure_loop()
        old = self.atoms
        kept = np.flatnonzero(~atoms.added)
        # Atoms come sorted by model, which the rows of a file need not be.
        last_kept = kept[np.searchsorted(kept, np.arange(len(atoms)), "right") - 1]
        atoms = atoms[np.argsort(atoms.row[last_kept], kind="stable")]
        moved = atoms.moved_from(old)
        changed = {
            field: atoms.added * (field != "residue_name")
            | (getattr(atoms, field) != getattr(old, field)[atoms.row])
            for field in ("name", "residue_name", "hetero")
        }
        groups = np.where(atoms.hetero, "HETATM", "ATOM")
        edits = {
            **{axis: (moved, atoms.xyz[:, k]) for k, axis in enumerate(_AXES)},
            "group_pdb": (changed["hetero"], groups),
            "type_symbol": (atoms.added, np.array(SYMBOLS)[atoms.element]),
        }
        for prefix in ("auth", "label"):
            edits[f"{prefix}_atom_id"] = changed["name"], atoms.name
            edits[f"{prefix}_comp_id"] = changed["residue_name"], atoms.residue_name

        columns, new_ids = [], {}
        for index, tag in enumerate(tag.split(".", 1)[1].lower() for tag in table.tags):
            column = np.array(list(table.column(index)), object)[atoms.row]
            if tag in edits:
                rows, values = edits[tag]
                column[rows] = _format(values[rows])
            elif tag == "id":
                old_ids = column[~moved].tolist()
                if len(atoms) != len(old) or atoms.added.any():
                    column = np.arange(1, len(atoms) + 1).astype(str).astype(object)
                new_ids = dict(zip(old_ids, column[~moved].tolist(), strict=True))
            elif tag == "pdbx_formal_charge":
                column[atoms.added] = "?"
            elif tag.startswith("aniso_") or (tag.startswith("cartn_") and tag.endswith("_esd")):
                column[moved] = "?"
            columns.append(column.tolist())
        table.loop.set_all_values(columns)
        _keep_ellipsoids(block, new_ids)
        follow_mutations(block, old, atoms)
        return document, block

    def repeat(self, atoms: Atoms, count: int) -> "CifDocument":
        """Return a document that has the models of `atoms`, `count` times over."""
        once = CifDocument(self.render(atoms), self.name)
        document, block = once.parse()
        table = block.get_mmcif_category("_atom_site.", raw=True)
        table = {tag: column * count for tag, column in table.items()}
        models = np.arange(count)[:, None] * (atoms.model[-1] + 1) + once.atoms.model + 1
        table["pdbx_PDB_model_num"] = models.ravel().astype(str).tolist()
        table["id"] = [str(serial + 1) for serial in range(models.size)]
        old_ids = block.find_values("_atom_site.id")
        _keep_ellipsoids(block, dict(zip(old_ids, table["id"], strict=False)))
        block.set_mmcif_category("_atom_site.", table, raw=True)
        return CifDocument(format_cif(document), self.name)

    def render(self, atoms: Atoms) -> bytes:
        with self._checked():
            return format_cif(self.edit(atoms)[0])


def _check_categories(block: cif.Block) -> None:
    """Each category must be one loop or only pairs: gemmi crashes on editing anything else."""
    places: dict[str, int] = {}
    for index, item in enumerate(block):
        pair: Any = item.pair or []
        tags = item.loop.tags if item.loop else pair[:1]
        categories = {tag.partition(".")[0].lower() for tag in tags if "." in tag}
        if categories and not all(tag.lower().startswith(min(categories) + ".") for tag in tags):
            raise ValueError(f"the loop of {tags[0]} mixes categories")
        place = index if item.loop else -1
        for category in categories:
            if places.setdefault(category, place) != place:
                raise ValueError(f"{category} is split in two")


def format_cif(document: cif.Document) -> bytes:
    """Lay a document out as the wwPDB does, which line-based readers rely on."""
    options = cif.WriteOptions()
    options.misuse_hash, options.align_pairs, options.align_loops = True, 33, 30
    return document.as_string(options).encode()


def _format(values: np.ndarray) -> list[str]:
    if values.dtype.kind == "f":
        return [f"{value:.3f}" for value in values.tolist()]
    return [cif.quote(value) if value else "." for value in values.tolist()]


def _keep_ellipsoids(block: cif.Block, new_ids: dict[str, str]) -> None:
    """Keep the anisotropic B-factors of the atoms that have not moved, under their new ids."""
    ids = [new_ids.get(old, "") for old in block.find_values("_atom_site_anisotrop.id")]
    if not ids:
        return
    table = block.find_mmcif_category("_atom_site_anisotrop.")
    table.ensure_loop()
    columns = [
        ids if tag.lower().endswith(".id") else list(table.column(index))
        for index, tag in enumerate(table.tags)
    ]
    table.loop.set_all_values(
        [[value for value, new in zip(column, ids, strict=True) if new] for column in columns]
    )
