"""What delays add to a problem: initial values from the history, and singular points that travel.

Method: a delay carries each singular point forward by its lag, and the equation smooths it by its own order each time.
Every image is a breakpoint, until it is so smooth that polynomials follow it anyway.
Source: Bellen and Zennaro, Numerical Methods for Delay Differential Equations, Oxford, 2003, section 2.1.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fracreg.arrays import Array
from fracreg.errors import StudyError
from fracreg.language.calculus import NEUTRAL_ADVICE
from fracreg.language.delays import history_of
from fracreg.language.jumps import telling_points
from fracreg.language.operators import Delayed, Derivative
from fracreg.language.program import evaluate
from fracreg.language.scope import Scope
from fracreg.language.sides import from_one_side
from fracreg.language.survey import extremes
from fracreg.language.switches import MAX_BREAKPOINTS, linear_zero, reaching
from fracreg.language.tree import ZERO, Expr, Term, walk
from fracreg.model.conditions import Condition

if TYPE_CHECKING:
    from fracreg.model.problem import Problem

_SAME_TIME, _MOST_SPANS, _LEAST_FLOATS = 1e-13, 1000, 4
"""Of the times on an axis, which count as no more than so many times its range. But at least so many floats."""
_SAME_VALUE, _ROUNDED_ZERO = 1e-12, 1e-15
"""Within these, a history agrees with the initial value."""
_SMOOTH = 7
"""After a point at which a solution rises as this power, elements need not start anew."""
_MOST_IMAGES, _MOST_SEARCHED = 500, 50
"""Besides two for each breakpoint of the formulas: for constant lags, and for others, whose images are searched for."""


def same_time(start: float, stop: float) -> float:
    """On a range of time, the distance within which images are one, reached by sums that round differently."""
    largest = max(abs(start), abs(stop))
    return max(_SAME_TIME * min(largest, _MOST_SPANS * (stop - start)), _LEAST_FLOATS * math.ulp(largest))


def conditions_from_history(
    scope: Scope, levels: Mapping[tuple[str, int], int], given: Sequence[Condition]
) -> list[Condition]:
    """The initial values that no condition gives."""
    time = scope.axis_named("equation.history", [])
    start, found = scope.axes[time].start, []
    mentioned = {term for condition in given for term in condition.factors}
    for name in scope.unknowns if math.isfinite(start) else ():
        for level in range(levels[name, time]):
            slope = scope.term(name).along(time, Derivative(level))
            at_start = slope.along(time, Derivative(level, at=start))
            if at_start not in mentioned and (formula := history_of(scope, slope, time, start)) is not None:
                formula = from_one_side(formula, scope.axes[time], start, -1) if level else formula
                found.append(Condition(f"the history of {name}", at_start.expr - scope.fix(formula, time, start)))
    return found


def delayed_terms(terms: Sequence[Term], axis: int) -> dict[Term, Delayed]:
    """Those that are delayed along an axis, each with that operator."""
    return {term: operator for term in terms if isinstance(operator := term.operators[axis], Delayed)}


def _gain(problem: Problem, term: Term, time: int) -> float:
    """By how much an unknown's present order exceeds that of one of its delayed terms."""
    present = [each.operators[time] for each in problem.terms if each.unknown == term.unknown]
    orders = [extremes(each.order, problem.axes)[0] for each in present if not isinstance(each, Delayed)]
    return max(orders, default=-math.inf) - term.operators[time].order.value


def check_delays(problem: Problem) -> None:
    """They must lie in time, and leave the present determined."""
    for axis, name in enumerate(problem.names):
        for term, operator in delayed_terms(problem.analysis.all_terms, axis).items():
            if axis != problem.time:
                raise StudyError(
                    f"equation: a delay along {name} needs that to be time, with conditions only at its start."
                )
            if _gain(problem, term, axis) < 0:
                raise StudyError(
                    f"equation: the highest derivative of {term.unknown} stands only under a delay, so the past does "
                    "not determine the present. Shift the equation forward by the lag."
                )
            _check_jumps(problem, term, operator, axis)


def _check_jumps(problem: Problem, term: Term, operator: Delayed, time: int) -> None:
    """A delay may neither rest on a jump, nor differentiate one."""
    name, start, _ = problem.axes[time]
    has_impulses, level = problem.analysis.differentiates_jumps(time), operator.inner.local_order or 0
    if _jumps(operator.argument) and (has_impulses or _gain(problem, term, time) == 0):
        raise StudyError(
            f"equation: {term.unknown} is sampled at fixed times, at which it may itself jump, and nothing says which "
            "side is meant. Sample only an unknown that is continuous, as one with a derivative in the equations is."
        )
    if level and has_impulses:
        raise StudyError(f"equation: a delayed derivative of {term.unknown} would drop its jumps. {NEUTRAL_ADVICE}")
    for lower in range(level if extremes(operator.argument, problem.axes)[0] < start else 0):
        history = history_of(problem.scope, problem.term(term.unknown).along(time, Derivative(lower)), time, start)
        sides = from_one_side(history or ZERO, problem.axes[time], start, -1), problem.initial[term.unknown, lower]
        where = telling_points(sides[1] - sides[0], problem.axes, problem.axes[time]) | {name: np.array(start)}
        where = {each.name: each.scan(3)[1] for each in problem.axes} | where
        before, after = (evaluate(each, where) for each in sides)
        if np.abs(after - before).max() > _SAME_VALUE * max(np.abs(after).max(), np.abs(before).max()) + _ROUNDED_ZERO:
            raise StudyError(
                f"equation: {term.unknown} jumps from its history to its initial value, under a delayed derivative. "
                f"{NEUTRAL_ADVICE}"
            )


def _distinct(new: Array, known: Array, margin: float) -> Array:
    new = np.sort(new)
    new, after = new[np.diff(new, prepend=-np.inf) > margin], np.append(known, np.inf)
    return np.asarray(new[after[np.searchsorted(known, new - margin)] > new + margin])


def with_images(problem: Problem, time: int, breakpoints: Array) -> Array:
    """The breakpoints of the formulas, and the later times at which delays meet those or the start."""
    if not (terms := delayed_terms(problem.analysis.all_terms, time)):
        return breakpoints
    axis, gain = problem.axes[time], min(_gain(problem, term, time) for term in terms)
    arguments = [each for each in dict.fromkeys(operator.argument for operator in terms.values()) if not _jumps(each)]
    are_lines = all(linear_zero(each, axis.name) for each in arguments)
    most = 3 * len(breakpoints) + (_MOST_IMAGES if are_lines else _MOST_SEARCHED) if gain > 0 else MAX_BREAKPOINTS
    margin = same_time(axis.start, axis.stop)
    known = newest = np.append(axis.start, breakpoints)
    for _ in range(math.ceil(_SMOOTH / gain) if gain > 0 else MAX_BREAKPOINTS):
        images = np.concatenate([[], *(reaching(each, newest, axis) for each in arguments)])
        newest = _distinct(images[(images > axis.start) & (images < axis.stop - margin)], known, margin)
        if not len(newest) or len(known) + len(newest) > most:
            break
        known = np.insert(known, np.searchsorted(known, newest), newest)
    return known[1:]


def _jumps(argument: Expr) -> bool:
    return any(node.function and node.function.jumps for node in walk(argument))
