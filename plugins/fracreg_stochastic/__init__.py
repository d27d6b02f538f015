"""Solvers that simulate the process whose density a Fokker-Planck-Lévy equation describes."""

from pydantic import Field

from fracreg.api import Context, Problem, Solution, Solver, StudyError, hookimpl
from fracreg_stochastic.process import Process


class MonteCarlo(Solver):
    """A kernel estimate of the density of simulated stable paths, with its standard error."""

    name = "monte-carlo"
    paths: int = Field(1_000_000, ge=100, le=10**9, description="The number of paths.")
    steps: int | None = Field(None, ge=2, le=20_000, description="Time steps: by default 40, or more for a long time.")

    def check(self, problem: Problem) -> None:
        """The equation must describe a process."""
        Process(problem)

    def solve(self, problem: Problem, context: Context) -> Solution:
        """Simulate and smooth."""
        from fracreg_stochastic.monte_carlo import solve

        return solve(Process(problem), self.paths, self.steps, context.seed)


class ScoreFpinn(Solver):
    """Score-fPINN: networks for the score, the fractional score and the log density, trained in turn."""

    name = "score-fpinn"
    trains = True
    paths: int = Field(1_000_000, ge=100, le=10**9, description="The number of simulated paths.")
    iterations: int = Field(300, ge=1, le=10**6, description="L-BFGS steps for each of the three networks.")
    width: int = Field(24, ge=1, le=1024, description="The width of each network's two hidden layers.")

    def check(self, problem: Problem) -> None:
        """The process must keep its mass, since the score knows nothing of it."""
        if Process(problem).ends:
            raise StudyError("it needs the whole line.")

    def solve(self, problem: Problem, context: Context) -> Solution:
        """Simulate and train."""
        from fracreg_stochastic.score_fpinn import solve

        return solve(Process(problem), self.paths, self.iterations, self.width, context)


@hookimpl
def fracreg_solvers() -> list[type[Solver]]:
    """The solvers."""
    return [MonteCarlo, ScoreFpinn]
