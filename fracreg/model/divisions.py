"""The divisions that equations imply. t^3*y' = -y is y' = -y/t^3, which is sharp although none of its functions is."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from fracreg.language.functions import MULTIPLY
from fracreg.language.survey import extremes, highest_value
from fracreg.language.tree import ONE, Expr, rewrite

if TYPE_CHECKING:
    from fracreg.model.problem import Problem

_STEEP_CONTRAST = 100
"""One over a factor that varies by less is about as easy to follow as that factor."""


def _divisors(problem: Problem) -> Iterator[Expr]:
    """The factor of each equation's highest derivative along each axis, and of any unknown that has no derivative."""
    axes = range(len(problem.axes))
    for row in problem.partials:
        for axis in axes:
            orders = {term: highest_value(term.operators[axis].order, problem.axes) for term in row}
            if max(orders.values(), default=0) > 0:
                yield row[max(orders, key=orders.__getitem__)]
        for term, factor in row.items():
            is_plain = term == problem.term(term.unknown) and not any(
                problem.analysis.level(term.unknown, each) for each in axes
            )
            if is_plain and not any(each.order.value > 0 for other in row for each in other.operators):
                yield factor


def _factors(product: Expr) -> list[Expr]:
    return [part for arg in product.args for part in _factors(arg)] if product.function is MULTIPLY else [product]


def _is_steep(problem: Problem, factor: Expr) -> bool:
    """One that vanishes makes a singular point, and does not count. One in the unknowns counts only in time alone."""
    if factor.is_number or factor.is_opaque or factor.size or problem.scope.whole:
        return False
    if factor.has_terms:
        if problem.space is not None or not factor.args:
            return False
        starts = {problem.term(name).expr: value for (name, level), value in problem.initial.items() if not level}
        at_start = rewrite(factor, starts.get)
        return at_start.is_number and at_start.value != 0
    if not all(axis.bounded for axis in problem.axes if axis.name in factor.names):
        return False
    low, high = extremes(factor, problem.axes)
    return low * high > 0 and max(low / high, high / low) > _STEEP_CONTRAST


def implicit_divisions(problem: Problem) -> list[Expr]:
    """One over each steep factor of those divisors."""
    factors = dict.fromkeys(part for each in _divisors(problem) for part in _factors(each))
    return [ONE / each for each in factors if _is_steep(problem, each)]
