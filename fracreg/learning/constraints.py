"""Which conditions an ansatz meets by its form, and which are left to the loss."""

import math
from collections.abc import Sequence
from itertools import count

from fracreg.language.operators import IDENTITY
from fracreg.language.program import evaluate
from fracreg.language.tree import ZERO, Expr, Term, substitute, symbol
from fracreg.model.conditions import Condition, point_term
from fracreg.model.problem import Problem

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
        if ends is None:
            in_space = problem.conditions_on(problem.space) if built_in else []
            ends = [problem.conditions.index(each) for each in in_space if self._is_buildable(each)]
        self.end_indices = tuple(ends)
        self.ends = [problem.conditions[index] for index in ends]
        """The built-in conditions in space."""
        self.loose = [each for each in problem.conditions if not self._is_built_in(each)]
        """The conditions left to the loss."""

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
        given = [next(iter(each.factors)) for each in self.ends if len(each.factors) == 1]
        return next(level for level in count() if point_term(unknown, problem.axes, index, level, end) not in given)

    def is_pinned(self, term: Term) -> bool:
        """Whether a condition's term is one of the derivatives that `pins` counts."""
        space = self.problem.domain.line
        operator, (_, start, stop) = term.operators[space], self.problem.axes[space]
        if operator.at is None or operator.at not in (start, stop) or operator.local_order is None:
            return False
        return operator.local_order < self.pins(term.unknown, space, operator.at)
