"""Three-vectors as tuples, for kernels: unlike small arrays, they live in registers."""

import math

import numpy as np

from rotamer_plugin.jit import inline

Vector = tuple[float, float, float]


@inline
def point(xyz: np.ndarray, residue: int, atom: int) -> Vector:
    return xyz[residue, atom, 0], xyz[residue, atom, 1], xyz[residue, atom, 2]


@inline
def row(xyz: np.ndarray, index: int) -> Vector:
    return xyz[index, 0], xyz[index, 1], xyz[index, 2]


@inline
def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inline
def along(start: Vector, length: float, direction: Vector) -> Vector:
    return (
        start[0] + length * direction[0],
        start[1] + length * direction[1],
        start[2] + length * direction[2],
    )


@inline
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def unit(a: Vector) -> Vector:
    scale = 1.0 / math.sqrt(dot(a, a) + 1e-20)
    return a[0] * scale, a[1] * scale, a[2] * scale


@inline
def frame(first: Vector, second: Vector, third: Vector) -> tuple[Vector, Vector, Vector]:
    """Return axes along second -> third, in the three points' plane, and normal to it."""
    axis = unit(minus(third, second))
    normal = unit(cross(minus(second, first), axis))
    return axis, cross(normal, axis), normal
