"""The difference between the solutions of two passes, which estimates the error of the coarser one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fracreg.api import Array, Problem, RunError
from fracreg.errors import quote
from fracreg.language.tree import walk
from fracreg.language.vocabulary import switch_of
from fracreg.model.rounding import may_cancel, spoilt_share
from fracreg.numerics.mesh import Mesh
from fracreg_collocation.observed import formula_error
from fracreg_collocation.solution import CollocationSolution
from fracreg_collocation.start_values import unsure_starts

_PLACES = np.array([-0.97, -0.6, -0.1, 0.45, 0.9, 1.0])
"""In each element. They are no method's nodes, and crowd toward the edges, where polynomials stray most."""
_DECADES = 10.0 ** -np.array([1, 1.5, 2, 3, 4, 6, 9, 13, 20, 40, 80])
"""Shares of a first element, which holds a singular start."""
_LEFT_OUT = 0.01
"""Of the range: the most that lies so near to flips that what may jump there is not compared."""
_AT_FLIP = 1e-9
"""Of the range. Nearer to a flip, a root of the time since would need more digits than floats have."""
_FLIP_ROUNDING = 4e-15
"""Of its time, by which every pass may misplace a flip alike."""
_ROUNDING = 1e-15
_INSTANT, _LATER, _STILL_FALLING = 1e-12, 1e3, 0.9
"""A peak this share of the range after a singular point is a spike if, so many times later, less than this is left."""
_SPIKE = 1e-2
"""The share of the range that it is taken to cover."""


class Difference(NamedTuple):
    """The largest, over all the unknowns."""

    absolute: float
    relative: float
    """To each unknown's largest magnitude."""
    trusted_until: float | None
    """The last time before the relative one passes the tolerance."""
    culprit: str = ""
    """Names the observed formula in which it lies, and says why, if the unknowns themselves agree."""
    unsure_starts: frozenset[str] = frozenset()


def _points(
    coarse: CollocationSolution, fine: CollocationSolution, axis: int, excluded: Sequence[tuple[float, float]]
) -> Array:
    problem, edges = coarse.problem, coarse.edges[axis]
    if problem.needs_grid and axis != problem.time:  # These serve only for formulas.
        return np.array(problem.analysis.extents()[problem.domain.space.indices.index(axis)])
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


def _points_apart(
    coarse: CollocationSolution, fine: CollocationSolution, flips: Sequence[float], share: float
) -> list[Array]:
    """For each axis. In time they keep a share of the range away from some flips."""
    axes, time = fine.problem.axes, fine.problem.time
    margin = 0.0 if time is None else share * (axes[time].stop - axes[time].start)
    excluded = [(flip - margin, flip + margin) for flip in flips]
    return [_points(coarse, fine, axis, excluded) for axis in range(len(axes))]


def _is_continuous(problem: Problem, unknown: str) -> bool:
    """Whether it has a derivative in time, and no wall that switches."""
    walls = [each.residual for each in problem.conditions if unknown in {term.unknown for term in each.factors}]
    is_switched = any(switch.has_terms for node in walk(*walls) if (switch := switch_of(node)))
    return problem.analysis.level(unknown, problem.time or 0) > 0 and not is_switched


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


def _without_spikes(solution: CollocationSolution, times: Array, magnitudes: Array, shares: Array) -> Array:
    """Those shares, with 0 where an unknown is unbounded though its element is not shaped so. That is no size."""
    starts, span = solution.singular_points(0), times[-1] - solution.edges[0][0]
    while True:
        peak = int((shares * magnitudes).argmax())
        start = starts[max(starts.searchsorted(times[peak]) - 1, 0)]
        elapsed = times[peak] - start
        later = min(times.searchsorted(start + _LATER * elapsed), len(times) - 1)
        if not (0 < elapsed < _INSTANT * span and magnitudes[later] < _STILL_FALLING * shares[peak] * magnitudes[peak]):
            return shares
        shares = np.where((times > start) & (times < start + _SPIKE * span), 0, shares)


def unbounded_starts(problem: Problem) -> set[str]:
    """The unknowns whose initial values are infinite somewhere in space."""
    return set() if problem.space is None or problem.time is None else problem.analysis.unbounded_starts


