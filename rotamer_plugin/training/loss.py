"""The likelihood of the crystal's chi under each round's mixture."""

import math

import numpy as np
import torch

from rotamer_plugin.chemistry import CHI_PERIOD
from rotamer_plugin.geometry import wrap
from rotamer_plugin.learned.backend import Tensor
from rotamer_plugin.learned.network import BEND, Network, Round
from rotamer_plugin.ragged import owners
from rotamer_plugin.training.batches import Batch

EARLY_ROUNDS, FIRST_RANKING, BENDS = 0.25, 0.15, 0.15  # Weights beside the last round's 1.
BLURRED = 1.0  # The weight of a second likelihood, which cares only for the right rotamer.
_BLUR = math.radians(13)


def _sums(values: Tensor, offsets: np.ndarray) -> Tensor:
    return torch.zeros(len(offsets) - 1).index_add_(0, torch.from_numpy(owners(offsets)), values)


def _log_sum(network: Network, values: Tensor, offsets: np.ndarray) -> Tensor:
    peak = np.maximum.reduceat(network.ops.array(values), offsets[:-1])
    shifted = values - torch.from_numpy(peak[owners(offsets)])
    return _sums(shifted.exp(), offsets).log() + torch.from_numpy(peak)


def _errors(
    network: Network, batch: Batch, residue: np.ndarray, chi: Tensor
) -> tuple[Tensor, Tensor]:
    """Return (m, 4) wrapped errors, zero where a chi does not count, and which do."""
    types, values = batch.scene.types[residue], network.ops.array(chi)
    counts = network.prior.loose[residue]
    target = values - wrap(values - np.nan_to_num(batch.chi[residue]), CHI_PERIOD[types])
    mask = torch.from_numpy(counts.astype(np.float32))
    return (chi - torch.from_numpy(target.astype(np.float32))) * mask, mask


def _log_blurred(error: Tensor, width: float) -> Tensor:
    return torch.log(torch.exp(-0.5 * (error / width) ** 2) + 0.003).sum(1)


def _round_loss(network: Network, batch: Batch, field: Round) -> tuple[Tensor, Tensor]:
    """Return each node's loss, and the part of it that is -ln of the mixture's density."""
    residue = network.entry_residue[field.entry]
    error, mask = _errors(network, batch, residue, field.chi)
    width = field.sigma
    # Student's t with four degrees of freedom, as in packing/mixture.py.
    log_density = math.log(3 / 8) - width.log() - 2.5 * torch.log1p((error / width) ** 2 / 4)
    joint = field.log_belief + (log_density * mask).sum(1)
    exact = _log_sum(network, joint, field.offsets)
    blurred = _log_sum(network, field.log_belief + _log_blurred(error, _BLUR), field.offsets)
    share = (joint - network.ops.take(exact, owners(field.offsets))).detach().exp()
    miss = (field.bend - torch.from_numpy(batch.bend[residue])) / BEND
    bends = _sums(share * torch.log1p(miss**2).sum(1), field.offsets)
    return BENDS * bends - exact - BLURRED * blurred, -exact


def batch_loss(network: Network, batch: Batch, centres: np.ndarray) -> tuple[Tensor, float]:
    """Return the summed, weighted loss, and the last round's mean -ln density.

    centres : (R, 4) The usual chi of each row of the table.
    """
    prior, weight = network.prior, torch.from_numpy(batch.weight[network.residues])
    *early, last = network.run()
    loss, log_loss = _round_loss(network, batch, network.with_beliefs(last))
    for field in early:
        loss = loss + EARLY_ROUNDS * _round_loss(network, batch, field)[0]
    # Rotamers that were never built learn only from this term.
    error, _ = _errors(network, batch, network.entry_residue, torch.from_numpy(centres[prior.row]))
    right = _log_sum(network, network.score + _log_blurred(error, 2 * _BLUR), prior.offsets)
    first = _log_sum(network, network.score, prior.offsets) - right
    loss = loss + FIRST_RANKING * network.ops.take(first, network.residues)
    return loss @ weight, float(log_loss.detach() @ weight / weight.sum().clamp(min=1e-6))
