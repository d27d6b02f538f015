"""A block's operators on one element, as matrices that act on its data and on its histories."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple, TypeGuard

import numpy as np

from fracreg.api import Array, Fractional, Kernel, Memory, RunError
from fracreg.language.operators import Delayed, Operator
from fracreg.numerics.kernels import PowerLaw, PowerSum
from fracreg_collocation.marching.delays import Lag
from fracreg_collocation.marching.history import History, Modes, Spectrum, Trail
from fracreg_collocation.marching.masses import PointMasses
from fracreg_collocation.marching.piece import Piece
from fracreg_collocation.marching.segments import Segment
from fracreg_collocation.marching.shapes import Scalable, Shape, shape
from fracreg_collocation.marching.system import Block

_KEPT_RULES = 64
"""Steps take their lengths from a ladder, so few rules serve a whole march."""
_TAIL_ROWS = 2


class _Recall(NamedTuple):
    """How one operator reads one history."""

    operator: int
    history: int
    matrix: Array | None
    """From the modes to the nodes. Without one, the history is point masses."""
    kernel: Kernel


class Rule(NamedTuple):
    """Everything about a block on an element of one shape and length that does not depend on its data."""

    shape: Shape
    offsets: Array
    matrices: Array
    """From the free values to each operator at the nodes."""
    taylor: Array
    """The same from the levels at the start."""
    recalls: Sequence[_Recall]
    gauges: Array
    """From the data to the values at the nodes, the last Legendre coefficients, and the jump of the lead derivative."""
    ends: Array
    """From the data to the levels at the end."""

    def ready(
        self, histories: Sequence[History], last: Piece, data_of: Callable[[Piece], Array]
    ) -> tuple[History, ...]:
        """The histories with all the modes that this element needs."""
        ready = list(histories)
        for recall in self.recalls:
            history = ready[recall.history]
            if isinstance(history, Modes) and recall.matrix is not None:
                ready[recall.history] = history.ready_for(self.offsets[0], recall.matrix.shape[-1], last, data_of)
        return tuple(ready)

    def known(self, ends: Array, histories: Sequence[History]) -> Array:
        """Each operator at the nodes if the free values are 0."""
        known = self.taylor @ ends if self.taylor.ndim == 3 else np.einsum("ownl,lw->onw", self.taylor, ends)
        for operator, index, matrix, kernel in self.recalls:
            history = histories[index]
            if isinstance(history, PointMasses):
                known[operator] += history.convolve(kernel, self.offsets)
            elif isinstance(history, Trail):
                continue
            elif matrix is not None and matrix.ndim == 2:
                known[operator] += matrix @ history.values[: matrix.shape[1]]
            elif matrix is not None:
                known[operator] += np.einsum("wnm,mw->nw", matrix, history.values[: matrix.shape[2]])
        return np.asarray(known)

    def free_for(self, values: Array) -> Array:
        """The free values that add so much to the solution at the nodes."""
        return np.asarray(self.shape.from_values @ values / self.offsets[-1] ** self.shape.base)

    def guess(self, ends: Array, opens: bool) -> Array:
        """Free values to start Newton's method from: the lead derivative goes on as it was."""
        if opens and not (self.shape.is_regular or self.shape.exponent == self.shape.lead == 0):
            return np.zeros((self.shape.count, ends.shape[1]))
        return np.repeat(ends[None, self.shape.lead - self.shape.lowest], self.shape.count, axis=0)


@lru_cache(maxsize=256)
def _constant_operator(shape: Shape, level: int, order: float) -> Array:
    """A power law scales with the element, so one matrix serves every length."""
    return shape.at_nodes(level) if order == level else shape.convolution(level, PowerLaw(level - order))


@lru_cache(maxsize=32)
def _constant_operators(shape: Shape, level: int, orders: tuple[float, ...]) -> Array:
    """The same for each of the power laws of a sum, by the orders of their kernels."""
    return shape.convolution(level, PowerLaw(np.array(orders)[:, None]))


