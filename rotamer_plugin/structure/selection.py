"""The text by which users name residues: `A`, `A:42`, `A:82A-90`, `HEM`, `within 6 of A:301`."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.errors import RotamerError
from rotamer_plugin.neighbours import Grid
from rotamer_plugin.structure.atoms import Atoms
from rotamer_plugin.structure.model import Model
from rotamer_plugin.tables import printable

_WITHIN = re.compile(r"within\s+(\d*\.?\d+)\s*(?:a|\u00e5)?\s+of\s+(.+)", re.IGNORECASE)
_POSITION = r"(-?[0-9]{1,9})([A-Za-z]?)"
_RANGE = re.compile(rf"{_POSITION}(?:\s*[-\u2013]\s*{_POSITION})?")
_FARTHEST = 50.0  # angstroms
_FORMS = "Write A, A:42, A:82A, A:10-50, HEM or 'within 6 of A:42', joined by commas."


def split_terms(texts: str | Iterable[str]) -> list[str]:
    joined = texts if isinstance(texts, str) else ",".join(texts)
    return [term.strip() for term in re.split("[,;]", joined) if term.strip()]


def select_residues(model: Model, texts: str | Iterable[str]) -> NDArray[np.bool_]:
    """Return (r,), the residues that any term matches. Each term must match one."""
    selected, chain = np.zeros(len(model.residues), bool), ""
    for term in split_terms(texts) or [""]:
        # In `A:10,15-20` the chain carries over.
        matched = _match(model, chain + term if _RANGE.fullmatch(term) else term)
        if not matched.any():
            chains = ", ".join(dict.fromkeys(model.labels.chain.tolist())) or "without a name"
            raise RotamerError(
                f"{model.name}: the selection '{term}' matches nothing (chains: {chains}). {_FORMS}"
            )
        if not _RANGE.fullmatch(term):
            chain = term[: term.rfind(":") + 1] if not _WITHIN.fullmatch(term) else ""
        selected |= matched
    return selected


def in_chain(model: Model, chain: str) -> NDArray[np.bool_]:
    """Return (r,). Where a residue has no chain id, its segment stands in. Empty matches all."""
    return (model.atoms.chain_or_segment[model.residues.first] == chain) | (chain == "")


def _match(model: Model, term: str) -> NDArray[np.bool_]:
    atoms, residues = model.atoms, model.residues
    if within := _WITHIN.fullmatch(term):
        return _near(model, _match(model, within[2]), float(within[1]))
    chain, colon, rest = (part.strip() for part in term.rpartition(":"))
    matched = in_chain(model, chain)
    if not rest:
        return matched & bool(chain)
    span = _RANGE.fullmatch(rest)
    if not colon and not span and (whole := in_chain(model, rest)).any():
        return whole
    named = matched & (atoms.residue_name[residues.first] == rest.upper())
    if not span or named.any():  # Ligand codes such as 03P look like positions.
        return named
    number, icode = atoms.number[residues.first], np.strings.upper(atoms.icode[residues.first])
    start, start_code = int(span[1]), span[2].upper()
    if span[3] is None:
        return matched & (number == start) & (icode == start_code)
    stop, stop_code = int(span[3]), span[4].upper()
    matched &= (number > start) | (number == start) & (icode >= start_code)
    return matched & ((number < stop) | (number == stop) & ((icode <= stop_code) | (not stop_code)))


def _near(model: Model, centre: NDArray[np.bool_], distance: float) -> NDArray[np.bool_]:
    """Return the residues with a heavy atom within `distance` of a heavy atom of `centre`."""
    if distance > _FARTHEST:
        raise RotamerError(f"{model.name}: 'within' takes at most {_FARTHEST:.0f} angstroms.")
    heavy = np.flatnonzero(model.atoms.element != 1)
    inside = centre[model.residues.of_atom[heavy]]
    others, found = heavy[~inside], centre.copy()
    grid = Grid(model.xyz[heavy[inside]], max(distance, 0.1))
    for block in np.array_split(others, len(others) // 1000 + 1):  # Bounds the pairs in memory.
        near = grid.search(model.xyz[block])
        found[model.residues.of_atom[block[near.counts > 0]]] = True
    return found


def residue_labels(labels: Atoms) -> list[str]:
    """Name each residue `A:82B`. Where numbers repeat, the second of a name is `A:82B/2`."""
    seen, names = Counter[str](), []
    columns = labels.chain_or_segment.tolist(), labels.number.tolist(), labels.icode.tolist()
    for chain, number, icode in zip(*columns, strict=True):
        name = printable(f"{chain}:{number}{icode}").strip()
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name}/{seen[name]}")
    return names


def select_amino_acids(model: Model, texts: Sequence[str]) -> NDArray[np.bool_]:
    """Return (n,), the selected residues of the scene."""
    selected = select_residues(model, texts)
    if not (selected & model.is_amino_acid).any():
        raise RotamerError(
            f"{model.name}: the selection '{','.join(texts)}' matches no amino acid. "
            f"For its surroundings write 'within 6 of {texts[0]}'."
        )
    return selected[model.scene_residues]
