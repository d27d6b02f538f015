"""The closed form that an equation gives."""

from collections.abc import Mapping

from fracreg.api import Array, Context, Problem, Solution, Solver, StudyError
from fracreg.language.operators import Operator
from fracreg.model.solution import ExactSolution


class Exact(Solver):
    """The formulas in `equation.exact`."""

    name = "exact"
    operators = (Operator,)
    jumps = vectors = regions = closed_form = True

    def check(self, problem: Problem) -> None:
        """Every unknown needs a formula."""
        if missing := [name for name in problem.outputs if name not in problem.exact]:
            raise StudyError(f"equation.exact has no formula for {', '.join(missing)}.")

    def solve(self, problem: Problem, context: Context) -> Solution:
        """Nothing needs solving."""
        solution = ExactSolution(problem)
        solution.advice = "The closed form does not solve the equation and its conditions. Check equation.exact."
        return solution

    def restore(self, problem: Problem, state: Mapping[str, Array]) -> Solution:
        """Nor storing."""
        return ExactSolution(problem)
