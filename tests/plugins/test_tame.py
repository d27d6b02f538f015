"""Features of formulas in which no single function is sharp. Truths are closed forms or plain quadratures."""

import math

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import erfcx, j1

import fracreg
from fracreg.language.domain import Axis
from fracreg.language.interference import interfering
from fracreg.language.scope import Scope
from support import custom

ROD, RING = {"x": [0, 1]}, {"x": [0, 2 * math.pi]}
INSULATED = ["diff(u, x)(0, t) = 0", "diff(u, x)(1, t) = 0"]


def solved(equation, **tables):
    return fracreg.solve({"equation": equation, **tables})


def gained(source, stop, tolerance=1e-4, **more):
    """By a rod with no gradients, where no pass works to 1e-12."""
    rod = custom(
        ROD | {"t": [0, stop]}, f"diff(u, t) = diff(u, x, 2) + 1 + {source}", ["u(x, 0) = 0", *INSULATED], "u", **more
    )
    return solved(rod, tolerance=tolerance)["u"](0.5, stop) - stop


@pytest.mark.parametrize("clock", ["t", "c"])
def test_a_smoothed_maximum_that_is_positive_only_briefly(clock):
    excess = f"(sin({clock}/10) - 0.9999)"
    equations = [f"diff(u, t) = diff(u, x, 2) + 1 + 1e5*({excess} + sqrt({excess}^2 + 1e-20))/2", "diff(c, t) = 1"]
    rod = custom(ROD | {"t": [0, 20]}, equations, ["u(x, 0) = 0", "c(x, 0) = 0", *INSULATED], ["u", "c"])
    half = math.acos(0.9999)
    assert solved(rod, tolerance=1e-3)["u"](0.5, 20) == pytest.approx(
        20 + 2e6 * (math.sin(half) - 0.9999 * half), rel=1e-3
    )


def test_a_peak_that_is_a_difference_of_logarithms():
    area = 2e3 * math.pi * (1e-3 - 1e-5)
    assert gained("1000*(log((t - 41)^2 + 1e-6) - log((t - 41)^2 + 1e-10))", 100) == pytest.approx(area, abs=0.01)


def test_a_decay_that_is_a_difference_of_roots():
    decay = custom({"t": [0, 1e6]}, "y' = (sqrt(1 + t^2) - t)^6", "y(0) = 1")
    assert solved(decay)["y"](1e6) == pytest.approx(1 + 6 / 35, rel=1e-8)


def test_a_power_of_a_few_waves():
    k = np.arange(1.0, 11)
    area = quad(lambda t: np.cos(2 * np.pi * k * t / 100).mean() ** 12, -50, 50, points=[-3, 0, 3], limit=200)[0]
    found = gained("(sum(cos(2*pi*k*(t - 61)/100))/10)^12", 100, parameters={"k": k})
    assert found == pytest.approx(area, abs=0.01)


def test_a_fourier_pulse_on_a_ring():
    k = np.arange(1.0, 601)
    a = np.exp(-((k / 130) ** 2))
    ring = custom(RING, "-y'' + y = 1.5 + sum(a*cos(k*(x - 1)))", [], periodic=["x"], parameters={"k": k, "a": a})
    assert solved(ring, tolerance=1e-3)["y"](1) == pytest.approx(1.5 + (a / (1 + k**2)).sum(), rel=1e-3)


@pytest.mark.parametrize(
    ("stop", "equations", "given", "true"),
    [
        (1e12, ["(1 + t)^3*y*y' = -1", "z' = 0"], ["y(0) = 2", "z(0) = 1"], math.sqrt(3)),
        (1e10, ["z^4*y' = -3*y", "z' = 1"], ["y(0) = 1", "z(0) = 1"], math.exp(-1)),
        (
            100,
            ["y' = z", "(1 + ((t - 37)/0.01)^8)*(z - 1) = 50"],
            ["y(0) = 0"],
            100 + math.pi / 8 / math.sin(math.pi / 8),
        ),
    ],
)
def test_a_division_that_the_equations_imply(stop, equations, given, true):
    assert solved(custom({"t": [0, stop]}, equations, given, ["y", "z"]))["y"](stop) == pytest.approx(true, rel=1e-8)


def test_such_a_division_on_a_ring():
    ageing = "t^3*diff(u, t) + 2*fractional_laplacian(u, 1.5) = 0"
    found = solved(custom(RING | {"t": [1, 1e10]}, ageing, "u(x, 1) = cos(x)", "u", periodic=["x"]), tolerance=1e-4)
    assert found["u"](0, 1e10) == pytest.approx(1 / math.e, abs=1e-4)


