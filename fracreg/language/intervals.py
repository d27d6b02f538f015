"""Interval arithmetic on trees: bounds that hold over whole boxes, where samples could miss something.

Method: a function is monotonic between its turns, so its extremes over an interval are among its values at the ends
and at the turns inside. Each node is bounded from the bounds of its arguments. Where one leaf appears twice the bounds
are too wide, by an amount that shrinks with the box. A function whose turns are not known is sampled instead, and its
bounds are widened by what a polynomial through the samples leaves in doubt.
Cost: a few array operations for each node, for any number of boxes at once.
Source: Moore, Kearfott and Cloud, Introduction to Interval Analysis, SIAM, 2009.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from fracreg.arrays import Array
from fracreg.language.functions import Function
from fracreg.language.tree import Expr
from fracreg.numerics import legendre

Bounds = Array
"""The lower and the upper bounds, along the first axis."""

_ROUNDING = 2 * np.finfo(float).eps
_LARGEST, _SMALLEST = np.finfo(float).max, np.finfo(float).smallest_subnormal
_SAMPLES, _BETWEEN, _DOUBT = 9, 33, 4
"""The polynomial through so many samples is read at so many points, and errs by this times its last coefficients."""


@lru_cache(maxsize=64)
def _turns(function: Function) -> tuple[Array, Array]:
    """All those of a table, and the lowest and the highest."""
    turns = np.array(function.turns)
    values = function.values(turns)
    return turns, turns[[values.argmin(), values.argmax()]]


def _turns_of_table(function: Function, low: Array, high: Array) -> Array:
    """The two inside an interval. If it holds more, the table's own extremes bound them."""
    turns, extremes = _turns(function)
    first, stop = turns.searchsorted(low), turns.searchsorted(high)
    inside = np.clip(turns[np.array([first, stop - 1]).clip(0, len(turns) - 1)], low, high)
    return np.where(stop - first > 2, extremes.reshape(-1, *[1] * low.ndim), inside)


def _candidates(function: Function, bounds: Bounds) -> Array:
    """The values of an argument at which a function may take its extremes, along the first axis."""
    if not function.turns:
        return bounds
    low, high = bounds
    if function.knots is not None:
        return np.concatenate([bounds, _turns_of_table(function, low, high)])
    turns = np.reshape(function.turns, (-1,) + (1,) * low.ndim)
    if function.period:
        turns = low + (turns - low) % function.period
    return np.concatenate([bounds, np.minimum(np.maximum(turns, low), high)])


def _from_samples(node: Expr, varying: Expr, bounds: Bounds) -> Bounds:
    """For a function of one argument that varies."""
    low, high = bounds[..., None]
    points = low + (high - low) * (1 + legendre.lobatto(_SAMPLES)[0]) / 2
    values = node.content.values(*(points if arg is varying else np.float64(arg.value) for arg in node.args))
    series = values @ legendre.lobatto_analysis(_SAMPLES).T
    between = series @ legendre.vandermonde(np.linspace(-1, 1, _BETWEEN), _SAMPLES).T
    doubt = _DOUBT * np.abs(series[..., -2:]).sum(axis=-1) + np.abs(np.diff(between, 2)).max(axis=-1) / 4
    return np.array([between.min(axis=-1) - doubt, between.max(axis=-1) + doubt])


def _bound_call(node: Expr, known: Mapping[Expr, Bounds]) -> Bounds:
    varying = [arg for arg in node.args if not arg.is_number]
    if not varying:  # A constant that has overflowed.
        shape = [2, *(1 for _ in range(1, max((each.ndim for each in known.values()), default=2)))]
        return np.full(shape, node.content.values(*(np.float64(arg.value) for arg in node.args)))
    # Each argument's candidates lie along an axis of their own, so that every combination is tried.
    arguments: list[Any] = []
    place = 0
    for arg in node.args:
        if arg.is_number:
            arguments.append(np.float64(arg.value))
            continue
        candidates = _candidates(node.content, known[arg])
        shape = [1] * len(varying)
        shape[place], place = len(candidates), place + 1
        arguments.append(candidates.reshape(*shape, *candidates.shape[1:]))
    values = np.asarray(node.content.values(*arguments), dtype=float)
    values = values.reshape(-1, *values.shape[len(varying) :])
    # A candidate outside the function's domain gives NaN, which fmin and fmax pass over.
    bounds = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
    if not node.content.wavy or len(varying) > 1:
        return bounds
    if reach := node.content.wavy(*(arg.value if arg.is_number else None for arg in node.args)):
        within = known[varying[0]].clip(-reach, reach)
        is_wavy = within[0] < within[1]
        least, most = _from_samples(node, varying[0], within[:, is_wavy])
        bounds[:, is_wavy] = np.fmin(bounds[0, is_wavy], least), np.fmax(bounds[1, is_wavy], most)
    return bounds


def _widened(bounds: Bounds) -> Bounds:
    """Bounds that allow for the rounding, the overflow and the underflow of one operation."""
    low, high = np.minimum(bounds[0], _LARGEST), np.maximum(bounds[1], -_LARGEST)
    return np.array([low - _ROUNDING * np.abs(low) - _SMALLEST, high + _ROUNDING * np.abs(high) + _SMALLEST])


def enclose(nodes: Sequence[Expr], leaves: Mapping[Expr, Bounds], rounding: bool = False) -> dict[Expr, Bounds]:
    """Bounds on all the nodes that are not constant, which must come after their arguments.

    The bounds of the leaves must broadcast together. With `rounding`, the bounds hold what exact arithmetic would give.
    """
    known = dict(leaves)
    with np.errstate(all="ignore"):
        for node in nodes:
            if node not in known and not node.is_number:
                bounds = _bound_call(node, known)
                known[node] = _widened(bounds) if rounding and not node.content.jumps else bounds
    return known
