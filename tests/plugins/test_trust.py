"""A run that is `ok` is right."""

import math
import tomllib
from pathlib import Path

import numpy as np
import pytest

import fracreg
import space_families
import time_families
from drawn_cases import Draw, excess
from support import custom

KNOWN = tomllib.loads(Path(__file__).with_name("treacherous_values.toml").read_text())
SLOW = {"porous-medium", "thin-front"}
"""Their families hold quicker ones."""
IN_SPACE_AND_TIME = (
    space_families.flashing_source,
    space_families.narrow_start,
    space_families.early_times,
    space_families.two_layers,
    time_families.drift_that_jumps,
    space_families.nonlinear_diffusion,
    space_families.degenerate_diffusion,
    space_families.thin_front,
)
KINDS = time_families.KINDS + space_families.KINDS
FEW = (*IN_SPACE_AND_TIME, time_families.overflowing_quotient, time_families.removable_singularity)


@pytest.mark.parametrize("name", sorted(KNOWN.keys() - SLOW))
def test_known_values(name):
    case = KNOWN[name]
    try:
        solution = fracreg.solve(case["study"])
    except fracreg.RunError as error:
        assert case.get("may_decline")
        assert error.status == "inaccurate"
        return
    allowed = case.get("allowed", 5 * case["study"].get("tolerance", 1e-8))
    for unknown, values in case["values"].items():
        error = np.abs(solution[unknown](*np.array(case["points"]).T) - values).max()
        assert error <= allowed * np.abs(values).max()


@pytest.mark.parametrize(("kind", "seed"), [(kind, seed) for kind in KINDS for seed in range(1 if kind in FEW else 3)])
def test_families(kind, seed):
    case = kind(Draw(seed))
    solution = fracreg.solve({"equation": case.equation, "tolerance": case.tolerance})
    assert solution.status == "ok"
    assert excess(case, solution) <= 1


LORENZ = custom(
    {"t": [0, 45]},
    ["caputo(x, 0.995) = 10*(y - x)", "caputo(y, 0.995) = x*(28 - z) - y", "caputo(z, 0.995) = x*y - 8/3*z"],
    ["x(0) = 1", "y(0) = 1", "z(0) = 1"],
    ["x", "y", "z"],
)


def test_a_chaotic_run_says_how_long_it_can_be_trusted():
    dataset = fracreg.run({"equation": LORENZ}, "out.nc", workers=0)
    assert dataset["status"].item() == "inaccurate"
    assert all(words in dataset["message"].item() for words in ("separate", "trusted_until", "chaotic = true"))
    until = fracreg.load("out.nc").trusted_until
    assert 20 < until == dataset["trusted_until"].item() < 45

    one = fracreg.solve({"equation": LORENZ, "solver": {"name": "collocation", "chaotic": True}})
    assert one.status == "unverified"
    t = np.linspace(0, 20, 200)
    np.testing.assert_allclose(one["z"](t), fracreg.load("out.nc")["z"](t), atol=1e-6)


def test_a_step_at_the_start_must_be_spelt_out():
    equation = custom({"t": [0, 1]}, "y + y' = diff(where(t >= 0, 1, 0), t)", "y(0) = 0")
    with pytest.raises(fracreg.StudyError, match=r"t >= 0.*t > 0"):
        fracreg.solve({"equation": equation})


def test_a_value_next_to_a_wall_is_within_the_tolerance():
    equation = custom({"x": [-1, 1]}, "fractional_laplacian(y, 0.7) = 1", ["y(-1) = 0", "y(1) = 0"])
    gaps = 2.0 ** -np.array([5, 15, 25, 35])
    truth = (gaps * (2 - gaps)) ** 0.35 / math.gamma(1.7)
    np.testing.assert_allclose(fracreg.solve({"equation": equation})["y"](1 - gaps), truth, atol=1e-8)


