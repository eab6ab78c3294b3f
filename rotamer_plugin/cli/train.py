"""`rotamer train`."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="crystal structures")
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="WEIGHTS",
        help="an interrupted run resumes from WEIGHTS.checkpoint",
    )
    parser.add_argument(
        "--chains", metavar="TSV", help="the chains to learn from: columns pdb, chain, cluster30"
    )
    parser.add_argument(
        "--valid", metavar="DIR", help="other structures, to log recovery and calibrate confidence"
    )
    parser.add_argument("--steps", type=int, metavar="N", help="of about 1,200 residues each")
    parser.add_argument("--seed", type=int, metavar="N")
    parser.add_argument("--threads", type=int, metavar="N", help="at most 2 are used")


def run(args: argparse.Namespace) -> None:
    from rotamer_plugin.training.run import train

    names = ("chains", "valid", "steps", "seed", "threads")
    options = {name: value for name in names if (value := getattr(args, name)) is not None}
    last = train(args.folder, args.output, **options)[-1]
    recovery = f", recovery {last['recovery']}%" if last["recovery"] is not None else ""
    print(f"{args.output}: {last['step']} steps, loss {last['loss']}{recovery}")
