"""Formulas that an operator reads along one axis, and that are local or have corners along another, or at an end."""

import math

import mpmath
import numpy as np
import pytest
from scipy.optimize import brentq

import fracreg
from support import custom

AT_REST = ["u(x, 0) = 0", "u(0, t) = 0", "u(1, t) = 0"]


def solved(equation, tolerance=1e-6, **tables):
    return fracreg.solve({"equation": equation, "tolerance": tolerance, **tables})


@pytest.mark.parametrize(
    "source",
    ["(0.2 < x < 0.3)*sin(30*t)", "where(0.2 < x < 0.3, sin(30*t), 0)", "exp(-((x - 0.25)/0.002)^2)*sin(30*t)"],
)
def test_a_local_source_under_a_derivative_in_time(source):
    found = solved(custom({"x": [0, 1], "t": [0, 10]}, "diff(u, t) = diff(u, x, 2) + 1", AT_REST, "u"), 1e-3)
    truth = 30 * math.sqrt(10) * mpmath.hyp1f2(1, 0.75, 1.25, -(150**2)) / math.gamma(1.5)
    assert found[f"caputo({source}, 0.5, t)"](0.25, 10) == pytest.approx(float(truth), rel=1e-8)


def test_a_flash_on_a_patch_off_the_diagonal():
    equation = "diff(u, t) = 0.01*laplacian(u) + diff((x < 0.3)*(y > 0.8)*heaviside(t - 1), t)"
    given = ["u(x, y, 0) = 0", "boundary(normal_derivative(u)) = 0"]
    found = solved(custom({"x": [0, 1], "y": [0, 1], "t": [0, 2]}, equation, given, "u"), 1e-2)
    assert found["integral(u)"](0, 0, 2) == pytest.approx(0.06, rel=1e-3)


def test_a_corner_of_a_history_under_a_delayed_derivative_in_space():
    equation = "diff(u, t) = 0.1*diff(u, x, 2) + 0.05*diff(u, x, 2)(x, t - 1)"
    tent = custom(
        {"x": [-1, 1], "t": [0, 1]}, equation, ["u(-1, t) = 0", "u(1, t) = 0"], "u", history={"u": "1 - abs(x)"}
    )
    waves = np.pi * (np.arange(1000) + 0.5)  # Each cosine relaxes toward minus a half of its first height.
    truth = np.sum(3 / waves**2 * np.exp(-0.09 * waves**2)) - 0.5
    assert solved(tent, 1e-5)["u"](0, 0.9) == pytest.approx(truth, abs=1e-5)


@pytest.mark.parametrize("history", ["-abs(t)", "min(t, 0)", "where(t < 0, t, 0)", "record"])
def test_a_history_gives_its_slope_from_before_the_start(history):
    record = {"parameters": {"record": {"points": [-1, 0, 1], "values": [-1, 0, 5]}}} if history == "record" else {}
    found = solved(custom({"t": [0, 1]}, "y'' = y(t - 1)", [], history={"y": history}, **record))
    assert found["y"](1) == pytest.approx(2 / 3, abs=1e-6)


def test_a_right_sided_derivative_takes_its_slope_from_inside():
    found = solved(custom({"x": [0, 1]}, "y'' = 1", ["y(0) = 0", "y(1) = 0"]))
    assert found["riemann_liouville_right(abs(1 - x), 1.5)"](0.75) == pytest.approx(2 / math.sqrt(math.pi), rel=1e-6)


@pytest.mark.parametrize("step", ["(t - 1)/abs(t - 1)", "(t - 1)/sqrt((t - 1)^2)", "-cos(pi*t/2)/abs(cos(pi*t/2))"])
def test_a_jump_with_no_function_that_jumps(step):
    found = solved(custom({"t": [0, 2]}, f"y' + y = diff({step}, t)", "y(0) = 0"))
    assert found["y"](2) == pytest.approx(2 / math.e, abs=2e-6)


@pytest.mark.parametrize("step", ["atan(1/(t - 1))", "atan(cot(t + 2))", "tanh(tan(t))"])
def test_a_jump_at_a_pole_is_refused(step):
    with pytest.raises(fracreg.StudyError, match="sign, floor or where"):
        solved(custom({"t": [0, 2]}, f"y' + y = diff({step}, t)", "y(0) = 0"))


