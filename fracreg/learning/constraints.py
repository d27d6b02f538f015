"""Which conditions a trial solution meets by its form, and which are left to the loss."""

import math

from fracreg.language.program import evaluate
from fracreg.language.tree import IDENTITY, ZERO, Expr, Term, substitute, symbol
from fracreg.model.conditions import Condition, point_term
from fracreg.model.problem import Problem


class Constraints:
    """A problem's conditions, sorted. Unless `built_in`, all go to the loss."""

    def __init__(self, problem: Problem, built_in: bool) -> None:
        self.problem, self.built_in = problem, built_in
        self.taylor = dict.fromkeys(problem.unknowns, ZERO)
        """Each unknown's initial Taylor polynomial."""
        if built_in and problem.time is not None:
            elapsed = symbol(problem.names[problem.time]) - problem.axes[problem.time].start
            for (name, k), value in problem.initial.items():
                self.taylor[name] += value * elapsed**k / math.factorial(k)
        self.ends = [each for each in problem.conditions_on(problem.space) if built_in and self._is_buildable(each)]
        """The built-in conditions in space."""
        self.loose = [c for c in problem.conditions if not built_in or (c.axis != problem.time and c not in self.ends)]
        """The conditions left to the loss."""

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
        if any(t.operators[time] != IDENTITY or t.operators[1 - time].local_order is None for t in condition.factors):
            return False
        # A boundary value that disagrees with the initial one cannot be met together with it.
        mismatch, (name, start, _) = self.mismatch(condition), problem.axes[time]
        orders = range(max(problem.order(term.unknown, time) for term in condition.factors))
        return not any(abs(evaluate(problem.scope.diff(mismatch, time, k), {name: start})) > 1e-9 for k in orders)

    def pins(self, unknown: str, index: int, end: float) -> int:
        """How many of an unknown's derivatives, from the value up, are built in at an end."""
        if index == self.problem.time:
            return self.problem.order(unknown, index) * (self.built_in and end == self.problem.axes[index].start)
        given = [next(iter(each.factors)) for each in self.ends if len(each.factors) == 1]
        return next(k for k in range(99) if point_term(unknown, self.problem.axes, index, k, end) not in given)

    def is_pinned(self, term: Term) -> bool:
        """Whether a condition's term is one of the derivatives that `pins` counts."""
        space = self.problem.space or 0
        operator, (_, start, stop) = term.operators[space], self.problem.axes[space]
        if operator.at is None or operator.at not in (start, stop) or operator.local_order is None:
            return False
        return operator.local_order < self.pins(term.unknown, space, operator.at)
