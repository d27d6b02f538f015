"""A problem's residual on one grid, and its Jacobian as a product.

Arrays of states, and of rows, have an axis for the times, one for the unknowns, and then the grid's.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from fracreg.api import Array, Term, evaluate
from fracreg.language.program import Anchors
from fracreg.model.on_grids import walls_for
from fracreg.model.residuals import Residuals
from fracreg.numerics.grids.elements import Elements
from fracreg.numerics.grids.grid import Face, Grid
from fracreg.numerics.grids.line import along
from fracreg.numerics.newton import finite
from fracreg_collocation.regions.formulation import Formulation, OnWall

States = Callable[[Term], Array]
"""Gives the state of a term's unknown under the term's operator in time, with a row for each time."""
_ROUNDING = 1e-12
"""The parts of a rotation cancel across a cut, but for this share."""
_SWEPT_OUT = 100.0
"""Times the reach that holds the mass of jumps alone, up to which tails follow a drift that carries it further."""
_WELL_OUTSIDE = 10.0
"""Widths. Mass that comes no nearer than this is not felt in the middle."""


class Bound(NamedTuple):
    """What each program needs of the coordinates."""

    times: Mapping[str, Array]
    rests: list[Any]
    fluxes: list[Any]
    walls: list[list[Any]]


class Linearisation(NamedTuple):
    """The residual at some states, and the slopes of each program there."""

    residual: Array
    bound: Bound
    values: Callable[[Term], Array]
    """Any term at the points."""
    rests: Sequence[Any]
    fluxes: Sequence[Any]
    walls: Sequence[Sequence[Any]]
    leads: Sequence[Any]
    """Each condition's slope by the entry that it sets."""
    radicands: Sequence[Any]


class Part(NamedTuple):
    """A term of the Jacobian."""

    row: int
    term: Term
    factor: Any
    axis: int | None
    """Along which the product is differentiated, if it is part of a flux."""


def _remembering(function: Callable[[Term], Array]) -> Callable[[Term], Array]:
    known: dict[Term, Array] = {}
    return lambda term: known[term] if term in known else known.setdefault(term, function(term))


def _sums(program: Residuals, slopes: Sequence[Any], values: Callable[[Term], Array]) -> list[Any]:
    """Each of a program's residuals, linearised."""
    sums: list[Any] = [None] * program.count
    for (row, column), slope in zip(program.entries, slopes, strict=True):
        part = slope * values(program.terms[column])
        sums[row] = part if sums[row] is None else sums[row] + part
    return sums


