"""Piecewise Legendre series that follow a function to rounding, from its values alone.

Method: a cell whose last coefficients are not small is halved. One that starts at a known singular point is graded
toward it at once, since halving would take hundreds of rounds.
Cost: a few dozen calls of the function, each for all the cells that are left.
Source: Pachón, Platte and Trefethen, IMA J. Numer. Anal. 30, 2010.
"""

from collections.abc import Callable

import numpy as np

from fracreg.arrays import Array
from fracreg.numerics import legendre
from fracreg.numerics.grading import graded

NODES = 26
"""More than any solver's elements have, so that those are followed exactly."""
_RESOLVED = 1e-13
_UNFELT = 1e-15
"""An error that adds this share to the whole integral is let be. Next to a singular point it is only rounding."""
_DEEPEST = 1e-150
"""The share of a cell down to which it is graded. The square of such a length is still a float."""
_FEWEST_FLOATS = 1024
"""In a cell, so that its nodes stay apart."""
_MOST_ROUNDS, _MOST_VALUES = 60, 30_000_000

Sampler = Callable[[Array], Array]
"""Gives a row of values for each point."""


def series_on(function: Sampler, low: Array, high: Array, count: int) -> Array:
    """The coefficients by cell, term and column."""
    nodes = low[:, None] + (high - low)[:, None] * (1 + legendre.gauss(count)[0]) / 2
    return np.asarray(legendre.analysis(count) @ function(nodes.ravel()).reshape(*nodes.shape, -1))


def approximate(function: Sampler, edges: Array, singular: Array) -> tuple[Array, Array]:
    """A refinement of some edges, and the coefficients on it."""
    low, high = edges[:-1], edges[1:]
    lows: list[Array] = []
    found: list[Array] = []
    usual = None
    for round_ in range(_MOST_ROUNDS):
        series = series_on(function, low, high, NODES)
        lengths, sizes = high - low, np.abs(series).sum(axis=1)
        usual = np.nansum(lengths[:, None] * sizes, axis=0) / lengths.sum() if usual is None else usual
        floats = lengths / np.spacing(np.maximum(np.abs(low), np.abs(high)))
        # Rounding the nodes moves each value by the slope times the spacing of floats.
        noise = NODES * np.abs(series[:, 1:]).sum(axis=1) / floats[:, None]
        noise += _UNFELT * usual * ((edges[-1] - edges[0]) / lengths)[:, None]
        rough = (np.abs(series[:, -2:]).sum(axis=1) > _RESOLVED * np.maximum(sizes, usual) + noise).any(axis=1)
        at_singular = np.isin(low, singular)
        rough &= (floats > 2 * _FEWEST_FLOATS) & ~(at_singular & (round_ > 0))
        rough &= round_ + 1 < _MOST_ROUNDS and sum(each.size for each in found) + series.size < _MOST_VALUES
        lows.append(low[~rough])
        found.append(series[~rough])
        if not rough.any():
            break
        parts = [_divided(*cell) for cell in zip(low[rough], high[rough], at_singular[rough], strict=True)]
        low, high = np.concatenate([each[:-1] for each in parts]), np.concatenate([each[1:] for each in parts])
    starts = np.concatenate(lows)
    order = np.argsort(starts)
    return np.append(starts[order], edges[-1]), np.concatenate(found)[order]


def _divided(low: float, high: float, is_singular: bool) -> Array:
    if not is_singular:
        return np.array([low, (low + high) / 2, high])
    return graded(low, high, max(_DEEPEST, _FEWEST_FLOATS * np.spacing(abs(low)) / (high - low)))