def test_a_start_with_a_corner_at_the_seam_keeps_its_mass():
    equation = "diff(u, t) = riemann_liouville(diff(u, x, 2), 0.3, t)"
    ring = custom({"x": [-1, 1], "t": [0, 5]}, equation, "u(x, 0) = 1 - x^2", "u", periodic=["x"])
    assert solved(ring, 1e-4)["integral(u)"](0, 5) == pytest.approx(4 / 3, abs=1e-4)


def test_an_initial_value_in_a_flux_stays_constant():
    equations = ["y' = -y", "z' + z = diff(y(0)*heaviside(t - 1), t)"]
    found = solved(custom({"t": [0, 2]}, equations, ["y(0) = 3", "z(0) = 0"], ["y", "z"]))
    assert found["z"](2) == pytest.approx(3 / math.e, abs=3e-6)


@pytest.mark.parametrize(
    "formula",
    [
        "diff(integral(u > 0.1, x), t)",
        "diff(integral((x < t)*u, x), t)",
        "diff(integral(abs(u - 0.1), x), t, 2)",
        "fractional_integral(diff(heaviside(u - 0.1), t), 1, x)",
    ],
)
def test_the_motion_of_a_front_is_not_dropped(formula):
    heated = custom({"x": [0, 1], "t": [0, 1]}, "diff(u, t) = diff(u, x, 2) + 1", AT_REST, "u")
    with pytest.raises(fracreg.StudyError, match="a jump that moves"):
        solved(heated, observe={"q": formula})


def test_a_formula_does_not_ignore_another_coordinate():
    forced = custom({"x": [0, 1], "t": [0, 1]}, "diff(u, t) = g(x)*g(t)", "u(x, 0) = 0", "u", parameters={"g": "x^2"})
    with pytest.raises(fracreg.StudyError, match="g is a formula in x, and cannot take t"):
        solved(forced)


def test_a_distributed_integral_of_orders_above_one():
    found = solved(custom({"t": [0, 2]}, "y' = 1", "y(0) = 0"))["integral(fractional_integral(y, a), a, 0, 2)"](2)
    assert found == pytest.approx(float(mpmath.quad(lambda a: 2 ** (1 + a) / mpmath.gamma(2 + a), [0, 2])), rel=1e-6)


def test_two_integrable_powers_that_nearly_cancel_at_the_start():
    flow = "2*riemann_liouville(y, 0.9) - riemann_liouville(z, 0.87)"
    pools = custom({"t": [0, 1]}, [f"y' = -({flow})", f"z' = {flow}"], ["y(0) = 1", "z(0) = 2.9"], ["y", "z"])
    truth = mpmath.invertlaplace(lambda s: (1 + 3.9 * s**-0.13) / (s + 2 * s**0.9 + s**0.87), 1)
    assert solved(pools)["y"](1) == pytest.approx(float(truth), rel=2e-6)


@pytest.mark.parametrize("slope", ["diff(u(0, t), x)", "caputo(2*u(0, t), 0.5, x)", "normal_derivative(u(0, t))"])
def test_the_slope_of_a_value_at_a_point_is_not_dropped(slope):
    given = ["u(x, 0) = 1", f"{slope} = u(0, t)", "u(1, t) = 0"]
    with pytest.raises(fracreg.StudyError, match=r"as in diff\(u, x\)\(0, t\)"):
        solved(custom({"x": [0, 1], "t": [0, 1]}, "diff(u, t) = diff(u, x, 2)", given, "u"))


def test_eigenvalues_under_an_integral():
    def at_end(value):
        """With z the double integral, z'''' + value z'' = 30 z."""
        first, second = np.sqrt(np.roots([1, value, -30]).astype(complex))
        return ((first * np.sinh(first) - second * np.sinh(second)) / (first**2 - second**2)).real

    equation = "-y'' + 30*fractional_integral(y, 2) = lam*y"
    modes = custom({"x": [0, 1]}, equation, ["y(0) = 0", "y(1) = 0"], eigenvalues={"name": "lam", "count": 2})
    np.testing.assert_allclose(solved(modes).eigenvalues, [brentq(at_end, 5, 20), brentq(at_end, 30, 50)], rtol=1e-6)


