"""`rotamer score`."""

import argparse
import sys

from rotamer_plugin.batches.commands import score_files
from rotamer_plugin.cli.batch_options import add_batch_arguments, run_command
from rotamer_plugin.cli.options import add_library_arguments
from rotamer_plugin.cli.printing import Joined
from rotamer_plugin.tables import FORMATS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "rotamer score IN... [-o OUT] [options]"
    add_batch_arguments(parser)
    add = parser.add_argument
    add("-o", "--output", metavar="OUT", help="a file or a folder (default: standard output)")
    add("--outliers", action="store_true", help="list only the outliers")
    add("--format", choices=FORMATS, help="default: table, but csv in files")
    for style in ("csv", "json"):
        short = f"short for --format {style}"
        add(f"--{style}", action="store_const", const=style, dest="format", help=short)
    add_library_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if args.output in (None, "-"):
        args.output, args.format = None, args.format or "table"
    out = Joined("text" if args.format == "table" or args.output else args.format, sys.stdout)
    options = {name: getattr(args, name) for name in ("format", "outliers", "library", "smoothing")}
    status = run_command(score_files, args, lambda done: out.add(done.detail or ""), **options)
    out.close()
    return status
