"""Features that lie far out, on a grid, or among the components of a vector. Truths are closed forms."""

import math

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.optimize import brentq
from scipy.special import dawsn, gamma, i0e

import fracreg
from fracreg_collocation.comparison import difference
from support import custom

RING = {"x": [0, 2 * math.pi]}


def solved(equation, **tables):
    return fracreg.solve({"equation": equation, **tables})


def test_a_narrow_coefficient_far_out_on_an_infinite_axis():
    cable = custom({"x": [0, math.inf]}, "y'' = (1e-8 + 0.05*exp(-((x - 7000)/0.005)^2))*y", "y(0) = 1")
    # So thin a leak acts as a point, and reflects by the Green's function of the half-line.
    strength, green = 0.05 * 0.005 * math.sqrt(math.pi), 1e4 * math.exp(-0.7) * math.sinh(0.7)
    assert solved(cable, tolerance=1e-5)["y"](8000) == pytest.approx(math.exp(-0.8) / (1 + strength * green), abs=1e-5)


def band(level):
    return 20 * np.exp(-(((level - 0.3) / 0.01) ** 2))


@pytest.mark.parametrize("source", ["20*exp(-((c - 0.3)/0.01)^2)", "f(c)"])
def test_a_standing_window_on_a_ring(source):
    more = {"parameters": {"f": band}} if source == "f(c)" else {}
    equations, given = ["diff(c, t) = 0", f"diff(v, t) = diff(v, x, 2) + {source}"], ["c(x, 0) = sin(x)", "v(x, 0) = 1"]
    found = solved(custom(RING | {"t": [0, 2]}, equations, given, ["c", "v"], periodic=["x"], **more), tolerance=1e-4)
    gain = 2 * quad(lambda x: band(math.sin(x)), 0.2, 0.4)[0]
    assert found["integral(v, x)"](0, 2) == pytest.approx(2 * math.pi + 2 * gain, rel=1e-4)


def test_a_window_that_moves_with_the_coordinate_on_a_steady_ring():
    equations = [
        "c - c'' = 2*sin(x)",
        "fractional_laplacian(y, 1.5) + y = 1 + 20*exp(-((c - 0.3 - 0.1*cos(x))/0.01)^2)",
    ]
    found = solved(custom(RING, equations, [], ["c", "y"], periodic=["x"]), tolerance=1e-4)
    gain = 2 * quad(lambda x: band(math.sqrt(1.01) * math.sin(x)), 0.2, 0.4)[0]
    assert found["integral(y)"](0) == pytest.approx(2 * math.pi + gain, rel=1e-4)


def test_every_spike_of_a_train_on_a_ring():
    comb = custom(RING, "fractional_laplacian(y, 1.5) + y = 1 + 50*exp(-1e4*sin(3*x - 1)^2)", [], periodic=["x"])
    assert solved(comb, tolerance=1e-3)["integral(y)"](0) == pytest.approx(2 * math.pi * (1 + 50 * i0e(5e3)), rel=1e-3)


def test_a_pulse_between_a_front_in_a_long_vector_and_one_in_its_mean():
    pulse = "25*(sum(tanh((z - 37)/0.002))/25 - tanh((sum(z)/25 - 37.02)/0.002))"
    equation = custom(
        {"t": [0, 100]}, ["z' = 1", f"caputo(y, 0.7) = 1 + {pulse}"], ["z(0) = 0", "y(0) = 0"], ["z[25]", "y"]
    )
    true = (40**0.7 + 50 * (3**0.7 - 2.98**0.7)) / gamma(1.7)
    assert solved(equation)["y"](40) == pytest.approx(true, rel=1e-8)


def test_an_observed_pulse_counts_wherever_the_nodes_fall():
    ramp, starts = solved(custom({"t": [0, 100]}, "y' = 1", "y(0) = 0")), 46 + 6.1 * np.arange(8)
    pulses = " + ".join(f"tanh((y - {start})/0.002) - tanh((y - {start} - 0.02)/0.002)" for start in starts)
    assert ramp[f"fractional_integral(1 + 25*({pulses}), 1)"](100) == pytest.approx(108, rel=1e-8)


