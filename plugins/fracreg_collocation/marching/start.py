"""The shapes of the first element after a singular point.

There a solution is a series in powers of the elapsed time. The leading power is usually the equation's order. Where a
formula is infinite or jumps it is measured instead: on a tiny element only the leading terms count, so the solution
scales with the length by exactly that power. The later powers exceed it by sums of the gaps between the orders.

Method: the stretch is the one with which polynomials follow all those powers over the longest element, by the known
Chebyshev coefficients of a power. A poor choice costs steps and nothing else, since the error control is the same.
Source: Lubich, Math. Comp. 41, 1983, for the series.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import combinations

import numpy as np
from scipy.special import gammaln

from fracreg.api import Array, Expr, Memory, Problem, RunError
from fracreg.language.functions import DIVIDE, POWERS, REAL_POWER
from fracreg.language.named import KernelMemory
from fracreg.language.operators import IDENTITY
from fracreg.language.program import evaluate
from fracreg.language.switches import linear_zero
from fracreg.numerics.orders import ROUNDING
from fracreg_collocation.marching.near_poles import deeper_share, missed_effect, slow_effects
from fracreg_collocation.marching.rules import Rules
from fracreg_collocation.marching.segments import Segment
from fracreg_collocation.marching.shapes import Shape, radau_nodes
from fracreg_collocation.marching.system import Block

_PROBES = (1e-130, 1e-140)
"""The shares of a segment at which a power is measured. Powers that differ by 0.1 are then 13 decades apart."""
_PROBE_SPAN = math.log(_PROBES[0] / _PROBES[1])
_CONTINUOUS = 1e-6
"""A power this close above a whole number is that of a jump."""
_NOISE = 1e-14
"""The share of its size by which rounding alone may make an unknown jump."""
_DIGITS = 11
"""Of a measured power."""
_NEAREST_NODE = 1e-140
"""Of the element. With the shortest elements, a lower stretch would carry the first node below the range of floats."""
_STEEPEST_JUMP = 4
"""A value that is set may jump, if only by rounding, and its series must then undo the leading power. Beyond this many
stretches, that cancels all its digits."""
_DIVISORS = (1, 2, 3, 4, 6)
_SUMMANDS, _MOST_POWERS = 4, 48
"""The later powers that are weighed: the lowest of those that are sums of so many gaps."""
_MOST_ORDERS = 6
"""Among more orders than this no stretch is good, so only the lowest are weighed."""
_SHIFTS = (0, 1, 2)
"""The exponent may be lowered by so many stretches, which brings powers just above it within reach."""

_BESIDE = 1e-13
"""A formula that is far larger this share of a time later is 0 at that time, but for rounding."""

Probe = Callable[[float], Sequence[Array] | None]
"""Solves on a regular element of some length at the singular point, and gives each block's data."""


def _pole_of(node: Expr) -> Expr | None:
    """The expression at whose zeros a node is infinite, if it can be."""
    if node.content is DIVIDE and not node.args[1].is_number:
        return node.args[1]
    if node.function in POWERS and not node.args[1].value >= 0:
        return node.args[0]
    return None


def _powers(shape: Shape, longer: Array, shorter: Array, span: float, sizes: Array) -> Array:
    """The leading powers in a block's columns, from the data of the two probes. Those of mere rounding are left out."""
    free = np.abs(longer[shape.held :]).max(axis=0)
    powers = shape.lead + np.log(free / np.abs(shorter[shape.held :]).max(axis=0)) / _PROBE_SPAN
    if shape.lead <= 0:  # An impulse is what keeps a constraint from which the others have strayed by rounding.
        return np.asarray(powers[np.isfinite(powers) & (powers > _CONTINUOUS - 1)])
    # The logarithm of the most that this power adds to the unknown, between the probe and the end of the segment.
    added = np.log(free) + shape.lead * math.log(_PROBES[0] * span) - np.maximum(powers, 0) * math.log(_PROBES[0])
    return np.asarray(powers[np.isfinite(powers) & (added > np.log(_NOISE * sizes))])


