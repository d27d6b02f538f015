"""One pass from the start of time to its end, one element after another.

Method: Radau collocation, with the length of each element chosen from the error of the last. Time is cut into segments
at the breakpoints of the formulas. Each segment, and each flip of a switch in the unknowns, opens with an element that
is shaped for a singular start.

    step.py     solves on one element, and gives the state at its end
    control.py  measures that element's error
    lengths.py  proposes the next length
    guards.py   rejects a step whose small error proves nothing
    start.py    shapes the element after a singular point
    history.py  carries the past, for memory and for delays

The words used throughout:

    block           unknowns with the same operators in time, marched as the columns of one array
    breakpoint      a time at which a formula jumps or has a corner; a segment lies between two
    switch          an expression in the unknowns at whose zero the equations jump or bend; it flips there
    singular point  the start of a segment, or a flip, after which a solution may rise as a fractional power
    opening         the first element after a singular point
    strip           a short time after a singular point in which the tolerance is waived; `zoom` solves it if asked
    ladder          the lengths that elements may have, in geometric progression

Cost: in proportion to the number of elements, for every built-in kernel.
Source: Hairer and Wanner, Solving Ordinary Differential Equations II, Springer, 1996, section IV.8.
"""

import math
from collections.abc import Sequence

import numpy as np

from fracreg.api import Array, RunError
from fracreg_collocation.marching import failures
from fracreg_collocation.marching.control import Accuracy, ErrorControl
from fracreg_collocation.marching.delay_guards import DelayGuards
from fracreg_collocation.marching.flip_locator import FlipLocator
from fracreg_collocation.marching.guards import Guards
from fracreg_collocation.marching.guide import Guide
from fracreg_collocation.marching.lengths import StepSizes
from fracreg_collocation.marching.pace import Pace
from fracreg_collocation.marching.position import Attempt, Leg, Log, Position
from fracreg_collocation.marching.replay import Accepted
from fracreg_collocation.marching.rules import Rules
from fracreg_collocation.marching.segments import segments_of
from fracreg_collocation.marching.shapes import Shape
from fracreg_collocation.marching.start import Opening
from fracreg_collocation.marching.step import State, Time, advance, initial_state, nudged, take_step, transfer
from fracreg_collocation.marching.switching import Switches
from fracreg_collocation.marching.system import System
from fracreg_collocation.marching.time_scales import TimeScales

_LENGTHEN_TO_ARRIVE = 1.02
"""A step grows by up to this to reach the end of its segment, so that no sliver is left."""
_OPENING_AGAIN = 1.25
"""A first element is tried at this multiple of its last length, which is just over one rung of the ladder."""
_SHORTEST_SHARE = 1e-15
"""Of the distance to the nearest singular point. Shorter elements only mean that the march is stuck."""
_SHORTEST_OPENING = 1e-145
"""Of the segment. The square of such a length is still a float."""
_LAST_CHANCE = 100
"""An element within this factor of the shortest may be the last that is tried, so no guard holds it back."""
_PATIENCE, _HEADWAY = 3000, 1e-3
"""So many attempts must advance the march by this share of the segment."""
_STRUGGLE = 2
"""After so many rejections of a first element, its leading power is in doubt."""
_DEFEATS = 4
_TO_ROUNDING = 1e200
"""A weight at which Newton's method goes on until rounding stops it."""


