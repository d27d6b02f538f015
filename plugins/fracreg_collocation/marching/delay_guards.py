"""The further tests of a step whose equations hold delays.

A delay may bring back something brief, which then falls between the nodes. And it can make a mode grow whose period is
a few lags, which frozen coefficients do not show, and which a longer step would damp while it is below the tolerance.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from fracreg.api import Expr, Problem
from fracreg.language.operators import Delayed
from fracreg.language.survey import highest_value
from fracreg_collocation.marching.between import cut_at, interpolation, strays
from fracreg_collocation.marching.delays import past_values, pieces_near
from fracreg_collocation.marching.guards import Guards
from fracreg_collocation.marching.history import Trail
from fracreg_collocation.marching.position import Attempt
from fracreg_collocation.marching.rules import Rules
from fracreg_collocation.marching.segments import Segment
from fracreg_collocation.marching.step import Step, data_on

_FEW_PIECES = 3
"""An element whose image covers no more of the past has nodes about as close as those were."""
_FAINT = 1e-13
"""Of its size. An echo counts down to this, since an equation may take away its background."""
_HARMLESS_TURN = 0.3
"""A mode that turns by less than this within a lag only loses some damping. One needs about 1.5 to be born of it."""


def _gains(problem: Problem) -> list[tuple[Expr, float]]:
    """Each factor of the equations over that of their highest derivative, with the orders that lie between the two."""
    time, found = problem.time or 0, []
    for factors in problem.partials:
        present = [term for term in factors if not isinstance(term.operators[time], Delayed)] or list(factors)
        orders = {term: highest_value(term.operators[time].order, problem.axes) for term in factors}
        lead = max(present, key=orders.__getitem__)
        found += [(each / factors[lead], orders[lead] - orders[term]) for term, each in factors.items() if term != lead]
    return found


class DelayGuards:
    """For one pass."""

    def __init__(self, problem: Problem, rules: Sequence[Rules], guards: Guards) -> None:
        self.rules, self.guards, self.gains = rules, guards, _gains(problem)
        self.lags = [lag for own in rules for lag in own.lags.values()]
        self.feels_lag = problem.space is not None or problem.scope.whole
        """Whether the equations have been found fast enough for a lag to matter. In space, some mode always is."""

    def _lag(self, start: float, length: float) -> float:
        times = np.array([start, start + length])
        return min(float((times - each.at(times)).max()) for each in self.lags)

    def _following_modes(self, start: float, length: float) -> float:
        return self.guards.following_lag(self._lag(start, length))

    def longest(self, start: float, length: float) -> float:
        """The limit on an element that is about to be tried."""
        return self._following_modes(start, length) if self.feels_lag else math.inf

    def objection(self, segment: Segment, attempt: Attempt) -> float | None:
        """A shorter length, if a step fails either test."""
        start, step = attempt.step.element.start, attempt.step
        if not self.feels_lag and (longest := self._following_modes(start, attempt.length)) < attempt.length:
            lag, speed = self._lag(start, attempt.length), self._speed(step)
            self.feels_lag = not speed * lag < _HARMLESS_TURN
            if self.feels_lag:
                return self.guards.sizes.on_ladder(longest)
            if shorter := self._against_lost_damping(segment, attempt, speed**2 * lag):
                return shorter
        shares = [self._echo(segment, step, block, index) for block, own in enumerate(self.rules) for index in own.lags]
        return cut_at(attempt.length, min(shares)) if min(shares) < 1 else None

    def _speed(self, step: Step) -> float:
        """About the largest |λ| that the factors of the equations allow."""
        sizes = [(np.abs(step.equations.values_of(gain)).max(), order) for gain, order in self.gains]
        return float(np.max([size ** (1 / order) if order > 0 else math.inf for size, order in sizes], initial=0))

    def _against_lost_damping(self, segment: Segment, attempt: Attempt, rate: float) -> float | None:
        """However short, a lag may add some rate to the growth of a mode that rings. Steps must then follow it."""
        guards, element = self.guards, attempt.step.element
        modes = attempt.step.equations.modes(segment.orders)
        modes = modes[(modes.imag != 0) & ((modes.real + rate) * (guards.stop - element.start) > 1)]
        if not len(modes):
            return None
        if (speed := max(np.abs(modes).max(), rate)) * attempt.length > guards.most_turn:
            return guards.sizes.on_ladder(guards.most_turn / speed)
        likely = modes.real + np.abs(modes) ** 2 * self._lag(element.start, attempt.length) / 2
        guards.log.growth += attempt.length * max(likely.max(), 0)
        return None

    def _echo(self, segment: Segment, step: Step, block: int, index: int) -> float:
        """The share of the element at which a delayed term first strays from its interpolant, or else 1."""
        state, rule, lag = step.start, step.rules[block], self.rules[block].lags[index]
        trail, reach = state.tracks[block].histories[-1], np.append(0, rule.offsets)
        images = lag.images(segment, state.time, reach)
        assert isinstance(trail, Trail)
        if len(pieces := pieces_near(trail, images)) <= _FEW_PIECES:
            return 1.0
        middles = np.array([each.start[0] - images.anchor + each.length / 2 for each in pieces])
        rising = np.argsort(images.moves)
        offsets = np.sort(np.interp(middles, images.moves[rising], reach[rising]))
        offsets = offsets[offsets > 0]
        images = lag.images(segment, state.time, offsets)
        if not (is_past := images.since(state.time) <= 0).any():
            return 1.0

        past, shares = images._replace(moves=images.moves[is_past]), offsets[is_past] / step.element.length
        actual = past_values(trail, lag.level, past, partial(data_on, state.system, block))
        matrix = rule.matrices[index] if rule.matrices.ndim == 3 else rule.matrices[index, 0]
        at_nodes = matrix @ step.data[block][rule.shape.held :] + step.element.known[block][index]
        is_missed = strays(at_nodes, interpolation(step.element, shares), actual, _FAINT)
        return float(shares[is_missed].min(initial=1))
