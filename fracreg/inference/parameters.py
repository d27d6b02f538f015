"""A parameter that a fit learns."""

import math
from typing import NamedTuple

_LEAST_SHARE = 0.01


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

    def size_at(self, value: float) -> float:
        """What counts as a large change. A value near 0 takes it from the start."""
        return max(abs(value), _LEAST_SHARE * (abs(self.initial) or 1))
