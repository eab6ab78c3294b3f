"""The 22 kinds of residue that a library describes, and their wells."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rotamer_plugin.chemistry import PRO, RESIDUE_TYPES, TYPE_INDEX, ResidueType
from rotamer_plugin.geometry import wrap
from rotamer_plugin.scene import Scene

CHI_NODES = 36  # A density of the non-rotameric chi is kept at this many angles.
# Cis and trans Pro, disulfide and free Cys, and the types that pool them.
_USUAL_AND_SPECIAL = {"PRO": ("TPR", "CPR"), "CYS": ("CYH", "CYD")}
SUBTYPES = {kind: name for name, kinds in _USUAL_AND_SPECIAL.items() for kind in kinds}


def kinds_of(name: str) -> tuple[str, ...]:
    """Return a residue type's kinds. The second, if any, is the one that `in_subtype` marks."""
    return _USUAL_AND_SPECIAL.get(name, (name,))


def in_subtype(scene: Scene) -> NDArray[np.bool_]:
    """Return (n,): whether each residue is a cis Pro (CPR) or a Cys in a disulfide (CYD)."""
    cis = np.abs(scene.torsions[:, 2]) < np.pi / 2
    return np.where(scene.types == PRO, cis, scene.disulfide >= 0)


@dataclass(frozen=True)
class Kind:
    """A residue type, or one of SUBTYPES. A rotamer is a well for each rotameric chi."""

    name: str
    residue: ResidueType

    @property
    def n_rotameric(self) -> int:
        """k: how many chi, from the first, have a mean and a width."""
        return self.residue.n_chi - self.residue.non_rotameric

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of wells of each rotameric chi. Pro's chi2 follows from its chi1."""
        return (2, 1) if self.residue.name == "PRO" else (3,) * self.n_rotameric

    @cached_property
    def wells(self) -> NDArray[np.int64]:
        """(R, k) Each rotamer's wells: 1 is g+, 2 trans, 3 g-. The last varies fastest."""
        return np.array(list(itertools.product(*map(range, self.shape)))) + 1

    @cached_property
    def centres(self) -> NDArray[np.float64]:
        """(R, k) Degrees. Means are taken on the circle about these."""
        if self.residue.name == "PRO":
            return np.array([[26.0, -35.0], [-25.0, 37.0]])
        return np.array([60.0, 180.0, -60.0])[self.wells - 1]

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The rotamers' customary names: p, t and m for g+, trans and g-."""
        if self.residue.name == "PRO":
            return ("endo", "exo")
        return tuple("".join("ptm"[well - 1] for well in row) for row in self.wells)

    @property
    def period(self) -> float:
        """Of the last chi."""
        return 180.0 if self.residue.half_turn else 360.0

    @cached_property
    def chi_nodes(self) -> NDArray[np.float64]:
        """(36,) The angles at which the density of the non-rotameric chi is kept."""
        first = -30.0 if self.name in ("PHE", "TYR") else -self.period / 2
        return first + np.arange(CHI_NODES) * self.period / CHI_NODES

    def rotamer_of(self, chi: ArrayLike) -> NDArray[np.int64]:
        """Return the row of `wells` for (..., k or more) chi, or -1 where one is NaN."""
        angles = np.asarray(chi, np.float64)[..., : self.n_rotameric]
        known = np.isfinite(angles).all(-1)
        angles = np.nan_to_num(angles, posinf=0, neginf=0)
        if self.residue.name == "PRO":
            rotamer = wrap(angles[..., 0], 360) < 0
        else:
            rotamer = (angles // 120 % 3) @ 3.0 ** np.arange(self.n_rotameric)[::-1]
        return np.where(known, rotamer, -1).astype(np.int64)


TYPES = tuple(sorted(residue.name for residue in RESIDUE_TYPES if residue.n_chi))
KINDS = {
    name: Kind(name, RESIDUE_TYPES[TYPE_INDEX[SUBTYPES.get(name, name)]])
    for name in sorted([*TYPES, *SUBTYPES])
}
