"""Narrow peaks, pulses and windows that samples miss. A truth with no source is a closed form."""

import math

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import dawsn, gamma, i0e, j0

import fracreg
from support import custom


def solved(equation, **tables):
    return fracreg.solve({"equation": equation, **tables})


@pytest.mark.parametrize(
    ("integrand", "area"),
    [
        ("exp(-((a - 0.37)/1e-4)^2)/1e-4", math.sqrt(math.pi)),
        ("exp(-abs(a - 0.3)/1e-5)/1e-5", 2),
        ("exp(-a/1e-7)/1e-7", 1),
        ("exp(-1e9*a)*sqrt(1e9/a)", math.sqrt(math.pi)),
    ],
)
def test_both_flanks_of_a_peak_in_a_dummy(integrand, area):
    assert solved(custom({"t": [0, 1]}, f"y = integral({integrand}, a, 0, 1)", []))["y"](1) == pytest.approx(
        area, rel=1e-10
    )


def test_a_brief_change_of_an_observed_order():
    ramp = solved(custom({"t": [0, 3]}, "y' = 1", "y(0) = 0"))
    gain = sum(sign * (2.39 ** (2 - a) - 2.37 ** (2 - a)) / gamma(3 - a) for sign, a in ((1, 0.9), (-1, 0.5)))
    total = ramp["fractional_integral(caputo(y, where(2.37 < t < 2.39, 0.9, 0.5)), 1)"](3)
    assert total == pytest.approx(3**1.5 / gamma(2.5) + gain, rel=1e-8)


def test_an_inclusion_in_an_observed_order():
    given = ["u(x, 0) = x^2", "u(0, t) = 2*t", "u(1, t) = 1 + 2*t"]
    heat = solved(custom({"x": [0, 1], "t": [0, 1]}, "diff(u, t) = diff(u, x, 2)", given, "u"))
    total = heat["integral(caputo(u, where(0.37 < x < 0.371, 0.2, 0.8), t), x)"](0, 1)
    assert total == pytest.approx(2 * (0.001 / gamma(1.8) + 0.999 / gamma(1.2)), rel=1e-8)


@pytest.mark.parametrize("window", ["y[0] > 0.9999", "sum(y > 0.9999)/30"])
def test_an_observed_window_in_a_long_vector(window):
    swings = solved(custom({"t": [0, 3]}, "y'' = -y", ["y(0) = 0", "y'(0) = 1"], "y[30]"), tolerance=1e-10)
    assert swings[f"fractional_integral({window}, 1)"](3) == pytest.approx(2 * math.acos(0.9999), rel=1e-5)


@pytest.mark.parametrize(
    ("formula", "function", "level"),
    [
        ("besselj(0, t)", j0, 0.1),
        ("besselj(0, t)", j0, 0.3),
        ("mittag_leffler(-(t/30)^2, 2)", lambda t: np.cos(t / 30), 0.999),
        ("hyp1f1(-2, 1, t - 150)", lambda t: 1 - 2 * (t - 150) + (t - 150) ** 2 / 2, -0.9),
    ],
)
def test_a_threshold_on_a_wavy_function(formula, function, level):
    times = np.linspace(0, 300, 3_000_001)
    found = solved(custom({"t": [0, 300]}, f"y' = ({formula} > {level}) - 1", "y(0) = 0"), tolerance=1e-4)
    assert found["y"](300) == pytest.approx(-300 * np.mean(function(times) <= level), abs=5e-3)


def test_a_peak_on_a_wavy_function():
    """The truth is by quadrature."""
    peak = custom({"t": [0, 30]}, "y' = 1 + 100*exp(1e5*(besselj(1, t) - 0.58186))", "y(0) = 0")
    assert solved(peak, tolerance=1e-6)["y"](3) == pytest.approx(5.086746, abs=3e-5)


@pytest.mark.parametrize(
    ("equation", "start"),
    [
        ("y = fractional_integral(exp((t - 2)/1e-7)/1e-7, 1)", []),
        ("y' = (t - 1 < 0.3)*exp(-abs(t - 1 - 0.3)/1e-7)/1e-7", ["y(1) = 0"]),
    ],
)
def test_a_peak_just_before_an_end_or_a_jump(equation, start):
    assert solved(custom({"t": [1, 2]}, equation, start), tolerance=1e-6)["y"](2) == pytest.approx(1, rel=1e-6)


