"""Solutions that are a Legendre series on each element, as all the classical solvers give."""

from collections.abc import Callable, Mapping, Sequence
from typing import Self

import numpy as np

from fracreg.arrays import Array
from fracreg.model.problem import Problem
from fracreg.model.solution import Solution
from fracreg.numerics.legendre import analysis, vandermonde
from fracreg.numerics.mesh import Mesh


class PiecewiseSolution(Solution):
    """Coefficients of shape (elements, terms) for each axis in turn. It is zero beyond the edges.

    Each axis has edges, or two rows that add up to them, for elements shorter than the spacing of floats.
    """

    def __init__(self, problem: Problem, edges: Sequence[Array], coefficients: Mapping[str, Array]) -> None:
        super().__init__(problem)
        self._parts = [each if each.ndim == 2 else np.stack([each, np.zeros_like(each)]) for each in edges]
        self.edges = [np.where(low < 0, np.nextafter(high, -np.inf), high) for high, low in self._parts]
        """Rounded down, so that a point finds the element that truly holds it."""
        self.coefficients = dict(coefficients)

    @classmethod
    def sample(cls, problem: Problem, meshes: Sequence[Mesh], function: Callable[[str, list[Array]], Array]) -> Self:
        """Interpolate `function(unknown, points)`, which gives values on the tensor product of the points."""
        coefficients = {}
        for name in problem.outputs:
            values = function(name, [mesh.nodes for mesh in meshes])
            values = values.reshape([size for mesh in meshes for size in (len(mesh), mesh.count)])
            for axis, mesh in enumerate(meshes):
                values = np.moveaxis(np.tensordot(analysis(mesh.count), values, (1, 2 * axis + 1)), 0, 2 * axis + 1)
            coefficients[name] = values
        return cls(problem, [mesh.edges for mesh in meshes], coefficients)

    @classmethod
    def interpolate(cls, problem: Problem, points: Sequence[Array], values: Mapping[str, Array]) -> Self:
        """Join values on a tensor grid by straight lines."""
        coefficients = {}
        for name, array in values.items():
            for axis in range(0, 2 * len(points), 2):
                left, right = np.delete(array, -1, axis), np.delete(array, 0, axis)
                array = np.stack([right + left, right - left], axis + 1) / 2
            coefficients[name] = array
        return cls(problem, points, coefficients)

    @classmethod
    def restore(cls, problem: Problem, state: Mapping[str, Array]) -> Self:
        """The inverse of `state`."""
        edges = [state[f"edges/{name}"] for name in problem.names]
        return cls(problem, edges, {name: state[f"coefficients/{name}"] for name in problem.outputs})

    def state(self) -> dict[str, Array]:
        """The edges and the coefficients."""
        edges = {f"edges/{name}": parts for name, parts in zip(self.problem.names, self._parts, strict=True)}
        return edges | {f"coefficients/{name}": self.coefficients[name] for name in self.problem.outputs}

    def _polynomials(self, unknown: str, axis: int, points: Array) -> tuple[Array, Array]:
        """The element of each point, and its polynomials there."""
        (anchor, offset), edges = self._parts[axis], self.edges[axis]
        element = np.searchsorted(edges[1:-1], points)
        lengths = np.diff(anchor) + np.diff(offset)
        place = 2 * (points - anchor[element] - offset[element]) / lengths[element] - 1
        table = vandermonde(place.clip(-1, 1), self.coefficients[unknown].shape[2 * axis + 1])
        if not self.problem.axes[axis].bounded:
            table[(points < edges[0]) | (points > edges[-1])] = 0
        return element, table

    def values(self, unknown: str, points: Sequence[Array]) -> Array:
        """The series at the points."""
        (element, table), *rest = (self._polynomials(unknown, axis, each) for axis, each in enumerate(points))
        series = self.coefficients[unknown]
        series = np.einsum("pij,pj->pi", series[element, :, rest[0][0]], rest[0][1]) if rest else series[element]
        return np.asarray(np.einsum("pi,pi->p", series, table))

    def on_grid(self, unknown: str, points: Sequence[Array]) -> Array:
        """The series on a tensor grid, one axis at a time."""
        series = self.coefficients[unknown]
        for axis, each in enumerate(points):
            element, table = self._polynomials(unknown, axis, each)
            table[~self._inside(axis, each)] = np.nan
            series = np.einsum("pi...,pi->...p", series[element], table)
        return series

    def quadrature(self, axis: int) -> Mesh:
        """Its own mesh."""
        return Mesh(self.edges[axis], max(series.shape[2 * axis + 1] for series in self.coefficients.values()))
