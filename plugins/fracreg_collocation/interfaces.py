"""A formula of a solution exactly on an interface in space, or on a jump in time.

There a coefficient and a slope both jump, and the flux K u' is right only if both are read on one side. So such a point
is moved by a few floats, to the side that the formulas name, or else to the side before.
"""

from typing import TYPE_CHECKING

import numpy as np

from fracreg.api import Array, Axis, Expr, Memory
from fracreg.language.calculus import partials
from fracreg.language.sides import CLEAR, clear_of_steps, flips_between, gap_at, steps_along, takes_new_value
from fracreg.language.switches import breakpoints
from fracreg.language.tree import terms_of, walk
from fracreg_collocation.jumps import at_closed_starts, can_jump, on_cuts

if TYPE_CHECKING:
    from fracreg_collocation.solution import CollocationSolution


def _calls(formula: Expr, name: str) -> list[Expr]:
    """Those of Python functions of one coordinate, which may jump at any breakpoint."""
    return [node for node in walk(formula) if node.is_opaque and node.names == {name} and not node.has_terms]


def _in_time(solution: "CollocationSolution", formula: Expr, places: Array, reach: Array) -> Array:
    """At which of some times a formula takes one side and a term of it the other. Both are then read from before."""
    problem = solution.problem
    assert problem.time is not None
    axis, own = problem.axes[problem.time], steps_along(walk(formula), problem.names[problem.time])
    if places.max() < axis.stop:  # A Python function need not hold beyond the end.
        own += _calls(formula, axis.name)
    operators = [(term.unknown, term.operators[problem.time]) for term in terms_of([formula])]
    has_memory = any(each.order.value > 0 for _, each in operators if isinstance(each, Memory))
    orders = [
        order
        for unknown, each in operators
        if unknown in problem.unknowns and (order := each.local_order) is not None and can_jump(problem, unknown, order)
    ]
    if not (orders or has_memory):
        return np.zeros(len(places), dtype=bool)
    # A memory is always read from before. So is a rate in a PDE, and at the end.
    is_closed = None if has_memory else at_closed_starts(solution, places)
    reads_after = np.zeros(len(places), dtype=bool) if is_closed is None else is_closed
    if any(orders):
        reads_after &= (places < axis.stop) & (problem.space is None)
    agree = takes_new_value(own, axis, places) & reads_after
    return np.asarray(flips_between(own, axis.name, places - reach, places + reach) & ~agree)


def _off_walls(formula: Expr, axis: Axis, points: Array) -> Array:
    """Points on a wall at which a factor of an unknown jumps, moved inside."""
    if steps_along(walk(formula), axis.name):
        factors = walk(*partials(formula).values())
        for wall in axis.finite_ends:
            points = np.where(points == wall, clear_of_steps(factors, axis, wall), points)
    return points


def on_one_side(solution: "CollocationSolution", formula: Expr, index: int, points: Array) -> Array:
    """Some points along an axis, with those moved that lie on such a place."""
    problem = solution.problem
    axis, nodes = problem.axes[index], problem.analysis.nodes
    if not formula.has_terms:
        return points
    if index != problem.time:
        points = _off_walls(formula, axis, points)
    if problem.scope.callees.are_lost:  # A Python function is gone from a loaded result.
        nodes = [node for node in nodes if not node.is_opaque]
        cuts = breakpoints(nodes, [], axis)
    else:
        cuts = problem.analysis.breakpoints[index]
    own = steps_along(walk(formula), axis.name)
    if index == problem.time and own:
        cuts = np.append(cuts, axis.stop)
    if not len(cuts):
        return points
    gaps = gap_at(axis, np.maximum(np.abs(cuts), 0 if index == problem.time else abs(solution.origin)))
    nearest, is_on = on_cuts(points, cuts, gaps)
    if not len(chosen := np.flatnonzero(is_on)):
        return points

    places, reach = cuts[nearest[chosen]], CLEAR * gaps[nearest[chosen]]
    before, after, moved = places - reach, places + reach, points.copy()
    if index == problem.time:
        is_mixed = _in_time(solution, formula, places, reach) & (points[chosen] == places)
        moved[chosen] = np.where(is_mixed, before, points[chosen])
        return moved
    given = [*steps_along(nodes, axis.name), *_calls(formula, axis.name)]
    has_own = flips_between(own, axis.name, before, after)
    is_new = np.where(has_own, takes_new_value(own, axis, places), takes_new_value(given, axis, places))
    is_after = np.where(points[chosen] == places, is_new, points[chosen] > places)
    jumps = has_own | flips_between(given, axis.name, before, after)
    moved[chosen] = np.where(jumps, np.where(is_after, after, before), points[chosen])
    return moved
