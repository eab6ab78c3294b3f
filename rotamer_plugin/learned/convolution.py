"""What a probe sees: learned filters of kind, distance and direction, summed over nearby atoms.

Both kernels take the same arguments, the adjoint after the gradients of the two results.

filters : (kinds, KNOTS, 2, CHANNELS) A plain filter, and one scaled by how the atom is facing.
vectors : (sources, CHANNELS) What each residue or candidate has to say.
probes : (q, 12 or 24) As from `backbone_probes` or `candidate_probes`.
around : (m, 3) The own, previous and following residue of each run of q / m probes.
offsets, index : The atoms near each probe.
geometry, labels : Those atoms' cloud.
"""

from typing import Any

import numpy as np

from rotamer_plugin.jit import inline, kernel
from rotamer_plugin.learned.clouds import BACKBONE_OF, KIND_OF, SOURCE_OF
from rotamer_plugin.learned.kinds import RUN
from rotamer_plugin.simd import clamp, inverse_root, load, split, store, zeros
from rotamer_plugin.vectors import Vector, minus, row

CHANNELS = 32
_HALF = CHANNELS // 2  # Sums over this many channels fit in AVX2's registers.
KNOTS = 15  # Evenly spaced from a seventh of the cutoff to the cutoff, where filters are zero.


@inline
def seen_kind(labels: np.ndarray, atom: int, own: int, previous: int, following: int) -> int:
    """Return an atom's kind, which for the backbone depends on who is looking."""
    residue = labels[atom, BACKBONE_OF]
    run = (residue == own) + 2 * (residue == previous) + 3 * (residue == following)
    return labels[atom, KIND_OF] + RUN * min(run, 3)


