"""Where to start looking for the lowest eigenvalue.

Method: each operator is replaced by what it does to the longest wave, or to the steepest that a wall holds. The least
potential, less that wave's eigenvalue, then lies below the spectrum.
"""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from fracreg.api import Array, Expr, Laplacian, Problem, Term, evaluate
from fracreg.language.calculus import partial
from fracreg.language.domain import grid
from fracreg.language.survey import highest_value
from fracreg.language.tree import number, substitute
from fracreg.model.on_grids import gains_of
from fracreg.numerics.grading import toward

_POINTS = (2001, 65, 17)
_LEVELS = (20, 10, 4)
"""Of further points toward each wall, by the number of axes."""
_CONFINED = 0.25
"""Times the inverse of a distance. It is half the wavenumber that Hardy's inequality gives a mode confined to that."""
_FAINT_WEIGHT = 1e-12
"""Where the eigenvalue's factor has faded below this, it says nothing of the scale."""
_SHORT_WAVE = 1e6
"""Times the longest wave's wavenumber, at which only the highest derivatives count."""


class Shift(NamedTuple):
    """A first one."""

    value: float
    direction: float
    """1 if the eigenvalues rise without bound, and -1 if they fall."""
    scale: float
    """About the distance between the first few."""


def with_eigenvalue(problem: Problem, value: float) -> Problem:
    """The linear problem that an eigenproblem is for one value."""
    assert problem.eigenvalues is not None
    return problem.restated(
        [substitute(each, {problem.eigenvalues.leaf: number(value)}) for each in problem.conservative]
    )


def _symbol(problem: Problem, term: Term, wavenumber: Array | float) -> Array | float:
    """The real part of what a term does to a wave."""
    if laplacian := next((each for each in term.operators if isinstance(each, Laplacian)), None):
        return np.asarray(wavenumber**laplacian.order.value)
    order = sum(highest_value(each.order, problem.axes) for each in term.operators)
    if order < 0:  # An integral is slight beside the derivatives, which set the scale.
        return 0.0
    return np.asarray(round(math.cos(math.pi * order / 2), 12) * wavenumber**order)


def steepest_at_walls(problem: Problem) -> float:
    """The largest ratio of a value's factor to a slope's, in any condition."""
    if problem.needs_grid:
        gains = [-gains_of(problem, each) for each in problem.analysis.wall_conditions if each.natural]
        return max((float(np.nan_to_num(each).max()) for each in gains), default=0.0)
    steepest = 0.0
    for condition in problem.conditions:
        factors = {term.operators[0].local_order: each.value for term, each in condition.factors.items()}
        outward = 1 if condition.positions == {problem.axes[0].stop} else -1
        steepest = max(steepest, -outward * factors.get(0, 0) / factors.get(1, math.inf))
    return steepest


def _scan(problem: Problem, index: int) -> tuple[Array, Array]:
    """Points along an axis, and at each the least wavenumber of a mode that could feel the potential there.

    That is 0 but for the points that close in on a wall, where a potential such as -1/x has no least value.
    """
    axis, analysis = problem.axes[index], problem.analysis
    points = analysis.scan(index, axis.scan(_POINTS[len(problem.axes) - 1] + 1)[1:-1])
    points = np.union1d(points, np.append(analysis.wells[:, index], axis.finite_ends))
    wavenumbers = np.zeros(len(points))
    for wall in axis.finite_ends:
        closer = toward(wall, points[1 if wall == axis.start else -2], _LEVELS[len(problem.axes) - 1])
        closer = closer[closer != wall]
        points, wavenumbers = np.append(points, closer), np.append(wavenumbers, _CONFINED / np.abs(closer - wall))
    return points, wavenumbers


def first_shift(problem: Problem) -> Shift:
    """From the coefficients, at the points of a scan."""
    assert problem.eigenvalues is not None
    leaf, analysis = problem.eigenvalues.leaf, problem.analysis
    scans, wavenumbers = zip(*(_scan(problem, axis) for axis in range(len(problem.axes))), strict=True)
    where, confined = grid(problem.names, scans), reduce(np.maximum, np.ix_(*wavenumbers))
    longest = math.pi / max(high - low for low, high in analysis.extents())
    steepest = longest + len(problem.axes) * max(steepest_at_walls(problem), 0)

    def total(factors: dict[Term, Expr], wavenumber: Array | float) -> Array:
        return np.asarray(
            sum(evaluate(each, where) * _symbol(problem, term, wavenumber) for term, each in factors.items())
        )

    shifts = []
    with np.errstate(all="ignore"):
        for row in problem.partials:
            weights = {term: -partial(each, leaf) for term, each in row.items() if each.parameters & leaf.parameters}
            if not weights:
                continue
            own = {term: substitute(each, {leaf: number(0)}) for term, each in row.items()}
            potentials = total(own, confined) / total(weights, longest)
            direction = math.copysign(
                1, np.nanmedian(total(own, _SHORT_WAVE * longest) / total(weights, _SHORT_WAVE * longest))
            )
            sizes = np.abs(total(weights, longest))
            is_felt = ~(sizes < _FAINT_WEIGHT * min(np.nanmax(sizes), 1.0))
            bending = {term: each for term, each in own.items() if not _symbol(problem, term, 0.0)}
            scale, depth = (
                abs(np.nanmedian((total(bending, each) / total(weights, each))[is_felt])) or 1.0
                for each in (longest, steepest)
            )
            # Another unknown may have either sign, so its factor counts as the lower of the two.
            others = [
                {term: each} for term, each in own.items() if term.unknown not in {key.unknown for key in weights}
            ]
            couplings = [direction * total(each, 0.0) / total(weights, longest) for each in others]
            potentials = direction * potentials - sum(each + np.abs(each) for each in couplings)
            least = potentials[np.isfinite(potentials) & is_felt].min(initial=math.inf)
            shifts.append(Shift(direction * (least - depth), direction, scale))
    return min(shifts, key=lambda each: each.direction * each.value)
