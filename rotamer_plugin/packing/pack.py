"""`pack`: from a structure to the same structure with new side chains, and a report."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rotamer_plugin.errors import RotamerError
from rotamer_plugin.filenames import PathLike
from rotamer_plugin.packing.model_report import ModelReport
from rotamer_plugin.packing.plan import Plan, make_plans
from rotamer_plugin.packing.report import Report
from rotamer_plugin.packing.request import Request
from rotamer_plugin.packing.sequence import read_sequence
from rotamer_plugin.packing.settings import PackSettings
from rotamer_plugin.packing.solve import Solution, sample, solve
from rotamer_plugin.structure import Source, Structure, read_structure
from rotamer_plugin.structure.atoms import concatenate
from rotamer_plugin.structure.crystal import with_crystal_neighbours
from rotamer_plugin.structure.rebuild import replace_side_chains

Terms = str | Iterable[str]
MAX_SAMPLED_ATOMS = 1_500_000


@dataclass(frozen=True, eq=False)
class Packed:
    structure: Structure
    report: Report

    def write(self, path: PathLike, format: str | None = None) -> None:
        """See `Structure.write`."""
        self.structure.write(path, format)


def pack(
    source: Source,
    *,
    only_missing: bool = False,
    select: Terms | None = None,
    fix: Terms | None = None,
    mutate: Terms = (),
    sequence: PathLike | None = None,
    template: Source = None,
    keep_template: bool = False,
    frame: Source = None,
    symmetry: bool = False,
    drop_clashing_waters: bool = False,
    samples: int | None = None,
    **settings: Any,
) -> Packed:
    """Build the side chains of every model. The source is not changed, and no backbone moves.

    source : A path, "-", a Structure, a gemmi.Structure, a Modeller or a PDBFixer.
    only_missing : Build only absent atoms, and keep those that are there.
    select, fix : Residues to pack and to hold, such as "A:10-50,B" or "within 6 of HEM".
    mutate : Such as "A:42:TRP" or "A:L42W". Without `select`, the neighbours are repacked.
    sequence : A file or the letters, one for each amino acid. Lower case keeps the side chain.
    template : A homologue. Shared residues start from its chi, or with `keep_template` take them.
    frame : A structure whose atoms are obstacles, and are not written.
    symmetry : Pack among the neighbours in the crystal.
    drop_clashing_waters : Remove the waters that a built side chain still overlaps.
    samples : Draw this many packings, which become the models of the result.
    settings : The fields of `PackSettings`, such as energy, search and seed.
    """
    chosen = PackSettings(**settings)
    if keep_template and template is None:
        raise RotamerError("There is no template to keep. Name one with --template.")
    request = Request(
        only_missing=only_missing,
        select=None if select is None else _as_list(select),
        fix=None if fix is None else _as_list(fix),
        mutate=_as_list(mutate),
        sequence=None if sequence is None else read_sequence(sequence),
        template=None if template is None else read_structure(template),
        keep_template=keep_template,
        frame=None if frame is None else read_structure(frame),
    )
    structure, plans = make_plans(read_structure(source), request)
    if samples is not None and samples * len(structure.atoms) > MAX_SAMPLED_ATOMS:
        raise RotamerError(
            f"{structure.name}: {samples} samples would pass {MAX_SAMPLED_ATOMS:,} atoms. "
            "Draw fewer, in several runs with different seeds."
        )
    by_model = [_solve(plan, chosen, symmetry, samples) for plan in plans]
    if samples is not None and samples > 1:
        structure = structure.repeated(samples)
    solutions = [solution for drawn in zip(*by_model, strict=True) for solution in drawn]

    reports, pieces = [], []
    for index, (model, solution) in enumerate(zip(structure.models, solutions, strict=True)):
        plan = plans[index % len(plans)]
        report = ModelReport(plan, solution, drop_clashing_waters)
        altered = (plan.edited.mutated | plan.edited.freed)[model.scene_residues]
        pieces.append(replace_side_chains(model, solution.xyz, altered, report.dropped_atoms))
        reports.append(report)
    packed = Structure(structure.document, concatenate(pieces))
    return Packed(packed, Report(structure.name, reports))


def _as_list(terms: Terms) -> list[str]:
    return [terms] if isinstance(terms, str) else list(terms)


def _solve(
    plan: Plan, settings: PackSettings, symmetry: bool, samples: int | None
) -> list[Solution]:
    model, scene, n = plan.edited.model, plan.scene, len(plan.scene)
    if not n:
        empty = np.zeros(0)
        nothing = Solution(scene.xyz, scene.start_chi, empty, empty, True, None)
        return [nothing] * (samples or 1)
    if symmetry:  # The mates' side chains are packed along, and then dropped.
        scene, _ = with_crystal_neighbours(scene, model.header, model.name)
    labels = model.labels
    found = (
        [solve(scene, settings, labels)]
        if samples is None
        else sample(scene, settings, samples, labels)
    )
    return [
        replace(s, xyz=s.xyz[:n], chi=s.chi[:n], confidence=s.confidence[:n], energy=s.energy[:n])
        for s in found
    ]
