"""`pack --relax` beside packing alone, the same without rotamer forces, and AlphaFold's protocol.

    python benchmarks/relax.py NATIVES [--count 20] [--skip-baseline] [--noise 0.1]

Each structure is cut down to its backbone and packed once; every method starts from that file.
Times are CPU seconds on one thread, from that file to the relaxed one, with imports done.
"""

import argparse
import random
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import openmm
from openmm import app, unit
from pdbfixer import PDBFixer

from openmm_forces import relax
from rotamer_plugin import compare, pack
from rotamer_plugin.chemistry import CB
from rotamer_plugin.structure import Structure, read_structure
from rotamer_plugin.tables import format_rows

PLATFORM, ONE_THREAD = openmm.Platform.getPlatformByName("CPU"), {"Threads": "1"}
AMBER99SB = app.ForceField("amber99sb.xml")
KJ_NM = unit.kilojoule_per_mole / unit.nanometer


def open_context(system, positions, integrator=None):
    integrator = integrator or openmm.VerletIntegrator(0.001)
    context = openmm.Context(system, integrator, PLATFORM, ONE_THREAD)
    context.setPositions(positions)
    return context


def complete(path):
    """Add terminal atoms and hydrogens, as AlphaFold does. Atoms that are there stay put."""
    random.seed(0)
    fixer = PDBFixer(str(path), platform=PLATFORM)
    fixer.missingResidues = {}
    fixer.findMissingAtoms()
    fixer.addMissingAtoms(seed=0)
    modeller = app.Modeller(fixer.topology, fixer.positions)
    modeller.addHydrogens(platform=PLATFORM)
    return modeller


def alphafold(source: Path, target: Path) -> None:
    """amber99sb in vacuum, 10 kcal/mol/A^2 on every heavy atom, to 10 kJ/mol/nm. One round."""
    modeller = complete(source)
    system = AMBER99SB.createSystem(modeller.topology, constraints=app.HBonds)
    tether = openmm.CustomExternalForce("4184/2*((x-x0)^2+(y-y0)^2+(z-z0)^2)")
    for name in ("x0", "y0", "z0"):
        tether.addPerParticleParameter(name)
    for atom in modeller.topology.atoms():
        if atom.element is not app.element.hydrogen:
            tether.addParticle(atom.index, modeller.positions[atom.index])
    system.addForce(tether)
    context = open_context(system, modeller.positions)
    openmm.LocalEnergyMinimizer.minimize(context, 10)
    positions = context.getState(positions=True).getPositions()
    with target.open("w") as stream:
        app.PDBFile.writeFile(modeller.topology, positions, stream, keepIds=True)


def ours(**settings) -> Callable[[Path, Path], None]:
    chosen = {"hydrogens": True, "platform": "CPU", **settings}
    return lambda source, target: relax(source, **chosen).write(target)


def bare_backbone(path: Path, noise: float, seed: int) -> Structure:
    structure = read_structure(path)
    backbone = structure.models[0].atom_index[:, :CB]
    backbone = backbone[(backbone >= 0).all(axis=1)]
    structure = structure.without(np.setdiff1d(np.arange(len(structure.atoms)), backbone))
    xyz = structure.atoms.xyz
    return structure.moved(xyz + np.random.default_rng(seed).normal(0, noise, xyz.shape))


def physics(path: Path, dynamics: bool) -> dict[str, np.ndarray]:
    """Judge a file by plain amber99sb in vacuum: the baseline's own energy, without restraints."""
    pdb = app.PDBFile(str(path))
    xyz = pdb.getPositions(asNumpy=True).value_in_unit(unit.angstrom)
    heavy = np.array([atom.element is not app.element.hydrogen for atom in pdb.topology.atoms()])
    system = AMBER99SB.createSystem(pdb.topology)
    forces = {type(force): force for force in system.getForces()}
    bonds, angles = forces[openmm.HarmonicBondForce], forces[openmm.HarmonicAngleForce]
    found = defaultdict(list)
    for *atoms, length, _ in map(bonds.getBondParameters, range(bonds.getNumBonds())):
        if heavy[atoms].all():
            distance = np.linalg.norm(np.subtract(*xyz[atoms]))
            found["bonds"].append(distance - length.value_in_unit(unit.angstrom))
    for *atoms, ideal, _ in map(angles.getAngleParameters, range(angles.getNumAngles())):
        if heavy[atoms].all():
            one, other = xyz[atoms[::2]] - xyz[atoms[1]]
            angle = np.arctan2(np.linalg.norm(np.cross(one, other)), one @ other)
            found["angles"].append(np.degrees(angle) - ideal.value_in_unit(unit.degree))
    state = open_context(system, pdb.positions).getState(forces=True)
    found["force"] = state.getForces(asNumpy=True).value_in_unit(KJ_NM).ravel()
    if dynamics:
        system = AMBER99SB.createSystem(pdb.topology, app.CutoffNonPeriodic, constraints=app.HBonds)
        integrator = openmm.LangevinMiddleIntegrator(300, 1, 0.002)
        integrator.setRandomNumberSeed(1)
        context = open_context(system, pdb.positions, integrator)
        context.setVelocitiesToTemperature(300, 1)
        try:
            integrator.step(1000)
            energy = context.getState(energy=True).getPotentialEnergy()
            found["finite"] = [np.isfinite(energy.value_in_unit(unit.kilojoule_per_mole))]
        except openmm.OpenMMException:
            found["finite"] = [False]
    return found


