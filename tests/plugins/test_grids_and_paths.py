import math

import numpy as np
import pytest

import fracreg
from fracreg_stochastic.process import stable
from support import EXAMPLE_3, FFPL, custom, error_of

X, T = np.linspace(-1, 1, 41)[:, None], np.linspace(0, 1, 21)
BURGERS = custom(
    {"x": [0, 1], "t": [0, 1]},
    "diff(u, t) + u*diff(u, x) = 0.1*diff(u, x, 2)",
    ["u(x, 0) = x/2", "u(0, t) = 0", "diff(u, x)(1, t) + u(1, t) = 2/(2 + t)"],
    "u",
    exact="x/(2 + t)",
)
SYSTEM = custom(
    {"t": [0, 1]},
    [
        "caputo(y, 1.5) + fractional_integral(z, 0.5) = 6*t^1.5/gamma(2.5) + 2*t^2.5/gamma(3.5)",
        "z' + y^2 = 2*t + (1 + t^3)^2",
    ],
    ["y(0) = 1", "y'(0) = 0", "z(0) = 0"],
    ["y", "z"],
    exact=["1 + t^3", "t^2"],
)


@pytest.mark.parametrize(
    ("name", "equation", "steps", "order", "error"),
    [
        ("grunwald-letnikov", EXAMPLE_3, 500, 1, 9e-4),
        ("grunwald-letnikov", SYSTEM, 200, 1, 1e-2),
        ("finite-difference", FFPL, 200, 2, 7e-4),
        ("finite-difference", FFPL | {"alpha": 1.85, "drift": "sin(t) - x"}, 200, 2, 7e-4),
        ("finite-difference", BURGERS, 100, 2, 5e-6),
    ],
)
def test_the_rate_of_convergence(name, equation, steps, order, error):
    coarse, fine = (error_of(equation, solver={"name": name, "steps": count}) for count in (steps, 2 * steps))
    assert math.log2(coarse / fine) == pytest.approx(order, abs=0.12)
    assert fine < error


def test_a_solver_that_cannot_do_it_names_one_that_can():
    with pytest.raises(fracreg.StudyError, match=r'only initial-value problems.*Use solver.name = "collocation"'):
        fracreg.solve({"equation": FFPL, "solver": {"name": "grunwald-letnikov"}})


@pytest.mark.parametrize("alpha", [0.5, 1, 1.75, 2])
def test_stable_variates_have_the_right_transform(alpha):
    draws = stable(alpha, 200_000, np.random.default_rng(0))
    for k in (0.5, 1.5):
        assert np.cos(k * draws).mean() == pytest.approx(math.exp(-(k**alpha)), abs=6e-3)


@pytest.fixture(scope="module")
def truth():
    return fracreg.solve({"equation": FFPL, "tolerance": 1e-6})["u"](X, T)


def test_monte_carlo_knows_its_standard_error(truth):
    solution = fracreg.solve({"equation": FFPL, "solver": {"name": "monte-carlo", "paths": 300_000}, "tolerance": 0.03})
    assert solution.scalars["standard_error"] < 9e-3
    assert 0.5 < np.sqrt(np.mean(((solution["u"](X, T) - truth) / solution.standard_error["u"](X, T)) ** 2)) < 1.5


def test_monte_carlo_absorbs_and_takes_a_varying_diffusion():
    equation = FFPL | {"domain": [-2, 2], "initial": "cos(pi*x/4)^2", "diffusion": "1 + 0.3*x", "t_max": 0.5}
    assert error_of(equation, solver={"name": "monte-carlo", "paths": 100_000}, reference={"tolerance": 1e-4}) < 0.025


def test_score_fpinn(truth):
    study = {
        "equation": FFPL,
        "solver": {"name": "score-fpinn", "paths": 300_000, "iterations": 200},
        "reference": "none",
    }
    assert np.linalg.norm(fracreg.solve(study)["u"](X, T) - truth) < 1e-2 * np.linalg.norm(truth)
