"""The thin stretches in which a solution is left unresolved, until a value there is asked for."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fracreg.api import Array, Problem, RunError, Solution

TIME_STRIP = 1e-4
"""The share of a segment, at its start, that is left for a finer solution. Where the initial values disagree with the
conditions, a layer there is as thin as the root of the time, and no mesh follows it all the way down."""


class Strip(NamedTuple):
    """A thin stretch of one axis, next to a singular point, in which a solution is not resolved."""

    axis: int
    point: float
    reach: float
    """From the point to the strip's other edge, with its sign."""
    finer: float
    """The share of that which a solution for this strip leaves unresolved in its turn."""

    def depths(self, points: Array) -> Array:
        """For each point, 0 if it is outside, and otherwise how many finer solutions it takes to reach it."""
        shares = (points - self.point) / self.reach
        inside = (shares > 0) & (shares < 1)
        return np.where(inside, np.ceil(np.log(np.where(inside, shares, 1)) / np.log(self.finer)), 0).astype(int)


Zoom = Callable[[Problem, Strip, int, float], Solution]
"""Solves a problem again for some depth of a strip, to a tolerance."""


def solved_in(outer: Solution, strip: Strip, depth: int, zoom: Zoom, tolerance: float) -> Solution | str:
    """The solution in part of a strip of an `outer` one, or why there is none."""
    name, distance = outer.problem.names[strip.axis], abs(strip.reach) * strip.finer ** (depth - 1)
    complaint = f"within {distance:.1g} of {name} = {strip.point:g}, the solution cannot be resolved"
    try:
        found = zoom(outer.problem, strip, depth, tolerance)
    except RunError as error:
        return f"{complaint}: {error}"
    outer_size = (outer.error_estimate or 0) / (outer.relative_estimate or 1)
    is_sound = (found.error_estimate or 0) <= tolerance * outer_size or (found.relative_estimate or 0) <= tolerance
    return found if is_sound else f"{complaint} to the tolerance."
