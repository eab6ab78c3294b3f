"""Measure what surrounds the energy in `rotamer pack`.

    python benchmarks/structure_files.py NATIVES BACKBONES [--only NAME ...]

NATIVES holds crystal structures, and BACKBONES the same files cut to N, CA, C and O, as plain PDB.
Times are CPU times.
"""

import argparse
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np

from rotamer_plugin import RotamerError, Structure, compare, pack, read_structure
from rotamer_plugin.geometry import measure_chi, wrap
from rotamer_plugin.packing import pack as packing


def files_alone(paths: list[Path], folder: Path) -> float:
    """Return microseconds a residue for all of `pack` but the solver, which is replayed."""
    solve, answers = packing.solve, []

    def record(*arguments: object) -> object:
        answers.append(solve(*arguments))  # type: ignore[arg-type]
        return answers[-1]

    with mock.patch.object(packing, "solve", record):
        size = sum(len(pack(path, energy="scwrl3").report.models[0].plan.scene) for path in paths)
    times = []
    for attempt in range(3):
        replay = iter(answers)
        with mock.patch.object(packing, "solve", lambda *_, replay=replay: next(replay)):
            start = time.process_time()
            for path in paths:
                packed = pack(path, energy="scwrl3")
                packed.write(folder / f"{attempt}{path.name}")
                str(packed.report)
            times.append(time.process_time() - start)
    return 1e6 * min(times) / size


def overhead(natives: list[Path], backbones: list[Path], folder: Path) -> None:
    print(f"reading, writing and report: {files_alone(backbones, folder):.1f} us a residue")


def write_copies(one: Structure, residues: int, path: Path) -> int:
    """Write copies of a PDB file side by side, to reach so many residues. Return their number."""
    lines = [line for line in one.to_bytes().splitlines() if line.startswith(b"ATOM")]
    xyz, size, text = one.atoms.xyz, len(one.scenes[0]), []
    copies = -(-residues // size)
    for copy in range(copies):
        shifted = xyz + (np.ptp(xyz, axis=0) + 10) * np.unravel_index(copy, (9, 9, 9))
        text += [
            b"%b%8.3f%8.3f%8.3f%b%4d\n" % (line[:30], *point, line[54:72], copy)
            for line, point in zip(lines, shifted, strict=True)
        ]
    path.write_bytes(b"".join(text))
    return copies * size


def scaling(natives: list[Path], backbones: list[Path], folder: Path) -> None:
    one = read_structure(max(backbones, key=lambda path: path.stat().st_size))
    for total in (5_000, 50_000):
        write_copies(one, total, path := folder / "large.pdb")
        print(f"{total} residues in one file: {files_alone([path], folder):.1f} us a residue")


def mutation(natives: list[Path], backbones: list[Path], folder: Path) -> None:
    sizes = [abs(len(read_structure(path).scenes[0]) - 300) for path in backbones]
    structure = read_structure(natives[np.argmin(sizes)])
    structure.write(folder / "plain.pdb")
    labels = structure.models[0].labels
    mutations = [f"{labels.chain[i]}:{labels.number[i]}:TRP" for i in range(0, len(labels), 7)]
    pack(structure, mutate=mutations[0])
    for name, source in (("a Structure", structure), ("a file", folder / "plain.pdb")):
        times = []
        for text in mutations:
            start = time.process_time()
            pack(source, mutate=text)
            times.append(1000 * (time.process_time() - start))
        print(
            f"to Trp in {len(labels)} residues, from {name}: "
            f"median {np.median(times):.1f} ms, longest {max(times):.1f} ms"
        )


def symmetry(natives: list[Path], backbones: list[Path], folder: Path) -> None:
    refused = []
    for setting in (False, True):
        start = time.process_time()
        for path in backbones:
            try:
                pack(path, symmetry=setting).write(folder / path.name)
            except RotamerError:  # The file packed without symmetry stays.
                refused.append(path.stem)
        seconds = time.process_time() - start
        summary = compare(natives[0].parent, folder).summary()
        print(f"symmetry {setting}: {seconds:.1f} s, all {summary['all']}")
        print(f"  ordered {summary['ordered']}, clashes {summary['clashes']}")
    print(f"without a usable cell: {refused}")


def invariance(natives: list[Path], backbones: list[Path], folder: Path) -> None:
    def chi(structure: Structure) -> np.ndarray:
        scene = pack(structure).structure.scenes[0]
        return measure_chi(scene.types, scene.xyz)

    generator, same = np.random.default_rng(0), []
    for path in backbones[::4]:
        structure = read_structure(path)
        rotation = np.linalg.qr(generator.normal(size=(3, 3)))[0]
        rotation *= np.linalg.det(rotation)
        structure.moved(structure.atoms.xyz @ rotation + 100).write(folder / "moved.cif")
        error = np.degrees(wrap(chi(structure) - chi(read_structure(folder / "moved.cif"))))
        same += (np.abs(error[~np.isnan(error)]) < 1).tolist()
    print(f"moved, rounded and as mmCIF: {100 * np.mean(same):.2f}% of {len(same)} chi within 1")


def amber(natives: list[Path], backbones: list[Path], folder: Path) -> None:
    from openmm import Platform, app
    from pdbfixer import PDBFixer

    forces, loaded = app.ForceField("amber14-all.xml"), 0
    chosen = sorted(backbones, key=lambda path: path.stat().st_size)[:20]
    for path in chosen:
        pack(path).write(folder / "packed.pdb")
        fixer = PDBFixer(str(folder / "packed.pdb"), platform=Platform.getPlatformByName("CPU"))
        fixer.missingResidues = {}
        fixer.findMissingAtoms()
        fixer.addMissingAtoms()
        fixer.addMissingHydrogens()
        loaded += not forces.getUnmatchedResidues(fixer.topology)
    print(f"amber14 takes {loaded} of the {len(chosen)} smallest")


def main() -> None:
    parts = {f.__name__: f for f in (overhead, scaling, mutation, symmetry, invariance, amber)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("natives", type=Path)
    parser.add_argument("backbones", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    args = parser.parse_args()
    for name in args.only:
        with tempfile.TemporaryDirectory() as folder:
            paths = sorted(args.natives.iterdir()), sorted(args.backbones.iterdir())
            parts[name](*paths, Path(folder))


if __name__ == "__main__":
    main()
