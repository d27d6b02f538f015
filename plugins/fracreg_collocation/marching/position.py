"""What a march knows as it goes: the segment that it is in, where it stands, and the step that it has just tried."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fracreg.api import Array
from fracreg_collocation.marching.control import Measure, Scale
from fracreg_collocation.marching.replay import Accepted
from fracreg_collocation.marching.rules import Rules
from fracreg_collocation.marching.segments import Segment
from fracreg_collocation.marching.step import State, Step, Time
from fracreg_collocation.marching.switching import Switches


class Leg:
    """A segment, and what the blocks are like in it."""

    def __init__(
        self,
        segment: Segment,
        rules: Sequence[Rules],
        later: Sequence[Segment],
        longest_opening: float,
        time_scale: float,
    ) -> None:
        self.segment, self.length = segment, segment.stop - segment.start
        self.longest_opening = longest_opening
        self.time_scale = time_scale
        """Of which a strip is a small share, if it is shorter than the segment."""
        self.regular = [own.shape(segment) for own in rules]
        """Each block's shape, away from singular points."""
        self.orders = [own.order(segment) for own in rules]
        self.rising = [
            block
            for block, own in enumerate(rules)
            if own.varies and any(own.lead(each) > own.lead(segment) for each in later)
        ]
        """The blocks whose order will rise through an integer."""
        self.unbounded = [0.0] * len(rules)
        """The power with which each block grows toward the last singular point."""


class Position(NamedTuple):
    """Where the march stands: a state, and all that the controller carries from one step to the next."""

    state: State
    scales: Sequence[Scale]
    origin: Time
    """The last singular point: the start of a segment, or the flip of a switch."""
    length: float = math.inf
    """Of the next attempt."""
    last_length: float = math.inf
    """Of the last accepted element."""
    switches: Switches | None = None
    """On that element."""

    @property
    def opens(self) -> bool:
        """Whether the next element starts at the singular point."""
        return self.state.time == self.origin

    @property
    def elapsed(self) -> float:
        """Since the singular point."""
        return self.state.time.since(self.origin)

    def strip(self, leg: Leg) -> float:
        """How long after the singular point the solution may stay unresolved: at least until the next float."""
        length = min(leg.segment.stop - self.origin.high, leg.time_scale)
        return max(self.state.system.resolution * length, math.ulp(self.origin.high) / 2, math.ulp(0))


class Attempt(NamedTuple):
    """A step that was tried, and what was found."""

    step: Step
    measure: Measure
    ratio: float
    """The error over the allowed one. Inside a strip, more is allowed than `measure` knows."""
    arrives: bool
    """Whether it reaches the end of the segment."""
    switches: Switches | None

    @property
    def length(self) -> float:
        """Of its element."""
        return self.step.element.length

    @property
    def flips(self) -> bool:
        """Whether a switch flips in it."""
        return self.switches is not None and self.switches.flips


@dataclass
class Log:
    """What a pass noticed, for the passes after it and for the estimate."""

    finished: bool = False
    accepted: list[Accepted] | None = None
    """Every element, if they are wanted for a replay."""
    guarded: bool = False
    """Whether a guard ever shortened a step."""
    growth: float = 0.0
    """The integral over time of the largest growth rate: the logarithm of the most that an error can be magnified."""
    strips: dict[float, float] = field(default_factory=dict)
    """The singular points after which the solution was left unresolved, and for how long."""
    flips: list[float] = field(default_factory=list)
    """The times at which a switch in the unknowns flipped."""
    sizes: Sequence[Array] = ()
    """Each block's largest sizes, once the pass has ended."""
    demands: list[float] = field(default_factory=list)
    """For each element, its length over the longest that would have passed."""
    has_features: bool = False
    """Whether an audit has found one between the nodes of a step."""
    positives: list[tuple[Array, Array]] = field(default_factory=list)
    """For each element, its times and the values there of what must not be negative."""
