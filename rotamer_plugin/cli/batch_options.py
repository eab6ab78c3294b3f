"""From the options that `pack`, `rank`, `score` and `relax` share to a batch."""

import argparse
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from rotamer_plugin.cli.printing import warn

if TYPE_CHECKING:
    from rotamer_plugin.batches.run import Outcome, Tally


def add_batch_arguments(parser: argparse.ArgumentParser) -> None:
    inputs = "PDB or mmCIF files, plain or gzipped, or folders of them; - is standard input"
    parser.add_argument("inputs", nargs="*", metavar="IN", help=inputs)
    parser.add_argument("-q", "--quiet", action="store_true", help="print no report or summary")
    group = parser.add_argument_group("many files")
    add = group.add_argument
    add("--list", metavar="FILE", help="more inputs, one path a line; - is standard input")
    add_worker_arguments(group)
    add("--skip-existing", action="store_true", help="leave out inputs whose output exists")
    add("--summary", metavar="FILE", help="write a CSV table with a row for each file")


def add_worker_arguments(parser: argparse._ActionsContainer) -> None:
    add = parser.add_argument
    add("--jobs", type=int, default=1, metavar="N", help="local processes (default: 1)")
    add("--scheduler", metavar="ADDRESS", help="use this Dask cluster, such as tcp://node1:8786")


def run_command(
    function: Callable[..., "Tally"],
    args: argparse.Namespace,
    show: Callable[["Outcome"], object] = lambda outcome: None,
    **options: Any,
) -> int:
    """Call a batch function, print errors as they come, and return the exit status."""
    from rotamer_plugin.parallel.workers import dask_executor

    last_error = ""

    def each(outcome: "Outcome") -> None:
        nonlocal last_error
        # A bad input fails in the same way for each of its decoys.
        warn(*outcome.warnings, *[outcome.error] * (outcome.error not in ("", last_error)))
        last_error = outcome.error
        show(outcome)

    with dask_executor(args.scheduler) as executor:
        tally = function(
            args.inputs,
            args.output,
            list_file=args.list,
            jobs=args.jobs,
            executor=executor,
            skip_existing=args.skip_existing,
            summary=args.summary,
            each=each,
            **options,
        )
    if (tally.done + len(set(tally.errors)) > 1 or tally.skipped) and not args.quiet:
        print(tally, file=sys.stderr)
    return 1 if tally.failed else 0
