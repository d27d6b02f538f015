"""A change of variables that makes a linear basis well scaled for trainers that see only gradients."""

import torch
from torch import Tensor

from fracreg.arrays import Array
from fracreg.components.contracts import Objective

MAX_WEIGHTS, MAX_ENTRIES = 3000, 50_000_000
_DAMPING = 1e-5


class Whitened(Objective):
    """An objective in variables whose Jacobian at 0 has orthonormal columns, scaled so that the answer is near 1."""

    def __init__(self, objective: Objective, zero: Tensor) -> None:
        self.objective = objective
        self.point_count, self.is_linear, self.linear_basis = objective.point_count, objective.is_linear, True
        residual, jacobian = objective.linearise(zero)
        identity, scale = torch.eye(len(zero)).to(zero), jacobian.norm(dim=0).clamp(min=1e-30)
        damping = max(_DAMPING, 1e4 * torch.finfo(zero.dtype).eps)
        triangle = torch.linalg.qr(torch.cat([jacobian / scale, damping * identity]), mode="r").R
        self.matrix = torch.linalg.solve_triangular(triangle, identity, upper=True) / scale[:, None] * (float(residual.norm()) or 1.0)

    def weights(self, variables: Tensor) -> Tensor:
        """The weights for one vector of variables."""
        weights: Tensor = self.matrix @ variables
        return weights

    def residual(self, weights: Tensor) -> Tensor:
        """The residual at some variables."""
        return self.objective.residual(self.weights(weights))

    def linearise(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """With the Jacobian by the variables."""
        residual, jacobian = self.objective.linearise(self.weights(weights))
        return residual, jacobian @ self.matrix

    def loss_and_gradient(self, weights: Tensor, batch: Array | None = None) -> tuple[Tensor, Tensor]:
        """With the gradient by the variables."""
        matrices = self.matrix.expand(len(weights), -1, -1)
        loss, gradient = self.objective.loss_and_gradient(torch.bmm(weights[:, None], matrices.mT)[:, 0], batch)
        return loss, torch.bmm(gradient[:, None], matrices)[:, 0]
