import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from rotamer_plugin import RotamerError
from rotamer_plugin.archives import read_archive, write_archive
from rotamer_plugin.chemistry import CB, CHI_COUNT, CHI_PERIOD, CYS, TYPE_INDEX
from rotamer_plugin.geometry import measure_chi, wrap
from rotamer_plugin.inference.loopy_bp import loopy_beliefs
from rotamer_plugin.learned import convolution, weights
from rotamer_plugin.learned.backend import Backend
from rotamer_plugin.learned.energy import learned_energy
from rotamer_plugin.learned.kinds import KIND_COUNT, RUN
from rotamer_plugin.learned.sweeps import sweep, sweep_adjoint
from rotamer_plugin.packing.mixture import TOLERANCE, best_angles, masses
from rotamer_plugin.packing.settle import settle
from rotamer_plugin.structure import read_structure

STRUCTURES = Path(__file__).parent.parent / "examples" / "structures"


def bare(name):
    """Return a native scene, and its backbone alone."""
    native = read_structure(STRUCTURES / name).scenes[0]
    return native, replace(
        native,
        xyz=np.where(np.arange(14)[:, None] < CB, native.xyz, np.nan),
        free=np.ones(len(native), bool),
        disulfide=np.full(len(native), -1),
        water_xyz=np.zeros((0, 3)),
    )


def packed(scene, threads=1):
    candidates, graph = learned_energy(scene, weights.load_weights(), threads)
    return settle(scene, candidates, loopy_beliefs(graph)[0])


def chi_error(scene, a, b):
    return np.degrees(np.nan_to_num(np.abs(wrap(a - b, CHI_PERIOD[scene.types]))))


def convolution_case(rng):
    filters = rng.normal(size=(KIND_COUNT, convolution.KNOTS, 2, convolution.CHANNELS))
    vectors = rng.normal(size=(5, convolution.CHANNELS))
    probes, geometry = rng.normal(0, 1.5, (6, 24)), rng.normal(0, 1.5, (20, 6))
    kinds, residues, sources = (rng.integers(5, size=20) for _ in range(3))
    labels = np.stack([kinds, residues, sources, sources], axis=1, dtype=np.int32)
    offsets = np.array([0, 3, 3, 20, 21, 30, 39])
    index = rng.integers(20, size=39, dtype=np.int32)
    filters, vectors, probes, geometry = (
        x.astype(np.float32) for x in (filters, vectors, probes, geometry)
    )
    around = np.array([[0, -1, 1], [3, 2, 4]])
    return filters, vectors, probes, around, offsets, index, geometry, labels, 7.0


