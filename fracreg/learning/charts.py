"""The coordinate in which a basis works: the axis itself, or a map that tames its ends.

Method: a solution that starts like a series in t^a is smooth in t^a, and one with a power-law tail is smooth in the
arctangent of x. The power is measured from how the residual of the initial Taylor polynomial starts.
Source: Boyd, Chebyshev and Fourier Spectral Methods, 2nd edition, Dover, 2001, chapters 16 and 17.
"""

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from fracreg.arrays import Array
from fracreg.language.domain import grid
from fracreg.language.operators import Laplacian
from fracreg.language.program import evaluate
from fracreg.language.tree import Expr, substitute, symbol
from fracreg.language.vocabulary import call
from fracreg.model.checks import taylor_start
from fracreg.model.problem import Problem


@dataclass(frozen=True)
class Chart:
    """A map of one axis. All fields are JSON values, since result files store them.

    `power` is ((x - start + gap) / (stop - start))^exponent, for a solution that starts like a fractional power.
    `arctan` is atan((x - centre) / width) / (π/2), for an infinite end. There `exponent` is the power with which the
    drift grows, which steepens the tails.
    """

    name: str
    start: float
    stop: float
    kind: Literal["plain", "power", "arctan"] = "plain"
    exponent: float = 1.0
    gap: float = 0.0
    """The distance from an end within which fractional powers are rounded off."""
    centre: float = 0.0
    width: float = 1.0
    powers: dict[str, float] = field(default_factory=dict)
    """The power with which each unknown leaves its initial values."""

    @property
    def forward(self) -> Expr:
        """The basis's coordinate as a formula."""
        x = symbol(self.name)
        if self.kind == "power":
            return ((x - self.start + self.gap) / (self.stop - self.start)) ** self.exponent
        if self.kind == "arctan":
            return call("atan", (x - self.centre) / self.width) * (2 / math.pi)
        return x

    def image(self, points: Array) -> Array:
        """The basis's coordinate at points of the axis."""
        return points if self.kind == "plain" else evaluate(self.forward, {self.name: points})

    def preimage(self, points: Array) -> Array:
        """The inverse of `image`."""
        if self.kind == "power":
            points = self.start + ((self.stop - self.start) * points ** (1 / self.exponent) - self.gap)
        elif self.kind == "arctan":
            points = self.centre + self.width * np.tan(np.pi / 2 * points)
        return points.clip(self.start, self.stop)


_NEAR, _LESS_NEAR = 1e-10, 1e-8
"""The shares of the range at which the residual is measured: close enough that one power rules, and above rounding."""
_SAMPLES_ACROSS = 10
_SINGULAR_FACTOR = 10
"""A coefficient this many times larger near the start than in the middle is singular there."""
_VANISHED = 1e-9
"""A residual this small near the start, beside its size in the middle, starts with too high a power to matter."""
_DIGITS = 4
"""Of a measured power. Higher terms and rounding spoil the rest."""


def start_powers(problem: Problem, time: int) -> dict[str, float]:
    """The power of time with which each unknown leaves its Taylor polynomial, from how the residual starts.

    It is empty if the start is smooth, or if a coefficient is singular there, which hides the power.
    """
    _, start, stop = problem.axes[time]
    offsets = min(stop - start, abs(start) or math.inf) * np.array([_NEAR, _LESS_NEAR])
    points = [start + np.append(offsets, (stop - start) / 2)]
    if region := problem.domain.region:
        for axis, (low, high) in zip(region.indices, problem.analysis.extents(), strict=True):
            inset = (high - low) / 4 * region.ball  # So that the corners lie in the ball.
            points.insert(axis, np.linspace(low + inset, high - inset, _SAMPLES_ACROSS + 2)[1:-1])
    where, taylor = grid(problem.names, points), taylor_start(problem, time)

    def sizes(expression: Expr) -> Array:
        """At the two points near the start, and in the middle."""
        values = np.abs(evaluate(substitute(expression, taylor), where))
        return np.asarray(np.moveaxis(values, time, 0).reshape(3, -1).max(axis=1))

    powers = {}
    for residual, factors in zip(problem.residuals, problem.partials, strict=True):
        coefficients = [sizes(factor) for factor in factors.values() if factor.names]
        if not all(near <= _SINGULAR_FACTOR * middle for near, _, middle in coefficients):
            return {}
        orders = {term: float(evaluate(term.operators[time].order, where).flat[0]) for term in factors}
        lead = max(orders, key=orders.__getitem__)
        near, less_near, middle = sizes(residual)
        if near > _VANISHED * middle and less_near > 0:
            powers[lead.unknown] = orders[lead] + round(math.log(less_near / near, _LESS_NEAR / _NEAR), _DIGITS)
        elif problem.space is not None and not middle:  # A nonlocal term in space, which the Taylor start leaves out.
            powers[lead.unknown] = orders[lead]
    if all(abs(power - round(power)) <= 2 * 10**-_DIGITS for power in powers.values()):
        return {}
    return {name: power for name, power in powers.items() if power > 0}


