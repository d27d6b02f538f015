"""Every choice that gives trained weights their meaning. It is made once and saved, and loading reads only that."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from fracreg.components.bases import Basis, Interval
from fracreg.language.tree import ONE, Expr, symbol
from fracreg.learning.charts import Chart, absorbing_order, choose_chart
from fracreg.learning.constraints import Constraints
from fracreg.learning.frequencies import with_frequencies
from fracreg.learning.quadrature import pieces_of, quadrature_mesh
from fracreg.model.problem import Problem
from fracreg.numerics.mesh import Mesh

Ranges = Mapping[str, tuple[float, float]]

_TWO_AXES_RESOLUTION = 0.66
"""In two variables a basis reaches about this share of its digits."""
_USUAL_GAP = 1e-9
"""Keeps a fractional power smooth at an end, where the chart has no gap of its own."""
_MOST_SINGULAR = 0.95
"""The factor's power stays within this of the count of built-in derivatives, so that the last of them still holds."""
_LEVELS_OFF = 0.3
"""The share of the time after which a smooth basis's factor stops growing."""
_LEVELLING_PHASE = 6.0
"""A solution that oscillates has reached its size sooner, after about a period."""


class EndPower(NamedTuple):
    """(distance + shift)^exponent, with the distance measured inward from an end."""

    end: float
    inward: int
    shift: float
    exponent: float


class Factor(NamedTuple):
    """What multiplies one unknown's basis along one axis."""

    decay: float
    """The power with which it falls toward an infinite end."""
    powers: Sequence[EndPower]

    def envelope(self, chart: Chart) -> Expr:
        """The part that decays."""
        if not self.decay:
            return ONE
        return (1 + ((symbol(chart.name) - chart.centre) / chart.width) ** 2) ** (-self.decay / 2)

    def formula(self, chart: Chart) -> Expr:
        """The whole."""
        product = self.envelope(chart)
        for end, inward, shift, exponent in self.powers:
            product *= (inward * (symbol(chart.name) - end) + shift) ** exponent
        return product


@dataclass(frozen=True)
class Discretisation:
    """Each list has an entry for each axis."""

    charts: Sequence[Chart]
    intervals: Sequence[Interval]
    factors: Mapping[str, Sequence[Factor]]
    """By unknown."""
    meshes: Sequence[Mesh]
    """Whose polynomials stand in for the ansatz under nonlocal operators."""
    built_in: Sequence[int]
    """The places, among the problem's conditions, of those in space that the ansatz meets."""
    ball_powers: Mapping[str, float] = field(default_factory=dict)
    """For each unknown that is 0 on the wall of a ball, the power of 1 - r² that multiplies its basis."""

    def to_json(self) -> dict[str, Any]:
        """As JSON values."""
        return {
            "charts": [asdict(chart) for chart in self.charts],
            "intervals": [interval._asdict() for interval in self.intervals],
            "factors": self.factors,
            "meshes": [[mesh.edges.tolist(), mesh.count] for mesh in self.meshes],
            "built_in": self.built_in,
            "ball_powers": self.ball_powers,
        }

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        """The inverse of `to_json`."""
        tuples = ("breakpoints", "rough_ends", "frequencies", "unmapping")
        return cls(
            [Chart(**each) for each in saved["charts"]],
            [
                Interval(**each | {key: tuple(each[key]) for key in tuples if key in each})
                for each in saved["intervals"]
            ],
            {
                name: [Factor(decay, [EndPower(*each) for each in powers]) for decay, powers in factors]
                for name, factors in saved["factors"].items()
            },
            [Mesh(np.array(edges), count) for edges, count in saved["meshes"]],
            saved["built_in"],
            saved.get("ball_powers", {}),
        )


def choose_charts(problem: Problem, basis: Basis, constraints: Constraints, ranges: Ranges) -> list[Chart]:
    """The chart of each axis. `ranges` are those of the training points."""
    charts = []
    resolution = basis.resolution ** (1 if len(problem.axes) == 1 else _TWO_AXES_RESOLUTION)
    for index, axis in enumerate(problem.axes):
        if not constraints.built_in and (axis.bounded or axis.name in ranges):
            charts.append(Chart(*axis) if axis.bounded else Chart(axis.name, *ranges[axis.name]))
            continue
        free = [
            problem.analysis.order(name, index) - constraints.pins(name, index, axis.start) for name in problem.unknowns
        ]
        charts.append(choose_chart(problem, index, resolution, pinned=max(free) <= 1))
    return charts


