"""Time every command and public function on a small and a large structure.

    python benchmarks/timings.py SMALL LARGE CORPUS [--faspr FASPR] [--only WORD]

Times are CPU seconds on one thread, with the kernels compiled. A command's time includes starting
Python. A function is timed after one call on the small input. Quick tasks give their best of three.
CORPUS is a folder of crystal structures, of which fit and train take 10, then 100.
"""

import argparse
import itertools
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import types
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import gemmi
import mdtraj
import numpy as np
import openmm
from forces_common import bare_system
from openmm import app
from threadpoolctl import threadpool_limits

import openmm_forces
import rotamer_plugin as rotamer

FRAMES = 10
CORPUS_FILES = {"small": 10, "large": 100}
# {0} is the folder of one size's files.
ON_EACH_SIZE = (
    "pack {0}/bare.pdb -o out.pdb",
    "pack {0}/bare.pdb -o out.cif --json",
    "pack {0}/bare.pdb -o out.pdb --energy scwrl3",
    "rank {0}/bare.pdb -o out.lib",
    "score {0}/full.pdb",
    "compare {0}/full.pdb {0}/full.pdb",
    "rebuild {0}/bare.xtc -t {0}/bare.pdb -o out.xtc",
    "populations {0}/full.xtc -t {0}/full.pdb",
    "relax {0}/full.pdb -o out.pdb",
    "plot SER -o out.png --structure {0}/full.pdb",
    "fit {0}/corpus -o out.npz --smoothing 5 --jobs 1",
    "train {0}/corpus -o weights.npz --steps 10 --threads 1",
)
ONCE = (
    "--help",
    "pack --help",
    "export --format dunbrack -o out.lib",
    "export --format faspr -o out.bin",
    "export --format openmm -o out.xml",
    "calibrate amber99sb.xml -o out.npz --cycles 120",
    "calibrate amber99sb.xml -o out.npz --cycles 1200",
)
ROTAMER = (sys.executable, "-m", "rotamer_plugin")


def prepare(path: Path, folder: Path) -> int:
    """Write the protein alone, whole and as a backbone, and a short trajectory of each."""
    folder.mkdir()
    structure = rotamer.pack(path, only_missing=True).structure
    index = structure.models[0].atom_index
    for name, kept in (("full", index), ("bare", index[:, :4])):
        pdb = folder / f"{name}.pdb"
        structure.without(~np.isin(np.arange(len(structure.atoms)), kept)).write(pdb)
        frames = mdtraj.load(str(pdb))[[0] * FRAMES]
        frames.xyz += np.random.default_rng(0).normal(0, 0.002, frames.xyz.shape).astype("f4")
        frames.save(str(folder / f"{name}.xtc"))
    return len(index)


def time_command(program: Sequence[str], words: str) -> float:
    Path("weights.npz.checkpoint").unlink(missing_ok=True)
    one_thread = dict.fromkeys(
        ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENMM_CPU_THREADS"), "1"
    )
    command = [*program, *words.split()]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=os.environ | one_thread)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])


def time_call(function: Callable[[], Any]) -> float:
    start = time.process_time()
    function()
    return time.process_time() - start