def cis_peptides(path: Path) -> np.ndarray:
    return np.abs(read_structure(path).scenes[0].torsions[:, 2]) < np.pi / 2


def has_gap(structure: Structure) -> bool:
    model = structure.models[0]
    return (model.scene.previous < 0).sum() > len(set(model.labels.chain))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    add = parser.add_argument
    add("natives", type=Path, help="a folder of crystal structures")
    add("--backbones", type=Path, help="pack these models of them, and not their own backbones")
    add("--count", type=int, default=20, help="how many, from the smallest (default: 20)")
    add("--noise", type=float, default=0, help="angstroms added to each backbone coordinate")
    add("--skip-baseline", action="store_true", help="leave out AlphaFold's protocol")
    add("--skip-ablation", action="store_true", help="leave out the run without rotamer forces")
    add("--skip-physics", action="store_true", help="measure no bonds, angles or forces")
    add("--dynamics", action="store_true", help="run 2 ps at 300 K from each result of --relax")
    add("--keep", type=Path, help="write the models to this new folder")
    args = parser.parse_args()

    methods = {"pack": None, "pack --relax": ours()}
    if not args.skip_ablation:
        methods["without rotamer forces"] = ours(rotamer_forces="none")
    if not args.skip_baseline:
        methods["AlphaFold's protocol"] = alphafold
    natives = {path.name.split(".")[0]: path for path in args.natives.iterdir()}
    sources = sorted((args.backbones or args.natives).iterdir())
    bare = {p.name.split(".")[0]: bare_backbone(p, args.noise, k) for k, p in enumerate(sources)}
    if not (args.skip_physics and args.skip_baseline):  # OpenMM's reader would bond across a gap.
        bare = {name: structure for name, structure in bare.items() if not has_gap(structure)}
    names = sorted(bare, key=lambda name: len(bare[name].atoms))[: args.count]
    residues = sum(len(bare[name].scenes[0]) for name in names)
    print(f"{len(names)} structures, {residues} residues: {' '.join(names)}")

    with TemporaryDirectory() as scratch:
        root, rows = args.keep or Path(scratch), []
        (root / "native").mkdir(parents=True)
        (root / "pack").mkdir()
        for name in names:
            (root / "native" / natives[name].name).symlink_to(natives[name].resolve())
            pack(bare[name]).write(root / "pack" / f"{name}.pdb")
        packed = sorted((root / "pack").iterdir())
        relax(packed[0])  # Loads the kernels and the force field, as the baseline's is loaded.
        for title, method in methods.items():
            folder = root / "".join(c for c in title.replace(" ", "_") if c not in "-'")
            folder.mkdir(exist_ok=True)
            seconds, new_cis, found = 0.0, 0, defaultdict(list)
            for source in packed if method else ():
                start, target = time.process_time(), folder / source.name
                method(source, target)
                seconds += time.process_time() - start
                new_cis += (cis_peptides(target) & ~cis_peptides(source)).sum()
                if not args.skip_physics:
                    dynamics = args.dynamics and title == "pack --relax"
                    for key, values in physics(target, dynamics).items():
                        found[key] += list(values)
            summary = compare(root / "native", folder).summary()
            row = {"method": title, **{k: summary["ordered"][k] for k in ("chi1", "recovery")}}
            row |= {key: summary[key] for key in ("clashes", "inverted", "missing")}
            row["new_cis"] = new_cis
            for key, digits in (("bonds", 4), ("angles", 2), ("force", 1)):
                rms = np.sqrt(np.mean(np.square(found[key]))) if found[key] else np.nan
                row[f"rms_{key}"] = round(rms, digits)
            row["finite_2ps"] = f"{sum(found['finite'])}/{len(packed)}" if found["finite"] else None
            rows.append(row | {"s_per_100": round(100 * seconds / residues, 2) if method else None})
        print(format_rows(rows), end="")
    print("Clashes per 1,000 residues; bonds in A; angles in degrees; force in kJ/mol/nm.")


if __name__ == "__main__":
    main()
