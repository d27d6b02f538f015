"""The classical operators, whose kernel is a power of the lag.

    I^a y (t) = 1/Γ(a) ∫ (t - s)^(a - 1) y(s) ds, from the start of the domain.

With m the ceiling of a, Caputo's derivative is I^(m - a) y⁽ᵐ⁾, and Riemann and Liouville's is the m-th derivative of
I^(m - a) y. A variable order is held at its value at t throughout the integral.
Source: Diethelm, The Analysis of Fractional Differential Equations, Springer, 2010.
"""

from fracreg.api import Derivative, Expr, Fractional, Memory
from fracreg.language.named import OperandOperator
from fracreg.language.operators import MAX_ORDER, RiemannLiouville


class Caputo(OperandOperator):
    """Caputo's derivative. The order may vary, and a whole one gives the ordinary derivative."""

    name = "caputo"
    limits = {"order": (0, MAX_ORDER)}
    varying = True

    def operator(self, order: Expr) -> Memory | Derivative:
        """The operator."""
        return Derivative(int(order.value)) if order.is_whole else Fractional(order)


class FractionalIntegral(OperandOperator):
    """Riemann and Liouville's integral. The order may vary."""

    name = "fractional_integral"
    limits = {"order": (0, MAX_ORDER)}
    varying = True

    def operator(self, order: Expr) -> Memory | Derivative:
        """The operator."""
        return Derivative(0) if order.is_whole and order.value == 0 else Fractional(-order)


class RiemannLiouvilleDerivative(OperandOperator):
    """Riemann and Liouville's derivative, of a constant order."""

    name = "riemann_liouville"
    limits = {"order": (0, MAX_ORDER)}

    def operator(self, order: Expr) -> Memory | Derivative:
        """The operator."""
        return Derivative(int(order.value)) if order.is_whole else RiemannLiouville(order)
