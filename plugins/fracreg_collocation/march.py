"""March through time, one element after another, choosing each length from the last coefficients."""

import math
from bisect import bisect
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from fracreg.api import Array, Expr, Problem, RunError, evaluate, narrow_peaks, require_real
from fracreg_collocation.control import ErrorControl
from fracreg_collocation.element import Element, System
from fracreg_collocation.history import DEEPEST, STEP
from fracreg_collocation.track import Track, unit_nodes

_GROWTH = 7
"""The most rungs by which an element may outgrow the one before."""
_PATIENCE = 3000
"""The attempts allowed for each thousandth of the range."""


class March:
    """One pass from the start to the end, with `count` nodes on each element and a local tolerance."""

    def __init__(self, problem: Problem, system: System, count: int, tolerance: float) -> None:
        assert problem.time is not None
        self.problem, self.system, self.count, self.time = problem, system, count, problem.time
        self.name, start, stop = self.axis = problem.axes[problem.time]
        self.span = stop - start
        self.keys = [(term.unknown, term.operators[self.time].order) for term in system.terms]
        cuts = [start, *problem.breakpoints[self.time].tolist(), stop]
        self.segments = [(a, b, self._orders(a, b)) for a, b in pairwise(cuts)]
        self.peaks = [*narrow_peaks(problem.nodes, self.axis).tolist(), math.inf]
        self.tracks = {name: self._track(name) for name in problem.unknowns}
        self.deepest = min(DEEPEST // max(len(track.ends), 1) for track in self.tracks.values())
        self.deepest += min(0, int(math.log(self.span) / STEP))
        self.edges = [(start, 0.0)]
        """Each as two floats that add up to it, since elements may be shorter than the spacing of floats."""
        self.control = ErrorControl(self.tracks, system, tolerance)
        self.radicands: list[tuple[Array, Array]] = []
        self.signs: Array | None = None
        self.attempts, self.milestone = 0, start

    def _orders(self, start: float, stop: float) -> dict[Expr, tuple[int, float]]:
        """Each order's level between two breakpoints, and its highest value at their start."""
        found = {}
        for order in {order for _, order in self.keys}:
            values = order.value if order.is_number else self._order_at(order, np.linspace(start, stop, 19)[1:-1])
            first = order.value if order.is_number else self._order_at(order, np.array([start + 1e-9 * (stop - start)]))
            found[order] = math.ceil(np.max(values) - 1e-12), float(np.max(first))
        return found

    def _order_at(self, order: Expr, times: Array, unknown: str | None = None) -> Array:
        if order.names == {self.name}:
            return evaluate(order, {self.name: times})
        positions = self.system.positions[unknown or self.problem.unknowns[0]]
        return evaluate(order, {self.name: times[:, None], self.problem.names[1 - self.time]: positions})

    def _track(self, unknown: str) -> Track:
        own = {order for name, order in self.keys if name == unknown}
        levels = {(order, orders[order][0]) for *_, orders in self.segments for order in own}
        remembered = {level for order, level in levels if order.value != level}
        lowest = min(0, *(level for _, level in levels))
        return Track(self.system.starts(unknown), lowest, remembered, self.span, self.count)

    def run(self) -> tuple[Array, dict[str, Array]]:
        """The edges, and each unknown's series by element."""
        try:
            with np.errstate(all="ignore"):
                for index in range(len(self.segments)):
                    self._cross(index)
        finally:
            self._check_radicands()
        return np.array(self.edges).T, {name: np.array(track.series) for name, track in self.tracks.items()}

    def _enter(self, index: int) -> None:
        """Set each unknown's lead for a segment, and note whose order is yet to rise through an integer."""
        self.start, self.stop, orders = self.segments[index]
        self.levels = {order: level for order, (level, _) in orders.items()}
        self.strengths, self.rising = dict.fromkeys(self.tracks, 0.0), set()
        for track in self.tracks.values():
            track.lead = 0
        for name, order in self.keys:
            self.tracks[name].lead = max(self.tracks[name].lead, self.levels[order])
            self.strengths[name] = max(self.strengths[name], orders[order][1])
        self.sudden = 0 < min(self.strengths.values()) < 0.06 and not index
        for *_, later in self.segments[index + 1 :] if any(not order.is_number for order in orders) else ():
            self.rising |= {name for name, order in self.keys if later[order][0] > self.tracks[name].lead}

    def _cross(self, index: int) -> None:
        """Cover the stretch between two breakpoints. The solution may be singular at its start."""
        self._enter(index)
        rung: float
        rung, previous = self._first_element()
        while (elapsed := self.edges[-1][0] - self.start + self.edges[-1][1]) and self.edges[-1] != (self.stop, 0.0):
            if rung > self.deepest or (self._length(rung) < 1e-15 * elapsed and not self.problem.state_switches):
                raise self._failure()
            rung, length, excess, cut = self._attempt(rung, first=False)
            change = math.log(0.3 / max(excess, 1e-30)) / self.count if excess < math.inf else -1.2
            crawling = length < 0.3 * elapsed < 1e-3 * (self.stop - self.start)
            self.control.follow_noise(excess, crawling and bool(self.problem.radicands))
            if excess > 1:
                rung = math.ceil(rung - min(change, math.log(cut), -STEP) / STEP)
                continue
            # Next to a singular start the lengths grow geometrically at a steady error.
            trend = 0.8 * math.log(max(1, min(1 + length / elapsed, length / previous)))
            rung, previous = max(0, math.ceil(rung - min((change + trend) / STEP + 0.3, _GROWTH))), length

    def _first_element(self) -> tuple[int, float]:
        """Shrink an element at the observed rate of convergence until it is accepted."""
        rung: float = 0
        before, slowest = None, 0.9 * min(1, *(strength or 1 for strength in self.strengths.values()))
        while True:
            rung, length, excess, _ = self._attempt(rung, first=True)
            if excess <= 1:
                return max(0, math.ceil(rung) - _GROWTH + 1), length
            if rung >= self.deepest:
                raise self._failure()
            shrink = 3.0 if excess < math.inf else 2.0 + rung * STEP / 2
            if before and max(before[1], excess) < math.inf:
                rate = math.log(before[1] / excess) / math.log(before[0] / length)
                shrink = min(math.log(excess / 0.3) / max(rate, slowest), 12 + rung * STEP * 3)
            before, rung = (length, excess), min(math.ceil(rung + shrink / STEP), self.deepest)

    def _length(self, rung: float) -> float:
        return self.span * math.exp(-STEP * rung)

    def _attempt(self, rung: float, first: bool) -> tuple[float, float, float, float]:
        """Try an element, and keep it if its error over the allowed error, the excess, is at most 1.

        Returns its rung, its length, the excess, and the share of it that comes before any switch.
        """
        self._check_progress()
        (high, low), length = self.edges[-1], self._length(rung)
        target = min(self.peaks[bisect(self.peaks, high + 1e-9 * self.span)], self.stop)
        if arrives := length * 1.02 >= target - high - low:
            length = target - high - low
            rung = min(math.log(self.span / length) / STEP, float(DEEPEST))
        # Formulas are read strictly inside the segment, on the right side of any jump.
        inner = self.start + 2e-15 * abs(self.start), self.stop - 2e-15 * abs(self.stop)
        offsets = low + length * unit_nodes(self.count)
        times = np.minimum(np.maximum(high + offsets, inner[0]), inner[1])
        operators = {key: self._operator(*key, times, length, rung) for key in dict.fromkeys(self.keys)}
        leads = [track.lead for track in self.tracks.values()]
        self.system.prepare(Element(high, offsets, times, length, [operators[key] for key in self.keys], leads))

        # An error in a derivative of order above 1 grows with the distance that is left.
        reach = {name: (self.span / length) ** max(strength - 1, 0) for name, strength in self.strengths.items()}
        free = self._solve(length, reach, first)
        if free is None:
            return rung, length, math.inf, 1.0
        watched = self.system.watched(free) if self.problem.radicands or self.problem.state_switches else None
        cut = self._before_switch(watched)
        levels = [track.expand(values, length) for track, values in zip(self.tracks.values(), free, strict=True)]
        excess, sizes = self.control.measure(
            free, levels, length, reach if first or cut < 1 else None, cut < 1 and not first
        )
        if rung >= self.deepest - 200 and self.sudden and excess < math.inf:
            excess = 0  # So low an order starts faster than floats can follow, and later elements forget these.
        if excess <= 1:
            self.control.sizes = sizes
            if first:
                self._check_smooth(levels, length)
            for track, values, series in zip(self.tracks.values(), free, levels, strict=True):
                track.advance(values, series, length, rung, arrives and target == self.axis.stop)
            total = high + (low + length)
            self.edges.append((target, 0.0) if arrives else (total, math.fsum([high, low, length, -total])))
            if watched is not None:
                self.radicands.append((times, watched[: len(self.problem.radicands)]))
                self.signs = np.sign(watched[len(self.problem.radicands) :, -1:])
        return rung, length, excess, cut

    def _operator(self, unknown: str, order: Expr, times: Array, length: float, rung: float) -> tuple[Array, Any]:
        level = self.levels[order]
        rest = level - order.value if order.is_number else (level - self._order_at(order, times, unknown)).clip(0, 1)
        return self.tracks[unknown].operator(level, rest, length, rung)

    def _solve(self, length: float, reach: Mapping[str, float], first: bool) -> Sequence[Array] | None:
        weights = {
            name: min(length**track.lead * reach[name] / self.control.allowed(name, self.control.sizes[name]), 1e200)
            for name, track in self.tracks.items()
        }
        guess = [track.free[[-1] * self.count] for track in self.tracks.values()]
        free = self.system.solve(guess, weights, first)
        if free is None and first:  # An implicit form may be singular where every derivative is 0.
            return self.system.solve([np.ones_like(values) for values in guess], weights, first)
        return free

    def _before_switch(self, watched: Array | None) -> float:
        if watched is None or not self.problem.state_switches:
            return 1.0
        signs = np.sign(watched[len(self.problem.radicands) :])
        flipped = np.flatnonzero((signs * (signs[:, :1] if self.signs is None else self.signs) < 0).any(axis=0))
        return float(np.append(0.05, unit_nodes(self.count))[flipped[0]]) if len(flipped) else 1.0

    def _check_smooth(self, levels: list[Array], length: float) -> None:
        for (name, track), series in zip(self.tracks.items(), levels, strict=True):
            size = max(self.control.sizes[name], self.control.glimpses[name]) / self.span**track.lead
            if name in self.rising and np.abs(track.jump(series, track.lead, length)).max() > 0.02 * size:
                raise RunError(
                    f"the order of {name} rises through {track.lead}, but derivative {track.lead} of {name} jumps "
                    f"or is unbounded at {self.name} = {self.start:.6g}, so the solution is not smooth enough. "
                    "Keep the order on one side of that integer, or match the initial values to the equation."
                )

    def _check_progress(self) -> None:
        self.attempts += 1
        if self.edges[-1][0] > self.milestone + self.span / 1000:
            self.attempts, self.milestone = 0, self.edges[-1][0]
        if self.attempts > _PATIENCE or max(self.control.sizes.values()) > 1e150:
            raise self._failure()

    def _failure(self) -> RunError:
        place = f"{self.name} = {self.edges[-1][0]:.6g}"
        for name, track in self.tracks.items():
            sizes = [float(np.abs(series[0]).max()) for series in track.series] or [0.0]
            if sizes[-1] > 3 * sizes[len(sizes) // 2] > 0 and sizes[-1] == max(sizes):
                return RunError(
                    f"{name} blows up near {place}, reaching {sizes[-1]:.2g}. End the domain sooner.", "diverged"
                )
        return RunError(
            f"the solution cannot be continued past {place}: there it blows up, leaves the real numbers, or switches "
            "without end. Check the equations and the initial values, or end the domain sooner."
        )

    def _check_radicands(self) -> None:
        if self.radicands and self.problem.radicands:
            times, values = (np.concatenate(parts, axis=-1) for parts in zip(*self.radicands, strict=True))
            require_real(values, times, self.name, 100 * self.control.tolerance)
