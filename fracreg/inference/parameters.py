"""A parameter that a fit learns."""

import math
from typing import NamedTuple

_LEAST_SHARE = 0.01
_DECADES_FROM = 30
"""Bounds with more than this ratio are taken for those of a scale."""


class Parameter(NamedTuple):
    """A start and its bounds."""

    initial: float
    low: float
    high: float

    def inside(self, value: float, margin: float = 1e-6) -> float:
        """The nearest value that is off the bounds by a share of the range."""
        return min(max(value, self.low + self._gap(self.low, margin)), self.high - self._gap(self.high, margin))

    def _gap(self, bound: float, margin: float) -> float:
        size = max(abs(bound), abs(self.initial)) or 1
        return margin * min(self.high - self.low, size) if math.isfinite(bound) else 0.0

    def between(self, share: float) -> float:
        """The value at a share of the way between finite bounds. Those of a scale count in the logarithm."""
        low, high = self.low, self.high
        return float(low * (high / low) ** share) if self._is_scale else low + (high - low) * share

    @property
    def _is_scale(self) -> bool:
        return self.high > _DECADES_FROM * self.low > 0

    def span_at(self, value: float) -> float:
        """How fast `between` changes with the share, at some value."""
        return value * math.log(self.high / self.low) if self._is_scale else self.high - self.low

    def size_at(self, value: float, effective: float = math.inf) -> float:
        """What counts as a large change. `effective` is one that would change the model by its own size.

        A value near 0 takes it from the start.
        """
        usual = min(max(abs(value), _LEAST_SHARE * (abs(self.initial) or 1)), self.high - self.low)
        return min(usual, effective) if effective > 0 else usual
