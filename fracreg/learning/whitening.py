"""A change of variables that makes a linear basis well scaled for trainers that see only gradients.

Method: the Jacobian at the origin is factorised as QR, and the trainer works in R times the weights. For a linear
problem the loss is then a round bowl.
Cost: one QR factorisation, and a square matrix product in each step.
"""

import numpy as np
import torch
from torch import Tensor

from fracreg.components.trainers import Batch, Objective
from fracreg.learning.adaptive import Adaptive
from fracreg.learning.stacks import RowProducts

MAX_WEIGHTS, MAX_ENTRIES = 3000, 50_000_000
"""Beyond these the factorisation takes longer than the training that it would save."""
_DAMPING = 1e-5
"""Keeps combinations of the weights that barely change the residual from being magnified without bound."""
_DAMPING_ROUNDINGS = 1e4
"""In single precision the damping must be this many roundings."""
_LEAST_COLUMN = 1e-30


class Whitened(Objective):
    """Variables that are 0 at `origin`, where their Jacobian has orthogonal columns as long as the residual."""

    def __init__(self, objective: Objective, origin: Tensor) -> None:
        self.objective, self.origin = objective, origin
        self.point_count, self.is_linear, self.linear_basis = objective.point_count, objective.is_linear, True
        self.is_adaptive = isinstance(objective, Adaptive)
        residual, jacobian = objective.linearise(origin)
        identity = torch.eye(len(origin)).to(origin)
        scale = jacobian.norm(dim=0).clamp(min=_LEAST_COLUMN)
        damping = max(_DAMPING, _DAMPING_ROUNDINGS * torch.finfo(origin.dtype).eps)
        triangle = torch.linalg.qr(torch.cat([jacobian / scale, damping * identity]), mode="r").R
        inverse = torch.linalg.solve_triangular(triangle, identity, upper=True)
        self.matrix = inverse / scale[:, None] * (float(residual.norm()) or 1.0)
        self._products = RowProducts(self.matrix)

    def weights(self, variables: Tensor) -> Tensor:
        """The weights for one vector of variables."""
        return self.origin + self._products(variables[None].clone(), transposed=True)[0]

    def move_points(self, weights: Tensor, progress: float, stalled: bool = False) -> bool:
        """The variables stay as they are, since the loss is nearly the same integral at any points."""
        return self.is_adaptive and self.objective.move_points(self.weights(weights), progress, stalled)

    def draw_batch(self, size: int, random: np.random.Generator) -> Batch:
        """A batch of the objective within."""
        return self.objective.draw_batch(size, random)

    def residual(self, weights: Tensor) -> Tensor:
        """The residual at some variables."""
        return self.objective.residual(self.weights(weights))

    def linearise(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """With the Jacobian by the variables."""
        residual, jacobian = self.objective.linearise(self.weights(weights))
        return residual, jacobian @ self.matrix

    def loss_and_gradient(self, weights: Tensor, batch: Batch | None = None) -> tuple[Tensor, Tensor]:
        """With the gradient by the variables."""
        loss, gradient = self.objective.loss_and_gradient(self.origin + self._products(weights, transposed=True), batch)
        return loss, self._products(gradient)
