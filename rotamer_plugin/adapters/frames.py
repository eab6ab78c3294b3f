"""Reading and writing trajectories through MDTraj, a few frames at a time."""

import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from rotamer_plugin.errors import RotamerError
from rotamer_plugin.filenames import PathLike
from rotamer_plugin.files import atomic_output
from rotamer_plugin.structure.atoms import real_cell

try:
    import mdtraj
except ImportError as error:
    raise RotamerError("Trajectories need MDTraj. Run: pip install mdtraj") from error

Trajectory: TypeAlias = mdtraj.Trajectory
TrajectorySource: TypeAlias = Trajectory | PathLike
_ATOMS_AT_A_TIME = 2_000_000


@contextmanager
def _through_mdtraj(path: object, remedy: str) -> Iterator[None]:
    """Name the file in any error, and keep the DCD reader's chatter off standard output."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except RotamerError:
        raise
    except Exception as error:  # Each of its formats raises its own kinds.
        cause = " ".join(str(error).split())[:200].rstrip(".")
        raise RotamerError(f"{path}: MDTraj cannot read it ({cause}). {remedy}") from error
    finally:
        os.dup2(saved, 1)
        os.close(saved)


class Frames:
    """A trajectory in memory or in a file. `topology` is a file, or a Topology of MDTraj's."""

    def __init__(self, source: TrajectorySource, topology: Any = None, stride: int = 1) -> None:
        if stride < 1:
            raise RotamerError(f"The stride is {stride}. Give 1 or more.")
        self._source, self._stride = source, stride
        if isinstance(source, mdtraj.Trajectory):
            self.name, self.topology = "the trajectory", source.topology
            return
        self.name = os.fspath(source)
        if not isinstance(topology, mdtraj.Topology):
            path = os.fspath(topology or source)
            with _through_mdtraj(path, "Give --topology a PDB, GRO, PSF or prmtop file."):
                topology = mdtraj.load_topology(path)
        self.topology = topology

    def chunks(self, most: int) -> Iterator[Trajectory]:
        """Yield up to `most` frames at a time, and fewer if they are large."""
        size = max(1, min(most, _ATOMS_AT_A_TIME // max(self.topology.n_atoms, 1)))
        source, count = self._source, 0
        if isinstance(source, mdtraj.Trajectory):
            kept = np.arange(0, len(source), self._stride)
            parts = (
                source.slice(kept[k : k + size], copy=False) for k in range(0, len(kept), size)
            )
        else:
            parts = mdtraj.iterload(self.name, size, top=self.topology, stride=self._stride)
        remedy = f"Check that it is whole, and has the topology's {self.topology.n_atoms} atoms."
        while True:
            with _through_mdtraj(self.name, remedy):
                if (part := next(parts, None)) is None:
                    break
            count += len(part)
            yield part
        if not count:
            raise RotamerError(f"{self.name}: has no frames. Give a trajectory.")


def cells(frames: Trajectory) -> list[tuple[float, ...] | None]:
    """Return each frame's box as in `Header.cell`."""
    if frames.unitcell_lengths is None:
        return [None] * len(frames)
    rows = np.hstack([10 * frames.unitcell_lengths, frames.unitcell_angles]).tolist()
    return [real_cell(row) for row in rows]


@contextmanager
def frame_writer(path: PathLike) -> Iterator[Callable[[Trajectory], None]]:
    """Yield what appends frames to a file, which appears only if the block ends well."""
    suffix = Path(path).suffix.lower()
    formats = mdtraj.formats
    kinds = {".xtc": formats.XTCTrajectoryFile, ".trr": formats.TRRTrajectoryFile}
    if suffix not in (*kinds, ".dcd"):
        raise RotamerError(f"{path}: is not named as a trajectory. End it in .xtc, .trr or .dcd.")

    def append(frames: Trajectory) -> None:
        if suffix in kinds:
            file.write(frames.xyz, frames.time, box=frames.unitcell_vectors)
        else:
            lengths = None if frames.unitcell_lengths is None else 10 * frames.unitcell_lengths
            file.write(10 * frames.xyz, lengths, frames.unitcell_angles)

    opener = kinds.get(suffix, formats.DCDTrajectoryFile)
    with atomic_output(path) as draft, opener(draft.name, "w") as file:
        yield append
