"""What happens at the start of a long range, and what is read far out. Truths are closed forms."""

import math

import mpmath
import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import erfcx

import fracreg
from support import custom

ROD = {"x": [0, 1]}
WALLS = ["u(0, t) = 0", "u(1, t) = 0"]
INSULATED = ["diff(u, x)(0, t) = 0", "diff(u, x)(1, t) = 0"]
LINE = {"x": [-math.inf, math.inf]}


def solved(equation, **tables):
    return fracreg.solve({"equation": equation, **tables})


def test_a_delay_brings_back_a_fast_start():
    equations, given = ["diff(u, t) = 1e4*diff(u, x, 2)", "w = u(x, t - 10)"], ["u(x, 0) = sin(pi*x)", *WALLS]
    line = custom(ROD | {"t": [0, 12]}, equations, given, ["u", "w"], history={"u": "sin(pi*x)"})
    assert solved(line, tolerance=1e-3)["w"](0.5, 10.00001) == pytest.approx(math.exp(-0.1 * math.pi**2), abs=1e-3)


def test_a_patch_that_is_spared_by_a_rate_from_another_equation():
    equations = ["diff(u, t) = 1e-6*diff(u, x, 2) - 1e6*w^2*u", "diff(w, x, 2) = 0"]
    given = ["u(x, 0) = 1", *INSULATED, "w(0, t) = -0.41", "w(1, t) = 0.59"]
    found = solved(custom(ROD | {"t": [0, 1e4]}, equations, given, ["u", "w"]), tolerance=1e-4)
    assert found["u"](0.41, 1.5) == pytest.approx(math.cosh(3) ** -0.5, abs=1e-4)


def test_a_kernel_that_acts_only_early():
    burst = "diff(u, t) = diff(u, x, 2) - convolution(exp(-t), diff(u, t), t) + exp(-t)"
    found = solved(custom(ROD | {"t": [0, 1e10]}, burst, ["u(x, 0) = 1", *INSULATED], "u"), tolerance=1e-4)
    assert found["u"](0.5, 1e10) == pytest.approx(1.5, rel=1e-5)


def test_a_flux_that_has_faded_long_before_the_end():
    equations, given = ["diff(u, t) = -diff(q, x)", "q = -diff(u, x)"], ["u(x, 0) = sin(pi*x)", *WALLS]
    found = solved(custom(ROD | {"t": [0, 1e5]}, equations, given, ["u", "q"]), tolerance=1e-4)
    assert found["q"](0.1, 0) == pytest.approx(-math.pi * math.cos(0.1 * math.pi), abs=3e-4)


def test_a_saturating_uptake_beside_walls_that_disagree_with_the_start():
    # With v = u/(1 + u) added and taken away again, it is the heat equation.
    equations = ["diff(u, t) = diff(u, x, 2) - u/(1 + u) + v", "v*(1 + u) = u"]
    found = solved(custom(ROD | {"t": [0, 1]}, equations, ["u(x, 0) = 1", *WALLS], ["u", "v"]), tolerance=1e-4)
    assert found["u"](0.5, 0.3) == pytest.approx(4 / math.pi * math.exp(-0.3 * math.pi**2), abs=1e-4)


def test_nonlinear_diffusion_from_a_step_at_a_wall():
    # The uptake by a half-line grows as the root of the time, whatever the diffusivity.
    soaking = "diff(u, t) = diff(exp(u)*diff(u, x), x)"
    given = ["u(x, 0) = 0", "u(0, t) = 1", "diff(u, x)(20, t) = 0"]
    found = solved(custom({"x": [0, 20], "t": [0, 1]}, soaking, given, "u"))
    assert found["u"](0.05, 0.01) == pytest.approx(found["u"](0.5, 1), abs=1e-8)


@pytest.mark.parametrize(
    ("equation", "true"),
    [
        ("t^3*y' = -2*y", math.exp(-1)),
        ("(1e-12 + (t - 3.7e11)^2/1e24)*y' = 1e-18", 1 + math.atan(0.37e6) + math.atan(0.63e6)),
    ],
)
def test_the_factor_of_a_rate_is_as_good_as_a_divisor(equation, true):
    assert solved(custom({"t": [1, 1e12]}, equation, "y(1) = 1"))["y"](1e12) == pytest.approx(true, rel=1e-8)


