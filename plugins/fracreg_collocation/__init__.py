"""Adaptive piecewise-polynomial collocation: the default solver and reference.

`refinement` compares `passes`. A pass of a problem that evolves is a march through time, in `marching`, and whatever
has an axis of space is discretised in `space`.
"""

from collections.abc import Mapping, Sequence
from itertools import product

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
from fracreg.language.jumps import jumps_with_unknowns
from fracreg.language.operators import Delayed
from fracreg.language.survey import extremes
from fracreg.language.tree import walk
from fracreg.language.vocabulary import switch_of
from fracreg.numerics.orders import ROUNDING, ceiling
from fracreg_collocation.fluxes import integrated

_MOST_RADIAL = 20
"""Dimensions. Beyond, the powers of the radius pass the range of floats."""
_SWITCHING_FLUX = "its mesh cannot follow a flux that switches with the unknowns. Smooth the switch with tanh."


class Collocation(Solver):
    """High-order collocation on meshes that it chooses itself, to the tolerance, with a global error estimate."""

    name = "collocation"
    is_default = adaptive = jumps = vectors = regions = eigenvalues = many_dimensions = True
    operators = (Derivative, Memory, Laplacian, Integral, Delayed, FromEnd)
    layout_version, older_layouts = 2, (1,)
    chaotic: bool = Field(False, description="Give one trajectory with accurate steps, and no estimate of its error.")

    def check(self, problem: Problem) -> None:
        """Jumps must lie still, and an order may depend on both coordinates only in a plain time derivative."""
        if problem.is_vast:
            _check_radial(problem)
            return
        if problem.time is not None:
            integrated(problem, problem.time)
        if problem.needs_grid:
            _check_grid(problem)
            return
        if problem.space is not None:
            _check_space(problem, problem.space)
        if problem.time is not None and problem.space is not None:
            _check_space_and_time(problem, problem.space, problem.time)

    def solve(self, problem: Problem, context: Context) -> Solution:
        """Solve on finer and finer meshes until two solutions agree."""
        from fracreg_collocation.refinement import solve, workable

        if problem.is_vast:
            from fracreg_collocation.radial.passes import solve_radial

            return solve_radial(problem, workable(context.tolerance))
        if problem.eigenvalues:
            from fracreg_collocation.modes.passes import solve_modes

            return solve_modes(problem, workable(context.tolerance), context.observed)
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
        if problem.is_vast:
            from fracreg_collocation.radial.passes import RadialDensity

            return RadialDensity.restore(problem, state)
        if "strips" not in state and not problem.eigenvalues:
            return PiecewiseSolution.restore(problem, state)
        from fracreg_collocation.refinement import zoom
        from fracreg_collocation.solution import CollocationSolution

        kind: type[CollocationSolution] = CollocationSolution
        if problem.needs_grid:
            from fracreg_collocation.regions.solution import FieldSolution

            kind = FieldSolution
        if not problem.eigenvalues:
            return kind.restore_with(problem, state, zoom)
        from fracreg_collocation.modes.passes import with_zoom
        from fracreg_collocation.modes.solution import Modes

        return Modes.restore(problem, state, lambda own: with_zoom(kind.restore_with(problem, own, zoom), problem))


def _check_radial(problem: Problem) -> None:
    assert problem.motion is not None
    if problem.dimensions > _MOST_RADIAL:
        raise StudyError(f"it takes at most {_MOST_RADIAL} dimensions.")
    if not problem.motion.is_radial(problem.axes[-1].stop):
        raise StudyError("above three dimensions it needs a drift along x, and formulas that depend only on norm(x).")


def _check_space(problem: Problem, space: int) -> None:
    if any(helper.jumps and helper.axis == space for helper in problem.scope.helpers.values()):
        raise StudyError(
            f"along {problem.names[space]}, a fractional derivative of a formula that jumps is not supported."
        )
    if problem.time is None and any(jumps_with_unknowns(flux.args[0]) for flux in problem.analysis.fluxes):
        raise StudyError(_SWITCHING_FLUX)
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
    _check_orders(problem, [space], time)


def _check_orders(problem: Problem, space: Sequence[int], time: int) -> None:
    t = problem.names[time]
    for term, axis in product(problem.terms, space):
        x, across, along = problem.names[axis], term.operators[axis], term.operators[time]
        if t in across.order.names:
            raise StudyError(f"an order along {x} may not depend on {t}.")
        if x in along.order.names:
            least, most = extremes(along.order, problem.axes)
            if any(term.operators[each].local_order != 0 for each in space) or ceiling(most) > least + 1 + ROUNDING:
                raise StudyError(
                    f"an order along {t} that depends on {x} may not cross an integer, or act on a derivative in space."
                )


def _check_grid(problem: Problem) -> None:
    """Elements must be able to end where a formula jumps."""
    region, analysis = problem.domain.space, problem.analysis
    names = {axis.name for axis in region.axes}
    switches = [switch_of(node) for node in analysis.nodes if node.function and node.function.jumps]
    jumps = [each for each in switches if each and not each.has_terms and each.names & names]
    if region.ball or any(len(each.names) > 1 for each in jumps):
        from fracreg_collocation.regions.radial import centre_of, radial_breakpoints, suits_polar

        if not suits_polar(problem) or radial_breakpoints(problem, centre_of(problem)) is None:
            raise StudyError(
                "its grid can follow a jump in a box only along one coordinate, and in a ball or the whole space only "
                "at a radius. Smooth it with tanh. On a ball, an order in time may not vary in space either."
            )
    for flux in analysis.fluxes:
        if any(node.kind == "flux" and node.content.jumps for node in walk(flux.args[0])):
            raise StudyError("it cannot differentiate the derivative of a jump. Name the inner one as an unknown.")
        if flux.content.axis != problem.time and jumps_with_unknowns(flux.args[0]):
            raise StudyError(_SWITCHING_FLUX)
    if problem.time is not None:
        _check_orders(problem, region.indices, problem.time)


@hookimpl
def fracreg_solvers() -> list[type[Solver]]:
    """The solver."""
    return [Collocation]
