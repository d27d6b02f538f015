"""Piecewise Legendre series on a mesh, and the matrices of operators on their coefficients.

Method: a convolution takes the kernel's moments on the element that holds the point, and graded Gauss rules on the
elements before it, so it is exact to rounding for the series.
Cost: dense, so points times coefficients.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fracreg.arrays import Array
from fracreg.numerics.kernels import Kernel
from fracreg.numerics.legendre import analysis, differentiation, exterior_moments, gauss, vandermonde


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

    def convolution(self, points: Array, kernel: Kernel, finer_edges: Array | None = None) -> Array:
        """The convolution with a kernel, from the first edge up to each point. The kernel may need finer edges."""
        if finer_edges is not None and len(finer_edges) > len(self.edges):
            finer = Mesh(finer_edges, self.count)
            owners, restrictions = self.restriction(finer)
            rows = finer.convolution(points, kernel).reshape(len(points), len(finer), self.count)
            firsts = np.searchsorted(owners, np.arange(len(self)))
            return np.add.reduceat(np.einsum("pen,enm->pem", rows, restrictions), firsts, 1).reshape(len(points), -1)
        element, place = self.locate(points)
        own = kernel.moments(place, points - self.edges[element], self.count)
        matrix = self._scatter(element, own).reshape(len(points), len(self), self.count)

        row, past = np.nonzero(element[:, None] > np.arange(len(self)))
        half = self.half[past, None]
        gaps = (points[row] - self.edges[past + 1]) / half[:, 0]

        def weighted(pairs: Array, lags: Array) -> Array:
            return np.asarray(half[pairs] * kernel.select(row[pairs]).values(half[pairs] * lags))

        matrix[row, past] = exterior_moments(gaps, weighted, self.count)
        return matrix.reshape(len(points), -1)

    @property
    def mirrored(self) -> "Mesh":
        """The mesh of the negated coordinate."""
        return Mesh(-self.edges[::-1], self.count)

    def from_mirrored(self, matrix: Array) -> Array:
        """A matrix that acts on the coefficients of the mirrored mesh, as one that acts on this one's."""
        rows = matrix.reshape(len(matrix), len(self), self.count)
        return np.asarray(rows[:, ::-1] * (-1.0) ** np.arange(self.count)).reshape(matrix.shape)

    def restriction(self, finer: "Mesh") -> tuple[Array, Array]:
        """For each element of a finer mesh: the one here that holds it, and the matrix between their coefficients."""
        owners, places = self.locate(finer.nodes)
        values = vandermonde(places, self.count).reshape(len(finer), finer.count, self.count)
        return owners[:: finer.count], analysis(finer.count) @ values

    def on_nodes(self, matrix: Array) -> Array:
        """Turn a matrix that acts on coefficients into one that acts on values at `nodes`."""
        return np.asarray(matrix.reshape(-1, self.count) @ analysis(self.count)).reshape(matrix.shape)
