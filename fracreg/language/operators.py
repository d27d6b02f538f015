"""Linear operators along one axis, as they stand in a term.

A method names the classes that it knows. Any other operator is refused before the method sees it.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from fracreg.arrays import Array
from fracreg.errors import StudyError
from fracreg.language.domain import Axis
from fracreg.language.program import evaluate
from fracreg.language.survey import highest_value
from fracreg.language.tree import ZERO, Expr, number
from fracreg.numerics.kernels import Kernel, PowerLaw
from fracreg.numerics.laplacian import laplacian_matrix
from fracreg.numerics.mesh import Mesh
from fracreg.numerics.orders import ceiling, ceilings
from fracreg.numerics.smoothness import Longest, divided

MAX_ORDER = 12
Points = Mapping[str, Array]
"""The values of the coordinates at some points."""


@dataclass(frozen=True)
class Operator(ABC):
    """A linear operator along one axis. With `at`, it is taken at that point alone."""

    at: float | None = field(default=None, kw_only=True)

    @property
    @abstractmethod
    def word(self) -> str:
        """What a formula calls it."""

    @property
    @abstractmethod
    def order(self) -> Expr:
        """How many derivatives it amounts to at short range: negative for an integral."""

    @property
    def arguments(self) -> tuple[Expr, ...]:
        """The formulas that it depends on."""
        return (self.order,)

    @property
    def local_order(self) -> int | None:
        """Its order if it is an ordinary derivative, else None."""
        return None

    @property
    def removes_coordinate(self) -> bool:
        """Whether its result is the same all along the axis."""
        return self.at is not None

    def highest_level(self, axes: Sequence[Axis]) -> int:
        """The highest ordinary derivative that it needs anywhere on the domain."""
        return ceiling(highest_value(self.order, axes))

    def taken_at(self, position: float | None) -> Self:
        """The same operator at one point."""
        return replace(self, at=position)

    def matrices(self, mesh: Mesh, where: Points, name: str) -> dict[int, Array]:
        """For each derivative that it needs, the matrix that acts on that derivative's Legendre coefficients.

        There is a row for each point of `where`, or one row if it removes its coordinate, `name`.
        """
        if self.at is not None:
            where = {name: np.array([self.at]).clip(mesh.edges[0], mesh.edges[-1])}
        return self._matrices(mesh, where[name], where)

    @abstractmethod
    def _matrices(self, mesh: Mesh, points: Array, where: Points) -> dict[int, Array]: ...


@dataclass(frozen=True)
class Derivative(Operator):
    """An ordinary derivative. That of order 0 is the identity."""

    times: int

    @property
    def word(self) -> str:
        """diff."""
        return "diff"

    @property
    def order(self) -> Expr:
        """Its whole order."""
        return number(self.times)

    @property
    def local_order(self) -> int:
        """Its whole order."""
        return self.times

    def _matrices(self, mesh: Mesh, points: Array, where: Points) -> dict[int, Array]:
        return {self.times: mesh.values(points)}


IDENTITY = Derivative(0)


@dataclass(frozen=True)
class Integral(Operator):
    """The integral over the whole axis."""

    @property
    def word(self) -> str:
        """integral."""
        return "integral"

    @property
    def order(self) -> Expr:
        """It needs no derivative."""
        return ZERO

    @property
    def removes_coordinate(self) -> bool:
        """Always."""
        return True

    def _matrices(self, mesh: Mesh, points: Array, where: Points) -> dict[int, Array]:
        return {0: mesh.integral()}


@dataclass(frozen=True)
class Laplacian(Operator):
    """(-Δ)^(alpha/2), with Fourier symbol |k|^alpha, of a function that is 0 outside the region."""

    alpha: Expr
    across: tuple[int, ...] = ()
    """The axes that it acts along together, on each of which it stands. It is empty for the one on an interval."""
    spectral: bool = False
    """Whether it is instead that power of -Δ with the problem's own conditions."""

    @property
    def word(self) -> str:
        """What a formula calls it."""
        return "spectral_laplacian" if self.spectral else "fractional_laplacian"

    @property
    def order(self) -> Expr:
        """Alpha."""
        return self.alpha

    def highest_level(self, axes: Sequence[Axis]) -> int:
        """It takes a condition at each end, as a second derivative does."""
        return 2

    def _matrices(self, mesh: Mesh, points: Array, where: Points) -> dict[int, Array]:
        if self.across:
            raise StudyError(f"this method's solution cannot give {self.word} on such a domain.")
        if self.alpha.value == 2:
            return {2: -mesh.values(points)}
        return {0: laplacian_matrix(mesh, points, self.alpha.value)}


