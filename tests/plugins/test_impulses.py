"""Memory operators on derivatives and on jumps. Truths are closed forms, or inverted Laplace transforms."""

import math

import mpmath
import numpy as np
import pytest

import fracreg
from support import custom

TIMES = np.array([0.5, 1.7, 3.0])
STEP = "heaviside(t - 1)"
INTEGRALS = {
    "fractional_integral({}, 0.4)": lambda s: s**-0.4,
    "fractional_integral({}, 1)": lambda s: 1 / s,
    "fractional_integral({}, 2.3)": lambda s: s**-2.3,
    "convolution(exp(-t), {})": lambda s: 1 / (s + 1),
}
# The transforms of what follows t = 1, where y jumps from 0 to 1 and starts to decay.
FORMULAS = {f"diff({STEP}, t)": lambda s: 1, f"2*diff({STEP}, t) + {STEP}": lambda s: 2 + 1 / s}
FORMULAS["diff(max(t - 1, 0), t, 2)"] = lambda s: 1
RATES = {"y'": lambda s: s / (s + 1), "diff(y^2, t)": lambda s: s / (s + 2)}
RATES["t*y'"] = lambda s: s / (s + 1) - 1 / (s + 1) ** 2
KICKED = f"y' + y = diff({STEP}, t)"


def solved(equation, **tables):
    return fracreg.solve({"equation": equation, "tolerance": 1e-6, **tables})


def inverted(transform, times=TIMES, delay=0):
    return [float(mpmath.invertlaplace(transform, t - delay)) if t > delay else 0 for t in times]


@pytest.mark.parametrize("integral", INTEGRALS)
@pytest.mark.parametrize("operand", FORMULAS | RATES)
def test_an_observed_integral_holds_an_impulse(integral, operand):
    found = solved(custom({"t": [0, 3]}, KICKED, "y(0) = 0"), observe={"q": integral.format(operand)})
    truth = inverted(lambda s: INTEGRALS[integral](s) * (FORMULAS | RATES)[operand](s), delay=1)
    np.testing.assert_allclose(found["q"](TIMES), truth, atol=1e-5)


@pytest.mark.parametrize("integral", INTEGRALS)
@pytest.mark.parametrize("operand", FORMULAS)
def test_an_integral_in_an_equation_does_too(integral, operand):
    found = solved(custom({"t": [0, 3]}, f"y = {integral.format(operand)}", []))
    truth = inverted(lambda s: INTEGRALS[integral](s) * FORMULAS[operand](s), delay=1)
    np.testing.assert_allclose(found["y"](TIMES), truth, atol=1e-5)


@pytest.mark.parametrize("integral", INTEGRALS)
@pytest.mark.parametrize(("operand", "transform"), [("y'", lambda s: -1 / (s + 1)), ("y''", lambda s: 1 / (s + 1))])
def test_an_integral_of_a_derivative_starts_from_zero(integral, operand, transform):
    found = solved(custom({"t": [0, 3]}, "y' = -y", "y(0) = 1"), observe={"q": integral.format(operand)})
    np.testing.assert_allclose(found["q"](TIMES), inverted(lambda s: INTEGRALS[integral](s) * transform(s)), atol=1e-5)


@pytest.mark.parametrize(
    "formula",
    ["fractional_integral(y*y', 1)", "fractional_integral(y'^2, 1)", "convolution(exp(-t), y'')", "caputo(y, 1.5)"],
)
def test_an_impulse_with_no_meaning_is_declined(formula):
    with pytest.raises(fracreg.RunError, match="the observed"):
        solved(custom({"t": [0, 3]}, KICKED, "y(0) = 0"), observe={"q": formula})


def test_the_derivative_of_a_square_holds_the_jump_of_its_base():
    found = solved(custom({"t": [0, 3]}, [KICKED, "z' = diff(y^2, t)"], ["y(0) = 0", "z(0) = 0"], ["y", "z"]))
    assert found["z"](2) == pytest.approx(math.exp(-2), abs=1e-6)


