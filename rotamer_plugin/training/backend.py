"""The network's operations in torch, with gradients."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch

from rotamer_plugin.learned.backend import Backend, Kernel, Tensor

DROPOUT = 0.12
_MASK_STARTS = 1 << 20


@cache
def _masks(size: int) -> Tensor:
    """Return one long mask. Cutting a piece from it is far quicker than drawing a new one."""
    kept = np.random.default_rng(0).random(size) >= DROPOUT
    return torch.from_numpy((kept / (1 - DROPOUT)).astype(np.float32))


def _arrays(tensors: Sequence[Tensor]) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


class _KernelCall(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, forward: Kernel, adjoint: Kernel, plan: Any, *inputs: Tensor) -> Any:
        ctx.adjoint, ctx.arguments = adjoint, (*_arrays(inputs), *plan)
        return tuple(map(torch.from_numpy, forward(*ctx.arguments)))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        results = ctx.adjoint(*_arrays(gradients), *ctx.arguments)
        return None, None, None, *map(torch.from_numpy, results)


class TorchBackend(Backend):
    """With `rng`, dropout is on."""

    chunk = 1 << 30

    def __init__(self, rng: np.random.Generator | None = None) -> None:
        super().__init__()
        self._rng = rng

    def dropout(self, tensor: Tensor) -> Tensor:
        if self._rng is None:
            return tensor
        start = int(self._rng.integers(_MASK_STARTS))
        mask = _masks(1 << (_MASK_STARTS + tensor.numel()).bit_length())
        return tensor * mask[start : start + tensor.numel()].view(tensor.shape)

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array)

    def array(self, tensor: Tensor) -> np.ndarray:
        return tensor.detach().numpy()

    def take(self, tensor: Tensor, rows: np.ndarray) -> Tensor:
        return tensor.index_select(0, torch.from_numpy(rows))

    def join(self, tensors: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(tensors)) if len(tensors) > 1 else tensors[0]

    def exp(self, tensor: Tensor) -> Tensor:
        return tensor.exp()

    def relu(self, tensor: Tensor) -> Tensor:
        return tensor.relu_()

    def matmul_by_type(self, tensor: Tensor, matrices: Tensor, counts: np.ndarray) -> Tensor:
        pairs = zip(tensor.split(counts.tolist()), matrices.unbind(), strict=True)
        return torch.cat([rows.swapaxes(0, 1).bmm(matrix).swapaxes(0, 1) for rows, matrix in pairs])

    def apply(
        self, forward: Kernel, adjoint: Kernel, inputs: Sequence[Tensor], plan: Sequence[Any]
    ) -> Sequence[Tensor]:
        return _KernelCall.apply(forward, adjoint, plan, *inputs)
