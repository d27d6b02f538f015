"""The classical operators from the far end b of the domain.

    I^a y (x) = 1/Γ(a) ∫ (s - x)^(a - 1) y(s) ds, from x to b.

With m the ceiling of a, Caputo's derivative is (-1)^m I^(m - a) y⁽ᵐ⁾. Riemann and Liouville's adds to that
Σ (-1)^k y⁽ᵏ⁾(b) (b - x)^(k - a)/Γ(k + 1 - a) over k < m. So order 2 is y'', and order 1 is -y'.
Source: Podlubny, Fractional Differential Equations, Academic Press, 1999, section 2.6.
"""

from fracreg.api import Derivative, Expr, Scope
from fracreg.language.from_end import FromEnd
from fracreg.language.named import OperandOperator
from fracreg.language.operators import MAX_ORDER
from fracreg.language.tree import symbol
from fracreg.language.vocabulary import call
from fracreg.numerics.orders import ceiling


class FractionalIntegralRight(OperandOperator):
    """Riemann and Liouville's integral, up to the end of the domain."""

    name = "fractional_integral_right"
    limits = {"order": (0, MAX_ORDER)}
    in_space = True

    def operator(self, order: Expr) -> Derivative | FromEnd:
        """The operator."""
        return Derivative(0) if order.value == 0 else FromEnd(-order)


class CaputoRight(OperandOperator):
    """Caputo's derivative from the end of the domain."""

    name = "caputo_right"
    limits = {"order": (0, MAX_ORDER)}
    in_space = True

    def operator(self, order: Expr) -> Derivative | FromEnd:
        """Without its sign."""
        return Derivative(int(order.value)) if order.is_whole else FromEnd(order)

    def expression(self, scope: Scope, operand: Expr, axis: int, order: Expr) -> Expr:
        """With its sign."""
        return (-1) ** ceiling(order.value) * scope.apply(self.operator(order), operand, axis)  # type: ignore[no-any-return]


class RiemannLiouvilleRight(CaputoRight):
    """Riemann and Liouville's derivative from the end of the domain."""

    name = "riemann_liouville_right"

    def expression(self, scope: Scope, operand: Expr, axis: int, order: Expr) -> Expr:
        """Caputo's, and the terms of the values at the end."""
        name, _, stop = scope.axes[axis]
        total = super().expression(scope, operand, axis, order)
        for level in range(0 if order.is_whole else ceiling(order.value)):
            power = call("rgamma", level + 1 - order) * (stop - symbol(name)) ** (level - order)
            total += (-1) ** level * scope.fix(scope.diff(operand, axis, level), axis, stop) * power
        return total
