"""The difference between the solutions of two passes, which estimates the error of the coarser one."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fracreg.api import Array, RunError
from fracreg.numerics.mesh import Mesh
from fracreg_collocation.solution import CollocationSolution

_PLACES = np.array([-0.97, -0.6, -0.1, 0.45, 0.9, 1.0])
"""In each element. They are no method's nodes, and crowd toward the edges, where polynomials stray most."""
_DECADES = 10.0 ** -np.array([1, 1.5, 2, 3, 4, 6, 9, 13, 20, 40, 80])
"""Shares of a first element, which holds a singular start."""
_ROUNDING = 1e-15


class Difference(NamedTuple):
    """The largest, over all the unknowns."""

    absolute: float
    relative: float
    """To each unknown's largest magnitude."""
    trusted_until: float | None
    """The last time before the relative one passes the tolerance."""


def _points(
    coarse: CollocationSolution, fine: CollocationSolution, axis: int, excluded: Sequence[tuple[float, float]]
) -> Array:
    problem, edges = coarse.problem, coarse.edges[axis]
    points = Mesh(edges, 1).place(_PLACES)
    if axis == problem.time:
        firsts = coarse.singular_elements()
        points = np.union1d(points, edges[firsts, None] + np.diff(edges)[firsts, None] * _DECADES)
        points = points[points > edges[0]]
        for low, high in excluded:
            points = points[(points < low) | (points > high)]
    else:
        points = np.union1d(points, Mesh(fine.edges[axis], 1).place(_PLACES[::2])) + coarse.origin
    points = points[
        (points >= problem.axes[axis].start) & (points <= min(problem.axes[axis].stop, edges[-1] + coarse.origin))
    ]
    return fine.readily_known(axis, coarse.readily_known(axis, points))


def _shares(solution: CollocationSolution, unknown: str, times: Array) -> Array:
    """The share of its size by which an unbounded unknown counts at each time. Above that, its error is relative."""
    assert solution.problem.time is not None
    edges, exponents = solution.edges[solution.problem.time], solution.forms[unknown][:, 0]
    stops = np.append(solution.problem.analysis.breakpoints[solution.problem.time], edges[-1])
    shares = np.ones(len(times))
    for element in np.flatnonzero(exponents < 0).tolist():
        start = edges[element]
        stop = stops[np.searchsorted(stops, start, "right")]
        after = (times > start) & (times < stop)
        shares[after] *= ((times[after] - start) / (stop - start)) ** -exponents[element]
    return shares


def difference(
    coarse: CollocationSolution,
    fine: CollocationSolution,
    tolerance: float,
    excluded: Sequence[tuple[float, float]] = (),
) -> Difference:
    """Outside both solutions' strips, and outside any `excluded` stretches of time."""
    problem, time = fine.problem, fine.problem.time
    points = [_points(coarse, fine, axis, excluded) for axis in range(len(problem.axes))]
    absolute, by_time = 0.0, np.zeros(1)
    for name in problem.outputs:
        values = fine.unresolved(name, points)
        magnitudes, errors = np.abs(values), np.abs(values - coarse.unresolved(name, points))
        if time is not None:
            others = tuple(axis for axis in range(len(points)) if axis != time)
            magnitudes, errors = magnitudes.max(axis=others), errors.max(axis=others)
        shares = 1.0 if time is None else _shares(fine, name, points[time])
        size = max(float((shares * magnitudes).max()), fine.initial_size(name))
        errors = errors * np.where(magnitudes > size, size / magnitudes, 1)
        if not math.isfinite(errors.max()):
            raise RunError(f"{name} is not finite. Check the equations for a division by zero.", "diverged")
        errors = errors + _ROUNDING * size
        absolute, by_time = max(absolute, float(errors.max())), np.maximum(by_time, errors / (size or 1))
    if time is None:
        return Difference(absolute, float(by_time.max()), None)
    beyond = np.flatnonzero(by_time > tolerance)
    times = np.append(problem.axes[time].start, points[time])
    return Difference(absolute, float(by_time.max()), float(times[beyond[0]] if len(beyond) else fine.edges[time][-1]))
