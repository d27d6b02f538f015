"""Errors that two passes could make alike. Truths are closed forms, or else far finer solutions."""

import math

import numpy as np
import pytest

import fracreg
from support import custom

ROD, LINE = {"x": [0, 1]}, {"x": [-math.inf, math.inf]}


@pytest.mark.parametrize(("binding", "tolerance"), [(1e-10, 1e-4), (1e-6, 1e-4), (1e-5, 1e-3)])
def test_a_wall_keeps_to_its_root(binding, tolerance):
    given = ["c(x, 0) = 0", f"(1 - c(0, t))*(t - c(0, t)) = {binding}*c(0, t)", "diff(c, x)(1, t) = 0"]
    rod = custom(ROD | {"t": [0, 3]}, "caputo(c, 0.7, t) = diff(c, x, 2)", given, "c")
    assert fracreg.solve({"equation": rod, "tolerance": tolerance})["c"](0, 3) == pytest.approx(1, abs=tolerance)


def test_a_fast_response_to_a_sensor():
    equations = ["diff(u, t) = 0.05*diff(u, x, 2)", "diff(z, t) = 1000*((u(0.5, t) < 0.01) - z)"]
    given = ["u(x, 0) = sin(pi*x)", "z(x, 0) = 0", "u(0, t) = 0", "u(1, t) = 0"]
    found = fracreg.solve({"equation": custom(ROD | {"t": [0, 100]}, equations, given, ["u", "z"]), "tolerance": 1e-3})
    flip, waits = math.log(100) / (0.05 * math.pi**2), np.array([1e-4, 1e-3, 3e-3])
    assert found["z"](0.5, flip + waits) == pytest.approx(-np.expm1(-1000 * waits), abs=1e-3)


def test_a_response_faster_than_floats_tell_the_time_is_declined():
    relay = ["caputo(y, 0.5) = -y", "z' = 100*((y < 0.001) - z)"]
    with pytest.raises(fracreg.RunError, match="inaccurate"):
        fracreg.solve({"equation": custom({"t": [0, 1e6]}, relay, ["y(0) = 1", "z(0) = 0"], ["y", "z"])})


@pytest.mark.parametrize(("power", "tolerance"), [(0.6, 1e-3), (0.65, 1e-4), (0.75, 1e-6)])
def test_the_mass_of_a_source_that_fades_as_a_power(power, tolerance):
    study = {"equation": custom(LINE, f"-y'' + y = (1 + x^2)^-{power}", []), "observe": {"mass": "integral(y)"}}
    mass = math.sqrt(math.pi) * math.gamma(power - 0.5) / math.gamma(power)
    assert fracreg.solve(study | {"tolerance": tolerance})["mass"](0) == pytest.approx(mass, rel=tolerance)


def test_a_mass_that_converges_as_a_logarithm_is_declined():
    spread = custom({"x": [0, math.inf]}, "-y'' + y = 1/((3 + x)*log(3 + x)^2)", "y'(0) = 0")
    with pytest.raises(fracreg.RunError, match="inaccurate"):
        fracreg.solve({"equation": spread, "observe": {"mass": "integral(y)"}, "tolerance": 1e-2})


def test_the_mass_of_a_tail_that_the_equation_makes():
    well = custom({"x": [1, math.inf]}, "y'' + 2.3*y'/x = 0", "y(1) = 1")
    found = fracreg.solve({"equation": well, "observe": {"mass": "integral(y)"}, "tolerance": 1e-3})
    assert found["mass"](1) == pytest.approx(1 / 0.3, rel=1e-3)


def test_a_flux_keeps_to_its_root():
    # It rises as t until it is 1, and all of it stays in the rod.
    given = ["u(x, 0) = 0", "(1 + diff(u, x)(0, t))*(t + diff(u, x)(0, t)) = -1e-5*diff(u, x)(0, t)"]
    rod = custom(ROD | {"t": [0, 3]}, "diff(u, t) = diff(u, x, 2)", [*given, "diff(u, x)(1, t) = 0"], "u")
    assert fracreg.solve({"equation": rod, "tolerance": 1e-3})["integral(u, x)"](0, 3) == pytest.approx(2.5, rel=1e-3)


def test_a_constraint_whose_unknown_has_a_memory_elsewhere_keeps_to_its_root():
    equations = ["(1 - c)*(t - c) = 1e-7*c", "diff(u, t) = diff(u, x, 2) + caputo(c, 0.5, t)"]
    given = ["u(x, 0) = 0", "c(x, 0) = 0", "diff(u, x)(0, t) = 0", "diff(u, x)(1, t) = 0"]
    found = fracreg.solve({"equation": custom(ROD | {"t": [0, 3]}, equations, given, ["c", "u"]), "tolerance": 1e-3})
    assert found["c"](0.5, 3) == pytest.approx(1, abs=1e-3)


def test_an_observed_rate_is_judged_between_the_saved_times():
    blip = "caputo(u, 0.9, t) = diff(u, x, 2) + 1 + exp(-((t - 3.71)/1e-3)^2)"
    rod = custom(ROD | {"t": [0, 10]}, blip, ["u(x, 0) = 300", "diff(u, x)(0, t) = 0", "diff(u, x)(1, t) = 0"], "u")
    with pytest.raises(fracreg.RunError, match="the observed"):
        fracreg.solve({"equation": rod, "observe": {"rate": "caputo(u, 0.9, t)"}, "tolerance": 1e-4})


def test_a_faint_seed_far_out():
    growth, start = "diff(u, t) = 0.01*diff(u, x, 2) + tanh(x - 300)*u", "exp(-x^2) + 1e-14*exp(-(x - 20000)^2)"
    line = custom(LINE | {"t": [0, 35]}, growth, f"u(x, 0) = {start}", "u")
    found = fracreg.solve({"equation": line, "tolerance": 1e-3})
    assert found["u"](20000, 35) == pytest.approx(1e-14 * math.exp(35) / math.sqrt(2.4), rel=1e-3)


def test_a_voltammogram_whose_first_steps_err_alike():
    electrode = "diff(u, x)(0, t) = 10*(u(0, t)*exp(10*(t - 1)) - (1 - u(0, t))*exp(-10*(t - 1)))"
    given = ["u(x, 0) = 1", "u(1, t) = 1", electrode]
    cell, t = custom(ROD | {"t": [0, 2]}, "caputo(u, 0.8, t) = diff(u, x, 2)", given, "u"), np.linspace(0, 2, 41)
    rough, fine = (fracreg.solve({"equation": cell, "tolerance": each})["u"](0, t) for each in (1e-4, 1e-8))
    assert rough == pytest.approx(fine, abs=1e-4)
