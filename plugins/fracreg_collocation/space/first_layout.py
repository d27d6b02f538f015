"""The first mesh along the axis of space, from the formulas alone.

It has edges at the breakpoints and at the narrow features, is graded toward the points where an operator makes every
solution singular, and is divided until its polynomials follow the initial values and the coefficients.
"""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np

from fracreg.api import Array, Expr, Memory, Problem, RunError, evaluate
from fracreg.language.domain import FARTHEST
from fracreg.language.features import Audit
from fracreg.language.functions import REAL_POWER
from fracreg.language.sharpness import is_sharp
from fracreg.language.switches import linear_zero
from fracreg.language.tree import walk
from fracreg.language.vocabulary import is_periodic
from fracreg.numerics import legendre
from fracreg.numerics.grading import graded, with_ends
from fracreg.numerics.mesh import Mesh
from fracreg_collocation.forcing import may_interfere
from fracreg_collocation.space.density import Support
from fracreg_collocation.space.layers import layers_of
from fracreg_collocation.space.layout import SHORTEST, Layout
from fracreg_collocation.space.roughness import SINGULAR, left_out, tails

WALL_STRIP = 1e-4
"""The share of the width, next to a wall of the fractional Laplacian, that a mesh leaves for a finer one."""
_SPARE_POINTS = {"steady": 4, "dense": 4, "evolving": 2}
_LEAST_COUNT, _MOST_COUNT = 7, 15
"""The degree is the tolerance's digits and a few more, within these. Dense matrices gain from fewer elements."""
_LOCAL_REACH = 1e3
"""Of the tails, in widths, if there are no jumps to reach them. They are extended if the solution gets there."""
_TAIL_SIZE = 50.0
"""Of a power-law tail's coefficients, at one half-width. Tuned: with less, most first meshes are divided again."""
_LEAST_TAIL_DECAY = 1.5
"""It limits the factor between edges, which keeps the mass far out within the tolerance."""
_FAINT = 1e-12
"""Data down to this share of their peak must lie inside the mesh."""
_SLOW_FADING = 20
"""Widths. An exponential has become faint well before."""
_FURTHEST_FEATURE = 1e12
"""Widths."""
_ROUNDS = 200
_MOST_ELEMENTS, _MOST_FOR_FEATURES = 400, 20_000
"""Beyond the first, the solution's own error decides, unless there are narrow features, which that cannot see."""
_COEFFICIENT_SHARE = 0.03
"""Times the root of the tolerance, for a coefficient's last terms: Gauss rules square the error of the interpolant."""
_NARROW = 0.01
"""An initial error on an element below this share of the width counts in proportion, since it soon spreads."""
_LEAST_ORDER = 0.1
"""Below it, grading for a memory would pass the range of floats."""
_SHORTEST_FOLLOWED = 1e-12
"""The share of the width down to which a coefficient is followed."""


def first_layout(problem: Problem, tolerance: float, origin: float = 0.0, support: Support | None = None) -> Layout:
    """A mesh to start from. `support` may give edges that are known to cover the solution."""
    analysis, space = problem.analysis, problem.domain.line
    axis, bulk = problem.axes[space], analysis.extent() if support is None else support.bulk
    spare = _SPARE_POINTS["steady" if problem.time is None else "dense" if analysis.laplacian_order() else "evolving"]
    count = int(np.clip(round(-math.log10(tolerance)) + spare, _LEAST_COUNT, _MOST_COUNT))
    fixed = np.union1d(axis.finite_ends, analysis.breakpoints[space]) - origin
    edges = with_ends(fixed, np.array(bulk) - origin) if support is None else np.union1d(fixed, support.edges - origin)
    marks = analysis.landmarks[space] - origin
    if (
        len(edges) == 2 and not (np.abs(marks - edges.mean()) < _NARROW * np.ptp(edges)).any()
    ):  # That would leave a sliver.
        edges = np.linspace(edges[0], edges[1], 3)
    layout = Layout(axis, edges, count, fixed, bulk, origin)
    reach = 0.0 if axis.bounded or support else tail_reach(problem, layout, tolerance)
    if reach:
        middle, alpha = sum(bulk) / 2, analysis.laplacian_order() and analysis.tail_order()
        faint = np.abs(np.array(analysis.extent(_FAINT)) - middle).max()
        furthest = np.abs(_far_features(problem) - middle).max(initial=min(faint, _FURTHEST_FEATURE * layout.width))
        reach = max(reach, 2 * furthest)
        if alpha:
            layout = layout.reaching(reach, partial(_power_tail_growth, alpha, count, tolerance))
        else:
            layout = layout.reaching(max(reach, 2 * faint))
    layout = layout.with_edges(marks[(marks > layout.edges[0]) & (marks < layout.edges[-1])]) or layout
    return _following_formulas(problem, graded_for_operators(problem, layout, tolerance), tolerance)


