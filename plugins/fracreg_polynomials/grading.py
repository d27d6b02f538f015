"""Where the edges of elements go: evenly, and in geometric steps toward the points where a solution is singular."""

from typing import NamedTuple

import numpy as np

from fracreg.api import Array, Interval
from fracreg.numerics.grading import toward

_MOST_LEVELS = 12
"""So many steps reach 6e-8 of an element, below which training gains nothing."""
_GRADED_SHARE = 2 / 3
"""Of a given number of elements, if an end is rough."""
_CROWDED = 0.3
"""An even edge that is closer than this share of an element to a breakpoint gives way to it."""
_FEW_BREAKPOINTS = 8
"""Up to so many, each gets graded elements. With more, their own spacing is fine enough."""


class _Counts(NamedTuple):
    even: int
    at_rough_end: int
    at_breakpoint: int


def _automatic(interval: Interval) -> _Counts:
    """In one variable these reach 1e-10 on the gallery's singular starts. In two, 1e-7 within some seconds.

    A map has already stretched a singular start, so it needs fewer graded elements. So does a breakpoint at a higher
    order, which leaves the solution smoother.
    """
    if interval.role == "alone":
        return _Counts(8, 7 if interval.mapped else 9, 5 if interval.order > 1 else 11)
    if interval.role == "time":
        return _Counts(2, 1 if interval.mapped else 3, 2)
    return _Counts(8, 1, 1) if interval.mapped else _Counts(4, 3, 1)


def _given(interval: Interval, elements: int) -> _Counts:
    rough_ends = sum(interval.rough_ends)
    levels = min(int(_GRADED_SHARE * elements) // max(rough_ends, 1), _MOST_LEVELS)
    return _Counts(elements - rough_ends * levels, levels, 0)


def element_edges(interval: Interval, elements: int | str) -> Array:
    """Even elements, with the outer ones split geometrically toward rough ends."""
    counts = _automatic(interval) if isinstance(elements, str) else _given(interval, elements)
    edges = np.linspace(interval.start, interval.stop, counts.even + 1)
    if elements != 1 and interval.breakpoints:
        crowded = np.abs(edges[1:-1, None] - interval.breakpoints).min(axis=1) < _CROWDED * (edges[1] - edges[0])
        edges = np.union1d([interval.start, interval.stop, *interval.breakpoints], edges[1:-1][~crowded])

    parts = [edges]
    for rough, point, other in zip(interval.rough_ends, edges[[0, -1]], edges[[1, -2]], strict=True):
        if rough:
            parts.append(toward(point, other, counts.at_rough_end))
    if counts.at_breakpoint and len(interval.breakpoints) <= _FEW_BREAKPOINTS:
        for index in np.searchsorted(edges, interval.breakpoints):
            parts.append(toward(edges[index], edges[index + 1], counts.at_breakpoint))
            if interval.rough_ends[1]:  # The operator then reaches both ways, so the left side is singular too.
                parts.append(toward(edges[index], edges[index - 1], counts.at_breakpoint))
    return np.unique(np.concatenate(parts))
