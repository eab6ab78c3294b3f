"""Self and pair energies as sums of learned functions of distance, one per pair of atom kinds."""

import numpy as np

from rotamer_plugin.jit import kernel
from rotamer_plugin.learned.clouds import KIND_OF, NODE_OF, SOURCE_OF, STATIC
from rotamer_plugin.learned.convolution import seen_kind
from rotamer_plugin.learned.kinds import KIND_COUNT

CONTACT_CUTOFF = 5.0
CONTACT_KNOTS = 21  # Evenly spaced from 0 to the cutoff, where the functions are zero.


@kernel
def list_contacts(
    atoms: np.ndarray,
    atom_labels: np.ndarray,
    around: np.ndarray,
    states: np.ndarray,
    first: int,
    last: int,
    offsets: np.ndarray,
    index: np.ndarray,
    geometry: np.ndarray,
    labels: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int]:
    """Say where each contact of the nodes first:last is looked up, and which energy it adds to.

    atoms, atom_labels : The cloud of these nodes' candidates.
    around : (nodes, 3) Each node's own, previous and following residue.
    states : (nodes + 1,) Offsets of each node's candidates.
    offsets, index, geometry, labels : Near each atom, the static atoms and those of later nodes.

    Returns each contact's slot, knot and share of the next knot, then the edges (e, 2) and the
    number of slots. Slots are these nodes' self energies, then a block for each edge.
    """
    slot, knot = np.empty(len(index), np.uint32), np.empty(len(index), np.uint32)
    share = np.empty(len(index), np.float32)
    edges = np.empty((min(len(index), (last - first) * len(states)), 2), np.int64)
    # Per other node, and last for static atoms: a slot is base + state * width + its candidate.
    static = len(states) - 1
    met, base = np.full(len(states), -1), np.zeros(len(states), np.int64)
    width = np.ones(len(states), np.int64)
    slots, count = states[last] - states[first], 0
    for q in range(len(atoms)):
        i = atom_labels[q, NODE_OF]
        state = atom_labels[q, SOURCE_OF] - states[i]
        own, previous, following = around[i, 0], around[i, 1], around[i, 2]
        table = atom_labels[q, KIND_OF] * KIND_COUNT
        met[static], base[static] = i, states[i] - states[first]
        qx, qy, qz = atoms[q, 0], atoms[q, 1], atoms[q, 2]
        for signed in range(offsets[q], offsets[q + 1]):
            entry = np.uint64(signed)
            atom = np.uint32(index[entry])
            node = labels[atom, NODE_OF]
            j = np.uint64(min(node, static))
            if met[j] != i:
                met[j], base[j] = i, slots - states[node]
                width[j] = states[node + 1] - states[node]
                slots += (states[i + 1] - states[i]) * width[j]
                edges[count, 0], edges[count, 1] = i, node
                count += 1
            slot[entry] = base[j] + state * width[j] + labels[atom, SOURCE_OF] * (node != STATIC)
            x, y, z = geometry[atom, 0] - qx, geometry[atom, 1] - qy, geometry[atom, 2] - qz
            position = np.sqrt(x * x + y * y + z * z)
            position *= np.float32((CONTACT_KNOTS - 1) / CONTACT_CUTOFF)
            position = min(position, np.float32(CONTACT_KNOTS - 1.0001))
            kind = seen_kind(labels, atom, own, previous, following)
            knot[entry] = (table + kind) * CONTACT_KNOTS + int(position)
            share[entry] = position - np.float32(int(position))
    return slot, knot, share, edges[:count].copy(), slots


@kernel
def look_up(
    table: np.ndarray, slot: np.ndarray, knot: np.ndarray, share: np.ndarray, slots: int
) -> tuple[np.ndarray]:
    """Sum the flat (KIND_COUNT, KIND_COUNT, CONTACT_KNOTS) table over contacts, by slot."""
    energy = np.zeros(slots, np.float32)
    for c in range(len(slot)):
        low = table[knot[c]]
        energy[slot[c]] += low + share[c] * (table[knot[c] + np.uint32(1)] - low)
    return (energy,)


@kernel
def look_up_adjoint(
    d_energy: np.ndarray,
    table: np.ndarray,
    slot: np.ndarray,
    knot: np.ndarray,
    share: np.ndarray,
    slots: int,
) -> tuple[np.ndarray]:
    d_table = np.zeros_like(table)
    for c in range(len(slot)):
        high = d_energy[slot[c]] * share[c]
        d_table[knot[c]] += d_energy[slot[c]] - high
        d_table[knot[c] + np.uint32(1)] += high
    return (d_table,)
