"""What varies around a centre, or has several peaks in the plane. Truths are closed forms or symmetry."""

import math

import numpy as np
import pytest

import fracreg
from support import custom

SQUARE, WHOLE = {"x": [-1, 1], "y": [-1, 1]}, [-math.inf, math.inf]


def solved(equation, **tables):
    return fracreg.solve({"equation": equation, **tables})


def on_ball(text, conditions, domain=SQUARE):
    return custom(domain, text, conditions, "u", shape="ball")


@pytest.mark.parametrize(
    ("integrand", "true"),
    [("diff(u, x)^4", math.pi / 128), ("x^2*y^2*u", math.pi / 384), ("abs(diff(u, x))", 2 / 3), ("u^2", math.pi / 48)],
)
def test_an_integrand_need_not_be_radial_as_the_solution_is(integrand, true):
    torsion = on_ball("-laplacian(u) = 1", "boundary(u) = 0")
    found = solved(torsion, observe={"total": f"integral({integrand})"}, tolerance=1e-5)
    assert found["total"](0, 0) == pytest.approx(true, rel=1e-5)


def test_such_an_integrand_in_three_dimensions():
    torsion = on_ball("-laplacian(u) = 1", "boundary(u) = 0", SQUARE | {"z": [-1, 1]})
    assert solved(torsion)["integral(diff(u, z)^4)"](0, 0, 0) == pytest.approx(4 * math.pi / 35 / 81, rel=1e-8)


def test_a_scattering_function_on_the_plane():
    heat = custom(
        {"x": WHOLE, "y": WHOLE, "t": [0, 1]}, "diff(u, t) = laplacian(u)/10", "u(x, y, 0) = exp(-x^2 - y^2)", "u"
    )
    t = np.linspace(0, 1, 7)
    seen = solved(heat, tolerance=1e-6)["integral(cos(2*x)*u)"](0, 0, t)
    np.testing.assert_allclose(seen, math.pi * np.exp(-1 - 0.4 * t), rtol=1e-5)


@pytest.mark.parametrize(
    ("level", "shape", "tolerance"), [(10, "abs(x)", 1e-3), (300, "sqrt(abs(x))", 1e-3), (300, "max(x, 0)", 1e-4)]
)
def test_a_corner_in_the_value_on_a_circle(level, shape, tolerance):
    found = solved(on_ball("laplacian(u) = 0", f"boundary(u) = {level} + {shape}"), tolerance=tolerance)
    assert found["u"](0, 1) == pytest.approx(level, rel=tolerance)


@pytest.mark.parametrize(("offset", "height", "width"), [(0.21, 0.43, 0.01), (0.19, 0.5, 0.008)])
def test_both_spots_of_one_function(offset, height, width):
    source = f"exp(-((abs(x - 0.5) - {offset})^2 + (y - {height})^2)/{width}^2)"
    plate = custom({"x": [0, 1], "y": [0, 1]}, f"-laplacian(u) = {source}", "boundary(u) = 0", "u")
    left, right = solved(plate, tolerance=1e-3)["u"]([0.5 - offset, 0.5 + offset], height)
    assert left == pytest.approx(right, rel=2e-3)


def test_riemann_and_liouvilles_derivative_on_a_disk():
    """An insulated disk keeps its mass."""
    conditions = ["u(x, y, 0) = (1 - x^2 - y^2)^2", "boundary(normal_derivative(u)) = 0"]
    disk = on_ball("diff(u, t) = riemann_liouville(laplacian(u), 0.4, t)", conditions, SQUARE | {"t": [0, 1]})
    assert solved(disk, tolerance=1e-4)["integral(u)"](0, 0, 1) == pytest.approx(math.pi / 3, rel=1e-4)


def test_a_pole_at_the_centre():
    def with_power(power):
        return on_ball(f"laplacian(u) = {power}^2*(x^2 + y^2)^({power}/2 - 1)", "boundary(u) = 1")

    assert solved(with_power(0.5), tolerance=1e-4)["u"](0, 0) == pytest.approx(0, abs=1e-4)
    with pytest.raises(fracreg.RunError, match="floats cannot come near enough"):
        solved(with_power(0.2), tolerance=1e-3)


def test_a_cusp_in_a_robin_condition_is_not_passed_over():
    """Harmonics up to any degree that fits leave 0.06 at the cusp, where the Fourier series gives 0.039."""
    wall = "boundary(normal_derivative(u) + 1000*u) = 1000*sqrt(abs(y))"
    with pytest.raises(fracreg.RunError, match="inaccurate"):
        solved(on_ball("laplacian(u) = 0", wall), tolerance=1e-2)


def test_a_formula_need_be_real_only_inside_a_ball():
    hertz = on_ball("-laplacian(u) = sqrt(1 - x^2 - y^2)", "boundary(u) = 0")
    assert solved(hertz, tolerance=1e-6)["u"](0, 0) == pytest.approx((4 - 3 * math.log(2)) / 9, rel=1e-6)


def test_a_wall_that_holds_the_value_on_a_part():
    """Motz's problem, whose solution is the imaginary part of the root of x + iy."""

    def with_factor(tiny):
        walls = [f"u({x}, y) = sqrt((sqrt(1 + y^2) - {x})/2)" for x in (-1, 1)] + [
            "u(x, 1) = sqrt((sqrt(x^2 + 1) - x)/2)"
        ]
        mixed = f"((x > 0)*u + ((x <= 0) + {tiny})*normal_derivative(u))(x, 0) = 0"
        return custom({"x": [-1, 1], "y": [0, 1]}, "laplacian(u) = 0", [mixed, *walls], "u")

    with pytest.raises(fracreg.RunError, match="tiny factor"):
        solved(with_factor(0), tolerance=1e-3)
    np.testing.assert_allclose(solved(with_factor(1e-10), tolerance=1e-3)["u"]([-0.25, 0.5], 0), [0.5, 0], atol=1e-3)


def test_a_window_in_the_unknowns_is_not_integrated_to_zero():
    found = solved(custom(SQUARE, "laplacian(u) = 0", "boundary(u) = x", "u"))
    with pytest.raises(fracreg.StudyError, match="jump in the unknowns"):
        found["integral(0.3 < u < 0.32)"](0, 0)
