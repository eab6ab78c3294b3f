"""Pairing the residues of two sequences."""

import re

import gemmi
import numpy as np
from numpy.typing import NDArray


def align(
    query: NDArray[np.str_], target: NDArray[np.str_], gap_before: NDArray[np.bool_] | None = None
) -> NDArray[np.int64]:
    """Return for each residue name of `query` its place in `target`, or -1.

    With `gap_before`, the query is the observed part of the target, and has gaps where marked.
    Without it, the two are homologues.
    """
    matches = np.full(len(query), -1)
    if not len(query) or not len(target):
        return matches
    if len(query) == len(target) and (query == target).all():
        return np.arange(len(query))
    scoring = gemmi.AlignmentScoring("b" if gap_before is None else "p")
    openings = []
    if gap_before is not None:
        inner = np.where(gap_before[1:], scoring.good_gapo, scoring.bad_gapo)
        openings = [0, *inner.tolist(), 0]
    result = gemmi.align_string_sequences(target.tolist(), query.tolist(), openings, scoring)
    in_query = in_target = 0
    for text, operation in re.findall(r"(\d+)([MID])", result.cigar_str()):
        count = int(text)
        if operation == "M":
            matches[in_query : in_query + count] = np.arange(in_target, in_target + count)
        in_query += count * (operation != "I")
        in_target += count * (operation != "D")
    return matches
