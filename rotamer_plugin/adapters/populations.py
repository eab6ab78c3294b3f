"""How often a simulation visits each rotamer, beside what the library expects."""

import os
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.adapters.columns import in_memory
from rotamer_plugin.adapters.frames import Frames, Trajectory, TrajectorySource, cells, mdtraj
from rotamer_plugin.chemistry import CA, CHI_COUNT, RESIDUE_TYPES, C, N
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.filenames import PathLike
from rotamer_plugin.library.kinds import KINDS, in_subtype, kinds_of
from rotamer_plugin.library.load import LibrarySource, load_library
from rotamer_plugin.neighbours import nearest
from rotamer_plugin.progress import progress
from rotamer_plugin.structure import Model
from rotamer_plugin.structure.atoms import Header
from rotamer_plugin.structure.openmm_objects import read_topology
from rotamer_plugin.structure.selection import residue_labels

Row = dict[str, Any]
_RESIDUES_AT_A_TIME = 20_000


@dataclass(frozen=True, eq=False)
class Populations:
    """By residue type, for its k residues and R rotamers:

    labels : (k,) Such as `A:42`.
    simulated : (k, R) The share of the frames in each rotamer.
    library : (k, R) The library's probability, averaged over the residue's own phi and psi.
    """

    source: str
    frames: int
    labels: dict[str, list[str]]
    simulated: dict[str, NDArray[np.float64]]
    library: dict[str, NDArray[np.float64]]

    def __repr__(self) -> str:
        return f"<Populations of {self.source}: {self.frames} frames>"

    def types(self) -> list[Row]:
        """A row for each type. `difference` is the share that would have to change rotamer."""
        rows = []
        for name, labels in self.labels.items():
            gap = np.abs(self.simulated[name].mean(0) - self.library[name].mean(0)).sum() / 2
            rows.append({"type": name, "residues": len(labels), "difference": round(float(gap), 4)})
        return rows

    def rotamers(self) -> list[Row]:
        """A row for each rotamer of each type, averaged over the type's residues."""
        return [
            {"type": name, **row}
            for name in self.labels
            for row in _rows(name, self.simulated[name].mean(0), self.library[name].mean(0))
        ]

    def residues(self) -> list[Row]:
        """A row for each rotamer of each residue."""
        return [
            {"residue": label, "type": name, **row}
            for name, labels in self.labels.items()
            for k, label in enumerate(labels)
            for row in _rows(name, self.simulated[name][k], self.library[name][k])
        ]

    def plot(self, path: PathLike) -> None:
        """Draw each type's commonest rotamers. The extension chooses the format."""
        from rotamer_plugin.plots.populations import plot_populations

        title = f"{os.path.basename(self.source)}, {self.frames} frames"
        plot_populations(path, title, self.types(), self.rotamers())


def _rows(name: str, simulated: np.ndarray, library: np.ndarray) -> list[Row]:
    """Leave out the rotamers that are never seen and hardly expected."""
    columns = KINDS[name].labels, simulated.round(4).tolist(), library.round(4).tolist()
    return [
        {"rotamer": rotamer, "simulated": seen, "library": expected}
        for rotamer, seen, expected in zip(*columns, strict=True)
        if seen or expected >= 0.001
    ]


def _torsion_atoms(model: Model) -> NDArray[np.int64]:
    """Return (n, 6, 4), the atoms of phi, psi and four chi, with -1 where there is none."""
    scene, index = model.scene, model.atom_index
    atoms = np.full((len(scene), 6, 4), -1)
    outer = []
    for link, own, far in ((scene.previous, N, C), (scene.following, C, N)):
        element = 6 if far == C else 7
        caps = np.append(model.obstacle_atoms[scene.obstacle_element == element], -1)
        capped = caps[nearest(scene.xyz[:, own], model.xyz[caps[:-1]], 1.8)]
        outer.append(np.where(link >= 0, index[link, far], capped))
    path = np.column_stack([outer[0], index[:, [N, CA, C]], outer[1]])
    atoms[:, 0], atoms[:, 1] = path[:, :4], path[:, 1:]
    for kind, residue in enumerate(RESIDUE_TYPES):
        rows = np.flatnonzero(scene.types == kind)
        for k, names in enumerate(residue.chi_atoms):
            atoms[rows, 2 + k] = index[rows][:, [residue.atoms.index(name) for name in names]]
    return atoms


def _measure(frames: Trajectory, atoms: np.ndarray) -> NDArray[np.float64]:
    """Return (frames, n, 6) degrees. Bonds may cross the periodic box."""
    known = (atoms >= 0).all(axis=2)
    angles = np.full((len(frames), *known.shape), np.nan)
    angles[:, known] = mdtraj.compute_dihedrals(frames, atoms[known], periodic=all(cells(frames)))
    return np.degrees(angles)


def populations(
    trajectory: TrajectorySource,
    topology: Any = None,
    *,
    stride: int = 1,
    library: LibrarySource = None,
    smoothing: float | None = None,
) -> Populations:
    """Count the rotamers of each complete side chain, in constant memory.

    trajectory, topology, stride : As in `pack_trajectory`. The first frame tells which prolines
        are cis and which cysteines are bonded.
    """
    maps, frames = load_library(library, smoothing), Frames(trajectory, topology, stride)
    chunks = frames.chunks(
        _RESIDUES_AT_A_TIME // (sum(r.is_protein for r in frames.topology.residues) + 20)
    )
    first = next(chunks)
    atoms = read_topology(frames.topology.to_openmm(), 10 * first.xyz[0].astype(np.float64))
    (model,) = in_memory(frames.name, atoms, Header(cell=cells(first)[0])).models
    scene, torsions, special = model.scene, _torsion_atoms(model), in_subtype(model.scene)
    usable = model.complete & (CHI_COUNT[scene.types] > 0)
    if not usable.any():
        raise RotamerError(f"{frames.name}: has no complete side chain. Give an all-atom protein.")
    names = np.array([RESIDUE_TYPES[kind].name for kind in scene.types])
    members = {
        str(name): np.flatnonzero(usable & (names == name)) for name in np.unique(names[usable])
    }
    seen = {name: np.zeros((len(rows), len(KINDS[name].labels))) for name, rows in members.items()}
    expected, count = {name: np.zeros_like(table) for name, table in seen.items()}, 0
    for part in progress(chain([first], chunks), "blocks of frames"):
        if not np.isfinite(part.xyz).all():
            raise RotamerError(
                f"{frames.name}: has coordinates that are not numbers. Cut it short."
            )
        angles, count = _measure(part, torsions), count + len(part)
        for name, rows in members.items():
            rotamer = KINDS[name].rotamer_of(angles[:, rows, 2:])
            np.add.at(seen[name], (np.arange(len(rows)), rotamer), 1)
            for is_special, kind in enumerate(kinds_of(name)):
                if (own := special[rows] == is_special).any():
                    phi, psi = (angles[:, rows[own], k] for k in (0, 1))
                    expected[name][own] += maps[kind].probabilities(phi, psi).sum(axis=0)
    labels = np.array(residue_labels(model.labels))
    return Populations(
        frames.name,
        count,
        {name: labels[rows].tolist() for name, rows in members.items()},
        {name: table / count for name, table in seen.items()},
        {name: table / count for name, table in expected.items()},
    )
