"""Refuse problems that are not well posed, before any method sees them, and solutions that are not real."""

import math
from collections.abc import Sequence

import numpy as np

from fracreg.arrays import Array
from fracreg.errors import RunError, StudyError, quote
from fracreg.language.domain import Axis, describe_point, highest_value, survey
from fracreg.language.program import evaluate
from fracreg.language.tree import ZERO, Expr, Term, substitute, symbol, walk
from fracreg.model.conditions import point_term
from fracreg.model.problem import Problem


def check_problem(problem: Problem) -> None:
    """Raise StudyError at the first fault."""
    _check_formulas_are_real(problem)
    if problem.space is None:
        _check_start_is_regular(problem)
        return
    _check_boundary_count(problem, problem.space)
    _check_zero_outside(problem, problem.space)
    if problem.time is not None:
        _check_diffusion(problem, problem.space, problem.time)
        for value in problem.initial.values():
            check_decay("equation.conditions: the initial value", value, problem.axes)


def _check_formulas_are_real(problem: Problem) -> None:
    roots = [*problem.residuals, *(condition.residual for condition in problem.conditions)]
    parts = {arg for node in walk(*roots) if node.has_terms and node.op != "where" for arg in node.args}
    for part in [*(part for part in parts if part.args and not part.has_terms), *problem.exact.values()]:
        if any(node.op in ("known", "mittag_leffler") for node in walk(part)):
            continue
        values, points = survey(part, [axis._replace(start=a, stop=b) for axis, (a, b) in _finite_ranges(problem)])
        bad = ~np.isfinite(values)
        if bad.mean() > 0.05:
            raise StudyError(
                f"equation: a formula is not a finite real number{describe_point(points, bad.shape, int(bad.argmax()))}"
                ". Look for a division by zero, an overflow, or a root or logarithm of a negative number."
            )


def _finite_ranges(problem: Problem) -> list[tuple[Axis, tuple[float, float]]]:
    pairs = zip(problem.axes, problem.window, strict=True)
    return [(axis, (axis.start, axis.stop) if axis.bounded else window) for axis, window in pairs]


def taylor_start(problem: Problem, time: int) -> dict[Expr, Expr]:
    """What each term would be if the unknowns were their initial Taylor polynomials."""
    offset = symbol(problem.names[time]) - problem.axes[time].start
    values = {}
    for term in problem.terms:
        known = [(k, value) for (name, k), value in problem.initial.items() if name == term.unknown]
        value = sum((value * offset**k / math.factorial(k) for k, value in known), ZERO)
        for axis, operator in enumerate(term.operators):
            local = operator.local_order is not None and operator.at is None
            value = problem.scope.diff(value, axis, operator.local_order or 0) if local else ZERO
        values[term.expr] = value
    return values


def _check_start_is_regular(problem: Problem) -> None:
    """A term that is not integrable at the start would make the solution jump away from its initial values."""
    name, start, stop = problem.axes[0]
    for residual, factors in zip(problem.residuals, problem.partials, strict=True):
        if not residual.names or any(node.op == "known" for node in walk(residual)):
            continue
        offsets = max(1e-11 * (stop - start), 1e-9 * abs(start)) * np.array([1.0, 1e-2])
        sizes = np.abs(evaluate(substitute(residual, taylor_start(problem, 0)), {name: start + offsets}))
        orders = {term: float(evaluate(term.operators[0].order, {name: start + offsets[0]})) for term in factors}
        lead = max(orders, key=orders.__getitem__)
        if orders[lead] <= 0 or not factors[lead].is_number:
            continue
        jumps = sizes * offsets ** (orders[lead] - math.ceil(orders[lead]) + 1)
        if jumps[1] > max(0.999 * jumps[0], 1e-9) and sizes[1] > 1.1 * sizes[0]:
            raise StudyError(
                f"equation.conditions: with these initial values a term is too singular at {name} = {start:g} for "
                f"{lead.unknown} to start from them. Make that term vanish there: y'(0) = 0 under y'/x, "
                "and zero initial values under riemann_liouville."
            )


