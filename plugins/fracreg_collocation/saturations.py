"""Rates such as u/(K + u) and u^2/(K^2 + u^2), which vanish only within a narrow notch around u = 0.

The true solution comes to rest in the notch. But an error larger than K, or a step of Newton's method, can hop over it.
Beyond, the rate is as it was before, so the solution runs on smoothly into negative values, in every pass alike.

Method: the rate is continued beyond its zero as an odd function, such as u/(K + |u|), which leads back. That changes
nothing for a solution that stays on its side, which is checked afterwards. If a rate of another form has a notch that
the solution passes, it is solved again to a tolerance below that width.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fracreg.api import Array, Condition, Expr, Problem, Program, RunError
from fracreg.language.calculus import partial
from fracreg.language.functions import ADD, DIVIDE, MULTIPLY, SUBTRACT, WHOLE_POWER, Function
from fracreg.language.sharpness import holding, is_quotient
from fracreg.language.survey import extremes
from fracreg.language.tree import ZERO, apply, number, operands, substitute, terms_of, walk
from fracreg_collocation.passages import changes_sign, is_polynomial, passages, points_along
from fracreg_collocation.solution import CollocationSolution

_SIGN = Function("_sign", np.sign, ["0"], tame=True, precise="sign")
_MAGNITUDE = Function("_magnitude", np.abs, [_SIGN], tame=True, turns=(0,), precise=abs)
"""These have no switch, since only errors take a solution across their corner."""
_NARROW = 30
"""A notch is narrow if the denominator grows by this factor from there to the size of the unknown."""
_INSIDE = 0.1
"""Of a notch's width: the tolerance at which steps stay inside it."""
_ROUNDING = 1e-14

_POLE_ADVICE = (
    "The solution passes through a pole of the equations, where it cannot hold. Write a saturating rate as "
    "u/(K + u), or raise K. If a denominator should keep its sign, put abs around it."
)
_NOTCH_ADVICE = (
    "The solution passes the zero of a rate such as u^2/(K^2 + u^2), where it should perhaps come to rest, but K is "
    "too small to tell. Raise K."
)


class Line(NamedTuple):
    """A formula that is slope*(leaf - zero), for one term."""

    leaf: Expr
    zero: Expr
    slope: Expr


def _line(formula: Expr) -> Line | None:
    terms = terms_of([formula])
    if len(terms) != 1 or formula.names or not is_polynomial(formula):
        return None
    leaf = terms[0].expr
    slope = partial(formula, leaf)
    return Line(leaf, -substitute(formula, {leaf: ZERO}) / slope, slope) if slope.is_number and slope.value else None


def _base(factor: Expr) -> Expr:
    return factor.args[0] if factor.function is WHOLE_POWER and factor.args[1].value > 0 else factor


def _sums_in(denominator: Expr) -> list[Expr]:
    """Those of its factors that are sums in the unknowns, if it is a polynomial in those."""
    bases = map(_base, operands(denominator, [MULTIPLY])) if is_polynomial(denominator) else ()
    return [each for each in bases if each.has_terms and each.function in (ADD, SUBTRACT)]


def _quotients(problem: Problem) -> list[Expr]:
    """Those by a polynomial in the unknowns. None count in time alone, where steps follow any notch."""
    if problem.space is None or problem.analysis.is_linear:
        return []
    nodes = walk(*problem.conservative, *(each.residual for each in problem.conditions if each.axis != problem.time))
    found = [node for node in nodes if node.function is DIVIDE and _sums_in(node.args[1])]
    return [node for node in found if all(term.unknown in problem.outputs for term in terms_of(node.args[1:]))]


class Saturation(NamedTuple):
    """A quotient whose numerator has a factor `amount`, to some power, which is linear in one term."""

    quotient: Expr
    amount: Expr
    line: Line

    def contrast(self, problem: Problem, size: float) -> float:
        """By which the denominator grows from the notch to some size of the amount, with other terms at 0."""
        denominator, (leaf, zero, slope) = self.quotient.args[1], self.line
        absent = {term.expr: ZERO for term in terms_of([denominator])}
        notch, far = (substitute(denominator, absent | {leaf: zero + number(each) / slope}) for each in (0, size))
        least, most = extremes(far / notch, problem.axes)
        return most if least >= 1 and math.isfinite(most) else 0.0

    @property
    def power(self) -> int:
        """Of the amount in the numerator."""
        factors = operands(self.quotient.args[0], [MULTIPLY])
        return next((int(each.args[1].value) for each in factors if _base(each) is self.amount is not each), 1)

    def odd(self, quotient: Expr) -> Expr:
        """Its quotient, which may be odd in another amount already, made so in this one."""
        magnitude = apply(_MAGNITUDE, self.amount)
        numerator, denominator = quotient.args
        signed = {self.amount**self.power: self.amount * magnitude ** (self.power - 1)}
        leaf, _, slope = self.line
        return substitute(numerator, signed) / substitute(denominator, {leaf: leaf + (magnitude - self.amount) / slope})


