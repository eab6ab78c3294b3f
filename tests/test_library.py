"""Look-ups in the shipped library, its table, and its file."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.interpolate import CubicSpline

from rotamer_plugin import RotamerError, load_library
from rotamer_plugin.archives import DATA, read_archive, write_archive
from rotamer_plugin.chemistry import TYPE_INDEX
from rotamer_plugin.geometry import wrap
from rotamer_plugin.library.archive import encode, write_library
from rotamer_plugin.library.grid import AXIS
from rotamer_plugin.library.kinds import KINDS, TYPES

PHI, PSI, CHI = np.random.default_rng(0).uniform(-180, 180, (3, 40))
PHI[:3], PSI[2:5], PHI[5], PSI[6] = np.nan, np.nan, 180, -180


@pytest.mark.parametrize("source", [None, "paper"])
@pytest.mark.parametrize("name", KINDS)
def test_maps_are_normalised_finite_and_periodic(source, name):
    maps = load_library(source)[name]
    np.testing.assert_allclose(maps.probabilities(PHI, PSI).sum(-1), 1)
    for look_up in (maps.probabilities, maps.means, maps.widths):
        assert np.isfinite(look_up(AXIS[:, None] + 3, AXIS + 4)).all()
        np.testing.assert_allclose(look_up(PHI + 360, PSI - 720), look_up(PHI, PSI), atol=1e-9)
    if maps.kind.residue.non_rotameric:
        period, chi = maps.kind.period, np.arange(0.5, maps.kind.period)[:, None]
        rho = maps.densities(PHI[:12], PSI[:12], chi)
        np.testing.assert_allclose(rho.sum(0), 1, atol=2e-3)
        shifted = maps.densities(PHI[:12], PSI[:12], chi[7] - period)
        np.testing.assert_allclose(shifted, rho[7], rtol=1e-5)  # The maps are float32.


def test_look_ups_are_periodic_splines_through_the_grid():
    maps = load_library()["LEU"]
    np.testing.assert_allclose(maps.probabilities(AXIS[:, None], AXIS), maps.probability, atol=1e-5)
    values = maps.mean.astype(float)
    for angle in (-171.3, 176.4):
        closed = np.concatenate([values, values[:1]])
        values = CubicSpline([*AXIS, 180], closed, bc_type="periodic")(angle)
    np.testing.assert_allclose(maps.means(-171.3, 176.4), values, atol=1e-3)


@pytest.mark.parametrize("method", ["probabilities", "means", "widths", "densities"])
def test_derivatives_equal_finite_differences(method):
    look_up = getattr(load_library()["GLU"], method)
    at = {"phi": PHI, "psi": PSI} | ({"chi": CHI} if method == "densities" else {})
    for angle, values in at.items():
        above, below = (look_up(**at | {angle: values + h}) for h in (0.02, -0.02))
        found = look_up(**at, derivative=angle)
        assert np.abs(found).max() > 1e-4
        np.testing.assert_allclose(found, (above - below) / 0.04, rtol=1e-4, atol=2e-6)


def test_one_rotamer_is_a_column_of_all():
    maps, rows = load_library()["GLN"], np.arange(40) % 9
    for look_up in (maps.probabilities, maps.means, maps.widths, maps.chi_shares):
        np.testing.assert_allclose(look_up(PHI, PSI, rows), look_up(PHI, PSI)[range(40), rows])
    chi = maps.sample(PHI, PSI)
    each = [maps.log_density(PHI, PSI, chi, r) for r in range(9)]
    np.testing.assert_allclose(np.logaddexp.reduce(each), maps.log_density(PHI, PSI, chi))
    assert maps.means([], []).shape == (0, 9, 2)


@pytest.mark.parametrize("name", ["LEU", "ASP"])
def test_the_whole_density_integrates_to_one(name):
    maps = load_library()[name]
    chi = np.stack(np.meshgrid(np.arange(0, 360, 4), np.arange(0, maps.kind.period, 4)), -1)
    assert np.exp(maps.log_density(-70, 150, chi)).sum() * 16 == pytest.approx(1, abs=2e-3)


def test_a_chain_end_averages_over_the_missing_angle():
    maps = load_library()["VAL"]
    along = np.average(maps.probability[:, 31], 0, maps.backbone_density[:, 31])
    np.testing.assert_allclose(maps.probabilities(np.nan, 130), along, atol=1e-5)
    # The published backbone-independent shares of Val are about 7, 75 and 18%.
    np.testing.assert_allclose(maps.probabilities(np.nan, np.nan), [0.07, 0.75, 0.18], atol=0.02)
    np.testing.assert_equal(maps.means(np.inf, 130), maps.means(np.nan, 130))


def test_samples_are_seeded_and_follow_the_library():
    maps, phi = load_library()["ASN"], np.full(20000, -90.0)
    chi = maps.sample(phi, 10, seed=3)
    assert (chi == maps.sample(phi, 10, seed=3)).all() and (chi != maps.sample(phi, 10, 4)).all()
    rotamer = maps.kind.rotamer_of(chi)
    shares = np.bincount(rotamer) / len(phi)
    np.testing.assert_allclose(shares, maps.probabilities(-90, 10), atol=0.01)
    own = chi[rotamer == 2]
    assert own[:, 0].mean() == pytest.approx(maps.means(-90, 10, 2)[0], abs=0.3)
    assert own[:, 0].std() == pytest.approx(maps.widths(-90, 10, 2)[0], rel=0.03)
    counts = np.histogram(wrap(own[:, 1] + 5, 360), 36, (-180, 180))[0]
    np.testing.assert_allclose(counts / len(own), maps.chi_shares(-90, 10, 2), atol=0.012)


@pytest.mark.parametrize(("width", "rows"), [(30, 545), (60, 383)])
def test_the_table_bins_the_densities(width, rows):
    library = load_library()
    table = library.table(width)
    assert table.offsets[-1] == rows
    for name in TYPES:
        start, stop = table.offsets[TYPE_INDEX[name] : TYPE_INDEX[name] + 2]
        np.testing.assert_allclose(table.probability[..., start:stop].sum(-1), 1, atol=1e-4)
    row = table.offsets[TYPE_INDEX["HIS"]] + 360 // width + 1
    assert table.wells[row].tolist() == [2, 2, 0, 0]
    chi, maps = 90 + width / 2 + np.arange(0.5, width), library["HIS"]
    rho = maps.densities(-60, -40, chi, 1)
    expected = rho.sum() * maps.probabilities(-60, -40, 1)
    assert table.probability[12, 14, row] == pytest.approx(expected, rel=0.15)
    means = [maps.means(-60, -40, 1)[0], np.average(chi, weights=rho), 0, 0]
    np.testing.assert_allclose(np.degrees(table.mean[12, 14, row]), means, atol=1)


def test_higher_step_downs_are_smoother():
    roughness = [
        np.abs(np.diff(np.log(load_library(smoothing=step)["SER"].probability), 2, 0)).mean()
        for step in (0, 2, 5, 10, 20, 25)
    ]
    assert (np.diff(roughness) < 0).all()


def test_a_file_keeps_the_maps_and_the_fingerprint(tmp_path):
    library, path = load_library(), tmp_path / "copy"
    counts = {name: maps.count for name, maps in library.items()}
    codes = {name: encode(maps) for name, maps in library.items()}
    changed = codes | {"SER": codes["SER"][::-1]}
    write_library(path, counts, {7.5: codes, 1: changed}, {})
    copy = load_library(path)
    assert copy.smoothing == 7.5 and copy != load_library(path, 1)
    for field in ("probability", "mean", "sigma", "chi_density"):
        np.testing.assert_allclose(
            getattr(copy["GLN"], field), getattr(library["GLN"], field), 0.02
        )


def test_bad_requests_are_named(tmp_path):
    header, arrays = read_archive(DATA / "library.npz", "rotamer library", 1, "0/")
    write_archive(
        tmp_path / "short", "rotamer library", 1, header | {"kinds": ["SER"]}, arrays, False
    )
    (tmp_path / "cut").write_bytes((DATA / "library.npz").read_bytes()[:5000])
    for call, message in (
        (lambda: load_library(tmp_path / "short"), "short: its maps are damaged"),
        (lambda: load_library(tmp_path / "cut"), "cut: .* damaged"),
        (lambda: load_library(tmp_path / "absent"), "absent: cannot be read"),
        (lambda: load_library(smoothing=3), "no 3% step-down. Give a smoothing of 0, 2, 5"),
        (lambda: load_library()["ALA"], "ALA has no rotamers"),
        (lambda: load_library()["SER"].means(0, 0, 3), "0 to 2"),
        (lambda: load_library()["SER"].densities(0, 0, 0), "no non-rotameric chi"),
        (lambda: load_library()["SER"].widths(0, 0, derivative="chi"), "no derivative"),
    ):
        with pytest.raises(RotamerError, match=message):
            call()


def test_loading_needs_neither_scipy_nor_numba():
    code = "import sys, rotamer_plugin as r; r.load_library().table(60); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"scipy", "numba"} & set(loaded)
