"""Easing proline rings that their chi would close only under strain."""

import numpy as np

from rotamer_plugin.chemistry import ANGLE, CA, CB, PRO, N
from rotamer_plugin.energy.candidates import place
from rotamer_plugin.geometry import bond_angles
from rotamer_plugin.scene import Scene

_CG, _CD = CB + 1, CB + 2
# The three angles that closing the ring decides, at CG, CD and N, and their ideal sizes.
_CORNERS = [CB, _CG, _CD], [_CG, _CD, N], [_CD, N, CA]
_IDEAL = np.array([ANGLE[PRO, _CD], *np.radians([103.0, 112.0])])
_TOLERATED = np.radians(6)
_TURNS = np.radians(np.mgrid[-12:13:1.5, -24:25:1.5].reshape(2, -1).T)  # Of chi1 and chi2.


def _strain(xyz: np.ndarray) -> np.ndarray:
    """Return by how much each ring's worst angle is past what is tolerated."""
    angles = bond_angles(*(xyz[:, atoms] for atoms in _CORNERS))
    return (np.abs(angles - _IDEAL).max(1) - _TOLERATED).clip(0)


def ease_rings(scene: Scene, poses: np.ndarray, xyz: np.ndarray) -> None:
    """Give each strained ring the smallest turn that relieves it, in place."""
    built = np.flatnonzero((scene.types == PRO) & scene.free & np.isnan(scene.xyz[:, _CG, 0]))
    for i in built[_strain(xyz[built]) > 0]:
        turned = np.tile(poses[i], (len(_TURNS), 1))
        turned[:, :2] += _TURNS
        rings = place(scene, np.full(len(turned), i), turned[:, :4], turned[:, 4:])
        best = (40 * _strain(rings) ** 2 + (_TURNS**2).sum(1) / 4).argmin()
        poses[i], xyz[i] = turned[best], rings[best]
