"""A grid that is a radius times a sphere, for a disk, a ball or the whole space.

Method: a state holds a radial profile for each harmonic. The Laplacian keeps the harmonics apart, and so does any
operator once its coefficients are averaged over the angles. So each degree has one small radial matrix.
Cost: for each degree, the cube of the radial nodes once, and their square for each harmonic in every product.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fracreg.arrays import Array
from fracreg.numerics.grids.elements import Elements
from fracreg.numerics.grids.grid import Action, Face, Grid, Inverse, Walls
from fracreg.numerics.grids.line import Ends, Line, along
from fracreg.numerics.grids.sphere import sphere

_ON_THE_WALL = 4
"""A point within so many floats of the wall is on it. A solution may rise as a root of the distance."""
_NO_SPIN = 1e-6
"""A drift that goes around by less than this share of its size does so only by rounding."""
_BATCH_VALUES = 4_000_000


@dataclass(frozen=True)
class _Radial:
    """An operator that keeps the harmonics apart."""

    matrices: Array
    """One for each degree, or one for all."""
    spin: Any = 0.0
    """On a disk, the factor of the derivative by the angle, at each node."""

    __array_ufunc__ = None  # So that NumPy's numbers leave the product to this class.

    def __add__(self, other: Any) -> "_Radial":
        return _Radial(self.matrices + other.matrices, self.spin + other.spin) if isinstance(other, _Radial) else self

    __radd__ = __add__

    def __rmul__(self, factor: complex) -> "_Radial":
        return _Radial(factor * self.matrices, factor * self.spin)


class Polar(Grid):
    """Arrays end in an axis along the radius, and one of harmonics or of directions."""

    is_nodal = False

    def __init__(self, radius: Elements, degree: int, centre: Sequence[float]) -> None:
        self.radius, self.centre, self.lines = radius, list(centre), (radius,)
        self.sphere = sphere(len(centre), degree)
        self.shape = len(radius.nodes), len(self.sphere.degrees)
        self.coordinates = self.along_rays(self.sphere.directions)
        self.masses = np.outer(self.sphere.area * radius.masses, self.sphere.degrees == 0)
        self._analysis = self.sphere.shares[:, None] * self.sphere.values
        self._powers: dict[tuple[Action, Ends], Array] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Polar, (self.radius, self.sphere.degree, self.centre)

    def along_rays(self, directions: Array) -> list[Array]:
        """Cartesian coordinates, with a row for each point of the radius and a column for each direction."""
        return [middle + np.outer(self.radius.points, own) for middle, own in zip(self.centre, directions, strict=True)]

    def with_lines(self, lines: Sequence[Line]) -> "Polar":
        """With the same angles."""
        (radius,) = lines
        assert isinstance(radius, Elements)
        return Polar(radius, self.sphere.degree, self.centre)

    def with_degree(self, degree: int) -> "Polar":
        """With the same radius."""
        return Polar(self.radius, degree, self.centre)

    def saved(self) -> dict[str, Array]:
        """Also the degree and the centre."""
        return super().saved() | {"sphere": np.array([self.sphere.degree, *self.centre])}

    def normal(self, face: Face) -> list[Array]:
        """The directions."""
        return list(self.sphere.directions)

    def spread(self, state: Array) -> Array:
        """The harmonics are summed."""
        return self.radius.at_points(along(self.sphere.values, state, -1), -2)

    def _slope(self, state: Array, axis: int, ends: Ends, rows: slice = slice(None)) -> Array:
        """Along a Cartesian axis, at some of the radius's points."""
        radial = along(self.radius.matrix(1, ends, False)[rows], state, -2)
        slope = along(self.sphere.directions[axis, :, None] * self.sphere.values, radial, -1)
        if self.sphere.degree:
            turned = self.radius.at_points(state / self.radius.nodes[:, None], -2)[..., rows, :]
            slope += along(self.sphere.gradients[axis], turned, -1)
        return slope

    def at_points(self, action: Action, state: Array, walls: Walls, face: Face | None = None) -> Array:
        """Only a value and a first derivative differ on the two sides of an edge."""
        if sum(action.orders) == 1:
            return self._slope(state, action.orders.index(1), walls[0], slice(-1 if face else None, None))
        if face:
            return along(self.sphere.values, state[self.entries(face, 1)], -1)
        return self.spread(self.weak(action, state, walls))

    def weak(self, action: Action, state: Array, walls: Walls) -> Array:
        """A second derivative is the divergence of a first."""
        if action.alpha:
            return self._by_degree(self._power(action, walls[0]), state)
        if action.across:
            return np.asarray(self.integral(state)[..., None, None] * self.gather(1.0))
        axes = [axis for axis, order in enumerate(action.orders) for _ in range(order)]
        if len(axes) % 2:
            state = self.gather(self._slope(state, axes.pop(), walls[0]))
        while axes:
            state = self.divergence(self._slope(state, axes.pop(), walls[0]), axes.pop())
        return state

    def harmonics(self, values: Array) -> Array:
        """From values in its directions, by the sphere's quadrature."""
        return along(self._analysis.T, values, -1)

    def gather(self, values: Any, face: Face | None = None) -> Array:
        """In the angles, and then along the radius."""
        series = self.harmonics(self.full(values, face))
        return series if face else self.radius.gather(series, -2)

    def divergence(self, flux: Any, axis: int) -> Array:
        """Integrated by parts, along the radius and along the sphere."""
        weighted = self.full(flux) * self.sphere.shares
        outward = along(self.sphere.values.T * self.sphere.directions[axis], weighted, -1)
        state = self.radius.divergence(outward, -2)
        if self.sphere.degree:
            around = self.radius.gather(along(self.sphere.gradients[axis].T, weighted, -1), -2)
            state -= around / self.radius.nodes[:, None]
        return state

    def _by_degree(self, matrices: Array, state: Array) -> Array:
        """A radial matrix for each degree, applied to its harmonics."""
        indices, places = self.sphere.by_degree
        columns = state.reshape(-1, *state.shape[-2:])[:, :, indices].transpose(2, 1, 3, 0)
        product = matrices @ columns.reshape(*columns.shape[:2], -1)
        by_harmonic = product.reshape(columns.shape).transpose(3, 1, 0, 2).reshape(-1, columns.shape[1], indices.size)
        return np.asarray(by_harmonic[:, :, places].reshape(state.shape))

    def _power(self, action: Action, ends: Ends) -> Array:
        if (action, ends) not in self._powers:
            matrices = []
            for turning in self.sphere.turnings.tolist():
                modes = self.radius.modes(ends, turning) if action.spectral else self.radius.padded_modes(turning, ends)
                matrices.append(modes.back * modes.wavenumbers**action.alpha @ modes.forward)
            self._powers = dict(list(self._powers.items())[-len(self.centre) :])  # A fit asks for ever new orders.
            self._powers[action, ends] = np.array(matrices)
        return self._powers[action, ends]

    def _mean(self, factor: Any) -> Array:
        """Over the angles and the times, as a column with a row for each point of the radius."""
        values = self.full(factor)
        return np.asarray(values.reshape(-1, *values.shape[-2:]).mean(axis=0) @ self.sphere.shares)[:, None]

    def _at_nodes(self, factor: Any) -> Array:
        """The same with a row for each node."""
        return self.radius.gather(self._mean(factor), -2)

    def _spin(self, axis: int, factor: Any) -> Any:
        """What a drift along an axis adds to the factor of the derivative by the angle."""
        if len(self.centre) > 2:
            return 0.0
        spin = self._at_nodes(factor * (2 * axis - 1) * self.sphere.directions[1 - axis])[:, 0]
        return spin * (np.abs(spin) > _NO_SPIN * self._at_nodes(np.abs(factor))[:, 0]) / self.radius.nodes

    def _radial(self, order: int, ends: Ends, weak: bool) -> Array:
        """A derivative along the radius, with the ghost put in terms of the value at the wall."""
        matrix = self.radius.matrix(order, ends, weak).copy()
        if self.radius.natural(ends):
            matrix[:, -2] -= (ends[1] or 0) * matrix[:, -1]
        return matrix

    def _turning(self, factor: Any) -> Array:
        return np.asarray(
            self.sphere.turnings[:, None, None] * np.diag(self._at_nodes(factor)[:, 0] / self.radius.nodes**2)
        )

    def averaged(self, action: Action, factor: Any, walls: Walls) -> _Radial:
        """A second derivative counts as its share of the Laplacian, and a mixed one as 0."""
        (ends,), highest = walls, max(action.orders)
        if action.alpha:
            return _Radial(self._at_nodes(factor) * self._power(action, ends))
        if action.across or sum(action.orders) > min(highest, 2):
            return _Radial(np.zeros(1))
        matrix, axis = self._radial(highest, ends, weak=True), action.orders.index(highest)
        if highest == 1:
            return _Radial(self._at_nodes(factor * self.sphere.directions[axis]) * matrix, self._spin(axis, factor))
        if highest == 2:
            return _Radial((self._at_nodes(factor) * matrix - self._turning(factor)) / len(self.centre))
        return _Radial(self._at_nodes(factor) * matrix)

    def averaged_divergence(self, axis: int, action: Action, factor: Any, walls: Walls) -> _Radial:
        """With the factor inside the derivative, so that a radial one is met exactly, even across a jump."""
        weak_form, (ends,) = self.radius.weak_form, walls
        if not action.order:
            outward = self._mean(factor * self.sphere.directions[axis])
            return _Radial(weak_form @ (outward * self._radial(0, ends, weak=False)), self._spin(axis, factor))
        if action.then_along(axis).orders[axis] != 2 or action.order != 1:
            return _Radial(np.zeros(1))
        outward = weak_form @ (self._mean(factor) * self._radial(1, ends, weak=False))
        return _Radial((outward - self._turning(factor)) / len(self.centre))

    def _inverses(self, entries: Mapping[tuple[int, int], _Radial], walls: Sequence[Walls], sense: int) -> Array:
        """For each degree, with all the unknowns in one matrix. A spin acts on exp(i `sense` m θ)."""
        size, count, degrees = self.shape[0], len(walls), np.arange(self.sphere.degree + 1)
        kind = complex if sense else np.result_type(*(each.matrices for each in entries.values()))
        blocks, diagonal = np.zeros((len(degrees), count, size, count, size), kind), np.arange(size)
        for (row, column), entry in entries.items():
            blocks[:, row, :, column] = entry.matrices
            if sense:
                blocks[:, row, diagonal, column, diagonal] += 1j * sense * degrees[:, None] * entry.spin
        free = np.ones((count, size), dtype=bool)
        free[:, -1], free[:, -2] = False, [ends[1] != math.inf for (ends,) in walls]
        matrices = blocks.reshape(-1, count * size, count * size)
        matrices *= np.outer(free, free)
        matrices[:, ~free.ravel(), ~free.ravel()] = 1
        scales = 1 / np.abs(matrices).max(axis=2, keepdims=True)
        return np.asarray(np.linalg.inv(scales * matrices) * (scales.swapaxes(1, 2) * free.ravel()))

    def inverse(self, entries: Mapping[tuple[int, int], Any], walls: Sequence[Walls]) -> Inverse:
        """That of each degree's matrix. A spin mixes each cosine with its sine."""
        if not (self.sphere.degree and any(np.any(each.spin) for each in entries.values())):
            inverses = self._inverses(entries, walls, 0)
            return lambda rows: self._by_degree(inverses, rows.reshape(inverses.shape[1], -1)).reshape(rows.shape)
        forward, backward = (self._inverses(entries, walls, sense) for sense in (1, -1))
        alike, mixing = (forward + backward) / 2, (forward - backward) / 2j

        def solve(rows: Array) -> Array:
            series = rows.reshape(alike.shape[1], -1)
            turned = np.zeros_like(
                series
            )  # The derivative by the angle, over the degree. Each sine precedes its cosine.
            turned[:, 1::2], turned[:, 2::2] = -series[:, 2::2], series[:, 1::2]
            states = (self._by_degree(alike, series) + self._by_degree(mixing, turned)).reshape(rows.shape)
            return states.real if np.isrealobj(rows) else states

        return solve

    def _differentiated(self, series: Array, axis: int) -> tuple["Polar", Array]:
        """A derivative of harmonics at the radius's points, element by element, and the grid that holds it."""
        finer, radius = self.with_degree(self.sphere.degree + 1), self.radius
        series = np.pad(series, [(0, 0)] * (series.ndim - 1) + [(0, finer.shape[1] - self.shape[1])])
        radial = along(radius.table_at_points(radius.points - radius.origin, 1), series, -2)
        slope = along(finer.sphere.directions[axis, :, None] * finer.sphere.values, radial, -1)
        slope += along(finer.sphere.gradients[axis], series / radius.points[:, None], -1)
        return finer, finer.harmonics(slope)

    def sample(self, state: Array, points: Sequence[Array], orders: Sequence[int]) -> Array:
        """It is 0 beyond the radius."""
        grid, radius, series = self, self.radius, self.radius.at_points(state, -2)
        for axis, order in enumerate(orders):
            for _ in range(order):
                grid, series = grid._differentiated(series, axis)
        shifted = np.array(points) - np.array(self.centre)[:, None]
        offsets = np.sqrt((shifted**2).sum(axis=0)) - radius.origin
        if radius.origin:
            offsets[offsets > -_ON_THE_WALL * np.spacing(radius.origin + np.abs(self.centre).max())] = 0

        values, stack = np.empty((*state.shape[:-2], len(offsets))), series.reshape(-1, *series.shape[-2:])
        rising = np.argsort(offsets)  # A batch then lies in few elements.
        for batch in np.array_split(rising, len(rising) * stack[:, 0].size // _BATCH_VALUES + len(radius.lengths)):
            table = radius.table_at_points(offsets[batch])
            used = table.any(axis=0)
            found = np.einsum("sph,ph->sp", table[:, used] @ stack[:, used], grid.sphere.table(shifted[:, batch]))
            values[..., batch] = found.reshape(*values.shape[:-1], len(batch))
        return values

    def on_grid(self, state: Array, points: Sequence[Array], orders: Sequence[int]) -> Array:
        """As scattered points."""
        flat = [each.ravel() for each in np.meshgrid(*points, indexing="ij")]
        return self.sample(state, flat, orders).reshape(*state.shape[:-2], *map(len, points))

    def transfer(self, source: "Polar") -> Callable[[Array], Array]:
        """Harmonics are dropped, or added as 0."""
        matrix, shared = self.radius.transfer(source.radius), min(self.shape[1], source.shape[1])

        def moved(state: Array) -> Array:
            new = np.zeros((*state.shape[:-2], *self.shape))
            new[..., :shared] = along(matrix, state[..., :shared], -2)
            return new

        return moved
