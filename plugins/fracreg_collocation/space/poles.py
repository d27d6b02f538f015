"""Sources and rates with an integrable pole on a line.

Nodes miss part of what lies in the element beside a pole. That changes the slope of the whole solution, and yet leaves
it smooth, so its roughness cannot guide the mesh there.
"""

from collections.abc import Iterator

import numpy as np

from fracreg.api import Array, Expr, Problem, evaluate
from fracreg.language.calculus import partials
from fracreg.language.tree import ZERO, without_terms
from fracreg.language.vanishing import with_trial_values
from fracreg_collocation.cusps import Cusp, shortest_at
from fracreg_collocation.space.roles import outside_fluxes

_NEAREST = 1e-14
"""Of a point's size, or at 0 of the width: the distance at which a pole is measured."""
_LEAST_POWER, _MOST_POWER = 0.1, 0.9999
"""Of a pole whose integral is finite."""
_TYPICAL_POINTS = 64
_TIMES = 65


def sources_and_rates(problem: Problem, axis: int) -> Iterator[Expr]:
    """What each equation holds besides its fluxes and its highest derivatives along an axis."""
    for equation in (outside_fluxes(each) for each in problem.conservative):
        yield without_terms(equation)
        for term, rate in partials(equation).items():
            if term.operators[axis].order.value < problem.analysis.level(term.unknown, axis):
                yield with_trial_values(rate)


def open_ends(problem: Problem, axis: int) -> list[float]:
    """Those with a condition on a derivative. A wall that holds the value takes up whatever is fed beside it."""
    operators = [term.operators[axis] for each in problem.conditions if each.axis == axis for term in each.factors]
    return [each.at for each in operators if each.at in problem.axes[axis].finite_ends and each.order is not ZERO]


def _kernel_power(problem: Problem) -> float:
    """Under an order of 1.8 in space, a wall's slope weighs a source by the distance to the power -0.2."""
    orders = [each.order.value for each in problem.analysis.operators(problem.domain.line)]
    return -max((each for each in orders if each > 0), default=0.0) % 1


def _strongest_moment(problem: Problem, formula: Expr, points: Array) -> dict[str, float]:
    """The time, if there is one, at which a formula is largest among some points of the line."""
    if problem.time is None:
        return {}
    times = problem.analysis.scan(problem.time, problem.axes[problem.time].scan(_TIMES))
    name = problem.names[problem.time]
    sizes = np.abs(evaluate(formula, {name: times[:, None], problem.names[problem.domain.line]: points}))
    return {name: float(times[np.nan_to_num(sizes, posinf=0).max(axis=1).argmax()])}


def poles(problem: Problem) -> Iterator[Cusp]:
    """Each side of each pole. Its error is the share of the source or the rate that lies within its length."""
    line = problem.domain.line
    name, start, stop = problem.axes[line]
    points = np.union1d(problem.analysis.breakpoints[line], open_ends(problem, line))
    if not len(points):
        return
    low, high = problem.analysis.extent()
    sides, points = np.repeat([-1, 1], len(points)), np.tile(points, 2)
    is_inside = np.where(sides < 0, points > start, points < stop)
    sides, points = sides[is_inside], points[is_inside]
    lengths = _NEAREST * np.where(points == 0, high - low, np.abs(points))
    beside = points + sides * lengths * np.array([[1], [2]])
    for formula in sources_and_rates(problem, line):
        if name not in formula.names or formula.has_terms or formula.is_opaque:
            continue
        moment = _strongest_moment(problem, formula, beside[0])
        typical = np.median(np.abs(evaluate(formula, moment | {name: np.linspace(low, high, _TYPICAL_POINTS)})))
        near, far = np.abs(evaluate(formula, moment | {name: beside}))
        distances = np.abs(beside - points)
        with np.errstate(all="ignore"):
            powers = np.log(near / far) / np.log(distances[1] / distances[0])
            shares = near * distances[0] / (1 - powers) / (typical * (high - low))
        for at in np.flatnonzero((powers > _LEAST_POWER) & (powers < _MOST_POWER) & np.isfinite(shares)).tolist():
            point, length = float(points[at]), distances[0, at]
            gain = _kernel_power(problem) if point in (start, stop) else 0.0
            power, share = 1 - min(powers[at] + gain, _MOST_POWER), shares[at] * (length / (high - low)) ** -gain
            yield Cusp(line, point, int(sides[at]), power, length, share, shortest_at(point))
