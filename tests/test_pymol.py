"""The PyMOL plugin in real headless PyMOL, and the states that it browses."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from plain_files import UBIQUITIN

from rotamer_plugin import RotamerError, pack, rank, rotamer_states
from rotamer_plugin.geometry import measure_chi, wrap

PLUGIN = Path(__file__).parent.parent / "plugins" / "rotamer_pymol.py"
SESSION = """
run {plugin}
load {structure}, ubq
rotamer_pack resi 40-45
rotamer_mutate ubq and resi 43, TRP, mutant
rotamer_browse ubq and resi 48, top=3
python
import json
def places(selection):
    return {{a.resi + a.name: a.coord for a in cmd.get_model(selection + " and polymer").atom}}
chi1 = ["ubq_rotamers and name " + name for name in ("N", "CA", "CB", "CG")]
try:
    rotamer_browse("ubq and resi 47")
except pymol.CmdException as error:
    message = str(error)
found = {{
    "objects": cmd.get_names(),
    **{{name: places(name) for name in ("ubq", "ubq_packed", "mutant")}},
    "titles": [cmd.get_title("ubq_rotamers", state) for state in (1, 2, 3)],
    "chi1": [cmd.get_dihedral(*chi1, state) for state in (1, 2, 3)],
    "error": message,
}}
with open("found.json", "w") as stream:
    json.dump(found, stream)
python end
"""


def test_states_have_the_ranked_angles():
    for label in ("A:48", "A:19"):
        ranked, states = rank(UBIQUITIN)[label], rotamer_states(UBIQUITIN, label)
        chi = np.concatenate([measure_chi(s.types, s.xyz) for s in states.structure.scenes])
        assert np.abs(wrap(chi[:, :2] - np.radians(ranked.chi[:, :2]))).max() < 1e-3
        assert [row["probability"] for row in states.rows] == ranked.probability.round(4).tolist()
    with pytest.raises(RotamerError, match="single"):
        rotamer_states(UBIQUITIN, "A:1-2")


def test_the_commands_in_pymol(tmp_path):
    if (pymol := shutil.which("pymol")) is None:
        pytest.skip("needs PyMOL on PATH, as from `apt-get install pymol`")
    (tmp_path / "session.pml").write_text(SESSION.format(plugin=PLUGIN, structure=UBIQUITIN))
    # Debian's launcher runs the first python3 on PATH, which has to be PyMOL's own.
    path = os.pathsep.join([os.path.dirname(pymol), os.defpath])
    command = str(Path(sys.executable).with_name("rotamer"))
    environment = os.environ | {"PATH": path, "ROTAMER_COMMAND": command}
    done = subprocess.run(
        [pymol, "-ckq", "session.pml"], cwd=tmp_path, env=environment, capture_output=True
    )
    assert (tmp_path / "found.json").exists(), done.stdout + done.stderr
    found = json.loads((tmp_path / "found.json").read_text())
    assert found["objects"] == ["ubq", "ubq_packed", "mutant", "ubq_rotamers"]
    for name, options in (("ubq_packed", {"select": "40-45"}), ("mutant", {"mutate": "A:43:TRP"})):
        atoms = pack(UBIQUITIN, **options).structure.atoms
        atoms = atoms[~atoms.hetero]
        loaded = [
            found[name][f"{n}{atom}"] for n, atom in zip(atoms.number, atoms.name, strict=True)
        ]
        assert len(found[name]) == len(atoms) and np.abs(loaded - atoms.xyz).max() < 0.05
    ranked = rank(UBIQUITIN)["A:48"]
    assert found["chi1"] == pytest.approx(ranked.chi[:3, 0], abs=0.5)
    shares = [float(title.split()[1][:-1]) for title in found["titles"]]
    assert shares == pytest.approx(100 * ranked.probability[:3], abs=0.2)
    assert "Ala and Gly" in found["error"]
