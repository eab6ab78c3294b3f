"""The rotamers that each residue may take, read off the library at its phi and psi."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.building import complete_rows
from rotamer_plugin.chemistry import CB, CHI_COUNT, CHI_PERIOD
from rotamer_plugin.geometry import measure_chi, wrap
from rotamer_plugin.jit import kernel
from rotamer_plugin.library.grid import bilinear
from rotamer_plugin.library.table import RotamerTable
from rotamer_plugin.ragged import offsets_of, owners, ragged_range
from rotamer_plugin.scene import Scene

EVIDENCE_SIGMA = math.radians(20)
TEMPLATE_ODDS = 20.0  # How much a rotamer gains per chi that it shares with the template.


@dataclass(frozen=True, eq=False)
class Candidates:
    """The m candidates of n residues, end to end. They are the states of the energy graph.

    A residue that is not free, or has no chi, has one candidate.

    offsets : (n + 1,) Residue i owns rows offsets[i]:offsets[i + 1].
    wells : (m, 4) The rotamer's r1 to r4 in the table, 0 where unused or not from the table.
    log_prior : (m,) ln P in the library, given any atoms or template that the residue has.
    chi, sigma : (m, 4) Radians, 0 where unused. Sigma is 0 too for a chi that given atoms fix.
    bend : (m, 3) Departure from ideal angles, as in `build_side_chains`.
    xyz : (m, 14, 3) The whole residue, in angstroms.
    """

    offsets: NDArray[np.int64]
    wells: NDArray[np.int64]
    log_prior: NDArray[np.float64]
    chi: NDArray[np.float64]
    sigma: NDArray[np.float64]
    bend: NDArray[np.float64]
    xyz: NDArray[np.float64]

    @cached_property
    def residue(self) -> NDArray[np.int64]:
        """(m,) The owner of each candidate."""
        return owners(self.offsets)


@dataclass(frozen=True, eq=False)
class Prior:
    """The library as each of n residues sees it, before any rotamer is chosen or built.

    offsets : (n + 1,) Residue i owns entries offsets[i]:offsets[i + 1].
    row : (m,) The entry's row of the table, or -1 for the one entry of a residue with no choice.
    log_p : (m,) ln P given phi and psi.
    log_evidence : (m,) What given atoms and a template add to that.
    known_chi : (n, 4) The chi that given atoms fix, NaN for the others.
    loose : (n, 4) The chi that a residue has and that no given atoms fix.
    cells, weights : (n, 4) The four cells about each phi and psi, and their shares.
    """

    offsets: NDArray[np.int64]
    row: NDArray[np.int64]
    log_p: NDArray[np.float32]
    log_evidence: NDArray[np.float32]
    known_chi: NDArray[np.float64]
    loose: NDArray[np.bool_]
    cells: NDArray[np.int64]
    weights: NDArray[np.float64]


def _locate(scene: Scene, table: RotamerTable) -> tuple[np.ndarray, np.ndarray]:
    """Return bilinear cells and weights. A chain end takes the commonest angle, given the other."""
    position = (scene.torsions[:, :2] + np.pi) * (18 / np.pi)
    for i in np.flatnonzero(np.isnan(position.sum(1))):
        phi, psi = (
            np.arange(36) if np.isnan(x) else np.array([round(x) % 36]) for x in position[i]
        )
        density = table.backbone_density[scene.types[i]][phi[:, None], psi]
        a, b = divmod(density.argmax(), len(psi))
        position[i] = np.where(np.isnan(position[i]), (phi[a], psi[b]), position[i])
    return bilinear(position)


@kernel
def _interpolate(
    values: np.ndarray, cells: np.ndarray, weights: np.ndarray, residue: np.ndarray, row: np.ndarray
) -> np.ndarray:
    """Read (1296, R, k) values for each residue and row. Row -1 gives zeros."""
    out = np.zeros((len(row), values.shape[2]))
    for m in range(len(row)):
        if row[m] >= 0:
            i = residue[m]
            for k in range(values.shape[2]):
                value = 0.0
                for corner in range(4):
                    value += weights[i, corner] * values[cells[i, corner], row[m], k]
                out[m, k] = value
    return out


def _read(
    values: np.ndarray, cells: np.ndarray, weights: np.ndarray, residue: np.ndarray, row: np.ndarray
) -> np.ndarray:
    return _interpolate(values.reshape(36 * 36, values.shape[2], -1), cells, weights, residue, row)


def read_prior(scene: Scene, table: RotamerTable) -> Prior:
    """List every rotamer of every free residue."""
    types = scene.types
    known = np.full((len(scene), 4), np.nan)
    if (started := ~np.isnan(scene.xyz[:, CB + 1 : CB + 3, 0]).all(1)).any():
        known[started] = measure_chi(types[started], scene.xyz[started])
    loose = np.isnan(known) & (np.arange(4) < CHI_COUNT[types, None])
    choice = scene.free & loose.any(1)
    sizes = np.where(choice, np.diff(table.offsets)[types], 1)
    offsets = offsets_of(sizes)
    residue = owners(offsets)
    row = ragged_range(np.where(choice, table.offsets[types], -1), sizes)
    cells, weights = _locate(scene, table)
    p = _read(table.probability, cells, weights, residue, row)[:, 0] + (row < 0)

    evidence = np.zeros(len(row), np.float32)
    hinted = choice & (started | np.isfinite(scene.start_chi).any(1))
    if hinted.any():
        entries = np.flatnonzero(hinted[residue])
        i = residue[entries]
        mean = _read(table.mean, cells, weights, i, row[entries])
        given, template = (
            0.5 * (wrap(mean - chi[i], CHI_PERIOD[types[i]]) / EVIDENCE_SIGMA) ** 2
            for chi in (known, scene.start_chi)
        )
        agreement = np.log1p(TEMPLATE_ODDS * np.exp(-template))
        evidence[entries] = np.nansum(agreement, 1) - np.nansum(given, 1)
    log_p = np.log(p.astype(np.float32) + 1e-6)
    return Prior(offsets, row, log_p, evidence, known, loose, cells, weights)


@kernel
def _select(
    offsets: np.ndarray, score: np.ndarray, margin: float, limit: int
) -> tuple[np.ndarray, np.ndarray]:
    kept = np.empty(len(score), np.int64)
    starts = np.zeros(len(offsets), np.int64)
    for i in range(len(offsets) - 1):
        best = -np.inf
        for m in range(offsets[i], offsets[i + 1]):
            best = max(best, score[m])
        first = end = starts[i]
        for m in range(offsets[i], offsets[i + 1]):
            if score[m] < best - margin:
                continue
            at = end
            end = min(end + 1, first + limit)
            while at > first and score[kept[at - 1]] < score[m]:
                if at < end:
                    kept[at] = kept[at - 1]
                at -= 1
            if at < end:
                kept[at] = m
        starts[i + 1] = end
    return starts, kept[: starts[-1]]


def select_best(
    offsets: NDArray[np.int64], log_p: np.ndarray, floor: float, limit: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Keep each residue's `limit` best entries with at least `floor` times its best probability.

    Returns the new offsets and the entries kept, best first.
    """
    margin = -math.log(floor) if floor else math.inf
    return _select(offsets, np.ascontiguousarray(log_p, np.float32), margin, limit)


