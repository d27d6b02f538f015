"""How far a solution is from meeting the conditions on the wall of a ball.

At a corner in their data, harmonics converge so slowly that two passes differ by far less than their error.
"""

import numpy as np

from fracreg.api import Array, Problem
from fracreg.language.calculus import partial
from fracreg.language.program import Program
from fracreg.language.tree import terms_of
from fracreg.model.walls import WallCondition
from fracreg.numerics.grids.polar import Polar
from fracreg.numerics.grids.sphere import Sphere
from fracreg_collocation.regions.solution import FieldSolution

_DENSER, _SPARE_DEGREES = {2: 4, 3: 2}, {2: 300, 3: 4}
"""By dimension. The wall is read at the directions for so many times the grid's degree, and so many more."""
_BETWEEN = 1.3
"""The tip of a cusp may lie between those, and be off by so many times more."""
_TIMES = 4


def _points(solution: FieldSolution, grid: Polar, directions: Array) -> list[Array]:
    """On the wall, with a column for each direction, and a row for each of a few times."""
    problem = solution.problem
    radius = problem.domain.space.radius
    points = [middle + radius * own[None] for middle, own in zip(grid.centre, directions, strict=True)]
    if problem.time is not None:
        ends = solution.edges[problem.time]
        times = solution.readily_known(problem.time, (ends[1:] + ends[:-1]) / 2)
        points.insert(problem.time, times[:: -(len(times) // _TIMES + 1), None])
    return list(np.broadcast_arrays(*points))


def _residual(solution: FieldSolution, condition: WallCondition, grid: Polar, directions: Array) -> tuple[Array, Array]:
    """A condition's residual as its terms have it, and by how much that changes with the last harmonics."""
    problem, terms, points = solution.problem, terms_of([condition.residual]), _points(solution, grid, directions)
    orders = [[each.local_order or 0 for each in term.operators] for term in terms]
    flat = [each.ravel() for each in points]
    program = Program([condition.residual, *(partial(condition.residual, term.expr) for term in terms)], terms)
    values = [solution.series_at(term.unknown, flat, own) for term, own in zip(terms, orders, strict=True)]
    residual, *slopes = program(program.bind(dict(zip(problem.names, flat, strict=True))), values)
    wavenumber = grid.sphere.degree / problem.domain.space.radius
    response = sum(
        np.abs(slope) * wavenumber ** sum(own)
        for term, slope, own in zip(terms, slopes, orders, strict=True)
        if term.unknown == condition.unknown
    )
    return np.reshape(residual, points[0].shape), np.broadcast_to(response, flat[0].shape).reshape(points[0].shape)


def _missed(solution: FieldSolution, condition: WallCondition, grid: Polar) -> float:
    """The change in its unknown that would meet a condition between the grid's directions, relative to its size."""
    dimension = len(grid.centre)
    dense = Sphere(dimension, _DENSER[dimension] * grid.sphere.degree + _SPARE_DEGREES[dimension]).directions
    residual, response = _residual(solution, condition, grid, dense)
    if condition.natural:  # It holds only weakly, so what the harmonics do hold of the residual is no error.
        own, _ = _residual(solution, condition, grid, grid.sphere.directions)
        residual = residual - grid.harmonics(own) @ grid.sphere.table(dense).T
    time = solution.problem.time
    states = solution.states_at(condition.unknown, np.zeros(1) if time is None else solution.edges[time][1:])
    size = np.abs(grid.spread(states)).max() or np.inf
    return float(np.nan_to_num(np.abs(residual / response), posinf=0).max(initial=0) / size)


def _is_readable(problem: Problem, condition: WallCondition) -> bool:
    """Whether it holds only the unknowns and their ordinary derivatives."""
    terms = terms_of([condition.residual])
    operators = [each for term in terms for each in term.operators]
    is_local = all(each.local_order is not None and each.at is None for each in operators)
    return is_local and all(term.unknown in problem.outputs for term in terms)


def error_on_sphere(solution: FieldSolution) -> float:
    """The largest relative one among the conditions that vary along the wall. It is 0 on any other region."""
    problem, grid = solution.problem, solution.grid
    if not (isinstance(grid, Polar) and problem.domain.space.ball and grid.sphere.degree):
        return 0.0
    names = {axis.name for axis in problem.domain.space.axes}
    varying = [each for each in problem.analysis.wall_conditions if each.residual.names & names]
    with np.errstate(all="ignore"):
        errors = [_missed(solution, each, grid) for each in varying if _is_readable(problem, each)]
    return _BETWEEN * max(errors, default=0.0)
