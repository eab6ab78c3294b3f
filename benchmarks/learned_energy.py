"""What the learned energy does with context, and how far its confidence and geometry hold.

    python benchmarks/learned_energy.py NATIVE

Packs the crystal structures of NATIVE from their backbones. Figures are for ordered side chains.
"""

import sys
from dataclasses import replace

import numpy as np

from rotamer_plugin.chemistry import ANCESTORS, ANGLE, BOND, CA, CB, CHI_PERIOD, OFFSET, C
from rotamer_plugin.geometry import bond_angles, measure_chi, wrap
from rotamer_plugin.neighbours import neighbours
from rotamer_plugin.packing.settings import PackSettings
from rotamer_plugin.packing.solve import solve
from rotamer_plugin.tables import format_rows
from rotamer_plugin.training.batches import shake
from rotamer_plugin.training.examples import read_examples
from rotamer_plugin.training.held_out import ORDERED, bare_backbone


def percent(values):
    return round(100 * float(np.mean(values)), 1)


def strain(types, xyz):
    """Return the largest departure of a built bond (angstroms) and angle (degrees) from ideal."""
    residue, atom = np.nonzero(np.isfinite(xyz[:, :, 0]) & (np.arange(14) >= CB))
    kind, here = types[residue], xyz[residue, atom]
    parent, grandparent = (xyz[residue, ANCESTORS[kind, atom, k]] for k in (0, 1))
    bonds = np.linalg.norm(here - parent, axis=1) - BOND[kind, atom]
    bends = bond_angles(here, parent, grandparent) - ANGLE[kind, atom]
    bends = np.append(bends, bond_angles(xyz[:, CB], xyz[:, CA], xyz[:, C]) - OFFSET[types, CB])
    return np.abs(bonds).max(), np.degrees(np.nanmax(np.abs(bends)))


def trial(example, rng):
    """Return one column of results for each condition, over the ordered side chains."""
    native, bare = example.scene, bare_backbone(example.scene)
    true_chi = measure_chi(native.types, native.xyz)

    def right(solution):
        error = wrap(solution.chi - true_chi, CHI_PERIOD[native.types])
        return ~(np.abs(error) > np.radians(20)).any(1)

    def repack(scene):
        return right(solve(scene, PackSettings()))

    alone = solve(bare, PackSettings())
    ligands = {"obstacle_xyz": native.obstacle_xyz, "obstacle_element": native.obstacle_element}
    contacts = neighbours(native.xyz[:, CB + 1 :].reshape(-1, 3), native.obstacle_xyz, 4.5)
    free = rng.random(len(native)) < 0.25
    among_true = replace(bare, xyz=np.where(free[:, None, None], bare.xyz, native.xyz), free=free)
    columns = {
        "bare": right(alone),
        "confidence": alone.confidence,
        "near ligand": np.diff(contacts.offsets).reshape(len(native), -1).any(1),
        "with ligands": repack(replace(bare, **ligands)),
        "free": free,
        "among true": repack(among_true),
        "drift 0.3 A": repack(shake(bare, 0.3, 0.0, rng)),
        "jitter 0.1 A": repack(shake(bare, 0.0, 0.1, rng)),
    }
    ordered = {name: column[example.weight >= ORDERED] for name, column in columns.items()}
    return ordered | {"strain": np.array([strain(native.types, alone.xyz)])}


def main(folder):
    rng = np.random.default_rng(0)
    trials = [trial(example, rng) for example in read_examples(folder)]
    found = {name: np.concatenate([t[name] for t in trials]) for name in trials[0]}
    bare, confidence, every = found["bare"], found["confidence"], np.ones(len(found["bare"]), bool)
    cases = {"with ligands": found["near ligand"], "among true": found["free"]}
    cases |= {"drift 0.3 A": every, "jitter 0.1 A": every}
    rows = [
        {"case": name, "n": r.sum(), "bare": percent(bare[r]), "recovery": percent(found[name][r])}
        for name, r in cases.items()
    ]
    print(format_rows(rows))
    by_value = [np.flatnonzero((10 * confidence).astype(int) == k) for k in range(10)]
    for groups in (by_value, np.array_split(np.argsort(confidence), 10)):
        rows = [
            {"n": len(r), "confidence": percent(confidence[r]), "right": percent(bare[r])}
            for r in groups
            if len(r)
        ]
        print(format_rows(rows))
    print("largest strain: {:.3f} A, {:.1f} degrees".format(*found["strain"].max(0)))


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    main(sys.argv[1])
