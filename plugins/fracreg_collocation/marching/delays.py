"""A delayed term on an element: read from the earlier pieces, or from the element itself where the lag is shorter.

After a breakpoint the nodes lie closer together than floats do, and so do their images after an earlier one. So a
delayed time is kept as two parts: the image of the segment's start, and the distance that it has moved from there.
Source: Bellen and Zennaro, Numerical Methods for Delay Differential Equations, Oxford, 2003, chapter 6.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fracreg.api import Array, evaluate
from fracreg.language.calculus import differentiate
from fracreg.language.operators import Delayed
from fracreg.language.switches import linear_zero
from fracreg.model.delays import same_time
from fracreg_collocation.marching.history import Trail
from fracreg_collocation.marching.piece import Piece
from fracreg_collocation.marching.segments import Segment

_ROUNDING = 8
"""Floats. An argument within so many of its tangent is taken as that, which keeps the digits of a short move."""


class Images(NamedTuple):
    """Some delayed times, each an anchor plus a move."""

    anchor: float
    moves: Array

    def since(self, time: tuple[float, float]) -> Array:
        """Their distances after a time that is given as two floats."""
        return self.moves - ((time[0] - self.anchor) + time[1])


class Lag:
    """One delayed operator, for one march."""

    def __init__(self, operator: Delayed, name: str, segments: Sequence[Segment]) -> None:
        self.argument, self.name, self.level = operator.argument, name, operator.inner.local_order or 0
        self.line = linear_zero(self.argument, name)
        self.cuts = np.array([*(each.start for each in segments), segments[-1].stop])
        self.margin = 2 * same_time(self.cuts[0], self.cuts[-1])
        self._ends = lru_cache(maxsize=1)(self._find_ends)

    def at(self, times: Array | float) -> Array:
        """The delayed times."""
        return (
            np.asarray((times - self.line[0]) * self.line[1])
            if self.line
            else evaluate(self.argument, {self.name: times})
        )

    def _snapped(self, time: float) -> float:
        """The breakpoint that a time is, but for rounding, or else that time."""
        after = int(self.cuts.searchsorted(time))
        near = self.cuts[max(after - 1, 0) : after + 1]
        nearest = float(near[np.abs(near - time).argmin()])
        return nearest if abs(nearest - time) <= self.margin else time

    def _find_ends(self, first: float, last: float) -> tuple[float, float, float]:
        """For a segment: the images of its ends, and the argument's slope at the first."""
        slope = self.line[1] if self.line else evaluate(differentiate(self.argument, self.name), {self.name: first})
        return self._snapped(float(self.at(first))), self._snapped(float(self.at(last))), float(slope)

    def images(self, segment: Segment, start: tuple[float, float], offsets: Array) -> Images:
        """Of some offsets from an element's start."""
        anchor, last, slope = self._ends(segment.first_time, segment.last_time)
        elapsed = (start[0] - segment.start) + start[1] + offsets
        moves = slope * elapsed
        if not self.line:
            direct = self.at(segment.inside(segment.start + elapsed)) - anchor
            rounding = _ROUNDING * np.spacing(max(abs(anchor), abs(segment.start)))
            moves = np.where(np.abs(direct - moves) < rounding * max(abs(slope), 1), moves, direct)
        # At the segment's end the image may be a breakpoint too, and rounding must not carry it past.
        is_last = np.abs(anchor + moves - last) <= self.margin
        return Images(anchor, np.where(is_last & (moves > last - anchor) & (last > anchor), last - anchor, moves))


def pieces_near(trail: Trail, images: Images) -> list[Piece]:
    """Those that hold some images, and perhaps a few more."""
    low, high = images.anchor + images.moves.min(), images.anchor + images.moves.max()
    first = bisect_left(trail.starts, np.nextafter(low, -np.inf), hi=trail.size)
    return trail.pieces[
        max(first - 1, 0) : max(bisect_right(trail.starts, np.nextafter(high, np.inf), hi=trail.size), 1)
    ]


def past_values(trail: Trail, level: int, images: Images, data_of: Callable[[Piece], Array]) -> Array:
    """A level at some times that are past, with a row for each. An edge belongs to the piece before it."""
    pieces = pieces_near(trail, images)
    starts = np.array([(each.start[0] - images.anchor) + each.start[1] for each in pieces])
    owners = (starts.searchsorted(images.moves) - 1).clip(0)
    values = None
    for owner in dict.fromkeys(owners.tolist()):
        piece, rows = pieces[owner], owners == owner
        shares = ((images.moves[rows] - starts[owner]) / piece.length).clip(0, 1)
        own = piece.shape.at(level, shares, piece.length) @ data_of(piece)
        values = np.empty((len(owners), own.shape[1])) if values is None else values
        values[rows] = own
    assert values is not None
    return values
