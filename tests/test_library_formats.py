"""Writing and reading other programs' library formats."""

import gzip
import io
import lzma
import re

import numpy as np
import pytest
from forces_helpers import KT, bare, ubiquitin

from openmm_forces import add_rotamer_forces
from rotamer_plugin import RotamerError, export, load_library
from rotamer_plugin.cli import main
from rotamer_plugin.geometry import wrap
from rotamer_plugin.library.kinds import KINDS, TYPES

ROWS = {"ARG": 75, "LYS": 73, "MET": 27, "GLN": 108, "GLU": 54, "ASP": 18, "PHE": 18, "TYR": 18,
        "ASN": 36, "HIS": 36, "TRP": 36, "ILE": 9, "LEU": 9, "PRO": 2, "CYS": 3, "SER": 3, "THR": 3,
        "VAL": 3}  # fmt: skip
LAYOUT = (
    "%3s  %4d %4d %5d    %2d %2d %2d %2d  %8.6f  %6.1f  %6.1f  %6.1f  %6.1f    "
    "%6.1f  %6.1f  %6.1f  %6.1f"
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text") / "new"
    assert main(["export", "--per-type", "-o", str(folder)]) == 0
    return folder


def numbers(path):
    text = re.sub(r"(?m)^[A-Z]{3}", "", path.read_text())
    return np.loadtxt(io.StringIO(text)).reshape(37, 37, -1, len(text.splitlines()[-1].split()))


@pytest.mark.parametrize("name", ["LYS", "PHE", "ASN", "PRO"])
def test_text_has_the_published_layout(folder, name):
    path = folder / f"{name.lower()}.bbdep.rotamers.lib"
    rows = numbers(path)
    assert rows.shape[2:] == (ROWS[name], 16)
    assert path.read_bytes().endswith(f"\r\n{LAYOUT % (name, *rows[-1, -1, -1])}\r\n".encode())
    assert (rows[0, ..., 2:] == rows[36, ..., 2:]).all()
    assert (np.diff(rows[..., 7]) <= 0).all() and np.abs(rows[..., 8:12]).max() <= 180
    np.testing.assert_allclose(rows[..., 7].sum(-1), 1, atol=1e-9)
    cell = rows[12, 14]
    if name == "PRO":  # The published chi3 of the two puckers are about 30 and -33.
        np.testing.assert_allclose(cell[cell[:, 3].argsort(), 10], [30, -33], atol=5)
    elif name != "LYS":
        trans = cell[cell[:, 3] == 2]
        assert trans[0, 4] == 1 and np.ptp(trans[:, 8]) == np.ptp(trans[:, 12]) == 0
        steps = np.diff(trans[trans[:, 4].argsort(), 9]) % KINDS[name].period
        assert ((steps > 10) & (steps < 50)).all()


def test_text_reads_back(folder):
    ours, read = load_library(), load_library(folder)
    assert set(read) == set(KINDS)
    for name, maps in ours.items():
        np.testing.assert_allclose(read[name].probability, maps.probability, atol=2e-3)
        assert (read[name].count == maps.count).all()
        if name not in ("ARG", "LYS"):
            np.testing.assert_allclose(read[name].mean, maps.mean, atol=0.06)
            np.testing.assert_allclose(read[name].sigma, maps.sigma, atol=0.06)
        if maps.chi_density is not None:
            distance = np.abs(read[name].chi_density - maps.chi_density).sum(-1) / 2
            assert distance[12, 14] @ maps.probability[12, 14] < 0.15
    assert (read.table().wells == ours.table().wells).all()


def test_faspr_records_are_the_text_rows(folder, tmp_path):
    (path,) = export(tmp_path, "faspr")
    assert (path.name, path.stat().st_size) == ("dun2010bbdep.bin", 13_763_520)
    earlier = sum(ROWS[name] for name in TYPES if name < "PHE")
    offset = 20 * (1296 * earlier + (36 * 12 + 14) * 18)
    records = np.fromfile(path, [("p", "f4"), ("angles", "i2", 8)], 18, offset=offset)
    rows = numbers(folder / "phe.bbdep.rotamers.lib")[12, 14]
    np.testing.assert_allclose(records["p"], rows[:, 7], atol=1e-7)
    np.testing.assert_allclose(records["angles"] / 10, rows[:, 8:], atol=1e-6)


def test_densities_and_the_independent_library(tmp_path):
    assert len(export(tmp_path, "densities")) == 16
    path, maps = tmp_path / "glu.bbdep.densities.lib", load_library()["GLU"]
    lines = path.read_text().splitlines()
    titles = lines[next(i for i, line in enumerate(lines) if line[0] != "#") - 2][1:].split()
    assert [int(word) for word in titles[11:]] == list(range(-90, 90, 5))
    row = numbers(path)[12, 14, 0]
    rotamer = int(3 * row[3] + row[4] - 4)
    assert row[5] == pytest.approx(maps.probability[12, 14].max(), abs=1e-5)
    np.testing.assert_allclose(row[10:], maps.chi_density[12, 14, rotamer], atol=2e-5)
    bins = np.loadtxt(tmp_path / "glu.bbind.chi3.Definitions.lib")
    assert bins.shape == (54, 9) and bins[:, 4].sum() == pytest.approx(1, abs=1e-4)

    export(tmp_path / "all.gz", "independent")
    rows = [
        line.split() for line in gzip.decompress((tmp_path / "all.gz").read_bytes()).splitlines()
    ]
    best = next(row for row in rows if row[0] == b"LEU")
    assert best[1:3] == [b"3", b"2"] and 0.58 < float(best[5]) < 0.66


def old_library():
    """A library as in 2002: Phe has two wide bins, whose chi1 differ."""
    lines = []
    for name in TYPES:
        kind = KINDS[name]
        tails = [[*[*kind.wells[0], 0, 0, 0][:4], 1, *[*kind.centres[0], 0, 0, 0][:4], *[10] * 4]]
        if kind.residue.non_rotameric:
            tails[0][kind.n_rotameric] = 1
        if name == "PHE":
            tails = [[2, 1, 0, 0, 0.75, 176, 80, 0, 0, 10, 12, 0, 0],
                     [2, 2, 0, 0, 0.25, -172, 0, 0, 0, 10, 12, 0, 0]]  # fmt: skip
        angles = range(-180, 190, 10)
        lines += [LAYOUT % (name, a, b, 1, *t) for a in angles for b in angles for t in tails]
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda b: lzma.compress(b, preset=0)])
def test_2002_text_is_read(tmp_path, pack):
    (tmp_path / "old").write_bytes(pack(old_library().encode("utf-8-sig")))
    library = load_library(tmp_path / "old")
    maps = library["PHE"]
    assert library["CYD"] is library["CYS"]
    assert maps.means(5, 5, 1)[0] == pytest.approx(179, abs=1e-3)
    assert maps.widths(5, 5, 1)[0] == pytest.approx((100 + 0.75 * 0.25 * 12**2) ** 0.5, abs=1e-3)
    peaks = maps.densities(5, 5, [80, 0], 1) * 12 * np.sqrt(2 * np.pi)
    np.testing.assert_allclose(peaks, [0.75, 0.25], rtol=0.03)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: "", "holds no rotamers"),
        (lambda text: text[: text.index("VAL")], "lacks VAL"),
        (lambda text: text[:-40], "line 26011 "),
        (lambda text: text.replace("0.750000", "0.700000", 1), "PHE sums to 0.950 at phi -180"),
        (lambda text: text.replace("0.750000", "nan", 1), "PHE has a value that is not a number"),
        (lambda text: text.replace(" 2  2  0  0", " 4  2  0  0", 1), "PHE has a rotamer number"),
        (lambda text: text.replace(" 2  2  0  0", " 2  1  0  0", 1), "PHE lists a rotamer twice"),
    ],
)
def test_bad_text_is_named(tmp_path, edit, message):
    (tmp_path / "bad.lib").write_text(edit(old_library()))
    with pytest.raises(RotamerError, match=f"bad.lib: {message}"):
        load_library(tmp_path / "bad.lib")


