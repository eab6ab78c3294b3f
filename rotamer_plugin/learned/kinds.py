"""How the learned energy tells atoms apart, and from which atoms a side chain looks around."""

import numpy as np

from rotamer_plugin.chemistry import CB, RESIDUE_TYPES

# Backbone atoms come in four runs: any residue's, then the own, previous and following one's.
_BACKBONE_KINDS = ("N", "CA", "C", "O", "CB", "H", "N of PRO")
RUN = len(_BACKBONE_KINDS)
AMIDE_H, _PROLINE_N = 5, 6
# Chemically alike atoms share a kind. The first one named gives the element.
_SIDE_CHAIN_KINDS = (
    "ARG:CG LYS:CG LYS:CD", "GLN:CG GLU:CG", "ARG:CD LYS:CE", "MET:CG ILE:CG1", "LEU:CG",
    "LEU:CD1 LEU:CD2 ILE:CD1", "VAL:CG1 VAL:CG2 ILE:CG2", "THR:CG2", "MET:CE", "PRO:CG", "PRO:CD",
    "PHE:CG TYR:CG TRP:CG TRP:CD2 TRP:CE2", "TYR:CZ", "HIS:CG", "HIS:CD2 HIS:CE1 TRP:CD1",
    "PHE:CD1 PHE:CD2 TYR:CD1 TYR:CD2 TRP:CE3", "TYR:CE1 TYR:CE2",
    "PHE:CE1 PHE:CE2 PHE:CZ TRP:CZ2 TRP:CZ3 TRP:CH2", "ASP:CG GLU:CD", "ASN:CG GLN:CD", "ARG:CZ",
    "ARG:NE", "ARG:NH1 ARG:NH2", "LYS:NZ", "ASN:ND2 GLN:NE2", "HIS:ND1", "HIS:NE2", "TRP:NE1",
    "ASP:OD1 ASP:OD2 GLU:OE1 GLU:OE2", "ASN:OD1 GLN:OE1", "SER:OG", "THR:OG1", "TYR:OH",
    "MET:SD", "CYS:SG",
)  # fmt: skip
SIDE_CHAIN_KINDS = slice(4 * RUN, 4 * RUN + len(_SIDE_CHAIN_KINDS))
# Each obstacle kind, with the element that it is most like. M is a metal.
_OBSTACLE_KINDS = {
    "carbon": "C", "end nitrogen": "N", "inner nitrogen": "N", "end oxygen": "O",
    "inner oxygen": "O", "phosphorus": "S", "other non-metal": "S", "hard metal": "M",
    "soft metal": "M",
}  # fmt: skip
KIND_ELEMENT = (
    *[name[0] for name in _BACKBONE_KINDS] * 4,
    *(names[4] for names in _SIDE_CHAIN_KINDS),
    *_OBSTACLE_KINDS.values(),
)
KIND_COUNT = len(KIND_ELEMENT)


def _obstacle_kind(element: int, inner: bool) -> int:
    if element in (7, 8):
        name = f"{'inner' if inner else 'end'} {'nitrogen' if element == 7 else 'oxygen'}"
    elif element in (0, 5, 6, 9):
        name = "carbon"
    elif element == 15:
        name = "phosphorus"
    elif element in (2, 10, 14, 16, 17, 18, 33, 34, 35, 36, 52, 53, 54):
        name = "other non-metal"
    elif element in (3, 4, 11, 12, 13, 19, 20, 37, 38, *range(55, 72)):
        name = "hard metal"
    else:
        name = "soft metal"
    return SIDE_CHAIN_KINDS.stop + list(_OBSTACLE_KINDS).index(name)


# (elements, 2) By atomic number, and by whether the atom has two or more bonds.
OBSTACLE_KIND = np.array(
    [[_obstacle_kind(z, inner) for inner in (False, True)] for z in range(128)]
)

_PROBES = {
    "ARG": "NE NH1 NH2", "ASN": "CG OD1 ND2", "ASP": "CG OD1 OD2", "CYS": "CB SG",
    "GLN": "CG OE1 NE2", "GLU": "CG OE1 OE2", "HIS": "ND1 CD2 NE2", "ILE": "CG1 CG2 CD1",
    "LEU": "CG CD1 CD2", "LYS": "CG CE NZ", "MET": "CG SD CE", "PHE": "CD1 CD2 CZ",
    "PRO": "CB CG CD", "SER": "CB OG", "THR": "OG1 CG2", "TRP": "NE1 CE3 CH2",
    "TYR": "CD1 CD2 OH", "VAL": "CG1 CG2",
}  # fmt: skip
PROBE_COUNT = 3

KIND = np.zeros((20, 14), np.int64)
PROBE = np.full((20, PROBE_COUNT), -1)
CHI_AXIS = np.zeros((20, 4, 2), np.int64)  # The bond that each chi turns.
TURNED_BY = np.zeros((20, 14), np.int64)  # How many of the chi move each atom.

for _t, _type in enumerate(RESIDUE_TYPES):
    _index = _type.atoms.index
    KIND[_t, : CB + 1] = _PROLINE_N if _type.name == "PRO" else 0, 1, 2, 3, 4
    for _a, _atom in enumerate(_type.side_chain, CB + 1):
        (_kind,) = [
            k for k, names in enumerate(_SIDE_CHAIN_KINDS, SIDE_CHAIN_KINDS.start)
            if f"{_type.name}:{_atom.name}" in names.split()
        ]  # fmt: skip
        KIND[_t, _a] = _kind
        TURNED_BY[_t, _a] = max(_atom.chi + 1, TURNED_BY[_t, _index(_atom.parent)])
    for _k, _name in enumerate(_PROBES.get(_type.name, "").split()):
        PROBE[_t, _k] = _index(_name)
    for _k, _names in enumerate(_type.chi_atoms):
        CHI_AXIS[_t, _k] = _index(_names[1]), _index(_names[2])
