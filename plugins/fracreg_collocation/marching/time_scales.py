"""The short times on which a nonlinear field changes just after a singular point.

An error in a strip fades as its layer spreads. But what a nonlinear term makes of a flash or of a fast reaction there
may last, so the strip must be far shorter than those.
"""

import math
from functools import cached_property

import numpy as np

from fracreg.api import Problem
from fracreg.language.survey import highest_value, survey
from fracreg.numerics.newton import finite

_AROUND = 100
"""Times such a scale: the length of which a strip is then its usual share."""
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
        return max(_AROUND * min(flash, self._reaction), _LEAST_SHARE * (stop - start))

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
