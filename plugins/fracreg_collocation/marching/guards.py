"""The tests that a step must pass besides that of its error, which says nothing of what the nodes cannot see.

No feature of a formula may hide between the nodes, no constraint may change its branch, no mode that matters may be too
fast for the step, and the mesh in space must be fine enough. Two passes would miss all but the last alike, and so
agree on a wrong answer.
"""

import math
from collections.abc import Sequence

import numpy as np

from fracreg.api import Problem, RunError, evaluate
from fracreg.language.named import KernelMemory
from fracreg.language.sampling import SCAN
from fracreg.language.switches import linear_zero
from fracreg.language.tree import terms_of
from fracreg.numerics import legendre
from fracreg_collocation import forcing
from fracreg_collocation.marching.between import SURPRISE, cut_at, interpolation, strays
from fracreg_collocation.marching.branches import Branches
from fracreg_collocation.marching.control import Accuracy
from fracreg_collocation.marching.growth import most_turn, resonant
from fracreg_collocation.marching.lengths import StepSizes
from fracreg_collocation.marching.position import Attempt, Leg, Log, Position
from fracreg_collocation.marching.rules import Rules
from fracreg_collocation.marching.system import Between, System

_MOST_PIECES = 2
"""Of a sampled function, in one element. So many leave its nodes about as close as the samples were."""
_AT_THE_END = 100
"""Times its last coefficients, by which the interpolant of a power may miss it at the singular point."""
_FOLLOWED = 1e-3
"""Of a steep periodic function's height, in its last coefficients. Once they resonate, error control takes over."""
_EARLY_GROWTH = 2.0
"""A nudge comes after a step, and stands for errors within it. So a first one may grow by no more than exp of this."""
_INTO_LAYER = 0.03
_JUMP_ALLOWED = 0.02
"""Of its natural size, in a derivative that a rising order will need to be continuous."""
_FADED = math.log(math.ulp(1))
"""A mode that has fallen by this logarithm is below the rounding of what it was."""
_MOST_RINGING_STEPS = 100_000
"""About a minute's work in each pass."""
_PEAK_LAGS, _PEAK = np.geomspace(1e-12, 1, 100), 1.01
"""A kernel peaks if, at one of these shares of the range, it is so many times what it was at the first."""
_MOST_FORCED_STEPS = 2000
"""A term with no steady frequency, such as sin(1/t), cannot resonate for long, and may force only so many."""


def _lag_of_diffusion(problem: Problem, time: int) -> float:
    """The least lag at which a kernel on a derivative in space peaks, if any does so after lag 0."""
    lags, peaks = _PEAK_LAGS * (problem.axes[time].stop - problem.axes[time].start), [math.inf]
    for term in problem.terms:
        operator, in_space = term.operators[time], [each for axis, each in enumerate(term.operators) if axis != time]
        if isinstance(operator, KernelMemory) and any(each.order.value > 0 for each in in_space):
            sizes = np.abs(operator.own_kernel.values(lags))
            peaks += [lags[sizes.argmax()]] if sizes.max() > _PEAK * sizes[0] else []
    return float(min(peaks))


def _magnifies_ringing(problem: Problem, time: int) -> bool:
    """Whether even a lone mode's could be: by a nonlinear term, a factor that changes, or repeated jumps."""
    analysis = problem.analysis
    return not analysis.is_linear or analysis.varies_in_time or forcing.repeats_corners(problem, time)


def _may_ring(problem: Problem, time: int, alone: bool) -> bool:
    """Whether ringing could be magnified. Unless that of a mode could be `alone`, it takes two that ring."""
    states = sum(problem.analysis.level(name, time) * (problem.term(name).size or 1) for name in problem.unknowns)
    return states >= (2 if alone else 4)


