"""Measures a step: how large its error is, and how large that may be.

Method: the error is estimated by the last two Legendre coefficients of the solution on the element. It is measured
against the tolerance times the unknown's largest size so far. Where a decay may be followed by growth, a later pass
uses the present size instead: the local one down to a `floor`, or with `follows_decay` that of the whole unknown.
Cost: one small product for each block.
Source: Hairer and Wanner, Solving Ordinary Differential Equations II, Springer, 1996, section IV.8.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fracreg.api import Array
from fracreg_collocation.marching.step import Step
from fracreg_collocation.marching.system import System

TARGET = 0.2
"""The error ratio that the next step aims at, so that few are rejected."""
NEWTON_MARGIN = 10.0
"""The last coefficients overstate an element's error, so Newton's method must leave far less than they may be."""
_LAST_BUT_ONE = 0.5
"""The weight of that coefficient. It counts too, since symmetry may make the last one vanish."""
_ROUNDING = 1e-15
_LEAST_ERROR = 1e-290
"""Allowed in an unknown that is 0, which keeps ratios within the range of floats."""
_ROUGHLY_RIGHT = 0.5
"""A rejected element whose error is below this share of its size shows how large the unknown will become."""
_EXPECTED_SHARE = 0.1
"""Of that size, against which errors are measured until the unknown has grown to it."""
_SURGE = 1e3
"""An element in which the unknown rises by this factor, as in the tail of a pulse, shows that size to within it."""
_LAST_NODES = 3
"""One in so many of the nodes give the size at an element's end, so that a zero at the very end does not."""
_FAINT = 10.0
"""Times the allowed error. Of a smaller change, Newton's method may leave a share that growth would make visible."""
_NEWTON_FLOOR = 1e-13
"""Of an unknown's size. Rounding in a discretised derivative keeps Newton's corrections about this large."""
_SLACKS = (1.0, 1e2, 1e4)
"""Times what Newton's method should leave of a seed, if rounding allows no less."""
_MOST_FORGIVEN = 1e-3
_NOISE_MARGIN = 4.0
"""An error within so many times one sample of the rounding noise is noise, which no shorter step would cure."""
_NOISY_GROWTH = 1.5
"""Noise may hide a true error, so the step after a noisy one is at most about this much longer."""


class Accuracy(NamedTuple):
    """How finely one pass marches."""

    nodes: int
    """On each element."""
    tolerance: float
    floor: float = 1.0
    """Errors are measured against the present size, or against this share of the largest so far if that is more.

    So 1 turns it off.
    """
    phase: float = 0.0
    """Shifts the ladder of lengths by a share of a rung, so that two passes share no edges."""
    expected: Sequence[Array] | None = None
    """Each block's sizes in an earlier pass, for unknowns that start from 0."""
    guarded: bool = True
    """Whether to look for hidden features and growing modes. An earlier pass may have shown that there are none."""
    nudge: float = 0.0
    """The share by which to move the solution at each step, so that a comparison shows if that matters."""
    follows_decay: bool = False
    """Whether, with no `floor`, to measure errors against each unknown's present size as a whole."""
    follows_transients: bool = False
    """Whether a formula may magnify a fast mode, so that each counts however small it is in the unknowns."""
    follows_layers: bool = False
    """Whether a thin layer counts however low it is, so that steps must follow it as it spreads."""
    newton_share: float = 1.0
    """Of the error that Newton's method may usually leave."""
    fading: float = 1.0
    """The power of the time with which an error inside a strip fades."""
    strips: float = 1.0
    """The share of each strip in which the tolerance is waived. In the rest, the errors made there can fade."""
    most_elements: float = math.inf
    margins: float = 1.0
    """Times the usual distance from a breakpoint within which formulas are not read."""
    excesses: Mapping[float, float] = {}
    """By how much some brief segments are truly longer than their floats say, each by its start."""


class Scale(NamedTuple):
    """What one block's errors are measured against. It belongs to a state, and is never changed."""

    largest: Array
    """The largest size so far."""
    allowed: Array
    """The error that was allowed on the last element, by column or for all."""
    change: Array | float = math.inf
    """By how much the unknown changed over that element, if growth may magnify that."""

    def transferred(self) -> "Scale":
        """On a finer mesh in space."""
        return self._replace(allowed=self.allowed.min(keepdims=True))


class Measure(NamedTuple):
    """A step's error."""

    ratio: float
    """The error over the allowed one."""
    scales: Sequence[Scale]
    """For each block, with this step."""
    values: Sequence[Array]
    """For each block, the solution at the nodes."""


