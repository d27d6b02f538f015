"""The collocation equations on one element of time, for all the points in space at once: the method of lines.

Method: Newton's method with acceleration, on the factors of `pencil`. Those are kept from step to step if the
equations are linear and do not change with time.
Cost: a few banded factorisations and some ten residuals for each step.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fracreg.api import Array, Expr, evaluate
from fracreg.language.cells import Side
from fracreg.language.operators import Operator
from fracreg.numerics import legendre
from fracreg.numerics.factors import Pencil, ReducedPencil, UpdatedPencil
from fracreg.numerics.newton import Newton, Solve
from fracreg_collocation.marching import pencil
from fracreg_collocation.marching.formulas import Clock
from fracreg_collocation.marching.ordinary import blocks_of
from fracreg_collocation.marching.signs import require_signs
from fracreg_collocation.marching.system import NOTHING, Between, Element, Equations, Growth, System
from fracreg_collocation.space import hidden
from fracreg_collocation.space.layout import Layout
from fracreg_collocation.space.own_starts import walls_with_own_start
from fracreg_collocation.space.roles import capacity_of
from fracreg_collocation.space.roughness import Roughness
from fracreg_collocation.space.rows import Formulation
from fracreg_collocation.space.waves import frozen_growth, longest_modes
from fracreg_collocation.strips import TIME_STRIP

_ITERATIONS, _ACCELERATION, _RENEWALS = 40, 8, 2
_KEPT_FACTORS = 4
_LEAST_REDUCED = 100
"""States. Below, a dense LU costs less than the overhead of a step."""
_SPACE_SHARE = 0.3
"""Of the error allowed in time. The last coefficients overstate the error less in space."""


class TooFine(Exception):
    """A solution needs more states than are allowed."""


class LinesSystem(System):
    """Each unknown is a block, whose columns are its state in space."""

    resolution, may_jump = TIME_STRIP, False

    def __init__(
        self, formulation: Formulation, clock: Clock, layout: Layout, most_states: int, adapt: bool = True
    ) -> None:
        self.formulation, self.clock, self.layout, self.most_states, self.adapt = (
            formulation,
            clock,
            layout,
            most_states,
            adapt,
        )
        self.problem = problem = formulation.problem
        self.has_switches = bool(formulation.sensors)
        self.rows = formulation.on(layout)
        self.discretisation = self.rows.discretisation
        self.blocks = blocks_of(problem, self.discretisation.widths)
        self.columns = list(self.rows.columns.values())
        assert problem.time is not None
        self.time_operators = [term.operators[problem.time] for term in formulation.terms]
        owners = [problem.unknowns.index(term.unknown) for term in formulation.terms]
        self.term_keys = [
            (block, self.blocks[block].operators.index(each))
            for block, each in zip(owners, self.time_operators, strict=True)
        ]
        self.keys = list(dict.fromkeys([*((block, 0) for block in range(len(self.blocks))), *self.term_keys]))

        varying = [
            *formulation.program.slopes,
            *formulation.fluxes.slopes,
            *(each.order for each in self.time_operators),
        ]
        self.autonomous = not any(
            each.has_terms or clock.name in each.names or each.names - set(problem.names) for each in varying
        )
        """Whether the Jacobian in space is the same at all times."""
        self.first_edges = layout.edges
        """Those that the formulas called for, which every later mesh keeps."""
        remembers = problem.analysis.has_memory(problem.time) or problem.analysis.has_delays
        self.forgets = formulation.roles is not None and not remembers
        """Whether only the present must be resolved, so that the mesh can be coarsened behind a front."""
        self.pencil: Pencil | ReducedPencil | UpdatedPencil | None = None
        self.factors: dict[Any, Solve | None] = {}
        self.last_growth: tuple[object, Growth] = None, Growth(0.0, 0.0)
        """If it is autonomous, that holds while the orders do, and the time that is left has not halved."""
        self._transfers: dict[tuple[int, LinesSystem], Any] = {}

    def on_mesh(self, layout: Layout | None) -> LinesSystem | None:
        """The same problem on a finer mesh, if there is one."""
        if layout is None or not self.adapt:
            return None
        if self.rows.shape[1] * len(layout) > self.most_states * len(self.layout):
            raise TooFine
        other = LinesSystem(self.formulation, self.clock, layout, self.most_states)
        other.first_edges = self.first_edges
        # The past keeps every mesh that it was found on, and these would make up nearly all of its memory.
        self.pencil, self.factors = None, {}
        self.discretisation.forget_matrices()
        return other

    def starts(self, block: int) -> Array:
        """The states of an unknown's initial values."""
        problem, name = self.problem, self.problem.unknowns[block]
        assert problem.time is not None
        values = [problem.initial[name, level] for level in range(problem.analysis.order(name, problem.time))]
        return np.array([self._state_of(name, value) for value in values]).reshape(-1, self.blocks[block].width)

    def _state_of(self, unknown: str, formula: Expr) -> Array:
        def project(profile: Expr) -> Array:
            where = self.layout.axis.name
            return self.discretisation.project(unknown, lambda x: np.nan_to_num(evaluate(profile, {where: x})))

        state = project(formula)
        if self.formulation.roles and (capacity := capacity_of(self.problem, unknown)):
            # Where both jump at one node, its value must hold the same amount as the two sides did.
            weighted = project(capacity * formula) / project(capacity)
            state = np.where(np.isfinite(weighted) & (self.discretisation.influence(unknown) > 0), weighted, state)
        for (name, wall), side in walls_with_own_start(self.problem).items():
            if name == unknown:
                nodes = np.flatnonzero(self.discretisation.influence(unknown))
                state[nodes[0 if side > 0 else -1]] = evaluate(formula, {self.layout.axis.name: wall})
        return state

    def on(self, element: Element) -> LinesEquations:
        """The equations on an element."""
        return LinesEquations(self, element)

    def require_positive(self, values: Array, times: Array, tolerance: float) -> None:
        """The bases of roots come first, and then the diffusivities."""
        require_signs(self.problem, self.clock.name, values, times, tolerance)

    def positions(self, block: int) -> Mapping[str, Array]:
        """For an order that varies in space."""
        return self._positions[block]

    @cached_property
    def _positions(self) -> list[dict[str, Array]]:
        name = self.layout.axis.name
        return [
            {name: self.discretisation.positions(block.unknowns[0])}
            if any(name in each.order.names for each in block.operators)
            else {}
            for block in self.blocks
        ]

    @cached_property
    def elements(self) -> list[Array]:
        """For each block, the element of each column."""
        return [self.discretisation.elements(name) for name in self.problem.unknowns]

    @cached_property
    def _influences(self) -> list[Array]:
        return [self.discretisation.influence(name) for name in self.problem.unknowns]

    def local_sizes(self, block: int, magnitudes: Array) -> Array:
        """That on each column's element."""
        return np.asarray(self.discretisation.sizes(self.problem.unknowns[block], magnitudes)[self.elements[block]])

    def overall_size(self, block: int, sizes: Array) -> Array:
        """The largest anywhere."""
        return np.asarray(sizes.max(keepdims=True))

    def mean_magnitudes(self, block: int, values: Array) -> Array:
        """From the root of the mean square on each element."""
        series = self.discretisation.series(self.problem.unknowns[block], values)
        squares = series**2 @ (1 / (2 * np.arange(series.shape[-1]) + 1))
        return np.asarray(np.sqrt(squares) @ self.layout.lengths / self.layout.width)

    def influence(self, block: int) -> Array:
        """By the discretisation."""
        return self._influences[block]

    def adopt(self, block: int, values: Array, source: System) -> Array:
        """By interpolation, which is exact on a finer mesh."""
        assert isinstance(source, LinesSystem)
        if (block, source) not in self._transfers:
            self._transfers[block, source] = self.discretisation.transfer(
                self.problem.unknowns[block], source.discretisation
            )
        return np.asarray((self._transfers[block, source] @ values.T).T)

    def adopt_past(self, block: int, values: Array, source: System) -> Array:
        """Above order 1, a jump of a given value on a wall leaves only rounding in that node's memory.

        No equation reads it there. But it must not reach the new nodes beside the wall.
        """
        assert isinstance(source, LinesSystem) and self.problem.time is not None
        name, space = self.problem.unknowns[block], self.formulation.space
        rates = [term for term in self.formulation.terms if term.operators[self.problem.time].order.value != 0]
        is_unread = all(term.operators[space].local_order == 0 for term in rates)
        if self.problem.analysis.level(name, self.problem.time) > 1 and is_unread:
            values = source.discretisation.from_inside(name, values)
        return self.adopt(block, values, source)


