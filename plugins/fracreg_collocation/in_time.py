"""The passes of a problem in time alone.

Error control loses whatever is below the tolerance, in two passes alike, and there is no end to the ways in which an
equation may magnify that. So every pass after the first works nearly to rounding, whatever the tolerance. At so high a
degree, that costs up to 40% more at a tolerance of 1e-4, and 20% at 1e-8.
"""

import math

import numpy as np

from fracreg.api import Array, Problem, RunError
from fracreg_collocation.fluxes import integrated
from fracreg_collocation.jumps import can_jump
from fracreg_collocation.marched import Marched
from fracreg_collocation.marching.ordinary import OrdinarySystem
from fracreg_collocation.marching.start import Opening
from fracreg_collocation.marching.step import State, edges_of, series_of
from fracreg_collocation.marching.system import System
from fracreg_collocation.passes import Focus
from fracreg_collocation.seeds import DEEPEST
from fracreg_collocation.solution import CollocationSolution
from fracreg_collocation.strips import Zoom

_DRIFT = 1e-14
"""Of the range. The roundings of a march amount to a shift in time of about this much."""
_DEEP_NODES = 21
"""With more, a first element loses a digit to rounding."""
_DEEP_EFFORT, _DEEP_WORK, _FEW_STATES = 8, 30_000, 10
"""A deep pass gives up after this multiple of the last pass's elements, and this many more for each state: about a
second's work. Fewer states cost no less than ten."""
_MOST_DEEP_STATES = 500
"""A larger system is mostly a field in space, whose stiffness leaves too much rounding: it took eight times as long.
It goes deep only if a step met a hidden feature, which may be a notch narrower than the tolerance."""
_DELAYED_WORK = 1_000_000
"""In place of that, since no guard follows the modes of a very short lag."""


def system_of(problem: Problem, tolerance: float) -> System:
    """For a problem in time alone."""
    if not problem.scope.whole:
        return OrdinarySystem(problem, tolerance)
    from fracreg_collocation.marching.vectors import VectorSystem

    return VectorSystem(problem, tolerance)


class Ordinary(Marched):
    """For a problem in time alone."""

    shares = (1.0, 0.05, 1e-3, 1e-5, 1e-8)
    _MORE_NODES = (0, 3, 4, 5, 6)
    """Both are tuned so that the second pass is far more accurate at the same cost. The rest head for rounding."""
    _SPARE_NODES, _LEAST_NODES, _MOST_NODES = 10, 10, 22
    """The nodes are the tolerance's digits and some more, within these. Each costs little beside a step's overhead."""

    def __init__(self, problem: Problem, tolerance: float, focus: Focus, zoom: Zoom) -> None:
        super().__init__(problem, tolerance, focus, zoom)
        restated = integrated(problem, self.time)
        self.system, self.opening = system_of(restated, tolerance), Opening(restated)
        self.count = min(max(round(self._SPARE_NODES - math.log10(tolerance)), self._LEAST_NODES), self._MOST_NODES)
        self._last_elements = 0
        """In the last pass, if there was one."""
        self._states = sum(block.width for block in self.system.blocks)
        self._may_go_deep = True

    def solve(self, index: int) -> CollocationSolution:
        """With more nodes and a lower tolerance each time."""
        count, tolerance = self.count + self._MORE_NODES[index], self.tolerance * self.shares[index]
        goes_deep = self._may_go_deep and self._last_elements and tolerance > DEEPEST
        is_needed = self._states <= _MOST_DEEP_STATES or (self.log is not None and self.log.has_features)
        deep = self._deep_pass(index, count) if goes_deep and is_needed else None
        solution = deep or self._pass(index, count, tolerance)
        self.is_deep = deep is not None or tolerance <= DEEPEST
        self._last_elements = len(solution.edges[0])
        return solution

    def _deep_pass(self, index: int, count: int) -> CollocationSolution | None:
        """None if a formula is too noisy or too rough for that. The guards must then find what is faint."""
        log, usual = self.log, self.most_elements
        work = _DELAYED_WORK if self.problem.analysis.has_delays else _DEEP_WORK
        self.most_elements = _DEEP_EFFORT * self._last_elements + work // max(self._states, _FEW_STATES)
        try:
            return self._pass(index, max(count, _DEEP_NODES), DEEPEST)
        except RunError as error:
            if error.status == "diverged":
                raise
            self.log, self._may_go_deep = log, False
            return None
        finally:
            self.most_elements = usual

    def _pass(self, index: int, count: int, tolerance: float) -> CollocationSolution:
        state = self.march(self.system, self.opening, index, count, tolerance)
        solution = self.solution([edges_of(state)], *series_by_unknown(state, self.problem), self.system.resolution)
        assert self.log is not None
        if self.log.accepted and not (self.log.flips or self.log.strips):  # A flip moves with the parameters.
            solution.plan = self.system, self.log.accepted
        if self.magnifies and (drift := self._drift_at_end(solution)) > self.tolerance:
            self.own_error, self.caveat = drift, "The solution is so steep at the end that rounding moves it."
        return solution

    def _drift_at_end(self, solution: CollocationSolution) -> float:
        """The relative change in an unknown over such a shift. It matters at a collapse, as that of sqrt(1 - t)."""
        times = np.append(solution.edges[0].clip(max=self.stop), self.stop - _DRIFT * np.ptp(solution.edges[0]))
        continuous = [name for name in self.problem.outputs if not can_jump(self.problem, name, 0)]
        values = [np.atleast_2d(solution.unresolved(name, [times])) for name in continuous]
        shares = [np.ptp(each[:, -2:], axis=1).max() / (np.abs(each).max() or 1) for each in values]
        return float(max(shares, default=0.0))


def series_by_unknown(state: State, problem: Problem) -> tuple[dict[str, Array], dict[str, Array]]:
    """The coefficients and the forms of a problem in time alone. Copies of a block's columns go on a last axis."""
    series: dict[str, Array] = {}
    forms: dict[str, Array] = {}
    for number, block in enumerate(state.system.blocks):
        first = block.unknowns[0]
        if first in series or not any(name in problem.outputs for name in block.unknowns):
            continue
        if problem.term(first).size:
            series[first], forms[first] = _vector_series(state, first)
            continue
        own, form = series_of(state, number)
        count = len(block.unknowns)
        for column, name in enumerate(block.unknowns):
            series[name] = own[..., column] if block.width == count else own[..., column::count]
            forms[name] = form
    return series, forms


def _vector_series(state: State, unknown: str) -> tuple[Array, Array]:
    """The coefficients and the forms of a whole vector, whose components may lie in several blocks."""
    system = state.system
    blocks = [index for index, block in enumerate(system.blocks) if block.unknowns == (unknown,)]
    if len(blocks) == 1:
        return series_of(state, blocks[0])
    found = [series_of(state, block, system.problem.analysis.order(unknown, 0)) for block in blocks]
    order = np.argsort(np.concatenate([system.components(block) for block in blocks]))
    series = np.concatenate([own for own, _ in found], axis=-1)[..., order]
    exponents = np.hstack([np.repeat(form[:, :1], own.shape[-1], axis=1) for own, form in found])[:, order]
    least, stretches = exponents.min(axis=1), np.min([form[:, 1] for _, form in found], axis=0)
    return series, np.column_stack([least, stretches, found[0][1][:, 2], exponents])
