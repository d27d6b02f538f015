"""What boxes and balls have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fracreg.arrays import Array
from fracreg.numerics.grids.line import Ends, Line

Walls = tuple[Ends, ...]
"""What holds for one unknown at the ends of each of a grid's lines."""
Face = tuple[int, int]
"""A line, and one of its ends."""
Inverse = Callable[[Array], Array]
"""Acts on the states of all the unknowns, which are stacked along a first axis."""


class Action(NamedTuple):
    """A linear operator in space: a derivative, or else a power of -Δ or an integral `across` some axes."""

    orders: tuple[int, ...]
    """Along each Cartesian axis."""
    across: tuple[int, ...] = ()
    alpha: float = 0.0
    """Twice the power. It is 0 for the integral."""
    spectral: bool = False

    def then_along(self, axis: int) -> "Action":
        """A derivative, and one more along an axis."""
        return Action(tuple(order + (index == axis) for index, order in enumerate(self.orders)))

    @property
    def order(self) -> float:
        """How many derivatives it amounts to."""
        return self.alpha or sum(self.orders)


class Grid(ABC):
    """With a `face`, a method acts on that wall alone, and keeps the axis across it with a length of 1."""

    lines: tuple[Line, ...]
    """Its directions, other than angles. They are the first of a state's own axes."""
    shape: tuple[int, ...]
    """Of a state."""
    coordinates: list[Array]
    """Of the points, along each Cartesian axis. They broadcast together."""
    masses: Array
    """The integral of a state is its sum with these."""
    is_nodal: bool
    """Whether a state holds values, so that two can be multiplied."""

    @property
    def size(self) -> int:
        """The number of entries in a state."""
        return int(np.prod(self.shape))

    def axis(self, line: int) -> int:
        """That of a line in a state, counted from the end."""
        return line - len(self.shape)

    def entries(self, face: Face, depth: int) -> Any:
        """An index of a face. Depth 0 gives its points or its ghosts, and depth 1 its values in a state."""
        line, end = face
        first = -1 - depth if end else depth
        return (..., slice(first, first + 1 or None), *[slice(None)] * (-1 - self.axis(line)))

    def on_face(self, face: Face) -> list[Array]:
        """The coordinates of a face's points."""
        varies = [each.ndim >= -self.axis(face[0]) and each.shape[self.axis(face[0])] > 1 for each in self.coordinates]
        return [
            each[self.entries(face, 0)] if own else each for each, own in zip(self.coordinates, varies, strict=True)
        ]

    def full(self, values: Any, face: Face | None = None) -> Array:
        """Values at the points, with all of the grid's axes written out."""
        shapes = [each.shape for each in (self.on_face(face) if face else self.coordinates)]
        return np.broadcast_to(values, np.broadcast_shapes(np.shape(values), *shapes))

    def integral(self, state: Array) -> Array:
        """Over the whole region."""
        return np.tensordot(state, self.masses, len(self.shape))

    @abstractmethod
    def normal(self, face: Face) -> Sequence[Any]:
        """The Cartesian components of a face's outward normal."""

    @abstractmethod
    def spread(self, state: Array) -> Array:
        """A state's values at the points."""

    @abstractmethod
    def at_points(self, action: Action, state: Array, walls: Walls, face: Face | None = None) -> Array:
        """An operator's values at the points."""

    @abstractmethod
    def weak(self, action: Action, state: Array, walls: Walls) -> Array:
        """Its state."""

    @abstractmethod
    def gather(self, values: Any, face: Face | None = None) -> Array:
        """The state of a function that is given at the points."""

    @abstractmethod
    def divergence(self, flux: Any, axis: int) -> Array:
        """The state of its derivative along a Cartesian axis."""

    @abstractmethod
    def averaged(self, action: Action, factor: Any, walls: Walls) -> Any:
        """A factor at the points times an operator, simplified so far that `inverse` can take sums of such."""

    @abstractmethod
    def averaged_divergence(self, axis: int, action: Action, factor: Any, walls: Walls) -> Any:
        """The same for the derivative of that product along a Cartesian axis."""

    @abstractmethod
    def inverse(self, entries: Mapping[tuple[int, int], Any], walls: Sequence[Walls]) -> Inverse:
        """For a matrix of those, by equation and unknown. It leaves the ghosts and any given values at 0."""

    @abstractmethod
    def sample(self, state: Array, points: Sequence[Array], orders: Sequence[int]) -> Array:
        """A derivative at scattered points, which go on a last axis."""

    @abstractmethod
    def on_grid(self, state: Array, points: Sequence[Array], orders: Sequence[int]) -> Array:
        """The same on the tensor product of some points along each Cartesian axis."""

    @abstractmethod
    def transfer(self, source: Any) -> Callable[[Array], Array]:
        """The function from the states of another grid of this kind to this one's."""

    @abstractmethod
    def with_lines(self, lines: Sequence[Line]) -> "Grid":
        """The same with other lines."""

    def saved(self) -> dict[str, Array]:
        """The arrays that define it."""
        return {f"{index}/{key}": each for index, line in enumerate(self.lines) for key, each in line.saved().items()}
