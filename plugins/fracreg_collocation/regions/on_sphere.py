"""How far a solution is from the values that are given on the wall of a ball.

At a corner in those values, harmonics converge so slowly that two passes differ by far less than their error.
"""

import numpy as np

from fracreg.api import Array
from fracreg.language.calculus import partial
from fracreg.language.operators import IDENTITY
from fracreg.language.program import Program
from fracreg.language.tree import terms_of
from fracreg.model.walls import WallCondition
from fracreg.numerics.grids.polar import Polar
from fracreg.numerics.grids.sphere import Sphere
from fracreg_collocation.regions.solution import FieldSolution

_DENSER = {2: 30, 3: 2}
"""By dimension: times the grid's own directions along a great circle, at which the wall is read."""
_BETWEEN = 1.3
"""The tip of a cusp may lie between those, and be off by so many times more."""
_TIMES = 4


def _points(solution: FieldSolution, grid: Polar) -> list[Array]:
    """On the wall, at a few times if there is time."""
    problem = solution.problem
    directions = Sphere(len(grid.centre), _DENSER[len(grid.centre)] * (grid.sphere.degree + 2)).directions
    points = [middle + problem.domain.space.radius * own for middle, own in zip(grid.centre, directions, strict=True)]
    if problem.time is not None:
        ends = solution.edges[problem.time]
        times = solution.readily_known(problem.time, (ends[1:] + ends[:-1]) / 2)
        times = times[:: -(len(times) // _TIMES + 1)]
        points = [np.tile(each, len(times)) for each in points]
        points.insert(problem.time, np.repeat(times, directions.shape[1]))
    return points


def _missed(solution: FieldSolution, condition: WallCondition, points: list[Array]) -> float:
    """The change in its unknown that would meet a condition, relative to that unknown's size."""
    problem, terms = solution.problem, terms_of([condition.residual])
    program = Program([condition.residual, partial(condition.residual, problem.term(condition.unknown).expr)], terms)
    values = [solution.series_at(term.unknown, points) for term in terms]
    residual, slope = program(program.bind(dict(zip(problem.names, points, strict=True))), values)
    times = np.zeros(1) if problem.time is None else solution.edges[problem.time][1:]
    size = np.abs(solution.grid.spread(solution.states_at(condition.unknown, times))).max()
    return float(np.nan_to_num(np.abs(residual / slope), posinf=0).max(initial=0) / (size or np.inf))


def error_on_sphere(solution: FieldSolution) -> float:
    """The largest relative one among the conditions on values that vary along the wall. It is 0 on any other region."""
    problem, grid = solution.problem, solution.grid
    if not (isinstance(grid, Polar) and problem.domain.space.ball and grid.sphere.degree):
        return 0.0
    names = {axis.name for axis in problem.domain.space.axes}
    varying = [
        condition
        for condition in problem.analysis.wall_conditions
        if condition.residual.names & names
        and all(
            term.unknown in problem.outputs and set(term.operators) == {IDENTITY}
            for term in terms_of([condition.residual])
        )
    ]
    points = _points(solution, grid) if varying else []
    with np.errstate(all="ignore"):
        return _BETWEEN * max((_missed(solution, each, points) for each in varying), default=0.0)
