"""Where a Python function changes quickly or jumps. It cannot be bounded as a formula can, so it is sampled.

Method: a cell is halved until a polynomial through its nodes also matches an even scan of the whole range. Cells that
become very narrow close in on a jump or a corner. A feature that lies between two points of the scan is missed.
Cost: a thousand calls if the function is smooth, and about two thousand more for each jump.
Source: Pachón, Platte and Trefethen, IMA J. Numer. Anal. 30, 2010.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fracreg.arrays import Array
from fracreg.language.domain import Axis
from fracreg.language.program import evaluate
from fracreg.language.switches import breakpoints
from fracreg.language.tree import Expr, walk
from fracreg.language.vectors import MOST_JUDGED_APART
from fracreg.numerics import legendre
from fracreg.numerics.newton import finite

SCAN, _NODES, _OTHER_POINTS = 1025, 17, 63
_RESOLVED = 1e-10
"""The share of a function's size within which the polynomial must match."""
_NARROW = 1e-6
"""Of the range. A run of cells below this holds a singular point."""
_OFF_THE_END = 1e-12
"""The share of the range by which samples stay off an end or a known singular point."""
_MOST_CELLS = 20_000
"""That are tried, which bounds the time to about a second. The solver's own control then deals with the rest."""


class Pieces(NamedTuple):
    """Of one axis."""

    edges: Array
    """Between neighbours, the function is about as easy to follow as a polynomial of the usual degree."""
    singular: Array
    """The inner points at which it jumps or has a corner."""


class _Scan:
    """Of a function that takes and gives a flat array."""

    def __init__(self, function: Callable[[Array], Array], axis: Axis) -> None:
        ends = axis.scan(2)
        self.function, self.start, self.stop, self.length = function, ends[0], ends[-1], ends[-1] - ends[0]
        self.points = axis.scan(SCAN)[1:-1]
        self.values = function(self.points)
        self.size = np.abs(self.values[np.isfinite(self.values)]).max(initial=0)

    def _unresolved(self, low: Array, high: Array) -> Array:
        nodes = low[:, None] + (high - low)[:, None] * (1 + legendre.lobatto(_NODES)[0]) / 2
        values = self.function(nodes.ravel()).reshape(nodes.shape)
        series = values @ legendre.lobatto_analysis(_NODES).T
        errors = np.abs(series[:, -2:]).sum(axis=1)
        cells = np.searchsorted(low, self.points, "right") - 1
        inside = np.flatnonzero((cells >= 0) & (self.points <= high[cells]))
        cells = cells[inside]
        places = 2 * (self.points[inside] - low[cells]) / (high - low)[cells] - 1
        fitted = (legendre.vandermonde(places, _NODES) * series[cells]).sum(axis=1)
        np.fmax.at(errors, cells, np.abs(fitted - self.values[inside]))
        return np.asarray(errors > _RESOLVED * np.maximum(self.size, np.abs(values).max(axis=1)))

    def cells(self, cuts: Array, narrowest: float) -> tuple[Array, Array]:
        """The lower and the upper ends of the cells, in order, when none crosses a cut."""
        cuts = np.concatenate([[self.start], cuts, [self.stop]])
        margins = _OFF_THE_END * self.length + 4 * np.spacing(np.abs(cuts))
        low, high = (cuts + margins)[:-1], (cuts - margins)[1:]
        done, tried = [], 0
        while len(low):
            middle, tried = (low + high) / 2, tried + len(low)
            split = self._unresolved(low, high) & (high - low > narrowest) & (low < middle) & (middle < high)
            split &= tried < _MOST_CELLS
            done.append(np.array([low[~split], high[~split]]))
            low, high = np.sort(np.append(low[split], middle[split])), np.sort(np.append(middle[split], high[split]))
        low, high = np.sort(np.concatenate(done, axis=1))
        return low, high


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits in an interval, which is likely the one that the user typed."""
    decimals = (float(f"{(low + high) / 2:.{digits}g}") for digits in range(1, 17))
    return next((each for each in (0.0, *decimals) if low <= each <= high), low)


def _stretches(formula: Expr, axis: Axis) -> list[Axis]:
    """The whole axis, and its start up to where the arguments last switch, as a history's do when it ends."""
    switches = breakpoints(walk(formula), [], axis)
    return [axis, axis._replace(stop=switches[-1])] if len(switches) else [axis]


def pieces_along(formulas: Sequence[Expr], axes: Sequence[Axis], axis: Axis) -> Pieces:
    """For some formulas with no unknowns. Each is summed with random weights, over components and other coordinates."""
    others = {each.name: each.scan(_OTHER_POINTS + 2)[1:-1, None] for each in axes if each != axis}

    def mixed(formula: Expr) -> Callable[[Array], Array]:
        weights: list[Array] = []

        def function(points: Array) -> Array:
            values = evaluate(
                formula, {name: others[name] for name in formula.names & others.keys()} | {axis.name: points}
            ).reshape(-1, len(points))
            if not weights:  # The first call is the scan. A component that is judged apart counts by its own size.
                sizes = np.abs(finite(values)).max(axis=1) if 0 < formula.size <= MOST_JUDGED_APART else 1.0
                weights.append(np.random.default_rng(0).uniform(0.5, 1, len(values)) / np.where(sizes, sizes, 1))
            return np.asarray(weights[0] @ values)

        return function

    found = [pieces_of(mixed(formula), stretch) for formula in formulas for stretch in _stretches(formula, axis)]
    return Pieces(*(np.unique(np.concatenate([[], *(each[part] for each in found)])) for part in (0, 1)))


def pieces_of(function: Callable[[Array], Array], axis: Axis) -> Pieces:
    """For a function that takes and gives a flat array."""
    scan = _Scan(function, axis)
    low, high = scan.cells(np.empty(0), _OFF_THE_END**2 * scan.length)
    narrow = np.flatnonzero(high - low < _NARROW * scan.length)
    singular = []
    for run in np.split(narrow, np.flatnonzero(np.diff(narrow) > 1) + 1):
        if len(run) and run[0] > 0 and run[-1] < len(low) - 1:
            narrowest = run[np.argmin((high - low)[run])]
            # The point may lie in the cell beside it, which is as narrow.
            twins = run[(high - low)[run] <= 1.5 * (high - low)[narrowest]]
            singular.append(_roundest(low[twins[0]], high[twins[-1]]))
    if len(narrow):
        low, _ = scan.cells(np.array(singular), scan.length / SCAN)
    return Pieces(low[1:], np.array(singular))
