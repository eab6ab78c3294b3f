"""`rotamer rebuild`."""

import argparse

from rotamer_plugin.cli.batch_options import add_worker_arguments
from rotamer_plugin.cli.options import add_trajectory_arguments
from rotamer_plugin.cli.solver_options import add_energy_arguments, settings_given


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_trajectory_arguments(parser)
    add = parser.add_argument
    add(
        "-o",
        "--output",
        metavar="OUT",
        required=True,
        help="an .xtc, .trr or .dcd file; its topology is written beside it, as .pdb",
    )
    add("--only-missing", action="store_true", help="build absent atoms and keep the others")
    add("--select", action="append", metavar="S", help="pack only these residues, as in pack")
    add("--fix", action="append", metavar="S", help="hold these residues")
    add_worker_arguments(parser)
    add_energy_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from rotamer_plugin.adapters.trajectory import pack_trajectory
    from rotamer_plugin.parallel.workers import dask_executor

    names = ("output", "stride", "jobs", "only_missing", "select", "fix")
    options = {name: getattr(args, name) for name in names} | settings_given(args)
    with dask_executor(args.scheduler) as executor:
        pack_trajectory(args.trajectory, args.topology, executor=executor, **options)
