"""One model as flat arrays: all that the energies know of a structure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Scene:
    """n standard L-amino acids, each with N, CA and C, and k other heavy atoms around them.

    Arrays are C-contiguous. Lengths are in angstroms and angles in radians.

    types : (n,) Index into RESIDUE_TYPES.
    xyz : (n, 14, 3) Atom14 order, NaN where absent. No atom that is given ever moves, so a residue
        to be packed afresh has only N, CA, C and O here.
    free : (n,) Whether the absent side-chain atoms are to be built. Side-chain atoms that a free
        residue has are joined to CA through others that it has.
    previous, following : (n,) The residue across each peptide bond, or -1.
    torsions : (n, 3) Phi, psi, and omega of the bond before the residue. NaN at a chain end. A cap
        or a modified neighbour gives an angle though it has no index.
    disulfide : (n,) The cysteine known to be bonded to this one, -1 if unknown, -2 if known free.
    start_chi : (n, 4) A template's angles, which packing prefers but may leave. NaN for none.
    obstacle_xyz : (k, 3) Ligands, metals, nucleic acids, caps, OXT and other residues. No waters.
    obstacle_element : (k,) Atomic number.
    water_xyz : (w, 3) Water oxygens, which count only in the last removal of clashes.
    """

    types: NDArray[np.int64]
    xyz: NDArray[np.float64]
    free: NDArray[np.bool_]
    previous: NDArray[np.int64]
    following: NDArray[np.int64]
    torsions: NDArray[np.float64]
    disulfide: NDArray[np.int64]
    start_chi: NDArray[np.float64]
    obstacle_xyz: NDArray[np.float64]
    obstacle_element: NDArray[np.int64]
    water_xyz: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.types)

    def crop(self, kept: NDArray[np.int64]) -> "Scene":
        """Return only these residues, with their phi and psi as they were, and all obstacles."""
        # The last two entries send the marks -2 and -1 to themselves.
        renumber = np.append(np.full(len(self), -1), [-2, -1])
        renumber[kept] = np.arange(len(kept))
        return replace(
            self,
            types=self.types[kept],
            xyz=self.xyz[kept],
            free=self.free[kept],
            previous=renumber[self.previous[kept]],
            following=renumber[self.following[kept]],
            torsions=self.torsions[kept],
            disulfide=renumber[self.disulfide[kept]],
            start_chi=self.start_chi[kept],
        )


def join_scenes(parts: Sequence[Scene]) -> Scene:
    """Return one scene with the residues and obstacles of all, where they are."""
    columns = {key: np.concatenate([vars(part)[key] for part in parts]) for key in vars(parts[0])}
    sizes = [len(part) for part in parts]
    starts = np.repeat(np.cumsum(sizes) - sizes, sizes)
    for link in ("previous", "following", "disulfide"):
        columns[link] += starts * (columns[link] >= 0)
    return Scene(**columns)