def test_a_reaction_that_vanishes_at_one_point_of_a_ring():
    ring = custom(RING, "-1e-14*y'' + 4*sin((x - 1)/2)^2*(y - 1) = 1e-7", [], periodic=["x"])
    peak = quad(lambda s: math.cosh(2 * s) ** -0.5, 0, 100)[0]
    assert solved(ring, tolerance=1e-3)["y"](1) == pytest.approx(1 + peak, rel=1e-3)


def test_a_kernel_that_carries_the_start_of_its_axis():
    equations = ["z'' = 0", "y = 1 + convolution(-2*(x - 0.67)/0.003^2*exp(-((x - 0.67)/0.003)^2), z)"]
    found = solved(custom(ROD, equations, ["z(0) = 1", "z(1) = 1"], ["y", "z"]), tolerance=1e-3)
    assert found["y"](0.67) == pytest.approx(2, rel=1e-3)


def test_a_far_profile_whose_feed_is_nonlinear():
    fed = "diff(u, t) = diff(u, x, 2) + u(0, t)^2*exp(-((x - 5e6)/7e5)^2)"
    found = solved(custom({"x": [-math.inf, math.inf], "t": [0, 1]}, fed, "u(x, 0) = exp(-x^2)", "u"), tolerance=1e-4)
    assert found["u"](5e6, 1) == pytest.approx(math.log(5) / 4, abs=1e-4)


def test_a_condition_that_cancels_is_declined():
    electrode = custom(ROD, "y'' = 0", ["y'(0) = -1e-12", "y'(1) + exp(y(1)/2) - exp(-y(1)/2) = 0"])
    with pytest.raises(fracreg.RunError, match="cancels"):
        solved(electrode)


def test_a_switch_in_a_condition():
    relay = custom(ROD, "y'' = 0", ["y(0) = 0", "y(1) = 1 + (y(0.5) > 0.1)"])
    assert solved(relay)["y"](1) == pytest.approx(2)


def test_a_value_at_a_fixed_time_inside_a_strip():
    cooling, given = "caputo(u, 0.5, t) = diff(u, x, 2)", ["u(x, 0) = 300 + 30*cos(pi*x)", *INSULATED]
    found = solved(custom(ROD | {"t": [0, 1e12]}, cooling, given, "u"), tolerance=1e-4)
    assert found["u(x, 0.01)"](0, 1e12) == pytest.approx(300 + 30 * erfcx(0.1 * math.pi**2), rel=1e-4)


def test_a_potential_exactly_at_the_jump_of_its_source():
    equations = ["caputo(u, 0.7, t) = diff(u, x, 2) + (t >= 1)", "-diff(w, x, 2) = u + (t >= 1)"]
    given = ["u(x, 0) = 0", "boundary(u) = 0", "boundary(w) = 0"]
    found = solved(custom(ROD | {"t": [0, 2]}, equations, given, ["u", "w"]), tolerance=1e-6)
    assert found["w"](0.5, 1) == pytest.approx(0.125, abs=2e-7)


def test_an_integral_over_a_dummy_far_out():
    mixture = "y + x*integral(exp(-w*x), w, 0, 1)"
    assert solved(custom({"x": [0, math.inf]}, "y'' = y", "y(0) = 1"))[mixture](1e7) == pytest.approx(1, abs=1e-8)


def hill(of, centre, width):
    return f"(1 + (({of} - {centre})/{width})^8)"


HILL_AREA = math.pi / 4 / math.sin(math.pi / 8)


@pytest.mark.parametrize(
    ("domain", "equations", "given", "true"),
    [
        ([0, 1e9], ["(t + t^4)*y' = -t*y", "z = 1"], ["y(0) = 1"], math.exp(-2 * math.pi / 3 / math.sqrt(3))),
        ([1, 1e6], ["y' = (1/t)^6*y", "z = 1"], ["y(1) = 1"], math.exp(0.2)),
        (
            [0, 100],
            ["y' = z", f"1e-9*z' = 50 - {hill('t', 37, 0.01)}*(z - 1)"],
            ["y(0) = 0", "z(0) = 1"],
            100 + HILL_AREA / 2,
        ),
    ],
)
def test_a_divisor_that_starts_from_0_or_belongs_to_a_lower_term(domain, equations, given, true):
    found = solved(custom({"t": domain}, equations, given, ["y", "z"]), tolerance=1e-6)
    assert found["y"](domain[1]) == pytest.approx(true, rel=1e-6)


