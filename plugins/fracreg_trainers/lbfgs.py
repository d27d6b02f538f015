"""L-BFGS in its compact form, which takes a few matrix products a step however long the history is.

Cost: about 1.2 gradients a step, and the history times the weights.
Source: Nocedal and Wright, Numerical Optimization, 2nd edition, Springer, 2006, sections 3.5 and 7.2.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from fracreg.api import Context, Trained

LossAndGradient = Callable[[Tensor], tuple[Tensor, Tensor]]
"""Gives both for a stack of one row of weights."""

_DECREASE, _CURVATURE = 1e-4, 0.9
"""The constants of the Wolfe conditions that the source advises for quasi-Newton methods."""
_LINE_STEPS = 40
_EXPAND, _FIRST_CUT = 3, 0.25
"""A step that is too short is tripled. One that is too long is cut to a quarter, and later brackets are halved."""


def _direction(gradient: Tensor, steps: Tensor, changes: Tensor) -> Tensor:
    """The inverse Hessian model times the gradient, by the two-loop recursion as two triangular solves."""
    products = steps @ changes.T
    first = torch.linalg.solve_triangular(products, (steps @ gradient)[:, None], upper=True)[:, 0]
    middle = (gradient - first @ changes) * (products[-1, -1] / changes[-1].square().sum())
    rest = (products.diagonal() * first - changes @ middle)[:, None]
    direction: Tensor = middle + torch.linalg.solve_triangular(products.T, rest, upper=False)[:, 0] @ steps
    return direction


def _line_search(
    loss_and_gradient: LossAndGradient, weights: Tensor, direction: Tensor, loss: float, slope: float
) -> tuple[Tensor, float, Tensor] | None:
    """Bracket a step that meets the strong Wolfe conditions. Gives the weights, loss and gradient there."""
    low, high, length, found = 0.0, math.inf, 1.0, None
    for _ in range(_LINE_STEPS):
        trial = weights - length * direction
        losses, gradients = loss_and_gradient(trial[None])
        value, descent = float(losses), float(gradients[0] @ direction)
        if value < loss - _DECREASE * length * slope:
            found = trial, value, gradients[0]
            if abs(descent) <= _CURVATURE * slope:
                break
            low, high = (length, high) if descent > 0 else (low, length)
        else:
            high = length
        length = _EXPAND * length if math.isinf(high) else low + (high - low) * (0.5 if low else _FIRST_CUT)
    return found


def minimise(
    loss_and_gradient: LossAndGradient,
    weights: Tensor,
    limit: int,
    history: int,
    context: Context,
    move_points: Callable[[Tensor, float, bool], bool] = lambda *_: False,
) -> Trained:
    """Iterate until no step lowers the loss, or for `limit` steps. The history outlasts a move of the points."""

    def at(weights: Tensor) -> tuple[float, Tensor]:
        losses, gradients = loss_and_gradient(weights[None])
        return float(losses), gradients[0]

    loss, gradient = at(weights)
    losses = [loss]
    steps = changes = weights.new_empty(0, len(weights))
    while len(losses) <= limit and 0 < loss < math.inf:
        direction = _direction(gradient, steps, changes) if len(steps) else gradient / gradient.norm().clamp(min=1)
        found = _line_search(loss_and_gradient, weights, direction, loss, float(gradient @ direction))
        if found is None:
            if len(steps):
                steps = changes = steps[:0]
            elif move_points(weights, len(losses) / limit, True):
                loss, gradient = at(weights)
            else:
                break
            continue
        step, change = found[0] - weights, found[2] - gradient
        if step @ change > 0:
            kept = slice(max(0, len(steps) + 1 - history), None)
            steps, changes = torch.cat([steps[kept], step[None]]), torch.cat([changes[kept], change[None]])
        weights, loss, gradient = found
        losses.append(loss)
        context.progress(len(losses) - 1, loss)
        if move_points(weights, len(losses) / limit, False):
            loss, gradient = at(weights)
    return Trained(weights, np.array(losses))
