"""`rotamer rank`."""

import argparse
import sys

from rotamer_plugin.cli.batch_options import add_batch_arguments, run_command
from rotamer_plugin.cli.solver_options import add_energy_arguments, settings_given
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.files import protect
from rotamer_plugin.tables import format_rows


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "rotamer rank IN... [-o OUT] [options]"
    add_batch_arguments(parser)
    add = parser.add_argument
    add("-o", "--output", metavar="OUT", default="-", help="a file or a folder (default: stdout)")
    add(
        "--format",
        choices=("dunbrack", "csv", "json"),
        help="default: by OUT's extension, or else dunbrack",
    )
    add("--top", type=int, metavar="K", help="list K rotamers a residue at most")
    add("--ensemble", action="store_true", help="average the marginals over the file's models")
    add("--plot", metavar="FILE", help="draw confidence along the chain")
    add(
        "--states",
        metavar="RESIDUE",
        help="list the rotamers of one residue, such as A:42, and write them to OUT as models",
    )
    add_energy_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from rotamer_plugin.batches.commands import rank_files

    if args.states is not None:
        return _write_states(args)
    options = {name: getattr(args, name) for name in ("format", "top", "plot", "ensemble")}
    return run_command(rank_files, args, **options, **settings_given(args))


def _write_states(args: argparse.Namespace) -> int:
    from rotamer_plugin.ranking.states import rotamer_states

    if len(args.inputs) != 1 or args.list or args.plot or args.ensemble or args.summary:
        raise RotamerError("--states takes one input, and no --plot, --ensemble or --summary.")
    protect([*args.inputs, args.library, args.weights], args.output)
    states = rotamer_states(args.inputs[0], args.states, args.top, **settings_given(args))
    states.structure.write(args.output)
    table = format_rows(states.rows, args.format if args.format in ("csv", "json") else "table")
    print(table, end="", file=sys.stderr if args.output == "-" else sys.stdout)
    return 0
