"""Tells the user how far a march has come, and warns early if the rest will take long."""

from time import monotonic

from fracreg.components.contracts import caution, report

_WINDOW = 250
"""The steps over which the pace is measured. Most passes end within the first."""
_STEADY = 1.5
"""A window that advances by more than this multiple of the last has growing steps, which cross any range quickly."""
_MANY_STEPS = 30_000
"""They take ten seconds for one scalar equation, and minutes for a field."""


class Pace:
    """Of the pass with some index, along the coordinate `name`. It changes nothing in the march."""

    def __init__(self, index: int, name: str, start: float, stop: float, warns: bool) -> None:
        self._number, self._name, self._stop, self._warns = index + 1, name, stop, warns
        self._steps, self._last_advance = 0, 0.0
        self._window_start, self._window_clock = start, monotonic()

    def note_step(self, time: float) -> None:
        """A step has been accepted, and ends at this time."""
        self._steps += 1
        report("pass {}, {} = {:.4g} of {:.4g}, step {:,}", self._number, self._name, time, self._stop, self._steps)
        if self._warns and self._steps % _WINDOW == 0:
            self._forecast(time)

    def _forecast(self, time: float) -> None:
        advance, seconds = time - self._window_start, monotonic() - self._window_clock
        is_steady = 0 < advance <= _STEADY * self._last_advance
        self._window_start, self._window_clock, self._last_advance = time, monotonic(), advance
        if not is_steady:
            return
        windows = (self._stop - time) / advance
        if windows * _WINDOW > _MANY_STEPS:
            self._warns = False
            caution(
                f"steps near {self._name} = {time:.3g} are only {advance / _WINDOW:.2g} long. At this pace a pass "
                f"takes {windows * _WINDOW:,.0f} steps and {windows * seconds:,.0f} s, and an error estimate needs two "
                "or more. If a formula or the solution oscillates that fast, shorten equation.domain."
            )
