"""Refuse problems that are not well posed, before any method sees them, and solutions that are not real."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from fracreg.arrays import Array
from fracreg.errors import RunError, StudyError, quote
from fracreg.language.domain import Axis, grid
from fracreg.language.from_end import FromEnd
from fracreg.language.functions import ROUNDED_BASE, WHERE
from fracreg.language.jumps import jumps_of
from fracreg.language.operators import Delayed, Laplacian, Memory
from fracreg.language.program import evaluate
from fracreg.language.survey import Survey, highest_value, survey
from fracreg.language.tree import ZERO, Expr, Term, substitute, symbol, terms_of, walk, without_terms
from fracreg.model.bounded_kernels import check_bounded_kernels
from fracreg.model.conditions import point_term
from fracreg.model.delays import check_delays
from fracreg.model.output import Output
from fracreg.model.problem import Problem
from fracreg.model.quantities import Quantity
from fracreg.model.region_checks import check_eigenproblem, check_region
from fracreg.numerics.orders import ceiling

_AFTER_START = 1e-6
"""Of the range of time."""
_ISOLATED = 0.05
"""A formula may be infinite at single points, but not at more than this share of a survey."""


def check_problem(problem: Problem) -> None:
    """Raise StudyError at the first fault. In many dimensions no grid can be sampled, so the equation checks itself."""
    if problem.is_vast:
        return
    _check_formulas_are_real(problem)
    _check_steps_at_start(problem)
    check_delays(problem)
    if problem.time is not None:
        check_bounded_kernels(problem, problem.time)
    if problem.eigenvalues:
        check_eigenproblem(problem)
    if problem.space is None:
        _check_start_is_regular(problem)
        return
    if problem.needs_grid:
        check_region(problem)
    else:
        _check_boundary_count(problem, problem.space)
        _check_zero_outside(problem, problem.space)
        _check_inlets(problem, problem.space)
    if problem.time is not None:
        for space in problem.domain.space.indices:
            _check_diffusion(problem, space, problem.time)
        for value in problem.initial.values():
            check_decay("equation.conditions: the initial value", value, problem.axes)


def _not_real(problem: Problem, formula: Expr, axes: Sequence[Axis]) -> tuple[Survey, Array]:
    """A coarse survey of a formula, and at which of its points in the region it is no finite number."""
    found, region = survey(formula, axes, coarse=True), problem.domain.region
    bad = ~np.isfinite(found.values)
    if region and region.ball:
        bad &= region.holds(
            [
                found.points.get(axis.name, np.array(middle))
                for axis, middle in zip(region.axes, region.centre, strict=True)
            ]
        )
    return found, bad


def _is_real_after_start(problem: Problem, formula: Expr, axes: Sequence[Axis]) -> bool:
    """A formula may be infinite at the start of time, which is much of a coarse grid in several axes."""
    if (time := problem.time) is None:
        return False
    name, start, stop = axes[time]
    later = [*axes[:time], Axis(name, start + _AFTER_START * (stop - start), stop), *axes[time + 1 :]]
    return bool(_not_real(problem, formula, later)[1].mean() <= _ISOLATED)


def _check_formulas_are_real(problem: Problem) -> None:
    """Far along an infinite axis a formula may overflow harmlessly, so only the part near the origin is surveyed."""
    near = [Axis(axis.name, *ends) for axis, ends in zip(problem.axes, Output().ranges(problem.axes), strict=True)]
    roots = [*problem.residuals, *(condition.residual for condition in problem.conditions)]
    # A branch of `where` need not be real outside its own range.
    parts = {arg for node in walk(*roots) if node.has_terms and node.content is not WHERE for arg in node.args}
    formulas = [part for part in parts if part.args and not part.has_terms]
    for formula in [*formulas, *problem.exact.values()]:
        if formula.size or any(
            node.kind == "known" or (node.function and node.content.costly) for node in walk(formula)
        ):
            continue
        found, bad = _not_real(problem, formula, near)
        if bad.mean() > _ISOLATED and not _is_real_after_start(problem, formula, near):
            raise StudyError(
                f"equation: a formula is not a finite real number{found.place(bad.argmax())}. Look for a division by "
                "zero, an overflow, or a root or logarithm of a negative number."
            )


def _check_steps_at_start(problem: Problem) -> None:
    if problem.time in problem.scope.doubtful_starts:
        name, start, _ = problem.axes[problem.time]
        raise StudyError(
            f"equation: a derivative acts on a formula that switches on with {name} >= {start:g}, at the very start, "
            f"which could mean a step or a constant. For a step, write where({name} > {start:g}, 1, 0). For a value "
            f"that was there all along, leave out the {name} >= {start:g}."
        )


def taylor_start(problem: Problem, time: int) -> dict[Expr, Expr]:
    """What each term would be if the unknowns were their initial Taylor polynomials."""
    elapsed = symbol(problem.names[time]) - problem.axes[time].start
    values = {}
    for term in problem.terms:
        known = [(level, value) for (name, level), value in problem.initial.items() if name == term.unknown]
        value = sum((value * elapsed**level / math.factorial(level) for level, value in known), ZERO)
        for axis, operator in enumerate(term.operators):
            is_local = operator.local_order is not None and operator.at is None
            value = problem.scope.diff(value, axis, operator.local_order or 0) if is_local else ZERO
        values[term.expr] = value
    return values


_NEAR_START = 1e-11
"""Of the range: where the residual's growth toward the start is measured, and a hundred times nearer."""
_DISTINCT = 1e-12
"""Of a start other than 0, so that some floats lie between it and those points."""
_VANISHING, _GROWING = 0.999, 1.1
"""A quantity vanishes toward the start if it falls below the first share there, and is unbounded above the second."""
_NEGLIGIBLE_JUMP = 1e-9
_DEEPER = 1e-80
"""Times nearer still to a start at 0, where only the leading power is left."""