class Opening:
    """Chooses the shapes of first elements for one problem. What it has measured serves all passes."""

    def __init__(self, problem: Problem) -> None:
        assert problem.time is not None
        self.problem, self.name = problem, problem.names[problem.time]
        self.start = problem.axes[problem.time].start
        self.measured: dict[float, Sequence[float]] = {}
        """Each block's leading power, by the start of the segment. It is infinite where there is nothing to measure."""
        self.missed: dict[int, Array] = {}
        """By block, the error in a singular forcing's effect that arises too early for any pass to see."""
        self._lengths: dict[float, float] = {}
        self._last_lengths = 0.0, math.inf
        self._last_choice: tuple[object, list[Shape]] = None, []
        self._last_measured: Sequence[float] | None = None
        nodes = problem.analysis.nodes
        self._poles = [pole for node in nodes if (pole := _pole_of(node)) and self.name in pole.names]
        self._roots: dict[float, set[float]] = {}
        """The fractional powers of the distance from each point that the formulas hold."""
        for node in nodes:
            if node.content is REAL_POWER and node.args[1].is_number and (line := linear_zero(node.args[0], self.name)):
                self._roots.setdefault(line[0], set()).add(abs(node.args[1].value))
        kernels = [
            each.own_kernel for each in problem.analysis.operators(problem.time) if isinstance(each, KernelMemory)
        ]
        self._kernel_powers = {power for kernel in kernels for power in kernel.powers}
        self._autonomous = not any(self.name in node.names for node in nodes)
        orders = [problem.analysis.order(name, problem.time) for name in problem.unknowns]
        # Once an impulse is integrated, only the unknown that this added shows that there was one.
        has_added = len(problem.unknowns) > len(problem.outputs) and problem.space is None
        self._unusual = 0 in orders or has_added or problem.analysis.differentiates_jumps(problem.time)
        constraints = [row for row in problem.partials if all(term.operators[problem.time] == IDENTITY for term in row)]
        self._is_pinned = problem.space is not None or any(
            all(problem.analysis.level(term.unknown, problem.time) for term in row) for row in constraints
        )
        """Whether a wall or a constraint sets the value of an unknown that also has a derivative."""
        self._is_implicit = any(
            slope.has_terms and term.operators[problem.time].order.value > 0
            for row in problem.partials
            for term, slope in row.items()
        )
        """Whether the factor of a derivative holds the unknowns, and so may vanish."""
        self._unusual |= any(node.kind == "known" for node in nodes) or bool(problem.analysis.python_calls)

    def note_length(self, time: float, segment_length: float, length: float) -> None:
        """Remember how long the first element after a singular point was."""
        self._lengths[time] = length
        if time != self.start:
            self._last_lengths = segment_length, length

    def likely_length(self, time: float, segment_length: float) -> float:
        """Its length in an earlier pass, or else that in the last segment if the two are alike, as in a table."""
        last_segment, last = self._last_lengths
        return self._lengths.get(time, last if last_segment / 2 < segment_length < 2 * last_segment else math.inf)

    def longest(self, segment: Segment, rules: Sequence[Rules], tolerance: float) -> float:
        """The longest first element that a pass may take, given that of the last pass."""
        if segment.start not in self.measured or segment.start not in self._lengths:
            return math.inf
        span = segment.stop - segment.start
        share = min(self._lengths[segment.start] / span, 1)
        effects = slow_effects(self.measured[segment.start], segment, rules).values()
        return span * min((deeper_share(share, each) for each in effects if share**each > tolerance), default=math.inf)

    def has_pole(self, time: float) -> bool:
        """Whether a formula may be infinite at a time."""
        for pole in self._poles:
            if pole.has_terms or pole.names != {self.name}:
                if time == self.start:
                    return True
            elif (
                abs(evaluate(pole, {self.name: time}))
                <= abs(evaluate(pole, {self.name: time + _BESIDE * abs(time)})) / 2
            ):
                return True
        return False

    def should_measure(self, time: float, struggling: bool) -> bool:
        """Whether a leading power may be lower than the order. If it was at the last point, it is first tried again."""
        if time in self.measured:
            return False
        return (
            self.has_pole(time)
            or (self._unusual and (struggling or time == self.start))
            or (self._is_implicit and struggling)
        )

    def is_delicate(self, segment: Segment, blocks: Sequence[Block]) -> bool:
        """Whether small errors in the formulas near a segment's start would be magnified."""
        return any(block.only_integrated for block in blocks) or (
            segment.start in self.measured and self.has_pole(segment.start)
        )

    def measure(self, segment: Segment, rules: Sequence[Rules], sizes: Sequence[Array], probe: Probe) -> None:
        """Find each block's leading power at the start of a segment, given its largest sizes so far."""
        span, regular = segment.stop - segment.start, [own.shape(segment) for own in rules]

        def between(longer: Sequence[Array] | None, shorter: Sequence[Array] | None) -> list[float]:
            if longer is None or shorter is None:
                return [math.inf] * len(regular)
            return [
                self._leading(_powers(shape, longer[block], shorter[block], span, sizes[block]), shape.lead)
                for block, shape in enumerate(regular)
            ]

        first, second = (probe(share * span) for share in _PROBES)
        powers = between(first, second)
        self.measured[segment.start] = self._last_measured = [round(power, _DIGITS) for power in powers]
        if (slow := slow_effects(powers, segment, rules)) and first is not None and self.problem.space is None:
            later = between(probe(span * _PROBES[0] ** 2 / _PROBES[1]), first)
            for block, effect in slow.items():
                size = np.abs(first[block][-1]) * (span * _PROBES[0]) ** regular[block].lead
                drift = abs(later[block] - powers[block]) / _PROBE_SPAN
                missed = missed_effect(size * _PROBES[0] ** (effect - powers[block]), effect, drift)
                self.missed[block] = np.maximum(self.missed.get(block, 0), missed)

    def _leading(self, powers: Array, lead: int) -> float:
        """A block's leading power, from those of its columns."""
        if self.problem.space is None:
            return float(powers.min(initial=math.inf))
        # In space, the values at the ends jump to meet their conditions, and some others are only rounding.
        continuous = np.sort(powers[powers > lead - 1 + _CONTINUOUS])
        return float(continuous[len(continuous) // 2]) if len(continuous) else math.inf

    def shapes(self, segment: Segment, rules: Sequence[Rules], tolerance: float) -> list[Shape]:
        """Each block's shape on the first element after a singular point in a segment."""
        measured = self.measured.get(segment.start) or self._last_measured or [math.inf] * len(rules)
        # All that the choice depends on. Most segments of a long table share it.
        case = (
            rules[0],
            segment.start == self.start,
            *measured,
            *segment.orders.values(),
            *self._roots.get(segment.start, ()),
        )
        if case != self._last_choice[0]:
            self._last_choice = case, self._choose(segment, rules, measured, tolerance)
        return self._last_choice[1]

    def _not_integrable(self, time: float) -> RunError:
        complaint = f"a term of the equations is not integrable at {self.name} = {time:.6g}"
        if not any(node.function and node.function.jumps for node in self.problem.analysis.nodes):
            return RunError(f"{complaint}, so the solution cannot go on. Check the terms that are infinite there.")
        return RunError(
            f"{complaint}, or an unknown or the operand of an integral would have to hold an impulse there. Smooth "
            "the jump with tanh, or integrate by parts."
        )

    def _choose(
        self,
        segment: Segment,
        rules: Sequence[Rules],
        measured: Sequence[float],
        tolerance: float,
    ) -> list[Shape]:
        orders = sorted(set(segment.orders.values()))[:_MOST_ORDERS]
        gaps = {high - low for low, high in combinations(orders, 2)} | self._roots.get(segment.start, set())
        gaps |= self._kernel_powers
        leading = []
        for own, found in zip(rules, measured, strict=True):
            lead, order = own.lead(segment), own.order(segment)
            if own.varies and order < lead - 1 + _CONTINUOUS:
                # The order is only just rising through an integer, so near the start nothing fixes the lead derivative.
                return [each.shape(segment) for each in rules]
            if found <= order - 1 and lead > 0:
                raise self._not_integrable(segment.start)
            # At the very start the measured power is the leading one. Later, the incoming slope also goes on.
            power = min(lead, found if found < math.inf and segment.start == self.start else min(found, order))
            if found < math.inf:
                gaps |= {abs(found - power), abs(found - order)}
            if segment.start != self.start:
                gaps.add(lead - power)
            if lead > 1 or not self._autonomous or segment.start != self.start:
                gaps.add(1.0)
            leading.append((power, lead))

        key = tuple(sorted({round(gap, _DIGITS) for gap in gaps if gap > 10**-_DIGITS}))
        least = _least_stretch(rules[0].count)
        if self._is_pinned:
            least = max(least, *(min(power, 1) / _STEEPEST_JUMP for power, _ in leading))
        stretch, shift = _best_stretch(tuple(sorted(set(leading))), key, rules[0].count, tolerance, least)
        if any(
            each.parameters
            for operator in segment.orders
            if isinstance(operator, Memory)
            for each in operator.arguments
        ):
            # The derivative by a fitted order holds the logarithm of the time. Times r², polynomials follow that too.
            lowest = min(power - lead + 1 if lead > 0 else 1 for power, lead in leading)
            finer = stretch / math.ceil((_SHIFTS[-1] + 1) * stretch / max(lowest, ROUNDING))
            stretch, shift = max(finer, least), _SHIFTS[-1]
        exponents = [_lowered(power, lead, stretch, shift) for power, lead in leading]
        return [own.shape(segment, exponent, stretch) for own, exponent in zip(rules, exponents, strict=True)]


def _least_stretch(count: int) -> float:
    return math.log(radau_nodes(count)[0], _NEAREST_NODE)


def _lowered(power: float, lead: int, stretch: float, shift: int) -> float:
    """A leading power less some stretches, as long as the levels below the lead stay continuous."""
    room = math.floor((power - (lead - 1)) / stretch - 0.5) if lead > 0 else 0
    return power - stretch * max(min(shift, room), 0)


@lru_cache(maxsize=256)
def _best_stretch(
    leading: tuple[tuple[float, int], ...], gaps: tuple[float, ...], count: int, tolerance: float, least: float
) -> tuple[float, int]:
    """The stretch and the shift for blocks with these leading powers and orders."""
    if all(gap % 1 == 0 for gap in gaps) and all(power % 1 == 0 for power, _ in leading):
        return 1.0, 0
    sums = np.zeros(1)
    for _ in range(_SUMMANDS):
        sums = np.unique(np.append(sums, np.add.outer(sums, gaps)).round(_DIGITS))[:_MOST_POWERS]
    stretches = np.unique(np.divide.outer(gaps or (1.0,), _DIVISORS).clip(least, 1))

    choices = [(stretch, shift) for shift in _SHIFTS for stretch in stretches.tolist()]
    log_longest = np.zeros(len(choices))  # The logarithm of the longest element with each choice, at most 0.
    for power, lead in leading:
        lowered = np.array([[power - _lowered(power, lead, *choice)] for choice in choices])
        degrees = ((sums + lowered) / np.tile(stretches, len(_SHIFTS))[:, None]).round(_DIGITS - 3)
        # The logarithm of the last Chebyshev coefficient of r^degree on [0, 1], and of the term's own factor.
        tails = (
            gammaln(2 * degrees + 1)
            - gammaln(degrees + count)
            - gammaln(degrees - count + 2)
            + (1 - 2 * degrees) * math.log(2)
        )
        tails = tails - gammaln(1 + sums) + math.log(count)
        lengths = (math.log(tolerance) - tails) / np.maximum(sums + max(power, 0), ROUNDING)
        log_longest = np.minimum(log_longest, lengths.min(axis=1))
    # Among equals, the highest stretch and the lowest shift keep the nodes furthest from the singular point.
    return max(zip(log_longest.tolist(), choices, strict=True), key=lambda pair: (pair[0], pair[1][0], -pair[1][1]))[1]
