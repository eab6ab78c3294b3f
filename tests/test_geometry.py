import gemmi
import numpy as np
import pytest

from rotamer_plugin.building import build_side_chains
from rotamer_plugin.chemistry import ANGLE, ATOM_COUNT, CHI_COUNT, OFFSET, PRO, RESIDUE_TYPES
from rotamer_plugin.geometry import dihedrals, measure_chi, wrap
from rotamer_plugin.neighbours import Grid, neighbours

TYPES = np.arange(20)


def backbones(n=20):
    xyz = np.full((n, 14, 3), np.nan)
    xyz[:, :4] = [[-0.525, 1.363, 0], [0, 0, 0], [1.526, 0, 0], [2.153, -1.062, 0]]
    return xyz


def angle(*points):
    return gemmi.calculate_angle(*(gemmi.Position(*p) for p in points))


def test_dihedrals_match_gemmi():
    points = np.random.default_rng(0).normal(size=(4, 50, 3))
    expected = [
        gemmi.calculate_dihedral(*(gemmi.Position(*p) for p in points[:, i])) for i in range(50)
    ]
    np.testing.assert_allclose(dihedrals(*points), expected, atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_built_side_chains_have_their_chi_and_the_natural_hand(seed):
    chi = np.random.default_rng(seed).uniform(-np.pi, np.pi, (20, 4))
    chi[PRO, :2] = np.radians([28, -35])
    xyz = build_side_chains(TYPES, backbones(), chi)
    assert (np.isfinite(xyz[:, :, 0]).sum(1) == ATOM_COUNT).all()
    used = np.arange(4) < CHI_COUNT[:, None]
    measured = measure_chi(TYPES, xyz)
    assert (np.isfinite(measured) == used).all()
    np.testing.assert_allclose(wrap(measured - chi)[used], 0, atol=1e-5)
    for kind, atoms in zip(RESIDUE_TYPES, xyz, strict=True):
        at = dict(zip(kind.atoms, atoms, strict=False))
        centres = {"ILE": ["CB CA CG1 CG2"], "THR": ["CB CA OG1 CG2"]}.get(kind.name, [])
        for centre, *others in map(str.split, centres + ["CA N C CB"] * bool(kind.cb)):
            assert np.linalg.det([at[name] - at[centre] for name in others]) > 2


@pytest.mark.parametrize(
    ("name", "first", "second", "length"),
    [
        ("PRO", "N", "CD", 1.47),
        ("PHE", "CE2", "CZ", 1.38),
        ("TYR", "CE2", "CZ", 1.38),
        ("HIS", "CE1", "NE2", 1.32),
        ("TRP", "NE1", "CE2", 1.37),
        ("TRP", "CZ3", "CH2", 1.40),
    ],
)
def test_rings_close(name, first, second, length):
    (index,) = [i for i, kind in enumerate(RESIDUE_TYPES) if kind.name == name]
    chi = np.radians([[28, -35, 0, 0], [-25, 38, 0, 0]])
    xyz = build_side_chains(np.array([index] * 2), backbones(2), chi)
    a, b = (RESIDUE_TYPES[index].atoms.index(atom) for atom in (first, second))
    np.testing.assert_allclose(np.linalg.norm(xyz[:, a] - xyz[:, b], axis=1), length, atol=0.025)


def test_bends_open_their_angles_and_given_atoms_stay():
    bend, chi = np.array([[0.05, -0.04, 0.08]]), np.ones((1, 4))
    (built,) = build_side_chains(TYPES[1:2], backbones(1), chi, bend)
    found = [angle(*built[list(atoms)]) for atoms in ((0, 1, 4), (2, 1, 4), (1, 4, 5))]
    ideal = [ANGLE[1, 4], OFFSET[1, 4], ANGLE[1, 5]]
    np.testing.assert_allclose(np.subtract(found, ideal), bend[0], atol=1e-4)
    cut = built[None].copy()
    cut[0, 7:] = np.nan
    (rebuilt,) = build_side_chains(TYPES[1:2], cut, -chi)
    assert (rebuilt[:7] == built[:7]).all() and np.isfinite(rebuilt[:11]).all()


@pytest.mark.parametrize("spread", [3, 30, 3000])
def test_neighbours_equal_brute_force(spread):
    rng = np.random.default_rng(spread)
    centres = rng.normal(0, spread, (8, 3))
    points, queries = (
        centres[rng.integers(8, size=n)] + rng.normal(0, 4, (n, 3)) for n in (900, 70)
    )
    points, queries = points.astype(np.float32), queries.astype(np.float32)
    queries[3] = np.nan
    near = np.linalg.norm(queries[:, None] - points, axis=2) < 9
    found = neighbours(queries, points, 9)
    assert sorted(zip(found.query, found.index, strict=True)) == [*map(tuple, np.argwhere(near))]

    groups = rng.integers(10, size=900)
    grid = Grid(points, 9, groups)
    found = grid.search(queries, np.tile([2, 5], (70, 1)))
    expected = np.argwhere(near & ((groups < 2) | (groups >= 5)))
    assert sorted(zip(found.query, grid.order[found.index], strict=True)) == [*map(tuple, expected)]


def test_neighbours_of_nothing():
    assert neighbours(np.zeros((2, 3)), np.zeros((0, 3)), 5).offsets.tolist() == [0, 0, 0]
