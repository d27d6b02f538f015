"""A solution exactly at a jump of its formulas, which say on which side the instant itself lies.

Elements are closed at their ends, so a solution is usually its limit from before. Under `t >= 1`, or at a row of a
step table, it must be its limit from after. A memory operator in a formula keeps its limit from before, since it
holds only the past.
"""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from fracreg.api import Array, Expr, Problem, Solution, Term, evaluate
from fracreg.language.sides import takes_new_value
from fracreg.language.switches import breakpoints
from fracreg.language.tree import walk
from fracreg.model.delays import delayed_terms, same_time
from fracreg.model.terms import Terms

if TYPE_CHECKING:
    from fracreg_collocation.solution import CollocationSolution

_ROUNDED_LAG = 2
"""Floats. An integral reads its operand further than this from a jump, and so on the side that it means."""


def at_closed_starts(solution: "CollocationSolution", times: Array) -> Array | None:
    """Which times are jumps that belong to what follows. None if none is."""
    problem = solution.problem
    assert problem.time is not None
    # A march goes past an end at which an unknown jumps, but not past one at which a wall does.
    edges = solution.edges[problem.time][1 : -1 if problem.space is None else None]
    if not len(edges):
        return None
    chosen = edges[edges.searchsorted(times).clip(max=len(edges) - 1)] == times
    if chosen.any():
        chosen[chosen] = _are_closed(problem, problem.time, times[chosen])
    return chosen if chosen.any() else None


def on_cuts(points: Array, cuts: Array, margins: Array) -> tuple[Array, Array]:
    """For each point, the index of the first cut that it has not passed, and whether it is within that one's margin."""
    nearest = (cuts + margins).searchsorted(points).clip(max=len(cuts) - 1)
    return nearest, np.abs(points - cuts[nearest]) <= margins[nearest]


def onto_breakpoints(solution: "CollocationSolution", times: Array) -> Array:
    """Times that a lag has left within rounding of a singular point, as 0.35 - 0.1 is of 0.25, moved onto that."""
    cuts = solution.singular_points(0)
    cuts = cuts[cuts > solution.problem.axes[0].start]
    if not len(cuts):
        return times
    margins = _ROUNDED_LAG * np.spacing(np.abs(cuts))
    nearest, is_on = on_cuts(times, cuts, margins)
    return np.where(is_on, cuts[nearest], times)


def ends_with_jump(problem: Problem, time: int) -> bool:
    """Whether an unknown may take a new value at the very end, as at the last row of a step table, and no wall does."""
    if not any(can_jump(problem, name, 0) for name in problem.outputs):
        return False
    axis, end = problem.axes[time], np.array([problem.axes[time].stop])
    on_walls = [node for node in walk(*(each.residual for each in problem.conditions)) if not node.is_opaque]
    return bool(_are_closed(problem, time, end)[0] and not takes_new_value(on_walls, axis, end)[0])


def _are_closed(problem: Problem, time: int, times: Array) -> Array:
    """Whether at each of some times a formula jumps, and has its new value already."""
    axis, nodes = problem.axes[time], problem.analysis.nodes
    # A Python function is gone from a loaded result, and need not hold beyond the end.
    plain, is_end = [node for node in nodes if not node.is_opaque], times == axis.stop
    nodes = plain if problem.scope.callees.are_lost else nodes
    is_new = np.empty(len(times), dtype=bool)
    for own, chosen in ((nodes, ~is_end), (plain, is_end)):
        is_new[chosen] = takes_new_value(own, axis, times[chosen]) if chosen.any() else False
    if problem.analysis.has_delays:
        is_new |= np.isin(times, _closed_images(problem, time, nodes))
    return is_new


def _closed_images(problem: Problem, time: int, nodes: Sequence[Expr]) -> Array:
    """The breakpoints that belong to what follows, with those to which a delay carries one. The end counts as one."""
    axis = problem.axes[time]
    cuts = np.append(problem.analysis.breakpoints[time], axis.stop)
    is_new = np.append(takes_new_value(nodes, axis, cuts[:-1]), False)
    margin = same_time(axis.start, axis.stop)
    arguments = {each.argument for each in delayed_terms(problem.terms, time).values() if not each.argument.is_opaque}
    sources = np.array([evaluate(each, {axis.name: cuts}) for each in arguments]).reshape(-1, len(cuts))
    nearest = cuts.searchsorted(sources - margin).clip(max=len(cuts) - 1)
    is_image = np.abs(cuts[nearest] - sources) <= margin
    for index in np.flatnonzero(is_image.any(axis=0)).tolist():
        is_new[index] |= is_new[nearest[is_image[:, index], index]].any()
    return np.asarray(cuts[is_new])


