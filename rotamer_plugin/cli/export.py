"""`rotamer export`."""

import argparse

from rotamer_plugin.cli.options import add_library_arguments
from rotamer_plugin.errors import RotamerError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--format",
        choices=("dunbrack", "densities", "faspr", "independent", "openmm"),
        default="dunbrack",
        help="2010 text (default), a folder of chi densities, FASPR's binary, the "
        "backbone-independent library, or an OpenMM force-field file",
    )
    add("-o", "--output", required=True, metavar="OUT", help="a file (.gz compresses) or folder")
    add("--per-type", action="store_true", help="dunbrack: a folder with one file per type")
    add("--correction", metavar="NAME", help="openmm: amber14, amber19, charmm36 or a file")
    add("--temperature", type=float, metavar="KELVIN", help="openmm: sets kT (default: 300)")
    add_library_arguments(parser)


def run(args: argparse.Namespace) -> None:
    forces = {k: v for k in ("correction", "temperature") if (v := getattr(args, k)) is not None}
    if args.format == "openmm":
        if args.per_type:
            raise RotamerError("The openmm format is always one file. Leave out --per-type.")
        from openmm_forces import export_force_field

        export_force_field(args.output, library=args.library, smoothing=args.smoothing, **forces)
        return
    if forces:
        raise RotamerError(f"--{next(iter(forces))} goes only with --format openmm.")
    from rotamer_plugin.library.export import export

    export(args.output, args.format, args.library, args.smoothing, args.per_type)
