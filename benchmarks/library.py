"""Measure the library: held-out likelihood, FASPR's accuracy on it, bandwidths and speed."""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from rotamer_plugin import compare, export, load_library
from rotamer_plugin.chemistry import TYPE_INDEX
from rotamer_plugin.fitting.bandwidth import read_curves
from rotamer_plugin.fitting.entries import find_entries
from rotamer_plugin.fitting.observations import observe
from rotamer_plugin.fitting.settings import FitSettings
from rotamer_plugin.library.kinds import KINDS, TYPES
from rotamer_plugin.tables import format_rows


def held_out(folder, ordered):
    """Return each type's (phi, psi, chi), as deposited: nothing is flipped, no leucine dropped."""
    settings = FitSettings(max_resolution=99, max_r_factor=1, flips=False)
    rows = np.concatenate([observe(settings, entry) for entry in find_entries(folder)[0]])
    rows, found = rows[rows["complete"] & rows["single"]], {}
    for name in TYPES:
        own = rows[rows["type"] == TYPE_INDEX[name]]
        if ordered:
            own = own[own["relative_b"] <= np.nanpercentile(own["relative_b"], 75)]
        own = own[np.isfinite(own["backbone"]).all(1)]
        found[name] = (*own["backbone"].T.astype(float), own["chi"].astype(float))
    return found


def losses(maps, phi, psi, chi):
    """Return (2, n): -ln P of the wells, bilinear, and -ln density of the angles given those."""
    rotamer, p = maps.kind.rotamer_of(chi), 1e-5
    (a, u), (b, v) = np.divmod((phi + 180) / 10, 1), np.divmod((psi + 180) / 10, 1)
    for i, j in np.ndindex(2, 2):
        corner = maps.probability[(a.astype(int) + i) % 36, (b.astype(int) + j) % 36, rotamer]
        p = p + abs(1 - i - u) * abs(1 - j - v) * corner
    angles = maps.log_density(phi, psi, chi, rotamer) - np.log(
        maps.probabilities(phi, psi, rotamer)
    )
    return -np.array([np.log(p), angles])


def likelihood(args):
    with tempfile.TemporaryDirectory() as scratch:
        libraries = {"published": load_library(args.published)}
        for name, source, smoothing in (("paper", "paper", 5), ("ours", args.library, None)):
            export(Path(scratch, name), "dunbrack", source, smoothing)
            libraries[name] = load_library(Path(scratch, name))
    for ordered in (True, False):
        data = held_out(args.natives, ordered)
        found = {
            name: {
                label: losses(library[name], *data[name]) for label, library in libraries.items()
            }
            for name in TYPES
        }
        pooled = [found[name] for name in TYPES if name != "PRO"]
        found["all but PRO"] = {k: np.hstack([of[k] for of in pooled]) for k in libraries}
        rows = [
            {"type": name, "n": of["ours"].shape[1]}
            | {f"wells {label}": f"{loss[0].mean():.4f}" for label, loss in of.items()}
            | {f"chi {label}": f"{loss[1].mean():.3f}" for label, loss in of.items()}
            for name, of in found.items()
        ]
        gain = found["all but PRO"]["published"][0] - found["all but PRO"]["ours"][0]
        print(
            "ordered" if ordered else "all", format_rows(rows if ordered else rows[-1:]), sep="\n"
        )
        print(f"gain in the wells: {gain.mean():.4f} +- {gain.std() / len(gain) ** 0.5:.4f} nats\n")
        for step in (0, 2, 5, 10, 20, 25) if ordered and not args.library else ():
            library = load_library(smoothing=step)
            loss = np.hstack([losses(library[n], *data[n]) for n in TYPES if n != "PRO"]).mean(1)
            print(f"step-down {step:2}: wells {loss[0]:.4f}, chi {loss[1]:.3f}")


def faspr_accuracy(args, source, smoothing):
    with tempfile.TemporaryDirectory() as scratch:
        program, packed = shutil.copy(args.program, scratch), Path(scratch, "packed")
        export(scratch, "faspr", source, smoothing)
        packed.mkdir()
        for path in sorted(Path(args.backbones).iterdir()):
            command = [program, "-i", path, "-o", packed / path.name]
            subprocess.run(command, check=True, capture_output=True)
        summary = compare(args.natives, packed).summary()
    return {**summary["ordered"], "clashes": summary["clashes"]}


def faspr(args):
    sources = {"published": (args.published, None)}
    sources |= {f"ours, {step}%": (args.library, step) for step in (0, 5)}
    print(format_rows([{"library": k, **faspr_accuracy(args, *v)} for k, v in sources.items()]))


def bandwidths(_):
    rows = [
        {"library": label, "type": name, "rotamer": curve.rotamer, "estimate": curve.estimate}
        | {f"{step}%": round(curve.kappa(step)) for step in (0, 5, 20)}
        for label in ("paper", "default")
        for name in ("SER", "VAL", "CYS")
        for curve in read_curves(load_library(label).record, name)
    ]
    print(format_rows(rows))


def speed(_):
    load = (
        "import numpy, time; a = time.process_time(); import rotamer_plugin;"
        "l = rotamer_plugin.load_library(); b = time.process_time(); l.table(60);"
        "print(b - a, time.process_time() - b)"
    )
    runs = [subprocess.check_output([sys.executable, "-c", load]).split() for _ in range(5)]
    print("import and load {:.3f} s, table {:.3f} s".format(*np.median(np.array(runs, float), 0)))
    random, rows = np.random.default_rng(0), []
    phi, psi, chi = random.uniform(-180, 180, (3, 1_000_000))
    for name in ("SER", "LEU", "GLN", "ARG"):
        maps, rotamer = load_library()[name], random.integers(len(KINDS[name].wells), size=len(phi))
        rows.append({"type": name})
        for method in ("probabilities", "means", "widths", "densities"):
            columns = (phi, psi, chi, rotamer) if method == "densities" else (phi, psi, rotamer)
            rows[-1][method] = None
            if method != "densities" or maps.chi_density is not None:
                getattr(maps, method)(*(column[:1] for column in columns))
                start = time.process_time()
                getattr(maps, method)(*columns)
                rows[-1][method] = round(time.process_time() - start, 2)
    print("CPU seconds for a million look-ups", format_rows(rows), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for run, arguments in (
        (likelihood, ("natives", "published", "--library")),
        (faspr, ("natives", "backbones", "published", "program", "--library")),
        (bandwidths, ()),
        (speed, ()),
    ):
        command = commands.add_parser(run.__name__)
        command.set_defaults(run=run)
        for argument in arguments:
            command.add_argument(argument)
    args = parser.parse_args()
    args.run(args)
