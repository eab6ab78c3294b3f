"""The SCWRL3 energy against a plain sum over atoms, and `solve` on real structures."""

import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from rotamer_plugin import RotamerError, read_structure
from rotamer_plugin.chemistry import CB, CYS, RESIDUE_TYPES, TYPE_INDEX
from rotamer_plugin.geometry import measure_chi, wrap
from rotamer_plugin.inference.exact import exact_minimum
from rotamer_plugin.inference.marginals import infer
from rotamer_plugin.inference.moves import descend, draw, node_energies
from rotamer_plugin.packing.settings import PackSettings
from rotamer_plugin.packing.solve import build_graph, sample, solve

EXAMPLES = Path(__file__).parent.parent / "examples" / "structures"
RADII = {"C": 1.6, "N": 1.3, "O": 1.3, "S": 1.7}
SCWRL3 = PackSettings(energy="scwrl3")


def bare(name, **changes):
    """Return the native scene, and its backbone alone."""
    native = read_structure(EXAMPLES / name).scenes[0]
    xyz = native.xyz.copy()
    xyz[:, CB:] = np.nan
    nothing = {"obstacle_xyz": np.zeros((0, 3)), "obstacle_element": np.zeros(0, np.int64)}
    unknown = {"disulfide": np.full(len(native), -1), "water_xyz": np.zeros((0, 3))}
    return native, replace(native, xyz=xyz, free=~native.free, **nothing | unknown | changes)


def plain_sterics(scene, xyz):
    """The published formula in kcal/mol, over pairs of residues with an atom past CB."""
    atoms = [
        (i, name, xyz[i, slot])
        for i, kind in enumerate(scene.types)
        for slot, name in enumerate(RESIDUE_TYPES[kind].atoms)
    ]
    ring = {("C", "CG"), ("C", "CD"), ("CA", "CD"), ("O", "CD")}
    base, total = {"N", "CA", "C", "O", "CB"}, 0.0
    for (i, a, p), (j, b, q) in itertools.combinations(atoms, 2):
        across_ring = j == i + 1 and scene.types[j] == TYPE_INDEX["PRO"] and (a, b) in ring
        if i != j and not {a, b} <= base and not across_ring:
            ratio = np.linalg.norm(p - q) / (RADII[a[0]] + RADII[b[0]])
            total += 0 if ratio > 1 else 10 if ratio < 0.8254 else 57.273 * (1 - ratio)
    return total


def test_energy_equals_the_published_formula():
    random = np.random.default_rng(0)
    native, scene = bare("1ubi.pdb")
    apolar = [
        TYPE_INDEX[name] for name in ("LEU", "PHE", "MET", "ILE", "VAL")
    ]  # No hydrogen bonds.
    types = np.where(native.types == TYPE_INDEX["PRO"], native.types, random.choice(apolar, 76))
    scene = replace(scene, types=types)
    candidates, graph = build_graph(scene, SCWRL3)
    for _ in range(2):
        chosen = random.integers(graph.offsets[:-1], graph.offsets[1:])
        library = -3 * (candidates.log_prior[chosen] - candidates.log_prior[graph.offsets[:-1]])
        expected = library.sum() + plain_sterics(scene, candidates.xyz[chosen])
        assert 0.6 * node_energies(graph, chosen).sum() == pytest.approx(expected, rel=1e-4)


def test_energy_ignores_rigid_motion():
    _, scene = bare("5pti.cif.gz")
    moved = replace(scene, xyz=scene.xyz @ Rotation.random(random_state=1).as_matrix() + 40)
    graphs = [build_graph(s, SCWRL3)[1] for s in (scene, moved)]
    chosen = np.random.default_rng(1).integers(
        graphs[0].offsets[:-1], graphs[0].offsets[1:], (5, 58)
    )
    for states in chosen:
        np.testing.assert_allclose(*(node_energies(g, states) for g in graphs), atol=1e-3)


def test_known_hydrogen_bonds_of_ubiquitin_attract():
    native = read_structure(EXAMPLES / "1ubi.pdb").scenes[0]
    _, graph = build_graph(native, SCWRL3)
    pairs = dict(zip(map(tuple, (graph.edges + 1).tolist()), graph.pair_energy, strict=True))
    assert pairs[27, 52] < -1  # The salt bridge of Lys 27 and Asp 52.
    assert graph.self_energy[59 - 1] < -1  # Tyr 59 OH takes the amide of Glu 51.
    assert graph.self_energy[3 - 1] >= 0  # Ile 3 has nothing polar.


