"""A structure: the document that it came from, and its atoms as they are now."""

import gzip
import os
import sys
from dataclasses import dataclass, replace
from functools import cached_property

import gemmi
import numpy as np
from numpy.typing import ArrayLike, NDArray

from rotamer_plugin.chemistry import C, N
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.filenames import PathLike, check_format, format_named
from rotamer_plugin.files import atomic_output
from rotamer_plugin.scene import Scene
from rotamer_plugin.structure.atoms import Atoms, Header
from rotamer_plugin.structure.convert import Document, change_format, to_gemmi
from rotamer_plugin.structure.model import PROBLEMS, Model


@dataclass(frozen=True, eq=False)
class Structure:
    """Every edit returns a new structure. Writing one keeps all of the file that was not edited."""

    document: Document
    atoms: Atoms

    def __repr__(self) -> str:
        return f"<Structure {self.name}: {len(self.atoms)} atoms>"

    @property
    def name(self) -> str:
        return self.document.name

    @property
    def header(self) -> Header:
        return self.document.header

    @cached_property
    def models(self) -> list[Model]:
        starts = np.searchsorted(self.atoms.model, np.arange(self.atoms.model[-1] + 2)).tolist()
        return [
            Model(self.name, self.atoms[start:stop], self.header, start)
            for start, stop in zip(starts, starts[1:], strict=False)  # noqa: RUF007
        ]

    @property
    def scenes(self) -> list[Scene]:
        return [model.scene for model in self.models]

    def require_residues(self, verb: str) -> None:
        """Raise an error that says why, if no model has a standard amino acid with a backbone."""
        if any(len(scene) for scene in self.scenes):
            return
        model = self.models[0]
        problems = model.problem[model.problem > 0]
        why = "it has no amino acids. Give a protein"
        if len(problems):
            commonest = np.bincount(problems).argmax()
            atom = model.residues.first[(model.problem == commonest).argmax()]
            why = (
                f"{PROBLEMS[commonest]} ({(problems == commonest).sum()} residues, from "
                f"{model.atoms.residue_label(atom)}). Give standard residues with N, CA and C"
            )
            if (model.residues.atom_index[model.problem > 0][:, [N, C]] < 0).all():
                why = "atoms N and C are missing. Rebuild the backbone from the CA trace first"
        raise RotamerError(f"{self.name}: no residue could be {verb}: {why}.")

    def moved(self, xyz: NDArray[np.float64]) -> "Structure":
        """Return the structure with new (m, 3) coordinates for all its atoms."""
        if xyz.shape != self.atoms.xyz.shape:
            raise ValueError(f"xyz must have shape {self.atoms.xyz.shape}, not {xyz.shape}")
        return Structure(self.document, replace(self.atoms, xyz=xyz))

    def without(self, atoms: np.ndarray) -> "Structure":
        """Return the structure less some atoms, given by index or by mask."""
        return Structure(self.document, self.atoms[np.delete(np.arange(len(self.atoms)), atoms)])

    def with_atoms(
        self, after: ArrayLike, names: ArrayLike, elements: ArrayLike, xyz: ArrayLike
    ) -> "Structure":
        """Insert atoms, each behind the atom `after`, whose residue, conformer and B it takes."""
        after = np.asarray(after, np.int64)
        columns = np.asarray(names, str), np.asarray(elements, int), np.reshape(xyz, (-1, 3))
        return Structure(self.document, self.atoms.insert(after, after, *columns))

    def repeated(self, count: int) -> "Structure":
        """Return the structure with its models `count` times over."""
        document = self.document.repeat(self.atoms, count)
        xyz = np.tile(self.atoms.xyz, (count, 1))  # The text has rounded them.
        atoms = document.atoms[np.argsort(document.atoms.model, kind="stable")]
        return Structure(document, replace(atoms, xyz=xyz))

    def to_gemmi(self) -> gemmi.Structure:
        return to_gemmi(self.document, self.atoms)

    def to_bytes(self, format: str | None = None) -> bytes:
        """Return the text of the file, as "pdb" or "cif". The default is the input's format."""
        check_format(format)
        if format in (None, self.document.format):
            return self.document.render(self.atoms)
        return change_format(self.document, self.atoms)

    def write(self, path: PathLike, format: str | None = None) -> None:
        """Write the whole file or nothing. "-" is standard output.

        The extension chooses the format and gzip. Without a known one, the input's format stays.
        """
        text = self.to_bytes(format or format_named(path))
        if os.fspath(path) == "-":
            sys.stdout.buffer.write(text)
            sys.stdout.buffer.flush()
            return
        zipped = os.fspath(path).lower().endswith(".gz")
        with atomic_output(path) as stream:
            stream.write(gzip.compress(text, 3, mtime=0) if zipped else text)