def _check_boundary_count(problem: Problem, space: int) -> None:
    given, needed, name = problem.conditions_on(space), problem.boundary_count, problem.names[space]
    listed = ", ".join(quote(condition.text) for condition in given) or "none"
    if len(given) - (problem.normalisation is not None) != needed:
        decay = "" if problem.axes[space].bounded else " Solutions decay at an infinite end by themselves."
        fault, remedy = ("missing", "Add") if len(given) < needed else ("surplus", "Remove")
        raise StudyError(
            f"equation.conditions has {fault} conditions along {name}: the orders call for {needed}, "
            f"and it gives {listed}. {remedy} {abs(needed - len(given))}.{decay}"
        )
    if len({frozenset(condition.factors.items()) for condition in given}) < len(given):
        raise StudyError(f"equation.conditions sets one value twice among {listed}. Replace one of them.")
    for term in (term for condition in given for term in condition.factors):
        operator = term.operators[space]
        if operator.at is not None and operator.order.value >= max(problem.order(term.unknown, space), 1):
            raise StudyError(
                f"equation.conditions ({listed}) may only use derivatives of {term.unknown} below "
                f"order {problem.order(term.unknown, space)}, the equation's own."
            )


def _check_zero_outside(problem: Problem, space: int) -> None:
    axis, given = problem.axes[space], problem.conditions_on(space)
    zero = [next(iter(each.factors)) for each in given if len(each.factors) == 1 and each.value is ZERO]
    for name in filter(problem.laplacian_order, problem.unknowns):
        for end in filter(math.isfinite, (axis.start, axis.stop)):
            if point_term(name, problem.axes, space, 0, end) not in zero:
                raise StudyError(
                    f"equation.conditions must set {name} = 0 at {axis.name} = {end:g}, because fractional_laplacian "
                    f"takes {name} to be zero outside the domain. It gives {', '.join(quote(c.text) for c in given)}."
                )


def _check_diffusion(problem: Problem, space: int, time: int) -> None:
    def order(term: Term, axis: int) -> float:
        return highest_value(term.operators[axis].order, problem.axes)

    for factors in problem.partials:
        lead = max(factors, key=lambda term: order(term, time))
        if order(lead, time) == 0 or order(lead, space) > 0 or problem.order(lead.unknown, space) not in (2, 4):
            continue
        for term, factor in factors.items():
            sign = 1 if term.operators[space].kind == "laplacian" else -1 if order(term, space) > 1 else 0
            sign = sign if problem.order(lead.unknown, space) == 2 else int(order(term, space) == 4)
            rate = sign * factor * factors[lead]
            if term.unknown != lead.unknown or rate.has_terms:
                continue
            values, points = survey(rate, problem.axes)
            if (backward := values < -1e-12).any():
                place = describe_point(points, values.shape, int(backward.argmax()))
                raise StudyError(
                    f"equation.equations gives {term.unknown} negative diffusion{place}, which has no stable "
                    "solution. Check the signs: diff(u, t) = diff(u, x, 2) - fractional_laplacian(u, a) diffuses."
                )


def check_decay(key: str, value: Expr, axes: Sequence[Axis]) -> None:
    """Refuse a profile that does not fall to zero toward an infinite end."""
    for axis in axes:
        for end in filter(math.isinf, (axis.start, axis.stop)):
            far = math.copysign(1e12, end) * np.array([1.0, 1.37, 1.91])
            sizes = np.nan_to_num(np.abs(evaluate(value, {axis.name: np.append(axis.scan(1025), far)})))
            if sizes[-3:].max() > 1e-7 * sizes.max():
                raise StudyError(
                    f"{key} does not decay as {axis.name} goes to {end:g}. Make it decay, or use a finite domain."
                )


def require_real(radicands: Array, points: Array, name: str, tolerance: float) -> None:
    """Fail if the base of a real power, in any row, is negative by more than the tolerance."""
    sizes = np.abs(radicands).max(axis=1, keepdims=True)
    negative = np.flatnonzero((radicands < -max(tolerance, 1e-13) * sizes).any(axis=0))
    if len(negative):
        raise RunError(
            f"the solution leaves the real numbers near {name} = {points[max(negative[0] - 1, 0)]:.4g}, where the base "
            "of a power or root turns negative. End the domain there, or write the base as max(base, 0) or abs(base)."
        )
