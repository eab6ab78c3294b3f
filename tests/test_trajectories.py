"""Rebuilding trajectories and counting their rotamers, checked with MDTraj's own measures."""

import json

import numpy as np
import pytest
from plain_files import INHIBITOR, UBIQUITIN

import rotamer_plugin
from rotamer_plugin import RotamerError, load_library, pack, read_structure
from rotamer_plugin.cli import main

mdtraj = pytest.importorskip("mdtraj")


@pytest.fixture(scope="module")
def native():
    frame = mdtraj.load(str(UBIQUITIN))
    return frame.atom_slice(frame.topology.select("protein and resid 0 to 19"))


@pytest.fixture
def backbone(native, tmp_path, monkeypatch):
    """Ten frames of N, CA and C in the working folder, as backbone.pdb, .xtc and .dcd."""
    monkeypatch.chdir(tmp_path)
    frames = mdtraj.join([native.atom_slice(native.topology.select("name N CA C"))] * 10)
    frames.xyz += np.random.default_rng(0).normal(0, 0.003, frames.xyz.shape).astype(np.float32)
    frames.time = 2.0 * np.arange(10)
    frames[0].save("backbone.pdb")
    frames.save("backbone.xtc")
    frames.save("backbone.dcd")
    return frames


@pytest.mark.parametrize("kind", ["xtc", "dcd"])
def test_every_frame_gets_side_chains_whatever_the_jobs(backbone, native, tmp_path, kind):
    for jobs in "12":
        words = f"rebuild backbone.{kind} -t backbone.pdb -o {jobs}.xtc --jobs {jobs}"
        assert main(words.split()) == 0
    assert (tmp_path / "1.xtc").read_bytes() == (tmp_path / "2.xtc").read_bytes()
    built = mdtraj.load("1.xtc", top="1.pdb")
    assert {str(a) for a in built.topology.atoms} == {*map(str, native.topology.atoms), "SER20-OXT"}
    given = built.topology.select("name N CA C")
    np.testing.assert_allclose(built.xyz[:, given], backbone.xyz, atol=1e-3)
    np.testing.assert_allclose(built.unitcell_vectors, backbone.unitcell_vectors, atol=1e-3)
    bonds = [[a.index, b.index] for a, b in built.topology.bonds]
    assert np.abs(mdtraj.compute_distances(built, bonds, periodic=False) - 0.15).max() < 0.04
    assert kind == "dcd" or (built.time == backbone.time).all()


def test_a_frame_is_packed_as_a_file_is_even_across_the_box(native, tmp_path):
    frames = mdtraj.join([native] * 3)
    frames.unitcell_vectors = np.tile(6 * np.eye(3), (3, 1, 1))
    frames.xyz[2] = (frames.xyz[2] - frames.xyz[2].mean(0)) % 6
    built = rotamer_plugin.pack_trajectory(frames, stride=2)
    built[0].save(str(tmp_path / "frame.pdb"))
    chi = mdtraj.compute_chi1(built)[1]
    again = pack(tmp_path / "frame.pdb").report.models[0].solution.chi[:, 0]
    assert len(built) == 2 and np.cos(chi - again[~np.isnan(again)]).min() > 0.999
    rotamer_plugin.pack_trajectory(frames, output=tmp_path / "out.dcd", stride=2)
    written = mdtraj.load(str(tmp_path / "out.dcd"), top=str(tmp_path / "out.pdb"))
    np.testing.assert_allclose(written.xyz, built.xyz, atol=1e-5)


def test_disulfides_hold_in_every_frame(tmp_path):
    structure = read_structure(INHIBITOR)
    keep = np.isin(structure.atoms.name, ["N", "CA", "C"]) & ~structure.atoms.hetero
    structure.without(~keep).write(tmp_path / "bare.pdb")
    frames = mdtraj.join([mdtraj.load(str(tmp_path / "bare.pdb"))] * 3)
    frames.xyz += np.random.default_rng(1).normal(0, 0.005, frames.xyz.shape).astype(np.float32)
    built = rotamer_plugin.pack_trajectory(frames)
    bridges = [[a.index, b.index] for a, b in built.topology.bonds if a.name == b.name == "SG"]
    assert len(bridges) == 3 and mdtraj.compute_distances(built, bridges).max() < 0.23


def test_errors_name_the_file_and_leave_nothing(backbone, native, tmp_path, capfd):
    native.save("native.pdb")
    (tmp_path / "cut.xtc").write_bytes((tmp_path / "backbone.xtc").read_bytes()[:-50])
    backbone.xyz[9, 7] += 1
    backbone.save("torn.xtc")
    before = set(tmp_path.iterdir())
    for words, named in (
        ("backbone.xtc -o out.xtc", "--topology"),
        ("backbone.xtc -t native.pdb -o out.xtc", "backbone.xtc"),
        ("backbone.dcd -t native.pdb -o out.xtc", "backbone.dcd"),
        ("cut.xtc -t backbone.pdb -o out.xtc", "cut.xtc"),
        ("torn.xtc -t backbone.pdb -o out.xtc --jobs 2", "frame 9"),
        ("backbone.dcd -t backbone.pdb -o backbone.trr", "would overwrite"),
        ("backbone.xtc -t backbone.pdb -o out.txt", "out.txt"),
    ):
        assert main(["rebuild", *words.split()]) == 1
        assert named in capfd.readouterr().err and set(tmp_path.iterdir()) == before
    with pytest.raises(RotamerError, match="no complete side chain"):
        rotamer_plugin.populations(backbone)


def test_populations_count_the_frames_and_average_the_library(native, tmp_path, capfd):
    frames = mdtraj.join([native] * 4)
    cb, *tips = frames.topology.select("resSeq 5 and name CB CG1 CG2")
    frames.xyz[0, tips] = frames.xyz[0, tips[::-1]]  # Val 5 leaves t in one frame of four.
    atoms, chi = mdtraj.compute_chi1(frames)
    first, usual = np.degrees(chi[:2, atoms[:, 2] == cb].ravel())
    assert abs(usual) > 150 and -90 < first < -30
    found = rotamer_plugin.populations(frames)
    rows = {row["rotamer"]: row for row in found.residues() if row["residue"] == "A:5"}
    assert (rows["t"]["simulated"], rows["m"]["simulated"]) == (0.75, 0.25)
    phi, psi = np.degrees(
        [mdtraj.compute_phi(native)[1][0, 3], mdtraj.compute_psi(native)[1][0, 4]]
    )
    expected = load_library()["VAL"].probabilities(phi, psi)
    assert [rows[name]["library"] for name in "ptm"] == pytest.approx(expected, abs=1e-4)

    pytest.importorskip("matplotlib")
    paths = [str(tmp_path / name) for name in ("run.dcd", "run.pdb", "plot.svg")]
    frames.save(paths[0])
    native.save(paths[1])
    assert main(["populations", paths[0], "-t", paths[1], "--plot", paths[2], "--format=json"]) == 0
    assert json.loads(capfd.readouterr().out) == found.rotamers()
    assert "VAL (n = 2)" in (tmp_path / "plot.svg").read_text()
