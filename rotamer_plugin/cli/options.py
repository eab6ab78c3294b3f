"""Options that several commands share."""

import argparse


def add_library_arguments(parser: argparse.ArgumentParser) -> None:
    """Add `library` and `smoothing`, the two arguments of `load_library`."""
    parser.add_argument(
        "--library",
        metavar="FILE",
        help="a file of `rotamer fit`, Dunbrack 2002 or 2010 text, or 'paper' for our data under "
        "the published method (default: the shipped library)",
    )
    parser.add_argument(
        "--smoothing",
        type=percent,
        metavar="PERCENT",
        help="the library's step-down: 0, 2, 5, 10, 20 or 25; higher is smoother",
    )


def add_trajectory_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("trajectory", metavar="TRAJECTORY", help="XTC, DCD or any other format of MDTraj")
    add("-t", "--topology", metavar="FILE", help="its atoms, as PDB, mmCIF, GRO, PSF or prmtop")
    add("--stride", type=int, default=1, metavar="N", help="take every Nth frame (default: 1)")


def add_surroundings_arguments(parser: argparse._ActionsContainer) -> None:
    add = parser.add_argument
    add("-f", "--frame", metavar="FILE", help="more atoms to avoid, which are not written")
    add("--symmetry", action="store_true", help="also avoid the neighbours in the crystal")


def percent(text: str) -> float:
    return float(text.strip().removesuffix("%"))
