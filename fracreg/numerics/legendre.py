"""Legendre polynomials on [-1, 1]: nodes, transforms, and their integrals against singular kernels.

Method: three-term recurrences and small dense matrices, each built once for its size.
Cost: the square of the number of terms for a transform.
Source: Shen, Tang and Wang, Spectral Methods, Springer, 2011, chapter 3.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from fracreg.arrays import Array
from fracreg.numerics.grading import toward


@cache
def gauss(count: int) -> tuple[Array, Array]:
    """Gauss-Legendre nodes and weights."""
    return legendre.leggauss(count)


@cache
def radau(count: int) -> Array:
    """Radau nodes, the last of which is 1."""
    series = np.zeros(count + 1)
    series[-2:] = -1, 1
    roots = np.sort(legendre.legroots(series).real)[:-1]
    return np.append(roots, 1.0)


@cache
def lobatto(count: int) -> tuple[Array, Array]:
    """Lobatto nodes, which include both ends, and their weights."""
    last = np.eye(count)[-1]
    inner = np.sort(legendre.legroots(legendre.legder(last)).real)
    inner -= legendre.legval(inner, legendre.legder(last)) / legendre.legval(inner, legendre.legder(last, 2))
    nodes = np.concatenate([[-1.0], (inner - inner[::-1]) / 2, [1.0]])
    return nodes, 2 / (count * (count - 1) * legendre.legval(nodes, last) ** 2)


def vandermonde(points: Array, count: int) -> Array:
    """The first `count` polynomials at the points, along a new last axis."""
    return legendre.legvander(points, count - 1)


@cache
def analysis(count: int) -> Array:
    """The matrix from values at the Gauss nodes to coefficients."""
    return np.linalg.inv(vandermonde(gauss(count)[0], count))


@cache
def radau_analysis(count: int) -> Array:
    """The matrix from values at the Radau nodes to coefficients."""
    return np.linalg.inv(vandermonde(radau(count), count))


@cache
def lobatto_analysis(count: int) -> Array:
    """The matrix from values at the Lobatto nodes to coefficients."""
    return np.linalg.inv(vandermonde(lobatto(count)[0], count))


def cardinal(points: Array, count: int) -> Array:
    """The matrix from values at the Gauss nodes to values at the points."""
    return np.asarray(vandermonde(points, count) @ analysis(count))


@cache
def integration(count: int) -> Array:
    """The square matrix from coefficients to those of the integral from -1. The last coefficient must be 0."""
    return np.asarray(legendre.legint(np.eye(count), lbnd=-1)[:count])


@cache
def differentiation(count: int, times: int) -> Array:
    """The square matrix from coefficients to those of a derivative."""
    rows = legendre.legder(np.eye(count), times)
    return np.pad(rows, ((0, count - len(rows)), (0, 0)))


def integral_polynomials(points: Any, order: Any, count: int) -> Array:
    """The polynomials Q_n in I^order P_n (x) = (1 + x)^order Q_n(x), the integral being from -1.

    They are Jacobi polynomials, with (n + 1 + order) Q_(n+1) = (2n + 1) x Q_n - (n - order) Q_(n-1).
    The order is at least 0, and broadcasts with the points.
    """
    from scipy.special import rgamma

    table = np.empty((count, *np.broadcast_shapes(np.shape(points), np.shape(order))))
    table[0] = rgamma(order + 1.0)
    for n in range(count - 1):
        below = table[n - 1] if n else -table[0]
        table[n + 1] = ((2 * n + 1) * points * table[n] - (n - order) * below) / (n + 1 + order)
    return np.moveaxis(table, 0, -1)


_PANEL_RATIO = 4
"""Of neighbouring panels in `exterior_moments`. A singularity is then a third of a panel's length away from it."""
_SPARE_NODES = 17
"""Gauss nodes beyond those that the polynomial needs. At that distance they gain a factor 9 each, so reach rounding."""
_MOST_PANELS = 40
"""They reach gaps of 1e-24 of the element, far below what a point's rounding leaves of its distance from an edge."""


@cache
def _graded_rule(depth: int, count: int) -> tuple[Array, Array]:
    """Distances from 1, and the weighted polynomials there, on panels that shrink toward 1."""
    nodes, weights = gauss(count // 2 + _SPARE_NODES)
    edges = np.concatenate([[0.0], toward(0, 2, depth, 1 / _PANEL_RATIO)[::-1], [2.0]])
    half = np.diff(edges)[:, None] / 2
    distances = (edges[:-1, None] + half * (1 + nodes)).ravel()
    return distances, (half * weights).reshape(-1, 1) * vandermonde(1 - distances, count)


def exterior_moments(gaps: Array, kernel: Callable[[Array, Array], Array], count: int) -> Array:
    """The integrals over [-1, 1] of k(1 + gap - s) P_n(s), with a row for each positive gap.

    `kernel(rows, lags)` gives k for some of the gaps, with a row of lags for each.
    """
    first_panels = 2 / ((_PANEL_RATIO - 1) * gaps)
    depths = np.clip(np.ceil(np.log(first_panels) / np.log(_PANEL_RATIO)), 0, _MOST_PANELS).astype(int)
    moments = np.empty((len(gaps), count))
    for depth in np.unique(depths):
        rows = np.flatnonzero(depths == depth)
        distances, weighted = _graded_rule(int(depth), count)
        moments[rows] = kernel(rows, gaps[rows, None] + distances) @ weighted
    return moments
