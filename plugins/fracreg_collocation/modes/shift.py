"""Where to start looking for the lowest eigenvalue.

Method: each operator is replaced by what it does to the longest wave, or to the steepest that a wall holds. The least
potential, less that wave's eigenvalue, then lies below the spectrum.
"""

import math
from typing import NamedTuple

import numpy as np

from fracreg.api import Array, Expr, Laplacian, Problem, Term, evaluate
from fracreg.language.calculus import partial
from fracreg.language.domain import grid
from fracreg.language.survey import highest_value
from fracreg.language.tree import number, substitute
from fracreg.model.on_grids import gains_of

_POINTS = (2001, 65, 17)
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


def _symbol(problem: Problem, term: Term, wavenumber: float) -> float:
    """The real part of what a term does to a wave."""
    if laplacian := next((each for each in term.operators if isinstance(each, Laplacian)), None):
        return float(wavenumber**laplacian.order.value)
    order = sum(highest_value(each.order, problem.axes) for each in term.operators)
    return float(round(math.cos(math.pi * order / 2), 12) * wavenumber**order)


def _steepest_at_walls(problem: Problem) -> float:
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


def first_shift(problem: Problem) -> Shift:
    """From the coefficients, at the points of a scan."""
    assert problem.eigenvalues is not None
    leaf, analysis = problem.eigenvalues.leaf, problem.analysis
    scans = [axis.scan(_POINTS[len(problem.axes) - 1] + 1)[1:-1] for axis in problem.axes]
    scans = [np.union1d(*pair) for pair in zip(scans, analysis.wells.T, strict=True)]
    where = grid(problem.names, [np.union1d(*pair) for pair in zip(scans, analysis.landmarks, strict=True)])
    longest = math.pi / max(high - low for low, high in analysis.extents())
    steepest = longest + len(problem.axes) * max(_steepest_at_walls(problem), 0)

    def total(factors: dict[Term, Expr], wavenumber: float) -> Array:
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
            potentials = total(own, 0.0) / total(weights, longest)
            direction = math.copysign(
                1, np.nanmedian(total(own, _SHORT_WAVE * longest) / total(weights, _SHORT_WAVE * longest))
            )
            sizes = np.abs(total(weights, longest))
            is_felt = ~(sizes < _FAINT_WEIGHT * min(np.nanmax(sizes), 1.0))
            scale, depth = (
                abs(np.nanmedian(((total(own, each) - total(own, 0.0)) / total(weights, each))[is_felt])) or 1.0
                for each in (longest, steepest)
            )
            # Another unknown may have either sign, so its factor counts as the lower of the two.
            others = [
                {term: each} for term, each in own.items() if term.unknown not in {key.unknown for key in weights}
            ]
            couplings = [direction * total(each, 0.0) / total(weights, longest) for each in others]
            potentials = direction * potentials - sum(each + np.abs(each) for each in couplings)
            least = potentials[np.isfinite(potentials)].min(initial=math.inf)
            shifts.append(Shift(direction * (least - depth), direction, scale))
    return min(shifts, key=lambda each: each.direction * each.value)