def _convolution(shape: Shape, level: int, kernel: Kernel, length: float) -> Array:
    """The matrix of any kernel on an element of some length."""
    if isinstance(kernel, PowerSum):
        factors = kernel.weights * length ** np.array(kernel.orders)
        matrix = np.tensordot(factors, _constant_operators(shape, level, kernel.orders), 1)
    else:
        matrix = shape.convolution(level, kernel, length)
    return Scalable.of(shape, matrix, level).at(length)


@lru_cache(maxsize=256)
def _measures(shape: Shape) -> Scalable:
    """The rows of `Rule.gauges` and then those of `Rule.ends`."""
    series = shape.series(0)[1]
    # Only a level that was integrated, on a regular element, has a term more than there are nodes.
    last = shape.count + 1 if shape.is_regular and shape.lead > 0 else shape.count
    tail = np.hstack([np.zeros((_TAIL_ROWS, shape.held)), series[last - _TAIL_ROWS : last]])
    jump = shape.after_start(shape.lead) - shape.before_start(shape.lead) if shape.is_regular else 0 * tail[0]
    levels = range(shape.lowest, shape.top + 1)
    rows = np.vstack([shape.at_nodes(0), tail, jump, *(shape.at_end(level) for level in levels)])
    return Scalable.of(shape, rows, np.append(np.zeros(shape.count + _TAIL_ROWS + 1), levels)[:, None])


def _remembers(operator: Operator, level: int) -> TypeGuard[Memory]:
    """Whether an operator needs the past. A fitted order may be whole for the moment, and then does not."""
    return isinstance(operator, Memory) and not (isinstance(operator, Fractional) and operator.order.value == level)


