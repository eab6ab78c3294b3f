"""Between a density of the non-rotameric chi and its bins, in both directions."""

import numpy as np

from rotamer_plugin.geometry import wrap
from rotamer_plugin.library.grid import normalised, upsampler, von_mises
from rotamer_plugin.library.kinds import CHI_NODES, Kind
from rotamer_plugin.library.maps import Bins, RotamerMaps

BIN_DEGREES = 30  # Of the published library.
_FINE = 5  # Points per node. A bin is a whole number of them, odd or even.


def _integrate(density: np.ndarray, first: float, period: float, width: float) -> Bins:
    """Bin (..., m) shares at the angles first + period * j / m. Bin b is centred on b * width.

    The density is linear between its points. Means are returned less their bin's centre.
    """
    m, count = density.shape[-1], round(period / width)
    fine = np.arange(0.25, period, 0.5) - width / 2
    distance = wrap(fine - first - np.arange(m)[:, None] * period / m, period)
    hats = normalised(np.maximum(1 - np.abs(distance) * m / period, 0)).reshape(m, count, -1)
    offset = fine[: hats.shape[2]]
    flat = density.reshape(-1, m)
    share, moment, square = (
        (flat @ (hats @ offset**power).astype(flat.dtype)).reshape(*density.shape[:-1], count)
        for power in range(3)
    )
    mean = moment / share
    return Bins(share, mean, np.sqrt(square / share - mean * mean))


def fixed_centres(kind: Kind, width: float) -> np.ndarray:
    """Return the bins' centres. Rings lie across the CA-CB bond, so theirs start from 90."""
    first = 90 if kind.name in ("PHE", "TYR", "HIS", "TRP") else 0
    return _in_range(kind, first + width * np.arange(round(kind.period / width)))


def _in_range(kind: Kind, chi: np.ndarray) -> np.ndarray:
    return (chi - kind.chi_nodes[0]) % kind.period + kind.chi_nodes[0]


def fixed_bins(kind: Kind, density: np.ndarray, width: float) -> Bins:
    """Bin (..., 36) shares about `fixed_centres`, so that a bin is the same in every cell."""
    centres = fixed_centres(kind, width)
    bins = _integrate(density, kind.chi_nodes[0] - centres[0], kind.period, width)
    return bins._replace(mean=bins.mean + centres.astype(np.float32))


def modal_bins(kind: Kind, density: np.ndarray) -> tuple[Bins, np.ndarray]:
    """Return 30-degree bins, the first on the mode of (..., 36) shares, and that mode."""
    size = CHI_NODES * _FINE
    fine = np.exp(np.log(density.reshape(-1, CHI_NODES)) @ upsampler(_FINE).astype(np.float32))
    peak = fine.argmax(1)
    fine = np.take_along_axis(fine, (peak[:, None] + np.arange(size)) % size, 1)
    bins = _integrate(
        normalised(fine).reshape(*density.shape[:-1], size), 0, kind.period, BIN_DEGREES
    )
    mode = kind.chi_nodes[0] + peak.reshape(density.shape[:-1]) * kind.period / size
    centres = mode[..., None] + BIN_DEGREES * np.arange(bins.share.shape[-1])
    return bins._replace(mean=_in_range(kind, bins.mean + centres)), mode


def dunbrack_bins(maps: RotamerMaps) -> Bins:
    """Return the paper's binned model as (36, 36, R, B). A text library keeps its own bins."""
    assert maps.chi_density is not None
    return maps.listed_bins or modal_bins(maps.kind, maps.chi_density)[0]


def density_of_bins(kind: Kind, bins: Bins) -> np.ndarray:
    """Return the (..., 36) shares that a text library's (..., B) bins stand for."""
    nodes, period, count = kind.chi_nodes, kind.period, bins.share.shape[-1]
    share, mean, sigma = (np.asarray(values, np.float32).reshape(-1, count) for values in bins)
    if count * BIN_DEGREES != period:  # The 2002 library's wide bins are each one peak.
        peaks = von_mises(
            nodes.astype(np.float32) - mean[..., None], np.radians(sigma[..., None]) ** -2, period
        )
        density = (share[..., None] * normalised(peaks)).sum(1)
    else:
        # Peaks this narrow would leave a ripple, so each bin is filled with an exponential that
        # has its mean. The file gives no edges: they lie half a bin from the means, on average.
        phase = (share * np.exp(1j * np.float32(2 * np.pi / BIN_DEGREES) * mean)).sum(1)
        first = np.angle(phase)[:, None] * np.float32(BIN_DEGREES / (2 * np.pi))
        slot = np.round((mean - first) / BIN_DEGREES)
        lean = np.clip(mean - first - slot * BIN_DEGREES, -9, 9)
        lean *= 12 / BIN_DEGREES**2 / (1 - (2 * lean / BIN_DEGREES) ** 2) ** 0.7
        offsets = (np.arange(12, dtype=np.float32) - 5.5) * (BIN_DEGREES / 12)
        mass = share[..., None] * normalised(np.exp(lean[..., None] * offsets))
        angle = (first + slot * BIN_DEGREES - np.float32(nodes[0]))[..., None] + offsets
        position = angle * np.float32(CHI_NODES / period)
        below = np.floor(position)
        node, starts = below.astype(np.int32), CHI_NODES * np.arange(len(share))[:, None, None]
        density = np.zeros(len(share) * CHI_NODES)
        for side, part in enumerate((1 - position + below, position - below)):
            index = starts + (node + side) % CHI_NODES
            density += np.bincount(index.ravel(), (mass * part).ravel(), len(density))
    shares = density.reshape(*bins.share.shape[:-1], CHI_NODES) + 1e-6
    return normalised(shares).astype(np.float32)
