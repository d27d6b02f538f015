"""Odd orders and overflowing coefficients on an infinite axis, against closed forms."""

import math

import numpy as np
import pytest
from scipy import special

import fracreg
from support import custom

HALF, LINE, TIME = {"x": [0, math.inf]}, {"x": [-math.inf, math.inf]}, {"t": [0, 2]}
X = np.array([0, 0.3, 1, 2.5, 100, 1e40])


def solved(*problem, tolerance=1e-7):
    return fracreg.solve({"equation": custom(*problem), "tolerance": tolerance})


@pytest.mark.parametrize(
    ("equation", "growth"),
    [
        ("diff(u, t) + diff(u, x) = -u", math.exp(2)),
        ("caputo(u, 0.5, t) + diff(u, x) = -3*u", special.erfcx(math.sqrt(2))),
    ],
)
def test_mckendricks_population_whose_births_are_an_integral_over_all_ages(equation, growth):
    found = solved(HALF | TIME, equation, ["u(x, 0) = exp(-2*x)", "u(0, t) = 2*integral(u, x)"], "u")
    assert found["u"](X, 2) == pytest.approx(growth * np.exp(-2 * X), abs=1e-7 * max(growth, 1))


@pytest.mark.parametrize(
    ("equations", "conditions", "unknowns", "truth"),
    [
        ("y' = -y^2", "y(0) = 1", "y", 1 / (1 + X)),
        ("y''' = y", ["y(0) = 1", "y'(0) = -0.5"], "y", np.exp(-X / 2) * np.cos(math.sqrt(0.75) * X)),
        (["z' = -z", "y' = z - 2*y"], ["z(0) = 1", "y(0) = 0"], ["z", "y"], np.exp(-X) - np.exp(-2 * X)),
    ],
)
def test_an_odd_order_takes_its_larger_half_from_the_wall(equations, conditions, unknowns, truth):
    assert solved(HALF, equations, conditions, unknowns)["y"](X) == pytest.approx(truth, abs=1e-7 * truth.max())


@pytest.mark.parametrize(
    "problem",
    [
        (HALF, "y' = exp(-x)", "y(0) = 1"),
        (HALF, "y' = 1 - y", "y(0) = 0"),
        (HALF | TIME, "diff(y, t) + diff(y, x) = 1", ["y(x, 0) = 0", "y(0, t) = (t + y(1, t))/2"]),
    ],
)
def test_a_solution_of_first_order_that_tends_to_a_constant_is_not_cut_off(problem):
    with pytest.raises(fracreg.RunError, match="has not decayed"):
        solved(*problem)


def test_a_rate_that_overflows_far_out():
    found, x = solved(HALF, "y'' = exp(2*x)*y", "y(0) = 1"), X[:-1]
    assert found["y"](x) == pytest.approx(special.k0(np.exp(x)) / special.k0(1), abs=1e-7)


def test_the_ground_state_of_morse_decays_at_its_own_rate():
    state = "exp(4 - 4.5*x - 5*exp(-x))"
    equation = "diff(u, t) = diff(u, x, 2) - (25*exp(-2*x) - 50*exp(-x) + 21)*u"
    truth = np.exp(4 - 4.5 * X - 5 * np.exp(-X) - 1.5)
    assert solved(LINE | TIME, equation, f"u(x, 0) = {state}", "u")["u"](X, 2) == pytest.approx(truth, abs=4e-8)
