"""Adding the rotamer forces to a System."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import openmm
from openmm import app, unit

from openmm_forces.correction import CorrectionSource, load_correction
from openmm_forces.free import free_maps
from openmm_forces.handle import FreeForces, RotamerForces, checked_scale
from openmm_forces.residues import Selection, Skipped, read_frame, select_side_chains
from openmm_forces.tables import (
    GAS_CONSTANT,
    Map,
    Settings,
    bonds_are_periodic,
    create_system_options,
    refuse_twice,
    warn_of_skipped,
)
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.library.load import LibrarySource, load_library
from rotamer_plugin.library.model import Library

if TYPE_CHECKING:
    from openmm_forces.locked import Wells

ROOM_TEMPERATURE = 300.0
_SMOOTHING = 5  # Of the shipped library. Forces want smoother maps than packing does.
_LOCKED_TERMS = ("rotamer", "wells", "density")


def add_rotamer_forces(
    system: openmm.System,
    topology: app.Topology,
    *,
    form: str = "free",
    correction: CorrectionSource | None = None,
    temperature: float | unit.Quantity | None = None,
    scale: float = 1.0,
    residues: Selection = None,
    force_group: int | Mapping[str, int] = 0,
    library: LibrarySource = None,
    smoothing: float | None = None,
    positions: Any = None,
    terms: Sequence[str] | None = None,
    wells: "Wells | None" = None,
) -> RotamerForces:
    """Add the rotamer library to `system` as stock OpenMM forces, and return their handle.

    form : "free" is -kT ln rho(chi | phi, psi) over all rotamers. "locked" holds each side chain
        in the rotamer that it has in `positions`.
    correction : "amber14", "amber19", "charmm36" or a file of `calibrate`. For dynamics: it adds
        only what that force field lacks, where the plain forms count its chi preferences twice.
    temperature : The T of kT, in kelvin. By default 300, or the correction's own.
    scale : A factor on the energy, and the default of the Context parameter "rotamer_scale".
    residues : Residues of `topology`, or their indices. By default all.
    force_group : One group, or for the locked form a group for each of its terms.
    library, smoothing : As in `load_library`. By default the shipped one at a 5% step-down.
    positions : Optional for the free form. They reveal cis Pro, and D-residues with L names.
    terms : Of the locked form: "rotamer" (-ln P), "wells" and "density" (-ln rho). By default all.
    wells : For the locked form, {residue: (means, widths)} in degrees for each chi. They replace
        that residue's "wells" and "density".
    """
    if not (isinstance(system, openmm.System) and isinstance(topology, app.Topology)):
        raise RotamerError("Give an OpenMM System, then its Topology.")
    # A System may end in particles that its Topology lacks, such as the anchors of restraints.
    if system.getNumParticles() < topology.getNumAtoms():
        raise RotamerError(
            f"The System has {system.getNumParticles()} particles and the Topology "
            f"{topology.getNumAtoms()} atoms. Give the Topology that the System was made from."
        )
    refuse_twice(system, RotamerError)
    periodic = bonds_are_periodic(system)
    frame = None if positions is None else read_frame(positions, system, periodic)
    side_chains, skipped = select_side_chains(topology, residues, frame)

    handle: RotamerForces
    if form == "free":
        if terms is not None or wells is not None or isinstance(force_group, Mapping):
            raise RotamerError('Only the locked form has terms and wells. Give form="locked".')
        maps_of, kt = free_source(library, smoothing, correction, temperature)
        settings = Settings(kt, checked_scale(scale), _checked_group(force_group), periodic)
        maps = {
            s: maps_of(s.variant, bool(s.torsions[0]), bool(s.torsions[1])) for s in side_chains
        }
        skipped += [
            Skipped(s.residue, f"no correction for {s.variant}") for s in maps if not maps[s]
        ]
        side_chains = [s for s in side_chains if maps[s]]
        handle = FreeForces(system, side_chains, skipped, settings, [maps[s] for s in side_chains])
    elif form == "locked":
        from openmm_forces.locked import LockedForces

        if correction is not None:
            raise RotamerError('A correction is a free form. Leave out form="locked".')
        if frame is None:
            raise RotamerError("The locked form takes its rotamers from positions. Give positions.")
        groups = _term_groups(terms, force_group)
        if wells and "wells" not in groups:
            raise RotamerError('Wells were given without their term. Add "wells" to terms.')
        settings = Settings(GAS_CONSTANT * kelvin(temperature), checked_scale(scale), 0, periodic)
        source = force_library(library, smoothing)
        handle = LockedForces(
            system, topology, side_chains, skipped, settings, source, groups, frame, wells or {}
        )
    else:
        raise RotamerError(f'There is no form {form!r}. Give "free" or "locked".')
    for force in handle.forces:
        system.addForce(force)
    return handle


def add_from_force_field(
    system: openmm.System, topology: app.Topology, args: Any, correction: str | None
) -> None:
    """What rotamers.xml runs. `args` holds the keywords of ForceField.createSystem."""
    options = create_system_options(args)
    warn_of_skipped(add_rotamer_forces(system, topology, correction=correction, **options).skipped)


def force_library(library: LibrarySource = None, smoothing: float | None = None) -> Library:
    shipped = library is None or library == "paper"
    return load_library(library, _SMOOTHING if shipped and smoothing is None else smoothing)


def free_source(
    library: LibrarySource,
    smoothing: float | None,
    correction: CorrectionSource | None,
    temperature: float | unit.Quantity | None,
) -> tuple[Callable[[str, bool, bool], list[Map]], float]:
    """Return the function from a variant, has phi and has psi to its maps, and kT in kJ/mol."""
    if correction is None:
        kt = GAS_CONSTANT * kelvin(temperature)
        return partial(free_maps, force_library(library, smoothing)), kt
    if library is not None or smoothing is not None:
        raise RotamerError(
            "A correction has its target built in. Leave out library and smoothing, or give them "
            "to `rotamer calibrate`."
        )
    loaded = load_correction(correction)
    return loaded.maps_of, GAS_CONSTANT * kelvin(temperature, loaded.temperature)


def kelvin(temperature: float | unit.Quantity | None, default: float = ROOM_TEMPERATURE) -> float:
    if isinstance(temperature, unit.Quantity):
        temperature = temperature.value_in_unit(unit.kelvin)
    value = default if temperature is None else float(temperature)
    if not (math.isfinite(value) and value > 0):
        raise RotamerError(f"The temperature is {value:g}. Give one in kelvin, above 0.")
    return value


def _checked_group(group: int) -> int:
    if group not in range(32):
        raise RotamerError(f"The force group is {group!r}. Give one from 0 to 31.")
    return int(group)


def _term_groups(terms: Sequence[str] | None, group: int | Mapping[str, int]) -> dict[str, int]:
    names = _LOCKED_TERMS if terms is None else [terms] if isinstance(terms, str) else terms
    groups = group if isinstance(group, Mapping) else dict.fromkeys(names, group)
    if not names or not {*names, *groups} <= {*_LOCKED_TERMS}:
        raise RotamerError(f"The locked form's terms are {', '.join(_LOCKED_TERMS)}. Name those.")
    return {name: _checked_group(groups.get(name, 0)) for name in names}
