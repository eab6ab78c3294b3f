"""`compare`: how close a model's side chains are to those of a native structure."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.chemistry import (
    ATOM_COUNT,
    CA,
    CB,
    CHI_COUNT,
    CHI_PERIOD,
    GLY,
    RESIDUE_TYPES,
    TYPE_INDEX,
    C,
    N,
    O,
)
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.geometry import measure_chi, wrap
from rotamer_plugin.progress import progress
from rotamer_plugin.structure import Model, Source, read_structure
from rotamer_plugin.structure.clashes import find_clashes
from rotamer_plugin.structure.file_pairs import pair_files
from rotamer_plugin.structure.names import TYPE_NAMES
from rotamer_plugin.structure.pairing import pair_by_label, pair_by_sequence

Row = dict[str, Any]
_TWINS = {
    "ARG": "NH1-NH2",
    "ASP": "OD1-OD2",
    "GLU": "OE1-OE2",
    "PHE": "CD1-CD2 CE1-CE2",
    "TYR": "CD1-CD2 CE1-CE2",
}
SWAPPED = np.tile(np.arange(14), (20, 1))  # Atom14 order with equivalent atoms exchanged.
for _name, _pairs in _TWINS.items():
    for _pair in _pairs.split():
        _slots = [*map(RESIDUE_TYPES[TYPE_INDEX[_name]].atoms.index, _pair.split("-"))]
        SWAPPED[TYPE_INDEX[_name], _slots] = _slots[::-1]


@dataclass(frozen=True, eq=False)
class Comparison:
    """The k native side chains that have a chi, all atoms and one conformer, against a model's.

    file, label : (k,) Where each is. types : (k,) Index into RESIDUE_TYPES.
    chi_error : (k, 4) Degrees. NaN where there is no such angle, 180 where the model lacks it.
    rmsd : (k,) Of the atoms past CB with N, CA and C superposed, in angstroms. NaN if lacking.
    relative_b : (k,) Side-chain B over its structure's median.
    clashes, inverted, size : The model's overlaps, wrong-handed centres and amino acids.
    """

    file: NDArray[np.str_]
    label: NDArray[np.str_]
    types: NDArray[np.int64]
    chi_error: NDArray[np.float64]
    rmsd: NDArray[np.float64]
    relative_b: NDArray[np.float64]
    clashes: int
    inverted: int
    size: int

    @property
    def ordered(self) -> NDArray[np.bool_]:
        """(k,) All but the quarter of each residue type with the highest relative B."""
        cut = np.zeros(20)
        for kind in np.unique(self.types):
            cut[kind] = np.percentile(self.relative_b[self.types == kind], 75)
        return self.relative_b <= cut[self.types]

    def accuracy(self, rows: NDArray[np.bool_] | slice = slice(None)) -> Row:
        """Return percentages within 40 degrees in chi1 and chi1+2, and within 20 in every chi."""
        error, rmsd = self.chi_error[rows], self.rmsd[rows]

        def mean(values: Any, scale: float, digits: int) -> float | None:
            return round(scale * float(values.mean()), digits) if len(values) else None

        return {
            "n": len(error),
            "chi1": mean(error[:, 0] <= 40, 100, 2),
            "chi12": mean(error[~np.isnan(error[:, 1]), :2].max(axis=1) <= 40, 100, 2),
            "recovery": mean(~(error > 20).any(axis=1), 100, 2),
            "rmsd": mean(rmsd[~np.isnan(rmsd)], 1, 3),
        }

    def summary(self) -> Row:
        """`clashes` is per 1,000 residues."""
        ordered = self.ordered
        return {
            "ordered": self.accuracy(ordered),
            "all": self.accuracy(),
            "clashes": round(1000 * self.clashes / max(self.size, 1), 2),
            "inverted": self.inverted,
            "missing": int(np.isnan(self.rmsd).sum()),
            "by_type": {
                str(TYPE_NAMES[kind]): self.accuracy(ordered & (self.types == kind))
                for kind in np.unique(self.types)
            },
        }

    def residues(self) -> list[Row]:
        columns = self.file, self.label, self.chi_error.round(1), self.rmsd.round(3), self.ordered
        return [
            {"file": file, "residue": label}
            | {f"chi{k + 1}_error": angle for k, angle in enumerate(error)}
            | {"rmsd": rmsd, "ordered": ordered}
            for file, label, error, rmsd, ordered in zip(
                *(c.tolist() for c in columns), strict=True
            )
        ]


def compare(native: Source, model: Source) -> Comparison:
    """Compare two structures, or two folders whose files pair up by name up to the first dot.

    Every model of `model` is compared with the first of `native`, or with its own if the two have
    equally many. A residue or file that the model lacks counts as wrong.
    """
    parts = []
    for native_source, model_source in progress(pair_files(native, model), "comparing"):
        natives = read_structure(native_source).models
        models = [None] if model_source is None else read_structure(model_source).models
        natives = natives if len(natives) == len(models) else natives[:1] * len(models)
        parts += [_compare_models(*pair) for pair in zip(natives, models, strict=True)]
    columns = zip(*(vars(part).values() for part in parts), strict=True)
    pooled: list[Any] = [sum(c) if isinstance(c[0], int) else np.concatenate(c) for c in columns]
    result = Comparison(*pooled)
    if not len(result.types):
        raise RotamerError(
            f"{natives[0].name}: has no complete side chain to compare with. "
            "Give the native structure first."
        )
    return result


def _standard_residues(model: Model) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return rows, types and (n, 14, 3) atoms. Unlike a scene, these include inverted residues."""
    residues = model.residues
    rows = np.flatnonzero(model.is_amino_acid & (residues.kind >= 0))
    index = residues.atom_index[rows]
    return rows, residues.kind[rows], np.where(index[:, :, None] < 0, np.nan, model.xyz[index])


