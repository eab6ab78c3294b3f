"""One packed model: the residues packed, held and skipped, and the clashes that remain."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.chemistry import CYS, SG, STRETCHED_DISULFIDE
from rotamer_plugin.neighbours import neighbours
from rotamer_plugin.packing.plan import Action, Plan
from rotamer_plugin.packing.solve import Solution
from rotamer_plugin.structure.atoms import Atoms, concatenate
from rotamer_plugin.structure.clashes import Clashes, find_clashes
from rotamer_plugin.structure.model import PROBLEMS
from rotamer_plugin.structure.names import ATOM_NAMES, WATER, residue_kinds

REASONS = {
    Action.PACKED: "",
    Action.MAJOR_CONFORMER: "major conformer only",
    Action.MUTATED: "mutated",
    Action.COMPLETED: "completed",
    Action.FROM_TEMPLATE: "chi from the template",
    Action.BONDED: "bonded",
    Action.DISULFIDE: "disulfide",
    Action.SHARED_CONFORMERS: "its conformers share the side chain",
    Action.NOT_SELECTED: "not selected",
    Action.OUTSIDE_SHELL: "away from the mutations",
    Action.FIXED: "fixed",
    Action.KEPT_BY_SEQUENCE: "lower case in the sequence",
    Action.ALREADY_COMPLETE: "already complete",
}
Row = dict[str, Any]


class ModelReport:
    """The report on one model of the output. Lists are made only when asked for."""

    def __init__(self, plan: Plan, solution: Solution, drop_clashing_waters: bool) -> None:
        self.plan, self.solution, self.model = plan, solution, plan.edited.model
        model, n = self.model, len(plan.scene)
        rows = np.concatenate([model.obstacle_atoms, model.water_atoms])
        xyz, element = model.xyz[rows], model.atoms.element[rows]
        if plan.frame is not None:
            xyz = np.concatenate([xyz, plan.frame.xyz])
            element = np.concatenate([element, plan.frame.element])
        self._other_rows = rows
        found = find_clashes(plan.scene.types, solution.xyz, xyz, element)
        # The residue of the model at the far end of each clash, or -1 for the frame.
        owners = [np.repeat(model.scene_residues, 14), model.residues.of_atom[rows]]
        far = np.concatenate([*owners, np.full(len(xyz) - len(rows), -1)])[found.second]
        near = found.first // 14
        # Atoms two bonds apart across a link are close by nature.
        tied_to = np.full(len(model.residues) + 1, -2)
        tied = model.ties >= 0
        tied_to[model.scene_residues[tied]] = model.residues.of_atom[model.ties[tied]]
        own = model.scene_residues[near]
        real = (tied_to[own] != far) & (tied_to[far] != own)

        self.dropped_waters = np.zeros(0, np.int64)
        if drop_clashing_waters:
            in_water = (far >= 0) & (model.residues.kind[far] == WATER) & (found.second >= 14 * n)
            self.dropped_waters = np.unique(far[in_water & (plan.action[near] < Action.BONDED)])
            real &= ~np.isin(far, self.dropped_waters)
        self._clashes = Clashes(*(column[real] for column in found))

    @property
    def dropped_atoms(self) -> NDArray[np.bool_] | None:
        if not len(self.dropped_waters):
            return None
        return np.isin(self.model.residues.of_atom, self.dropped_waters)

    @property
    def counts(self) -> dict[str, int]:
        packed = int(np.count_nonzero(self.plan.action < Action.BONDED))
        return {
            "packed": packed,
            "held": len(self.plan.action) - packed,
            "skipped": int(np.count_nonzero(self.model.problem)),
            "clashes": len(self._clashes.first),
        }

    def label(self, residue: int | np.integer) -> str:
        return self.model.atoms.residue_label(self.model.residues.first[residue])

    def detail(self, index: int) -> str:
        """Say what is particular to one residue of the scene."""
        model, action = self.model, self.plan.action[index]
        residue = model.scene_residues[index]
        if action == Action.MUTATED:
            return f"from {self.plan.edited.old_name[residue]}"
        if action == Action.MAJOR_CONFORMER:
            return f"conformer {model.residues.altloc[residue]}"
        if action == Action.BONDED:
            tie = model.ties[index]
            return f"to {model.atoms.name[tie]} of {model.atoms.residue_label(tie)}"
        return "freed from a disulfide" if self.plan.edited.freed[residue] else ""

    def residues(self) -> list[Row]:
        """One row for each amino acid. Chi is in degrees, and energy in kT."""
        model, solution = self.model, self.solution
        amino_acids = np.flatnonzero((model.scene_index >= 0) | (model.problem > 0))
        labels = model.atoms[model.residues.first[amino_acids]]
        chi = np.degrees(solution.chi).round(1).tolist()
        rows = []
        for k, residue in enumerate(amino_acids.tolist()):
            row: Row = {
                "chain": str(labels.chain[k] or labels.segment[k]),
                "number": int(labels.number[k]),
                "icode": str(labels.icode[k]),
                "name": str(labels.residue_name[k]),
                "status": "skipped",
                "reason": PROBLEMS[model.problem[residue]],
                "chi": [],
                "confidence": None,
                "energy": None,
            }
            if (index := model.scene_index[residue]) >= 0:
                action = self.plan.action[index]
                row["status"] = "packed" if action < Action.BONDED else "held"
                row["reason"] = f"{REASONS[action]} {self.detail(index)}".strip()
                row["chi"] = [angle for angle in chi[index] if angle == angle]
                if self.plan.scene.free[index]:
                    row["confidence"] = round(float(solution.confidence[index]), 3)
                    row["energy"] = round(float(solution.energy[index]), 2)
            rows.append(row)
        return rows

    def clashes(self, limit: int | None = None) -> list[Row]:
        """The overlaps of side-chain atoms, closest first. Distances are in angstroms."""
        model, size = self.model, 14 * len(self.plan.scene)
        if not len(self._clashes.first):
            return []
        frame: list[Atoms] = [] if self.plan.frame is None else [self.plan.frame]
        others = concatenate([model.atoms[self._other_rows], *frame])

        def describe(atom: int) -> str:
            if atom >= size:
                return f"{others.residue_label(atom - size)} {others.name[atom - size]}"
            name = ATOM_NAMES[self.plan.scene.types[atom // 14], atom % 14]
            return f"{model.labels.residue_label(atom // 14)} {name}"

        def partner(atom: int) -> str:
            if atom < size:
                return "protein"
            kind = residue_kinds(others.residue_name[atom - size :][:1])[0]
            return "water" if kind == WATER else "protein" if kind >= 0 else "ligand"

        order = np.argsort(self._clashes.distance, kind="stable")[:limit]
        return [
            {"atom": describe(a), "other": describe(b), "with": partner(b), "distance": round(d, 2)}
            for a, b, d in zip(*(column[order].tolist() for column in self._clashes), strict=True)
        ]

    def disulfides(self) -> list[list[str]]:
        """The pairs of cysteines that are bonded in the output."""
        cysteines = np.flatnonzero(self.plan.scene.types == CYS)
        if len(cysteines) < 2:
            return []
        sulfurs = self.solution.xyz[cysteines, SG]
        cysteines, sulfurs = (a[~np.isnan(sulfurs[:, 0])] for a in (cysteines, sulfurs))
        near = neighbours(sulfurs, sulfurs, STRETCHED_DISULFIDE)
        pairs = sorted(zip(cysteines[near.query], cysteines[near.index], strict=True))
        return [[*map(self.model.labels.residue_label, (i, j))] for i, j in pairs if i < j]

    def breaks(self) -> list[list[str]]:
        """The neighbours in a chain that no peptide bond joins."""
        model = self.model
        rows = np.flatnonzero(model.is_amino_acid)
        open_ends = np.isnan(np.append(model.scene.torsions, [[0, 0, 0]], axis=0))
        index = model.scene_index[rows]
        gaps = np.flatnonzero(open_ends[index[:-1], 1] | open_ends[index[1:], 0])
        before, after = (model.atoms[model.residues.first[rows[k]]] for k in (gaps, gaps + 1))
        gaps = gaps[(before.chain == after.chain) & (before.segment == after.segment)]
        return [[self.label(rows[k]), self.label(rows[k + 1])] for k in gaps]

    def to_dict(self) -> Row:
        return {
            "counts": self.counts,
            "converged": bool(self.solution.converged),
            "proved": None if self.solution.proved is None else bool(self.solution.proved),
            "residues": self.residues(),
            "clashes": self.clashes(),
            "disulfides": self.disulfides(),
            "breaks": self.breaks(),
            "dropped_waters": [*map(self.label, self.dropped_waters)],
        }
