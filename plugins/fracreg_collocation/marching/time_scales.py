"""The short times on which a field changes just after a singular point.

An error in a strip fades as its layer spreads. But what a nonlinear term makes of a flash or of a fast reaction there
may last, and so may a patch that a fast decay spares. The strip must be far shorter than those.
"""

import math
from functools import cached_property
from itertools import product

import numpy as np

from fracreg.api import Expr, Problem, Term, evaluate
from fracreg.language.sharpness import is_sharp
from fracreg.language.survey import highest_value, survey
from fracreg.language.tree import substitute, without_terms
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
        if self.problem.space is None:
            return math.inf
        if analysis.is_linear and not analysis.varies_in_time:
            return max(_AROUND * self._reaction, _LEAST_SHARE * (stop - start))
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
        """The least time in which another term of an unknown balances its rate, near the initial values."""
        problem, times = self.problem, [math.inf]
        for row in problem.partials:
            for rate, other in product(row, row):
                order, lower = (each.operators[self.time].order for each in (rate, other))
                if order.value <= 0 or other.unknown != rate.unknown or not lower.value <= 0:
                    continue
                ratio = problem.analysis.near_start(substitute(row[other] / row[rate], self._given))
                bends = self._order_in_space(other) - self._order_in_space(rate)
                if problem.analysis.is_linear and (bends or not ratio.names - {problem.names[self.time]}):
                    continue
                speeds = (
                    np.abs(finite(survey(ratio, problem.axes, narrow=True, coarse=True).values))
                    * self._wavenumber**bends
                )
                with np.errstate(divide="ignore", over="ignore"):
                    times.append(speeds.max() ** (-1 / highest_value(order - lower, problem.axes)))
        return float(min(times))

    @cached_property
    def _given(self) -> dict[Expr, Expr]:
        """The unknowns that an equation gives outright, with their formulas."""
        found = {}
        for residual, row in zip(self.problem.residuals, self.problem.partials, strict=True):
            (term, factor), *others = row.items()
            if not (others or factor.has_terms):
                found[term.expr] = -without_terms(residual) / factor
        return found

    def _order_in_space(self, term: Term) -> float:
        orders = [each.order for axis, each in enumerate(term.operators) if axis != self.time]
        return max(highest_value(order, self.problem.axes) for order in orders)

    @cached_property
    def _wavenumber(self) -> float:
        """Of the longest wave."""
        return math.pi / float(np.diff(self.problem.analysis.extents()).max())