@pytest.mark.parametrize(
    ("equation", "words"),
    [
        (custom({"t": [0, 3]}, "y' = -sign(y)", "y(0) = 1"), "flips back and forth"),
        (custom({"t": [0, 3]}, "y' = -1/y", "y(0) = 1"), "march stopped at t = 0.5"),
        (
            custom(
                {"x": [0, 1], "t": [0, 1]},
                "diff(u, t) = diff(u*diff(u, x), x) - 1",
                ["u(x, 0) = 0.5", "diff(u, x)(0, t) = 0", "diff(u, x)(1, t) = 0"],
                "u",
            ),
            "diffusivity is negative",
        ),
    ],
)
def test_only_a_solution_that_blows_up_is_said_to(equation, words):
    with pytest.raises(fracreg.RunError, match=words) as failure:
        fracreg.solve({"equation": equation})
    assert "blows up" not in str(failure.value)


def test_a_brief_change_of_the_order_on_a_formula():
    equation = custom({"t": [0, 10]}, "y = fractional_integral(t, 0.8 - 0.5*exp(-((t - 6.3)/0.002)^2))", [])
    assert fracreg.solve({"equation": equation})["y"](6.3) == pytest.approx(6.3**1.3 / math.gamma(2.3), abs=1e-6)


@pytest.mark.parametrize(
    ("equation", "distance"),
    [("y' + g*y = 0", 3), ("y' + g*y = 0", 30), ("y'' + diff(g*y, x) = 0", 0), ("y'' + diff(g*y, x) = 0", 4)],
)
def test_a_density_keeps_both_its_peaks(equation, distance):
    drift = {"g": f"x - {distance}*tanh({distance}*x)"}
    solution = fracreg.solve(
        {"equation": custom({"x": [-math.inf, math.inf]}, equation, "integral(y) = 1", parameters=drift)}
    )
    height = (1 + math.exp(-2 * distance**2)) / math.sqrt(8 * math.pi)
    assert solution["y"]([-distance, distance]) == pytest.approx(height, rel=3e-8)


@pytest.mark.parametrize(
    ("formula", "true"),
    [
        ("fractional_integral(722 < y < 724, 1)", 30 * math.log(704 / 702)),
        ("fractional_integral(-exp(-((y - 660)/0.2)^2)*y', 1)", 0.2 * math.sqrt(math.pi)),
        ("caputo(y < 460, 0.5)", 1 / math.sqrt(math.pi * (100 - 30 * math.log(2)))),
        ("caputo(y/y*(t >= 36), 0.5)", 1 / math.sqrt(64 * math.pi)),
        (
            "integral((y - 20)*(t < 30)*log((y - 20)*(t < 30) + (t >= 30)))",
            26400 * ((1 - 1 / math.e) * (math.log(880) - 1) + 1 / math.e),
        ),
        ("integral(cos(41*t)*(y - 20))", (880 * (1 - np.exp(4100j - 10 / 3)) / (1 / 30 - 41j)).real),
    ],
)
def test_an_observed_formula_keeps_its_own_features(formula, true):
    cooling = custom({"t": [0, 100]}, "y' = -(y - 20)/30", "y(0) = 900")
    assert fracreg.solve({"equation": cooling, "observe": {"q": formula}})["q"](100) == pytest.approx(true, rel=1e-8)


def test_an_observed_integral_that_floats_cannot_resolve_is_named():
    late = custom({"t": [0, 2]}, "caputo(y, 0.6) = (t > 1.01)", "y(0) = 0")
    with pytest.raises(fracreg.RunError, match="the observed"):
        fracreg.solve({"equation": late, "observe": {"q": "fractional_integral(y'^2, 1)"}})


def test_an_entropy_on_the_line():
    normal = custom({"x": [-math.inf, math.inf]}, "y' + x*y = 0", "integral(y) = 1")
    found = fracreg.solve({"equation": normal, "observe": {"q": "integral(-y*log(y))"}, "tolerance": 1e-7})
    assert found["q"](0) == pytest.approx(math.log(2 * math.pi * math.e) / 2, rel=1e-7)


