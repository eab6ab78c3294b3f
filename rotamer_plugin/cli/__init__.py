"""The `rotamer` command. Each subcommand is a module with `add_arguments` and `run`.

Only the module of the chosen subcommand is imported, and it imports the heavy code inside `run`.
`run` returns the exit status, or None for success.
"""

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from rotamer_plugin import __version__
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.tables import printable

COMMANDS = {
    "pack": "build side chains on a backbone",
    "rank": "give each residue its own ranked rotamers",
    "relax": "minimise or refine a model with the rotamer forces",
    "score": "list each residue's rotamer, probability and outlier flag",
    "compare": "measure chi accuracy, RMSD and clashes against a native structure",
    "rebuild": "build side chains on every frame of a trajectory",
    "populations": "compare a simulation's rotamer populations with the library's",
    "fit": "fit a rotamer library to a folder of structures",
    "export": "write the library for other programs",
    "plot": "draw the library's maps",
    "calibrate": "make the correction of the rotamer forces for a force field",
    "train": "train the learned energy",
}


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else list(argv)
    parser = argparse.ArgumentParser(
        prog="rotamer", description="Protein side chains: packing, rotamer libraries and forces."
    )
    parser.add_argument("--version", action="version", version=f"rotamer {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if argv[:1] == [name]:
            module = import_module(f"{__name__}.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args(argv)
    atexit.register(gc.freeze)  # Spares a last, slow search of all that numba has made.
    try:
        return args.run(args) or 0
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (RotamerError, OSError) as error:
        print(f"rotamer: {printable(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
