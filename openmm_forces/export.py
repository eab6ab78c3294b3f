"""A force-field file that adds the rotamer forces with only OpenMM and numpy installed."""

import base64
import inspect
import textwrap
import zlib

from openmm import unit

from openmm_forces import side_chains, tables
from openmm_forces.add import free_source
from openmm_forces.correction import ENDS, CorrectionSource, numbered
from openmm_forces.residues import CHI_PATHS, VARIANTS
from rotamer_plugin import __version__
from rotamer_plugin.chemistry import STANDARD_NAME
from rotamer_plugin.filenames import PathLike
from rotamer_plugin.files import atomic_output, protect
from rotamer_plugin.library.load import LibrarySource

_FILE = """<ForceField>
 <!-- Rotamer forces at {kelvin:.6g} K, from rotamer {version}. List it beside a force field. -->
 <Script><![CDATA[
def add_rotamer_forces(system, topology, args):
{body}

add_rotamer_forces(sys, topology, args)
 ]]></Script>
</ForceField>
"""

_MAIN = '''
import base64
import zlib

paths, aliases, kt = {paths}, {aliases}, {kt}
shapes = {shapes}
maps_of = {maps_of}
data = np.frombuffer(zlib.decompress(base64.b64decode("""
{data}
""")), "<f4")
parts = np.split(data, np.cumsum([np.prod(shape) for _, shape in shapes]))
maps = [Map(angles, part.reshape(shape)) for (angles, shape), part in zip(shapes, parts)]

refuse_twice(system, ValueError)
found, skipped = find_side_chains(topology, paths, aliases)
residues = []
for residue, _, variant, torsions in found:
    used = maps_of[variant, bool(torsions[0]), bool(torsions[1])]
    residues.append((torsions, [maps[number] for number in used]))
    if not used:
        skipped.append((residue, "no correction for " + variant))
options = dict(scale=1.0, force_group=0) | create_system_options(args)
for force in map_forces(residues, Settings(kt, periodic=bonds_are_periodic(system), **options)):
    system.addForce(force)
warn_of_skipped(skipped)
'''


def export_force_field(
    path: PathLike,
    library: LibrarySource = None,
    smoothing: float | None = None,
    correction: CorrectionSource | None = None,
    temperature: float | unit.Quantity | None = None,
) -> None:
    """Write the free form, or a correction, for `ForceField(..., path)`.

    The options are those of `add_rotamer_forces`.
    """
    protect([library, correction], path)
    maps_of, kt = free_source(library, smoothing, correction, temperature)
    keys = [(variant, *ends) for variant in VARIANTS for ends in ENDS]
    distinct, numbers = numbered({key: maps_of(*key) for key in keys})
    data = zlib.compress(b"".join(one.coefficients.astype("<f4").tobytes() for one in distinct))
    main = _MAIN.format(
        paths=CHI_PATHS,
        aliases=STANDARD_NAME,
        kt=kt,
        shapes=[(one.angles, one.coefficients.shape) for one in distinct],
        maps_of=numbers,
        data=base64.encodebytes(data).decode().strip(),
    )
    source = "\n".join([inspect.getsource(side_chains), inspect.getsource(tables), main])
    body = textwrap.indent(source, "    ")
    with atomic_output(path) as stream:
        text = _FILE.format(kelvin=kt / tables.GAS_CONSTANT, version=__version__, body=body)
        stream.write(text.encode())
