"""Fourier features: which waves a network gets, as formulas in its coordinates.

They give saved weights their meaning, so a change in `carriers` needs a new `layout_version`.
"""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from fracreg.api import Array, Expr, Interval, StudyError
from fracreg.errors import quote
from fracreg.language.tree import ONE, symbol
from fracreg.language.vocabulary import call
from fracreg_mlp.inputs import COORDINATES

_SPACING = 10.0
"""Radians over the range between neighbouring waves. Amplitudes that turn by half of that fill the gaps with ease."""
_MOST_WAVES = {1: 80, 2: 2, 3: 1, 4: 1}
"""Along an axis, by the number of axes, since each product of waves takes an output of the network."""
_PERIODS_PER_PIECE = 1.25
"""Sixteen Gauss nodes follow so many to 1e-8."""
_MOST_PERIODS = 2000
"""The matrix of a memory operator then takes several gigabytes."""


def _length(interval: Interval) -> float:
    """Of the axis itself."""
    scale, power = interval.unmapping
    return float(scale * (interval.stop**power - interval.start**power))


def automatic(interval: Interval, axes: int) -> list[float]:
    """In one variable, even steps up to the highest frequency, through the fastest that the problem suggests.

    Where those would be too many, the waves are the problem's own, from the fastest down.
    """
    length, chosen = _length(interval), list(interval.frequencies[: _MOST_WAVES[axes]])
    if chosen and axes == 1:
        step = chosen[0] / math.ceil(chosen[0] * length / _SPACING)
        count = min(round(interval.highest_frequency / step), _MOST_WAVES[axes])
        if count >= round(chosen[0] / step):
            chosen = [step * each for each in range(1, count + 1)]
    if interval.periodic:
        chosen = [2 * math.pi / length * round(each * length / (2 * math.pi)) for each in chosen]
    return sorted(set(chosen) - {0})


def given(frequencies: Sequence[Any], intervals: Sequence[Interval]) -> list[list[float]]:
    """A user's frequencies, as a list for each axis."""
    by_axis = list(frequencies) if any(isinstance(each, list) for each in frequencies) else [list(frequencies)]
    if len(by_axis) != len(intervals):
        raise StudyError(
            f"basis.frequencies = {quote(frequencies)} must have a list for each of the {len(intervals)} coordinates, "
            "in the domain's order. A list may be empty."
        )
    for own, interval in zip(by_axis, intervals, strict=True):
        if own and interval.infinite:
            raise StudyError("basis.frequencies has waves along an infinite coordinate. Leave its list empty.")
        if max(own, default=0) * _length(interval) > 2 * math.pi * _MOST_PERIODS:
            raise StudyError(
                f"basis.frequencies has {max(own):g}, which makes over {_MOST_PERIODS:,} periods. Lower it, or shorten "
                "the domain."
            )
    return by_axis


def wave_edges(interval: Interval, frequencies: Sequence[float]) -> Array:
    """Pieces that are even along the axis itself, each with about one period of the fastest wave."""
    periods = max(frequencies, default=0) * _length(interval) / (2 * math.pi)
    power = interval.unmapping[1]
    even = np.linspace(interval.start**power, interval.stop**power, max(math.ceil(periods / _PERIODS_PER_PIECE), 1) + 1)
    return np.concatenate([[interval.start], even[1:-1] ** (1 / power), [interval.stop]])


def carriers(intervals: Sequence[Interval]) -> list[Expr]:
    """The products over the axes of 1, and of the cosine and the sine of each frequency. The first is 1."""
    by_axis = []
    for name, interval in zip(COORDINATES, intervals, strict=False):
        scale, power = interval.unmapping
        position = scale * (symbol(name) ** power - interval.start**power)
        frequencies = interval.resolved.get("frequencies", [])
        by_axis.append([ONE, *(call(wave, each * position) for each in frequencies for wave in ("cos", "sin"))])
    return [math.prod(each, start=ONE) for each in product(*by_axis)]
