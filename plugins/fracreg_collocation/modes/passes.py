"""Eigenproblems on finer and finer meshes, until two agree on the eigenvalues and on the modes."""

import copy
import math
from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np

from fracreg.api import Array, Problem, RunError
from fracreg.components.contracts import report
from fracreg_collocation.comparison import difference
from fracreg_collocation.modes.on_grid import OnGrid
from fracreg_collocation.modes.on_line import OnLine
from fracreg_collocation.modes.parity import with_parity
from fracreg_collocation.modes.search import (
    ROUNDING,
    Discrete,
    Found,
    below_hidden_modes,
    least_size,
    lowest,
    ties_among,
)
from fracreg_collocation.modes.shift import Shift, first_shift, steepest_at_walls
from fracreg_collocation.modes.solution import Modes
from fracreg_collocation.passes import Focus, Passes, focus_on
from fracreg_collocation.regions.passes import Plans
from fracreg_collocation.regions.wavenumbers import preferred_waves
from fracreg_collocation.solution import CollocationSolution
from fracreg_collocation.space.passes import Meshes
from fracreg_collocation.strips import Strip

_ROUNDS = 60
_ROUGH = 1e-4
"""The tolerance of the first search, which only shows what mesh the modes need."""
_NODES_PER_MODE = 4
_MATCHED_POINTS = (400, 40, 14)
"""Along each axis, at which one solution's modes are matched with another's."""


def combination(modes: Sequence[CollocationSolution], shares: Array) -> CollocationSolution:
    """A weighted sum of solutions on one mesh."""
    total = copy.copy(modes[0])
    total.coefficients = {
        name: np.tensordot(shares, [each.coefficients[name] for each in modes], 1) for name in total.coefficients
    }
    return total


