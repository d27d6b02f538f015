"""Looks for a better minimum than the one that a fit has reached.

Method: each parameter in turn is swept across its bounds, or decade by decade if it has none, with the others held. The
lowest dips of those sweeps are then descended from. That is repeated from any better minimum.
Cost: some thirty solves for each parameter, and a few short descents, in each round.
"""

import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from fracreg.arrays import Array
from fracreg.inference.parameters import Parameter

_SWEEP_POINTS, _DESCENTS, _ROUNDS = 40, 5, 4
_MOST_DECADES, _PATIENCE = 30, 2
"""A sweep by decades ends after so many that gain nothing, since a far value may be very slow to solve for."""
_BETTER = 0.99
"""The share of the cost below which another minimum counts as better, and not as the same one again."""

Cost = Callable[[Array], float]
"""Infinite where there is no solution."""


def _by_decades(cost_at: Callable[[float], float], parameter: Parameter, start: float) -> Iterator[tuple[float, float]]:
    for factor in (10.0, 0.1):
        value, least, idle = start, cost_at(start), 0
        for _ in range(_MOST_DECADES):
            value *= factor
            if idle == _PATIENCE or not parameter.low < value < parameter.high:
                break
            yield value, (cost := cost_at(value))
            least, idle = (cost, 0) if cost < _BETTER * least else (least, idle + 1)


def _dips(cost: Cost, values: Array, index: int, parameter: Parameter) -> list[tuple[float, Array]]:
    """The local minima of a sweep along one parameter, apart from the present one."""

    def moved(value: float) -> Array:
        return np.where(np.arange(len(values)) == index, value, values)

    costs = {float(values[index]): cost(values)}
    if math.isfinite(parameter.high - parameter.low):
        shares = (np.arange(_SWEEP_POINTS) + 0.5) / _SWEEP_POINTS
        costs |= {value: cost(moved(value)) for value in map(parameter.between, shares.tolist())}
    else:
        for start in dict.fromkeys([float(values[index]), parameter.initial or 1.0]):
            costs |= dict(_by_decades(lambda value: cost(moved(value)), parameter, start))
    points = sorted(costs)
    line = np.array([math.inf, *(costs[each] for each in points), math.inf])
    is_dip = (line[1:-1] < line[:-2]) & (line[1:-1] <= line[2:])
    return [
        (costs[each], moved(each)) for each, dip in zip(points, is_dip, strict=True) if dip and each != values[index]
    ]


def search(fit: Mapping[str, Parameter], values: Array, cost: Cost, descend: Callable[[Array], Array]) -> Array | None:
    """A minimum that is better than the one at `values`, if it finds any."""
    best, least = values, cost(values)
    for _ in range(_ROUNDS):
        dips = [dip for index, parameter in enumerate(fit.values()) for dip in _dips(cost, best, index, parameter)]
        starts = [start for _, start in sorted(dips, key=lambda dip: dip[0])[:_DESCENTS]]
        found = [(cost(each), each) for each in map(descend, starts)]
        lowest, minimum = min(found, key=lambda pair: pair[0], default=(math.inf, best))
        if not lowest < _BETTER * least:
            break
        best, least = minimum, lowest
    return None if best is values else best
