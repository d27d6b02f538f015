"""Finds the windows and the peaks of a formula in the unknowns that lie between the points of a grid.

Method: along a few lines of points in each direction, each element is a cell for the audit of `features`, and on a ring
each run of five points. The coordinates count as terms. The lines pass through the extremes of the terms, and through
some other points. A Python function is sampled between the points instead. A function of one term is also searched
over that term's whole range, which covers what lies on none of the lines.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fracreg.api import Array, Axis, Expr, Problem, Term, evaluate
from fracreg.language.cells import Side
from fracreg.language.features import Audit
from fracreg.language.landmarks import features_of
from fracreg.language.program import program_of
from fracreg.language.sampling import SCAN
from fracreg.language.switches import breakpoints
from fracreg.language.tree import substitute, symbol, terms_of, walk
from fracreg.language.vocabulary import switch_of
from fracreg.numerics.grids.elements import Elements
from fracreg.numerics.grids.line import Fourier, Line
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
_VALUE = "the value of a term"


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


class _Runs(NamedTuple):
    """Stretches of a line whose points lie alike."""

    nodes: Array
    """In [-1, 1]."""
    points: Array
    """Their indices, with a row for each run."""
    is_rough: bool
    """Whether the terms are no polynomials on a run."""


def _runs_of(line: Line, wraps: bool) -> list[_Runs]:
    if isinstance(line, Elements):
        return [_Runs(nodes, points, is_rough=False) for nodes, points in line.alike()]
    if (count := len(line.points)) < _RUN:
        return []
    firsts = np.arange(0, count - (not wraps), _RUN - 1)
    points = (firsts if wraps else firsts.clip(max=count - _RUN))[:, None] + np.arange(_RUN)
    return [_Runs(np.linspace(-1, 1, _RUN), points % count, is_rough=True)]


def _on_lines(values: Array, axis: int, through: Array) -> Array:
    """By moment and line, the values along an axis on the lines through some points."""
    index = list(np.unravel_index(through, values.shape[1:]))
    index[axis] = np.zeros_like(through)
    lines = list(np.unique(index, axis=1)[..., None])
    lines[axis] = np.arange(values.shape[1 + axis])
    return np.asarray(values[(slice(None), *lines)]).reshape(-1, values.shape[1 + axis])


def _surprises(call: Expr, terms: dict[Term, Array], nodes: Array, density: int) -> list[tuple[int, float]]:
    """The runs on which a Python function leaves the range of its values at the points by far, and the places."""
    indices, program = np.linspace(0, len(nodes) - 1, (len(nodes) - 1) * density + 1), program_of(call, tuple(terms))
    weights = (1 - np.abs(indices - np.arange(len(nodes))[:, None])).clip(0)
    (values,) = program(program.bind({}), [each @ weights for each in terms.values()])
    at_points, places = values[:, ::density], nodes @ weights
    margin = np.ptp(at_points, axis=1) + _ROUNDING * np.abs(values).max()
    beyond = np.maximum(values.T - at_points.max(axis=1), at_points.min(axis=1) - values.T) - margin
    return [(run, places[beyond[:, run].argmax()]) for run in np.flatnonzero(beyond.max(axis=0) > 0).tolist()]


def _features(formulas: _Formulas, on_lines: dict[Term, Array], line: Line, runs: _Runs) -> list[float]:
    """Their coordinates along a line."""
    terms = {term: each[:, runs.points].reshape(-1, len(runs.nodes)) for term, each in on_lines.items()}
    found, density = [], math.ceil(SCAN / len(line.points))
    for call in formulas.calls:
        found += _surprises(call, terms, runs.nodes, density)
    if formulas.audit:
        ends = np.ones(len(terms[formulas.terms[0]]))
        side = Side("a run", -ends, ends, runs.nodes, is_rough=runs.is_rough)
        finds = formulas.audit.hidden([side], [terms[term] for term in formulas.audit.terms])
        found += [(find.cell, find.places[0]) for find in finds]
    coordinates = line.points[runs.points]
    return [float(np.interp(place, runs.nodes, coordinates[run % len(coordinates)])) for run, place in found]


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
        on_lines = {term: _on_lines(each, axis, through) for term, each in leaves.items()}
        formulas.audit.largest[:] = 0  # On an earlier grid, an overshoot may have shown a huge value.
        if not (
            marks := [mark for runs in _runs_of(line, wraps) for mark in _features(formulas, on_lines, line, runs)]
        ):
            continue
        is_hidden = True
        if isinstance(line, Elements):
            lines[axis] = spans.with_edges(line, span, np.unique(marks) - line.origin)
        elif isinstance(line, Fourier):
            lines[axis] = fourier_up_to(line, line.count)
    return Refinement(plan.with_lines(lines), math.inf, False) if is_hidden else Refinement(None, 0.0, False)


def hides_feature(rows: Rows, at: Linearisation) -> bool:
    """Whether a function of one term has a window or a peak in that term's range, and yet at none of the points."""
    if rows.problem.analysis.is_linear:
        return False
    by_term: dict[Term, list[Expr]] = {}
    for node in walk(*rows.problem.residuals):
        if node.function and not (node.names or node.is_opaque) and len(terms := terms_of([node])) == 1:
            by_term.setdefault(terms[0], []).append(substitute(node, {terms[0].expr: symbol(_VALUE)}))
    for term, nodes in by_term.items():
        values = np.unique(at.values(term))
        if len(values) < 2:
            continue
        axis = Axis(_VALUE, values[0], values[-1])
        if (np.diff(values.searchsorted(breakpoints(nodes, [], axis))) == 0).any():
            return True
        for node, point in features_of(nodes, [axis]):
            sampled, true = evaluate(node, {_VALUE: values}), evaluate(node, point)
            if not sampled.min() - np.ptp(sampled) <= true <= sampled.max() + np.ptp(sampled):
                return True
    return False