def test_a_conductance_that_nearly_vanishes_in_a_crack():
    crack = "diff((1e-10 + 1 - exp(-((x - 0.37)/1e-6)^2))*y', x) = 0"
    cuts = [1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1]
    extra = 2e-6 * quad(lambda s: 1 / (1e-10 - math.expm1(-s * s)) - 1, 0, 8, points=cuts, limit=500)[0]
    found = solved(custom(ROD, crack, ["y(0) = 0", "y(1) = 1"]), tolerance=1e-3)
    assert found["y"](0.25) == pytest.approx(0.25 / (1 + extra), abs=1e-3)


@pytest.mark.parametrize(
    ("equation", "first"),
    [
        ("y = 1 + t^0.02 + t^0.037", 1),
        ("y^3 = (1 + t^0.02 + t^0.037)^3", math.nan),
        ("y^3 = (1 + t^0.5 + t^0.37)^3", 1),
    ],
)
def test_a_limit_at_the_start_is_right_or_missing(equation, first, tmp_path):
    study = {"equation": custom({"t": [0, 1]}, equation, [])}
    fracreg.run(study, tmp_path / "limit.nc", workers=0)
    for found in (fracreg.solve(study), fracreg.load(tmp_path / "limit.nc")):
        assert found["y"](0) == pytest.approx(first, nan_ok=True, abs=1e-8)
        assert found["y"](1) == pytest.approx(3)


def test_values_are_given_down_to_the_least_floats():
    found = solved(custom({"t": [0, 10]}, "caputo(y, 0.03) = -y", "y(0) = 1"), tolerance=1e-6)
    times = np.array([0, 1e-300, 1e-100])
    assert found["y"](times) == pytest.approx(1 - times**0.03 / math.gamma(1.03), abs=3e-6)


def test_a_far_profile_that_a_probe_feeds():
    fed = custom({"x": [0, math.inf]}, "y'' = y + y'(0)*exp(-((x - 60000)/9000)^2)", "y(0) = 1")
    assert solved(fed, tolerance=1e-4)["y"](60000) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    ("formula", "place"), [("integral(u*(abs(x) > 100000), x)", 0), ("log(u)", 1e6), ("abs(x)^2.5*u", 1e12)]
)
def test_what_is_observed_beyond_the_mesh_is_not_taken_for_0(formula, place):
    flights = custom(LINE | {"t": [0, 1]}, "diff(u, t) + fractional_laplacian(u, 1.5) = 0", "u(x, 0) = exp(-x^2)", "u")
    tail = math.sqrt(math.pi) * math.gamma(2.5) * math.sin(0.75 * math.pi) / math.pi
    true = {0: 2 * tail / 1.5 * 1e5**-1.5, 1e6: math.log(tail * 1e-15), 1e12: tail}[place]
    try:
        found = solved(flights, tolerance=1e-3, observe={"far": formula}, output={"x": [place], "t": [1]})
    except fracreg.RunError as error:
        assert error.status == "inaccurate"
    else:
        assert found["far"](place, 1) == pytest.approx(true, rel=2e-3)


def test_a_pole_where_floats_are_coarse_is_named():
    cusp = custom(
        ROD | {"t": [0, 1]}, "diff(u, t) = diff(u, x, 2) + abs(x - 0.37)^-0.7", ["u(x, 0) = 0", *INSULATED], "u"
    )
    with pytest.raises(fracreg.RunError, match=r"infinite at x = 0\.37"):
        solved(cusp, tolerance=1e-5)


def test_a_front_that_its_tail_pulls_along_a_half_line():
    given = ["u(x, 0) = (1 + exp(x/sqrt(6)))^-2", "u(0, t) = (1 + exp(-5*t/6))^-2"]
    wave = custom({"x": [0, math.inf], "t": [0, 30]}, "diff(u, t) = diff(u, x, 2) + u*(1 - u)", given, "u")
    assert solved(wave, tolerance=1e-3)["u"](25 * math.sqrt(6), 30) == pytest.approx(0.25, abs=1e-3)


