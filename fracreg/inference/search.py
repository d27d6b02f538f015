"""Looks for other minima than the one that a fit has reached.

Method: each parameter in turn is swept across its bounds, or decade by decade if it has none, with the others held. A
sweep has a point for each change of the model by its own size. Two parameters may also trade values, as two rates can.
The lowest dips are then descended from, and that is repeated from any better minimum.
Cost: a handful of solves for each parameter if the fit looks sound, and otherwise some forty, and a few descents.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fracreg.arrays import Array
from fracreg.inference.parameters import Parameter

_ROUNDS = 4
_WIDE = 100
"""Bounds that span more than this many times a value, and are not those of a scale, are as good as none."""
_MOST_TRADING = 6
"""Parameters, among which every pair trades values."""
_MOST_DECADES, _PATIENCE = 24, 2
"""A sweep by decades ends after so many that gain nothing. A thorough one goes on where the cost stays level."""
_PLATEAU = 3
"""So many points of a sweep at the same cost, out to its end, make one."""
BETTER = 0.99
"""The share of the cost below which another minimum counts as better, and not as the same one again."""

_SAME_COST = 1e-6
"""Of that of a constant model. Rough minima are known no better."""
_CLOSE = 20
"""Times the cost of one measurement: a rough minimum within this of the best is worth polishing."""

Cost = Callable[[Array], float]
"""Infinite where there is no solution."""


class Effort(NamedTuple):
    """How hard to search."""

    density: float
    """Points of a sweep, for each change of the model by its own size."""
    least_points: int
    most_points: int
    descents: int
    restarts: int
    highest_dip: float
    """The cost above which a dip is ignored, as a share of that of a constant model."""
    work: float
    """The multiple of the first solve's work at which another is given up."""


LIGHT, THOROUGH = Effort(1, 4, 60, 2, 0, 0.5, 10), Effort(3, 40, 200, 4, 3, math.inf, 300)


class Landscape(NamedTuple):
    """What a search needs of a fit."""

    fit: Mapping[str, Parameter]
    cost: Cost
    descend: Callable[[Array], Array]
    speeds: Array
    """For each parameter, the norm of the residuals' derivative by it."""
    scatter: float
    """The norm of the residuals of a constant model."""


def _with(values: Array, index: int, other: float) -> Array:
    return np.where(np.arange(len(values)) == index, other, values)


def _by_decades(
    cost_at: Callable[[float], float], parameter: Parameter, start: float, crosses_plateaus: bool
) -> Iterator[tuple[float, float]]:
    for factor in (10.0, 0.1):
        value, idle = start, 0
        least = last = cost_at(start)
        for _ in range(_MOST_DECADES):
            value *= factor
            if idle == _PATIENCE or not parameter.low < value < parameter.high:
                break
            yield value, (cost := cost_at(value))
            is_level = crosses_plateaus and BETTER * last <= cost <= last / BETTER < math.inf
            least, idle = (cost, 0) if cost < BETTER * least else (least, idle + (not is_level))
            last = cost


def _sweep(land: Landscape, effort: Effort, values: Array, index: int) -> dict[float, float]:
    """The cost at some values of one parameter."""
    parameter, value = list(land.fit.values())[index], float(values[index])

    def cost_at(other: float) -> float:
        return land.cost(_with(values, index, other))

    span = parameter.span_at(value)
    costs = {}
    if not span < _WIDE * abs(value) or (effort is THOROUGH and parameter.low <= 0 <= parameter.high):
        starts = dict.fromkeys([value, parameter.initial or 1.0] if effort is THOROUGH else [value])
        costs = {
            other: cost
            for start in starts
            for other, cost in _by_decades(cost_at, parameter, start, effort is THOROUGH)
        }
    if not span < _WIDE * max(abs(value), abs(parameter.initial)):
        return costs
    changes = span * land.speeds[index] / (land.scatter or math.inf)
    count = int(np.clip(effort.density * changes, effort.least_points, effort.most_points))
    return costs | {
        other: cost_at(other) for other in map(parameter.between, ((np.arange(count) + 0.5) / count).tolist())
    }


