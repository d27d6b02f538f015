"""What a pass can learn from the one before: how long its steps may be, and where to start Newton's method.

Neither changes what a step must satisfy, so the two passes stay independent evidence.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fracreg.api import Array
from fracreg_collocation.marching.shapes import to_chebyshev
from fracreg_collocation.marching.step import State, edges_of, series_of

_SAME_PATH = 1e-3
"""A pass that has strayed from the earlier one by this share of its size gains nothing from it."""


class Guide:
    """An earlier pass. `demands` has, for each of its elements, the length over the longest that would have passed."""

    def __init__(self, state: State, demands: Sequence[float]) -> None:
        self.state, self.edges = state, edges_of(state)[0]
        self.effort = np.append(0, np.cumsum(demands))
        """How many steps of the longest length it takes to reach each edge."""

    def longest_step(self, time: float, stop: float) -> float:
        """From a time, by the earlier pass's errors in the stretch ahead. Those after a `stop` do not count."""
        reached = np.interp(time, self.edges, self.effort) + 1
        end = float(np.interp(reached, self.effort, self.edges, right=np.inf))
        return end - time if end < stop else np.inf

    @cached_property
    def _series(self) -> list[tuple[Array, Array]]:
        found = []
        for block in range(len(self.state.tracks)):
            series, forms = series_of(self.state, block)
            size = series.shape[1] - int(forms[0, 2])
            singular = (forms[:, 0] != 0) | (forms[:, 1] != 1)
            found.append((to_chebyshev(size) @ series[:, :size], singular))
        return found

    def values(self, block: int, times: Array, start: Array) -> Array | None:
        """A block at the times of some nodes, unless the pass at hand, which is at `start`, has left this one."""
        series, singular = self._series[block]
        element = self.edges[1:-1].searchsorted(times)
        if singular[element].any():
            return None
        left, right = self.edges[element], self.edges[element + 1]
        angles = np.arccos((2 * (times - left) / (right - left) - 1).clip(-1, 1))
        values = (np.cos(angles[:, None, None] * np.arange(series.shape[1])) @ series[element])[:, 0]
        spread = np.abs(values[1] - values[0]) + _SAME_PATH * np.abs(values).max(axis=0)
        return np.asarray(values) if (np.abs(values[0] - start) <= spread).all() else None
