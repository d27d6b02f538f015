"""Decides whether a problem suits spectral elements, and which row each of its equations and conditions takes."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fracreg.api import Array, Derivative, Expr, Laplacian, Problem, Term, evaluate
from fracreg.language.calculus import expand, partials
from fracreg.language.jumps import formulas_in
from fracreg.language.survey import highest_value
from fracreg.language.switches import breakpoints
from fracreg.language.tree import ZERO, rewrite, terms_of, walk

_TIME_MERIT = 1000
"""An order in time counts for more than any in space."""
_TIMES = 33
_FAR = np.logspace(1, 12, 23)
"""The distances, in widths of the data, at which a drift's direction is read."""


class Roles(NamedTuple):
    """Which row each part of a problem takes. Ends are numbered 0 and 1."""

    owners: list[str]
    """For each equation, the unknown whose nodes its rows lie on."""
    slopes: set[tuple[str, int]]
    """The unknowns and the ends whose slope is an entry of the state."""
    replaced: dict[int, tuple[str, int]]
    """For each condition that takes the place of an equation at an end, that equation's unknown and the end."""
    closed: set[int]
    """The infinite ends at which the axis is cut by a wall that nothing crosses. At others, the unknowns are 0."""


def owners_of(problem: Problem) -> list[str] | None:
    """Pair equations with unknowns: by the highest derivative in time, then by that in space."""
    if len(problem.unknowns) == 1:
        return list(problem.unknowns)
    from scipy.optimize import linear_sum_assignment  # Its import takes longer than a small problem does.

    merit = np.full((len(problem.unknowns),) * 2, -math.inf)
    for row, factors in enumerate(problem.partials):
        for term in factors:
            orders = [highest_value(operator.order, problem.axes) for operator in term.operators]
            in_time = 0 if problem.time is None else orders[problem.time]
            in_space = max(orders[axis] for axis in problem.domain.space.indices)
            column = problem.unknowns.index(term.unknown)
            merit[row, column] = max(merit[row, column], _TIME_MERIT * in_time + in_space)
    try:
        return [problem.unknowns[column] for column in linear_sum_assignment(merit, maximize=True)[1]]
    except ValueError:  # No pairing exists.
        return None


def outside_fluxes(equation: Expr) -> Expr:
    """An equation in conservation form, with 0 for the derivative of each flux."""
    return rewrite(equation, lambda node: ZERO if node.kind == "flux" else None)


def _flux_itself(node: Expr, space: int) -> Expr | None:
    """Puts a flux in space in the place of its derivative, and expands any other."""
    if node.kind != "flux":
        return None
    return node.args[0] if node.content.axis == space else expand(node)


def _has_singular_end(problem: Problem) -> bool:
    """Whether a coefficient is infinite at an edge that every mesh has, as 1/x is at 0. Lobatto nodes lie there."""
    space = problem.domain.line
    where = {axis.name: axis.scan(5)[1:-1, None] for axis in problem.axes}
    where[problem.names[space]] = np.append(problem.axes[space].finite_ends, problem.analysis.breakpoints[space])
    # They take a flux whole, and never need the slope of its coefficient.
    formulas = [rewrite(each, lambda node: _flux_itself(node, space)) for each in problem.conservative]
    parts = {part for each in formulas for part in formulas_in(each)}
    parts |= {factor for each in formulas for factor in partials(each).values() if not factor.has_terms}
    return not all(np.isfinite(evaluate(part, where)).all() for part in parts if problem.names[space] in part.names)


def highest_in_time(problem: Problem, terms: Iterable[Term]) -> Term:
    """The term whose order in time is highest."""
    time = problem.time
    assert time is not None
    return max(terms, key=lambda term: highest_value(term.operators[time].order, problem.axes))


def _inflow_ends(problem: Problem) -> set[int]:
    """The infinite ends from which a drift in conservation form points inward.

    Errors of Galerkin's method run against the drift. Where they met a cut at which u is 0, mass would leak in.
    """
    space, (residual, *others) = problem.domain.line, problem.conservative
    axis, slope = problem.axes[space], problem.term(problem.unknowns[0]).along(space, Derivative(1))
    if axis.bounded or others or slope in terms_of([outside_fluxes(residual)]) or slope not in problem.partials[0]:
        return set()
    factors = problem.partials[0]
    # The sign of the equation is that of its derivative in time, or in a steady one, of its fractional Laplacian.
    if problem.time is None:
        lead = next(term for term in factors if isinstance(term.operators[space], Laplacian))
    else:
        lead = highest_in_time(problem, factors)
    drift = factors[slope] / factors[lead]
    if drift.has_terms:
        return set()
    low, high = problem.analysis.extent()
    where = {each.name: each.scan(_TIMES)[:, None] for each in problem.axes}
    ends = set()
    for end, (position, outward) in enumerate([(axis.start, -1), (axis.stop, 1)]):
        where[axis.name] = (low + high) / 2 + outward * (high - low) * _FAR
        if math.isinf(position) and (outward * evaluate(drift, where) < 0).all():
            ends.add(end)
    return ends


def jumps_at_start(problem: Problem) -> Array:
    """The inner points of the line at which an initial value jumps."""
    space = problem.domain.line
    nodes = [node for node in walk(*problem.initial.values()) if node.function and node.function.jumps]
    return breakpoints(nodes, [], problem.axes[space]) if nodes else np.empty(0)


def roles_of(problem: Problem) -> Roles | None:
    """The roles in a problem that suits spectral elements, and None for any other."""
    analysis, space = problem.analysis, problem.domain.line
    axis = problem.axes[space]
    if analysis.laplacian_order() and axis.bounded:
        # Collocation follows the walls better, but loses mass while a jump is thinner than its elements.
        suits = analysis.differentiates_jumps(space) or bool(len(jumps_at_start(problem)))
    else:
        suits = problem.time is not None or analysis.laplacian_order() is not None
    nested = any(node.args[0].has_flux for node in analysis.fluxes if node.content.axis == space)
    if not suits or nested or analysis.has_memory(space) or _has_singular_end(problem):
        return None
    if any(analysis.level(name, space) > 2 for name in problem.unknowns) or not (owners := owners_of(problem)):
        return None

    roles = Roles(owners, set(), {}, _inflow_ends(problem))
    for index, condition in enumerate(problem.conditions_on(space)):
        if condition is analysis.normalisation:
            continue
        if condition.positions not in ({axis.start}, {axis.stop}):
            return None
        end = 0 if condition.positions == {axis.start} else 1
        slopes = {(term.unknown, end) for term in condition.factors if term.operators[space].local_order == 1}
        values = {(term.unknown, end) for term in condition.factors if analysis.level(term.unknown, space)}
        if free := sorted(slopes - roles.slopes):
            roles.slopes.add(free[0])
        elif free := sorted(values - set(roles.replaced.values())):
            roles.replaced[index] = free[0]
        else:
            return None
    return roles


def capacity_of(problem: Problem, unknown: str) -> Expr | None:
    """The factor of an unknown's highest derivative in time, if it is a formula that varies in space alone."""
    for factors in problem.partials:
        lead = highest_in_time(problem, factors)
        factor = factors[lead]
        if lead.unknown == unknown and not factor.has_terms and factor.names == {problem.names[problem.domain.line]}:
            return factor
    return None


def has_nonlinear_capacity(problem: Problem) -> bool:
    """Whether the factor of a highest derivative in time holds an unknown."""
    assert problem.time is not None
    leads = [(highest_in_time(problem, factors), factors) for factors in problem.partials]
    return any(lead.operators[problem.time].order.value > 0 and factors[lead].has_terms for lead, factors in leads)
