"""`rank`, its files, and `pack` reading them back."""

import csv
import json
from pathlib import Path

import gemmi
import numpy as np
import pytest

from rotamer_plugin import RotamerError, pack, rank
from rotamer_plugin.cli import main
from rotamer_plugin.geometry import measure_chi, wrap

EXAMPLES = Path(__file__).parent.parent / "examples" / "structures"
UBIQUITIN = str(EXAMPLES / "1ubi.pdb")


@pytest.fixture(scope="module")
def ranking():
    return rank(UBIQUITIN, energy="scwrl3")


def packed_chi(source=UBIQUITIN, **options):
    scene = pack(source, **options).structure.scenes[0]
    return np.degrees(measure_chi(scene.types, scene.xyz))


def two_models():
    """Ubiquitin, and a copy with a shaken backbone."""
    structure, random = gemmi.read_structure(UBIQUITIN), np.random.default_rng(0)
    structure.remove_waters()
    shaken = structure[0].clone()
    shaken.num = 2
    for site in shaken.all():
        site.atom.pos += gemmi.Position(*random.normal(0, 0.08, 3))
    structure.add_model(shaken)
    return structure


@pytest.mark.parametrize("energy", ["scwrl3", None])
@pytest.mark.parametrize("inference", ["lbp", "gbp", "mf", "trbp"])
def test_each_residue_has_a_falling_distribution(energy, inference):
    result = rank(UBIQUITIN, energy=energy, inference=inference)
    assert len(result) == 76 - 2 - 6  # Less Ala and Gly.
    for residue in result:
        p = residue.probability
        assert p.sum() == pytest.approx(1)
        assert (np.diff(p) <= 0).all()
        assert residue.entropy == pytest.approx(-(p[p > 0] * np.log(p[p > 0])).sum(), abs=1e-9)
    buried = result["A:45"]
    assert buried.name == "PHE"
    assert abs(wrap(buried.chi[0, 0] - 178, 360)) < 30  # As in the crystal.


def test_side_chains_of_the_input_do_not_leak(ranking):
    structure = gemmi.read_structure(UBIQUITIN)
    for residue in structure[0]["A"].get_polymer():
        for index in reversed(range(len(residue))):
            if residue[index].name not in ("N", "CA", "C", "O", "OXT"):
                del residue[index]
    np.testing.assert_allclose(
        rank(structure, energy="scwrl3").probability, ranking.probability, atol=1e-6
    )


def test_a_held_side_chain_has_one_rotamer():
    cysteine = rank(EXAMPLES / "5pti.cif.gz", energy="scwrl3")["A:5"]
    assert cysteine.probability.tolist() == [1]
    assert cysteine.wells.tolist() == [[3]]
    assert cysteine.sigma.tolist() == [[0]]


def test_three_formats_hold_the_same_rows(tmp_path, ranking):
    for name in ("r.lib", "r.csv", "r.json"):
        arguments = [
            "rank",
            UBIQUITIN,
            "--energy",
            "scwrl3",
            "--top",
            "2",
            "-o",
            str(tmp_path / name),
        ]
        assert main(arguments) == 0
    lines = [
        line.split() for line in (tmp_path / "r.lib").read_text().splitlines() if line[0] != "#"
    ]
    table = list(csv.DictReader((tmp_path / "r.csv").read_text().splitlines()))
    records = json.loads((tmp_path / "r.json").read_text(), parse_constant=pytest.fail)["rotamers"]
    expected = [(r.name, r.label, round(p, 6)) for r in ranking for p in r.probability[:2]]
    assert [(row[0], row[-1], float(row[8])) for row in lines] == expected
    for rows in (table, records):
        assert [(r["name"], r["residue"], float(r["probability"])) for r in rows] == expected


