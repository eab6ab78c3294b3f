"""PyMOL commands to pack side chains, mutate, and browse a residue's ranked rotamers.

Install this file with Plugin > Plugin Manager, or load it with `run rotamer_pymol.py`. It calls the
`rotamer` command, from PATH or from ROTAMER_COMMAND, so PyMOL's own Python needs no package.
"""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from typing import Any

from pymol import CmdException, cmd

Residue = tuple[str, str]  # Chain, and number with insertion code.


def _rotamer(model: str, state: int, load_as: str, command: str, *options: str) -> Any:
    """Run a command on one state of an object, load the result, and return the printed JSON."""
    program = shutil.which(os.environ.get("ROTAMER_COMMAND", "rotamer"))
    if program is None:
        raise CmdException(
            "rotamer is not on PATH. Install it, or set ROTAMER_COMMAND to its path."
        )
    # PyMOL's launchers point these at its own Python.
    environment = {k: v for k, v in os.environ.items() if k not in ("PYTHONHOME", "PYTHONPATH")}
    with tempfile.TemporaryDirectory() as folder:
        cmd.save(os.path.join(folder, "in.cif"), f"%{model}", state)
        words = [os.path.abspath(program), command, "in.cif", "-o", "out.cif", *options]
        done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
        if done.returncode:
            raise CmdException(done.stderr.strip().replace("in.cif", model))
        loaded = cmd.get_unused_name("_rotamer")
        cmd.load(os.path.join(folder, "out.cif"), loaded, zoom=0)
    cmd.delete(load_as)
    cmd.set_name(loaded, load_as)
    cmd.enable(load_as)
    return json.loads(done.stdout)


def _residues(selection: str, single: bool = False) -> tuple[str, list[Residue]]:
    """Return the object of a selection, and its amino acids."""
    found: list[tuple[str, str, str]] = []
    atoms = f"(byres ({selection})) and name CA and elem C"
    cmd.iterate(atoms, "found.append((model, chain or segi, resi))", space={"found": found})
    models, residues = {row[0] for row in found}, list(dict.fromkeys(row[1:] for row in found))
    if len(models) != 1 or (single and len(residues) != 1):
        wanted = "one amino acid" if single else "amino acids of one object"
        raise CmdException(
            f"'{selection}' has {len(residues)} residues in {len(models)} objects. Select {wanted}."
        )
    return models.pop(), residues


def _new_name(name: str, model: str, ending: str) -> str:
    """Only a name that the user gives can replace an object."""
    return cmd.get_legal_name(name) if name else cmd.get_unused_name(f"{model}_{ending}", 0)


def _show_packed(model: str, name: str, report: dict[str, Any]) -> None:
    packed = {
        (row["chain"], f"{row['number']}{row['icode']}")
        for row in report["models"][0]["residues"]
        if row["status"] == "packed"
    }
    atoms: list[tuple[int, Residue]] = []
    cmd.iterate(f"%{name}", "atoms.append((index, (chain or segi, resi)))", space={"atoms": atoms})
    indices = [index for index, residue in atoms if residue in packed]
    cmd.select_list("packed", name, indices, mode="index")
    cmd.show("sticks", "%packed and (sidechain or name CA or resn PRO and name N)")
    cmd.deselect()
    if name != model:
        cmd.disable(model)
    counts = ", ".join(f"{key} {value}" for key, value in report["models"][0]["counts"].items())
    print(f" rotamer: {name}: {counts}")


def rotamer_pack(selection: str = "all", name: str = "", state: int = -1) -> str:
    """
    DESCRIPTION

        Pack the side chains of a selection, within its object, into a new object.

    USAGE

        rotamer_pack [ selection [, name [, state ]]]
    """
    model, residues = _residues(selection)
    whole = len(residues) == len(_residues(f"%{model}")[1])
    terms = [] if whole else [f"--select={chain}:{number}" for chain, number in residues]
    name = _new_name(name, model, "packed")
    _show_packed(model, name, _rotamer(model, int(state), name, "pack", "--json", *terms))
    return name


def rotamer_mutate(selection: str, residue: str, name: str = "", state: int = -1) -> str:
    """
    DESCRIPTION

        Mutate the selected residues and repack their neighbours, into a new object.

    USAGE

        rotamer_mutate selection, TRP [, name [, state ]]
    """
    model, residues = _residues(selection)
    terms = [f"--mutate={chain}:{number}:{residue}" for chain, number in residues]
    name = _new_name(name, model, "mutant")
    _show_packed(model, name, _rotamer(model, int(state), name, "pack", "--json", *terms))
    return name


def rotamer_browse(selection: str, name: str = "", top: int = 10, state: int = -1) -> str:
    """
    DESCRIPTION

        Load a residue's rotamers as the states of a new object, the likeliest first.
        Each state's title gives the rotamer and its probability.

    USAGE

        rotamer_browse selection [, name [, top [, state ]]]
    """
    model, [(chain, number)] = _residues(selection, single=True)
    name = _new_name(name, model, "rotamers")
    if name == model:
        raise CmdException(f"The rotamers would replace {model}. Choose another name.")
    options = f"--states={chain}:{number}", f"--top={top}", "--format=json"
    for row in _rotamer(model, int(state), name, "rank", *options):
        title = f"{row['rotamer']} {row['probability']:.1%}"
        cmd.set_title(name, row["model"], title)
        angles = " ".join(f"{value:7.1f}" for key, value in row.items() if key.startswith("chi"))
        print(f" {row['model']:3} {title:>12} {angles}")
    cmd.show_as("sticks", f"%{name}")
    return name


def __init_plugin__(app: Any = None) -> None:
    """The Plugin Manager looks for this. Loading the file has added the commands already."""


_commands: list[Callable[..., str]] = [rotamer_pack, rotamer_mutate, rotamer_browse]
for _command in _commands:
    cmd.extend(_command.__name__, _command)
    cmd.auto_arg[0][_command.__name__] = cmd.auto_arg[0]["zoom"]
