"""The memory of a fractional integral as a sum of exponentials, so that each step costs the same.

t^(μ-1) / Γ(μ) = sin(πμ)/π ∫ exp(-λt) λ^(1-μ) d(log λ). The trapezoidal rule in log λ has fixed rates and weights
that depend on μ, so one set of modes serves every order in [0, 1], constant or not. Element lengths lie on the same
geometric ladder as the rates, which makes every table a slice of one that is computed once.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from scipy.special import exprel, ive

from fracreg.api import Array, legendre

STEP = 0.28
"""The ladder's spacing in log λ. The rule's relative error is about exp(-π²/STEP)."""
DEEPEST = 2200
"""The rung of the shortest element. Rung q has length exp(-STEP q) of the whole range."""
_SLOW, _FAST, _SPARE = 107, 35, 12
"""Modes below the rate of the whole range, modes above that of an element, and spare ones for a shorter element."""
_RUNGS = np.arange(-_SLOW, DEEPEST + _FAST + _SPARE + 1)


def _decays(scaled_rates: Array, nodes: int) -> Array:
    return np.asarray(np.exp(np.outer(-(1 + legendre.radau(nodes)) / 2, scaled_rates)))


def _moments(scaled_rates: Array, count: int) -> Array:
    """The integrals over [0, 1] of exp(-z (1 - s)) P_n(2s - 1)."""
    z, n = scaled_rates[:, None], np.arange(count)
    moments = np.where(z > 1, (1 - n * (n + 1) / np.maximum(z, 1)) / np.maximum(z, 1), n == 0)
    middle = (scaled_rates > 1e-17) & (scaled_rates < 1e9)
    moments[middle] = np.sqrt(np.pi / z[middle]) * ive(n + 0.5, z[middle] / 2)
    return np.asarray(moments)


@cache
def _table(function: Any, size: int) -> Array:
    table: Array = function(np.exp(STEP * np.arange(-_SLOW - DEEPEST, _RUNGS[-1] + 1)), size)
    return table


def _lookup(function: Any, size: int, rung: float, first: int, last: int) -> Array:
    """A table for the modes from `first` to `last` on an element of some rung."""
    if not isinstance(rung, int):
        exact: Array = function(np.exp(STEP * (_RUNGS[first:last] - rung)), size)
        return exact
    modes = slice(DEEPEST - rung + first, DEEPEST - rung + last)
    return _table(function, size)[:, modes] if function is _decays else _table(function, size)[modes]


class History:
    """The modes ∫ exp(-λ (t - s)) f(s) ds of one function, which may have a trailing axis for space."""

    def __init__(self, span: float, nodes: int, shape: tuple[int, ...]) -> None:
        self._span, self._nodes = span, nodes
        self._modes = np.zeros((0, *shape))
        self._past: list[tuple[float, Array, Any]] = []
        self._constant_weights: dict[float, Array] = {}

    def _weights(self, order: Any, count: int) -> Array:
        rest = np.asarray(1 - order)[..., None]
        weights = np.exp(rest * (STEP * _RUNGS[:count] - math.log(self._span))) * (STEP * rest * np.sinc(rest))
        # The slowest mode stands for all slower ones, whose weights form a geometric series.
        weights[..., :1] = np.exp(-rest * (STEP * _SLOW + math.log(self._span))) * np.sinc(rest) / exprel(-STEP * rest)
        return np.asarray(weights)

    def _gain(self, rung: float, series: Array, impulse: Any, first: int, last: int) -> tuple[Array, Array]:
        """How much of each mode is left after an element, and what the element adds."""
        left = _lookup(_decays, self._nodes, rung, first, last)[-1]
        left = left if series.ndim == 1 else left[:, None]
        gain = _lookup(_moments, len(series), rung, first, last) @ series
        return left, gain if impulse is None else gain + left * impulse

    def _cover(self, count: int) -> None:
        """Bring in faster modes, which only the last few elements can have fed."""
        first = len(self._modes)
        extra, fading = np.zeros((count - first, *self._modes.shape[1:])), np.ones(1)
        for rung, series, impulse in reversed(self._past):
            left, gain = self._gain(rung, series, impulse, first, count)
            extra, fading = extra + fading * gain, fading * left
            if fading.flat[0] < 1e-17:
                break
        self._modes = np.concatenate([self._modes, extra])

    def value(self, order: Any, rung: float) -> Any:
        """The past's share of the integral at the next element's nodes. The order may vary by node and place."""
        if not self._past:
            return 0.0
        count = _SLOW + math.ceil(rung) + _FAST
        if count > len(self._modes):
            self._cover(count + _SPARE)
        decays, modes = _lookup(_decays, self._nodes, rung, 0, count), self._modes[:count]
        if isinstance(order, float):
            if len(self._constant_weights.get(order, ())) < count:
                self._constant_weights[order] = self._weights(order, count + _SPARE)
            return decays @ (self._constant_weights[order][:count] * modes.T).T
        if order.ndim == 1:
            return (decays * self._weights(order, count)) @ modes
        return np.einsum("nj,nwj,jw->nw", decays, self._weights(order, count), modes)

    def advance(self, rung: float, series: Array, impulse: Any = None) -> None:
        """Take in an element's Legendre series times its length, after a point mass at its start."""
        wanted = _SLOW + math.ceil(rung) + _FAST + _SPARE
        count = min(wanted, len(self._modes))
        left, gain = self._gain(rung, series, impulse, 0, count)
        self._modes = left * self._modes[:count] + gain
        self._past.append((rung, series, impulse))