def test_a_divisor_in_a_condition():
    given = ["u(x, 0) = 1", f"{hill('t', 37, 0.01)}*diff(u, x)(0, t) = -50", INSULATED[1]]
    found = solved(custom(ROD | {"t": [0, 100]}, "diff(u, t) = diff(u, x, 2)", given, "u"), tolerance=1e-4)
    assert found["u"](0.5, 100) == pytest.approx(1 + HILL_AREA / 2, rel=1e-4)


def test_a_divisor_of_a_whole_vector():
    rates = np.linspace(1, 2, 30)
    found = solved(
        custom({"t": [1, 1e12]}, "t^3*y' = -k*y", "y(1) = 1", "y[30]", parameters={"k": rates}), tolerance=1e-4
    )
    assert found["y"](1e12) == pytest.approx(np.exp(-rates / 2), abs=1e-4)


@pytest.mark.parametrize(
    "source",
    [
        f"50/{hill('c', 0.37, 0.001)}",
        "z",
        f"{25 * HILL_AREA / 9e-3 / math.pi}*(log((c - 0.37)^2 + 1e-10) - log((c - 0.37)^2 + 1e-12))",
    ],
)
def test_a_narrow_load_in_another_unknown(source):
    equations = ["c'' = 0", f"{hill('c', 0.37, 0.001)}*z = 50" if source == "z" else "z = 1", f"-y'' = 1 + {source}"]
    found = solved(
        custom(ROD, equations, ["c(0) = 0", "c(1) = 1", "y(0) = 0", "y(1) = 0"], ["c", "z", "y"]), tolerance=1e-4
    )
    assert found["y"](0.25) == pytest.approx(0.25 * (0.375 + 0.63 * 0.05 * HILL_AREA), rel=1e-4)


def test_tight_binding():
    free = "(L - 1.99 - 1e-9 + sqrt((L + 1.99 + 1e-9)^2 - 4*1.99*L))/2"
    half = math.acos(0.99)
    found = gained(f"100*{free}", 365, parameters={"L": "1 + sin(2*pi*(t - 110)/365)"})
    assert found == pytest.approx(100 * 365 / math.pi * (math.sin(half) - 0.99 * half), abs=0.04)


def test_a_barrier_in_a_nonlinear_equation():
    barrier = custom({"x": [0, 12]}, "0.05*diff((1 + y)*y', x) - sin(x)*(1 + y)*y' = 0", ["y(0) = 0", "y(12) = 1"])
    assert solved(barrier, tolerance=1e-4)["y"](7) == pytest.approx(math.sqrt(2.5) - 1, abs=1e-4)


@pytest.mark.parametrize(
    ("source", "unknown"),
    [
        ("1e18*(1 - exp(-1e-18*y'))", "y"),
        ("lamp*1e18*(1 - exp(-1e-18*y))", "y"),
        ("(y > 0.1)*1e18*(1 - exp(-1e-18*y))", "y"),
        ("sum(1e18*(1 - exp(-1e-18*y)))", "y[30]"),
    ],
)
def test_a_formula_that_cancels_is_declined_whatever_else_it_holds(source, unknown):
    more = {"parameters": {"lamp": {"points": [0, 2, 5], "values": [1, 2, 1]}}} if "lamp" in source else {}
    counted = custom({"t": [0, 5]}, ["y' = -y", f"z' = {source}"], ["y(0) = 1", "z(0) = 1"], [unknown, "z"], **more)
    with pytest.raises(fracreg.RunError, match="cancels"):
        solved(counted)


def test_a_delay_that_reads_a_strip():
    cooling, start = "caputo(u, 0.5, t) = diff(u, x, 2)", "300 + 30*cos(pi*x)"
    found = solved(custom(ROD | {"t": [0, 1e12]}, cooling, [f"u(x, 0) = {start}", *INSULATED], "u"), tolerance=1e-4)
    assert found["u(x, t - 1000)"](0, 1000.01) == pytest.approx(300 + 30 * erfcx(0.1 * math.pi**2), rel=1e-4)


