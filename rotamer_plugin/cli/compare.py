"""`rotamer compare`."""

import argparse
import json

from rotamer_plugin.tables import FORMATS, format_rows


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("native", metavar="NATIVE", help="a structure, or a folder of them")
    parser.add_argument(
        "model", metavar="MODEL", help="a structure, or a folder with the same names"
    )
    parser.add_argument("--by", choices=("type", "residue"), help="list each type or each residue")
    parser.add_argument("--format", choices=FORMATS, default="table")
    parser.add_argument(
        "--json", action="store_const", const="json", dest="format", help="short for --format json"
    )


def run(args: argparse.Namespace) -> None:
    from rotamer_plugin.comparison import compare

    comparison = compare(args.native, args.model)
    if args.by == "residue":
        print(format_rows(comparison.residues(), args.format), end="")
        return
    summary = comparison.summary()
    if args.format == "json":
        print(json.dumps(summary, indent=1))
        return
    groups = (summary["by_type"] if args.by else {}) | {k: summary[k] for k in ("all", "ordered")}
    totals = {key: summary[key] for key in ("clashes", "inverted", "missing")}
    extra = totals if args.format == "csv" else {}
    print(format_rows([{"set": k, **v, **extra} for k, v in groups.items()], args.format), end="")
    if not extra:
        print("clashes per 1,000 residues {}, inverted {}, missing {}".format(*totals.values()))
