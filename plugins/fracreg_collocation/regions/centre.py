"""Sources and rates with a pole at the centre of a polar grid.

A solution then leaves the centre as a power of the radius. If that is below 1, the nodes miss much of what lies in the
first element, which acts on the whole region as a point source would.
"""

import math
from collections.abc import Iterator

import numpy as np

from fracreg.api import Problem, evaluate
from fracreg.numerics.grids.polar import Polar
from fracreg_collocation.cusps import Cusp
from fracreg_collocation.regions import spans
from fracreg_collocation.regions.plan import Plan
from fracreg_collocation.space.poles import sources_and_rates

_NEAR = 1e-9 * np.array([1, 2])
"""The radii, in widths, at which a pole is measured."""
_USUAL = np.linspace(0.05, 0.95, 7)
_DIRECTION = np.array([0.8, 0.36, 0.48])
"""It lies on no axis and no diagonal."""
_LEAST_POLE, _LEAST_POWER = 0.05, 1e-3
_SPREAD = 4.0
"""The error was seen to be up to three times the share that lies in the first element."""
_TIMES = 9


def at_centre(problem: Problem, plan: Plan) -> Iterator[Cusp]:
    """For each such pole, the error that the first element leaves."""
    if not isinstance(grid := plan.grid, Polar):
        return
    space, (span,), direction = problem.domain.space, plan.spans, _DIRECTION[: len(grid.centre)]
    offsets = np.outer(direction / np.linalg.norm(direction), span.width * np.append(_NEAR, _USUAL))
    where = {axis.name: axis.scan(_TIMES)[1:, None] for axis in problem.axes}
    where |= {axis.name: middle + own[None] for axis, middle, own in zip(space.axes, grid.centre, offsets, strict=True)}
    order, length = problem.analysis.laplacian_order() or 2.0, float(grid.radius.lengths[0])
    for formula in sources_and_rates(problem, space.indices[0]):
        if formula.has_terms or formula.is_opaque or not formula.names & {axis.name for axis in space.axes}:
            continue
        nearest, near, *usual = np.abs(evaluate(formula, where)).max(axis=0).tolist()
        if not (math.inf > nearest > near > 0 and (typical := np.median(usual)) > 0):
            continue
        pole = math.log2(nearest / near)
        if pole > _LEAST_POLE and (power := max(order - pole, _LEAST_POWER)) < 1:
            share = nearest / typical * (2 * _NEAR[0]) ** pole * (2 * length / span.width) ** power
            shortest = span.least(grid.radius, grid.radius.edges[0])
            yield Cusp(space.indices[0], grid.centre[0], 1, power, length, _SPREAD * share, shortest)


def graded_for_centre(problem: Problem, plan: Plan) -> Plan:
    """With elements that follow the worst of those poles."""
    if not (found := list(at_centre(problem, plan))):
        return plan
    assert isinstance(plan.grid, Polar)
    radius, (span,), power = plan.grid.radius, plan.spans, min(each.power for each in found)
    parts = spans.graded_part(radius, span, 0, 0, power, plan.tolerance / _SPREAD)
    span = span._replace(singular=span.singular | {float(radius.edges[0])})
    return plan.with_lines([spans.with_parts(radius, {0: parts})], [span])
