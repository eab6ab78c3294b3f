"""`add_side_chains` against PDBFixer's `addMissingAtoms`, on bare backbones.

    python benchmarks/pdbfixer_builder.py NATIVE...

Times are CPU seconds on one thread. Both have run once before, and reading is left out.
"""

import argparse
import io
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import openmm
from pdbfixer import PDBFixer

from rotamer_plugin import Structure, add_side_chains, compare, read_structure
from rotamer_plugin.tables import format_rows


def own_builder(fixer: PDBFixer) -> None:
    fixer.missingResidues = {}
    fixer.findMissingAtoms()
    fixer.addMissingAtoms(seed=1)


def build(builder: Callable[[PDBFixer], object], native: Structure) -> dict[str, float]:
    backbone = native.models[0].atom_index[:, :4]
    text = native.without(~np.isin(np.arange(len(native.atoms)), backbone)).to_bytes("pdb").decode()
    records = "".join(line for line in text.splitlines(True) if line.startswith(("ATOM", "TER")))
    fixer = PDBFixer(
        pdbfile=io.StringIO(records), platform=openmm.Platform.getPlatformByName("CPU")
    )
    start = time.process_time()
    builder(fixer)
    seconds = time.process_time() - start
    found = compare(native, fixer)
    return {
        "seconds": seconds,
        "recovery": found.accuracy()["recovery"],
        "inverted": found.inverted,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("natives", nargs="+", type=Path)
    natives = [read_structure(path) for path in parser.parse_args().natives]
    openmm.Platform.getPlatformByName("CPU").setPropertyDefaultValue("Threads", "1")
    build(add_side_chains, natives[0])
    build(own_builder, natives[0].without(natives[0].models[0].residues.of_atom > 3))
    rows = []
    for native in natives:
        ours, theirs = build(add_side_chains, native), build(own_builder, native)
        row = {"file": Path(native.name).name, "residues": len(native.scenes[0])}
        row |= {key: f"{ours[key]:.3g} / {theirs[key]:.3g}" for key in ours}
        rows.append(row | {"speed-up": round(theirs["seconds"] / ours["seconds"])})
    print("ours / PDBFixer's", format_rows(rows), sep="\n", end="")


if __name__ == "__main__":
    main()