@pytest.mark.parametrize("pulse", ["1 - s^2", "(1 - s)*(1 + s)", "1 - s^2 + s - s^3"])
def test_a_pulse_that_is_folded_from_one_front(pulse):
    laser = custom({"t": [0, 100]}, f"y' = 1 + ({pulse})/0.03", "y(0) = 0", parameters={"s": "tanh((t - 37)/0.03)"})
    assert solved(laser)["y"](100) == pytest.approx(102, rel=1e-8)


def test_pulses_between_two_periodic_fronts():
    """Each of the ten zeros of the sine adds 0.2."""
    equation = "y' = 1 + 50*(tanh(1e4*sin(t - 1)) - tanh(1e4*sin(t - 1.002)))*cos(t - 1)"
    found = solved(custom({"t": [0, 30]}, equation, "y(0) = 0"), tolerance=1e-5)
    assert found["y"](30) == pytest.approx(30 + 10 * 0.2, rel=1e-5)


@pytest.mark.parametrize(
    ("gate", "share"), [("mod(y, 0.5) < 0.01", 0.02), ("sin(4*pi*y) > 0.99", math.acos(0.99) / math.pi)]
)
def test_every_window_of_an_observed_periodic_switch(gate, share):
    gear = solved(custom({"t": [0, 20]}, "y' = 1", "y(0) = 0"))
    assert gear[f"fractional_integral({gate}, 1)"](20) == pytest.approx(20 * share, rel=1e-8)


def test_a_tent_of_rounded_corners_after_a_singular_start():
    """The truth is that of a sharp tent, whose area is 1."""
    corners = [f"sqrt((t - {place})^2 + 1e-14)" for place in (36.98, 37, 37.02)]
    tent = custom({"t": [0, 100]}, "caputo(y, 0.7) = 1 + 1250*({} - 2*{} + {})".format(*corners), "y(0) = 0")
    truth = 40**0.7 / gamma(1.7) + 3**-0.3 / gamma(0.7)
    assert solved(tent, tolerance=1e-4)["y"](40) == pytest.approx(truth, rel=1e-4)


@pytest.mark.parametrize(
    ("pulses", "area"),
    [
        ("exp(-1e4*sin(y - 1)^2)", 10 * math.pi * i0e(5e3)),
        ("y/t*exp(-1e4*sin(t - 1)^2)", 10 * math.pi * i0e(5e3)),
        ("(y - 10)*(y - 17)*(y - 17.02) < 0", 10.02),
        ("tanh((t - 17)/0.002) - tanh((y - 17.02)/0.002)", 0.04),
    ],
)
def test_one_observed_pulse_does_not_hide_another(pulses, area):
    clock = solved(custom({"t": [0, 30]}, "y' = 1", "y(0) = 0"))
    assert clock[f"fractional_integral({pulses}, 1)"](30) == pytest.approx(area, rel=1e-8)


def test_a_brief_threshold_on_an_operator_of_a_formula():
    gate = custom({"t": [0, 10]}, "y' = (fractional_integral(cos(t), 1) > 1 - 1e-8)", "y(0) = 0")
    assert solved(gate, tolerance=1e-4)["y"](10) == pytest.approx(4 * math.acos(1 - 1e-8), rel=1e-4)


ROD, INSULATED = {"x": [0, 1], "t": [0, 100]}, ["diff(u, x)(0, t) = 0", "diff(u, x)(1, t) = 0"]


def test_a_spot_whose_rim_is_a_corner_in_space_and_time():
    heated = "diff(u, t) = diff(u, x, 2) + 10*max(0, 1 - ((x - 0.61)/0.1)^2 - ((t - 23)/0.2)^2)"
    found = solved(custom(ROD, heated, ["u(x, 0) = 1", *INSULATED], "u"), tolerance=1e-4)
    assert found["u"](0.5, 100) == pytest.approx(1 + 10 * math.pi / 2 * 0.02, rel=1e-4)


