"""Building side chains from their chi."""

import math

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.chemistry import (
    ANCESTORS,
    ANGLE,
    ATOM_CHI,
    ATOM_COUNT,
    BOND,
    CA,
    CB,
    OFFSET,
    PRO,
    PROLINE_RING_BOND,
    C,
    N,
)
from rotamer_plugin.jit import inline, kernel
from rotamer_plugin.vectors import Vector, along, cross, dot, frame, minus, point, unit

_COS_ANGLE, _SIN_ANGLE = np.cos(ANGLE), np.sin(ANGLE)
_COS_OFFSET, _SIN_OFFSET = np.cos(OFFSET), np.sin(OFFSET)


@inline
def _opened(cosine: float, sine: float, bend: float) -> tuple[float, float]:
    """Add a small angle without calling on trigonometry."""
    keep, turn = 1 - bend * bend / 2, bend - bend * bend * bend / 6
    return cosine * keep - sine * turn, sine * keep + cosine * turn


@inline
def _beta_carbon(kind: int, n: Vector, ca: Vector, c: Vector, to_n: float, to_c: float) -> Vector:
    """Place CB by its angles to N and to C, on the side that makes an L residue."""
    u, v = unit(minus(n, ca)), unit(minus(c, ca))
    cos_n = _opened(_COS_ANGLE[kind, CB], _SIN_ANGLE[kind, CB], to_n)[0]
    cos_c = _opened(_COS_OFFSET[kind, CB], _SIN_OFFSET[kind, CB], to_c)[0]
    between = dot(u, v)
    area = max(1 - between * between, 0.1)
    a, b = (cos_n - between * cos_c) / area, (cos_c - between * cos_n) / area
    # A backbone angle that is far too wide would flatten the centre.
    height = math.sqrt(max(1 - a * cos_n - b * cos_c, 0.3))
    direction = along(along(along((0.0, 0.0, 0.0), a, u), b, v), height, unit(cross(u, v)))
    return along(ca, BOND[kind, CB], unit(direction))


@inline
def _ring_angle(to_n: Vector, axis: Vector, side: Vector, bond: float) -> tuple[float, float]:
    """Return the cosine and sine of the angle at Pro CG that puts CD one bond from N."""
    x, y = -dot(to_n, axis), dot(to_n, side)
    reach = math.sqrt(x * x + y * y)
    near = (dot(to_n, to_n) + bond * bond - PROLINE_RING_BOND**2) / (2 * bond * reach)
    near = min(near, 1.0)
    across = math.sqrt(1 - near * near)
    return (x * near - y * across) / reach, (y * near + x * across) / reach


@kernel
def complete_rows(
    types: np.ndarray, chi: np.ndarray, bend: np.ndarray, xyz: np.ndarray, count: int
) -> None:
    """Fill in the absent side-chain atoms of xyz[:count]. See `build_side_chains`."""
    for i in range(count):
        kind = types[i]
        turned, cos_chi, sin_chi = -1, 1.0, 0.0
        for atom in range(CB, ATOM_COUNT[kind]):
            if not math.isnan(xyz[i, atom, 0]):
                continue
            if atom == CB:
                n, ca, c = point(xyz, i, N), point(xyz, i, CA), point(xyz, i, C)
                new = _beta_carbon(kind, n, ca, c, bend[i, 0], bend[i, 1])
            else:
                parent = point(xyz, i, ANCESTORS[kind, atom, 0])
                axis, inward, normal = frame(
                    point(xyz, i, ANCESTORS[kind, atom, 2]),
                    point(xyz, i, ANCESTORS[kind, atom, 1]),
                    parent,
                )
                x, y = _COS_OFFSET[kind, atom], _SIN_OFFSET[kind, atom]
                k = ATOM_CHI[kind, atom]
                if k >= 0:
                    if k != turned:
                        turned, cos_chi, sin_chi = k, math.cos(chi[i, k]), math.sin(chi[i, k])
                    x, y = cos_chi * x - sin_chi * y, sin_chi * x + cos_chi * y
                side = along(along((0.0, 0.0, 0.0), x, inward), y, normal)
                bond = BOND[kind, atom]
                cosine, sine = _COS_ANGLE[kind, atom], _SIN_ANGLE[kind, atom]
                if atom == CB + 1:
                    cosine, sine = _opened(cosine, sine, bend[i, 2])
                elif kind == PRO:
                    cosine, sine = _ring_angle(minus(point(xyz, i, N), parent), axis, side, bond)
                new = along(along(parent, -bond * cosine, axis), bond * sine, side)
            xyz[i, atom, 0], xyz[i, atom, 1], xyz[i, atom, 2] = new


def build_side_chains(
    types: NDArray[np.int64],
    xyz: NDArray[np.float64],
    chi: np.ndarray,
    bend: np.ndarray | None = None,
) -> NDArray[np.float64]:
    """Return (n, 14, 3) `xyz` with its absent side-chain atoms built. Given atoms stay.

    chi : (n, 4) Radians. Where one is NaN, the atoms that depend on it stay NaN.
    bend : (n, 3) Radians added to the ideal angles N-CA-CB, C-CA-CB and CA-CB-CG.

    Proline's ring is closed by the angle at CG, which is near ideal for any real pair of chi.
    """
    n = len(types)
    bend = np.zeros((n, 3)) if bend is None else bend
    if (xyz.shape, chi.shape, bend.shape) != ((n, 14, 3), (n, 4), (n, 3)):
        raise ValueError(f"xyz, chi and bend must have shapes ({n}, 14, 3), ({n}, 4) and ({n}, 3)")
    built = np.array(xyz, np.float64, order="C")
    chi, bend = np.ascontiguousarray(chi, np.float64), np.ascontiguousarray(bend, np.float64)
    complete_rows(np.ascontiguousarray(types, np.int64), chi, bend, built, n)
    return built
