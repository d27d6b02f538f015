"""How fast a solution may oscillate along each axis, read from the problem before it is solved.

Method: forced frequencies are the peaks in the spectrum of each formula that swings about its mean. Free ones are where
the equations, linearised about the start and frozen at a few places, nearly annul exp(iωt).
Cost: some milliseconds for each formula. A frequency that it misses makes a run inaccurate, and no more.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from fracreg.arrays import Array
from fracreg.components.bases import Interval
from fracreg.language.operators import Fractional, Laplacian, Operator
from fracreg.language.program import evaluate
from fracreg.language.tree import ZERO, Expr, substitute
from fracreg.learning.charts import Chart
from fracreg.model.checks import taylor_start
from fracreg.model.problem import Problem

_SAMPLES, _PADDING = 4096, 8
"""Along an axis, which shows up to 2,000 periods. Padding finds a peak to a sixteenth of a period over the range."""
_LEAST_CROSSINGS = 3
_LEAST_PEAK = 0.25
"""Of the highest. It is above the ripples of the window, and low enough for the fast end of a chirp."""
_LEAST_PHASE = 8.0
"""A plain network follows so many radians over its range without help."""
_PLACES = np.array([0.02, 0.21, 0.43, 0.62, 0.81, 0.99])
"""The shares of each range at which the equations are frozen. They avoid its ends and its points of symmetry."""
_TRIED_PHASES = np.geomspace(_LEAST_PHASE / 2, math.pi * _SAMPLES / 2, 900)
_RESONANT = 0.4
"""The terms must cancel to this share of their sizes. A mode that only decays or grows leaves a half or more."""
_HARMONICS = 5
"""Of a nonlinear problem. Duffing's oscillator has about 1e-4 of its amplitude beyond the fifth."""
_MOST_UNKNOWNS = 12
"""Free frequencies take the cube of their number, and larger systems are not trained."""


def _places(problem: Problem, charts: Sequence[Chart], intervals: Sequence[Interval]) -> dict[str, Array]:
    where = {}
    for index, (chart, interval) in enumerate(zip(charts, intervals, strict=True)):
        shares = np.roll(_PLACES, index)
        if interval.infinite:
            where[chart.name] = chart.preimage(interval.start + shares * (interval.stop - interval.start))
        else:
            where[chart.name] = chart.start + shares * (chart.stop - chart.start)
    return where


def _peaks(values: Array, length: float) -> list[float]:
    """The angular frequencies in even samples over some length."""
    if not np.isfinite(values).all():
        return []
    swing = values - values.mean()
    if np.count_nonzero(np.diff(np.signbit(swing))) < _LEAST_CROSSINGS or np.ptp(values) <= 1e-12 * abs(values.mean()):
        return []
    window = np.sin(np.pi * (np.arange(len(swing)) + 0.5) / len(swing))
    spectrum = np.abs(np.fft.rfft(swing * window, _PADDING * len(swing)))
    strong = spectrum >= _LEAST_PEAK * spectrum.max()
    is_peak = strong[1:-1] & (spectrum[1:-1] > spectrum[:-2]) & (spectrum[1:-1] >= spectrum[2:])
    bins = np.flatnonzero(is_peak) + 1
    # A chirp has no peak at its fastest, but a spectrum that reaches beyond the window's own width.
    reach = np.flatnonzero(strong)[-1] - 2 * _PADDING
    if len(bins) and reach > bins[-1]:
        bins = np.append(bins, reach + 2 * _PADDING)
    return list(2 * math.pi / (_PADDING * length) * bins)


def _forced(problem: Problem, chart: Chart, where: Mapping[str, Array]) -> list[float]:
    length = chart.stop - chart.start
    lines = {name: each[1::2, None] for name, each in where.items()}
    lines[chart.name] = chart.start + length * (np.arange(_SAMPLES) + 0.5) / _SAMPLES
    formulas = [node for node in problem.analysis.nodes if chart.name in node.names and not node.has_terms]
    formulas = [node for node in formulas if not node.size and node.names <= lines.keys()]
    return [each for node in formulas for line in np.atleast_2d(evaluate(node, lines)) for each in _peaks(line, length)]


