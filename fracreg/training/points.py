"""Training points, and their weights in the loss."""

import math

import numpy as np

from fracreg.arrays import Array
from fracreg.components.bases import LinearBasis
from fracreg.operators.mesh import Mesh
from fracreg.training.settings import Points
from fracreg.training.trial import Trial



def point_count(trial: Trial, settings: Points, index: int) -> int:
    """How many points an axis gets."""
    given = settings.count.get(trial.problem.names[index]) if isinstance(settings.count, dict) else settings.count
    pieces, role = len(trial.pieces(index)) - 1, trial.intervals[index].role
    if given is not None:
        return given
    if not isinstance(trial.basis, LinearBasis):
        if role == "alone":
            return max(80, 20 * pieces)
        wide = trial.problem.has_memory(index) or trial.charts[index].kind == "arctan"
        return {"space": (32, 56), "time": (16, 28)}[role][wide] + 8 * max(pieces - 2, 0)
    elements = len(trial.basis.edges(trial.intervals[index])) - 1
    return pieces * (math.ceil((2 if role == "alone" else 1.25) * trial.shape[index] / elements) + 2)


def axis_points(trial: Trial, settings: Points, index: int) -> tuple[Array, Array]:
    """The points of one axis, and their shares of the loss, of mean 1."""
    chart, problem, count = trial.charts[index], trial.problem, point_count(trial, settings, index)
    low, high = settings.ranges.get(chart.name, (chart.start, chart.stop))
    low = low if settings.start is None else settings.start
    if settings.distribution == "gauss":
        ends = chart.image(np.array([low, high]))
        edges = np.unique(trial.pieces(index).clip(*ends))
        mesh = Mesh(edges, math.ceil(count / (len(edges) - 1))) if count / len(edges) < 100 else Mesh(np.union1d(edges, np.linspace(*ends, count // 50)), 50)
        points = chart.preimage(mesh.nodes)
        return points, mesh.weights / mesh.weights.mean()

    # The equation does not hold at the very start of a memory, at an absorbing end, or at infinity.
    rough = trial.intervals[index].rough_ends
    stated = chart.name in settings.ranges
    singular = problem.has_memory(index) or len(problem.axes) == 1 or rough[1] or settings.distribution == "log"
    skip_low = not stated and settings.start is None and (singular or math.isinf(low))
    skip_high = not stated and (rough[1] or math.isinf(high))
    fractions = np.linspace(0, 1, count + skip_low + skip_high)[int(skip_low) : count + skip_low]
    if settings.distribution == "chebyshev":
        fractions = (1 - np.cos(np.pi * (np.arange(count) + 0.5) / count)) / 2
    if math.isinf(high - low):
        first, last = chart.image(np.array([low, high]))
        return chart.preimage(first + (last - first) * fractions), np.ones(count)
    if settings.distribution == "log":
        origin = min(chart.start, 0.0) if low > max(chart.start, 0) or chart.start > 0 else low
        origin = origin if math.isfinite(origin) and low > origin else low
        return origin + np.geomspace(low - origin or 1e-3 * (high - low), high - origin, count), np.ones(count)
    return low + (high - low) * fractions, np.ones(count)
