"""The report on all models of a packing, and its summary as text."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rotamer_plugin.packing.model_report import REASONS, ModelReport, Row
from rotamer_plugin.packing.plan import Action
from rotamer_plugin.structure.model import PROBLEMS
from rotamer_plugin.tables import printable

_LISTED = 20  # Items on a line of the summary.


@dataclass(frozen=True, eq=False)
class Report:
    """`str(report)` is a short summary, and `to_dict()` has everything."""

    name: str
    models: list[ModelReport]

    def to_dict(self) -> Row:
        return {"input": self.name, "models": [model.to_dict() for model in self.models]}

    def __str__(self) -> str:
        counts = [model.counts for model in self.models]
        totals = ", ".join(f"{key} {sum(row[key] for row in counts)}" for key in counts[0])
        if len(self.models) == 1:
            lines = [f"{self.name}: {totals}", *(f"  {line}" for line in _lines(self.models[0]))]
            return "\n".join(map(printable, lines))
        where: dict[str, list[str]] = {}
        for number, model in enumerate(self.models, 1):
            for line in _lines(model):
                where.setdefault(line, []).append(str(number))
        lines = [f"{self.name}: {len(self.models)} models, {totals}"]
        for line, numbers in where.items():
            everywhere = len(numbers) == len(self.models)
            lines.append(f"  {line}" if everywhere else f"  model {', '.join(numbers)}: {line}")
        if len(lines) > _LISTED:
            lines[_LISTED:] = [f"  and {len(lines) - _LISTED} more lines; --json gives everything"]
        return "\n".join(map(printable, lines))


def _lines(report: ModelReport) -> list[str]:
    """Return the summary's lines below its headline."""
    model, actions, lines = report.model, report.plan.action, []

    def add(title: str, items: Sequence[str], count: int | None = None) -> None:
        count = len(items) if count is None else count
        more = f" and {count - _LISTED} more" if count > _LISTED else ""
        if count:
            lines.append(f"{title}: {', '.join(items[:_LISTED])}{more}")

    for action in map(Action, np.unique(actions).tolist()):
        rows = np.flatnonzero(actions == action)
        title = f"{'packed' if action < Action.BONDED else 'held'}, {REASONS[action]}"
        if action >= Action.NOT_SELECTED:
            lines.append(f"{title}: {len(rows)} residues")
        elif action not in (Action.PACKED, Action.DISULFIDE):
            names = (f"{model.labels.residue_label(i)} {report.detail(i)}" for i in rows[:_LISTED])
            add(title, [name.strip() for name in names], len(rows))
    for problem in np.flatnonzero(np.bincount(model.problem)[1:]) + 1:
        rows = np.flatnonzero(model.problem == problem)
        add(f"skipped, {PROBLEMS[problem]}", [*map(report.label, rows[:_LISTED])], len(rows))
    add("disulfides", [" - ".join(pair) for pair in report.disulfides()])
    add("chain breaks", [" - ".join(pair) for pair in report.breaks()])
    clashes = ["{atom} - {other} ({distance})".format_map(row) for row in report.clashes(_LISTED)]
    add("clashes", clashes, report.counts["clashes"])
    add("waters removed", [*map(report.label, report.dropped_waters)])
    if not report.solution.converged:
        lines.append("inference did not converge, so the confidences are rough")
    if report.solution.proved is not None:
        proof = "proved the optimum" if report.solution.proved else "stopped without a proof"
        lines.append(f"exact search {proof}")
    return lines
