"""Caputo and Hadamard's derivative: Caputo's, in the logarithm of time.

    D^a y (t) = 1/Γ(m - a) ∫ log(t/s)^(m - a - 1) (s d/ds)^m y(s) ds/s, from a start above 0,

with m the ceiling of a. Since (s d/ds)^m is Σ S(m, k) s^k (d/ds)^k, with Stirling's numbers S, it is a sum of
convolutions of ordinary derivatives, each with a kernel that also depends on t. So it mixes with any other operator.
Source: Jarad, Abdeljawad and Baleanu, Adv. Difference Equ. 2012, 142.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from fracreg.api import Array, Derivative, Expr, Kernel, Memory, Scope, StudyError
from fracreg.language.named import KernelMemory, OperandOperator
from fracreg.language.operators import MAX_ORDER, Points
from fracreg.language.tree import ZERO, symbol
from fracreg.numerics.kernels import PowerLaw
from fracreg.numerics.orders import ceiling
from fracreg.numerics.smoothness import Longest

_LONGEST = 2.0
"""Times its start. The logarithm's singularity at 0 is then far enough away for quadrature to reach 3e-13."""


@dataclass(frozen=True)
class _Logarithmic(Kernel):
    """s^power log(t/s)^(order - 1)/Γ(order), with s = t - lag, for each of some times t.

    It is divided by a power of t, so that at short lags it is Caputo's kernel. The term's factor then tells how fast
    the equation is.
    """

    order: float
    power: int
    times: Any

    def values(self, lags: Array) -> Array:
        return self.from_sources(lags, np.asarray(self.times)[..., None] - lags)

    def from_sources(self, lags: Array, sources: Array) -> Array:
        values = PowerLaw(self.order).values(np.log1p(lags / sources))
        times = np.asarray(self.times)[..., None]
        return np.asarray(values * (sources / times) ** self.power * times ** (self.order - 1))

    @property
    def singularity(self) -> Any:
        return 1 - self.order + 0 * self.times

    def integral(self, lengths: Array) -> Array:
        from scipy.special import gammainc

        rate = self.power + 1
        shares = gammainc(self.order, -rate * np.log1p(-lengths / self.times))
        return np.asarray((self.times / rate) ** self.order * shares)

    def select(self, rows: Array) -> Kernel:
        return replace(self, times=self.times[rows])


@dataclass(frozen=True)
class _Hadamard(KernelMemory):
    alpha: Expr
    power: int
    coordinate: str
    is_stationary: ClassVar[bool] = False

    @property
    def word(self) -> str:
        return CaputoHadamard.name

    @property
    def arguments(self) -> tuple[Expr, ...]:
        return (self.alpha,)

    @property
    def own_kernel(self) -> _Logarithmic:
        return _Logarithmic(max(ceiling(self.alpha.value) - self.alpha.value, 0.0), self.power, 1.0)

    def kernel(self, level: int, where: Points) -> Kernel:
        return replace(self.own_kernel, times=where.get(self.coordinate, 1.0))

    def longest(self, span: float) -> Longest:
        return lambda start: _LONGEST * start


class CaputoHadamard(OperandOperator):
    """Caputo's derivative in the logarithm of the coordinate."""

    name = "caputo_hadamard"
    limits = {"order": (0, MAX_ORDER)}

    def operator(self, order: Expr, level: int = 1, coordinate: str = "t") -> Memory:
        """Its part that acts on one level."""
        return _Hadamard(level, order, level - 1, coordinate)

    def expression(self, scope: Scope, operand: Expr, axis: int, order: Expr) -> Expr:
        """A term for each level, the highest first."""
        from scipy.special import stirling2

        name, start, _ = scope.axes[axis]
        if start <= 0:
            raise StudyError(f"{self.name} works in log({name}), so {name} must start above 0, not at {start:g}.")
        top, total = ceiling(order.value), ZERO
        for level in range(top, 0, -1):
            if order.is_whole:
                part = symbol(name) ** level * scope.apply(Derivative(level), operand, axis)
            else:
                scale = symbol(name) ** (order + level - top)
                part = scale * scope.apply(self.operator(order, level, name), operand, axis)
            total += float(stirling2(top, level, exact=True)) * part
        return total if top else operand
