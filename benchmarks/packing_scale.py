"""Time and memory of `rotamer pack` from a cold shell, from one protein to 50,000 residues.

    python benchmarks/packing_scale.py BACKBONE.pdb

Large inputs are copies of the given backbone, side by side.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from structure_files import write_copies

from rotamer_plugin import read_structure
from rotamer_plugin.tables import format_rows


def measure(path, threads):
    """Return the wall seconds and peak megabytes of one run."""
    command = [sys.executable, "-m", "rotamer_plugin", "pack", path, "-o", f"{path}.out", "-q"]
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen([*command, "--threads", str(threads)]).pid, 0)
    if status:
        sys.exit("rotamer pack failed")
    return round(time.perf_counter() - start, 2), usage.ru_maxrss // 1024


def main(backbone):
    one, rows = read_structure(backbone), []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "copies.pdb")
        for total, threads, repeats in ((1, 1, 5), (5_000, 1, 2), (50_000, 1, 1), (50_000, 2, 1)):
            residues = write_copies(one, total, path)
            seconds, memory = min(measure(path, threads) for _ in range(repeats))
            rows.append(
                {"residues": residues, "threads": threads, "seconds": seconds, "MB": memory}
            )
    print(format_rows(rows), end="")


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    main(sys.argv[1])