def _check_start_is_regular(problem: Problem) -> None:
    """A term that is not integrable at the start would make the solution jump away from its initial values."""
    name, start, stop = problem.axes[0]
    offsets = max(_NEAR_START * (stop - start), _DISTINCT * abs(start)) * np.array([1.0, 1e-2])
    offsets = (start + offsets) - start  # As they are once the points have been rounded.
    for residual, factors in zip(problem.residuals, problem.partials, strict=True):
        if problem.scope.whole or not residual.names or any(node.kind == "known" for node in walk(residual)):
            continue
        if not all(problem.analysis.order(term.unknown, 0) for term in factors):
            continue  # An unknown with no initial value may be unbounded, and take up the singular term.
        factors = {
            term: each for term, each in factors.items() if not isinstance(term.operators[0], Delayed)
        } or factors
        orders = {term: float(evaluate(term.operators[0].order, {name: start + offsets[0]})) for term in factors}
        lead = max(orders, key=orders.__getitem__)
        if orders[lead] <= 0 or not factors[lead].is_number:
            continue
        at_start = substitute(residual, taylor_start(problem, 0))
        far, near = np.abs(evaluate(at_start, {name: start + offsets}))
        power = orders[lead] - ceiling(orders[lead]) + 1
        # What the residual would add to the highest derivative that the conditions give.
        far_jump, near_jump = np.array([far, near]) * offsets**power
        if near_jump > max(_VANISHING * far_jump, _NEGLIGIBLE_JUMP) and near > _GROWING * far > 0:
            deepest = offsets[1] * _DEEPER
            if start == 0 and abs(evaluate(at_start, {name: deepest})) * deepest**power < near_jump / 2:
                continue  # Two integrable powers had nearly cancelled.
            raise StudyError(
                f"equation.conditions: with these initial values a term is too singular at {name} = {start:g} for "
                f"{lead.unknown} to start from them. A forcing must be integrable, and above order 1 leave the slope "
                "finite. Under y'/x, set y'(0) = 0. Under riemann_liouville(y, a), start from 0, or "
                "give fractional_integral(y, 1 - a)(0) for a solution that is unbounded."
            )


