"""`rotamer rank`"""

import argparse
import os
import sys
from pathlib import Path

from rotamer_plugin.cli.solver_options import add_energy_arguments, settings_given
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.tables import printable

_EXTENSIONS = {"dunbrack": "lib", "csv": "csv", "json": "json"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="IN", help="a PDB or mmCIF file, or - for standard input")
    parser.add_argument(
        "-o", "--output", metavar="OUT", default="-", help="default: standard output"
    )
    parser.add_argument(
        "--format",
        choices=_EXTENSIONS,
        help="default: by OUT's extension, or else dunbrack",
    )
    parser.add_argument("--top", type=int, metavar="K", help="list K rotamers a residue at most")
    parser.add_argument(
        "--ensemble", action="store_true", help="average the marginals over the file's models"
    )
    parser.add_argument("--plot", metavar="FILE", help="draw confidence along the chain")
    add_energy_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from rotamer_plugin.ranking.rank import rank

    output = args.output
    if os.path.isdir(output):
        name = Path(args.input.removesuffix(".gz")).stem if args.input != "-" else "ranking"
        output = os.path.join(output, f"{name}.{_EXTENSIONS[args.format or 'dunbrack']}")
    read = {
        os.path.realpath(path)
        for path in (args.input, args.library, args.weights)
        if path not in (None, "-")
    }
    for path in filter(None, (output, args.plot)):
        if os.path.realpath(path) in read:
            raise RotamerError(f"{path}: is also read or written here. Choose another output path.")
        read.add(os.path.realpath(path))
    ranking = rank(args.input, ensemble=args.ensemble, **settings_given(args))
    ranking.write(output, args.format, args.top)
    if args.plot:
        ranking.plot(args.plot)
    if failed := ranking.converged.count(False):
        print(
            f"rotamer: {printable(ranking.source)}: {ranking.inference} did not converge in "
            f"{failed} of {len(ranking.converged)} models, so some marginals are rougher.",
            file=sys.stderr,
        )
