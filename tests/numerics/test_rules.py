import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import toeplitz
from scipy.special import gamma, hyp1f1

from fracreg.numerics.grading import graded
from fracreg.numerics.kernels import PowerLaw
from fracreg.numerics.laplacian import centred_difference_weights, laplacian_matrix, point_sum_matrix
from fracreg.numerics.mesh import Mesh


def gaussian_laplacian(x, alpha):
    """Of exp(-x²), by Fourier transform."""
    return 2**alpha * gamma((1 + alpha) / 2) / math.sqrt(math.pi) * hyp1f1((1 + alpha) / 2, 0.5, -(x**2))


@given(st.floats(0, 3), st.integers(0, 9), st.lists(st.floats(1e-9, 1), min_size=1, max_size=5))
def test_fractional_integrals_of_powers_are_exact(order, power, points):
    mesh, points = Mesh(graded(0, 1, 1e-3), 10), np.array(points)
    exact = gamma(power + 1) / gamma(power + 1 + order) * points ** (power + order)
    np.testing.assert_allclose(
        mesh.on_nodes(mesh.convolution(points, PowerLaw(order))) @ mesh.nodes**power, exact, atol=1e-13
    )


@pytest.mark.parametrize("alpha", [0.1, 0.7, 1, 1 + 1e-9, 1.5, 1.99, 2])
def test_the_laplacian_converges_exponentially(alpha):
    errors = []
    for count in (8, 12, 18):
        mesh = Mesh(np.linspace(-6, 6, 13), count)
        found = mesh.on_nodes(laplacian_matrix(mesh, mesh.nodes, alpha)) @ np.exp(-(mesh.nodes**2))
        errors.append(np.abs(found - gaussian_laplacian(mesh.nodes, alpha)).max())
    assert errors[1] < errors[0] / 300
    assert errors[2] < 3e-9


@pytest.mark.parametrize("alpha", [0.5, 1, 1.75])
def test_centred_differences_are_second_order_and_the_point_sum_does_not_converge(alpha):
    centred, summed = [], []
    for count in (121, 241):
        x, step = np.linspace(-6, 6, count, retstep=True)
        for errors, matrix in (
            (centred, toeplitz(centred_difference_weights(alpha, count, step))),
            (summed, point_sum_matrix(alpha, count, step)),
        ):
            errors.append(np.abs(matrix @ np.exp(-(x**2)) - gaussian_laplacian(x, alpha)).max())
    assert math.log2(centred[0] / centred[1]) == pytest.approx(2, abs=0.02)
    assert centred[1] < 3e-3
    assert min(summed) > 1
