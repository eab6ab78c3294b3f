"""The options behind `PackSettings`."""

import argparse
from dataclasses import fields
from typing import Any

from rotamer_plugin.cli.options import add_library_arguments
from rotamer_plugin.inference import METHODS
from rotamer_plugin.packing.settings import ENERGIES, SEARCHES, PackSettings


def add_energy_arguments(parser: argparse.ArgumentParser) -> None:
    """Add what decides the marginals."""
    parser.add_argument("--energy", choices=ENERGIES, help="default: learned")
    parser.add_argument(
        "--inference",
        choices=METHODS,
        help="loopy BP (default), generalised BP, mean field or tree-reweighted BP",
    )
    parser.add_argument(
        "--weights", metavar="FILE", help="a file of `rotamer train` (default: the shipped weights)"
    )
    add_library_arguments(parser)


def add_search_arguments(parser: argparse.ArgumentParser) -> None:
    """Add what turns the marginals into one structure."""
    parser.add_argument(
        "--search",
        choices=SEARCHES,
        help="each residue's likeliest rotamer (default), or the lowest energy of all, with proof",
    )
    parser.add_argument(
        "--time-limit",
        type=float,
        metavar="SECONDS",
        help=f"of exact search, per model (default: {PackSettings.time_limit:g})",
    )
    parser.add_argument(
        "--ranked", metavar="FILE", help="take the rotamers from this output of `rotamer rank`"
    )
    parser.add_argument("--seed", type=int, metavar="N", help="of the samples (default: 0)")


def settings_given(args: argparse.Namespace) -> dict[str, Any]:
    """Return the fields of `PackSettings` that the command line sets."""
    values = {field.name: getattr(args, field.name, None) for field in fields(PackSettings)}
    return {name: value for name, value in values.items() if value is not None}
