"""Muon for the hidden matrices and Adam for the rest, with state that saves as plain arrays."""

from collections import defaultdict
from collections.abc import Sequence

import torch

from rotamer_plugin.learned.backend import Tensor
from rotamer_plugin.training.parameters import is_hidden_matrix

MUON_RATE, ADAM_RATE, WEIGHT_DECAY, MOMENTUM = 0.003, 0.008, 0.1, 0.93
WARM_UP, DECAYING_SHARE = 100, 0.75


def _orthogonalise(matrices: Tensor) -> Tensor:
    """Push the singular values of (k, a, b) matrices toward 1, by Newton-Schulz steps.

    torch's own Muon does this in bfloat16, which most processors emulate at a hundredth the speed.
    """
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x


class Optimiser:
    """`state` holds every tensor that a resumed run needs, the parameters among them."""

    def __init__(self, parameters: dict[str, Tensor]) -> None:
        self.parameters = parameters
        self.state = {f"value/{name}": value for name, value in parameters.items()}
        self._matrices = defaultdict(list)
        others = {}
        for name, value in parameters.items():
            if is_hidden_matrix(name):
                self._matrices[value.shape].append(name)
                self.state[f"momentum/{name}"] = torch.zeros_like(value)
            else:
                others[name] = value
        self._adam = torch.optim.AdamW(
            others.values(), betas=(0.9, 0.99), weight_decay=0.1, fused=True
        )
        for name, value in others.items():
            moments = {key: torch.zeros_like(value) for key in ("exp_avg", "exp_avg_sq")}
            self._adam.state[value] = {"step": torch.zeros(()), **moments}
            self.state |= {f"{key}/{name}": x for key, x in self._adam.state[value].items()}

    def step(self, gradients: Sequence[Tensor], step: int, steps: int) -> None:
        rate = min((step + 1) / WARM_UP, 1, ((1 - step / steps) / DECAYING_SHARE) ** 1.5)
        for value, gradient in zip(self.parameters.values(), gradients, strict=True):
            value.grad = gradient.contiguous()
        if not torch.nn.utils.clip_grad_norm_(
            self.parameters.values(), 3.0, foreach=True
        ).isfinite():
            return
        self._adam.param_groups[0]["lr"] = rate * ADAM_RATE
        self._adam.step()
        with torch.no_grad():
            for shape, names in self._matrices.items():
                ahead = []
                for name in names:
                    gradient = self.parameters[name].grad
                    momentum = self.state[f"momentum/{name}"].lerp_(gradient, 1 - MOMENTUM)
                    ahead.append(gradient.lerp(momentum, MOMENTUM))
                size = rate * MUON_RATE * 0.2 * max(shape) ** 0.5  # The size of Adam's steps.
                for name, update in zip(names, _orthogonalise(torch.stack(ahead)), strict=True):
                    value = self.parameters[name].mul_(1 - rate * MUON_RATE * WEIGHT_DECAY)
                    value.sub_(update, alpha=size)
