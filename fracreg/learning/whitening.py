"""A change of variables that makes a linear basis well scaled for trainers that see only gradients."""

import numpy as np
import torch
from torch import Tensor

from fracreg.components.contracts import Batch, Objective
from fracreg.learning.stacks import RowProducts

MAX_WEIGHTS, MAX_ENTRIES = 3000, 50_000_000
_DAMPING = 1e-5


class Whitened(Objective):
    """Variables that are 0 at `origin`, where their Jacobian has orthogonal columns as long as the residual."""

    def __init__(self, objective: Objective, origin: Tensor) -> None:
        self.objective, self.origin = objective, origin
        self.point_count, self.is_linear, self.linear_basis = objective.point_count, objective.is_linear, True
        residual, jacobian = objective.linearise(origin)
        identity, scale = torch.eye(len(origin)).to(origin), jacobian.norm(dim=0).clamp(min=1e-30)
        damping = max(_DAMPING, 1e4 * torch.finfo(origin.dtype).eps)
        triangle = torch.linalg.qr(torch.cat([jacobian / scale, damping * identity]), mode="r").R
        self.matrix = (
            torch.linalg.solve_triangular(triangle, identity, upper=True)
            / scale[:, None]
            * (float(residual.norm()) or 1.0)
        )
        self._products = RowProducts(self.matrix)

    def weights(self, variables: Tensor) -> Tensor:
        """The weights for one vector of variables."""
        return self.origin + self._products(variables[None].clone(), transposed=True)[0]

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
