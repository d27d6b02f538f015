"""The past's share of a convolution, carried from one element to the next.

Method: if the kernel is a sum of exponentials, the past is held as one mode for each, ∫ exp(-rate (t - s)) f(s) ds.
An element multiplies the mode by a constant and adds its own share. Modes too fast to matter are left out, and are
rebuilt from the last few elements when a shorter step needs them. For any other kernel, see `masses`.
Cost: the same for every step.
Source: Jiang, Zhang, Zhang and Zhang, Commun. Comput. Phys. 21, 2017.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fracreg.api import Array, Exponentials, Kernel
from fracreg.numerics.kernels import FORGOTTEN
from fracreg_collocation.marching.masses import PointMasses
from fracreg_collocation.marching.piece import Piece, Transfer
from fracreg_collocation.marching.shapes import Scalable, Shape

_SPARE = 30.0
"""Modes are made ready for a lag this many times shorter than the one at hand, so that they are rebuilt seldom."""
_SURPLUS = 120
"""Modes are dropped only when there are this many too many, since the next singular point would need them again."""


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


class Trail(NamedTuple):
    """Every piece so far, for delays to read. The lists are shared with earlier states, and may run on past `size`."""

    pieces: list[Piece]
    starts: list[float]
    size: int = 0

    def after(self, piece: Piece) -> Trail:
        """At the end of the next piece."""
        is_newest = 0 < self.size == len(self.pieces)
        pieces, starts = (
            (self.pieces, self.starts) if is_newest else (self.pieces[: self.size], self.starts[: self.size])
        )
        pieces.append(piece)
        starts.append(piece.start[0])
        return Trail(pieces, starts, self.size + 1)

    def transferred(self, transfer: Transfer) -> Trail:
        """Each piece keeps its own mesh."""
        return self


History = Modes | PointMasses | Trail
