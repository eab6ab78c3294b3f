"""`rotamer score`."""

import argparse
import sys

from rotamer_plugin.cli.options import add_library_arguments
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.tables import FORMATS, format_rows, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", metavar="IN", help="PDB or mmCIF files; - is standard input")
    add("--outliers", action="store_true", help="list only the outliers")
    add("--format", choices=FORMATS, default="table")
    for style in ("csv", "json"):
        short = f"short for --format {style}"
        add(f"--{style}", action="store_const", const=style, dest="format", help=short)
    add_library_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from rotamer_plugin.library.load import load_library
    from rotamer_plugin.progress import progress
    from rotamer_plugin.scoring import score

    library, rows, failed = load_library(args.library, args.smoothing), [], 0
    for source in progress(args.inputs, "Scoring"):
        try:
            rows += score(source, library)
        except RotamerError as error:
            print(f"rotamer: {printable(str(error))}", file=sys.stderr)
            failed += 1
    if failed == len(args.inputs):
        return 1
    shown = [row for row in rows if row["outlier"] or not args.outliers]
    if args.format != "table":
        print(format_rows(shown, args.format), end="")
        return int(failed > 0)
    same = {key for key in ("file", "model", "icode") if len({row[key] for row in rows}) < 2}
    print(format_rows([{k: v for k, v in row.items() if k not in same} for row in shown]), end="")
    flags = [row["outlier"] for row in rows]
    print(
        f"outliers: {flags.count(True)} of {len(flags) - flags.count(None)} side chains; "
        f"not scored for missing atoms: {flags.count(None)}"
    )
    return int(failed > 0)
