"""From our atoms back to an OpenMM Topology, with the bonds of those that were added."""

import numpy as np
from numpy.typing import NDArray
from openmm import app

from rotamer_plugin.chemistry import SG, STRETCHED_DISULFIDE, C, O
from rotamer_plugin.collector import collector_paused
from rotamer_plugin.structure import Model
from rotamer_plugin.structure.hydrogens import BONDED, find_parents


def open_ends(topology: app.Topology, model: Model) -> NDArray[np.bool_]:
    """Return (m,), marking each C that the topology and the coordinates bond to no other residue.

    A topology bonds across a gap in a chain, so only the true ends are marked.
    """
    last = np.zeros(len(model.atoms), bool)
    last[model.atom_index[np.isnan(model.scene.torsions[:, 1]), C]] = True
    linked = [
        a.index for bond in topology.bonds() if bond[0].residue is not bond[1].residue for a in bond
    ]
    return last & ~np.isin(model.atoms.row, linked)


@collector_paused()
def write_topology(original: app.Topology, model: Model) -> app.Topology:
    """Return the topology of a model that was read from `original`, and edited since."""
    atoms, old_atoms = model.atoms, list(original.atoms())
    members: dict[int, list[int]] = {}
    for index, row in enumerate(atoms.row.tolist()):
        members.setdefault(old_atoms[row].residue.index, []).append(index)
    rows, added, names, numbers = (
        column.tolist() for column in (atoms.row, atoms.added, atoms.name, atoms.element)
    )
    topology, made, kept = app.Topology(), [], {}
    topology.setPeriodicBoxVectors(original.getPeriodicBoxVectors())
    for old_chain in original.chains():
        chain = topology.addChain(old_chain.id)
        for old in (old for old in old_chain.residues() if old.index in members):
            name = str(atoms.residue_name[members[old.index][0]])
            residue = topology.addResidue(name, chain, old.id, old.insertionCode)
            for index in members[old.index]:
                source = old_atoms[rows[index]]
                if added[index]:
                    element, charge = app.Element.getByAtomicNumber(numbers[index]), None
                else:
                    element, charge, kept[source.index] = source.element, source.formalCharge, index
                made.append(topology.addAtom(names[index], element, residue, formalCharge=charge))
    old_bonds = [b for b in original.bonds() if b[0].index in kept and b[1].index in kept]
    carried = np.array([[kept[a.index], kept[b.index]] for a, b in old_bonds], np.int64)
    pairs = np.sort(np.concatenate([carried.reshape(-1, 2), _bonds_of(model)]))
    once = np.unique(pairs @ [len(atoms), 1], return_index=True)[1]
    kinds = [(bond.type, bond.order) for bond in old_bonds]
    for k, one, other in zip(once.tolist(), *pairs[once].T.tolist(), strict=True):
        topology.addBond(made[one], made[other], *(kinds[k] if k < len(kinds) else ()))
    return topology


def _bonds_of(model: Model) -> NDArray[np.int64]:
    """Return (b, 2), the bonds within standard residues, and the disulfides of those built."""
    atoms, scene, index = model.atoms, model.scene, model.atom_index
    partners = BONDED[scene.types]
    residue, slot, arm = np.nonzero((partners >= 0) & (partners < 14))  # 14 is the previous C.
    heavy = np.stack([index[residue, slot], index[residue, partners[residue, slot, arm]]], axis=1)
    light = np.stack(find_parents(model), axis=1)
    oxygens = np.flatnonzero(atoms.added & (atoms.name == "OXT"))
    ends = np.stack([oxygens, model.residues.atom_index[model.residues.of_atom[oxygens], C]], 1)
    one = np.flatnonzero(scene.disulfide >= 0)
    other = scene.disulfide[one]
    closed = np.linalg.norm(scene.xyz[one, SG] - scene.xyz[other, SG], axis=1) < STRETCHED_DISULFIDE
    bridges = np.stack([index[one, SG], index[other, SG]], axis=1)[closed]
    pairs = np.concatenate(
        [heavy, index[:, [C, O]], light[atoms.added[light[:, 0]]], ends, bridges]
    )
    return pairs[(pairs >= 0).all(axis=1)]