def test_creep_from_a_relaxation_modulus():
    found = solved(custom({"t": [0, 10]}, f"y + convolution(2*exp(-t/3), y') = {STEP}", "y(0) = 0"))
    assert found["y"](10) == pytest.approx(1 - 2 / 3 / math.e, abs=1e-6)


def test_the_work_of_a_slip():
    rising = custom({"t": [0, 5]}, "y' = 1 - y", "y(0) = 0", parameters={"strain": "0.01*heaviside(t - 2)"})
    found = solved(rising, observe={"work": "fractional_integral(y*strain', 1)"})
    np.testing.assert_allclose(found["work"]([1, 5]), [0, 0.01 * (1 - math.exp(-2))], atol=1e-8)


def test_crossings_are_counted():
    swing = custom({"t": [0, 10]}, "y'' + y = 0", ["y(0) = 1", "y'(0) = 0"])
    count = solved(swing)["fractional_integral(diff(heaviside(y - 0.5), t), 1)"]
    np.testing.assert_allclose(count([1, 3, 6, 9]), [0, -1, 0, -1], atol=1e-8)


def test_a_point_load_is_part_of_the_total():
    cable = custom({"x": [-1, 1]}, "y'' = -diff(heaviside(x), x) - 1", ["y(-1) = 0", "y(1) = 0"])
    found = solved(cable, observe={"load": "integral(y'')", "point": "integral(cos(x)*diff(heaviside(x), x))"})
    assert [found["load"](0), found["point"](0)] == pytest.approx([-3, 1], rel=1e-6)


def test_a_total_over_a_plate_does_not_drop_a_line_load():
    square = {"x": [-1, 1], "y": [0, 1]}
    plate = custom(square, "laplacian(u) = -diff(heaviside(x), x)", "boundary(u) = 0", "u")
    with pytest.raises(fracreg.StudyError, match="impulse"):
        solved(plate, tolerance=1e-3)["integral(laplacian(u))"](0, 0.5)


@pytest.mark.parametrize(
    ("start", "flux", "transform", "delay"),
    [
        (1, "-riemann_liouville(u, 0.5, t)(1, t)", lambda s: 1 / s / (1 + mpmath.coth(mpmath.sqrt(s))), 0),
        (0, f"caputo({STEP}, 0.3, t)", lambda s: s**-1.2 * mpmath.coth(mpmath.sqrt(s)), 1),
    ],
)
def test_memory_in_the_condition_on_a_wall(start, flux, transform, delay):
    given = [f"u(x, 0) = {start}", "diff(u, x)(0, t) = 0", f"diff(u, x)(1, t) = {flux}"]
    found = solved(custom({"x": [0, 1], "t": [0, 3]}, "diff(u, t) = diff(u, x, 2)", given, "u"), tolerance=1e-5)
    np.testing.assert_allclose(found["u"](1, TIMES), inverted(transform, delay=delay), atol=2e-5)


@pytest.mark.parametrize("delay", [0, 1])
@pytest.mark.parametrize(("high", "low"), [(0.9, 0.1), (0.8, 0.4)])
def test_a_bolus_into_two_orders(high, low, delay):
    equation = f"caputo(y, {high}) + 0.5*caputo(y, {low}) + 0.2*y = diff(heaviside(t - {delay}), t)"
    truth = inverted(lambda s: 1 / (s**high + 0.5 * s**low + 0.2), delay=delay)
    np.testing.assert_allclose(solved(custom({"t": [0, 3]}, equation, "y(0) = 0"))["y"](TIMES), truth, atol=2e-6)


def test_a_sensor_of_the_rate_of_a_stress_that_jumps():
    equations = [f"y + caputo(y, 0.6) = {STEP} + 10*caputo({STEP}, 0.6)", "V' + V = y'"]
    found = solved(custom({"t": [0, 3]}, equations, ["y(0) = 0", "V(0) = 0"], ["y", "V"]))
    truth = inverted(lambda s: (1 + 10 * s**0.6) / (1 + s**0.6) / (s + 1), delay=1)
    np.testing.assert_allclose(found["V"](TIMES), truth, atol=1e-5)


