"""`rotamer relax`."""

import argparse
import sys
from dataclasses import fields

from openmm_forces.relaxation.settings import (
    FORCE_FIELDS,
    PROTOCOLS,
    RESTRAINTS,
    ROTAMER_FORCES,
    SOLVENTS,
    RelaxSettings,
)
from rotamer_plugin.batches.run import Outcome
from rotamer_plugin.cli.batch_options import add_batch_arguments, run_command
from rotamer_plugin.cli.options import add_library_arguments, add_surroundings_arguments
from rotamer_plugin.cli.printing import Joined
from rotamer_plugin.packing.settings import ENERGIES
from rotamer_plugin.tables import FORMATS, format_rows


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "rotamer relax IN... -o OUT [options]"
    add_batch_arguments(parser)
    add = parser.add_argument
    add("-o", "--output", metavar="OUT", required=True, help="a file, a folder, or - for stdout")
    add(
        "--protocol",
        choices=PROTOCOLS,
        help="one restrained minimisation (default); five ramps of repacking and minimising; "
        "or Monte Carlo with small backbone moves",
    )
    add(
        "--decoys",
        type=int,
        default=1,
        metavar="N",
        help="independent runs, into the folder OUT; the same command resumes them",
    )
    add("--seed", type=int, metavar="S", help="of the decoys (default: 0)")
    add("--hydrogens", action="store_true", help="also write the hydrogens that the input lacks")
    add("--fix", action="append", metavar="S", help="hold these residues, selected as in pack")
    add_surroundings_arguments(parser)
    add("--format", choices=("pdb", "cif"), help="default: by OUT's extension, else the input's")
    add("--scores", choices=FORMATS, default="table", help="how to print them (default: table)")
    add("--json", action="store_const", const="json", dest="scores", help="short for --scores json")

    add = parser.add_argument_group("energy").add_argument
    add(
        "--force-field",
        metavar="NAME",
        help=f"{', '.join(FORCE_FIELDS)} or an OpenMM XML file (default: amber14)",
    )
    add("--solvent", choices=SOLVENTS, help="default: screened, which is also the fastest")
    add("--restraints", choices=RESTRAINTS, help="default: heavy for minimize, otherwise none")
    add(
        "--stiffness",
        type=float,
        metavar="K",
        help=f"of the restraints, in kcal/mol/A^2 (default: {RelaxSettings.stiffness:g})",
    )
    add(
        "--rotamer-forces",
        choices=ROTAMER_FORCES,
        help="default: held (wells about the starting chi) for minimize, otherwise free",
    )
    add("--energy", choices=ENERGIES, help="of repacking (default: learned)")
    add("--platform", metavar="NAME", help="of OpenMM, such as CPU or CUDA (default: the fastest)")
    add("--threads", type=int, metavar="N", help="of the CPU platform (default: 1)")
    add_library_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from openmm_forces.relaxation.decoys import relax_files

    given = {field.name: getattr(args, field.name, None) for field in fields(RelaxSettings)}
    settings = {name: value for name, value in given.items() if value is not None}
    table = Joined(args.scores, sys.stderr if args.output == "-" else sys.stdout)

    def show(outcome: Outcome) -> None:
        if outcome.detail and not args.quiet:
            table.add(format_rows(outcome.detail, args.scores))

    status = run_command(
        relax_files, args, show, decoys=args.decoys, format=args.format, **settings
    )
    if not args.quiet:
        table.close()
    return status
