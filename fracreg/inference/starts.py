"""Where each seed's fit begins."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from fracreg.arrays import Array
from fracreg.errors import RunError, StudyError
from fracreg.inference.parameters import Parameter

_DRAWS = 30


def starting_point(fit: Mapping[str, Parameter], seed: int, try_at: Callable[[Array], object]) -> Array:
    """Seed 0 starts from the initial values. Others draw a start at which `try_at` raises nothing."""
    initial, random = np.array([each.initial for each in fit.values()]), np.random.default_rng(seed)
    for attempt in range(_DRAWS if seed else 0):
        drawn = np.array([_draw(each, random) for each in fit.values()])
        point = initial + (drawn - initial) * 0.85**attempt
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
        return parameter.inside(initial * math.exp(random.normal(0, 0.5)) if initial else random.normal())
    share = random.uniform(0.05, 0.95)
    return low * (high / low) ** share if high > 30 * low > 0 else low + (high - low) * share


def difference_step(parameter: Parameter, value: float, share: float) -> float:
    """A step for a finite difference that stays within the bounds."""
    step = min(share * max(abs(value), 0.01 * abs(parameter.initial) or 0.01), (parameter.high - parameter.low) / 4)
    return step if value + step < parameter.high else -step
