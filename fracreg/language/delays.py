"""An unknown at an earlier time, as in y(t - 2).

Where that time lies before the start, the value is the history's. So a delay is read as a choice between a formula and
a term, and whatever finds the breakpoints and the features of formulas finds those of the history too.
"""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING

import numpy as np

from fracreg.errors import StudyError
from fracreg.language.calculus import NEUTRAL_ADVICE
from fracreg.language.functions import COMPARISONS, WHERE
from fracreg.language.jumps import jumps_of
from fracreg.language.operations import Helper, derivative_of_state
from fracreg.language.operators import Delayed, RiemannLiouville
from fracreg.language.survey import extremes, survey
from fracreg.language.tree import ZERO, Expr, Term, apply, substitute, symbol, terms_of, vector, walk
from fracreg.language.vectors import WrongForm

if TYPE_CHECKING:
    from fracreg.language.scope import Scope

_ROUNDING = 1e-13
"""Of the times on an axis. An argument may pass the present, or the start, by so much."""


def history_of(scope: Scope, term: Term, axis: int, earliest: float) -> Expr | None:
    """A term as a formula, for the times from `earliest` to the start. None if its unknown has no history."""
    name, _, component = term.unknown.partition("[")
    if name not in scope.history:
        return None
    past = copy.copy(scope)
    past.axes = tuple(
        each._replace(start=earliest, stop=each.start) if index == axis else each
        for index, each in enumerate(scope.axes)
    )
    past.callees = scope.callees.like(past)
    key = f"equation.history.{name}"
    given = scope.history[name]
    formula = (
        vector([past.formula(key, each) for each in given]) if isinstance(given, list) else past.formula(key, given)
    )
    if formula.kind == "vector" and not component:
        raise WrongForm(
            f"{key} may be a list only for a short vector. Give one formula, with a vector parameter in it."
        )
    if formula.size not in (0, scope.declared[name]) or any(node.kind == "known" for node in walk(formula)):
        raise StudyError(f"{key} must be a formula with no fractional operator, and with the components of {name}.")
    formula = formula.args[int(component[:-1])] if formula.kind == "vector" else formula
    if earliest < scope.axes[axis].start:
        formula = scope.ruled.over(formula, past.axes)
    if not formula.size and not np.isfinite((found := survey(formula, past.axes, coarse=True)).values).all():
        raise StudyError(f"{key} is not a finite real number{found.place(np.isfinite(found.values).argmin())}.")
    for index, operator in enumerate(term.operators):
        if formula is ZERO:
            break
        if operator.local_order is None:
            raise StudyError(
                f"{operator.word} cannot act on the history of {name}. Name it as an unknown, with its own history."
            )
        if operator.local_order and formula.is_opaque:
            raise StudyError(
                f"{key} is a Python function, whose derivative is not known, and the equations need that. If it is "
                "only the initial slope, give it in equation.conditions. Otherwise use a formula, or a cubic table."
            )
        for _ in range(operator.local_order):
            if index == axis and earliest < scope.axes[axis].start and len(jumps_of(formula, past.axes, axis).inside):
                raise StudyError(f"{key} jumps under a delayed derivative. {NEUTRAL_ADVICE}")
            formula = scope.diff(formula, index) if index == axis else derivative_of_state(scope, formula, index)
        formula = formula if operator.at is None else scope.fix(formula, index, operator.at)
    return formula


def _check_argument(scope: Scope, axis: int, argument: Expr) -> None:
    name, start, stop = scope.axes[axis]
    if terms_of([argument]):
        raise StudyError("a lag that depends on the unknowns is not supported. If you meant to multiply, write *.")
    if argument.names != {name} or argument.has_terms or argument.is_opaque or not scope.axes[axis].bounded:
        raise StudyError(
            f"argument {axis + 1} of a point ({', '.join(scope.coordinates)}) must be a number, or for a delay a "
            f"formula in {name} alone, on a finite range. To multiply, write *."
        )
    if scope.observing:
        return
    lags = survey(symbol(name) - argument, scope.axes, narrow=True)
    if not (lags.values >= -_ROUNDING * max(abs(start), abs(stop))).all():
        worst = np.nan_to_num(lags.values, nan=-np.inf).argmin()
        raise StudyError(
            f"an argument looks into the future, or is not real{lags.place(worst)}. A delay has the form "
            f"y({name} - lag), with a lag of at least 0. To multiply, write *."
        )


def _is_pointwise(operand: Expr) -> bool:
    """Whether its value at a time needs only its terms at that time, and formulas that hold before the start too."""
    operators = [term.operators for term in terms_of([operand])]
    is_local = all(each.local_order is not None or each.at is not None for own in operators for each in own)
    nodes = walk(operand)
    has_tables = any(node.kind == "known" or (node.function and node.function.knots is not None) for node in nodes)
    return is_local and not (has_tables or operand.has_flux or operand.is_opaque)


def delayed(scope: Scope, axis: int, argument: Expr, operand: Expr) -> Expr:
    """An operand at the time that `argument` gives. A formula of a solution is NaN where there is no history."""
    if argument.kind == "symbol" and argument.content == scope.coordinates[axis]:
        return operand
    _check_argument(scope, axis, argument)
    if operand.kind == "term" and operand.content.operators[axis].removes_coordinate:
        return operand
    name, start, stop = scope.axes[axis]
    is_plain = operand.kind == "term" and operand.content.operators[axis].local_order is not None
    if not (is_plain or scope.observing):
        raise StudyError(
            f"a delay acts on an unknown or an ordinary derivative, as in y({name} - 1) or y'({name} - 1)."
        )
    if not is_plain and scope.history and _is_pointwise(operand):  # Each term then has its own history.
        reached = scope.axes[axis]._replace(start=min(extremes(argument, scope.axes)[0], start))
        operand = scope.ruled.over(operand, [reached if each.name == name else each for each in scope.axes])
        parts = {term.expr: delayed(scope, axis, argument, term.expr) for term in terms_of([operand])}
        return substitute(operand, parts | {symbol(name): argument})
    is_term = operand.kind == "term" and not isinstance(operand.content.operators[axis], RiemannLiouville)
    term: Term = (operand if is_term else scope.helper(Helper(operand, axis))).content
    moved = term.along(axis, Delayed(term.operators[axis], argument)).expr
    earliest = extremes(argument, scope.axes)[0]
    # Without a history, what reaches before the start may be a rounding of the latest times.
    if not is_plain or earliest >= start - _ROUNDING * max(abs(start), 0 if scope.history else abs(stop)):
        return moved
    if (history := history_of(scope, term, axis, earliest)) is not None:
        is_past = apply(COMPARISONS["<"], argument - start, 0)
        # Both branches are evaluated everywhere, and a Python function need not be defined after the start.
        within = apply(WHERE, is_past, argument, start) if history.is_opaque else argument
        return apply(WHERE, is_past, substitute(history, {symbol(name): within}), moved)
    if scope.observing:
        return moved
    unknown = term.unknown.partition("[")[0]
    raise StudyError(
        f"a delay needs {unknown} back to {name} = {earliest:.6g}, before the start, and its history is missing. Give "
        f'it, as in equation.history = {{ {unknown} = "0.5" }}.'
    )
