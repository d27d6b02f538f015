"""What must stay positive while a problem in space and time is marched."""

import numpy as np

from fracreg.api import Array, Problem, RunError
from fracreg.model.checks import require_real

_NEGATIVE = 10
"""Times the tolerance and its largest value, by which a diffusivity or the base of a root may be negative."""


def require_signs(problem: Problem, time: str, values: Array, times: Array, tolerance: float) -> None:
    """`values` has the least over space of each root's base and of each diffusivity, and then their largest."""
    least, largest = np.split(values, 2)
    least = least + _NEGATIVE * tolerance * np.abs(largest).max(axis=1, keepdims=True)
    roots = len(problem.analysis.radicands)
    require_real(least[:roots], times, time, 0)
    if len(negative := np.flatnonzero((least[roots:] < 0).any(axis=0))):
        raise RunError(
            f"the diffusivity is negative at {time} = {times[negative[0]]:.4g}, so the problem is ill-posed from "
            "there on. Check its sign, or end the domain sooner."
        )
