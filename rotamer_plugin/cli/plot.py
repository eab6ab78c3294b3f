"""`rotamer plot`."""

import argparse

from rotamer_plugin.cli.options import add_library_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("residue", metavar="TYPE", help="a residue type, such as SER, or CPR, TPR, CYD or CYH")
    add("-o", "--output", required=True, metavar="IMAGE", help="a .png, .svg or .pdf file")
    add(
        "--figure",
        choices=("probability", "mean", "width", "backbone", "density", "bandwidth"),
        default="probability",
        help="one of four maps over phi and psi (default: probability), the densities of chi, or "
        "the cross-validation",
    )
    add("--chi", type=int, default=1, metavar="N", help="whose mean or width to map (default: 1)")
    add(
        "--rotamers",
        type=lambda text: text.replace(",", " ").split(),
        default=(),
        metavar="NAMES",
        help="such as mt,tp (default: the nine commonest)",
    )
    add(
        "--at",
        type=float,
        nargs=2,
        action="append",
        default=[],
        metavar=("PHI", "PSI"),
        help="where to draw densities; may be repeated (default: four common places)",
    )
    add("--structure", metavar="FILE", help="mark this structure's residues on the maps")
    add_library_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from rotamer_plugin.plots.library import plot

    plot(**{name: value for name, value in vars(args).items() if name != "run"})
