"""Every script in examples/ runs, on the least work that it takes."""

import csv
import runpy
import sys
from pathlib import Path

import pytest
from plain_files import atom_lines, read_sites, save

EXAMPLES = Path(__file__).parent.parent / "examples"


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


# Each script's arguments, and what must hold afterwards. A new script fails until it is listed.
RUNS = {
    "minimise_with_rotamer_forces.py": (
        "out.pdb --iterations 2",
        lambda: len(read_sites("out.pdb")) > 1200,
    ),
    "simulate_with_rotamer_forces.py": (
        "log.csv --steps 2 --structure one.pdb",
        lambda: [row["step"] for row in rows_of("log.csv")] == ["1", "2"],
    ),
    "relax_benchmark.py": (
        "one.pdb two.pdb -o out --decoys 2 --protocol fast --library ours:5",
        lambda: rows_of("out/table.csv") and Path("out/score_against_rmsd.png").exists(),
    ),
}


@pytest.mark.parametrize("script", sorted(path.name for path in EXAMPLES.glob("*.py")))
def test_the_example_runs(script, tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    arguments, holds = RUNS[script]
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "one.pdb", atom_lines(first=73))
    save(tmp_path / "two.pdb", atom_lines(first=23, last=26))
    monkeypatch.setattr(sys, "argv", [script, *arguments.split()])
    runpy.run_path(str(EXAMPLES / script), run_name="__main__")
    assert holds()
