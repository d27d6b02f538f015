"""Any term of a solution, on a tensor grid, from the solution's own ordinary derivatives.

Method: one axis at a time. For a memory operator, the derivative that it acts on is followed by a piecewise polynomial
and convolved with the kernel. At the start of time, where a term may be singular, its limit is extrapolated.
Cost: for a memory operator, the points times the logarithm of the solution's elements.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from fracreg.arrays import Array
from fracreg.errors import StudyError
from fracreg.language.from_end import FromEnd
from fracreg.language.landmarks import landmarks
from fracreg.language.operators import IDENTITY, Componentwise, Delayed, Derivative, Integral, Memory, Operator
from fracreg.language.program import evaluate
from fracreg.language.sides import with_inner_slopes
from fracreg.language.switches import breakpoints
from fracreg.language.tree import Term, walk
from fracreg.model import crossings
from fracreg.model.impulses import truly_jumps
from fracreg.model.on_grids import plain_in_space
from fracreg.model.totals import total_of
from fracreg.numerics.approximation import Sampler, approximate, diverges, series_on, unresolved_share
from fracreg.numerics.convolution import Curve, convolve

if TYPE_CHECKING:
    from fracreg.model.solution import Solution

_ROUNDED_JUMP = 1e-13
"""A jump below this share of the values beside it is rounding."""
_BEFORE_EDGE, _LONG = 4, 1e6
"""Floats. In a cell of so many times that, what the function gains over them is no jump."""
_PROBES, _FURTHEST, _NEAREST, _NEAREST_IN_FLOATS = 20, 2.0**-7, 1e-60, 2**12
"""A limit is taken from so many points, between these shares of the range."""
_TELLING = 12
"""The nearest of those, at which it must have settled or else grow steadily."""
_SETTLED, _STEADY = 1e-9, 0.01
_FAINT = 1e-5
"""The share of the furthest value that a power may have there, and yet be an error."""
_BESIDE_EDGE = 1e-4
"""Of an element. The line then errs by its square, and rounding in the pieces grows by no more than the inverse."""
_AMBIGUOUS = 1e-3
"""Of an integral. An impulse with a larger doubt has no value."""
_MOST_PAIRS, _BATCH_PAIRS = 50_000_000, 100_000
_NOT_REAL = "What stands under an operator in it is not real somewhere. Check its roots and logarithms."
_UNBOUNDED = (
    "An integrand in it is unbounded, so that the integral diverges, or gains too much between neighbouring floats. "
    "Integrate by parts, or round off the pole."
)
_TOO_ROUGH = "A fractional derivative in it acts on an impulse, or on something unbounded. Smooth that."
_IMPULSE_AT_JUMP = "An integral in it meets an impulse times a jump, which has no one value. Smooth either of them."
_FEW_LINES = 12
"""That are taken at once if each has features of its own, since all share the cells that any of them needs."""


def _replaced(points: Sequence[Array], axis: int, along: Array) -> list[Array]:
    return [along if index == axis else each for index, each in enumerate(points)]


class Terms:
    """Arrays here have an axis for each coordinate, after one for the components if the unknown is a whole vector."""

    def __init__(self, solution: Solution) -> None:
        self.solution, self.problem = solution, solution.problem

    def on_grid(self, term: Term, points: Sequence[Array]) -> Array:
        """At points inside the domain."""
        time = self.problem.time
        if time is None or term.operators[time].at is not None or isinstance(term.operators[time], Delayed):
            return self._by_axis(term, points)
        at_start = points[time] <= self.problem.axes[time].start
        if not at_start.any():
            return self._by_axis(term, points)
        values = np.empty((*([term.size] if term.size else []), *map(len, points)))
        by_time = np.moveaxis(values, time - len(points), -1)
        by_time[..., at_start] = np.moveaxis(self._at_start(term, time, points), time - len(points), -1)
        if not at_start.all():
            later = self._by_axis(term, _replaced(points, time, points[time][~at_start]))
            by_time[..., ~at_start] = np.moveaxis(later, time - len(points), -1)
        return values

    def _at_start(self, term: Term, time: int, points: Sequence[Array]) -> Array:
        problem, operator = self.problem, term.operators[time]
        start = problem.axes[time].start
        points = _replaced(points, time, np.array([start]))
        given = problem.initial.get((term.unknown, operator.local_order or 0))
        if given is not None and not given.is_opaque and all(_is_local(each) for each in term.operators):
            for axis, each in enumerate(term.operators):
                given = given if axis == time else problem.scope.diff(given, axis, each.local_order or 0)
            return evaluate(
                with_inner_slopes(given, problem.axes), dict(zip(problem.names, np.ix_(*points), strict=True))
            )
        if operator == IDENTITY or self.solution.smooth_pieces(time) is not None:
            return self._by_axis(term, points)
        return self.limits_after(term, points)

    def limits_after(self, term: Term, points: Sequence[Array]) -> Array:
        """At each of some times before the end, a term's limit from after it."""
        time = self.problem.time
        assert time is not None
        starts, place = points[time], time - len(points)
        spans = self.problem.axes[time].stop - starts
        nearest = np.maximum(_NEAREST * spans, _NEAREST_IN_FLOATS * np.spacing(np.abs(starts)))
        first = np.floor(np.log2(_FURTHEST * spans))
        offsets = 2 ** (first - np.maximum((first - np.log2(nearest)) // _PROBES, 1) * np.arange(_PROBES)[:, None])
        probes = np.moveaxis(self._by_axis(term, _replaced(points, time, (starts + offsets).ravel())), place, 0)
        return np.moveaxis(_limit(probes.reshape(*offsets.shape, *probes.shape[1:])), 0, place)

    def _by_axis(self, term: Term, points: Sequence[Array]) -> Array:
        # Memory comes last, so that it meets an expression itself, with any impulses.
        # And an operator comes after any whose order varies along its axis.
        varying = {name for each in term.operators for name in each.order.names}
        ranks = {
            index: (name not in varying - each.order.names, not each.removes_coordinate)
            for index, (name, each) in enumerate(zip(self.problem.names, term.operators, strict=True))
            if not _is_local(each)
        }
        if (axis := min(ranks, key=ranks.__getitem__, default=None)) is None:
            orders = [each.local_order or 0 for each in term.operators]
            return self.solution.derivative_on_grid(term.unknown, orders, points)
        operator, place = term.operators[axis], axis - len(points)
        if operator.at is not None:
            free = term.along(axis, operator.taken_at(None))
            place_held = self.solution.on_named_side(free, axis, np.array([operator.at]))
            once = self.on_grid(free, _replaced(points, axis, place_held))
            return np.repeat(once, len(points[axis]), place)
        if self._is_total(term, points):
            time, region = self.problem.time, self.problem.domain.space
            totals = total_of(self.solution, plain_in_space(term, region), None if time is None else points[time])
            shape = [len(each) if index == time else 1 for index, each in enumerate(points)]
            return np.broadcast_to(totals.reshape(shape), [len(each) for each in points]).copy()
        if isinstance(operator, Componentwise):
            values = np.empty((term.size, len(points[0])))
            for each in dict.fromkeys(operator.operators):
                own = [other == each for other in operator.operators]
                values[own] = self._by_axis(term.along(axis, each), points)[own]
            return values
        if isinstance(operator, Delayed):
            return self._delayed(term, axis, operator, points)
        for other, name in enumerate(self.problem.names):
            if other != axis and (count := self._batches(operator, name, len(points[other]))) > 1:
                batches = np.array_split(points[other], count)
                lines = [self._by_axis(term, _replaced(points, other, each)) for each in batches]
                return np.concatenate(lines, other - len(points))

        rows = self._nonlocal(term, axis, operator, points)
        shape = [
            *([term.size] if term.size else []),
            *(len(each) for index, each in enumerate(points) if index != axis),
        ]
        return np.moveaxis(rows.reshape(-1, *shape), 0, place)

    def _batches(self, operator: Operator, name: str, lines: int) -> int:
        """Into how many an operator's lines are divided, which lie at so many points along another coordinate."""
        if name in operator.order.names:
            return lines
        return math.ceil(lines / _FEW_LINES) if lines > _FEW_LINES and self.solution.has_moving_edges() else 1

    def _is_total(self, term: Term, points: Sequence[Array]) -> bool:
        """Whether a term is an integral over a whole region, which values at a grid's points give."""
        if not self.problem.needs_grid:
            return False
        axes = self.problem.domain.space.indices
        is_whole = all(isinstance(term.operators[axis], Integral) for axis in axes)
        if not (is_whole and self.solution.fits_grid()):
            return False
        return not any(self.solution.impulses(term, axis, points) for axis in axes)

    def _delayed(self, term: Term, axis: int, operator: Delayed, points: Sequence[Array]) -> Array:
        name, start, stop = self.problem.axes[axis]
        moved = evaluate(operator.argument, {name: points[axis]})
        inner = term.along(axis, operator.inner)
        earlier = self.solution.on_named_side(inner, axis, moved.clip(start, stop))
        values = self.on_grid(inner, _replaced(points, axis, earlier))
        np.moveaxis(values, axis - len(points), 0)[~self.solution.inside(axis, moved)] = np.nan
        return values

    def _sampler(self, term: Term, axis: int, level: int, points: Sequence[Array]) -> Sampler:
        """A derivative along an axis, with a column for each component and each point of the other axes."""

        def sample(along: Array) -> Array:
            values = self.on_grid(term.along(axis, Derivative(level)), _replaced(points, axis, along))
            return np.moveaxis(values, axis - len(points), 0).reshape(len(along), -1)

        return sample

    def _nonlocal(self, term: Term, axis: int, operator: Operator, points: Sequence[Array]) -> Array:
        """With a row for each point along the axis."""
        names, along = self.problem.names, points[axis]
        where = {name: along if index == axis else points[index][:1] for index, name in enumerate(names)}
        if isinstance(operator, Integral):
            curve = self._curve(term, axis, 0, points)
            return np.tile(np.diff(curve.edges) @ curve.series[:, 0] + curve.impulses.sum(axis=0), (len(along), 1))
        if isinstance(operator, FromEnd):
            mirrored = self._curve(term, axis, operator.level, points).mirrored()
            return convolve(mirrored, operator.kernel, -along[::-1])[::-1]
        if not isinstance(operator, Memory):
            return self._by_matrices(term, axis, operator, points)

        levels = np.broadcast_to(operator.levels(where).clip(0), along.shape)
        parts, mesh = {}, self.solution.smooth_pieces(axis)
        for level in np.unique(levels).tolist():
            chosen = np.flatnonzero(levels == level)
            curve = self._curve(term, axis, level, points, until=along[chosen].max())
            span = np.ptp(curve.edges if mesh is None else mesh.edges)
            kernel = operator.kernel(level, where).select(chosen)
            parts[level] = convolve(curve, kernel, along[chosen], operator.longest(float(span)))
        return np.concatenate(list(parts.values()))[np.argsort(np.argsort(levels, kind="stable"), kind="stable")]

    def _by_matrices(self, term: Term, axis: int, operator: Operator, points: Sequence[Array]) -> Array:
        """Its matrices do not hold at the mesh's edges, so there the values on both sides are joined by a line."""
        mesh, name, along = self.solution.quadrature(axis), self.problem.names[axis], points[axis]
        if len(mesh) * len(along) > _MOST_PAIRS:
            raise StudyError(f"{operator.word} takes at most {_MOST_PAIRS:,} points times elements. Use fewer.")
        samples = cache(lambda level: self._sampler(term, axis, level, points)(mesh.nodes))

        def at(targets: Array) -> Array:
            rows = []
            for batch in np.array_split(targets, len(targets) * len(mesh) // _BATCH_PAIRS + 1):
                ((level, matrix),) = operator.matrices(mesh, {name: batch}, name).items()
                rows.append(
                    np.broadcast_to(product := mesh.on_nodes(matrix) @ samples(level), (len(batch), product.shape[1]))
                )
            return np.concatenate(rows)

        element, place = mesh.locate(along)
        edge = element + (place > 0)
        gap = _BESIDE_EDGE * np.minimum(mesh.half[np.maximum(edge - 1, 0)], mesh.half[np.minimum(edge, len(mesh) - 1)])
        near = (np.abs(along - mesh.edges[edge]) < gap) & (edge > 0) & (edge < len(mesh))
        values = at(np.where(near, mesh.edges[edge] - gap, along))
        if near.any():
            shares = ((along - mesh.edges[edge] + gap) / (2 * gap))[near, None]
            values[near] += shares * (at((mesh.edges[edge] + gap)[near]) - values[near])
        return values

    def _curve(self, term: Term, axis: int, level: int, points: Sequence[Array], until: float = np.inf) -> Curve:
        """A derivative along an axis. Elements that start after `until` may be left out."""
        solution, sample, singular = self.solution, self._sampler(term, axis, level, points), np.empty(0)
        line = self.problem.axes[axis]
        across = [each.order for index, each in enumerate(term.operators) if index != axis]
        orders = [each for each in across if line.name in each.names]
        if (mesh := None if orders else solution.smooth_pieces(axis)) is None:
            edges, singular = solution.cells(axis, points)
            if orders:  # The solution's mesh knows nothing of where they change.
                singular = np.union1d(singular, breakpoints(walk(*orders), [], line))
                edges = np.unique(np.concatenate([edges, singular, landmarks(orders, self.problem.axes)[axis]]))
                edges = edges[np.isfinite(edges)]
                for order in (each for each in orders if each.names == {line.name}):
                    edges, singular = crossings.along(order, line.name, edges, singular)
            edges, series = approximate(sample, edges, singular)
            if np.isnan(series).any():
                solution.note_lost(1.0, _NOT_REAL)
            elif not level:
                solution.note_lost(unresolved_share(edges, series), _UNBOUNDED)
        else:
            edges = mesh.edges[: max(int(np.searchsorted(mesh.edges, until, "right")), 1) + 1]
            if level < mesh.count:
                series = series_on(sample, edges[:-1], edges[1:], mesh.count - level)
            else:
                series = np.zeros_like(series_on(self._sampler(term, axis, 0, points), edges[:-1], edges[1:], 1))
        hidden = self._hidden_impulses(term, axis, edges, series, points)
        if not level:
            return Curve(edges, series, hidden)

        # What the level below gains over a cell, beyond the integral of the series, is a jump or a singular start.
        # It is read just before each edge, so that a jump on one falls in the cell that starts there.
        margins = _BEFORE_EDGE * np.spacing(np.abs(edges)) * (mesh is None)
        below = self._sampler(term, axis, level - 1, points)(np.maximum(edges - margins, edges[0]))
        if solution.starts_from_zero(term.unknown, axis):
            below[0] = 0
        impulses = np.diff(below, axis=0) - np.diff(edges)[:, None] * series[:, 0]
        noise = (
            2
            * (margins[1:] + margins[:-1])[:, None]
            * np.abs(series[:, :2]).sum(axis=1)
            * (np.diff(edges) > _LONG * margins[1:])[:, None]
        )
        impulses[np.abs(impulses) <= _ROUNDED_JUMP * (np.abs(below[1:]) + np.abs(below[:-1])) + noise] = 0
        # No curve holds the derivative of an impulse, or of something unbounded.
        is_beyond = (hidden != 0) | diverges(edges, series, singular)
        for lower in range(level - 1) if len(solution.singular_points(axis)) > 1 or mesh is None else ():
            is_beyond |= truly_jumps(self._sampler(term, axis, lower, points), edges)
        solution.note_lost(float(is_beyond.any()), _TOO_ROUGH)
        return Curve(edges, series, np.where(is_beyond, np.nan, impulses))

    def _hidden_impulses(self, term: Term, axis: int, edges: Array, series: Array, points: Sequence[Array]) -> Array:
        """Those of an expression under an operator, by cell. One that has no meaning is NaN."""
        if (find := self.solution.impulses(term, axis, points)) is None:
            return np.zeros_like(series[:, 0])
        found = find(edges)
        masses = np.diff(edges)[:, None] * np.abs(series[:, 0]) + np.abs(found.strengths)
        shares = found.doubts / np.nansum(masses, axis=0).clip(np.finfo(float).tiny)
        self.solution.note_lost(min(float(shares.sum(axis=0).max()), 1.0), _IMPULSE_AT_JUMP)
        return np.where(shares < _AMBIGUOUS, found.strengths, np.full(masses.shape, np.nan))


def _is_local(operator: Operator) -> bool:
    return operator.local_order is not None and operator.at is None


def _limit(values: Array) -> Array:
    """Of a sequence along the first axis whose distance from its limit falls geometrically, by Aitken's rule.

    It is infinite if the sequence grows steadily, and NaN if it does neither. Growth that is faint at first may be the
    solution's error, and then only the values before it can give a limit.
    """
    steps = np.diff(values, axis=0)
    shrinking = np.abs(steps[1:]) < np.abs(steps[:-1])
    limits = values[2:] - np.where(shrinking, steps[1:] ** 2 / np.diff(steps, axis=0), 0)
    ratios = (steps[1:] / steps[:-1])[-_TELLING:]
    grows = (ratios.min(axis=0) > 1 - _STEADY) & (np.ptp(ratios, axis=0) < _STEADY * ratios.min(axis=0))
    grows &= np.abs(values[-1]) > 2 * np.abs(values[-_TELLING])
    is_error = grows & (np.abs(values[-1]) < _FAINT * np.abs(values[0]) * ratios[-1] ** len(steps))

    changes = np.abs(np.diff(limits, axis=0))
    changes[: 1 - _TELLING] = np.where(is_error, changes[: 1 - _TELLING], np.inf)
    best = np.take_along_axis(limits[1:], changes.argmin(axis=0)[None], axis=0)[0]
    settled = changes.min(axis=0) <= _SETTLED * np.maximum(np.abs(best), np.abs(values[0]))
    return np.where(grows & ~is_error, np.copysign(np.inf, values[-1]), np.where(settled, best, np.nan))
