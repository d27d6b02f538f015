"""The mesh along the axis of space, and the ways in which it is made finer."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fracreg.api import Array, Axis
from fracreg.language.cells import Find, Side
from fracreg.language.domain import FARTHEST
from fracreg.numerics.grading import toward
from fracreg.numerics.mesh import Mesh

SHORTEST = 1e-13
"""Of an element, as a share of its position. Its nodes are then still distinct floats."""
_NEIGHBOUR_RATIO = 6.5
"""The most by which neighbours may differ in length. A long element would hide what a short one passes into it."""
_MERGE_MARGIN = 1.0
"""Doubling an element multiplies its error by up to 2^degree. This share of the allowed error may result."""
_MOST_PARTS = 4
_GRADED_LEVELS = 3
_OFF_CENTRE = 0.42
"""Where the edges of the next pass lie in the elements of this one. Off the middle, so that no symmetry is shared."""
_MARGIN = 4
"""Floats by which formulas are read inside an element, so that they are on the right side of a jump at its edges."""
_TAIL_GROWTH = ((7, 2), (50, 3), (1000, 6), (math.inf, 12))
"""Up to each distance from the middle, in half-widths, the factor from one edge to the next. Far out, a power law is
too small for its relative error to matter."""
_EXTENSION = 1000
"""By which tails grow when the solution reaches their ends."""
_FURTHEST_PLACE = 0.8
"""In [-1, 1], at which an element is cut, so that no sliver is left."""


def _usual_growth(distance: float) -> float:
    return next(factor for limit, factor in _TAIL_GROWTH if distance < limit)


@dataclass(frozen=True, eq=False)
class Layout:
    """Edges, measured from `origin`. At an infinite end the last edge is where the axis is cut."""

    axis: Axis
    edges: Array
    count: int
    """The degree on each element, or the number of collocation points."""
    fixed: Array
    """The finite ends and the breakpoints: edges of every mesh, at which the solution may be singular."""
    bulk: tuple[float, float]
    """The axis, or the part of an infinite one where the data lie."""
    origin: float = 0.0
    is_half: bool = False
    """Whether it is the right half of a line on which the solution is even. Its axis then starts at 0."""

    def __len__(self) -> int:
        return len(self.edges) - 1

    @cached_property
    def lengths(self) -> Array:
        """Of the elements."""
        return np.diff(self.edges)

    @property
    def width(self) -> float:
        """Of the bulk."""
        return self.bulk[1] - self.bulk[0]

    def points(self, references: Array) -> Array:
        """The true coordinates of places in [-1, 1], with a row for each element, and kept inside it."""
        edges = self.edges + self.origin
        margins = np.minimum(
            _MARGIN * np.spacing(np.abs(edges)), np.min(np.diff(edges), initial=math.inf, where=np.diff(edges) > 0) / 2
        )
        points = Mesh(self.edges, 1).place(references).reshape(len(self), -1) + self.origin
        return np.asarray(np.minimum(np.maximum(points, (edges + margins)[:-1, None]), (edges - margins)[1:, None]))

    def side(self, references: Array) -> Side:
        """The elements as cells for an audit."""
        return Side(self.axis.name, self.edges[:-1] + self.origin, self.edges[1:] + self.origin, references)

    def with_edges(self, new: Array) -> Self | None:
        """With more edges, and whatever others keep neighbours alike. None if floats cannot hold any of them."""
        edges = self.edges
        while len(new := self._distinct(edges, new)):
            edges = np.union1d(edges, new)
            lengths = np.diff(edges)
            longest = np.where(lengths < self.width, _NEIGHBOUR_RATIO * lengths, math.inf)  # Tails grow faster.
            after_short = np.flatnonzero(lengths[1:] > longest[:-1]) + 1
            before_short = np.flatnonzero(lengths[:-1] > longest[1:])
            new = np.append(
                edges[after_short] + lengths[after_short] / 4, edges[before_short + 1] - lengths[before_short] / 4
            )
        return replace(self, edges=edges) if len(edges) > len(self.edges) else None

    @staticmethod
    def _distinct(edges: Array, new: Array) -> Array:
        after = np.searchsorted(edges, new).clip(1, len(edges) - 1)
        gaps = np.minimum(np.abs(new - edges[after - 1]), np.abs(edges[after] - new))
        return np.asarray(new[gaps > SHORTEST * np.abs(new) + 1 / FARTHEST**9])

    def split(self, excess: Array, singular: Array) -> Self | None:
        """With each element divided whose error is above the allowed one, by the factor `excess`.

        An element whose coefficients barely fall is `singular`. If it touches a fixed point, it is graded toward that.
        """
        at_left, at_right = np.isin(self.edges[:-1], self.fixed), np.isin(self.edges[1:], self.fixed)
        new = []
        for element in np.flatnonzero(excess > 1).tolist():
            left, right = self.edges[element : element + 2]
            at_breakpoint = (at_left[element] and element > 0) or (at_right[element] and element < len(self) - 1)
            if (singular[element] or at_breakpoint) and at_left[element] != at_right[element]:
                new.append(toward(*((left, right) if at_left[element] else (right, left)), _GRADED_LEVELS, 1 / 3))
            else:
                parts = int(np.clip(np.ceil(excess[element] ** (1 / self.count)), 2, _MOST_PARTS))
                new.append(np.linspace(left, right, parts + 1)[1:-1])
        return self.with_edges(np.concatenate(new)) if new else None

    def merged(self, excess: Array, kept: Array) -> Array:
        """The edges that are left if pairs of elements become one where that stays well within the allowed error.

        Those in `kept` stay, and so do those near any element that is not as smooth.
        """
        smooth = excess < _MERGE_MARGIN * 2.0**-self.count
        padded = np.pad(smooth, 1, constant_values=True)
        edges, lengths = self.edges, np.pad(self.lengths, 1, constant_values=math.inf)
        joined = self.lengths[:-1] + self.lengths[1:]
        removable = padded[:-3] & padded[1:-2] & padded[2:-1] & padded[3:] & ~np.isin(edges[1:-1], kept)
        removable &= joined < _NEIGHBOUR_RATIO / 2 * np.minimum(lengths[:-3], lengths[3:])
        for index in np.flatnonzero(removable[:-1]).tolist():  # No element joins both its neighbours.
            removable[index + 1] &= not removable[index]
        return edges[np.pad(~removable, 1, constant_values=True)]

    def split_at(self, finds: Sequence[Find]) -> Self | None:
        """With an edge at or near each of the features that an audit found. Its last side must be this mesh's."""
        elements = np.array([find.cell for find in finds], dtype=int)
        places = np.clip([find.places[-1] for find in finds], -_FURTHEST_PLACE, _FURTHEST_PLACE)
        return self.with_edges(self.edges[elements] + self.lengths[elements] * (1 + places) / 2)

    def reaching(self, distance: float, growth: Callable[[float], float] = _usual_growth) -> Self:
        """With tails at its infinite ends, out to a distance from the middle of the bulk.

        `growth` gives the factor from one edge to the next, for a distance in half-widths.
        """
        middle, edges = (self.bulk[0] + self.bulk[1]) / 2 - self.origin, [self.edges]
        for end, last in ((self.axis.start, self.edges[0]), (self.axis.stop, self.edges[-1])):
            reach = abs(last - middle)
            while math.isinf(end) and reach < min(distance, FARTHEST * self.width):
                reach *= growth(2 * reach / self.width)
                edges.append(np.array([middle + math.copysign(reach, end)]))
        return replace(self, edges=np.unique(np.concatenate(edges)))

    @property
    def reach(self) -> float:
        """The distance of its furthest edge from the middle of the bulk."""
        return float(np.abs(self.edges[[0, -1]] + self.origin - (self.bulk[0] + self.bulk[1]) / 2).max())

    def extended(self) -> Self | None:
        """With longer tails, or None if they are as long as they can be."""
        longer = self.reaching(_EXTENSION * self.reach)
        return longer if len(longer) > len(self) else None

    def halved(self) -> Self:
        """Its right half, with no sliver next to 0."""
        edges, fixed = self.edges[self.edges > 0], np.union1d(self.fixed[self.fixed > 0], 0)
        is_sliver = len(edges) > 1 and edges[0] not in fixed and edges[0] * _NEIGHBOUR_RATIO < edges[1] - edges[0]
        edges = np.append(0, edges[int(is_sliver) :])
        return replace(self, axis=self.axis._replace(start=0.0), edges=edges, fixed=fixed, is_half=True)

    def staggered(self, count: int) -> Self:
        """A mesh as fine as this one that shares only its fixed points, and reaches a little further."""
        inner = self.edges[:-1] + _OFF_CENTRE * self.lengths
        edges = np.union1d(self.fixed, self._distinct(self.edges, inner))
        return replace(self, edges=edges, count=count).reaching(2 * self.reach)
