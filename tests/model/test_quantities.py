"""Formulas of a solution, and operators on samples."""

import math

import numpy as np
import pytest
from scipy.special import erfcx, gamma

import fracreg
from support import custom

T = np.array([1e-9, 1e-3, 0.4, 2, 5])
RELAXING = custom({"t": [0, 5]}, "caputo(y, 0.5) = -y", "y(0) = 1")
Y = erfcx(np.sqrt(T))
SLOPE = Y - 1 / np.sqrt(np.pi * T)


@pytest.mark.parametrize(
    ("formula", "truth", "at_start"),
    [
        ("log(y) + t", np.log(Y) + T, 0),
        ("y'", SLOPE, -np.inf),
        ("y''", SLOPE + T**-1.5 / (2 * np.sqrt(np.pi)), np.inf),
        ("caputo(y, 0.5)", -Y, -1),
        ("fractional_integral(y, 0.5)", 1 - Y, 0),
        ("riemann_liouville(y, 0.5)", -SLOPE, np.inf),
        ("y(t/4) - y(0)", erfcx(np.sqrt(T) / 2) - 1, 0),
        ("caputo(exp(log(y)), 0.5)", -Y, -1),
    ],
)
def test_formulas_of_a_solution(formula, truth, at_start):
    function = fracreg.solve({"equation": RELAXING, "tolerance": 1e-11})[formula]
    np.testing.assert_allclose(function(T), truth, rtol=1e-7, atol=1e-10)
    assert function(0) == pytest.approx(at_start, abs=1e-9)
    assert np.isnan(function(6))


@pytest.mark.parametrize("method", [{}, {"basis": {"name": "legendre"}}, {"solver": {"name": "exact"}}])
def test_a_flux_by_every_kind_of_solution(method):
    conditions = ["u(x, 0) = sin(x)", "u(0, t) = 0", "u(pi, t) = 0"]
    equation = custom({"x": [0, "pi"], "t": [0, 1]}, "diff(u, t) = diff(u, x, 2)", conditions, "u")
    solution = fracreg.solve({"equation": equation | {"exact": "sin(x)*exp(-t)"}, **method})
    x, t = np.array([0, 1, 2.5]), np.array([0, 0.3, 1])
    np.testing.assert_allclose(solution["-diff(u, x)"](x, t), -np.cos(x) * np.exp(-t), atol=1e-6)
    np.testing.assert_allclose(solution["integral(u)"](x, t), 2 * np.exp(-t), atol=1e-6)
    leaked = solution["fractional_integral(diff(u, x)(0, t), 1)"](x, t)
    np.testing.assert_allclose(leaked, 1 - np.exp(-t), atol=1e-6)


def test_observed_quantities_are_saved_and_judged():
    study = {"equation": custom({"t": [0, 14]}, "S' = -S/7", "S(0) = 1", "S"), "observe": {"cases": "S(t - 7) - S"}}
    dataset = fracreg.run(study, "out.nc", workers=0)
    t = dataset["t"].to_numpy()
    np.testing.assert_allclose(dataset["cases"][0], np.where(t < 7, np.nan, np.exp(-t / 7) * (math.e - 1)), atol=1e-9)
    assert fracreg.load("out.nc")["cases"](7) == pytest.approx(1 - 1 / math.e)
    with pytest.raises(fracreg.RunError, match="inaccurate"):
        fracreg.solve(study | {"observe": {"noise": "diff(S, 11)"}, "tolerance": 1e-12})
    with pytest.raises(fracreg.StudyError, match=r"observe\.cases.*Z is not defined"):
        fracreg.solve(study | {"observe": {"cases": "Z"}})


def test_an_operator_stays_outside_a_step_in_the_unknowns():
    rising = custom({"t": [0, 3]}, "c' = 1", "c(0) = 0", "c")
    above = fracreg.solve({"equation": rising})["fractional_integral(c > 1.29, 1)"]
    np.testing.assert_allclose(above([1, 2, 3]), [0, 0.71, 1.71], atol=1e-10)
    stepped = custom({"t": [0, 3]}, ["c' = 1", "z = caputo(1 + c + (c > 1), 0.5)"], "c(0) = 0", ["c", "z"])
    with pytest.raises(fracreg.StudyError, match="add an unknown"):
        fracreg.solve({"equation": stepped})


def power_rule(t, power, order):
    return gamma(power + 1) / gamma(power + 1 - order) * t ** (power - order)


@pytest.mark.parametrize("grading", [1, 1.5])
@pytest.mark.parametrize(("word", "order"), [("caputo", 0.5), ("caputo", 1.6), ("fractional_integral", -0.3)])
def test_samples_converge(word, order, grading):
    errors = []
    for count in (150, 300):
        t = np.linspace(0, 1, count + 1) ** grading
        errors.append(np.abs(fracreg.evaluate(f"{word}(f, {abs(order)})", t=t, f=t**7) - power_rule(t, 7, order)).max())
    assert errors[1] < 2e-6
    assert errors[0] / errors[1] > 2**3.3


def test_functions_formulas_and_variable_orders():
    t = np.linspace(0, 2, 41)
    for given in (math.sqrt, np.sqrt, "sqrt(t)"):
        found = fracreg.evaluate("caputo(f, a)", t=t, f=given, a=0.3)
        np.testing.assert_allclose(found[1:], power_rule(t[1:], 0.5, 0.3), rtol=1e-9)
    found = fracreg.evaluate("caputo(f, 0.2 + 0.7*t)", t=t, f=lambda t: t**3)
    np.testing.assert_allclose(found, power_rule(t, 3, 0.2 + 0.7 * t), atol=1e-9)
    found = fracreg.evaluate("caputo(f, 0.5)", t=t, f=lambda t: float(t > 0.77))
    np.testing.assert_allclose(found, np.where(t > 0.77, np.abs(t - 0.77) ** -0.5 / gamma(0.5), 0), atol=1e-9)
    x = np.linspace(-1, 1, 21)
    found = fracreg.evaluate("fractional_laplacian(f, 0.8)", x=x, f=lambda x: (1 - x * x) ** 0.4)
    np.testing.assert_allclose(found[1:-1], gamma(1.8), rtol=1e-7)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"t": [0, 2, 1], "f": [1, 2, 3]}, "increasing"),
        ({"t": [0, 1], "f": [1]}, "each of the 2"),
        ({"f": 1}, "points"),
    ],
)
def test_bad_samples(given, words):
    with pytest.raises(fracreg.StudyError, match=words):
        fracreg.evaluate("caputo(f, 0.5)", **given)