@kernel
def _room(offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the arrays that `_sight` fills, large enough for any probe."""
    most = 0
    for q in range(len(offsets) - 1):
        most = max(most, offsets[q + 1] - offsets[q])
    return np.zeros((7, most + 8), np.float32), np.zeros((2, most + 8), np.int32)


@inline
def _sight(
    probe: Vector,
    around: tuple[int, int, int],
    atoms: tuple[np.ndarray, int, int],
    geometry: np.ndarray,
    labels: np.ndarray,
    cutoff: float,
    numbers: np.ndarray,
    places: np.ndarray,
) -> None:
    """Describe the atoms index[start:stop] from a probe, one column each.

    numbers : The direction, then the weights of four rows of the filter.
    places : Where those rows start, and where the atom's vector does.
    """
    index, start, stop = atoms
    for k in range(np.uint64(stop - start)):
        atom = np.uint32(index[np.uint64(start) + k])
        x, y, z = minus(row(geometry, atom), probe)
        numbers[0, k], numbers[1, k], numbers[2, k] = x, y, z
        numbers[4, k] = x * geometry[atom, 3] + y * geometry[atom, 4] + z * geometry[atom, 5]
        places[0, k] = seen_kind(labels, atom, *around) * KNOTS * 2 * CHANNELS
        places[1, k] = labels[atom, SOURCE_OF] * CHANNELS
    # The slow arithmetic is done apart, eight atoms at a time.
    stride, per_length = numbers.shape[1], 7 * (KNOTS - 1) / (6 * cutoff)
    for at in range(0, stop - start, 8):
        x, y, z = (
            load(numbers, at, 8),
            load(numbers, stride + at, 8),
            load(numbers, 2 * stride + at, 8),
        )
        square = x * x + y * y + z * z + 0.01
        inverse = inverse_root(square)
        facing = load(numbers, 4 * stride + at, 8) * inverse
        position = clamp(square * inverse * per_length - (KNOTS - 1) / 6, 0.0, KNOTS - 1.0001)
        knot, far = split(position)
        near = far * -1.0 + 1.0
        columns = (x * inverse, y * inverse, z * inverse, near, near * facing, far, far * facing)
        for line in range(7):
            store(numbers, line * stride + at, columns[line])
        store(places, at, load(places, at, 8) + knot * (2 * CHANNELS))


@inline
def _filter(filters: np.ndarray, at: int, numbers: np.ndarray, k: int) -> Any:
    return (
        load(filters, at, _HALF) * numbers[3, k]
        + load(filters, at + CHANNELS, _HALF) * numbers[4, k]
        + load(filters, at + 2 * CHANNELS, _HALF) * numbers[5, k]
        + load(filters, at + 3 * CHANNELS, _HALF) * numbers[6, k]
    )


@inline
def _add(array: np.ndarray, at: int, lanes: Any) -> None:
    store(array, at, load(array, at, _HALF) + lanes)


@kernel
def convolve(
    filters: np.ndarray,
    vectors: np.ndarray,
    probes: np.ndarray,
    around: np.ndarray,
    offsets: np.ndarray,
    index: np.ndarray,
    geometry: np.ndarray,
    labels: np.ndarray,
    cutoff: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the view (q, 4 CHANNELS), and the torques (m, 4 CHANNELS) or (m, 0).

    A view is the plain sum, then the sum of directions along each of the probe's axes.
    A torque is that sum of directions along the motion of one chi, over a run of probes.
    """
    levers = probes.shape[1] // 3 - 4
    view = np.empty((len(probes), 4 * CHANNELS), np.float32)
    torque = np.zeros((len(around), levers * CHANNELS), np.float32)
    numbers, places = _room(offsets)
    for q in range(len(probes)):
        m = q // (len(probes) // len(around))
        atoms = (index, offsets[q], offsets[q + 1])
        _sight(row(probes, q), row(around, m), atoms, geometry, labels, cutoff, numbers, places)
        for half in range(0, CHANNELS, _HALF):
            plain = sum_x = sum_y = sum_z = zeros(_HALF)
            for k in range(np.uint64(offsets[q + 1] - offsets[q])):
                signal = _filter(filters, places[0, k] + half, numbers, k)
                signal = signal * load(vectors, places[1, k] + half, _HALF)
                plain, sum_x = plain + signal, sum_x + signal * numbers[0, k]
                sum_y, sum_z = sum_y + signal * numbers[1, k], sum_z + signal * numbers[2, k]
            store(view, 4 * q * CHANNELS + half, plain)
            for axis in range(1, 4 + levers):
                x, y, z = probes[q, 3 * axis], probes[q, 3 * axis + 1], probes[q, 3 * axis + 2]
                projected = sum_x * x + sum_y * y + sum_z * z
                if axis < 4:
                    store(view, (4 * q + axis) * CHANNELS + half, projected)
                else:
                    _add(torque, (m * levers + axis - 4) * CHANNELS + half, projected)
    return view, torque


@kernel
def convolve_adjoint(
    d_view: np.ndarray,
    d_torque: np.ndarray,
    filters: np.ndarray,
    vectors: np.ndarray,
    probes: np.ndarray,
    around: np.ndarray,
    offsets: np.ndarray,
    index: np.ndarray,
    geometry: np.ndarray,
    labels: np.ndarray,
    cutoff: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradients of `filters` and `vectors`."""
    levers = probes.shape[1] // 3 - 4
    d_filters, d_vectors = np.zeros_like(filters), np.zeros_like(vectors)
    numbers, places = _room(offsets)
    for q in range(len(probes)):
        m = q // (len(probes) // len(around))
        atoms = (index, offsets[q], offsets[q + 1])
        _sight(row(probes, q), row(around, m), atoms, geometry, labels, cutoff, numbers, places)
        for half in range(0, CHANNELS, _HALF):
            d_plain = load(d_view, 4 * q * CHANNELS + half, _HALF)
            d_x = d_y = d_z = zeros(_HALF)
            for axis in range(1, 4 + levers):
                if axis < 4:
                    d_projected = load(d_view, (4 * q + axis) * CHANNELS + half, _HALF)
                else:
                    d_projected = load(d_torque, (m * levers + axis - 4) * CHANNELS + half, _HALF)
                d_x = d_x + d_projected * probes[q, 3 * axis]
                d_y = d_y + d_projected * probes[q, 3 * axis + 1]
                d_z = d_z + d_projected * probes[q, 3 * axis + 2]
            for k in range(np.uint64(offsets[q + 1] - offsets[q])):
                at, source = places[0, k] + half, places[1, k] + half
                d_signal = d_plain + d_x * numbers[0, k] + d_y * numbers[1, k] + d_z * numbers[2, k]
                _add(d_vectors, source, d_signal * _filter(filters, at, numbers, k))
                d_filter = d_signal * load(vectors, source, _HALF)
                for line in range(4):
                    _add(d_filters, at + line * CHANNELS, d_filter * numbers[3 + line, k])
    return d_filters, d_vectors
