"""Relative errors from rounding that every pass makes alike, so that no comparison of passes shows them."""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np

from fracreg.api import Array, Derivative, Expr, Problem, evaluate
from fracreg.language import pulses
from fracreg.language.named import KernelMemory
from fracreg.language.tree import ZERO, without_terms
from fracreg.numerics.orders import ROUNDING
from fracreg_collocation.marching.step import State, edges_of

_ROUNDINGS, _SPECIAL_ROUNDINGS = 4, 256
"""In a plain formula, and in a special function or a kernel's sum."""
_NEAREST = 1e-14
"""Of a point's size: about the distance of the nearest node that a mesh can have."""
_NEAREST_TO_0 = 1e-270
_LEAST_POWER, _MOST_POWER = 0.1, 0.9999
"""Of a pole whose integral is finite."""
_NECK_DISTANCES = np.array([0.5, 0.8])
"""As powers of the nearest. A dip that stops short of 0 looks like a neck only from afar."""
_TYPICAL_POINTS = 64
_TIMES = 65
_SNAPPED_FLOATS = 8
"""By so many, a delayed time may be moved onto a breakpoint."""


def of_layers(problem: Problem, tolerance: float) -> float:
    """A mesh in space takes its edges as floats have them, in every pass alike."""
    analysis, space = problem.analysis, [axis for axis in range(len(problem.axes)) if axis != problem.time]
    shares = [
        pulses.rounded_share(analysis.brief_pulses(axis, tolerance), analysis.breakpoints[axis]) for axis in space
    ]
    return max(shares, default=0.0)


def _strongest_moment(problem: Problem, formula: Expr, points: Array) -> dict[str, float]:
    """The time, if there is one, at which a formula is largest among some points of the line."""
    if problem.time is None:
        return {}
    name, times = (
        problem.names[problem.time],
        problem.analysis.scan(problem.time, problem.axes[problem.time].scan(_TIMES)),
    )
    sizes = np.abs(evaluate(formula, {name: times[:, None], problem.names[problem.domain.line]: points}))
    return {name: float(times[np.nan_to_num(sizes, posinf=0).max(axis=1).argmax()])}


def of_poles(problem: Problem) -> tuple[float, float]:
    """The largest share of a source or a rate that lies in the shortest elements beside a pole on a line, and where."""
    line, found = problem.domain.line, [(0.0, 0.0)]
    name, points = problem.names[line], problem.analysis.breakpoints[line]
    if not len(points := points[points != 0]):
        return found[0]
    rates = [row.get(problem.term(each), ZERO) for row in problem.partials for each in problem.outputs]
    low, high = problem.analysis.extent()
    lengths = _NEAREST * np.abs(points)
    for formula in (*map(without_terms, problem.residuals), *rates):
        if name not in formula.names or formula.has_terms or formula.is_opaque:
            continue
        moment = _strongest_moment(problem, formula, np.append(points - lengths, points + lengths))
        typical = np.median(np.abs(evaluate(formula, moment | {name: np.linspace(low, high, _TYPICAL_POINTS)})))
        for side in (-1, 1):
            near, far = np.abs(evaluate(formula, moment | {name: points + side * lengths * np.array([[1], [2]])}))
            with np.errstate(all="ignore"):
                powers = np.log2(near / far)
                shares = near * lengths / (1 - powers) / (typical * (high - low))
            is_pole = (powers > _LEAST_POWER) & (powers < 1) & np.isfinite(shares)
            found += zip(shares[is_pole].tolist(), points[is_pole].tolist(), strict=True)
    return max(found)


def _singular_slopes(problem: Problem) -> Iterator[Expr]:
    """For each a y'' + b y', the ratio b/a. Where that is p/d at a distance d from a point, y' is d^-p."""
    line = problem.domain.line
    for row in problem.partials:
        for term in (each for each in row if each.operators[line].local_order == 2):
            ratio = row.get(term.along(line, Derivative(1)), ZERO) / row[term]
            if problem.names[line] in ratio.names and not (ratio.has_terms or ratio.is_opaque):
                yield ratio


def of_necks(problem: Problem) -> tuple[float, float]:
    """The largest share of a line's resistance that lies in the shortest elements where its conductance is 0."""
    line, found = problem.domain.line, [(0.0, 0.0)]
    (name, start, stop), width = problem.axes[line], np.ptp(problem.analysis.extent())
    operators = [term.operators[line] for each in problem.conditions if each.axis == line for term in each.factors]
    held_ends = [each.at for each in operators if each.at is not None and each.order is ZERO]
    points = np.union1d(problem.analysis.breakpoints[line], held_ends)
    nearest = np.where(points == 0, _NEAREST_TO_0, _NEAREST * np.abs(points) / width)
    for ratio, side in product(_singular_slopes(problem), (-1, 1)):
        beside = points + side * width * nearest ** _NECK_DISTANCES[:, None]
        where = {axis.name: axis.start for axis in problem.axes} | {name: beside}
        powers = (evaluate(ratio, where) * (beside - points)).min(axis=0)
        is_neck = (powers > _LEAST_POWER) & (powers < _MOST_POWER) & (beside[0] > start) & (beside[0] < stop)
        found += zip((nearest[is_neck] ** (1 - powers[is_neck])).tolist(), points[is_neck].tolist(), strict=True)
    return max(found)


def of_terms(problem: Problem, time: int) -> float:
    """About the relative error that every pass makes alike in the terms of the equations."""
    has_kernel = any(isinstance(each, KernelMemory) for each in problem.analysis.operators(time))
    is_special = has_kernel or any(node.function and node.content.costly for node in problem.analysis.nodes)
    return math.ulp(1) * (_SPECIAL_ROUNDINGS if is_special else _ROUNDINGS)


def of_orders(problem: Problem, time: int) -> float:
    """For an order of 1 + ε, the part of y'' that fixes y' is ε times the rest, and so loses as many digits."""
    orders = [term.operators[time].order.value for term in problem.terms]
    return max((math.ulp(1) / (order % 1) for order in orders if order > 1 and order % 1 > ROUNDING), default=0.0)


def of_lags(problem: Problem, state: State) -> float:
    """A delayed time may be off by some floats of the start. That is taken as a share of the longest element."""
    if not problem.analysis.has_delays:
        return 0.0
    edges = edges_of(state)[0]
    return _SNAPPED_FLOATS * math.ulp(edges[0]) / float(np.diff(edges).max())