@pytest.mark.parametrize(
    ("integral", "area"),
    [
        ("fractional_integral(y*exp(-((mod(t, 2) - 1)/0.01)^2), 1)", 0.5 * math.sqrt(math.pi)),
        ("y*fractional_integral(exp(-1e5*sin(t - 1)^2), 1)", 32 * math.pi * i0e(5e4)),
        ("fractional_integral(y(t - 100) - 1, 1)", 0.5 * math.sqrt(math.pi)),
    ],
)
def test_every_pulse_of_an_observed_train(integral, area):
    held = custom({"t": [0, 100]}, "y' = 0", [], history={"y": "1 + exp(-((mod(t, 2) - 1)/0.01)^2)"})
    assert solved(held)[integral](100) == pytest.approx(area, rel=1e-8)


def test_every_one_of_a_hundred_spikes_in_space():
    wires = custom({"x": [0, 1]}, "-y'' = exp(-((mod(x, 0.01) - 0.004)/1e-5)^2)/1e-5", ["y(0) = 0", "y'(1) = 0"])
    assert solved(wires)["y"](1) == pytest.approx(math.sqrt(math.pi) * (0.4 + 49.5), rel=1e-8)


def test_too_many_spikes_in_space_are_refused():
    wires = custom({"x": [0, 1]}, "-y'' = exp(-((mod(x, 1e-4) - 4e-5)/1e-8)^2)", ["y(0) = 0", "y'(1) = 0"])
    with pytest.raises(fracreg.RunError, match="too many narrow features along x"):
        solved(wires)


@pytest.mark.parametrize(
    ("source", "moment"),
    [
        ("(z > 0.37)*(w > 0.628)", 0.371 * 0.002),
        ("x*(z > 0.37) - x*(w < 0.628)", (0.372**3 - 0.37**3) / 3),
        ("where(z > 0.37, exp(-(z - 0.37)/2e-4), 0)", 0.3702 * 2e-4),
        ("(z > 0.37) - (1 + tanh((z - 0.372)/1e-4))/2", 0.371 * 0.002 + (math.pi * 1e-4) ** 2 / 24),
        ("z > 0.37", (1 - 0.37**2) / 2),
    ],
)
def test_a_window_in_the_unknowns_of_a_steady_problem(source, moment):
    given = ["z(0) = 0", "z(1) = 1", "w(0) = 1", "w(1) = 0", "y(0) = 0", "y'(1) = 0"]
    equation = custom({"x": [0, 1]}, ["z'' = 0", "w'' = 0", f"-y'' = 1 + 500*({source})"], given, ["y", "z", "w"])
    assert solved(equation)["y"](1) == pytest.approx(0.5 + 500 * moment, rel=1e-8)


def test_a_window_in_a_python_function_of_a_steady_unknown():
    given = ["z(0) = 0", "z(1) = 1", "y(0) = 0", "y'(1) = 0"]
    band = {"f": lambda z: math.exp(-(((z - 0.37) / 0.002) ** 2))}
    equation = custom({"x": [0, 1]}, ["z'' = 0", "-y'' = 1 + f(z)"], given, ["y", "z"], parameters=band)
    assert solved(equation)["y"](1) == pytest.approx(0.5 + 0.37 * 0.002 * math.sqrt(math.pi), rel=1e-8)


@pytest.mark.parametrize("order", [1, 0.7])
def test_a_wall_that_a_sensor_switches(order):
    equations = ["diff(u, t) = diff(u, x, 2) + 1", f"caputo(v, {order}, t) = diff(v, x, 2)"]
    walls = ["diff(v, x)(0, t) = 0", "diff(v, x)(1, t) = (u(0, t) > 37)*(u(1, t) < 37.2)"]
    found = solved(
        custom(ROD, equations, ["u(x, 0) = 0", "v(x, 0) = 1", *INSULATED, *walls], ["u", "v"]), tolerance=1e-5
    )
    assert found["integral(v, x)"](0, 40) == pytest.approx(1 + (3**order - 2.8**order) / gamma(1 + order), rel=1e-5)


def test_a_gate_in_a_phase_that_is_far_from_zero():
    gated = custom({"t": [0, 10]}, "y' = where(mod(y, 1) < 0.1, 0.5, 1)", "y(0) = 1000")
    assert solved(gated)["y"](9.9) == pytest.approx(1009, rel=1e-10)


