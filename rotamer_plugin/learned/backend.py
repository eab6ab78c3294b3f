"""The few operations that the network needs of an array library. Training gives them in torch."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

Tensor = Any  # A numpy array or a torch tensor, float32.
Kernel = Callable[..., tuple[np.ndarray, ...]]


class Backend:
    """numpy. `chunk` residues are handled at a time, so that memory stays small."""

    chunk = 400

    def __init__(self, mapper: Callable[..., Iterable[Any]] = map) -> None:
        self.map = mapper

    def tensor(self, array: np.ndarray) -> Tensor:
        return array

    def array(self, tensor: Tensor) -> np.ndarray:
        """Return the values, cut off from any gradient."""
        return tensor

    def take(self, tensor: Tensor, rows: np.ndarray) -> Tensor:
        return tensor.take(rows, 0)

    def join(self, tensors: Sequence[Tensor]) -> Tensor:
        return np.concatenate(tensors)

    def exp(self, tensor: Tensor) -> Tensor:
        return np.exp(tensor)

    def relu(self, tensor: Tensor) -> Tensor:
        """May overwrite its input."""
        return np.maximum(tensor, 0, out=tensor)

    def dropout(self, tensor: Tensor) -> Tensor:
        """Mark where training silences some values at random."""
        return tensor

    def matmul_by_type(self, tensor: Tensor, matrices: Tensor, counts: np.ndarray) -> Tensor:
        """Multiply (m, p, a) rows, sorted by type, by their own type's (p, a, b) matrices."""
        out = np.empty((*tensor.shape[:2], matrices.shape[3]), np.float32)
        start = 0
        for matrix, count in zip(matrices, counts.tolist(), strict=True):
            if count:
                rows = slice(start, start + count)
                np.matmul(tensor[rows].swapaxes(0, 1), matrix, out=out[rows].swapaxes(0, 1))
                start += count
        return out

    def apply(
        self, forward: Kernel, adjoint: Kernel, inputs: Sequence[Tensor], plan: Sequence[Any]
    ) -> Sequence[Tensor]:
        """Call a kernel on `inputs`, which have gradients, and on `plan`, which has none."""
        return forward(*inputs, *plan)
