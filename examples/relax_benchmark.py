"""Compare potentials by relaxing crystal structures: Table 2 of Shapovalov and Dunbrack (2011).

    python examples/relax_benchmark.py NATIVE... -o FOLDER --library ours:5 --library FILE.lib

Each backbone is packed and relaxed many times, under both protocols, with no rotamer forces and
with those of each library. Repacking uses the SCWRL3 energy and the library under test, so only
the library differs. A better potential leaves the decoys nearer to the native structure.

To try a potential of your own, edit `my_potential` and add --mine. FOLDER keeps every finished
run, so the same command goes on after an interruption, and --report-only shows what is there.
"""

import argparse
import inspect
import json
import zlib
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import openmm
from scipy import stats

from openmm_forces import relax
from rotamer_plugin import compare, pack
from rotamer_plugin.chemistry import CB, TYPE_INDEX
from rotamer_plugin.comparison import SWAPPED
from rotamer_plugin.files import atomic_output
from rotamer_plugin.geometry import measure_chi, superposed
from rotamer_plugin.library import load_library
from rotamer_plugin.plots.canvas import new_figure, save_figure
from rotamer_plugin.progress import progress
from rotamer_plugin.structure import read_structure
from rotamer_plugin.tables import format_rows

NO_FORCES = "no forces"
# For each measure: its digits, and whether a change is in percent or in its own unit.
MEASURES = {
    "backbone_rmsd": (3, True),
    "all_atom_rmsd": (3, True),
    "chi_within_40": (1, False),
    "chi_within_10": (1, False),
    "energy_without_rotamer": (0, False),
}


def my_potential(system, topology):
    """Add any OpenMM forces. This one pulls each Asn chi2 toward -30 degrees."""
    force = openmm.PeriodicTorsionForce()
    for residue in topology.residues():
        if residue.name == "ASN":
            index = {atom.name: atom.index for atom in residue.atoms()}
            atoms = [index[name] for name in ("CA", "CB", "CG", "OD1")]
            force.addTorsion(*atoms, 1, np.radians(150), 2.0)
    system.addForce(force)


# An edited potential gets a new name, so that runs of the old one are not taken for it.
MINE = f"mine-{zlib.crc32(inspect.getsource(my_potential).encode()):08x}"


@cache
def library_of(text):
    """Read FILE, FILE:SMOOTHING or ours:SMOOTHING."""
    name, _, smoothing = text.rpartition(":")
    if not smoothing.isdigit():
        name, smoothing = text, None
    return load_library(None if name == "ours" else name, smoothing and float(smoothing))


def settings_of(condition, first_library):
    """Return the options of `relax`. Runs without a library's forces repack with the first."""
    plain = {"library": first_library, "rotamer_forces": "none"}
    special = {NO_FORCES: plain, MINE: plain | {"potential": my_potential}}
    settings = special.get(condition, {"library": condition})
    return settings | {"library": library_of(settings["library"]), "energy": "scwrl3"}


def asparagine_chi2(scene):
    chi = measure_chi(scene.types, scene.xyz)[scene.types == TYPE_INDEX["ASN"], 1]
    return np.degrees(chi[~np.isnan(chi)]).round(1).tolist()


def rmsd(native, model):
    """Return the RMSD of the backbone and of all heavy atoms, with the backbones superposed."""
    known = ~np.isnan(native.xyz[:, :CB, 0])
    xyz = superposed(model.xyz, model.xyz[:, :CB][known], native.xyz[:, :CB][known])
    twins = np.take_along_axis(xyz, SWAPPED[native.types][:, :, None], axis=1)
    squares = ((np.stack([xyz, twins]) - native.xyz) ** 2).sum(axis=3)
    total = np.nansum(squares, axis=2).min(axis=0).sum()
    return np.nanmean(squares[0, :, :CB]) ** 0.5, (total / np.isfinite(squares[0]).sum()) ** 0.5


def run(job):
    """Make and measure one decoy."""
    decoy, path, protocol, condition, first_library = job
    native = read_structure(path)
    backbone = native.models[0].atom_index[:, :CB]
    bare = native.without(np.setdiff1d(np.arange(len(native.atoms)), backbone))
    settings = settings_of(condition, first_library)
    start = pack(bare, energy="scwrl3", library=settings["library"]).structure
    relaxed = relax(start, protocol=protocol, decoy=decoy, **settings)
    scores, scene = relaxed.scores[0], relaxed.structure.scenes[0]
    errors = compare(native, relaxed.structure).chi_error
    errors = errors[~np.isnan(errors)]
    backbone_rmsd, all_atom_rmsd = rmsd(native.scenes[0], scene)
    return {
        "job": job,
        "backbone_rmsd": backbone_rmsd,
        "all_atom_rmsd": all_atom_rmsd,
        "chi_within_40": 100 * np.mean(errors <= 40),
        "chi_within_10": 100 * np.mean(errors <= 10),
        "score": scores["total"],
        "energy_without_rotamer": scores["total"] - scores["rotamer"] - scores["potential"],
        "asn_chi2": asparagine_chi2(scene),
    }


def collect(jobs, store, workers):
    """Run the jobs that `store` lacks, and add each to it. No workers runs none."""
    done = json.loads(store.read_text()) if store.exists() else []
    results = {tuple(result["job"]): result for result in done}
    if workers and (waiting := [job for job in jobs if job not in results]):
        pool = ProcessPoolExecutor(workers)
        try:
            for result in progress(pool.map(run, waiting), "relaxing", len(waiting)):
                results[result["job"]] = result
                with atomic_output(store) as stream:
                    stream.write(json.dumps(list(results.values())).encode())
        finally:
            pool.shutdown(cancel_futures=True)
    return results


