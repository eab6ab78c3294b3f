"""A Simulation reporter of rotamer states, populations and transitions."""

import os
from collections import Counter
from typing import IO, Any

import numpy as np
import openmm
from openmm import app, unit

from openmm_forces.residues import Selection, label, read_frame, select_side_chains, torsion_atoms
from rotamer_plugin.chemistry import RESIDUE_TYPES, TYPE_INDEX
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.filenames import PathLike
from rotamer_plugin.geometry import wrap
from rotamer_plugin.tables import format_rows, printable

_CENTRES = np.radians([60.0, 180.0, -60.0])
# A chi enters a well only this near its centre, so that rattling on a barrier counts no transition.
_CORE = np.radians(40.0)
_PROLINE_STRETCH = 2.0  # Puts the puckers, at about +-30 degrees, on the centres of p and m.


class RotamerReporter:
    """Write a CSV row every `interval` steps: step, time, transitions so far, and each state.

    A state has a letter for each rotameric chi: p (+60 degrees), t (180) or m (-60). The reporter
    needs no rotamer forces in the system. `file` is a path, an open text file or None.
    """

    def __init__(
        self,
        file: PathLike | IO[str] | None,
        interval: int,
        residues: Selection = None,
        append: bool = False,
    ) -> None:
        if interval < 1 or interval != int(interval):
            raise RotamerError(f"The interval is {interval}. Give a whole number of steps above 0.")
        self._file, self._interval, self._residues = file, int(interval), residues
        self._needs_header = not append
        if isinstance(file, str | os.PathLike):
            with open(file, "a" if append else "w") as stream:
                self._needs_header = stream.tell() == 0
        self._labels: list[str] = []
        self._states: list[str] = []
        self._visits: list[Counter[str]] = []
        self._hops: list[Counter[tuple[str, str]]] = []
        self._transition_count = 0
        self._wells: np.ndarray | None = None

    def describeNextReport(self, simulation: app.Simulation) -> dict[str, Any]:
        steps = self._interval - simulation.currentStep % self._interval
        return {"steps": steps, "periodic": False, "include": ["positions"]}

    def report(self, simulation: app.Simulation, state: openmm.State) -> None:
        system = simulation.system
        frame = read_frame(state, system, system.usesPeriodicBoundaryConditions())
        if self._wells is None:
            self._start(select_side_chains(simulation.topology, self._residues, frame)[0])
        chi = np.nan_to_num(frame.torsions(self._atoms))
        chi[self._is_proline] = np.clip(chi[self._is_proline] * _PROLINE_STRETCH, -1, 1)
        distance = np.abs(wrap(chi[..., None] - _CENTRES))
        nearest = distance.argmin(-1)
        in_core = distance.min(-1) < _CORE
        self._wells = nearest if self._wells is None else np.where(in_core, nearest, self._wells)

        rows = zip(self._wells.tolist(), self._chi_counts, strict=True)
        states = ["".join("ptm"[well] for well in wells[:count]) for wells, count in rows]
        for index, (old, new) in enumerate(zip(self._states or states, states, strict=True)):
            self._visits[index][new] += 1
            if new != old:
                self._hops[index][old, new] += 1
                self._transition_count += 1
        self._states = states
        time = round(state.getTime().value_in_unit(unit.picosecond), 6)
        row = {
            "step": simulation.currentStep,
            "time_ps": time,
            "transitions": self._transition_count,
        }
        self._write(row | dict(zip(self._labels, states, strict=True)))

    def populations(self) -> dict[str, dict[str, float]]:
        """Return each residue's share of the reports in each state, the commonest first."""
        return {
            name: {state: count / visits.total() for state, count in visits.most_common()}
            for name, visits in zip(self._labels, self._visits, strict=True)
        }

    def transitions(self) -> dict[str, dict[tuple[str, str], int]]:
        """Return how often each residue went from one state to another between two reports."""
        return {name: dict(hops) for name, hops in zip(self._labels, self._hops, strict=True)}

    def summary(self, style: str = "table") -> str:
        """Return a row for each residue and state, as "table", "csv" or "json"."""
        transitions = self.transitions()
        rows = [
            {
                "residue": name,
                "state": state,
                "population": round(share, 4),
                "exits": sum(n for (old, _), n in transitions[name].items() if old == state),
            }
            for name, shares in self.populations().items()
            for state, share in shares.items()
        ]
        return format_rows(rows, style)

    def _start(self, side_chains: list) -> None:
        names = [printable(label(side_chain.residue)) for side_chain in side_chains]
        uses = Counter(names)
        self._labels = [
            name if uses[name] == 1 else f"{name}#{side_chain.residue.index}"
            for name, side_chain in zip(names, side_chains, strict=True)
        ]
        self._atoms = torsion_atoms(side_chains)[:, 2:]
        self._is_proline = np.array([side_chain.name == "PRO" for side_chain in side_chains], bool)
        self._chi_counts = [
            len(side_chain.torsions) - 2 - RESIDUE_TYPES[TYPE_INDEX[side_chain.name]].non_rotameric
            for side_chain in side_chains
        ]
        self._visits = [Counter() for _ in side_chains]
        self._hops = [Counter() for _ in side_chains]

    def _write(self, row: dict[str, Any]) -> None:
        text = format_rows([row], "csv")
        text = text if self._needs_header else text.partition("\n")[2]
        self._needs_header = False
        if isinstance(self._file, str | os.PathLike):
            with open(self._file, "a", encoding="utf-8") as stream:
                stream.write(text)
        elif self._file is not None:
            self._file.write(text)
            self._file.flush()