class Rows:
    """A given value takes the row of its node, and a given slope that of its ghost. Unused entries stay 0."""

    def __init__(self, formulation: Formulation, grid: Grid) -> None:
        self.formulation, self.grid, self.problem = formulation, grid, formulation.problem
        self.names = [axis.name for axis in formulation.region.axes]
        self.walls = {name: walls_for(self.problem, name, len(grid.lines)) for name in self.problem.unknowns}
        self.shape = len(self.walls), *grid.shape
        faces = [
            (index, end) for index, line in enumerate(grid.lines) if isinstance(line, Elements) for end in line.walls
        ]
        self._faces = faces
        self.on_walls = [each for each in formulation.walls if each.condition.wall in faces]
        self.held = [
            (row, grid.entries(face, 1))
            for row, walls in enumerate(self.walls.values())
            for face in faces
            if walls[face[0]][face[1]] == math.inf
        ]
        """The entries whose values are given, each with its unknown."""
        self.ghosts = [grid.entries(face, 0) for face in faces]
        ends = [axis[1:] for axis in formulation.region.axes]
        self._cuts = [face for face in faces if self.problem.density and math.isinf(ends[face[0]][face[1]])]
        self.source: Array | None = None
        """The state through which a condition on an integral enters the first equation."""

    @cached_property
    def coordinates(self) -> dict[str, Array]:
        """Of the points."""
        return dict(zip(self.names, self.grid.coordinates, strict=True))

    @cached_property
    def _known(self) -> dict[str, Array]:
        stills = self.formulation.stills
        own = [{name: each for name, each in self.coordinates.items() if name in formula.names} for formula in stills]
        return self.coordinates | {
            name.content: evaluate(formula, where) for (formula, name), where in zip(stills.items(), own, strict=True)
        }

    def bind(self, times: Mapping[str, Array], anchors: Anchors | None = None) -> Bound:
        """The formulas at some times, which broadcast with the points."""
        formulation, where = self.formulation, {**self._known, **times}
        on_walls = [
            each.program.bind({**dict(zip(self.names, self.grid.on_face(each.condition.wall), strict=True)), **times})
            for each in self.on_walls
        ]
        return Bound(times, formulation.rests.bind(where, anchors=anchors), formulation.fluxes.bind(where), on_walls)

    def _at_points(self, states: States, face: Face | None = None) -> Callable[[Term], Array]:
        actions = self.formulation.actions
        return _remembering(
            lambda term: self.grid.at_points(actions[term], states(term), self.walls[term.unknown], face)
        )

    def _divergences(self, fluxes: Sequence[Any], slopes: Sequence[Any]) -> dict[Term, Array]:
        pairs = zip(self.formulation.divergences.items(), self._without_inflow(fluxes, slopes), strict=True)
        return {term: self.grid.divergence(flux, axis) for (term, axis), flux in pairs}

    def _without_inflow(self, fluxes: Sequence[Any], slopes: Sequence[Any]) -> Sequence[Any]:
        """A density's fluxes, with 0 wherever on a cut its drift does not point outward."""
        if not self._cuts:
            return fluxes
        fluxes = [np.array(self.grid.full(each)) for each in fluxes]
        for face in self._cuts:
            is_outward = self._speeds(slopes, face) > 0
            for flux in fluxes:
                own = flux[self.grid.entries(face, 0)]
                own *= is_outward if is_outward.ndim <= own.ndim else is_outward[-1]
        return fluxes

    def _speeds(self, slopes: Sequence[Any], face: Face) -> Array:
        """Of a density's drift, outward through a face."""
        program, axes, normal = (
            self.formulation.fluxes,
            list(self.formulation.divergences.values()),
            self.grid.normal(face),
        )
        parts = [
            self.grid.full(slope)[self.grid.entries(face, 0)] * normal[axes[row]]
            for (row, column), slope in zip(program.entries, slopes, strict=True)
            if program.terms[column] == self.problem.term(self.problem.density)
        ]
        return np.where(np.abs(sum(parts)) > _ROUNDING * sum(map(np.abs, parts)), sum(parts), 0)

    def fading(self, at: Linearisation, widths: float) -> Literal["values", "mass"]:
        """What must be small at a cut so many widths away: the mass, if that may leave or drift back to the middle."""
        time = self.problem.time
        span = math.inf if time is None else self.problem.axes[time].stop - self.problem.axes[time].start
        needed = self.formulation.tolerance ** (-1 / self.problem.analysis.tail_order())
        for face in self._cuts:
            speeds = self._speeds(at.fluxes, face)
            distance = np.abs(self.grid.lines[face[0]].nodes[-face[1]])
            returns = -speeds.min() / distance > math.log(max(widths / _WELL_OUTSIDE, 1)) / span
            if (speeds.max() > 0 and widths < _SWEPT_OUT * needed) or (returns and widths < needed):
                return "mass"
        return "values"

    def parts(self, at: Linearisation) -> list[Part]:
        """The Jacobian of the equations, term by term."""
        formulation, rests, fluxes = self.formulation, self.formulation.rests, self.formulation.fluxes
        outer = [(row, term, factor) for row, own in enumerate(formulation.constants) for term, factor in own.items()]
        outer += [
            (row, rests.terms[column], slope) for (row, column), slope in zip(rests.entries, at.rests, strict=True)
        ]
        inner, parts = self._without_inflow(at.fluxes, at.fluxes), []
        for row, term, factor in outer:
            if term not in formulation.divergences:
                parts.append(Part(row, term, factor, None))
                continue
            parts += [
                Part(row, fluxes.terms[column], factor * slope, formulation.divergences[term])
                for (flux, column), slope in zip(fluxes.entries, inner, strict=True)
                if flux == list(formulation.divergences).index(term)
            ]
        return parts

    def _assemble(self, states: States, divergences: Mapping[Term, Array], rests: Sequence[Any], count: int) -> Array:
        """The equations' rows, from their parts at the points and their terms with constant factors."""
        formulation, rows = self.formulation, np.zeros((count, *self.shape))
        weak = _remembering(
            lambda term: self.grid.weak(formulation.actions[term], states(term), self.walls[term.unknown])
        )
        for row, (factors, rest) in enumerate(zip(formulation.constants, rests, strict=True)):
            own = rows[:, row]
            if rest is not None:
                own += self.grid.gather(rest)
            for term, factor in factors.items():
                own += factor * (divergences[term] if term in divergences else weak(term))
        return rows

    def _close(self, rows: Array, on_walls: Sequence[Any]) -> Array:
        """With the conditions in their places."""
        for entries in self.ghosts:
            rows[entries] = 0
        for row, entries in self.held:
            rows[:, row][entries] = 0
        for each, values in zip(self.on_walls, on_walls, strict=True):
            rows[:, each.row][self.entries_of(each)] = self.grid.gather(values, each.condition.wall)
        return rows

    def zero_unused(self, row: int, states: Array) -> None:
        """Set those entries of an unknown's states to 0 that no condition sets and no equation reads."""
        used = [self.entries_of(each) for each in self.on_walls if each.row == row]
        for entries in (*self.ghosts, *(entries for own, entries in self.held if own == row)):
            if entries not in used:
                states[entries] = 0

    def state_of(self, values: Array) -> Array:
        """That of a function at the points, with its own slopes in the ghosts."""
        state = np.array(self.grid.gather(values))
        for index, end in self._faces:
            line = self.grid.lines[index]
            assert isinstance(line, Elements)
            state[self.grid.entries((index, end), 0)] = along(line.wall_slope(end), state, self.grid.axis(index))
        return state

    def entries_of(self, on_wall: OnWall) -> Any:
        """Those that a condition sets."""
        return self.grid.entries(on_wall.condition.wall, 0 if on_wall.condition.natural else 1)

    def _with_divergences(
        self, values: Callable[[Term], Array], divergences: Mapping[Term, Array]
    ) -> Callable[[Term], Array]:
        return _remembering(lambda term: self.grid.spread(divergences[term]) if term in divergences else values(term))

    def total(self, states: States, linearised: bool = False) -> float:
        """The residual of the condition on an integral, which is linear."""
        program = self.formulation.total
        assert program is not None
        integrals = [self.grid.integral(states(self.problem.term(term.unknown)))[0] for term in program.terms]
        (residual,), slopes, _ = program.split(program(program.bind({}), integrals))
        return float(np.dot(slopes, integrals) if linearised else residual)

    def evaluate(self, bound: Bound, states: States, count: int) -> Linearisation:
        """At some states, for so many times."""
        formulation, values = self.formulation, self._at_points(states)

        def run(program: Residuals, own: list[Any], terms: Callable[[Term], Array]) -> tuple[Any, list[Any], Any]:
            residuals, slopes, extras = program.split(program(own, [terms(term) for term in program.terms]))
            for index in program.steep:
                slopes[index] = finite(slopes[index])
            return residuals, slopes, extras

        fluxes, flux_slopes, _ = run(formulation.fluxes, bound.fluxes, values)
        divergences = self._divergences(fluxes, flux_slopes)
        rests, slopes, radicands = run(formulation.rests, bound.rests, self._with_divergences(values, divergences))
        rests = [each if is_there else None for each, is_there in zip(rests, formulation.has_rest, strict=True)]
        rows = self._assemble(states, divergences, rests, count)
        if self.source is not None:
            rows[0, 0] += self.total(states) * self.source
        walls = [
            run(each.program, own, self._at_points(states, each.condition.wall))
            for each, own in zip(self.on_walls, bound.walls, strict=True)
        ]
        residuals, wall_slopes, leads = ([each[part] for each in walls] for part in range(3))
        residual = self._close(rows, [each for (each,) in residuals])
        return Linearisation(
            residual, bound, values, slopes, flux_slopes, wall_slopes, [each for (each,) in leads], radicands
        )

    def wall_product(self, at: Linearisation, index: int, states: States) -> Array:
        """One condition's Jacobian times some states, at the points of its wall."""
        on_wall = self.on_walls[index]
        return np.asarray(_sums(on_wall.program, at.walls[index], self._at_points(states, on_wall.condition.wall))[0])

    def product(self, at: Linearisation, states: States) -> Array:
        """The Jacobian times some states."""
        formulation, values = self.formulation, self._at_points(states)
        fluxes = [0.0 if each is None else each for each in _sums(formulation.fluxes, at.fluxes, values)]
        divergences = self._divergences(fluxes, at.fluxes)
        rests = _sums(formulation.rests, at.rests, self._with_divergences(values, divergences))
        rows = self._assemble(states, divergences, rests, len(at.residual))
        if self.source is not None:
            rows[0, 0] += self.total(states, linearised=True) * self.source
        return self._close(rows, [self.wall_product(at, index, states) for index in range(len(self.on_walls))])

    def weighted(self, factors: Sequence[Any], states: States) -> Array:
        """The equations' rows with other factors, at the points, in place of the slopes of `Formulation.entries`."""
        values, rows = self._at_points(states), np.zeros((1, *self.shape))
        for (row, term), factor in zip(self.formulation.entries, factors, strict=True):
            if np.any(factor):
                rows[:, row] += self.grid.gather(factor * values(term))
        return self._close(rows, [0.0] * len(self.on_walls))

    def slopes(self, at: Linearisation) -> list[Any]:
        """Those of `Formulation.entries`, at the points."""
        program, terms = self.formulation.slope_program, self.formulation.slope_terms
        outputs = program(program.bind({**self._known, **at.bound.times}), [at.values(term) for term in terms])
        return [finite(np.asarray(each)) for each in outputs]