def table(runs, protocols, conditions):
    """`runs` is (decoys, proteins, protocols, conditions). Intervals are 95%, over proteins."""
    rows = []
    for (p, protocol), (measure, (digits, relative)) in product(
        enumerate(protocols), MEASURES.items()
    ):
        means = np.vectorize(lambda run, key=measure: run[key])(runs[:, :, p]).mean(axis=0)
        row = {
            "protocol": protocol,
            "measure": measure,
            NO_FORCES: f"{means[:, 0].mean():.{digits}f}",
        }
        for column, condition in enumerate(conditions[1:], 1):
            change = means[:, column] - means[:, 0]
            if relative:
                change *= 100 / means[:, 0].mean()
            margin = stats.sem(change) * stats.t.ppf(0.975, len(change) - 1)
            unit = "%" if relative else ""
            row[Path(condition).name] = f"{change.mean():+.1f}{unit} ± {margin:.1f}"
        rows.append(row)
    return rows


def plot_scores(runs, names, protocols, conditions, path):
    """One panel for each protein. Each condition's score counts from its own lowest."""
    columns = min(len(names), 4)
    rows = -(-len(names) // columns)
    figure = new_figure(3 * columns + 2, 2.3 * rows + 0.5)
    for k, name in enumerate(names):
        axes = figure.add_subplot(rows, columns, k + 1)
        axes.set_title(name, parse_math=False)
        for c, condition in enumerate(conditions):
            lowest = min(run["score"] for run in runs[:, k, :, c].ravel())
            for p, protocol in enumerate(protocols):
                x, y = np.array([(r["backbone_rmsd"], r["score"]) for r in runs[:, k, p, c]]).T
                label = f"{Path(condition).name}, {protocol}" if k == 0 else None
                axes.plot(x, y - lowest, "o^"[p], color=f"C{c}", markersize=4, label=label)
    figure.supxlabel("backbone RMSD from native (Å)")
    figure.supylabel("score above the lowest (kJ/mol)")
    for text in figure.legend(loc="outside right upper").get_texts():
        text.set_parse_math(False)
    save_figure(figure, path)


def plot_asparagine(runs, natives, protocols, conditions, path):
    figure = new_figure(5.5 * len(protocols), 3.6)
    native = np.concatenate([asparagine_chi2(read_structure(p).scenes[0]) for p in natives])
    style = {"bins": np.arange(-180, 181, 20), "density": True}
    for p, protocol in enumerate(protocols):
        axes = figure.add_subplot(1, len(protocols), p + 1)
        axes.hist(native, color="0.85", label=f"native ({len(native)})", **style)
        for c, condition in enumerate(conditions):
            chi = np.concatenate([run["asn_chi2"] for run in runs[:, :, p, c].ravel()])
            axes.hist(chi, histtype="step", color=f"C{c}", label=Path(condition).name, **style)
        axes.set(title=protocol, xlabel="Asn χ2 (degrees)", xticks=range(-180, 181, 60))
        axes.set(ylabel="density per degree")
    for text in axes.legend(fontsize="small").get_texts():
        text.set_parse_math(False)
    save_figure(figure, path)


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    add = parser.add_argument
    add("natives", nargs="+", metavar="NATIVE", help="small crystal structures, two or more")
    add("-o", "--output", type=Path, required=True, metavar="FOLDER")
    add("--library", action="append", help="FILE, FILE:SMOOTHING or ours:SMOOTHING; repeatable")
    add("--protocol", action="append", choices=("fast", "classic"), help="default: both")
    add("--mine", action="store_true", help="also run my_potential")
    add("--decoys", type=int, default=10, help="of each protein and condition (default: 10)")
    add("--jobs", type=int, default=1, help="runs at a time (default: 1)")
    add("--report-only", action="store_true", help="run nothing more")
    args = parser.parse_args()
    libraries = args.library or ["ours:5", "ours:20"]
    protocols = args.protocol or ["fast", "classic"]
    conditions = [NO_FORCES, *libraries, *[MINE] * args.mine]

    axes = range(1, args.decoys + 1), args.natives, protocols, conditions
    jobs = list(product(*axes, libraries[:1]))
    args.output.mkdir(parents=True, exist_ok=True)
    results = collect(jobs, args.output / "runs.json", 0 if args.report_only else args.jobs)
    runs = np.array([results.get(job) for job in jobs]).reshape([len(axis) for axis in axes])
    runs = runs[runs.astype(bool).all(axis=(1, 2, 3))]
    if not len(runs):
        parser.exit(1, "No decoy is finished for every protein yet.\n")

    print(f"{len(args.natives)} proteins, {len(runs)} decoys each. Changes are from no forces.")
    rows = table(runs, protocols, conditions)
    print(format_rows(rows), end="")
    (args.output / "table.csv").write_text(format_rows(rows, "csv"), "utf-8")
    names = [Path(path).name.split(".")[0] for path in args.natives]
    plot_scores(runs, names, protocols, conditions, args.output / "score_against_rmsd.png")
    plot_asparagine(runs, args.natives, protocols, conditions, args.output / "asn_chi2.png")


if __name__ == "__main__":
    main()
