"""The public `fit`: a folder of structures in, a library file out."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from rotamer_plugin.errors import RotamerError
from rotamer_plugin.filenames import PathLike
from rotamer_plugin.files import check_writable, protect
from rotamer_plugin.fitting import paper, shrunk
from rotamer_plugin.fitting.bandwidth import KAPPAS
from rotamer_plugin.fitting.entries import find_entries
from rotamer_plugin.fitting.observations import observe, select
from rotamer_plugin.fitting.sample import Sample
from rotamer_plugin.fitting.settings import FitSettings
from rotamer_plugin.library.archive import encode, read_library, write_library
from rotamer_plugin.library.kinds import TYPES
from rotamer_plugin.library.model import Library
from rotamer_plugin.parallel.workers import map_jobs
from rotamer_plugin.progress import progress

FEWEST = 10  # Residues of a kind, which must also come from two folds.


def _fit_kind(settings: FitSettings, sample: Sample) -> tuple[list[np.ndarray], list[dict]]:
    method = paper if settings.method == "paper" else shrunk
    levels, curves = method.fit_kind(sample, settings.smoothing)
    return [*map(encode, levels)], [curve.record(settings.smoothing) for curve in curves]


def fit_samples(
    samples: Mapping[str, Sample],
    output: PathLike,
    settings: FitSettings,
    record: Mapping[str, Any],
    jobs: int = 1,
) -> None:
    # The slowest first, so that no worker is left with one at the end.
    names = sorted(samples, key=lambda name: -samples[name].kind.wells.size)
    results = map_jobs(partial(_fit_kind, settings), [samples[name] for name in names], jobs)
    fitted = dict(zip(names, progress(results, "Fitting", len(names)), strict=True))
    write_library(
        output,
        {name: sample.count for name, sample in samples.items()},
        {
            step: {name: levels[level] for name, (levels, _) in fitted.items()}
            for level, step in enumerate(settings.smoothing)
        },
        {
            "settings": asdict(settings),
            **record,
            "kappas": KAPPAS,
            "curves": {name: fitted[name][1] for name in sorted(names)},
        },
    )


def _too_few(
    folder: PathLike, lack: str, files: Mapping[str, int], bad: Sequence[str]
) -> Exception:
    causes = ", ".join(f"{cause}: {count}" for cause, count in files.items() if count)
    first = f" First problem: {bad[0]}" if bad else ""
    return RotamerError(
        f"{folder}: {lack} (files {causes}). Add structures or loosen the cut-offs.{first}"
    )


def fit(
    folder: PathLike,
    output: PathLike,
    chains: PathLike | None = None,
    maps: PathLike | None = None,
    jobs: int = 1,
    smoothing: float | Sequence[float] = FitSettings.smoothing,
    **choices: Any,
) -> Library:
    """Fit a library to the structures under `folder`, write it to `output`, and return it.

    chains : A PISCES list. Without one, every chain of every file counts.
    maps : Where the CCP4 or MTZ files are, named as their structures. By default, in `folder`.
    smoothing, choices : The fields of `FitSettings`.

    The library's `record` counts what each filter dropped, and names the files skipped.
    """
    settings = FitSettings(smoothing=tuple(dict.fromkeys(np.ravel(smoothing).tolist())), **choices)
    check_writable(output)
    entries, passed, problems = find_entries(folder, chains, maps)
    inputs = [chains, *(path for entry in entries for path in (entry.path, entry.map_path))]
    protect(inputs, output)
    files = {"found": len(entries) + sum(passed.values()), **passed}
    files |= dict.fromkeys(("unusable", "resolution", "R-factor", "used"), 0)
    observed = []
    results = map_jobs(partial(observe, settings), entries, jobs)
    for found in progress(results, "Reading", len(entries)):
        if isinstance(found, RotamerError):
            problems.append(str(found))
            files["unusable"] += 1
        elif isinstance(found, str):
            files[found] += 1
        else:
            observed.append(found)
            files["used"] += 1
    if not observed:
        raise _too_few(folder, "no structure can be used", files, problems)
    files["used with a map"] = sum(not np.isnan(rows["density"][0]) for rows in observed)
    samples, residues = select(observed, settings)
    enough = {n: s for n, s in samples.items() if len(s) >= FEWEST and np.ptp(s.fold)}
    if scarce := " ".join(name for name in TYPES if name not in enough):
        lack = f"too few {scarce}; each type needs {FEWEST} residues, from several structures"
        raise _too_few(folder, lack, files, problems)
    record = {"files": files, "residues": residues, "problems": problems}
    fit_samples(enough, output, settings, record, jobs)
    return read_library(output, None)