@pytest.mark.parametrize("name", ["r.lib", "r.csv", "r.json"])
def test_pack_reads_a_ranked_file_back(tmp_path, ranking, name):
    ranking.write(tmp_path / name, top=1)
    chi = packed_chi(ranked=tmp_path / name)
    error = wrap(chi[~np.isnan(chi[:, 0]), 0] - [r.chi[0, 0] for r in ranking], 360)
    assert np.median(np.abs(error)) < 1
    assert (np.abs(error) < 30).mean() > 0.95


def test_an_edited_file_steers_packing(tmp_path):
    path = tmp_path / "mine.csv"
    header = (
        "residue,name,model,probability,r1,r2,r3,r4,chi1,chi2,chi3,chi4,sigma1,sigma2,sigma3,sigma4"
    )
    for chi1 in (-60, 180):
        row = f"A:57, SER,1,1,0,0,0,0,{chi1},0,0,0,8,0,0,0"
        path.write_text(f"\ufeff{header}\r\n\r\n{row}\r\n")
        assert abs(wrap(packed_chi(ranked=path)[57 - 1, 0] - chi1, 360)) < 20


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda text: "", "lists no rotamers"),
        (lambda text: text.replace("ranking 1", "ranking 2"), "format 2"),
        (lambda text: text.replace("A:45", "B:45"), "PHE B:45"),
        (lambda text: text.replace("PHE", "TYR"), "TYR A:4,"),
        (lambda text: text.replace("1.000000", "nan", 1), "probability 'nan'"),
        (lambda text: text[:-40], "columns"),
        (lambda text: '{"version": 1, "rotamers": [3]}', "rotamer 1 has no name"),
        (lambda text: '{"version": 1, "rot', "damaged"),
    ],
)
def test_a_bad_ranked_file_is_named_with_its_fault(tmp_path, ranking, edit, cause):
    path = tmp_path / "r.lib"
    ranking.write(path)
    path.write_text(edit(path.read_text()))
    with pytest.raises(RotamerError, match=f"r.lib: .*{cause}"):
        pack(UBIQUITIN, ranked=path)


def test_ensemble_is_the_mean_of_independent_models(tmp_path, ranking):
    structure = two_models()
    apart, together = (rank(structure, energy="scwrl3", ensemble=e) for e in (False, True))
    np.testing.assert_allclose(apart.confidence[: len(ranking)], ranking.confidence, atol=1e-6)
    assert np.abs(apart.confidence[len(ranking) :] - ranking.confidence).max() > 0.1
    assert together.label.tolist() == ranking.label.tolist()
    for residue in together:
        expected = {}
        for model in (1, 2):
            own = apart[residue.label, model]
            for wells, p in zip(map(tuple, own.wells), own.probability, strict=True):
                expected[wells] = expected.get(wells, 0) + p / 2
        found = dict(zip(map(tuple, residue.wells), residue.probability, strict=True))
        assert found == pytest.approx(expected)
    together.write(tmp_path / "r.lib")
    assert len(pack(structure, ranked=tmp_path / "r.lib").structure.models) == 2


def test_ensemble_refuses_models_of_two_sequences():
    structure = two_models()
    residue = structure[1]["A"][19]
    residue.name = "CYS"
    residue["OG"][0].name = "SG"
    with pytest.raises(RotamerError, match="A:20 is SER in one model and CYS in model 2"):
        rank(structure, energy="scwrl3", ensemble=True)


def test_plot_is_written(tmp_path):
    pytest.importorskip("matplotlib")
    arguments = ["--energy", "scwrl3", "-o", str(tmp_path), "--plot", str(tmp_path / "c.svg")]
    assert main(["rank", UBIQUITIN, *arguments]) == 0
    assert "A:1" in (tmp_path / "c.svg").read_text()
    assert (tmp_path / "1ubi.lib").exists()


def test_the_input_is_never_replaced_by_its_ranking(tmp_path, capsys):
    path = tmp_path / "in.pdb"
    path.write_text(Path(UBIQUITIN).read_text())
    assert main(["rank", str(path), "-o", str(path)]) == 1
    assert "in.pdb" in capsys.readouterr().err
    assert path.read_text() == Path(UBIQUITIN).read_text()
