"""The first grid, from the formulas alone.

It has edges at the breakpoints and at the narrow features, is graded toward the walls of a fractional Laplacian, and
is made finer until it follows the data. A ball gets a polar grid. So does the whole space, whose tails are then a
single line, unless the data lie too far to one side.
"""

import math
from dataclasses import replace
from operator import is_

import numpy as np

from fracreg.api import Array, Laplacian, Problem, evaluate
from fracreg.language.interference import following_along
from fracreg.language.vocabulary import switch_of
from fracreg.model.on_grids import action_of
from fracreg.numerics.grading import graded, with_ends
from fracreg.numerics.grids.box import Box
from fracreg.numerics.grids.elements import Elements
from fracreg.numerics.grids.line import Line
from fracreg.numerics.grids.polar import Polar
from fracreg_collocation.regions import spans
from fracreg_collocation.regions.centre import graded_for_centre
from fracreg_collocation.regions.data import FAINT, Data
from fracreg_collocation.regions.necks import graded_for_necks
from fracreg_collocation.regions.periodic import fourier_line
from fracreg_collocation.regions.plan import Plan, highest_needed
from fracreg_collocation.regions.radial import acts_jointly, centre_of, is_radial, radial_breakpoints, suits_polar
from fracreg_collocation.regions.spans import BETWEEN_FLOATS, Span
from fracreg_collocation.regions.wavenumbers import edges_for_waves
from fracreg_collocation.space.layers import at_breakpoints, at_ends, at_turning_points

_SPARE_DEGREES, _LEAST_DEGREE, _MOST_DEGREE = 2, 5, 12
"""The first degree is the tolerance's digits and some more, within these."""
_FIRST_HARMONICS = 2
_ASIDE = 0.25
"""Of the width of the wells."""
_MOST_FIRST_HARMONICS = {2: 96, 3: 28}
"""Data that need more do better on a box."""
_ROUNDS = 40
_MOST_MARKED = 4_000_000
_DATA_SHARE = 0.5
"""Of the cost that a grid may have, which the data alone may take."""
_STEEP_AT_WALL = 1e6
"""A coefficient that grows by this from the middle to a wall is infinite there, as 1/r is."""


def _degree(tolerance: float) -> int:
    return min(max(round(-math.log10(tolerance)) + _SPARE_DEGREES, _LEAST_DEGREE), _MOST_DEGREE)


def _is_axis_of_symmetry(problem: Problem, direction: int) -> bool:
    """Whether a coefficient is infinite at the start of an axis, where all that the conditions ask is a level slope."""
    axis = problem.domain.space.axes[direction]
    given = [each for each in problem.analysis.wall_conditions if each.wall == (direction, 0)]
    if not given or not all(each.is_level for each in given):
        return False
    where = {each.name: each.scan(3)[1] + 1 / math.pi for each in problem.axes}
    where[axis.name] = axis.start + np.array([0, np.ptp(problem.analysis.extents()[direction]) / math.e])
    factors = [
        each for row in problem.partials for each in row.values() if axis.name in each.names and not each.has_terms
    ]
    sizes = [np.abs(evaluate(each, where)) for each in factors]
    return any(not at_wall < _STEEP_AT_WALL * inside and inside > 0 for at_wall, inside in sizes)


def _with_marks(line: Elements, span: Span, marks: Array) -> Elements:
    """With edges at some coordinates, and with tails beyond them."""
    offsets = marks - line.origin
    return spans.with_edges(spans.reaching(line, span, 2 * np.abs(offsets - span.middle).max(initial=0)), span, offsets)


def _seeing_features(plan: Plan, data: Data) -> Plan:
    """With edges through the narrow features that it would miss. They are added one by one, as many lie together."""
    grid = plan.grid
    middle = grid.centre if isinstance(grid, Polar) else [float(np.median(line.nodes)) for line in grid.lines]
    for feature, place in zip([*data.features, *data.peaks], data.places(middle), strict=True):
        if data.is_seen(feature, place, plan.grid):
            continue
        marks = [np.linalg.norm(place - middle)] if isinstance(grid, Polar) else place
        is_along = [isinstance(grid, Polar) or name in feature.point for name in data.names]
        plan = plan.with_lines(
            [
                _with_marks(line, span, np.array([mark])) if isinstance(line, Elements) and is_cut else line
                for line, span, mark, is_cut in zip(plan.grid.lines, plan.spans, marks, is_along, strict=False)
            ]
        )
        if plan.cost > _MOST_MARKED:
            break
    return plan


