"""Overlaps above 0.4 A per 1,000 residues, with hydrogens added: a stricter count than `compare`'s.

    python benchmarks/overlaps.py FOLDER...

Hydrogens ride on ideal geometry, with methyls staggered. Those whose place the heavy atoms do not
fix (OH, SH and His NH) are left out. A pair counts if its atoms are in different residues, one is
past CB or rides on such an atom, and they are neither a hydrogen bond nor a disulfide.
"""

import sys
from pathlib import Path

import gemmi
import numpy as np
from scipy.spatial import cKDTree

from rotamer_plugin.tables import format_rows

RADIUS = {"C": 1.7, "N": 1.55, "O": 1.4, "S": 1.8}
BASE = {"N", "CA", "C", "O", "OXT", "CB"}
RINGS = {"HIS", "PHE", "TRP", "TYR"}


def unit(vector):
    return vector / np.linalg.norm(vector)


def hydrogen_directions(residue, name, bonds, behind):
    """`bonds` are unit vectors to the bonded atoms. `behind` leads on from the first of them."""
    flat = (residue in RINGS and name not in BASE) or (name[0] == "N" and residue != "LYS")
    if name[0] in "OS" or name == "C" or (residue == "HIS" and name in ("ND1", "NE2")):
        return []
    away = -np.sum(bonds, axis=0)
    if len(bonds) == 3:
        return [unit(away)] if np.linalg.norm(away) > 0.5 and name[0] == "C" and not flat else []
    if len(bonds) == 2:
        if flat or name == "N":
            return [unit(away)]
        normal = unit(np.cross(*bonds))
        return [0.58 * unit(away) + side * 0.81 * normal for side in (1, -1)]
    if name == "N":
        return []
    inward = unit(behind - behind @ away * away)
    turns, lean = ((0, 180), 0.5) if flat else ((60, 180, 300), 1 / 3)
    rings = [np.cos(t) * inward + np.sin(t) * np.cross(away, inward) for t in np.radians(turns)]
    return [lean * away + (1 - lean**2) ** 0.5 * ring for ring in rings]


def count(path):
    """Return the number of overlaps and of residues in a file's first model."""
    structure = gemmi.read_structure(str(path))
    structure.remove_alternative_conformations()
    structure.remove_hydrogens()
    residues = [r for chain in structure[0] for r in chain if r.het_flag != "H" and len(r) > 3]
    heavy = [(i, r.name, a) for i, r in enumerate(residues) for a in r if a.name[0] in RADIUS]
    xyz = np.array([atom.pos.tolist() for *_, atom in heavy])
    bonded = [[] for _ in heavy]
    for a, b in sorted(cKDTree(xyz).query_pairs(2.3)):
        names = {heavy[a][2].name, heavy[b][2].name}
        linked = heavy[a][0] == heavy[b][0] or names == {"C", "N"}
        if names == {"SG"} or (linked and np.linalg.norm(xyz[a] - xyz[b]) < 1.95):
            bonded[a].append(b)
            bonded[b].append(a)
    atoms = []  # position, the heavy atom, radius, role
    for a, (_, residue, atom) in enumerate(heavy):
        accepts = atom.name[0] in "OS" or (residue == "HIS" and atom.name in ("ND1", "NE2"))
        atoms.append((xyz[a], a, RADIUS[atom.name[0]], "acceptor" if accepts else ""))
        second = [b for first in bonded[a][:1] for b in bonded[first] if b != a]
        if second:
            bonds = [unit(xyz[b] - xyz[a]) for b in bonded[a]]
            polar = atom.name[0] == "N"
            small = polar or (residue in RINGS and atom.name not in BASE)
            for way in hydrogen_directions(residue, atom.name, bonds, xyz[second[0]] - xyz[a]):
                place = xyz[a] + (1.0 if polar else 1.09) * way
                atoms.append((place, a, 1.0 if small else 1.17, "donor" if polar else ""))
    places, owner, radius, role = (np.array(column) for column in zip(*atoms, strict=True))
    p, q = cKDTree(places).query_pairs(3.2, output_type="ndarray").T
    overlap = radius[p] + radius[q] - np.linalg.norm(places[p] - places[q], axis=1)
    index = np.array([i for i, *_ in heavy])[owner]
    side = np.array([atom.name not in BASE for *_, atom in heavy])[owner]
    suspect = (overlap > 0.4) & (index[p] != index[q]) & (side[p] | side[q])
    found = 0
    for first, other, depth in zip(p[suspect], q[suspect], overlap[suspect], strict=True):
        a, b = owner[first], owner[other]
        near = {c for step in bonded[a] for c in (step, *bonded[step])} & {b, *bonded[b]}
        polar = "acceptor" in role[[first, other]] and all(
            heavy[c][2].name[0] != "C" for c in (a, b)
        )
        found += not near and depth > (0.8 if polar else 0.4)
    return found, len(residues)


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    rows = []
    for folder in map(Path, sys.argv[1:]):
        overlaps, size = np.sum([count(path) for path in sorted(folder.iterdir())], axis=0)
        rows.append({"folder": folder.name, "overlaps": round(1000 * overlaps / size, 1)})
    print(format_rows(rows), end="")