def test_a_window_in_the_unknown_of_a_pde():
    walls = ["u(x, 0) = 0", "diff(u, x)(0, t) = 0", "diff(u, x)(1, t) = 0"]
    heater = custom({"x": [0, 1], "t": [0, 10]}, "diff(u, t) = diff(u, x, 2) + 1 + 50*(3 < u < 3.05)", walls, "u")
    assert fracreg.solve({"equation": heater})["u"](0.5, 10) == pytest.approx(10 + 2.5 / 51, rel=1e-8)


def test_a_thin_layer_under_a_flux():
    walls = ["u(x, 0) = 290", "diff(u, x)(0, t) = -0.5", "u(100, t) = 290"]
    rock = custom({"x": [0, 100], "t": [0, 60]}, "diff(u, t) = 1e-6*diff(u, x, 2)", walls, "u")
    found = fracreg.solve({"equation": rock, "tolerance": 1e-6})["u"](0, 60)
    assert found == pytest.approx(290 + math.sqrt(6e-5 / math.pi), rel=1e-6)


def test_an_observed_rate_is_judged_between_the_points_of_the_grid():
    blip = custom({"t": [0, 10]}, "y' = 1e-3 + exp(-((t - 5)/1e-4)^2)", "y(0) = 300")
    with pytest.raises(fracreg.RunError, match="the observed"):
        fracreg.solve({"equation": blip, "observe": {"q": "y'"}, "tolerance": 1e-6})


@pytest.mark.parametrize(
    ("period", "duty", "count"), [(1e-6, 1e-3, 100), (1, 1e-3, 200), (0.1, 1e-4, 200), (1e-6, 0.1, 100)]
)
def test_no_pulse_of_a_train_is_lost(period, duty, count):
    train = custom({"t": [0, period * count]}, f"y' = (mod(t, {period}) < {period * duty})", "y(0) = 0")
    assert fracreg.solve({"equation": train})["y"](period * count) == pytest.approx(
        period * duty * count, rel=1e-8, abs=0
    )


@pytest.mark.parametrize(
    ("right_side", "start"),
    [("1 - exp(-y)", 1e-18), ("log(1 + y)", 1e-17), ("1e17*(1 - erf(y))", 6), ("exp(40)*log(1 + exp(-40 - y))", 0)],
)
def test_a_right_side_that_rounds_to_zero_is_declined(right_side, start):
    with pytest.raises(fracreg.RunError, match="cancels"):
        fracreg.solve({"equation": custom({"t": [0, 30]}, f"y' = {right_side}", f"y(0) = {start}")})


@pytest.mark.parametrize(("right_side", "start"), [("1 - exp(-y)", 0), ("0.5 - exp(y)", math.log(0.5)), ("sin(y)", 0)])
def test_an_equilibrium_is_not_taken_for_rounding(right_side, start):
    found = fracreg.solve({"equation": custom({"t": [0, 3]}, f"y' = {right_side}", f"y(0) = {start}")})
    assert found["y"](3) == pytest.approx(start, abs=1e-12)


@pytest.mark.parametrize("formula", ["1 - y", "9e16*(1/sqrt(1 - y^2/9e16) - 1)"])
def test_an_observed_formula_that_rounds_to_zero_is_declined(formula):
    with pytest.raises(fracreg.RunError, match="the observed"):
        fracreg.solve({"equation": custom({"t": [0, 1]}, "y' = -1e-18*y", "y(0) = 1"), "observe": {"q": formula}})


def test_a_bounded_solution_is_not_said_to_blow_up():
    with pytest.raises(fracreg.RunError, match=r"small errors decide|Nearby solutions separate"):
        fracreg.solve({"equation": custom({"t": [0, 200]}, "y' = where(t < 100, 1, -1)*y*(1 - y)", "y(0) = 0.5")})


