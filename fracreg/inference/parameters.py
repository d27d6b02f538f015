"""A parameter that a fit learns."""

import math
from typing import NamedTuple


class Parameter(NamedTuple):
    """A start and its bounds."""

    initial: float
    low: float
    high: float

    def inside(self, value: float, margin: float = 1e-6) -> float:
        """The nearest value that is off the bounds by a share of the range."""
        low, high = (
            margin * min(self.high - self.low, max(abs(end), abs(self.initial)) or 1) for end in (self.low, self.high)
        )
        return min(
            max(value, self.low + low if math.isfinite(low) else self.low),
            self.high - high if math.isfinite(high) else self.high,
        )