def test_the_total_of_a_rate_holds_the_jumps_of_the_solution():
    creep = solved(custom({"t": [0, 3]}, f"y + convolution(2*exp(-t/3), y') = {STEP}", "y(0) = 0"))
    assert creep["fractional_integral(y', 1)"](3) == pytest.approx(1 - 2 / 3 * math.exp(-2 / 9), abs=1e-6)
    given = ["u(x, 0) = 0", f"u(0, t) = {STEP}", "u(1, t) = 0"]
    slab = solved(custom({"x": [0, 1], "t": [0, 3]}, "diff(u, t) = diff(u, x, 2)", given, "u"), tolerance=1e-4)
    np.testing.assert_allclose(slab["fractional_integral(diff(u, t), 1, t)"]([0, 0.5], 3), [1, 0.5], atol=1e-4)


def test_a_constant_beside_a_flux_keeps_the_interface():
    equation = "diff(u, t) = riemann_liouville(diff(where(x < 0, 1, 10)*diff(u, x), x) + 1, 0.3, t)"
    found = solved(custom({"x": [-1, 1], "t": [0, 2]}, equation, ["u(x, 0) = 0", "u(-1, t) = 0", "u(1, t) = 0"], "u"))

    def at_interface(s):
        slow, fast = s**0.35, s**0.35 / mpmath.sqrt(10)
        held = slow / mpmath.sinh(slow) + 10 * fast / mpmath.sinh(fast)
        return s**-1.7 * (1 - held / (slow * mpmath.coth(slow) + 10 * fast * mpmath.coth(fast)))

    np.testing.assert_allclose(found["u"](0, [0.5, 2]), inverted(at_interface, [0.5, 2]), atol=2e-7)


def test_a_step_at_a_wall_reaches_all_of_a_viscoelastic_fluid():
    equation = "diff(u, t) = diff(u, x, 2) + 0.2*riemann_liouville(diff(u, x, 2), 0.6, t)"
    given = ["u(x, 0) = 0", "u(0, t) = heaviside(t)", "u(1, t) = 0"]
    found = solved(custom({"x": [0, 1], "t": [0, 1]}, equation, given, "u"), tolerance=1e-4)
    truth = inverted(lambda s: mpmath.sech(mpmath.sqrt(s / (1 + 0.2 * s**0.6)) / 2) / (2 * s), [0.01, 0.1, 1])
    np.testing.assert_allclose(found["u"](0.5, [0.01, 0.1, 1]), truth, atol=1e-4)


@pytest.mark.parametrize(
    ("equation", "formula", "words"),
    [
        (custom({"t": [0, 3]}, "y = heaviside(t)", []), "convolution(exp(-t), y')", "no initial value to step from"),
        (custom({"t": [0, 3]}, KICKED, [], history={"y": 0}), "convolution(exp(-t), y'(t - 1))", "under a delay"),
        (
            custom({"t": [0, 3]}, "y' = -y", "y(0) = 1", parameters={"strain": math.sin}),
            "fractional_integral(y*diff(strain(t), t), 1)",
            "derivative of a Python function",
        ),
        (
            custom({"t": [0, 3]}, "y'' + y(t - 1) = 0", [], parameters={"past": math.sin}, history={"y": "past(t)"}),
            "y",
            "give it in equation.conditions",
        ),
    ],
)
def test_a_rate_that_is_not_known_is_refused(equation, formula, words):
    with pytest.raises(fracreg.StudyError, match=words):
        solved(equation, observe={"q": formula})


def test_a_python_history_with_its_slope_given():
    past = {"parameters": {"past": lambda t: t}, "history": {"y": "past(t)"}}
    found = solved(custom({"t": [0, 1]}, "y'' = y(t - 1)", "y'(0) = 1", **past))
    assert found["y"](1) == pytest.approx(2 / 3, abs=1e-6)


