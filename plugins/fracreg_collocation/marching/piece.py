"""One accepted element, as the histories keep it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from fracreg.api import Array
from fracreg_collocation.marching.shapes import Shape

Transfer = Callable[[Array], Array]
"""Carries values, whose last axis runs over space, onto another mesh."""


class Piece(NamedTuple):
    """One accepted element of some unknowns, linked to the one before."""

    shape: Shape
    length: float
    data: Array
    """A column for each unknown, or for each degree of freedom in space."""
    mesh: Any
    """The system whose mesh those columns belong to."""
    before: Piece | None
    start: tuple[float, float] = 0.0, 0.0
    """Two floats that add up to it."""

    def backward(self) -> Iterator[Piece]:
        """This piece and all those before it."""
        piece: Piece | None = self
        while piece is not None:
            yield piece
            piece = piece.before