def _far_features(problem: Problem, node: Expr | None = None) -> Array:
    """Those of the equations and the initial values, or of one function in them, that a solution may come to reach.

    A periodic function has them without end, and so does not count.
    """
    analysis, name = problem.analysis, problem.names[problem.domain.line]
    (low, high), own = (
        analysis.extent(),
        set(walk(*problem.residuals, *problem.initial.values())) if node is None else {node},
    )
    found = [each for each in analysis.features if each.node in own and name in each.point]
    places = [each.point[name] for each in found if not any(map(is_periodic, walk(each.node)))]
    points = np.array([*places, *(end for bump, ends in analysis.bumps.items() if bump in own for end in ends)])
    return np.asarray(points[np.abs(points - low) < _FURTHEST_FEATURE * (high - low)])


def tail_reach(problem: Problem, layout: Layout, tolerance: float) -> float:
    """The distance beyond which the mass is within the tolerance."""
    if problem.analysis.laplacian_order():
        decades = -math.log10(tolerance) / problem.analysis.tail_order()
        return float(layout.width * 10 ** min(decades, math.log10(FARTHEST)))
    return _LOCAL_REACH * layout.width


def power_of_tails(problem: Problem, layout: Layout) -> float:
    """That with which the data fade toward an infinite end, or infinity if they do so faster than any."""
    if (near := np.ptp(problem.analysis.extent(_FAINT))) < _SLOW_FADING * layout.width:
        return math.inf
    far = np.ptp(problem.analysis.extent(_FAINT**2))
    return -math.log(_FAINT) / math.log(far / near) if far > _SLOW_FADING * near else math.inf


def _power_tail_growth(alpha: float, count: int, tolerance: float, distance: float) -> float:
    """The factor between edges with which polynomials follow the tail that jumps leave, distance^-(1 + alpha).

    On an element that multiplies the distance by g, its coefficients fall by (√g + 1)/(√g - 1) each.
    """
    decay = max((_TAIL_SIZE * distance ** -(1 + alpha) / tolerance) ** (1 / count), _LEAST_TAIL_DECAY)
    return float(((decay + 1) / (decay - 1)) ** 2)


def graded_for_operators(problem: Problem, layout: Layout, tolerance: float) -> Layout:
    """Graded toward the walls of a fractional Laplacian, and after every point from which a memory starts anew."""
    analysis, space = problem.analysis, problem.domain.line
    for wall, power in analysis.walls.items():
        # Under a one-sided operator, the error at a distance d is the first element's length times d^(power - 1).
        share = tolerance * WALL_STRIP ** (1 - power) if analysis.has_memory(space) else tolerance
        layout = graded_toward(layout, wall, share, 1 if wall == layout.axis.start else -1)
    where = {axis.name: axis.start for axis in problem.axes}
    orders = {each: float(evaluate(each.order, where)) for each in analysis.operators(space)}
    if from_start := [order for each, order in orders.items() if isinstance(each, Memory)]:
        power = np.clip(max(*orders.values(), abs(max(from_start))), _LEAST_ORDER, 1)
        for point in (layout.fixed[:-1] + layout.origin).tolist():
            layout = layout if point in analysis.walls else graded_toward(layout, point, tolerance ** (1 / power), 1)
    for point in layout.fixed[1:-1].tolist() if analysis.looks_ahead(space) else ():
        layout = graded_toward(layout, point + layout.origin, tolerance, -1)
    return layout


def graded_for_layers(
    problem: Problem, layout: Layout, stop: float | None, tolerance: float, in_derivatives: bool
) -> Layout:
    """Graded toward each layer that the equations foretell."""
    for point, side, thickness in layers_of(problem, stop, tolerance, in_derivatives):
        if layout.edges[0] < point - layout.origin < layout.edges[-1]:
            layout = layout.with_edges(np.array([point - layout.origin])) or layout
        edges = layout.edges[:-1] if side > 0 else layout.edges[1:]
        if point - layout.origin in edges:
            layout = graded_toward(layout, point, thickness / layout.width, side)
    return layout


def graded_toward(layout: Layout, point: float, share: float, side: int) -> Layout:
    """With the element on one side of an edge graded down to a share of the width."""
    point -= layout.origin
    other = layout.edges[np.searchsorted(layout.edges, point) + side]
    smallest = max(share * layout.width, 10 * SHORTEST * abs(point))
    return layout.with_edges(graded(point, other, smallest / abs(other - point))) or layout


