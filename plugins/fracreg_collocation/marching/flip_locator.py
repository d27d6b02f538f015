"""Decides how a step meets the switches: whether it has passed one by too much, or may have missed one."""

import math

import numpy as np

from fracreg_collocation.marching import failures
from fracreg_collocation.marching.position import Attempt, Leg, Position
from fracreg_collocation.marching.step import State
from fracreg_collocation.marching.switching import precision_for

_FLICKER, _FLICKER_TIME = 12, 1e-9
"""So many flips within this share of the segment mean that the solution slides along a switch."""
_FLIP_FLOATS, _LONGEST_INSTANT = 16, 1e-11
"""A flip is located to so many floats of the time or of the unknowns, and at worst to this share of the range."""
_CLOSER = 0.5
"""The share to which a step is cut if it may have grazed a switch."""


class FlipLocator:
    """For one pass from `start` to `stop`. It appends the time of each flip to `flips`."""

    def __init__(self, tolerance: float, start: float, stop: float, flips: list[float]) -> None:
        self.tolerance, self.start, self.stop, self.flips = tolerance, start, stop, flips
        self._precision = precision_for(tolerance)

    def instant(self, position: Position, attempt: Attempt) -> float:
        """A step so short moves the time or the unknowns by only a few floats, so a flip is located no better."""
        floats = max(np.nanmax(np.ptp(each, axis=0) / np.spacing(np.abs(each[-1]))) for each in attempt.measure.values)
        longest = min(_LONGEST_INSTANT, _FLIP_FLOATS * self.tolerance) * (self.stop - self.start)
        in_unknowns = min(_FLIP_FLOATS * attempt.length / max(float(floats), 1.0), longest)
        return max(in_unknowns, _FLIP_FLOATS * math.ulp(position.state.time.high - self.start))

    def to_flip(self, position: Position, attempt: Attempt | None) -> float | None:
        """If an attempt has passed a switch by too much: the length for another try."""
        if not (attempt and attempt.switches and attempt.switches.overshoots(self._precision)):
            return None
        length = attempt.switches.length_to_flip(position.switches, self._precision)
        return max(length, self.instant(position, attempt))

    def against_graze(self, attempt: Attempt) -> float | None:
        """A shorter length, if a switch turns back so near 0 that the attempt cannot tell whether it flips."""
        is_in_doubt = attempt.switches is not None and attempt.switches.may_graze(self._precision)
        return _CLOSER * attempt.length if is_in_doubt else None

    def is_at_switch(self, position: Position) -> bool:
        """Whether one is 0 within the tolerance."""
        return position.switches is not None and position.switches.at_zero(self.tolerance)

    def note_flip(self, leg: Leg, state: State) -> None:
        """Fail if the flips come ever faster."""
        self.flips.append(state.time.high)
        if len(self.flips) > _FLICKER and self.flips[-1] - self.flips[-_FLICKER] < _FLICKER_TIME * leg.length:
            raise failures.stuck(state, newton_fails=False, switching=True)
