"""`rotamer populations`."""

import argparse

from rotamer_plugin.cli.options import add_library_arguments, add_trajectory_arguments
from rotamer_plugin.tables import FORMATS, format_rows


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_trajectory_arguments(parser)
    add = parser.add_argument
    add("--by", choices=("type", "rotamer", "residue"), default="rotamer", help="default: rotamer")
    add("--format", choices=FORMATS, default="table")
    add("--plot", metavar="FILE", help="draw each type's rotamers, as .png, .svg or .pdf")
    add_library_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from rotamer_plugin.adapters.populations import populations

    options = {name: getattr(args, name) for name in ("stride", "library", "smoothing")}
    found = populations(args.trajectory, args.topology, **options)
    rows = {"type": found.types, "rotamer": found.rotamers, "residue": found.residues}[args.by]()
    print(format_rows(rows, args.format), end="")
    if args.plot:
        found.plot(args.plot)
