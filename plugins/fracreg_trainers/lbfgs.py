"""L-BFGS in its compact form, which takes a few matrix products a step however long the history is."""

import math

import numpy as np
import torch
from torch import Tensor

from fracreg.api import Context, Objective, Trained


def _direction(gradient: Tensor, steps: Tensor, changes: Tensor) -> Tensor:
    """The inverse Hessian model times the gradient, by the two-loop recursion as two triangular solves."""
    products = steps @ changes.T
    first = torch.linalg.solve_triangular(products, (steps @ gradient)[:, None], upper=True)[:, 0]
    middle = (gradient - first @ changes) * (products[-1, -1] / changes[-1].square().sum())
    rest = (products.diagonal() * first - changes @ middle)[:, None]
    direction: Tensor = middle + torch.linalg.solve_triangular(products.T, rest, upper=False)[:, 0] @ steps
    return direction


def _line_search(
    objective: Objective, weights: Tensor, direction: Tensor, loss: float, slope: float
) -> tuple[Tensor, float, Tensor] | None:
    """Bracket a step that meets the strong Wolfe conditions. Gives the weights, loss and gradient there."""
    low, high, length, found = 0.0, math.inf, 1.0, None
    for _ in range(40):
        trial = weights - length * direction
        losses, gradients = objective.loss_and_gradient(trial[None])
        value, descent = float(losses), float(gradients[0] @ direction)
        if value < loss - 1e-4 * length * slope:
            found = trial, value, gradients[0]
            if abs(descent) <= 0.9 * slope:
                break
            low, high = (length, high) if descent > 0 else (low, length)
        else:
            high = length
        length = 3 * length if math.isinf(high) else low + (high - low) * (0.5 if low else 0.25)
    return found


def minimise(objective: Objective, weights: Tensor, limit: int, history: int, context: Context) -> Trained:
    """Iterate until no step lowers the loss, or for `limit` steps."""
    first, gradients = objective.loss_and_gradient(weights[None])
    gradient, losses = gradients[0], [float(first)]
    steps = changes = weights.new_empty(0, len(weights))
    while len(losses) <= limit and 0 < losses[-1] < math.inf:
        direction = _direction(gradient, steps, changes) if len(steps) else gradient / gradient.norm().clamp(min=1)
        found = _line_search(objective, weights, direction, losses[-1], float(gradient @ direction))
        if found is None:
            if not len(steps):
                break
            steps = changes = steps[:0]
            continue
        step, change = found[0] - weights, found[2] - gradient
        if step @ change > 0:
            kept = slice(max(0, len(steps) + 1 - history), None)
            steps, changes = torch.cat([steps[kept], step[None]]), torch.cat([changes[kept], change[None]])
        weights, loss, gradient = found
        losses.append(loss)
        context.progress(len(losses) - 1, loss)
    return Trained(weights, np.array(losses))
