"""Reading and making structure files for tests, with no code of the package and without gemmi."""

import gzip
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

EXAMPLES = Path(__file__).resolve().parent.parent / "examples" / "structures"
UBIQUITIN, PROTEASE, INHIBITOR = (EXAMPLES / n for n in ("1ubi.pdb", "4e43.pdb.gz", "5pti.cif.gz"))
BACKBONE = ("N", "CA", "C", "O")
HEAVY_ATOMS = {
    "GLY": 4, "ALA": 5, "SER": 6, "CYS": 6, "VAL": 7, "THR": 7, "PRO": 7, "ILE": 8, "LEU": 8,
    "ASP": 8, "ASN": 8, "MET": 8, "GLU": 9, "GLN": 9, "LYS": 9, "HIS": 10, "PHE": 11, "ARG": 11,
    "TYR": 12, "TRP": 14,
}  # fmt: skip


class Site(NamedTuple):
    """`place` is chain (or segment), number and insertion code as written, such as B82A."""

    model: int
    place: str
    residue: str
    name: str
    altloc: str
    element: str
    occupancy: float
    b: float
    xyz: tuple

    @property
    def label(self):
        return self[:5]

    @property
    def is_hydrogen(self):
        return (self.element or self.name.lstrip("123")[0]) in ("H", "D")


def text_of(path):
    data = Path(path).read_bytes()
    return (gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data).decode()


def read_sites(path):
    text = text_of(path)
    return _cif_sites(text) if text.startswith("data_") else _pdb_sites(text)


def _pdb_sites(text):
    sites, model = [], 0
    for line in text.splitlines():
        model += line.startswith("ENDMDL")
        if line.startswith(("ATOM", "HETATM")):
            line = line.ljust(80)
            place = (line[21].strip() or line[72:76].strip()) + line[22:27].strip()
            names = (line[a:b].strip() for a, b in ((17, 21), (12, 16), (16, 17), (76, 78)))
            xyz = tuple(float(line[at : at + 8]) for at in (30, 38, 46))
            sites.append(Site(model, place, *names, float(line[54:60]), float(line[60:66]), xyz))
    return sites


def _cif_sites(text):
    tags, sites = re.findall(r"^_atom_site\.(\w+)", text, re.MULTILINE), []
    for line in re.findall(r"^(?:ATOM|HETATM) .*", text, re.MULTILINE):
        words = ("" if w in (".", "?", "''") else w.strip('"') for w in line.split())
        row = dict(zip(tags, words, strict=True))
        place = row["auth_asym_id"] + row["auth_seq_id"] + row["pdbx_PDB_ins_code"]
        names = [row[tag] for tag in ("label_comp_id", "label_atom_id", "label_alt_id")]
        numbers = float(row["occupancy"]), float(row["B_iso_or_equiv"])
        xyz = tuple(float(row[f"Cartn_{axis}"]) for axis in "xyz")
        model = int(row["pdbx_PDB_model_num"]) - 1
        sites.append(Site(model, place, *names, row["type_symbol"], *numbers, xyz))
    return sites


def by_residue(sites, model=0):
    """Map each place to {atom name: xyz}, with the first conformer of each atom."""
    residues = defaultdict(dict)
    for site in sites:
        if site.model == model and site.residue not in ("HOH", "SOL", "TIP3", "DOD"):
            residues[site.place].setdefault(site.name, np.array(site.xyz))
    return dict(residues)


def moved_places(before, after):
    """Return the residues that differ in any atom."""
    return {site.place for site in set(before) ^ set(after)}


def distance(a, b):
    return float(np.linalg.norm(np.subtract(a, b)))


def dihedral(a, b, c, d):
    axis = (c - b) / distance(c, b)
    start, end = (v - axis * (v @ axis) for v in (a - b, d - c))
    return np.degrees(np.arctan2(np.cross(axis, start) @ end, start @ end))


def is_left_handed(atoms):
    """Whether the CA centre is L."""
    return np.linalg.det([atoms[name] - atoms["CA"] for name in ("N", "C", "CB")]) > 0


def atom_lines(path=UBIQUITIN, first=1, last=9999):
    """Return the ATOM records of a range of residues."""
    lines = text_of(path).splitlines()
    return [x for x in lines if x.startswith("ATOM") and first <= int(x[22:26]) <= last]


def backbone_of(lines):
    return [x for x in lines if not x.startswith("ATOM") or x[12:16].strip() in BACKBONE]


def put(line, column, text):
    """Overwrite part of a record. Columns count from 0."""
    return line[:column].ljust(column) + text + line[column + len(text) :]


def position(line):
    return np.array([float(line[at : at + 8]) for at in (30, 38, 46)])


def moved(line, xyz):
    return put(line, 30, "{:8.3f}{:8.3f}{:8.3f}".format(*xyz))


def hetero_line(name, residue, number, xyz, element):
    line = f"HETATM 9000 {name:<4} {residue:>3} A{number:4}    {'':24}  1.00 20.00{element:>12}"
    return moved(line, xyz)


def save(path, lines):
    path.write_text("\n".join([*lines, "END\n"]))
    return path