NEAR_POLES = {
    "t^-0.99": lambda t: 100 * t**0.01,
    "t^-0.99 + t^-0.95": lambda t: 100 * t**0.01 + 20 * t**0.05,
    "t^-0.999 + t^-0.998": lambda t: 1000 * t**0.001 + 500 * t**0.002,
    "t^-0.95*log(t)": lambda t: t**0.05 * (20 * math.log(t) - 400),
    "1/(t*log(t)^2)": lambda t: -1 / math.log(t),
    "1/(t*log(t)^4)": lambda t: -1 / (3 * math.log(t) ** 3),
}
TOO_EARLY = {"t^-0.999 + t^-0.998", "1/(t*log(t)^2)"}


@pytest.mark.parametrize("tolerance", [1e-3, 1e-5, 1e-8])
@pytest.mark.parametrize("forcing", NEAR_POLES)
def test_forcing_near_a_pole_is_right_or_declined(forcing, tolerance):
    try:
        found = solved(custom({"t": [0, 0.5]}, f"y' = {forcing}", "y(0) = 0"), tolerance=tolerance)
    except fracreg.RunError as error:
        assert "almost as singular as 1/t" in str(error)
        assert tolerance < 1e-3 or forcing in TOO_EARLY
        assert forcing != "t^-0.99"
    else:
        assert found["y"](0.5) == pytest.approx(NEAR_POLES[forcing](0.5), rel=tolerance)


def test_delayed_feedback_of_the_velocity_grows_from_a_faint_seed():
    servo = custom({"t": [0, 1.2]}, "y'' + 200*y'(t - 0.01) + 100*(y(t - 0.01) - 1) = 0", [], history={"y": 1.000001})
    # By the method of steps, with DOP853 at 1e-12.
    assert solved(servo, tolerance=1e-4)["y"](1.188) == pytest.approx(-2.374, abs=2e-3)


def test_an_unknown_that_is_the_derivative_of_a_product():
    given = ["y(0) = 0", "y(2) = 0"]
    cable = custom({"x": [0, 2]}, ["y'' = -diff(heaviside(x - 1), x)", "z = diff((4 + x)*y, x)"], given, ["y", "z"])
    np.testing.assert_allclose(solved(cable)["z"]([0.5, 1.5]), [2.5, -2.5], atol=1e-6)
    with pytest.raises(fracreg.StudyError, match="may hold an impulse"):
        solved(custom({"x": [0, 2]}, ["y'' = 1", "z = diff(heaviside(x - 1)*y, x)"], given, ["y", "z"]))


def test_a_step_from_zero_in_time_is_none_in_space():
    given = ["u(x, 0) = 0", "u(0, t) = 0", "u(1, t) = 0"]
    found = solved(custom({"x": [0, 1], "t": [0, 3]}, "diff(u, t) = diff(u, x, 2) + 1", given, "u"), tolerance=1e-3)
    mixed = found[f"caputo(riemann_liouville((1 + x)*{STEP}, 0.5, t), 0.5, x)"]
    assert mixed(0.25, 2) == pytest.approx(1 / math.pi, rel=1e-6)


def test_an_unbounded_start_with_two_orders():
    equation = "riemann_liouville(y, 0.8) + riemann_liouville(y, 0.5) + y = 0"
    found = solved(custom({"t": [0, 3]}, equation, "fractional_integral(y, 0.2)(0) = 1"))
    np.testing.assert_allclose(found["y"](TIMES), inverted(lambda s: 1 / (s**0.8 + s**0.5 + 1)), rtol=1e-5)


def test_a_fractional_derivative_of_a_slope_that_jumps_is_refused():
    equations = ["diff(where(x < 1, 1, 4)*y', x) = 1", "z = caputo(y', 0.5)"]
    with pytest.raises(fracreg.StudyError, match="would act on a jump"):
        solved(custom({"x": [0, 2]}, equations, ["y(0) = 0", "y(2) = 0"], ["y", "z"]))
