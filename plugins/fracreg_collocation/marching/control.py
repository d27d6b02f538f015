"""The step controller: how large an element's error is, how large it may be, and how long the next one should be.

Method: the error is estimated by the last two Legendre coefficients of the solution on the element. It is measured
against the tolerance times the unknown's largest size so far. That estimate falls as the length to the power of the
number of nodes, which gives the next length. Lengths are rounded down to a ladder, so that matrices serve again.
Source: Hairer and Wanner, Solving Ordinary Differential Equations II, Springer, 1996, section IV.8.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fracreg.api import Array
from fracreg_collocation.marching.shapes import Shape
from fracreg_collocation.marching.step import Step
from fracreg_collocation.marching.system import System

_TAIL_WEIGHTS = (0.5, 1.0)
"""Of the last two coefficients. Both count, since symmetry may make either vanish."""
_ROUNDING = 1e-15
_LEAST_ERROR = 1e-290
"""Allowed in an unknown that is 0, which keeps ratios within the range of floats."""
_ROUGHLY_RIGHT = 0.5
"""A rejected element whose error is below this share of its size shows how large the unknown will become."""
_EXPECTED_SHARE = 0.1
"""Of that size, against which errors are measured until the unknown has grown to it."""
_NOISE_MARGIN = 4.0
"""An error within so many times one sample of the rounding noise is noise, which no shorter step would cure."""


class Accuracy(NamedTuple):
    """How finely one pass marches."""

    nodes: int
    """On each element."""
    tolerance: float
    floor: float = 1.0
    """Errors are measured against the present size, or against this share of the largest so far if that is more."""
    phase: float = 0.0
    """Shifts the ladder by a share of a rung, so that two passes share no edges."""
    expected: Sequence[Array] | None = None
    """Each block's sizes in an earlier pass, for unknowns that start from 0."""
    guarded: bool = True
    """Whether to look for hidden features and growing modes. An earlier pass may have shown that there are none."""
    nudges: bool = False
    """Whether to move the solution by a few roundings at each step, so that a comparison shows if that matters."""


class Scale(NamedTuple):
    """What one block's errors are measured against. It belongs to a state, and is never changed."""

    largest: Array
    """The largest size so far."""
    allowed: Array
    """The error that was allowed on the last element, by column."""
    floor: Array | float

    def transferred(self) -> "Scale":
        """On a finer mesh in space."""
        return self._replace(allowed=np.min(self.allowed), floor=np.min(self.floor))


class Measure(NamedTuple):
    """A step's error."""

    ratio: float
    """The error over the allowed one."""
    scales: Sequence[Scale]
    """For each block, with this step."""
    values: Sequence[Array]
    """For each block, the solution at the nodes."""