def _is_power_at_wall(node: Expr, name: str, walls: Mapping[float, float]) -> bool:
    """The grading toward a wall follows a power of the distance from it as well as it does the solution."""
    line = linear_zero(node.args[0], name) if node.content is REAL_POWER else None
    return line is not None and line[0] in walls


def _following_formulas(problem: Problem, layout: Layout, tolerance: float) -> Layout:
    """Divided until polynomials follow the initial values and the coefficients, and no feature hides in an element."""
    analysis, name = problem.analysis, layout.axis.name
    sharp = [node for node in analysis.nodes if is_sharp(node) and name in node.names and not node.has_terms]
    sharp = [node for node in sharp if not _is_power_at_wall(node, name, analysis.walls)]
    starts = [value for value in problem.initial.values() if name in value.names]
    # A wave in them, however faint, could grow.
    swinging = analysis.nodes if may_interfere(problem, problem.domain.line) else walk(*starts)
    waves = [node for node in swinging if is_periodic(node) and name in node.names and not node.has_terms]
    times = {}
    if problem.time is not None:
        moments = np.append(analysis.landmarks[problem.time], problem.axes[problem.time].start)
        times[problem.names[problem.time]] = moments[:, None, None]
    audit = Audit([node for node in sharp if node.names == {name}])
    marks = {node: _far_features(problem, node) - layout.origin for node in (*sharp, *waves)}
    has_features = bool(len(analysis.landmarks[problem.domain.line]))

    for _ in range(_ROUNDS):
        found = [_excess_of_start(layout, each, tolerance) for each in starts]
        found += [_excess_of_coefficient(layout, each, own, times, tolerance) for each, own in marks.items()]
        finer = None
        if found:
            excess, singular = zip(*found, strict=True)
            finer = layout.split(np.max(excess, axis=0), np.any(singular, axis=0))
        if finer is None and audit:
            finer = layout.split_at(audit.hidden([layout.side(legendre.gauss(layout.count + 1)[0])]))
            has_features |= finer is not None
        if finer is None or (len(finer) > _MOST_ELEMENTS and not has_features):
            break
        if len(finer) > _MOST_FOR_FEATURES:
            raise RunError(f"the formulas have too many narrow features along {name} to follow. Average over them.")
        layout = finer
    return layout


def _interpolated(layout: Layout, formula: Expr, times: Mapping[str, Array]) -> tuple[Array, Array, Array]:
    """By element: a formula's last coefficients, whether they barely fall, and its size. All are 0 where it is NaN."""
    size = layout.count + 1
    where = {**times, layout.axis.name: layout.points(legendre.gauss(size)[0])}
    values = evaluate(formula, where).reshape(-1, len(layout), size)
    values = np.where(np.isfinite(values).all(axis=(0, 2), keepdims=True), values, 0)
    tail, variation = tails(values @ legendre.analysis(size).T)
    return (
        left_out(tail, variation, size),
        tail > SINGULAR * variation,
        np.abs(values).max(axis=(0, 2)) + np.finfo(float).tiny,
    )


def _excess_of_start(layout: Layout, formula: Expr, tolerance: float) -> tuple[Array, Array]:
    """By element, an initial value's error over the allowed one, and whether it looks singular."""
    tail, singular, sizes = _interpolated(layout, formula, {})
    narrowness = np.minimum(1, layout.lengths / (_NARROW * layout.width))
    return narrowness * tail / sizes.max() / tolerance, singular


def _excess_of_coefficient(
    layout: Layout, formula: Expr, marks: Array, times: Mapping[str, Array], tolerance: float
) -> tuple[Array, Array]:
    """The same for a coefficient.

    It is let off where it is infinite, and far out, where it may grow or oscillate, except beside its own `marks`.
    """
    tail, singular, sizes = _interpolated(layout, formula, times)
    at_edges = evaluate(formula, {**times, layout.axis.name: layout.edges + layout.origin})
    finite = np.asarray(np.isfinite(at_edges).reshape(-1, len(layout) + 1).all(axis=0))
    is_marked = (np.abs(marks[:, None] - Mesh(layout.edges, 1).nodes) <= layout.lengths).any(axis=0)
    in_bulk = (layout.lengths <= layout.width) | is_marked
    counted = finite[1:] & finite[:-1] & in_bulk & (layout.lengths > _SHORTEST_FOLLOWED * layout.width)
    typical = sizes[in_bulk].max() if finite.all() else np.median(sizes)
    allowed = _COEFFICIENT_SHARE * math.sqrt(tolerance)
    return np.where(counted, tail / np.maximum(sizes, typical) / allowed, 0), singular
