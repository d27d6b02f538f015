"""The fractional Laplacian in one dimension, of a function that is zero outside the mesh or grid.

(-Δ)^(α/2) u (x) = C p.v. ∫ (u(x) - u(s)) / |x - s|^(1+α) ds,  with  C = Γ(1+α) sin(πα/2) / π.

Method: on a mesh, the element that holds the point is integrated in closed form, and the others by graded Gauss rules.
On an even grid, fractional centred differences, which are of second order.
Cost: dense, so points times coefficients.
Source of the differences: Ortigueira, Int. J. Math. Math. Sci., 2006; Çelik and Duman, J. Comput. Phys. 231, 2012.
"""

import math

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
from fracreg.numerics.mesh import Mesh


def _constant(alpha: float) -> float:
    return math.gamma(1 + alpha) * math.sin(math.pi * alpha / 2) / math.pi


def _own_element(place: Array, alpha: float, count: int) -> Array:
    """The rule on [-1, 1]: a Taylor part in closed form, and a remainder that is a fractional integral of u''."""
    from scipy.special import exprel

    left, right = 1 + place, 1 - place
    spread = np.log(right / left)
    odd = left ** (1 - alpha) * spread * exprel((1 - alpha) * spread)
    values = vandermonde(place, count)
    rows = (left**-alpha + right**-alpha)[:, None] / alpha * values - odd[:, None] * values @ differentiation(count, 1)
    rows *= _constant(alpha)

    # The remainder (u(x + s) - u(x) - s u'(x)) / s² is ∫ (1 - θ) u''(x + θ s) dθ. Both integrals act on polynomials
    # in s / side, where they multiply the monomial of degree k by factors; Gauss nodes carry that out stably.
    nodes, weights = gauss(count)
    unit = (1 + nodes) / 2
    outer = (integral_polynomials(1.0, 2 - alpha, count) @ analysis(count))[::-1]
    inner = np.einsum("i,j,ijn->n", outer, weights / 2 * (1 - unit), vandermonde(2 * np.outer(unit, unit) - 1, count))
    rule = inner @ analysis(count)
    scale = math.gamma(1 + alpha) * math.gamma(3 - alpha) * np.sinc(1 - alpha / 2) / 2
    for side in (-left, right):
        curvature = rule @ vandermonde(place[:, None] + side[:, None] * unit, count) @ differentiation(count, 2)
        rows -= scale * np.abs(side[:, None]) ** (2 - alpha) * curvature
    return np.asarray(rows)


def laplacian_matrix(mesh: Mesh, points: Array, alpha: float) -> Array:
    """The matrix on a mesh's coefficients, for 0 < alpha <= 2 and points that are not edges."""
    element, place = mesh.locate(points)
    matrix = np.zeros((len(points), len(mesh), mesh.count))
    own = _own_element(place, alpha, mesh.count)
    matrix[np.arange(len(points)), element] = mesh.half[element, None] ** -alpha * own

    row, other = np.nonzero(element[:, None] != np.arange(len(mesh)))
    gap = np.maximum(points[row] - mesh.edges[other + 1], mesh.edges[other] - points[row]) / mesh.half[other]
    moments = exterior_moments(gap, lambda _, lags: np.exp((-1 - alpha) * np.log(lags)), mesh.count)
    # An element to the right of the point is seen mirrored, which turns the odd polynomials over.
    moments[other > element[row], 1::2] *= -1
    matrix[row, other] = -_constant(alpha) * mesh.half[other, None] ** -alpha * moments
    return matrix.reshape(len(points), -1)


def centred_difference_weights(alpha: float, count: int, step: float) -> Array:
    """The first column of the symmetric Toeplitz matrix of second-order fractional centred differences."""
    k = np.arange(count - 1)
    ratios = np.append(1.0, (k - alpha / 2) / (k + 1 + alpha / 2))
    return np.asarray(math.gamma(alpha + 1) / math.gamma(alpha / 2 + 1) ** 2 * np.cumprod(ratios) / step**alpha)


def point_sum_matrix(alpha: float, count: int, step: float) -> Array:
    """Minus equation 11 of the FDM-APINN paper, times the step. It does not converge to the fractional Laplacian."""
    from scipy.linalg import toeplitz

    jumps = toeplitz(np.append(0.0, step / (step * np.arange(1, count)) ** (1 + alpha)))
    return np.asarray(np.diag(jumps.sum(axis=1)) - jumps)
