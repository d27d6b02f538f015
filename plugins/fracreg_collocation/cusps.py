"""Walls and breakpoints at which a solution changes as a power below 1 of the distance, whatever the cause.

The element at such a cusp errs by far more than its last coefficients, and hardly less in the next pass. Where floats
let it be no shorter, every pass errs alike. So its error is measured: the elements further out follow the power well,
and tell what the value at the point should be.
Method: Aitken's extrapolation of a geometric sequence.
"""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from fracreg.api import Array, Problem
from fracreg.numerics import legendre
from fracreg_collocation.solution import CollocationSolution
from fracreg_collocation.space.layout import SHORTEST, Layout

_STRIDE = 2.5
_DISTANCES = np.append(0, 3 * _STRIDE ** np.arange(5))
"""From a point, in lengths of the element there. Nearer than 3, a memory carries that element's own error."""
_SAME_POWER = 0.2
"""Two measures of a power that differ by less than this share show a cusp."""
_SAFETY = 2.0
"""An error at a cusp spreads along the line. In a flux or an eigenvalue, it was seen to be 1.4 times as large."""
_MOMENTS = 12
"""The most times at which a solution that evolves is examined."""
_NEAREST_TO_0 = 1e-250
_NEARLY_SHORTEST = 50
"""Grading stops at ten times the shortest length, and a staggered mesh may stop further out."""


def shortest_at(point: float) -> float:
    """The least length of an element beside a point of a line."""
    return max(SHORTEST * abs(point), _NEAREST_TO_0)


class Cusp(NamedTuple):
    """One side of a point, at which an element of some `length` leaves a relative `error`."""

    axis: int
    point: float
    side: int
    power: float
    """Of the length, as which that error falls."""
    length: float
    error: float
    shortest: float
    """The least length that floats allow there."""

    def length_for(self, error: float) -> float:
        """That which leaves some error, or else the shortest."""
        return max(math.exp(min(math.log(self.length) + math.log(error / self.error) / self.power, 0)), self.shortest)

    def at_best(self) -> "Cusp":
        """With an element that is as short as floats allow."""
        return self._replace(length=self.shortest, error=self.error * (self.shortest / self.length) ** self.power)

    def is_beyond(self, tolerance: float) -> bool:
        """Whether it misses a tolerance with an element that can hardly be shorter."""
        return self.error > tolerance and self.length < _NEARLY_SHORTEST * self.shortest

    def advice(self, problem: Problem) -> str:
        """For a run whose tolerance it is beyond. A grid is measured from its middle, wherever the origin is."""
        can_move = self.point and not problem.needs_grid
        remedy = "Move the origin there." if can_move else "Change to a coordinate that spreads that point out."
        place = f"{problem.names[self.axis]} = {self.point:g}"
        return f"A formula or a slope is infinite at {place}, and floats cannot come near enough. {remedy}"


def _short_elements(problem: Problem, layout: Layout) -> tuple[Array, Array]:
    """The fixed points that a mesh is graded toward, and the signed length of the element on each such side."""
    places, lengths = np.searchsorted(layout.edges, layout.fixed), np.pad(layout.lengths, 1, constant_values=math.inf)
    rooms = np.minimum(np.diff(np.concatenate([layout.edges[:1], layout.fixed, layout.edges[-1:]])), layout.width)
    points, steps = np.tile(layout.fixed + layout.origin, 2), np.append(-lengths[places], lengths[places + 1])
    is_graded = np.abs(steps) * _DISTANCES[-1] < np.append(rooms[:-1], rooms[1:])
    is_graded &= ~np.isin(points, list(problem.analysis.walls))  # Those have strips.
    return points[is_graded], steps[is_graded]


def _values(solution: CollocationSolution, unknown: str, places: Array) -> Array:
    """At an array of places on the line, with a first axis for some times."""
    problem, points = solution.problem, [places.ravel()]
    if problem.time is not None:
        times = solution.readily_known(problem.time, solution.edges[problem.time][1:])
        points.insert(problem.time, times[:: -(len(times) // _MOMENTS + 1)][::-1])
    return np.moveaxis(solution.unresolved(unknown, points), problem.domain.line, -1).reshape(-1, *places.shape)


def _errors_at_points(values: Array) -> tuple[Array, Array]:
    """From the values at `_DISTANCES`: the error of the first, and the power. Both are 0 where there is no cusp."""
    # These differences are blind to a constant and a slope, and grow by _STRIDE^power from each to the next.
    bends = values[..., 3:] - (1 + _STRIDE) * values[..., 2:-1] + _STRIDE * values[..., 1:-2]
    first_bend = values[..., 2] - _STRIDE * values[..., 1] + (_STRIDE - 1) * values[..., 0]
    with np.errstate(all="ignore"):
        near, far = np.moveaxis(np.log(bends[..., 1:] / bends[..., :-1]) / math.log(_STRIDE), -1, 0)
        errors = np.abs(bends[..., 0] / (_STRIDE**far - 1) - first_bend) / (_STRIDE - 1)
    is_cusp = (far > 0) & (far < 1) & (np.abs(near - far) < _SAME_POWER * far)
    return np.where(is_cusp, errors, 0), np.where(is_cusp, far, 0)


def cusps(solution: CollocationSolution, layout: Layout, is_observed: bool) -> Iterator[Cusp]:
    """Those of each unknown on a line. If a flux may be made from it, its error is relative to its range."""
    points, steps = _short_elements(solution.problem, layout)
    if not len(points):
        return
    axis, nodes = solution.problem.domain.line, legendre.gauss(layout.count)[0]
    places = points[:, None] + steps[:, None] * _DISTANCES
    places[:, 0] = np.nextafter(points, points + steps)
    is_alone = len(solution.problem.outputs) == 1 and not is_observed
    for name in solution.problem.outputs:
        values_at = partial(_values, solution, name)
        errors, powers = _errors_at_points(values_at(places))
        if not errors.any():
            continue
        # A cusp that is rounded off within the element leaves its polynomial smooth, and right.
        last = values_at(points[:, None] + steps[:, None] * (1 + nodes) / 2) @ legendre.analysis(layout.count)[-1]
        whole = values_at(layout.points(np.zeros(1)))
        size = np.abs(whole).max() if is_alone else np.ptp(whole)
        errors = _SAFETY * np.minimum(errors, layout.count**2 * np.abs(last)) / (size or math.inf)
        for at, moment in enumerate(errors.argmax(axis=0).tolist()):
            if error := float(errors[moment, at]):
                point, side, length = float(points[at]), int(np.sign(steps[at])), abs(steps[at])
                yield Cusp(axis, point, side, powers[moment, at], length, error, shortest_at(point))


def worst(found: Iterable[Cusp]) -> Cusp:
    """That with the largest error."""
    return max(found, key=lambda cusp: cusp.error, default=Cusp(0, 0.0, 1, 1.0, math.inf, 0.0, 0.0))
