"""The locked form's terms: for each, its OpenMM expression, its maps and its value in numpy.

Every bond is the five atoms of phi and psi, then the four of a chi if the term has one. Its first
parameter is the offset of its first map in the stack. Energies are in kT, and densities per degree.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import openmm
from numpy.typing import NDArray
from scipy.special import i0e

from openmm_forces.splines import basis, knots, resampler
from openmm_forces.tables import stack_offset
from rotamer_plugin.library.grid import SIDE
from rotamer_plugin.library.kinds import CHI_NODES
from rotamer_plugin.library.maps import RotamerMaps

_CEILING = float(-np.log(1e-6))
_NEXT = stack_offset(1, SIDE) - stack_offset(0, SIDE)
_STEP = 2 * np.pi / SIDE
_ANGLES = "phi=dihedral(p1,p2,p3,p4); psi=dihedral(p2,p3,p4,p5)+offset"
_CHI = "chi=dihedral(p6,p7,p8,p9)"
_LOG_KAPPA = np.linspace(-8, 12, 101)


class Term(NamedTuple):
    """chi : The chi of each of a residue's bonds, or None for a bond without one.

    maps : From a rotamer, (bonds, maps, 37, 37) coefficients. Index 36 is for a chain end.
    value : From one bond's (maps,) values at phi and psi, and its chi.
    """

    expression: str
    chi: Callable[[RotamerMaps], list[int] | list[None]]
    maps: Callable[[RotamerMaps, int], NDArray]
    value: Callable[[NDArray, float], float]


def well_count(maps: RotamerMaps) -> int:
    return 1 if maps.kind.residue.name == "PRO" else maps.kind.n_rotameric


def log_normaliser(log_kappa: NDArray) -> NDArray:
    return np.log(360 * i0e(np.exp(log_kappa)))


def normaliser_function() -> openmm.Continuous1DFunction:
    return openmm.Continuous1DFunction(log_normaliser(_LOG_KAPPA), *_LOG_KAPPA[[0, -1]])


def _well_maps(maps: RotamerMaps, rotamer: int) -> NDArray:
    mean = np.radians(maps._splines.mean[:, :, rotamer])
    log_kappa = -2 * (maps._splines.log_sigma[:, :, rotamer] + np.log(np.pi / 180))
    return np.stack([mean, log_kappa]).transpose(3, 0, 1, 2)[: well_count(maps)]


def _density_maps(maps: RotamerMaps, rotamer: int) -> NDArray:
    """Return a map for every 10 degrees of chi: its spline coefficients along chi, wrapped."""
    count = round(maps.kind.period / 10)
    fine = knots(2 * SIDE)[: 2 * count]
    design = basis(count, knots(2 * count))
    to_slices = np.linalg.lstsq(design, resampler(maps.kind, fine))[0]
    log_share = maps._splines.log_chi_density[:, :, rotamer]
    slices = np.log(maps.kind.period / CHI_NODES) - np.tensordot(to_slices, log_share, (1, 2))
    return slices[None, np.arange(-1, count + 2) % count]


def _density_value(values: NDArray, chi: float) -> float:
    count = len(values) - 3
    angle = (chi + np.pi) * SIDE / count - np.pi
    return float(basis(count, np.array([angle]))[0] @ values[1:-2])


# A 3D table would take four times the memory, so the spline along chi is written out.
_DENSITY = (
    f"(s^3*maps(phi,y)+(3*t^3-6*t^2+4)*maps(phi,y+{_NEXT})"
    f"+(3*s^3-6*s^2+4)*maps(phi,y+{2 * _NEXT})+t^3*maps(phi,y+{3 * _NEXT}))/6;"
    f"y=psi+{_NEXT}*(i-slices*floor((i+0.5)/slices)); slices=count-3; s=1-t; t=u-i; i=floor(u);"
    f"u=(chi+{np.pi})/{_STEP}; {_CHI}; {_ANGLES}"
)

TERMS = {
    "rotamer": Term(
        f"min(maps(phi,psi),{_CEILING}); {_ANGLES}",
        lambda maps: [None],
        lambda maps, rotamer: -maps._splines.log_probability[None, None, :, :, 0, rotamer],
        lambda values, chi: min(values[0], _CEILING),
    ),
    "wells": Term(
        "exp(log_kappa)*(1-cos(chi-maps(phi,psi)))+normaliser(log_kappa);"
        f"log_kappa=maps(phi,psi+{_NEXT}); {_CHI}; {_ANGLES}",
        lambda maps: list(range(well_count(maps))),
        _well_maps,
        lambda v, chi: float(np.exp(v[1]) * (1 - np.cos(chi - v[0])) + log_normaliser(v[1])),
    ),
    "density": Term(
        _DENSITY,
        lambda maps: list(range(maps.kind.n_rotameric, maps.kind.residue.n_chi)),
        _density_maps,
        _density_value,
    ),
}
