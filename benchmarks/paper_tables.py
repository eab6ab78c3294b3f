"""Tables 1 to 3 of Bhuyan and Gao (2011), and Table 1 of Shapovalov and Dunbrack (2011).

    python benchmarks/paper_tables.py NATIVE_DIR ALL.bbdep.rotamers.lib.xz

Each structure is cut down to N, CA, C and O first. Times are CPU time.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rotamer_plugin import compare, load_library, pack, read_structure
from rotamer_plugin.chemistry import BACKBONE, CA, CB, CHI_COUNT, CHI_PERIOD, O
from rotamer_plugin.energy.candidates import Candidates
from rotamer_plugin.geometry import measure_chi, wrap
from rotamer_plugin.inference import METHODS
from rotamer_plugin.inference.exact import exact_minimum
from rotamer_plugin.inference.graph import EnergyGraph
from rotamer_plugin.inference.marginals import infer, most_probable
from rotamer_plugin.inference.reduce import subgraph
from rotamer_plugin.library import Library
from rotamer_plugin.packing.plan import make_plans
from rotamer_plugin.packing.request import Request
from rotamer_plugin.packing.settings import PackSettings
from rotamer_plugin.packing.solve import build_graph
from rotamer_plugin.progress import progress
from rotamer_plugin.scene import Scene
from rotamer_plugin.structure import Structure
from rotamer_plugin.structure.names import TYPE_NAMES
from rotamer_plugin.tables import format_rows

ANGLES = ("chi1", "chi1+2", "chi1+2+3", "chi1+2+3+4")
STEP_DOWNS = (0, 2, 5, 10, 20, 25)
CONTACT = 10.0  # Angstroms, between CA, CB or O


@dataclass(frozen=True)
class Case:
    """`chi` is (n, 4), NaN for a side chain that is incomplete or has several conformers."""

    name: str
    backbone: Structure
    scene: Scene
    chi: np.ndarray


def read_cases(folder: Path) -> Iterator[Case]:
    for path in sorted(folder.iterdir()):
        structure = read_structure(path)
        model = structure.models[0]
        chi = measure_chi(model.scene.types, model.scene.xyz)
        chi[~model.complete | model.has_altloc | (np.nanmin(model.occupancy, axis=1) <= 0.99)] = (
            np.nan
        )
        kept = model.atom_index[:, : len(BACKBONE)]
        backbone = structure.without(~np.isin(np.arange(len(structure.atoms)), kept))
        yield Case(path.name, backbone, make_plans(backbone, Request())[1][0].scene, chi)


def in_contact(candidates: Candidates, graph: EnergyGraph) -> EnergyGraph:
    """Keep only the edges that the paper has."""
    points = candidates.xyz[graph.offsets[:-1]][:, [CA, CB, O]]
    apart = np.linalg.norm(
        points[graph.edges[:, 0], :, None] - points[graph.edges[:, 1], None], axis=3
    )
    edges = np.flatnonzero((apart < CONTACT).any(axis=(1, 2)))
    return subgraph(graph, np.arange(len(points)), edges)[0]


def judge(case: Case, candidates: Candidates, probability: np.ndarray) -> np.ndarray:
    """Return (n, 4 depths, 4): the rank of the first right rotamer (inf for none), and the
    probability given to right ones among the top 1, 2 and 3. NaN where there is nothing to score.
    """
    order = np.lexsort((-probability, candidates.residue))
    residue, starts = candidates.residue, candidates.offsets[:-1]
    error = wrap(candidates.chi[order] - case.chi[residue], CHI_PERIOD[case.scene.types[residue]])
    right = np.logical_and.accumulate(np.abs(error) <= np.radians(40), axis=1)
    rank = (np.arange(len(order)) - starts[residue] + 1)[:, None]
    first = np.minimum.reduceat(np.where(right, rank, np.inf), starts)
    mass = [
        np.add.reduceat(right * (rank <= k) * probability[order, None], starts) for k in (1, 2, 3)
    ]
    return np.where(np.isnan(case.chi)[:, :, None], np.nan, np.stack([first, *mass], axis=2))


def accuracy(rank: np.ndarray, top: int = 1) -> str:
    return f"{100 * (rank[~np.isnan(rank)] <= top).mean():.2f}"


def mean_rank(rank: np.ndarray) -> str:
    return f"{rank[np.isfinite(rank)].mean():.2f}"


def show(title: str, rows: list[dict]) -> None:
    print(f"{title}\n{format_rows(rows)}", flush=True)


def run_methods(cases: list[Case], settings: PackSettings, paper_edges: bool) -> dict[str, tuple]:
    """Return for the prior and each method: the scores, seconds per case, and what converged."""
    results: dict[str, list] = {name: [] for name in ("prior", *METHODS)}
    for case in progress([cases[0], *cases], "ranking"):  # The first run loads the kernels.
        candidates, graph = build_graph(case.scene, settings)
        graph = in_contact(candidates, graph) if paper_edges else graph
        results["prior"].append((judge(case, candidates, np.exp(candidates.log_prior)), 0, True))
        for method in METHODS:
            start = time.process_time()
            marginals = infer(graph, method)
            seconds = time.process_time() - start
            scores = judge(case, candidates, marginals.belief)
            results[method].append((scores, seconds, marginals.converged))
    columns = {name: list(zip(*rows[1:], strict=True)) for name, rows in results.items()}
    return {name: (np.concatenate(c[0]), np.array(c[1]), sum(c[2])) for name, c in columns.items()}


def ranking_tables(cases: list[Case], libraries: dict[str, Library]) -> None:
    runs = {
        name: run_methods(cases, PackSettings("scwrl3", library), paper_edges=True)
        for name, library in libraries.items()
    }
    scores = {
        f"{name} {when}": run[method][0]
        for name, run in runs.items()
        for when, method in (("before", "prior"), ("after", "lbp"))
    }
    types = np.concatenate([case.scene.types for case in cases])
    groups = [(TYPE_NAMES[kind], types == kind, CHI_COUNT[kind]) for kind in np.unique(types)]
    show(
        "Table 1. First rotamer within 40 degrees (%)",
        [
            {"type": name, "angles": ANGLES[depth]}
            | {key: accuracy(score[rows, depth, 0]) for key, score in scores.items()}
            for name, rows, depths in [*groups, ("all", types >= 0, 4)]
            for depth in range(depths)
        ],
    )
    measures = {
        "mean rank of the first right rotamer": lambda s: mean_rank(s[:, 0]),
        "a right rotamer is listed (%)": lambda s: accuracy(s[:, 0], 1000),
        **{f"one is in the top {k} (%)": lambda s, k=k: accuracy(s[:, 0], k) for k in (1, 2, 3)},
        **{
            f"probability of right ones in the top {k}": lambda s, k=k: f"{np.nanmean(s[:, k]):.3f}"
            for k in (1, 2, 3)
        },
    }
    show(
        "Table 2. Ranking",
        [
            {"measure": name, "angles": ANGLES[depth]}
            | {key: measure(score[:, depth]) for key, score in scores.items()}
            for name, measure in measures.items()
            for depth in (0, 1)
        ],
    )
    runs["ours, all edges"] = run_methods(cases, PackSettings("scwrl3"), paper_edges=False)
    runs["learned energy"] = run_methods(cases, PackSettings(), paper_edges=False)
    sizes = np.array([len(case.scene) for case in cases])
    show(
        "Table 3. Inference methods. Times are ms per 250 residues",
        [
            {"library": name, "method": method}
            | {ANGLES[depth]: accuracy(score[:, depth, 0]) for depth in (0, 1)}
            | {f"rank {ANGLES[depth]}": mean_rank(score[:, depth, 0]) for depth in (0, 1)}
            | {"converged": f"{converged}/{len(cases)}"}
            | {"time": f"{250e3 * seconds.sum() / sizes.sum():.1f}"}
            | {"slowest": f"{250e3 * (seconds / sizes).max():.1f}"}
            for name, run in runs.items()
            for method, (score, seconds, converged) in run.items()
        ],
    )


def search_table(cases: list[Case]) -> None:
    rows = []
    for settings in (PackSettings("scwrl3"), PackSettings()):
        seconds, proved = [], []
        for case in progress([cases[0], *cases], "searching"):
            graph = build_graph(case.scene, settings)[1]
            guess, start = most_probable(graph.offsets, infer(graph).belief), time.process_time()
            proved.append(exact_minimum(graph, guess, settings.time_limit)[1])
            seconds.append(time.process_time() - start)
        rows.append(
            {"energy": settings.energy, "proved": f"{sum(proved[1:])}/{len(cases)}"}
            | {"mean s": f"{np.mean(seconds[1:]):.3f}", "slowest s": f"{max(seconds[1:]):.3f}"}
        )
    show("Exact search", rows)


def packing_tables(cases: list[Case], natives: Path, libraries: dict[str, Library]) -> None:
    overall, by_type = [], []
    for name, library in progress(libraries.items(), "packing"):
        with tempfile.TemporaryDirectory() as folder:
            for case in cases:
                pack(case.backbone, energy="scwrl3", library=library).write(Path(folder, case.name))
            result = compare(natives, folder)
        error, types = result.chi_error[result.ordered], result.types[result.ordered]
        for degrees in (40, 10):
            right = np.where(np.isnan(error), np.nan, np.cumprod(error <= degrees, axis=1)) * 100
            row = {"within": degrees, "library": name}
            columns = dict(zip(ANGLES, right.T, strict=True)) | {"all chi": right}
            overall.append(row | {key: f"{np.nanmean(v):.2f}" for key, v in columns.items()})
            by_type.append(
                row
                | {TYPE_NAMES[t]: f"{np.nanmean(right[types == t]):.1f}" for t in np.unique(types)}
            )
    for title, rows in (("by step-down", overall), ("over all chi, by type", by_type)):
        rows.sort(key=lambda row: -row["within"])
        show(f"Packing accuracy of ordered side chains (%), {title}", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("natives", type=Path, help="a folder of crystal structures")
    parser.add_argument("published", help="the Dunbrack 2010 text library")
    parser.add_argument("--only", choices=("ranking", "search", "packing"))
    args = parser.parse_args()
    cases, published = list(read_cases(args.natives)), {"published": load_library(args.published)}
    if args.only in (None, "ranking"):
        ranking_tables(cases, {"ours": load_library(), **published})
    if args.only in (None, "search"):
        search_table(cases)
    if args.only in (None, "packing"):
        ours = {f"ours {step}%": load_library(smoothing=step) for step in STEP_DOWNS}
        packing_tables(cases, args.natives, ours | published)


if __name__ == "__main__":
    main()