def test_many_flips_leave_something_to_compare():
    one, other = (solved(custom({"t": [0, 1]}, ["y' = 1", f"z = {k}*y"], "y(0) = 0", ["y", "z"])) for k in (1, 2))
    assert difference(one, other, 1e-3, np.linspace(0, 1, 2000).tolist()).relative == pytest.approx(0.5)


@pytest.mark.parametrize("centre", [30, 50, 70])
def test_a_front_times_a_steep_exponential(centre):
    peak = f"exp(1/18 - (t - {centre})/0.06)*erfc((1/3 - (t - {centre})/0.02)/sqrt(2))/0.12"
    assert solved(custom({"t": [0, 100]}, f"y' = 1 + {peak}", "y(0) = 0"))["y"](100) == pytest.approx(101, rel=1e-8)


@pytest.mark.parametrize("centre", [25, 50, 61.8])
def test_an_observed_gate_around_a_round_time(centre):
    gate = f"tanh((t - {centre} + 0.1)/0.01) - tanh((t - {centre} - 0.1)/0.01)"
    held = solved(custom({"t": [0, 100]}, "y' = 0", "y(0) = 1"))
    assert held[f"fractional_integral(y*(1 + 5*({gate})), 1)"](100) == pytest.approx(102, rel=1e-8)


def test_an_observed_python_pulse_in_components_that_add_up_to_zero():
    pulse = {"f": lambda t: 10 * math.exp(-(((t - 37) / 0.15) ** 2))}
    held = custom({"t": [0, 100]}, "y' = 0", ["y[0](0) = 1", "y[1](0) = -1"], "y[2]", parameters=pulse)
    total = solved(held, observe={"q": "fractional_integral((1 + f(t))*y, 1)"})["q"](100)
    np.testing.assert_allclose(total, np.array([1, -1]) * (100 + 1.5 * math.sqrt(math.pi)), rtol=1e-8)


def test_a_threshold_just_below_a_crest_on_a_ring():
    equations = ["c - c'' = 2*sin(x - 0.3)", "fractional_laplacian(y, 1.5) + y = 1 + 5*exp(2000*(c - 1))"]
    found = solved(custom(RING, equations, [], ["c", "y"], periodic=["x"]), tolerance=1e-4)
    assert found["integral(y)"](0) == pytest.approx(2 * math.pi * (1 + 5 * i0e(2000)), rel=1e-4)


def test_a_faint_second_colony_far_away_under_jumps():
    start = "u(x, 0) = 1/(1 + x^2) + 0.05/(1 + (x - 3000)^2)"
    flight = custom(
        {"x": [-math.inf, math.inf], "t": [0, 1]}, "diff(u, t) + fractional_laplacian(u, 1) = 0", start, "u"
    )
    assert solved(flight, tolerance=1e-2)["u"](3000, 1) == pytest.approx(0.025, abs=1e-3)


def test_a_patch_that_a_fast_decay_spares():
    given = ["u(x, 0) = 1", "diff(u, x)(0, t) = 0", "diff(u, x)(1, t) = 0"]
    dark = custom({"x": [0, 1], "t": [0, 1e4]}, "diff(u, t) = 1e-6*diff(u, x, 2) - 1e6*(x - 0.37)^2*u", given, "u")
    assert solved(dark, tolerance=1e-4)["u"](0.37, 1.5) == pytest.approx(math.cosh(3) ** -0.5, abs=1e-4)


@pytest.mark.parametrize("noise", [0.05, 0.01])
def test_a_splitting_probability_between_two_barriers(noise):
    walk = custom({"x": [0, 12]}, f"{noise}*y'' - sin(x)*y' = 0", ["y(0) = 0", "y(12) = 1"])
    assert solved(walk)["y"](6) == pytest.approx(0.5, abs=1e-8)


def test_the_layer_lies_at_the_wall_with_the_higher_barrier():
    # The slope is a multiple of exp(500 x^2).
    outflow = solved(custom({"x": [-1, 2]}, "-1e-3*y'' + x*y' = 0", ["y(-1) = 0", "y(2) = 1"]))
    near = math.exp(500 * (1.999**2 - 4)) * dawsn(1.999 * math.sqrt(500)) / dawsn(2 * math.sqrt(500))
    np.testing.assert_allclose(outflow["y"]([0, 1.999]), [0, near], atol=1e-8)


