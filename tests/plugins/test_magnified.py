"""What is too faint for error control, until the problem magnifies it. A truth with no source is a closed form."""

import math

import numpy as np
import pytest
from scipy.linalg import expm
from scipy.special import erf, gamma, i0, j0, j1, y0, y1

import fracreg
from support import custom

ROD = {"x": [-1, 1], "t": [0, 1]}
INSULATED = "boundary(normal_derivative(u)) = 0"
DELTA = "diff(heaviside(x), x)"


def solved(equation, **tables):
    return fracreg.solve({"equation": equation, **tables})


@pytest.mark.parametrize(
    ("source", "conditions"),
    [
        ("0", [f"u(x, 0) = {DELTA}", INSULATED]),
        ("0", ["u(x, 0) = 0", "u(-1, t) = 0", "diff(u, x)(1, t) = diff(heaviside(t - 0.5), t)"]),
        ("0", ["u(x, 0) = 0", "boundary(normal_derivative(u)) = diff(heaviside(t - 0.5), t)"]),
        (f"integral(u + u*{DELTA}, x)", ["u(x, 0) = 1", INSULATED]),
    ],
)
def test_an_impulse_is_never_dropped(source, conditions):
    with pytest.raises(fracreg.StudyError, match="impulse"):
        solved(custom(ROD, f"diff(u, t) = diff(u, x, 2) + {source}", conditions, "u"))


def test_riemann_and_liouville_keep_the_impulse_of_an_initial_corner():
    equation = "diff(u, t) = 1e-12*riemann_liouville(diff(u, x, 2), 0.3, t)"
    tent = custom(ROD, equation, ["u(x, 0) = 1 - abs(x)", "boundary(u) = 0"], "u")
    assert solved(tent)["u"](0, 1) == pytest.approx(1 - 1e-6 / gamma(1.35), rel=1e-8)


def test_a_loop_amplifies_what_it_carries():
    walls = ["u(x, 0) = 1 + 1e-6*2^(-x)", "u(0, t) = 2*u(1, t) - 1"]
    loop = custom({"x": [0, 1], "t": [0, 20]}, "diff(u, t) + diff(u, x) = 0", walls, "u")
    assert solved(loop, tolerance=1e-4)["u"](0, 20) == pytest.approx(1 + 1e-6 * 2**20, rel=1e-4)


def test_crossed_slopes_make_a_wave_grow():
    equations = ["diff(u, t) = 0.05*diff(u, x, 2) + diff(v, x)", "diff(v, t) = 0.05*diff(v, x, 2) - diff(u, x)"]
    given = ["u(x, 0) = 1 + 1e-7*cos(10*x)", "v(x, 0) = 1 + 1e-7*sin(10*x)", INSULATED, "boundary(v) = 1"]
    streams = custom({"x": [0, "2*pi"], "t": [0, 3]}, equations, given, ["u", "v"])
    assert solved(streams, tolerance=1e-3)["u"](0, 3) == pytest.approx(1 + 1e-7 * math.exp(15), rel=1e-3)


def test_a_fractional_laplacian_may_feed_what_diffusion_damps():
    equation = "diff(u, t) = 0.1*diff(u, x, 2) + 2*spectral_laplacian(u, 1) - 6*(u - 1)"
    flame = custom({"x": [0, "pi"], "t": [0, 4]}, equation, ["u(x, 0) = 1 + 1e-7*cos(10*x)", INSULATED], "u")
    assert solved(flame, tolerance=1e-3)["u"](0, 4) == pytest.approx(1 + 1e-7 * math.exp(16), rel=1e-3)


def test_passes_do_not_agree_on_a_seed_that_newtons_method_spoilt():
    equation = "diff(u, t) = (-1.2 + 0.008*t)*(u - 1) - 2*diff(u, x, 2) - diff(u, x, 4)"
    given = ["u(x, 0) = 1 + 1e-9*cos(x)", INSULATED, "diff(u, x, 3)(0, t) = 0", "diff(u, x, 3)(40*pi, t) = 0"]
    found = solved(custom({"x": [0, "40*pi"], "t": [0, 100]}, equation, given, "u"), tolerance=1e-3)
    assert found["u"](0, 100) == pytest.approx(1 + 1e-9 * math.exp(20), rel=1e-3)


