"""The passes of problems with an axis of space."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from fracreg.api import Problem, RunError
from fracreg.language.domain import FARTHEST
from fracreg.language.tree import substitute
from fracreg_collocation.cusps import Cusp, cusps, worst
from fracreg_collocation.fluxes import integrated
from fracreg_collocation.marched import Marched
from fracreg_collocation.marching.formulas import Clock
from fracreg_collocation.marching.start import Opening
from fracreg_collocation.marching.step import State, edges_of, series_of, transfer
from fracreg_collocation.passes import BEYOND, Focus, Passes
from fracreg_collocation.regions.wavenumbers import edges_for_waves
from fracreg_collocation.seeds import has_seed
from fracreg_collocation.solution import CollocationSolution
from fracreg_collocation.space.density import Support, density_support, without_flux
from fracreg_collocation.space.first_layout import (
    WALL_STRIP,
    first_layout,
    graded_for_layers,
    graded_for_operators,
    graded_toward,
    power_of_tails,
    tail_reach,
)
from fracreg_collocation.space.layout import Layout
from fracreg_collocation.space.lines import LinesSystem, TooFine
from fracreg_collocation.space.one_sided import with_whole_derivatives
from fracreg_collocation.space.own_starts import refuse_walls_with_own_start
from fracreg_collocation.space.poles import poles
from fracreg_collocation.space.roles import roles_of
from fracreg_collocation.space.rows import Formulation
from fracreg_collocation.space.steady import Steady, solve_steady
from fracreg_collocation.space.symmetry import is_even
from fracreg_collocation.strips import TIME_STRIP, Strip, Zoom

_MOST_STATES = {"dense": 2400, "banded": 12_000, "steady": 200_000}
"""For a nonlocal operator, for a local problem that evolves, and for one that is steady: each about a minute's work."""
_FIRST_EXCESS = 4
"""Times those, which a first mesh may have, since it is not reached by many smaller ones."""
_MORE_POINTS, _MOST_POINTS = 2, 18
_ERRATIC = 4.0
"""Where a corner moves, a sensor flips or a seed grows, errors fall unevenly, and may be so many times a difference."""
_FURTHER = 4
"""Decades."""
_BARELY_INTEGRABLE = 1.15
"""Beyond the cut, the mass of data that fall by a lower power may shrink only as one over the number of decades."""
_DEEPER = 0.2
"""Each pass grades toward singular points, and reaches into tails, as for this share of the last one's tolerance."""


class Meshes:
    """The mesh that each pass starts from."""

    def __init__(self, passes: Passes, problem: Problem, known: Layout | None) -> None:
        self.passes, self.problem, self.tolerance, self.focus = passes, problem, passes.tolerance, passes.focus
        self.last, self.known = known, known is not None
        self.support: Support | None = None
        """Where the solution is known to lie."""
        self.poles = list(poles(problem))
        self.cusps: list[Cusp] = []
        """Those that the last pass showed."""
        analysis, space = problem.analysis, problem.domain.line
        nonlocal_ = analysis.laplacian_order() or analysis.has_memory(space)
        self.halves = bool(
            analysis.laplacian_order() and problem.time is not None and is_even(problem) and roles_of(problem)
        )
        if known is not None and known.is_half != self.halves:
            self.last, self.known = None, False
        self.most_states = _MOST_STATES["dense" if nonlocal_ else "steady" if problem.time is None else "banded"]

    def layout(self, index: int, for_derivatives: bool = False, places: Sequence[float] = ()) -> Layout:
        """For the pass with this number, and perhaps for observed derivatives, or `places` far out in a tail."""
        problem, tolerance = self.problem, max(self.tolerance * _DEEPER**index, np.finfo(float).eps)
        if self.last is not None and index == 0:
            return self.last
        if self.last is None:
            # Measured from a wall, its elements can be far shorter than the spacing of floats there.
            shifts = self.focus.wall is not None and not problem.analysis.has_memory(problem.domain.line)
            layout = first_layout(problem, tolerance, self.focus.wall or 0.0 if shifts else 0.0, self.support)
            if places:
                layout = layout.reaching(BEYOND * np.abs(np.subtract(places, np.mean(layout.bulk))).max())
            layout = graded_for_layers(problem, layout, self.focus.stop, tolerance, for_derivatives)
            layout = layout.halved() if self.halves else layout
            if len(layout) * layout.count > _FIRST_EXCESS * self.most_states:
                raise RunError(
                    f"the formulas alone call for {len(layout):,} elements along {layout.axis.name}, too many for "
                    "these equations. Raise tolerance, or widen or average over their narrow features."
                )
        else:
            layout = self.last.staggered(min(self.last.count + _MORE_POINTS, _MOST_POINTS))
            if self.support is None:
                layout = self._further(layout).reaching(tail_reach(problem, layout, tolerance))
            layout = graded_for_operators(problem, layout, tolerance)
        for cusp in (*self.poles, *self.cusps):
            if not layout.is_half or (cusp.point, cusp.side) > (0, 0):
                layout = graded_toward(layout, cusp.point, cusp.length_for(tolerance) / layout.width, cusp.side)
        if self.focus.wall is not None and self.focus.wall_strip is not None:
            # The error at a distance d from a wall is about the first element's length times d^(power - 1).
            depth = (self.focus.wall_strip / WALL_STRIP) ** (1 - problem.analysis.walls[self.focus.wall])
            side = 1 if self.focus.wall == layout.axis.start else -1
            layout = graded_toward(
                layout, self.focus.wall, min(tolerance * depth, self.focus.wall_strip * WALL_STRIP), side
            )
        return layout

    def _further(self, layout: Layout) -> Layout:
        """With far longer tails if those may fall as a power, so that two passes do not lose nearly the same mass."""
        power = math.inf if layout.axis.bounded else power_of_tails(self.problem, layout)
        if layout.axis.bounded or not (power < math.inf or self.passes.observes_integrals):
            return layout
        decades = math.log10(layout.reach / layout.width)
        if power < _BARELY_INTEGRABLE:
            self.passes.caution = max(self.passes.caution, decades / _FURTHER)
        self.passes.exhausted |= power < math.inf and decades + 2 * _FURTHER > math.log10(FARTHEST)
        return layout.reaching(10**_FURTHER * layout.reach)

    def note_cusps(self, solutions: Sequence[CollocationSolution], layout: Layout) -> None:
        """Find what a pass's elements leave out at cusps and poles. The next pass is graded toward them."""
        self.cusps = [cusp for each in solutions for cusp in cusps(each, layout, bool(self.passes.observed))]
        self.passes.cusp = worst([*self.cusps, *(pole.at_best() for pole in self.poles)])

    def finish(self, solution: CollocationSolution, layout: Layout, first: Layout | None = None) -> CollocationSolution:
        """Note a pass's mesh, or the `first` of several, and give its solution the strips at the walls."""
        # What the tails were fed before they were extended is lost, so the next pass starts with them.
        self.last, solution.plan = first.reaching(layout.reach) if first else layout, layout
        solution.origin = layout.origin
        for wall in self.problem.analysis.walls:
            share = self.focus.wall_strip if wall == self.focus.wall and self.focus.wall_strip else WALL_STRIP
            reach = share * layout.width * (1 if wall == layout.axis.start else -1)
            solution.strips.append(Strip(self.problem.domain.line, wall, reach, WALL_STRIP))
        return solution