class ErrorControl:
    """Measures the steps of one pass over a span of time."""

    def __init__(self, accuracy: Accuracy, span: float) -> None:
        self.accuracy, self.span = accuracy, span
        self.tolerance = max(accuracy.tolerance, _ROUNDING)
        self.noisy = False
        """Whether rounding noise has yet explained a step's error."""
        self._from_zero: list[Array] = []
        self._expected: list[Array] = []
        self._guessing: list[bool] = []
        self._evolves: list[bool] = []

    def initial_scales(self, system: System, starts: Sequence[Array]) -> list[Scale]:
        """From each block's initial values."""
        sizes = [
            system.overall_size(block, system.local_sizes(block, np.abs(values))) for block, values in enumerate(starts)
        ]
        if not self._expected:
            self._evolves = [not block.is_algebraic for block in system.blocks]
            self._from_zero = [size == 0 for size in sizes]
            self._guessing = [self.accuracy.expected is None and bool(zero.any()) for zero in self._from_zero]
            earlier = self.accuracy.expected or sizes
            self._expected = [
                _EXPECTED_SHARE * size * zero for size, zero in zip(earlier, self._from_zero, strict=True)
            ]
        # Nothing has changed yet, so if errors grow, anything may be a seed.
        change = 0.0 if self.accuracy.nudge else math.inf
        return [Scale(size, self._allowed(block, size, size, size), change) for block, size in enumerate(sizes)]

    def _allowed(self, block: int, local: Array, present: Array, largest: Array) -> Array:
        scale = np.maximum(largest, self._expected[block])
        if self.accuracy.floor < 1:
            scale = np.maximum(local, self.accuracy.floor * scale)
        elif self.accuracy.follows_decay and self._evolves[block]:
            scale = np.maximum(present, np.where(largest < self._expected[block], scale, 0))
        return np.asarray(self.tolerance * scale + _LEAST_ERROR)

    def _slope_gain(self, order: float, length: float) -> float:
        """Above order 1, an element's error is also one in the slope, which grows by this over the whole span."""
        return float(min(self.span / length, 1 / _ROUNDING) ** (order - 1)) if order > 1 else 1.0

    def newton_weights(
        self, system: System, scales: Sequence[Scale], orders: Sequence[float], length: float, depth: float
    ) -> Iterator[list[Array]]:
        """Those to try in turn, for a step that ends at some `depth` of a strip.

        Rounding may deny a faint seed the digits that it asks for. It then gets fewer, and at last the usual ones. In
        space it may also deny those of a slope, or any that the strip forgives.
        """
        for slack in self._slacks(scales):
            yield self._weights(system, scales, orders, length, slack)
        forgiven = min(max(depth, _MOST_FORGIVEN), 1)
        if system.problem.space is not None and (max(orders) > 1 or forgiven < 1):
            yield [forgiven * each for each in self._weights(system, scales, [1.0] * len(orders), length, math.inf)]

    def _weights(
        self, system: System, scales: Sequence[Scale], orders: Sequence[float], length: float, slack: float
    ) -> list[Array]:
        """For each block, what turns an error in its columns into a share of what Newton's method may leave."""
        limits = [self._left_to_newton(scale, slack) if slack < math.inf else scale.allowed for scale in scales]
        for block, scale in enumerate(scales):
            if self._guessing[block] and not scale.largest.any():  # Earlier attempts may have shown its size.
                limits[block] = np.maximum(limits[block], self.tolerance * self._expected[block])
        margin = NEWTON_MARGIN / self.accuracy.newton_share
        return [
            (margin * self._slope_gain(order, length) * system.influence(block)) / limit
            for block, (limit, order) in enumerate(zip(limits, orders, strict=True))
        ]

    def _slacks(self, scales: Sequence[Scale]) -> tuple[float, ...]:
        """Those to try in turn. They are finite if errors grow, and a change is too faint for error control."""
        has_seeds = self.accuracy.nudge and any((scale.change < _FAINT * scale.allowed).any() for scale in scales)
        return (*_SLACKS, math.inf) if has_seeds else (math.inf,)

    def _left_to_newton(self, scale: Scale, slack: float) -> Array:
        """Such a change may be a seed that grows, and so needs digits of its own."""
        is_faint = scale.change < _FAINT * scale.allowed
        own = np.maximum(self.tolerance * scale.change, _NEWTON_FLOOR * scale.largest) + _LEAST_ERROR
        return np.where(is_faint, np.minimum(slack * own, scale.allowed), scale.allowed)

    def measure(
        self, step: Step, scales: Sequence[Scale], orders: Sequence[float], shares: Sequence[float], retried: bool
    ) -> Measure:
        """A step's error. If it was `retried`, a longer one has failed already, and rounding is a suspect.

        An unbounded unknown counts only by a share of its size, which falls toward its singular point as fast as the
        unknown grows. So its errors there are relative, and its huge first values set no scale for later ones.
        """
        system = step.start.system
        errors, new_scales, values = [], [], []
        for block, (rule, scale, share) in enumerate(zip(step.rules, scales, shares, strict=True)):
            gauged, nodes = rule.gauges @ step.data[block], rule.shape.count
            magnitudes = np.abs(gauged)
            highest = magnitudes[nodes - 1] if rule.shape.exponent < 0 else magnitudes[:nodes].max(axis=0)
            error = self._error(step, block, magnitudes, orders[block])
            if share != 1:
                usual = np.maximum(scale.largest, self._expected[block])
                error = error * np.clip(usual / (system.local_sizes(block, highest) + _LEAST_ERROR), share, 1)
                highest = share * highest
            local = system.local_sizes(block, highest)
            overall = system.overall_size(block, local)
            if self._guessing[block] and (overall > _SURGE * scale.largest).any():
                self._expect(block, system.overall_size(block, error) / nodes, overall, scale.largest)
            largest = np.maximum(scale.largest, overall)
            if (
                self.accuracy.floor < 1 or self.accuracy.follows_decay
            ):  # What decays within the element is measured by where it ends.
                local = system.local_sizes(block, share * magnitudes[nodes - nodes // _LAST_NODES : nodes].max(axis=0))
            errors.append(error)
            new = Scale(largest, self._allowed(block, local, system.overall_size(block, local), largest))
            if self.accuracy.nudge:
                moved = np.abs(gauged[nodes - 1] - gauged[0]) * system.influence(block)
                new = new._replace(change=system.overall_size(block, moved))
            new_scales.append(new)
            values.append(gauged[:nodes])

        ratio = _ratio(errors, new_scales)
        if 1 < ratio < math.inf and (retried or self.noisy) and (noise := step.equations.noise()) is not None:
            for block, (rule, free) in enumerate(zip(step.rules, noise, strict=True)):
                magnitudes = np.abs(rule.gauges[:, rule.shape.held :] @ free)
                explained = _NOISE_MARGIN * shares[block] * self._error(step, block, magnitudes, orders[block])
                errors[block] = errors[block] - explained
            ratio = max(_ratio(errors, new_scales), TARGET * _NOISY_GROWTH**-self.accuracy.nodes)
            self.noisy |= ratio <= 1
        return Measure(ratio, new_scales, values)

    def _error(self, step: Step, block: int, magnitudes: Array, order: float) -> Array:
        """Each column's error, from the magnitudes of its gauges."""
        shape, element, system = step.rules[block].shape, step.element, step.start.system
        last_but_one, last, jump = magnitudes[-3:]
        error = _LAST_BUT_ONE * last_but_one + last
        if element.opens:  # Its coefficients may fall only as a power, and then all the later ones add up.
            error *= shape.count * self._slope_gain(order, element.length)
        elif system.may_jump:  # A jump before the first node leaves no trace in the coefficients.
            error += shape.nodes[0] * jump
        return np.asarray(error * system.influence(block))

    def _expect(self, block: int, error: Array, size: Array, before: Array) -> None:
        """An unknown that starts from 0 has no size yet, so take one from the elements that are tried.

        A guess that is too large costs only time, since the next pass knows the true size.
        """
        shown = np.where(error < _ROUGHLY_RIGHT * size, _EXPECTED_SHARE * size, 0) * (before == 0)
        surged = np.where((size > _SURGE * before) & (before > 0), size / _SURGE, 0)
        expected = np.nan_to_num(np.maximum(shown, surged), posinf=0) * self._from_zero[block]
        self._expected[block] = np.maximum(self._expected[block], expected)


def _ratio(errors: Sequence[Array], scales: Sequence[Scale]) -> float:
    """The largest error over the allowed one. It is infinite if any is NaN."""
    worst = 0.0
    for error, scale in zip(errors, scales, strict=True):
        ratio = float((error / scale.allowed).max())
        worst = math.inf if math.isnan(ratio) else max(worst, ratio)
    return worst