def test_a_tail_that_is_observed_far_out_is_not_taken_for_zero():
    line = {"x": [-math.inf, math.inf], "t": [0, 1]}
    flight = custom(line, "diff(u, t) + fractional_laplacian(u, 1.8) = 0", "u(x, 0) = exp(-x^2)", "u")
    with pytest.raises(fracreg.RunError, match="a quotient where they are tiny"):
        solved(flight, tolerance=1e-3, observe={"q": "integral(u*(x > 1e5), x)"})


def test_an_observed_window_while_a_delay_reads_its_history():
    swing = custom({"t": [0, 2]}, "y' = -pi/2*y(t - 1)", [], history={"y": "cos(pi*t/2)"})
    window = solved(swing)["fractional_integral(y*y(t - 1) > 0.4995, 1)"](2)
    assert window == pytest.approx(2 * math.acos(0.999) / math.pi, rel=1e-6)


def test_a_crest_that_a_coarser_ring_overshot():
    equations = ["c - c'' = 65*sin(8*x - 0.3)", "fractional_laplacian(y, 1.5) + y = 1 + 5*exp(2000*(c - 1))"]
    found = solved(custom(RING, equations, [], ["c", "y"], periodic=["x"]), tolerance=1e-3)
    assert found["integral(y)"](0) == pytest.approx(2 * math.pi * (1 + 5 * i0e(2000)), rel=1e-3)


def test_a_threshold_that_is_passed_briefly_and_locally_on_a_ring():
    tide = "diff(u, t) = diff(u, x, 2) + 5000*max(sin(t)*sin(x - 0.3) - 0.998, 0)"
    found = solved(custom(RING | {"t": [0, 3]}, tide, "u(x, 0) = 1", "u", periodic=["x"]), tolerance=1e-3)
    # Near the crest the source is a paraboloid, whose volume is pi times its height squared.
    assert found["integral(u, x)"](0, 3) == pytest.approx(2 * math.pi + 5000 * math.pi * 0.002**2, rel=1e-3)


def test_an_observed_window_under_two_operators():
    ramp = solved(custom({"t": [0, 100]}, "y' = 1", "y(0) = 0"))
    count = ramp["fractional_integral(1 + caputo_fabrizio(tanh((y - 37)/0.01), 0.99), 1)"](100)
    assert count == pytest.approx(100 + 2 / 0.99, rel=1e-8)


def test_an_observed_echo_under_a_second_operator():
    decay = solved(custom({"t": [0, 10]}, "y' = -500*y", "y(0) = 500"))
    total = decay["fractional_integral(0.1 + convolution(exp(-((t - 3.7)/0.02)^2)/(0.02*sqrt(pi)), y), 1)"](10)
    assert total == pytest.approx(2, rel=1e-8)


def test_a_patch_that_a_flash_spares():
    given = ["u(x, 0) = 1", "diff(u, x)(0, t) = 0", "diff(u, x)(1, t) = 0"]
    bleach = "diff(u, t) = 1e-14*diff(u, x, 2) - 1e10*exp(-((t - 1e-3)/1e-4)^2)*(x - 0.37)^2*u"
    found = solved(custom({"x": [0, 1], "t": [0, 100]}, bleach, given, "u"), tolerance=1e-3)
    assert found["u"](0.371, 1) == pytest.approx(math.exp(-math.sqrt(math.pi)), abs=1e-3)


def test_a_pulse_that_is_written_as_a_fourier_series():
    waves = np.arange(1, 301)
    series = {"k": waves, "a": np.exp(-((waves / 50) ** 2))}
    locked = custom({"t": [0, 100]}, "y' = 1.5 + sum(a*cos(2*pi*k*(t - 61)/100))", "y(0) = 0", parameters=series)
    assert solved(locked, tolerance=1e-6)["y"](100) == pytest.approx(150, rel=1e-6)


