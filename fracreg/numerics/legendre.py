"""Legendre polynomials on [-1, 1]: nodes, transforms, and their fractional integrals."""

from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from fracreg.arrays import Array


@cache
def gauss(count: int) -> tuple[Array, Array]:
    """Gauss-Legendre nodes and weights."""
    return legendre.leggauss(count)


@cache
def radau(count: int) -> Array:
    """Radau nodes, the last of which is 1."""
    series = np.zeros(count + 1)
    series[-2:] = -1, 1
    return np.append(np.sort(legendre.legroots(series).real)[:-1], 1.0)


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


@cache
def _graded_rule(depth: int, count: int) -> tuple[Array, Array]:
    """Distances from 1, and the weighted polynomials there, on panels that shrink fourfold toward 1."""
    nodes, weights = gauss(count // 2 + 17)
    edges = np.append(0.0, 2.0 * 0.25 ** np.arange(depth, -1, -1))
    half = np.diff(edges)[:, None] / 2
    distances = (edges[:-1, None] + half * (1 + nodes)).ravel()
    return distances, (half * weights).reshape(-1, 1) * vandermonde(1 - distances, count)


def exterior_moments(gap: Array, exponent: Any, count: int) -> Array:
    """The integrals over [-1, 1] of (1 + gap - s)^exponent P_n(s), for each positive gap."""
    depths = np.clip(np.ceil(np.log(2 / 3 / gap) / np.log(4)), 0, 40).astype(int)
    moments = np.empty((len(gap), count))
    for depth in np.unique(depths):
        chosen = depths == depth
        distances, weighted = _graded_rule(int(depth), count)
        power = exponent[chosen, None] if np.ndim(exponent) else exponent
        moments[chosen] = np.exp(power * np.log(gap[chosen, None] + distances)) @ weighted
    return moments
