"""The rotamer library as OpenMM forces.

OpenMM imports this package whenever it looks for a force field, so it loads nothing until asked.
"""

import os

from rotamer_plugin.lazy import lazy_exports

# A public name must differ from every module's name, which would shadow it once imported.
_EXPORTS = {
    "add_rotamer_forces": "add",
    "RotamerForces": "handle",
    "LockedForces": "locked",
    "RotamerReporter": "reporter",
    "export_force_field": "export",
    "calibrate": "calibration.run",
    "relax": "relaxation.run",
    "relax_files": "relaxation.decoys",
    "Relaxed": "relaxation.run",
    "RelaxSettings": "relaxation.settings",
    "Correction": "correction",
}
__all__ = list(_EXPORTS)
__getattr__ = lazy_exports(__name__, _EXPORTS)


def force_field_directory() -> str:
    """Return the folder of rotamers.xml, for OpenMM's `openmm.forcefielddir` entry point."""
    return os.path.join(os.path.dirname(__file__), "data")