def test_a_patch_that_another_unknown_spares():
    equations = ["diff(u, t) = 1e-6*diff(u, x, 2) - w*u", "w = 1e6*(x - 0.37)^2"]
    given = ["u(x, 0) = 1", "diff(u, x)(0, t) = 0", "diff(u, x)(1, t) = 0"]
    found = solved(custom({"x": [0, 1], "t": [0, 1e4]}, equations, given, ["u", "w"]), tolerance=1e-3)
    assert found["u"](0.37, 1.5) == pytest.approx(math.cosh(3) ** -0.5, abs=1e-3)


def test_the_barriers_of_a_density_on_a_ring_are_followed_or_declined():
    def rotor(noise):
        return custom(RING, f"diff({noise}*y' - 2*sin(2*x)*y, x) = 0", "integral(y) = 1", periodic=["x"])

    assert solved(rotor(0.5))["y"](math.pi / 2) == pytest.approx(1 / (2 * math.pi * i0e(2)), rel=1e-8)
    with pytest.raises(fracreg.RunError, match="below its own error between its peaks"):
        solved(rotor(0.04), tolerance=1e-4)


def test_a_notch_that_is_shallower_than_its_trend():
    notched = "fractional_integral(y*((y - 47)^6 + 0.9e-8)/((y - 47)^6 + 1e-8), 1)"
    found = solved(custom({"t": [0, 100]}, "y' = 1", "y(0) = 0"), observe={"total": notched})
    lost = 0.1 * 47 * 1e-8 ** (1 / 6) * 2 * math.pi / 3
    assert found[notched](100) == pytest.approx(5000 - lost, rel=1e-8)


def test_a_pulse_whose_two_factors_overflow():
    arrival = "diff(u, t) = diff(u, x, 2) + 1 + (t/43)^30000*exp(30000*(1 - t/43))"
    given = ["u(x, 0) = 0", "diff(u, x)(0, t) = 0", "diff(u, x)(1, t) = 0"]
    area = 43 * math.exp(30000 + math.lgamma(30001) - 30001 * math.log(30000))
    found = solved(custom({"x": [0, 1], "t": [0, 100]}, arrival, given, "u"), tolerance=1e-4)
    assert found["u"](0.5, 100) == pytest.approx(100 + area, rel=1e-4)


def test_a_brief_crest_between_the_nodes_of_an_element_on_a_grid():
    equations = [
        "diff(c, t) = cos(t)*(sin(pi*x) + 0.4*sin(2*pi*x))",
        "diff(v, t) + 0.1*spectral_laplacian(v, 1.5) = 0.1*pi^1.5*sin(pi*x) + 5e4*max(c - 1.2127, 0)",
    ]
    given = ["c(x, 0) = 0", "v(x, 0) = sin(pi*x)", "boundary(v) = 0"]
    found = solved(custom({"x": [0, 1], "t": [0, 3]}, equations, given, ["c", "v"]), tolerance=1e-3)
    x, t = np.linspace(0.3, 0.4, 1001)[:, None], np.linspace(1.4, 1.75, 1001)
    source = 5e4 * np.maximum(np.sin(t) * (np.sin(np.pi * x) + 0.4 * np.sin(2 * np.pi * x)) - 1.2127, 0)
    gain = (source * np.sin(np.pi * x) * np.exp(-0.1 * np.pi**1.5 * (3 - t))).sum() * 1e-4 * 3.5e-4
    assert gain > 0.01
    assert found["integral(v*sin(pi*x), x)"](0, 3) == pytest.approx(0.5 + gain, abs=1e-3)


def test_a_sensor_that_passes_its_threshold_by_less_than_the_tolerance():
    def level(t):
        return math.exp(-t) - math.exp(-10 * t)

    top = math.log(10) / 9
    threshold = level(top) - 4e-6
    equations = [
        "diff(u, t) = diff(u, x, 2)/pi^2 + 9*exp(-10*t)*sin(pi*x)",
        f"diff(v, t) = 100*(u(0.5, t) > {threshold!r})",
    ]
    given = ["u(x, 0) = 0", "v(x, 0) = 1", "u(0, t) = 0", "u(1, t) = 0"]
    found = solved(custom({"x": [0, 1], "t": [0, 10]}, equations, given, ["u", "v"]), tolerance=1e-3)
    on, off = (brentq(lambda t: level(t) - threshold, top, end) for end in (0, 1))
    assert found["v"](0.5, 10) == pytest.approx(1 + 100 * (off - on), rel=1e-3)


