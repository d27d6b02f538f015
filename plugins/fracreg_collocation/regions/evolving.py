"""The collocation equations on one element of time, for a whole grid at once.

Method: Newton's method with GMRES. In the eigenvectors of the time matrix, the preconditioner falls apart into one
inverse of the grid for each pair of complex eigenvalues.
Cost: some ten products and inverses for each step, or one if the coefficients are constant.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from fracreg.api import Array, Expr, Term, evaluate
from fracreg.language.operators import Operator
from fracreg.language.program import program_of
from fracreg.language.tree import terms_of
from fracreg.numerics.newton import Newton, Solve
from fracreg_collocation.marching import pencil
from fracreg_collocation.marching.formulas import Clock
from fracreg_collocation.marching.ordinary import blocks_of
from fracreg_collocation.marching.signs import require_signs
from fracreg_collocation.marching.system import NOTHING, Between, Element, Equations, Growth, System
from fracreg_collocation.regions import guards
from fracreg_collocation.regions.budget import Budget
from fracreg_collocation.regions.correction import Averages, Correction
from fracreg_collocation.regions.formulation import Formulation
from fracreg_collocation.regions.hidden import showing_features
from fracreg_collocation.regions.plan import Plan, Refinement
from fracreg_collocation.regions.rows import Rows, States

_EXACT, _STILL_EXACT = 1e-10, 30.0
"""An inverse that leaves this share of a correction is exact, and stays so for steps up to so many times as long."""
_ITERATIONS, _KEEP_JACOBIAN = 14, 0.1
_FORCING = 0.01
"""The share of a Newton correction that GMRES may leave."""
_LEFT = 0.5
"""Of the error that Newton's method may leave, which GMRES may."""
_LIMITS = 50, 200
"""Of GMRES, before a restart and in all. A shorter step is cheaper than more."""
_STALE = 8
"""After so many iterations, an inverse for coefficients that change is made anew."""
_KEPT_INVERSES = 2
_SPACE_SHARE = 0.3
"""Of the error allowed in time, whose measure overstates it far more."""


class GridSystem(System):
    """Each unknown is a block, whose columns are its state."""

    has_switches = may_jump = False

    def __init__(self, formulation: Formulation, clock: Clock, plan: Plan, budget: Budget, resolution: float) -> None:
        self.formulation, self.clock, self.plan, self.budget = formulation, clock, plan, budget
        self.problem = problem = formulation.problem
        self.grid, self.rows = plan.grid, Rows(formulation, plan.grid)
        self.blocks = blocks_of(problem, dict.fromkeys(problem.unknowns, self.grid.size))
        self.columns = [
            slice(block * self.grid.size, (block + 1) * self.grid.size) for block in range(len(self.blocks))
        ]
        assert problem.time is not None
        owners = {term: problem.unknowns.index(term.unknown) for term in formulation.terms}
        self.key_of = {
            term: (block, self.blocks[block].operators.index(term.operators[problem.time]))
            for term, block in owners.items()
        }
        """Each term's block, and its operator in time among that block's."""
        self.keys = list(dict.fromkeys(self.key_of.values()))
        self.is_linear = problem.analysis.is_linear
        self.autonomous = self.is_linear and not problem.analysis.varies_in_time
        self.is_uniform = all(each.is_number for each in formulation.slopes)
        self.importance = plan.volumes() if problem.density else 1.0
        """Far out, a small error in a density is much mass."""
        self.resolution = resolution
        self.exact_up_to = 0.0
        """The length of step up to which the preconditioner is known to need no iterations."""
        self.averages: Averages | None = None
        self.inverses: dict[bytes, Solve | None] = {}
        self._transfers: dict[GridSystem, Any] = {}

    def on(self, element: Element) -> GridEquations:
        """The equations on an element."""
        return GridEquations(self, element)

    def on_plan(self, refinement: Refinement) -> GridSystem | None:
        """The same problem on a finer grid, if one is needed and can be afforded."""
        plan = self.budget.granted(refinement)
        return None if plan is None else GridSystem(self.formulation, self.clock, plan, self.budget, self.resolution)

    def _zeroed(self, block: int, states: Array) -> Array:
        """With 0 in the entries that stay so."""
        self.rows.zero_unused(block, states)
        return states.reshape(len(states), self.grid.size)

    def starts(self, block: int) -> Array:
        """The states of an unknown's initial values."""
        problem, name = self.problem, self.problem.unknowns[block]
        assert problem.time is not None
        states = np.zeros((problem.analysis.order(name, problem.time), *self.grid.shape))
        for level, state in enumerate(states):
            state[...] = self.rows.state_of(
                np.nan_to_num(evaluate(problem.initial[name, level], self.rows.coordinates))
            )
        return self._zeroed(block, states)

    def adopt(self, block: int, values: Array, source: System) -> Array:
        """By interpolation."""
        assert isinstance(source, GridSystem)
        if source not in self._transfers:
            self._transfers[source] = self.grid.transfer(source.grid)
        if not len(values):
            return np.zeros((0, self.grid.size))
        return self._zeroed(block, np.array(self._transfers[source](values.reshape(len(values), *source.grid.shape))))

    def require_positive(self, values: Array, times: Array, tolerance: float) -> None:
        """The bases of roots come first, and then the diffusivities."""
        require_signs(self.problem, self.clock.name, values, times, tolerance)

    def positions(self, block: int) -> Mapping[str, Array]:
        """For an order that varies in space."""
        return (
            self._positions
            if any(each.order.names & set(self.rows.names) for each in self.blocks[block].operators)
            else {}
        )

    @cached_property
    def _positions(self) -> dict[str, Array]:
        nodes = np.meshgrid(*(line.nodes for line in self.grid.lines), indexing="ij")
        return {name: each.ravel() for name, each in zip(self.rows.names, nodes, strict=True)}

    def local_sizes(self, block: int, magnitudes: Array) -> Array:
        """One for all the columns."""
        return np.asarray((magnitudes * self._counted).max(keepdims=True))

    def overall_size(self, block: int, sizes: Array) -> Array:
        """The largest anywhere."""
        return np.asarray(sizes.max(keepdims=True))

    def mean_magnitudes(self, block: int, values: Array) -> Array:
        """By the grid's quadrature."""
        volume = math.prod(span.width for span in self.plan.spans)
        return np.asarray(np.abs(values) @ self.grid.masses.ravel() / volume)

    @cached_property
    def _counted(self) -> Array:
        return self.plan.influence().ravel()

    @cached_property
    def _influences(self) -> Array:
        influences = np.array([self.plan.influence()] * len(self.blocks))
        for block, entries in self.rows.held:
            influences[block][entries] = 0
        return influences.reshape(len(self.blocks), -1)

    def influence(self, block: int) -> Array:
        """1, but 0 for a value that is given, a ghost, or a node in a strip."""
        return np.asarray(self._influences[block])