@dataclass(frozen=True)
class Delayed(Operator):
    """Another operator, taken where a formula in the coordinate says, as in y(t - 7)."""

    inner: Operator
    argument: Expr

    @property
    def word(self) -> str:
        """A description, since a formula has no word for it."""
        return "of delay"

    @property
    def order(self) -> Expr:
        """That of the inner one."""
        return self.inner.order

    @property
    def arguments(self) -> tuple[Expr, ...]:
        """Those of the inner one, and its own."""
        return (*self.inner.arguments, self.argument)

    def _matrices(self, mesh: Mesh, points: Array, where: Points) -> dict[int, Array]:
        (name,) = self.argument.names
        moved = evaluate(self.argument, where).clip(mesh.edges[0], mesh.edges[-1])
        return self.inner.matrices(mesh, {**where, name: moved}, name)


@dataclass(frozen=True)
class Memory(Operator):
    """A kernel convolved, from the start of the axis, with an ordinary derivative: its level."""

    @property
    def is_stationary(self) -> bool:
        """Whether its kernel is the same at every point."""
        return self.order.is_number

    def longest(self, span: float) -> Longest:
        """The limit on elements that the quadrature of its kernel sets, on an axis of some length."""
        return lambda _: math.inf

    @abstractmethod
    def levels(self, where: Points) -> Array:
        """The derivative that the kernel acts on, at each point. A negative level is a repeated integral."""

    @abstractmethod
    def kernel(self, level: int, where: Points) -> Kernel:
        """The kernel that goes with a level, at some points."""

    @abstractmethod
    def after(self, derivatives: int) -> "Memory":
        """The operator that first takes so many ordinary derivatives, and then does this."""

    def _matrices(self, mesh: Mesh, points: Array, where: Points) -> dict[int, Array]:
        levels = np.broadcast_to(self.levels(where).clip(0), points.shape)
        matrices, finer = {}, divided(mesh.edges, self.longest(float(np.ptp(mesh.edges))))
        for level in np.unique(levels).tolist():
            rows = np.flatnonzero(levels == level)
            matrices[level] = np.zeros((len(points), len(mesh) * mesh.count))
            matrices[level][rows] = mesh.convolution(points[rows], self.kernel(level, where).select(rows), finer)
        return matrices


@dataclass(frozen=True)
class Fractional(Memory):
    """Caputo's derivative, or for a negative order Riemann and Liouville's integral. The order may vary.

    With m the ceiling of the order a, it is the convolution of t^(m - a - 1)/Γ(m - a) with the m-th derivative.
    """

    alpha: Expr

    @property
    def word(self) -> str:
        """What a formula calls it."""
        return "fractional_integral" if self.alpha.value < 0 else "caputo"

    @property
    def order(self) -> Expr:
        """Alpha."""
        return self.alpha

    def _orders(self, where: Points) -> Any:
        return self.alpha.value if self.alpha.is_number else evaluate(self.alpha, where)

    def levels(self, where: Points) -> Array:
        """The ceiling of the order."""
        return ceilings(np.asarray(self._orders(where)))

    def kernel(self, level: int, where: Points) -> PowerLaw:
        """The integral of what the order lacks to reach the level."""
        rest = level - self._orders(where)
        return PowerLaw(max(rest, 0.0) if self.alpha.is_number else rest.clip(0))

    def after(self, derivatives: int) -> "Fractional":
        """Caputo's derivative of an ordinary one has the sum of their orders."""
        return replace(self, alpha=self.alpha + derivatives)


@dataclass(frozen=True)
class RiemannLiouville(Fractional):
    """Riemann and Liouville's derivative, of the `inner`-th derivative. `alpha` is the sum of the two orders.

    A problem restates it as Caputo's derivative plus the terms of the initial values, so no method is given it.
    """

    inner: int = 0

    @property
    def word(self) -> str:
        """riemann_liouville."""
        return "riemann_liouville"

    def after(self, derivatives: int) -> "RiemannLiouville":
        """The initial values of the inner derivatives stay out of it."""
        return replace(self, alpha=self.alpha + derivatives, inner=self.inner + derivatives)


@dataclass(frozen=True)
class Componentwise(Memory):
    """An operator for each component of a vector that is kept whole. A method deals with each in its own right."""

    operators: tuple["Memory | Derivative", ...]

    @cached_property
    def _highest(self) -> "Memory | Derivative":
        return max(dict.fromkeys(self.operators), key=lambda operator: operator.order.value)

    def __hash__(self) -> int:
        return hash((self.at, len(self.operators), self._highest))

    @property
    def word(self) -> str:
        """What a formula calls it."""
        return self._highest.word

    @property
    def order(self) -> Expr:
        """The highest."""
        return self._highest.order

    def highest_level(self, axes: Sequence[Axis]) -> int:
        """That of the highest."""
        return self._highest.highest_level(axes)

    def levels(self, where: Points) -> Array:
        """It has none of its own."""
        raise TypeError("each component has its own operator")

    def kernel(self, level: int, where: Points) -> Kernel:
        """It has none of its own."""
        raise TypeError("each component has its own operator")

    def after(self, derivatives: int) -> "Componentwise":
        """For each component."""
        raised = [
            each.after(derivatives) if isinstance(each, Memory) else Derivative(each.times + derivatives)
            for each in self.operators
        ]
        return replace(self, operators=tuple(raised))