class LinesEquations(Equations):
    """Free values, and residuals, have a row for each node in time."""

    def __init__(self, system: LinesSystem, element: Element) -> None:
        self.system, self.rows, self.element = system, system.rows, element
        times = {name: values[:, None] for name, values in system.clock.coordinates(element).items()}
        self.bound = self.rows.bind(times, system.clock.anchors(element, (-1, 1)))

    def residual(self, point: Array) -> Array:
        """At some free values."""
        system, element, states = self.system, self.element, {}
        for block, operator in system.keys:
            matrix, own = element.matrices[block][operator], point[:, system.columns[block]]
            moved = matrix @ own if matrix.ndim == 2 else np.einsum("wij,jw->iw", matrix, own)
            states[block, operator] = moved + element.known[block][operator]
        whole = (
            states[0, 0]
            if len(system.blocks) == 1
            else np.hstack([states[block, 0] for block in range(len(system.blocks))])
        )
        self.evaluation = self.rows.evaluate(self.bound, [states[key] for key in system.term_keys], whole)
        return self.evaluation.residual

    def factorise(self) -> Solve | None:
        """At the last residual's point."""
        system = self.system
        if system.pencil is None or not system.autonomous:
            system.pencil, system.factors = self._pencil(), {}
        key = self.element.key if system.autonomous else None
        if key not in system.factors:
            system.factors = dict(list(system.factors.items())[1 - _KEPT_FACTORS :])
            lead, groups = system.lead(system.keys), [[each] for each in system.keys]
            system.factors[key] = pencil.factorise(self.element, lead, groups, system.pencil, system.columns)
        return system.factors[key]

    def _pencil(self) -> Pencil | ReducedPencil | UpdatedPencil:
        """The Jacobian in space that goes with each operator in time. The constraints go with the identity."""
        system, parts, updates = self.system, [], []
        for index, (block, operator) in enumerate(system.keys):
            chosen = [each == (block, operator) for each in system.term_keys]
            constrained = system.columns[block] if operator == 0 else slice(0)
            parts.append(self.rows.jacobian(self.evaluation, chosen, constrained))
            updates += [(index, *each) for each in self.rows.outer_products(self.evaluation, chosen)]
        found = Pencil(parts, self.rows.order)
        if updates:
            return UpdatedPencil(found, updates)
        # The reduction is accurate relative to the whole state, so all its entries must be values, of like size.
        reducible = len(parts) == 2 and system.autonomous and not system.positions(0) and system.formulation.roles
        return ReducedPencil(found) if reducible and found.form == "dense" and found.size > _LEAST_REDUCED else found

    def solve(self, guess: Sequence[Array], weights: Sequence[Array]) -> Sequence[Array] | None:
        """The free values of each unknown."""
        point, columns = np.hstack(guess), self.system.columns
        residual = self.residual(point)
        if (solve := self.factorise()) is None:
            return None
        point = point - solve(residual)
        scales, tolerance = np.empty(point.shape[1]), self.system.formulation.tolerance
        for own, weight in zip(columns, weights, strict=True):
            scales[own] = pencil.attainable(weight, point[:, own], tolerance) if self.element.opens else weight
        newton = Newton(_ITERATIONS, acceleration=_ACCELERATION, renewals=0 if self.system.autonomous else _RENEWALS)
        root = newton(self, point, scales, solve)
        return root and [root.point[:, own] for own in columns]

    def positives(self) -> Array:
        """The least of each over space, and then the largest."""
        if not self.evaluation.positives:
            return NOTHING
        shape = len(self.element.times), len(self.system.discretisation.points)
        values = np.array([np.broadcast_to(each, shape) for each in self.evaluation.positives])
        return np.concatenate([values.min(axis=2), values.max(axis=2)])

    def values_of(self, formula: Expr, between: Between | None = None) -> Array:
        """A column for each point in space."""
        times, terms = self.element.times, self.evaluation.terms
        if between:
            times, terms = between.times, [between.weights @ each for each in terms]
        return self.rows.values_of(formula, terms, {self.system.clock.name: times[:, None]})

    def assume(self, guess: Sequence[Array]) -> Sequence[Array]:
        """The terms and the switches are those of the guess."""
        self.residual(np.hstack(guess))
        return guess

    def switches(self) -> Array:
        """Those that flip everywhere at once."""
        return np.array([self.values_of(each)[:, 0] for each in self.system.formulation.sensors])

    def hidden_feature(self, in_strip: bool) -> float | System | None:
        """Each element in space makes a cell with this one in time. The coarser way to the feature is refined."""
        system, element, formulation = self.system, self.element, self.system.formulation
        moments = {system.clock.name: element.times}
        finer = hidden.following_phases(self.rows, self.evaluation.terms, moments)
        if finer := finer or hidden.at_surprises(self.rows, self.evaluation.terms, moments, formulation.tolerance):
            return system.on_mesh(finer)
        if not formulation.audit:
            return None
        layout, times, references = system.layout, legendre.radau(len(element.times)), system.discretisation.references
        start = np.full(len(layout), element.start)
        sides = [
            Side(system.clock.name, start, start + element.offsets[-1], times, element.stretch),
            layout.side(references),
        ]
        # In a strip the unknowns have fronts of their own, on every scale.
        terms = hidden.for_audit(self.rows, self.evaluation.terms)
        if not (finds := formulation.audit.hidden(sides, terms, with_fronts=not (in_strip and terms))):
            return None
        in_time = [find for find in finds if find.side == 0]
        if in_time:
            return float(min((1 + find.places[0]) / 2 for find in in_time) ** (1 / element.stretch))
        return system.on_mesh(layout.split_at(finds))

    def growth(self, orders: Mapping[Operator, float], horizon: float) -> Growth:
        """With the coefficients frozen at the element's end, at each point in space and for each wavenumber."""
        system, key = self.system, (*orders.values(), math.frexp(horizon)[1])
        if not system.autonomous or system.last_growth[0] != key:
            system.last_growth = key, frozen_growth(system, self.evaluation, orders, horizon)
        return system.last_growth[1]

    def modes(self, orders: Mapping[Operator, float]) -> Array:
        """Those of the longest wave, if inertia or a second unknown lets it ring."""
        may_ring = max(orders.values()) > 1 or len(self.system.blocks) > 1
        return longest_modes(self.system, self.evaluation, orders) if may_ring else np.zeros(1)

    def _roughness(self, values: Sequence[Array], allowed: Sequence[Array]) -> Roughness:
        system = self.system
        series = [
            system.discretisation.series(name, each) for name, each in zip(system.problem.unknowns, values, strict=True)
        ]
        limits = []
        for own, elements in zip(allowed, system.elements, strict=True):
            limits.append(np.full(len(system.layout), np.inf))
            np.minimum.at(limits[-1], elements, _SPACE_SHARE * own)
        outputs = len(system.problem.outputs)
        roughness = Roughness.of(system.layout, series[:outputs], limits[:outputs], system.discretisation.exempt)
        for name, own, limit in zip(system.problem.outputs, values, limits, strict=False):
            roughness = roughness.with_layers(system.discretisation.hidden_at_ends(name, own) / limit[[0, -1]])
        return roughness

    def finer_system(self, values: Sequence[Array], allowed: Sequence[Array], may_coarsen: bool) -> System | None:
        """With the rough elements divided."""
        roughness = self._roughness(values, allowed)
        if not roughness:
            return None
        layout = self.system.layout
        finer = roughness.finer(layout)
        if finer is not None and self.system.forgets and may_coarsen:
            dropped = np.setdiff1d(layout.edges, layout.merged(roughness.excess, self.system.first_edges))
            finer = replace(finer, edges=np.setdiff1d(finer.edges, dropped))
        return self.system.on_mesh(finer)

    def is_rough(self, values: Sequence[Array], allowed: Sequence[Array]) -> bool:
        """By the last coefficients."""
        return bool(self._roughness(values, allowed))
