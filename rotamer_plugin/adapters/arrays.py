"""Packing plain arrays in AlphaFold's atom37 and atom14 layouts."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rotamer_plugin.adapters.columns import in_memory, refuse
from rotamer_plugin.chemistry import CB, O
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.geometry import wrap
from rotamer_plugin.packing.mutation import TYPE_OF_LETTER
from rotamer_plugin.packing.pack import pack
from rotamer_plugin.structure.atoms import make_atoms
from rotamer_plugin.structure.names import ATOM_NAMES, TYPE_NAMES
from rotamer_plugin.structure.oxygens import add_oxygens

ATOM37 = tuple(
    "N CA C CB O CG CG1 CG2 OG OG1 SG CD CD1 CD2 ND1 ND2 OD1 OD2 SD CE CE1 CE2 CE3 NE NE1 NE2 "  # noqa: SIM905
    "OE1 OE2 CH2 NH1 NH2 OH CZ CZ2 CZ3 NZ OXT".split()
)
UNKNOWN = 20
_RESIDUE_NAMES = np.append(TYPE_NAMES, "UNK")
# By layout, the name of the atom in each place of each type, or "".
_NAMES = {14: np.vstack([ATOM_NAMES, np.where(np.arange(14) <= CB, ATOM_NAMES[0], "")])}
_NAMES[37] = np.array([[a * (a in row or a == "OXT") for a in ATOM37] for row in _NAMES[14]])


class PackedArrays(NamedTuple):
    """positions : (..., n, 37 or 14, 3) Angstroms, with zeros where there is no atom.
    mask : (..., n, 37 or 14) Whether there is one.
    chi : (..., n, 4) Degrees, NaN where there is no such angle.
    confidence : (..., n) That every chi is within 20 degrees. NaN for a residue not packed.
    """

    positions: NDArray[np.floating]
    mask: NDArray[np.bool_]
    chi: NDArray[np.float64]
    confidence: NDArray[np.float64]


def pack_arrays(
    aatype: str | ArrayLike,
    positions: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    fixed: ArrayLike | None = None,
    **options: Any,
) -> PackedArrays:
    """Build side chains, and any missing O. The arguments are not changed.

    aatype : (..., n) Indices in AlphaFold's order, with 20 for unknown; or the letters, with X.
    positions : (..., n, 37 or 14, 3) Angstroms. Chains and gaps are found from distances.
    mask : (..., n, 37 or 14) The atoms that are present. By default, all but NaN and zero padding.
    fixed : (..., n) Residues that keep their side chains.
    options : Keywords of `pack`, such as only_missing and energy.

    An unknown residue, or one without N, CA or C, comes back as it was.
    """
    refuse(options, "pack_arrays", "samples", "mutate", "sequence", "fix", "symmetry")
    given = np.asarray(positions)
    xyz = given.astype(np.float64)
    if xyz.ndim < 3 or xyz.shape[-2:] not in ((37, 3), (14, 3)):
        raise RotamerError(f"positions has shape {xyz.shape}. Give (n, 37, 3) or (n, 14, 3).")
    shape = xyz.shape[:-2]
    types = _fitted("aatype", _read_types(aatype), shape)
    held = _fitted("fixed", np.zeros(shape) if fixed is None else fixed, shape) != 0
    present = _unpadded(xyz) if mask is None else _fitted("mask", mask, xyz.shape[:-1]) != 0
    present &= ~np.isnan(xyz).any(axis=-1) & (_NAMES[xyz.shape[-2]][types] != "")
    result = PackedArrays(
        np.zeros(xyz.shape, np.float32 if given.dtype == np.float32 else np.float64),
        np.zeros(present.shape, bool),
        np.full((*shape, 4), np.nan),
        np.full(shape, np.nan),
    )
    for index in np.ndindex(shape[:-1]):
        name = f"positions{list(index) or ''}"
        own = PackedArrays._make(array[index] for array in result)
        _pack_one(name, types[index], xyz[index], present[index], held[index], options, own)
    return result


def _read_types(aatype: str | ArrayLike) -> np.ndarray:
    if isinstance(aatype, str):
        letters = TYPE_OF_LETTER | {"X": UNKNOWN}
        for letter in sorted(set(aatype.upper()) - set(letters)):
            raise RotamerError(f"aatype has {letter!r}. Give one letter a residue, X if unknown.")
        return np.array([letters[letter] for letter in aatype.upper()], np.int64)
    types = np.asarray(aatype)
    if types.dtype.kind not in "iu" or ((types < 0) | (types > UNKNOWN)).any():
        raise RotamerError(
            "aatype must be integers from 0 to 20, in the order ARNDCQEGHILKMFPSTWYVX."
        )
    return types


def _fitted(name: str, values: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """Repeat one structure's values for all of a batch."""
    values = np.asarray(values)
    if not values.ndim or values.shape != shape[-values.ndim :]:
        raise RotamerError(f"{name} has shape {values.shape}, and the positions need {shape}.")
    return np.broadcast_to(values, shape)


def _unpadded(xyz: np.ndarray) -> NDArray[np.bool_]:
    """Zeros are padding, but a builder may well start one of N, CA and C at the origin."""
    present = (xyz != 0).any(axis=-1)
    present[..., :O] |= present[..., :O].sum(axis=-1, keepdims=True) == 2
    return present


def _pack_one(
    name: str,
    types: np.ndarray,
    xyz: np.ndarray,
    present: np.ndarray,
    held: np.ndarray,
    options: dict[str, Any],
    out: PackedArrays,
) -> None:
    layout = _NAMES[xyz.shape[1]]
    residue, place = np.nonzero(present)
    names = layout[types[residue], place]
    initials = names.astype("U1")
    atoms = make_atoms(
        xyz[present],
        chain=np.full(len(names), "A"),
        number=residue,
        residue_name=_RESIDUE_NAMES[types[residue]],
        name=names,
        element=np.select([initials == "N", initials == "O", initials == "S"], [7, 8, 16], 6),
    )
    structure = add_oxygens(in_memory(name, atoms))
    held = held & present.any(axis=1)
    edges = np.flatnonzero(np.diff(held, prepend=False, append=False)).reshape(-1, 2)
    fix = [f"A:{start}-{stop - 1}" for start, stop in edges]
    packed = pack(structure, fix=fix or None, **options)
    atoms, (report,) = packed.structure.atoms, packed.report.models
    place = (layout[types[atoms.number]] == atoms.name[:, None]).argmax(axis=1)
    out.positions[atoms.number, place], out.mask[atoms.number, place] = atoms.xyz, True
    rows, free = report.model.labels.number, report.plan.scene.free
    out.chi[rows] = np.degrees(wrap(report.solution.chi))
    out.confidence[rows[free]] = report.solution.confidence[free]
