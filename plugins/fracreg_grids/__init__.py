"""Classical schemes on even grids, whose order of convergence is known."""

from pydantic import Field

from fracreg.api import Context, Derivative, Problem, Solution, Solver, StudyError, hookimpl


class GrunwaldLetnikov(Solver):
    """The implicit Grünwald-Letnikov scheme for initial-value problems: first order, at a cost of steps squared."""

    name = "grunwald-letnikov"
    steps: int = Field(10_000, ge=1, le=200_000, description="The number of even steps.")

    def check(self, problem: Problem) -> None:
        """It marches in one variable."""
        if problem.space is not None:
            raise StudyError("it solves only initial-value problems in one variable.")

    def solve(self, problem: Problem, context: Context) -> Solution:
        """Step through the range."""
        from fracreg_grids.grunwald_letnikov import solve

        return solve(problem, self.steps)


class FiniteDifference(Solver):
    """Centred differences in space, fractional ones included, and BDF2 in time: second order."""

    name = "finite-difference"
    steps: int = Field(600, ge=4, le=6000, description="The number of even steps, in space and in time.")
    extent: float = Field(10, gt=1, description="Where an infinite end is cut, in half-widths of the initial data.")

    def check(self, problem: Problem) -> None:
        """One unknown, of second order in space and at most first order in time."""
        space, time = problem.space, problem.time
        if space is None or len(problem.unknowns) > 1 or problem.analysis.order(problem.unknowns[0], space) != 2:
            raise StudyError("it needs one unknown, of second order in space or under a fractional Laplacian.")
        if time is not None and (
            problem.analysis.has_memory(time) or problem.analysis.order(problem.unknowns[0], time) != 1
        ):
            raise StudyError("it needs an ordinary first derivative in time.")
        ends = [term for condition in problem.conditions_on(space) for term in condition.factors]
        operators = [term.operators[space] for term in ends]
        if any(each.local_order is None or each.at not in problem.axes[space][1:] for each in operators):
            raise StudyError("it needs conditions on values and slopes at the ends.")
        inner = [term.operators[space] for term in problem.terms]
        if problem.analysis.has_memory(space) or any(each.removes_coordinate for each in inner):
            raise StudyError("its only nonlocal operator is the fractional Laplacian.")
        if time is not None and any(term.operators[time] != Derivative(0) for term in ends):
            raise StudyError("it cannot take a time derivative in a boundary condition.")

    def solve(self, problem: Problem, context: Context) -> Solution:
        """Step through time, or solve once if there is none."""
        from fracreg_grids.finite_difference import solve

        return solve(problem, self.steps, self.extent)


@hookimpl
def fracreg_solvers() -> list[type[Solver]]:
    """The solvers."""
    return [FiniteDifference, GrunwaldLetnikov]