def test_a_product_of_waves_counts_as_many():
    scope = Scope([Axis("t", 0, 1)])
    few, many = ("*".join(f"cos({2**power}*t)" for power in range(count)) for count in (3, 7))
    assert not interfering([scope.formula("few", few)], "t")
    assert len(interfering([scope.formula("many", many)], "t")) == 7


def test_a_bounded_kernel_beside_a_rate_on_a_ring():
    damped = "diff(u, t) + caputo_fabrizio(u, 0.5, t) + fractional_laplacian(u, 1.5) = 0"
    found = solved(custom(RING | {"t": [0, 1]}, damped, "u(x, 0) = cos(x)", "u", periodic=["x"]))
    # Its transform is (s + 3)/(s^2 + 4 s + 1).
    root = math.sqrt(3)
    assert found["u"](0, 1) == pytest.approx(math.exp(-2) * (math.cosh(root) + math.sinh(root) / root), abs=1e-8)


@pytest.mark.parametrize(
    ("pulse", "area"),
    [
        ("(t/61)^3000/exp(3000*(t/61 - 1))", 61 * math.exp(3000 + math.lgamma(3001) - 3001 * math.log(3000))),
        ("1000*exp(300*t*log(18300) - 18300)*rgamma(300*t + 1)", 10 / 3),
    ],
)
def test_opposed_factors_in_a_quotient_or_with_a_factorial(pulse, area):
    assert gained(pulse, 100) == pytest.approx(area, abs=0.01)


@pytest.mark.parametrize(
    ("rate", "constant"),
    [
        ("800^t*exp(-800)/gamma(t + 1)", 0),
        ("t^200*exp(-t)*rgamma(201)", 0),
        ("c*t^200*exp(-t)", "1/gamma(201)"),
        ("c*(exp(t) - 1)", "0.1^400"),
    ],
)
def test_a_factor_that_underflows_beside_one_that_overflows_is_refused(rate, constant):
    with pytest.raises(fracreg.StudyError, match="one exp"):
        solved(custom({"t": [0, 1200]}, f"y' = {rate}", "y(0) = 1", parameters={"c": constant}))


def test_a_constant_that_underflows_is_otherwise_0():
    growth = custom({"t": [0, 4]}, "y' = 1 + c + c*t*y", "y(0) = c", parameters={"c": "1/(1 + exp(1000))"})
    assert solved(growth)["y"](4) == pytest.approx(4)


@pytest.mark.parametrize(("clock", "gain"), [("t", math.pi * 1e-3), ("y", math.pi * 1e-3 / math.sqrt(2))])
def test_a_steep_factor_that_is_a_long_vector(clock, gain):
    equation = f"(1e-6 + a*({clock} - 41)^2)*(y' - 1) = 1e-6"
    many = custom({"t": [0, 100]}, equation, "y(0) = 0", "y[30]", parameters={"a": np.tile([1.0, 2.0], 15)})
    assert solved(many, tolerance=1e-6)["y[0]"](100) == pytest.approx(100 + gain, rel=1e-6)


def test_a_fractional_laplacian_of_a_tiny_order():
    torsion = custom({"x": [-1, 1]}, "fractional_laplacian(y, 0.02) = 1", ["y(-1) = 0", "y(1) = 0"])
    assert solved(torsion)["y"](0) == pytest.approx(1 / math.gamma(1.02), rel=1e-8)


def test_rows_of_a_table_that_floats_barely_tell_apart_are_refused():
    table = {"points": [0, 5, 5 + 1e-15, 10], "values": [0, 0, 1, 1]}
    with pytest.raises(fracreg.StudyError, match="barely tell apart"):
        solved(custom({"t": [0, 10]}, "y' = f(t)", "y(0) = 0", parameters={"f": table}))


def test_a_threshold_near_the_crest_of_a_cubic_table():
    times = np.linspace(0, 100, 11)
    table = {"points": times, "values": 1 - (times - 37) ** 2 / 1e4, "interpolation": "cubic"}
    found = solved(
        custom({"t": [0, 100]}, "y' = 1 + 50*(T > 0.999999)", "y(0) = 0", parameters={"T": table}), tolerance=1e-6
    )
    assert found["y"](100) == pytest.approx(110, rel=1e-6)


def test_a_delay_brings_back_a_small_pulse_on_a_background():
    equations = [
        "w = 300 + 0.05*exp(-((t - 7)/0.02)^2)",
        "diff(u, t) = diff(u, x, 2) + 1 + 1000*(w(x, t - 30.3) - 300)",
    ]
    rod = custom(ROD | {"t": [0, 100]}, equations, ["u(x, 0) = 0", *INSULATED], ["w", "u"], history={"w": 300})
    assert solved(rod, tolerance=1e-3)["u"](0.5, 100) == pytest.approx(100 + math.sqrt(math.pi), rel=1e-3)


