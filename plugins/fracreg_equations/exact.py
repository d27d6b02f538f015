"""The closed form that an equation gives."""

from collections.abc import Mapping

from fracreg.api import Array, Context, ExactSolution, Problem, Solution, Solver, StudyError


class Exact(Solver):
    """The formulas in `equation.exact`."""

    name = "exact"

    def check(self, problem: Problem) -> None:
        """Every unknown needs a formula."""
        if missing := [name for name in problem.outputs if name not in problem.exact]:
            raise StudyError(f"equation.exact has no formula for {', '.join(missing)}.")

    def solve(self, problem: Problem, context: Context) -> Solution:
        """Nothing needs solving."""
        return ExactSolution(problem)

    def restore(self, problem: Problem, state: Mapping[str, Array]) -> Solution:
        """Nor storing."""
        return ExactSolution(problem)
