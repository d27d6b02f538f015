"""Training points, and their weights in the loss."""

import math
from collections.abc import Sequence

import numpy as np

from fracreg.arrays import Array
from fracreg.components.bases import LinearBasis
from fracreg.learning.settings import Points
from fracreg.learning.trial import Trial
from fracreg.numerics.mesh import Mesh

_MOST_NODES = 100


def point_count(trial: Trial, settings: Points, index: int) -> int:
    """How many points an axis gets."""
    given = settings.count.get(trial.problem.names[index]) if isinstance(settings.count, dict) else settings.count
    pieces, role = len(trial.pieces(index)) - 1, trial.intervals[index].role
    if given is not None:
        return given
    if not isinstance(trial.basis, LinearBasis):
        if role == "alone":
            return max(80, min(40 * pieces, 400), 12 * pieces)
        wide = trial.problem.has_memory(index) or trial.charts[index].kind == "arctan"
        return {"space": (32, 56), "time": (16, 28)}[role][wide] + 8 * max(pieces - 2, 0)
    elements = len(trial.basis.edges(trial.intervals[index])) - 1
    return pieces * (math.ceil((2 if role == "alone" else 1.25) * trial.shape[index] / elements) + 2)


def _gauss_points(trial: Trial, index: int, low: float, high: float, count: int) -> tuple[Array, Array]:
    chart = trial.charts[index]
    first, last = chart.image(np.array([low, high]))
    edges = np.unique(trial.pieces(index).clip(first, last))
    if count > _MOST_NODES * (len(edges) - 1):
        edges = np.union1d(edges, np.linspace(first, last, 2 * count // _MOST_NODES))
    mesh = Mesh(edges, math.ceil(count / (len(edges) - 1)))
    return chart.preimage(mesh.nodes), mesh.weights / mesh.weights.mean()


def _fractions(trial: Trial, settings: Points, index: int, count: int) -> Array:
    """The places of the points in their range, from 0 to 1."""
    if settings.distribution == "chebyshev":
        return np.asarray((1 - np.cos(np.pi * (np.arange(count) + 0.5) / count)) / 2)
    chart, interval = trial.charts[index], trial.intervals[index]
    if chart.name in settings.ranges:
        return np.linspace(0, 1, count)
    # The equation may not hold at the very start, at an absorbing end, or at infinity.
    singular = trial.problem.has_memory(index) or interval.role == "alone" or interval.rough_ends[1]
    skip_first = int(settings.start is None and (singular or math.isinf(chart.start)))
    skip_last = int(interval.rough_ends[1] or math.isinf(chart.stop))
    return np.linspace(0, 1, count + skip_first + skip_last)[skip_first : count + skip_first]


def axis_points(trial: Trial, settings: Points, index: int) -> tuple[Array, Array]:
    """The points of one axis, and their shares of the loss, of mean 1."""
    chart, count = trial.charts[index], point_count(trial, settings, index)
    low, high = settings.ranges.get(chart.name, (chart.start, chart.stop))
    low = low if settings.start is None else settings.start
    if settings.distribution == "gauss":
        return _gauss_points(trial, index, low, high, count)
    if math.isinf(high - low):
        first, last = chart.image(np.array([low, high]))
        return chart.preimage(first + (last - first) * _fractions(trial, settings, index, count)), np.ones(count)
    if settings.distribution != "log":
        return low + (high - low) * _fractions(trial, settings, index, count), np.ones(count)
    if low > 0:
        return np.geomspace(low, high, count), np.ones(count)
    return low + (high - low) * np.geomspace(1e-3, 1, count), np.ones(count)


def tail_weights(trial: Trial, points: Sequence[Array]) -> Array:
    """Extra weight for far points, where one polynomial could otherwise hide much mass behind a tiny residual."""
    weights = np.ones(len(points[0]))
    # Heavier tails leave a larger residual of their own, which must not take over the loss.
    power = min(2.0, max(0.0, 2 * (trial.problem.laplacian_order() or 2.0) - 1.5))
    for chart, interval, x in zip(trial.charts, trial.intervals, points, strict=True):
        if chart.kind == "arctan" and isinstance(trial.basis, LinearBasis) and len(trial.basis.edges(interval)) == 2:
            weights = weights * (1 + ((x - chart.centre) / chart.width) ** 2) ** power
    return weights