def _of_unknown(
    coarse: CollocationSolution, fine: CollocationSolution, name: str, points: Sequence[Array]
) -> tuple[float, Array]:
    """The largest absolute difference, and the relative one at each time."""
    time, (magnitudes, errors) = fine.problem.time, fine.compared_with(coarse, name, points)
    if not np.isfinite(errors).all():
        raise RunError(f"{name} is not finite. Check the equations for a division by zero.", "diverged")
    shares = np.ones(1) if time is None else _shares(fine, name, points[time])
    if time is not None and fine.problem.space is None:
        shares = _without_spikes(fine, points[time], magnitudes.max(axis=0), shares)
    initial = 0.0 if name in unbounded_starts(fine.problem) else fine.initial_size(name)
    sizes = np.maximum((shares * magnitudes).max(axis=1, keepdims=True), initial)
    errors = errors * np.divide(sizes, magnitudes, np.ones(errors.shape), where=magnitudes > sizes) + _ROUNDING * sizes
    return float(errors.max()), (errors / np.where(sizes > 0, sizes, 1)).max(axis=0)


def _by_rounded_flips(solution: CollocationSolution, points: Sequence[Array], clear: Array) -> Array:
    """At the times that are not `clear` of flips: the relative change in the unknowns over a few floats of time."""
    problem, time = solution.problem, solution.problem.time or 0
    times = np.setdiff1d(points[time], clear)
    now, before = ([*points[:time], each, *points[time + 1 :]] for each in (times, times * (1 - _FLIP_ROUNDING)))
    shares = np.zeros(len(times))
    for name in (each for each in problem.outputs if len(times) and _is_continuous(problem, each)):
        size = solution.size_of(name)
        changes = solution.by_time(solution.unresolved(name, now) - solution.unresolved(name, before), size)
        largest = solution.by_time(solution.unresolved(name, points), size).max(axis=1, keepdims=True)
        shares = np.fmax(shares, (changes / np.where(largest > 0, largest, 1)).max(axis=0))
    return shares


def rounding_error(solution: CollocationSolution, tolerance: float) -> float:
    """The share of an equation that rounding spoils, which no difference of passes shows."""
    if not (formulas := may_cancel(solution.problem)):
        return 0.0
    points = [solution.readily_known(axis, solution.quadrature(axis).nodes) for axis in range(len(solution.edges))]
    return max(spoilt_share(solution, each, points, tolerance) for each in formulas) if all(map(len, points)) else 0.0


def difference(
    coarse: CollocationSolution,
    fine: CollocationSolution,
    tolerance: float,
    flips: Sequence[float] = (),
    observed: Sequence[str] = (),
) -> Difference:
    """In the unknowns and any `observed` formulas, outside both solutions' strips.

    The times of any `flips` are known only to the tolerance, so whatever may jump is not compared near them.
    """
    problem, time = fine.problem, fine.problem.time
    share = min(tolerance, _LEFT_OUT / max(len(flips), 1))
    points, clear = (_points_apart(coarse, fine, flips, each) for each in (min(share, _AT_FLIP), share))
    absolute, by_time = 0.0, np.zeros(1 if time is None else len(points[time]))
    for name in problem.outputs:
        may_jump = time is not None and len(flips) > 0 and not _is_continuous(problem, name)
        errors, relative = _of_unknown(coarse, fine, name, clear if may_jump else points)
        judged = np.isin(points[time or 0], clear[time or 0]) if may_jump else slice(None)
        absolute, by_time[judged] = max(absolute, errors), np.maximum(by_time[judged], relative)
    if time is not None and len(flips):
        by_time[~np.isin(points[time], clear[time])] += _by_rounded_flips(fine, points, clear[time])
    of_formulas = {text: formula_error(coarse, fine, text, clear) for text in observed}
    culprit = ""
    if observed:
        text = max(observed, key=of_formulas.__getitem__)
        share, cause = of_formulas[text]
        culprit = f"the observed {quote(text)} is not. {cause}" if by_time.max() <= tolerance else ""
        by_time = np.maximum(by_time, share)
    if time is None:
        return Difference(absolute, float(by_time.max()), None, culprit)
    beyond = np.flatnonzero(by_time > tolerance)
    times = np.append(problem.axes[time].start, points[time])
    trusted_until = float(times[beyond[0]] if len(beyond) else min(fine.edges[time][-1], problem.axes[time].stop))
    return Difference(
        absolute,
        float(by_time.max()),
        trusted_until,
        culprit,
        frozenset(unsure_starts(coarse, fine, clear, tolerance)),
    )
