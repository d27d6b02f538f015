"""The dense set of points from which adaptive ones are chosen, and the choice.

Method: the candidates are put in a row, along the axis or along a curve that fills the region. The row is cut into as
many strata as there are points, each with the same mass, and one candidate stands for each. Part of the mass follows
the starting points, and the rest the residual. So a stratum is short where the residual is large.
Cost: a sort of the candidates, once.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fracreg.arrays import Array
from fracreg.learning.ansatz import Ansatz
from fracreg.learning.points import axis_points, point_count
from fracreg.learning.region_points import inner_points, training_points
from fracreg.learning.rules import Placement, Targets
from fracreg.learning.settings import Points

_REFINEMENT = {1: 63, 2: 9, 3: 3, 4: 2}
"""Candidates for each point along an axis, by the number of axes. An odd number keeps them off the breakpoints."""
_MOST_CANDIDATES, _MOST_ALONE = 80_000, 8000
"""Their residual then costs about as much as a Gauss-Newton step. On one axis each may have a long row of memory."""
_MOST_ENTRIES = 20_000_000
"""In the matrix of one term on the candidates."""
_SAMPLES_ALONG = 100
"""About how many samples a nonlocal operator takes for each target, where targets cannot share them."""
_FOLLOWS_RESIDUAL = 0.5
"""The share of the mass. The rest keeps the points from leaving any part of the domain bare."""
_POINTS_PER_FUNCTION = 1.2
"""Of a linear basis, which stay spread as they started so that every weight is still determined."""
_CURVE_BITS = 10


class Row(NamedTuple):
    """The candidates of one axis, of a region, or of all the axes together."""

    order: Array
    """The candidates as they lie along the row."""
    shares: Array
    """Of the domain, for each candidate."""
    count: int  # type: ignore[assignment]
    """How many are chosen."""
    follows_residual: float

    def choose(self, residual_mass: Array, random: np.random.Generator) -> tuple[Array, Array]:
        """One candidate from each stratum, and the stratum's share of the loss."""
        size, places = len(self.order), np.arange(self.count + 1)
        mass = (1 - self.follows_residual) / size + self.follows_residual * residual_mass[self.order]
        reached = np.append(0, np.cumsum(mass))
        cuts = np.searchsorted(reached, places / self.count * reached[-1])
        # Each stratum needs a candidate of its own, so crowded cuts push their neighbours on.
        cuts = places + np.maximum.accumulate(cuts - places).clip(0, size - self.count)
        cuts[-1] = size
        chosen = cuts[:-1] + (np.diff(cuts) * random.uniform(0.25, 0.75, self.count)).astype(int)
        shares = np.add.reduceat(self.shares[self.order], cuts[:-1])
        return self.order[chosen], shares / shares.mean()


