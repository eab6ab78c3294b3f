"""Finding the force field and the platform that the settings name."""

from functools import lru_cache

import openmm
from openmm import app

from openmm_forces.relaxation.settings import FORCE_FIELDS, RelaxSettings
from rotamer_plugin.errors import RotamerError


@lru_cache(maxsize=4)
def load_force_field(name: str, solvent: str) -> app.ForceField:
    born = [f"implicit/{solvent}.xml"] if solvent in ("obc2", "gbn2") else []
    try:
        return app.ForceField(FORCE_FIELDS.get(name, name), *born)
    except Exception as error:  # OpenMM raises the bare class for a file that it cannot parse.
        raise RotamerError(
            f"{name}: is not a force field ({error}). "
            f"Choose {', '.join(FORCE_FIELDS)} or an OpenMM XML file."
        ) from error


def choose_platforms(name: str | None) -> list[openmm.Platform]:
    """Return the named platform, or else all of them with the fastest first."""
    found = [openmm.Platform.getPlatform(i) for i in range(openmm.Platform.getNumPlatforms())]
    chosen = [p for p in found if name is None or p.getName().lower() == name.lower()]
    if not chosen:
        names = ", ".join(platform.getName() for platform in found)
        raise RotamerError(f"There is no platform {name!r} here. Choose {names}.")
    return sorted(chosen, key=lambda platform: -platform.getSpeed())


def open_context(system: openmm.System, settings: RelaxSettings) -> openmm.Context:
    wanted = {"Threads": str(settings.threads), "Precision": "mixed"}
    for platform in choose_platforms(settings.platform):
        properties = {key: wanted[key] for key in platform.getPropertyNames() if key in wanted}
        try:
            return openmm.Context(system, openmm.VerletIntegrator(0.001), platform, properties)
        except openmm.OpenMMException as error:  # A GPU's plugin may be there without the GPU.
            reason = f"{platform.getName()}: {error}"
    raise RotamerError(f"OpenMM cannot start ({reason}). Choose another platform or force field.")
