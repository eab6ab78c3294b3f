"""The README's commands and Python run as written, and the docs link to what exists."""

import re
import shlex
from pathlib import Path

import pytest

from rotamer_plugin import cli, compare

ROOT = Path(__file__).parent.parent
BLOCKS = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)


@pytest.fixture
def clone(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)


def test_the_commands_run(clone):
    script = "".join(text for language, text in BLOCKS if language == "sh")
    commands = re.findall(r"(?:^|\.venv/bin/)rotamer (.*)", script, re.MULTILINE)
    assert len(commands) > 5
    for command in commands:
        words = shlex.split(command)
        assert cli.main(words) == 0, command
        assert "-o" not in words or Path(words[words.index("-o") + 1]).exists()
    summary = compare("examples/structures/1ubi.pdb", "model.pdb").summary()
    assert summary["ordered"]["chi1"] > 85
    assert summary["inverted"] == summary["missing"] == summary["clashes"] == 0


def test_the_python_runs(clone):
    names = {}
    exec("".join(text for language, text in BLOCKS if language == "python"), names)
    assert any("otamer" in force.getName() for force in names["system"].getForces())


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("d*/*.md"))], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text("utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
            ], link