def _line(problem: Problem, direction: int, data: Data, strip: float) -> tuple[Line, Span]:
    region, analysis = problem.domain.space, problem.analysis
    axis, index, (low, high) = region.axes[direction], region.indices[direction], analysis.extents()[direction]
    origin = (low + high) / 2 if axis.bounded else axis.origin if axis.finite_ends else 0.0
    fixed = np.union1d(axis.finite_ends, analysis.breakpoints[index]) - origin
    span = Span(fixed, (math.isinf(axis.start), math.isinf(axis.stop)), (low + high) / 2 - origin, high - low, strip)
    turning_points = [each.point for each in at_turning_points(problem)]
    is_smooth = len(fixed) == 2 and not (len(analysis.landmarks[index]) or turning_points)
    if region.periodic[direction] and is_smooth and (line := fourier_line(data, axis)):
        return line, span

    edges = with_ends(fixed, np.array([low, high]) - origin)
    edges = np.linspace(edges[0], edges[1], 3) if len(edges) == 2 else edges
    degrees = np.full(len(edges) - 1, _degree(data.tolerance))
    elements = Elements(
        edges, degrees, origin, region.periodic[direction], int(_is_axis_of_symmetry(problem, direction))
    )
    faint = np.abs(np.array(analysis.extents(FAINT)[direction]) - origin - span.middle)
    marks = np.concatenate(
        [
            analysis.sampled[index].edges,
            turning_points,
            following_along(analysis.nodes, axis._replace(start=low, stop=high)),
        ]
    )
    return _with_marks(spans.reaching(elements, span, 2 * faint.max()), span, marks), span


def _box(problem: Problem, data: Data, strip: float) -> Plan:
    lines, own = zip(
        *(_line(problem, each, data, strip) for each in range(len(problem.domain.space.axes))), strict=True
    )
    return Plan(Box(lines), own, data.tolerance)


def _polar(problem: Problem, data: Data) -> Plan | None:
    """None if the data jump along anything but a circle around the centre."""
    region, analysis, centre = problem.domain.space, problem.analysis, centre_of(problem)
    if (breakpoints := radial_breakpoints(problem, centre)) is None:
        return None

    def furthest(share: float) -> float:
        return float(np.abs(np.array(analysis.extents(share)).T - centre).max())

    width = region.radius if region.ball else furthest(0.1)
    origin = width if region.ball else 0.0
    fixed = np.union1d([0, width] if region.ball else [0], breakpoints) - origin
    span = Span(fixed, (False, not region.ball), -origin, width, BETWEEN_FLOATS)
    edges = with_ends(fixed, np.array([0, width]) - origin)
    radius = Elements(edges, np.full(len(edges) - 1, _degree(data.tolerance)), origin, dimension=len(centre))
    radius = spans.reaching(radius, span, 2 * furthest(FAINT))
    return Plan(Polar(radius, _FIRST_HARMONICS, centre), (span,), data.tolerance)


def _for_laplacians(problem: Problem, plan: Plan) -> Plan:
    """Graded toward the walls that a fractional Laplacian crosses, and with tails for the jumps that it stands for."""
    region, lines, own = problem.domain.space, list(plan.grid.lines), list(plan.spans)
    orders, falls_all_round = [], suits_polar(problem)
    for index, (line, span) in enumerate(zip(lines, own, strict=True)):
        operators = problem.analysis.operators(region.indices[index])
        laplacians = [each for each in operators if isinstance(each, Laplacian) and each.order.value < 2]
        if not (isinstance(line, Elements) and laplacians):
            continue
        alpha = min(each.order.value for each in laplacians)
        line = spans.reaching(
            line, span, span.width * plan.tolerance ** (-1 / ((len(region.axes) if falls_all_round else 1) + alpha))
        )
        if integral := [each.order.value for each in laplacians if not each.spectral]:
            for end in (each for each in line.walls if not span.cuts[each]):
                element = end * (len(line.lengths) - 1)
                span = span._replace(singular=span.singular | {float(line.edges[-end])})
                line = spans.with_parts(
                    line, {element: spans.graded_part(line, span, element, end, min(integral) / 2, plan.tolerance)}
                )
                orders.append(min(integral))
        lines[index], own[index] = line, span
    is_closed = all(axis.bounded for axis in region.axes) and not any(region.periodic) and acts_jointly(problem)
    padded = replace(plan, wall_order=min(orders, default=0.0), wall_dimension=len(region.axes) if is_closed else 1)
    return padded.with_lines(lines, own)


