"""Confidence and entropy along the chain."""

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.filenames import PathLike
from rotamer_plugin.plots.canvas import new_figure, save_figure

_MAX_TICKS = 14
_MAX_CHAIN_LINES = 40


def plot_confidence(
    path: PathLike,
    title: str,
    model: NDArray[np.int64],
    label: NDArray[np.str_],
    confidence: NDArray[np.float64],
    entropy: NDArray[np.float64],
) -> None:
    """Draw one bar for each residue. Over several models it is their mean, with a dot for each."""
    names = list(dict.fromkeys(label.tolist()))
    place = {name: i for i, name in enumerate(names)}
    position = np.array([place[name] for name in label.tolist()])
    chains = np.array([name.rpartition(":")[0] for name in names])
    borders = np.flatnonzero(chains[1:] != chains[:-1]) + 0.5
    figure = new_figure(11, 4.6)
    top, bottom = figure.subplots(2, sharex=True)
    for axes, values, colour in ((top, confidence, "C0"), (bottom, entropy, "C1")):
        mean = np.bincount(position, values) / np.bincount(position)
        axes.stairs(mean, np.arange(len(names) + 1) - 0.5, fill=True, color=colour, alpha=0.8)
        if len(set(model)) > 1:
            axes.plot(position, values, ".", color="0.2", markersize=2, rasterized=True)
        for border in borders if len(borders) <= _MAX_CHAIN_LINES else ():
            axes.axvline(border, color="black", linewidth=0.8)
    top.set(ylabel="P(first rotamer)", ylim=(0, 1.03), xlim=(-0.5, len(names) - 0.5))
    top.set_title(title, parse_math=False)
    bottom.set(ylabel="Entropy (nats)", xlabel="Residue (without Ala and Gly)", ylim=(0, None))
    ticks = range(0, len(names), -(-len(names) // _MAX_TICKS))
    bottom.set_xticks(ticks, [names[i] for i in ticks], parse_math=False)
    save_figure(figure, path)
