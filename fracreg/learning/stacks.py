"""Matrix products that give each seed the same bits, whatever stack it is in."""

import torch
from torch import Tensor
from torch.nn.functional import pad

_ALIGNMENT = 8
"""Floats in a cache line."""


class RowProducts:
    """A matrix for stacks of rows.

    The last bits of a plain product depend on the number of rows, and those of a batched one on where each row lies
    in memory. So the products are batched, and every row is padded to a whole number of cache lines.
    """

    def __init__(self, matrix: Tensor) -> None:
        self._shape = matrix.shape
        self._padded = pad(matrix, (0, -matrix.shape[1] % _ALIGNMENT, 0, -matrix.shape[0] % _ALIGNMENT))
        self._stacks: dict[tuple[int, bool], Tensor] = {}

    def __call__(self, rows: Tensor, transposed: bool = False) -> Tensor:
        """The rows times the matrix, or times its transpose."""
        count, length = rows.shape
        if (matrices := self._stacks.get((count, transposed))) is None:
            matrix = self._padded.T if transposed else self._padded
            matrices = self._stacks[count, transposed] = matrix.expand(count, -1, -1)
        if length % _ALIGNMENT:
            rows = pad(rows, (0, -length % _ALIGNMENT))
        width = self._shape[0] if transposed else self._shape[1]
        return torch.bmm(rows.unsqueeze(1), matrices)[:, 0, :width]