class Guards:
    """For one pass that ends at `stop`. What they notice goes into `log`."""

    def __init__(self, problem: Problem, accuracy: Accuracy, sizes: StepSizes, stop: float, log: Log) -> None:
        self.accuracy, self.sizes, self.stop, self.log = accuracy, sizes, stop, log
        self.most_turn = most_turn(accuracy.nodes, accuracy.tolerance)
        assert problem.time is not None
        self.time, self.sampled = problem.names[problem.time], problem.analysis.sampled[problem.time].edges
        self.calls = problem.analysis.python_formulas
        self.scan = problem.axes[problem.time].scan(SCAN) if self.calls else np.empty(0)
        self._without_layer = 0.0, 0.0
        """The length and the stretch of the last first element in which the kernels left none."""
        self.branches = Branches(problem)
        self.phases = forcing.leading_phases(problem, problem.time, accuracy.follows_transients)
        self.phases += forcing.phases_in_unknowns(problem, accuracy.follows_transients)
        self.harmonics = forcing.with_harmonics(problem, problem.time)
        self._heights = np.zeros(len(self.harmonics))
        self.following_growth = math.inf
        """The length that followed the modes of the last step, and will about do so for the next."""
        self._start = problem.axes[problem.time].start
        self._diffusion_lag = _lag_of_diffusion(problem, problem.time)
        self._any_ringing = _magnifies_ringing(problem, problem.time)
        self._may_ring = _may_ring(problem, problem.time, self._any_ringing)

    def against_features(self, leg: Leg, position: Position, attempt: Attempt) -> float | System | None:
        """If a formula has a feature between the nodes: a length that ends there, or a finer mesh in space."""
        if (
            shorter := self._against_sampled(attempt)
            or self._against_resonance(attempt)
            or self._against_harmonics(attempt)
        ):
            return shorter
        equations = attempt.step.equations
        depth, problem = (position.elapsed + attempt.length) / position.strip(leg), position.state.system.problem
        if depth < self.accuracy.tolerance and problem.space is not None and not problem.analysis.is_linear:
            return None  # A layer passes through all its values at any time, however early. So early, no error lasts.
        found = equations.hidden_feature(in_strip=depth < 1)
        self.log.has_features |= found is not None and not problem.analysis.is_linear
        if found is None and self.calls:
            found = self._share_before_surprise(attempt)
        if found is None and self.branches.blocks:
            nodes = attempt.step.rules[0].shape.nodes
            found = self.branches.share_before_change(equations.values_of, nodes, attempt.step.element)
        if found is None or isinstance(found, System):
            return found
        return cut_at(attempt.length, found)

    def _against_sampled(self, attempt: Attempt) -> float | None:
        """A Python function was sampled beforehand. An element may cover only a few of the pieces that it needed."""
        edges, start = self.sampled, attempt.step.element.start
        if not len(edges):
            return None
        first, last = edges.searchsorted([start, start + attempt.length], "right")
        return cut_at(edges[first + _MOST_PIECES] - start, 1) if last - first > _MOST_PIECES else None

    def _share_before_surprise(self, attempt: Attempt) -> float | None:
        """A Python function is sampled again along the solution, and judged by its size on this element.

        What it does may depend on the state, and the equation may magnify what was faint beside its largest value.
        """
        element, equations = attempt.step.element, attempt.step.equations
        times = self.scan[slice(*self.scan.searchsorted([element.times[0], element.times[-1]]))]
        if not len(times):
            return None
        shares = (times - element.start) / attempt.length
        between = Between(times, interpolation(element, shares))
        for call in self.calls:
            at_nodes, actual = equations.values_of(call), equations.values_of(call, between)
            noise = self.accuracy.tolerance if terms_of([call]) else SURPRISE * math.ulp(1)
            if (is_missed := strays(at_nodes, between.weights, actual, noise)).any():
                return float(shares[is_missed.argmax()])
        return None

    def _against_resonance(self, attempt: Attempt) -> float | None:
        """A periodic term that is too small to be seen may still drive a mode, so steps follow it."""
        for phase, period in self.phases:
            if phase.has_terms:
                values = attempt.step.equations.values_of(phase)
            else:
                values = evaluate(phase, {self.time: attempt.step.element.times})
            turned = 2 * math.pi / period * np.ptp(values, axis=0).max()
            longest = attempt.length * self.most_turn / turned if turned > self.most_turn else math.inf
            if longest < attempt.length and (
                linear_zero(phase, self.time) or longest * _MOST_FORCED_STEPS > self.sizes.span
            ):
                return self.sizes.on_ladder(longest)
        return None

    def _against_harmonics(self, attempt: Attempt) -> float | None:
        """So may the harmonics of a steep one, so the nodes must roughly follow that."""
        if not self.harmonics or attempt.length * _MOST_RINGING_STEPS < self.sizes.span:
            return None
        times = attempt.step.element.times
        values = np.array([evaluate(each, {self.time: times}) for each in self.harmonics])
        tails = np.abs(values @ legendre.radau_analysis(len(times))[-2:].T).sum(axis=1)
        self._heights = np.fmax(self._heights, np.abs(values).max(axis=1))
        return self.sizes.on_ladder(attempt.length / 2) if (tails > _FOLLOWED * self._heights).any() else None

    def against_kernel_layers(self, all_rules: Sequence[Rules], attempt: Attempt) -> float | None:
        """A kernel that fades before a first element's first node leaves a layer there that no node sees."""
        element, nodes = attempt.step.element, attempt.step.rules[0].shape.nodes
        kernels = [kernel for rules in all_rules for kernel in rules.kernels]
        if not (element.opens and kernels) or (element.length, element.stretch) == self._without_layer:
            return None
        at_start = interpolation(element, np.zeros(1))[0]
        for kernel in kernels:
            integrals = kernel.integral(element.length * nodes)
            factors = integrals / nodes ** (1 - kernel.singularity)
            if np.ptp(factors) <= self.accuracy.tolerance * np.abs(factors).max():
                continue  # It is a plain power here, which may be too steep for these nodes but has no layer.
            tail = np.abs(legendre.radau_analysis(len(nodes))[-2:] @ integrals).sum()
            if abs(at_start @ integrals) > _AT_THE_END * tail + self.accuracy.tolerance * np.abs(integrals).max():
                return self.sizes.on_ladder(element.length * _INTO_LAYER)
        self._without_layer = element.length, element.stretch
        return None

    def following_lag(self, lag: float) -> float:
        """A length that follows the modes that a lag can make grow, whose period is a few lags."""
        return max(self.most_turn * lag / math.pi, self.sizes.span / _MOST_FORCED_STEPS)

    def against_growth(self, leg: Leg, attempt: Attempt) -> float | None:
        """If a growing mode is too fast for the step: a length that follows it."""
        if (longest := self.following_lag(self._diffusion_lag)) < attempt.length:
            return self.sizes.on_ladder(longest)
        horizon = self.stop - attempt.step.element.start
        growth = attempt.step.equations.growth(leg.segment.orders, horizon)
        self.following_growth = self.most_turn / growth.speed if growth.speed else math.inf
        if attempt.length > self.following_growth:
            return self.sizes.on_ladder(self.following_growth)
        is_first = attempt.step.element.start == self._start
        if self.accuracy.nudge and is_first and growth.rate * attempt.length > _EARLY_GROWTH:
            return self.sizes.on_ladder(_EARLY_GROWTH / 2 / growth.rate)
        self.log.growth += attempt.length * growth.rate
        return None

    def against_ringing(self, leg: Leg, position: Position, attempt: Attempt) -> float | None:
        """If a mode that the last singular point set off has not faded, and is too fast: a length that follows it.

        A long step damps such a mode. If it is small, that loses nothing of the unknowns, unless it rings and either
        something magnifies it or it drives another in resonance. A formula of them may lose much.
        """
        if not (self.accuracy.follows_transients or self._may_ring):
            return None
        modes = attempt.step.equations.modes(leg.segment.orders)
        if np.abs(modes).max() * attempt.length <= self.most_turn:
            return None
        counts = modes.real * position.elapsed > _FADED
        if not self.accuracy.follows_transients:
            counts &= np.abs(modes.imag) > np.abs(modes.real) if self._any_ringing else resonant(modes)
        modes = modes[counts]
        if (speed := np.abs(modes).max(initial=0)) * attempt.length <= self.most_turn:
            return None
        turns = np.abs(modes) / np.maximum(modes.real / _FADED, 1 / leg.length)
        if not position.opens and turns.max() > _MOST_RINGING_STEPS * self.most_turn:
            raise RunError(
                f"the solution may ring {turns.max() / (2 * math.pi):.0e} times, too often to follow, and the answer "
                "may depend on that. Damp the fast mode, leave out its inertia, or end the domain sooner."
            )
        return self.sizes.on_ladder(self.most_turn / speed)

    def against_faint_layers(self, leg: Leg, position: Position, attempt: Attempt) -> float | None:
        """A layer spreads as a power of the time, which polynomials follow over steps that at most double that."""
        longest = max(position.elapsed, position.strip(leg))
        is_too_long = self.accuracy.follows_layers and attempt.length > longest
        return self.sizes.on_ladder(longest) if is_too_long else None

    def against_roughness(self, leg: Leg, position: Position, attempt: Attempt) -> System | None:
        """If the solution is too rough in space: a finer mesh. Inside a strip it may be, and the log says so."""
        equations, values, strip = attempt.step.equations, attempt.measure.values, position.strip(leg)
        if position.state.system.problem.space is None and attempt.measure.ratio <= 1:
            return None
        allowed = [scale.allowed for scale in attempt.measure.scales]
        elapsed = position.elapsed + attempt.step.rules[0].offsets
        if elapsed[-1] >= strip:
            resolved = elapsed >= strip / 2
            # Only once for each state, so that the mesh cannot go back and forth.
            last = position.state.tracks[0].last
            may_coarsen = position.elapsed >= strip and last is not None and last.mesh is position.state.system
            if finer := equations.finer_system([each[resolved] for each in values], allowed, may_coarsen):
                return finer

        holds_floats = strip > math.ulp(position.origin.high)
        if elapsed[0] < strip and holds_floats and (attempt.measure.ratio > 1 or equations.is_rough(values, allowed)):
            self.log.strips[position.origin.high] = strip / self.accuracy.strips
        return None

    def require_smooth(self, leg: Leg, attempt: Attempt, time: str) -> None:
        """An order can rise through an integer only if the derivative that it then needs is continuous."""
        step, system = attempt.step, attempt.step.start.system
        for block in leg.rising:
            lead = step.rules[block].shape.lead
            jumps = np.abs(step.rules[block].gauges[-1] @ step.data[block]) / attempt.length**lead
            natural = attempt.measure.scales[block].allowed / self.accuracy.tolerance / self.sizes.span**lead
            rough = jumps * system.influence(block) > _JUMP_ALLOWED * natural
            if rough.any():
                name = system.blocks[block].unknown_of(int(rough.argmax()))
                raise RunError(
                    f"the order of {name} rises through {lead}, but derivative {lead} of {name} jumps or is unbounded "
                    f"at {time} = {leg.segment.start:.6g}, so the solution is not smooth enough. "
                    "Keep the order on one side of that integer, or match the initial values to the equation."
                )
