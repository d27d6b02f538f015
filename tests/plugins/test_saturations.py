"""Rates that vanish only in a narrow notch. As it narrows, the solution is that of a constant rate until it is 0."""

import math

import numpy as np
import pytest

import fracreg
from support import custom

ROD, INSULATED = {"x": [0, 1]}, ["diff(u, x)(0, t) = 0", "diff(u, x)(1, t) = 0"]
RATES = ["u/(K + u)", "u^2/(K^2 + u^2)", "u/(K + u + K*u^2)", "u*(3 - u)/((K + u)*(K + 3 - u))", "u^2/(K + u)^2"]


def solved(equation, tolerance):
    return fracreg.solve({"equation": equation, "tolerance": tolerance})["u"]


def rod(equation, start, stop=3, notch=1e-6):
    return custom(ROD | {"t": [0, stop]}, equation, [f"u(x, 0) = {start}", *INSULATED], "u", parameters={"K": notch})


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize("seed", range(2))
def test_a_dead_core(rate, seed):
    strength, supply = np.random.default_rng(seed).uniform([6, 0.5], [30, 1])
    walls = [f"u(0) = {supply}", "u'(1) = 0"]
    found = solved(custom(ROD, f"u'' = {strength}*{rate}", walls, "u", parameters={"K": 3e-5}), 1e-8)
    x, depth = np.linspace(0, 1, 21), math.sqrt(2 * supply / strength)
    assert found(x) == pytest.approx(supply * (1 - x / depth).clip(0) ** 2, abs=1e-3)


def test_a_store_that_runs_out_on_a_ring():
    uptake = "diff(u, t) + fractional_laplacian(u, 1.5) = -u/(1e-5 + u)"
    found = solved(custom(ROD | {"t": [0, 3]}, uptake, "u(x, 0) = 1", "u", periodic=["x"]), 1e-3)
    assert found(0.5, np.array([0.5, 3])) == pytest.approx([0.5, 0], abs=1e-3)


@pytest.mark.parametrize("rate", RATES[:2])
@pytest.mark.parametrize("order", [0.8, 1])
def test_a_store_that_runs_out(rate, order):
    found = solved(rod(f"caputo(u, {order}, t) = diff(u, x, 2) - {rate}", 1), 1e-3)
    assert found(0.5, np.array([0.5, 3])) == pytest.approx([1 - 0.5**order / math.gamma(1 + order), 0], abs=1e-3)


def test_a_store_that_fills_up():
    assert solved(rod("diff(u, t) = diff(u, x, 2) + (1 - u)/(K + 1 - u)", 0), 1e-3)(0.5, 3) == pytest.approx(
        1, abs=1e-3
    )


def test_a_store_whose_size_no_condition_gives():
    found = solved(rod("diff(u, t) = diff(u, x, 2) + 2*(t < 1) - u^2/(K^2 + u^2)", 0, notch=1e-5), 1e-3)
    assert found(0.5, np.array([1, 3])) == pytest.approx([1, 0], abs=1e-3)


def test_a_sink_carries_a_solution_across_an_even_rate():
    found = solved(rod("diff(u, t) = diff(u, x, 2) - 0.25 - u^2/(K^2 + u^2)", 1), 1e-3)
    assert found(0.5, 3) == pytest.approx(-2.75, abs=3e-3)


@pytest.mark.parametrize("rate", ["tanh(u/K)^2", "(1 - exp(-(u/K)^2))", "f(u)"])
def test_a_notch_of_any_form(rate):
    store = rod(f"diff(u, t) = diff(u, x, 2) - {rate}", 1, notch=1e-5)
    store["parameters"] = {"f": lambda u: u / (1e-6 + u)} if rate == "f(u)" else store["parameters"]
    assert solved(store, 1e-3)(0.5, np.array([0.5, 3])) == pytest.approx([0.5, 0], abs=1e-3)


@pytest.mark.parametrize("rate", ["8 - 8e-4/(1e-4 + u)", "8/(1 + 1e-4/u)", "8 - 1e-4/u"])
def test_a_solution_that_passes_a_pole_is_declined(rate):
    with pytest.raises(fracreg.RunError, match="through a pole"):
        solved(custom(ROD, f"u'' = {rate}", ["u(0) = 1", "u'(1) = 0"], "u"), 1e-3)


@pytest.mark.parametrize("zero", ["u/(1 - exp(-u)) - u/2 - u/(2*tanh(u/2))", "sin(u)/u - sin(2*u)/(2*u*cos(u))"])
def test_a_removable_pole_at_0_is_passed(zero):
    walls = ["u(x, 0) = x - 0.4", "u(0, t) = -0.4", "u(1, t) = 0.6"]
    found = solved(custom(ROD | {"t": [0, 1]}, f"diff(u, t) = diff(u, x, 2) + {zero}", walls, "u"), 1e-6)
    assert found(0.7, 1) == pytest.approx(0.3, abs=1e-6)


@pytest.mark.parametrize("one", ["sin(u - 0.3)/(u - 0.3) - sinc", "(u^2 - 0.09)/(u - 0.3) - u - 0.3"])
def test_a_removable_pole_is_passed(one):
    series = " + ".join(f"{(-1) ** k / math.factorial(2 * k + 1)}*(u - 0.3)^{2 * k}" for k in range(8))
    found = solved(custom(ROD, f"u'' = {one.replace('sinc', f'({series})')}", ["u(0) = 0", "u(1) = 1"], "u"), 1e-6)
    assert found(0.7) == pytest.approx(0.7, abs=1e-6)


def test_a_notch_in_a_difference_of_unknowns():
    rate = "(u - v)^2/(1e-10 + (u - v)^2)"
    equations = [f"diff(u, t) = diff(u, x, 2) - {rate}", f"diff(v, t) = {rate}"]
    pair = custom(ROD | {"t": [0, 3]}, equations, ["u(x, 0) = 3", "v(x, 0) = 1", *INSULATED], ["u", "v"])
    assert solved(pair, 1e-3)(0.5, 3) == pytest.approx(2, abs=3e-3)


def test_a_notch_in_a_long_vector():
    many = custom({"t": [0, 3]}, "u' = -u^2/(1e-12 + u^2)", "u(0) = 1", "u[600]")
    assert solved(many, 1e-3)(3) == pytest.approx(0, abs=1e-3)


def test_a_resonance_whose_detuning_is_an_unknown():
    parts = ["(w - 37)*(p - 1) - 1e-4*(u - 1) = -1e-3", "1e-4*(p - 1) + (w - 37)*(u - 1) = 0"]
    given = ["w(x, 0) = 0", *(each.replace("u", "w") for each in INSULATED)]
    swept = custom(ROD | {"t": [0, 100]}, [*parts, "diff(w, t) = diff(w, x, 2) + 1"], given, ["p", "u", "w"])
    assert solved(swept, 1e-3)(0.5, 37) == pytest.approx(11, abs=0.011)
