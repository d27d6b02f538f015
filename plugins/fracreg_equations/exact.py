"""The closed form that an equation gives."""

from collections.abc import Mapping

from fracreg.api import Array, Context, Problem, Solution, Solver, StudyError
from fracreg.language.operators import Operator
from fracreg.model.exact import ExactSolution
from fracreg_equations.ornstein_uhlenbeck import OrnsteinUhlenbeck, has_closed_form


class Exact(Solver):
    """The formulas in `equation.exact`, or for `ffpl` the density under the drift `-k*x` from a Gaussian."""

    name = "exact"
    operators = (Operator,)
    jumps = vectors = regions = many_dimensions = closed_form = True

    def check(self, problem: Problem) -> None:
        """Every unknown needs a formula."""
        if (missing := [name for name in problem.outputs if name not in problem.exact]) and not has_closed_form(
            problem
        ):
            known = " Its own is for the drift -k*x from a Gaussian, with constant noise." if problem.motion else ""
            raise StudyError(f"equation.exact has no formula for {', '.join(missing)}.{known}")

    def solve(self, problem: Problem, context: Context) -> Solution:
        """Nothing needs solving."""
        if not problem.exact:
            return OrnsteinUhlenbeck(problem)
        solution = ExactSolution(problem)
        solution.advice = "The closed form does not solve the equation and its conditions. Check equation.exact."
        return solution

    def restore(self, problem: Problem, state: Mapping[str, Array]) -> Solution:
        """Nor storing."""
        return self.solve(problem, Context())
