"""One unknown through time: its derivatives at the end of the last element, and its memory.

On each element the free function is the derivative numbered `lead`, given by its values at the Radau nodes. Level k
means the k-th derivative, or for negative k a repeated integral. An operator of any order is the fractional
integral, of order below 1, of the level at that order's ceiling.
"""

from functools import cache, lru_cache
from typing import Any

import numpy as np
from scipy.special import rgamma

from fracreg.api import Array, legendre
from fracreg_collocation.history import History


@cache
def unit_nodes(count: int) -> Array:
    """The Radau nodes on [0, 1]."""
    return np.asarray((1 + legendre.radau(count)) / 2)


def integration(count: int, order: Any) -> Array:
    """The fractional integral on [0, 1], from values at the nodes to values at the nodes."""
    table = legendre.integral_polynomials(legendre.radau(count), order, count)
    return np.asarray((unit_nodes(count) ** order)[..., None] * table @ legendre.radau_analysis(count))


@cache
def repeated_integration(count: int, times: int) -> Array:
    """Each integral is of the last one's interpolant, as in a first-order system, which is stable if stiff."""
    return np.linalg.matrix_power(integration(count, 1.0), times)


def _level_matrix(count: int, depth: int, order: Any) -> Array:
    """The integral of some order of the level `depth` below the lead."""
    matrix = integration(count, min(depth, 1) + order)
    return matrix @ repeated_integration(count, depth - 1) if depth > 1 else matrix


@lru_cache(maxsize=4096)
def _constant_rule(count: int, depth: int, order: float) -> tuple[Array, Array, Array]:
    """For the integral of some order of the level `depth` below the lead: its matrix and its Taylor part."""
    powers = np.arange(depth) + order
    return _level_matrix(count, depth, order), unit_nodes(count)[:, None] ** powers * rgamma(powers + 1), powers


@cache
def _expansion(count: int, below: int, above: int) -> Array:
    """From start values and nodal values on [0, 1] to the Legendre series of every level."""
    size = count + 1
    interpolate = np.eye(count, size)
    interpolate[-1, -1] = 1  # At the Radau nodes, the last two polynomials are equal.
    levels: list[Array] = [np.zeros((size, below + count))]
    levels[0][:count, below:] = legendre.radau_analysis(count)
    for column in reversed(range(below)):
        levels.insert(0, np.polynomial.legendre.legint(interpolate @ levels[0], lbnd=-1, scl=0.5))
        levels[0][0, column] += 1
    levels += [2**times * legendre.differentiation(size, times) @ levels[below] for times in range(1, above + 1)]
    return np.stack(levels)


class Track:
    """An unknown, with an optional trailing axis for space."""

    def __init__(self, starts: Array, lowest: int, remembered: set[int], span: float, count: int) -> None:
        self.ends = np.concatenate([np.zeros((-lowest, *starts.shape[1:])), starts])
        """The levels from `lowest` up to, but not including, the highest order."""
        self.lowest, self.count, self.lead = lowest, count, len(starts)
        self.histories = {level: History(span, count, starts.shape[1:]) for level in remembered}
        self.free = np.zeros((count, *starts.shape[1:]))
        """The lead's values on the last element."""
        self.series: list[Array] = []

    def operator(self, level: int, order: Any, length: float, rung: float) -> tuple[Array, Any]:
        """The integral of some order of a level, at the next element's nodes, as matrix @ free + offset."""
        starts, depth = self.ends[level - self.lowest : self.lead - self.lowest], self.lead - level
        if isinstance(order, float):
            matrix, taylor, powers = _constant_rule(self.count, depth, order)
            matrix, offset = matrix * length ** (depth + order), (taylor * length**powers) @ starts
            return matrix, (offset + self.histories[level].value(order, rung)) if order else offset
        matrix = _level_matrix(self.count, depth, order.T) * (length ** (depth + order.T))[..., None]
        offset = self.histories[level].value(order, rung)
        for k, start in enumerate(starts):
            taylor = ((length * unit_nodes(self.count)) ** (k + order.T) * rgamma(k + order.T + 1)).T
            offset = offset + (taylor * start if order.ndim == 2 else np.multiply.outer(taylor, start))
        return matrix, offset

    def expand(self, free: Array, length: float) -> Array:
        """The Legendre series of every level k on an element, each times length^k."""
        below = self.lead - self.lowest
        starts = (self.ends[:below].T * length ** np.arange(self.lowest, self.lead)).T
        data = np.concatenate([starts, free * length**self.lead])
        return np.asarray(_expansion(self.count, below, len(self.ends) - below) @ data)

    def jump(self, levels: Array, level: int, length: float) -> Any:
        """By how much a level that is not held continuous jumps at the start of an element."""
        series = levels[level - self.lowest]
        return (series[::2].sum(axis=0) - series[1::2].sum(axis=0)) / length**level - self.ends[level - self.lowest]

    def advance(self, free: Array, levels: Array, length: float, rung: float, last: bool) -> None:
        """Accept an element."""
        self.series.append(levels[-self.lowest])
        for level, history in () if last else self.histories.items():
            impulse = self.jump(levels, level - 1, length) if level > self.lead else None
            history.advance(rung, levels[level - self.lowest] * length ** (1 - level), impulse)
        self.ends = (levels[:-1].sum(axis=1).T / length ** np.arange(self.lowest, self.lowest + len(self.ends))).T
        self.free = free