def _matching(modes: Sequence[CollocationSolution], other: CollocationSolution) -> CollocationSolution:
    """The combination of some modes that is nearest to another."""
    problem = other.problem
    points = [other.readily_known(axis, other.quadrature(axis).nodes) for axis in range(len(problem.axes))]
    points = [each[:: len(each) // _MATCHED_POINTS[len(points) - 1] + 1] for each in points]
    target, *rows = (
        np.nan_to_num([each.unresolved(name, points) for name in problem.outputs]).ravel() for each in (other, *modes)
    )
    return combination(modes, np.linalg.lstsq(np.transpose(rows), target)[0])


def _below_spectrum(problem: Problem) -> Shift:
    """The first shift, lowered by what short waves gain along each axis."""
    shift = first_shift(problem)
    by_axis = [own for axis in range(len(problem.axes)) if (own := preferred_waves(problem, axis))]
    if not by_axis:
        return shift
    direction, gain = by_axis[0][0].direction, sum(max(each.gain for each in own) for own in by_axis)
    lowest = [each.lowest for own in by_axis for each in own]
    lowest += [direction * shift.value] if direction == shift.direction else []
    return shift._replace(value=direction * (min(lowest) - gain), direction=direction)


def _may_hide_modes(problem: Problem) -> bool:
    """Whether a mode may lie below what the coefficients and the walls of a second-order equation show."""
    reads_elsewhere = any(each.removes_coordinate for term in problem.terms for each in term.operators)
    joins_places = not problem.needs_grid and any(len(each.positions - {None}) != 1 for each in problem.conditions)
    is_high = any(problem.analysis.level(problem.unknowns[0], axis) > 2 for axis in range(len(problem.axes)))
    return reads_elsewhere or joins_places or is_high or len(problem.unknowns) > 1


class ModePasses(Passes):
    """Each pass gives the first mode, and leaves all of them in `found`."""

    shares = (0.5, 0.2, 0.03, 3e-3, 3e-5, 3e-7, 3e-9)
    """The last three are for modes that nearly tie, and for a lone eigenvalue near 0."""

    def __init__(self, problem: Problem, tolerance: float, focus: Focus) -> None:
        super().__init__(problem, tolerance, focus, _no_zoom)
        self.meshes = (Plans if problem.needs_grid else Meshes)(self, problem, None)
        self.found: Found | None = None
        self.tie = max(tolerance, ROUNDING) if _may_repeat(problem) else ROUNDING
        """Eigenvalues within this share of each other count as one."""
        with np.errstate(all="ignore"):
            self.shift = _below_spectrum(problem)
            has_impulse = any(map(problem.analysis.differentiates_jumps, range(len(problem.axes))))
            self.probes = _may_hide_modes(problem) or has_impulse or steepest_at_walls(problem) > 0
            """Whether to look far below that. How deep a wall holds a mode depends on the coefficients beside it."""

    def ties(self) -> Array:
        """Which pairs of the last pass's eigenvalues count as one."""
        assert self.found is not None and self.problem.eigenvalues is not None
        return ties_among(self.found.values, self.problem.eigenvalues.number, self.found.shift.scale, self.tie)

    def _start(self, index: int) -> Discrete:
        assert self.problem.eigenvalues is not None
        if isinstance(self.meshes, Plans):
            return OnGrid(self.meshes, self.meshes.start(index))
        return OnLine(self.meshes, self.meshes.layout(index), self.zoom)

    def _large_enough(self, discrete: Discrete) -> Discrete:
        """Random vectors are rough everywhere, so they make any mesh finer."""
        assert self.problem.eigenvalues is not None
        while len(discrete.weights) < _NODES_PER_MODE ** len(self.problem.axes) * self.problem.eigenvalues.number:
            if (
                finer := discrete.finer(np.random.default_rng(0).standard_normal((1, len(discrete.weights))), _ROUGH)
            ) is None:
                break
            discrete = finer
        return discrete

    def solve(self, index: int) -> CollocationSolution:
        """The mesh is refined until it follows all the modes.

        Each pass searches afresh. From the last one's modes and shift, it would miss whatever those had missed.
        """
        tolerance, found = self.tolerance * self.shares[index], None
        with np.errstate(all="ignore"):
            discrete: Discrete | None = self._large_enough(self._start(index))
            for _ in range(_ROUNDS):
                assert discrete is not None
                report("pass {}, {:,} nodes", index + 1, len(discrete.weights))
                found = lowest(self.problem, discrete, found.shift if found else self.shift, found, tolerance, self.tie)
                if self.probes and (deeper := below_hidden_modes(found)):
                    found = lowest(self.problem, discrete, deeper, None, tolerance, self.tie)
                self.found = found
                if (discrete := discrete.finer(self.found.vectors, tolerance)) is None:
                    break
        assert self.found is not None and self.problem.eigenvalues is not None
        if self.found.unreal:
            raise RunError(
                f"the eigenvalue {self.found.unreal:.6g} is complex, and only real ones are given. Ask for fewer. "
                "Under a strong drift rounding can make it so: substitute y = exp(b*x/2)*w to remove the drift b."
            )
        self.shift = min(self.shift, self.found.shift, key=lambda each: each.direction * each.value)
        self.own_error = self.found.error
        if len(self.problem.axes) == 1:
            self.found = with_parity(self.found, self.ties())
        self.modes = [self.found.discrete.solution(each) for each in self.found.vectors]
        if isinstance(self.meshes, Meshes) and isinstance(self.found.discrete, OnLine):
            self.meshes.note_cusps(self.modes[: self.problem.eigenvalues.number], self.found.discrete.layout)
        return self.modes[0]


def _no_zoom(*_: object) -> CollocationSolution:
    raise RunError("the modes were not solved there.")


def _may_repeat(problem: Problem) -> bool:
    """Whether two modes could have one eigenvalue. Those of a lone equation of second order between walls cannot."""
    return len(problem.axes) > 1 or bool(problem.scope.periodic) or _may_hide_modes(problem)


def _estimate(
    coarse: Found, coarse_modes: Sequence[CollocationSolution], passes: ModePasses, observed: Sequence[str]
) -> tuple[float, float]:
    """The largest absolute difference in a mode, and the largest relative one in a mode or an eigenvalue."""
    assert passes.found is not None and passes.problem.eigenvalues is not None
    values, scale, count = passes.found.values, passes.found.shift.scale, passes.problem.eigenvalues.number
    if min(len(values), len(coarse.values)) < count:
        return math.inf, math.inf
    sizes = np.maximum(np.abs(values[:count]), least_size(values[:count], scale))
    absolute, relative = 0.0, float((np.abs(values[:count] - coarse.values[:count]) / sizes).max())
    # Modes that tie may be mixed in any way. All others must agree one by one.
    for mode, close in zip(coarse_modes[:count], passes.ties(), strict=False):
        nearest = _matching([each for each, is_close in zip(passes.modes, close, strict=True) if is_close], mode)
        found = difference(mode, nearest, passes.tolerance, observed=observed)
        absolute, relative = max(absolute, found.absolute), max(relative, found.relative)
    return absolute, max(relative, passes.own_error, passes.cusp.error)


def _settled(
    problem: Problem, tolerance: float, focus: Focus, observed: Sequence[str] = ()
) -> tuple[ModePasses, float, float]:
    """The passes, with the absolute and the relative estimate of the last."""
    passes, absolute, relative = ModePasses(problem, tolerance, focus), math.inf, math.inf
    passes.solve(0)
    for index in range(1, len(passes.shares)):
        coarse, modes = passes.found, passes.modes
        assert coarse is not None
        try:
            passes.solve(index)
        except RunError:
            if not passes.exhausted:
                raise
            break
        absolute, relative = _estimate(coarse, modes, passes, observed)
        if relative <= passes.tolerance or passes.exhausted or passes.cusp.is_beyond(tolerance):
            break
    return passes, absolute, relative


_zoomed = lru_cache(maxsize=2)(_settled)


def _zoom(
    mode: CollocationSolution, whole: Problem, _: Problem, strip: Strip, depth: int, tolerance: float
) -> CollocationSolution:
    """A mode as the modes that are resolved in a strip have it."""
    passes, absolute, relative = _zoomed(whole, tolerance, focus_on(whole, strip, depth, Focus()))
    found = _matching(passes.modes, mode)
    found.error_estimate, found.relative_estimate, found.tolerance = absolute, relative, tolerance
    return with_zoom(found, whole)


def with_zoom(mode: CollocationSolution, problem: Problem) -> CollocationSolution:
    """A mode that can be asked for values in its strips."""
    mode.zoom = partial(_zoom, mode, problem)
    return mode


def solve_modes(problem: Problem, tolerance: float, observed: Sequence[str]) -> Modes:
    """The lowest eigenvalues and their modes, with the estimate."""
    passes, absolute, relative = _settled(problem, tolerance, Focus(), observed)
    assert passes.found is not None and problem.eigenvalues is not None
    modes = [with_zoom(each, problem) for each in passes.modes[: problem.eigenvalues.number]]
    solution = Modes(problem, passes.found.values[: len(modes)], modes)
    for each in (solution, *modes):
        each.error_estimate, each.relative_estimate = absolute, relative
    for mode in modes:
        mode.tolerance = tolerance
    solution.advice = passes.cusp_advice or f"{passes.caveat} Raise tolerance, or ask for fewer eigenvalues.".strip()
    if np.abs(passes.found.values[: len(modes)]).max() * tolerance < ROUNDING * passes.found.shift.scale:
        solution.advice = (
            "An eigenvalue so near 0 loses digits to rounding. Raise tolerance, or ask for one more, whose size then "
            "counts too."
        )
    return solution
