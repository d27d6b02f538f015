"""A grid with what must be known to make it finer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.fft import next_fast_len

from fracreg.api import Array
from fracreg.numerics.grids import walls
from fracreg.numerics.grids.elements import NO_PADDING, Elements
from fracreg.numerics.grids.grid import Grid
from fracreg.numerics.grids.line import Fourier, Line, on_axis
from fracreg.numerics.grids.polar import Polar
from fracreg_collocation.regions import spans
from fracreg_collocation.regions.spans import Span

_LAST_SHARE, _LEAST_LAST = 0.15, 2
"""The share of the highest wavenumbers, and at least so many, whose amplitudes add up to about the error."""
_LEAST_GROWTH, _MOST_GROWTH = 1.2, 2.0
"""Of the highest wavenumber, in one refinement."""
_NEXT_PASS_GROWTH = 1.15
_NEAR = 2.0
"""Widths."""
_MOST_NODES = 1500
"""Of a line of elements, whose SVD then takes some seconds."""
_MOST_DEGREE = {2: 400, 3: 48}
"""Of the harmonics, whose matrices then hold some hundred megabytes."""
_MATRIX_SHARE = 0.02
"""The cost of an entry of a radial matrix, in entries of a state."""


def highest_needed(amplitudes: Array) -> tuple[int, float]:
    """The wavenumber up to which a function must be followed to err by 1, and its error now, from its amplitudes."""
    highest = len(amplitudes) - 1
    count = max(round(_LAST_SHARE * highest), _LEAST_LAST)
    last, before = amplitudes[1:][-count:].sum(), amplitudes[-2 * count : -count].sum()
    if last <= 1:
        return highest, float(last)
    needed = highest + count * math.log(last) / math.log(before / last) if before > last else math.inf
    return math.ceil(max(min(needed, _MOST_GROWTH * highest), _LEAST_GROWTH * highest, highest + _LEAST_LAST)), float(
        last
    )


def fourier_up_to(line: Fourier, highest: float) -> Fourier:
    """A line that holds the wavenumbers up to one, with a count that the FFT is quick for."""
    return replace(line, count=next_fast_len(math.ceil(2 * highest), real=True))


class Refinement(NamedTuple):
    """What some functions ask of a plan."""

    plan: "Plan | None"
    """A finer one, if they are too rough and there is one."""
    excess: float
    """Their largest error over the allowed one, if that is above 1, and otherwise 0."""
    at_cut: bool


@dataclass(frozen=True, eq=False)
class Plan:
    """`spans` has one for each line."""

    grid: Grid
    spans: tuple[Span, ...]
    tolerance: float
    """To which it is graded and padded."""
    wall_order: float = 0.0
    """The lowest order of a fractional Laplacian that needs its walls padded, or 0."""
    wall_dimension: int = 1
    """The number of directions in which what lies beyond the padding falls off."""
    is_radial: bool = False

    @property
    def cost(self) -> float:
        """In entries of a state. It is infinite if a line or the angles are too fine."""
        grid = self.grid
        if any(isinstance(line, Elements) and len(line.nodes) > _MOST_NODES for line in grid.lines):
            return math.inf
        if not isinstance(grid, Polar):
            return grid.size
        if grid.sphere.degree > _MOST_DEGREE[len(grid.centre)]:
            return math.inf
        return grid.coordinates[0].size + _MATRIX_SHARE * (grid.sphere.degree + 1) * grid.shape[0] ** 2

    def with_lines(self, lines: Sequence[Line], own: Sequence[Span] | None = None) -> "Plan":
        """With other lines, which it pads."""
        own = self.spans if own is None else own
        padded = [self._padded(line, span) for line, span in zip(lines, own, strict=True)]
        return replace(self, grid=self.grid.with_lines(padded), spans=tuple(own))

    def _padded(self, line: Line, span: Span) -> Line:
        if not (self.wall_order and isinstance(line, Elements)) or line in self.grid.lines:
            return line
        before, after = (
            walls.padding(
                line.lengths[-end], span.width, self.wall_order, self.wall_dimension, self.tolerance, span.strip
            )
            if end in line.walls and not span.cuts[end]
            else NO_PADDING
            for end in (0, 1)
        )
        return replace(line, padding=(before, after))

    def refinement(self, values: Array, fading: Literal["values", "mass", None]) -> Refinement:
        """For functions at the points, each of which may err by 1. `fading` says what must be as small at a cut."""
        grid, lines, own, excess, at_cut = self.grid, [], [], 0.0, False
        for index, (line, span) in enumerate(zip(grid.lines, self.spans, strict=True)):
            if isinstance(line, Elements):
                series = line.series(values, grid.axis(index))
                line, span, error = spans.finer(line, span, series, self.tolerance)
                holds_mass = fading == "mass" and self._mass_at_cuts(values, index) > spans.ARRIVED
                if holds_mass or (fading and spans.has_arrived(span, series)):
                    line, at_cut = spans.extended(line, span), True
            else:
                assert isinstance(line, Fourier)
                highest, error = highest_needed(line.amplitudes(values, grid.axis(index)))
                line = fourier_up_to(line, highest) if error > 1 else line
            lines.append(line)
            own.append(span)
            excess = max(excess, error)
        plan = self if lines == list(grid.lines) else self.with_lines(lines, own)
        if isinstance(grid, Polar) and not self.is_radial:
            highest, error = highest_needed(grid.sphere.amplitudes(grid.harmonics(values)))
            plan, excess = plan.with_degree(highest) if error > 1 else plan, max(excess, error)
        return Refinement(None if plan is self else plan, excess if excess > 1 else 0.0, at_cut)

    def _mass_at_cuts(self, values: Array, index: int) -> float:
        """The largest in the last elements of one line's tails, over the volume of the data."""
        grid, line, span = self.grid, self.grid.lines[index], self.spans[index]
        assert isinstance(line, Elements)
        is_last = np.zeros(len(line.lengths), dtype=bool)
        is_last[[0, -1]] = span.cuts
        masses = grid.integral(grid.gather(values * on_axis(line.at_elements(is_last), grid.axis(index))))
        return float(np.abs(masses).max() / span.width ** len(grid.coordinates))

    def with_degree(self, degree: int) -> "Plan":
        """With other harmonics."""
        assert isinstance(self.grid, Polar)
        return replace(self, grid=self.grid.with_degree(degree))

    def for_next_pass(self, number: int, tolerance: float) -> "Plan":
        """Finer throughout, and with other nodes."""
        lines: list[Line] = []
        for line, span in zip(self.grid.lines, self.spans, strict=True):
            if isinstance(line, Elements):
                lines.append(spans.for_next_pass(line, span, (-1) ** number))
            elif isinstance(line, Fourier):
                lines.append(fourier_up_to(line, _NEXT_PASS_GROWTH * line.count / 2 + 1))
        plan = replace(self, tolerance=tolerance).with_lines(lines)
        if isinstance(self.grid, Polar) and not self.is_radial:
            return plan.with_degree(math.floor(_NEXT_PASS_GROWTH * self.grid.sphere.degree) + _LEAST_LAST)
        return plan

    def volumes(self) -> Any:
        """About the volume that each entry of a state stands for, over that of one among the data."""
        volumes = np.ones(1)
        for index, (line, span) in enumerate(zip(self.grid.lines, self.spans, strict=True)):
            if isinstance(line, Elements) and any(span.cuts):
                widths = np.abs(line.offsets - span.middle) / span.width
                volumes = volumes * on_axis(np.maximum(widths, 1) ** max(line.dimension, 1), self.grid.axis(index))
        return volumes

    def near(self) -> Array:
        """At the points: whether their elements begin near the data. Beyond, a coefficient may do as it likes."""
        is_near = np.ones(1, dtype=bool)
        for index, (line, span) in enumerate(zip(self.grid.lines, self.spans, strict=True)):
            if isinstance(line, Elements):
                distances = np.minimum(np.abs(line.edges[:-1] - span.middle), np.abs(line.edges[1:] - span.middle))
                is_near = is_near & on_axis(line.at_elements(distances < _NEAR * span.width), self.grid.axis(index))
        return is_near

    @property
    def reach(self) -> float:
        """That of its longest tail, in widths."""
        pairs = zip(self.grid.lines, self.spans, strict=True)
        return max((span.reach(line) / span.width for line, span in pairs if isinstance(line, Elements)), default=0.0)

    def influence(self) -> Array:
        """For each entry of a state, 1 if the tolerance holds for it, and 0 for a ghost or in a strip."""
        counts = np.ones(self.grid.shape)
        for index, (line, span) in enumerate(zip(self.grid.lines, self.spans, strict=True)):
            left_out = line.masses == 0
            for point in span.singular:
                assert isinstance(line, Elements)
                left_out |= np.abs(line.offsets - point) < span.strip * span.width
            np.moveaxis(counts, index, 0)[left_out] = 0
        return counts
