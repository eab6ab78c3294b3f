"""A fixed number of parallel sweeps of belief propagation, which training can differentiate.

Unlike the solvers in `inference`, this is a layer of the network: it does not run to convergence,
and it keeps every sweep's messages for the adjoint.

self_energy, pair_energy, states, edges : As in EnergyGraph, with the blocks end to end.
factor : Like `pair_energy`. `sweep` fills it with the Boltzmann factors.
messages : (sweeps + 1, the sum over edges of both nodes' states) Filled by `sweep`.
beliefs : (sweeps + 1, m) Filled by `sweep`.
"""

import math

import numpy as np

from rotamer_plugin.jit import inline, kernel

PAIR_RANGE = (-8.0, 12.0)  # kT. Products of many messages must stay within a float64.


@inline
def _side(states: np.ndarray, edges: np.ndarray, e: int, side: int) -> tuple[int, ...]:
    """Describe the message that leaves one end of an edge.

    For the sender and then the receiver: its first state, its number of states, where in the edge's
    messages the one to it lies, and its stride in the edge's block.
    """
    i, j = states[edges[e, 0]], states[edges[e, 1]]
    rows, columns = states[edges[e, 0] + 1] - i, states[edges[e, 1] + 1] - j
    if side:
        return j, columns, rows, 1, i, rows, 0, columns
    return i, rows, 0, columns, j, columns, rows, 1


@kernel
def sweep(
    self_energy: np.ndarray,
    pair_energy: np.ndarray,
    states: np.ndarray,
    edges: np.ndarray,
    factor: np.ndarray,
    messages: np.ndarray,
    beliefs: np.ndarray,
) -> tuple[np.ndarray]:
    """Return (m,) log beliefs. From the second sweep on, messages are damped by half, in logs."""
    prior = np.empty(len(self_energy))
    for i in range(len(states) - 1):
        lowest = np.inf
        for m in range(states[i], states[i + 1]):
            lowest = min(lowest, self_energy[m])
        for m in range(states[i], states[i + 1]):
            prior[m] = math.exp(max(lowest - self_energy[m], -60.0))
    for k in range(len(factor)):
        energy = min(max(pair_energy[k], np.float32(PAIR_RANGE[0])), np.float32(PAIR_RANGE[1]))
        factor[k] = math.exp(-energy)
    for k in range(messages.shape[1]):
        messages[0, k] = 1
    cavity = np.empty(len(self_energy))
    for t in range(len(beliefs)):
        for m in range(len(prior)):
            beliefs[t, m] = prior[m]
        block = at = 0
        for e in range(len(edges) if t else 0):
            for side in range(2):
                i, rows, to_i, step_i, j, columns, to_j, step_j = _side(states, edges, e, side)
                total = 0.0
                for r in range(rows):
                    cavity[r] = beliefs[t - 1, i + r] / messages[t - 1, at + to_i + r]
                    total += cavity[r]
                for s in range(columns):
                    message = 0.0
                    for r in range(rows):
                        message += cavity[r] * factor[block + r * step_i + s * step_j]
                    message /= total
                    if t > 1:
                        message = math.sqrt(message * messages[t - 1, at + to_j + s])
                    messages[t, at + to_j + s] = message
                    beliefs[t, j + s] *= message
            block += rows * columns
            at += rows + columns
        for i in range(len(states) - 1):
            total = 0.0
            for m in range(states[i], states[i + 1]):
                beliefs[t, m] = min(max(beliefs[t, m], 1e-140), 1e140)
                total += beliefs[t, m]
            for m in range(states[i], states[i + 1]):
                beliefs[t, m] /= total
    log_belief = np.empty(len(prior), np.float32)
    for m in range(len(prior)):
        log_belief[m] = math.log(beliefs[-1, m])
    return (log_belief,)


@kernel
def sweep_adjoint(
    d_log_belief: np.ndarray,
    self_energy: np.ndarray,
    pair_energy: np.ndarray,
    states: np.ndarray,
    edges: np.ndarray,
    factor: np.ndarray,
    messages: np.ndarray,
    beliefs: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradients of the self and pair energies. Inner gradients are those of logs."""
    d_self, d_pair = np.zeros_like(self_energy), np.zeros_like(pair_energy)
    d_beliefs, d_messages = np.zeros_like(beliefs), np.zeros_like(messages)
    for i in range(len(states) - 1):
        total = 0.0
        for m in range(states[i], states[i + 1]):
            total += d_log_belief[m]
        for m in range(states[i], states[i + 1]):
            d_beliefs[-1, m] = d_log_belief[m] - beliefs[-1, m] * total
    cavity, d_cavity = np.empty(len(self_energy)), np.empty(len(self_energy))
    for t in range(len(beliefs) - 1, -1, -1):
        for m in range(len(d_self)):
            d_self[m] -= d_beliefs[t, m]
        block = at = 0
        for e in range(len(edges) if t else 0):
            for side in range(2):
                i, rows, to_i, step_i, j, columns, to_j, step_j = _side(states, edges, e, side)
                total = d_total = 0.0
                for r in range(rows):
                    cavity[r] = beliefs[t - 1, i + r] / messages[t - 1, at + to_i + r]
                    d_cavity[r] = 0
                    total += cavity[r]
                for s in range(columns):
                    d_message = d_messages[t, at + to_j + s] + d_beliefs[t, j + s]
                    message = messages[t, at + to_j + s]
                    if t > 1:
                        d_message /= 2
                        d_messages[t - 1, at + to_j + s] += d_message
                        message *= message / messages[t - 1, at + to_j + s]
                    d_total += d_message
                    scale = d_message / (message * total)
                    for r in range(rows):
                        k = block + r * step_i + s * step_j
                        term = scale * cavity[r] * factor[k]
                        d_pair[k] -= term
                        d_cavity[r] += term
                for r in range(rows):
                    term = d_cavity[r] - d_total * cavity[r] / total
                    d_beliefs[t - 1, i + r] += term
                    d_messages[t - 1, at + to_i + r] -= term
            block += rows * columns
            at += rows + columns
    for k in range(len(d_pair)):
        if not PAIR_RANGE[0] < pair_energy[k] < PAIR_RANGE[1]:
            d_pair[k] = 0
    return d_self, d_pair
