"""Piecewise Legendre series on a mesh, and the matrices of operators on their coefficients."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fracreg.arrays import Array
from fracreg.numerics.legendre import (
    analysis,
    differentiation,
    exterior_moments,
    gauss,
    integral_polynomials,
    vandermonde,
)


def graded(start: float, stop: float, smallest: float, ratio: float = 0.25) -> Array:
    """Edges that shrink geometrically toward `start`, until an element is at most `smallest` of the whole."""
    levels = max(0, int(np.ceil(np.log(smallest) / np.log(ratio))))
    return np.unique([start, *(start + (stop - start) * ratio ** np.arange(1, levels + 1)), stop])


@dataclass(frozen=True, eq=False)
class Mesh:
    """Elements between increasing edges, each with `count` Legendre coefficients.

    Matrices have a row for each point and a column for each coefficient, element by element.
    """

    edges: Array
    count: int

    @cached_property
    def half(self) -> Array:
        """Half the length of each element."""
        return np.diff(self.edges) / 2

    def __len__(self) -> int:
        return len(self.edges) - 1

    def place(self, reference: Array) -> Array:
        """The images in every element of points in [-1, 1]."""
        return np.asarray(self.edges[:-1, None] + self.half[:, None] * (1 + reference)).ravel()

    @cached_property
    def nodes(self) -> Array:
        """The Gauss nodes of every element."""
        return self.place(gauss(self.count)[0])

    @cached_property
    def weights(self) -> Array:
        """The Gauss weights that go with `nodes`."""
        return np.outer(self.half, gauss(self.count)[1]).ravel()

    def locate(self, points: Array) -> tuple[Array, Array]:
        """The element of each point (the left one at an edge), and the point's place in it."""
        element = np.searchsorted(self.edges[1:-1], points)
        return element, (points - self.edges[element]) / self.half[element] - 1

    def _scatter(self, element: Array, rows: Array) -> Array:
        matrix = np.zeros((len(element), len(self), self.count))
        matrix[np.arange(len(element)), element] = rows
        return matrix.reshape(len(element), len(self) * self.count)

    def local_values(self, element: Array, place: Array, derivative: int = 0) -> Array:
        """A derivative at given places in given elements."""
        rows = vandermonde(place, self.count) @ differentiation(self.count, derivative)
        return self._scatter(element, rows / self.half[element, None] ** derivative)

    def values(self, points: Array, derivative: int = 0) -> Array:
        """A derivative at the points."""
        return self.local_values(*self.locate(points), derivative)

    def integral(self) -> Array:
        """The integral over the mesh, as one row."""
        return np.outer(2 * self.half, np.eye(self.count)[0]).reshape(1, -1)

    def memory(self, points: Array, order: Any) -> Array:
        """The Riemann-Liouville integral from the first edge, of an order at least 0 that may vary by point."""
        from scipy.special import rgamma

        order = np.broadcast_to(order, points.shape)
        element, place = self.locate(points)
        own = ((points - self.edges[element]) ** order)[:, None] * integral_polynomials(place, order, self.count)
        matrix = self._scatter(element, own).reshape(len(points), len(self), self.count)
        row, past = np.nonzero((element[:, None] > np.arange(len(self))) & (order[:, None] > 0))
        half, mu = self.half[past], order[row]
        moments = exterior_moments((points[row] - self.edges[past + 1]) / half, mu - 1, self.count)
        matrix[row, past] = (rgamma(mu) * half**mu)[:, None] * moments
        return matrix.reshape(len(points), -1)

    def on_nodes(self, matrix: Array) -> Array:
        """Turn a matrix that acts on coefficients into one that acts on values at `nodes`."""
        return np.asarray(matrix.reshape(-1, self.count) @ analysis(self.count)).reshape(matrix.shape)
