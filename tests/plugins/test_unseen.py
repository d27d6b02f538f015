"""Layers, modes and sides of a jump that no pass would show by itself. A truth with no source is a closed form."""

import math

import mpmath
import numpy as np
import pytest
from scipy.linalg import expm
from scipy.special import erfcx, gamma

import fracreg
from support import custom

LINE = {"x": [-math.inf, math.inf]}


def solved(equation, **tables):
    return fracreg.solve({"equation": equation, **tables})


def insulated(end, *names):
    return [f"diff({name}, x)({wall}, t) = 0" for name in names for wall in (0, end)]


def test_a_steady_density_with_a_power_law_tail():
    cauchy = custom(LINE, "y'' + diff(2*x/(1 + x^2)*y, x) = 0", "integral(y) = 1")
    assert solved(cauchy, tolerance=1e-6)["y"](0) == pytest.approx(1 / math.pi, rel=1e-6)


@pytest.mark.parametrize(
    ("start", "potential", "wall"),
    [
        (-1000, "2/cosh(x)^2", "y(-1000) = 0"),
        (-1e4, "2*(abs(x) < pi/4)", "y(-1e4) = 0"),
        (0, "2/cosh(x)^2", "y'(0) = 0"),
        (0, "0", "y'(0) + y(0) = 0"),
    ],
)
def test_a_narrow_ground_state_in_a_wide_box(start, potential, wall):
    stop = -start or 1e4
    box = custom({"x": [start, stop]}, f"-y'' - {potential}*y = E*y", [wall, f"y({stop}) = 0"])
    found = solved(box | {"eigenvalues": {"name": "E", "count": 1}}, tolerance=1e-5)
    assert found.eigenvalues == pytest.approx([-1], rel=1e-5)


def test_a_wall_with_a_rate_of_its_own_keeps_its_initial_value():
    """A sheet in a stirred bath. The truth is by Laplace inversion."""
    walls = ["u(x, 0) = (x < 1)", "diff(u, x)(0, t) = 0", "diff(u, t)(1, t) = -diff(u, x)(1, t)"]
    sheet = custom({"x": [0, 1], "t": [0, 1]}, "diff(u, t) = diff(u, x, 2)", walls, "u")
    assert solved(sheet, tolerance=1e-4)["u"](1, 0.1) == pytest.approx(0.2764203617, abs=1e-4)
    with pytest.raises(fracreg.RunError, match="a rate of its own"):
        solved(sheet | {"equations": "diff(u, t) = diff(u, x, 2) + 2/x*diff(u, x)"})


@pytest.mark.parametrize("across", [{}, {"y": [0, 1]}])
def test_the_thin_layer_at_a_plane_source(across):
    domain = {"x": [-1, 1], **across, "t": [0, 10]}
    start = f"u({', '.join(list(domain)[:-1])}, 0) = 300"
    equation = "diff(u, t) = 1e-9*laplacian(u) + 1e-4*diff(heaviside(x), x)"
    found = solved(custom(domain, equation, [start, "boundary(normal_derivative(u)) = 0"], "u"), tolerance=1e-3)
    assert found["u"](*[0] * (len(domain) - 1), 10) == pytest.approx(300 + 10 / math.sqrt(math.pi), rel=1e-3)


def test_the_thin_layer_at_a_corner():
    walls = ["u(x, 0) = 1 - abs(x)", "boundary(u) = 0"]
    tent = custom({"x": [-1, 1], "t": [0, 10]}, "diff(u, t) = 1e-12*diff(u, x, 2)", walls, "u")
    assert solved(tent)["u"](0, 10) == pytest.approx(1 - 2 * math.sqrt(1e-11 / math.pi), rel=1e-8)


