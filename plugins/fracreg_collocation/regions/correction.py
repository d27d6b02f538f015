"""Solves Newton's linear systems on a grid.

Method: GMRES, preconditioned by the grid's inverse for averaged coefficients. That is exact for constant coefficients
on a box with local operators, and for radial ones on a ball. The conditions are met first, and by every later iterate.
Cost: an iteration is one product and one inverse. Their number grows as the root of the coefficients' contrast.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from fracreg.api import Array, Term
from fracreg.components.contracts import pulse
from fracreg.language.survey import highest_value
from fracreg.numerics.gmres import Approximation, gmres
from fracreg.numerics.grids.layered import LayeredBox
from fracreg_collocation.regions.coatings import layers_of, least_gain
from fracreg_collocation.regions.rows import Linearisation, Part, Rows, States

_LEAST_SCALE = 1e-6
"""Of its largest value, to which an equation's leading coefficient is raised before the equation is divided by it."""
_ROUNDING = 1e-14
_GHOST_SCALE = 1e-6
"""A ghost is a slope, and follows from the values. It counts by so little, times the size of its unknown."""


class Averages:
    """The Jacobian with averaged coefficients, in a part for each of some keys that the terms are sorted by."""

    def __init__(
        self, rows: Rows, parts: Sequence[Part], key_of: Callable[[Term], Hashable], keys: Sequence[Hashable]
    ) -> None:
        self.rows, self.keys = rows, keys
        grid, names = rows.grid, list(rows.walls)
        scales = [
            self._scale([each for each in parts if each.row == row]) if grid.is_nodal else None
            for row in range(len(names))
        ]
        self.divisors = {row: grid.gather(each).clip(each.min()) for row, each in enumerate(scales) if each is not None}
        layers = layers_of(rows, parts, scales[0])
        self.grid = grid = LayeredBox(grid.lines, layers) if layers else grid
        self.gain = least_gain(rows, parts, layers)
        self.sums: dict[Hashable, dict[tuple[int, int], Any]] = {key: {} for key in keys}
        for row, term, factor, axis in parts:
            arguments = (
                rows.formulation.actions[term],
                factor if scales[row] is None else factor / scales[row],
                rows.walls[term.unknown],
            )
            averaged = grid.averaged(*arguments) if axis is None else grid.averaged_divergence(axis, *arguments)
            own, place = self.sums[key_of(term)], (row, names.index(term.unknown))
            own[place] = own.get(place, 0) + averaged

    def _scale(self, parts: Sequence[Part]) -> Array | None:
        """The size of an equation's leading coefficient at each point, unless that is the same at all."""
        actions, problem, grid = self.rows.formulation.actions, self.rows.problem, self.rows.grid

        def rank(part: Part) -> tuple[float, float]:
            in_time = (
                0 if problem.time is None else highest_value(part.term.operators[problem.time].order, problem.axes)
            )
            return in_time, actions[part.term].order + (part.axis is not None)

        leading = [each.factor for each in parts if rank(each) == max(map(rank, parts))]
        if all(np.size(each) == 1 for each in leading):
            return None
        sizes = grid.full(sum(map(np.abs, leading)))
        sizes = sizes.reshape(-1, *sizes.shape[-len(grid.shape) :]).mean(axis=0)
        return np.maximum(sizes, _LEAST_SCALE * sizes.max()) if sizes.any() else None

    def factorise(self, weights: Sequence[Any]) -> Callable[[Array], Array] | None:
        """The inverse of the parts' sum with some weights, on the rows of one time. None if it is singular."""
        entries: dict[tuple[int, int], Any] = {}
        size = self.rows.grid.size
        for key, weight in zip(self.keys, weights, strict=True):
            for (row, column), part in self.sums[key].items():
                own = weight[column * size : (column + 1) * size].mean() if np.ndim(weight) else weight
                entries[row, column] = entries.get((row, column), 0) + own * part
        try:
            inverse = self.grid.inverse(entries, list(self.rows.walls.values()))
        except np.linalg.LinAlgError:
            return None

        def solve(flat: Array) -> Array:
            rows = flat.reshape(self.rows.shape)
            if self.divisors:
                rows = np.array([each / self.divisors.get(row, 1) for row, each in enumerate(rows)])
            return inverse(rows).reshape(flat.shape)

        return solve


