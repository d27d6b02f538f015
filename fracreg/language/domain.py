"""The coordinates of a problem: an optional time, and a region of space."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fracreg.arrays import Array

FARTHEST = 1e30
"""How far along an infinite axis formulas are searched."""
_NEAREST = 2.0**-10
"""The first cell of that search. Cells double from there, so each is as long as its distance from the origin."""
_SCANNED = 10.0
"""A scan of an infinite axis is even in asinh x up to this, and so reaches x = 11,000."""
_ROUNDED_WALL = 1e-14
"""A point this share of its size outside a ball is on its wall, but for rounding."""


class Axis(NamedTuple):
    """A coordinate and its range, whose ends may be infinite."""

    name: str
    start: float
    stop: float

    @property
    def bounded(self) -> bool:
        """Whether both ends are finite."""
        return math.isfinite(self.stop - self.start)

    @property
    def finite_ends(self) -> list[float]:
        """Those of its two ends that are finite."""
        return [end for end in (self.start, self.stop) if math.isfinite(end)]

    @property
    def origin(self) -> float:
        """Its first finite end, or 0."""
        return self.finite_ends[0] if self.finite_ends else 0.0

    def scan(self, count: int) -> Array:
        """Points that sample the axis: even if it is bounded, else spreading outward."""
        if self.bounded:
            return np.linspace(self.start, self.stop, count)
        first = -_SCANNED if math.isinf(self.start) else 0.0
        last = _SCANNED if math.isinf(self.stop) else 0.0
        return np.asarray(self.origin + np.sinh(np.linspace(first, last, count)))

    def cells(self, count: int) -> Array:
        """The edges of cells that cover the axis: so many even ones, or ones that double out to `FARTHEST`."""
        if self.bounded:
            return np.linspace(self.start, self.stop, count + 1)
        distances = 2.0 ** np.arange(math.log2(_NEAREST), math.log2(FARTHEST))
        edges = np.unique(self.origin + np.concatenate([-distances, [0], distances]))
        return edges[(edges >= self.start) & (edges <= self.stop)]


class Region(NamedTuple):
    """The axes of space, by their places among a domain's axes. Together they make a box, which may be infinite."""

    indices: tuple[int, ...]
    axes: tuple[Axis, ...]
    periodic: tuple[bool, ...]
    ball: bool
    """Whether it is only the ball inside that box."""

    @property
    def centre(self) -> list[float]:
        """That of a bounded one."""
        return [(axis.start + axis.stop) / 2 for axis in self.axes]

    @property
    def radius(self) -> float:
        """That of a ball."""
        return (self.axes[0].stop - self.axes[0].start) / 2

    def holds(self, points: Sequence[Array]) -> Array:
        """Which points of its box lie in it, given one array for each of its axes."""
        if not self.ball:
            return np.array(True)
        squares = sum((each - middle) ** 2 for each, middle in zip(points, self.centre, strict=True))
        return np.asarray(np.sqrt(squares) <= self.radius + _ROUNDED_WALL * (self.radius + np.abs(self.centre).max()))


class Domain(NamedTuple):
    """The axes in the order that the user gave, and which of them is time."""

    axes: tuple[Axis, ...]
    time: int | None
    """The axis along which the solution evolves from initial values."""
    periodic: tuple[str, ...] = ()
    ball: bool = False

    @property
    def region(self) -> Region | None:
        """All the other axes, if there are any. Conditions hold at their ends."""
        indices = tuple(index for index in range(len(self.axes)) if index != self.time)
        axes = tuple(self.axes[index] for index in indices)
        wraps = tuple(axis.name in self.periodic for axis in axes)
        return Region(indices, axes, wraps, self.ball and len(axes) > 1) if indices else None

    @property
    def space(self) -> Region:
        """The same, for code that has made sure that there is one."""
        assert self.region is not None
        return self.region

    @property
    def line(self) -> int:
        """The one axis of space, for code that has made sure that there is exactly one."""
        (index,) = self.space.indices
        return index


def grid(names: Sequence[str], points: Sequence[Array]) -> dict[str, Array]:
    """Coordinates that broadcast to the tensor product of `points`."""
    return dict(zip(names, np.ix_(*points), strict=True))
