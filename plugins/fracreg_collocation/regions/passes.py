"""The passes of problems on a grid."""

import math

import numpy as np

from fracreg.api import Array, Problem, RunError
from fracreg.components.contracts import report
from fracreg.numerics.grids.elements import Elements
from fracreg.numerics.grids.polar import Polar
from fracreg_collocation.cusps import worst
from fracreg_collocation.fluxes import integrated
from fracreg_collocation.marched import Marched
from fracreg_collocation.marching.formulas import Clock
from fracreg_collocation.marching.start import Opening
from fracreg_collocation.marching.step import edges_of, series_of
from fracreg_collocation.passes import Focus, Passes
from fracreg_collocation.regions.budget import Budget, OutOfRoom
from fracreg_collocation.regions.centre import at_centre
from fracreg_collocation.regions.evolving import GridSystem
from fracreg_collocation.regions.first_plan import first_plan, holding_waves
from fracreg_collocation.regions.formulation import Formulation
from fracreg_collocation.regions.guards import has_lost_barriers
from fracreg_collocation.regions.hidden import hides_feature, showing_features
from fracreg_collocation.regions.necks import at_necks
from fracreg_collocation.regions.on_sphere import error_on_sphere
from fracreg_collocation.regions.periodic import faintest_seed
from fracreg_collocation.regions.plan import Plan, Refinement
from fracreg_collocation.regions.regrowth import regrowth
from fracreg_collocation.regions.solution import FieldSolution
from fracreg_collocation.regions.steady import Steady
from fracreg_collocation.space.first_layout import WALL_STRIP
from fracreg_collocation.space.own_starts import refuse_walls_with_own_start
from fracreg_collocation.strips import Strip, Zoom

_FIRST_SHARE = 0.3
"""Of the tolerance, to which the first grid is made. Its formulas for the error are about exact."""
_DEEPER = 0.25
"""Each pass pads its walls as for this share of the last one's tolerance."""
_LOOSER = 10.0
"""By which the tolerance is raised, until the first grid fits."""
_ROUNDS = 60
_NOISE_MARGIN = 10
_LEAST_ERROR = 1e-14
_TIME_STRIPS, _INNER_STRIPS = (1e-4, 1e-3, 1e-2), (1e-4, 1e-2, 1e-1)
"""By dimension, the share of a segment at its start that is left for a finer solution, and what that leaves in turn.
A layer there is as thin as the root of the time, and each axis that must follow it multiplies the cost."""
_LOST_BARRIERS = "The density is below its own error between its peaks, so their shares are unknown. Solve for its log."
_REGROWTH = (
    "A mode decays along the axis and grows back, which magnifies rounding. Solve for it without periodic and "
    "spectral_laplacian. On a ring, join the ends by conditions such as y(0) = y(1)."
)
_MOST_GROWTH = 4.0
"""Of the degree of the harmonics, from one pass to the next."""
_FURTHEST = 1e13
"""Widths. A solution that has not faded by then never does."""


def _caution_at_cusps(problem: Problem) -> float:
    """Under a Laplacian of order a, a point source leaves a cusp of the power a - 1.

    A pass comes only about twice as near to that as the last did, so their difference is a small share of the error.
    """
    order, axes = problem.analysis.laplacian_order(), problem.domain.space.indices
    if order is None or order <= 1 or not any(map(problem.analysis.differentiates_jumps, axes)):
        return 1.0
    return float(1 / (1 - 2 ** (1 - order)))


