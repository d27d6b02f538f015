"""The passes of a problem that evolves. Each is a march, with the precautions that the earlier ones called for."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import product

import numpy as np

from fracreg.api import Array, Problem, Term
from fracreg.language import pulses
from fracreg.language.operators import Operator
from fracreg.language.tree import terms_of
from fracreg.numerics.orders import ROUNDING
from fracreg_collocation import shared_rounding
from fracreg_collocation.flips import windows_of
from fracreg_collocation.marching import near_poles
from fracreg_collocation.marching.control import NEWTON_MARGIN, Accuracy
from fracreg_collocation.marching.guide import Guide
from fracreg_collocation.marching.march import March
from fracreg_collocation.marching.pace import Pace
from fracreg_collocation.marching.position import Log
from fracreg_collocation.marching.start import Opening
from fracreg_collocation.marching.step import State, series_of
from fracreg_collocation.marching.system import System
from fracreg_collocation.passes import CLOSE_PASSES, Focus, Passes
from fracreg_collocation.seeds import tolerance_for_seeds
from fracreg_collocation.solution import CollocationSolution
from fracreg_collocation.strips import Strip, Zoom

_PHASE = 0.382
"""By which each pass shifts its ladder of lengths. With the golden section, no two passes share one."""
_SHORTER_STRIPS = 1e-3
"""The share of a strip in which the tolerance is waived, if errors there fade slowly."""
_LOWEST_FLOOR = 1e-280
_FAR_APART = 100
"""Times the tolerance. Ordinary errors are below this, so passes that differ by more have magnified something."""
_LOST = 10
"""Times the error that was allowed. An unknown below this has no digits left."""
_THOROUGH_NEWTON = 1e-4
"""What Newton's method leaves does not fall steadily from pass to pass, so if it is magnified, two may agree by chance.
This share of the usual costs one more iteration."""
_WIDER_MARGINS = 16.0
"""A pole such as that of 1/sqrt(1 - t^2) then loses four times as much between the last floats before it."""


def _has_decayed(state: State, tolerance: float) -> bool:
    """Whether, on some element, an unknown was lost in the error that its earlier size allowed."""
    system = state.system
    for block in (index for index, each in enumerate(system.blocks) if not each.is_algebraic):
        magnitudes = np.abs(series_of(state, block)[0]).sum(axis=1) * system.influence(block)
        sizes = np.array([system.overall_size(block, each) for each in magnitudes])
        if (sizes < _LOST * tolerance * np.maximum.accumulate(sizes)).any():
            return True
    return False


def _has_nonlinear_flux(problem: Problem) -> bool:
    """On a line. An unresolved layer then takes up the wrong amount, which fades only as fast as the layer spreads."""
    if problem.space is None or problem.needs_grid:
        return False
    factors = [entry for row in problem.partials for entry in row.items()]
    return any(factor.has_terms and term.operators[problem.space].order.value >= 2 for term, factor in factors)


class Marched(Passes):
    """For a problem that evolves."""

    def __init__(self, problem: Problem, tolerance: float, focus: Focus, zoom: Zoom) -> None:
        super().__init__(problem, tolerance, focus, zoom)
        assert problem.time is not None
        self.time = problem.time
        self.stop = problem.axes[self.time].stop if focus.stop is None else focus.stop
        self.caution = 1.0 if problem.space is None else CLOSE_PASSES
        self.log: Log | None = None
        self.guide: Guide | None = None
        self.needs_guards, self.has_failed, self.may_regrow = True, False, False
        self._strips = _SHORTER_STRIPS if _has_nonlinear_flux(problem) else 1.0
        self.pulses = problem.analysis.brief_pulses(self.time, tolerance)

    @property
    def doubts_pulses(self) -> bool:
        """Also those in time, whose doubt only the passes' difference can weigh."""
        doubtful = {start: pulses.Width(0.0, each.doubt) for start, each in self.pulses.items()}
        share = pulses.rounded_share(doubtful, self.problem.analysis.breakpoints[self.time])
        return super().doubts_pulses or 2 * share > max(self.disagreement, self.tolerance)

    @cached_property
    def _needs_transients(self) -> bool:
        """Whether a formula is observed, or a rate meets another term in an equation, as in the y'^2 of an energy."""
        rows = self.problem.partials
        slopes = [slope for row in rows for term, slope in row.items() if slope.has_terms and self._is_rate(term)]
        return bool(self.observed) or any(map(self._is_rate, terms_of(slopes)))

    @cached_property
    def _has_faint_layers(self) -> bool:
        """Whether an observed derivative may hold a thin layer that is too low in the unknowns to shorten any step."""
        if self.problem.space is None or not self.observes_derivatives:
            return False
        from fracreg_collocation.space.layers import has_thin_layers

        return has_thin_layers(self.problem, self.focus.stop)

    @cached_property
    def _for_seeds(self) -> float:
        """Asked for after the first pass. Growth that this has seen calls for other precautions, which cost less."""
        return 1.0 if self.magnifies else tolerance_for_seeds(self.problem, self.tolerance)

    def _is_rate(self, term: Term) -> bool:
        return not term.operators[self.time].order.value <= 0

    def _floor(self, index: int) -> float:
        """The share of its largest size down to which a decay is followed.

        Growth from far below the tolerance shows as passes that fail, or that differ by far more than the tolerance.
        """
        if not self.magnifies:
            return 1.0
        if self.has_failed:  # That pass saw only a part of the growth.
            return _LOWEST_FLOOR if self.problem.space is None else max(math.exp(-2 * self.growth), _LOWEST_FLOOR)
        if self.disagreement > _FAR_APART * self.tolerance or index > 2:
            return max(math.exp(-self.growth), _LOWEST_FLOOR)
        return 1.0

    def _strip_share(self, index: int) -> float:
        """If passes go on disagreeing, what happens in a strip may be to blame."""
        has_strips = self.problem.space is not None and self.log is not None and self.log.strips
        if has_strips and (index > 2 or self.disagreement > _FAR_APART * self.tolerance):
            self._strips *= _SHORTER_STRIPS
        return self._strips

    def march(self, system: System, opening: Opening, index: int, count: int, tolerance: float) -> State:
        """One pass, with whatever precautions the earlier ones showed a need for."""
        self.has_failed |= self.log is not None and not self.log.finished
        expected = self.log.sizes if self.log and self.log.finished else None
        if index:
            tolerance = min(tolerance, self._for_seeds * self.shares[index])
        # Every other pass errs more where floats are too coarse, so that their difference shows whether that matters.
        doubts = index % 2 == 0 and not self.keeps_elements
        accuracy = Accuracy(
            count,
            tolerance,
            self._floor(index),
            phase=index * _PHASE % 1,
            expected=expected,
            # The second pass skips the guards if none fired in the first.
            guarded=self.needs_guards or self.magnifies or index > 1,
            nudge=shared_rounding.of_terms(self.problem, self.time) if self.magnifies else 0.0,
            follows_decay=self.may_regrow,
            follows_transients=self._needs_transients,
            follows_layers=self._has_faint_layers,
            newton_share=_THOROUGH_NEWTON if index > 1 and self.problem.space is None else 1.0,
            fading=_fading(self.problem, self.time),
            strips=self._strip_share(index),
            most_elements=self.most_elements,
            margins=_WIDER_MARGINS if doubts else 1.0,
            excesses={start: each.excess + doubts * each.doubt for start, each in self.pulses.items()},
        )
        march = March(system, opening, accuracy, self.stop, self.guide)
        pace = Pace(index, self.problem.names[self.time], march.start, self.stop, warns=self.log is None)
        self.log = march.log
        self.log.accepted = [] if self.keeps_elements else None
        if not self.problem.analysis.is_linear:  # Two passes may stop Newton's method at the same iterate.
            self.own_error = tolerance / NEWTON_MARGIN
        if (rounding := shared_rounding.of_orders(self.problem, self.time)) > self.tolerance:
            self.own_error, self.caveat = rounding, "An order so little above a whole number costs digits."
        try:
            state = march.run(pace)
        finally:
            self.needs_guards = march.log.guarded
            self.growth = max(self.growth, march.log.growth)
            self.flips += march.log.flips
        if (rounding := shared_rounding.of_lags(self.problem, state)) > max(self.tolerance, self.own_error):
            self.own_error, self.caveat = rounding, "So far from 0, floats round the lags: count time from the start."
        for block, missed in opening.missed.items():
            if (share := float(np.max(missed / (march.log.sizes[block] + math.ulp(0.0))))) > self.tolerance:
                self.own_error, self.caveat = max(share, self.own_error), near_poles.ADVICE
                self.exhausted = True
        self.guide = Guide(state, march.log.demands)
        # Frozen coefficients show neither parametric resonance nor growth that a wall or a constraint brings.
        matters = self.problem.analysis.varies_in_time or (bool(self.observed) and index > 0)
        self.may_regrow = self.may_regrow or (matters and _has_decayed(state, tolerance))
        return state

    def solution(
        self, edges: Sequence[Array], series: Mapping[str, Array], forms: Mapping[str, Array], finer: float
    ) -> CollocationSolution:
        """With the strips that the last pass left."""
        assert self.log is not None
        solution = CollocationSolution(self.problem, edges, series, forms, self.zoom)
        solution.strips = [Strip(self.time, point, length, finer) for point, length in self.log.strips.items()]
        solution.flips = windows_of(self.log.flips, solution.edges[self.time], self.tolerance)
        return solution


def _fading(problem: Problem, time: int) -> float:
    """The power of the time with which an error after a jump fades.

    If a derivative in space has a rate too, as in a viscoelastic fluid, a jump at a wall reaches all of space almost at
    once. An error in that acts as an impulse, which is smaller only by the gap between the two orders.
    """
    in_time: dict[bool, list[Operator]] = {False: [], True: []}
    for term in problem.terms:
        is_plain = all(each.local_order == 0 for axis, each in enumerate(term.operators) if axis != time)
        in_time[is_plain] += [term.operators[time]] if term.operators[time].order.value > 0 else []
    pairs = [(one, other) for one, other in product(*in_time.values()) if None in (one.local_order, other.local_order)]
    gaps = [abs(one.order.value - other.order.value) for one, other in pairs]
    if problem.space is not None and not (problem.needs_grid or problem.analysis.is_linear):
        from fracreg_collocation.space.roles import has_nonlinear_capacity, jumps_at_start

        if has_nonlinear_capacity(problem) and len(jumps_at_start(problem)):
            gaps.append(1 / 2)  # Such an error is one in the amount, which a layer dilutes as the root of the time.
    return min([1.0, *(gap for gap in gaps if gap > ROUNDING)])
