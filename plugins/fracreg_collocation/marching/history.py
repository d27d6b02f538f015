"""The past's share of a convolution, carried from one element to the next.

Method: if the kernel is a sum of exponentials, the past is held as one mode for each, ∫ exp(-rate (t - s)) f(s) ds.
An element multiplies the mode by a constant and adds its own share. Modes too fast to matter are left out, and are
rebuilt from the last few elements when a shorter step needs them. For any other kernel the past is kept as point
masses, many for the recent elements and few for the distant ones.
Cost: with exponentials, the same for every step. Otherwise, in proportion to the steps so far.
Source: Jiang, Zhang, Zhang and Zhang, Commun. Comput. Phys. 21, 2017.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from fracreg.api import Array, Exponentials, Kernel, RunError
from fracreg.numerics import legendre
from fracreg.numerics.kernels import FORGOTTEN
from fracreg_collocation.marching.shapes import Scalable, Shape

Transfer = Callable[[Array], Array]
"""Carries values, whose last axis runs over space, onto another mesh."""

_SPARE = 30.0
"""Modes are made ready for a lag this many times shorter than the one at hand, so that they are rebuilt seldom."""
_SURPLUS = 120
"""Modes are dropped only when there are this many too many, since the next singular point would need them again."""


class Piece(NamedTuple):
    """One accepted element of some unknowns, linked to the one before."""

    shape: Shape
    length: float
    data: Array
    """A column for each unknown, or for each degree of freedom in space."""
    mesh: Any
    """The system whose mesh those columns belong to."""
    before: Piece | None

    def backward(self) -> Iterator[Piece]:
        """This piece and all those before it."""
        piece: Piece | None = self
        while piece is not None:
            yield piece
            piece = piece.before


class Spectrum:
    """A kernel's exponentials, extended as shorter lags come up."""

    def __init__(self, kernel: Kernel, span: float) -> None:
        self.kernel, self.span = kernel, span
        self._shortest = span
        self._sum = kernel.exponentials(span, span)

    @property
    def exists(self) -> bool:
        """Whether the kernel has any."""
        return self._sum is not None

    def down_to(self, lag: float) -> Exponentials:
        """Those that have not faded over a lag."""
        if lag < self._shortest:
            self._shortest = lag / _SPARE**2
            self._sum = self.kernel.exponentials(self.span, self._shortest)
        assert self._sum is not None
        count = int(self._sum.rates.searchsorted(FORGOTTEN / lag))
        return Exponentials(self._sum.rates[:count], self._sum.weights[:count])

    def first(self, count: int) -> Array:
        """So many of the slowest rates, which an earlier lag must have needed."""
        assert self._sum is not None
        return self._sum.rates[:count]


@lru_cache(maxsize=512)
def _effect(shape: Shape, level: int, scaled_rates: bytes) -> tuple[Array, Scalable]:
    rates = np.frombuffer(scaled_rates)
    gains = shape.gains(level, rates)
    return np.exp(-rates)[:, None], Scalable(
        gains, Scalable.of(shape, np.abs(gains).max(axis=0, initial=0), level - 1).powers
    )


def effect(piece: Piece, data: Array, level: int, rates: Array) -> tuple[Array, Array]:
    """The share of each mode that is left after a piece, and what the piece adds to it."""
    left, gains = _effect(piece.shape, level, (rates * piece.length).tobytes())
    return left, gains.matrix @ (data * piece.length ** gains.powers[:, None])