def test_a_weight_that_cannot_see_the_dummy_is_refused():
    weighted = custom({"t": [0, 1]}, "y' = -integral(w*y, a, 0, 1)", "y(0) = 1", parameters={"a": 3, "w": "2*a"})
    with pytest.raises(fracreg.StudyError, match="holds a as a constant"):
        solved(weighted)


def test_a_source_that_does_not_decay_is_named():
    with pytest.raises(fracreg.RunError, match="a source does not"):
        solved(custom({"x": [0, math.inf]}, "y'' = y - 1", "y(0) = 0"))


def test_a_moving_point_source_is_not_dropped():
    torch = "diff(heaviside(x - 0.2 - 0.3*t), x)"
    with pytest.raises(fracreg.StudyError, match="jump"):
        solved(custom({"x": [0, 1], "t": [0, 2]}, f"diff(u, t) = diff(u, x, 2) + {torch}", AT_REST, "u"))
    heated = custom({"x": [0, 1], "t": [0, 2]}, "diff(u, t) = diff(u, x, 2) + 1", AT_REST, "u")
    with pytest.raises(fracreg.StudyError, match="a jump that moves"):
        solved(heated, observe={"q": f"integral(u*{torch}, x)"})


@pytest.mark.parametrize(
    "potential", ["abs(x)", "where(x > 0, x, -x)", "min(x, 2)", {"points": [-1, 0, 2, 3], "values": [5, 0, 2, -7]}]
)
def test_a_corner_on_a_wall_has_its_slope_from_inside(potential):
    given = ["(y' + V'*y)(0) = 0", "(y' - V')(2) = -2"]
    found = solved(custom({"x": [0, 2]}, "diff(y' + V'*y, x) = 0", given, parameters={"V": potential}))
    assert found["y"](2) == pytest.approx(1, abs=1e-5)
    if "where" not in potential:
        np.testing.assert_allclose(found["y' + V'*y"]([0, 1, 2]), 0, atol=1e-4)


def test_time_by_another_name_is_no_part_of_space():
    def heat(curvature):
        given = ["u(x, 0) = sin(x)", "u(0, tau) = 0", "u(pi, tau) = 0"]
        return solved(custom({"x": [0, math.pi], "tau": [0, 2]}, f"diff(u, tau) = {curvature}", given, "u"))

    found = heat("diff(u, x, 2)")
    assert found["integral(u)"](1, 1) == pytest.approx(2 / math.e, rel=1e-5)
    assert found["laplacian(u)"](1, 1) == pytest.approx(-math.sin(1) / math.e, rel=1e-4)
    with pytest.raises(fracreg.StudyError, match="if tau is time, name it t"):
        heat("laplacian(u)")


def test_a_coefficient_that_jumps_at_the_seam_is_not_written_out():
    ring = custom({"x": [-1, 1], "t": [0, 1]}, "diff(u, t) = diff((2 + x)*u, x, 2)", "u(x, 0) = 1", "u", periodic=["x"])
    with pytest.raises(fracreg.StudyError, match="jump"):
        solved(ring)


def test_an_order_that_varies_in_space_acts_where_it_stands():
    rising = custom({"x": [0, 1], "t": [0, 1]}, "diff(u, t) = x", "u(x, 0) = 0", "u")
    for operand in ("u(0.5, t)", "integral(u, x)"):
        found = solved(rising)[f"caputo({operand}, 0.3 + 0.4*x, t)"](1, 0.1)
        assert found == pytest.approx(0.5 * 0.1**0.3 / math.gamma(1.3), rel=1e-6)


@pytest.mark.parametrize("corner", ["acos(-cos(t))", "sqrt(2 + 2*cos(t))", "sqrt(4*(t - 1.3)^2)"])
def test_a_corner_that_no_switch_marks_is_refused(corner):
    with pytest.raises(fracreg.StudyError, match="with abs"):
        solved(custom({"t": [0, 5]}, f"y = caputo({corner}, 1.5)", []))


def test_an_operator_in_a_kernel_needs_a_start_at_zero():
    with pytest.raises(fracreg.StudyError, match="not from lag 0"):
        solved(custom({"t": [-5, 5]}, "y' = -convolution(fractional_integral(exp(-t), 0.5), y)", "y(-5) = 1"))
