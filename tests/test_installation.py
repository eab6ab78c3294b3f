"""The command starts light, and runs from a read-only install with no home to write to."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from plain_files import UBIQUITIN

import openmm_forces
import rotamer_plugin
from rotamer_plugin.cli import COMMANDS

ROOT = Path(__file__).parent.parent


def test_help_imports_no_numpy():
    script = (
        "import contextlib, sys; from rotamer_plugin.cli import main\n"
        f"for command in {[[], *([name] for name in COMMANDS)]}:\n"
        "    with contextlib.suppress(SystemExit): main([*command, '--help'])\n"
        "    assert 'numpy' not in sys.modules, command"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout.count("usage:") == len(COMMANDS) + 1, done.stderr


def test_a_read_only_install_with_no_home(tmp_path):
    site, temporary = tmp_path / "site", tmp_path / "tmp"
    temporary.mkdir()
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "rotamer_plugin", site / "rotamer_plugin", ignore=ignore)
    installed = set(site.rglob("*"))
    for path in installed:
        path.chmod(0o555)
    # Not even root can make a folder in this home. It can write to the install: hence the listing.
    environment = {
        "HOME": os.devnull,
        "TMPDIR": str(temporary),
        "PYTHONPATH": str(site),
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    command = [sys.executable, "-m", "rotamer_plugin", "score", str(UBIQUITIN), "--csv"]
    first, second = (
        subprocess.run(command, cwd=temporary, env=environment, capture_output=True, check=True)
        for _ in range(2)
    )
    assert first.stdout == second.stdout and first.stdout.count(b"\n") == 69
    assert b"compiling" in first.stderr and not second.stderr
    assert set(site.rglob("*")) == installed


@pytest.mark.parametrize("package", [rotamer_plugin, openmm_forces])
def test_the_reference_lists_every_public_name(package):
    reference = (ROOT / "docs" / "python.md").read_text()
    listed = [
        name for name in package.__all__ if f"`{name}(" in reference or f"`{name}`" in reference
    ]
    assert listed == package.__all__


def test_packages_import_only_from_the_rows_above_them():
    table = (ROOT / "docs" / "architecture.md").read_text().split("| Package |")[1].split("\n\n")[0]
    rows = [re.findall(r"`(\w+)(?:/|\.py)`", line.split("|")[1]) for line in table.split("\n")[2:]]
    level = {name: number for number, names in enumerate(rows) for name in names}
    assert level["cli"] > level["openmm_forces"] > level["packing"] > 0
    for path in [*ROOT.glob("rotamer_plugin/**/[a-z]*.py"), *ROOT.glob("openmm_forces/**/*.py")]:
        parts = path.relative_to(ROOT).with_suffix("").parts
        own = parts[parts[0] == "rotamer_plugin"]
        imports = re.findall(r"from (?:rotamer_plugin\.(\w+)|(openmm_forces))", path.read_text())
        for used in {"".join(names) for names in imports} - {own}:
            assert level.get(used, 0) < max(level.get(own, 0), 1), (path, used)