def _check_boundary_count(problem: Problem, space: int) -> None:
    analysis, name = problem.analysis, problem.names[space]
    given, needed = problem.conditions_on(space), analysis.boundary_count
    listed = ", ".join(quote(condition.text) for condition in given) or "none"
    if len(given) != needed + (1 if analysis.normalisation else 0):
        decay = "" if problem.axes[space].bounded else " Solutions decay at an infinite end by themselves."
        fault, remedy = ("missing", "Add") if len(given) < needed else ("surplus", "Remove")
        raise StudyError(
            f"equation.conditions has {fault} conditions along {name}: the orders call for {needed}, "
            f"and it gives {listed}. {remedy} {abs(needed - len(given))}.{decay}"
        )
    if len({frozenset(condition.factors.items()) for condition in given}) < len(given):
        raise StudyError(f"equation.conditions sets one value twice among {listed}. Replace one of them.")
    for term in (term for condition in given for term in condition.factors):
        operator, order = term.operators[space], analysis.order(term.unknown, space)
        if operator.at is not None and operator.order.value >= max(order, 1):
            raise StudyError(
                f"equation.conditions ({listed}) may only use derivatives of {term.unknown} below order {order}, "
                "the equation's own."
            )


def _check_zero_outside(problem: Problem, space: int) -> None:
    axis, given = problem.axes[space], problem.conditions_on(space)
    zero = [next(iter(each.factors)) for each in given if len(each.factors) == 1 and each.value is ZERO]
    for name in filter(problem.analysis.laplacian_order, problem.unknowns):
        for end in axis.finite_ends:
            if point_term(name, problem.axes, space, 0, end) not in zero:
                raise StudyError(
                    f"equation.conditions must set {name} = 0 at {axis.name} = {end:g}, because fractional_laplacian "
                    f"takes {name} to be zero outside the domain. It gives {', '.join(quote(c.text) for c in given)}."
                )


_NEAR_END = np.array([1e-6, 1e-9])
"""Shares of the range, at which a residual's growth toward an end of space is measured."""
_UNBALANCED, _SAME_ORDER = 0.9, 1e-3


def _check_inlets(problem: Problem, space: int) -> None:
    """Riemann and Liouville's derivative of a value other than 0 is infinite at its own end. A source must match it."""
    name, start, stop = problem.axes[space]
    given = {
        next(iter(each.factors)): each
        for each in problem.conditions_on(space)
        if len(each.factors) == 1 and each.is_linear
    }
    for residual, factors in zip(problem.residuals, problem.partials, strict=True):
        for term, factor in factors.items():
            end = term.operators[space].at
            if (
                term not in given
                or term.operators[space].local_order != 0
                or end not in (start, stop)
                or factor.has_terms
            ):
                continue
            value = given[term].value / given[term].factors[term]
            source = without_terms(residual)
            if value.has_terms or source.has_terms:
                continue
            where = {axis.name: axis.scan(7)[1:, None] for axis in problem.axes}
            where[name] = end + (start + stop - 2 * end) * _NEAR_END
            own, total = (
                np.abs(np.atleast_2d(evaluate(each, where))).max(axis=0)
                for each in (factor * value, factor * value + source)
            )
            order = np.log(own[1] / own[0]) / np.log(_NEAR_END[0] / _NEAR_END[1]) if own[0] > 0 else 0
            is_highest = (
                order > max(highest_value(each.operators[space].order, problem.axes) for each in factors) - _SAME_ORDER
            )
            if order > 0 and is_highest and total[1] > _UNBALANCED * own[1]:
                raise StudyError(
                    f"equation.conditions {quote(given[term].text)} leaves no solution: Riemann and Liouville's "
                    f"derivative of a value other than 0 is infinite at {name} = {end:g}, and nothing balances that. "
                    "For an inlet value, use caputo or caputo_right."
                )


def _damping(problem: Problem, term: Term, space: int) -> tuple[float, float]:
    """A term's order in space, and the real part of what it does to a short wave, over the wavenumber to that order.

    That part is 0 for a term that does not smooth.
    """
    operator = term.operators[space]
    order = highest_value(operator.order, problem.axes)
    if problem.analysis.order(term.unknown, space) == 4:
        return order, 1 if order == 4 else 0
    if isinstance(operator, Laplacian):
        return order, 1
    is_one_sided = isinstance(operator, Memory | FromEnd) and operator.order.is_number
    return order, 0 if order <= 1 else math.cos(math.pi * order / 2) if is_one_sided else -1


_ROUNDED_RATE = 1e-12