class Plans:
    """The grid that each pass starts from, and what it could not be given."""

    def __init__(self, passes: Passes, problem: Problem, known: Plan | None) -> None:
        self.passes, self.problem, self.last, self.known = passes, problem, known, known is not None
        refuse_walls_with_own_start(problem)
        passes.caution = max(passes.caution, _caution_at_cusps(passes.problem))
        self.budget, self.strip = Budget(problem), passes.focus.wall_strip or WALL_STRIP

    def start(self, number: int) -> Plan:
        """For the pass with this number."""
        passes = self.passes
        self.budget.begin(number, adapt=number > 0 or not self.known)
        if self.last is not None and not number:
            return self.last
        if self.last is not None:
            plan = self.last.for_next_pass(number, _DEEPER * self.last.tolerance)
            plan = holding_waves(self.problem, plan, passes.magnifies)
            if plan.cost > self.budget.most:
                passes.exhausted, passes.caveat = True, self.budget.caveat
                raise RunError(self.budget.caveat)
            return plan
        while True:
            plan = first_plan(
                self.problem,
                _FIRST_SHARE * passes.tolerance,
                self.strip,
                self.budget.most,
                passes.focus.stop,
                passes.observes_derivatives,
            )
            if plan.cost <= self.budget.most:
                return plan
            self.loosen()

    def loosen(self) -> None:
        """Work to less than was asked, since that does not fit."""
        passes = self.passes
        passes.tolerance, passes.caveat = _LOOSER * passes.tolerance, self.budget.caveat
        if passes.tolerance > 1:
            raise RunError(f"even a rough solution is too large. {self.budget.caveat}")

    def finish(self, solution: FieldSolution, plan: Plan, allowed: float) -> FieldSolution:
        """Note a pass's grid, and give its solution the strips. `allowed` is the relative error that it worked to."""
        passes, self.last, solution.plan = self.passes, plan, plan
        if self.budget.refused:
            passes.own_error = max(passes.own_error, self.budget.refused * allowed)
            passes.caveat, passes.exhausted = self.budget.caveat, plan.cost > self.budget.most / 2
        for axis, line, span in zip(self.problem.domain.space.indices, plan.grid.lines, plan.spans, strict=False):
            for point in span.singular if plan.grid.is_nodal and isinstance(line, Elements) else ():
                sides = [side for side, end in ((1, -1), (-1, 0)) if point != line.edges[end]]  # type: ignore[attr-defined]
                place = _exactly(self.problem, axis, point + line.origin)  # type: ignore[attr-defined]
                solution.strips += [Strip(axis, place, side * span.strip * span.width, WALL_STRIP) for side in sides]
        passes.cusp = worst([*at_necks(self.problem, plan), *at_centre(self.problem, plan)])
        self._note_sphere(solution, plan)
        return solution

    def _note_sphere(self, solution: FieldSolution, plan: Plan) -> None:
        """Count what the harmonics miss of the values on a ball's wall, and give the next pass enough for a corner."""
        passes, missed = self.passes, error_on_sphere(solution)
        passes.own_error = max(passes.own_error, missed)
        if missed > passes.tolerance and isinstance(plan.grid, Polar):
            passes.caveat = "The values on the wall have a corner, which harmonics follow slowly."
            growth = min(2 * missed / passes.tolerance, _MOST_GROWTH)
            finer = plan.with_degree(math.ceil(growth * plan.grid.sphere.degree))
            self.last = finer if finer.cost < self.budget.most / 2 else plan

    def granted(self, plan: Plan, refinement: Refinement) -> Plan | None:
        """The finer plan that a steady solution asks for, if the budget allows it."""
        if refinement.at_cut and plan.reach > _FURTHEST:
            raise RunError(
                "the solution does not decay far out, or falls as too low a power. Check the equation, "
                "or use a finite domain."
            )
        return self.budget.granted(refinement)


def _exactly(problem: Problem, axis: int, place: float) -> float:
    """The wall or the breakpoint that a place is, but for rounding."""
    known = np.union1d(problem.axes[axis].finite_ends, problem.analysis.breakpoints[axis])
    return float(known[np.abs(known - place).argmin()])


def refinement_for(steady: Steady, states: Array, tolerance: float, jointly: bool = False) -> Refinement:
    """What some states, by function and unknown, ask of a grid. The unknowns may be measured `jointly`."""
    values = steady.grid.spread(states)
    sizes = np.abs(values).max(axis=tuple(range(1 if jointly else 2, values.ndim)), keepdims=True)
    allowed = max(tolerance, _NOISE_MARGIN * steady.error, _LEAST_ERROR) * sizes
    return steady.plan.refinement(
        values / np.where(allowed > 0, allowed, 1),
        steady.rows.fading(steady.at, steady.plan.reach) if steady.problem.density else "values",
    )


