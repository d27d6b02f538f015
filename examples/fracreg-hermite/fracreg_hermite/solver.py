"""A reference solver."""

import math

import numpy as np
from pydantic import Field

from fracreg.api import Context, PiecewiseSolution, Problem, Program, Solution, Solver, StudyError, Term


def _derivative(problem: Problem) -> Term:
    """The one term that is not the unknown itself, in an equation of the form D^a y = f(t, y)."""
    others = [term for term in problem.terms if term != problem.term(term.unknown)]
    if problem.space is None and len(problem.unknowns) == len(others) == 1:
        order, factor = others[0].operators[0].order, problem.partials[0][others[0]]
        if order.is_number and 0 < order.value <= 1 and factor.is_number:
            return others[0]
    raise StudyError("it needs one equation caputo(y, a) = f(t, y), with a constant order of at most 1.")


class Rectangles(Solver):
    """The explicit product rectangle rule, which is first order."""

    name = "rectangles"
    steps: int = Field(2000, ge=1, le=100_000, description="The number of even steps.")

    def check(self, problem: Problem) -> None:
        """Refuse any other form."""
        _derivative(problem)

    def solve(self, problem: Problem, context: Context) -> Solution:
        """y_n = y_0 + Σ_j w_(n-1-j) f(t_j, y_j)."""
        term, (name, start, stop) = _derivative(problem), problem.axes[0]
        order, factor = term.operators[0].order.value, problem.partials[0][term].value
        program = Program(problem.residuals, [term, problem.term(term.unknown)])
        times = np.linspace(start, stop, self.steps + 1)
        weights = np.diff((times - start) ** order)[::-1] / math.gamma(order + 1)
        y, f = np.full(len(times), problem.initial[term.unknown, 0].value), np.zeros(self.steps)
        for n in range(self.steps):
            f[n] = -program(program.bind({name: times[n]}), [0.0, y[n]])[0] / factor
            y[n + 1] = y[0] + weights[-n - 1 :] @ f[: n + 1]
        return PiecewiseSolution.interpolate(problem, [times], {term.unknown: y})