@pytest.mark.parametrize(
    ("end", "equations", "starts", "point", "true"),
    [
        (
            math.pi,
            ["diff(u, t) = diff(u, x, 2) - 2.5*diff(u*diff(v, x), x)", "diff(v, t) = diff(v, x, 2) + u - v"],
            ["u(x, 0) = 1 + 1e-6*cos(x)", "v(x, 0) = 1"],
            (0, 165),
            5.932905362,
        ),
        (
            30,
            ["diff(u, t) = diff(u, x, 2) + 2 - 4*u + u^2*v", "diff(v, t) = 8*diff(v, x, 2) + 3*u - u^2*v"],
            ["u(x, 0) = 2 + 1e-6*cos(8*pi*x/30)", "v(x, 0) = 1.5"],
            (15, 360),
            2.542145363,
        ),
    ],
)
def test_a_pattern_grows_from_a_seed_below_the_tolerance(end, equations, starts, point, true):
    """The truths are by cosine collocation and LSODA."""
    system = custom({"x": [0, end], "t": [0, point[1]]}, equations, starts + insulated(end, "u", "v"), ["u", "v"])
    assert solved(system, tolerance=1e-4)["u"](*point) == pytest.approx(true, rel=1e-4)


def test_a_mode_that_an_integral_feeds_grows():
    equation = "diff(u, t) = diff(u, x, 2) + integral(u) - 0.5*u - 0.5"
    fed = custom({"x": [0, 1], "t": [0, 100]}, equation, ["u(x, 0) = 1 + 1e-7", *insulated(1, "u")], "u")
    assert solved(fed, tolerance=1e-4)["u"](0, 100) == pytest.approx(1e-7 * math.exp(50), rel=1e-4)


def test_a_mode_of_a_bounded_kernel_grows():
    seeded = custom({"t": [0, 100]}, "caputo_fabrizio(y, 0.5) = y - 1 + 1e-9*t", "y(0) = 1")
    assert solved(seeded, tolerance=1e-4)["y"](100) == pytest.approx(2e-9 * math.exp(100), rel=1e-4)


def test_faint_ringing_is_followed_for_an_observed_rate():
    spring = custom({"t": [0, 1]}, "y'' + 1e6*y = 1e6*t^3", ["y(0) = 0", "y'(0) = 0"])
    found = solved(spring, observe={"q": "y''"}, tolerance=1e-4)
    assert found["q"](0.74) == pytest.approx(4.44 - 6e-3 * math.sin(740), rel=1e-4)
    with pytest.raises(fracreg.RunError, match="too often to follow"):
        solved(spring | {"equations": "y'' + 1e16*y = 1e16*t^3"}, observe={"q": "y''"})


def test_a_narrow_peak_of_a_kernel_at_a_round_lag_is_seen():
    echo = custom({"t": [0, 40]}, "y' = -convolution(exp(-((t - 25)/0.0005)^2), y)", "y(0) = 1")
    with pytest.raises(fracreg.StudyError, match="too narrow"):
        solved(echo)


@pytest.mark.parametrize(("step", "at_jump"), [("t >= 1", 1), ("t > 1", 0)])
def test_at_a_jump_a_solution_takes_the_side_of_its_formula(step, at_jump):
    circuit = custom({"t": [0, 2]}, ["caputo(y, 0.5) = i", f"i = ({step}) - y"], "y(0) = 0", ["i", "y"])
    found = solved(circuit)
    np.testing.assert_allclose(found["i"]([1, 2]), [at_jump, erfcx(1)], atol=1e-8)
    assert found["y'"](1) == (math.inf if at_jump else 0)


def test_an_observed_fractional_derivative_after_a_jump():
    loaded = custom({"t": [0, 4]}, "caputo(y, 0.8) = (t <= 1)", "y(0) = 0")
    np.testing.assert_allclose(solved(loaded, observe={"q": "caputo(y, 0.8)"})["q"]([1, 2]), [1, 0], atol=1e-8)


