"""Thin layers that the equations foretell, and that leave no trace on a mesh too coarse to hold them.

The first mesh is graded toward each, down to its thickness.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fracreg.api import Array, Axis, Expr, Problem, evaluate
from fracreg.language.sampling import SCAN
from fracreg.language.survey import survey
from fracreg.language.switches import slope_of, vertices, zeros_of
from fracreg.numerics.newton import finite
from fracreg_collocation.space.own_starts import walls_with_own_start
from fracreg_collocation.space.roles import has_nonlinear_capacity, jumps_at_start
from fracreg_collocation.space.thicknesses import BESIDE, SHARES, extent_along, inward, lines_along, thicknesses
from fracreg_collocation.strips import TIME_STRIP

_VISIBLE = 0.3
"""Of the distance that diffusion covers between two breakpoints. An element so long has a node far nearer."""
_THIN = 0.01
"""Of the width. The first mesh has a node about this near to each edge."""
_SLOPE_STEP, _ONE_SIDED = 1e-5, np.array([-1.5, 2, -0.5])
"""The step, as a share of the width, and the weights of a difference of second order."""
_MISPLACED = 300
"""About one over the share of an element that its end node misplaces."""
_FADED = 1e-3
"""A reaction all but vanishes where it is below this share of its largest rate."""
_TURNING_WIDTHS = np.geomspace(1e-12, _THIN / 10, 19)
"""The shares of the width that are tried. A wider peak meets a node."""


class Layer(NamedTuple):
    """On one side of a point, which is 1 for the right."""

    point: float
    side: int
    thickness: float


def _fed_by_walls(problem: Problem) -> Iterator[Layer]:
    """A wall that gives out more the more there is holds a mode that decays into the domain, over 1/gain.

    A condition on a higher derivative may hold one whatever its signs, as the free edge of a plate does.
    """
    space = problem.domain.line
    if problem.time is None and not problem.eigenvalues:
        return
    for condition in problem.conditions_on(space):
        factors = {term.operators[space].local_order: each.value for term, each in condition.factors.items()}
        orders = sorted(order for order, factor in factors.items() if order is not None and factor)
        if (wall := inward(problem, condition)) and len(orders) > 1:
            low, high = orders[0], orders[-1]
            gain = wall[1] * factors[low] / factors[high]
            if gain > 0 or (gain < 0 and high > 1):
                yield Layer(*wall, abs(gain) ** (1 / (low - high)))


def _duration(problem: Problem, stop: float | None) -> float:
    """The shortest time between two breakpoints. The march ends at `stop`, if that is not the end of time."""
    if problem.time is None:
        return np.inf
    (_, start, end), cuts = problem.axes[problem.time], problem.analysis.breakpoints[problem.time]
    end = end if stop is None else stop
    return float(np.diff([start, *cuts[cuts < end], end]).min())


def at_breakpoints(problem: Problem, axis: int, points: Array, stop: float | None, faintest: float) -> Iterator[Layer]:
    """A corner in the data, or a source on a plane, spreads as the root of the time, but moves a node only as the time.

    A corner's layer is about as high as it is thick, so one below the `faintest` share that counts needs no mesh.
    """
    if (problem.time is None and faintest) or not len(points):
        return
    low, high = extent_along(problem, axis)
    thinnest = 0.0 if problem.analysis.differentiates_jumps(axis) else _VISIBLE * faintest * (high - low)
    sides, points = np.repeat([-1, 1], len(points)), np.tile(points, 2)
    lengths = thicknesses(problem, axis, points + sides * BESIDE * (high - low), _duration(problem, stop))
    lengths = _VISIBLE * np.where(lengths > thinnest, lengths, np.inf).min(axis=1)
    for point, side, length in zip(points.tolist(), sides.tolist(), lengths.tolist(), strict=True):
        if length < np.inf:
            yield Layer(point, side, length)


def _end_slopes(problem: Problem, axis: int) -> Array:
    """Those of the initial values and the sources at both ends of an axis, over their sizes. Each has a column."""
    assert problem.time is not None
    (low, high), (clock, start, stop) = extent_along(problem, axis), problem.axes[problem.time]
    steps, slopes = _SLOPE_STEP * (high - low) * np.arange(3), [np.zeros((2, 1))]
    points = np.concatenate([low + steps, high - steps, np.linspace(low, high)])
    where = {**lines_along(problem, axis), problem.names[axis]: points[None], clock: (start + stop) / 2}
    for profile in (each for each in problem.analysis.profiles if problem.names[axis] in each.names):
        values = finite(evaluate(profile, where))
        differences = values[:, :6].reshape(-1, 2, 3) @ _ONE_SIDED * [1, -1] / steps[1]
        slopes.append(differences.T / (np.abs(values).max() or 1))
    return np.hstack(slopes)


def _at_all_ends(problem: Problem, axis: int, stop: float | None) -> Iterator[Layer]:
    """Data seldom agree with a wall in all their derivatives, and so leave a layer in some."""
    layers = at_breakpoints(problem, axis, np.array(problem.axes[axis].finite_ends), stop, 0.0)
    return (each for each in layers if each.side == (1 if each.point == problem.axes[axis].start else -1))


def at_ends(problem: Problem, axis: int, stop: float | None, faintest: float) -> Iterator[Layer]:
    """On a grid, data whose slope disagrees with a wall's, or differs across a periodic seam, have a corner there."""
    (name, *ends), direction = problem.axes[axis], problem.domain.space.indices.index(axis)
    if problem.time is None or problem.domain.space.ball:
        return
    if not faintest and name not in problem.scope.periodic:
        yield from _at_all_ends(problem, axis, stop)
        return
    natural = [each for each in problem.analysis.wall_conditions if each.natural and each.wall.direction == direction]
    is_periodic = name in problem.scope.periodic
    points = np.array(ends) if is_periodic else np.unique([ends[each.wall.end] for each in natural])
    layers = at_breakpoints(problem, axis, points, stop, faintest)
    for layer in (each for each in layers if each.side == (1 if each.point == ends[0] else -1)):
        slopes, end = _end_slopes(problem, axis), ends.index(layer.point)
        corner = np.abs(slopes[1] - slopes[0] if is_periodic else slopes[end]).max()
        is_fed = any(each.wall.end == end and not each.is_level for each in natural)
        if is_fed or corner * layer.thickness > _VISIBLE * faintest:
            yield layer


