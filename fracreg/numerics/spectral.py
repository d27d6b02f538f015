"""Continuous polynomials on Lobatto nodes along a line, and the modes of their second derivative.

Method: with Lobatto quadrature the mass matrix M is diagonal, and the stiffness matrix is GᵀG for a banded G.
The SVD of G M^-½ then gives wavenumbers and modes, in which any function of the Laplacian is a factor. On a graded mesh
the wavenumbers span many decades and the small ones matter, so Jacobi's SVD is used, which keeps their digits.
Cost: the cube of the number of nodes, once for a mesh.
Source: Lynch, Rice and Thomas, Numer. Math. 6, 1964; Drmač and Veselić, SIAM J. Matrix Anal. Appl. 29, 2008.
"""

from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from fracreg.arrays import Array
from fracreg.numerics import legendre

_GRADED = 1e4
"""With no element this much shorter than the solution's scale, the ordinary SVD is right to 1e-11, and far quicker."""
_LONG_TAILS = 1e10
"""With elements that differ by more, it loses the least wavenumbers, which a low power makes large enough to matter."""


def nodal_derivative(nodes: Array) -> Array:
    """From values to slopes, at some nodes on [-1, 1]. Each row sums to 0, so that a constant has no slope."""
    table = legendre.vandermonde(nodes, len(nodes))
    matrix = table @ legendre.differentiation(len(nodes), 1) @ np.linalg.inv(table)
    return np.asarray(matrix - np.diag(matrix.sum(axis=1)))


@cache
def _derivative(count: int) -> Array:
    return nodal_derivative(legendre.lobatto(count)[0])


class LobattoLine:
    """Elements of some lengths and one degree. Each has its own nodes, and shares the outer ones."""

    def __init__(self, lengths: Array, degree: int) -> None:
        self.lengths, self.degree = lengths, degree
        self.nodes = (degree * np.arange(len(lengths))[:, None] + np.arange(degree + 1)).ravel()
        """The shared node that each of an element's own is."""
        self.weights = np.outer(lengths / 2, legendre.lobatto(degree + 1)[1]).ravel()
        self.masses = np.bincount(self.nodes, self.weights)
        self.shares = self.weights / self.masses[self.nodes]

    @cached_property
    def derivatives(self) -> Array:
        """For each element, the matrix from its values to its slopes."""
        return np.asarray(_derivative(self.degree + 1) * (2 / self.lengths[:, None, None]))

    def gradient(self) -> Array:
        """G, with a row for each Legendre coefficient of the slope on each element, scaled to its norm."""
        size = self.degree + 1
        norms = np.sqrt(2 / (2 * np.arange(self.degree) + 1))[:, None]
        reference = norms * (legendre.differentiation(size, 1) @ legendre.lobatto_analysis(size))[:-1]
        matrix = np.zeros((len(self.lengths), self.degree, len(self.masses)))
        for element, length in enumerate(self.lengths.tolist()):
            matrix[element, :, element * self.degree : element * self.degree + size] = reference * (2 / length) ** 0.5
        return matrix.reshape(-1, len(self.masses))


class Modes(NamedTuple):
    """-u'' = back @ (wavenumbers² · (forward @ u)), for values at the nodes."""

    wavenumbers: Array
    forward: Array
    back: Array


def _is_graded(lengths: Array, width: float) -> bool:
    """Whether elements of some lengths need Jacobi's SVD, for a solution whose scale is `width`."""
    return bool(lengths.min() <= max(width / _GRADED, lengths.max() / _LONG_TAILS))


def singular_modes(scaled: Array, graded: bool) -> tuple[Array, Array]:
    """The singular values of G M^-½, and its right singular vectors as columns."""
    from scipy.linalg import svd
    from scipy.linalg.lapack import dgejsv

    if not graded:
        _, wavenumbers, transposed = svd(scaled, full_matrices=False, check_finite=False)
        return wavenumbers, transposed.T
    wavenumbers, _, vectors, work, *_ = dgejsv(scaled, joba=2, jobu=3, jobv=0, jobr=0, jobp=0)
    return wavenumbers * work[0] / work[1], vectors


@lru_cache(maxsize=8)
def line_modes(lengths: bytes, degree: int, width: float, level_start: bool) -> Modes:
    """The modes that are 0 at both ends, or else level at the start. `width` is the scale of the solution.

    The lengths come as bytes, so that a fit finds the modes again.
    """
    line, first = LobattoLine(np.frombuffer(lengths), degree), 0 if level_start else 1
    roots = np.sqrt(line.masses)
    wavenumbers, vectors = singular_modes((line.gradient() / roots)[:, first:-1], _is_graded(line.lengths, width))
    vectors = np.pad(vectors, ((first, 1), (0, 0)))
    return Modes(wavenumbers, vectors.T * roots, vectors / roots[:, None])
