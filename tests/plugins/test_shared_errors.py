"""Errors that two passes could make alike. Truths are closed forms."""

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
