"""How one line of elements is made finer: by a higher degree where a function is smooth, and by cuts where it is not.

Method: an element's error is what its Legendre series leaves out, if the coefficients go on falling as its upper half
does. Where they fall slowly, the sum of that half is largest at the end that has the layer or the singular point.
Source: Mavriplis, Comput. Methods Appl. Mech. Engrg. 116, 1994.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fracreg.api import Array
from fracreg.language.domain import FARTHEST
from fracreg.numerics.grids import walls
from fracreg.numerics.grids.elements import Elements

MOST_DEGREE = 20
_FASTEST_DECAY, _USUAL_DECAY, _SLOWEST_DECAY = 0.15, 0.4, 0.7
"""From one coefficient to the next: the most that is counted on, where nothing says, and at a corner."""
_SMOOTH_DECAY = 0.45
"""Up to this, a higher degree is cheaper than a cut toward an end."""
_ENTIRE_DECAY, _SMALL_RISE = 0.25, 2
"""But there it must fall as fast as the first, or need no more degrees than the second."""
_MOST_RISE, _LARGE_RISE = 1.5, 3.0
"""Elsewhere a degree grows by at most the first factor, since an entire function's series soon falls faster. If it
would need the second, the element is cut."""
_LEANING = 1.8
"""Times the upper half's sum at the other end, from which on that at one end shows a layer."""
_LEVELS, _LEAST_DEGREE = 2, 4
_FLOATS = 64
"""The shortest element has so many."""
BETWEEN_FLOATS = 2e-16
"""The strip of a ball, whose radius is measured from its wall. No point can be asked for inside it."""
_SHORTEST_AT_ORIGIN = 1e-30
_TAIL_GROWTH = 3.0
_EXTENSION = 8.0
"""By which a tail grows when the solution reaches its end."""
ARRIVED = 0.1
"""Of the allowed error, in the last element of a tail."""
_SHIFT = 0.08
"""Of the shorter element beside it, by which an edge moves from one pass to the next."""
_SHORT = 0.2
"""Of the width. An element that is shorter is one of many, and gains only one degree in each pass."""

Parts = tuple[list[float], list[int]]
"""What replaces an element: its new inner edges, and its parts' degrees."""


class Span(NamedTuple):
    """What stays the same along a line, however it is cut. Places are measured from the line's origin."""

    fixed: Array
    """The walls and the breakpoints."""
    cuts: tuple[bool, bool]
    """Whether each end stands for an infinite one."""
    middle: float
    width: float
    """Of the part where the data lie."""
    strip: float
    """The share of that width which may stay unresolved next to a singular point."""
    singular: frozenset[float] = frozenset()

    def least(self, line: Elements, place: float) -> float:
        """The shortest that an element may be."""
        if line.dimension > 1 and not place and line.origin:
            return _SHORTEST_AT_ORIGIN * self.width
        return _FLOATS * float(np.spacing(max(abs(place + line.origin), self.width)))

    def in_strips(self, line: Elements) -> Array:
        """Which elements lie within a strip."""
        inside = np.zeros(len(line.lengths), dtype=bool)
        for point in self.singular:
            inside |= (
                np.maximum(np.abs(line.edges[:-1] - point), np.abs(line.edges[1:] - point)) <= self.strip * self.width
            )
        return inside

    def reach(self, line: Elements) -> float:
        """The distance of the furthest edge."""
        return float(np.abs(line.edges[[0, -1]] - self.middle).max())


def _decay(sizes: Array, first: int) -> float:
    """From one coefficient to the next, between some degree and the last. Symmetry may make every other one 0."""
    fall = sizes[-2:].max() / (sizes[first - 1 : first + 1].max() + np.finfo(float).tiny)
    return float(min(max(fall ** (1 / (len(sizes) - 1 - first)), _FASTEST_DECAY), _SLOWEST_DECAY))


