"""The network, written once for numpy and torch.

The backbone gives each residue a state, and that a first ranking of the library's rotamers.
Round 0 builds the likely ones and weighs their contacts. In each later round the survivors look at
the atoms around them, turn their chi, and are weighed again. Gradients do not pass through
coordinates: every round's chi are fitted directly.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rotamer_plugin.building import build_side_chains
from rotamer_plugin.chemistry import CB, GLY, TYPE_INDEX, C
from rotamer_plugin.energy.candidates import Prior, place, read_angles, select_best
from rotamer_plugin.learned import clouds
from rotamer_plugin.learned.backend import Backend, Tensor
from rotamer_plugin.learned.clouds import KIND_OF, NODE_OF, SOURCE_OF, Cloud
from rotamer_plugin.learned.contacts import CONTACT_CUTOFF, list_contacts, look_up, look_up_adjoint
from rotamer_plugin.learned.convolution import CHANNELS, convolve, convolve_adjoint
from rotamer_plugin.learned.features import describe_backbone, describe_candidates
from rotamer_plugin.learned.kinds import AMIDE_H, PROBE_COUNT
from rotamer_plugin.learned.layers import (
    gate,
    gate_adjoint,
    normalise,
    normalise_adjoint,
    pool,
    pool_adjoint,
)
from rotamer_plugin.learned.sweeps import sweep, sweep_adjoint
from rotamer_plugin.library.table import RotamerTable
from rotamer_plugin.neighbours import Grid
from rotamer_plugin.ragged import offsets_of, owners
from rotamer_plugin.scene import Scene

BIN_DEGREES = 60  # Candidates turn to their best chi, so wide bins lose nothing.
# A candidate enters a round if it has this share of the best one's belief, up to so many.
KEEP = ((0.005, 32), (0.02, 10), (0.05, 5), (0.07, 4))
SWEEPS = 3
ATOM_CUTOFF, RESIDUE_CUTOFF = 7.0, 13.0
VISIBLE = 0.05  # The belief below which probes do not see a candidate.
HEAD = 12  # An energy, four turns, four log widths and three bends.
TURN, WIDTH, BEND, MAX_BEND = 0.2, 0.2, 0.04, 0.1  # Radians: the units of those, and a limit.
NARROWEST = 0.035  # Radians added to every width.


@dataclass(frozen=True, eq=False)
class Round:
    """m candidates of the nodes, which are the residues with a choice. Angles are in radians.

    offsets : (nodes + 1,)
    entry : (m,) The entry of the Prior that each candidate began as.
    chi, sigma : (m, 4) Centre and scale of the distribution of each chi.
    bend : (m, 3) As in `build_side_chains`, before MAX_BEND limits it.
    xyz : (m, 14, 3)
    self_energy, edges, pair_energy : As in EnergyGraph, with the blocks end to end.
    """

    offsets: np.ndarray
    entry: np.ndarray
    chi: Tensor
    sigma: Tensor
    bend: Tensor
    xyz: np.ndarray
    self_energy: Tensor
    edges: np.ndarray
    pair_energy: Tensor
    log_belief: Tensor = None


class Network:
    """One pass over one scene, which must have a residue with a choice."""

    def __init__(
        self,
        ops: Backend,
        weights: Mapping[str, Tensor],
        table: RotamerTable,
        scene: Scene,
        prior: Prior,
    ) -> None:
        self.ops, self.weights, self.table = ops, weights, table
        self.scene, self.prior = scene, prior
        packed = prior.row[prior.offsets[:-1]] >= 0
        self.residues = np.flatnonzero(packed)  # (nodes,)
        self.entry_residue = owners(prior.offsets)
        index = np.arange(len(scene))
        self.around = np.stack([index, scene.previous, scene.following], axis=1)

        # Every residue has a CB to look from. Gly's is not one of the atoms.
        types = np.where(scene.types == GLY, TYPE_INDEX["ALA"], scene.types)
        chi = np.where(packed[:, None], np.nan, prior.known_chi)
        frames = build_side_chains(types, scene.xyz, chi)
        self.fixed_xyz = np.where(scene.free[:, None, None], frames, scene.xyz)
        self.fixed_xyz[packed, CB + 1 :] = self.fixed_xyz[scene.types == GLY, CB] = np.nan
        self.static = clouds.static_cloud(scene, self.fixed_xyz)
        # The directions of N and O tell probes all that H and C would.
        kind = self.static.labels[:, KIND_OF]
        self.visible = self.static.take(np.flatnonzero((kind != AMIDE_H) & (kind != C)))
        self.state = self._read_backbone(packed, frames)

        scores = (self.state @ weights["rotamer scores"]).reshape(-1)
        scores = ops.take(scores, self.entry_residue * len(table.wells) + prior.row.clip(0))
        self.score = scores + ops.tensor(prior.log_p + prior.log_evidence)  # One per entry.

    def run(self) -> list[Round]:
        """Return the rounds. The last has no beliefs: inference is the caller's choice."""
        ops, weights = self.ops, self.weights
        offsets, entry = select_best(self.prior.offsets, ops.array(self.score), *KEEP[0])
        entry = entry[self.prior.row[entry] >= 0]
        offsets = offsets_of(np.diff(offsets)[self.residues])
        residue, row = self.entry_residue[entry], self.prior.row[entry]
        heads = (self.state @ weights["0 head"]).reshape(-1, HEAD)  # One for each well of chi1.
        head = ops.take(heads, 3 * residue + self.table.wells[row, 0] - 1)
        mean = read_angles(self.prior, self.table.mean, residue, row)
        rounds = [self._weigh("0", offsets, entry, mean, head)]
        hidden = None
        for number, keep in enumerate(KEEP[1:], 1):
            last = rounds[-1] = self.with_beliefs(rounds[-1])
            offsets, kept = select_best(last.offsets, ops.array(last.log_belief), *keep)
            entry, mean, chi = last.entry[kept], mean[kept], ops.array(last.chi)[kept]
            residue, log_belief = self.entry_residue[entry], ops.take(last.log_belief, kept)
            if hidden is None:
                rotamer = ops.take(weights["rotamers"], self.prior.row[entry])
                hidden = ops.take(self.state, residue) + rotamer
            else:
                hidden = ops.take(hidden, kept)
            known = np.isfinite(self.prior.known_chi[residue])
            features = describe_candidates(chi, mean, known, ops.array(log_belief))
            xyz = last.xyz.take(kept, 0)
            hidden = self._look(str(number), offsets, xyz, features, log_belief, hidden)
            head = hidden @ weights[f"{number} head"]
            rounds.append(self._weigh(str(number), offsets, entry, chi, head))
        return rounds

    def with_beliefs(self, field: Round) -> Round:
        size = int(np.diff(field.offsets)[field.edges].sum())
        room = (
            np.empty(len(field.pair_energy), np.float32),
            np.empty((SWEEPS + 1, size)),
            np.empty((SWEEPS + 1, len(field.entry))),
        )
        energies, plan = (field.self_energy, field.pair_energy), (field.offsets, field.edges, *room)
        return replace(field, log_belief=self.ops.apply(sweep, sweep_adjoint, energies, plan)[0])

    def _in_chunks(self, count: int, work: Callable[[int, int], Any]) -> list[Any]:
        """Call `work` on even ranges, which do not depend on the number of threads."""
        chunks = -(-count // self.ops.chunk)
        ends = [count * k // chunks for k in range(chunks + 1)]
        return list(self.ops.map(work, ends[:-1], ends[1:]))

    def _normalise(self, hidden: Tensor) -> Tensor:
        return self.ops.apply(normalise, normalise_adjoint, [hidden], [])[0]

    def _block(self, name: str, hidden: Tensor) -> Tensor:
        """A residual, gated layer."""
        ops, weights = self.ops, self.weights
        plain = self._normalise(hidden)
        sides = [plain @ weights[f"{name} {side}"] for side in ("gate", "up")]
        (gated,) = ops.apply(gate, gate_adjoint, sides, [])
        return hidden + ops.dropout(gated) @ weights[f"{name} down"]

    def _see(
        self,
        name: str,
        vectors: Tensor,
        sources: tuple[Grid, Cloud],
        probes: np.ndarray,
        residues: np.ndarray,
        node: np.ndarray | None = None,
    ) -> Sequence[Tensor]:
        """Convolve for the probes of `residues`, which do not see their own `node`."""
        grid, cloud = sources
        skip = None if node is None else np.repeat(node, len(probes) // len(node))[:, None] + (0, 1)
        near = grid.search(probes[:, :3], skip)
        plan = (probes, self.around.take(residues, 0), *near, *cloud, grid.cutoff)
        inputs = (self.weights[f"{name} filters"], vectors)
        return self.ops.apply(convolve, convolve_adjoint, inputs, plan)

    def _static_vectors(self, name: str, state: Tensor) -> Tensor:
        """Return what each residue's fixed atoms say, and last what obstacles do."""
        silent = self.ops.tensor(np.zeros((1, CHANNELS), np.float32))
        return self.ops.join([state @ self.weights[f"{name} static"], silent]) + 1

    def _read_backbone(self, packed: np.ndarray, frames: np.ndarray) -> Tensor:
        """Return each residue's state, from its torsions, nearby atoms and nearby residues."""
        ops, weights, scene = self.ops, self.weights, self.scene
        state = ops.tensor(describe_backbone(scene, packed)) @ weights["backbone"]
        letters = np.append(scene.types, 20)[self.around] + (0, 21, 42)
        for column in letters.T:
            state = state + ops.take(weights["sequence"], column)
        state = self._normalise(state)
        probes = clouds.backbone_probes(frames).reshape(len(scene), 3, -1)
        near = self.visible.gridded(ATOM_CUTOFF)
        far = clouds.residue_cloud(scene.types, frames).gridded(RESIDUE_CUTOFF)
        state = self._update_state("near", state, near, probes)
        for name in ("far", "farther"):
            state = self._update_state(name, state, far, np.ascontiguousarray(probes[:, 2:]))
        return state

    def _update_state(
        self, name: str, state: Tensor, sources: tuple[Grid, Cloud], probes: np.ndarray
    ) -> Tensor:
        vectors = self._static_vectors(name, state)

        def work(start: int, stop: int) -> Tensor:
            own = probes[start:stop].reshape(-1, 12)
            view, _ = self._see(name, vectors, sources, own, np.arange(start, stop))
            seen = self.ops.dropout(view.reshape(stop - start, -1)) @ self.weights[f"{name} view"]
            return self._normalise(self._block(name, state[start:stop] + seen))

        return self.ops.join(self._in_chunks(len(probes), work))

    def _look(
        self,
        name: str,
        offsets: np.ndarray,
        xyz: np.ndarray,
        features: np.ndarray,
        log_belief: Tensor,
        hidden: Tensor,
    ) -> Tensor:
        """Update each candidate from the fixed atoms, and the likely candidates, around it."""
        ops, weights = self.ops, self.weights
        node = owners(offsets)
        residue = self.residues[node]
        types = self.scene.types[residue]
        belief = ops.exp(log_belief).reshape(-1, 1)
        likely = np.flatnonzero(ops.array(belief) > VISIBLE)
        cloud = clouds.candidate_cloud(types[likely], xyz.take(likely, 0), node[likely])
        cloud.labels[:, SOURCE_OF] += len(self.scene) + 1
        sources = self.visible.joined(cloud).gridded(ATOM_CUTOFF)
        spoken = ops.take((hidden @ weights[f"{name} speech"] + 1) * (belief - VISIBLE), likely)
        vectors = ops.join([self._static_vectors(name, self.state), spoken])

        def work(start: int, stop: int) -> Tensor:
            rows = slice(offsets[start], offsets[stop])
            order = np.argsort(types[rows], kind="stable")
            by_type = order + rows.start
            probes = clouds.candidate_probes(types, xyz, by_type)
            view, torque = self._see(
                name, vectors, sources, probes, residue[by_type], node[by_type]
            )
            view = ops.matmul_by_type(
                view.reshape(len(order), PROBE_COUNT, -1),
                weights[f"{name} probes"],
                np.bincount(types[rows], minlength=20),
            )
            view = view.reshape(len(order), -1) + ops.take(weights[f"{name} bias"], types[by_type])
            seen = ops.dropout(ops.relu(view)) @ weights[f"{name} view"]
            seen = seen + ops.dropout(torque) @ weights[f"{name} torque"]
            own = hidden[rows] + ops.take(seen, np.argsort(order))
            own = own + ops.tensor(features[rows]) @ weights[f"{name} features"]
            own = self._block(f"{name}a", own)
            runs = offsets[start : stop + 1] - rows.start
            (rivals,) = ops.apply(pool, pool_adjoint, [own, belief[rows]], [runs])
            own = own + ops.take(rivals @ weights[f"{name} rivals"], node[rows] - start)
            return self._normalise(self._block(f"{name}b", own))

        return ops.join(self._in_chunks(len(self.residues), work))

    def _weigh(
        self, name: str, offsets: np.ndarray, entry: np.ndarray, start_chi: np.ndarray, head: Tensor
    ) -> Round:
        """Turn and bend the candidates as `head` says, build them, and sum their contacts."""
        ops, residue = self.ops, self.entry_residue[entry]
        types, known = self.scene.types[residue], self.prior.known_chi[residue]
        loose = self.prior.loose[residue]
        start_chi = np.where(np.isnan(known), start_chi, known).astype(np.float32)
        chi = ops.tensor(start_chi) + head[:, 1:5] * ops.tensor(loose * np.float32(TURN))
        sigma, bend = WIDTH * ops.exp(head[:, 5:9].clip(max=2.5)) + NARROWEST, head[:, 9:] * BEND
        xyz = place(self.scene, residue, ops.array(chi), ops.array(bend).clip(-MAX_BEND, MAX_BEND))
        atoms = clouds.candidate_cloud(types, xyz, owners(offsets))
        grid, cloud = self.static.joined(atoms).gridded(CONTACT_CUTOFF)
        around, table = self.around[self.residues], self.weights[f"{name} contacts"]

        def work(start: int, stop: int) -> tuple[Tensor, np.ndarray, Tensor]:
            rows = slice(
                *np.searchsorted(atoms.labels[:, NODE_OF], np.array([start, stop], np.int32))
            )
            geometry, labels = atoms.geometry[rows], atoms.labels[rows]
            skip = np.zeros((len(labels), 2), np.int32)
            skip[:, 1] = labels[:, NODE_OF] + 1
            near = grid.search(geometry[:, :3], skip)
            *terms, edges, slots = list_contacts(
                geometry, labels, around, offsets, start, stop, *near, *cloud
            )
            (energy,) = ops.apply(look_up, look_up_adjoint, [table], [*terms, slots])
            count = offsets[stop] - offsets[start]
            return energy[:count], edges, energy[count:]

        contacts, edges, pairs = zip(*self._in_chunks(len(self.residues), work), strict=True)
        own = ops.join(contacts) + head[:, 0] - ops.take(self.score, entry)
        return Round(
            offsets, entry, chi, sigma, bend, xyz, own, np.concatenate(edges), ops.join(pairs)
        )
