"""Restates Riemann and Liouville's derivative, so that methods need only Caputo's.

With m the ceiling of a, it is Caputo's derivative plus Σ y⁽ᵏ⁾(0) t^(k - a)/Γ(k + 1 - a) over k < m, if y is bounded.
If instead a condition gives w = I^b y at the start, then y starts like t^-b, but w is bounded. So w becomes an unknown,
the derivative of order a of y is that of order a + b of w, and y itself is the derivative of order b of w.
Source: Diethelm, The Analysis of Fractional Differential Equations, Springer, 2010, chapters 2, 3 and 5.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from fracreg.errors import StudyError
from fracreg.language.operations import initial_power
from fracreg.language.operators import Derivative, Fractional, RiemannLiouville
from fracreg.language.scope import Scope
from fracreg.language.tree import Expr, Term, rewrite, terms_of
from fracreg.model.conditions import Condition
from fracreg.numerics.orders import ROUNDING


class Restated(NamedTuple):
    """Equations and conditions, with any unknowns that were added to them."""

    residuals: list[Expr]
    conditions: list[Condition]
    added: list[str]


class _UnboundedStart(NamedTuple):
    """A condition gives the integral of some order of an unknown, at the start of an axis."""

    unknown: str
    axis: int
    order: Expr

    @property
    def name(self) -> str:
        """Of the unknown that equals that integral."""
        return f"the integral of {self.unknown}"

    def restate(self, node: Expr) -> Expr | None:
        """A term of the unknown as one of its integral, where that is simpler."""
        if node.kind != "term" or node.content.unknown != self.unknown:
            return None
        operator = node.content.operators[self.axis]
        if not isinstance(operator, Fractional) or not operator.order.is_number:
            return None
        total = operator.order + self.order
        integral: Term = node.content._replace(unknown=self.name)
        is_caputo = operator.order.value > 0 and not isinstance(operator, RiemannLiouville)
        if is_caputo or total.value < -ROUNDING:
            return None
        if abs(total.value - round(total.value)) < ROUNDING:
            return integral.along(self.axis, Derivative(round(total.value), at=operator.at)).expr
        return integral.along(self.axis, RiemannLiouville(total, at=operator.at)).expr


def _unbounded_starts(scope: Scope, conditions: Sequence[Condition]) -> list[_UnboundedStart]:
    found = {}
    for term in terms_of(condition.residual for condition in conditions):
        for axis, operator in enumerate(term.operators):
            if (
                isinstance(operator, Fractional)
                and operator.at == scope.axes[axis].start
                and -1 < operator.order.value < 0
            ):
                found[term.unknown] = _UnboundedStart(term.unknown, axis, -operator.order)
    return list(found.values())


def as_caputo(scope: Scope, node: Expr) -> Expr | None:
    """A term with a Riemann-Liouville derivative, as Caputo's and the initial values. None for any other node."""
    if node.kind != "term":
        return None
    term = node.content
    for axis, operator in enumerate(term.operators):
        if not isinstance(operator, RiemannLiouville):
            continue
        name, start, _ = scope.axes[axis]
        if operator.at == start:
            raise StudyError(
                f"equation.conditions takes riemann_liouville of {term.unknown} at {name} = {start:g}. That needs a "
                f"condition on fractional_integral({term.unknown}, b) there too, with b the rest of the order to a "
                "whole number."
            )
        total = term.along(axis, Fractional(operator.order, at=operator.at)).expr
        for level in range(operator.inner, operator.highest_level(scope.axes)):
            power = initial_power(scope, axis, level, operator.order)
            power = power if operator.at is None else scope.fix(power, axis, operator.at)
            total += term.along(axis, Derivative(level, at=start)).expr * power
        return rewrite(total, lambda other: as_caputo(scope, other))  # It may have one along another axis too.
    return None


def restate(scope: Scope, residuals: Sequence[Expr], conditions: Sequence[Condition]) -> Restated:
    """The same problem with no Riemann-Liouville derivative."""
    stated = Restated(list(residuals), list(conditions), [])
    if not any(
        isinstance(each, RiemannLiouville)
        for term in terms_of([*residuals, *(c.residual for c in conditions)])
        for each in term.operators
    ):
        return stated
    for start in _unbounded_starts(scope, conditions):
        derivative = scope.term(start.name).along(start.axis, RiemannLiouville(start.order))
        stated = Restated(
            [
                *(rewrite(each, start.restate) for each in stated.residuals),
                scope.term(start.unknown).expr - derivative.expr,
            ],
            [replace(each, residual=rewrite(each.residual, start.restate)) for each in stated.conditions],
            [*stated.added, start.name],
        )

    def lowered(expression: Expr) -> Expr:
        return rewrite(expression, lambda node: as_caputo(scope, node))

    return Restated(
        [lowered(each) for each in stated.residuals],
        [replace(each, residual=lowered(each.residual)) for each in stated.conditions],
        stated.added,
    )
