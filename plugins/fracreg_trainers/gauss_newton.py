"""Levenberg-Marquardt.

A linear basis may be very badly conditioned, so its steps come from QR, with almost no damping. A large one tries
Cholesky first. A network's steps come from Cholesky in the smaller of the two spaces, with geodesic acceleration and
chord corrections to follow its curved valleys.
Cost: a Jacobian and a factorisation a step, so the residuals times the square of the weights.
Source: Marquardt, J. SIAM 11, 1963; Transtrum and Sethna, arXiv:1201.5885, for the acceleration and its constants.
"""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fracreg.api import Context, Objective, Trained
from fracreg_trainers.least_squares import IllConditioned, Normal, Orthogonal, Preconditioned, Solve

_PROBE, _MOST_ACCELERATION = 0.1, 0.75
"""The share of a step at which its curvature is measured, and the most that the correction may be of the step."""
_MOST_CORRECTIONS, _GOOD_SHARE = 6, 0.5
"""A step that gains less than this share of what its linear model promised is corrected with the same factors. That
allows far less damping: in the same time, networks in space and time reach about a tenth of the loss."""
_MOST_DAMPING = 1e6
"""A step is then a tiny one down the gradient. If that fails too, the loss is at a minimum."""
_UNDAMPED, _LEAST_GAIN = 1e-8, 1e-4
"""A linear basis has converged when a step with less damping than the first gains less than the second share."""
_COSTLY_WEIGHTS = 300
"""With more, a linear basis's factorisation takes longer than all the rest."""
_UNCHANGED, _ROUNDINGS = 1e-3, 200
_SWEEP_SHARE, _SWEEP_RELAXATION, _SWEEP_DAMPING = 5, 0.75, 1e-14
"""Fixed-point steps take one in so many of the steps. Their damping falls by the second each time, to the third."""


class _Damping(NamedTuple):
    """Its value at first, and its factors after a good and a bad step."""

    first: float
    fall: float
    rise: float


_OF_LINEAR_BASIS = _Damping(1e-20, 1e-4, 1e3)
"""It is rarely needed, so it moves quickly."""
_OF_NETWORK = _Damping(1e-2, 1 / 2, 2.0)
"""It moves slowly, to track the valley."""


class _Step(NamedTuple):
    """The weights after one, and their residual."""

    weights: Tensor
    residual: Tensor


def _loss(residual: Tensor) -> float:
    return float(residual.square().sum())


def _sweep(objective: Objective, weights: Tensor, limit: int) -> Trained:
    """Fixed-point steps with an inexact Jacobian. They may climb on the way, so the best one is kept."""
    first, best = (_OF_LINEAR_BASIS if objective.linear_basis else _OF_NETWORK).first, weights
    losses: list[float] = []
    for step in range(limit):
        residual, jacobian = objective.linearise(weights)
        if not math.isfinite(loss := float(residual @ residual)):
            break
        best = weights if loss < min(losses, default=math.inf) else best
        losses.append(loss)
        model = Orthogonal(jacobian) if objective.linear_basis else Normal(jacobian)
        if (solve := model.solver(max(first * _SWEEP_RELAXATION**step, _SWEEP_DAMPING))) is None:
            break
        # A network's step is halved, since nothing here checks that its linear model holds so far.
        weights = weights - solve(residual) * (1 if objective.linear_basis else 0.5)
    return Trained(best, np.array(losses))


def _is_settled(before: Tensor, after: Tensor) -> bool:
    """Whether a step that failed did so only by rounding."""
    unchanged = (after - before).norm() < _UNCHANGED * before.norm()
    return bool(unchanged or after.norm() < _ROUNDINGS * torch.finfo(after.dtype).eps)


