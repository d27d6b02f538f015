"""Levenberg-Marquardt.

A linear basis may be very badly conditioned, so its steps come from QR, with almost no damping. A network's come
from Cholesky in the smaller of the two spaces, with geodesic acceleration to follow its curved valleys.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from fracreg.api import Context, Objective, Trained

Solve = Callable[[Tensor], Tensor]


class _Orthogonal:
    """Damped least squares with unit columns."""

    first, fall, rise = 1e-20, 1e-4, 1e3

    def __init__(self, jacobian: Tensor) -> None:
        self.scale = torch.linalg.vector_norm(jacobian, dim=0).clamp(
            min=1e-300 if jacobian.dtype == torch.float64 else 1e-30
        )
        self.matrix = jacobian.div_(self.scale)

    def solver(self, damping: float) -> Solve | None:
        rows, columns = self.matrix.shape
        augmented = self.matrix.new_zeros(columns, rows + columns).T
        augmented[:rows] = self.matrix
        augmented[rows:].diagonal().fill_(math.sqrt(damping))
        reflectors, factors = torch.geqrf(augmented)

        def solve(residual: Tensor) -> Tensor:
            padded = torch.cat([residual, residual.new_zeros(columns)])[:, None]
            rotated = torch.ormqr(reflectors, factors, padded, transpose=True)[:columns]
            step: Tensor = torch.linalg.solve_triangular(reflectors[:columns], rotated, upper=True)[:, 0] / self.scale
            return step

        return solve


class _Normal:
    """Damped least squares by the Gram matrix of the rows or of the columns."""

    first, fall, rise = 1e-2, 1 / 3, 4.0

    def __init__(self, jacobian: Tensor) -> None:
        self.jacobian, self.wide = jacobian, jacobian.shape[0] < jacobian.shape[1]
        self.gram = jacobian @ jacobian.T if self.wide else jacobian.T @ jacobian

    def solver(self, damping: float) -> Solve | None:
        gram = self.gram.clone()
        gram.diagonal().add_(damping * gram.diagonal().mean())
        lower, failed = torch.linalg.cholesky_ex(gram)

        def inverse(vector: Tensor) -> Tensor:
            half = torch.linalg.solve_triangular(lower, vector[:, None], upper=False)
            solved: Tensor = torch.linalg.solve_triangular(lower.T, half, upper=True)[:, 0]
            return solved

        if failed:
            return None
        return (lambda r: inverse(r) @ self.jacobian) if self.wide else (lambda r: inverse(r @ self.jacobian))


def _accelerate(objective: Objective, weights: Tensor, residual: Tensor, model: _Normal, solve: Solve) -> Tensor | None:
    """The step with its second-order correction, or None if that is too large to trust."""
    velocity, probe = solve(residual), 0.1
    curvature = (
        2 / probe * ((objective.residual(weights - probe * velocity) - residual) / probe + model.jacobian @ velocity)
    )
    acceleration = solve(curvature)
    return velocity + acceleration / 2 if acceleration.norm() < 0.75 * velocity.norm() else None


def _sweep(objective: Objective, weights: Tensor, limit: int) -> Trained:
    """Fixed-point steps with an inexact Jacobian. They may climb on the way, so the best one is kept."""
    kind, best = _Orthogonal if objective.linear_basis else _Normal, weights
    losses: list[float] = []
    for step in range(limit):
        residual, jacobian = objective.linearise(weights)
        if not math.isfinite(loss := float(residual @ residual)):
            break
        best = weights if loss < min(losses, default=math.inf) else best
        losses.append(loss)
        if (solve := kind(jacobian).solver(max(kind.first * 0.75**step, 1e-14))) is None:
            break
        weights = weights - solve(residual) * (1 if objective.linear_basis else 0.5)
    return Trained(best, np.array(losses))


def minimise(objective: Objective, weights: Tensor, limit: int, context: Context) -> Trained:
    """Iterate until the loss stops falling, or for `limit` steps."""
    if (gentler := objective.without_steep_slopes()) is None:
        return _descend(objective, weights, limit, context)
    near = _sweep(gentler, weights, limit // 5)
    rest = _descend(objective, near.weights, limit - len(near.losses), context)
    return Trained(rest.weights, np.append(near.losses, rest.losses))


def _descend(objective: Objective, weights: Tensor, limit: int, context: Context) -> Trained:
    kind = _Orthogonal if objective.linear_basis else _Normal
    rounding = torch.finfo(weights.dtype).eps
    least = (4 * rounding) ** 2 if objective.linear_basis else rounding
    damping, losses = max(kind.first, least), [float(objective.residual(weights).square().sum())]
    while len(losses) <= limit and 0 < losses[-1] < math.inf:
        residual, jacobian = objective.linearise(weights)
        model, loss, trial = kind(jacobian), math.inf, weights
        while not loss < losses[-1]:
            if damping > 1e6:
                return Trained(weights, np.array(losses))
            if (solve := model.solver(damping)) is not None:
                step = (
                    _accelerate(objective, weights, residual, model, solve)
                    if isinstance(model, _Normal)
                    else solve(residual)
                )
                if step is not None:
                    trial = weights - step
                    after = objective.residual(trial)
                    loss = float(after.square().sum())
                    if objective.linear_basis and loss >= losses[-1] and _is_settled(residual, after):
                        return Trained(weights, np.array(losses))
            damping = max(damping * (kind.fall if loss < losses[-1] else kind.rise), least)
        weights = trial
        losses.append(loss)
        context.progress(len(losses) - 1, loss)
        if objective.is_linear and solve is not None and len(weights) > 300:
            # The Jacobian does not change, so its factors serve to refine the step.
            return Trained(weights - solve(after), np.array(losses))
        if objective.linear_basis and loss > (1 - 1e-4) * losses[-2] and damping < 1e-8:
            break
    return Trained(weights, np.array(losses))


def _is_settled(before: Tensor, after: Tensor) -> bool:
    """Whether a step that failed did so only by rounding."""
    return bool((after - before).norm() < 1e-3 * before.norm() or after.norm() < 200 * torch.finfo(after.dtype).eps)