def has_thin_layers(problem: Problem, stop: float | None) -> bool:
    """Whether any that may form, however low, is too thin for an ordinary mesh."""
    for axis in problem.domain.space.indices:
        points = np.union1d(problem.analysis.breakpoints[axis], problem.axes[axis].finite_ends)
        width = np.ptp(extent_along(problem, axis))
        if any(each.thickness < _THIN * width for each in at_breakpoints(problem, axis, points, stop, 0.0)):
            return True
    return False


def _least_magnitudes(rate: Expr, axis: Axis) -> Array:
    """Points among which are those where a rate is nearest to 0. A Python function is sampled."""
    if rate.is_opaque:
        return vertices(rate, axis.name, axis.scan(SCAN))
    formulas = [each for each in (rate, slope_of(rate, axis.name)) if each and each.names]
    return np.unique(np.concatenate([zeros_of(each, axis, np.empty(0)) for each in formulas]))


def at_turning_points(problem: Problem) -> Iterator[Layer]:
    """Where a strong reaction all but vanishes, a source that is faint elsewhere raises a narrow peak.

    Its width is the least distance at which layers are no thicker than that.
    """
    if len(problem.axes) > 1 or problem.eigenvalues:
        return
    space, (low, high) = 0, problem.analysis.extent()
    axis, distances = problem.axes[space]._replace(start=low, stop=high), (high - low) * _TURNING_WIDTHS
    for factors in problem.partials:
        for term, rate in factors.items():
            if term != problem.term(term.unknown) or not rate.names or rate.has_terms:
                continue
            if thicknesses(problem, space, low + (high - low) * SHARES, np.inf).min() > _THIN * (high - low):
                return
            points = _least_magnitudes(rate, axis)
            rates = np.abs(evaluate(rate, {axis.name: points}))
            for point in points[rates < _FADED * np.abs(finite(survey(rate, [axis]).values)).max()].tolist():
                holds = thicknesses(problem, space, point + distances, np.inf).min(axis=1) < distances
                if holds.any() and low < point < high:
                    yield from (Layer(point, side, float(distances[holds.argmax()])) for side in (-1, 1))


def _at_first_jumps(problem: Problem, stop: float | None, tolerance: float) -> Iterator[Layer]:
    """A jump in an initial value must be resolved once the first strip ends.

    If the factor of a rate holds an unknown, the node on the jump holds the wrong amount, and so must be far smaller.
    """
    if problem.time is None or not len(points := jumps_at_start(problem)):
        return
    share = _MISPLACED * tolerance if has_nonlinear_capacity(problem) else 1.0
    stop = problem.axes[problem.time].start + TIME_STRIP * _duration(problem, stop)
    for layer in at_breakpoints(problem, problem.domain.line, points, stop, 0.0):
        yield layer._replace(thickness=min(share, 1) * layer.thickness / _VISIBLE)


def layers_of(problem: Problem, stop: float | None, tolerance: float, in_derivatives: bool) -> list[Layer]:
    """All of them, on a line. With `in_derivatives`, also those that are too low to matter in the unknowns."""
    space, faintest = problem.domain.line, 0.0 if in_derivatives else tolerance
    layers = [
        *_fed_by_walls(problem),
        *at_turning_points(problem),
        *_at_first_jumps(problem, stop, tolerance),
        *at_breakpoints(problem, space, problem.analysis.breakpoints[space], stop, faintest),
        *(_at_all_ends(problem, space, stop) if in_derivatives else ()),
    ]
    for (_, wall), side in walls_with_own_start(problem).items():  # Its node also stands for a share of its element.
        layers.append(Layer(wall, side, tolerance * np.ptp(problem.analysis.extent())))
    return layers
