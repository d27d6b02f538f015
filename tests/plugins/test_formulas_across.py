"""Formulas that an operator reads along one axis, and that are local or have corners along another, or at an end."""

import math

import mpmath
import numpy as np
import pytest

import fracreg
from support import custom

AT_REST = ["u(x, 0) = 0", "u(0, t) = 0", "u(1, t) = 0"]


def solved(equation, tolerance=1e-6, **tables):
    return fracreg.solve({"equation": equation, "tolerance": tolerance, **tables})


@pytest.mark.parametrize(
    "source",
    ["(0.2 < x < 0.3)*sin(30*t)", "where(0.2 < x < 0.3, sin(30*t), 0)", "exp(-((x - 0.25)/0.002)^2)*sin(30*t)"],
)
def test_a_local_source_under_a_derivative_in_time(source):
    found = solved(custom({"x": [0, 1], "t": [0, 10]}, "diff(u, t) = diff(u, x, 2) + 1", AT_REST, "u"), 1e-3)
    truth = 30 * math.sqrt(10) * mpmath.hyp1f2(1, 0.75, 1.25, -(150**2)) / math.gamma(1.5)
    assert found[f"caputo({source}, 0.5, t)"](0.25, 10) == pytest.approx(float(truth), rel=1e-8)


def test_a_flash_on_a_patch_off_the_diagonal():
    equation = "diff(u, t) = 0.01*laplacian(u) + diff((x < 0.3)*(y > 0.8)*heaviside(t - 1), t)"
    given = ["u(x, y, 0) = 0", "boundary(normal_derivative(u)) = 0"]
    found = solved(custom({"x": [0, 1], "y": [0, 1], "t": [0, 2]}, equation, given, "u"), 1e-2)
    assert found["integral(u)"](0, 0, 2) == pytest.approx(0.06, rel=1e-3)


def test_a_corner_of_a_history_under_a_delayed_derivative_in_space():
    equation = "diff(u, t) = 0.1*diff(u, x, 2) + 0.05*diff(u, x, 2)(x, t - 1)"
    tent = custom(
        {"x": [-1, 1], "t": [0, 1]}, equation, ["u(-1, t) = 0", "u(1, t) = 0"], "u", history={"u": "1 - abs(x)"}
    )
    waves = np.pi * (np.arange(1000) + 0.5)  # Each cosine relaxes toward minus a half of its first height.
    truth = np.sum(3 / waves**2 * np.exp(-0.09 * waves**2)) - 0.5
    assert solved(tent, 1e-5)["u"](0, 0.9) == pytest.approx(truth, abs=1e-5)


@pytest.mark.parametrize("history", ["-abs(t)", "min(t, 0)", "where(t < 0, t, 0)", "record"])
def test_a_history_gives_its_slope_from_before_the_start(history):
    record = {"parameters": {"record": {"points": [-1, 0, 1], "values": [-1, 0, 5]}}} if history == "record" else {}
    found = solved(custom({"t": [0, 1]}, "y'' = y(t - 1)", [], history={"y": history}, **record))
    assert found["y"](1) == pytest.approx(2 / 3, abs=1e-6)


def test_a_right_sided_derivative_takes_its_slope_from_inside():
    found = solved(custom({"x": [0, 1]}, "y'' = 1", ["y(0) = 0", "y(1) = 0"]))
    assert found["riemann_liouville_right(abs(1 - x), 1.5)"](0.75) == pytest.approx(2 / math.sqrt(math.pi), rel=1e-6)
