"""Training points, and their weights in the loss."""

import math
from collections.abc import Mapping

import numpy as np

from fracreg.arrays import Array
from fracreg.learning.ansatz import Ansatz
from fracreg.learning.settings import Points
from fracreg.numerics.legendre import gauss
from fracreg.numerics.mesh import Mesh

_MOST_NODES = 100
"""Of one Gauss rule. More points than that go on several even elements."""
_NETWORK_POINTS = 2500
"""The most that a network gets by default on a plane or in a volume: five for each weight of a default one."""
_POINTS_PER_WAVE = 6
"""That limit leaves so many on each further piece of a network that holds waves."""
_FIRST_LOG_POINT = 1e-3
"""The share of the range at which `log` points begin, if the range does not begin above 0."""


def point_count(ansatz: Ansatz, settings: Points, index: int) -> int:
    """How many points an axis gets."""
    given = settings.count.get(ansatz.problem.names[index]) if isinstance(settings.count, dict) else settings.count
    if given is not None:
        return given
    counts = [_wanted(ansatz, axis) for axis in range(len(ansatz.charts))]
    if ansatz.basis.smooth and ansatz.problem.dimensions > 1:
        share = min((_NETWORK_POINTS / math.prod(counts)) ** (1 / len(counts)), 1)
        for_waves = _POINTS_PER_WAVE * (len(ansatz.basis.edges(ansatz.intervals[index])) - 2)
        return max(round(counts[index] * share), for_waves)
    return counts[index]


def _wanted(ansatz: Ansatz, index: int) -> int:
    wide = ansatz.problem.analysis.has_memory(index) or ansatz.charts[index].kind == "arctan"
    return ansatz.basis.point_count(ansatz.intervals[index], len(ansatz.pieces(index)) - 1, wide)


def _spread_outward(mesh: Mesh, open_start: bool, open_stop: bool) -> tuple[Array, Array]:
    """Gauss points, but not crowded toward an infinite end, where a network's factor leaves almost no residual.

    The element there takes the inner half of the rule on twice its length, or even points if both its ends are open.
    """
    count = mesh.count
    places, weights = (np.tile(each, (len(mesh), 1)) for each in gauss(count))
    doubled, doubled_weights = gauss(2 * count)
    if open_start:
        places[0], weights[0] = 2 * doubled[count:] - 1, 2 * doubled_weights[count:]
    if open_stop:
        places[-1], weights[-1] = 2 * doubled[:count] + 1, 2 * doubled_weights[:count]
    if open_start and open_stop and len(mesh) == 1:
        places[0], weights[0] = (2 * np.arange(count) + 1) / count - 1, 2 / count
    half = mesh.half[:, None]
    return (mesh.edges[:-1, None] + half * (1 + places)).ravel(), (half * weights).ravel()


def _gauss_points(ansatz: Ansatz, index: int, low: float, high: float, count: int) -> tuple[Array, Array]:
    chart = ansatz.charts[index]
    first, last = chart.image(np.array([low, high]))
    edges = np.unique(ansatz.pieces(index).clip(first, last))
    if count > _MOST_NODES * (len(edges) - 1):
        edges = np.union1d(edges, np.linspace(first, last, 2 * count // _MOST_NODES))
    mesh = Mesh(edges, math.ceil(count / (len(edges) - 1)))
    nodes, weights = mesh.nodes, mesh.weights
    if ansatz.basis.smooth and ansatz.intervals[index].role == "space":
        nodes, weights = _spread_outward(mesh, math.isinf(low), math.isinf(high))
    return chart.preimage(nodes), weights / weights.mean()


def _fractions(ansatz: Ansatz, settings: Points, index: int, count: int) -> Array:
    """The places of the points in their range, from 0 to 1."""
    if settings.distribution == "chebyshev":
        return np.asarray((1 - np.cos(np.pi * (np.arange(count) + 0.5) / count)) / 2)
    chart, interval = ansatz.charts[index], ansatz.intervals[index]
    if chart.name in settings.ranges:
        return np.linspace(0, 1, count)
    # The equation may not hold at the very start, at an absorbing end, or at infinity.
    absorbing = interval.rough_ends[1]
    singular = ansatz.problem.analysis.has_memory(index) or interval.role == "alone" or absorbing
    skip_first = 1 if settings.start is None and (singular or math.isinf(chart.start)) else 0
    skip_last = 1 if absorbing or math.isinf(chart.stop) else 0
    return np.linspace(0, 1, count + skip_first + skip_last)[skip_first : count + skip_first]


def axis_points(ansatz: Ansatz, settings: Points, index: int) -> tuple[Array, Array]:
    """The points of one axis, and their shares of the loss, of mean 1."""
    chart, count = ansatz.charts[index], point_count(ansatz, settings, index)
    low, high = settings.ranges.get(chart.name, (chart.start, chart.stop))
    low = low if settings.start is None else settings.start
    if settings.starts_as_gauss:
        return _gauss_points(ansatz, index, low, high, count)
    if math.isinf(high - low):
        first, last = chart.image(np.array([low, high]))
        points = chart.preimage(first + (last - first) * _fractions(ansatz, settings, index, count))
    elif settings.distribution != "log":
        points = low + (high - low) * _fractions(ansatz, settings, index, count)
    elif low > 0:
        points = np.geomspace(low, high, count)
    else:
        points = low + (high - low) * np.geomspace(_FIRST_LOG_POINT, 1, count)
    return points, np.ones(count)


_STEEPEST_WEIGHT = 2.0
_TAIL_ALLOWANCE = 1.5
"""The weight grows as x^(2 power). With this much below twice the tail's order, the tail's own residual still falls."""


def tail_weights(ansatz: Ansatz, where: Mapping[str, Array]) -> Array:
    """Extra weight for far points, where one polynomial could otherwise hide much mass behind a tiny residual."""
    basis, weights = ansatz.basis, np.ones(1)
    power = float(np.clip(2 * ansatz.problem.analysis.tail_order() - _TAIL_ALLOWANCE, 0, _STEEPEST_WEIGHT))
    for chart, interval in zip(ansatz.charts, ansatz.intervals, strict=True):
        if (
            chart.kind == "arctan"
            and basis.linear
            and ansatz.problem.dimensions == 1
            and len(basis.edges(interval)) == 2
        ):
            weights = weights * (1 + ((where[chart.name] - chart.centre) / chart.width) ** 2) ** power
    return weights