class _Descent:
    """Takes steps, and keeps the damping between them."""

    def __init__(self, objective: Objective, weights: Tensor) -> None:
        self.objective = objective
        self.schedule = _OF_LINEAR_BASIS if objective.linear_basis else _OF_NETWORK
        rounding = torch.finfo(weights.dtype).eps
        # QR takes the root of the damping, so it can go as low as the square of what Cholesky needs.
        self.least = (4 * rounding) ** 2 if objective.linear_basis else rounding
        self.damping = max(self.schedule.first, self.least)
        self.tries_cholesky = len(weights) > _COSTLY_WEIGHTS
        self.is_direct = objective.is_linear and len(weights) > _COSTLY_WEIGHTS
        """Whether one step is all that it takes."""

    def _model(self, weights: Tensor) -> tuple[Tensor, Normal | Orthogonal | Preconditioned]:
        if self.objective.linear_basis and self.tries_cholesky:
            residual, products = self.objective.linearise_by_products(weights)
            return residual, Preconditioned(products)
        residual, jacobian = self.objective.linearise(weights)
        return residual, Orthogonal(jacobian) if self.objective.linear_basis else Normal(jacobian)

    def _curved_step(self, weights: Tensor, residual: Tensor, model: Normal, solve: Solve) -> _Step | None:
        """A network's step, bent so that the residual goes where its linear model does. None if it bends too far."""
        velocity = solve(residual)
        change, most = model.jacobian @ velocity, _MOST_ACCELERATION * velocity.norm()
        secant = (self.objective.residual(weights - _PROBE * velocity) - residual) / _PROBE
        acceleration = solve(2 / _PROBE * (secant + change))
        if not acceleration.norm() < most:
            return None
        step, goal = self._taken(weights - velocity - acceleration / 2), residual - change
        enough = _loss(residual) - _GOOD_SHARE * (_loss(residual) - _loss(goal))
        for _ in range(_MOST_CORRECTIONS):
            if _loss(step.residual) < enough or not (correction := solve(step.residual - goal)).norm() < most:
                break
            corrected = self._taken(step.weights - correction)
            if not _loss(corrected.residual) < _loss(step.residual):
                break
            step = corrected
        return step

    def _taken(self, weights: Tensor) -> _Step:
        return _Step(weights, self.objective.residual(weights))

    def step(self, weights: Tensor) -> _Step | None:
        """None if no step lowers the loss."""
        with suppress(IllConditioned):
            return self._search(weights)
        self.tries_cholesky = False
        return self._search(weights)

    def _search(self, weights: Tensor) -> _Step | None:
        residual, model = self._model(weights)
        damping, loss = self.damping, _loss(residual)
        while damping <= _MOST_DAMPING:
            if (solve := model.solver(damping)) is None:
                step = None
            elif isinstance(model, Normal):
                step = self._curved_step(weights, residual, model, solve)
            else:
                step = self._taken(weights - solve(residual))
            if solve and step and _loss(step.residual) < loss:
                self.damping = max(damping * self.schedule.fall, self.least)
                # A linear problem's Jacobian does not change, so its factors serve to refine the step.
                return self._taken(step.weights - solve(step.residual)) if self.is_direct else step
            if step and self.objective.linear_basis and _is_settled(residual, step.residual):
                return None
            damping *= self.schedule.rise
        return None


def _descend(objective: Objective, weights: Tensor, limit: int, context: Context) -> Trained:
    descent, loss = _Descent(objective, weights), _loss(objective.residual(weights))
    losses = [loss]
    while len(losses) <= limit and 0 < loss < math.inf:
        has_converged = True
        if (step := descent.step(weights)) is not None:
            weights, before, loss = step.weights, loss, _loss(step.residual)
            losses.append(loss)
            context.progress(len(losses) - 1, loss)
            is_stuck = loss > (1 - _LEAST_GAIN) * before and descent.damping < _UNDAMPED
            has_converged = descent.is_direct or (objective.linear_basis and is_stuck)
        if objective.move_points(weights, len(losses) / limit, has_converged):
            loss = _loss(objective.residual(weights))
        elif has_converged:
            break
    return Trained(weights, np.array(losses))


def minimise(objective: Objective, weights: Tensor, limit: int, context: Context) -> Trained:
    """Iterate until the loss stops falling, or for `limit` steps."""
    if (gentler := objective.without_steep_slopes()) is None:
        return _descend(objective, weights, limit, context)
    near = _sweep(gentler, weights, limit // _SWEEP_SHARE)
    rest = _descend(objective, near.weights, limit - len(near.losses), context)
    return Trained(rest.weights, np.append(near.losses, rest.losses))
