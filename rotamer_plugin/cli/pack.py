"""`rotamer pack`."""

import argparse
import json
import os
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rotamer_plugin.batches.commands import pack_files
from rotamer_plugin.batches.run import Outcome
from rotamer_plugin.cli.batch_options import add_batch_arguments, run_command
from rotamer_plugin.cli.options import add_surroundings_arguments
from rotamer_plugin.cli.printing import Joined
from rotamer_plugin.cli.solver_options import (
    add_energy_arguments,
    add_search_arguments,
    settings_given,
)

if TYPE_CHECKING:
    from rotamer_plugin.structure import Structure

_PASSED_ON = (
    "only_missing",
    "select",
    "fix",
    "mutate",
    "sequence",
    "template",
    "keep_template",
    "frame",
    "symmetry",
    "drop_clashing_waters",
    "samples",
)
_SHARED_WITH_RELAX = ("energy", "library", "smoothing", "threads", "fix", "frame", "symmetry")


class _HelpOrNoHydrogens(argparse.Action):
    """SCWRL4's scripts say `-i IN -o OUT -h` to omit hydrogens, and would get only the help."""

    def __call__(self, parser: argparse.ArgumentParser, args: argparse.Namespace, *_: Any) -> None:
        if not args.i:
            parser.print_help()
            parser.exit()
        args.no_hydrogens = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "rotamer pack IN... -o OUT [options]"
    add_batch_arguments(parser)
    add = parser.add_argument
    add(
        "-i",
        action="append",
        default=[],
        metavar="IN",
        help="an input, as SCWRL4 and FASPR take it",
    )
    add("-o", "--output", metavar="OUT", required=True, help="a file, a folder, or - for stdout")
    add("--format", choices=("pdb", "cif"), help="default: by OUT's extension, else the input's")
    add("--relax", action="store_true", help="then minimise in OpenMM with the rotamer forces")
    add("--json", action="store_true", help="print the full report as JSON")
    add("--threads", type=int, metavar="N", help="for one large structure (default: 1)")

    add = parser.add_argument_group(
        "what to pack", "A selection S is like A, A:42, A:82A, A:10-50, HEM or 'within 6 of A:42'."
    ).add_argument
    add("--only-missing", action="store_true", help="build absent atoms and keep the others")
    add("--select", action="append", metavar="S", help="pack only these residues")
    add("--fix", action="append", metavar="S", help="hold these residues")
    add(
        "--mutate",
        action="append",
        default=[],
        metavar="M",
        help="A:42:TRP or A:L42W; repacks the neighbours",
    )
    add(
        "-s",
        "--sequence",
        type=Path,
        metavar="FILE",
        help="thread it; lower case keeps a side chain",
    )

    add_surroundings_arguments(context := parser.add_argument_group("context"))
    add = context.add_argument
    add("--template", metavar="FILE", help="residues that this homologue shares start from its chi")
    add("--keep-template", action="store_true", help="they take its chi unchanged")
    add("--drop-clashing-waters", action="store_true", help="remove waters that still overlap")

    parser.add_argument_group("as in SCWRL4", conflict_handler="resolve").add_argument(
        "-h",
        action=_HelpOrNoHydrogens,
        nargs=0,
        dest="no_hydrogens",
        help="after -i: write no hydrogens; otherwise the same as --help",
    )
    add_energy_arguments(parser)
    add_search_arguments(parser)
    parser.add_argument("--samples", type=int, metavar="N", help="write N packings as models")


def run(args: argparse.Namespace) -> int:
    args.inputs += args.i
    options = {name: getattr(args, name) for name in _PASSED_ON} | settings_given(args)
    shared = {name: options[name] for name in _SHARED_WITH_RELAX if name in options}
    for name in ("library", "frame") if args.scheduler else ():  # Workers have their own folder.
        if os.path.isfile(shared.get(name) or ""):
            shared[name] = os.path.abspath(shared[name])
    finish = partial(_finish, shared if args.relax else None, args.no_hydrogens)
    report = "json" if args.json else None if args.quiet else "text"
    several = len(args.inputs) > 1 or args.list or any(map(os.path.isdir, args.inputs))
    as_list = args.json and several
    out = Joined("json" if as_list else "text", sys.stderr if args.output == "-" else sys.stdout)

    def show(outcome: Outcome) -> None:
        text = outcome.detail
        if as_list:
            other = {"error": outcome.error} if outcome.error else {"status": outcome.status}
            out.add(f"[\n{text or json.dumps({'input': outcome.source, **other})}]")
        elif text:
            out.add(f"{text}\n")

    status = run_command(
        pack_files, args, show, format=args.format, report=report, finish=finish, **options
    )
    out.close()
    return status


def _finish(
    relax: dict[str, Any] | None, no_hydrogens: bool, structure: "Structure"
) -> tuple["Structure", list[str]]:
    warnings = []
    if relax is not None:
        import openmm_forces

        relaxed = openmm_forces.relax(structure, **relax)
        structure, warnings = relaxed.structure, relaxed.warnings
    return structure.without(structure.atoms.element == 1) if no_hydrogens else structure, warnings