@pytest.mark.parametrize(
    ("equation", "true"),
    [
        ("y*y' = 1", 2),
        ("y*caputo(y, 0.5) = 1", math.sqrt(gamma(0.75) / gamma(1.25)) * 2**0.25),
        ("y' = 1/sqrt(abs(1 - t))", 4),
    ],
)
def test_a_slope_that_is_infinite_at_one_time(equation, true):
    assert solved(custom({"t": [0, 2]}, equation, "y(0) = 0"))["y"](2) == pytest.approx(true, rel=1e-8)


def test_an_unbounded_initial_value_sets_no_scale_for_errors():
    spike = custom(
        {"x": [0, 1], "t": [0, 0.1]},
        "diff(u, t) = diff(u, x, 2)",
        ["u(x, 0) = abs(x - 0.5)^-0.5", *insulated(1, "u")],
        "u",
    )
    with pytest.raises(fracreg.RunError, match="infinite at a point"):
        solved(spike, tolerance=1e-6)


def test_a_plane_source_keeps_the_jumps_of_its_factor():
    equation = "diff(u, t) = 1e-3*diff(u, x, 2) + (5 < t < 6)*diff(heaviside(x), x)"
    pulsed = custom({"x": [-1, 1], "t": [0, 10]}, equation, ["u(x, 0) = 0", "boundary(u) = 0"], "u")
    assert solved(pulsed, tolerance=1e-3)["u"](0, 6) == pytest.approx(math.sqrt(1e3 / math.pi), rel=1e-3)


def test_the_thin_layer_at_an_insulated_wall_of_a_grid():
    walls = ["u(x, y, 0) = 1 - x", "boundary(normal_derivative(u)) = 0"]
    ramp = custom({"x": [0, 1], "y": [0, 1], "t": [0, 10]}, "diff(u, t) = 1e-9*laplacian(u)", walls, "u")
    assert solved(ramp, tolerance=1e-5)["u"](0, 0.5, 10) == pytest.approx(1 - 2e-4 / math.sqrt(math.pi), rel=1e-5)


def test_a_mesh_holds_the_wave_that_grows_from_a_faint_seed():
    equation = "diff(u, t) = -0.8*(u - 1) - 2*diff(u, x, 2) - diff(u, x, 4)"
    walls = [f"diff(u, x, {order})({end}, t) = 0" for order in (1, 3) for end in (0, "40*pi")]
    seeded = custom({"x": [0, "40*pi"], "t": [0, 80]}, equation, ["u(x, 0) = 1 + 1e-7*cos(x)", *walls], "u")
    assert solved(seeded, tolerance=1e-3)["u"](0, 80) == pytest.approx(1 + 1e-7 * math.exp(16), rel=1e-3)


@pytest.mark.parametrize(
    ("equations", "unknowns", "lowest"),
    [
        (["-y'' - w = lam*y", "-w'' + w = 500*y"], ["y", "w"], -249),
        (["-y'' + w = lam*y", "w = -400/cosh(sqrt(200)*(x - 1.5))^2*y"], ["y", "w"], -200),
        (["-y'' - 200*integral(y, x) = lam*y"], ["y"], -612.151),  # The root of its secular equation.
    ],
)
def test_a_mode_that_a_coupling_pulls_far_down(equations, unknowns, lowest):
    held = unknowns if "w''" in equations[-1] else ["y"]
    walls = [f"{name}({wall}) = 0" for name in held for wall in ("0", "pi")]
    modes = custom({"x": [0, math.pi]}, equations, walls, unknowns, eigenvalues={"name": "lam", "count": 1})
    assert solved(modes, tolerance=1e-6).eigenvalues[0] == pytest.approx(lowest, rel=2e-6)


def test_a_faint_forcing_resonates_with_a_short_wave():
    """The amplitude of that wave grows as the forcing times the time."""
    walls = ["u(x, 0) = sin(pi*x)", "diff(u, t)(x, 0) = 0", "u(0, t) = 0", "u(1, t) = 4e-6*sin(41*pi*t)"]
    rod = solved(custom({"x": [0, 1], "t": [0, 10]}, "diff(u, t, 2) = diff(u, x, 2)", walls, "u"), tolerance=1e-5)
    assert rod["u"](0.5, 10) == pytest.approx(1 - 4e-5, abs=1e-5)


