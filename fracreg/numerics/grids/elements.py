"""A direction that is cut into elements, each with a degree of its own.

Method: Galerkin's, with the quadrature of the nodes, so that the mass matrix is diagonal. Those are Lobatto's, or
Radau's next to the centre of a ball. Each end has a further entry in the state, its ghost, which holds the slope there
if a condition sets that. It also has a further point, of no weight, at which the flux through it is evaluated.
Cost: the matrices are dense, since a line has some hundred nodes and BLAS then beats a sparse product.
Source: Karniadakis and Sherwin, Spectral/hp Element Methods for Computational Fluid Dynamics, Oxford, 2005.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from fracreg.arrays import Array
from fracreg.numerics import legendre
from fracreg.numerics.grids.line import FREE, Ends, Line, along
from fracreg.numerics.spectral import Modes, nodal_derivative, singular_modes

_MARGIN = 4
"""Floats by which formulas are read inside an element, so that they are on the right side of a jump at its edges."""
_GRADED = 1e6
"""If the longest element is at most this many times the shortest, the ordinary SVD keeps enough digits."""


class _Reference(NamedTuple):
    """An element on [-1, 1]."""

    nodes: Array
    weights: Array
    analysis: Array
    """From the values to Legendre coefficients."""
    derivative: Array


@cache
def _reference(degree: int, at_centre: bool) -> _Reference:
    nodes = legendre.radau(degree + 1) if at_centre else legendre.lobatto(degree + 1)[0]
    analysis = np.linalg.inv(legendre.vandermonde(nodes, degree + 1))
    return _Reference(nodes, 2 * analysis[0], analysis, nodal_derivative(nodes))


class Padding(NamedTuple):
    """Elements outside a wall, from it outward."""

    lengths: Array
    degrees: Array


NO_PADDING = Padding(np.empty(0), np.empty(0, int))


@dataclass(frozen=True, eq=False)
class Elements(Line):
    """`edges` are measured from `origin`, so that elements next to it can be shorter than the spacing of floats."""

    edges: Array
    degrees: Array
    origin: float = 0.0
    periodic: bool = False
    dimension: int = 0
    """If it is a radius, that of the ball."""
    padding: tuple[Padding, Padding] = (NO_PADDING, NO_PADDING)
    """Beyond each end, for the fractional Laplacian of a function that is 0 there."""

    def __post_init__(self) -> None:
        self.lengths: Array
        self.walls: tuple[int, ...]
        """Its ends, other than a centre."""
        self._owners: Array
        """The entry of the state that each point belongs to."""
        self.offsets: Array
        """Of the nodes, from the origin."""
        self._weights: Array
        self._spans: list[slice]
        """Each element's points."""
        self._kept: dict[Any, Any]
        vars(self).update(self._laid_out(), _kept={})

    def _laid_out(self) -> dict[str, Any]:
        lengths, walls = np.diff(self.edges), () if self.periodic else (1,) if self.dimension else (0, 1)
        before, after = int(0 in walls), int(1 in walls)
        counts, firsts = self.degrees + 1, before + np.cumsum(self.degrees) - self.degrees
        element = np.repeat(np.arange(len(lengths)), counts)
        places = np.concatenate([each.nodes for each in self._references])
        offsets = np.where(
            places < 1, self.edges[element] + lengths[element] * (1 + places) / 2, self.edges[element + 1]
        )
        weights = lengths[element] / 2 * np.concatenate([each.weights for each in self._references])
        weights *= (offsets + self.origin) ** max(self.dimension - 1, 0)
        owners = np.concatenate([first + np.arange(count) for first, count in zip(firsts, counts, strict=True)])
        owners[-1] *= not self.periodic
        edges = self.edges + self.origin
        margins = _MARGIN * np.spacing(np.maximum(np.abs(edges), lengths.min()))
        points = np.minimum(
            np.maximum(offsets + self.origin, (edges + margins)[element]), (edges - margins)[element + 1]
        )

        owners, offsets, points = (np.pad(each, (before, after), "edge") for each in (owners, offsets, points))
        weights, size = np.pad(weights, (before, after)), owners.max() + 1 + after
        nodes = np.empty(size)
        nodes[owners[::-1]] = offsets[::-1]
        nodes[[0, -1][1 - before : 1 + after]] = self.edges[[0, -1][1 - before : 1 + after]]
        stops = (before + np.cumsum(counts)).tolist()
        return {
            "lengths": lengths,
            "walls": walls,
            "nodes": nodes + self.origin,
            "masses": np.bincount(owners, weights, size),
            "points": points,
            "_owners": owners,
            "offsets": nodes,
            "_weights": weights,
            "_spans": [slice(stop - count, stop) for stop, count in zip(stops, counts.tolist(), strict=True)],
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return Elements, (self.edges, self.degrees, self.origin, self.periodic, self.dimension, self.padding)

    @classmethod
    def restore(cls, saved: Mapping[str, Array]) -> "Elements":
        """The inverse of `saved`."""
        origin, periodic, dimension = saved["kind"].tolist()
        before, after = (Padding(saved[key][0], saved[key][1].astype(int)) for key in ("before", "after"))
        return cls(
            saved["edges"], saved["degrees"].astype(int), origin, bool(periodic), int(dimension), (before, after)
        )

    def saved(self) -> dict[str, Array]:
        """Its fields."""
        before, after = (np.array(each, dtype=float) for each in self.padding)
        kind = np.array([self.origin, self.periodic, self.dimension], dtype=float)
        return {
            "edges": self.edges,
            "degrees": self.degrees.astype(float),
            "kind": kind,
            "before": before,
            "after": after,
        }

    @cached_property
    def _references(self) -> list[_Reference]:
        degrees = self.degrees.tolist()
        return [_reference(degree, bool(self.dimension) and not index) for index, degree in enumerate(degrees)]

    def alike(self) -> list[tuple[Array, Array]]:
        """For each kind of element: its nodes in [-1, 1], and for each such element a row of its points."""
        kinds: dict[int, tuple[Array, list[Array]]] = {}
        for each, span in zip(self._references, self._spans, strict=True):
            kinds.setdefault(id(each), (each.nodes, []))[1].append(np.arange(span.start, span.stop))
        return [(nodes, np.array(points)) for nodes, points in kinds.values()]

    @cached_property
    def _values(self) -> Array:
        return np.asarray(np.eye(len(self.nodes))[self._owners])

    @cached_property
    def _inverse_masses(self) -> Array:
        return np.asarray(1 / np.where(self.masses > 0, self.masses, np.inf))

    @cached_property
    def _gathering(self) -> Array:
        return np.asarray(self._inverse_masses[:, None] * self._values.T * self._weights)

    @cached_property
    def _own_slopes(self) -> Array:
        from scipy.linalg import block_diag

        blocks = [each.derivative * (2 / length) for each, length in zip(self._references, self.lengths, strict=True)]
        inner = block_diag(*blocks) @ self._values[self._spans[0].start : self._spans[-1].stop]
        return np.pad(inner, ((int(0 in self.walls), int(1 in self.walls)), (0, 0)), "edge")

    @cached_property
    def weak_form(self) -> Array:
        """The matrix of `divergence`."""
        matrix = -self._own_slopes.T * self._weights
        for end in self.walls:
            area = (self.edges[-end] + self.origin) ** max(self.dimension - 1, 0)
            matrix[self._owners[-end], -end] = area if end else -area
        return np.asarray(self._inverse_masses[:, None] * matrix)

    def natural(self, ends: Ends) -> tuple[int, ...]:
        """The ends whose ghosts are in use."""
        return tuple(end for end in self.walls if ends[end] not in (None, math.inf))

    def matrix(self, order: int, ends: Ends, weak: bool) -> Array:
        """Of a derivative, to the points or, if `weak`, to a state."""
        key = order, self.natural(ends), weak
        if key not in self._kept:
            self._kept[key] = self._find_matrix(order, ends, weak)
        return np.asarray(self._kept[key])

    def _find_matrix(self, order: int, ends: Ends, weak: bool) -> Array:
        if order < 2 and weak:
            return self._gathering @ self.matrix(order, ends, False)
        if order > 2:
            return self.matrix(order - 2, ends, weak) @ self.matrix(2, ends, True)
        if order == 2:
            return self.weak_form @ self.matrix(1, ends, False) if weak else self.matrix(2, ends, True)[self._owners]
        if order == 0:
            return self._values
        slopes = self._own_slopes.copy()
        for end in self.natural(ends):
            slopes[-end] = 0
            slopes[-end, -end] = 1
        return slopes

    def at_points(self, state: Array, axis: int, order: int = 0, ends: Ends = FREE) -> Array:
        """At an end's own point, the slope is the ghost if that is in use."""
        return along(self.matrix(order, ends, False), state, axis) if order else state.take(self._owners, axis)

    def weak(self, state: Array, axis: int, order: int, ends: Ends) -> Array:
        """By its matrix."""
        return along(self.matrix(order, ends, True), state, axis) if order else state

    def gather(self, values: Array, axis: int) -> Array:
        """A shared node takes the weighted mean of its two sides."""
        return along(self._gathering, values, axis)

    def divergence(self, flux: Array, axis: int) -> Array:
        """Integrated by parts."""
        return along(self.weak_form, flux, axis)

    def wall_slope(self, end: int) -> Array:
        """The row from a state to the slope that its values have at an end."""
        return self._own_slopes[[-end]]

    def table_at_points(self, offsets: Array, order: int = 0) -> Array:
        """The matrix from values at the points to a derivative at some offsets from the origin. It is 0 outside."""
        element = np.searchsorted(self.edges[1:-1], offsets)
        places = (2 * (offsets - self.edges[element]) / self.lengths[element] - 1).clip(-1, 1)
        polynomials, table = (
            legendre.vandermonde(places, self.degrees.max() + 1),
            np.zeros((len(offsets), len(self.points))),
        )
        for index in np.unique(element).tolist():
            rows, count = element == index, self.degrees[index] + 1
            series = self._references[index].analysis
            if order:
                series = legendre.differentiation(count, order) @ series * (2 / self.lengths[index]) ** order
            table[rows, self._spans[index]] = polynomials[rows, :count] @ series
        slack = _MARGIN * np.spacing(np.abs(self.edges[[0, -1]]) + abs(self.origin))
        table[(offsets < self.edges[0] - slack[0]) | (offsets > self.edges[-1] + slack[1])] = 0
        return table

    def table(self, coordinates: Array, order: int = 0) -> Array:
        """At an edge, of the element before it."""
        return self.table_at_points(coordinates - self.origin, order) @ self._values

    def transfer(self, source: Line) -> Array:
        """Each ghost keeps its value. Where a tail is extended, its last node keeps its share of the integral."""
        assert isinstance(source, Elements)
        matrix = source.table_at_points(self.offsets + (self.origin - source.origin)) @ source._values
        for end in self.walls:
            matrix[-end] = 0
            matrix[-end, -end] = 1
            if self.edges[-end] != source.edges[-end]:
                last = source._owners[-end]
                new = np.abs(self.offsets - source.edges[-end]).argmin()
                matrix[new] *= source.masses[last] / self.masses[new]
        return matrix

    def at_elements(self, values: Array) -> Array:
        """One value for each element, repeated at its points."""
        return np.pad(np.repeat(values, self.degrees + 1), (int(0 in self.walls), int(1 in self.walls)), "edge")

    def series(self, values: Array, axis: int) -> list[Array]:
        """For each element, Legendre coefficients from values at the points, with a column for all the other axes."""
        columns = np.moveaxis(values, axis, 0).reshape(len(self.points), -1)
        return [each.analysis @ columns[span] for each, span in zip(self._references, self._spans, strict=True)]

    def stiffness(self, ends: Ends, turning: float = 0.0, conductances: Array | float = 1.0) -> tuple[Array, Array]:
        """The entries of a state that are free, and on those a matrix G for which -Δ is GᵀG over the masses.

        On a radius, `turning` is the eigenvalue of the angular part. Any `conductances` are given at the points.
        """
        conductances = np.broadcast_to(conductances, self.points.shape)
        free, rows = self.masses > 0, [np.sqrt(self._weights * conductances)[:, None] * self._own_slopes]
        for end in self.walls:
            if (gain := ends[end]) == math.inf:
                free[self._owners[-end]] = False
            elif gain:
                area = (self.edges[-end] + self.origin) ** max(self.dimension - 1, 0)
                rows.append(math.sqrt(gain * area * conductances[-end]) * self._values[[-end]])
        if turning:
            rows.append(np.diag(np.sqrt(turning * self.masses) / self.nodes))
        return free, np.vstack(rows)[:, free]

    def modes(self, ends: Ends, turning: float = 0.0) -> Modes:
        """Of -Δ. Their matrices are 0 in the entries that are not free."""
        return _modes(_Definition.of(self), ends, turning)

    def weighted_modes(self, ends: Ends, conductances: Array, capacities: Array, turning: float = 0.0) -> Modes:
        """Those of -(conductance u')'/capacity, with both given at the points."""
        free, gradient = self.stiffness(ends, turning, conductances)
        roots = np.sqrt(np.bincount(self._owners, self._weights * capacities, len(free))[free])
        lengths = self.at_elements(self.lengths) * np.sqrt(capacities / conductances)
        wavenumbers, vectors = singular_modes(gradient / roots, graded=lengths.max() > _GRADED * lengths.min())
        if not (
            turning or any(ends[end] for end in self.walls)
        ):  # A constant, whose power must not come from rounding.
            wavenumbers[wavenumbers.argmin()] = 0
        forward, back = np.zeros((len(roots), len(free))), np.zeros((len(free), len(roots)))
        forward[:, free], back[free] = vectors.T * roots, vectors / roots[:, None]
        return Modes(wavenumbers, forward, back)

    def padded_modes(self, turning: float = 0.0, ends: Ends = (math.inf, math.inf)) -> Modes:
        """Those of the line with its padding, for functions that are 0 outside the line itself."""
        (before, first), (after, last) = self.padding
        if not (len(before) or len(after)):
            return self.modes(ends, turning)
        edges = np.concatenate([self.edges[0] - np.cumsum(before)[::-1], self.edges, self.edges[-1] + np.cumsum(after)])
        wide = Elements(edges, np.concatenate([first[::-1], self.degrees, last]), self.origin, False, self.dimension)
        wavenumbers, forward, back = wide.modes((math.inf, math.inf), turning)
        inside = self.masses > 0
        inside[[self._owners[-end] for end in self.walls]] = False
        own = slice(first.sum(), first.sum() + len(inside))
        return Modes(wavenumbers, forward[:, own] * inside, back[own] * inside[:, None])


class _Definition(NamedTuple):
    """All that a line's modes depend on, as a key, so that equal axes and the steps of a fit share them."""

    edges: bytes
    degrees: tuple[int, ...]
    origin: float
    periodic: bool
    dimension: int

    @classmethod
    def of(cls, line: Elements) -> "_Definition":
        origin = line.origin if line.dimension else 0.0
        return cls(line.edges.tobytes(), tuple(line.degrees.tolist()), origin, line.periodic, line.dimension)


@lru_cache(maxsize=64)
def _modes(definition: _Definition, ends: Ends, turning: float) -> Modes:
    edges, degrees, origin, periodic, dimension = definition
    line = Elements(np.frombuffer(edges), np.array(degrees), origin, periodic, dimension)
    ones = np.ones(len(line.points))
    return line.weighted_modes(ends, ones, ones, turning)
