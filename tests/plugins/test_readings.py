"""Formulas with more than one possible reading get the one that is meant, or are refused. Truths are closed forms."""

import math

import mpmath
import numpy as np
import pytest

import fracreg
from support import custom

RING = {"x": [0, 2 * math.pi], "t": [0, 1]}
TENT = {"points": [0, 0.5, 1], "values": [0, 2, 0]}


def solved(equation, tolerance=1e-6, **tables):
    return fracreg.solve({"equation": equation, "tolerance": tolerance, **tables})


def test_a_window_on_a_ring():
    found = solved(custom(RING, "diff(u, t) = diff(u, x, 2)", "u(x, 0) = 1 + cos(x)", "u", periodic=["x"]))
    truth = 0.1 + (math.sin(2.3) - math.sin(2.2)) / math.e
    assert found["integral(u*(2.2 < x < 2.3), x)"](0, 1) == pytest.approx(truth, rel=1e-5)


def test_a_window_on_a_plate():
    plate = custom({"x": [0, 1], "y": [0, 1]}, "laplacian(u) = 0", "boundary(u) = x + y", "u")
    found = solved(plate)["integral(u*(0.21 < x < 0.22)*(0.7 < y < 0.71))"](0, 0)
    assert found == pytest.approx(0.92e-4, rel=1e-5)


def test_a_summand_does_not_wrap():
    found = solved(custom(RING, "diff(u, t) + diff(u + x, x) = 0", "u(x, 0) = sin(x)", "u", periodic=["x"]))
    assert found["u"](0.2, 1) == pytest.approx(math.sin(-0.8) - 1, abs=1e-5)


def test_a_factor_of_zero_keeps_the_length_of_a_vector():
    logit = custom({"t": [0, 1]}, "y' = -y + 1/sum(exp(b*y))", "y(0) = 0", "y[25]", parameters={"b": 0})
    np.testing.assert_allclose(solved(logit)["y"](1), (1 - 1 / math.e) / 25, rtol=1e-6)


def test_a_step_at_the_start_of_a_time_by_another_name():
    found = solved(
        custom({"x": [0, 1], "s": [0, 1]}, "diff(u, s) = caputo(x*heaviside(s), 0.5, s)", "u(x, 0) = 0", "u")
    )
    assert found["u"](1, 1) == pytest.approx(1 / math.gamma(1.5), rel=1e-5)


def test_a_formula_has_its_own_value_on_a_wall():
    given = ["(y - (x <= 0))(0) = 0", "y(1) = 0"]
    assert solved(custom({"x": [0, 1]}, "y'' = 0", given))["y"](0.5) == pytest.approx(0.5)


def test_a_dose_at_the_end_of_time_is_read_on_one_side():
    dosed = custom({"t": [0, 2]}, "y' + y = D'", "y(0) = 0", parameters={"D": "floor(t)"})
    assert solved(dosed)["(D - y)(2)"](0) == pytest.approx(1 - 1 / math.e, abs=1e-6)


def test_a_table_of_weights():
    found = solved(custom({"t": [0, 2]}, "y' = -integral(w(a)*a^2*y, a, 0, 1)", "y(0) = 1", parameters={"w": TENT}))
    assert found["y"](2) == pytest.approx(math.exp(-7 / 12), abs=1e-6)


def test_an_operator_on_a_band_of_frequencies():
    found = solved(custom({"t": [0, 3]}, "y' = 0", "y(0) = 0"))[
        "y + integral(fractional_integral(cos(w^8*t), 1), w, 0, 1.6)"
    ]
    truth = mpmath.quad(lambda w: 3 * mpmath.sinc(3 * w**8), np.linspace(0, 1.6, 40))
    assert found(3) == pytest.approx(float(truth), rel=1e-8)


@pytest.mark.parametrize("names", ["xt", "tx"])
def test_an_order_that_varies_in_space_acts_before_an_integral_over_it(names):
    start = f"u({names.replace('t', '0')[0]}, {names.replace('t', '0')[1]}) = 0"
    found = solved(custom({name: [0, 1] for name in names}, "diff(u, t) = 1", start, "u"))
    truth = mpmath.quad(lambda x: 1 / mpmath.gamma(1.7 - 0.4 * x), [0, 1])
    assert found["fractional_integral(caputo(u, 0.3 + 0.4*x, t), 1, x)"](1, 1) == pytest.approx(float(truth), rel=1e-6)


def test_a_delay_of_an_expression_reads_the_history():
    found = solved(custom({"t": [0, 2]}, "y' = -y(t - 1)", [], history={"y": "2 + t"}))
    assert found["(t*y^2)(t - 1)"](0.5) == pytest.approx(-0.5 * 1.5**2)


def test_an_integral_of_a_delayed_pulse():
    found = solved(custom({"t": [0, 10]}, "y = 1 + 100*(1 < t < 1.1)", [], history={"y": 1}))
    assert found["fractional_integral(y(t - 2.7), 1)"](5) == pytest.approx(15)


def test_caputos_derivative_by_its_definition():
    found = solved(custom({"t": [0, 1]}, "riemann_liouville(y - y(0), 0.5) = -y", "y(0) = 1"))
    assert found["y"](1) == pytest.approx(math.e * math.erfc(1), abs=1e-6)


