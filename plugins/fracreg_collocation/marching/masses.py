"""The past's share of a convolution whose kernel is no sum of exponentials.

Method: the past is kept as point masses. A recent element has many, for the kernel's singularity. From its own length
away the kernel is a polynomial on it, and a few masses with the same moments serve. Neighbours then merge likewise.
Cost: for each step, the logarithm of the steps so far. If the kernel limits the merging, in proportion to them.
Source: Barnes and Hut, Nature 324, 1986.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fracreg.api import Array, Kernel, RunError
from fracreg.numerics import legendre
from fracreg.numerics.smoothness import Longest
from fracreg_collocation.marching.piece import Piece, Transfer
from fracreg_collocation.marching.shapes import Scalable

_DISTANT_NODES = 22
"""From its own length away, a kernel is a polynomial with so many terms on an element, to within 5.8^-22."""


class _Group(NamedTuple):
    """The masses of some neighbouring elements."""

    start: float
    length: float
    distance: float
    """From its end to the present."""
    offsets: Array
    """Of the masses, back from its end."""
    sources: Array
    """Their times, which keep their digits however far back they lie."""
    masses: Array

    @property
    def is_thin(self) -> bool:
        return len(self.offsets) == _DISTANT_NODES

    def thinned(self) -> _Group:
        """With a few masses at Gauss nodes, that have the same integrals against polynomials."""
        shares = legendre.cardinal(2 * self.offsets / self.length - 1, _DISTANT_NODES)
        offsets = self.length * (1 + legendre.gauss(_DISTANT_NODES)[0]) / 2
        return self._replace(offsets=offsets, sources=self.start + offsets[::-1], masses=shares.T @ self.masses)

    def joined(self, later: _Group) -> _Group:
        offsets, masses = (
            np.append(self.offsets + later.length, later.offsets),
            np.concatenate([self.masses, later.masses]),
        )
        return _Group(
            self.start,
            self.length + later.length,
            later.distance,
            offsets,
            np.append(self.sources, later.sources),
            masses,
        )


def _group_of(piece: Piece, level: int) -> _Group:
    """A piece's level at the nodes of a rule, and the jump of the level below at its start."""
    shape = piece.shape
    if level > shape.base + 1 or (level > shape.base and shape.exponent < shape.base):
        raise RunError("a kernel with no exponentials cannot act on the derivative of a solution that is unbounded.")
    weighted = shape.weighted(level)
    jump = shape.after_start(level - 1) - shape.before_start(level - 1) if level > shape.base else 0 * weighted[0]
    matrix = Scalable.of(shape, np.vstack([weighted, jump]), level - 1).at(piece.length)
    offsets = piece.length * np.append(shape.quadrature[1], 1)
    return _Group(
        piece.start[0], piece.length, 0.0, offsets, piece.start[0] + (piece.length - offsets), matrix @ piece.data
    )


class PointMasses(NamedTuple):
    """The past of one level."""

    level: int
    longest: Longest
    groups: tuple[_Group, ...] = ()
    """From the oldest. The first may hold all those that can merge no further."""
    has_settled: bool = False
    """Whether it does."""

    def convolve(self, kernel: Kernel, offsets: Array) -> Array:
        """The past's share at some distances from the present."""
        distances = np.concatenate([each.distance + each.offsets for each in self.groups])
        sources = np.concatenate([each.sources for each in self.groups])
        masses, (nearest, furthest) = np.concatenate([each.masses for each in self.groups]), kernel.support
        if math.isinf(self.longest(sources[0])):  # The masses are few, and a factor may magnify the faintest of them.
            furthest = math.inf
        felt = (distances + offsets[-1] >= nearest) & (distances <= furthest)
        return np.asarray(kernel.from_sources(offsets[:, None] + distances[felt], sources[felt]) @ masses[felt])

    def after(self, piece: Piece) -> PointMasses:
        """At the end of the next piece."""
        moved = [each._replace(distance=each.distance + piece.length) for each in self.groups]
        settled, groups = moved[: self.has_settled], list[_Group]()
        for group in moved[self.has_settled :]:
            length = groups[-1].length + group.length if groups else np.inf
            if length <= min(group.distance, self.longest(groups[-1].start) if groups else 0):
                groups[-1] = groups[-1].joined(group).thinned()
            else:
                groups.append(group.thinned() if group.length <= group.distance and not group.is_thin else group)
        if (
            len(groups) > 1
            and groups[0].is_thin
            and groups[0].length + groups[1].length > self.longest(groups[0].start)
        ):
            settled = [settled[0].joined(groups.pop(0)) if settled else groups.pop(0)]
        return self._replace(groups=(*settled, *groups, _group_of(piece, self.level)), has_settled=bool(settled))

    def transferred(self, transfer: Transfer) -> PointMasses:
        """On another mesh."""
        return self._replace(groups=tuple(each._replace(masses=transfer(each.masses)) for each in self.groups))