def for_discretisation(problem: Problem) -> Problem:
    """Spectral elements keep fluxes whole by themselves. For the other discretisation, each becomes an unknown."""
    if roles_of(problem):
        return problem
    # A fractional Laplacian takes both conditions for itself, and leaves none for a flux.
    space = problem.domain.line
    problem = with_whole_derivatives(problem)
    problem = integrated(problem, space, smooth_too=not problem.analysis.laplacian_order())
    if problem.time is None:
        return problem
    # Its states are derivatives, so an order in time that varies in space must act on a copy that holds values.
    varying = [term for term in problem.terms if problem.names[space] in term.operators[problem.time].order.names]
    copies = {term.unknown: f"values of {term.unknown}" for term in varying}
    moved = {term.expr: term._replace(unknown=copies[term.unknown]).expr for term in varying}
    residuals = [substitute(each, moved) for each in problem.residuals]
    residuals += [problem.term(name).expr - problem.term(copy).expr for name, copy in copies.items()]
    initial = {(copies[name], level): value for (name, level), value in problem.initial.items() if name in copies}
    return problem.restated(residuals, list(copies.values()), initial) if copies else problem


def _holding_waves(problem: Problem, layout: Layout, may_grow: bool) -> Layout:
    """Fine enough for waves that grow or resonate, whose seed may be too faint to ask for that."""
    return layout.with_edges(edges_for_waves(problem, 0, layout.edges, layout.count, may_grow)) or layout


def _on_common_mesh(state: State) -> tuple[State, Layout | None]:
    """A state on a mesh with the edges of all that it has had. If that is not its last, also the first of those."""
    system, last = state.system, state.tracks[0].last
    assert isinstance(system, LinesSystem) and last is not None
    layouts = [each.layout for each in dict.fromkeys(piece.mesh for piece in last.backward())]
    edges = np.unique(np.concatenate([layout.edges for layout in layouts]))
    if len(edges) == len(system.layout.edges):
        return state, None
    common = LinesSystem(system.formulation, system.clock, replace(system.layout, edges=edges), system.most_states)
    return transfer(state, common), layouts[-1]