def functions(size: str) -> Iterator[tuple[str, Callable[[], Any]]]:
    bare, full = f"{size}/bare.pdb", f"{size}/full.pdb"
    structure, pdbs = rotamer.read_structure(full), [app.PDBFile(path) for path in (bare, full)]
    scene, frames = structure.scenes[0], mdtraj.load(f"{size}/bare.xtc", top=bare)
    simulated = mdtraj.load(f"{size}/full.xtc", top=full)
    residue = structure.models[0].labels.residue_label(int((scene.types == 10).argmax())).split()[1]

    def add_forces(**options: Any) -> tuple[openmm.System, Any]:
        system = bare_system(pdbs[1].topology.getNumAtoms())
        return system, openmm_forces.add_rotamer_forces(system, pdbs[1].topology, **options)

    system, locked = add_forces(form="locked", positions=pdbs[1].positions)
    context = openmm.Context(system, openmm.VerletIntegrator(0.001))
    context.setPositions(pdbs[1].positions)
    turns = itertools.cycle([rotamer.pack(full).structure.atoms.xyz / 10, pdbs[1].positions])
    reporter, state = openmm_forces.RotamerReporter(None, 1), context.getState(positions=True)
    simulation = types.SimpleNamespace(system=system, topology=pdbs[1].topology, currentStep=1)
    ranking, theirs = rotamer.rank(bare), gemmi.read_structure(full)
    theirs.setup_entities()

    yield "read_structure", lambda: rotamer.read_structure(full).scenes
    yield "gemmi: read_structure", partial(gemmi.read_structure, full)
    yield "Structure.write", partial(structure.write, "out.pdb")
    yield "gemmi: write_pdb", partial(theirs.write_pdb, "out.pdb")
    yield "Structure.write, as mmCIF", partial(structure.write, "out.cif")
    yield "gemmi: as mmCIF", lambda: theirs.make_mmcif_document().write_file("out.cif")
    yield "pack", partial(rotamer.pack, bare)
    yield (
        "pack, of a gemmi.Structure",
        partial(rotamer.pack, rotamer.read_structure(bare).to_gemmi()),
    )
    yield "pack, of a Modeller", partial(rotamer.pack, pdbs[0])
    yield "pack, one mutation", partial(rotamer.pack, full, mutate=f"{residue}:TRP")
    yield "pack_files", partial(rotamer.pack_files, bare, "out.pdb")
    yield "pack_arrays", partial(rotamer.pack_arrays, scene.types, scene.xyz)
    yield (
        "add_side_chains",
        lambda: rotamer.add_side_chains(app.Modeller(pdbs[0].topology, pdbs[0].positions)),
    )
    yield "pack_trajectory", partial(rotamer.pack_trajectory, frames)
    yield "populations", partial(rotamer.populations, simulated)
    yield "rank", partial(rotamer.rank, bare)
    yield "Ranking.write", partial(ranking.write, "out.lib")
    yield "rank_files", partial(rotamer.rank_files, bare, "out.lib")
    yield "rotamer_states", partial(rotamer.rotamer_states, full, residue)
    yield "score", partial(rotamer.score, full)
    yield "score_files", partial(rotamer.score_files, full, "out.csv")
    yield "compare", lambda: rotamer.compare(full, full).summary()
    yield "add_rotamer_forces", add_forces
    yield (
        "add_rotamer_forces, locked",
        partial(add_forces, form="locked", positions=pdbs[1].positions),
    )
    yield "LockedForces.energies", partial(locked.energies, context)
    yield "LockedForces.reassign", lambda: locked.reassign(context, next(turns))
    yield "RotamerReporter.report", partial(reporter.report, simulation, state)
    yield "relax", partial(openmm_forces.relax, full)
    yield "relax_files", partial(openmm_forces.relax_files, full, "out.pdb")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("small", "large", "corpus"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("--faspr", type=os.path.abspath, help="its program, to time beside ours")
    parser.add_argument("--only", default="", metavar="WORD", help="the tasks with this word")
    args = parser.parse_args()

    def best(timer: Callable[[], float]) -> float:
        first = timer()
        return first if first > 2 else min(first, timer(), timer())

    def show(task: str, *timers: Callable[[], float]) -> None:
        if args.only in task:
            print(f"| `{task}` | {' | '.join(f'{best(t):.2g}' for t in timers)} |", flush=True)

    with tempfile.TemporaryDirectory() as work, threadpool_limits(1):
        os.chdir(work)
        openmm.Platform.getPlatformByName("CPU").setPropertyDefaultValue("Threads", "1")
        sizes = [prepare(getattr(args, size), Path(size)) for size in CORPUS_FILES]
        for size, count in CORPUS_FILES.items():
            os.mkdir(f"{size}/corpus")
            for path in sorted(args.corpus.iterdir())[:count]:
                shutil.copy(path, f"{size}/corpus")
        print(f"| Task | {sizes[0]:,} residues | {sizes[1]:,} residues |\n|---|---|---|")
        for (task, small), (_, large) in zip(*map(functions, CORPUS_FILES), strict=True):
            if args.only in task:
                small()
            show(task, partial(time_call, small), partial(time_call, large))
        commands = [("rotamer", ROTAMER, words) for words in ON_EACH_SIZE]
        commands += [("FASPR", [args.faspr], "-i {0}/bare.pdb -o out.pdb")] * bool(args.faspr)
        for name, program, words in commands:
            timers = [partial(time_command, program, words.format(size)) for size in CORPUS_FILES]
            show(f"{name} {words.replace('{0}/', '')}", *timers)
        for words in ONCE:
            show(f"rotamer {words}", partial(time_command, ROTAMER, words))


if __name__ == "__main__":
    main()