class SteadyGridPasses(Passes):
    """For a problem in space alone."""

    shares = (0.5, 0.2, 0.03, 3e-3, 3e-4)

    def __init__(self, problem: Problem, tolerance: float, focus: Focus, zoom: Zoom, known: Plan | None) -> None:
        super().__init__(problem, tolerance, focus, zoom)
        self.formulation, self.plans = Formulation(problem, tolerance), Plans(self, problem, known)
        self.before: Steady | None = None
        self.gain = 1.0
        """By which the equations magnify errors, in a way that no grid shows."""

    def _solve_on(self, plan: Plan, tolerance: float) -> Refinement:
        tolerance = max(tolerance / self.gain, min(tolerance, _LEAST_ERROR))
        steady = Steady(self.formulation, plan)
        if not steady.solve(self.before, tolerance):
            raise RunError(
                "the discrete equations are singular or not finite. Check the conditions, and look for a division by 0."
                if self.problem.analysis.is_linear
                else "Newton's method found no solution from its simple guesses. The problem may have none. Check the "
                "conditions, or let it evolve in time until it settles."
            )
        if self.before is None:
            steady.check(tolerance)
        self.before, self.gain = steady, np.exp(regrowth(steady.rows, steady.at))
        refinement = refinement_for(steady, steady.states()[None, : len(self.problem.outputs)], tolerance)
        return refinement if refinement.plan or refinement.excess else showing_features(plan, steady.rows, steady.at)

    def solve(self, index: int) -> FieldSolution:
        """Starting from the last pass's solution."""
        with np.errstate(all="ignore"):
            plan, tolerance = self.plans.start(index), self.tolerance * self.shares[index]
            for grid in range(_ROUNDS):
                report("pass {}, grid {}", index + 1, grid + 1)
                if (finer := self.plans.granted(plan, self._solve_on(plan, tolerance))) is None:
                    break
                plan = finer
            steady = self.before
            assert steady is not None
            plan = steady.plan
            if index:
                steady.check(tolerance)
            self.own_error = max(steady.error, steady.imbalance())
            if steady.error > self.tolerance:
                self.caveat = "The iterations stall, as they do for a strong drift, a strong contrast or a resonance."
            if steady.imbalance() > self.tolerance:
                self.caveat = "The integral condition cannot be met: the sources and the walls may not balance."
            if _LEAST_ERROR * self.gain > self.tolerance and self.gain > 1:
                self.own_error, self.caveat = min(_LEAST_ERROR * self.gain, 1.0), _REGROWTH
            if hides_feature(steady.rows, steady.at):
                self.own_error, self.caveat = math.inf, "A formula in the unknowns has a feature between the nodes."
            if self.formulation.total and has_lost_barriers(steady.grid.spread(steady.states()[0]), tolerance):
                self.own_error, self.caveat = math.inf, _LOST_BARRIERS
        states = dict(zip(self.problem.outputs, steady.states(), strict=False))
        return self.plans.finish(FieldSolution(self.problem, plan.grid, None, states, {}, self.zoom), plan, tolerance)


class EvolvingGridPasses(Marched):
    """For a problem in space and time."""

    shares = (1.0, 0.35, 0.04, 3e-3)
    _TIME_SHARE = 3.0
    """The last coefficients in time overstate the error by so much that this many times the tolerance will do."""
    _LEAST_NODES, _MOST_NODES = 6, 10

    def __init__(self, problem: Problem, tolerance: float, focus: Focus, zoom: Zoom, known: Plan | None) -> None:
        super().__init__(problem, tolerance, focus, zoom)
        restated = integrated(problem, self.time)
        self.clock, self.opening = Clock(restated), Opening(restated)
        self.formulation = Formulation(restated, tolerance, self.clock.rewritten)
        with np.errstate(all="ignore"):
            self.plans, self.seed = Plans(self, restated, known), faintest_seed(restated, tolerance)

    def solve(self, index: int) -> FieldSolution:
        """The grid is refined during the march. If the memory would not hold the march, it works to less."""
        dimension = len(self.formulation.region.axes)
        inner = _INNER_STRIPS[dimension - 1]
        strip = _TIME_STRIPS[dimension - 1] if self.focus.stop is None else inner
        while True:
            with np.errstate(all="ignore"):
                system = GridSystem(self.formulation, self.clock, self.plans.start(index), self.plans.budget, strip)
            tolerance, self.own_error = self.tolerance * self.shares[index], 0.0
            count = int(np.clip(2 * round(1 - math.log10(self.tolerance) / 2), self._LEAST_NODES, self._MOST_NODES))
            try:
                in_time = max(self.seed * tolerance, min(tolerance, _LEAST_ERROR))
                state = self.march(system, self.opening, index, count, self._TIME_SHARE * in_time)
                break
            except OutOfRoom:
                if index:
                    self.exhausted, self.caveat = True, self.plans.budget.caveat
                    raise RunError(self.caveat) from None
                self.plans.loosen()

        assert isinstance(state.system, GridSystem) and self.log is not None
        plan, series, forms = state.system.plan, {}, {}
        for block, name in enumerate(self.problem.outputs):
            columns, forms[name] = series_of(state, block)
            series[name] = columns.reshape(*columns.shape[:2], *plan.grid.shape)
        solution = FieldSolution(self.problem, plan.grid, edges_of(state), series, forms, self.zoom)
        solution.strips = [Strip(self.time, point, length, inner) for point, length in self.log.strips.items()]
        return self.plans.finish(solution, plan, tolerance)
