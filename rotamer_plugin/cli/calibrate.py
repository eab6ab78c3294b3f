"""`rotamer calibrate`: make the correction of the rotamer forces for a force field."""

import argparse
from pathlib import Path

from rotamer_plugin.cli.options import percent
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.files import check_writable, protect


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("force_field", nargs="+", metavar="XML", help="OpenMM files, such as amber99sbildn.xml")
    add("-o", "--output", required=True, metavar="OUT", help="the correction, a .npz file")
    add("--cycles", type=int, default=12_000, metavar="N", help="for each residue (default: 12000)")
    add("--temperature", type=float, metavar="KELVIN", help="default: 300")
    add("--library", metavar="FILE", help="the target (default: the shipped coil populations)")
    add("--smoothing", type=percent, metavar="PERCENT", help="that library's step-down")
    add("--seed", type=int, default=0, metavar="N")
    add("--jobs", type=int, default=1, metavar="N", help="processes (default: 1)")


def run(args: argparse.Namespace) -> None:
    from openmm_forces import calibrate

    output = Path(args.output)
    check_writable(output)
    protect([args.library, *args.force_field], output)
    if output.suffix == ".xml":
        raise RotamerError(
            f"{output}: a correction is no XML file. Name a .npz file, then run "
            "`rotamer export --format openmm --correction FILE`."
        )
    names = ("cycles", "temperature", "library", "smoothing", "seed", "jobs")
    calibrate(args.force_field, **{name: getattr(args, name) for name in names}).write(output)
