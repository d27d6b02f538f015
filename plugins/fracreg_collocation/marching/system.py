"""What the march through time needs of the equations, whether they are in one variable or on a mesh in space."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fracreg.api import Array, Expr, Problem
from fracreg.language.operators import Delayed, Operator
from fracreg.language.survey import highest_value

NOTHING = np.empty((0, 1))


class Block(NamedTuple):
    """Unknowns that have the same operators in time, and so are marched as the columns of one array."""

    unknowns: tuple[str, ...]
    operators: tuple[Operator, ...]
    """The identity comes first."""
    width: int
    only_integrated: bool
    """Whether the equations hold only integrals of them, so that finding them means differentiating."""

    @property
    def is_algebraic(self) -> bool:
        """Whether the equations hold no derivative of them in time."""
        return all(operator.order.value <= 0 for operator in self.operators)

    def unknown_of(self, column: int) -> str:
        """The unknown that a column belongs to."""
        return self.unknowns[column * len(self.unknowns) // self.width]


class Element(NamedTuple):
    """A stretch of time, and the operators on it as functions of each block's free values: those of P in `shapes`."""

    start: float
    offsets: Array
    """The nodes' distances from `start`, which keep their digits when `times` cannot."""
    times: Array
    length: float
    stretch: float
    matrices: Sequence[Array]
    """For each block, a matrix for each operator, or one for each column if an order varies in space."""
    known: Sequence[Array]
    """For each block, what each operator gives when the free values are 0, by node and column."""
    opens: bool
    """Whether it starts at a singular point."""
    delicate: bool
    """Whether formulas that cancel at that point must be right relative to their own size."""

    @property
    def key(self) -> bytes:
        """Equal for elements with the same matrices."""
        return b"".join([matrices.tobytes() for matrices in self.matrices])


class Between(NamedTuple):
    """Some times on an element, and the matrix that interpolates from its nodes to them."""

    times: Array
    weights: Array


class Growth(NamedTuple):
    """The fastest modes of the linearised equations that grow."""

    speed: float
    """The largest |λ| among them, which limits the step."""
    rate: float
    """The largest Re λ."""


class Equations(ABC):
    """The collocation equations on one element. Free values come as one array for each block, by node and column."""

    @abstractmethod
    def solve(self, guess: Sequence[Array], weights: Sequence[Array]) -> Sequence[Array] | None:
        """The free values, to within 1 in each times its weight. None if Newton's method fails.

        The methods below speak of those values.
        """

    def positives(self) -> Array:
        """What must not be negative, such as the base of a root, with a column for each node."""
        return NOTHING

    def hidden_feature(self, in_strip: bool) -> float | System | None:
        """If a formula does something that the nodes miss: the share of the element before it, or a finer mesh."""
        return None

    def growth(self, orders: Mapping[Operator, float], horizon: float) -> Growth:
        """The modes that grow by more than a factor e within a time. Equations that are only replayed need not say."""
        raise NotImplementedError

    def modes(self, orders: Mapping[Operator, float]) -> Array:
        """The λ of the linearised equations, those that fade too, as far as they can be told."""
        return np.zeros(1)

    def assume(self, guess: Sequence[Array]) -> Sequence[Array] | None:
        """Take a guess for the solution, if there are switches to carry across."""
        return None

    def values_of(self, formula: Expr, between: Between | None = None) -> Array:
        """A formula in the terms, with a row for each node or other time, and a column for each component or point."""
        raise NotImplementedError

    def switches(self) -> Array:
        """The switches in the unknowns at whose zeros the march must stop, with a column for each node."""
        return NOTHING

    def noise(self) -> Sequence[Array] | None:
        """By how much rounding in the terms moves the free values, if that can be told."""
        return None

    def finer_system(self, values: Sequence[Array], allowed: Sequence[Array], may_coarsen: bool) -> System | None:
        """A system on a finer mesh in space, if each block's values at some nodes are too rough for this one.

        With `may_coarsen`, the mesh may also lose edges that those values do not need.
        """
        return None

    def is_rough(self, values: Sequence[Array], allowed: Sequence[Array]) -> bool:
        """Whether they are."""
        return False


class System(ABC):
    """A problem's equations, with any space already discretised."""

    problem: Problem
    blocks: Sequence[Block]
    resolution: float
    """The share of a stretch between breakpoints that may be left unresolved at its start."""
    has_switches: bool
    """Whether its equations give any."""
    iterates = False
    """Whether a good guess saves it much work."""
    may_jump: bool
    """Whether they may jump at a time that is not known beforehand."""

    @abstractmethod
    def starts(self, block: int) -> Array:
        """A block's initial values, with a row for each derivative."""

    @abstractmethod
    def on(self, element: Element) -> Equations:
        """The equations on an element."""

    def require_positive(self, values: Array, times: Array, tolerance: float) -> None:
        """Fail if any of its equations' `positives` were negative, by more than the tolerance explains."""
        raise NotImplementedError

    def lead(self, keys: Sequence[tuple[int, int]]) -> tuple[int, int]:
        """Among some blocks' operators, the one of the highest order."""
        operators = {key: self.blocks[key[0]].operators[key[1]] for key in keys}
        present = [key for key, operator in operators.items() if not isinstance(operator, Delayed)]
        return max(present, key=lambda key: highest_value(operators[key].order, self.problem.axes))

    def components(self, block: int) -> Array:
        """Which components of a whole vector a block's columns are."""
        return np.arange(self.blocks[block].width)

    def positions(self, block: int) -> Mapping[str, Array]:
        """The coordinates in space of a block's columns."""
        return {}

    def local_sizes(self, block: int, magnitudes: Array) -> Array:
        """The size of the solution near each column, from the magnitude of each."""
        return magnitudes

    def overall_size(self, block: int, sizes: Array) -> Array:
        """The size of the unknown that each column belongs to, or one for all."""
        return sizes

    def mean_magnitudes(self, block: int, values: Array) -> Array:
        """For each row of a block's values, about their magnitude averaged over space. It is 0 if that has no mesh."""
        return np.zeros(len(values))

    def influence(self, block: int) -> Array | float:
        """What a change of 1 in each column does to its unknown."""
        return 1.0

    def adopt(self, block: int, values: Array, source: System) -> Array:
        """Values from the mesh of an earlier system, on this one's."""
        return values

    def adopt_past(self, block: int, values: Array, source: System) -> Array:
        """The same for what a memory holds."""
        return self.adopt(block, values, source)
