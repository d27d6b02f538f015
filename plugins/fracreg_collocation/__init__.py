"""Adaptive piecewise-polynomial collocation: the default solver and reference.

`refinement` compares `passes`. A pass of a problem that evolves is a march through time, in `marching`, and whatever
has an axis of space is discretised in `space`.
"""

from collections.abc import Mapping, Sequence

from pydantic import Field

from fracreg.api import (
    Array,
    Context,
    Derivative,
    Integral,
    Laplacian,
    Memory,
    PiecewiseSolution,
    Problem,
    Solution,
    Solver,
    StudyError,
    hookimpl,
)
from fracreg.language.from_end import FromEnd
from fracreg.language.operators import Delayed
from fracreg.language.survey import extremes
from fracreg.language.switches import jumps_with_unknowns
from fracreg.numerics.orders import ROUNDING, ceiling
from fracreg_collocation.fluxes import integrated


class Collocation(Solver):
    """High-order collocation on meshes that it chooses itself, to the tolerance, with a global error estimate."""

    name = "collocation"
    is_default = adaptive = jumps = vectors = True
    operators = (Derivative, Memory, Laplacian, Integral, Delayed, FromEnd)
    layout_version, older_layouts = 2, (1,)
    chaotic: bool = Field(False, description="Give one trajectory with accurate steps, and no estimate of its error.")

    def check(self, problem: Problem) -> None:
        """Jumps must lie still, and an order may depend on both coordinates only in a plain time derivative."""
        if problem.time is not None:
            integrated(problem, problem.time)
        if problem.space is not None:
            _check_space(problem, problem.space)
        if problem.time is not None and problem.space is not None:
            _check_space_and_time(problem, problem.space, problem.time)

    def solve(self, problem: Problem, context: Context) -> Solution:
        """Solve on finer and finer meshes until two solutions agree."""
        from fracreg_collocation.refinement import solve

        return solve(problem, context, self.chaotic)

    def nearby(self, solution: Solution, problems: Sequence[Problem], context: Context) -> list[Solution]:
        """In time alone, by linearising on the solution's own elements. Otherwise anew, on its mesh in space."""
        from fracreg_collocation.sensitivity import on_same_elements
        from fracreg_collocation.solution import CollocationSolution

        if not (isinstance(solution, CollocationSolution) and solution.plan and solution.problem.space is None):
            return super().nearby(solution, problems, context)
        found = on_same_elements(solution, problems)
        return [each or self.solve(problem, context) for each, problem in zip(found, problems, strict=True)]

    def restore(self, problem: Problem, state: Mapping[str, Array]) -> Solution:
        """Layout 1 was a plain series on each element."""
        if "strips" not in state:
            return PiecewiseSolution.restore(problem, state)
        from fracreg_collocation.refinement import zoom
        from fracreg_collocation.solution import CollocationSolution

        return CollocationSolution.restore_with(problem, state, zoom)


def _check_space(problem: Problem, space: int) -> None:
    if any(helper.jumps and helper.axis == space for helper in problem.scope.helpers.values()):
        raise StudyError(
            f"along {problem.names[space]}, a fractional derivative of a formula that jumps is not supported."
        )
    if problem.time is None and any(jumps_with_unknowns(flux.args[0]) for flux in problem.analysis.fluxes):
        raise StudyError(
            "its mesh cannot follow a flux that switches with the unknowns. Write it with max, min or tanh."
        )
    integrated(problem, space)


def _check_space_and_time(problem: Problem, space: int, time: int) -> None:
    x, t = problem.names[space], problem.names[time]
    for node in problem.analysis.nodes:
        if (
            node.function
            and node.function.jumps
            and node.function.switch
            and len(node.names) == 2
            and not node.has_terms
        ):
            raise StudyError(f"its mesh cannot follow a jump that depends on both {x} and {t}.")
    for term in problem.terms:
        across, along = term.operators[space], term.operators[time]
        if t in across.order.names:
            raise StudyError(f"an order along {x} may not depend on {t}.")
        if x in along.order.names:
            least, most = extremes(along.order, problem.axes)
            if across.local_order != 0 or ceiling(most) > least + 1 + ROUNDING:
                raise StudyError(
                    f"an order along {t} that depends on {x} may not cross an integer, "
                    f"or act on a derivative along {x}."
                )


@hookimpl
def fracreg_solvers() -> list[type[Solver]]:
    """The solver."""
    return [Collocation]
