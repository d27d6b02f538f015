"""Walls and breakpoints of a box at which a conductance vanishes as a power below 1 of the distance.

Much of the resistance then lies very near them, so an error made there spreads over the whole box.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from fracreg.api import Derivative, Expr, Problem, evaluate
from fracreg.language.tree import ZERO
from fracreg.language.vanishing import with_trial_values
from fracreg.numerics.grids.elements import Elements
from fracreg_collocation.cusps import Cusp
from fracreg_collocation.regions import spans
from fracreg_collocation.regions.plan import Plan
from fracreg_collocation.space.poles import open_ends

_STRIP = 1e-12
"""The share of the width that may stay unresolved along an axis that has one. Floats allow hardly less."""
_BESIDE = 1e-9
"""Of the width."""
_LEAST_POWER, _MOST_POWER = 0.05, 0.9999
_ACROSS = 0.46
"""The share of each other axis at which the equations are read."""


def _slope_powers(problem: Problem, index: int) -> Iterator[Expr]:
    """For each a u'' + b u' along an axis, the ratio b/a. Where that is p/d at a distance d, u' is d^-p."""
    for row in problem.partials:
        for term in (each for each in row if each.operators[index].local_order == 2):
            ratio = with_trial_values(row.get(term.along(index, Derivative(1)), ZERO) / row[term])
            if problem.names[index] in ratio.names and not ratio.is_opaque:
                yield ratio


def _necks(problem: Problem, index: int) -> set[tuple[float, int, float]]:
    """Those on an axis: each point, its side, and the power as which a solution leaves it."""
    space, (name, start, stop) = problem.domain.space, problem.axes[index]
    ranges = dict(zip(space.indices, problem.analysis.extents(), strict=True))
    where = {axis.name: np.array(axis.start) for axis in problem.axes}
    where |= {problem.names[each]: np.array(low + _ACROSS * (high - low)) for each, (low, high) in ranges.items()}
    held = np.setdiff1d(problem.axes[index].finite_ends, open_ends(problem, index))
    points, found = np.union1d(held, problem.analysis.breakpoints[index]), set()
    for ratio, side in product(_slope_powers(problem, index), (-1, 1)):
        beside = points + side * _BESIDE * np.ptp(ranges[index])
        powers = evaluate(ratio, where | {name: beside}) * (beside - points)
        is_neck = (powers > _LEAST_POWER) & (powers < _MOST_POWER) & (beside > start) & (beside < stop)
        found |= {
            (float(point), side, 1 - float(power))
            for point, power in zip(points[is_neck], powers[is_neck], strict=True)
        }
    return found


def _element_at(line: Elements, point: float, side: int) -> int:
    return int(np.abs(line.edges + line.origin - point).argmin()) - (side < 0)


def graded_for_necks(problem: Problem, plan: Plan) -> Plan:
    """A box with no strips along such axes, and with elements that follow each power."""
    lines, own = list(plan.grid.lines), list(plan.spans)
    for direction, index in enumerate(problem.domain.space.indices):
        for point, side, power in sorted(_necks(problem, index)):
            if isinstance(line := lines[direction], Elements):
                element, end = _element_at(line, point, side), int(side < 0)
                singular = own[direction].singular | {float(line.edges[element + end])}
                own[direction] = own[direction]._replace(strip=_STRIP, singular=singular)
                parts = spans.graded_part(line, own[direction], element, end, power, plan.tolerance)
                lines[direction] = spans.with_parts(line, {element: parts})
    return plan.with_lines(lines, own)


def at_necks(problem: Problem, plan: Plan) -> Iterator[Cusp]:
    """For each, the share of the resistance that lies in its element, most of which the nodes miss."""
    for index, line, span in zip(problem.domain.space.indices, plan.grid.lines, plan.spans, strict=False):
        if plan.grid.is_nodal and isinstance(line, Elements):
            for point, side, power in _necks(problem, index):
                length = float(line.lengths[_element_at(line, point, side)])
                yield Cusp(
                    index,
                    point,
                    side,
                    power,
                    length,
                    (length / span.width) ** power,
                    span.least(line, point - line.origin),
                )
