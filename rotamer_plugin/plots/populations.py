"""A simulation's rotamer populations beside the library's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rotamer_plugin.filenames import PathLike
from rotamer_plugin.plots.canvas import new_figure, save_figure

_COLUMNS, _SHOWN = 6, 6
_BARS = (("simulated", -0.2, "#0072b2"), ("library", 0.2, "#b0b0b0"))


def plot_populations(
    path: PathLike,
    title: str,
    types: Sequence[dict[str, Any]],
    rotamers: Sequence[dict[str, Any]],
) -> None:
    """`types` and `rotamers` are the rows of `Populations`."""
    columns = min(_COLUMNS, len(types))
    lines = -(-len(types) // columns)
    figure = new_figure(max(2.2 * columns, 6), 2.1 * lines + 0.6)
    for place, kind in enumerate(types, 1):
        rows = [row for row in rotamers if row["type"] == kind["type"]]
        rows = sorted(rows, key=lambda row: -row["simulated"] - row["library"])[:_SHOWN]
        axes, x = figure.add_subplot(lines, columns, place), np.arange(len(rows))
        for key, shift, colour in _BARS:
            axes.bar(x + shift, [100 * row[key] for row in rows], 0.4, color=colour, label=key)
        axes.set_xticks(x, [row["rotamer"] for row in rows], rotation=45 * (len(rows) > 3))
        axes.set_title(f"{kind['type']} (n = {kind['residues']})", fontsize=10)
        axes.set_ylabel("% of frames" if place % columns == 1 % columns else "")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.suptitle(title, parse_math=False)
    save_figure(figure, path)