def test_faint_ringing_is_followed_for_any_observed_formula():
    spring = custom({"t": [0, 1]}, "y'' + 1e6*y = 1e6*t^3", ["y(0) = 0", "y'(0) = 0"])
    found = solved(spring, observe={"force": "1e6*(t^3 - y)"}, tolerance=1e-4)
    assert found["force"](0.74) == pytest.approx(4.44 - 6e-3 * math.sin(740), rel=1e-4)


def test_faint_ringing_is_followed_for_a_term_that_rectifies_it():
    equations, rest = ["y'' = 1e8*(t - y)", "w' = 1e8*(t - y)^2 + 1"], ["y(0) = 0", "y'(0) = 0", "w(0) = 0"]
    found = solved(custom({"t": [0, 0.1]}, equations, rest, ["y", "w"]), tolerance=1e-3)
    assert found["w"](0.1) == pytest.approx(0.15 - math.sin(2e3) / 4e4, rel=1e-3)


def test_faint_ringing_drives_another_mode():
    starts = ["y(0) = 1", "y'(0) = 0", "z(0) = 1 + 1e-5", "z'(0) = 0"]
    stages = custom({"t": [0, 3000]}, ["y'' + y = z", "z'' + z = 1"], starts, ["y", "z"])
    assert solved(stages, tolerance=1e-3)["y"](2895) == pytest.approx(1 + 5e-6 * 2895 * math.sin(2895), abs=1e-3)


def test_a_two_point_problem_resonates():
    cavity = custom({"x": [0, 1]}, "y'' + 97.39^2*y = 97.39^2*x^2", ["y(0) = 0", "y(1) = 1"])
    true = 0.25 - 2 / 97.39**2 * (1 - 1 / math.cos(97.39 / 2))
    assert solved(cavity, tolerance=1e-3)["y"](0.5) == pytest.approx(true, abs=1e-3)
    with pytest.raises(fracreg.RunError, match="too often to follow"):
        solved(cavity | {"equations": "y'' + 1e16*y = 1e16*x^2"})


def test_a_screened_plane_source():
    equation = f"diff(u, t) = 1e-10*diff(diff(u, x, 2), t) + 2e-5*{DELTA}"
    found = solved(custom(ROD, equation, ["u(x, 0) = 300", INSULATED], "u"), tolerance=1e-4)
    assert found["u"](0, 1) == pytest.approx(301, rel=1e-4)


def test_an_observed_slope_in_a_layer_below_the_tolerance():
    tent = custom(ROD, "diff(u, t) = 1e-10*diff(u, x, 2)", ["u(x, 0) = 1 - abs(x)", "boundary(u) = 0"], "u")
    found = solved(tent, observe={"slope": "diff(u, x)"}, tolerance=1e-3)
    assert found["slope"](1e-5, 1) == pytest.approx(-erf(0.5), abs=1e-3)


def test_a_wall_keeps_an_initial_value_that_barely_differs():
    """The truth is by Laplace inversion."""
    walls = ["u(x, 0) = where(x < 1, 300, 300.0002)", "diff(u, x)(0, t) = 0", "diff(u, t)(1, t) = -diff(u, x)(1, t)"]
    bath = custom({"x": [0, 1], "t": [0, 1]}, "diff(u, t) = diff(u, x, 2)", walls, "u")
    assert solved(bath)["u"](1, 0.01) == pytest.approx(300.0001793, rel=1e-8)


def test_a_delay_carries_the_side_of_a_jump():
    echo = custom({"t": [0, 3]}, "y = 0.5*y(t - 1) + (t >= 0.5)", []) | {"history": {"y": 0}}
    np.testing.assert_allclose(solved(echo)["y"]([0.5, 1.5, 2.5]), [1, 1.5, 1.75], rtol=1e-8)


def test_the_wave_along_the_free_edge_of_a_plate():
    """Konenkov, Soviet Physics Acoustics 6, 1960, with Poisson's ratio 0.3."""
    edges = ["y''(0) - 0.3*y(0) = 0", "diff(y, x, 3)(0) - 1.7*y'(0) = 0", "y(2000) = 0", "y'(2000) = 0"]
    plate = custom({"x": [0, 2000]}, "diff(y, x, 4) - 2*y'' + y = E*y", edges)
    found = solved(plate | {"eigenvalues": {"name": "E", "count": 1}}, tolerance=1e-5)
    assert found.eigenvalues == pytest.approx([0.7 * (2 * math.sqrt(0.58) - 0.1)], rel=1e-5)


