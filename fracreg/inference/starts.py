"""Where each seed's fit begins."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from fracreg.arrays import Array
from fracreg.errors import RunError, StudyError
from fracreg.inference.parameters import Parameter

_DRAWS, _RETREAT = 30, 0.85
"""After each draw that has no solution, the next lies this much nearer to the initial values."""
_LOG_SPREAD = 0.5
"""Of the draws around an initial value that has no bounds."""
_FEWEST_FLOATS = 100
"""In a step for a difference."""
_MARGIN = 0.05
"""Draws stay this share of the range off the bounds."""


def starting_point(fit: Mapping[str, Parameter], seed: int, try_at: Callable[[Array], object]) -> Array:
    """Seed 0 starts from the initial values. Others draw a start at which `try_at` raises nothing."""
    initial, random = np.array([each.initial for each in fit.values()]), np.random.default_rng(seed)
    for attempt in range(_DRAWS if seed else 0):
        drawn = np.array([_draw(each, random) for each in fit.values()])
        point = initial + (drawn - initial) * _RETREAT**attempt
        try:
            try_at(point)
        except (RunError, StudyError):
            continue
        return np.asarray(point)
    try:
        try_at(initial)
    except RunError as error:
        raise RunError(f"with the initial values of [fit], {error}", error.status) from None
    return initial


def _draw(parameter: Parameter, random: np.random.Generator) -> float:
    initial, low, high = parameter
    if math.isinf(high - low):
        return parameter.inside(initial * math.exp(random.normal(0, _LOG_SPREAD)) if initial else random.normal())
    return parameter.between(random.uniform(_MARGIN, 1 - _MARGIN))


def difference_step(parameter: Parameter, value: float, wanted: float) -> float:
    """A step of about some size, that stays within the bounds and is exact in floats."""
    step = min(max(wanted, _FEWEST_FLOATS * math.ulp(value)), (parameter.high - parameter.low) / 4)
    return (value + (step if value + step < parameter.high else -step)) - value