def test_a_narrow_source_that_a_kernel_carries_through_space():
    equations = ["diff(z, t) = 0", "diff(u, t) = 1 + convolution(exp(-((x - 0.4)/0.003)^2)/(0.003*sqrt(pi)), z, x)"]
    given = ["z(x, 0) = 20*exp(-((x - 0.23)/0.003)^2)", "u(x, 0) = 0"]
    found = solved(custom({"x": [0, 1], "t": [0, 1]}, equations, given, ["u", "z"]), tolerance=1e-3)
    assert found["u"](0.63, 1) == pytest.approx(1 + 20 / math.sqrt(2), rel=1e-3)


@pytest.mark.parametrize("floor", [1e-10, 0])
def test_a_peak_where_a_reaction_all_but_vanishes(floor):
    equation = f"({floor} + (x - 0.61)^2)*(y - 1) = 1e-10 + 1e-16*y''"
    found = solved(custom({"x": [0, 1]}, equation, ["y(0) = 1", "y(1) = 1"]), tolerance=1e-4)
    # Mehler's kernel gives the response of the oscillator to a constant load.
    peak = 0.01 * quad(lambda s: math.exp(-1e8 * floor * s) / math.sqrt(math.cosh(2 * s)), 0, 100)[0]
    assert found["y"](0.61) == pytest.approx(1 + peak, abs=1e-4)


@pytest.mark.parametrize("centre", [7e4, -3e6])
def test_a_wide_well_far_out(centre):
    width = abs(centre) / 7
    wells = f"-y'' - (exp(-x^2) + exp(-((x - {centre})/{width})^2))*y = lam*y"
    found = solved(custom({"x": [-math.inf, math.inf]}, wells, [], eigenvalues={"name": "lam", "count": 1}))
    assert found.eigenvalues[0] == pytest.approx(-1 + 1 / width - 3 / 8 / width**2, abs=1e-8)


def test_an_integral_over_a_dummy_that_is_steep_on_a_thousandth_of_the_range():
    potential = "y*integral(log((x - w)^2 + 1e-6), w, 53, 53.1)"
    found = solved(custom({"x": [0, 100]}, "y' = 0", "y(0) = 1"), observe={"potential": potential})
    true = 2 * (0.05 * math.log(0.05**2 + 1e-6) - 0.1 + 2e-3 * math.atan(50))
    assert found[potential](53.05) == pytest.approx(true, abs=1e-8)


def regrowing(gain):
    return f"y' = {gain}*sin(x)*y - 0.5*y + 0.5*exp(-{gain}*(1 + cos(x)))"


def test_a_steady_solution_that_grows_back_on_a_ring():
    found = solved(custom(RING, regrowing(10), [], periodic=["x"]), tolerance=1e-4)
    assert found["y"](math.pi) == pytest.approx(1, abs=1e-4)


def test_regrowth_beyond_floats_on_a_ring_has_advice_that_works():
    with pytest.raises(fracreg.RunError, match="join the ends"):
        solved(custom(RING, regrowing(25), [], periodic=["x"]))
    assert solved(custom(RING, regrowing(25), "y(0) = y(2*pi)"))["y"](math.pi) == pytest.approx(1, abs=1e-8)


@pytest.mark.parametrize(
    ("level", "on", "off"),
    [
        (
            "50*exp(-((t - 37.003)/1e-4)^2) > 25 + 1e-9*caputo(t^2, 0.5)",
            37.003 - 1e-4 * math.sqrt(math.log(2)),
            37.003 + 1e-4 * math.sqrt(math.log(2)),
        ),
        ("abs(caputo(t, 0.5)*gamma(1.5) - 0.02) < 0.01", 1e-4, 9e-4),
    ],
)
def test_a_brief_threshold_that_holds_an_operator_on_a_formula(level, on, off):
    found = solved(custom({"t": [0, 100]}, f"y' = 1e3*({level})", "y(0) = 1"), tolerance=1e-6)
    assert found["y"](100) == pytest.approx(1 + 1e3 * (off - on), rel=1e-6)