def interval_of(problem: Problem, chart: Chart, index: int) -> Interval:
    """What a basis is told of an axis, before it has resolved its own options."""
    analysis = problem.analysis
    start, stop = chart.image(np.array([chart.start, chart.stop])).tolist()
    inner = [point for point in chart.image(analysis.breakpoints[index]).tolist() if start < point < stop]
    role: Literal["alone", "space", "time"] = "time" if index == problem.time else "space"
    if len(problem.axes) == 1:
        role = "alone"
    absorbing = absorbing_order(problem, index) is not None and not problem.scope.ball
    rough_start = analysis.has_memory(index) or absorbing or (role == "time" and problem.dimensions == 1)
    rough_stop = absorbing or analysis.looks_ahead(index)
    order = max(analysis.order(name, index) for name in problem.unknowns)
    rough, wraps = (rough_start, rough_stop), chart.name in problem.scope.periodic
    interval = Interval(start, stop, order, tuple(inner), rough, chart.kind != "plain", role, periodic=wraps)
    return _under(chart, interval)


def _under(chart: Chart, interval: Interval) -> Interval:
    """The interval, knowing how its coordinate maps back to the axis."""
    if chart.kind == "power":
        return interval._replace(unmapping=(chart.stop - chart.start, 1 / chart.exponent))
    return interval._replace(infinite=chart.kind == "arctan")


def with_resolved(intervals: Sequence[Interval], resolved: Mapping[str, Any]) -> list[Interval]:
    """The intervals, each with its own entry of what a basis resolved."""
    by_axis = {key: each for key, each in resolved.items() if isinstance(each, list) and len(each) == len(intervals)}
    return [
        interval._replace(resolved={key: values[index] for key, values in by_axis.items()})
        for index, interval in enumerate(intervals)
    ]


def _factor(
    basis: Basis, constraints: Constraints, chart: Chart, interval: Interval, unknown: str, index: int
) -> Factor:
    """It vanishes where a value and its first derivatives are given, and decays at an infinite end."""
    problem, powers = constraints.problem, []
    wall_order = absorbing_order(problem, index, unknown)
    for end, inward in ((chart.start, 1), (chart.stop, -1)):
        count = constraints.pins(unknown, index, end) if math.isfinite(end) else 0
        if not count or (index == problem.time and interval.frequencies and chart.kind == "plain"):
            continue
        power = wall_order / 2 if wall_order else min(chart.powers.get(unknown, count), count)
        powers.append(EndPower(end, inward, 0.0, count))
        powers.append(EndPower(end, inward, chart.gap or _USUAL_GAP, max(power - count, -_MOST_SINGULAR)))
        if chart.kind == "arctan":
            powers.append(EndPower(end, inward, chart.width, -count))
        elif index == problem.time and basis.smooth:
            # The factor levels off, so that the network's output has the size of the solution.
            first_breakpoint = problem.analysis.breakpoints[index][:1] - end
            periods = [_LEVELLING_PHASE / each for each in interval.frequencies]
            delay = min([_LEVELS_OFF * (chart.stop - end), *first_breakpoint.tolist(), *periods])
            powers.append(EndPower(end, inward, delay, -power))
    decay = chart.exponent + problem.analysis.tail_order(unknown) if chart.kind == "arctan" else 0.0
    return Factor(decay, powers)


def complete(
    basis: Basis, constraints: Constraints, charts: Sequence[Chart], intervals: Sequence[Interval]
) -> Discretisation:
    """The discretisation with these charts and intervals."""
    factors = {
        name: [_factor(basis, constraints, chart, intervals[index], name, index) for index, chart in enumerate(charts)]
        for name in constraints.problem.unknowns
    }
    meshes = [
        quadrature_mesh(chart, interval, pieces_of(basis, interval), basis.piece_size(interval))
        for chart, interval in zip(charts, intervals, strict=True)
    ]
    problem = constraints.problem
    in_ball = [each.unknown for each in constraints.zero_walls if problem.domain.space.ball]
    powers = {name: (absorbing_order(problem, problem.domain.space.indices[0], name) or 2) / 2 for name in in_ball}
    return Discretisation(charts, intervals, factors, meshes, constraints.end_indices, powers)


def discretise(
    problem: Problem, basis: Basis, ranges: Ranges, like: Discretisation | None = None, sharp: bool = False
) -> Discretisation:
    """Make every choice. With `like`, for a nearly equal problem, the weights keep their number and their meaning."""
    constraints = Constraints(problem, basis.conditions == "built-in", like.built_in if like else None)
    charts = choose_charts(problem, basis, constraints, ranges)
    if like is None:
        intervals = [interval_of(problem, chart, index)._replace(sharp=sharp) for index, chart in enumerate(charts)]
        if basis.wants_frequencies():
            intervals = with_frequencies(problem, charts, intervals)
        return complete(basis, constraints, charts, with_resolved(intervals, basis.resolved(intervals)))
    # A chart follows the parameters smoothly, but may not change its form.
    for index, old in enumerate(like.charts):
        if (charts[index].kind, charts[index].powers.keys()) != (old.kind, old.powers.keys()):
            charts[index] = old
    return complete(basis, constraints, charts, list(map(_under, charts, like.intervals)))
