"""The tempered derivative: Caputo's, with a memory that also fades exponentially.

    D^(a, λ) y = exp(-λt) D^a (exp(λt) y), with t counted from the start of the domain.

With m the ceiling of a, that is (d/dt + λ)^m y convolved with exp(-λt) t^(m - a - 1)/Γ(m - a).
Source: Li, Deng and Zhao, Discrete Contin. Dyn. Syst. B 24, 2019.
"""

import math

import numpy as np

from fracreg.api import Array, Derivative, Exponentials, Expr, Kernel, MemoryOperator, Scope
from fracreg.language.named import Convolution
from fracreg.language.operators import MAX_ORDER
from fracreg.language.tree import ZERO
from fracreg.numerics.kernels import PowerLaw
from fracreg.numerics.orders import ceiling


class _Tempered(Kernel):
    def __init__(self, order: float, rate: float) -> None:
        self.power, self.rate = PowerLaw(order), rate

    def values(self, lags: Array) -> Array:
        return np.asarray(self.power.values(lags) * np.exp(-self.rate * lags))

    @property
    def singularity(self) -> float:
        return float(self.power.singularity)

    def integral(self, lengths: Array) -> Array:
        from scipy.special import gammainc

        return np.asarray(gammainc(self.power.order, self.rate * lengths) / self.rate**self.power.order)

    def exponentials(self, span: float, shortest: float) -> Exponentials:
        rates, weights = self.power.exponentials(span, shortest)
        return Exponentials(rates + self.rate, weights)


class TemperedCaputo(MemoryOperator):
    """exp(-rate t) times Caputo's derivative of exp(rate t) y."""

    name = "tempered_caputo"
    limits = {"order": (0, MAX_ORDER), "rate": (0, math.inf)}

    def kernel(self, order: float, rate: float) -> Kernel:
        """The tempered power law."""
        rest = max(ceiling(order) - order, 0.0)
        return _Tempered(rest, rate) if rate > 0 else PowerLaw(rest)

    def expression(self, scope: Scope, operand: Expr, axis: int, order: Expr, rate: Expr) -> Expr:
        """A term for each level of the binomial, the highest first."""
        top, total = ceiling(order.value), ZERO
        for level in range(top, -1, -1):
            operator = Derivative(level) if order.is_whole else Convolution(level, type(self), (order, rate))
            total += math.comb(top, level) * rate ** (top - level) * scope.apply(operator, operand, axis)
        return total
