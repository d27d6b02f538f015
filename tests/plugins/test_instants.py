"""Values at single instants: exactly at a jump, and at an end where the slope is infinite. Truths are closed forms."""

import numpy as np
import pytest

import fracreg
from support import custom

ROD = {"x": [0, 1], "t": [0, 1]}


def solved(equation, **tables):
    return fracreg.solve({"equation": equation, **tables})


@pytest.mark.parametrize("stop", [0, 2, 1000])
def test_the_end_takes_the_side_of_its_formula(stop):
    stairs = custom({"t": [stop - 2, stop]}, f"y = floor(t - {stop})", [])
    np.testing.assert_allclose(solved(stairs)["y"]([stop - 1, stop - 0.5, stop]), [-1, -1, 0], atol=1e-8)


def test_a_solid_answers_a_step_at_the_end():
    zener = custom({"t": [0, 2]}, "y + caputo(y, 0.6) = floor(t) + 10*caputo(floor(t), 0.6)", "y(0) = 0")
    found = solved(zener)
    assert found["y"](2) - found["y"](2 - 1e-12) == pytest.approx(10, rel=1e-8)
    assert found["y'"](2) == pytest.approx(found["y'"](2 - 1e-9), rel=1e-6)
    assert found.trusted_until == 2


def test_a_delay_carries_a_jump_to_the_end():
    echo = custom({"t": [0, 3]}, "y = 0.5*y(t - 1) + (t >= 1)", [], history={"y": 0})
    assert solved(echo)["y"](3) == pytest.approx(1.75, rel=1e-8)


@pytest.mark.parametrize(("sign", "expected"), [(">=", [1, 2]), (">", [0, 1])])
def test_a_wall_takes_the_side_of_its_formula(sign, expected):
    given = ["u(x, 0) = 0", f"u(0, t) = (t {sign} 0.5) + (t {sign} 1)", "diff(u, x)(1, t) = 0"]
    study = {"equation": custom(ROD, "diff(u, t) = diff(u, x, 2)", given, "u"), "observe": {"same": "2*u - u"}}
    saved = fracreg.run(study | {"tolerance": 1e-5, "output": {"x": [0, 1e-3], "t": [0.5, 1]}}, "out.nc", workers=0)
    for name in ("u", "same"):
        np.testing.assert_allclose(saved[name].squeeze().sel(x=0), expected, atol=1e-5)
        assert saved[name].squeeze().sel(x=1e-3, t=0.5) == 0


def test_a_wall_of_a_box_does_too():
    given = ["u(x, y, 0) = 0", "boundary(u) = (t >= 0.5)"]
    plate = custom({"x": [0, 1], "y": [0, 1], "t": [0, 1]}, "diff(u, t) = laplacian(u)", given, "u")
    found = solved(plate, tolerance=1e-3)
    for formula in ("u", "u^2"):
        np.testing.assert_allclose(found[formula]([0, 0.01], 0.3, 0.5), [1, 0], atol=1e-3)


def test_a_field_with_no_rate_jumps_with_its_source():
    equations = ["caputo(u, 0.5, t) = v - u", "-diff(v, x, 2) = floor(2*t)"]
    found = solved(custom(ROD, equations, ["u(x, 0) = 0", "boundary(v) = 0"], ["u", "v"]))
    np.testing.assert_allclose(found["v"](0.5, [0.4, 0.5, 1]), [0, 1 / 8, 1 / 4], atol=1e-8)


@pytest.mark.parametrize("power", [2, 3, 4])
def test_a_collapse_at_the_end_is_right_or_declined(power):
    collapse, solved_at = custom({"t": [0, 1]}, f"y^{power - 1}*y' = -1/{power}", "y(0) = 1"), []
    for tolerance in np.geomspace(1e-3, 1e-7, 9).tolist():
        try:
            assert abs(solved(collapse, tolerance=tolerance)["y"](1)) <= tolerance
            solved_at.append(tolerance)
        except fracreg.RunError:
            continue
    assert 1e-3 in solved_at


@pytest.mark.parametrize("middle", [0, 0.3, 1000.1])
@pytest.mark.parametrize(
    "factor", ["where(x < m, 1, 4)", "where(x <= m, 1, 4)", "2.5 + 1.5*sign(x - m)", "1 + 3*diff(max(x, m), x)"]
)
def test_a_flux_exactly_on_an_interface(factor, middle):
    given, named = ["y(m - 1) = 0", "y(m + 1) = 1"], {"m": middle, "K": factor}
    wall = custom({"x": [middle - 1, middle + 1]}, "diff(K*y', x) = 0", given, parameters=named)
    found = fracreg.solve({"equation": wall})
    assert found["K*y'"](middle) == pytest.approx(0.8)
    assert found["(K*y')(m)"](middle) == pytest.approx(0.8)


