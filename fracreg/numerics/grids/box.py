"""A grid that is the product of a line for each Cartesian axis.

Method: the modes of the lines diagonalise the Laplacian. So any function of it is a matrix product along each axis, a
factor, and the products back. That gives the fractional Laplacians, and the inverse for constant coefficients.
Cost: the number of nodes times that along one line. No matrix of the whole grid is formed.
Source: Lynch, Rice and Thomas, Numer. Math. 6, 1964.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import fft

from fracreg.arrays import Array
from fracreg.numerics.grids.elements import Elements
from fracreg.numerics.grids.grid import Action, Face, Grid, Inverse, Walls
from fracreg.numerics.grids.line import FREE, Ends, Fourier, Line, along, on_axis
from fracreg.numerics.spectral import Modes

_TYPICAL_OF = 2000
"""About so many of a factor's values give its median."""
_BATCH_VALUES = 2_000_000
"""Scattered points are taken in batches whose partial sums hold about so many numbers."""


def _typical(factor: Any) -> float:
    """The median, or if that is 0, the mean. A mean alone would be set by the far points of an infinite axis."""
    values = np.ravel(factor)
    return float(np.median(values[:: values.size // _TYPICAL_OF | 1]) or values.mean())


class _Transform:
    """To the modes of some lines, and back. Fourier lines are transformed together, by the complex FFT."""

    def __init__(self, modes: Mapping[int, Modes | Fourier]) -> None:
        self.matrices = {axis: each for axis, each in modes.items() if isinstance(each, Modes)}
        self.periodic = [axis for axis in modes if axis not in self.matrices]
        self.squares = {axis: on_axis(each.wavenumbers**2, axis) for axis, each in modes.items()}

    def forward(self, state: Array) -> Array:
        for axis, modes in reversed(self.matrices.items()):
            state = along(modes.forward, state, axis)
        return np.asarray(fft.fftn(state, axes=self.periodic)) if self.periodic else state

    def back(self, series: Array, real: bool) -> Array:
        if self.periodic:
            series = fft.ifftn(series, axes=self.periodic, overwrite_x=True)
        series = series.real if real else series
        for axis, modes in self.matrices.items():
            series = along(modes.back, series, axis)
        return series


def _eliminated(entries: dict[tuple[int, int], Any], names: Sequence[int]) -> dict[tuple[int, int], Any]:
    """The LU factors of a small matrix for each mode, with the reciprocals of the pivots on the diagonal."""
    for place, pivot in enumerate(names):
        sizes = np.abs(diagonal := np.asarray(entries.get((pivot, pivot), 1.0)))
        # A constant that the operator annuls is treated as the next mode is.
        entries[pivot, pivot] = 1 / np.where(sizes > 0, diagonal, sizes[sizes > 0].min(initial=math.inf))
        for row in (each for each in names[place + 1 :] if (each, pivot) in entries):
            entries[row, pivot] = entries[row, pivot] * entries[pivot, pivot]
            for column in (each for each in names[place + 1 :] if (pivot, each) in entries):
                entries[row, column] = entries.get((row, column), 0) - entries[row, pivot] * entries[pivot, column]
    return entries


def _substituted(factors: Mapping[tuple[int, int], Any], series: dict[int, Array]) -> dict[int, Array]:
    names = list(series)
    for place, row in enumerate(names):
        for column in (each for each in names[:place] if (row, each) in factors):
            series[row] = series[row] - factors[row, column] * series[column]
    for place, row in reversed(list(enumerate(names))):
        for column in (each for each in names[place + 1 :] if (row, each) in factors):
            series[row] = series[row] - factors[row, column] * series[column]
        series[row] = series[row] * factors[row, row]
    return series


class Box(Grid):
    """A state holds the values at the nodes."""

    is_nodal = True

    def __init__(self, lines: Sequence[Line]) -> None:
        self.lines = tuple(lines)
        self.shape = tuple(len(line.nodes) for line in lines)
        self._axes = [self.axis(index) for index in range(len(lines))]
        self.coordinates = list(np.ix_(*(line.points for line in lines)))
        self._powers: dict[tuple[Action, Walls], tuple[_Transform, Array]] = {}

    @cached_property
    def masses(self) -> Array:  # type: ignore[override]
        """Found only when needed, since a grid may be made just to learn that it is too large."""
        return np.asarray(math.prod(np.ix_(*(line.masses for line in self.lines)), start=np.ones(1)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Box, (self.lines,)

    def with_lines(self, lines: Sequence[Line]) -> "Box":
        """Nothing else defines it."""
        return Box(lines)

    def normal(self, face: Face) -> list[float]:
        """Along its line."""
        return [(2.0 * face[1] - 1) * (index == face[0]) for index in range(len(self.lines))]

    def spread(self, state: Array) -> Array:
        """Shared nodes are copied."""
        for line, axis in zip(self.lines, self._axes, strict=True):
            state = line.at_points(state, axis)
        return state

    def at_points(self, action: Action, state: Array, walls: Walls, face: Face | None = None) -> Array:
        """One line after another, starting with any that shrinks to a face."""
        if action.across:
            return self.spread(self.weak(action, state, walls))
        if face:
            index, end = face
            line = self.lines[index]
            assert isinstance(line, Elements)
            state = along(line.matrix(action.orders[index], walls[index], False)[[-end]], state, self.axis(index))
        for index in sorted(range(len(self.lines)), key=lambda index: -action.orders[index]):
            if not face or index != face[0]:
                state = self.lines[index].at_points(state, self.axis(index), action.orders[index], walls[index])
        return state

    def weak(self, action: Action, state: Array, walls: Walls) -> Array:
        """A Laplacian goes through the modes."""
        if not state.any():  # As the first guess of a linear problem is.
            return np.zeros_like(state)
        if action.alpha:
            transform, factors = self._power(action, walls)
            series = transform.forward(state)
            series *= factors  # In place, since with the padding this is by far the largest array.
            return transform.back(series, real=True)
        for index, (line, axis) in enumerate(zip(self.lines, self._axes, strict=True)):
            if index in action.across:
                state = np.broadcast_to(along(line.masses[None], state, axis), state.shape)
            state = line.weak(state, axis, action.orders[index], walls[index])
        return state

    def line_modes(self, index: int, line: Elements, ends: Ends) -> Modes:
        """Those in which one of its lines is diagonal."""
        return line.modes(ends)

    def _transform(self, indices: Sequence[int], walls: Walls, padded: bool = False) -> _Transform:
        modes: dict[int, Modes | Fourier] = {}
        for index in indices:
            if isinstance(line := self.lines[index], Elements):
                ends = walls[index]
                modes[self.axis(index)] = line.padded_modes(ends=ends) if padded else self.line_modes(index, line, ends)
            elif isinstance(line, Fourier):
                modes[self.axis(index)] = line
        return _Transform(modes)

    def _power(self, action: Action, walls: Walls) -> tuple[_Transform, Array]:
        if (action, walls) not in self._powers:
            transform = self._transform(action.across, walls, padded=not action.spectral)
            self._powers = dict(list(self._powers.items())[-len(self.lines) :])  # A fit asks for ever new orders.
            self._powers[action, walls] = transform, np.asarray(sum(transform.squares.values())) ** (action.alpha / 2)
        return self._powers[action, walls]

    def gather(self, values: Any, face: Face | None = None) -> Array:
        """One line after another."""
        state = self.full(values, face)
        for index, line in enumerate(self.lines):
            state = state if face and index == face[0] else line.gather(state, self.axis(index))
        return state

    def divergence(self, flux: Any, axis: int) -> Array:
        """Along the other lines it is gathered."""
        state = self.full(flux)
        for index, line in enumerate(self.lines):
            state = (line.divergence if index == axis else line.gather)(state, self.axis(index))
        return state

    def averaged(self, action: Action, factor: Any, walls: Walls) -> Any:
        """What it does to each mode, with the factor's median. An odd derivative between walls counts as 0."""
        if action.across and not action.alpha:
            return 0.0
        symbol: Any = _typical(factor)
        if action.alpha:
            return symbol * np.asarray(sum(self._transform(action.across, walls).squares.values())) ** (
                action.alpha / 2
            )
        for index, (line, order) in enumerate(zip(self.lines, action.orders, strict=True)):
            if isinstance(line, Fourier) and order:
                symbol = symbol * on_axis(line.symbol(order), self.axis(index))
            elif order:
                (squares,) = self._transform([index], walls).squares.values()
                symbol = symbol * (0.0 if order % 2 else (-squares) ** (order // 2))
        return symbol

    def averaged_divergence(self, axis: int, action: Action, factor: Any, walls: Walls) -> Any:
        """A constant factor passes through the derivative."""
        return self.averaged(action.then_along(axis), factor, walls)

    def inverse(self, entries: Mapping[tuple[int, int], Any], walls: Sequence[Walls]) -> Inverse:
        """Unknowns with the same modes are solved for together. One with no walls of its own borrows the first's."""
        lent = [next((each[index] for each in walls if each[index] != FREE), FREE) for index in range(len(self.lines))]
        groups: dict[Walls, list[int]] = {}
        for name, own in enumerate(walls):
            borrowed = tuple(other if ends == FREE else ends for ends, other in zip(own, lent, strict=True))
            groups.setdefault(borrowed, []).append(name)
        systems = [
            (self._transform(range(len(self.lines)), shared), names, _eliminated(dict(entries), names))
            for shared, names in groups.items()
        ]
        # On a wall that it only borrows, an unknown is solved for alone.
        left_out = [
            (name, self.entries((index, end), 1), np.ravel(entries.get((name, name), 1.0))[0] or 1.0)
            for name, own in enumerate(walls)
            for index, ends in enumerate(own)
            for end in (0, 1)
            if ends == FREE and lent[index][end] == math.inf
        ]

        def solve(rows: Array) -> Array:
            states = np.empty_like(rows)
            for transform, names, factors in systems:
                series = _substituted(factors, {name: transform.forward(rows[name]) for name in names})
                for name in names:
                    states[name] = transform.back(series[name], real=np.isrealobj(rows))
            for name, face, diagonal in left_out:
                states[name][face] = rows[name][face] / (diagonal.real if np.isrealobj(rows) else diagonal)
            return states

        return solve

    def sample(self, state: Array, points: Sequence[Array], orders: Sequence[int]) -> Array:
        """By a matrix product along the last line, and sums along the others."""
        values = np.empty((*state.shape[: -len(self.shape)], len(points[0])))
        step = _BATCH_VALUES * self.shape[-1] // state.size + 1
        for first in range(0, len(points[0]), step):
            batch = slice(first, first + step)
            *tables, last = (
                line.table(each[batch], order) for line, each, order in zip(self.lines, points, orders, strict=True)
            )
            partial = along(last, state, -1)
            for table in reversed(tables):
                partial = np.einsum("...ip,pi->...p", partial, table)
            values[..., batch] = partial
        return values

    def on_grid(self, state: Array, points: Sequence[Array], orders: Sequence[int]) -> Array:
        """The lines that shrink most go first."""
        for index in sorted(range(len(self.lines)), key=lambda index: len(points[index]) / self.shape[index]):
            state = along(self.lines[index].table(points[index], orders[index]), state, self.axis(index))
        return state

    def transfer(self, source: "Box") -> Callable[[Array], Array]:
        """Along the lines that differ."""
        pairs = zip(self._axes, self.lines, source.lines, strict=True)
        matrices = {axis: line.transfer(other) for axis, line, other in pairs if line is not other}

        def moved(state: Array) -> Array:
            for axis, matrix in matrices.items():
                state = along(matrix, state, axis)
            return state

        return moved