class Modes(NamedTuple):
    """The past of one level, for kernels with the rates of a spectrum."""

    level: int
    spectrum: Spectrum
    values: Array

    def ready_for(self, lag: float, count: int, last: Piece, data_of: Callable[[Piece], Array]) -> Modes:
        """With at least so many modes, which a lag needs. Faster ones were fed only by the last few pieces."""
        if count <= len(self.values):
            return self
        rates = self.spectrum.down_to(lag / _SPARE).rates[len(self.values) :]
        added, fading = np.zeros((len(rates), self.values.shape[1])), np.ones((1, 1))
        for piece in last.backward():
            left, gained = effect(piece, data_of(piece), self.level, rates)
            added += fading * gained
            fading = fading * left
            if fading[0, 0] < np.exp(-FORGOTTEN):
                break
        return self._replace(values=np.concatenate([self.values, added]))

    def after(self, piece: Piece) -> Modes:
        """At the end of the next piece."""
        needed = len(self.spectrum.down_to(piece.length * piece.shape.nodes[0]).rates)
        values = self.values[: needed + _SURPLUS // 4] if len(self.values) > needed + _SURPLUS else self.values
        if not len(values):
            return self
        left, gained = effect(piece, piece.data, self.level, self.spectrum.first(len(values)))
        return Modes(self.level, self.spectrum, left * values + gained)

    def transferred(self, transfer: Transfer) -> Modes:
        """On another mesh."""
        return self._replace(values=transfer(self.values))


_DISTANT_NODES = 22
"""From its own length away, a kernel is a polynomial with so many terms on an element, to within 5.8^-22."""


class _Masses(NamedTuple):
    """Point masses, by their distances from the present."""

    distances: Array
    masses: Array
    length: float
    """Of the element that they stand for, while they are recent."""


class PointMasses(NamedTuple):
    """The past of one level, for a kernel with no exponentials."""

    level: int
    distant: _Masses
    recent: tuple[_Masses, ...] = ()

    @classmethod
    def empty(cls, level: int, width: int) -> PointMasses:
        """At the start."""
        return cls(level, _Masses(np.empty(0), np.empty((0, width)), 0.0))

    def convolve(self, kernel: Kernel, offsets: Array) -> Array:
        """The past's share at some distances from the present."""
        parts = (
            kernel.values(offsets[:, None] + each.distances) @ each.masses for each in (self.distant, *self.recent)
        )
        return np.asarray(sum(parts))

    def after(self, piece: Piece) -> PointMasses:
        """At the end of the next piece."""
        distant, recent = [self.distant], [_point_masses(piece, self.level)]
        for each in self.recent:
            if each.distances.min() + piece.length < each.length:
                recent.append(each._replace(distances=each.distances + piece.length))
            else:
                distant.append(_thinned(each))
        distances = np.concatenate([each.distances for each in distant]) + piece.length
        return PointMasses(
            self.level, _Masses(distances, np.concatenate([each.masses for each in distant]), 0.0), tuple(recent)
        )

    def transferred(self, transfer: Transfer) -> PointMasses:
        """On another mesh."""
        distant, *recent = (each._replace(masses=transfer(each.masses)) for each in (self.distant, *self.recent))
        return PointMasses(self.level, distant, tuple(recent))


def _point_masses(piece: Piece, level: int) -> _Masses:
    """A piece's level at the nodes of a rule, and the jump of the level below at its start."""
    shape = piece.shape
    if level > shape.base + 1 or (level > shape.base and shape.exponent < shape.base):
        raise RunError("a kernel with no exponentials cannot act on the derivative of a solution that is unbounded.")
    weighted = shape.weighted(level)
    jump = shape.after_start(level - 1) - shape.before_start(level - 1) if level > shape.base else 0 * weighted[0]
    matrix = Scalable.of(shape, np.vstack([weighted, jump]), level - 1).at(piece.length)
    return _Masses(piece.length * np.append(shape.quadrature[1], 1), matrix @ piece.data, piece.length)


def _thinned(recent: _Masses) -> _Masses:
    """A few masses at Gauss nodes, with the same integrals against polynomials."""
    nearest = recent.distances.min()
    shares = legendre.cardinal(2 * (recent.distances - nearest) / recent.length - 1, _DISTANT_NODES)
    distances = nearest + recent.length * (1 + legendre.gauss(_DISTANT_NODES)[0]) / 2
    return _Masses(distances, shares.T @ recent.masses, recent.length)


History = Modes | PointMasses
