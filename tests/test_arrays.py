"""`pack_arrays`: the atom37 and atom14 layouts against the same backbone as a file."""

import numpy as np
import pytest
from plain_files import UBIQUITIN

from rotamer_plugin import RotamerError, pack, pack_arrays, read_structure
from rotamer_plugin.adapters.arrays import ATOM37
from rotamer_plugin.chemistry import RESIDUE_TYPES


@pytest.fixture(scope="module")
def protein():
    structure = read_structure(UBIQUITIN)
    return structure.without(
        (structure.atoms.residue_name == "HOH") | (structure.atoms.name == "OXT")
    )


def as_atom37(structure):
    atoms, xyz = structure.atoms, np.zeros((76, 37, 3))
    xyz[atoms.number - 1, [ATOM37.index(name) for name in atoms.name]] = atoms.xyz
    return xyz


def test_both_layouts_give_what_pack_gives(protein):
    scene, packed = protein.scenes[0], pack(protein).structure
    backbone = as_atom37(protein)
    backbone[:, [3, *range(5, 37)]] = 0
    before = backbone.copy()
    result = pack_arrays(scene.types, backbone)
    np.testing.assert_allclose(result.positions, as_atom37(packed), atol=1e-6)
    assert result.mask.sum() == len(packed.atoms) and (backbone == before).all()
    letters = "".join(RESIDUE_TYPES[kind].letter for kind in scene.types)
    short = pack_arrays(letters, scene.xyz)
    np.testing.assert_allclose(short.positions, np.nan_to_num(packed.scenes[0].xyz), atol=1e-6)
    np.testing.assert_allclose(short.chi, result.chi, atol=1e-6)
    assert [ATOM37[k] for k in (3, 4, 10, 18, 31, 35)] == ["CB", "O", "SG", "SD", "OH", "NZ"]


def test_a_batch_with_padding_unknowns_and_fixed_residues(protein):
    types, native = protein.scenes[0].types.copy(), as_atom37(protein).astype(np.float32)
    types[10] = 20
    xyz = np.stack([native, native])
    mask = xyz.any(axis=-1)
    mask[1, 40:] = False
    fixed = np.isin(np.arange(76), [0, 1, 5, 50])
    result = pack_arrays(types, xyz, mask, fixed=fixed)
    assert result.positions.dtype == np.float32 and not result.positions[1, 40:].any()
    assert (result.positions[0, fixed] == native[fixed]).all()
    assert (result.positions[:, 10, :5] == native[10, :5]).all()
    assert np.flatnonzero(np.isnan(result.confidence[0])).tolist() == [0, 1, 5, 10, 50]


def test_missing_oxygens_are_built_and_the_origin_may_hold_an_atom(protein):
    types, native = protein.scenes[0].types, protein.scenes[0].xyz
    native = native - native[0, 0]
    result = pack_arrays(types, np.where(np.arange(14)[:, None] < 3, native, 0))
    assert np.linalg.norm(result.positions[:-1, 3] - native[:-1, 3], axis=1).mean() < 0.1
    assert (result.mask == ~np.isnan(native[:, :, 0])).all()


def test_bad_arrays_are_refused(protein):
    types, xyz = protein.scenes[0].types, as_atom37(protein)
    for arguments, message in (
        ((types, xyz[:, :4]), "positions has shape"),
        ((types[:1], xyz), "aatype has shape"),
        ((types + 5, xyz), "0 to 20"),
        (("B" * 76, xyz), "'B'"),
        ((types, xyz / 10), "positions"),
        ((types, 0 * xyz), "no atoms"),
    ):
        with pytest.raises(RotamerError, match=message):
            pack_arrays(*arguments)