def _for_layers(problem: Problem, plan: Plan, stop: float | None, faintest: float) -> Plan:
    """Graded toward the layers that diffusion leaves at breakpoints and ends. A radius is read along the first axis."""
    lines, centre = list(plan.grid.lines), plan.grid.centre[0] if isinstance(plan.grid, Polar) else 0.0
    for index, (line, span) in enumerate(zip(plan.grid.lines, plan.spans, strict=True)):
        if not isinstance(line, Elements):
            continue
        inner, origin = np.intersect1d(span.fixed, line.edges[1:-1]), line.origin + centre
        axis = problem.domain.space.indices[index]
        inside = at_breakpoints(problem, axis, inner + origin, stop, faintest)
        for layer in (*inside, *at_ends(problem, axis, stop, faintest), *at_turning_points(problem)):
            edge = int(np.abs(line.edges + origin - layer.point).argmin())
            point, other = line.edges[[edge, edge + layer.side]].tolist()
            line = spans.with_edges(line, span, graded(point, other, layer.thickness / abs(other - point)))
        lines[index] = line
    return plan if all(map(is_, lines, plan.grid.lines)) else plan.with_lines(lines)


def holding_waves(problem: Problem, plan: Plan, may_grow: bool) -> Plan:
    """A box that is fine enough for waves that grow or resonate, whose seed may be too faint to ask for that."""
    lines = list(plan.grid.lines)
    for index, (line, span) in enumerate(zip(lines, plan.spans, strict=True)):
        if isinstance(line, Elements) and isinstance(plan.grid, Box):
            new = edges_for_waves(problem, index, line.edges + line.origin, int(line.degrees.max()), may_grow)
            lines[index] = spans.with_edges(line, span, new - line.origin) if len(new) else line
    return plan if all(map(is_, lines, plan.grid.lines)) else plan.with_lines(lines)


def _following(plan: Plan, data: Data, most: float) -> tuple[Plan, float]:
    """A plan that follows the data as far as it may, and their error on it over the allowed one, or 0."""
    plan, excess = _seeing_features(plan, data), 0.0
    if plan.cost > most:
        return plan, math.inf
    for _ in range(_ROUNDS):
        if not len(values := data.on(plan.grid, plan.near())):
            break
        finer, excess, _ = plan.refinement(values, fading=None)
        if finer is None and isinstance(plan.grid, Polar) and (excess := data.missed_by(plan.grid, plan.near())):
            finer = plan.with_degree(highest_needed(np.full(plan.grid.sphere.degree + 1, excess))[0])
        if finer is None or finer.cost > _DATA_SHARE * most:
            break
        plan = finer
    return plan, excess


def _travels(problem: Problem) -> bool:
    """Whether a constant drift carries a solution with light tails away from any centre."""
    region = problem.domain.space
    drifts = [
        each for row in problem.partials for term, each in row.items() if action_of(term, region).orders.count(1) == 1
    ]
    is_smooth = not any(len(switch.names) > 1 for node in problem.analysis.nodes if (switch := switch_of(node)))
    return (
        bool(drifts) and all(each.is_number for each in drifts) and is_smooth and not problem.analysis.laplacian_order()
    )


def _has_wells_aside(problem: Problem, grid: Polar) -> bool:
    """Whether an eigenproblem's modes lie to one side of a centre, where they would need very many harmonics."""
    low, high = np.array(problem.analysis.extents()).T
    return bool(problem.eigenvalues) and np.abs((low + high) / 2 - grid.centre).max() > _ASIDE * (high - low).max()


def first_plan(
    problem: Problem, tolerance: float, strip: float, most: float, stop: float | None, for_derivatives: bool
) -> Plan:
    """A plan to start from. `most` limits its cost, and a march may `stop` before the end of time."""
    region, data = problem.domain.space, Data(problem, tolerance)
    faintest = 0.0 if for_derivatives and problem.time is not None else tolerance
    if suits_polar(problem) and (polar := _polar(problem, data)):
        polar = graded_for_centre(problem, _for_laplacians(problem, polar))
        plan, excess = _following(_for_layers(problem, polar, stop, faintest), data, most)
        assert isinstance(plan.grid, Polar)
        if plan.cost <= most and is_radial(problem, plan.grid, data):
            return replace(plan.with_degree(0), is_radial=True)
        fits = plan.grid.sphere.degree <= _MOST_FIRST_HARMONICS[len(region.axes)] and not excess
        if region.ball or (fits and not _travels(problem) and not _has_wells_aside(problem, plan.grid)):
            return plan
    box = graded_for_necks(problem, _for_laplacians(problem, _box(problem, data, strip)))
    return _following(_for_layers(problem, box, stop, faintest), data, most)[0]
