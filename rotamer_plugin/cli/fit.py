"""`rotamer fit`"""

import argparse
import os
import sys

from rotamer_plugin.cli.options import percent
from rotamer_plugin.fitting.settings import METHODS, FitSettings
from rotamer_plugin.tables import format_rows, printable


def _percents(text: str) -> list[float]:
    return [percent(word) for word in text.split(",")]


_percents.__name__ = "list of percentages"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, default = parser.add_argument, FitSettings()
    add("folder", metavar="DIR", help="PDB or mmCIF files, plain or gzipped, at any depth")
    add("-o", "--output", required=True, metavar="LIBRARY", help="the library file to write")
    add("--chains", metavar="LIST", help="a PISCES list of the chains to use (default: all)")
    add("--maps", metavar="DIR", help="CCP4 or MTZ maps named as the structures (default: DIR)")
    add(
        "--smoothing",
        type=_percents,
        default=default.smoothing,
        metavar="PERCENT",
        help="step-downs, with commas; the first is the file's default (default: 0,2,5,10,20,25)",
    )
    add(
        "--method",
        choices=METHODS,
        default=default.method,
        help="paper is the published method (default: %(default)s)",
    )
    for name, metavar, meaning in (
        ("max_resolution", "ANGSTROMS", "leave out structures of worse resolution"),
        ("max_r_factor", "R", "leave out structures with a higher R-factor"),
        ("drop_percent", "PERCENT", "share of each type dropped for weak density or high B"),
    ):
        add(
            f"--{name.replace('_', '-')}",
            type=float,
            default=getattr(default, name),
            metavar=metavar,
            help=f"{meaning} (default: %(default)s)",
        )
    add("--no-flips", dest="flips", action="store_false", help="keep Asn, Gln and His as built")
    add("--coil", action="store_true", help="use only residues outside helices and sheets")
    add(
        "--jobs",
        type=int,
        default=min(os.cpu_count() or 1, 8),
        metavar="N",
        help="processes (default: %(default)s)",
    )
    add("--json", action="store_true", help="print the report as JSON")


def run(args: argparse.Namespace) -> None:
    from rotamer_plugin.fitting.fit import fit

    options = {name: value for name, value in vars(args).items() if name not in ("run", "json")}
    record = fit(**options).record
    for problem in record["problems"]:
        print(f"rotamer: skipped {printable(problem)}", file=sys.stderr)
    rows = [
        {
            "of": unit,
            "what": what if what.startswith(("found", "read", "used")) else f"dropped: {what}",
            "count": count,
        }
        for unit in ("files", "residues")
        for what, count in record[unit].items()
    ]
    print(format_rows(rows, "json" if args.json else "table"), end="")
