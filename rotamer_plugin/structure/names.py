"""What the names of residues and atoms mean, in the wwPDB's and the force fields' spellings."""

from functools import cache

import gemmi
import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.chemistry import GLY, RESIDUE_TYPES, STANDARD_NAME, TYPE_INDEX, O
from rotamer_plugin.structure.atoms import Lookup

OTHER, WATER = -1, -2  # Kinds of residue beside the 20 types.
NO_SLOT, TERMINAL = -1, -2  # Places of an atom beside the 14 slots.

_WATERS = (
    "HOH DOD WAT H2O D2O SOL TIP TIP2 TIP3 TIP4 TIP5 TP3 TP4 TP5 T3P T4P T5P SPC SPCE OPC SWM4"
)
_KINDS = TYPE_INDEX | {alias: TYPE_INDEX[name] for alias, name in STANDARD_NAME.items()}
# Amber marks the residues at the ends of a chain with a leading N or C.
_KINDS |= {end + name: kind for name, kind in _KINDS.items() if len(name) == 3 for end in "NC"}
residue_kinds = Lookup(_KINDS | dict.fromkeys(_WATERS.split(), WATER), OTHER)

_CARBONYL_OXYGENS = ["OT1", "O1", "OC1"]
_TERMINAL_ATOMS = ["OXT", "OT2", "O2", "OC2", "OT", "NT", "CAT", "CT", "CY", "CAY", "OY"]
_ATOM_NAMES = sorted(
    {name for kind in RESIDUE_TYPES for name in kind.atoms} | {*_CARBONYL_OXYGENS, *_TERMINAL_ATOMS}
)
_name_codes = Lookup({name: code for code, name in enumerate(_ATOM_NAMES)}, len(_ATOM_NAMES))
_SLOTS = np.full((20, len(_ATOM_NAMES) + 1), NO_SLOT)
_SLOTS[:, _name_codes(np.array(_CARBONYL_OXYGENS))] = O
_SLOTS[:, _name_codes(np.array(_TERMINAL_ATOMS))] = TERMINAL
_SLOTS[TYPE_INDEX["ILE"], _ATOM_NAMES.index("CD")] = RESIDUE_TYPES[TYPE_INDEX["ILE"]].atoms.index(
    "CD1"
)
ATOM_NAMES = np.array([[*kind.atoms, *[""] * (14 - len(kind.atoms))] for kind in RESIDUE_TYPES])
for _kind, _type in enumerate(RESIDUE_TYPES):
    _SLOTS[_kind, _name_codes(np.array(_type.atoms))] = range(len(_type.atoms))
TYPE_NAMES = np.array([kind.name for kind in RESIDUE_TYPES])

SYMBOLS = [gemmi.Element(number).name.upper() for number in range(119)]
IS_METAL = np.array([gemmi.Element(number).is_metal for number in range(119)])
_NUMBERS = {symbol: number for number, symbol in enumerate(SYMBOLS)} | {"D": 1}
_elements = Lookup(_NUMBERS | {symbol.title(): number for symbol, number in _NUMBERS.items()}, -1)
_CHARMM_IONS = {"SOD": "NA", "POT": "K", "CLA": "CL", "CAL": "CA", "CES": "CS", "LIT": "LI"}
# Two letters that in a ligand's atom name are far likelier this element than C, N, H and so on.
_LIKELY_ELEMENTS = {"AL", "BR", "CL", "CU", "FE", "MG", "MN", "MO", "NI", "SE", "ZN"}


def atom_slots(kinds: NDArray[np.int64], names: NDArray[np.str_]) -> NDArray[np.int64]:
    """Return each atom's place in atom14 order. Other residues have only the backbone's places."""
    slots = _SLOTS[np.where(kinds < 0, GLY, kinds), _name_codes(names)]
    return np.where(kinds == WATER, NO_SLOT, slots)


@cache
def one_letter(name: str) -> str:
    """Return a residue's letter. A modified residue has its parent's, and an unknown one has X."""
    kind = residue_kinds(np.array([name]))[0]
    if kind >= 0:
        return RESIDUE_TYPES[kind].letter
    known = gemmi.find_tabulated_residue(name)
    return known.one_letter_code.upper().replace(" ", "X") if known.is_amino_acid() else "X"


def find_elements(
    symbols: NDArray[np.str_],
    names: NDArray[np.str_],
    residue_names: NDArray[np.str_],
    flush_left: NDArray[np.bool_],
) -> NDArray[np.int64]:
    """Return atomic numbers, from the names wherever the file gives no valid symbol."""
    numbers = _elements(symbols)
    unknown = np.flatnonzero(numbers < 0)
    if len(unknown):
        initials = np.strings.lstrip(names[unknown], "0123456789").astype("U1")
        numbers[unknown] = np.maximum(_elements(initials), 0)
        unknown = unknown[residue_kinds(residue_names[unknown]) == OTHER]
        rows = list(zip(*(a[unknown].tolist() for a in (names, residue_names, flush_left))))  # noqa: B905
        guesses = {row: _guess_element(*row) for row in set(rows)}
        numbers[unknown] = [guesses[row] for row in rows]
    return numbers


def _guess_element(name: str, residue_name: str, flush_left: bool) -> int:
    letters, residue = (text.upper().strip("0123456789+-") for text in (name, residue_name))
    if letters == residue:  # An ion.
        symbol = _CHARMM_IONS.get(letters, letters)
        if symbol in _NUMBERS:
            return _NUMBERS[symbol]
    # The format starts a two-letter symbol in column 13, but simulation programs start all there.
    if letters[:2] in _LIKELY_ELEMENTS and (flush_left or len(letters) == 2):
        return _NUMBERS[letters[:2]]
    return _NUMBERS.get(letters[:1], 0)