def can_jump(problem: Problem, unknown: str, derivative: int) -> bool:
    """Whether a derivative can. Any other is best read from before, where it is at a node."""
    time = problem.time
    assert time is not None
    return derivative >= problem.analysis.level(unknown, time) or problem.analysis.differentiates_jumps(time)


def from_after(solution: "CollocationSolution", after: bool = True) -> "CollocationSolution":
    """The same solution, with each edge in the element that starts there, or else in the one that ends there."""
    other = copy.copy(solution)
    other.from_after = after
    return other


def with_infinite_limits(solution: "CollocationSolution", term: Term, times: Array, values: Array) -> Array:
    """A derivative's values, with the sign of its growth at any edges after which it is unbounded.

    At the end of time, it has only the side before.
    """
    if not term.operators[0].local_order:
        return values
    if (is_end := times == solution.problem.axes[0].stop).any():
        values[..., is_end] = from_after(solution, False).term_on_grid(term, [times[is_end]])
    unbounded = np.isin(times, solution.edges[0][1:-1]) & ~np.isfinite(values).reshape(-1, len(times)).all(axis=0)
    if (unbounded := unbounded & ~is_end).any():
        values[..., unbounded] = Terms(solution).limits_after(term, [times[unbounded]])
    return values


class AfterJump(Solution):
    """A solution in space, at the instants of such jumps. A wall has its new value, with a layer of no thickness.

    No element holds that layer, so where it starts one, all else is read from before. So is any derivative.
    """

    def __init__(self, solution: "CollocationSolution") -> None:
        super().__init__(solution.problem)
        self.solution = solution

    def values(self, unknown: str, points: Sequence[Array]) -> Array:
        """At scattered points."""
        solution, time = self.solution, self.problem.time
        assert time is not None
        values = solution.series_at(unknown, points)
        on_walls = [each.residual for each in self.problem.conditions if each.axis != time]
        in_strips = [strip.point for strip in solution.strips if strip.axis == time]
        is_resolved = ~np.isin(
            points[time], np.intersect1d(in_strips, breakpoints(walk(*on_walls), [], self.problem.axes[time]))
        )
        if can_jump(self.problem, unknown, 0) and is_resolved.any():
            values[is_resolved] = from_after(solution).series_at(unknown, [each[is_resolved] for each in points])
        for axis, wall, formula in _wall_values(self.problem, unknown):
            if (on_wall := points[axis] == wall).any():
                where = {name: each[on_wall] for name, each in zip(self.problem.names, points, strict=True)}
                values[on_wall] = evaluate(formula, where)
        return values

    def term_on_grid(self, term: Term, points: Sequence[Array]) -> Array:
        """On a tensor grid."""
        if term == self.problem.term(term.unknown):
            return self.on_grid(term.unknown, points)
        return Terms(self.solution).on_grid(term, points)

    def integral(self, unknown: str, times: Array | None = None) -> Array:
        """A wall adds nothing to it."""
        return from_after(self.solution).integral(unknown, times)

    def state(self) -> dict[str, Array]:
        """That of the whole solution."""
        return self.solution.state()


def _wall_values(problem: Problem, unknown: str) -> list[tuple[int, float | None, Expr]]:
    """The axis, the position and the value, for each flat wall on which a condition gives an unknown."""
    found = []
    for axis in problem.domain.space.indices:
        for condition in problem.conditions_on(axis):
            (term, factor), *others = condition.factors.items()
            is_value = term.unknown == unknown and all(each.local_order == 0 for each in term.operators)
            is_lost = condition.residual.is_opaque and problem.scope.callees.are_lost
            if is_value and condition.is_linear and not (others or is_lost):
                found.append((axis, term.operators[axis].at, condition.value / factor))
    return found
