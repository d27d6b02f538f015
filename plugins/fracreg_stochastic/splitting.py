"""What paths on a line and in several dimensions share: their steps in time, and how they follow the drift."""

import math
from collections.abc import Callable

import numpy as np

from fracreg.api import Array

_LEAST_STEPS, _MOST_STEPS = 40, 5000
_STEPS_PER_TIME, _STEPS_PER_CHANGE = 20, 10
"""With these the splitting's bias stays below the standard error of a million paths."""
_EARLY_CROWDING = 1.5
_MIDPOINT_REACH, _STEP_REACH = 1 / 3, 0.7
"""The shares of its distance from the bulk that a path may move in half a step and in a whole one."""


def steps_needed(span: float, rate: float, factor: float = 1) -> int:
    """For a drift that changes at some rate along a path or in time."""
    needed = max(_LEAST_STEPS, _STEPS_PER_TIME * span, _STEPS_PER_CHANGE * rate * span)
    return min(math.ceil(needed * factor), _MOST_STEPS)


def step_ends(start: float, stop: float, steps: int) -> Array:
    """Closer together at the start, where the density changes fastest."""
    return np.asarray(start + (stop - start) * np.linspace(0, 1, steps + 1) ** _EARLY_CROWDING)


def flow(velocity: Callable[[Array, float], Array], x: Array, t: float, step: float, width: float) -> Array:
    """Follow the drift by the midpoint rule. A path far out in a stiff well is not thrown past a bulk of some width."""
    reach = np.abs(x) + width
    half = (step / 2 * velocity(x, t)).clip(-_MIDPOINT_REACH * reach, _MIDPOINT_REACH * reach)
    whole = step * velocity(x + half, t + step / 2)
    return np.asarray(x + whole.clip(-_STEP_REACH * reach, _STEP_REACH * reach))
