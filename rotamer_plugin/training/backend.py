"""The network's operations in torch, with gradients."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from rotamer_plugin.energy.candidates import owners
from rotamer_plugin.learned.backend import Backend, Kernel, Tensor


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


class _Normalise(torch.autograd.Function):
    """torch's own makes a dozen passes over the data on a CPU."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        square = torch.linalg.vector_norm(tensor, dim=1, keepdim=True) ** 2 / tensor.shape[1]
        ctx.scale = torch.rsqrt(square + 1e-5)
        out = tensor * ctx.scale
        ctx.save_for_backward(out)
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        (out,) = ctx.saved_tensors
        overlap = (gradient * out).mean(1, keepdim=True)
        return torch.addcmul(gradient, out, -overlap).mul_(ctx.scale)


class TorchBackend(Backend):
    chunk = 1 << 30

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array)

    def array(self, tensor: Tensor) -> np.ndarray:
        return tensor.detach().numpy()

    def take(self, tensor: Tensor, rows: np.ndarray) -> Tensor:
        return tensor.index_select(0, torch.from_numpy(rows))

    def join(self, tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
        return torch.cat(list(tensors), axis) if len(tensors) > 1 else tensors[0]

    def exp(self, tensor: Tensor) -> Tensor:
        return tensor.exp()

    def relu(self, tensor: Tensor) -> Tensor:
        return tensor.relu_()

    def normalise(self, tensor: Tensor) -> Tensor:
        return _Normalise.apply(tensor)

    def sum_segments(self, tensor: Tensor, offsets: np.ndarray) -> Tensor:
        out = tensor.new_zeros((len(offsets) - 1, *tensor.shape[1:]))
        return out.index_add_(0, torch.from_numpy(owners(offsets)), tensor)

    def matmul_by_type(self, tensor: Tensor, matrices: Tensor, counts: np.ndarray) -> Tensor:
        pairs = zip(tensor.split(counts.tolist()), matrices.unbind(), strict=True)
        return torch.cat([rows.swapaxes(0, 1).bmm(matrix).swapaxes(0, 1) for rows, matrix in pairs])

    def apply(
        self, forward: Kernel, adjoint: Kernel, inputs: Sequence[Tensor], plan: Sequence[Any]
    ) -> Sequence[Tensor]:
        return _KernelCall.apply(forward, adjoint, plan, *inputs)
