"""Points that a solution leaves as a low power, and layers of low conductance. Truths are closed forms."""

import math

import mpmath
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import brentq
from scipy.special import iv

import fracreg
from drawn_cases import inverse_laplace
from fracreg.numerics.gmres import gmres
from support import custom

LINE, SQUARE = {"x": [0, 1]}, {"x": [0, 1], "y": [0, 1]}
HELD = ["y(0) = 0", "y(1) = 1"]
ACROSS = ["u(0, y) = 0", "u(1, y) = 1", "diff(u, y)(x, 0) = 0", "diff(u, y)(x, 1) = 0"]
TWO_MODES = {"eigenvalues": {"name": "lam", "count": 2}}


def solved(equation, **tables):
    return fracreg.solve({"equation": equation, **tables})


@pytest.mark.parametrize(
    ("equation", "tolerance"),
    [
        (custom(LINE, "diff(abs(x - 0.4)^0.9*y', x) = 0", HELD), 1e-2),
        (custom(LINE, "diff((1 - x)^0.9*y', x) = 0", HELD), 1e-2),
        (custom(LINE, "diff((1 - x)^0.7*(1 + y)*y', x) = 0", HELD), 1e-5),
        (custom(LINE, ["(1 - x)^0.7*y' = q", "q' = 0"], ["y(0) = 300", "y(1) = 301"], ["y", "q"]), 1e-5),
        (custom(LINE, "-diff((1 - x)^0.7*y', x) = lam*y", "boundary(y) = 0", **TWO_MODES), 1e-6),
        (custom(LINE, "-y'' + abs(x - 0.5)^-0.9*y = lam*y", "boundary(y) = 0", **TWO_MODES), 1e-3),
        (custom(LINE, "-y'' = (1 - x)^-0.7", ["y(0) = 0", "y'(1) = 0"]), 1e-5),
        (custom(LINE, "caputo(y, 1.8) = -(1 - x)^-0.5", ["y(0) = 0", "y'(1) = 0"]), 1e-5),
        (custom(SQUARE, "diff(x^0.9*diff(u, x), x) + diff(u, y, 2) = 0", ACROSS, "u"), 1e-2),
    ],
)
def test_what_lies_nearer_than_floats_come_is_reported(equation, tolerance):
    with pytest.raises(fracreg.RunError, match="floats cannot come near enough"):
        solved(equation, tolerance=tolerance)


def test_a_wall_that_holds_the_value_takes_up_a_pole():
    found = solved(custom(LINE, "-y'' = (1 - x)^-0.9", "boundary(y) = 0"))
    assert found["y"](0.5) == pytest.approx((0.5 - 0.5**1.1) / 0.11, rel=1e-8)


@pytest.mark.parametrize(("order", "tolerance"), [(0.3, 1e-3), (0.5, 1e-7)])
def test_the_value_at_a_cusp(order, tolerance):
    ahead = custom(LINE, f"y + fractional_integral_right(y, {order}) = where(x <= 0.5, 1, 0)", [])
    assert solved(ahead, tolerance=tolerance)["y"](0.5) == pytest.approx(1, abs=tolerance)


def test_modes_with_a_neck_at_the_origin():
    found = solved(custom(LINE, "-diff(x^0.7*y', x) = lam*y", "boundary(y) = 0", **TWO_MODES), tolerance=1e-6)
    true = [(0.65 * float(mpmath.besseljzero(3 / 13, mode))) ** 2 for mode in (1, 2)]
    np.testing.assert_allclose(found.eigenvalues, true, rtol=1e-6)


def test_a_potential_with_a_weak_pole():
    """The truth is by shooting in z = |x - 1/2|^0.7, in which the equation has no pole."""

    def at_wall(value):
        def slopes(z, state):
            return np.array([state[1] * z ** (3 / 7), (1 - value * z ** (3 / 7)) * state[0]]) / 0.7

        return solve_ivp(slopes, (0, 0.5**0.7), [1, 0], rtol=1e-10, atol=1e-12).y[0, -1]

    well = custom(
        LINE, "-y'' + abs(x - 0.5)^-0.3*y = lam*y", "boundary(y) = 0", eigenvalues={"name": "lam", "count": 1}
    )
    assert solved(well, tolerance=1e-5).eigenvalues[0] == pytest.approx(brentq(at_wall, 9, 15), rel=1e-5)