def test_a_short_lag_makes_a_faint_swing_grow():
    """The truth is the residue at the root of s² + exp(-s/10) near i."""
    chatter = custom({"t": [0, 252]}, "y'' + y(t - 0.1) = 1", "y'(0) = 0", history={"y": "1 + 1e-6"})
    assert solved(chatter, tolerance=1e-4)["y"](252) == pytest.approx(1.26699, rel=1e-4)


def test_a_component_that_dies_out_does_not_hold_up_the_rest():
    def compartments(t, y):
        return [-1.5 * y[0], 1.5 * y[0] - 0.01 * y[1]]

    found = fracreg.solve_ivp(compartments, (0, 1e4), [100, 0], order=[1, 0.35])
    assert found["y"](100)[0] == pytest.approx(100 * math.exp(-150), rel=1e-5)
    assert len(found.edges[0]) < 300


def test_a_narrow_patch_under_a_fractional_laplacian():
    """The truth integrates Riesz's Green function, log((1 + sqrt(1 - s²))/|s|)/π at the centre, over the patch."""
    patch = custom({"x": [-1, 1]}, "fractional_laplacian(y, 1) = 50*(abs(x) < 0.01)", ["y(-1) = 0", "y(1) = 0"])
    truth = 100 / math.pi * (0.01 * math.acosh(100) + math.asin(0.01))
    assert solved(patch, tolerance=1e-6)["y"](0) == pytest.approx(truth, rel=1e-6)


def test_negative_damping_in_a_long_vector():
    chain = custom({"t": [0, 140]}, "y'' - 0.2*y' + y = 1", ["y(0) = 1.0000001", "y'(0) = 0"], "y[60]")
    found = fracreg.solve({"equation": chain, "tolerance": 1e-4})["y"](138.6)
    np.testing.assert_allclose(found, 1.102435743, atol=1e-4)  # The closed form.


@pytest.mark.parametrize(("start", "stop", "rate"), [(1, 1e6, 1), (1e-6, 2e-6, 20**0.5)])
def test_growth_under_hadamards_derivative_is_as_fast_at_any_time(start, stop, rate):
    growing = custom({"t": [start, stop]}, f"caputo_hadamard(y, 0.5) = {rate}*(y - 1)", f"y({start}) = 1.0000001")
    root = rate * math.sqrt(math.log(stop / start))
    found = fracreg.solve({"equation": growing, "tolerance": 1e-4})["y"](stop)
    assert found == pytest.approx(1 + 1e-7 * math.exp(root**2) * math.erfc(-root), rel=1e-4)


def test_a_threshold_that_is_crossed_by_less_than_the_tolerance():
    equations, starts = ["y'' = -y", "caputo(z, 0.5) = (y > 0.99995)"], ["y(0) = 0", "y'(0) = 1", "z(0) = 0"]
    found = solved(custom({"t": [0, 3]}, equations, starts, ["y", "z"]), tolerance=1e-4)
    assert found["z"](1.575) == pytest.approx(2 * math.sqrt((1.575 - math.asin(0.99995)) / math.pi), rel=1e-4)


def test_a_small_order_undamps_a_faint_swing():
    """The truth is by Laplace inversion."""
    swing = custom({"t": [0, 48]}, "y'' + 1e4*(y - 1) = 2000*caputo(y, 0.015)", ["y(0) = 1 + 1e-8", "y'(0) = 0"])
    assert solved(swing, tolerance=1e-5)["y"](48) == pytest.approx(0.993776, abs=1e-5)


def test_a_kernel_undamps_a_faint_wave():
    """The truth is that of the three linear equations which the wave obeys."""
    equation = "diff(u, t, 2) = 100*diff(u, x, 2) + 30*convolution(exp(-30*t), diff(u, t))"
    given = ["u(x, 0) = x + 1e-7*sin(pi*x)", "diff(u, t)(x, 0) = 0", "u(0, t) = 0", "u(1, t) = 1"]
    found = solved(custom({"x": [0, 1], "t": [0, 50]}, equation, given, "u"), tolerance=1e-4)
    assert found["u"](0.5, 50) == pytest.approx(0.515044, abs=1e-4)


