"""Building side chains on every frame of a trajectory."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.adapters.columns import in_memory, refuse
from rotamer_plugin.adapters.frames import (
    Frames,
    Trajectory,
    TrajectorySource,
    cells,
    frame_writer,
    mdtraj,
)
from rotamer_plugin.adapters.topology import open_ends, write_topology
from rotamer_plugin.chemistry import CYS
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.filenames import PathLike
from rotamer_plugin.files import atomic_output, protect
from rotamer_plugin.packing.pack import pack
from rotamer_plugin.parallel.workers import run_each
from rotamer_plugin.progress import progress
from rotamer_plugin.structure import Structure
from rotamer_plugin.structure.atoms import Atoms, Header, Link
from rotamer_plugin.structure.openmm_objects import read_topology
from rotamer_plugin.structure.oxygens import add_oxygens

_FRAMES_A_TASK = 8


@dataclass(frozen=True, eq=False)
class _Builder:
    """What all frames share. The first one has set the disulfides, and the atoms that result."""

    name: str
    atoms: Atoms
    ends: NDArray[np.bool_]
    options: dict[str, Any]
    links: tuple[tuple[Link, Link], ...] = ()
    result: NDArray[np.str_] | None = None

    def build(self, number: int, xyz: np.ndarray, cell: tuple[float, ...] | None) -> Structure:
        name = f"{self.name}, frame {number}"
        atoms = replace(self.atoms, xyz=10 * xyz.astype(np.float64))
        structure = in_memory(name, atoms, Header(cell=cell, links=self.links))
        packed = pack(add_oxygens(structure, self.ends), **self.options).structure
        if self.result is not None and not np.array_equal(packed.atoms.name, self.result):
            (model,) = structure.models
            odd = model.residues.first[model.problem > 0][:3]
            raise RotamerError(
                f"{name}: gives other atoms than the first frame. Check the backbone of "
                f"{', '.join(map(atoms.residue_label, odd)) or 'both'}, and the topology."
            )
        return packed

    def like(self, first: Structure) -> "_Builder":
        (model,) = first.models
        partner, labels = model.scene.disulfide, model.labels
        links = tuple(
            (Link(labels.address(i), "SG"), Link(labels.address(partner[i]), "SG"))
            for i in np.flatnonzero(partner >= 0)
        )
        # This name keeps a free cysteine free, however near another one comes.
        thiols = model.scene_residues[(model.scene.types == CYS) & (partner < 0)]
        rows = model.atoms.row[np.isin(model.residues.of_atom, thiols)]
        free = np.isin(self.atoms.row, rows) & (self.atoms.residue_name == "CYS")
        atoms = replace(self.atoms, residue_name=np.where(free, "CYSH", self.atoms.residue_name))
        return replace(self, atoms=atoms, links=links, result=first.atoms.name)


class _Task(NamedTuple):
    builder: _Builder
    numbers: list[int]
    xyz: NDArray[np.float32]
    time: np.ndarray
    cells: list[tuple[float, ...] | None]


def _pack_frames(task: _Task) -> _Task:
    built = map(task.builder.build, task.numbers, task.xyz, task.cells)
    return task._replace(xyz=np.array([frame.atoms.xyz / 10 for frame in built], np.float32))


def _lost(task: _Task, cause: str) -> NoReturn:
    raise RotamerError(
        f"{task.builder.name}: the worker on frame {task.numbers[0]} died ({cause[:200]}). "
        "Check the free memory."
    )


def _packed_chunks(
    frames: Frames, stride: int, jobs: int, executor: Executor | None, options: dict[str, Any]
) -> Iterator[Trajectory]:
    chunks = frames.chunks(_FRAMES_A_TASK)
    first, original = next(chunks), frames.topology.to_openmm()
    atoms, cell = read_topology(original, 10 * first.xyz[0].astype(np.float64)), cells(first)[0]
    ends = open_ends(original, in_memory(frames.name, atoms, Header(cell=cell)).models[0])
    builder = _Builder(frames.name, atoms, ends, options)
    built = builder.build(0, first.xyz[0], cell)
    topology = mdtraj.Topology.from_openmm(write_topology(original, built.models[0]))
    builder, numbers = builder.like(built), count(0, stride)
    tasks = (
        _Task(builder, [next(numbers) for _ in part.time], part.xyz, part.time, cells(part))
        for part in chain([first], chunks)
    )
    ahead = 4 * jobs if executor is None else 256
    with closing(run_each(_pack_frames, tasks, _lost, jobs, executor, ahead)) as results:
        for done in results:
            box = np.array(done.cells) if all(done.cells) else None
            lengths, angles = (None, None) if box is None else (box[:, :3] / 10, box[:, 3:])
            yield Trajectory(done.xyz, topology, done.time, lengths, angles)


def pack_trajectory(
    trajectory: TrajectorySource,
    topology: Any = None,
    output: PathLike | None = None,
    *,
    stride: int = 1,
    jobs: int = 1,
    executor: Executor | None = None,
    **options: Any,
) -> Trajectory | None:
    """Build the side chains, and any missing O and OXT, on each frame by itself.

    trajectory, topology : An `mdtraj.Trajectory`, or a file of frames and the file of their atoms.
    output : An XTC, TRR or DCD file, written in constant memory, with the first frame beside it as
        PDB. Without one, the new `mdtraj.Trajectory` is returned.
    stride : Take every so many frames. jobs, executor : As for a batch of files.
    options : Keywords of `pack`, such as only_missing and select.
    """
    refuse(options, "pack_trajectory", "samples", "symmetry", "drop_clashing_waters")
    frames = Frames(trajectory, topology, stride)
    chunks = progress(_packed_chunks(frames, stride, jobs, executor, options), "blocks of frames")
    if output is None:
        parts = list(chunks)
        return parts[0].join(parts[1:], check_topology=False)
    beside = Path(output).with_suffix(".pdb")
    for path in (output, beside):
        protect([trajectory, topology, *options.values()], path)
    with frame_writer(output) as append, atomic_output(beside) as draft:
        for index, part in enumerate(chunks):
            if not index:
                part[0].save_pdb(draft.name)
            append(part)
    return None