def _saturations_of(problem: Problem) -> list[Saturation]:
    """Those in its equations and on its walls."""
    found = []
    for quotient in filter(is_quotient, _quotients(problem)):
        bases = map(_base, operands(quotient.args[0], [MULTIPLY]))
        own = [Saturation(quotient, base, line) for base in bases if (line := _line(base))]
        found += [each for each in own if each.line.leaf in walk(*_sums_in(quotient.args[1]))]
    return found


def _given_values(problem: Problem, amount: Expr) -> Iterator[float]:
    """Those that the initial values and the walls give to an amount."""
    (term,) = terms_of([amount])
    given = [each.value for each in problem.conditions if each.is_linear and _gives_value(each, term.unknown)]
    for value in (each for each in given if not each.has_terms):
        yield from extremes(substitute(amount, {term.expr: value}), problem.axes)


def _gives_value(condition: Condition, unknown: str) -> bool:
    ((term, factor), *others) = condition.factors.items()
    is_plain = all(each.local_order == 0 for each in term.operators)
    return not others and term.unknown == unknown and is_plain and factor.value == 1


def _narrow_by_data(problem: Problem, saturations: Sequence[Saturation]) -> list[Saturation]:
    """Those whose amount is given as positive, and as far larger than the notch."""
    found = []
    for each in saturations:
        values = list(_given_values(problem, each.amount))
        if values and min(values) >= -_ROUNDING * max(values) and each.contrast(problem, max(values)) > _NARROW:
            found.append(each)
    return found


def _ranges(solution: CollocationSolution, formulas: Sequence[Expr]) -> list[tuple[float, float]]:
    """The least and the largest value of each formula along a solution."""
    problem, terms, points = solution.problem, terms_of(formulas), points_along(solution)
    program, where = Program(formulas, terms), dict(zip(problem.names, np.ix_(*points), strict=True))
    found: Sequence[Array] = program(program.bind(where), [solution.term_on_grid(term, points) for term in terms])
    return [(np.nanmin(each, initial=math.inf), np.nanmax(each, initial=-math.inf)) for each in found]


def _is_negative(solution: CollocationSolution, formula: Expr) -> bool:
    """Anywhere, by more than the solution's error."""
    ((low, high),) = _ranges(solution, [formula])
    return -low > max(solution.tolerance, solution.relative_estimate or 0) * max(-low, high)


def _pushes(problem: Problem, line: Line) -> Iterator[Expr]:
    """How the equations would move an amount that was 0 everywhere."""
    unknown, axis = line.leaf.content.unknown, problem.space if problem.time is None else problem.time
    for residual, row in zip(problem.residuals, problem.partials, strict=True):
        orders = {term: term.operators[axis or 0].order.value for term in row if term.unknown == unknown}
        if orders and orders[lead := max(orders, key=orders.__getitem__)] > 0:
            at_rest = {term.expr: line.zero if term == problem.term(unknown) else ZERO for term in orders}
            is_curvature = problem.time is None and lead.operators[axis or 0].local_order == 2
            yield substitute(residual, at_rest) * row[lead] * line.slope * (1 if is_curvature else -1)


def _leaves_side(solution: CollocationSolution, saturation: Saturation) -> bool:
    """Whether the solution of the odd form is none of the equations as written.

    A rate that is even leads further away beyond its zero, so the faintest push across counts.
    """
    problem = solution.problem
    pushes = (
        [each for each in _pushes(problem, saturation.line) if each is not ZERO] if saturation.power % 2 == 0 else []
    )
    if any(term.unknown not in problem.outputs for term in terms_of(pushes)):
        return True
    return any(_is_negative(solution, each) for each in (saturation.amount, *pushes))


