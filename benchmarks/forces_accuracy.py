"""Errors of the free and locked forms against the library, on real residues, in kT.

python benchmarks/forces_accuracy.py FOLDER
"""

import argparse
import gzip
import warnings
from pathlib import Path

import numpy as np
from forces_common import bare_system
from openmm import app
from scipy.stats import vonmises

import openmm_forces
from openmm_forces.add import force_library
from openmm_forces.free import free_maps
from openmm_forces.residues import library_name, read_frame, select_side_chains, torsion_atoms
from openmm_forces.splines import total
from openmm_forces.tables import GAS_CONSTANT
from rotamer_plugin.library.maps import RotamerMaps
from rotamer_plugin.tables import format_rows


def exact(maps: RotamerMaps, torsions: np.ndarray, locked: bool) -> np.ndarray:
    """Return the library's -ln density at (n, 6) radians. Pro's is of chi1 alone."""
    phi, psi, chi = (
        np.degrees(torsions[:, 0]),
        np.degrees(torsions[:, 1]),
        np.degrees(torsions[:, 2:]),
    )
    rotamer, rows = maps.kind.rotamer_of(np.nan_to_num(chi)), np.arange(len(chi))
    probability = maps.probabilities(phi, psi)
    if maps.kind.residue.name == "PRO":
        mean, width = (np.radians(f(phi, psi)[..., 0]) for f in (maps.means, maps.widths))
        parts = probability * np.radians(vonmises.pdf(torsions[:, 2:3], width**-2, mean))
        energy = -np.log(parts[rows, rotamer] if locked else parts.sum(1))
    else:
        energy = -maps.log_density(phi, psi, chi, rotamer if locked else None)
    return energy - locked * np.maximum(np.log(1e-6 / probability[rows, rotamer]), 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of .pdb.gz files")
    parser.add_argument(
        "--locked-every", type=int, default=10, help="use every nth file for locked"
    )
    args = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # PDBFile remarks on the ligands.
    library = force_library()
    groups: dict[tuple[str, str, bool, bool], list] = {}
    locked_errors = []
    for number, path in enumerate(sorted(args.folder.glob("*.pdb.gz"))):
        with gzip.open(path, "rt") as stream:
            pdb = app.PDBFile(stream)
        system = bare_system(pdb.topology.getNumAtoms())
        frame = read_frame(pdb.positions, system, periodic=False)
        side_chains, _ = select_side_chains(pdb.topology, frame=frame)
        torsions = frame.torsions(torsion_atoms(side_chains))
        for s, row in zip(side_chains, torsions, strict=True):
            key = s.name, s.variant, bool(s.torsions[0]), bool(s.torsions[1])
            groups.setdefault(key, []).append(row)
        if number % args.locked_every == 0:
            handle = openmm_forces.add_rotamer_forces(
                system,
                pdb.topology,
                form="locked",
                positions=frame.xyz,
                temperature=1 / GAS_CONSTANT,
            )
            energies = handle.energies(frame.xyz).values()
            for s, row, energy in zip(side_chains, torsions, energies, strict=True):
                locked_errors.append(
                    energy - exact(library[library_name(s.variant)], row[None], True)
                )

    by_type: dict[str, list] = {}
    for (name, variant, *ends), found in groups.items():
        angles = np.array(found)
        fitted = total(free_maps(library, variant, *ends), angles)
        by_type.setdefault(name, []).extend(
            fitted - exact(library[library_name(variant)], angles, False)
        )
    errors = {name: np.abs(e - np.median(e)) for name, e in sorted(by_type.items())}
    errors["all"] = np.concatenate(list(errors.values()))
    rows = [
        {
            "type": name,
            "residues": len(e),
            "mean": round(e.mean(), 3),
            "median": round(np.median(e), 3),
        }
        for name, e in errors.items()
    ]
    print(
        "Free form, absolute error after removing each type's median:", format_rows(rows), sep="\n"
    )
    error = np.abs(locked_errors)
    print(f"Locked form, {len(error)} residues: mean {error.mean():.4f}, largest {error.max():.4f}")


if __name__ == "__main__":
    main()