def test_a_solution_on_a_separatrix_is_not_said_to_blow_up():
    """It is 1/sinh(t + asinh(1)). Every pass leaves it, each at its own time."""
    with pytest.raises(fracreg.RunError, match="small errors decide"):
        fracreg.solve({"equation": custom({"t": [0, 100]}, "y'' = 2*y^3 + y", ["y(0) = 1", "y'(0) = -sqrt(2)"])})


def test_a_logarithm_in_a_tail_is_named_as_the_cause():
    gompertz = "diff(u, t) = diff(u, x, 2) - u*log(u)"
    equation = custom({"x": [-math.inf, math.inf], "t": [0, 2]}, gompertz, "u(x, 0) = exp(-x^2)", "u")
    with pytest.raises(fracreg.RunError, match="Take that logarithm as the unknown"):
        fracreg.solve({"equation": equation})


def test_a_conductance_that_dips_nearly_to_0_is_no_pole():
    equation = custom({"x": [0, 1]}, "diff((1e-8 + abs(x - 0.5))*y', x) = 0", ["y(0) = 0", "y(1) = 1"])
    truth = math.log((1e-8 + 0.5) / (1e-8 + 0.1)) / math.log(1 + 0.5e8) / 2
    assert fracreg.solve({"equation": equation, "tolerance": 1e-6})["y"](0.4) == pytest.approx(truth, abs=1e-6)


@pytest.mark.parametrize("above", [1e-3, 1e-4, 1e-6, 1e-9])
def test_an_order_just_above_a_whole_number(above):
    order, t = 1 + above, np.array([1e-3, 1, 5])
    study = {"equation": custom({"t": [0, 5]}, f"caputo(y, {order}) = -y", ["y(0) = 1", "y'(0) = 3"])}
    truth = sum(
        (-(t**order)) ** k * (1 / math.gamma(order * k + 1) + 3 * t / math.gamma(order * k + 2)) for k in range(50)
    )
    tolerance = max(1e-8, 1e-15 / above)
    np.testing.assert_allclose(fracreg.solve(study | {"tolerance": tolerance})["y"](t), truth, atol=3 * tolerance)
    if tolerance > 1e-8:
        with pytest.raises(fracreg.RunError, match="costs digits"):
            fracreg.solve(study)


@pytest.mark.parametrize(("width", "speed"), [(0.1, 0.5), (1e-3, 0.01)])
def test_a_gate_in_the_phase_of_an_unknown(width, speed):
    period = width / speed + 1 - width
    gated = custom({"t": [0, 9 * period + 0.5]}, f"y' = where(mod(y, 1) < {width}, {speed}, 1)", "y(0) = 0")
    assert fracreg.solve({"equation": gated})["y"](9 * period) == pytest.approx(9, rel=1e-8)


def test_a_brief_first_pulse_is_not_taken_for_a_singularity():
    kick = custom({"t": [0, 1e8]}, "caputo(y, 1.5) = (t < 1e-3)", ["y(0) = 0", "y'(0) = 0"])
    assert fracreg.solve({"equation": kick})["y"](1e8) == pytest.approx(1e-3 * 1e4 / math.gamma(1.5), rel=1e-8)


def test_a_pulse_of_a_few_floats_is_refused_but_edges_that_meet_by_rounding_are_not():
    with pytest.raises(fracreg.StudyError, match="too brief"):
        fracreg.solve({"equation": custom({"t": [0, 3e9]}, "y' = 1e6*(1e9 < t < 1e9 + 1e-6)", "y(0) = 1")})
    joined = custom({"t": [0, 1]}, "y' = (t < 0.1 + 0.2) + 2*(t >= 0.3)", "y(0) = 0")
    assert fracreg.solve({"equation": joined})["y"](1) == pytest.approx(1.7, rel=1e-8)