def _hopped(solution: CollocationSolution, saturations: Sequence[Saturation]) -> list[Saturation]:
    """Those that a solution passes, though their notch is narrow or has a pole beside it."""
    found = []
    for each in (each for each in saturations if _is_negative(solution, each.amount)):
        amounts, denominators = _ranges(solution, [each.amount, each.quotient.args[1]])
        contrast = each.contrast(solution.problem, max(map(abs, amounts)))
        if amounts[1] > 0 and contrast and (contrast > _NARROW or changes_sign(*denominators, 0)):
            found.append(each)
    return found


def _is_removable(problem: Problem, denominator: Expr) -> bool:
    """Whether something else vanishes with it, or switches, and so may take its pole away."""
    own = set(terms_of([denominator]))
    if own.intersection(terms_of(problem.analysis.state_switches)):
        return True
    below = walk(*(node.args[1] for node in problem.analysis.nodes if node.function is DIVIDE))
    own_parts = holding(below, [denominator])
    others = [node for node in problem.analysis.nodes if node.has_terms and node not in own_parts]
    if (line := _line(denominator)) is None:
        return any(denominator in node.args[: 1 if node.function is DIVIDE else None] for node in others)
    leaf, zero, _ = line
    return any(abs(substitute(node, {leaf: zero}).value) <= _ROUNDING * abs(zero.value) for node in others)


def _passes_pole(solution: CollocationSolution) -> bool:
    """Whether a denominator changes its sign along a solution."""
    problem = solution.problem
    denominators = [each for quotient in _quotients(problem) for each in _sums_in(quotient.args[1])]
    ranges = _ranges(solution, denominators) if denominators else []
    crossed = [each for each, own in zip(denominators, ranges, strict=True) if changes_sign(*own, solution.tolerance)]
    return not all(_is_removable(problem, each) for each in crossed)


def _made_odd(problem: Problem, saturations: Sequence[Saturation]) -> Problem:
    """With some rates continued beyond their zeros as odd functions."""
    odd = {each.quotient: each.quotient for each in saturations}
    for each in saturations:
        odd[each.quotient] = each.odd(odd[each.quotient])
    other = problem.restated([substitute(each, odd) for each in problem.conservative])
    other.conditions = [
        replace(each, residual=substitute(each.residual, odd)) if odd.keys() & walk(each.residual) else each
        for each in problem.conditions
    ]
    return other


def _decline(solution: CollocationSolution, advice: str) -> None:
    solution.relative_estimate = solution.error_estimate = math.inf
    solution.advice = advice


def _by_odd_forms(problem: Problem, solve: Callable[[Problem], CollocationSolution]) -> CollocationSolution:

    def on_their_side(chosen: Sequence[Saturation]) -> CollocationSolution | None:
        found = solve(_made_odd(problem, chosen))
        for each in filter(None, (found, found.rival)):
            each.problem = problem
        return None if any(_leaves_side(found, each) for each in chosen) else found

    saturations, solution = _saturations_of(problem), None
    if narrow := _narrow_by_data(problem, saturations):
        with suppress(RunError):  # The equations as written may fare better, and are checked below.
            solution = on_their_side(narrow)
    if solution is None:
        try:
            solution, narrow = solve(problem), []
        except RunError:  # Newton's method may have met a pole.
            if saturations == narrow or not (solution := on_their_side(narrow := saturations)):
                raise
    if hopped := _hopped(solution, saturations):
        try:
            solution = on_their_side([*narrow, *hopped]) or solution
        except RunError:
            _decline(solution, _NOTCH_ADVICE)
    return solution


def inside_notches(
    problem: Problem, tolerance: float, solve: Callable[[Problem, float], CollocationSolution]
) -> CollocationSolution:
    """The solution that does not hop over a notch or a pole of a rate, or else one that is not accurate."""
    solution = _by_odd_forms(problem, lambda posed: solve(posed, tolerance))
    found = list(passages(solution))
    if problem.time is not None and (width := min((each.notch(tolerance) for each in found), default=1)) < tolerance:
        try:
            solution = solve(problem, _INSIDE * width)
        except RunError:
            _decline(solution, _NOTCH_ADVICE)
        found = list(passages(solution))
    if _passes_pole(solution) or any(each.has_pole() for each in found):
        _decline(solution, _POLE_ADVICE)
    return solution
