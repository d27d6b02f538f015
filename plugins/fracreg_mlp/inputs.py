"""The inputs of the first layer, as formulas in the coordinates.

They give saved weights their meaning, so a change here needs a new `layout_version`.
"""

import math
from collections.abc import Sequence

from fracreg.api import Expr, Interval
from fracreg.language.tree import symbol
from fracreg.language.vocabulary import call

COORDINATES = ("p", "q", "r", "s")
_MOST_CORNERS = 4
"""Each adds inputs, and beyond so many the network is better off without them."""
_LOG_SCALE, _LOG_OFFSET = 0.3, 0.01
"""The logarithm of the share of the range then runs from -0.4 to 1, like the other inputs."""
_SPREADING = 0.4
"""By the end of time, a corner is rounded off over this distance, with the range of space counted as 2."""
_CORNER_HEIGHT = 4
_LEAST_ROUNDING = 1e-12
"""Keeps the rounded corner defined at the corner itself at the start."""


def _corner_inputs(offset: Expr, interval: Interval, age: Expr | None) -> list[Expr]:
    """What a solution has at a breakpoint: a jump in its highest derivative, and one in the next."""
    size, order = call("abs", offset), max(interval.order, 1)
    if age is not None and interval.role == "space":
        # A corner in a coefficient is rounded off within a distance that grows with time.
        rounded = offset**2 + (_SPREADING * age) ** 2 + _LEAST_ROUNDING
        return [_CORNER_HEIGHT * size ** (order + 1) / rounded ** (order / 2)]
    return [size ** (order + 1), offset * size ** (order - 1) if order > 1 else size]


def _plain(share: Expr, interval: Interval) -> list[Expr]:
    """A periodic coordinate goes around a circle."""
    return [call(name, 2 * math.pi * share) for name in ("cos", "sin")] if interval.periodic else [2 * share - 1]


def features(intervals: Sequence[Interval], singular: bool) -> list[Expr]:
    """Each coordinate on [-1, 1]. If `singular`, also what a smooth network lacks: a logarithm, and corners."""
    shares = [
        (symbol(name) - each.start) / (each.stop - each.start)
        for name, each in zip(COORDINATES, intervals, strict=False)
    ]
    inputs = [each for share, interval in zip(shares, intervals, strict=True) for each in _plain(share, interval)]
    if not singular:
        return inputs
    age = next((share for share, each in zip(shares, intervals, strict=True) if each.role == "time"), None)
    corner_in_space = any(each.role == "space" and each.breakpoints for each in intervals)
    for share, interval in zip(shares, intervals, strict=True):
        # With a logarithm, a network could leave its initial values before the first point and ignore its waves.
        starts_as_wave = bool(interval.frequencies) and not interval.mapped
        if interval.rough_ends == (True, False) and not (corner_in_space or starts_as_wave):
            inputs.append(1 + _LOG_SCALE * call("log", share + _LOG_OFFSET))
        for point in interval.breakpoints[:_MOST_CORNERS]:
            offset = 2 * (share - (point - interval.start) / (interval.stop - interval.start))
            inputs += _corner_inputs(offset, interval, age)
    return inputs