def test_a_tracer_that_spreads_by_seven_decades():
    tracer = custom(LINE | {"t": [0, 86400]}, "diff(u, t) = 1e-9*diff(u, x, 2)", "u(x, 0) = exp(-(x/1e-9)^2)", "u")
    found = solved(tracer, tolerance=1e-4, observe={"mass": "integral(u, x)"})
    assert found["mass"](0, 86400) == pytest.approx(math.sqrt(math.pi) * 1e-9, rel=1e-4)


def test_a_barrier_beside_a_spectral_laplacian():
    equations = ["0.04*y'' - sin(x)*y' = 0", "spectral_laplacian(z, 1.5) = y"]
    given = ["y(0) = 0", "y(12) = 1", "z(0) = 0", "z(12) = 0"]
    with pytest.raises(fracreg.RunError, match="grows back"):
        solved(custom({"x": [0, 12]}, equations, given, ["y", "z"]), tolerance=1e-3)


SERIES = {"k": np.arange(1.0, 201), "a": np.exp(-((np.arange(1.0, 201) / 36) ** 2))}


def pulse(of):
    return f"(0.5 + sum(a*cos(2*pi*k*({of} - 61)/100)))"


def test_a_fourier_pulse_in_an_observed_integral():
    weighed = f"fractional_integral(y*(1 + {pulse('t')}), 1)"
    found = solved(custom({"t": [0, 100]}, "y' = 0", "y(0) = 1", parameters=SERIES), observe={"dose": weighed})
    assert found["dose"](80) == pytest.approx(130, rel=1e-8)


def test_a_fourier_pulse_whose_phase_is_an_unknown():
    equations, given = ["z' = 100", f"-y'' = 1 + {pulse('z')}"], ["z(0) = 0", "y(0) = 0", "y(1) = 0"]
    found = solved(custom(ROD, equations, given, ["y", "z"], parameters=SERIES), tolerance=1e-4)
    assert found["y"](0.25) == pytest.approx(0.25 * 0.75 / 2 + 0.5 * 0.25 * 0.39, abs=1e-5)


def test_a_box_under_the_fractional_laplacian_between_walls():
    # So early, the walls of so long a rod have taken almost nothing, and Cauchy's kernel holds.
    flights, given = "diff(u, t) + fractional_laplacian(u, 1) = 0", ["u(x, 0) = (0.4 < x < 0.6)", *WALLS]
    found = solved(custom(ROD | {"t": [0, 1e-3]}, flights, given, "u"), tolerance=1e-3)
    assert found["u"](0.401, 1e-3) == pytest.approx((math.atan(1) + math.atan(199)) / math.pi, abs=1e-3)


def test_a_box_under_a_capacity_that_holds_the_unknown():
    warming, given = "(1 + u^2)*diff(u, t) = diff(u, x, 2)", ["u(x, 0) = (0.4 < x < 0.6)", *INSULATED]
    level = solved(custom(ROD | {"t": [0, 5]}, warming, given, "u"), tolerance=1e-6)["u"](0.1, 5)
    assert level + level**3 / 3 == pytest.approx(0.2 * 4 / 3, abs=1e-6)


def test_an_integral_that_feeds_a_nonlinear_field():
    fed = "diff(u, t) = diff((1 + u^2)*diff(u, x), x) - 30*integral(u, x)*(1 + cos(pi*x))"
    found = solved(custom(ROD | {"t": [0, 1]}, fed, ["u(x, 0) = 1", *INSULATED], "u"))
    assert found["integral(u, x)"](0, 0.05) == pytest.approx(math.exp(-1.5), abs=1e-8)


@pytest.mark.parametrize(
    ("order", "wall", "gain"),
    [
        (0.95, "u(0, t)", lambda q: 1),
        (1.15, "u(0, t)", lambda q: 1),
        (1.4, "u(0, t) - 0.1*diff(u, x)(0, t)", lambda q: 1 / (1 + 0.1 * q)),
    ],
)
def test_a_pulse_at_a_wall_with_an_order_near_or_above_1(order, wall, gain):
    given = ["u(x, 0) = 0", f"{wall} = (t < 0.5)", *["diff(u, t)(x, 0) = 0"] * (order > 1)]
    signal = custom({"x": [0, math.inf], "t": [0, 1]}, f"caputo(u, {order}, t) = diff(u, x, 2)", given, "u")

    def step(t):
        return mpmath.invertlaplace(lambda s: gain(s ** (order / 2)) * mpmath.exp(-0.1 * s ** (order / 2)) / s, t)

    assert solved(signal)["u"](0.1, 0.7) == pytest.approx(float(step(0.7) - step(0.2)), abs=1e-8)