class ErrorControl:
    """Measures steps. With `watch_joins`, a jump in the lead derivative between elements counts as an error."""

    def __init__(self, accuracy: Accuracy, span: float, watch_joins: bool) -> None:
        self.accuracy, self.span, self.watch_joins = accuracy, span, watch_joins
        self.tolerance = max(accuracy.tolerance, _ROUNDING)
        self._from_zero: list[Array] = []
        self._expected: list[Array] = []

    def initial_scales(self, system: System, starts: Sequence[Array]) -> list[Scale]:
        """From each block's initial values."""
        sizes = [
            system.overall_size(block, system.local_sizes(block, np.abs(each))) for block, each in enumerate(starts)
        ]
        if not self._expected:
            self._from_zero = [size == 0 for size in sizes]
            earlier = self.accuracy.expected or sizes
            self._expected = [
                _EXPECTED_SHARE * each * zero for each, zero in zip(earlier, self._from_zero, strict=True)
            ]
        floor = self.accuracy.floor
        return [Scale(size, self._allowed(block, size, size, floor), floor) for block, size in enumerate(sizes)]

    def _allowed(self, block: int, local: Array, largest: Array, floor: Array | float) -> Array:
        scale = np.maximum(local, floor * np.maximum(largest, self._expected[block]))
        return np.asarray(self.tolerance * scale + _LEAST_ERROR)

    def _amplification(self, shape: Shape, order: float, length: float) -> float:
        """By how much the true error on a first element may exceed its last coefficients.

        They may fall only as a power. And above order 1, an error in the slope grows over the whole span.
        """
        return float(shape.count * (self.span / length) ** max(order - 1, 0))

    def newton_weights(
        self, system: System, scales: Sequence[Scale], orders: Sequence[float], length: float
    ) -> list[Array]:
        """For each block, what turns an error in its columns into a share of what Newton's method may leave."""
        return [
            system.influence(block)
            * min((self.span / length) ** max(order - 1, 0), _LARGEST_REACH)
            * NEWTON_MARGIN
            / scale.allowed
            for block, (scale, order) in enumerate(zip(scales, orders, strict=True))
        ]

    def measure(self, step: Step, scales: Sequence[Scale], orders: Sequence[float], shares: Sequence[float]) -> Measure:
        """A step's error.

        An unbounded unknown counts only by a share of its size, which falls toward its singular point as fast as the
        unknown grows. So its errors there are relative, and its huge first values set no scale for later ones.
        """
        system, element = step.start.system, step.element
        errors, new_scales, values = [], [], []
        for block, (rule, data, scale, share) in enumerate(zip(step.rules, step.data, scales, shares, strict=True)):
            shape, gauged = rule.shape, rule.gauges @ data
            magnitudes = np.abs(gauged)
            at_nodes = magnitudes[shape.count - 1] if shape.exponent < 0 else magnitudes[: shape.count].max(axis=0)
            local = system.local_sizes(block, at_nodes if share == 1 else share * at_nodes)
            error = self._error(step, block, magnitudes, orders[block]) * share
            overall = system.overall_size(block, local)
            if element.opens and not step.start.edges:
                self._expect(block, system.overall_size(block, error), overall, shape)
            largest = np.maximum(scale.largest, overall)
            errors.append(error)
            new_scales.append(Scale(largest, self._allowed(block, local, largest, scale.floor), scale.floor))
            values.append(gauged[: shape.count])
        ratio = _ratio(errors, new_scales)
        if 1 < ratio < math.inf and (noise := step.equations.noise()) is not None:
            for block, (rule, free) in enumerate(zip(step.rules, noise, strict=True)):
                magnitudes = np.abs(rule.gauges[:, rule.shape.held :] @ free)
                errors[block] = errors[block] - _NOISE_MARGIN * shares[block] * self._error(
                    step, block, magnitudes, orders[block]
                )
            ratio = max(_ratio(errors, new_scales), _TARGET)
        return Measure(ratio, new_scales, values)

    def _error(self, step: Step, block: int, magnitudes: Array, order: float) -> Array:
        """Each column's error, from the magnitudes of its gauges."""
        shape, element = step.rules[block].shape, step.element
        error = _TAIL_WEIGHTS[0] * magnitudes[-3] + magnitudes[-2]
        if element.opens:
            error = error * self._amplification(shape, order, element.length)
        elif self.watch_joins:  # A switch before the first node leaves no trace in the coefficients.
            error = error + shape.nodes[0] * magnitudes[-1]
        return np.asarray(error * step.start.system.influence(block))

    def _expect(self, block: int, error: Array, size: Array, shape: Shape) -> None:
        """An unknown that starts from 0 has no size yet, so take one from the first elements that are tried."""
        if self.accuracy.expected is None and self._from_zero[block].any():
            roughly_right = self._from_zero[block] & (error < _ROUGHLY_RIGHT * shape.count * size) & np.isfinite(size)
            self._expected[block] = np.maximum(
                self._expected[block], np.where(roughly_right, _EXPECTED_SHARE * size, 0)
            )


NEWTON_MARGIN = 10.0
"""The last coefficients overstate an element's error, so Newton's method must leave far less than they may be."""
_LARGEST_REACH = 1e15


def _ratio(errors: Sequence[Array], scales: Sequence[Scale]) -> float:
    ratios = [float((error / scale.allowed).max()) for error, scale in zip(errors, scales, strict=True)]
    return max(ratios) if all(ratio < math.inf for ratio in ratios) else math.inf


