"""The short times on which a nonlinear field changes just after a singular point.

An error in a strip fades as its layer spreads. But what a nonlinear term makes of a flash or of a fast reaction there
may last, so the strip must be far shorter than those.
"""

import math
from functools import cached_property

import numpy as np

from fracreg.api import Expr, Problem, evaluate
from fracreg.language.sharpness import is_sharp
from fracreg.language.survey import highest_value, survey
from fracreg.numerics.newton import finite

_AROUND = 100
"""Times such a scale: the length of which a strip is then its usual share."""
_SHARES, _ACROSS, _MUCH = np.geomspace(1e-15, 1e-2, 14), 9, 0.1
"""Functions are read at these shares of the range after a point, and at so many places. Much is this of their size."""
_LEAST_SHARE = 1e-30
"""Of the range. Under a low order, a moderate rate gives a far shorter time, but changes little in each decade."""


class TimeScales:
    """Of a problem that evolves."""

    def __init__(self, problem: Problem) -> None:
        assert problem.time is not None
        self.problem, self.time = problem, problem.time

    def after(self, point: float) -> float:
        """The length that sets the strip after a singular point, if its segment is no shorter."""
        analysis, (_, start, stop) = self.problem.analysis, self.problem.axes[self.time]
        if self.problem.space is None or analysis.is_linear:
            return math.inf
        marks = np.concatenate([analysis.landmarks[self.time], analysis.breakpoints[self.time], [start]])
        flash = float(np.abs(marks - point).min(initial=math.inf, where=marks != point))
        return max(_AROUND * min(flash, self._onset(point), self._reaction), _LEAST_SHARE * (stop - start))

    def _onset(self, point: float) -> float:
        """The least time after a point by which a function has made much of its change. Before it, that may be huge."""
        problem, (name, start, stop) = self.problem, self.problem.axes[self.time]
        waits = _SHARES * (stop - start)
        waits = waits[waits > np.spacing(abs(point))]
        where = {each.name: each.scan(_ACROSS)[:, None] for each in problem.axes} | {name: point + waits}
        found = [math.inf]
        for node in self._functions if len(waits) else ():
            values = finite(np.atleast_2d(evaluate(node, where)))
            is_much = np.abs(values - values[:, :1]) > _MUCH * np.abs(values).max()
            found += waits[is_much.any(axis=0)][:1].tolist()
        return min(found)

    @cached_property
    def _functions(self) -> list[Expr]:
        name, nodes = self.problem.names[self.time], self.problem.analysis.nodes
        return [node for node in nodes if is_sharp(node) and name in node.names and not node.has_terms]

    @cached_property
    def _reaction(self) -> float:
        """The least time in which an unknown's own term balances its rate, near the initial values."""
        problem, times = self.problem, [math.inf]
        for row in problem.partials:
            for rate, factor in row.items():
                order, own = rate.operators[self.time].order, problem.term(rate.unknown)
                if own in row and rate == own.along(self.time, rate.operators[self.time]) and not order.value <= 0:
                    ratios = survey(problem.analysis.near_start(row[own] / factor), problem.axes, coarse=True).values
                    with np.errstate(divide="ignore", over="ignore"):
                        times.append(np.abs(finite(ratios)).max() ** (-1 / highest_value(order, problem.axes)))
        return float(min(times))
