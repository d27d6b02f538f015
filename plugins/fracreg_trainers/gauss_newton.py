"""Levenberg-Marquardt.

A linear basis may be very badly conditioned, so its steps come from QR, with almost no damping. A network's come
from Cholesky in the smaller of the two spaces, with geodesic acceleration to follow its curved valleys.
Cost: a Jacobian and a factorisation a step, so the residuals times the square of the weights.
Source: Marquardt, J. SIAM 11, 1963; Transtrum and Sethna, arXiv:1201.5885, for the acceleration and its constants.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from fracreg.api import Context, Objective, Trained

Solve = Callable[[Tensor], Tensor]

_PROBE, _MOST_ACCELERATION = 0.1, 0.75
"""The share of a step at which its curvature is measured, and the most that the correction may be of the step."""
_MOST_DAMPING = 1e6
"""A step is then a tiny one down the gradient. If that fails too, the loss is at a minimum."""
_UNDAMPED, _LEAST_GAIN = 1e-8, 1e-4
"""A linear basis has converged when a step with less damping than the first gains less than the second share."""
_COSTLY_WEIGHTS = 300
"""With more, a second factorisation for a linear problem takes longer than all the rest."""
_UNCHANGED, _ROUNDINGS = 1e-3, 200
_SWEEP_SHARE, _SWEEP_RELAXATION, _SWEEP_DAMPING = 5, 0.75, 1e-14
"""Fixed-point steps take one in so many of the steps. Their damping falls by the second each time, to the third."""
_LEAST_COLUMN = {torch.float64: 1e-300, torch.float32: 1e-30}


class _Orthogonal:
    """Damped least squares with unit columns."""

    first, fall, rise = 1e-20, 1e-4, 1e3
    """The damping at first, and its factors after a good and a bad step. It is rarely needed, so it moves quickly."""

    def __init__(self, jacobian: Tensor) -> None:
        self.scale = torch.linalg.vector_norm(jacobian, dim=0).clamp(min=_LEAST_COLUMN[jacobian.dtype])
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
    """The damping at first, and its factors after a good and a bad step. It moves slowly, to track the valley."""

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
    velocity = solve(residual)
    secant = (objective.residual(weights - _PROBE * velocity) - residual) / _PROBE
    curvature = 2 / _PROBE * (secant + model.jacobian @ velocity)
    acceleration = solve(curvature)
    return velocity + acceleration / 2 if acceleration.norm() < _MOST_ACCELERATION * velocity.norm() else None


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
        if (solve := kind(jacobian).solver(max(kind.first * _SWEEP_RELAXATION**step, _SWEEP_DAMPING))) is None:
            break
        # A network's step is halved, since nothing here checks that its linear model holds so far.
        weights = weights - solve(residual) * (1 if objective.linear_basis else 0.5)
    return Trained(best, np.array(losses))


def minimise(objective: Objective, weights: Tensor, limit: int, context: Context) -> Trained:
    """Iterate until the loss stops falling, or for `limit` steps."""
    if (gentler := objective.without_steep_slopes()) is None:
        return _descend(objective, weights, limit, context)
    near = _sweep(gentler, weights, limit // _SWEEP_SHARE)
    rest = _descend(objective, near.weights, limit - len(near.losses), context)
    return Trained(rest.weights, np.append(near.losses, rest.losses))


def _try_step(
    objective: Objective, weights: Tensor, residual: Tensor, model: _Orthogonal | _Normal, solve: Solve
) -> Tensor | None:
    """The weights after one damped step, or None if it cannot be trusted."""
    step = _accelerate(objective, weights, residual, model, solve) if isinstance(model, _Normal) else solve(residual)
    return None if step is None else weights - step


def _descend(objective: Objective, weights: Tensor, limit: int, context: Context) -> Trained:
    kind = _Orthogonal if objective.linear_basis else _Normal
    rounding = torch.finfo(weights.dtype).eps
    # QR takes the root of the damping, so it can go as low as the square of what Cholesky needs.
    least = (4 * rounding) ** 2 if objective.linear_basis else rounding
    damping, losses = max(kind.first, least), [float(objective.residual(weights).square().sum())]
    while len(losses) <= limit and 0 < losses[-1] < math.inf:
        residual, jacobian = objective.linearise(weights)
        model = kind(jacobian)
        while True:
            if damping > _MOST_DAMPING:
                return Trained(weights, np.array(losses))
            solve = model.solver(damping)
            moved = None if solve is None else _try_step(objective, weights, residual, model, solve)
            if solve is not None and moved is not None:
                after = objective.residual(moved)
                if (loss := float(after.square().sum())) < losses[-1]:
                    break
                if objective.linear_basis and _is_settled(residual, after):
                    return Trained(weights, np.array(losses))
            damping *= kind.rise
        weights, damping = moved, max(damping * kind.fall, least)
        losses.append(loss)
        context.progress(len(losses) - 1, loss)
        if objective.is_linear and len(weights) > _COSTLY_WEIGHTS:
            # The Jacobian does not change, so its factors serve to refine the step.
            return Trained(weights - solve(after), np.array(losses))
        if objective.linear_basis and loss > (1 - _LEAST_GAIN) * losses[-2] and damping < _UNDAMPED:
            break
    return Trained(weights, np.array(losses))


def _is_settled(before: Tensor, after: Tensor) -> bool:
    """Whether a step that failed did so only by rounding."""
    unchanged = (after - before).norm() < _UNCHANGED * before.norm()
    return bool(unchanged or after.norm() < _ROUNDINGS * torch.finfo(after.dtype).eps)
