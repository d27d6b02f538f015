"""The coordinate in which a basis works: the axis itself, or a map that tames its ends."""

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from fracreg.arrays import Array
from fracreg.language.domain import grid
from fracreg.language.program import evaluate
from fracreg.language.tree import Expr, apply, substitute, symbol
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
        return apply("atan", (x - self.centre) / self.width) * (2 / math.pi) if self.kind == "arctan" else x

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


def start_powers(problem: Problem, time: int) -> dict[str, float]:
    """The power of time with which each unknown leaves its Taylor polynomial, from how the residual starts.

    It is empty if the start is smooth, or if a coefficient is singular there, which hides the power.
    """
    _, start, stop = problem.axes[time]
    offsets = min(stop - start, abs(start) or math.inf) * np.array([1e-10, 1e-8])
    times = start + np.append(offsets, (stop - start) / 2)
    points = [
        times if axis == time else np.linspace(*problem.window[axis], 12)[1:-1] for axis in range(len(problem.axes))
    ]
    where, taylor, powers = grid(problem.names, points), taylor_start(problem, time), {}

    def sizes(expression: Expr) -> Array:
        values = np.abs(evaluate(substitute(expression, taylor), where))
        return np.asarray(np.moveaxis(values, time, 0).reshape(3, -1).max(axis=1))

    for residual, factors in zip(problem.residuals, problem.partials, strict=True):
        if any(factor.names and not (size := sizes(factor))[0] <= 10 * size[2] for factor in factors.values()):
            return {}
        orders = {term: float(evaluate(term.operators[time].order, where).flat[0]) for term in factors}
        lead, (first, second, middle) = max(orders, key=orders.__getitem__), sizes(residual)
        if first > 1e-9 * middle and second > 0:
            powers[lead.unknown] = orders[lead] + round(math.log(second / first) / math.log(offsets[1] / offsets[0]), 4)
        elif problem.space is not None and not middle:  # A nonlocal term in space, which the Taylor start leaves out.
            powers[lead.unknown] = orders[lead]
    rough = any(abs(power - round(power)) > 2e-4 for power in powers.values())
    return {name: power for name, power in powers.items() if power > 0} if rough else {}


def _drift_growth(problem: Problem, index: int) -> float:
    """The power, at least 1, with which the first derivative's coefficient grows far out."""
    axis, growth = problem.axes[index], [1.0]
    where = {each.name: np.array(each.start) for each in problem.axes}
    where[axis.name] = np.array([1e3, 1e4]) * (1 if math.isinf(axis.stop) else -1)
    for term, factor in problem.partials[0].items():
        if term.operators[index].local_order == 1 and not factor.has_terms:
            near, far = np.abs(evaluate(factor, where))
            growth.append(math.log10(far / near) if 0 < near < far < math.inf else 1.0)
    return round(min(max(growth), 9), 2)


def choose_chart(problem: Problem, index: int, resolution: float, pinned: bool) -> Chart:
    """The chart of an axis. `pinned` says whether conditions fix the start enough for a map to leave it smooth."""
    name, start, stop = axis = problem.axes[index]
    if not axis.bounded:
        low, high = problem.bulk(0.3)
        centre = next((end for end in (start, stop) if math.isfinite(end)), (low + high) / 2)
        width = (high - low) * (0.3 if centre in (start, stop) else 1.3 if problem.time is not None else 0.6)
        return Chart(name, start, stop, "arctan", _drift_growth(problem, index), centre=centre, width=width)
    floor = 1e-12 * abs(start)
    exponent, powers = 1.0, {}
    if index == problem.time and problem.has_memory(index):
        powers = start_powers(problem, index)
        exponent = min((max(power, 0.2) if power < 1 else 0.5 for power in powers.values()), default=1.0)
    elif index == problem.time:
        # A corner in space spreads as the square root of time.
        exponent = 0.5 if problem.space is not None and len(problem.breakpoints[problem.space]) else 1.0
    elif problem.laplacian_order():
        return Chart(name, start, stop, gap=max(floor, 1e-12 * abs(stop), (stop - start) * resolution**1.5))
    elif problem.has_memory(index):
        exponent = 0.5
    if exponent == 1 or not pinned:
        return Chart(name, start, stop)
    gap = max(floor, (stop - start) * resolution ** (1 / exponent))
    return Chart(name, start, stop, "power", exponent, gap, powers=powers)