class Correction:
    """The inverse of one Jacobian. A point has a row for each time, of all the unknowns' free values.

    `states_of` gives a point's states, and `to_free` for each unknown the matrix from values to free values.
    """

    def __init__(
        self,
        rows: Rows,
        at: Linearisation,
        states_of: Callable[[Array], States],
        inverse: Callable[[Array], Array],
        to_free: Mapping[int, Array],
        gain: float,
    ) -> None:
        self.gain = gain
        """The least singular value that the preconditioned Jacobian is known to have."""
        self.rows, self.at, self.states_of, self.inverse, self.to_free = rows, at, states_of, inverse, to_free
        self.shape = len(at.residual), *rows.shape

    def product(self, point: Array) -> Array:
        """The Jacobian times a point."""
        return self.rows.product(self.at, self.states_of(point)).reshape(point.shape)

    def _meeting_conditions(self, point: Array, residual: Array) -> Array:
        """A point with the entries on the walls changed, so that the Jacobian gives the residual there."""
        rows, grid, by_unknown = self.rows, self.rows.grid, point.reshape(self.shape)
        for index, on_wall in sorted(enumerate(rows.on_walls), key=lambda pair: pair[1].condition.natural):
            entries, wall, lead = rows.entries_of(on_wall), on_wall.condition.wall, self.at.leads[index]
            lacking = residual.reshape(self.shape)[:, on_wall.row][entries]
            lacking = lacking - grid.gather(rows.wall_product(self.at, index, self.states_of(point)), wall)
            if np.size(lead) > 1:
                lead = grid.gather(lead, wall) if grid.is_nodal else np.mean(lead)
            change = np.where(lead == 0, 0, lacking / lead)
            by_unknown[:, on_wall.row][entries] += np.tensordot(self.to_free[on_wall.row], change, 1)
        return point

    def precondition(self, residual: Array) -> Array:
        """About the correction for a residual."""
        return self._meeting_conditions(np.ascontiguousarray(self.inverse(residual)), residual)

    def _lifted(self, residual: Array) -> tuple[Any, Array]:
        """A correction that lies only on the walls and meets the conditions, and the residual that it leaves."""
        if self.rows.on_walls and (lift := self._meeting_conditions(np.zeros_like(residual), residual)).any():
            return lift, residual - self.product(lift)
        return 0.0, residual

    def directly(self, residual: Array) -> Array:
        """The correction, if the preconditioner is exact."""
        lift, residual = self._lifted(residual)
        return np.asarray(lift + self.precondition(residual))

    def sizes(self, point: Array) -> Array:
        """The largest magnitude of each unknown, apart from its ghosts."""
        magnitudes = np.abs(point).reshape(self.shape).max(axis=0)
        for entries in self.rows.ghosts:
            magnitudes[entries] = 0
        return np.asarray(magnitudes.reshape(len(magnitudes), -1).max(axis=1))

    def solve(
        self, residual: Array, allowed: Array, share: float, limits: tuple[int, int], importance: Any = 1.0
    ) -> Approximation:
        """To within the `allowed` error of each unknown, or a `share` of the correction if that is more.

        `limits` are the iterations before a restart, and in all. The error that it gives is over that goal.
        """
        lift, residual = self._lifted(residual)
        first = self.precondition(residual)
        sizes = self.sizes(first + lift)
        if not sizes.any():
            return Approximation(first + lift, 0.0, 0, 1.0)
        goals = np.maximum(allowed, max(share, _ROUNDING) * np.where(sizes > 0, sizes, sizes.max()))
        scales = np.ones(self.rows.shape) * importance / goals.reshape(-1, *[1] * len(self.rows.grid.shape))
        for entries in self.rows.ghosts:
            scales[entries] *= _GHOST_SCALE
        scales = scales.ravel()

        def apply(vector: Array) -> Array:
            pulse()
            return np.ravel(self.precondition(self.product(vector.reshape(first.shape) / scales)) * scales)

        found = gmres(apply, (first * scales).ravel(), 1.0, *limits, self.gain)
        if found.error > 1 and found.gain:  # An iteration that starts from this result would hardly see it.
            self.gain = found.gain
        return found._replace(solution=lift + found.solution.reshape(first.shape) / scales)