@pytest.mark.parametrize(
    ("equation", "words"),
    [
        (custom({"t": [0, 24]}, "y' + y = diff(floor(t/12), t)", "y(0) = y(24)"), "exactly on an end"),
        (custom({"t": [0, 1]}, "y = gamma + gamma(0.5)", [], parameters={"gamma": TENT}), "Rename the parameter"),
        (custom({"t": [0, 2]}, "gamma' = 1/gamma(1.5)", "gamma(0) = 1", "gamma"), "Rename the unknown"),
        (custom({"t": [0, 1]}, "y' = integral(w(a)*y, a, 0, 1.2)", "y(0) = 1", parameters={"w": TENT}), "covers"),
        (
            custom({"t": [2, 3]}, "y' = convolution(diff(heaviside(t)*exp(-t), t), y)", "y(2) = 1"),
            "derivative of a jump",
        ),
        (
            custom(
                {"x": [0, 1]},
                "y'' + lam*y + convolution(lam*exp(-x), y) = 0",
                ["y(0) = 0", "y(1) = 0"],
                eigenvalues={"name": "lam", "count": 1},
            ),
            "as a plain factor",
        ),
    ],
)
def test_what_would_be_misread_is_refused(equation, words):
    with pytest.raises(fracreg.StudyError, match=words):
        solved(equation)


def test_the_inner_rule_of_a_double_integral_holds_for_all_of_the_outer():
    lines = custom({"t": [0, 1]}, "y = integral(integral(exp(-(v/w)^2)/w, v, -1, 1), w, 0.05, 2)", [])
    truth = mpmath.quad(lambda w: mpmath.sqrt(mpmath.pi) * mpmath.erf(1 / w), [0.05, 0.3, 2])
    assert solved(lines)["y"](1) == pytest.approx(float(truth), rel=1e-10)


def test_a_spectrum_in_a_kernel_is_integrated_over_the_lags():
    def at_end(start):
        equation = "y' = -convolution(integral(exp(-k*t), k, 1, 1000), y)/10"
        return solved(custom({"t": [start, start + 2]}, equation, f"y({start}) = 1"))["y"](start + 2)

    truth = mpmath.invertlaplace(lambda s: 1 / (s + (mpmath.log(s + 1000) - mpmath.log(s + 1)) / 10), 2)
    assert [at_end(0), at_end(2000)] == pytest.approx([float(truth)] * 2, abs=1e-6)


def test_an_eigenvalue_inside_a_distributed_order():
    def lowest(memory):
        wanted = {"name": "lam", "count": 2}
        modes = custom({"x": [0, 1]}, f"y'' + lam*y + {memory} = 0", ["y(0) = 0", "y(1) = 0"], eigenvalues=wanted)
        return solved(modes).eigenvalues

    inside = lowest("integral(0.2*lam*fractional_integral(y, a), a, 0, 1)")
    np.testing.assert_allclose(inside, lowest("0.2*lam*integral(fractional_integral(y, a), a, 0, 1)"), rtol=1e-6)


@pytest.mark.parametrize(
    ("equation", "words"),
    [
        (custom({"t": [0, 12]}, "y' + y = diff(floor(t/12), t)", [], periodic=["t"]), "exactly on an end"),
        (
            custom({"t": [0, 1]}, ["y' + y = diff(D*heaviside(t), t)", "D' = 0"], ["y(0) = 0", "y(1) = 1"], ["y", "D"]),
            "exactly on an end",
        ),
        (custom({"t": [5, 9]}, "y' = convolution(exp(-t) + diff(heaviside(t - 1), t), y)", "y(5) = 1"), "as a delay"),
        (custom({"t": [0, 1]}, "y = integral(integral(b, b, a, 1), a, 0, 1)", []), "another dummy"),
    ],
)
def test_an_impulse_or_a_limit_that_would_be_lost_is_refused(equation, words):
    with pytest.raises(fracreg.StudyError, match=words):
        solved(equation)


@pytest.mark.parametrize(
    "body",
    ["y(max(s, 0.8))", "diff(max(s - 0.8, 0)*heaviside(t - 1), t)", "caputo(max(s - 0.8, 0)*heaviside(t - 1), 0.5)"],
)
def test_what_two_values_of_a_dummy_do_not_show_is_refused(body):
    with pytest.raises(fracreg.StudyError, match=r"dummy|impulse|may stand only"):
        solved(custom({"t": [0, 2]}, f"y' = integral({body}, s, 0, 1)", "y(0) = 0"))


def test_a_spectrum_in_a_history_is_integrated_over_the_past():
    band = {"parameters": {"g": "integral(cos(w*t), w, 0, 10)"}, "history": {"y": "g"}}
    found = solved(custom({"t": [0, 1]}, "y' = y(t - 20)", [], **band))
    assert found["y"](1) == pytest.approx(float(10 + mpmath.si(200) - mpmath.si(190)), abs=1e-5)


@pytest.mark.parametrize(
    ("equation", "words"),
    [
        (
            custom({"t": [99, 109]}, "y' = convolution(diff(integral(exp(-k*t), k, 0.1, 99), t), y)", "y(99) = 1"),
            "holds only on the domain",
        ),
        (
            custom({"s": [0, 1]}, ["y' + y = diff(D*heaviside(s), s)", "D' = 0"], ["y(0) = 0", "y(1) = 1"], ["y", "D"]),
            "exactly on an end",
        ),
    ],
)
def test_a_rule_or_an_impulse_off_the_domain_is_refused(equation, words):
    with pytest.raises(fracreg.StudyError, match=words):
        solved(equation)


def test_a_kick_at_an_end_beside_a_slope_is_refused():
    with pytest.raises(fracreg.StudyError, match="exactly on an end"):
        solved(custom({"t": [0, 1]}, "diff(y' - floor(t), t) + y = 0", ["y(0) = y(1)", "y'(0) = y'(1)"]))


def test_a_spectrum_under_an_observed_delay():
    band = {"parameters": {"g": "integral(cos(w*t), w, 0, 10)"}, "history": {"y": 1}}
    found = solved(custom({"t": [0, 2]}, "y' = 0*g", [], **band))
    assert found["(g*y)(t - 20)"](1) == pytest.approx(math.sin(190) / 19)
