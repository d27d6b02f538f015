"""Proposes the length of the next step.

Method: an element's error falls as its length to the power of the number of nodes, which gives the length that would
just meet the target. Lengths are rounded down to a ladder, so that an element's matrices serve again.
Source: Hairer and Wanner, Solving Ordinary Differential Equations II, Springer, 1996, section IV.8.
"""

import math
from collections import deque
from collections.abc import Sequence

from fracreg_collocation.marching.control import TARGET, Accuracy
from fracreg_collocation.marching.shapes import Shape

_RUNG = 0.2
"""The spacing of the ladder in the logarithm of the length. Steps are then 10% shorter than they might be."""
_ON_A_RUNG = 1e-8
"""A length this close below a rung is on it, but for rounding."""
_ROUND_UP = math.exp(_RUNG / 3)
"""The target leaves room for a step this much longer, which wins back most of what rounding down loses."""
_NEXT_RUNG = math.exp(-_RUNG / 2)
"""A factor that takes a length to the rung below."""
_MOST_GROWTH = 7.0
"""From one element to the next. Tuned: longer ones are mostly rejected."""
_LEAST_RATIO = 1e-30
_AFTER_FAILURE = 0.3
"""The factor on the length when Newton's method has failed."""
_SOLVABLE, _RECOVERY = 0.5, 1.15
"""Later steps then stay below this share of that length, a limit that grows by this factor with each step."""
_TREND = 0.6
"""The share of the last step's growth that the next is expected to repeat."""
_KEPT_ARRIVALS = 8
LEAST_SHARE = math.sqrt(math.ulp(0.0))
"""Of the span, in one element."""

_FIRST_RATE = 0.7
"""A first element's error is at first taken to fall at this share of the rate for a smooth function of its shape."""
_SLOWEST_RATE = 0.02
"""The least power of the length with which it is taken to fall."""
_EARLY, _EARLY_CUT = 1e-3, 0.03
"""While it exceeds `_EARLY` of its segment, `_EARLY_CUT` of it is kept, since the rate is not yet that of a start."""
_BOLDEST_CUT = 1e-5
"""Later it keeps this times the square of its share of the segment, and so reaches any depth in a few tries."""
_HASTE = 0.25
"""While Newton's method fails on it, it also shrinks by this power of its share of the segment."""


class StepSizes:
    """For one pass over a span of time."""

    def __init__(self, accuracy: Accuracy, span: float) -> None:
        self.nodes, self.tolerance, self.phase, self.span = accuracy.nodes, accuracy.tolerance, accuracy.phase, span
        self.fading, self._solvable = accuracy.fading, math.inf
        self._arrivals: deque[float] = deque(maxlen=_KEPT_ARRIVALS)

    def on_ladder(self, length: float) -> float:
        """The longest length on the ladder that is not above one."""
        rung = math.ceil(math.log(self.span / length) / _RUNG - self.phase - _ON_A_RUNG)
        return self.span * math.exp(-_RUNG * (rung + self.phase))

    def arrival(self, remaining: float, stop: float) -> float:
        """The length that reaches a breakpoint. Between even ones it is always the same, and not just nearly so."""
        margin = min(2 * math.ulp(stop), _ON_A_RUNG * remaining)
        for length in self._arrivals:
            if abs(length - remaining) <= margin:
                return length
        self._arrivals.append(remaining)
        return remaining

    def factor(self, ratio: float) -> float:
        """By which a length could change, for its error to meet the target."""
        return float(min((TARGET / max(ratio, _LEAST_RATIO)) ** (1 / self.nodes), _MOST_GROWTH))

    def after_rejection(self, length: float, ratio: float) -> float:
        """For another try at the same element."""
        if math.isinf(ratio):
            self._solvable = _SOLVABLE * length
            return self.on_ladder(length * _AFTER_FAILURE)
        return self.on_ladder(length * min(self.factor(ratio), _NEXT_RUNG))

    def after_acceptance(self, length: float, ratio: float, before: float, elapsed: float) -> float:
        """For the element after one that began `elapsed` after a singular point, and followed one of length `before`.

        Near that point, lengths grow geometrically at a steady error.
        """
        trend = max(1.0, min(1 + length / elapsed, length / before)) ** _TREND
        self._solvable *= _RECOVERY
        return self.on_ladder(min(length * min(self.factor(ratio) * trend * _ROUND_UP, _MOST_GROWTH), self._solvable))

    def after_opening(self, length: float, ratio: float, shape: Shape) -> float:
        """For the element after a first one.

        At a distance from a singular point, Legendre coefficients fall by (√g + 1)/(√g - 1) each, if the element
        multiplies that distance by g. So the tolerance sets g.
        """
        decay = self.tolerance ** (-1 / self.nodes)
        growth = ((decay + 1) / (decay - 1)) ** 2 - 1
        if shape.is_regular:
            growth = max(growth, self.factor(ratio))
        return self.on_ladder(length * min(growth, _MOST_GROWTH))

    def within_strip(self, strip: float, ratio: float, rejected: float) -> float:
        """For a first element whose error does not fall, and is allowed only because it lies deep inside a strip."""
        length = min(strip * min(TARGET / ratio, 1) ** (1 / self.fading), rejected * _AFTER_FAILURE)
        return self.on_ladder(length) if length > LEAST_SHARE * self.span else 0.0

    def shorter_opening(self, rejected: Sequence[tuple[float, float]], shape: Shape, segment_length: float) -> float:
        """For another try at a first element, from the lengths and ratios so far, at the rate that those show."""
        length, ratio = rejected[-1]
        share = length / segment_length
        if math.isinf(ratio):
            return self.on_ladder(length * _AFTER_FAILURE * share**_HASTE)
        rate = shape.stretch * self.nodes * _FIRST_RATE
        if len(rejected) > 1 and math.isfinite(rejected[-2][1]):
            longer, its_ratio = rejected[-2]
            rate = max(math.log(its_ratio / ratio) / math.log(longer / length), _SLOWEST_RATE)
        least_cut = _BOLDEST_CUT * share**2 if share < _EARLY else _EARLY_CUT
        cut = max((TARGET / ratio) ** (1 / rate), least_cut)
        return self.on_ladder(max(length * min(cut, _NEXT_RUNG), LEAST_SHARE * self.span))
