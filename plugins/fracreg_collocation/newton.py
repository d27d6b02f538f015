"""Damped Newton iteration."""

import math
from collections.abc import Callable

import numpy as np

from fracreg.api import Array

Linearisation = tuple[Array, Callable[[], Array | None]]
"""The residual, and a function that gives Newton's correction, or None if the Jacobian is singular."""


def newton(
    linearise: Callable[[Array], Linearisation], guess: Array, weights: Array, linear: bool, limit: int
) -> Array | None:
    """A root, to within 1 in corrections times `weights` or to rounding. None if the iteration fails."""
    point, step, last_size, last_norm = guess, None, 0.0, math.inf
    for _ in range(limit):
        residual, correct = linearise(point)
        norm = float(np.abs(residual).max())
        if not norm <= 4 * last_norm or math.isinf(norm):
            if step is None:
                return None
            if last_size > 100:
                step = step / 2
                point, last_size = point + step, last_size / 2
                continue
        if (step := correct()) is None:
            return None
        point, size = point - step, float(np.abs(step * weights).max())
        if not math.isfinite(size):
            return None
        if linear or size < 1 or size * size < 0.3 * last_size:
            return point
        rounding = 1e-13 if size < 0.5 * last_size or not last_size else 1e-9
        if size < rounding * float(np.abs(point * weights).max()):
            return point
        last_size, last_norm = size, norm or math.inf
    return None


def finite(values: Array) -> Array:
    """Derivatives with their infinite entries, as of a root at 0, set to 0."""
    return values if math.isfinite(values.sum()) else np.where(np.isfinite(values), values, 0.0)
