"""The short times on which a field changes just after a singular point.

An error in a strip fades as its layer spreads. But what a nonlinear term makes of a flash or of a fast reaction there
may last. So may a pulse that travels, and a patch that a fast decay spares. The strip must be far shorter than those.
The formulas foretell some such times. Others show in the march, when far more than a thin layer changes in a strip.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import product

import numpy as np

from fracreg.api import Array, Expr, Problem, Term, evaluate
from fracreg.language.named import KernelMemory
from fracreg.language.operators import Delayed
from fracreg.language.removable import removable_quotients
from fracreg.language.sharpness import is_sharp
from fracreg.language.survey import highest_value, survey
from fracreg.numerics.newton import finite
from fracreg_collocation.marching.control import Accuracy
from fracreg_collocation.marching.position import Attempt, Leg, Position
from fracreg_collocation.marching.rules import Rules

_AROUND = 100
"""Times such a scale: the length of which a strip is then its usual share."""
_SHARES, _ACROSS, _MUCH = np.geomspace(1e-15, 1e-2, 14), 9, 0.1
"""Functions are read at these shares of the range after a point, and at so many places. Much is this of their size."""
_WIDESPREAD = 0.3
"""A field has changed much if its change, averaged over space, is this share of its own average."""
_OUTGROWN = 2
_LEAST_SHARE = 1e-30
"""Of the range. Under a low order, a moderate rate gives a far shorter time, but changes little in each decade."""


class TimeScales:
    """Of a problem that evolves."""

    def __init__(self, problem: Problem, accuracy: Accuracy) -> None:
        assert problem.time is not None
        self.problem, self.time, self.accuracy = problem, problem.time, accuracy
        _, start, stop = problem.axes[self.time]
        self._least = _LEAST_SHARE * (stop - start)

    def after(self, point: float) -> float:
        """The length that sets the strip after a singular point, if its segment is no shorter."""
        analysis, start = self.problem.analysis, self.problem.axes[self.time].start
        if self.problem.space is None:
            return math.inf
        marks = np.concatenate([analysis.landmarks[self.time], analysis.breakpoints[self.time], [start]])
        flash = float(np.abs(marks - point).min(initial=math.inf, where=marks != point))
        return max(_AROUND * min(flash, self._onset(point), self._reaction), self._least)

    def shown_by(
        self, leg: Leg, rules: Sequence[Rules], origin: Position, position: Position, attempt: Attempt
    ) -> float | None:
        """A shorter such length, if a field has changed much since the singular point, and a step is in its strip."""
        if self.problem.space is None or not origin.opens:
            return None
        elapsed = position.elapsed + attempt.step.rules[0].offsets
        if elapsed[0] >= (strip := position.strip(leg)) or leg.time_scale <= self._least or not self._marks_last:
            return None
        system, is_changed = position.state.system, np.zeros(len(elapsed), dtype=bool)
        for block in (index for index, each in enumerate(system.blocks) if not each.is_algebraic):
            start, values = origin.state.tracks[block].ends[-rules[block].lowest], attempt.measure.values[block]
            changes = system.mean_magnitudes(block, values - start)
            is_changed |= changes > _WIDESPREAD * self._typical_mean(origin, start, attempt, block)
        if not (is_changed := is_changed & (elapsed < strip) & (strip > math.ulp(position.origin.high))).any():
            return None
        return max(_AROUND * float(elapsed[is_changed.argmax()]), self._least)

    def _typical_mean(self, origin: Position, start: Array, attempt: Attempt, block: int) -> float:
        """That of a field with its first shape and its largest size. It is infinite while that size is not known."""
        system, size = origin.state.system, origin.scales[block].largest.max()
        if self.accuracy.expected is not None:
            size = max(size, self.accuracy.expected[block].max())
        if attempt.measure.scales[block].largest.max() > _OUTGROWN * size:
            return math.inf
        height = system.local_sizes(block, np.abs(start)).max()
        return float(size * (system.mean_magnitudes(block, start[None])[0] / height if height else 1))

    @cached_property
    def _marks_last(self) -> bool:
        """They cannot if every mode of a linear problem fades by itself, and nothing else reads it."""
        problem, name = self.problem, self.problem.names[self.time]
        analysis, factors = problem.analysis, [each for row in problem.partials for each in row.values()]
        is_plain = analysis.is_linear and not any(each.names for each in factors)
        is_driven = any(name in each.names for each in problem.residuals)
        remembers = any(isinstance(each, KernelMemory | Delayed) for each in analysis.operators(self.time))
        has_reader = self.accuracy.follows_transients or not all(
            analysis.level(each, self.time) for each in problem.outputs
        )
        return not is_plain or is_driven or remembers or has_reader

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
        can_search = not removable_quotients(problem.analysis.nodes)
        for row in problem.partials:
            for rate, other in product(row, row):
                order, lower = (each.operators[self.time].order for each in (rate, other))
                if order.value <= 0 or other.unknown != rate.unknown or not lower.value <= 0:
                    continue
                ratio = problem.analysis.near_start(row[other] / row[rate])
                bends = self._order_in_space(other) - self._order_in_space(rate)
                if problem.analysis.is_linear and (bends or not ratio.names - {problem.names[self.time]}):
                    continue
                values = survey(ratio, problem.axes, narrow=can_search, coarse=True).values
                speeds = np.abs(finite(values)) * self._wavenumber**bends
                with np.errstate(divide="ignore", over="ignore"):
                    times.append(speeds.max() ** (-1 / highest_value(order - lower, problem.axes)))
        return float(min(times))

    def _order_in_space(self, term: Term) -> float:
        orders = [each.order for axis, each in enumerate(term.operators) if axis != self.time]
        return max(highest_value(order, self.problem.axes) for order in orders)

    @cached_property
    def _wavenumber(self) -> float:
        """Of the longest wave."""
        return math.pi / float(np.diff(self.problem.analysis.extents()).max())