def test_a_strain_that_is_an_unknown_and_has_a_corner():
    equations = ["s + 0.3*caputo(s, 0.93) = e + 2*caputo(e, 0.93)", "e = min(t, 1)"]
    found = solved(custom({"t": [0, 10]}, equations, ["s(0) = 0", "e(0) = 0"], ["s", "e"]))

    def ramp(t):
        return mpmath.invertlaplace(lambda s: (1 + 2 * s**0.93) / (1 + 0.3 * s**0.93) / s**2, t)

    assert found["s"](1.5) == pytest.approx(float(ramp(1.5) - ramp(0.5)), abs=2e-8)


def test_a_tempered_order_near_1_opens_with_an_ordinary_step():
    found = solved(custom({"t": [0, 3]}, "tempered_caputo(y, 0.99, 0.5) = -y + (t > 1)", "y(0) = 1"), tolerance=1e-4)
    assert len(found.edges[0]) < 60


def test_two_fields_of_nearly_equal_orders_after_a_step_at_a_wall():
    equations = [
        "caputo(u, 0.89, t) + 0.5*caputo(u, 0.959, t) = diff(u, x, 2) - 5*(u - v)",
        "caputo(v, 0.873, t) = 5*(u - v)",
    ]
    given = ["u(x, 0) = 0", "v(x, 0) = 0", "u(0, t) = (t > 0.5)", INSULATED[1]]

    def transform(s):
        share = 5 / (s**0.873 + 5)
        return share / s / mpmath.cosh(mpmath.sqrt(s**0.89 + 0.5 * s**0.959 + 5 * (1 - share)))

    found = solved(custom(ROD | {"t": [0, 3]}, equations, given, ["u", "v"]))
    assert found["v"](1, 2) == pytest.approx(float(mpmath.invertlaplace(transform, 1.5)), abs=1e-8)


def test_cahn_and_hilliard_between_insulated_walls():
    # So faint a wave grows at the linear rate k^2 - k^4/2.
    mixture = "diff(u, t) = diff((3*u^2 - 1)*diff(u, x), x) - 0.5*diff(u, x, 4)"
    walls = [f"diff(u, x, {order})({end}, t) = 0" for order in (1, 3) for end in (0, "pi")]
    found = solved(custom({"x": [0, math.pi], "t": [0, 2]}, mixture, ["u(x, 0) = 1e-4*cos(x)", *walls], "u"))
    assert found["u"](0, 2) == pytest.approx(1e-4 * math.e, rel=1e-6)


def test_a_long_vector_from_rest_with_one_stiff_component():
    rates = np.where(np.arange(600) == 7, 1e3, 1.0)
    many = custom({"t": [0, 100]}, "caputo(y, 0.5) = k*(1 - y)", "y(0) = 0", "y[600]", parameters={"k": rates})
    assert solved(many, tolerance=1e-5)["y"](1e-6) == pytest.approx(1 - erfcx(1e-3 * rates), abs=1e-5)


def test_ions_between_blocking_walls_settle_as_boltzmann_says():
    ions = {"p": "+", "n": "-"}
    equations = [f"diff({c}, t) = diff(diff({c}, x) {sign} {c}*diff(f, x), x)" for c, sign in ions.items()]
    walls = [f"(diff({c}, x) {sign} {c}*diff(f, x))({end}, t) = 0" for c, sign in ions.items() for end in (0, 1)]
    given = ["p(x, 0) = 1", "n(x, 0) = 1", "f(0, t) = -1", "f(1, t) = 1", *walls]
    cell = custom(ROD | {"t": [0, 2]}, [*equations, "-0.01*diff(f, x, 2) = p - n"], given, ["p", "n", "f"])
    found = solved(cell, tolerance=1e-4)
    assert found["p"](0, 2) / found["p"](1, 2) == pytest.approx(math.exp(2), rel=1e-3)
    assert len(found.edges[1]) < 100
