"""Which residue of one structure corresponds to which of another."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.structure.alignment import align
from rotamer_plugin.structure.atoms import Atoms
from rotamer_plugin.structure.names import TYPE_NAMES, residue_kinds

_LEAST_IDENTITY = 0.2  # Of the shorter chain. Unrelated chains align at less.
_LONGEST_CHAIN = 10_000  # The alignment is quadratic.


def split_chains(labels: Atoms) -> dict[str, NDArray[np.int64]]:
    """Return the rows of each chain, given one atom a residue."""
    ids = labels.chain_or_segment
    return {chain: np.flatnonzero(ids == chain) for chain in dict.fromkeys(ids.tolist())}


def pair_by_label(own: Atoms, other: Atoms) -> NDArray[np.int64]:
    """Return for each amino acid of `own` the one in `other` of its type, chain and number, or -1.

    Where labels repeat, they pair up in order.
    """

    def keys(labels: Atoms) -> Iterator[tuple]:
        kinds = residue_kinds(labels.residue_name)
        columns = labels.chain_or_segment, labels.number, labels.icode, kinds
        return zip(*(column.tolist() for column in columns), strict=True)

    places: dict[tuple, list[int]] = {}
    for index, key in enumerate(keys(other)):
        places.setdefault(key, []).append(index)
    return np.array([places[key].pop(0) if places.get(key) else -1 for key in keys(own)], np.int64)


def pair_by_sequence(own: Atoms, other: Atoms) -> NDArray[np.int64]:
    """Return for each amino acid of `own` the identical one aligned with it in `other`, or -1.

    Each chain takes the chain of `other` that shares most with it, or its namesake among equals.
    """
    own_names, other_names = (TYPE_NAMES[residue_kinds(a.residue_name)] for a in (own, other))
    partner, targets = np.full(len(own), -1), split_chains(other)
    alignments: dict[tuple[bytes, bytes], np.ndarray] = {}
    for chain, rows in split_chains(own).items():
        best = 0.0
        for other_chain, other_rows in targets.items():
            query, target = own_names[rows], other_names[other_rows]
            key = query.tobytes(), target.tobytes()
            if key[0] != key[1] and len(query) * len(target) > _LONGEST_CHAIN**2:
                continue
            if key not in alignments:
                alignments[key] = align(query, target)
            matches = alignments[key]
            shared = (matches >= 0) & (target[matches] == query)
            score = shared.sum() + 0.5 * (chain == other_chain)
            if score > best and shared.sum() >= _LEAST_IDENTITY * min(len(query), len(target)):
                best, partner[rows] = score, np.where(shared, other_rows[matches], -1)
    return partner