def test_export_never_replaces_its_source(tmp_path):
    (path := tmp_path / "old").write_text(old_library())
    with pytest.raises(RotamerError, match="would overwrite"):
        export(path, "independent", path)
    with pytest.raises(RotamerError, match="one fixed smoothing"):
        load_library(path, 5)
    assert path.read_text() == old_library()


def test_the_published_library_agrees_with_ours(shared):
    theirs = load_library(shared / "reference/ALL.bbdep.rotamers.lib.xz")
    # Its first row: ARG -180 -180, wells 1 2 2 1.
    assert theirs["ARG"].probabilities(-180, -180, 12) == pytest.approx(0.24973, abs=1e-5)
    np.testing.assert_allclose(theirs["ARG"].means(180, 180, 12), [62.5, 176.9, 176.6, 85.7], 1e-5)
    ours, theirs = load_library("paper").table(60), theirs.table(60)
    for cell in ((12, 14), (6, 31)):
        assert np.abs(ours.probability[cell] - theirs.probability[cell]).max() < 0.15
        common = theirs.probability[cell] > 0.1
        assert np.abs(wrap(np.degrees(ours.mean[cell] - theirs.mean[cell]), 360))[common].max() < 8


@pytest.mark.parametrize("form", ["free", "locked"])
def test_a_text_library_gives_the_forces_of_its_source(folder, form):
    topology, xyz = ubiquitin()[:2]
    found = []
    for options in ({"library": folder}, {"smoothing": 0}):
        forces = add_rotamer_forces(bare(topology), topology, form=form, positions=xyz, **options)
        found.append(np.array([*forces.energies(xyz).values()]) / KT)
    assert np.median(np.abs(found[0] - found[1])) < 0.1
    assert np.corrcoef(found)[0, 1] > 0.99