def read_angles(
    prior: Prior, values: np.ndarray, residue: np.ndarray, row: np.ndarray
) -> np.ndarray:
    """Return (m, 4) of a table's means or widths, for these residues and rows."""
    return _read(values, prior.cells, prior.weights, residue, row)


def place(scene: Scene, residue: np.ndarray, chi: np.ndarray, bend: np.ndarray) -> np.ndarray:
    """Return (m, 14, 3) atoms for these residues. Those that are not free stay as they are."""
    xyz = scene.xyz.take(residue, 0)
    chi, bend = np.ascontiguousarray(chi, np.float64), np.ascontiguousarray(bend, np.float64)
    complete_rows(scene.types[residue], chi, bend, xyz, len(xyz))
    held = np.flatnonzero(~scene.free[residue])
    xyz[held] = scene.xyz[residue[held]]
    return xyz


def propose(scene: Scene, table: RotamerTable, floor: float = 0.005, limit: int = 32) -> Candidates:
    """Build each free residue's likeliest rotamers, best first. See `select_best`."""
    prior = read_prior(scene, table)
    log_p = prior.log_p + prior.log_evidence
    offsets, kept = select_best(prior.offsets, log_p, floor, limit)
    residue, row = owners(offsets), prior.row[kept]
    known = prior.known_chi[residue]
    chi = np.where(np.isnan(known), read_angles(prior, table.mean, residue, row), known)
    sigma = read_angles(prior, table.sigma, residue, row) * np.isnan(known)
    bend = np.zeros((len(row), 3))
    wells = table.wells[row] * (row >= 0)[:, None]
    xyz = place(scene, residue, chi, bend)
    return Candidates(offsets, wells, log_p[kept].astype(np.float64), chi, sigma, bend, xyz)
