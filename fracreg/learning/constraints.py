"""Which conditions an ansatz meets by its form, and which are left to the loss."""

import math
from collections.abc import Iterator, Sequence
from itertools import count, product

import numpy as np

from fracreg.language.operators import IDENTITY
from fracreg.language.program import evaluate
from fracreg.language.tree import ZERO, Expr, Term, substitute, symbol
from fracreg.model.conditions import Condition, point_term
from fracreg.model.on_grids import points_on
from fracreg.model.problem import Problem
from fracreg.model.walls import Wall, WallCondition, is_total

_COMPATIBLE = 1e-9
"""A boundary value this close to the initial one agrees with it."""


class Constraints:
    """A problem's conditions, sorted. Unless `built_in`, all go to the loss.

    `ends` may give the places, among the problem's conditions, of those in space that an earlier sorting built in.
    """

    def __init__(self, problem: Problem, built_in: bool, ends: Sequence[int] | None = None) -> None:
        self.problem, self.built_in = problem, built_in
        self.taylor = dict.fromkeys(problem.unknowns, ZERO)
        """Each unknown's initial Taylor polynomial."""
        if built_in and problem.time is not None:
            elapsed = symbol(problem.names[problem.time]) - problem.axes[problem.time].start
            for (name, level), value in problem.initial.items():
                self.taylor[name] += value * elapsed**level / math.factorial(level)
        self.end_indices: tuple[int, ...]
        self.ends: list[Condition]
        self.loose: list[Condition]
        self.zero_walls: list[WallCondition] = []
        """The built-in conditions of a region."""
        self.loose_walls: list[WallCondition] = []
        if problem.needs_grid:
            self._sort_walls(ends)
            return
        if ends is None:
            in_space = problem.conditions_on(problem.space) if built_in else []
            ends = [problem.conditions.index(each) for each in in_space if self._is_buildable(each)]
        self.end_indices = tuple(ends)
        self.ends = [problem.conditions[index] for index in ends]
        """The built-in conditions in space."""
        self.loose = [each for each in problem.conditions if not self._is_built_in(each)]
        """The conditions left to the loss."""

    def _sort_walls(self, zero: Sequence[int] | None) -> None:
        """Of a region's walls, those at which an unknown is 0 are built in. Here the places count among the walls."""
        problem, walls = self.problem, self.problem.analysis.wall_conditions
        if zero is None:
            zero = [index for index, each in enumerate(walls) if self.built_in and self._stays_zero(each)]
        self.end_indices, self.ends = tuple(zero), []
        self.zero_walls = [walls[index] for index in zero]
        self.loose_walls = [each for each in walls if each not in self.zero_walls]
        at_start = [] if problem.time is None or self.built_in else problem.conditions_on(problem.time)
        self.loose = [*at_start, *(each for each in problem.conditions if is_total(each) and each not in at_start)]

    def _stays_zero(self, condition: WallCondition) -> bool:
        values = evaluate(self.taylor[condition.unknown], points_on(self.problem, condition.wall))
        return condition.is_zero and bool(np.abs(values).max() <= _COMPATIBLE)

    def seams(self) -> Iterator[tuple[int, Expr]]:
        """For each periodic axis, by its place in space: the jumps between its ends that the loss must close."""
        problem = self.problem
        for name, unknown in product(problem.scope.periodic, problem.unknowns):
            axis = problem.names.index(name)
            for level in range(max(problem.analysis.order(unknown, axis), 1)):
                first, last = (point_term(unknown, problem.axes, axis, level, end) for end in problem.axes[axis][1:])
                yield problem.domain.space.indices.index(axis), last.expr - first.expr

    def _is_built_in(self, condition: Condition) -> bool:
        return self.built_in and (condition.axis == self.problem.time or condition in self.ends)

    def mismatch(self, condition: Condition) -> Expr:
        """What a condition in space lacks once the initial Taylor polynomial is in."""
        scope, space = self.problem.scope, condition.axis
        if self.problem.time is None:
            return condition.value
        values = {}
        for term in condition.factors:
            operator = term.operators[space]
            slope = scope.diff(self.taylor[term.unknown], space, operator.local_order or 0)
            values[term.expr] = scope.fix(slope, space, operator.at or 0.0)
        return -substitute(condition.residual, values)

    def _is_buildable(self, condition: Condition) -> bool:
        problem, time = self.problem, self.problem.time
        if time is None or not condition.is_linear:
            return condition.is_linear
        for term in condition.factors:
            if term.operators[time] != IDENTITY or term.operators[condition.axis].local_order is None:
                return False
        # A boundary value that disagrees with the initial one cannot be met together with it.
        mismatch, (name, start, _) = self.mismatch(condition), problem.axes[time]
        levels = range(max(problem.analysis.order(term.unknown, time) for term in condition.factors))
        at_start = [evaluate(problem.scope.diff(mismatch, time, level), {name: start}) for level in levels]
        return not any(abs(value) > _COMPATIBLE for value in at_start)

    def pins(self, unknown: str, index: int, end: float) -> int:
        """How many of an unknown's derivatives, from the value up, are built in at an end."""
        problem = self.problem
        if index == problem.time:
            return problem.analysis.order(unknown, index) if self.built_in and end == problem.axes[index].start else 0
        if problem.needs_grid:
            region = problem.domain.space
            wall = Wall(region.indices.index(index), int(end == problem.axes[index].stop))
            return int(
                not region.ball and any((each.unknown, each.wall) == (unknown, wall) for each in self.zero_walls)
            )
        given = [next(iter(each.factors)) for each in self.ends if len(each.factors) == 1]
        return next(level for level in count() if point_term(unknown, problem.axes, index, level, end) not in given)

    def is_pinned(self, term: Term) -> bool:
        """Whether a condition's term is one of the derivatives that `pins` counts."""
        space = self.problem.domain.line
        operator, (_, start, stop) = term.operators[space], self.problem.axes[space]
        if operator.at is None or operator.at not in (start, stop) or operator.local_order is None:
            return False
        return operator.local_order < self.pins(term.unknown, space, operator.at)
