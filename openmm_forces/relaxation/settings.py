"""The choices of `relax`. The command line reads them before anything heavy is imported."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rotamer_plugin.errors import RotamerError
from rotamer_plugin.packing.settings import PackSettings

if TYPE_CHECKING:
    from rotamer_plugin.library.load import LibrarySource

PROTOCOLS = ("minimize", "fast", "classic")
FORCE_FIELDS = {
    "amber14": "amber14/protein.ff14SB.xml",
    "amber19": "amber19/protein.ff19SB.xml",
    "amber99sb": "amber99sb.xml",
    "charmm36": "charmm36.xml",
}
SOLVENTS = ("screened", "vacuum", "obc2", "gbn2")
RESTRAINTS = ("heavy", "backbone", "ca", "none")
ROTAMER_FORCES = ("held", "free", "locked", "none")


@dataclass(frozen=True)
class RelaxSettings:
    """protocol : One of PROTOCOLS.
    force_field : One of FORCE_FIELDS, or an OpenMM XML file with fixed charges.
    solvent : "screened" fades the charges out with distance. "obc2" and "gbn2" are Born models.
    restraints : The atoms tied to where they start. By default all heavy ones, when minimising.
    stiffness : Of those restraints, in kcal/mol/A^2.
    rotamer_forces : "held" is a well about each starting chi, and the default when minimising.
        The other protocols take "free". It and "locked" are the forms of `add_rotamer_forces`.
    library, smoothing : Of the rotamer forces, and of repacking with the scwrl3 energy.
    energy : Of repacking, as in `pack`.
    hydrogens : Whether to write the hydrogens that the input lacks.
    platform : An OpenMM platform's name. By default the fastest that works.
    threads : Of the CPU platform. With more than one, the last digits differ from run to run.
    seed : Of the decoys.
    potential : Called with the System and its Topology, to add forces of the caller's own.
    fix : Residues that do not move, selected as in `pack`.
    frame, symmetry : As in `pack`. The crystal's neighbours stay where the input has them.
    """

    protocol: str = "minimize"
    force_field: str = "amber14"
    solvent: str = "screened"
    restraints: str | None = None
    stiffness: float = 20.0
    rotamer_forces: str | None = None
    library: "LibrarySource" = None
    smoothing: float | None = None
    energy: str | None = None
    hydrogens: bool = False
    platform: str | None = None
    threads: int = 1
    seed: int = 0
    potential: Callable[[Any, Any], None] | None = None
    fix: str | Sequence[str] | None = None
    frame: Any = None
    symmetry: bool = False

    def __post_init__(self) -> None:
        minimising = self.protocol == "minimize"
        if self.restraints is None:
            object.__setattr__(self, "restraints", "heavy" if minimising else "none")
        if self.rotamer_forces is None:
            object.__setattr__(self, "rotamer_forces", "held" if minimising else "free")
        for name, choices in (
            ("protocol", PROTOCOLS),
            ("solvent", SOLVENTS),
            ("restraints", RESTRAINTS),
            ("rotamer_forces", ROTAMER_FORCES),
        ):
            if (value := getattr(self, name)) not in choices:
                raise RotamerError(f"{name} {value!r} is unknown. Choose {', '.join(choices)}.")
        if not (math.isfinite(self.stiffness) and self.stiffness > 0):
            raise RotamerError(
                f"The stiffness is {self.stiffness}. Give over 0, or else --restraints none."
            )
        PackSettings(energy=self.energy, seed=self.seed, threads=self.threads)

    @property
    def cutoff(self) -> float:
        """Of the nonbonded terms, in nm. Side chains that roam need the stronger screening."""
        if self.solvent != "screened":
            return 2.0
        return 1.2 if self.protocol == "minimize" else 0.8

    def packing(self, seed: int = 0) -> PackSettings:
        """The learned energy has a library of its own, so only scwrl3 is given the chosen one."""
        if self.energy == "scwrl3":
            return PackSettings("scwrl3", library=self.library, smoothing=self.smoothing, seed=seed)
        return PackSettings(self.energy, seed=seed, threads=self.threads)
