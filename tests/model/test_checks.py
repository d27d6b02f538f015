import math

import numpy as np
import pytest

import fracreg
from fracreg.study.study import Study
from support import EXAMPLE_3, FFPL, RELAXATION, custom

T, XT = {"t": [0, 1]}, {"x": [0, 1], "t": [0, 1]}
HEAT, ENDS, START = "diff(u, t) = diff(u, x, 2)", ["u(0, t) = 0", "u(1, t) = 0"], ["u(x, 0) = sin(pi*x)"]


@pytest.mark.parametrize(
    ("equation", "words"),
    [
        (custom(T, "caputo(y, 1.05) = -y", "y(0) = 1"), "missing y'(0)"),
        (custom(T, "caputo(y, 0.5 + t) = -y", "y(0) = 1"), "missing y'(0)"),
        (custom(T, "caputo(y, 0.5) = -y", ["y(0) = 1", "y'(0) = 0"]), "surplus"),
        (custom(T, "y' = -y", ["y(0) = 1", "y(1) = 0"]), "surplus"),
        (custom(T, "y'' = -y", ["y(1) = 1", "y(1) = 0"]), "twice"),
        (custom(T, "y'' + y'/t = -y", ["y(0) = 1", "y'(0) = 1"]), "singular at t = 0"),
        (custom(T, "riemann_liouville(y, 0.5) = -y", "y(0) = 1"), "singular"),
        (custom(T, "y' = sqrt(t - 0.5)", "y(0) = 1"), "not a finite real number at t = 0"),
        (custom(T, "y' = 1", "y = 1"), "fix one coordinate"),
        (custom(T, ["y' = 1", "y' = 2"], "y(0) = 1", ["y", "z"]), "no equation mentions"),
        (custom({"t": 5}, "y' = 1", "y(0) = 1"), "equation.domain.t = 5"),
        (custom({"t": [0, math.inf]}, "caputo(y, 0.5) = -y", "y(0) = 1"), "finite range"),
        (custom(XT, HEAT, [*START, ENDS[0], "u(1, t) = pi - x"], "u"), "in place of x"),
        (FFPL | {"sigma": "e/x"}, "equation.sigma must stay within"),
        (custom(XT, HEAT, ENDS, "u"), "missing u(x, 0)"),
        (custom(XT, HEAT, START + ENDS[:1], "u"), "missing conditions along x"),
        (custom(XT, "diff(u, t) = -diff(u, x, 2)", START + ENDS, "u"), "negative diffusion"),
        (custom(XT, "diff(u, t) = fractional_laplacian(u, 1, x)", START + ENDS, "u"), "negative diffusion"),
        (custom({"x": [-1, 1]}, "fractional_laplacian(y, 1) = 1", ["y(-1) = 0", "y(1) = 2"]), "y = 0 at x = 1"),
        (EXAMPLE_3 | {"alpha": "2 + x"}, 'equation.alpha must stay within [1, 2], but "2 + x" is 3 at x = 1'),
        (EXAMPLE_3 | {"dy0": 1}, "dy0"),
        (EXAMPLE_3 | {"x0": 0.2, "memory_from": 0}, "memory_from"),
        (EXAMPLE_3 | {"exact": "x^2", "y0": 1}, "disagrees"),
        (FFPL | {"diffusion": "x"}, "equation.diffusion must stay within"),
        (FFPL | {"initial": "1 + exp(-x^2)"}, "does not decay"),
        (FFPL | {"alpha": 2.5}, "(0, 2]"),
        (FFPL | {"steady": True, "domain": [-1, 1]}, "absorb"),
    ],
)
def test_ill_posed_problems_are_refused_by_name(equation, words):
    with pytest.raises(fracreg.StudyError) as refusal:
        Study({"equation": equation})
    assert words in str(refusal.value)


def test_initial_values_may_be_mixed():
    solution = fracreg.solve({"equation": custom(T, "y'' = 0", ["y(0) + y'(0) = 3", "y(0) - y'(0) = -1"])})
    assert solution["y"](1) == pytest.approx(3)


def test_a_solution_broadcasts_and_is_nan_outside_its_domain():
    u = fracreg.solve({"equation": custom(XT, HEAT, START + ENDS, "u")})["u"]
    x, t = np.linspace(0, 1, 300)[:, None], np.linspace(0, 1, 100)
    np.testing.assert_allclose(u(x, t), np.exp(-(np.pi**2) * t) * np.sin(np.pi * x), atol=1e-8)
    assert np.isnan(u([0.5, 1.5], 0.5)).tolist() == [False, True]
    assert u([], 0.5).shape == (0,)


@pytest.mark.parametrize("equation", [RELAXATION, custom(XT, HEAT, START + ENDS, "u")])
def test_a_solution_plots_itself(equation):
    panel = fracreg.solve({"equation": equation}).plot().axes[0]
    assert panel.get_xlabel() == next(iter(equation["domain"]))
    assert panel.has_data()


@pytest.mark.filterwarnings("error")
def test_an_overflow_while_checking_is_a_refusal_and_no_warning():
    with pytest.raises(fracreg.StudyError):
        Study({"equation": FFPL | {"drift": "riemann_liouville(-1, 1e-308) + where(1e-308*t >= x, x, t)"}})


@pytest.mark.parametrize(
    ("right_side", "parameters", "tables", "words"),
    [
        ("-k", {"k": "2*y"}, {}, "parameters.k .* may not mention the unknown y"),
        ("-k", {"k": "y(t - 1)"}, {}, "may not mention the unknown y"),
        ("-y", {}, {"data": {"fiel": "a.csv"}}, "data.fiel is not an option .* file"),
        ("caputo(y, a)", {"a": -0.5}, {}, "order of caputo must stay within"),
    ],
)
def test_a_slip_gets_a_message_about_itself(right_side, parameters, tables, words):
    equation = custom({"t": [0, 1]}, f"y' = {right_side}", "y(0) = 1", parameters=parameters)
    with pytest.raises(fracreg.StudyError, match=words):
        fracreg.solve({"equation": equation} | tables)