class SteadyPasses(Passes):
    """For a problem in space alone."""

    shares = (1.0, 0.2, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6)

    def __init__(self, problem: Problem, tolerance: float, focus: Focus, zoom: Zoom, known: Layout | None) -> None:
        super().__init__(problem, tolerance, focus, zoom)
        support = density_support(problem)
        restated = for_discretisation(without_flux(problem, support) if support else problem)
        self.formulation, self.meshes = Formulation(restated, tolerance), Meshes(self, restated, known)
        self.meshes.support = support
        self.before: Steady | None = None

    def solve(self, index: int) -> CollocationSolution:
        """Starting from the last pass's solution."""
        tolerance, meshes, outputs = self.tolerance * self.shares[index], self.meshes, self.problem.outputs
        adapt = index > 0 or not meshes.known
        layout = meshes.layout(index, self.observes_derivatives, self.observed_places)
        if self.problem.analysis.laplacian_order():  # Under local operators, the search for a solution finds its waves.
            layout = _holding_waves(self.problem, layout, may_grow=False)
        found = self.before = solve_steady(self.formulation, layout, tolerance, self.before, meshes.most_states, adapt)
        rounding = found.rounding()
        self.own_error = max(found.imbalance(), *(rounding[name] / (found.size(name) or 1) for name in outputs))
        self.own_error = max(self.own_error, *map(found.error_at_walls, outputs))
        if meshes.support and meshes.support.lost > self.own_error:
            self.own_error, self.caveat = meshes.support.lost, f"That share of the mass lies beyond {FARTHEST:g}."
        solution = CollocationSolution(
            self.problem, [found.rows.layout.edges], {name: found.series(name) for name in outputs}, {}, self.zoom
        )
        meshes.finish(solution, found.rows.layout)
        meshes.note_cusps([solution], found.rows.layout)
        return solution


class EvolvingPasses(Marched):
    """For a problem in space and time."""

    shares = (1.0, 0.35, 0.04, 3e-3, 1e-4)
    _TIME_SHARE = 3.0
    """The last coefficients in time overstate the error by so much that this many times the tolerance will do."""
    _LEAST_NODES, _MOST_NODES = 6, 10
    """In time. With more, the eigenvectors of the time matrix lose too many digits."""
    _LOOSER = 100
    _NEAR_MISS = 0.7
    """Of the tolerance, within which the next estimate is expected."""

    def __init__(self, problem: Problem, tolerance: float, focus: Focus, zoom: Zoom, known: Layout | None) -> None:
        super().__init__(problem, tolerance, focus, zoom)
        restated = for_discretisation(integrated(problem, self.time))
        self.clock, self.opening = Clock(restated), Opening(restated)
        self.formulation = Formulation(restated, tolerance, self.clock.rewritten)
        self.meshes = Meshes(self, restated, known)
        if not self.formulation.roles:
            refuse_walls_with_own_start(problem)

    @cached_property
    def _has_seed(self) -> bool:
        return has_seed(self.problem)

    def _share(self, index: int) -> float:
        """After a near miss, the third pass is to the second as that is to the first. At a front, cost grows fast."""
        is_near_miss = self.caution * self.disagreement * self.shares[1] < self._NEAR_MISS * self.tolerance
        return self.shares[1] ** 2 if index == 2 and is_near_miss and not self.is_erratic else self.shares[index]

    def solve(self, index: int) -> CollocationSolution:
        """The mesh in space is refined during the march. If it would grow too large, the march works to less."""
        meshes, space = self.meshes, self.problem.domain.line
        while True:
            tolerance = self.tolerance * self._share(index)
            count = int(np.clip(2 * round(1 - math.log10(self.tolerance) / 2), self._LEAST_NODES, self._MOST_NODES))
            layout = meshes.layout(index, self.observes_derivatives, self.observed_places)
            layout = _holding_waves(self.problem, layout, self.magnifies)
            system = LinesSystem(
                self.formulation, self.clock, layout, meshes.most_states, index > 0 or not meshes.known
            )
            try:
                state = self.march(system, self.opening, index, count, self._TIME_SHARE * tolerance)
                break
            except TooFine:
                self.caveat = f"It would take over {meshes.most_states:,} unknowns in space."
                if index > 0 or self.tolerance * self._LOOSER > 1:
                    raise RunError(
                        f"the solution is too rough in space. {self.caveat} Raise tolerance, or smooth the problem."
                    ) from None
                self.tolerance *= self._LOOSER

        if self.formulation.audit.has_flipped and not self.formulation.sensors:
            self.caution = _ERRATIC
            self.caveat = self.caveat or "A jump or a corner lies inside the elements. Smoothing it with tanh may help."
        if self.flips or (self.magnifies and self._has_seed):
            self.caution = _ERRATIC
        state, first = _on_common_mesh(state)
        assert isinstance(state.system, LinesSystem)
        series, forms, last = {}, {}, state.system.layout
        for block, name in enumerate(self.problem.outputs):
            states, forms[name] = series_of(state, block)
            own = state.system.discretisation.series(name, states)
            if last.is_half:
                own = np.concatenate([own[:, :, ::-1] * (-1.0) ** np.arange(own.shape[-1]), own], axis=2)
            series[name] = own if self.time < space else own.transpose(2, 3, 0, 1)
        edges = [edges_of(state)]
        edges.insert(space, np.union1d(last.edges, 0 - last.edges) if last.is_half else last.edges)
        solution = meshes.finish(self.solution(edges, series, forms, TIME_STRIP), last, first)
        meshes.note_cusps([solution], last)
        return solution
