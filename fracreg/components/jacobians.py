"""A Jacobian as the three products that least squares needs, so that it need not be held whole."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


def gram_of(matrix: Tensor) -> Tensor:
    """Its transpose times itself. NumPy computes only half of that, where torch computes it all."""
    import torch

    if matrix.device.type != "cpu":
        return matrix.T @ matrix
    array = matrix.detach().numpy()
    return torch.from_numpy(array.T @ array)


class Jacobian(ABC):
    """J, with a row for each residual and a column for each weight."""

    @abstractmethod
    def times(self, step: Tensor) -> Tensor:
        """J times a vector."""

    @abstractmethod
    def transposed_times(self, residual: Tensor) -> Tensor:
        """Jᵀ times a vector."""

    @abstractmethod
    def gram(self) -> Tensor:
        """JᵀJ."""


class DenseJacobian(Jacobian):
    """One that is held whole."""

    def __init__(self, matrix: Tensor) -> None:
        self.matrix = matrix

    def times(self, step: Tensor) -> Tensor:
        """J times a vector."""
        return self.matrix @ step

    def transposed_times(self, residual: Tensor) -> Tensor:
        """Jᵀ times a vector."""
        return residual @ self.matrix

    def gram(self) -> Tensor:
        """JᵀJ."""
        return gram_of(self.matrix)
