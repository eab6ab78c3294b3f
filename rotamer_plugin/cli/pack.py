"""`rotamer pack`."""

import argparse
import json
import sys
from functools import partial
from pathlib import Path
from typing import Any

from rotamer_plugin.batch import make_parents, plan_outputs, run_each
from rotamer_plugin.cli.solver_options import (
    add_energy_arguments,
    add_search_arguments,
    settings_given,
)
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.packing.settings import PackSettings
from rotamer_plugin.progress import progress
from rotamer_plugin.tables import printable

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
_SHARED_WITH_RELAX = ("energy", "library", "smoothing", "threads")


class _HelpOrNoHydrogens(argparse.Action):
    """SCWRL4's scripts say `-i IN -o OUT -h` to omit hydrogens, and would get only the help."""

    def __call__(self, parser: argparse.ArgumentParser, args: argparse.Namespace, *_: Any) -> None:
        if not args.i:
            parser.print_help()
            parser.exit()
        args.no_hydrogens = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "rotamer pack IN... -o OUT [options]"
    add = parser.add_argument
    add("inputs", nargs="*", metavar="IN", help="PDB or mmCIF, plain or gzipped; - is stdin")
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
    add("-q", "--quiet", action="store_true", help="print only errors")
    add("--jobs", type=int, default=1, metavar="N", help="files at a time (default: 1)")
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

    add = parser.add_argument_group("context").add_argument
    add("--template", metavar="FILE", help="residues that this homologue shares start from its chi")
    add("--keep-template", action="store_true", help="they take its chi unchanged")
    add("-f", "--frame", metavar="FILE", help="more atoms to avoid, which are not written")
    add("--symmetry", action="store_true", help="pack among the neighbours in the crystal")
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
    inputs = [*args.inputs, *args.i]
    if not inputs:
        raise RotamerError("No input. Write: rotamer pack IN -o OUT")
    options = {name: getattr(args, name) for name in _PASSED_ON} | settings_given(args)
    PackSettings(**settings_given(args))  # A bad setting is one error, not one for each file.
    also_read = [
        str(path) for path in (args.sequence, args.template, args.frame, args.ranked) if path
    ]
    pairs = plan_outputs(inputs, args.output, also_read, args.format)
    job = partial(_pack_file, args, options)
    stream = sys.stderr if args.output == "-" else sys.stdout
    as_list, failures = args.json and len(inputs) > 1, 0
    results = progress(run_each(job, pairs, args.jobs), "packing", len(pairs))
    for index, ((source, _), result) in enumerate(zip(pairs, results, strict=True)):
        text = result
        if isinstance(result, RotamerError):
            failures += 1
            print(f"rotamer: {printable(str(result))}", file=sys.stderr)
            text = json.dumps({"input": source, "error": str(result)}) if as_list else ""
        if text:
            print(f"{',' if index else '['}{text}" if as_list else text, file=stream)
    if as_list:
        print("]", file=stream)
    return 1 if failures else 0


def _pack_file(args: argparse.Namespace, options: dict[str, Any], source: str, target: str) -> str:
    """Pack and write one file, and return its report."""
    from rotamer_plugin.packing.pack import pack

    packed = pack(source, **options)
    structure = packed.structure
    if args.relax:
        import openmm_forces

        shared = {name: options[name] for name in _SHARED_WITH_RELAX if name in options}
        relaxed = openmm_forces.relax(structure, **shared)
        structure = relaxed.structure
        for warning in relaxed.warnings:
            print(f"rotamer: {printable(warning)}", file=sys.stderr)
    if args.no_hydrogens:
        structure = structure.without(structure.atoms.element == 1)
    make_parents(target, args.output)
    structure.write(target, args.format)
    if args.json:
        return json.dumps({"output": target, **packed.report.to_dict()})
    return "" if args.quiet else str(packed.report)