def test_convolution_equals_the_sum_written_out():
    case = convolution_case(np.random.default_rng(0))
    filters, vectors, probes, around, offsets, index, geometry, labels, cutoff = case
    expected = np.zeros((6, 8, convolution.CHANNELS))
    knots = np.linspace(cutoff / 7, cutoff, convolution.KNOTS)
    for q, probe in enumerate(probes):
        for atom in index[offsets[q] : offsets[q + 1]]:
            kind, residue, _, source = labels[atom]
            kind += RUN * {r: run for run, r in enumerate(around[q // 3], 1)}.get(residue, 0)
            step = geometry[atom, :3] - probe[:3]
            distance = np.sqrt(step @ step + 0.01)
            shares = [np.interp(distance, knots, row) for row in np.eye(len(knots))]
            plain, facing = np.tensordot(shares, filters[kind], 1)
            signal = (plain + facing * (step @ geometry[atom, 3:]) / distance) * vectors[source]
            expected[q] += np.outer([1, *probe[3:].reshape(7, 3) @ step / distance], signal)
    view, torque = convolution.convolve(*case)
    np.testing.assert_allclose(view, expected[:, :4].reshape(6, -1), atol=5e-3)
    np.testing.assert_allclose(torque, expected[:, 4:].reshape(2, 3, -1).sum(1), atol=5e-3)


def test_convolution_adjoint_equals_differences():
    rng = np.random.default_rng(1)
    case = convolution_case(rng)
    seeds = [rng.normal(size=x.shape).astype(np.float32) for x in convolution.convolve(*case)]

    def loss(arguments):
        return sum(
            np.vdot(x, s) for x, s in zip(convolution.convolve(*arguments), seeds, strict=True)
        )

    for k, gradient in enumerate(convolution.convolve_adjoint(*seeds, *case)):
        step = rng.normal(size=gradient.shape).astype(np.float32)
        moved = [x + step if j == k else x for j, x in enumerate(case)]
        assert loss(moved) - loss(case) == pytest.approx(np.vdot(gradient, step), rel=1e-3)


def sweep_case(rng, edges, sweeps):
    sizes, edges = np.array([3, 1, 2, 4]), np.array(edges)
    own = rng.normal(size=10).astype(np.float32)
    pair = rng.normal(size=sizes[edges].prod(1).sum()).astype(np.float32)
    room = (
        np.empty_like(pair),
        np.empty((sweeps + 1, sizes[edges].sum())),
        np.empty((sweeps + 1, 10)),
    )
    return own, pair, np.append(0, np.cumsum(sizes)), edges, *room


def test_sweeps_reach_the_exact_marginals_of_a_tree():
    case = sweep_case(np.random.default_rng(0), [[0, 1], [0, 3], [2, 3]], 40)
    own, pair = case[:2]
    exact = np.zeros(10)
    for a, c, d in itertools.product(range(3), range(2), range(4)):
        states = [a, 3, 4 + c, 6 + d]
        exact[states] += np.exp(-own[states].sum() - pair[[a, 3 + 4 * a + d, 15 + 4 * c + d]].sum())
    np.testing.assert_allclose(np.exp(sweep(*case)[0]), exact / exact[3], rtol=1e-4)


def test_sweep_adjoint_equals_differences_on_a_loop():
    rng = np.random.default_rng(2)
    case = sweep_case(rng, [[0, 1], [0, 2], [0, 3], [2, 3]], 3)
    seed = rng.normal(size=10).astype(np.float32)
    sweep(*case)
    for k, gradient in enumerate(sweep_adjoint(seed, *case)):
        slopes = []
        for step in 0.01 * np.eye(len(gradient), dtype=np.float32):
            ends = [
                [x + sign * step if j == k else x for j, x in enumerate(case)] for sign in (1, -1)
            ]
            slopes.append((sweep(*ends[0])[0] - sweep(*ends[1])[0]) @ seed / 0.02)
        np.testing.assert_allclose(gradient, slopes, atol=1e-3)


def test_mixture_mass_and_its_peak_match_scipy():
    types, offsets, belief = (
        np.array([TYPE_INDEX["SER"]]),
        np.array([0, 3]),
        np.array([0.4, 0.3, 0.3]),
    )
    chi, sigma = np.zeros((2, 3, 4))
    chi[:, 0], sigma[:, 0] = [-1.0, 1.0, 1.3], [0.1, 0.12, 0.15]
    grid = np.linspace(-2, 2, 2001)
    spread = stats.t(4, chi[:, 0], sigma[:, 0])
    mass = (spread.cdf(grid[:, None] + TOLERANCE) - spread.cdf(grid[:, None] - TOLERANCE)) @ belief
    at = np.array([[grid[1450], 0, 0, 0]])
    assert masses(types, at, offsets, belief, chi, sigma)[0] == pytest.approx(mass[1450], abs=1e-3)
    angles, peak, _ = best_angles(types, offsets, belief, chi, sigma)
    assert angles[0, 0] == pytest.approx(grid[mass.argmax()], abs=0.03)
    assert peak[0] == pytest.approx(mass.max(), abs=5e-3)


def test_a_crystal_is_recovered_without_clashes_on_an_unmoved_backbone():
    native, scene = bare("4e43.pdb.gz")
    result = packed(scene)
    true_chi = measure_chi(native.types, native.xyz)
    judged = np.isfinite(true_chi[:, 0])
    assert (chi_error(scene, result.chi, true_chi)[judged, 0] < 40).mean() > 0.85
    np.testing.assert_array_equal(result.xyz[:, :CB], scene.xyz[:, :CB])
    assert chi_error(scene, measure_chi(scene.types, result.xyz), result.chi).max() < 0.01
    residue, atom = np.nonzero(np.isfinite(result.xyz[:, :, 0]))
    a, b = cKDTree(result.xyz[residue, atom]).query_pairs(2.35, output_type="ndarray").T
    assert (np.abs(residue[a] - residue[b]) <= 1).all()


def test_threads_chunks_and_rigid_motion_change_nothing(monkeypatch):
    _, scene = bare("4e43.pdb.gz")
    whole = packed(scene)
    monkeypatch.setattr(Backend, "chunk", 40)
    chunked = packed(scene)
    np.testing.assert_array_equal(packed(scene, threads=2).xyz, chunked.xyz)
    turn = Rotation.random(rng=np.random.default_rng(0)).as_matrix()
    moved = replace(scene, xyz=scene.xyz @ turn + 90, obstacle_xyz=scene.obstacle_xyz @ turn + 90)
    for other in (chunked, packed(moved)):
        assert (chi_error(scene, other.chi, whole.chi).max(1) < 1).mean() > 0.985


def test_disulfides_are_found_on_a_bare_backbone():
    native, scene = bare("5pti.cif.gz")
    sulfur, cysteines = packed(scene).xyz[:, CB + 1], np.flatnonzero(scene.types == CYS)
    lengths = np.linalg.norm(sulfur[cysteines] - sulfur[native.disulfide[cysteines]], axis=1)
    np.testing.assert_allclose(lengths, [2.04] * 6, atol=0.1)


def test_a_side_chain_leaves_the_place_that_a_ligand_takes():
    _, scene = bare("1ubi.pdb")
    lysine = np.flatnonzero(scene.types == TYPE_INDEX["LYS"])[0]
    tip = packed(scene).xyz[lysine, 8]
    result = packed(replace(scene, obstacle_xyz=tip[None], obstacle_element=np.array([6])))
    assert np.nanmin(np.linalg.norm(result.xyz[:, CB + 1 :] - tip, axis=2)) > 2.7


@pytest.mark.parametrize("free", [[], [9], [2, 9, 45]])
def test_residues_that_are_not_free_stay(free):
    native, scene = bare("1ubi.pdb")
    is_free = np.isin(np.arange(len(scene)), free)
    xyz = np.where(is_free[:, None, None], scene.xyz, native.xyz)
    result = packed(replace(scene, xyz=xyz, free=is_free))
    np.testing.assert_array_equal(result.xyz[~is_free], native.xyz[~is_free])
    built = np.isfinite(measure_chi(scene.types, result.xyz)).sum(1)
    np.testing.assert_array_equal(built, CHI_COUNT[scene.types])


def test_weights_of_another_library_or_format_are_refused(tmp_path):
    header, arrays = read_archive(weights.SHIPPED, weights.KIND, weights.VERSION)
    write_archive(tmp_path / "a", weights.KIND, 1, header | {"library": "other"}, arrays, False)
    with pytest.raises(RotamerError, match="another library"):
        weights.load_weights(tmp_path / "a")
    write_archive(tmp_path / "b", weights.KIND, 1, header | {"version": 99}, {})
    with pytest.raises(RotamerError, match="Upgrade"):
        weights.load_weights(tmp_path / "b")
    del arrays["near filters"]
    write_archive(tmp_path / "c", weights.KIND, 1, header, arrays, False)
    with pytest.raises(RotamerError, match="damaged"):
        weights.load_weights(tmp_path / "c")