_RUNG = 0.2
"""The spacing of the ladder in the logarithm of the length. Steps are then 10% shorter than they might be."""
_TARGET = 0.3
"""The error ratio that the next step aims at, so that few are rejected."""
_MOST_GROWTH = 7.0
_AFTER_FAILURE = 0.3
"""The factor on the length when Newton's method has failed."""
_TREND = 0.8
"""The share of the last step's growth that the next is expected to repeat."""
_SLOWEST_RATE = 0.02
"""The least power of the length with which a first element's error is taken to fall."""
_BOLDEST_CUT = 1e-5
"""A first element shrinks by at most this, times the square of the share that it already has of its segment."""


class StepSizes:
    """Proposes lengths."""

    def __init__(self, accuracy: Accuracy, span: float) -> None:
        self.count, self.tolerance, self.span, self.phase = accuracy.nodes, accuracy.tolerance, span, accuracy.phase

    def on_ladder(self, length: float) -> float:
        """The longest length on the ladder that is not above one."""
        rung = math.ceil(math.log(self.span / length) / _RUNG - self.phase - _ROUNDING**0.5)
        return self.span * math.exp(-_RUNG * (rung + self.phase))

    def _factor(self, ratio: float) -> float:
        return float((_TARGET / max(ratio, _ROUNDING**2)) ** (1 / self.count))

    def after_rejection(self, length: float, ratio: float) -> float:
        """For another try at the same element."""
        factor = _AFTER_FAILURE if math.isinf(ratio) else self._factor(ratio)
        return self.on_ladder(length * min(factor, math.exp(-_RUNG / 2)))

    def after_acceptance(self, length: float, ratio: float, before: float, elapsed: float) -> float:
        """For the element after one that began `elapsed` after a singular point, and followed one of length `before`.

        Near that point, lengths grow geometrically at a steady error.
        """
        trend = max(1.0, min(1 + length / elapsed, length / before)) ** _TREND
        return self.on_ladder(length * min(self._factor(ratio) * trend * math.exp(_RUNG / 3), _MOST_GROWTH))

    def after_opening(self, length: float, ratio: float, shape: Shape) -> float:
        """For the element after a first one.

        At a distance from a singular point, Legendre coefficients fall by (√g + 1)/(√g - 1) each, if the element
        multiplies that distance by g. So the tolerance sets g.
        """
        decay = self.tolerance ** (-1 / self.count)
        growth = ((decay + 1) / (decay - 1)) ** 2 - 1
        return self.on_ladder(length * min(max(growth, self._factor(ratio) if shape.is_regular else 0), _MOST_GROWTH))

    def within_strip(self, strip: float, ratio: float, rejected: float) -> float:
        """For a first element whose error does not fall, and is allowed only because it lies deep inside a strip."""
        return self.on_ladder(min(strip * _TARGET / ratio, rejected * _AFTER_FAILURE)) if ratio < math.inf else 0.0

    def shorter_opening(self, tries: Sequence[tuple[float, float]], shape: Shape, segment_length: float) -> float:
        """For another try at a first element, from the lengths and ratios so far, at the rate that those show."""
        length, ratio = tries[-1]
        share = length / segment_length
        if math.isinf(ratio):
            return self.on_ladder(length * _AFTER_FAILURE * share**0.25)
        rate = shape.stretch * self.count * _FIRST_RATE
        if len(tries) > 1 and tries[-2][1] < math.inf:
            rate = max(math.log(tries[-2][1] / ratio) / math.log(tries[-2][0] / length), _SLOWEST_RATE)
        cut = max(
            math.exp(max(math.log(_TARGET / ratio) / rate, -_DEEPEST_CUT)),
            _BOLDEST_CUT * share**2 if share < _EARLY else _EARLY_CUT,
        )
        return self.on_ladder(length * min(cut, math.exp(-_RUNG / 2)))


_FIRST_RATE = 0.7
_DEEPEST_CUT = 100.0
_EARLY, _EARLY_CUT = 1e-3, 0.03
