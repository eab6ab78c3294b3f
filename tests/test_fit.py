"""`rotamer fit`: which data it takes, and what it makes of them."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import gemmi
import numpy as np
import pytest

from rotamer_plugin import RotamerError, fit, load_library
from rotamer_plugin.building import build_side_chains
from rotamer_plugin.chemistry import TYPE_INDEX
from rotamer_plugin.cli import main
from rotamer_plugin.fitting.coil import find_coil
from rotamer_plugin.fitting.entries import Entry, find_entries, read_chain_list
from rotamer_plugin.fitting.flips import find_flips
from rotamer_plugin.fitting.observations import misfit_leucines, observe, select
from rotamer_plugin.fitting.settings import FitSettings
from rotamer_plugin.structure import read_structure

EXAMPLES = Path(__file__).parent.parent / "examples/structures"
UBIQUITIN = EXAMPLES / "1ubi.pdb"


def test_a_folder_becomes_a_library(tmp_path, capsys):
    folder = tmp_path / "in"
    (folder / "deep").mkdir(parents=True)
    # Between them, the protease and ubiquitin have every type.
    structure = gemmi.read_structure(str(EXAMPLES / "4e43.pdb.gz"))
    chains = structure[0]["A"].clone(), gemmi.read_structure(str(UBIQUITIN))[0]["A"]
    for copy, name in enumerate("DEFGHIJKLM", 1):
        chain = chains[copy % 2].clone()
        chain.name, shift = name, gemmi.Vec3(100 * copy, 0, 0)
        chain.whole().transform_pos_and_adp(gemmi.Transform(gemmi.Mat33(), shift))
        structure[0].add_chain(chain)
    for name in ("1aaa.cif", "deep/pdb2aaa.ent"):
        read_structure(structure).write(folder / name)
    (folder / "3bad.pdb").write_text("not a structure\n")
    shutil.copy(UBIQUITIN, folder)
    output = tmp_path / "mine"
    options = ["--max-resolution", "1.7", "--smoothing", "5%", "--json", "--jobs", "2"]
    assert main(["fit", str(folder), "-o", str(output), *options]) == 0
    out, err = capsys.readouterr()
    counts = {(row["of"], row["what"]): row["count"] for row in json.loads(out)}
    assert "3bad.pdb" in err and counts["files", "used"] == 2
    assert counts["files", "dropped: unusable"] == counts["files", "dropped: resolution"] == 1
    dropped = sum(n for (of, what), n in counts.items() if of == "residues" and "dropped" in what)
    assert counts["residues", "read"] - dropped == counts["residues", "used"]

    library = load_library(output)
    assert library.smoothing == 5 and library["CPR"] is library["PRO"]
    assert np.isfinite(library.table().mean).all()
    assert library["VAL"].probabilities(-120, 130).argmax() == 1  # Trans, as in any strand.


def test_too_little_data_is_refused(tmp_path):
    shutil.copy(UBIQUITIN, tmp_path)
    for options, message in (
        ({}, "too few ARG ASN"),
        ({"max_resolution": 1}, "no structure can be used .*resolution: 1"),
        ({"smoothing": 101}, "0 to 100"),
        ({"max_r_factor": 22}, "a fraction"),
    ):
        with pytest.raises(RotamerError, match=message):
            fit(tmp_path, tmp_path / "out", **options)
    with pytest.raises(RotamerError, match="would overwrite"):
        fit(tmp_path, tmp_path / "1ubi.pdb")
    assert [path.name for path in tmp_path.iterdir()] == ["1ubi.pdb"]


@pytest.mark.parametrize(
    "text",
    [
        "PDBchain len method resol rfac freerfac\n1UBIA 76 XRAY 1.8 0.16 0.2\n1UBIb 9 X 1.8 0.16",
        "IDs length Exptl. resolution R-factor FreeRvalue\r\n1ubi_A 76 XRAY 1.80 0.16 1\r\n"
        "\r\n1ubi_b 76 XRAY 1.80 0.16 1\r\n",
        '\ufeffpdb,chain,resolution,rfac\n"1ubi",A,1.8,0.16\n1ubi,b,1.8,0.16 # note\n',
    ],
)
def test_chain_lists(tmp_path, text):
    (path := tmp_path / "list").write_text(text, "utf-8")
    assert read_chain_list(path) == {
        "1ubi": Entry(Path("1ubi"), None, ("A", "b"), 1.8, 0.16, ("", ""))
    }


def test_a_list_chooses_files_and_chains(tmp_path):
    (path := tmp_path / "list").write_text("4E43B\n9ZZZA\n")
    (entry,), passed, problems = find_entries(EXAMPLES, path)
    assert passed["not in the chain list"] >= 2 and "9zzz" in problems[0]
    whole, one = (observe(FitSettings(), e) for e in (replace(entry, chains=()), entry))
    assert 0.4 < len(one) / len(whole) < 0.55
    assert "no side chains in chain Q" in str(observe(FitSettings(), replace(entry, chains=("Q",))))
    assert observe(FitSettings(max_r_factor=0.05), entry) == "R-factor"


def test_a_quarter_is_dropped_for_high_b_but_not_from_a_prediction(tmp_path):
    rows = observe(FitSettings(), Entry(UBIQUITIN))
    samples, counts = select([rows], FitSettings())
    leucines = rows[(rows["type"] == TYPE_INDEX["LEU"]) & rows["single"]]
    worst = leucines[leucines["relative_b"].argmax()]
    assert 0.2 < counts["high B-factor"] / counts["read"] < 0.35
    assert not (samples["LEU"].backbone == worst["backbone"]).all(1).any()
    atoms = [line for line in UBIQUITIN.read_text().splitlines(True) if line.startswith("ATOM")]
    (tmp_path / "model.pdb").write_text("".join(atoms))
    rows = observe(FitSettings(), Entry(tmp_path / "model.pdb"))
    assert select([rows], FitSettings())[1]["high B-factor"] == 0


def test_cysteines_are_told_apart():
    settings = FitSettings(drop_percent=0)
    samples, _ = select([observe(settings, Entry(EXAMPLES / "5pti.cif.gz"))], settings)
    assert [len(samples[name]) for name in ("CYS", "CYD", "CYH", "CPR")] == [6, 6, 0, 0]


def test_a_map_finds_the_side_chain_that_is_not_there(tmp_path):
    structure = gemmi.read_structure(str(UBIQUITIN))
    for atom in structure[0]["A"][47]:
        atom.occ = float(atom.name in ("N", "CA", "C", "O"))
    calculator = gemmi.DensityCalculatorX()
    calculator.d_min = 2.5
    calculator.grid.setup_from(structure)
    calculator.put_model_density_on_grid(structure[0])
    ccp4 = gemmi.Ccp4Map()
    ccp4.grid = calculator.grid
    ccp4.update_ccp4_header()
    ccp4.write_ccp4_map(str(tmp_path / "1ubi.ccp4"))
    entry = find_entries(EXAMPLES, maps=tmp_path)[0][0]
    rows = observe(FitSettings(), entry)
    lysines = rows[rows["type"] == TYPE_INDEX["LYS"]]
    assert lysines["density"].argmin() == 5  # Lys 48
    counts = select([rows], FitSettings())[1]
    assert counts["weak density"] > 10 and counts["high B-factor"] == 0
    wrong = observe(FitSettings(), replace(entry, path=EXAMPLES / "4e43.pdb.gz"))
    assert "no density at the backbone" in str(wrong)
    entry.map_path.write_text("junk")
    assert "1ubi.ccp4: is not a usable map" in str(observe(FitSettings(), entry))


def test_real_maps_agree_with_b_factors(shared):
    entries = find_entries(shared / "corpus/density")[0]
    assert [entry.map_path.name for entry in entries] == ["3nzd.ccp4.gz", "T1049.mtz"]
    settings = FitSettings(max_resolution=4)
    for entry in entries:
        mapped = observe(settings, entry)
        plain = observe(settings, replace(entry, map_path=None, resolution=2))
        both = mapped["complete"]
        assert np.corrcoef(mapped["density"][both], plain["relative_b"][both])[0, 1] < -0.8


def test_flips_restore_what_neutrons_saw():
    scene = read_structure(EXAMPLES / "5pti.cif.gz").scenes[0]
    asparagines = np.flatnonzero(scene.types == TYPE_INDEX["ASN"])
    assert not find_flips(scene).any()
    for residue in asparagines[1:]:  # The buried Asn 43 and 44.
        xyz = scene.xyz.copy()
        xyz[residue, [6, 7]] = xyz[residue, [7, 6]]
        assert np.flatnonzero(find_flips(replace(scene, xyz=xyz))).tolist() == [residue]


def test_misfit_leucines_lie_on_a_common_rotamer():
    scene = read_structure(UBIQUITIN).scenes[0]
    chi = np.array([[-65, 175], [-100, 25], [-177, 62], [-150, -150], [-85, 65], [-175, 150]])
    assert misfit_leucines(chi).tolist() == [False, True, False, True, False, False]
    xyz = np.full((6, 14, 3), np.nan)
    xyz[:, :4] = scene.xyz[14, :4]
    angles = np.radians(np.pad(chi, ((0, 0), (0, 2))))
    tips = build_side_chains(np.full(6, TYPE_INDEX["LEU"]), xyz, angles)[:, 6:8]
    assert np.linalg.norm(tips[[1, 3]] - tips[[0, 2], ::-1], axis=-1).max() < 1


def test_coil_is_outside_ubiquitins_helix_and_sheet():
    coil = find_coil(read_structure(UBIQUITIN).scenes[0])
    assert not coil[np.r_[2:6, 12:16, 23:33, 41:45, 66:70]].any()
    assert coil[np.r_[8:10, 18:21, 35, 51:54, 61:64, 72:76]].all()
