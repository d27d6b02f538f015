"""Solvers that simulate the process whose density a Fokker-Planck-Lévy equation describes."""

from collections.abc import Mapping

from pydantic import Field

from fracreg.api import Array, Context, Problem, Solution, Solver, StudyError, hookimpl
from fracreg_stochastic.process import Process

_PATHS_ON_A_LINE, _LEAST_PATHS, _PATHS_TIMES_DIMENSION = 1_000_000, 100_000, 2_000_000
_MOST_POSITIONS = 500_000_000
"""Paths times dimensions, which are held at once in several dimensions: 4 GB."""
_LINE_ITERATIONS, _CORRECTION_ITERATIONS = 300, 4000


class _Simulating(Solver):
    regions = many_dimensions = True
    paths: int | None = Field(
        None,
        ge=100,
        le=10**9,
        description="The number of paths: by default a million, or down to 100,000 in many dimensions.",
    )

    def path_count(self, problem: Problem) -> int:
        """With the default filled in."""
        return self.paths or min(max(_PATHS_TIMES_DIMENSION // problem.dimensions, _LEAST_PATHS), _PATHS_ON_A_LINE)

    def check(self, problem: Problem) -> None:
        """The equation must describe a process."""
        if not problem.needs_grid:
            Process(problem)
            return
        if problem.motion is None or problem.motion.sigma.names - {problem.motion.time}:
            raise StudyError("beyond a line it needs ffpl, in time and in all of space, with one sigma everywhere.")
        if self.path_count(problem) * problem.dimensions > _MOST_POSITIONS:
            raise StudyError(f"solver.paths times the dimension may be at most {_MOST_POSITIONS:,}.")
        from fracreg.model.profiles import InitialDensity

        InitialDensity(problem.motion)

    def restore(self, problem: Problem, state: Mapping[str, Array]) -> Solution:
        """A piecewise polynomial on a line, and otherwise mixtures."""
        from fracreg_stochastic.estimate import Estimate

        return Estimate.restore(problem, state) if problem.needs_grid else super().restore(problem, state)


class MonteCarlo(_Simulating):
    """The density of simulated stable paths: on a line a kernel estimate, and otherwise a mixture of Gaussians."""

    name = "monte-carlo"
    steps: int | None = Field(None, ge=2, le=20_000, description="Time steps: by default 40, or more for a long time.")

    def solve(self, problem: Problem, context: Context) -> Solution:
        """Simulate and smooth."""
        if problem.needs_grid:
            from fracreg_stochastic.estimate import from_paths

            return from_paths(problem, self.path_count(problem), self.steps, context.seed)
        from fracreg_stochastic.monte_carlo import solve

        return solve(Process(problem), self.path_count(problem), self.steps, context.seed)


class ScoreFpinn(_Simulating):
    """Score-fPINN's three networks on a line. Otherwise a mixture of Gaussians, corrected by score matching."""

    name = "score-fpinn"
    trains = True
    iterations: int | None = Field(
        None,
        ge=1,
        le=10**6,
        description="By default 300 L-BFGS steps for each network on a line, or else 4,000 of Adam.",
    )
    width: int = Field(24, ge=1, le=1024, description="The width of each network's two hidden layers.")

    def check(self, problem: Problem) -> None:
        """The process must keep its mass, since the score knows nothing of it."""
        super().check(problem)
        if problem.domain.space.axes[0].finite_ends:
            raise StudyError("it needs the whole line.")

    def solve(self, problem: Problem, context: Context) -> Solution:
        """Simulate and train."""
        from fracreg_stochastic import score_correction, score_fpinn

        paths = self.path_count(problem)
        if problem.needs_grid:
            return score_correction.solve(
                problem, paths, self.iterations or _CORRECTION_ITERATIONS, self.width, context
            )
        return score_fpinn.solve(Process(problem), paths, self.iterations or _LINE_ITERATIONS, self.width, context)


@hookimpl
def fracreg_solvers() -> list[type[Solver]]:
    """The solvers."""
    return [MonteCarlo, ScoreFpinn]