def test_a_kernel_feeds_an_overtone_and_damps_the_lowest_wave():
    """The truth is that of the four linear equations which the overtone obeys."""
    kernel = "convolution(400*exp(-400*t) - 100*exp(-100*t), diff(u, t))"
    equation = f"diff(u, t, 2) + 9*diff(u, t) = 900*diff(u, x, 2) + 40*{kernel}"
    given = ["u(x, 0) = 1 + 1e-6*sin(2*pi*x)", "diff(u, t)(x, 0) = 0", "u(0, t) = 1", "u(1, t) = 1"]
    found = solved(custom({"x": [0, 1], "t": [0, 1.4]}, equation, given, "u"), tolerance=1e-3)
    rates = np.array([[0, 1, 0, 0], [-3600 * math.pi**2, -9, 40, -40], [0, 400, -400, 0], [0, 100, 0, -100]])
    times = np.linspace(1.36, 1.4, 5)
    truth = np.array([1e-6 * expm(each * rates)[0, 0] for each in times])
    assert np.abs(truth).max() > 1e-2
    assert found["u"](0.25, times) == pytest.approx(1 + truth, abs=1e-3)


def test_a_faint_ripple_resonates_with_an_integral():
    """It is y'' + 1e4*(y - 1) = 1e-2*cos(100*t) in disguise."""
    circuit = custom({"t": [0, 40]}, "y' + 1e4*fractional_integral(y, 1) = 1e4*t + 1e-4*sin(100*t)", "y(0) = 1")
    assert solved(circuit, tolerance=1e-4)["y"](39.98) == pytest.approx(1 + 5e-5 * 39.98 * math.sin(3998), abs=1e-4)


def test_a_faint_wave_resonates_in_a_loop():
    equation = "diff(u, t) + diff(u, x) = 2e-5*sin(10*pi*(x - t))"
    loop = custom({"x": [0, 1], "t": [0, 30]}, equation, ["u(x, 0) = 1", "u(0, t) = u(1, t)"], "u")
    assert solved(loop, tolerance=1e-4)["u"](0.05, 30) == pytest.approx(1.0006, abs=1e-4)


@pytest.mark.parametrize(
    ("equation", "stop", "truth"),
    [
        ("y'' + 1e4*(y - 1) = 1e-3*caputo(sin(100*t), 0.5)", 20, 1.000918),
        ("y'' + 1681*(y - 1) = 1681*5e-6*tanh(50*sin(t))", 200, 0.999553),
    ],
)
def test_a_faint_forcing_resonates_under_an_operator_or_by_a_harmonic(equation, stop, truth):
    """The truths are by Duhamel's integral."""
    swing = custom({"t": [0, stop]}, equation, ["y(0) = 1", "y'(0) = 0"])
    assert solved(swing, tolerance=1e-4)["y"](stop) == pytest.approx(truth, abs=1e-4)


def test_a_faint_load_resonates_under_a_spectral_laplacian():
    equation = "spectral_laplacian(y, 1) - 128.8053*y = (pi - 128.8053)*sin(pi*x) + 1e-3*x*(1 - x)"
    waves = np.arange(1, 2000, 2) * math.pi
    truth = 1 + 1e-3 * (8 / waves**3 * np.sin(waves / 2) / (waves - 128.8053)).sum()
    found = solved(custom({"x": [0, 1]}, equation, "boundary(y) = 0"), tolerance=1e-4)
    assert found["y"](0.5) == pytest.approx(truth, abs=1e-4)


def test_growth_magnifies_the_error_of_a_special_function():
    """The solution is y = t, and any other leaves it as exp(t)."""
    equation = "atangana_baleanu(y, 0.5) = y - t + 2*t*mittag_leffler(-t^0.5, 0.5, 2)"
    with pytest.raises(fracreg.RunError, match="inaccurate"):
        solved(custom({"t": [0, 18]}, equation, "y(0) = 0"))


