"""Choosing kappa by cross-validation, and stepping down from the best."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline

from rotamer_plugin.fitting.sample import Sample

KAPPAS = (0.0, 3.0, 8.0, 20.0, 50.0, 125.0, 300.0, 750.0, 1800.0)


def cross_validate(
    sample: Sample, losses: Callable[[Sample, Sample], np.ndarray], *shape: int
) -> np.ndarray:
    """Return the held-out loss per residue, as (len(KAPPAS), *shape).

    `losses(training, held_out)` gives one fold's total, in that shape.
    """
    total = np.zeros((len(KAPPAS), *shape))
    for training, held_out in sample.splits():
        total += losses(training, held_out)
    return total / len(sample)


@dataclass(frozen=True, eq=False)
class Curve:
    """The held-out loss at each of KAPPAS of one estimate, such as "chi1" of rotamer "p"."""

    estimate: str
    rotamer: str
    loss: np.ndarray

    @cached_property
    def fine(self) -> tuple[np.ndarray, np.ndarray]:
        known = np.log1p(KAPPAS)
        position = np.linspace(0, known[-1], 2000)
        return np.expm1(position), CubicSpline(known, self.loss, bc_type="natural")(position)

    def kappa(self, step_down: float) -> float:
        """Return the kappa below the best at which this percentage of the gain over 0 is lost."""
        kappas, loss = self.fine
        best = loss.argmin()
        target = loss[best] + step_down / 100 * (loss[0] - loss[best])
        return float(kappas[np.flatnonzero(loss[: best + 1] >= min(target, loss[0]))[-1]])

    def record(self, step_downs: tuple[float, ...]) -> dict[str, Any]:
        return {
            "estimate": self.estimate,
            "rotamer": self.rotamer,
            "loss": " ".join(f"{value:.6g}" for value in self.loss),
            "kappa": " ".join(f"{self.kappa(step):.1f}" for step in step_downs),
        }


def read_curves(record: Mapping[str, Any], kind: str) -> list[Curve]:
    """Return a kind's curves from a library's record. A text library has none."""
    return [
        Curve(row["estimate"], row["rotamer"], np.array(row["loss"].split(), float))
        for row in record.get("curves", {}).get(kind, [])
    ]
