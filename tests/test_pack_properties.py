"""What must not change the packing, and what must hold of every output."""

import itertools
import random

import numpy as np
import pytest
from plain_files import (
    INHIBITOR,
    PROTEASE,
    UBIQUITIN,
    backbone_of,
    moved,
    position,
    put,
    save,
    text_of,
)
from scipy.spatial.transform import Rotation

from rotamer_plugin import pack, read_structure
from rotamer_plugin.geometry import measure_chi

LINES = [x for x in text_of(PROTEASE).splitlines() if x.startswith(("ATOM", "HETATM"))]


def shuffle_within_residues(lines, seed):
    generator = random.Random(seed)
    groups = [list(group) for _, group in itertools.groupby(lines, lambda line: line[21:27])]
    return [line for group in groups for line in generator.sample(group, len(group))]


def shuffle_everything(lines, seed):
    return random.Random(seed).sample(lines, len(lines))


def move_rigidly(lines, seed):
    generator = np.random.default_rng(seed)
    rotation, shift = Rotation.random(None, generator).as_matrix(), generator.uniform(-500, 500, 3)
    return [moved(line, rotation @ position(line) + shift) for line in lines]


def renumber(lines, seed):
    generator, places = random.Random(seed), sorted({line[21:27] for line in lines})
    numbers = generator.sample(range(-999, 9999), len(places))
    new = {
        place: f"{generator.choice('XYz1')}{number:4}{generator.choice('  AB')}"
        for place, number in zip(places, numbers, strict=True)
    }
    return [put(line, 21, new[line[21:27]]) for line in lines]


def chi_by_residue(path):
    """The B column names each residue, whatever else has been changed."""
    model = pack(path).structure.models[0]
    chi = np.degrees(measure_chi(model.scene.types, model.scene.xyz))
    return dict(zip(model.labels.b_factor.tolist(), chi, strict=True))


@pytest.mark.parametrize("bare", [True, False], ids=["backbone", "whole"])
@pytest.mark.parametrize(
    "change", [shuffle_within_residues, shuffle_everything, move_rigidly, renumber, "mmCIF"]
)
def test_chi_does_not_depend_on_how_the_file_is_written(tmp_path, bare, change):
    places = sorted({line[21:27] for line in LINES})
    lines = [put(x, 60, f"{places.index(x[21:27]):6.2f}") for x in LINES]
    lines = backbone_of(lines) if bare else lines
    expected, same = chi_by_residue(save(tmp_path / "in.pdb", lines)), []
    for seed in range(3):
        if change == "mmCIF":
            read_structure(save(tmp_path / "in.pdb", lines)).write(tmp_path / "other", "cif")
        else:
            save(tmp_path / "other", change(lines, seed))
        found = chi_by_residue(tmp_path / "other")
        assert found.keys() == expected.keys()
        errors = np.array([(found[key] - expected[key] + 180) % 360 - 180 for key in found])
        same += (np.abs(errors[~np.isnan(errors)]) < 1).tolist()
    assert np.mean(same) >= 0.99


@pytest.mark.parametrize(
    ("source", "name", "options"),
    [
        (UBIQUITIN, "out.pdb", {"mutate": "A:E24P,A:P19G,A:G47W"}),
        (UBIQUITIN, "out.cif", {}),
        (PROTEASE, "out.pdb", {}),
        (INHIBITOR, "out.pdb", {"mutate": "A:C14S"}),
    ],
)
def test_output_loads_in_openmm_with_amber14(tmp_path, source, name, options):
    from openmm import Platform, app
    from pdbfixer import PDBFixer

    structure = read_structure(source)
    protein = structure.without(structure.atoms.hetero | (structure.atoms.element == 1))
    pack(protein, **options).write(tmp_path / name)
    fixer = PDBFixer(str(tmp_path / name), platform=Platform.getPlatformByName("Reference"))
    fixer.missingResidues = {}
    fixer.findMissingAtoms()
    assert not fixer.missingAtoms
    fixer.addMissingAtoms()
    fixer.addMissingHydrogens()
    system = app.ForceField("amber14-all.xml").createSystem(fixer.topology)
    assert system.getNumParticles() > 1.5 * len(protein.atoms)
