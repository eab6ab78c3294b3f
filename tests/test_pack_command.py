"""`rotamer pack`: where output goes, what is printed, and what happens on errors."""

import gzip
import json
import subprocess
import sys

import pytest
from plain_files import (
    INHIBITOR,
    UBIQUITIN,
    atom_lines,
    backbone_of,
    hetero_line,
    read_sites,
    save,
    text_of,
)

from rotamer_plugin import pack
from rotamer_plugin.cli import main


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with a/model.pdb and b/model.pdb of different sizes."""
    monkeypatch.chdir(tmp_path)
    for name, last in (("a", 8), ("b", 12)):
        (tmp_path / name).mkdir()
        save(tmp_path / name / "model.pdb", backbone_of(atom_lines(last=last)))
    return tmp_path


def files(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_one_input_goes_to_a_file_or_into_a_folder(folder, capsys):
    expected = pack("a/model.pdb").structure.to_bytes()
    (folder / "old").mkdir()
    for output, path in (("x.pdb", "x.pdb"), ("old", "old/model.pdb"), ("new/", "new/model.pdb")):
        assert main(["pack", "a/model.pdb", "-o", output]) == 0
        assert (folder / path).read_bytes() == expected
    assert capsys.readouterr().out.startswith("a/model.pdb: packed 8, held 0, skipped 0")


def test_inputs_of_one_name_keep_their_folders_whatever_the_jobs(folder):
    for output, jobs in (("one", "1"), ("two", "2")):
        command = [
            "pack",
            "a/model.pdb",
            "b/model.pdb",
            str(INHIBITOR),
            "-o",
            output,
            "--jobs",
            jobs,
        ]
        assert main(command) == 0
    assert files(folder / "one") == files(folder / "two")
    assert set(files(folder / "one")) == {"a/model.pdb", "b/model.pdb", "5pti.cif.gz"}
    assert gzip.decompress(files(folder / "one")["5pti.cif.gz"]).startswith(b"data_")


def test_a_format_renames_the_files_in_a_folder(folder, capsys):
    assert main(["pack", "a/model.pdb", str(INHIBITOR), "-o", "out", "--format", "pdb"]) == 0
    assert set(files(folder / "out")) == {"model.pdb", "5pti.pdb.gz"}
    assert main(["pack", "a/model.pdb", "-o", "a", "--format", "cif"]) == 0
    assert text_of("a/model.cif").startswith("data_")
    assert main(["pack", "a/model.pdb", "a/model.cif", "-o", "out", "--format", "cif"]) == 1
    assert "would share one output" in capsys.readouterr().err


def test_an_input_is_overwritten_only_when_named_as_the_output(folder, capsys):
    (folder / "link").symlink_to("a")
    before = files(folder)
    for arguments in (
        ["a/model.pdb", "-o", "a"],
        ["a/model.pdb", "-o", "link"],
        ["a/model.pdb", "b/model.pdb", "-o", "."],
        ["a/model.pdb", "--frame", "b/model.pdb", "-o", "b"],
    ):
        assert main(["pack", *arguments]) == 1
        assert "would overwrite the input" in capsys.readouterr().err
    assert files(folder) == before
    assert main(["pack", "a/model.pdb", "-o", "a/model.pdb"]) == 0
    assert b" CB " in (folder / "a/model.pdb").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["absent.pdb", "-o", "out.pdb"], "absent.pdb"),
        (["empty.pdb", "-o", "out.pdb"], "empty.pdb"),
        (["notes.txt", "-o", "out/"], "notes.txt"),
        (["a/model.pdb", "-o", "nowhere/out.pdb"], "nowhere/out.pdb"),
        (["a/model.pdb", "b/model.pdb", "-o", "out.pdb"], "out.pdb"),
        (["a/model.pdb", "-o", "notes.txt", "--select", "Z"], "'Z'"),
        (["a/model.pdb", "-o", "out.pdb", "-s", "absent"], "absent"),
        (["a/model.pdb", "-o", "out.pdb", "--samples", "0"], "samples"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(folder, capsys, arguments, named):
    (folder / "empty.pdb").touch()
    (folder / "notes.txt").write_text("to do\n")
    before = files(folder)
    assert main(["pack", *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert named in line
    assert files(folder) == before


def test_a_bad_file_fails_alone_and_json_says_so(folder, capsys):
    assert main(["pack", "absent.pdb", "a/model.pdb", "-o", "out", "--json"]) == 1
    failed, packed = json.loads(capsys.readouterr().out)
    assert "cannot be read" in failed["error"]
    assert [row["number"] for row in packed["models"][0]["residues"]] == list(range(1, 9))
    assert list(files(folder / "out")) == ["model.pdb"]


def test_the_command_lines_of_scwrl4_and_faspr(folder):
    (folder / "seq").write_text("MQWFVKTL\n")
    save(folder / "frame.pdb", [hetero_line("ZN", "ZN", 1, (0, 0, 0), "ZN")])
    assert main(["pack", "-i", "a/model.pdb", "-o", "out.pdb", "-s", "seq", "-f", "frame.pdb"]) == 0
    assert " CH2 TRP A   3" in text_of("out.pdb")
    assert main(["pack", "-i", str(INHIBITOR), "-o", "out.cif", "-h"]) == 0
    assert len(read_sites("out.cif")) == sum(not s.is_hydrogen for s in read_sites(INHIBITOR))
    with pytest.raises(SystemExit, match="0"):
        main(["pack", "-h"])


def test_relaxing_after_packing_keeps_names_and_numbers(folder):
    for output, options in (("packed.pdb", []), ("relaxed.pdb", ["--relax"])):
        assert main(["pack", "b/model.pdb", "-o", output, *options]) == 0
    packed, relaxed = read_sites("packed.pdb"), read_sites("relaxed.pdb")
    labels = [site.label for site in packed]
    assert [site.label for site in relaxed if site.name != "OXT"] == labels
    assert packed != relaxed[: len(packed)]


def test_standard_input_and_output():
    result = subprocess.run(
        [sys.executable, "-m", "rotamer_plugin", "pack", "-", "-o", "-", "--json"],
        input=gzip.compress(UBIQUITIN.read_bytes()),
        capture_output=True,
        check=True,
    )
    assert result.stdout == pack(UBIQUITIN).structure.to_bytes()
    assert json.loads(result.stderr.splitlines()[-1])["models"][0]["counts"]["packed"] == 76