@pytest.mark.parametrize("flash", ["exp(-t/1e-9)", "where(t > 0.25, exp(-(t - 0.25)/1e-9), 0)"])
def test_a_flash_after_a_singular_point_leaves_its_mark_on_a_field(flash):
    def surface(t):  # In nanoseconds, on a half-space.
        return 2 * math.sqrt(10 / math.pi) * dawsn(math.sqrt(t))

    equations = ["diff(u, t) = diff(u, x, 2)", "diff(v, t) = 1e9*max(u - 1, 0)^2"]
    given = ["u(x, 0) = 0", "v(x, 0) = 1", f"diff(u, x)(0, t) = -1e5*{flash}", INSULATED[1]]
    found = solved(custom({"x": [0, 1], "t": [0, 1]}, equations, given, ["u", "v"]), tolerance=1e-3)
    assert found["v"](0, 1) == pytest.approx(1 + quad(lambda t: max(surface(t) - 1, 0) ** 2, 0, 10)[0], rel=1e-3)


@pytest.mark.parametrize("derivative", ["diff(F, t, 4)", "F''''"])
def test_a_high_derivative_of_an_integral_over_a_dummy(derivative):
    spectrum = derivative.replace("F", "(integral(cos(w*t)/(1 + w^2)^4, w, 0, 300))")
    true = quad(lambda w: w**4 / (1 + w * w) ** 4, 0, 300, weight="cos", wvar=3, epsabs=1e-14, limit=500)[0]
    assert solved(custom({"t": [0, 3]}, f"y = {spectrum}", []))["y"](3) == pytest.approx(true, rel=1e-8)


@pytest.mark.parametrize("rate", [1e9, 1e14])
def test_a_fast_reaction_at_the_start_of_a_field_leaves_its_mark(rate):
    equations = [f"diff(u, t) = diff(u, x, 2) - {rate}*u", f"diff(v, t) = {rate}*u^3"]
    quench = custom(ROD, equations, ["u(x, 0) = 1 + cos(pi*x)", "v(x, 0) = 1", *INSULATED], ["u", "v"])
    assert solved(quench, tolerance=1e-3)["v"](0, 1) == pytest.approx(1 + 8 / 3, rel=1e-3)


def test_an_observed_slit_that_moves():
    held = custom(ROD, "diff(u, t) = diff(u, x, 2)", ["u(x, 0) = 1 + x", "u(0, t) = 1", "u(1, t) = 2"], "u")
    times = np.linspace(1, 99, 30)
    seen = solved(held)["integral(u*(abs(x - t/100) < 1e-4), x)"](0, times)
    np.testing.assert_allclose(seen, 2e-4 * (1 + times / 100), rtol=1e-8)


def test_both_of_two_close_pulses_in_an_observed_order():
    ramp = solved(custom(ROD, "diff(u, t) = diff(u, x, 2) + 1", ["u(x, 0) = 0", *INSULATED], "u"))
    total = ramp["integral(caputo(u, 0.8 - 0.6*exp(-((abs(x - 0.41) - 0.01)/1e-4)^2), t), x)"](0, 1)
    gain = quad(lambda s: 1 / gamma(1.2 + 0.6 * math.exp(-s * s)) - 1 / gamma(1.2), -8, 8)[0]
    assert total == pytest.approx(1 / gamma(1.2) + 2e-4 * gain, rel=1e-8)


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("fractional_integral(sqrt(y - 0.5), 1)", "is not real"),
        ("fractional_integral(y/t, 1)", "integrand in it is unbounded"),
        ("sqrt(-y)", "no finite value"),
        ("(1 + 1e-14*y)^2 - 1", "It cancels"),
    ],
)
def test_the_advice_on_an_observed_formula_names_its_own_cause(formula, cause):
    with pytest.raises(fracreg.RunError, match=cause):
        solved(custom({"t": [0, 2]}, "y' = -y", "y(0) = 1"), observe={"q": formula})


def test_an_observed_root_of_a_negative_number_has_no_value():
    decay, times = solved(custom({"t": [0, 2]}, "y' = -y", "y(0) = 1")), np.array([0.1, 1])
    root = math.sqrt(math.exp(-0.1) - 0.5)
    np.testing.assert_allclose(decay["sqrt(y - 0.5)"](times), [root, math.nan])
    for gated in ("where(y > 0.5, sqrt(y - 0.5), 0)", "(y > 0.5)*sqrt(y - 0.5)", "sqrt(max(y - 0.5, 0))"):
        np.testing.assert_allclose(decay[gated](times), [root, 0])
    assert np.isfinite(decay["sqrt(y + y')"](np.linspace(0, 2))).all()