def _plateau_edges(costs: Array, least: float) -> list[int]:
    """The places in a sweep where a parameter that has run off begins to matter again.

    The cost is higher there, but only from there can a descent make the other parameters give way.
    """
    is_level = np.abs(costs - least) <= (1 - BETTER) * least
    if is_level.sum() < _PLATEAU or not (is_level[0] or is_level[-1]):
        return []
    is_beside = np.append(is_level[1:], False) | np.append(False, is_level[:-1])
    return [int(each) for each in np.flatnonzero(is_beside & ~is_level & np.isfinite(costs))]


def _dips(land: Landscape, effort: Effort, values: Array, least: float) -> Iterator[tuple[float, Array]]:
    """The local minima of each sweep, apart from the present one, and the trades. Edges of plateaus rank first."""
    for index, value in enumerate(values.tolist()):
        costs = _sweep(land, effort, values, index) | {value: least}
        points = sorted(costs)
        line = np.array([math.inf, *(costs[each] for each in points), math.inf])
        for place in np.flatnonzero((line[1:-1] < line[:-2]) & (line[1:-1] <= line[2:])).tolist():
            if points[place] != value:
                yield costs[points[place]], _with(values, index, points[place])
        for place in _plateau_edges(line[1:-1], least) if effort is THOROUGH else ():
            yield 0.0, _with(values, index, points[place])
    for traded in _trades(land.fit, values):
        is_allowed = all(each.low < value < each.high for each, value in zip(land.fit.values(), traded, strict=True))
        if is_allowed and (cost := land.cost(traded)) < 2 * least + _SAME_COST * land.scatter**2:
            yield cost, traded


def _trades(fit: Mapping[str, Parameter], values: Array) -> Iterator[Array]:
    """The values with two exchanged, or with one negated if its bounds were set to allow that."""
    for pair in combinations(range(len(values) if len(values) <= _MOST_TRADING else 0), 2):
        traded = values.copy()
        traded[list(pair)] = values[list(pair[::-1])]
        yield traded
    for index, parameter in enumerate(fit.values()):
        if math.isfinite(parameter.high - parameter.low):
            yield _with(values, index, -values[index])


def _restarts(fit: Mapping[str, Parameter], values: Array, count: int) -> list[Array]:
    """The values with all that have bounds spread evenly across those, for a valley that no single one leads to."""
    random, starts = np.random.default_rng(0), np.tile(values, (count, 1))
    bounded = [(index, each) for index, each in enumerate(fit.values()) if math.isfinite(each.high - each.low)]
    for index, parameter in bounded:
        starts[:, index] = [parameter.between((place + 0.5) / count) for place in random.permutation(count)]
    return list(starts) if bounded and len(fit) > 1 else []


def search(land: Landscape, effort: Effort, values: Array) -> list[tuple[float, Array]]:
    """The rough minima that it finds from that at `values`, each with its cost. That one comes first."""
    found = [(land.cost(values), values)]
    for _ in range(_ROUNDS):
        least, best = min(found, key=lambda pair: pair[0])
        dips = sorted(_dips(land, effort, best, least), key=lambda dip: dip[0])[: effort.descents]
        starts = [start for cost, start in dips if cost < max(effort.highest_dip * land.scatter**2, least)]
        starts += _restarts(land.fit, best, effort.restarts if len(found) == 1 else 0)
        found += [(land.cost(each), each) for each in map(land.descend, starts)]
        if not min(cost for cost, _ in found) < BETTER * least - _SAME_COST * land.scatter**2:
            break
    return found


def contenders(land: Landscape, found: list[tuple[float, Array]], count: int) -> list[Array]:
    """Those of some minima that may be the best or about as good, with the lowest first, for so many measurements.

    Two count as one unless a ridge lies between them.
    """
    least, floor = min(cost for cost, _ in found), _SAME_COST * land.scatter**2
    kept: list[tuple[float, Array]] = []
    # Among equals the first stays, since it has been polished already.
    for cost, values in sorted(found, key=lambda pair: max(pair[0], least / BETTER + floor)):
        is_close = cost <= least * (1 + _CLOSE / count) / BETTER + floor
        if is_close and all(land.cost((values + other) / 2) > cost / BETTER + floor for _, other in kept):
            kept.append((cost, values))
    return [values for _, values in kept]
