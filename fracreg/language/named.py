"""The words by which plugins add operators to formulas."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from fracreg.arrays import Array
from fracreg.language.domain import Axis
from fracreg.language.operators import Derivative, Memory, Points
from fracreg.language.tree import Expr, number
from fracreg.numerics.kernels import Kernel


class NamedOperator(ABC):
    """An operator that formulas call as `name(operand, *arguments[, coordinate])`."""

    kind: ClassVar[str] = "operator"
    name: ClassVar[str]
    limits: ClassVar[Mapping[str, tuple[float, float]]] = {}
    """The name and the allowed range of each argument after the operand."""
    varying: ClassVar[bool] = False
    """Whether the arguments may depend on the coordinates."""

    @abstractmethod
    def operator(self, *arguments: Any, **unused: Any) -> Memory | Derivative:
        """What a call comes to. It gets one expression for each of `limits`."""


class MemoryOperator(NamedOperator):
    """An operator given by its kernel k: the integral of k(t - s) y⁽ᵐ⁾(s) ds from the start, m being `derivative`."""

    derivative: ClassVar[int] = 0

    @abstractmethod
    def kernel(self, *arguments: Any, **unused: Any) -> Kernel:
        """The kernel. It gets one number for each of `limits`."""

    def operator(self, *arguments: Expr) -> Memory | Derivative:
        """A convolution with that kernel."""
        return Convolution(type(self), arguments, self.derivative)


@dataclass(frozen=True)
class Convolution(Memory):
    """The operator of a `MemoryOperator`, with its arguments."""

    definition: type[MemoryOperator]
    values: tuple[Expr, ...]
    level: int

    @property
    def word(self) -> str:
        """The name that its plugin gave it."""
        return self.definition.name

    @property
    def order(self) -> Expr:
        """The level, less what the kernel integrates at short lags."""
        return number(self.level - 1 + self.kernel(self.level, {}).singularity)

    @property
    def arguments(self) -> tuple[Expr, ...]:
        """Those of the call."""
        return self.values

    def highest_level(self, axes: Sequence[Axis]) -> int:
        """Its level."""
        return self.level

    def levels(self, where: Points) -> Array:
        """The same everywhere."""
        return np.array(self.level)

    def kernel(self, level: int, where: Points) -> Kernel:
        """The same everywhere."""
        return self.definition().kernel(*(each.value for each in self.values))

    def after(self, derivatives: int) -> "Convolution":
        """The same kernel on a higher level."""
        return replace(self, level=self.level + derivatives)