def test_a_softening_spring_magnifies_faint_ringing():
    """The truth is a sum of Bessel functions of 2000*exp(-t/2)."""
    spring = custom({"t": [0, 25]}, "y'' + 1e6*exp(-t)*(y - 1) = 0", ["y(0) = 1.00001", "y'(0) = 0"])
    assert solved(spring, tolerance=1e-4)["y"](25) == pytest.approx(0.998581, abs=1e-4)


def test_a_power_of_a_sine_resonates():
    """A sixteenth of the fifth power has five times the frequency."""
    swing = custom({"t": [0, 50]}, "y'' + 1e4*(y - 1) = 0.03*sin(20*t)^5", ["y(0) = 1", "y'(0) = 0"])
    truth = 1 - 0.03 / 16 * 50 / 200 * math.cos(5000)
    assert solved(swing, tolerance=3e-5)["y"](50) == pytest.approx(truth, abs=3e-5)


def test_the_jumps_of_a_square_wave_add_up():
    """Each adds twice the static deflection to the amplitude."""
    swing = custom({"t": [0, "40*pi"]}, "y'' + 1681*(y - 1) = 1681*5e-6*sign(sin(t))", ["y(0) = 1", "y'(0) = 0"])
    assert solved(swing, tolerance=1e-4)["y"](40 * math.pi) == pytest.approx(1 - 80 * 5e-6, abs=1e-4)


def test_a_wall_with_a_rate_feeds_a_faint_start():
    given = [
        "u(x, 0) = 1 + 1e-7*cosh(25*x)/cosh(25)",
        "diff(u, x)(0, t) = 0",
        "(diff(u, x) - 0.04*diff(u, t))(1, t) = 0",
    ]
    found = solved(custom({"x": [0, 1], "t": [0, 0.02]}, "diff(u, t) = diff(u, x, 2)", given, "u"), tolerance=1e-4)
    assert found["u"](1, 0.02) == pytest.approx(1 + 1e-7 * math.exp(12.5), abs=1e-4)


def test_an_observed_derivative_magnifies_a_faint_ripple():
    circuit = custom({"t": [0, 3]}, "y' = -y + 1e-5*sin(2000*t)", "y(0) = 1")
    found = solved(circuit, tolerance=1e-4, observe={"bend": "y''"})
    assert found["bend"](2) == pytest.approx(math.exp(-2) + 0.02 * math.cos(4000), abs=1e-4)


def test_a_faint_source_feeds_a_wall_with_a_rate():
    given = ["u(x, 0) = 1", "diff(u, x)(0, t) = 0", "diff(u, t)(1, t) = 30*(u(1, t) - 1) + 1e-7"]
    bath = solved(custom({"x": [0, 1], "t": [0, 0.7]}, "diff(u, t) = diff(u, x, 2)", given, "u"), tolerance=1e-4)
    assert bath["u"](1, 0.7) == pytest.approx(1 + 1e-7 * math.expm1(21) / 30, rel=1e-4)


def test_a_faint_source_grows_under_a_mixed_derivative():
    equation, given = "diff(diff(u, x), t) = 400*(u - 1) + 1e-7", ["u(x, 0) = 1", "u(0, t) = 1"]
    found = solved(custom({"x": [0, 1], "t": [0, 1]}, equation, given, "u"), tolerance=1e-4)
    assert found["u"](1, 1) == pytest.approx(1 + 1e-7 / 400 * (i0(40) - 1), rel=1e-4)


def test_a_ripple_whose_phase_is_an_unknown():
    ripple = custom({"t": [0, 2]}, ["z' = 1", "y' = 1 + t + 1e-5*sin(2000*z)"], ["y(0) = 0", "z(0) = 0"], ["y", "z"])
    found = solved(ripple, tolerance=1e-4, observe={"bend": "y''"})
    assert found["bend"](1) == pytest.approx(1 + 0.02 * math.cos(2000), abs=1e-4)


@pytest.mark.parametrize("tolerance", [1e-3, 1e-8])
def test_regrowth_along_a_steady_axis(tolerance):
    fibre = custom({"x": [0, 1]}, ["y' = 320*(x - 0.5)*y", "z' = z"], ["y(0) = 1", "z(1) = 1"], ["y", "z"])
    assert fracreg.solve({"equation": fibre, "tolerance": tolerance})["y"](1) == pytest.approx(1, rel=tolerance)