def _compare_models(native: Model, model: Model | None) -> Comparison:
    atoms, residues = native.atoms, native.residues
    rows, types, xyz = _standard_residues(native)
    labels, index = atoms[residues.first[rows]], residues.atom_index[rows]
    b = native.mean_b(index[:, CB + 1 :])
    median_b = max(np.nanmedian(b), 1.0) if np.isfinite(b).any() else 1.0
    # Some programs write no occupancies at all, as zeros.
    partial = (atoms.occupancy <= 0.99) & atoms.occupancy.any() | (atoms.altloc != "")
    scored = ((index >= 0).sum(axis=1) == ATOM_COUNT[types]) & (CHI_COUNT[types] > 0)
    scored &= ~residues.any(partial & (atoms.element != 1))[rows]

    built, clashes, size = np.full_like(xyz, np.nan), 0, 0
    if model is not None:
        model_rows, model_types, model_xyz = _standard_residues(model)
        model_labels, size = model.atoms[model.residues.first[model_rows]], len(model_rows)
        partner = pair_by_label(labels, model_labels)
        if (partner >= 0).sum() < 0.5 * min(len(rows), size):  # Renumbered or renamed.
            partner = max(partner, pair_by_sequence(labels, model_labels), key=_paired)
        if len(rows) and not _paired(partner):
            raise RotamerError(
                f"{model.name}: shares no residue with {native.name}. Give the same protein."
            )
        built[partner >= 0] = model_xyz[partner[partner >= 0]]
        # Placeholders piled on one spot are not part of the scene, and would be slow to count.
        model_xyz[model.scene_index[model_rows] >= 0] = model.scene.xyz
        found = find_clashes(model_types, model_xyz, np.zeros((0, 3)), np.zeros(0, np.int64))
        clashes = int(((found.first % 14 > CB) | (found.second % 14 > CB)).sum())

    types, xyz, built = types[scored], xyz[scored], built[scored]
    lacking = np.delete(np.isnan(built[:, :, 0]) & ~np.isnan(xyz[:, :, 0]), O, axis=1).any(axis=1)
    native_chi = measure_chi(types, xyz)
    error = np.degrees(np.abs(wrap(native_chi - measure_chi(types, built), CHI_PERIOD[types])))
    error[lacking[:, None] & ~np.isnan(native_chi)] = 180.0
    return Comparison(
        file=np.full(len(types), (model or native).name),
        label=np.array([labels.residue_label(i) for i in np.flatnonzero(scored)], np.str_),
        types=types,
        chi_error=error,
        rmsd=np.where(lacking, np.nan, _side_chain_rmsd(types, xyz, built)),
        relative_b=b[scored] / median_b,
        clashes=clashes,
        inverted=_count_inverted(types[~lacking], xyz[~lacking], built[~lacking]),
        size=size,
    )


def _paired(partner: np.ndarray) -> int:
    return int((partner >= 0).sum())


def _in_backbone_frame(xyz: np.ndarray) -> NDArray[np.float64]:
    """Return (n, 14, 3) about CA, on axes that N and C define with equal weight."""
    local = xyz - xyz[:, CA, None]
    with np.errstate(invalid="ignore"):
        bonds = local[:, [N, C]] / np.linalg.norm(local[:, [N, C]], axis=2, keepdims=True)
        first, second = bonds[:, 0] + bonds[:, 1], bonds[:, 0] - bonds[:, 1]
        axes = np.stack([first, second, np.cross(first, second)], axis=2)
        return local @ (axes / np.linalg.norm(axes, axis=1, keepdims=True))


def _side_chain_rmsd(types: np.ndarray, native: np.ndarray, model: np.ndarray) -> np.ndarray:
    native, model = _in_backbone_frame(native), _in_backbone_frame(model)
    swapped = np.take_along_axis(model, SWAPPED[types][:, :, None], axis=1)
    squares = [np.nansum((native - m)[:, CB + 1 :] ** 2, axis=(1, 2)) for m in (model, swapped)]
    return np.sqrt(np.minimum(*squares) / (ATOM_COUNT[types] - CB - 1))


def _count_inverted(types: np.ndarray, native: np.ndarray, model: np.ndarray) -> int:
    """Count the CA centres, and the CB centres of Ile and Thr, that only the model has inverted."""
    branched = np.isin(types, [TYPE_INDEX["ILE"], TYPE_INDEX["THR"]])
    count = 0
    for rows, centre, around in ((types != GLY, CA, [N, C, CB]), (branched, CB, [CA, 5, 6])):
        hands = [
            np.linalg.det(xyz[rows][:, around] - xyz[rows, centre, None]) for xyz in (native, model)
        ]
        count += int(((hands[0] > 0) & (hands[1] < 0)).sum())
    return count
