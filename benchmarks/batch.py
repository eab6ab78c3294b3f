"""Time `rotamer pack` on many small files: one job, several jobs and Dask, with their bytes.

    python benchmarks/batch.py [--files 1000] [--jobs 2]

Each file is ubiquitin's backbone with its own noise. Times are wall times of the whole command, so
the cores must be idle. The overhead is the wall time of a task that does nothing.
"""

import argparse
import hashlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from distributed import Client, LocalCluster

from rotamer_plugin import read_structure
from rotamer_plugin.batches.run import Batch, Outcome, run_batch
from rotamer_plugin.batches.tasks import Task, Tasks
from rotamer_plugin.tables import format_rows

UBIQUITIN = Path(__file__).parent.parent / "examples" / "structures" / "1ubi.pdb"


def make_files(folder: Path, count: int) -> None:
    structure, random = read_structure(UBIQUITIN), np.random.default_rng(0)
    atoms = structure.atoms
    backbone = structure.without(~np.isin(atoms.name, ["N", "CA", "C", "O"]) | atoms.hetero)
    folder.mkdir()
    for k in range(count):
        noise = random.normal(0, 0.03, backbone.atoms.xyz.shape)
        backbone.moved(backbone.atoms.xyz + noise).write(folder / f"{k:06}.pdb")


def run_pack(source: Path, output: Path, *options: str) -> tuple[float, str]:
    """Return the seconds, and a digest of the names and bytes written."""
    command = [sys.executable, "-m", "rotamer_plugin", "pack", str(source), "-o", f"{output}/"]
    start = time.perf_counter()
    subprocess.run([*command, "-q", *options], check=True)
    seconds, digest = time.perf_counter() - start, hashlib.sha256()
    for path in sorted(output.iterdir()):
        digest.update(path.name.encode() + path.read_bytes())
    return seconds, digest.hexdigest()


def nothing(task: Task) -> Outcome:
    return Outcome(task.source, task.target)


def overhead(source: Path, batch: Batch) -> float:
    """Return the milliseconds a task, from finding the file to taking its outcome."""
    start = time.perf_counter()
    tally = run_batch(nothing, Tasks(source, "unused", os.fspath), batch, "nothing", ())
    assert not tally.errors, tally.errors[0]
    return 1000 * (time.perf_counter() - start) / tally.done


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        work, found = Path(name), {}
        make_files(source := work / "in", args.files)
        run_pack(source / "000000.pdb", work / "warm")  # Compiles the kernels, if need be.
        for jobs in (1, args.jobs):
            timed = run_pack(source, work / str(jobs), f"--jobs={jobs}")
            found[f"--jobs {jobs}"] = *timed, overhead(source, Batch(jobs=jobs))
        local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
        with LocalCluster(n_workers=args.jobs, **local) as cluster, Client(cluster) as client:
            timed = run_pack(source, work / "dask", f"--scheduler={cluster.scheduler_address}")
            idle = overhead(source, Batch(executor=client.get_executor(pure=False)))
            found[f"Dask, {args.jobs} workers"] = *timed, idle
    base, digest, _ = found["--jobs 1"]
    rows = [
        {
            "way": way,
            "seconds": round(seconds, 1),
            "speed-up": round(base / seconds, 2),
            "same bytes": own == digest,
            "overhead, ms a task": round(idle, 2),
            "hours a million": round(seconds / args.files * 1e6 / 3600, 1),
        }
        for way, (seconds, own, idle) in found.items()
    ]
    print(format_rows(rows), end="")
    sys.exit(not all(row["same bytes"] for row in rows))


if __name__ == "__main__":
    main()
