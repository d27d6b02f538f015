"""The solution that collocation returns on a grid."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from fracreg.api import Array, Laplacian, Problem, StudyError, Term, evaluate
from fracreg.model.on_grids import action_of, plain_in_space, walls_for
from fracreg.numerics.grids.grid import Grid
from fracreg.numerics.grids.polar import Polar
from fracreg.numerics.grids.restoring import edges_along_axes, restore_grid
from fracreg.numerics.mesh import Mesh
from fracreg_collocation.regions.spans import BETWEEN_FLOATS
from fracreg_collocation.solution import CollocationSolution
from fracreg_collocation.strips import Zoom

_NODES = 12
"""Of the Gauss rules that integrate it along one axis."""
_BATCH_VALUES = 4_000_000
_FLOATS = 16
_GRID_LIKE = 4
"""Points that make up at least one in so many of the grid that they span are taken on that."""


class FieldSolution(CollocationSolution):
    """Each unknown's coefficients are states of a grid: by element and term in time, if there is time."""

    def __init__(
        self,
        problem: Problem,
        grid: Grid,
        times: Array | None,
        coefficients: Mapping[str, Array],
        forms: Mapping[str, Array],
        zoom: Zoom,
    ) -> None:
        edges = edges_along_axes(grid)
        if problem.time is not None and times is not None:
            edges.insert(problem.time, times)
        super().__init__(problem, edges, coefficients, forms, zoom)
        self.grid = grid

    def state(self) -> dict[str, Array]:
        """Also the grid."""
        return super().state() | {f"grid/{key}": each for key, each in self.grid.saved().items()}

    @classmethod
    def restore_with(cls, problem: Problem, state: Mapping[str, Array], zoom: Zoom) -> Self:
        """The inverse of `state`."""
        plain = CollocationSolution.restore_with(problem, state, zoom)
        grid = restore_grid({key.removeprefix("grid/"): each for key, each in state.items() if key.startswith("grid/")})
        times = None if problem.time is None else plain.edge_parts[problem.time]
        solution = cls(problem, grid, times, plain.coefficients, plain.forms, zoom)
        solution.strips, solution.tolerance = plain.strips, plain.tolerance
        solution.unsure_starts = plain.unsure_starts
        return solution

    def own_grid(self) -> Grid:
        """The one that it was found on."""
        return self.grid

    def terms_in_time(self, unknown: str) -> int:
        """Time comes first among its coefficients."""
        return int(self.coefficients[unknown].shape[1])

    def _in_space(self, entries: Sequence[Any]) -> list[Any]:
        return [entries[axis] for axis in self.problem.domain.space.indices]

    def _along_time(self, unknown: str, series: Array, times: Array, order: int = 0) -> Array:
        """From some series by element and term, with any further axes, to a row for each time."""
        assert self.problem.time is not None
        element, table = self.functions(unknown, self.problem.time, times, order)
        values = np.empty((len(times), *series.shape[2:]))
        for each in np.unique(element).tolist():
            values[element == each] = np.tensordot(table[element == each], series[each], 1)
        return values

    def states_at(self, unknown: str, times: Array, order: int = 0) -> Array:
        """With a row for each time, or one row if there is no time."""
        series = self.coefficients[unknown]
        return series[None] if self.problem.time is None else self._along_time(unknown, series, times, order)

    def series_on_grid(self, unknown: str, orders: Sequence[int], points: Sequence[Array]) -> Array:
        """The states at a few times are found first, and then sampled."""
        time, in_space, across = self.problem.time, self._in_space(points), self._in_space(orders)
        if time is None:
            values = self.grid.on_grid(self.coefficients[unknown], in_space, across)
        else:
            batches = np.array_split(points[time], len(points[time]) * self.grid.size // _BATCH_VALUES + 1)
            parts = [
                self.grid.on_grid(self.states_at(unknown, each, orders[time]), in_space, across)
                for each in batches
                if len(each)
            ]
            values = np.moveaxis(np.concatenate(parts or [np.empty((0, *map(len, in_space)))]), 0, time)
        return np.where(self.holds(np.ix_(*points)), values, np.nan)

    def derivative_on_grid(self, unknown: str, orders: Sequence[int], points: Sequence[Array]) -> Array:
        """Of any order."""
        return self.series_on_grid(unknown, orders, points)

    def series_at(self, unknown: str, points: Sequence[Array], orders: Sequence[int] | None = None) -> Array:
        """A derivative at scattered points. Each element in time is sampled at its own."""
        time, orders = self.problem.time, orders or [0] * len(points)
        distinct = [np.unique(each, return_inverse=True) for each in points]
        if np.prod([len(each) for each, _ in distinct], dtype=float) <= _GRID_LIKE * len(points[0]):
            values = self.series_on_grid(unknown, orders, [each for each, _ in distinct])
            return np.asarray(values[tuple(places for _, places in distinct)])
        series, in_space, across = self.coefficients[unknown], self._in_space(points), self._in_space(orders)
        if time is None:
            return self.grid.sample(series, in_space, across)
        if len(distinct[time][0]) == 1:
            return self.grid.sample(self.states_at(unknown, distinct[time][0], orders[time])[0], in_space, across)
        (element, table), values = self.functions(unknown, time, points[time], orders[time]), np.empty(len(points[0]))
        for each in np.unique(element).tolist():
            own = element == each
            values[own] = (self.grid.sample(series[each], [x[own] for x in in_space], across) * table[own].T).sum(
                axis=0
            )
        return values

    def _under_laplacian(self, term: Term) -> tuple[Self, Term] | None:
        """If a term has a fractional Laplacian: a solution whose unknown is that, and the rest of the term."""
        region = self.problem.domain.space
        if not any(isinstance(each, Laplacian) for each in term.operators):
            return None
        other, walls = copy.copy(self), walls_for(self.problem, term.unknown, len(self.grid.lines))
        other.problem = self.problem.without_initial_values()
        self.require_padding(term)
        other.coefficients = {
            term.unknown: self.grid.weak(action_of(term, region), self.coefficients[term.unknown], walls)
        }
        other.strips = []
        return other, plain_in_space(term, region)

    def term_on_grid(self, term: Term, points: Sequence[Array]) -> Array:
        """A Laplacian is the grid's own."""
        if found := self._under_laplacian(term):
            return found[0].term_on_grid(found[1], points)
        return super().term_on_grid(term, points)

    def term_at(self, term: Term, points: Sequence[Array]) -> Array:
        """An ordinary derivative is sampled directly, unless a point needs another solution."""
        if found := self._under_laplacian(term):
            return found[0].term_at(found[1], points)
        is_local = all(each.local_order is not None and each.at is None for each in term.operators)
        if not is_local:
            return super().term_at(term, points)
        values = self.series_at(term.unknown, points, [each.local_order or 0 for each in term.operators])
        special = np.zeros(len(values), dtype=bool)
        for axis, along in enumerate(points):
            for chosen, _ in self._exceptions(axis, along):
                special |= chosen
        if special.any():
            values[special] = super().term_at(term, [each[special] for each in points])
        return values

    def require_padding(self, term: Term) -> None:
        """The integral Laplacian needs a grid that was made for it."""
        solved = {each for own in self.problem.terms for each in own.operators if isinstance(each, Laplacian)}
        wanted = next(each for each in term.operators if isinstance(each, Laplacian))
        has_walls = any(getattr(line, "walls", ()) for line in self.grid.lines)
        if has_walls and (wanted.across, wanted.spectral) not in {(each.across, each.spectral) for each in solved}:
            raise StudyError(f"a solution on this domain gives {wanted.word} only if its equations hold that too.")

    def integral(self, unknown: str, times: Array | None = None) -> Array:
        """By the grid's masses."""
        totals = self.grid.integral(self.coefficients[unknown])
        if self.problem.time is None or times is None:
            return totals
        values = self._along_time(unknown, totals, times)
        for chosen, source in self._exceptions(self.problem.time, times):
            if source is not None:
                values[chosen] = np.nan if isinstance(source, str) else source.integral(unknown, times[chosen])
        return np.where(self.inside(self.problem.time, times), values, np.nan)

    def quadrature(self, axis: int) -> Mesh:
        """Along space, on the grid's edges."""
        count = self.terms_in_time(self.problem.outputs[0]) if axis == self.problem.time else _NODES
        return Mesh(np.unique(self.edges[axis]), count)

    def smooth_pieces(self, axis: int) -> Mesh | None:
        """Only in time."""
        return super().smooth_pieces(axis) if axis == self.problem.time else None

    def initial_size(self, unknown: str) -> float:
        """At the grid's points."""
        value = self.problem.initial.get((unknown, 0))
        where = dict(zip(self._in_space(self.problem.names), self.grid.coordinates, strict=True))
        return 0.0 if value is None else float(np.nan_to_num(np.abs(evaluate(value, where))).max())

    def counted(self, other: "FieldSolution") -> Array:
        """Which of its grid's points lie in no strip of this solution or of another, nor where two of those meet."""
        if isinstance(self.grid, Polar):
            radius = self.grid.radius
            return np.asarray(np.abs(radius.at_points(radius.offsets, -1)) >= BETWEEN_FLOATS * radius.origin)[:, None]
        crossings = np.zeros(1)
        for axis, along in zip(self.problem.domain.space.indices, self.grid.coordinates, strict=True):
            beside = on = np.zeros(1, dtype=bool)
            for strip in (each for each in (*self.strips, *other.strips) if each.axis == axis):
                distances = np.abs(along - strip.point)
                is_on_it = distances <= _FLOATS * np.spacing(max(abs(strip.point), abs(strip.reach)))
                beside, on = beside | ((distances < abs(strip.reach)) & ~is_on_it), on | is_on_it
            crossings = crossings + on + 2 * beside
        return np.asarray(crossings < 2)

    def compared_with(self, coarse: "FieldSolution", unknown: str, points: Sequence[Array]) -> tuple[Array, Array]:
        """At each time, its largest magnitude and its largest difference from a coarser solution, at its own points."""
        moved, counted, found = self.grid.transfer(coarse.grid), self.counted(coarse), []
        times = np.zeros(1) if self.problem.time is None else points[self.problem.time]
        is_mass = unknown == self.problem.density and not all(axis.bounded for axis in self.problem.axes)
        for batch in np.array_split(times, len(times) * self.grid.size // _BATCH_VALUES + 1):
            own, other = self.states_at(unknown, batch), coarse.states_at(unknown, batch)
            sizes, errors = (
                (np.abs(self.grid.spread(each)) * counted).reshape(len(own), -1).max(axis=1)
                for each in (own, own - moved(other))
            )
            if is_mass:
                masses = self.grid.integral(self.grid.gather(np.abs(self.grid.spread(own))))
                errors = np.maximum(
                    errors,
                    np.abs(self.grid.integral(own) - coarse.grid.integral(other))
                    * sizes
                    / np.where(masses > 0, masses, 1),
                )
            found.append((sizes, errors))
        sizes, errors = (np.concatenate(each) for each in zip(*found, strict=True))
        return sizes[None], errors[None]