class Rules:
    """Makes one block's rules for one march, and keeps those that can serve again."""

    def __init__(self, block: Block, segments: Sequence[Segment], count: int, time: str) -> None:
        self.operators, self.count, self.time = block.operators, count, time
        self.span = segments[-1].stop - segments[0].start
        self.varies = not all(operator.order.is_number for operator in self.operators)
        distinct = segments if self.varies else segments[:1]
        levels = dict.fromkeys((each, segment.levels[each]) for segment in distinct for each in self.operators)
        self.lowest, self.top = min(level for _, level in levels), max(level for _, level in levels)
        remembered = [(each, level) for each, level in levels if _remembers(each, level)]
        self._spectra = {
            (operator, level): Spectrum(
                operator.kernel(level, {}) if operator.order.is_number else _ANY_POWER, self.span
            )
            for operator, level in remembered
        }
        # All power laws have the same rates, so those that act on one level share its modes.
        families = {key: (None if isinstance(key[0], Fractional) else key[0], key[1]) for key in self._spectra}
        owners = {family: key for key, family in families.items()}
        self._histories = list(owners.values())
        self._history_of = {key: list(owners).index(family) for key, family in families.items()}
        self._limits = {key: key[0].longest(self.span) for key in self._histories if not self._spectra[key].exists}
        self.lags = {
            index: Lag(each, time, segments) for index, each in enumerate(self.operators) if isinstance(each, Delayed)
        }
        self._is_stationary = all(operator.is_stationary for operator, _ in remembered) and not self.varies
        self._stacks: dict[Shape, Scalable] = {}
        self._kept: dict[tuple[Shape, float, bool], Rule] = {}

    def lead(self, segment: Segment) -> int:
        """The highest derivative that the block's operators need in a segment."""
        return max(segment.levels[operator] for operator in self.operators)

    def order(self, segment: Segment) -> float:
        """The highest among the block's operators in a segment."""
        return max(segment.orders[operator] for operator in self.operators)

    def shape(self, segment: Segment, exponent: float | None = None, stretch: float = 1.0) -> Shape:
        """The block's shape in a segment: by default the regular one."""
        lead = self.lead(segment)
        return shape(self.count, self.lowest, self.top, lead, lead if exponent is None else exponent, stretch)

    def empty_histories(self, width: int) -> tuple[History, ...]:
        """The histories at the start of time. Any trail for delays comes last."""
        histories: list[History] = [
            PointMasses(key[1], self._limits[key])
            if key in self._limits
            else Modes(key[1], self._spectra[key], np.zeros((0, width)))
            for key in self._histories
        ]
        return (*histories, Trail([], [])) if self.lags else tuple(histories)

    @cached_property
    def kernels(self) -> list[Kernel]:
        """Those that may have a time scale of their own."""
        stationary = [each.kernel for (operator, _), each in self._spectra.items() if operator.is_stationary]
        return [kernel for kernel in stationary if not isinstance(kernel, PowerLaw | PowerSum)]

    def longest(self, start: float) -> float:
        """The longest element that its kernels allow, from a time."""
        return min((limit(start) for limit in self._limits.values()), default=math.inf)

    def on(
        self,
        shape: Shape,
        length: float,
        segment: Segment,
        times: Array,
        positions: Mapping[str, Array],
        has_past: bool,
    ) -> Rule:
        """The rule for an element."""
        if self._is_stationary and (rule := self._kept.get((shape, length, has_past))):
            return rule
        offsets, recalls = length * shape.nodes, []
        matrices = self._power_laws(shape, segment).at(length)
        for index, operator in enumerate(self.operators):
            level = segment.levels[operator]
            if not _remembers(operator, level):
                continue
            spectrum = self._spectra[operator, level]
            kernel = spectrum.kernel
            if not operator.is_stationary:
                if level > shape.base and not isinstance(operator, Fractional):
                    raise RunError(f"{operator.word} cannot act on a solution or a formula that jumps.")
                across = {name: each[:, None] for name, each in positions.items() if name in operator.order.names}
                kernel = operator.kernel(level, {self.time: times, **across})
            if not (isinstance(operator, Fractional) and operator.order.is_number):
                matrices = _with_matrix(matrices, index, _convolution(shape, level, kernel, length))
            if has_past:
                reading = self._reading(spectrum, kernel, offsets)
                recalls.append(_Recall(index, self._history_of[operator, level], reading, kernel))

        measures = _measures(shape).at(length)
        free, taylor = matrices[..., shape.held :], matrices[..., : shape.held]
        rule = Rule(
            shape,
            offsets,
            np.ascontiguousarray(free),
            taylor,
            recalls,
            measures[: -shape.held],
            measures[-shape.held :],
        )
        if len(self._kept) >= _KEPT_RULES:
            del self._kept[next(iter(self._kept))]
        if self._is_stationary:
            self._kept[shape, length, has_past] = rule
        return rule

    def _power_laws(self, shape: Shape, segment: Segment) -> Scalable:
        """The ordinary derivatives and the power laws of constant order. Any other operator is left at 0."""
        if shape not in self._stacks:
            matrices, orders = np.zeros((len(self.operators), shape.count, shape.held + shape.count)), []
            for matrix, operator in zip(matrices, self.operators, strict=True):
                scales = operator.order.is_number and (
                    isinstance(operator, Fractional) or not isinstance(operator, Memory | Delayed)
                )
                orders.append(operator.order.value if scales else 0)
                if scales:
                    matrix[:] = _constant_operator(shape, segment.levels[operator], operator.order.value)
            self._stacks[shape] = Scalable.of(shape, matrices, np.reshape(orders, (-1, 1, 1)))
        return self._stacks[shape]

    def _reading(self, spectrum: Spectrum, kernel: Kernel, offsets: Array) -> Array | None:
        """The matrix from a history's modes to the past's share at the nodes."""
        if not spectrum.exists:
            return None
        rates, weights = spectrum.down_to(offsets[0])
        if kernel is not spectrum.kernel:
            own = kernel.exponentials(self.span, offsets[0])
            assert own is not None
            weights = own.weights[..., : len(rates)]
        return np.asarray(np.exp(np.multiply.outer(-offsets, rates)) * weights)


_ANY_POWER = PowerLaw(0.5)
"""Gives the rates for an order that varies."""


def _with_matrix(matrices: Array, index: int, matrix: Array) -> Array:
    """The stack of operators with one of them set, which may differ between columns."""
    if matrix.ndim == 3 and matrices.ndim == 3:
        matrices = np.repeat(matrices[:, None], len(matrix), axis=1)
    matrices[index] = matrix
    return matrices