def test_a_barrier_at_third_order():
    given = ["y(0) = 0", "y'(0) = 0", "y'(12) = 1"]
    found = solved(custom({"x": [0, 12]}, "0.03*diff(y, x, 3) - sin(x)*y'' = 0", given), tolerance=1e-6)
    assert found["y"](7) == pytest.approx((7 - math.pi) / 2, abs=1e-5)


@pytest.mark.parametrize("amount", ["lamp", "fractional_integral(exp(-t), 0.5)", "fractional_integral(y^2, 1)"])
def test_a_formula_of_a_table_or_an_operator_that_cancels_is_declined(amount):
    more = {"parameters": {"lamp": {"points": [0, 2, 5], "values": [1, 2, 1]}}} if amount == "lamp" else {}
    equations = ["y' = -y", f"z' = 1e18*(1 - exp(-1e-18*{amount}))"]
    with pytest.raises(fracreg.RunError, match="cancels"):
        solved(custom({"t": [0, 5]}, equations, ["y(0) = 1", "z(0) = 1"], ["y", "z"], **more))


def test_a_faint_bessel_function_drives_a_resonance():
    string = "diff(u, t, 2) = 1e4*diff(u, x, 2) + 5*cos(pi*x)*besselj(0, 100*pi*t)"
    given = ["u(x, 0) = 1", "diff(u, t)(x, 0) = 0.1", *INSULATED]
    found = solved(custom(ROD | {"t": [0, 2]}, string, given, "u"), tolerance=1e-4)
    # The convolution of a sine with J0 of the same pace is t times J1.
    assert found["u"](0, 2) == pytest.approx(1.2 + 10 / (100 * math.pi) * j1(200 * math.pi), abs=1e-4)


def test_a_barrier_that_no_constant_passes_is_declined():
    radial = custom({"x": [0, 12]}, "0.01*y'' - sin(x)*(y' - y/(1 + x)) = 0", ["y(0) = 0", "y(12) = 13"])
    with pytest.raises(fracreg.RunError, match="deep barrier"):
        solved(radial, tolerance=1e-6)


def test_a_reaction_whose_rate_is_an_unknown_that_vanishes():
    equations, given = (
        ["w'' = 0", "-1e-8*y'' + 1e8*w^2*(y - 1) = 1"],
        ["w(0) = -0.37", "w(1) = 0.63", "y(0) = 1", "y(1) = 1"],
    )
    peak = quad(lambda s: math.cosh(2 * s) ** -0.5, 0, 100)[0]
    assert solved(custom(ROD, equations, given, ["w", "y"]), tolerance=1e-3)["y"](0.37) == pytest.approx(
        1 + peak, rel=1e-3
    )


def test_a_factor_that_touches_0_is_no_divisor():
    seasonal = solved(custom({"t": [0, 20]}, "y' = -0.1*(1 + sin(t))*y", "y(0) = 1"))
    assert not seasonal.problem.analysis.divisions
    assert seasonal["y"](20) == pytest.approx(math.exp(-0.1 * (21 - math.cos(20))), abs=1e-8)


def test_a_resonance_whose_real_and_imaginary_parts_are_unknowns():
    parts = ["(t - 37)*(p - 1) - 1e-4*(q - 1) = -1e-3", "1e-4*(p - 1) + (t - 37)*(q - 1) = 0"]
    equations = [*parts, "caputo(u, 0.7, t) = diff(u, x, 2) + q"]
    rod = custom(ROD | {"t": [0, 100]}, equations, ["u(x, 0) = 0", *INSULATED], ["p", "q", "u"])
    assert solved(rod, tolerance=1e-3)["q"](0.5, 37) == pytest.approx(11, abs=0.011)


def test_the_cusp_at_a_point_source_is_right_or_declined():
    ring = custom(RING, "fractional_laplacian(y, 1.2) + y = diff(heaviside(x - 1), x)", [], periodic=["x"])
    with pytest.raises(fracreg.RunError, match="inaccurate"):
        solved(ring, tolerance=1e-2)
    assert solved(ring, tolerance=0.1)["y"](1) == pytest.approx(1.53861, rel=0.1)  # By its Fourier series.
