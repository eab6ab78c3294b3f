"""The atoms, positions and box of an OpenMM object, in angstroms."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.errors import RotamerError
from rotamer_plugin.structure.atoms import Atoms, make_atoms
from rotamer_plugin.units import nanometres


def openmm_coordinates(
    source: Any, name: str
) -> tuple[NDArray[np.float64], tuple[float, ...] | None]:
    """Return (m, 3) positions, and the box's three lengths and three angles, if it has one."""
    topology, xyz = source.topology, 10 * nanometres(source.positions).reshape(-1, 3)
    if len(xyz) != topology.getNumAtoms():
        raise RotamerError(f"{name}: has {topology.getNumAtoms()} atoms but {len(xyz)} positions.")
    if (box := topology.getPeriodicBoxVectors()) is None:
        return xyz, None
    edges = 10 * nanometres(box)
    lengths = np.linalg.norm(edges, axis=1)
    cosines = (edges @ edges.T / np.outer(lengths, lengths))[[1, 0, 0], [2, 2, 1]]
    return xyz, (*lengths.tolist(), *np.degrees(np.arccos(cosines)).tolist())


def read_topology(topology: Any, xyz: NDArray[np.float64], virtual_site: int = 1) -> Atoms:
    """Return the atoms at (m, 3) angstroms. Each one's `row` is its index in the topology.

    virtual_site : The element of a particle that has none. Hydrogen has no size either.
    """
    residues, atoms = list(topology.residues()), list(topology.atoms())
    of_atom = np.array([atom.residue.index for atom in atoms], np.int64)
    ids = [str(residue.id).strip() for residue in residues]
    by_residue = {
        "chain": [str(residue.chain.id).strip() for residue in residues],
        "number": [int(s) if s.removeprefix("-").isdecimal() else k + 1 for k, s in enumerate(ids)],
        "icode": [(residue.insertionCode or "").strip() for residue in residues],
        "residue_name": [residue.name for residue in residues],
    }
    return make_atoms(
        xyz,
        name=[atom.name for atom in atoms],
        element=[getattr(atom.element, "atomic_number", virtual_site) for atom in atoms],
        **{name: np.array(values)[of_atom] for name, values in by_residue.items()},
    )