_FAR_OUT = np.array([1e3, 1e4])
"""A decade over which the drift's growth is measured."""
_STEEPEST_DRIFT = 9


def _drift_growth(problem: Problem, index: int) -> float:
    """The power, at least 1, with which the first derivative's coefficient grows far out."""
    axis, growth = problem.axes[index], 1.0
    where = {each.name: np.array(each.origin) for each in problem.axes}
    where[axis.name] = _FAR_OUT if math.isinf(axis.stop) else -_FAR_OUT
    for term, factor in problem.partials[0].items():
        if term.operators[index].local_order == 1 and not factor.has_terms:
            near, far = np.abs(evaluate(factor, where))
            if 0 < near < far < math.inf:
                growth = max(growth, math.log10(far / near))
    return round(min(growth, _STEEPEST_DRIFT), 2)


_BULK = 0.3
"""The share of their peak down to which the data count as the bulk."""
_LEAST_BULK = {"whole line": 2.0, "half line": 10.0}
"""The least length of the bulk, since a solution spreads beyond narrow data, and may have no data at all."""
_WIDTHS = {"half line": 0.3, "evolving": 1.3, "steady": 0.6, "field": 0.7}
"""The map's width over the length of the bulk. These gave the least errors on the shipped studies, and a factor 2 from
them costs about a digit."""


def _infinite_chart(problem: Problem, index: int) -> Chart:
    axis = problem.axes[index]
    low, high = problem.analysis.extents(_BULK)[problem.domain.space.indices.index(index)]
    if axis.finite_ends:
        centre, width = axis.origin, _WIDTHS["half line"] * max(high - low, _LEAST_BULK["half line"])
    else:
        share = _WIDTHS["field" if problem.dimensions > 1 else "steady" if problem.time is None else "evolving"]
        centre, width = (low + high) / 2, share * max(high - low, _LEAST_BULK["whole line"])
    return Chart(*axis, "arctan", _drift_growth(problem, index), centre=centre, width=width)


_LEAST_EXPONENT = 0.2
"""A lower one would squeeze all but the very start into a sliver of the basis's range."""
_SQUARE_ROOT = 0.5
_LEAST_GAP = 1e-12
"""Of an end's size, so that points in the gap stay distinct floats."""
_WALL_GAP_POWER = 1.5
"""A wall's singularity is rounded off within the resolution to this power: its error is about the gap to the 2/3."""


def absorbing_order(problem: Problem, index: int, unknown: str | None = None) -> float | None:
    """The order of a fractional Laplacian that makes an unknown, or any, leave the ends of an axis as a root."""
    if index == problem.time or problem.names[index] in problem.scope.periodic:
        return None
    if not problem.needs_grid:
        return problem.analysis.laplacian_order(unknown)
    operators = [term.operators[index] for term in problem.terms if unknown in (None, term.unknown)]
    orders = [each.order.value for each in operators if isinstance(each, Laplacian) and not each.spectral]
    if unknown is None:
        return min((each for each in orders if each < 2), default=None)
    # The highest order rules at the wall.
    return None if any(each.local_order == 2 for each in operators) else max(orders, default=None)


def choose_chart(problem: Problem, index: int, resolution: float, pinned: bool) -> Chart:
    """The chart of an axis. `pinned` says whether conditions fix the start enough for a map to leave it smooth."""
    name, start, stop = axis = problem.axes[index]
    analysis = problem.analysis
    if not axis.bounded:
        return _infinite_chart(problem, index)
    if absorbing_order(problem, index) and not problem.scope.ball:
        gap = max(_LEAST_GAP * max(abs(start), abs(stop)), (stop - start) * resolution**_WALL_GAP_POWER)
        return Chart(name, start, stop, gap=gap)

    exponent, powers = 1.0, {}
    if index == problem.time and analysis.has_memory(index):
        powers = start_powers(problem, index)
        exponents = [max(power, _LEAST_EXPONENT) if power < 1 else _SQUARE_ROOT for power in powers.values()]
        exponent = min(exponents, default=1.0)
    elif index == problem.time:
        if any(len(each) for axis, each in enumerate(analysis.breakpoints) if axis != index):
            exponent = _SQUARE_ROOT  # A corner in space spreads as the square root of time.
    elif analysis.has_memory(index):
        exponent = _SQUARE_ROOT
    if exponent == 1 or not pinned:
        return Chart(name, start, stop)
    gap = max(_LEAST_GAP * abs(start), (stop - start) * resolution ** (1 / exponent))
    return Chart(name, start, stop, "power", exponent, gap, powers=powers)
