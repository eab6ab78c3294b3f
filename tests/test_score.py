"""`rotamer score` and `rotamer plot`."""

import csv
import json
from pathlib import Path

import gemmi
import numpy as np
import pytest

from rotamer_plugin import RotamerError, load_library, plot, score
from rotamer_plugin.cli import main
from rotamer_plugin.scoring import percentiles

EXAMPLES = Path(__file__).parent.parent / "examples/structures"
UBIQUITIN = str(EXAMPLES / "1ubi.pdb")


def test_rows_agree_with_gemmis_angles():
    chain = gemmi.read_structure(UBIQUITIN)[0]["A"]
    rows = {row["number"]: row for row in score(UBIQUITIN)}
    assert len(rows) == 68 and rows[1]["phi"] is None and rows[1]["probability"] > 0
    phi, psi = np.degrees(gemmi.calculate_phi_psi(chain[24], chain[25], chain[26]))
    atoms = (chain[25][name][0].pos for name in ("N", "CA", "CB", "CG1"))
    expected = (phi, psi, np.degrees(gemmi.calculate_dihedral(*atoms)))
    assert [rows[26][key] for key in ("phi", "psi", "chi1")] == pytest.approx(expected, abs=0.06)
    assert (rows[26]["rotamer"], rows[26]["outlier"]) == ("t", False)
    assert rows[26]["probability"] > 0.85


def test_an_eclipsed_side_chain_is_an_outlier_and_a_missing_one_is_unknown():
    structure = gemmi.read_structure(UBIQUITIN)
    valine, lysine = structure[0]["A"][25], structure[0]["A"][26]
    ca, cb = (np.array(valine[name][0].pos.tolist()) for name in ("CA", "CB"))
    axis = (cb - ca) / np.linalg.norm(cb - ca)
    for name in ("CG1", "CG2"):  # Turned back by 60 degrees.
        arm = np.array(valine[name][0].pos.tolist()) - cb
        arm = (arm + axis * (arm @ axis)) / 2 - np.cross(axis, arm) * 0.75**0.5
        valine[name][0].pos = gemmi.Position(*(cb + arm))
    lysine.remove_atom("NZ", "*")
    rows = {row["number"]: row for row in score(structure)}
    assert rows[26]["outlier"] is True
    assert rows[27]["outlier"] is rows[27]["rotamer"] is None and rows[27]["chi3"] is not None


@pytest.mark.parametrize("name", ["SER", "MET", "GLN"])
def test_percentiles_of_samples_are_uniform(name):
    maps, phi, psi = load_library()[name], np.full(2000, -75.0), np.full(2000, 140.0)
    found = percentiles(maps, phi, psi, maps.sample(phi, psi))
    np.testing.assert_allclose(np.percentile(found, [5, 25, 50, 90]), [5, 25, 50, 90], atol=3)


def test_formats_hold_the_same_rows_and_a_bad_file_fails_alone(capsys):
    bpti = str(EXAMPLES / "5pti.cif.gz")
    assert main(["score", bpti, "absent.pdb", "--json"]) == 1
    out, err = capsys.readouterr()
    rows = json.loads(out)
    assert "absent.pdb" in err and sum(row["kind"] == "CYD" for row in rows) == 6
    assert main(["score", bpti, "--format", "csv"]) == 0
    table = csv.DictReader(capsys.readouterr().out.splitlines())
    assert [float(row["probability"]) for row in table] == [row["probability"] for row in rows]
    assert main(["score", bpti, "--outliers"]) == 0
    assert f"{sum(row['outlier'] for row in rows)} of {len(rows)}" in capsys.readouterr().out


def test_a_map_shows_the_library_and_the_residues():
    pytest.importorskip("matplotlib")
    panels = plot("v", structure=UBIQUITIN).axes[:3]
    image = panels[1].images[0].get_array()  # Rows are psi, in steps of 2.5.
    assert image[124, 24] == pytest.approx(load_library()["VAL"].probabilities(-120, 130, 1))
    assert sum(len(panel.collections[-1].get_offsets()) for panel in panels) == 4


@pytest.mark.parametrize(
    "words",
    [
        "CYS --figure mean",
        "PRO --figure width --chi 2",
        "LEU --figure backbone --rotamers mt",
        "TRP --figure density --at -60 -40",
        "SER --figure density",
        "ASP --figure bandwidth --library paper",
    ],
)
def test_every_figure_is_written(tmp_path, words):
    pytest.importorskip("matplotlib")
    assert main(["plot", *words.split(), "-o", str(tmp_path / "a.svg")]) == 0
    assert words[:3] in (tmp_path / "a.svg").read_text()


def test_bad_figures_are_refused():
    for options, message in (
        ({"rotamers": ["xx"]}, "no rotamer xx"),
        ({"figure": "mean", "chi": 2}, "last chi's density"),
        ({"figure": "density", "structure": UBIQUITIN}, "no map"),
    ):
        with pytest.raises(RotamerError, match=message):
            plot("ASN", **options)