class March:
    """One pass over a problem's time, up to `stop`. An earlier pass may `guide` it."""

    def __init__(self, system: System, opening: Opening, accuracy: Accuracy, stop: float, guide: Guide | None) -> None:
        self.first_system, self.opening, self.accuracy, self.guide = system, opening, accuracy, guide
        self.segments = segments_of(system, stop, accuracy.margins)
        self.start, self.stop = self.segments[0].start, self.segments[-1].stop
        self.rules = [Rules(block, self.segments, accuracy.nodes, opening.name) for block in system.blocks]
        self._has_limits = any(own.lags or own.longest(self.start) < math.inf for own in self.rules)
        self.log = Log()
        self.control = ErrorControl(accuracy, stop - self.start)
        self.sizes = StepSizes(accuracy, stop - self.start)
        self.guards = Guards(system.problem, accuracy, self.sizes, self.stop, self.log)
        has_delays = any(own.lags for own in self.rules)
        self.delay_guards = DelayGuards(system.problem, self.rules, self.guards) if has_delays else None
        self.locator = FlipLocator(accuracy.tolerance, self.start, self.stop, self.log.flips)
        self.time_scales = TimeScales(system.problem, accuracy)
        self._random = np.random.default_rng(hash(accuracy.phase)) if accuracy.nudge else None
        self._attempts_left, self._milestone = _PATIENCE, self.start

    def run(self, pace: Pace) -> State:
        """The state at the end."""
        position = self._initial_position(self.first_system)
        try:
            with np.errstate(all="ignore"):
                for index, segment in enumerate(self.segments):
                    later = self.segments[index + 1 :] if any(rules.varies for rules in self.rules) else ()
                    longest = self.opening.longest(segment, self.rules, self.accuracy.tolerance)
                    scale = min(self.time_scales.after(segment.start), segment.stop - segment.start)
                    leg = Leg(segment, self.rules, later, longest, self.accuracy.strips * scale)
                    position = self._cross(leg, position, pace)
        finally:  # If the march failed, a root of a negative number is the likelier cause.
            self._require_positives()
        self.log.sizes, self.log.finished = [scale.largest for scale in position.scales], True
        return position.state

    def _initial_position(self, system: System) -> Position:
        state = initial_state(system, self.rules, self.start)
        values = [track.ends[-rules.lowest] for track, rules in zip(state.tracks, self.rules, strict=True)]
        return Position(state, self.control.initial_scales(system, values), origin=state.time)

    def _cross(self, leg: Leg, position: Position, pace: Pace) -> Position:
        """Cover one segment. When the mesh in space is refined or a strip shortened, go back to where all was fine."""
        self._attempts_left = _PATIENCE
        position = checkpoint = Position(position.state, position.scales, origin=position.state.time)
        while position.state.time != Time(leg.segment.stop):
            found = self._acceptable_step(leg, position)
            if isinstance(found, System):
                position = checkpoint = self._on_finer_mesh(checkpoint, found)
                continue
            if shorter := self.time_scales.shown_by(leg, self.rules, checkpoint, position, found):
                leg.time_scale, position = shorter, checkpoint
                continue
            position = self._accept(leg, position, found)
            pace.note_step(position.state.time.high)
            if position.opens or position.elapsed >= position.strip(leg):
                checkpoint = position
        return position

    def _on_finer_mesh(self, position: Position, system: System) -> Position:
        if position.state.edges is None:  # The initial values are read anew, since the old mesh rounded them.
            return self._initial_position(system)
        scales = [scale.transferred() for scale in position.scales]
        return position._replace(state=transfer(position.state, system), scales=scales)

    def _acceptable_step(self, leg: Leg, position: Position) -> Attempt | System:
        """Shorten the next element until it passes, or until it calls for a finer mesh in space.

        It is shortened for a large error or a failure of Newton's method, and otherwise for an objection.
        """
        remaining = Time(leg.segment.stop).since(position.state.time)
        shortest = max(_SHORTEST_SHARE * min(position.elapsed, remaining), _SHORTEST_OPENING * leg.length)
        length = self._first_try(leg, position)
        rejected: list[tuple[float, float]] = []
        while True:
            if position.opens and self.opening.should_measure(leg.segment.start, len(rejected) == _STRUGGLE):
                self._measure_powers(leg, position)
                length, rejected = remaining, []
            length = self._within_limits(position.state.time.high, min(length, remaining))
            arrives = length * _LENGTHEN_TO_ARRIVE >= remaining
            length = self._arrival(leg, remaining) if arrives else length
            shapes = self._shapes(leg, position, sum(math.isinf(ratio) for _, ratio in rejected))
            last_chance = length <= _LAST_CHANCE * shortest
            # A solution that comes to rest on a switch has no polynomial that crosses it, however short.
            may_coast = last_chance and self.locator.is_at_switch(position) and not position.opens
            attempt = self._attempt(leg, position, shapes, length, arrives, bool(rejected), may_coast)

            if attempt and attempt.flips and (last_chance or length <= 2 * self.locator.instant(position, attempt)):
                return attempt  # The switch is located as closely as floats allow.
            if attempt is None or attempt.ratio > 1:
                rejected.append((length, attempt.ratio if attempt else math.inf))
                length = self._after_rejection(leg, position, shapes[0], rejected, attempt)
            else:
                objection = None if last_chance else self._objection(leg, position, attempt)
                if objection is None or isinstance(objection, System):
                    if position.opens:
                        self.opening.note_length(position.origin.high, leg.length, math.inf if arrives else length)
                    return objection or attempt
                length = objection

            length = min(length, remaining / _LENGTHEN_TO_ARRIVE**2)  # Or it would be lengthened to the end again.
            if length < shortest and not last_chance:  # Try once with no guards before giving up.
                length = _LAST_CHANCE * shortest
            if length < shortest or self._attempts_left < 0:
                raise failures.stuck(
                    position.state, newton_fails=attempt is None, switching=self.locator.is_at_switch(position)
                )

    def _arrival(self, leg: Leg, remaining: float) -> float:
        """The length of a segment's last element. That of a brief pulse makes up for the rounding of its edges."""
        if (excess := self.accuracy.excesses.get(leg.segment.start)) is None:
            return self.sizes.arrival(remaining, leg.segment.stop)
        return remaining + excess if abs(excess) < remaining else remaining

    def _within_limits(self, start: float, length: float) -> float:
        """A length that the kernels and the delays allow."""
        if not self._has_limits:
            return length
        longest = min(own.longest(start) for own in self.rules)
        longest = min(longest, self.delay_guards.longest(start, length)) if self.delay_guards else longest
        return self.sizes.on_ladder(longest) if longest < length else length

    def _first_try(self, leg: Leg, position: Position) -> float:
        """The length that the last step proposed, or less if earlier steps near here were shorter."""
        hint = math.inf
        if position.opens and leg.longest_opening < math.inf:
            return min(leg.longest_opening, position.length)
        if position.opens:
            hint = _OPENING_AGAIN * self.opening.likely_length(position.origin.high, leg.length)
        elif self.guide:
            hint = self.guide.longest_step(position.state.time.high, leg.segment.stop)
        if not position.opens and self.guards.following_growth < min(hint, position.length):
            self.log.guarded, hint = True, self.guards.following_growth
        return self.sizes.on_ladder(hint) if 0 < hint < position.length else position.length

    def _shapes(self, leg: Leg, position: Position, failed: int) -> Sequence[Shape]:
        """In space, a singular shape may defeat Newton's method. The strip then forgives the error of a plain one."""
        is_defeated = failed >= _DEFEATS and position.state.system.problem.space is not None
        if not position.opens or leg.rising or is_defeated:
            return leg.regular
        return self.opening.shapes(leg.segment, self.rules, self.accuracy.tolerance)

    def _measure_powers(self, leg: Leg, position: Position) -> None:
        def probe(length: float) -> Sequence[Array] | None:
            weights = [np.array(_TO_ROUNDING)] * len(self.rules)
            step = take_step(
                position.state, leg.segment, self.rules, leg.regular, length, weights, opens=True, delicate=True
            )
            return None if step is None else step.data

        self.opening.measure(leg.segment, self.rules, [scale.largest for scale in position.scales], probe)

    def _attempt(
        self,
        leg: Leg,
        position: Position,
        shapes: Sequence[Shape],
        length: float,
        arrives: bool,
        retried: bool,
        may_coast: bool,
    ) -> Attempt | None:
        """Solve on the next element and measure its error. None if Newton's method fails."""
        self._attempts_left -= 1
        state, opens = position.state, position.opens
        delicate = opens and self.opening.is_delicate(leg.segment, state.system.blocks)
        guess = self.guide.values if self.guide and state.system.iterates and not opens else None
        depth = (position.elapsed + length) / position.strip(leg)
        for weights in self.control.newton_weights(state.system, position.scales, leg.orders, length, depth):
            step = take_step(state, leg.segment, self.rules, shapes, length, weights, opens, delicate, guess, may_coast)
            if step is not None:
                break
        if step is None:
            return None

        if opens:
            leg.unbounded = [max(-shape.exponent, 0.0) for shape in shapes]
        elapsed = position.elapsed + length
        shares = [(elapsed / leg.length) ** power for power in leg.unbounded]
        measure = self.control.measure(step, position.scales, leg.orders, shares, retried)
        # An error made deep inside a strip has faded by its end.
        ratio = measure.ratio * min(elapsed / position.strip(leg), 1) ** self.accuracy.fading

        switches = None
        # In space, the errors inside a strip may take a switch back and forth.
        if state.system.has_switches and (state.system.problem.space is None or elapsed > position.strip(leg)):
            switches = Switches.after(position.switches, step.equations.switches(), length * shapes[0].nodes)
        return Attempt(step, measure, ratio, arrives, switches)

    def _after_rejection(
        self,
        leg: Leg,
        position: Position,
        shape: Shape,
        rejected: Sequence[tuple[float, float]],
        attempt: Attempt | None,
    ) -> float:
        """The next length to try, given the lengths and the error ratios that were `rejected`."""
        if shorter := self.locator.to_flip(position, attempt):
            return shorter
        if not position.opens:
            return self.sizes.after_rejection(*rejected[-1])
        shorter = self.sizes.shorter_opening(rejected, shape, leg.length)
        if attempt is None:
            return shorter
        # However slowly the error falls, the strip allows it on an element this short.
        return max(shorter, self.sizes.within_strip(position.strip(leg), attempt.measure.ratio, attempt.length))

    def _objection(self, leg: Leg, position: Position, attempt: Attempt) -> float | System | None:
        """What stands against a step whose error is small: a shorter length, a finer mesh in space, or nothing."""
        if shorter := self.locator.to_flip(position, attempt):
            return shorter
        if self.accuracy.guarded:
            found = (
                self.guards.against_features(leg, position, attempt)
                or self.locator.against_graze(attempt)
                or self.guards.against_kernel_layers(self.rules, attempt)
                or (self.delay_guards and self.delay_guards.objection(leg.segment, attempt))
                or self.guards.against_ringing(leg, position, attempt)
                or self.guards.against_faint_layers(leg, position, attempt)
                or self.guards.against_growth(leg, attempt)
            )
            if found:
                self.log.guarded = True
                return found
        return self.guards.against_roughness(leg, position, attempt)

    def _accept(self, leg: Leg, position: Position, attempt: Attempt) -> Position:
        """The position after a step."""
        step, length, scales = attempt.step, attempt.length, attempt.measure.scales
        end = Time(leg.segment.stop) if attempt.arrives else position.state.time.plus(length)
        state = advance(step, end, final=end == Time(self.stop))
        if self._random is not None:
            state = nudged(state, self.rules, self.accuracy.nudge, self._random)

        if len(positives := step.equations.positives()):
            resolved = position.elapsed + step.rules[0].offsets >= position.strip(leg)
            if resolved.any():
                self.log.positives.append((step.element.times[resolved], positives[:, resolved]))
        for block, scale in enumerate(scales):
            if scale.largest.max() > failures.HUGE:
                raise failures.overflow(state, block, may_grow=self.log.growth > 1 or not self.accuracy.guarded)
        if state.elements > self.accuracy.most_elements:
            raise RunError("it takes far more steps than a nearly equal problem did.")
        if end.high > self._milestone + _HEADWAY * leg.length:
            self._attempts_left, self._milestone = _PATIENCE, end.high

        if self.log.accepted is not None:
            self.log.accepted.append(Accepted.of(step, leg.segment, end))
        del self.log.demands[position.state.elements :]  # The march may have gone back, for a finer mesh in space.
        self.log.demands.append(1 / self.sizes.factor(attempt.ratio))
        if attempt.flips:
            self.locator.note_flip(leg, state)
            return Position(state, scales, origin=end, switches=attempt.switches)
        if position.opens:
            self.guards.require_smooth(leg, attempt, self.opening.name)
            following = self.sizes.after_opening(length, attempt.ratio, step.rules[0].shape)
        else:
            following = self.sizes.after_acceptance(length, attempt.ratio, position.last_length, position.elapsed)
        return Position(state, scales, position.origin, following, length, attempt.switches)

    def _require_positives(self) -> None:
        """Each is judged against its largest value, which is known only now."""
        if self.log.positives:
            times, values = (np.concatenate(parts, axis=-1) for parts in zip(*self.log.positives, strict=True))
            self.first_system.require_positive(values, times, self.accuracy.tolerance)