@pytest.mark.parametrize(("wall", "sign", "power"), [("u", 1, 0.6), ("diff(u, x)", -1, 0.2)])
def test_subdiffusion_with_a_neck(wall, sign, power):
    def profile(x, s):
        stretch = 1 - power / 2
        return x ** ((1 - power) / 2) * iv(sign * (1 - power) / (2 - power), s**0.35 * x**stretch / stretch)

    text = f"caputo(u, 0.7, t) = diff(x^{power}*diff(u, x), x)"
    rod = custom(LINE | {"t": [0, 1]}, text, ["u(x, 0) = 0", f"{wall}(0, t) = 0", "u(1, t) = 1"], "u")
    found = solved(rod, tolerance=1e-4)
    for x in (1e-8, 0.3):
        true = inverse_laplace(lambda s, x=x: profile(x, s) / profile(1, s) / s, [0.1, 1])
        np.testing.assert_allclose(found["u"](x, [0.1, 1]), true, atol=1e-4)


def test_a_neck_along_a_wall_of_a_box():
    walls = ["u(0, y) = 0", "u(1, y) = sin(pi*y)", "u(x, 0) = 0", "u(x, 1) = 0"]
    found = solved(custom(SQUARE, "diff(x^0.7*diff(u, x), x) + diff(u, y, 2) = 0", walls, "u"), tolerance=5e-4)
    x = np.array([1e-9, 1e-6, 0.01, 0.5, 1])
    true = x**0.15 * iv(3 / 13, math.pi * x**0.65 / 0.65)
    np.testing.assert_allclose(found["u"](x, 0.5), true / true[-1], atol=5e-4)


def test_a_flux_at_a_neck_is_not_taken_for_zero():
    text = "diff(sqrt(x)*y', x) = 0"
    with pytest.raises(fracreg.StudyError, match="a factor is 0 at x = 0"):
        solved(custom(LINE, text, ["(sqrt(x)*y' - y)(0) = 0", "y(1) = 3"]))
    as_advised = custom(LINE, ["sqrt(x)*y' = q", "q' = 0"], ["q(0) = y(0)", "y(1) = 3"], ["y", "q"])
    assert solved(as_advised)["y"](0) == pytest.approx(1, abs=3e-8)
    np.testing.assert_allclose(solved(custom(LINE, text, HELD))["sqrt(x)*y'"]([0, 0.5]), [math.nan, 0.5], rtol=1e-6)


def test_a_factor_of_zero_on_a_finite_slope():
    found = solved(custom(LINE, "y'' = -y", ["(x*y' + y)(0) = 0", "y(1) = sin(1)"]))
    assert found["sqrt(x)*y'"](0) == 0


COATING = {"K": "where(x < 1e-3, 1e-3, 1)"}
CONDUCTION = "diff(K*diff(u, x), x) + diff(K*diff(u, y), y)"


def test_a_coating_in_time():
    walls = [each.replace("y) =", "y, t) =").replace("0) =", "0, t) =").replace("1) =", "1, t) =") for each in ACROSS]
    plate = custom(SQUARE | {"t": [0, 30]}, f"diff(u, t) = {CONDUCTION}", ["u(x, y, 0) = x", *walls], "u")
    found = solved(plate | {"parameters": COATING}, tolerance=1e-3)
    assert found["u"](0.5, 0.5, 30) == pytest.approx(1.499 / 1.999, abs=1e-3)


def test_a_coating_in_a_system():
    equations, walls = [f"{CONDUCTION} = 0", "laplacian(v) = u"], [*ACROSS, "boundary(v) = 0"]
    coated = custom(SQUARE, equations, walls, ["u", "v"], parameters={"K": "where(x < 0.01, 0.01, 1)"})
    assert solved(coated, tolerance=1e-3)["u"](0.5, 0.5) == pytest.approx(1.49 / 1.99, abs=1e-3)


def test_an_iteration_that_stalls_does_not_understate_its_error():
    diagonal = np.geomspace(1e-4, 1, 200)
    found = gmres(lambda vector: diagonal * vector, np.ones(200), 1e-6, 30, 30)
    assert found.error > 0.1 * np.abs(found.solution - 1 / diagonal).max()