@pytest.mark.parametrize(("sign", "inlet", "outlet"), [(1, 0, 1), (-1, 1, 0)])
def test_a_seed_that_grows_down_a_steady_stream(sign, inlet, outlet):
    # The roots are 40 and 960, and the second only makes a layer at the outlet.
    given = [f"y({inlet}) = 1 + 1e-8", f"y'({outlet}) = 0"]
    tube = custom({"x": [0, 1]}, f"-1e-3*y'' + {sign}*y' = 38.4*(y - 1)", given)
    found = fracreg.solve({"equation": tube, "tolerance": 1e-3})["y"](outlet)
    assert found == pytest.approx(1 + 1e-8 * math.exp(40) * (1 - 40 / 960), rel=1e-3)


def test_ringing_on_a_trend_in_many_unknowns():
    # No guard finds the modes of so many. The amplitude grows as the stiffness to the power -1/4.
    springs = custom(
        {"t": [0, 25]}, "y'' + 1e4*exp(-t)*(y - 1 - t/25) = 0", ["y(0) = 1.00001", "y'(0) = 0.04"], "y[60]"
    )
    first, last = 200, 200 * math.exp(-12.5)
    swing = math.pi * first / 2 * (j1(first) * y0(last) - y1(first) * j0(last))
    found = fracreg.solve({"equation": springs, "tolerance": 1e-4})["y"](25)
    assert found == pytest.approx(2 + 1e-5 * swing, rel=1e-6)


def test_a_seed_that_rides_on_a_steady_profile():
    given = ["u(x, 0) = 1 + x", "u(0, t) = 1"]
    plate = custom({"x": [0, 1], "t": [0, 1]}, "diff(diff(u, x), t) = 400*(u - 1 - x) + 1e-7", given, "u")
    found = fracreg.solve({"equation": plate, "tolerance": 1e-4})["u"](1, 1)
    assert found == pytest.approx(2 + 1e-7 / 400 * (i0(40) - 1), rel=1e-4)


@pytest.mark.parametrize(
    ("stop", "others", "given"),
    [(math.inf, [], []), (2, ["caputo(z, 0.6 + 0.1*x) = 1 + y"], ["y'(2) = 0", "z(0) = 0"])],
)
def test_regrowth_in_a_river_or_beside_a_memory(stop, others, given):
    # The slow roots are -40, 40 and -40, and the fast ones 1040, 960 and 1040. Each interface passes on a share.
    river = "-1e-3*y'' + y' = where(0.5 < x < 1, 38.4, -41.6)*y"
    equation = custom({"x": [0, stop]}, [river, *others], ["y(0) = 1", *given], ["y", "z"][: 1 + len(others)])
    found = fracreg.solve({"equation": equation, "tolerance": 1e-3})["y"](1)
    assert found == pytest.approx(1080 / 1000 * 920 / 1000, rel=1e-3)


def test_a_thin_layer_beside_a_memory_is_not_taken_for_growth():
    screened = "1e-14*y'' = y - 1 + 0.1*fractional_integral(y - 1, 0.5)"
    film = custom({"x": [0, 1]}, screened, ["y'(0) = -1e6", "y'(1) = 0"])
    assert fracreg.solve({"equation": film, "tolerance": 1e-3})["y"](0) == pytest.approx(1.1, abs=1e-4)


@pytest.mark.parametrize("tolerance", [1e-5, 1e-6])
def test_a_seed_that_outgrows_a_decaying_mode(tolerance):
    """It grows by Mittag-Leffler's function of t^0.8, which for large t is exp(t)/0.8."""
    conditions = ["u(x, 0) = sin(2*pi*x) + 1e-7*sin(pi*x)", "boundary(u) = 0"]
    rod = custom({"x": [0, 1], "t": [0, 20]}, "caputo(u, 0.8, t) = diff(u, x, 2)/pi^2 + 2*u", conditions, "u")
    found = fracreg.solve({"equation": rod, "tolerance": tolerance})
    assert found["u"](0.5, 20) == pytest.approx(1e-7 * math.exp(20) / 0.8, rel=tolerance)