def _check_diffusion(problem: Problem, space: int, time: int) -> None:
    """Terms of one order count together, since a skewed dispersion may be written with one of them negative."""
    for factors in problem.partials:
        lead = _lead_term(problem, factors, space, time)
        if lead is None or problem.analysis.order(lead.unknown, space) not in (2, 4):
            continue
        rates: dict[float, Expr] = {}
        for term, factor in factors.items():
            order, damping = _damping(problem, term, space)
            is_mixed = sum(bool(term.operators[axis].local_order) for axis in problem.domain.space.indices) > 1
            if term.unknown == lead.unknown and not (is_mixed or isinstance(term.operators[time], Delayed)):
                rates[order] = rates.get(order, ZERO) + damping * factor * factors[lead]
        for _, rate in sorted(rates.items(), reverse=True):
            if rate.has_terms:
                continue
            found = survey(rate, problem.axes)
            if (found.values > 0).all() and not problem.analysis.has_memory(space):
                break  # It damps short waves, whatever a fractional Laplacian adds to long ones, as in a flame front.
            if (backward := found.values < -_ROUNDED_RATE).any():
                raise StudyError(
                    f"equation.equations gives {lead.unknown} negative diffusion{found.place(backward.argmax())}, "
                    "which has no stable solution. Check the signs: diff(u, t) = diff(u, x, 2) - "
                    "fractional_laplacian(u, a) diffuses."
                )


def _lead_term(problem: Problem, factors: Mapping[Term, Expr], space: int, time: int) -> Term | None:
    """An equation's highest derivative in time, if it has one that is not also a derivative in space."""

    def order(term: Term, axis: int) -> float:
        return highest_value(term.operators[axis].order, problem.axes)

    lead = max(factors, key=lambda term: order(term, time))
    return lead if order(lead, time) != 0 and order(lead, space) <= 0 else None


_FAR_POINTS = 1e12 * np.array([1.0, 1.37, 1.91])
"""Three that no period is likely to share, so that an oscillation is not taken for decay."""
_DECAYED = 1e-7
_ACROSS = 41
"""Points along each other axis."""


def lasting_end(value: Expr, axes: Sequence[Axis]) -> tuple[str, float] | None:
    """An axis and an infinite end of it, toward which a profile does not fall to zero."""
    used = [axis for axis in axes if axis.name in value.names]
    for axis in axes:
        for end in filter(math.isinf, (axis.start, axis.stop)):
            where = {each.name: each.scan(_ACROSS) for each in used} | {axis.name: math.copysign(1, end) * _FAR_POINTS}
            far = np.nan_to_num(np.abs(evaluate(value, grid(list(where), list(where.values()))))).max()
            if far > 0 and far > _DECAYED * np.nan_to_num(np.abs(survey(value, used, narrow=True).values)).max():
                return axis.name, end
    return None


def check_decay(key: str, value: Expr, axes: Sequence[Axis]) -> None:
    """Refuse a profile that has such an end."""
    if found := lasting_end(value, axes):
        name, end = found
        raise StudyError(
            f"{key} does not decay as {name} goes to {end:g}, or too slowly. Cut it off, or use a finite domain."
        )


def require_real(radicands: Array, points: Array, name: str, tolerance: float) -> None:
    """Fail if the base of a real power, in any row, is negative by more than the tolerance."""
    sizes = np.abs(radicands).max(axis=1, keepdims=True)
    negative = radicands < -max(tolerance, ROUNDED_BASE) * sizes
    if not negative.any():
        return
    after = int(negative.any(axis=0).argmax())
    around = [after, max(after - 1, 0)]
    crossing = np.interp(0, radicands[negative[:, after].argmax(), around], points[around])
    raise RunError(
        f"the solution leaves the real numbers near {name} = {crossing:.4g}, where the base of a power or root turns "
        "negative. End the domain there, or write the base as max(base, 0) or abs(base)."
    )


def check_observed(problem: Problem, quantity: Quantity) -> None:
    """Refuse an operator on the rate of an unknown that may step at the start, from a value that nothing gives."""
    if (time := problem.time) is None:
        return
    differentiated = {term.unknown for term in terms_of(quantity.differentiated(time))}
    free = [name for name in problem.outputs if name in differentiated and (name, 0) not in problem.initial]
    steps = [node for node in problem.analysis.nodes if node.function and node.function.jumps and not node.has_terms]
    if free and any(jumps_of(node, problem.axes, time).after_start for node in steps):
        raise StudyError(
            f"{free[0]} may step at the start, and has no initial value to step from. Let the step come a little "
            f"later, or for a step from 0 use riemann_liouville({free[0]}, order)."
        )
