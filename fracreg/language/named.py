"""The words by which plugins add operators to formulas."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from fracreg.arrays import Array
from fracreg.errors import StudyError
from fracreg.language.domain import Axis
from fracreg.language.from_end import FromEnd
from fracreg.language.operators import Componentwise, Derivative, Memory, Points, RiemannLiouville
from fracreg.language.program import evaluate
from fracreg.language.tree import Expr, number, terms_of
from fracreg.language.vectors import WrongForm
from fracreg.numerics.kernels import Kernel
from fracreg.numerics.smoothness import Longest, smooth_length

if TYPE_CHECKING:
    from fracreg.language.scope import Scope

_MOST_ECHOES = 8
"""Of a kernel's landmarks, which mostly lie together."""


def arguments_of(word: str, names: Sequence[str], given: Sequence[Expr]) -> Sequence[Expr]:
    """The first of the arguments after an operand, one for each name."""
    arguments = given[: len(names)]
    if len(arguments) < len(names) or any(each.has_flux or terms_of([each]) for each in arguments):
        raise StudyError(
            f"{word} is called as {word}({', '.join(['y', *names])}), and only y may mention the unknowns."
        )
    return arguments


class NamedOperator(ABC):
    """An operator that formulas call by name."""

    kind: ClassVar[str] = "operator"
    name: ClassVar[str]

    @abstractmethod
    def call(self, scope: Scope, arguments: Sequence[Expr]) -> Expr:
        """What a call with these arguments comes to."""


class DummyOperator(NamedOperator):
    """One that is called as `name(body, dummy, low, high)`, where the body mentions a name of the user's choice."""

    @abstractmethod
    def over(self, scope: Scope, body: Callable[[Expr], Expr], dummy: Axis) -> Expr:
        """What a call comes to. `body` reads that formula with a value for the dummy."""


class OperandOperator(NamedOperator):
    """One that is called as `name(operand, *arguments[, coordinate])`."""

    limits: ClassVar[Mapping[str, tuple[float, float]]] = {}
    """The name and the allowed range of each argument after the operand."""
    varying: ClassVar[bool] = False
    """Whether the arguments may depend on the coordinates."""
    in_space: ClassVar[bool] = False
    """Whether it acts in space unless told otherwise."""

    @abstractmethod
    def operator(self, *arguments: Any, **unused: Any) -> Memory | Derivative | FromEnd:
        """The operator. It gets one expression for each of `limits`."""

    def expression(self, scope: Scope, operand: Expr, axis: int, *arguments: Any, **unused: Any) -> Expr:
        """That on an operand. An operator that is a sum of several gives the sum."""
        return scope.apply(self.operator(*arguments), operand, axis)

    def call(self, scope: Scope, arguments: Sequence[Expr]) -> Expr:
        """With its arguments checked."""
        operand, own = arguments[0], arguments_of(self.name, list(self.limits), arguments[1:])
        axis = scope.axis_named(self.name, arguments[1 + len(own) :], self.in_space)
        if not any(each.has_terms for each in own):
            return self.expression(scope, operand, axis, *self._checked(scope, own))
        is_single = type(self).expression is OperandOperator.expression and not self.in_space
        if not is_single or any(each.names or each.size not in (0, operand.size) for each in own):
            raise WrongForm(f"here {self.name} cannot take that vector, of one constant for each component.")
        rows = list(zip(*(np.broadcast_to(evaluate(each, {}), operand.size).tolist() for each in own), strict=True))
        distinct: dict[Any, Any] = {
            row: self.operator(*self._checked(scope, list(map(number, row)))) for row in set(rows)
        }
        if len(distinct) > 1 and any(isinstance(each, RiemannLiouville) for each in distinct.values()):
            raise WrongForm(f"here {self.name} takes one order for all the components.")
        operator = Componentwise(tuple(map(distinct.__getitem__, rows))) if len(distinct) > 1 else distinct[rows[0]]
        return scope.apply(operator, operand, axis)

    def _checked(self, scope: Scope, arguments: Sequence[Expr]) -> Sequence[Expr]:
        if any(each.is_opaque for each in arguments):
            raise StudyError(f"the order of {self.name} may be a formula or a table, but not a Python function.")
        for (name, (low, high)), argument in zip(self.limits.items(), arguments, strict=True):
            if not (argument.is_number or self.varying):
                raise StudyError(f"{self.name} needs a constant {name}.")
            complaint = f"the {name} of {self.name} must stay within [{low:g}, {high:g}], but is"
            scope.require_range(argument, low, high, complaint)
        return arguments


class MemoryOperator(OperandOperator):
    """An operator given by its kernel k: the integral of k(t - s) y⁽ᵐ⁾(s) ds from the start, m being `derivative`."""

    derivative: ClassVar[int] = 0
    starts_from_zero: ClassVar[bool] = False
    """Whether to refuse an equation in which it would have to be other than 0 at the start."""

    @abstractmethod
    def kernel(self, *arguments: Any, **unused: Any) -> Kernel:
        """The kernel. It gets one number for each of `limits`."""

    def operator(self, *arguments: Expr) -> Memory | Derivative:
        """A convolution with that kernel."""
        return Convolution(self.derivative, type(self), arguments)


@dataclass(frozen=True)
class KernelMemory(Memory):
    """A convolution with one kernel, which acts on one level."""

    level: int

    @property
    @abstractmethod
    def own_kernel(self) -> Kernel:
        """That kernel."""

    @cached_property
    def order(self) -> Expr:
        """The level, less what the kernel integrates at short lags."""
        return number(self.level - 1 + self.own_kernel.singularity)

    def highest_level(self, axes: Sequence[Axis]) -> int:
        """Its level."""
        return self.level

    def levels(self, where: Points) -> Array:
        """The same everywhere."""
        return np.array(self.level)

    def kernel(self, level: int, where: Points) -> Kernel:
        """The same everywhere."""
        return self.own_kernel

    def longest(self, span: float) -> Longest:
        """From the kernel's values."""
        length = _smooth_length(self, span)
        return lambda _: length

    def echoes(self, points: Array, start: float, stop: float) -> Array:
        """Where any narrow peak of the kernel brings some points back, within a range."""
        lags = self.own_kernel.landmarks(stop - start)
        found = np.add.outer(points, lags[:: len(lags) // _MOST_ECHOES + 1])
        return np.asarray(found[found < stop])

    def after(self, derivatives: int) -> KernelMemory:
        """The same kernel on a higher level."""
        return replace(self, level=self.level + derivatives)


@lru_cache(maxsize=64)
def _smooth_length(operator: KernelMemory, span: float) -> float:
    return smooth_length(operator.own_kernel, span)


@dataclass(frozen=True)
class Convolution(KernelMemory):
    """The operator of a `MemoryOperator`, with its arguments."""

    definition: type[MemoryOperator]
    values: tuple[Expr, ...]

    @property
    def word(self) -> str:
        """The name that its plugin gave it."""
        return self.definition.name

    @property
    def arguments(self) -> tuple[Expr, ...]:
        """Those of the call."""
        return self.values

    @cached_property
    def own_kernel(self) -> Kernel:
        """By its plugin."""
        return self.definition().kernel(*(each.value for each in self.values))
