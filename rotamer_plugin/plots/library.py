"""Figures of one kind of residue in a library, after those of Shapovalov and Dunbrack."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rotamer_plugin.chemistry import RESIDUE_TYPES
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.filenames import PathLike
from rotamer_plugin.library.grid import AXIS, STEP
from rotamer_plugin.library.kinds import SUBTYPES, Kind
from rotamer_plugin.library.load import LibrarySource, load_library
from rotamer_plugin.library.maps import RotamerMaps
from rotamer_plugin.library.model import Library
from rotamer_plugin.plots.canvas import new_figure, save_figure
from rotamer_plugin.tables import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURES = ("probability", "mean", "width", "backbone", "density", "bandwidth")
_PLACES = ((-63, -43), (-120, 135), (-65, 145), (55, 40))  # Helix, strand, PPII, left-handed.
_MOST_PANELS = 9
_MOST_LABELS = 12
_FINE = np.linspace(-180, 180, 145)
_NAMES = {residue.letter: residue.name for residue in RESIDUE_TYPES}


def _panels(count: int, width: float = 3.3, height: float = 3.1) -> tuple["Figure", list[Any]]:
    columns = min(count, 3)
    rows = math.ceil(count / columns)
    figure = new_figure(width * columns + 0.9, height * rows + 0.4)
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def _choose_rotamers(maps: RotamerMaps, labels: Sequence[str]) -> list[int]:
    known = maps.kind.labels
    if unknown := [label for label in labels if label.lower() not in known]:
        raise RotamerError(
            f"{maps.kind.name} has no rotamer {unknown[0]}. Give names such as {known[0]} or "
            f"{known[-1]}."
        )
    commonest = np.argsort(-maps.probabilities(np.nan, np.nan), kind="stable")[:_MOST_PANELS]
    return [*dict.fromkeys(known.index(label.lower()) for label in labels)] or sorted(commonest)


def _draw_maps(
    maps: RotamerMaps, figure: str, rotamers: list[int], chi: int, residues: list[dict[str, Any]]
) -> "Figure":
    kind, grid = maps.kind, (_FINE, _FINE[:, None], np.array(rotamers)[:, None, None])
    if figure in ("mean", "width") and not 1 <= chi <= kind.n_rotameric:
        other = " Plot the last chi's density." if kind.residue.non_rotameric else ""
        raise RotamerError(f"{kind.name} has means and widths up to chi{kind.n_rotameric}.{other}")
    overall = maps.probabilities(np.nan, np.nan)
    titles = [f"{kind.labels[r]} ({overall[r]:.1%})" for r in rotamers]
    if figure == "probability":
        values, label = maps.probabilities(*grid), "P(r | φ, ψ)"
        scale = ("viridis", 0, values.max())
    elif figure == "mean":
        typical = maps.means(np.nan, np.nan, rotamers)[:, chi - 1]
        values = maps.means(*grid)[..., chi - 1] - typical[:, None, None]
        titles = [f"{title}, about {t:.0f}°" for title, t in zip(titles, typical, strict=True)]
        reach = max(np.abs(values).max(), 1)
        label, scale = f"shift of the mean χ{chi} (°)", ("RdBu_r", -reach, reach)
    elif figure == "width":
        values, label = maps.widths(*grid)[..., chi - 1], f"standard deviation of χ{chi} (°)"
        scale = ("magma", values.min(), values.max())
    else:
        joint = (maps.backbone_density[..., None] * maps.probability)[..., rotamers]
        density = (joint / joint.sum((0, 1)) / np.radians(STEP) ** 2).T
        nearest = np.round((_FINE + 180) / STEP).astype(int) % len(AXIS)
        values = np.log10(density[:, nearest][:, :, nearest])
        label, scale = "log₁₀ density of φ, ψ given r (per rad²)", ("viridis", -3, values.max())

    drawn, panels = _panels(len(rotamers))
    # The outline holds 98% of the residues. Outside it the maps rest on few data.
    shares = np.sort(maps.backbone_density, axis=None)
    edge = shares[np.searchsorted(shares.cumsum(), 0.02)]
    closed = np.pad(np.log(maps.backbone_density.T / edge), (0, 1), "wrap")
    for panel, image, title, rotamer in zip(panels, values, titles, rotamers, strict=True):
        colours = dict(zip(("cmap", "vmin", "vmax"), scale, strict=True))
        shown = panel.imshow(image, origin="lower", extent=(-180, 180, -180, 180), **colours)
        if figure != "backbone" and closed.max() > 0 > closed.min():
            ink = "0.3" if figure == "mean" else "white"
            panel.contour([*AXIS, 180], [*AXIS, 180], closed, [0], colors=ink, linewidths=0.6)
        ticks = range(-180, 181, 90)
        panel.set(title=title, xlabel="φ (°)", ylabel="ψ (°)", xticks=ticks, yticks=ticks)
        _draw_residues(panel, [row for row in residues if row["rotamer"] == kind.labels[rotamer]])
    drawn.colorbar(shown, ax=panels, label=label, shrink=0.8 if len(panels) <= 3 else 0.5)
    return drawn


def _draw_residues(panel: Any, rows: list[dict[str, Any]]) -> None:
    panel.scatter(
        [row["phi"] for row in rows],
        [row["psi"] for row in rows],
        c=["red" if row["outlier"] else "white" for row in rows],
        s=20,
        edgecolors="black",
        linewidths=0.7,
        zorder=3,
    )
    unusual = [row for row in rows if row["outlier"] or row["probability"] < 0.05]
    for row in unusual[:_MOST_LABELS]:
        panel.annotate(
            printable(f"{row['chain']}:{row['number']}{row['icode']}"),
            (row["phi"], row["psi"]),
            (5, 4),
            textcoords="offset points",
            fontsize=7,
            parse_math=False,
            bbox={"facecolor": "white", "alpha": 0.8, "pad": 1, "linewidth": 0},
        )


def _draw_densities(
    maps: RotamerMaps, rotamers: list[int], places: Sequence[tuple[float, float]]
) -> "Figure":
    """Draw the non-rotameric chi for each rotamer, or else each chi summed over rotamers."""
    from scipy.stats import vonmises

    kind = maps.kind
    continuous = kind.residue.non_rotameric
    drawn, panels = _panels(len(rotamers) if continuous else kind.n_rotameric, height=2.6)
    first, span = (-60.0, 120.0) if kind.residue.name == "PRO" else (0, 360)
    first, span = (kind.chi_nodes[0], kind.period) if continuous else (first, span)
    angles = first + np.linspace(0, span, 361)
    for phi, psi in [(np.nan, np.nan), *places]:
        anywhere = np.isnan(phi)
        label = "any backbone" if anywhere else f"φ {phi:g}°, ψ {psi:g}°"
        if continuous:
            curves = maps.densities(phi, psi, angles, np.array(rotamers)[:, None])
        else:
            offset = np.radians(angles - maps.means(phi, psi)[..., None])
            wells = vonmises.pdf(offset, np.radians(maps.widths(phi, psi))[..., None] ** -2)
            curves = np.tensordot(maps.probabilities(phi, psi), wells, 1) * np.pi / 180
        for panel, curve in zip(panels, curves, strict=True):
            if anywhere:
                panel.fill_between(angles, curve, color="0.85", label=label)
            else:
                panel.plot(angles, curve, label=label, linewidth=1.3)
    for i, panel in enumerate(panels):
        panel.set(
            title=kind.labels[rotamers[i]] if continuous else "",
            xlabel=f"χ{kind.residue.n_chi if continuous else i + 1} (°)",
            ylabel="density (per degree)" if i % 3 == 0 else "",
            xticks=first + np.linspace(0, span, 7),
            xlim=(first, first + span),
            ylim=(0, None),
        )
    legend = panels[0].get_legend_handles_labels()
    drawn.legend(*legend, loc="outside lower center", ncols=2 * len(panels) - 1, fontsize=8)
    return drawn


def _draw_bandwidths(library: Library, kind: Kind, rotamers: list[int]) -> "Figure":
    from rotamer_plugin.fitting.bandwidth import KAPPAS, read_curves

    wanted = {"all", *(kind.labels[r] for r in rotamers)}
    curves = [c for c in read_curves(library.record, kind.name) if c.rotamer in wanted]
    if not curves:
        raise RotamerError(
            f"The library has no cross-validation of {kind.name}. Give a file of `rotamer fit`."
        )
    estimates = list(dict.fromkeys(curve.estimate for curve in curves))
    drawn, panels = _panels(len(estimates), height=2.9)
    for curve in curves:
        panel, (kappas, loss) = panels[estimates.index(curve.estimate)], curve.fine
        # Against the loss with no backbone dependence, so that rotamers share a scale.
        (line,) = panel.plot(kappas, loss[0] - loss, label=curve.rotamer)
        for step in (0, 5, 20):
            at = curve.kappa(step)
            point = (at, np.interp(at, kappas, loss[0] - loss))
            panel.plot(*point, "o", color=line.get_color(), markersize=4)
            if curve.rotamer == "all":
                text, place = f"{step}%: {at:.0f}", {"textcoords": "offset points", "fontsize": 8}
                panel.annotate(text, point, (2, -11), ha="left" if step else "right", **place)
    means = [f"chi{chi + 1}" for chi in range(kind.n_rotameric)]
    for panel, estimate in zip(panels, estimates, strict=True):
        gain = "squared error (deg²)" if estimate in means else "log-likelihood (nats)"
        panel.set_xscale("symlog", linthresh=3, linscale=0.6)
        panel.set_xticks([0, 10, 100, 1000], ["0", "10", "100", "1000"])
        panel.set(title=estimate, xlabel="κ", ylabel=f"gain in {gain}", xlim=(0, KAPPAS[-1]))
        panel.set_ylim(-0.05 * (top := max(panel.dataLim.ymax, 1e-3)), 1.08 * top)
        if len(panel.get_legend_handles_labels()[0]) > 1:
            panel.legend(fontsize=7)
    return drawn


def plot(
    residue: str,
    output: PathLike | None = None,
    figure: str = "probability",
    chi: int = 1,
    rotamers: Sequence[str] = (),
    at: Sequence[tuple[float, float]] = (),
    structure: Any = None,
    library: LibrarySource = None,
    smoothing: float | None = None,
) -> "Figure":
    """Draw one of FIGURES for a residue type, and save it if `output` is given.

    chi : Which chi's mean or width to map, from 1.
    rotamers : Names such as "mt". By default, the nine commonest.
    at : The (phi, psi) at which to draw densities.
    structure : A structure whose residues are marked on the map of their rotamer.
    """
    if figure not in FIGURES:
        raise RotamerError(f"{figure}: is not a figure. Choose {', '.join(FIGURES)}.")
    if structure is not None and figure in ("density", "bandwidth"):
        raise RotamerError(f"The {figure} figure has no map to mark residues on. Choose another.")
    library = load_library(library, smoothing)
    maps = library[_NAMES.get(residue.upper(), residue.upper())]
    chosen, title = _choose_rotamers(maps, rotamers), maps.kind.name
    if figure == "density":
        drawn = _draw_densities(maps, chosen, at or _PLACES)
    elif figure == "bandwidth":
        drawn = _draw_bandwidths(library, maps.kind, chosen)
    else:
        rows = []
        if structure is not None:
            from rotamer_plugin.scoring import score

            scored = score(structure, library)
            rows = [
                row
                for row in scored
                if maps.kind.name in (row["kind"], SUBTYPES.get(row["kind"]))
                and None not in (row["phi"], row["psi"], row["rotamer"])
            ]
            if not rotamers:
                chosen = sorted({*chosen, *(maps.kind.labels.index(r["rotamer"]) for r in rows)})
            source = f" of {Path(scored[0]['file']).name}" if scored else ""
            title += f", with {len(rows)} residues{printable(source)}"
        drawn = _draw_maps(maps, figure, chosen, chi, rows)
    drawn.suptitle(title, parse_math=False)
    if output is not None:
        save_figure(drawn, output)
    return drawn