def sulfur_gaps(scene, pairs):
    xyz = solve(scene, SCWRL3).xyz[:, CB + 1]
    return np.array([np.linalg.norm(xyz[a - 1] - xyz[b - 1]) for a, b in pairs])


def test_disulfides_form_on_a_bare_backbone_unless_known_free():
    bridges = [(5, 55), (14, 38), (30, 51)]
    _, scene = bare("5pti.cif.gz")
    assert (sulfur_gaps(scene, bridges) < 2.6).all()
    reduced = replace(scene, disulfide=np.where(scene.types == CYS, -2, -1))
    assert (sulfur_gaps(reduced, bridges) > 2.6).all()


def test_an_obstacle_pushes_a_side_chain_away():
    _, scene = bare("1ubi.pdb")
    tip = solve(scene, SCWRL3).xyz[48 - 1, CB + 3]
    blocked = replace(scene, obstacle_xyz=tip[None], obstacle_element=np.array([6]))
    assert np.nanmin(np.linalg.norm(solve(blocked, SCWRL3).xyz[48 - 1] - tip, axis=1)) > 2.6


@pytest.mark.parametrize("inference", ["lbp", "gbp", "mf", "trbp"])
def test_packing_recovers_most_of_a_crystal_structure(inference):
    native, scene = bare("4e43.pdb.gz")
    solution = solve(scene, replace(SCWRL3, inference=inference))
    np.testing.assert_array_equal(solution.xyz[:, :CB], scene.xyz[:, :CB])
    error = np.abs(wrap(solution.chi - measure_chi(native.types, native.xyz)))[:, 0]
    assert (error[~np.isnan(error)] < np.radians(40)).mean() > 0.8


@pytest.mark.parametrize("energy", ["scwrl3", "learned"])
def test_exact_search_is_proved_and_lowest(energy):
    _, scene = bare("4e43.pdb.gz")
    settings = PackSettings(energy)
    graph = build_graph(scene, settings)[1]
    belief = infer(graph).belief
    lowest, proved = exact_minimum(graph, graph.offsets[:-1], 600)
    rivals = [descend(graph, start) for start in draw(graph, belief, 5, seed=0)]
    assert proved
    assert all(
        node_energies(graph, lowest).sum() <= node_energies(graph, r).sum() + 1e-6 for r in rivals
    )
    assert solve(scene, replace(settings, search="exact", time_limit=600)).proved is True
    assert solve(scene, settings).proved is None


@pytest.mark.parametrize("energy", ["scwrl3", "learned"])
def test_samples_are_seeded_varied_and_free_of_clashes(energy):
    _, scene = bare("1ubi.pdb")
    first, fewer, other = (
        sample(scene, PackSettings(energy, seed=seed), count)
        for seed, count in ((1, 5), (1, 2), (2, 1))
    )
    np.testing.assert_array_equal(first[1].xyz, fewer[1].xyz)
    assert np.nanmax(np.abs(first[0].xyz - first[1].xyz)) > 1
    assert np.nanmax(np.abs(first[0].xyz - other[0].xyz)) > 1
    for solution in first:
        residue, slot = np.nonzero(~np.isnan(solution.xyz[:, :, 0]))
        points = solution.xyz[residue, slot]
        apart = np.linalg.norm(points[slot > CB, None] - points, axis=2)
        assert apart[np.abs(residue[slot > CB, None] - residue) > 1].min() > 2.3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"smoothing": 5}, "--energy scwrl3"),
        ({"energy": "learned", "ranked": "r.lib"}, "--energy scwrl3"),
        ({"energy": "scwrl3", "weights": "w.npz"}, "--energy learned"),
        ({"inference": "bp"}, "Choose lbp"),
        ({"time_limit": float("nan")}, "time limit"),
    ],
)
def test_settings_that_cannot_work_are_refused(options, cause):
    with pytest.raises(RotamerError, match=cause):
        PackSettings(**options)
