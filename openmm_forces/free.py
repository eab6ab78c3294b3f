"""The free form: -ln rho(chi | phi, psi), summed over rotamers, as a short sum of maps.

The maps are a chain of conditional densities: chi1 given phi and psi, then the later chi given
their neighbours. Every link is normalised, so on average the sum pushes neither phi nor psi.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from openmm_forces.residues import library_name
from openmm_forces.splines import along, basis, knots, resampler
from openmm_forces.tables import Map
from rotamer_plugin.library import Library
from rotamer_plugin.library.grid import normalised
from rotamer_plugin.library.maps import RotamerMaps

# This share of every well is spread over a wide tail, which caps the barriers.
TAIL_SHARE, TAIL_DEGREES = 0.01, 30.0
_CHI = knots(48).astype(np.float32)
# Knots on a circle. OpenMM keeps 512 bytes for each cell of a 3D table.
_BACKBONE_KNOTS, _MAIN_KNOTS, _CONTEXT_KNOTS = 18, 20, 15
_LEAST_WEIGHT = 0.003


def free_maps(library: Library, variant: str, has_phi: bool, has_psi: bool) -> list[Map]:
    """Return the maps of one kind of residue. At a chain end, the absent angle is averaged out."""
    maps = library[library_name(variant)]
    return [_first_map(maps, has_phi, has_psi), *_later_maps(maps, has_psi)]


def _von_mises(mean: NDArray, sigma: NDArray | float) -> NDArray[np.float32]:
    mean = np.radians(mean, dtype=np.float32)[..., None]
    kappa = np.radians(sigma, dtype=np.float32)[..., None] ** -2
    cosine = np.cos(mean) * np.cos(_CHI) + np.sin(mean) * np.sin(_CHI)
    return normalised(np.exp(np.maximum(kappa * (cosine - 1), -60)))


def _curves(maps: RotamerMaps, chi: int, over: tuple[int, ...]) -> NDArray[np.float32]:
    """Return (..., R, 48) each rotamer's density of one chi, averaged over these backbone axes."""
    weight = (maps.backbone_density[..., None] * maps.probability.astype(float))[..., None]

    def average(values: NDArray) -> NDArray:
        return (weight * values).sum(over) / weight.sum(over)

    if chi < maps.kind.n_rotameric:
        centre, width = maps.mean[..., chi, None].astype(float), maps.sigma[..., chi, None]
        mean = average(centre)[..., 0]
        sigma = np.sqrt(average(centre**2 + width**2)[..., 0] - mean**2)
        peak, tail = _von_mises(mean, sigma), _von_mises(mean, TAIL_DEGREES)
    else:
        assert maps.chi_density is not None
        peak = normalised(np.exp(np.log(average(maps.chi_density)) @ resampler(maps.kind, _CHI).T))
        tail = np.full(len(_CHI), 1 / len(_CHI), np.float32)
    return (1 - TAIL_SHARE) * peak + TAIL_SHARE * tail


def _fit(angles: tuple[int, ...], joint: NDArray, sizes: tuple[int, ...], given: int) -> Map:
    """Fit -ln of the last axes of `joint`, given the first ones, most closely where it is dense."""
    free = tuple(range(given, joint.ndim))
    energy = -np.log(joint / joint.mean(free, keepdims=True))
    for axis, size in enumerate(sizes):
        weight = np.moveaxis(joint, axis, 0).reshape(joint.shape[axis], -1).sum(1)
        design = basis(size, knots(len(weight)))
        weighted = design.T * (weight / weight.max() + _LEAST_WEIGHT)
        energy = along(np.linalg.solve(weighted @ design, weighted), energy, axis)
    return Map(angles, energy.astype(np.float32))


@lru_cache(maxsize=128)
def _first_map(maps: RotamerMaps, has_phi: bool, has_psi: bool) -> Map:
    density = (maps.probability[:, :, None] @ _curves(maps, 0, ()))[:, :, 0]
    absent = tuple(axis for axis, present in enumerate((has_phi, has_psi)) if not present)
    joint = (maps.backbone_density[..., None] * density.astype(float)).sum(absent)
    backbone = tuple(axis for axis in (0, 1) if axis not in absent)
    sizes = (_BACKBONE_KNOTS,) * len(backbone) + (_MAIN_KNOTS,)
    return _fit((*backbone, 2), joint, sizes, len(backbone))


@lru_cache(maxsize=64)
def _later_maps(maps: RotamerMaps, has_psi: bool) -> tuple[Map, ...]:
    count = 1 if maps.kind.residue.name == "PRO" else maps.kind.residue.n_chi
    weight = maps.backbone_density[..., None] * maps.probability.astype(float)
    sizes = (_CONTEXT_KNOTS, _CONTEXT_KNOTS, _MAIN_KNOTS)
    if count == 1:
        return ()
    if count == 2:  # Psi tells more about chi2 than phi does.
        curves = [_curves(maps, chi, (0,)) for chi in (0, 1)]
        joint = np.einsum("sr,sra,srb->sab", weight.sum(0), *curves)
        if has_psi:
            return (_fit((1, 2, 3), joint, sizes, 2),)
        return (_fit((2, 3), joint.sum(0), sizes[1:], 1),)
    curves = [_curves(maps, chi, (0, 1)) for chi in range(count)]

    def triple(first: int, given: int) -> Map:
        a, b, c = curves[first : first + 3]
        joint = np.tensordot(
            weight.sum((0, 1))[:, None, None] * a[:, :, None] * b[:, None], c, (0, 0)
        )
        return _fit((first + 2, first + 3, first + 4), joint, sizes, given)

    return (triple(0, 1),) if count == 3 else (triple(0, 1), triple(1, 2))
