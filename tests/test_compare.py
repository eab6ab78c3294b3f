"""`compare`, on models with known faults and against the independent scorer."""

import json
import subprocess
import sys

import numpy as np
import pytest
from plain_files import UBIQUITIN, atom_lines, backbone_of, moved, position, put, save
from scipy.spatial.transform import Rotation

from rotamer_plugin import RotamerError, compare, pack
from rotamer_plugin.cli import main


def turned(lines, number, axis, names, degrees):
    """Rotate some atoms of a residue about a bond."""
    own = {x[12:16].strip(): x for x in lines if int(x[22:26]) == number}
    start, end = (position(own[name]) for name in axis.split())
    turn = Rotation.from_rotvec(np.radians(degrees) * (end - start) / np.linalg.norm(end - start))
    chosen = [own[name] for name in names.split()]
    return [moved(x, turn.apply(position(x) - end) + end) if x in chosen else x for x in lines]


def test_known_turns_are_measured_and_symmetry_is_respected(tmp_path):
    lines = turned(atom_lines(), 20, "CA CB", "OG", 120)
    lines = turned(lines, 4, "CB CG", "CD1 CD2 CE1 CE2 CZ", 180)
    lines = turned(lines, 25, "CB CG", "OD1 ND2", 180)
    lines = turned(lines, 1, "CG SD", "CE", 30)
    comparison = compare(UBIQUITIN, save(tmp_path / "model.pdb", lines))
    rows = {row["residue"]: row for row in comparison.residues()}
    assert rows["SER A:20"]["chi1_error"] == pytest.approx(120, abs=0.2)
    assert rows["ASN A:25"]["chi2_error"] == pytest.approx(180, abs=0.2)
    assert rows["PHE A:4"]["chi2_error"] < 0.2
    assert rows["PHE A:4"]["rmsd"] < 0.15
    accuracy = comparison.accuracy()
    assert accuracy["chi1"] == pytest.approx(100 * (1 - 1 / len(rows)), abs=0.01)
    assert accuracy["recovery"] == pytest.approx(100 * (1 - 3 / len(rows)), abs=0.01)


def test_a_moved_and_renumbered_copy_is_perfect(tmp_path):
    turn = Rotation.from_rotvec([1, 2, 3])
    lines = [put(x, 21, f"Q{int(x[22:26]) + 7:4}") for x in atom_lines()]
    model = save(tmp_path / "model.pdb", [moved(x, turn.apply(position(x))) for x in lines])
    accuracy = compare(UBIQUITIN, model).accuracy()
    assert accuracy["recovery"] == 100
    assert accuracy["rmsd"] < 0.01


def test_missing_side_chains_are_wrong_and_mirror_images_are_inverted(tmp_path):
    bare = save(tmp_path / "bare.pdb", backbone_of(atom_lines()))
    summary = compare(UBIQUITIN, bare).summary()
    assert (summary["all"]["chi1"], summary["all"]["rmsd"], summary["missing"]) == (0, None, 68)
    mirror = save(tmp_path / "mirror.pdb", [moved(x, -position(x)) for x in atom_lines()])
    assert compare(UBIQUITIN, mirror).inverted == 68 + 7 + 7  # Seven each of Ile and Thr.
    with pytest.raises(RotamerError, match=r"bare\.pdb: has no complete side chain"):
        compare(bare, UBIQUITIN)


def test_folders_agree_with_the_independent_scorer(shared, tmp_path, capsys):
    natives, models = tmp_path / "natives", tmp_path / "models"
    natives.mkdir()
    models.mkdir()
    for index, path in enumerate(sorted((shared / "corpus" / "valid").iterdir())[:5]):
        (natives / path.name).symlink_to(path)
        if index:
            pack(path, energy="scwrl3").write(models / path.name.removesuffix(".gz"))
    command = [sys.executable, shared / "tools" / "score.py", natives, models, "--json"]
    expected = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert main(["compare", str(natives), str(models), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    for key in ("all", "ordered", "clashes", "inverted", "missing"):
        assert found[key] == pytest.approx(expected[key], abs=0.01)


def test_notes_in_a_folder_are_not_taken_for_structures(tmp_path):
    save(tmp_path / "1ubi.pdb", atom_lines())
    (tmp_path / "1ubi.log").write_text("packed 76\n")
    assert compare(UBIQUITIN.parent, tmp_path).summary()["all"]["n"] > 68
    assert compare(tmp_path, UBIQUITIN.parent).summary()["all"]["recovery"] == 100
