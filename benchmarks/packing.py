"""Accuracy and time of `rotamer pack` beside FASPR and other packers, on one thread.

    python benchmarks/packing.py NATIVE BACKBONES -o WORK --faspr PATH [--plot FILE]

BACKBONES holds the structures of NATIVE as PDB files cut down to N, CA, C and O. Times are CPU
seconds, the least of --repeats runs. Each packer's models are left in WORK/NAME.
"""

import argparse
import json
import os
import resource
import shlex
import subprocess
import sys
import time
from pathlib import Path

from threadpoolctl import threadpool_limits

from rotamer_plugin import pack
from rotamer_plugin.plots.canvas import new_figure, save_figure
from rotamer_plugin.tables import format_rows

ROTAMER = [sys.executable, "-m", "rotamer_plugin"]
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def cpu_seconds(commands):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    for command in commands:
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=os.environ | ONE_THREAD)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def in_process_seconds(files, folder):
    """Read, pack and write every file, with the package already loaded."""
    start = time.process_time()
    with threadpool_limits(1):
        for path in files:
            pack(path).write(folder / path.name)
    return time.process_time() - start


def time_packers(args):
    """Return {name: seconds}. The packers take turns, so that a busy spell costs them alike."""
    files = sorted(args.backbones.iterdir())
    names = ("rotamer", "rotamer in process", "rotamer scwrl3", "FASPR")
    folders = {name: args.output / name.replace(" ", "-") for name in names}
    for folder in folders.values():
        folder.mkdir(parents=True, exist_ok=True)

    def ours(name, *options):
        return cpu_seconds([[*ROTAMER, "pack", *files, "-o", folders[name], "-q", *options]])

    runs = (
        lambda: ours("rotamer"),
        lambda: in_process_seconds(files, folders["rotamer in process"]),
        lambda: ours("rotamer scwrl3", "--energy", "scwrl3"),
        lambda: cpu_seconds([args.faspr, "-i", f, "-o", folders["FASPR"] / f.name] for f in files),
    )
    for energy in ("learned", "scwrl3"):
        pack(files[0], energy=energy)  # Compile, if need be, before anything is timed.
    rounds = [[run() for run in runs] for _ in range(args.repeats)]
    seconds = dict(zip(names, map(min, zip(*rounds, strict=True)), strict=True))
    for name, command in (peer.split("=", 1) for peer in args.peer):
        record = args.output / f"{name}.seconds"
        if not record.exists():
            (args.output / name).mkdir(exist_ok=True)
            taken = cpu_seconds([[*shlex.split(command), args.backbones, args.output / name]])
            record.write_text(f"{taken:.1f}\n")
        seconds[name] = float(record.read_text())
    return seconds


def score(args, name):
    folder = args.output / name.replace(" ", "-")
    scorer = shlex.split(args.scorer) if args.scorer else [*ROTAMER, "compare"]
    result = json.loads(subprocess.check_output([*scorer, args.native, folder, "--json"]))
    row = {key: round(result["ordered"][key], 1) for key in ("chi1", "chi12", "recovery")}
    row |= {"rmsd": round(result["ordered"]["rmsd"], 3), "clashes": round(result["clashes"], 1)}
    return row | {key: result[key] for key in ("inverted", "missing")}


def plot(rows, count, path):
    figure = new_figure(6.4, 3.8)
    axes = figure.subplots()
    for row in rows:
        if row["packer"] != "rotamer in process":
            place, ours = (row["seconds"], row["recovery"]), row["packer"].startswith("rotamer")
            axes.scatter(*place, s=70, color="tab:blue" if ours else "tab:gray", zorder=3)
            label = f"{row['packer']}\nclashes: {row['clashes']:g}"
            axes.annotate(label, place, (9, 0), textcoords="offset points", va="center")
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlim(
        min(row["seconds"] for row in rows) / 1.6, max(row["seconds"] for row in rows) * 4
    )
    axes.margins(y=0.15)
    axes.set_xlabel(f"CPU seconds for {count} structures, one thread")
    axes.set_ylabel("Side chains with every chi within 20° (%)")
    axes.set_title("Clashes are per 1,000 residues", loc="right", fontsize="small")
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    save_figure(figure, path)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("native", type=Path)
    parser.add_argument("backbones", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="WORK")
    parser.add_argument("--faspr", type=os.path.abspath, required=True, help="its binary")
    parser.add_argument(
        "--peer",
        action="append",
        default=[],
        metavar="NAME=COMMAND",
        help="run as COMMAND BACKBONES OUT, once: its time is kept in WORK/NAME.seconds",
    )
    parser.add_argument("--scorer", metavar="COMMAND", help="default: rotamer compare")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--plot", metavar="FILE")
    args = parser.parse_args()
    seconds = time_packers(args)
    rows = [
        {"packer": name, "seconds": round(taken, 2), "speed": round(seconds["FASPR"] / taken, 2)}
        | score(args, name)
        for name, taken in seconds.items()
    ]
    print(format_rows(rows), end="")
    if args.plot:
        plot(rows, len(list(args.backbones.iterdir())), args.plot)


if __name__ == "__main__":
    main()
