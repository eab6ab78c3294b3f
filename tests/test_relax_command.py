"""`rotamer relax` and `rotamer pack --relax`: files, decoys, scores and resuming."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from plain_files import atom_lines, hetero_line, moved, position, save
from scipy.spatial.distance import cdist

from rotamer_plugin.cli import main
from rotamer_plugin.geometry import unit_vectors
from rotamer_plugin.structure import read_structure

UBIQUITIN = Path(__file__).parent.parent / "examples" / "structures" / "1ubi.pdb"


@pytest.fixture
def peptide(tmp_path):
    structure = read_structure(UBIQUITIN)
    structure.without(structure.atoms.number > 8).write(tmp_path / "in.pdb")
    return tmp_path / "in.pdb"


def run(*words):
    return main([str(word) for word in words])


def decoys_in(folder):
    return {path.name: path.read_bytes() for path in sorted(folder.glob("*.pdb"))}


def test_pack_relax_moves_the_backbone_a_little(peptide, tmp_path):
    assert run("pack", peptide, "-o", tmp_path / "out.cif", "--relax") == 0
    before, after = (read_structure(p).scenes[0].xyz for p in (peptide, tmp_path / "out.cif"))
    assert 0.01 < np.abs(after - before)[:, :4].max() < 0.5
    assert (np.isnan(before) == np.isnan(after)).all()


def test_each_model_gets_a_row_of_scores(peptide, tmp_path, capsys):
    read_structure(peptide).repeated(2).write(peptide)
    assert run("relax", peptide, "-o", tmp_path / "out.pdb", "--json") == 0
    rows = json.loads(capsys.readouterr().out)
    assert [row["model"] for row in rows] == [1, 2] and rows[0]["total"] == rows[1]["total"]


def test_decoys_differ_resume_and_do_not_depend_on_jobs(peptide, tmp_path, capsys):
    one, two = tmp_path / "one", tmp_path / "two"
    assert run("relax", peptide, "-o", one, "--decoys", 3, "--seed", 4) == 0
    whole = decoys_in(one)
    assert list(whole) == ["in_0001.pdb", "in_0002.pdb", "in_0003.pdb"]
    assert len(set(whole.values())) == 3
    rows = list(csv.DictReader((one / "in_scores.csv").read_text().splitlines()))
    assert [Path(row["file"]).name for row in rows] == list(whole)

    assert run("relax", peptide, "-o", two, "--decoys", 2, "--seed", 4, "--jobs", 2) == 0
    (two / "in_0002.pdb").unlink()
    kept = (two / "in_0001.pdb").stat().st_ino
    capsys.readouterr()
    assert run("relax", peptide, "-o", two, "--decoys", 3, "--seed", 4) == 0
    assert capsys.readouterr().err.split()[-8:] == ["files", "done", "skipped", "failed", *"3210"]
    assert decoys_in(two) == whole and (two / "in_0001.pdb").stat().st_ino == kept


def test_decoys_of_another_run_are_neither_replaced_nor_mixed_in(peptide, tmp_path, capsys):
    folder = tmp_path / "decoys"
    run("relax", peptide, "-o", folder, "--decoys", 2)
    before = decoys_in(folder)
    assert run("relax", peptide, "-o", folder, "--decoys", 3, "--seed", 1) == 1
    assert capsys.readouterr().err.count("other settings") == 1
    assert decoys_in(folder) == before


@pytest.mark.parametrize("options", [[], ["--decoys", 3]])
def test_a_bad_file_gives_one_line_and_no_output(options, tmp_path, capsys):
    (tmp_path / "bad.pdb").write_text("not a structure\n")
    assert run("relax", tmp_path / "bad.pdb", "-o", tmp_path / "out", *options) == 1
    error = capsys.readouterr().err
    assert error.count("\n") == 1 and "bad.pdb" in error
    assert not (tmp_path / "out").exists()


def test_decoys_need_a_folder(peptide, tmp_path, capsys):
    assert run("relax", peptide, "-o", tmp_path / "out.pdb", "--decoys", 2) == 1
    assert "not a folder" in capsys.readouterr().err


@pytest.mark.parametrize("command", ["pack --relax", "relax", "relax --protocol classic"])
def test_fixed_residues_do_not_move(command, peptide, tmp_path):
    assert run(*command.split(), peptide, "-o", tmp_path / "out.pdb", "--fix", "A:3-4") == 0
    before, after = (read_structure(p).scenes[0].xyz for p in (peptide, tmp_path / "out.pdb"))
    shifted = np.nanmax(np.abs(after - before), axis=(1, 2)) > 0
    assert shifted.tolist() == [True, True, False, False, True, True, True, True]


def test_a_frame_acts_as_it_would_in_the_file(peptide, tmp_path):
    xyz = read_structure(peptide).scenes[0].xyz
    ligand = hetero_line(
        " C1", "LIG", 99, xyz[5, 8] + 2.6 * unit_vectors(xyz[5, 8] - xyz[5, 7]), "C"
    )
    frame = save(tmp_path / "frame.pdb", [ligand])
    together = save(tmp_path / "together.pdb", [*atom_lines(last=8), ligand])
    found = []
    for words in ([peptide, "--frame", frame], [together], [peptide]):
        assert run("relax", *words, "-o", tmp_path / "out.pdb") == 0
        found.append(read_structure(tmp_path / "out.pdb").scenes[0].xyz[5, 8])
    np.testing.assert_allclose(found[0], found[1], atol=0.002)
    assert np.linalg.norm(found[0] - found[2]) > 0.1


def test_neighbours_in_the_crystal_act_as_a_frame_of_copies(tmp_path):
    lines = atom_lines(last=8)
    xyz = np.array([position(line) for line in lines])
    steps = (np.array([edge, 0, 0]) for edge in np.arange(25, 4, -0.125))
    step = next(step for step in steps if cdist(xyz, xyz + step).min() < 2.4)
    cell = f"CRYST1{step[0]:9.3f}   60.000   60.000  90.00  90.00  90.00 P 1"
    source, found = save(tmp_path / "in.pdb", [cell, *lines]), []
    copies = [moved(line, position(line) + k * step) for k in (-2, -1, 1, 2) for line in lines]
    for options in (["--symmetry"], ["--frame", save(tmp_path / "copies.pdb", copies)], []):
        assert run("relax", source, "-o", tmp_path / "out.pdb", *options) == 0
        found.append(read_structure(tmp_path / "out.pdb").atoms.xyz)
    assert np.abs(found[0] - found[1]).max() < 0.005 < 0.05 < np.abs(found[0] - found[2]).max()
