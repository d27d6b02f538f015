"""Integrals over a whole region that needs a grid.

Method: the grid's own rule. The directions of a polar one suit the solution, and an expression in it may need far more.
So they are doubled until the integral settles.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

import numpy as np

from fracreg.arrays import Array
from fracreg.language.tree import Term

if TYPE_CHECKING:
    from fracreg.model.solution import Solution
    from fracreg.numerics.grids.polar import Polar

_LEAST_DEGREE, _MOST_DEGREE = {2: 60, 3: 20}, {2: 1000, 3: 60}
"""By dimension. Directions for the first see any bump that is too wide to count as a feature."""
_SETTLED = 1e-12
"""Of the integral of the magnitude."""
_TRIAL_TIMES = 5
"""At which the directions are chosen."""
_ROUGH = "An integrand in it is too rough around the centre. Smooth its corners, or raise tolerance."


def _values(solution: Solution, term: Term, space: list[Array], moment: float) -> Array:
    """At coordinates of one shape."""
    flat, time = [each.ravel() for each in space], solution.problem.time
    points = flat if time is None else [*flat[:time], np.full(len(flat[0]), moment), *flat[time:]]
    return solution.term_at(term, points).reshape(space[0].shape)


def _on_sphere(solution: Solution, term: Term, grid: Polar, degree: int, moments: Array) -> Array:
    """With the directions for some degree: a row of integrals, and one of the integrals of the magnitude."""
    from fracreg.numerics.grids.sphere import Sphere  # A problem on a line does without its imports.

    sphere, radius, found = Sphere(len(grid.centre), degree), grid.radius, []
    space = grid.along_rays(sphere.directions)
    for moment in moments.tolist():
        values = _values(solution, term, space, moment)
        found.append(
            sphere.area * radius.gather(np.array([values, np.abs(values)]) @ sphere.shares, -1) @ radius.masses
        )
    return np.transpose(found)


def _around_centre(solution: Solution, term: Term, grid: Polar, moments: Array) -> Array:
    """With the fewest directions that give what the most do."""
    trials = moments[np.unique(np.linspace(0, len(moments) - 1, _TRIAL_TIMES).astype(int))]
    degree, dimension, found = grid.sphere.degree, len(grid.centre), {}
    while True:
        found[degree], sizes = _on_sphere(solution, term, grid, degree, trials)
        errors = {each: np.nan_to_num(np.abs(totals - found[degree])).max() for each, totals in found.items()}
        settled = [each for each in found if each < degree and errors[each] <= _SETTLED * np.nan_to_num(sizes).max()]
        if settled and degree >= _LEAST_DEGREE[dimension]:
            degree = min(settled)
            break
        if len(found) > 1 and degree >= _MOST_DEGREE[dimension]:
            solution.note_lost(list(errors.values())[-2] / np.nanmax(np.abs(found[degree])), _ROUGH)
            break
        degree = 2 * degree + 3  # The count of directions is then no multiple of the last, and aliases other waves.
    is_done = len(trials) == len(moments)
    return np.asarray(found[degree] if is_done else _on_sphere(solution, term, grid, degree, moments)[0])


def total_of(solution: Solution, term: Term, times: Array | None) -> Array:
    """That of a term, at each time if there is time."""
    grid, moments = solution.own_grid(), np.zeros(1) if times is None else times
    if not grid.is_nodal and len(moments) and term.unknown not in solution.problem.outputs:
        totals = _around_centre(solution, term, cast("Polar", grid), moments)
    else:
        space = list(np.broadcast_arrays(*grid.coordinates))
        totals = np.array([grid.integral(grid.gather(_values(solution, term, space, each))) for each in moments])
    return totals.reshape(() if times is None else -1)
