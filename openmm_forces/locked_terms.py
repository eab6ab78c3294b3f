"""The locked form's terms: for each, its OpenMM expression, its maps and its value in numpy.

Every bond is the five atoms of phi and psi, then the four of a chi if the term has one. Its
parameters are the offset of its first map in the stack, and the turns of its chi's period in 360
degrees. Energies are in kT, and densities are per degree.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import openmm
from numpy.typing import NDArray
from scipy.special import i0e

from openmm_forces.splines import along, basis, knots, resampler, through
from openmm_forces.tables import stack_offset
from rotamer_plugin.library.grid import SIDE, TO_SPLINE
from rotamer_plugin.library.kinds import CHI_NODES
from rotamer_plugin.library.maps import RotamerMaps

_CEILING = float(-np.log(1e-6))
_NEXT = stack_offset(1, SIDE) - stack_offset(0, SIDE)
_ANGLES = "phi=dihedral(p1,p2,p3,p4); psi=dihedral(p2,p3,p4,p5)+offset"
_CHI = "chi=dihedral(p6,p7,p8,p9)"
_LOG_KAPPA = np.linspace(-8, 12, 101)


class Term(NamedTuple):
    """chi : The chi of each of a residue's bonds, or None for a bond without one.

    maps : From a rotamer, has phi and has psi, (bonds, maps, side, side) spline coefficients.
    value : From one bond's (maps,) values at phi and psi, and its chi times its turns.
    """

    expression: str
    chi: Callable[[RotamerMaps], Sequence[int | None]]
    maps: Callable[[RotamerMaps, int, bool, bool], NDArray]
    value: Callable[[NDArray, float], float]


def _well_count(maps: RotamerMaps) -> int:
    return 1 if maps.kind.residue.name == "PRO" else maps.kind.n_rotameric


def log_normaliser(log_kappa: NDArray) -> NDArray:
    return np.log(360 * i0e(np.exp(log_kappa)))


def normaliser_function() -> openmm.Continuous1DFunction:
    return openmm.Continuous1DFunction(log_normaliser(_LOG_KAPPA), *_LOG_KAPPA[[0, -1]])


def _coefficients(table: NDArray, rotamer: int, has_phi: bool, has_psi: bool) -> NDArray:
    """Return (m, 36, 36) of a library's splines. A chain end's are level along the absent angle."""
    phi, psi = (np.arange(SIDE) if has else np.full(SIDE, SIDE) for has in (has_phi, has_psi))
    return np.moveaxis(table[phi[:, None], psi, rotamer], 2, 0)


@lru_cache(maxsize=1024)
def _rotamer_maps(maps: RotamerMaps, rotamer: int, has_phi: bool, has_psi: bool) -> NDArray:
    """The library renormalises P between its nodes, so this map has knots between them too."""
    phi, psi = (np.where(has, np.degrees(knots(2 * SIDE)), np.nan) for has in (has_phi, has_psi))
    return through(-np.log(maps.probabilities(phi[:, None], psi, rotamer)))[None, None]


def _well_maps(maps: RotamerMaps, *where: Any) -> NDArray:
    mean = np.radians(_coefficients(maps.splines.mean, *where))
    log_kappa = -2 * (_coefficients(maps.splines.log_sigma, *where) + np.log(np.pi / 180))
    return np.stack([mean, log_kappa], 1)[: _well_count(maps)]


def _density_maps(maps: RotamerMaps, *where: Any) -> NDArray:
    """Return a map for each spline coefficient along chi, and the three that wrap around."""
    kind = maps.kind
    to_slices = TO_SPLINE @ resampler(kind, knots(CHI_NODES) * kind.period / 360)
    log_share = along(to_slices, _coefficients(maps.splines.log_chi_density, *where), 0)
    return (
        np.log(kind.period / CHI_NODES) - log_share[None, np.arange(-1, CHI_NODES + 2) % CHI_NODES]
    )


# A 3D table would take four times the memory, so the spline along chi is written out.
_DENSITY = (
    f"(s^3*maps(phi,y)+(3*t^3-6*t^2+4)*maps(phi,y+{_NEXT})"
    f"+(3*s^3-6*s^2+4)*maps(phi,y+{2 * _NEXT})+t^3*maps(phi,y+{3 * _NEXT}))/6;"
    f"y=psi+{_NEXT}*(i-{CHI_NODES}*floor((i+0.5)/{CHI_NODES})); s=1-t; t=u-i; i=floor(u);"
    f"u=(turns*chi+{np.pi})*{CHI_NODES / (2 * np.pi)}; {_CHI}; {_ANGLES}"
)

TERMS = {
    "rotamer": Term(
        f"min(maps(phi,psi),{_CEILING}); {_ANGLES}",
        lambda maps: [None],
        _rotamer_maps,
        lambda values, chi: min(values[0], _CEILING),
    ),
    "wells": Term(
        "exp(log_kappa)*(1-cos(chi-maps(phi,psi)))+normaliser(log_kappa);"
        f"log_kappa=maps(phi,psi+{_NEXT}); {_CHI}; {_ANGLES}",
        lambda maps: range(_well_count(maps)),
        _well_maps,
        lambda v, chi: float(np.exp(v[1]) * (1 - np.cos(chi - v[0])) + log_normaliser(v[1])),
    ),
    "density": Term(
        _DENSITY,
        lambda maps: range(maps.kind.n_rotameric, maps.kind.residue.n_chi),
        _density_maps,
        lambda values, chi: float(basis(CHI_NODES, np.array([chi]))[0] @ values[1:-2]),
    ),
}