def test_a_very_heavy_tail_keeps_its_mass():
    flight = custom(LINE | {"t": [0, 1]}, "diff(u, t) = -fractional_laplacian(u, 0.3)", "u(x, 0) = exp(-x^2)", "u")
    found = solved(flight, tolerance=1e-5, observe={"mass": "integral(u, x)"})
    assert found["mass"](0, 1) == pytest.approx(math.sqrt(math.pi), rel=1e-5)


def test_an_error_in_a_smooth_unknown_is_no_infinite_start():
    pair = custom({"t": [0, 1]}, ["y' = -y", "caputo(z, 0.5) = -z"], ["y(0) = 1", "z(0) = 1"], ["y", "z"])
    found = solved(pair)
    assert not np.isinf(found["y''"](0))
    assert found["z'"](0) == -math.inf


def test_a_faint_wave_grows_under_a_kernel_that_delays_diffusion():
    """The kernel is that of two relaxations in a row, so each wave obeys three linear equations."""
    equation = "diff(u, t) = 0.05*diff(u, x, 2) + convolution(200^2*t*exp(-200*t), diff(u, x, 2))"
    conditions = ["u(x, 0) = sin(pi*x) + 1e-9*sin(14*pi*x)", "u(0, t) = 0", "u(1, t) = 0"]
    found = solved(custom({"x": [0, 1], "t": [0, 0.3]}, equation, conditions, "u"), tolerance=1e-4)
    truth = 0
    for k, seed in ((math.pi, 1), (14 * math.pi, 1e-9)):
        rates = np.array([[-0.05 * k**2, 0, -(k**2)], [200, -200, 0], [0, 200, -200]])
        truth += seed * expm(0.3 * rates)[0, 0] * math.sin(k / 28)
    assert found["u"](1 / 28, 0.3) == pytest.approx(truth, abs=1e-4)


def test_two_unknowns_are_each_unbounded_in_their_own_way():
    equations = ["riemann_liouville(y, 0.3) = 0", "riemann_liouville(z, 0.9) = -z"]
    starts = ["fractional_integral(y, 0.7)(0) = 1", "fractional_integral(z, 0.1)(0) = 1"]
    found = solved(custom({"t": [0, 3]}, equations, starts, ["y", "z"]))
    assert found["y"](1e-40) == pytest.approx(1e28 / gamma(0.3), rel=1e-8)
    assert found["z"](1e-40) == pytest.approx(1e4 / gamma(0.9), rel=1e-8)


def test_a_legendre_function_of_high_degree():
    """The truth is from mpmath's legenp."""
    found = solved(custom({"t": [0, 0.9]}, "y = hyp2f1(-40.5, 41.5, 1, t)", []), tolerance=1e-6)
    assert found["y"](0.83) == pytest.approx(float(mpmath.legenp(40.5, 0, -0.66)), abs=1e-6)


def test_a_cusp_under_a_derivative_is_not_said_to_blow_up():
    with pytest.raises(fracreg.RunError, match="Round off its cusp"):
        solved(custom({"t": [0, 2]}, "y' = caputo(abs(t - 1)^0.3, 0.5)", "y(0) = 0"), tolerance=1e-3)


@pytest.mark.parametrize(("a", "b", "c", "z"), [(0.3, 2.3, 1.7, -2000), (0.3, 0.7, 1.00001, 0.999)])
def test_a_hypergeometric_function_that_nearly_holds_a_logarithm(a, b, c, z):
    values = fracreg.evaluate(f"hyp2f1({a}, {b}, {c}, t)", t=np.linspace(z - 1, z, 5))
    assert values[-1] == pytest.approx(float(mpmath.hyp2f1(a, b, c, z)), rel=1e-13)
