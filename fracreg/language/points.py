"""An expression with one coordinate held at a point, as in y'(0) or u(1, t)."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from fracreg.errors import StudyError
from fracreg.language.calculus import expand, expand_exactly
from fracreg.language.operators import IDENTITY, Laplacian
from fracreg.language.program import evaluate
from fracreg.language.sides import clear_of_steps, on_an_end
from fracreg.language.space import normal
from fracreg.language.tree import Expr, Term, number, rewrite, substitute, symbol, terms_of, walk
from fracreg.language.vanishing import unsettled
from fracreg.numerics.orders import ROUNDING

if TYPE_CHECKING:
    from fracreg.language.scope import Scope


def _term_at(term: Term, name: str, axis: int, position: float) -> Term:
    """A term with one coordinate held at a position."""
    operator = term.operators[axis]
    if operator.removes_coordinate:
        return term
    if isinstance(operator, Laplacian) or any(name in each.order.names for each in term.operators):
        raise StudyError("a fractional Laplacian or a variable order cannot be taken at one point.")
    return term.along(axis, operator.taken_at(position))


def _under_operators(scope: Scope, expression: Expr) -> list[Expr]:
    """The nodes of the expressions that its terms stand for, at any depth."""
    meanings = [scope.helpers[term.unknown].meaning for term in terms_of([expression]) if term.unknown in scope.helpers]
    return [node for each in meanings for node in (*walk(expand(each)), *_under_operators(scope, each))]


def _require_settled(scope: Scope, operand: Expr, axis: int, position: float) -> None:
    """Refuse 0 times what may be infinite. At the start of time, so may an unknown itself be."""
    name, start, _ = scope.axes[axis]
    least_order = 1.0 if name == scope.time and position == start else 0.0
    if any(unsettled(operand, scope.axes, axis, np.array([position]), least_order)):
        raise StudyError(
            f"a factor is 0 at {name} = {position:g}, where what it multiplies may be infinite. Make the product an "
            "unknown with an equation of its own, such as q = sqrt(x)*y', and take that at the point."
        )


def held_at(scope: Scope, operand: Expr, axis: int, position: float) -> Expr:
    """An expression with one coordinate held at `position`."""
    name, start, stop = scope.axes[axis]
    position = next((end for end in (start, stop) if math.isclose(position, end, rel_tol=ROUNDING)), position)
    if not start <= position <= stop:
        raise StudyError(f"{name} = {position:.15g} lies outside equation.domain, [{start:.15g}, {stop:.15g}].")

    def fixed(node: Expr) -> Expr | None:
        if node.kind == "term":
            return _term_at(node.content, name, axis, position).expr
        if node.kind == "known" and name in node.names:
            raise StudyError("a fractional operator on a formula cannot be taken at one point.")
        return number(position) if node is symbol(name) else None

    if axis in scope.space and position in (start, stop):
        outward = {normal(each): number(0) for each in scope.coordinates}
        operand = substitute(operand, outward | {normal(name): number(1 if position == stop else -1)})
    operand = expand(operand) if scope.observing else expand_exactly(operand, "a value at one point", axis)
    _require_settled(scope, operand, axis, position)
    line, hidden = scope.axes[axis], _under_operators(scope, operand) if scope.observing else []
    is_last = position == stop and name == scope.time and scope.observing
    if is_last and any(term.operators[axis] != IDENTITY or len(scope.axes) > 1 for term in terms_of([operand])):
        position = clear_of_steps([*walk(operand), *hidden], line, position)  # Those have only the side before.
    elif position in (start, stop):
        if name in operand.names:
            operand = on_an_end(operand, line, position, is_last or (name == scope.time and position == start))
        if name != scope.time:
            position = clear_of_steps(hidden, line, position)
    elif operand.has_terms and (clear := clear_of_steps([*walk(operand), *hidden], line, position)) != position:
        if not scope.observing:
            raise StudyError(
                f"a formula jumps at {name} = {position:g}, where it is taken with an unknown. Take the point a "
                "little to one side."
            )
        position = clear  # A coefficient and a slope must be read on one side.
    result = rewrite(operand, fixed)
    if not (result.is_number or result.names or result.has_terms):  # It may be 0/0 there, and have a limit.
        limit = float(evaluate(operand, {name: position}))
        return number(limit) if math.isfinite(limit) else result
    return result