class Tail(NamedTuple):
    """What the series on one element leaves out."""

    error: float
    decay: float
    leaning: int | None
    """The end at which it gathers, if it does."""

    @classmethod
    def of(cls, series: Array) -> "Tail":
        """From coefficients, with a column for each function."""
        sizes, degree = np.abs(series).max(axis=1), len(series) - 1
        half, last, decay, rate = max(degree // 2, 2), float(sizes[-1]), _USUAL_DECAY, _USUAL_DECAY
        if degree >= _LEAST_DEGREE:
            decay, lately = (_decay(sizes, first) for first in (half, degree - 2))
            rate = min(decay, lately)
            last = max(last, rate * sizes[-2])
        error = 2 * last * rate / (1 - rate)
        if error <= 1:
            return cls(error, decay, None)
        signs = (-1.0) ** np.arange(half, degree + 1)
        left, right = (np.abs(each @ series[half:]).max() for each in (signs, np.abs(signs)))
        return cls(error, decay, 0 if left > _LEANING * right else 1 if right > _LEANING * left else None)


def with_parts(line: Elements, parts: Mapping[int, Parts]) -> Elements:
    """With some elements replaced."""
    edges = [float(line.edges[0])]
    degrees: list[int] = []
    for element, (edge, degree) in enumerate(zip(line.edges[1:].tolist(), line.degrees.tolist(), strict=True)):
        inner, own = parts.get(element, ([], [degree]))
        edges += [*inner, edge]
        degrees += own
    return replace(line, edges=np.array(edges), degrees=np.array(degrees))


def with_edges(line: Elements, span: Span, new: Array) -> Elements:
    """With more edges. Both parts of an element keep its degree."""
    edges = line.edges
    for edge in new.tolist():
        if edges[0] < edge < edges[-1] and np.abs(edges - edge).min() > span.least(line, edge):
            edges = np.union1d(edges, [edge])
    return replace(line, edges=edges, degrees=line.degrees[np.searchsorted(line.edges, edges[:-1], "right") - 1])


def _toward(line: Elements, element: int, end: int, distances: Array, degrees: Sequence[int]) -> Parts:
    """The parts of an element with edges at falling distances from one end, and degrees in the same order."""
    edges = line.edges[element + end] + (1 - 2 * end) * distances
    return (edges.tolist(), list(degrees)) if end else (edges[::-1].tolist(), list(degrees)[::-1])


def graded_part(line: Elements, span: Span, element: int, end: int, power: float, tolerance: float) -> Parts:
    """The parts of an element at one end of which a solution rises as a power."""
    least = span.least(line, line.edges[element + end]) / walls.RATIO / span.width
    distances, degrees = walls.graded(line.lengths[element] / span.width, power, tolerance, span.strip, least)
    return _toward(line, element, end, span.width * distances[1:], degrees.clip(max=MOST_DEGREE).tolist())


def _finer_part(line: Elements, span: Span, element: int, tail: Tail) -> Parts | None:
    degree, length = int(line.degrees[element]), float(line.lengths[element])
    raised = degree + math.ceil(math.log(tail.error) / -math.log(tail.decay))
    # A series that falls as a power looks geometric at first, so a large rise is not trusted next to a wall.
    at_wall = tail.leaning is not None and line.edges[element + tail.leaning] in span.fixed
    if at_wall:
        is_smooth = tail.decay <= _ENTIRE_DECAY or (tail.decay <= _SMOOTH_DECAY and raised <= degree + _SMALL_RISE)
    else:
        is_smooth = raised <= _LARGE_RISE * degree or (tail.leaning is None and raised <= MOST_DEGREE)
        raised = min(raised, math.ceil(_MOST_RISE * degree))
    if is_smooth and raised <= MOST_DEGREE:
        return [], [raised]
    if tail.leaning is None:
        can_split = length > 2 * span.least(line, line.edges[element])
        return ([line.edges[element] + length / 2], [min(raised, degree + 2, MOST_DEGREE)] * 2) if can_split else None
    place = line.edges[element + tail.leaning]
    distances = length * walls.RATIO ** np.arange(1, 1 + (_LEVELS if place in span.fixed else 1))
    if place not in span.fixed:  # What lies near this end may as well lie beyond it.
        distances = np.array([length / 3])
    if not len(distances := distances[distances > span.least(line, place)]):
        return None
    # On an infinite line the parts keep the degree, so that they hold the same polynomial and the same mass.
    least = degree if any(span.cuts) else min(degree, _LEAST_DEGREE)
    degrees = [max(degree - level, least) for level in range(len(distances) + 1)]
    return _toward(line, element, tail.leaning, distances, degrees)


def finer(line: Elements, span: Span, series: Sequence[Array], tolerance: float) -> tuple[Elements, Span, float]:
    """A line that follows some functions better, and their largest error on this one. Each may err by 1.

    A singular point that is still rough within a strip gets that strip, and is graded once and for all.
    """
    parts, singular, worst = {}, set(span.singular), 0.0
    for element in np.flatnonzero(~span.in_strips(line)).tolist():
        if (tail := Tail.of(series[element])).error <= 1:
            continue
        worst, ends = max(worst, tail.error), line.edges[element : element + 2].tolist()
        touched = [end for end in (0, 1) if ends[end] in span.fixed]
        if touched and line.lengths[element] <= span.strip * span.width:
            singular.add(ends[touched[0]])
            parts[element] = graded_part(line, span, element, touched[0], 0.0, tolerance)
        elif found := _finer_part(line, span, element, tail):
            parts[element] = found
    return with_parts(line, parts) if parts else line, span._replace(singular=frozenset(singular)), worst


def has_arrived(span: Span, series: Sequence[Array]) -> bool:
    """Whether some functions, each of which may err by 1, have reached a cut."""
    return any(np.abs(series[-end][:2]).sum(axis=0).max() > ARRIVED for end in (0, 1) if span.cuts[end])


def reaching(line: Elements, span: Span, distance: float) -> Elements:
    """With tails out to a distance from the middle, whose degrees fall outward."""
    edges, degrees = line.edges.tolist(), line.degrees.tolist()
    for end in (each for each in (0, 1) if span.cuts[each]):
        while (reach := abs(edges[-end] - span.middle)) < min(distance, FARTHEST * span.width):
            growth = min(1 + span.width / 2 / reach + reach / span.width, _TAIL_GROWTH)
            edges.insert(end * len(edges), span.middle + (2 * end - 1) * reach * growth)
            degrees.insert(end * len(degrees), max(degrees[-end] - 1, _LEAST_DEGREE))
    return replace(line, edges=np.array(edges), degrees=np.array(degrees)) if len(degrees) > len(line.degrees) else line


def extended(line: Elements, span: Span) -> Elements:
    """With much longer tails, if they can be."""
    return reaching(line, span, _EXTENSION * span.reach(line))


def for_next_pass(line: Elements, span: Span, direction: int) -> Elements:
    """With higher degrees, with all but the fixed edges moved, and closer to the singular points and infinity."""
    edges, lengths = line.edges.copy(), line.lengths
    is_free = ~np.isin(edges[1:-1], span.fixed)
    edges[1:-1] += direction * _SHIFT * np.minimum(lengths[:-1], lengths[1:]) * is_free
    gains = np.where((lengths < _SHORT * span.width) & (line.degrees < MOST_DEGREE / 2) | span.in_strips(line), 1, 2)
    moved, parts = replace(line, edges=edges, degrees=line.degrees + gains), {}
    for element, end in ((element, end) for element in range(len(lengths)) for end in (0, 1)):
        distance, place = walls.RATIO * moved.lengths[element], edges[element + end]
        if place in span.singular and distance > span.least(line, place):
            parts[element] = _toward(
                moved, element, end, np.array([distance]), [moved.degrees[element], line.degrees[element]]
            )
    return reaching(with_parts(moved, parts), span, np.nextafter(span.reach(line), math.inf))
