"""The errors of observed formulas, which may be far larger than those of the unknowns.

Method: while passes are refined, a formula is compared on an even grid, and on a line also in each element of time.
The saved points are known only later, and may lie where a derivative is least accurate: early, or beside a wall.
There the last two passes are compared too, and if they differ, the problem is solved to a lower tolerance.
Cost: three evaluations of each formula, and up to two further solves if a saved point is in doubt.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from fracreg.api import Array
from fracreg.language.jumps import jumps_with_unknowns
from fracreg.language.tree import terms_of
from fracreg.model.operands import Operand
from fracreg.model.rounding import ObservedRounding
from fracreg.model.solution import Loss, Shortfall
from fracreg_collocation.solution import CollocationSolution

_EVEN_POINTS = (200, 200, 30, 14)
"""Along each axis, by the number of axes."""
_EARLIEST = 1e-9
"""The share of the range from which formulas are judged. Before it, their terms may cancel to nothing but rounding."""
_EARLY_IN_SPACE = 1e-3
"""The same in space, where a derivative lags behind the unknowns as a layer spreads."""
_SPARSER, _MOST_FLIPS, _AFTER_FLIP = 8, 8, np.geomspace(1e-9, 1e-2, 8)
"""Those times are compared at one in so many places. So many flips are followed, at these shares of the range after."""
_FLOATS = 10
"""By so many, a memory operator may misplace a singular point."""
_TIGHTER = (1e-2, 1e-4)
"""The shares of the tolerance to which the problem is solved again. Each gives a derivative over a digit more."""
_LOOSER = 10
"""If no lower tolerance can be met, a solution to this multiple is the next best to compare with."""
_HOPELESS = 0.1
"""A value with a larger error has no digit to improve on: it is infinite there, or all rounding."""
_ROUNDING_SHOWS = 100
"""A difference within this multiple of the rounding is put down to that."""
_NO_VALUE = (
    "It has no finite value. It is not real, or an integrand overflows, as exp(x) does far out and a steep pole does "
    "nearby. Cut that off with where."
)
_ON_A_BALL = " On a ball, an integrand with a jump or a narrow peak of its own has none either. Smooth or widen it."
_CANCELS = "It cancels, or needs more digits than they have, as log(y) does where y is tiny. Rewrite it."
_MAGNIFIES = (
    "It magnifies their errors, as a high derivative does, or a weight or a quotient where they are tiny. Raise "
    "tolerance, or make it an unknown with an equation of its own."
)

SolveAgain = Callable[[float], CollocationSolution | None]
"""Solves the same problem to a tolerance. None if that fails, or would only repeat an earlier solution."""


def _even_grid(solutions: Sequence[CollocationSolution], ranges: Sequence[tuple[float, float]]) -> list[Array]:
    """It stays off the start, the corners and the walls of nonlocal operators, where a derivative may be unbounded."""
    problem, count = solutions[0].problem, _EVEN_POINTS[len(ranges) - 1]
    grid = [np.linspace(low, high, count)[1:] for low, high in ranges]
    if problem.needs_grid:
        grid = [each if axis == problem.time else each[:-1] for axis, each in enumerate(grid)]
    elif (space := problem.space) is not None:
        if not problem.axes[space].bounded:
            grid[space] = np.linspace(*problem.analysis.extent(), count)
        grid[space] = np.setdiff1d(grid[space], _walls(solutions[0]))
    for solution in solutions:
        grid = [solution.readily_known(axis, each) for axis, each in enumerate(grid)]
    return grid


class _Formula:
    """One formula of a solution, with the size that it has on an even grid."""

    def __init__(self, solution: CollocationSolution, text: str, grid: Sequence[Array]) -> None:
        self.solution, self.text, self.grid = solution, text, grid
        self.rounding = ObservedRounding(solution, text, grid)
        self.on_grid, size = solution.tabulate(text, grid), solution.size_of(text)
        sizes = solution.by_time(np.where(np.isfinite(self.on_grid), self.on_grid, 0), size).max(axis=1)
        self.sizes = sizes.reshape(-1, *(1 for _ in grid)) if size else sizes[0]

    def errors(self, other: CollocationSolution, points: Sequence[Array], rounding: bool = True) -> Array:
        """Its relative differences from another solution's, or with `rounding` what that leaves, if it is more.

        Between the grid's points a derivative may be unbounded, so a larger value is its own measure.
        """
        values = self.on_grid if points is self.grid else self.solution.tabulate(self.text, points)
        others, known = values if other is self.solution else other.tabulate(self.text, points), np.isfinite(values)
        with np.errstate(all="ignore"):
            errors = np.where(known & np.isfinite(others), np.abs(values - others), 0)
            errors[known != np.isfinite(others)] = math.inf
            floors = self.rounding.at(points, values) if rounding else np.zeros(values.shape)
            sizes = np.maximum(self.sizes, np.where(known, np.abs(values), 0))
            sizes = np.where(sizes > 0, sizes, np.where((floors > 0) & (floors < math.inf), floors, 1))
        return np.asarray(np.maximum(errors, floors) / sizes)


def formula_error(coarse: CollocationSolution, fine: CollocationSolution, text: str, points: Sequence[Array]) -> Loss:
    """The largest relative one between two passes, given the points at which their unknowns are compared."""
    problem, fine.lost = fine.problem, Loss(0.0, "")
    formula = _Formula(fine, text, _even_grid([coarse, fine], [(each[0], each[-1]) for each in points]))
    if not np.isfinite(formula.on_grid).any():
        return Loss(math.inf, _NO_VALUE + (_ON_A_BALL if problem.needs_grid and problem.domain.space.ball else ""))
    worst = formula.errors(coarse, formula.grid, rounding=False).max()
    if len(points) == 1 and problem.axes[0].bounded and not problem.needs_grid:
        (own,) = points
        own = np.setdiff1d(own[own > own[0] + _EARLIEST * np.ptp(own)], _walls(fine))
        own = own if problem.time is None else _clear_of_rounding(fine, own)
        worst = max(worst, formula.errors(coarse, [own], rounding=False).max()) if len(own) else worst
    if len(points) == 2 and problem.time is not None:
        grid = [each[::_SPARSER] for each in formula.grid]
        grid[problem.time] = _telling_times(coarse, formula, points[problem.time], grid)
        worst = max(worst, formula.errors(coarse, grid, rounding=False).max()) if all(map(len, grid)) else worst
    rounding = float(formula.errors(fine, formula.grid).max())
    if fine.lost.share >= min(max(worst, rounding), 1) and fine.lost.share:
        return fine.lost._replace(share=max(fine.lost.share, float(worst), rounding))
    cause = _CANCELS if _ROUNDING_SHOWS * rounding >= worst else _MAGNIFIES
    return Loss(max(float(worst), rounding), cause)


def _telling_times(coarse: CollocationSolution, formula: _Formula, own: Array, grid: Sequence[Array]) -> Array:
    """For a line that evolves: those in each element, and some after each flip of a switch under a memory operator."""
    solution, time = formula.solution, formula.solution.problem.time or 0
    quantity, (_, start, stop) = solution.quantity(formula.text), solution.problem.axes[time]
    found = [own[own > start + _EARLY_IN_SPACE * (stop - start)]]
    for term in terms_of([quantity.formula]):
        source = quantity.source(solution, term)
        if isinstance(source, Operand) and term.operators[time].order.value < 0 and jumps_with_unknowns(source.meaning):
            flips = np.setdiff1d(source.cells(time, grid)[1], solution.singular_points(time))
            found.append(np.add.outer(flips[:: len(flips) // _MOST_FLIPS + 1], (stop - start) * _AFTER_FLIP).ravel())
    times = np.unique(np.concatenate(found))
    times = _clear_of_rounding(solution, times[times <= own[-1]])
    return solution.readily_known(time, coarse.readily_known(time, times))


def _clear_of_rounding(solution: CollocationSolution, times: Array) -> Array:
    """Those of some times whose distance from the last singular point keeps the digits that a power of it needs."""
    singular = solution.singular_points(solution.problem.time or 0)
    last = singular[(singular.searchsorted(times, "right") - 1).clip(0)]
    return np.asarray(times[(times - last) * solution.tolerance > _FLOATS * np.spacing(np.abs(last))])


def _walls(solution: CollocationSolution) -> Sequence[float]:
    return [] if solution.problem.space is None else list(solution.problem.analysis.walls)


def _worst_saved(solution: CollocationSolution, other: CollocationSolution, saved: Sequence[Array]) -> Shortfall:
    """Among all the observed formulas. Their sizes are taken over the ranges that a mesh in space starts from."""
    problem = solution.problem
    ranges = [(start, stop) for _, start, stop in problem.axes]
    if problem.space is not None:
        for axis, extent in zip(problem.domain.space.indices, problem.analysis.extents(), strict=True):
            ranges[axis] = extent
    grid, found = _even_grid([solution], ranges), []
    for name, text in solution.observed.items():
        errors = _Formula(solution, text, grid).errors(other, saved)
        places = np.unravel_index(errors.argmax(), errors.shape)[-len(saved) :]
        point = tuple(float(each[place]) for each, place in zip(saved, places, strict=True))
        found.append(Shortfall(float(errors.max()), name, point))
    return max(found)


def _against_rival(solution: CollocationSolution, saved: Sequence[Array]) -> Shortfall | None:
    """None without a rival, or if a point lies in a strip, where both passes would read the same finer solution."""
    rival = solution.rival
    if rival is None:
        return None
    for axis, points in enumerate(saved):
        if len(rival.readily_known(axis, solution.readily_known(axis, points))) < len(points):
            return None
    return _worst_saved(solution, rival, saved)


def resolve_saved(
    solution: CollocationSolution, saved: Sequence[Array], tolerance: float, solve_again: SolveAgain
) -> Shortfall | None:
    """Improve a solution until its observed formulas hold at some points. Returns the worst of those if they do not.

    At the start of time a formula is its limit, which is not judged.
    """
    problem = solution.problem
    saved = [each[each > problem.axes[axis].start] if axis == problem.time else each for axis, each in enumerate(saved)]
    if not all(map(len, saved)):
        return None
    worst = _against_rival(solution, saved)
    for share in _TIGHTER:
        if worst and not tolerance < worst.error < _HOPELESS:
            break
        finer = solve_again(share * tolerance)
        if finer is None or (finer.relative_estimate or 0) > tolerance:
            break
        worst = _worst_saved(solution, finer, saved)
        if worst.error > tolerance:
            solution.take_over(finer)
            worst = _against_rival(solution, saved) or worst
    if worst is None and (coarser := solve_again(_LOOSER * tolerance)):
        worst = _worst_saved(solution, coarser, saved)
    if worst is None:  # Nothing could be compared.
        return Shortfall(math.inf, next(iter(solution.observed)), tuple(float(each[0]) for each in saved))
    return worst if worst.error > tolerance else None
