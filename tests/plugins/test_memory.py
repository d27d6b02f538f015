"""Delays, and the operators beyond Caputo's."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy.special import erf, erfcx, gamma

import fracreg
import memory_families
from drawn_cases import Draw, excess
from fracreg.study.study import Study
from support import custom, shipped

T = np.linspace(1.05, 3, 20)
EQUATIONS = {
    "tempered": "tempered_caputo(y, {p}, 2) + y = t - 1",
    "hadamard": "caputo_hadamard(y, {p}) + y = t - 1",
    "caputo-fabrizio": "caputo_fabrizio(y, {p}) + y = t - 1",
    "atangana-baleanu": "atangana_baleanu(y, {p}) + y = t - 1",
    "distributed": "integral(exp({p}*a)*caputo(y, a), a, 0, 1) + y = t - 1",
    "convolution": "y' + convolution(exp(-{p}*t)/sqrt(t), y) = 1",
    "delay": "y' + y(t - {p}) = 1",
    "pantograph": "y' + y(1 + {p}*(t - 1)) = 1",
    "right-sided": "y' + fractional_integral_right(y, {p}) = 1",
}


def equation(name, parameter=0.6):
    return custom({"t": [1, 3]}, EQUATIONS[name].format(p=parameter), "y(1) = 0", history={"y": 0})


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", memory_families.KINDS)
def test_families(kind, seed):
    case = kind(Draw(seed))
    solution = fracreg.solve({"equation": case.equation, "tolerance": case.tolerance})
    assert solution.status == "ok"
    assert excess(case, solution) <= 1


def test_the_gallery_matches_other_methods():
    """By an extrapolated product trapezoidal rule, and by Laplace inversion."""
    cells = fracreg.solve(shipped("gallery/mackey-glass"))
    assert cells["y"]([2, 10, 20]) == pytest.approx([0.92421625693, 1.1079688878, 1.000476141], abs=2e-9)
    slow = fracreg.solve(shipped("gallery/distributed-order"))
    assert slow["y"]([0.5, 100]) == pytest.approx([0.924136748129853, 0.578626636304906], abs=1e-10)


@pytest.mark.parametrize("name", EQUATIONS)
def test_a_basis_converges(name):
    def error(degree):
        study = {"equation": equation(name), "basis": {"name": "legendre", "degree": degree, "elements": "auto"}}
        return fracreg.solve(study | {"tolerance": math.inf}).scalars["max_error"]

    assert error(10) < min(error(3) / 30, 1e-6)


@pytest.mark.parametrize("name", ["delay", "atangana-baleanu"])
def test_a_network_trains(name):
    study = {"equation": equation(name), "basis": {"name": "mlp", "hidden": [10, 10]}, "trainer": {"iterations": 30}}
    assert fracreg.solve(study).scalars["max_error"] < 2e-3


@pytest.mark.parametrize("name", EQUATIONS)
def test_a_fit_learns_the_argument_and_the_result_loads(name):
    y = fracreg.solve({"equation": equation(name)})["y"](T)
    fit = {"p": {"initial": 0.45, "bounds": [0.3, 0.9]}}
    fracreg.run({"equation": equation(name, "p"), "data": pd.DataFrame({"t": T, "y": y}), "fit": fit}, "out.nc")
    loaded = fracreg.load("out.nc")
    assert (loaded.status, loaded.parameters["p"]) == ("ok", pytest.approx(0.6, abs=1e-6))
    left, right = EQUATIONS[name].format(p="p").split("=")
    np.testing.assert_allclose(loaded[f"{left} - ({right})"](T), 0, atol=1e-6)


S = T - T[0]


@pytest.mark.parametrize(
    ("formula", "function", "true"),
    [
        (
            "tempered_caputo(f, 1.5, 2)",
            lambda t: np.exp(-2 * t) * (t - T[0]) ** 2,
            2 * np.exp(-2 * T) * S**0.5 / gamma(1.5),
        ),
        ("caputo_hadamard(f, 0.5)", np.log, np.log(T / T[0]) ** 0.5 / gamma(1.5)),
        ("caputo_fabrizio(f, 0.5)", lambda t: t, -2 * np.expm1(-S)),
        ("atangana_baleanu(f, 0.5)", lambda t: t, 2 * (erfcx(S**0.5) - 1 + 2 * np.sqrt(S / np.pi))),
        ("convolution(cos(90*t), f)", lambda t: 1.0, np.sin(90 * S) / 90),
        ("convolution(exp(-t)/sqrt(pi*t), f)", lambda t: 1.0, erf(S**0.5)),
        (
            "integral(gamma(3 - a)*caputo(f, a), a, 0, 2)",
            lambda t: (t - T[0]) ** 2,
            2 * (S**2 - 1) / np.log(S + 1e-300) * (S > 0),
        ),
        ("caputo_fabrizio(t, 0.5)", np.sin, -2 * np.expm1(-S)),
        ("caputo_right(f, 1.5)", lambda t: (3 - t) ** 2, 2 * (3 - T) ** 0.5 / gamma(1.5)),
        ("riemann_liouville_right(f, 0.5)", lambda t: 3 - t, (3 - T) ** 0.5 / gamma(1.5)),
        ("f((t + 3)/2)", np.sin, np.sin((T + 3) / 2)),
    ],
)
def test_evaluate(formula, function, true):
    np.testing.assert_allclose(fracreg.evaluate(formula, t=T, f=function)[:-1], true[:-1], atol=1e-10)


def test_a_neutral_equation_a_table_as_history_and_a_long_vector():
    neutral = fracreg.solve({"equation": custom({"t": [0, 3]}, "y' = y'(t - 1)/2 + 1", [], history={"y": 0})})
    assert neutral["y"](3) == pytest.approx(4.25, abs=1e-10)
    tent = {"h": {"points": [-1, -0.3, 0], "values": [0, 2, 0]}}
    measured = custom({"t": [0, 1]}, "y' = y(t - 1)", [], "y[30]", history={"y": "h"}, parameters=tent)
    assert fracreg.solve({"equation": measured})["y"](1) == pytest.approx(np.ones(30), abs=1e-10)


def test_each_component_may_have_its_own_lag_and_history():
    pair = custom({"t": [0, 1]}, "y' = y(t - tau)", [], "y[2]", history={"y": ["t", "t^2"]}, parameters={"tau": [1, 2]})
    assert fracreg.solve({"equation": pair})["y"](1) == pytest.approx([-1 / 2, 7 / 3], abs=1e-10)


def test_an_instability_of_a_delay_grows_from_below_the_tolerance():
    """The dominant roots of s = -2 exp(-s) are 0.17282 ± 1.67369i."""
    shifted = custom({"t": [0, 120]}, "y' = -2*(y(t - 1) - 1)", [], history={"y": 1 + 2**-36})
    swing = np.abs(fracreg.solve({"equation": shifted, "tolerance": 1e-4})["y"](np.linspace(116, 120, 50)) - 1).max()
    assert 0.5 < swing / (2**-36 * math.exp(0.17282 * 119)) < 2


PDE = {"x": [0, 1], "t": [0, 1]}


@pytest.mark.parametrize(
    ("text", "more", "words"),
    [
        ("y' = y(t - 1)", {}, "history is missing"),
        ("y' = y(t + 1)", {}, "looks into the future"),
        ("y' = y(t - y)", {}, "depends on the unknowns"),
        ("y = y'(t - 1)", {"history": {"y": 1}}, "only under a delay"),
        ("y' = y(t - 1)", {"history": {"z": 1}}, "history.z is none of the unknowns"),
        ("y' = y(t - 1)", {"history": {"y": "sqrt(t)"}}, "history.y is not a finite real"),
        ("y' = y'(t - 1)/2", {"history": {"y": 0}}, "jumps from its history"),
        ("y' = y'(t - 1)/2", {"history": {"y": "t > -0.5"}}, "jumps under a delayed derivative"),
        ("y = y(floor(t) - 1)/2 + 1", {"history": {"y": 0}, "conditions": []}, "which side"),
        ("y' = convolution(1/t, y)", {}, "not integrable"),
        ("y' = convolution(t < 1, y)", {}, "must be smooth"),
        ("y' = convolution(y, t)", {}, "formula in the lag alone"),
        ("caputo_hadamard(y, 0.5) = -y", {}, "must start above 0"),
        ("caputo_fabrizio(y, 0.5) = -y", {}, "has no solution: caputo_fabrizio has a bounded kernel"),
        ("atangana_baleanu(y, 0.5) = 1e-20*cos(t)", {}, "has no solution: atangana_baleanu has a bounded kernel"),
        ("y' = integral(y(t - s), s, 0, 1)", {"history": {"y": 1}}, "not stand in a point or a lag"),
        ("y' = integral(exp(-E/y), E, 0, 1)", {}, "inside one function"),
        ("y' = integral(1/(E + y), E, 1, 2)", {}, "inside one function"),
        ("y' = integral(y/a, a, 0, 1)", {}, "does not converge"),
        ("y' = integral(y, s, 0, t)", {}, "use convolution"),
        (
            "diff(y, t) = riemann_liouville(y, 1.6, x)",
            {"domain": PDE, "conditions": ["y(x, 0) = 0", "y(0, t) = 1", "y(1, t) = 0"]},
            "For an inlet value",
        ),
        (
            "diff(y, t) = -riemann_liouville_right(y, 1.6)",
            {"domain": PDE, "conditions": ["y(x, 0) = 0", "y(0, t) = 0", "y(1, t) = 0"]},
            "negative diffusion",
        ),
    ],
)
def test_refusals(text, more, words):
    with pytest.raises(fracreg.StudyError, match=words):
        Study({"equation": custom({"t": [0, 3]}, text, "y(0) = 1") | more})


@pytest.mark.parametrize("name", EQUATIONS)
def test_a_solver_that_does_not_know_an_operator_names_one_that_does(name):
    with pytest.raises(fracreg.StudyError, match=r"does not know the operator.*collocation"):
        Study({"equation": equation(name), "solver": "grunwald-letnikov"})


def test_skewed_dispersion_may_be_written_with_a_negative_term():
    def solve(dispersion):
        conditions = ["u(x, 0) = (x*(1 - x))^3", "u(0, t) = 0", "u(1, t) = 0"]
        problem = custom({"x": [0, 1], "t": [0, 0.1]}, f"diff(u, t) = {dispersion}", conditions, "u")
        return fracreg.solve({"equation": problem, "tolerance": 1e-5})["u"]([0.2, 0.8], 0.1)

    mixed = solve("-0.4*riemann_liouville(u, 1.6, x) + 1.4*cos(0.8*pi)*fractional_laplacian(u, 1.6)")
    assert mixed == pytest.approx(
        solve("0.3*riemann_liouville(u, 1.6, x) + 0.7*riemann_liouville_right(u, 1.6)"), abs=2e-7
    )


@pytest.mark.parametrize(
    ("right_side", "stop", "truth"),
    [
        ("-integral(k*exp(-k*t), k, 0, 100)/100", 1e6, lambda t: -np.expm1(-100 * t) / (100 * t)),
        ("-integral(50*exp(-50*s)*(y - 1.5), s, 0, 1)", 3, lambda t: 1.5 - 0.5 * np.exp(-t)),
        ("-integral(where(y < 0.9, 40*exp(-40*s), 1), s, 0, 1)", 3, lambda t: 1 - t),
        ("integral(2000*(3.7 < t < 3.71)*exp(-200*s), s, 0, 1)", 100, lambda t: 1 + 0.1 * (t > 3.71)),
        ("-integral((s*y + y)^2, s, 0, 1)", 3, lambda t: 1 / (1 + 7 * t / 3)),
        ("-integral(sqrt(exp(s)*y^2)/(1 + y^2)*(1 + y^2), s, 0, 2)", 1, lambda t: np.exp(-2 * (math.e - 1) * t)),
    ],
)
def test_a_dummy_rule_holds_at_every_time_and_state(right_side, stop, truth):
    times = stop * np.logspace(-8, 0, 30)
    found = fracreg.solve({"equation": custom({"t": [0, stop]}, f"y' = {right_side}", "y(0) = 1")})
    np.testing.assert_allclose(found["y"](times), truth(times), atol=1e-8)


@pytest.mark.parametrize(
    ("kernel", "integral"),
    [
        ("1e7*exp(-1e7*t) + 100*exp(-100*t)", lambda t: 2 - np.exp(-1e7 * t) - np.exp(-100 * t)),
        ("(t + 1e-6)^(-1.2)", lambda t: 5 * (1e-6**-0.2 - (t + 1e-6) ** -0.2)),
    ],
)
def test_a_kernel_with_scales_far_below_the_range(kernel, integral):
    equation = custom({"t": [0, 1e3]}, ["z' = 0", f"y = convolution({kernel}, z)"], "z(0) = 1", ["y", "z"])
    times = np.logspace(-8, 3, 30)
    np.testing.assert_allclose(fracreg.solve({"equation": equation})["y"](times), integral(times), rtol=1e-7)


def test_a_python_history_is_sampled_on_its_own_interval_alone():
    def history(t):
        assert np.all(t <= 0)
        return 1.0 * ((t > -0.45) & (t < -0.44))

    settings = {"history": {"y": "past(t)"}, "parameters": {"past": history}}
    equation = custom({"t": [0, 40]}, "y' = -0.1*y(t - 1)", [], **settings)
    assert fracreg.solve({"equation": equation})["y"](0.9) == pytest.approx(-1e-3, rel=1e-8)