def _symbol(operator: Operator, frequencies: Array, where: Mapping[str, Array]) -> Array:
    """What an operator multiplies exp(iωt) by, for each place and frequency. Other kernels count as 0."""
    order = evaluate(operator.order, where)[:, None]
    if operator.at is not None:
        return np.zeros_like(order)
    if isinstance(operator, Laplacian):
        # One across several axes stands on each, so each takes its part of the order.
        return np.asarray(np.abs(frequencies) ** (order / max(len(operator.across), 1)))
    if isinstance(operator, Fractional) or operator.local_order is not None:
        return np.asarray((1j * frequencies) ** order)
    return np.zeros_like(order)


def _cancellation(
    problem: Problem, state: Mapping[Expr, Expr], frequencies: Sequence[Array], where: Mapping[str, Array]
) -> Array:
    """How near the linearised equations are to singular, by place and frequency, whatever the unknowns' units."""
    count = len(problem.unknowns)
    shape = len(_PLACES), len(_TRIED_PHASES), count, count
    matrix, sizes = np.zeros(shape, dtype=complex), np.zeros(shape)
    for row, slopes in enumerate(problem.partials):
        for term, slope in slopes.items():
            part = evaluate(substitute(slope, state), where)[:, None]
            for operator, own in zip(term.operators, frequencies, strict=True):
                part = part * _symbol(operator, own, where)
            part, column = np.nan_to_num(part, nan=0, posinf=0, neginf=0), problem.unknowns.index(term.unknown)
            matrix[..., row, column] += part
            sizes[..., row, column] += np.abs(part)
    is_regular = np.abs(np.linalg.det(matrix)) > 0
    growth = np.abs(np.linalg.inv(matrix[is_regular])) @ sizes[is_regular]
    shares = np.ones(shape[:2])
    shares[is_regular] = 1 / np.abs(np.linalg.eigvals(np.nan_to_num(growth))).max(axis=-1, initial=1)
    return shares


def _free(
    problem: Problem, index: int, chart: Chart, across: Sequence[float], where: Mapping[str, Array]
) -> list[float]:
    """Along one axis, for a wave with the frequencies `across` along the others."""
    if len(problem.unknowns) > _MOST_UNKNOWNS:
        return []
    tried = _TRIED_PHASES / (chart.stop - chart.start)
    frequencies = [tried if axis == index else np.full(1, each) for axis, each in enumerate(across)]
    states = [{term.expr: ZERO for term in problem.terms}]
    if problem.time is not None and not problem.analysis.is_linear:
        start = problem.axes[problem.time].start
        taylor = taylor_start(problem, problem.time)
        states.append({term: problem.scope.fix(value, problem.time, start) for term, value in taylor.items()})
    found = []
    for state in states:
        shares = _cancellation(problem, state, frequencies, where)
        inner = shares[:, 1:-1]
        is_dip = (inner < _RESONANT) & (inner < shares[:, :-2]) & (inner < shares[:, 2:])
        found += list(tried[1:-1][is_dip.any(axis=0)])
    return found


def _distinct(frequencies: Sequence[float], length: float) -> tuple[float, ...]:
    """From the highest down, without those that are slow or within half a period of one before."""
    kept: list[float] = []
    for each in sorted(frequencies, reverse=True):
        if each * length >= _LEAST_PHASE and (not kept or (kept[-1] - each) * length > math.pi):
            kept.append(float(each))
    return tuple(kept)


def with_frequencies(problem: Problem, charts: Sequence[Chart], intervals: Sequence[Interval]) -> list[Interval]:
    """The intervals with their `frequencies`. An infinite axis has none."""
    where, found = _places(problem, charts, intervals), list(intervals)
    finite = [index for index, each in enumerate(intervals) if not each.infinite]
    with np.errstate(all="ignore"):
        forced = {index: _forced(problem, charts[index], where) for index in finite}
        across = [max(forced.get(index, []), default=0.0) for index in range(len(charts))]
        for index in finite:
            chart = charts[index]
            free = _free(problem, index, chart, across, where)
            if any(across[:index] + across[index + 1 :]):
                for sign in (0, -1):  # A wave may also be uniform across, or travel the other way.
                    free += _free(problem, index, chart, [sign * each for each in across], where)
            own = _distinct([*forced[index], *free], chart.stop - chart.start)
            highest = max(own, default=0.0) * (1 if problem.analysis.is_linear else _HARMONICS)
            found[index] = intervals[index]._replace(frequencies=own, highest_frequency=highest)
    return found