def _along_curve(columns: Sequence[Array]) -> Array:
    """The order of points along Morton's curve through their ranks, on which neighbours are mostly close."""
    ranks = [np.unique(each, return_inverse=True)[1] for each in columns]
    cells = [(each << _CURVE_BITS) // (each.max() + 1) for each in ranks]
    code = np.zeros(len(columns[0]), dtype=np.int64)
    for bit in reversed(range(_CURVE_BITS)):
        for each in cells:
            code = 2 * code + (each >> bit & 1)
    return np.argsort(code, kind="stable")


def _on_axis(ansatz: Ansatz, settings: Points, axis: int, refinement: int) -> tuple[Array, Array]:
    """Even steps between the starting points, and on to each end at which the equation is regular."""
    chart, interval = ansatz.charts[axis], ansatz.intervals[axis]
    images = chart.image(axis_points(ansatz, settings, axis)[0])
    low, high = settings.ranges.get(chart.name, (chart.start, chart.stop))
    low = low if settings.start is None else settings.start
    first, last = chart.image(np.array([low, high]))
    first = images[0] if interval.rough_ends[0] or math.isinf(low) else first
    last = images[-1] if interval.rough_ends[1] or math.isinf(high) else last
    count = len(images)
    places = np.concatenate([[-0.5], np.arange(count), [count - 0.5]])
    knots = np.concatenate([[first], images, [last]])
    edges = np.interp(np.linspace(-0.5, count - 0.5, count * refinement + 1), places, knots)
    middles = (edges[1:] + edges[:-1]) / 2
    middles, widths = (each[np.diff(edges) > 0] for each in (middles, np.diff(edges)))
    return chart.preimage(middles), widths / widths.mean()


def _in_region(ansatz: Ansatz, settings: Points, refinement: int) -> tuple[Array, Array]:
    names, axes = ansatz.problem.names, ansatz.groups[0]
    counts = {names[axis]: refinement * point_count(ansatz, settings, axis) for axis in axes}
    return inner_points(ansatz, settings.model_copy(update={"count": counts}))


def _refinement(ansatz: Ansatz, counts: Sequence[int]) -> int:
    """The most that time and memory allow, and at least enough to leave a choice."""
    problem, axes = ansatz.problem, len(ansatz.charts)
    most = _MOST_ALONE if axes == 1 else _MOST_CANDIDATES
    orders = [pair for term in problem.terms for pair in zip(problem.names, term.operators, strict=True)]
    if any(operator.order.names - {name} for name, operator in orders):
        most = _MOST_ALONE
    room = (most / math.prod(counts)) ** (1 / axes)
    if problem.needs_grid and (ansatz.basis.linear or not _is_local(ansatz)):
        columns = math.prod(ansatz.shape[: problem.dimensions]) if ansatz.basis.linear else _SAMPLES_ALONG**2 // 5
        room = min(room, (_MOST_ENTRIES / columns / counts[0]) ** (1 / problem.dimensions))
    refinement = min(int(room), _REFINEMENT[axes])
    return max(refinement - 1 + refinement % 2, 2)


def _is_local(ansatz: Ansatz) -> bool:
    return all(each.local_order is not None for term in ansatz.problem.terms for each in term.operators)


class Candidates:
    """Their tensor product over an ansatz's groups of axes.

    A network under local operators takes its points anywhere in that. Otherwise they stay a tensor product too, on
    which operators share their samples.
    """

    def __init__(self, ansatz: Ansatz, settings: Points) -> None:
        counts = [len(points) for points, _ in training_points(ansatz, settings)]
        refinement, groups = _refinement(ansatz, counts), []
        for index, axes in enumerate(ansatz.groups):
            if ansatz.problem.needs_grid and index == 0:
                groups.append(_in_region(ansatz, settings, refinement))
            else:
                groups.append(_on_axis(ansatz, settings, axes[0], refinement))
        self.placement = Placement.of_product(groups)
        self.is_scattered = len(groups) > 1 and not ansatz.basis.linear and _is_local(ansatz)
        targets, shares = self.placement
        if self.is_scattered:
            self.rows = [Row(_along_curve(targets.flat()), shares, math.prod(counts), _FOLLOWS_RESIDUAL)]
            return
        self.rows = []
        for (points, own), count, axes in zip(groups, counts, ansatz.groups, strict=True):
            order = np.arange(len(points)) if points.ndim == 1 else _along_curve(list(points.T))
            self.rows.append(Row(order, own, min(count, len(points)), self._freedom(ansatz, axes, count)))

    @staticmethod
    def _freedom(ansatz: Ansatz, axes: Sequence[int], count: int) -> float:
        if not ansatz.basis.linear:
            return _FOLLOWS_RESIDUAL
        functions = math.prod(ansatz.shape[ansatz.order.index(axis)] for axis in axes)
        return float(np.clip(1 - _POINTS_PER_FUNCTION * functions / count, 0, _FOLLOWS_RESIDUAL))

    def masses(self, squares: Array) -> list[Array]:
        """For each row, the residual's size times each candidate's share, from the candidates' parts of the loss."""
        table = squares.reshape([len(row.order) for row in self.rows])
        found = []
        for index, row in enumerate(self.rows):
            own = np.moveaxis(table, index, 0).reshape(len(row.order), -1).sum(axis=1)
            mass = np.sqrt(own * row.shares)
            found.append(mass / mass.sum())
        return found

    def choose(self, masses: Sequence[Array], random: np.random.Generator) -> Placement:
        """New training points."""
        chosen = [row.choose(mass, random) for row, mass in zip(self.rows, masses, strict=True)]
        targets = self.placement.targets
        if self.is_scattered:
            ((indices, shares),) = chosen
            return Placement(Targets([each[indices] for each in targets.scattered().points], False), shares)
        pairs = zip(targets.points, chosen, strict=True)
        return Placement.of_product([(points[indices], shares) for points, (indices, shares) in pairs])