@pytest.mark.parametrize(("rate", "value"), [("where(x < 0, 1, 2)", 2), ("where(x <= 0, 1, 2)", 1)])
def test_an_unknown_that_jumps_in_space_takes_its_formulas_side(rate, value):
    found = fracreg.solve({"equation": custom({"x": [-1, 1], "t": [0, 1]}, f"diff(u, t) = {rate}", "u(x, 0) = 0", "u")})
    assert found["u"](0, 1) == pytest.approx(value)
    assert found.on_grid("u", [np.zeros(1), np.ones(1)]).item() == pytest.approx(value)


def test_a_rate_and_a_sign_are_read_on_one_side():
    found = fracreg.solve({"equation": custom({"t": [0, 2]}, "y' + y = sign(t - 1)", "y(0) = 0")})
    assert found["y' - sign(t - 1)"](1) == pytest.approx(1 - 1 / np.e)


def test_a_value_at_a_dose_and_its_echo_take_the_new_side():
    found = fracreg.solve({"equation": custom({"t": [0, 3]}, "y' + y = diff(floor(t/2), t)", "y(0) = 0")})
    assert [found["y(2)"](0.5), found["y(t - 0.5)"](2.5)] == pytest.approx([1, 1])


@pytest.mark.parametrize("factor", ["where(mod(x, 1) < 0.5, 1, 4)", "K(x)"])
def test_a_flux_on_a_wall_and_under_a_python_function(factor):
    named = {"parameters": {"K": lambda x: 1 if x < 0.5 else 4}} if factor == "K(x)" else {}
    rod = custom({"x": [0, 1]}, f"diff({factor}*y', x) = 0", ["y(0) = 0", "y(1) = 1"], **named)
    np.testing.assert_allclose(fracreg.solve({"equation": rod})[f"{factor}*y'"]([0, 0.5, 1]), 1.6)


def test_the_mass_that_has_crossed_an_interface():
    given = ["u(x, 0) = where(x < 0.5, 1.6*x, 0.6 + 0.4*x)", "u(0, t) = 0", "u(1, t) = 1"]
    named = {"K": "where(mod(x, 1) < 0.5, 1, 4)"}
    rod = custom({"x": [0, 1], "t": [0, 1]}, "diff(u, t) = diff(K*diff(u, x), x)", given, "u", parameters=named)
    found = fracreg.solve({"equation": rod, "tolerance": 1e-5})
    for place in (0.5, 1):
        assert found[f"fractional_integral(t*K*diff(u, x), 1, t)({place}, t)"](0, 1) == pytest.approx(0.8, rel=1e-4)


def test_an_amount_whose_volume_jumps():
    tank = custom({"t": [0, 2]}, "diff(V*y, t) = heaviside(t - 1)", "y(0) = 1", parameters={"V": "where(t < 1, 1, 2)"})
    assert fracreg.solve({"equation": tank})["V*y"](1) == pytest.approx(1)


CYCLE = {"C": "where(mod(t, 1) < 0.5, 1, 4)"}


@pytest.mark.parametrize("rate", ["y'", "caputo(y, 0.7)"])
def test_a_current_at_the_end_of_a_cycle(rate):
    found = fracreg.solve({"equation": custom({"t": [0, 2]}, f"C*{rate} = 1", "y(0) = 0", parameters=CYCLE)})
    np.testing.assert_allclose([*found[f"C*{rate}"]([1, 1.5, 2]), found[f"(C*{rate})(2)"](1)], 1, rtol=1e-5)


def test_a_laminate_along_a_coordinate_named_t():
    rod = custom({"t": [0, 1]}, "diff(C*y', t) = 0", ["y(0) = 0", "(C*y')(1) = 2"], parameters=CYCLE)
    assert fracreg.solve({"equation": rod})["y"](1) == pytest.approx(1.25)


def test_a_lag_that_rounds_short_of_a_dose():
    found = fracreg.solve({"equation": custom({"t": [0, 0.45]}, "y' + y = diff(floor(t/0.25), t)", "y(0) = 0")})
    assert found["y(t - 0.1)"](0.35) == pytest.approx(1)


def test_the_amount_for_each_dose_at_the_last():
    found = fracreg.solve({"equation": custom({"t": [0, 2]}, "y' + y = diff(floor(t), t)", "y(0) = 0")})
    assert found["(y/floor(t))(2)"](1) == pytest.approx((1 + 1 / np.e) / 2)


@pytest.mark.parametrize(
    ("factor", "formula", "time"),
    [("C(t)", "C(t)*caputo(y, 0.7)", 1), ("where(t < 1, 1, 4)", "(where(t < 1, 1, 4)*caputo(y, 0.7))(t - 1)", 2)],
)
def test_a_current_under_a_python_function_or_a_delay(factor, formula, time):
    named = {"parameters": {"C": lambda t: 1 if t < 1 else 4}} if factor == "C(t)" else {}
    found = fracreg.solve({"equation": custom({"t": [0, 3]}, f"{factor}*caputo(y, 0.7) = 1", "y(0) = 0", **named)})
    assert found[formula](time) == pytest.approx(1, rel=1e-5)