class GridEquations(Equations):
    """A point has a row for each node in time, of all the unknowns' free values."""

    def __init__(self, system: GridSystem, element: Element) -> None:
        self.system, self.rows, self.element = system, system.rows, element
        self._by_time = -1, *[1] * len(system.grid.shape)
        times = {name: values.reshape(self._by_time) for name, values in system.clock.coordinates(element).items()}
        self.bound = self.rows.bind(times, system.clock.anchors(element, self._by_time))
        self._allowed = np.zeros(len(system.blocks))
        self._point: Array

    def _states_of(self, point: Array, whole: bool = False) -> States:
        """Those that some free values add, or the `whole` states with the past."""
        system, element, known = self.system, self.element, {}

        def states(term: Term) -> Array:
            block, operator = key = system.key_of[term]
            if key not in known:
                matrix, own = element.matrices[block][operator], point[:, system.columns[block]]
                known[key] = matrix @ own if matrix.ndim == 2 else np.einsum("wij,jw->iw", matrix, own)
                if whole:
                    known[key] += element.known[block][operator]
            return np.asarray(known[key].reshape(len(point), *system.grid.shape))

        return states

    def residual(self, point: Array) -> Array:
        """At some free values."""
        self.at = self.rows.evaluate(self.bound, self._states_of(point, whole=True), len(point))
        return self.at.residual.reshape(point.shape)

    def _inverse(self) -> Solve | None:
        system, key = self.system, self.element.key if self.element.matrices[0].ndim == 3 else b""
        if not key or key not in system.inverses:
            if system.averages is None or not system.autonomous:
                system.averages = Averages(self.rows, self.rows.parts(self.at), system.key_of.__getitem__, system.keys)
            system.inverses = dict(list(system.inverses.items())[1 - _KEPT_INVERSES :])
            groups = [[each] for each in system.keys]
            system.inverses[key] = pencil.factorise(
                self.element, system.lead(system.keys), groups, system.averages, system.columns
            )
        return system.inverses[key]

    @cached_property
    def _to_free(self) -> dict[int, Array]:
        identities = {each.row: self.element.matrices[each.row][0] for each in self.rows.on_walls}
        return {row: np.linalg.inv(each[0] if each.ndim == 3 else each) for row, each in identities.items()}

    def _correction(self) -> Correction | None:
        inverse, averages = self._inverse(), self.system.averages
        gain = averages.gain if averages else 1.0
        return inverse and Correction(self.rows, self.at, self._states_of, inverse, self._to_free, gain)

    def factorise(self) -> Solve | None:
        """At the last residual's point. What it gives is NaN if GMRES fails."""
        if (correction := self._correction()) is None:
            return None
        system = self.system
        share = (
            pencil.BELOW_TOLERANCE * system.formulation.tolerance * self.element.opens if system.is_linear else _FORCING
        )

        if self.element.length <= system.exact_up_to:
            return correction.directly

        def solve(residual: Array) -> Array:
            found = correction.solve(residual, _LEFT * self._allowed, share, _LIMITS, system.importance)
            if found.iterations == 1 and found.change < _EXACT and system.autonomous and system.is_uniform:
                system.exact_up_to = _STILL_EXACT * self.element.length
            if found.iterations > _STALE and not system.autonomous:
                system.inverses = {}
            return found.solution if found.error <= 1 / _LEFT or found.iterations < _LIMITS[0] else math.nan * residual

        return solve

    def solve(self, guess: Sequence[Array], weights: Sequence[Array]) -> Sequence[Array] | None:
        """The free values of each unknown."""
        system, point = self.system, np.hstack(guess)
        self._allowed = 1 / np.array([each.max() for each in weights])
        for _ in range(0 if system.is_linear or not self.element.opens else len(weights)):
            # An unknown that was 0 has no size yet to measure its error by. It takes one from the first iterates.
            residual = self.residual(point)
            if (solve := self.factorise()) is None:
                return None
            point = point - solve(residual)
            sizes = np.array(
                [(np.abs(point[:, own]) * system.influence(block)).max() for block, own in enumerate(system.columns)]
            )
            self._allowed = np.maximum(self._allowed, pencil.BELOW_TOLERANCE * system.formulation.tolerance * sizes)
            if sizes.all():
                break
        scales = np.concatenate([system.influence(block) / each for block, each in enumerate(self._allowed)])
        root = Newton(_ITERATIONS, exact_in_one=system.is_linear, keep_jacobian=_KEEP_JACOBIAN)(self, point, scales)
        if root is None or not np.isfinite(root.point).all():
            return None
        self._point = root.point
        return [root.point[:, own] for own in system.columns]

    @cached_property
    def slopes(self) -> list[Any]:
        """Of the equations, near the solution."""
        return self.rows.slopes(self.at)

    def positives(self) -> Array:
        """The least of each over space, and then the largest."""
        found = [*self.at.radicands, *(self._values_of(each) for each in self.system.formulation.diffusivities)]
        if not found:
            return NOTHING
        rows = [
            np.broadcast_to(each, np.broadcast_shapes(np.shape(each), self.element.times.reshape(self._by_time).shape))
            for each in found
        ]
        return np.array([extreme(each.reshape(len(each), -1), axis=1) for extreme in (np.min, np.max) for each in rows])

    def _values_of(self, formula: Expr, between: Between | None = None) -> Array:
        terms = tuple(terms_of([formula]))
        times, values = self.element.times, [self.at.values(term) for term in terms]
        if between:
            times, values = between.times, [np.tensordot(between.weights, each, 1) for each in values]
        program, column = program_of(formula, terms), times.reshape(self._by_time)
        (found,) = program(program.bind({**self.rows.coordinates, self.system.clock.name: column}), values)
        return self.system.grid.full(found + 0 * column)

    def values_of(self, formula: Expr, between: Between | None = None) -> Array:
        """A column for each point."""
        values = self._values_of(formula, between)
        return values.reshape(len(values), -1)

    def hidden_feature(self, in_strip: bool) -> float | None:
        """Along time, at some of the points."""
        return guards.share_before_feature(self.rows, self.at, self.element, self.system.clock.name)

    def growth(self, orders: Mapping[Operator, float], horizon: float) -> Growth:
        """With the coefficients frozen at the element's end, at some points and for some wavenumbers."""
        if self.system.problem.density:  # Its equation shrinks every difference in mass.
            return Growth(0.0, 0.0)
        return guards.frozen_growth(self.rows, self.system.plan, self.slopes, orders, horizon)

    def _refinement(self, values: Sequence[Array], allowed: Sequence[Array]) -> Refinement:
        system, outputs = self.system, len(self.system.problem.outputs)
        scaled = [
            own[[0, len(own) // 2, -1]] / (_SPACE_SHARE * limit.min())
            for own, limit in zip(values[:outputs], allowed, strict=False)
        ]
        at_points = system.grid.spread(np.concatenate(scaled).reshape(-1, *system.grid.shape))
        return system.plan.refinement(at_points, self.rows.fading(self.at, system.plan.reach))

    def finer_system(self, values: Sequence[Array], allowed: Sequence[Array], may_coarsen: bool) -> System | None:
        """On a grid that follows the values. The budget hears of each step that is kept."""
        system = self.system
        refinement = self._refinement(values, allowed)
        if refinement.plan is None and not refinement.excess:
            refinement = showing_features(system.plan, self.rows, self.at, self.element)
        if (finer := system.on_plan(refinement)) is None:
            system.budget.store(self._point.size)
        return finer

    def is_rough(self, values: Sequence[Array], allowed: Sequence[Array]) -> bool:
        """By the last coefficients."""
        return self._refinement(values, allowed).excess > 1
