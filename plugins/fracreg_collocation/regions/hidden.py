"""Finds the windows and the peaks of a formula in the unknowns that lie between the points of a grid.

Method: along a few lines of points in each direction, every run of five is a cell for the audit of `features`. The
coordinates count as terms, and only a smooth crest takes one beyond its values there. The lines pass through the
extremes of the terms, and through some other points. A Python function is sampled between the points instead.
"""

import math
from functools import lru_cache

import numpy as np

from fracreg.api import Array, Expr, Problem, Term
from fracreg.language.cells import Side
from fracreg.language.features import Audit
from fracreg.language.program import program_of
from fracreg.language.sampling import SCAN
from fracreg.language.tree import substitute, symbol, terms_of, walk
from fracreg.language.vocabulary import switch_of
from fracreg.numerics.grids.elements import Elements
from fracreg.numerics.grids.line import Fourier
from fracreg_collocation.marching.between import interpolation
from fracreg_collocation.marching.system import Element
from fracreg_collocation.regions import spans
from fracreg_collocation.regions.guards import holds_known
from fracreg_collocation.regions.plan import Plan, Refinement, fourier_up_to
from fracreg_collocation.regions.rows import Linearisation, Rows

_RUN = 5
_OTHER_LINES, _MOMENTS = 4, 32
_TOUCHING = 100
"""Times the usual margin within which a switch only touches 0, since the values between points are less exact."""
_ROUNDING = 1e-9
"""Of its size, by which a function may leave the range of its samples."""


class _Formulas:
    """The functions in the equations that hold unknowns or have a corner that moves, with coordinates as terms."""

    def __init__(self, problem: Problem, tolerance: float) -> None:
        self.names = {problem.term(f"coordinate {name}"): name for name in problem.names}
        moved = {symbol(name): term.expr for term, name in self.names.items()}
        time = set() if problem.time is None else {problem.names[problem.time]}
        calls = [node for node in walk(*problem.residuals) if node.function]
        own = [node for node in calls if terms_of([node]) or (time and node.names > time and switch_of(node))]
        nodes = [substitute(node, moved) for node in own if not holds_known(node)]
        self.audit = Audit([node for node in nodes if node.function], _TOUCHING * tolerance, windows=True)
        self.calls = [node for node in nodes if node.function and node.function.opaque]
        self.terms: list[Term] = list(dict.fromkeys([*self.audit.terms, *terms_of(self.calls)]))


_formulas = lru_cache(maxsize=4)(_Formulas)


def _runs(shape: tuple[int, ...], axis: int, through: Array, wraps: bool) -> tuple[Array, ...]:
    """An index of the points in each run along an axis, on the lines through some points."""
    count, index = shape[axis], list(np.unravel_index(through, shape))
    index[axis] = np.zeros_like(through)
    lines = np.unique(index, axis=1)
    firsts = np.arange(0, count - (not wraps), _RUN - 1)
    along = (firsts if wraps else firsts.clip(max=count - _RUN))[:, None] + np.arange(_RUN)
    index = [np.repeat(each, len(along))[:, None] for each in lines]
    index[axis] = np.tile(along % count, (lines.shape[1], 1))
    return tuple(index)


def _surprises(call: Expr, terms: list[Term], runs: list[Array], density: int) -> list[tuple[int, float]]:
    """The runs on which a Python function leaves the range of its values at the points by far, and the places."""
    places, program = np.linspace(0, _RUN - 1, (_RUN - 1) * density + 1), program_of(call, tuple(terms))
    weights = (1 - np.abs(places - np.arange(_RUN)[:, None])).clip(0)
    (values,) = program(program.bind({}), [each @ weights for each in runs])
    at_points = values[:, ::density]
    margin = np.ptp(at_points, axis=1) + _ROUNDING * np.abs(values).max()
    beyond = np.maximum(values.T - at_points.max(axis=1), at_points.min(axis=1) - values.T) - margin
    return [(run, places[beyond[:, run].argmax()]) for run in np.flatnonzero(beyond.max(axis=0) > 0).tolist()]


def _finds(formulas: _Formulas, runs: dict[Term, Array], count: int) -> list[tuple[int, float]]:
    """For each feature, its run and its place there, from 0 at the first point. A line has `count` points."""
    found = []
    for call in formulas.calls:
        found += _surprises(call, list(runs), list(runs.values()), math.ceil(SCAN / count))
    if formulas.audit:
        formulas.audit.largest[:] = 0  # On an earlier grid, an overshoot may have shown a huge value.
        ends = np.ones(len(runs[formulas.terms[0]]))
        side = Side("a run", -ends, ends, np.linspace(-1, 1, _RUN), is_rough=True)
        finds = formulas.audit.hidden([side], [runs[term] for term in formulas.audit.terms])
        found += [(find.cell, (1 + find.places[0]) * (_RUN - 1) / 2) for find in finds]
    return found


def _at_moments(values: Array, element: Element | None, is_line: bool) -> Array:
    """Values with a row for each node of an element in time, at the times that are searched."""
    if element is None or len(values) == 1 or not is_line:
        return values[-1:]
    return np.tensordot(interpolation(element, np.arange(1, _MOMENTS + 1) / _MOMENTS), values, 1)


def showing_features(plan: Plan, rows: Rows, at: Linearisation, element: Element | None = None) -> Refinement:
    """What they ask of a plan. On an element in time, a line is searched throughout, and a larger grid at the end."""
    formulas, grid = _formulas(rows.problem, rows.formulation.tolerance), plan.grid
    if not formulas.terms:
        return Refinement(None, 0.0, False)
    shape, leaves = grid.full(0).shape, {}
    times = None if element is None else element.times.reshape(-1, *[1] * len(shape))
    for term in formulas.terms:
        values = rows.coordinates.get(formulas.names[term], times) if term in formulas.names else at.values(term)
        leaves[term] = _at_moments(grid.full(values).reshape(-1, *shape), element, len(shape) == 1)
    leaves = dict(zip(leaves, np.broadcast_arrays(*leaves.values()), strict=True))
    extremes = [pick(each[-1]) for each in leaves.values() for pick in (np.argmin, np.argmax)]
    through = np.append(extremes, np.random.default_rng(0).integers(math.prod(shape), size=_OTHER_LINES))

    lines, is_hidden = list(grid.lines), False
    for axis, (line, span) in enumerate(zip(grid.lines, plan.spans, strict=True)):
        # A coordinate jumps at the seam, so a run crosses that only if no formula holds one.
        wraps = isinstance(line, Fourier) and not leaves.keys() & formulas.names.keys()
        if shape[axis] < _RUN:
            continue
        index = _runs(shape, axis, through, wraps)
        runs = {term: np.concatenate([moment[index] for moment in each]) for term, each in leaves.items()}
        if not (finds := [(run % len(index[axis]), place) for run, place in _finds(formulas, runs, shape[axis])]):
            continue
        is_hidden = True
        if isinstance(line, Elements):
            marks = [np.interp(place, np.arange(_RUN), line.points[index[axis][run]]) for run, place in finds]
            lines[axis] = spans.with_edges(line, span, np.unique(marks) - line.origin)
        elif isinstance(line, Fourier):
            lines[axis] = fourier_up_to(line, line.count)
    return Refinement(plan.with_lines(lines), math.inf, False) if is_hidden else Refinement(None, 0.0, False)
