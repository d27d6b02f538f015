"""The example plugin's function and operator, with every kind of method."""

import math

import numpy as np
import pytest

import fracreg
from fracreg.api import Axis, Condition, Equation, MemoryOperator, Problem, Scope
from fracreg.language.operators import Operator
from support import ROOT, custom

# Under the strain t², a Maxwell element with the time τ has the stress 2τ (t - τ + τ exp(-t/τ)).
STRESS = "2*tau*(t - tau + tau*exp(-t/tau))"
ELEMENT = custom(
    {"t": [0, 2]},
    f"y' + maxwell(y, time) + softplus(y) = 2*t + {STRESS} + log(1 + exp(t^2))",
    "y(0) = 0",
    parameters={"time": 0.4, "tau": 0.4},
    exact="t^2",
)


@pytest.fixture(autouse=True)
def example(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples" / "fracreg-hermite")
    import fracreg_hermite

    fracreg.register(fracreg_hermite.SOFTPLUS)
    fracreg.register(fracreg_hermite.Maxwell)
    return fracreg_hermite


@pytest.mark.parametrize(
    ("method", "error"),
    [
        ({}, 1e-12),
        *(({"basis": {"name": name, "degree": 6}}, 1e-10) for name in ("legendre", "chebyshev", "laguerre")),
        ({"basis": {"name": "legendre", "elements": 3}}, 1e-10),
        ({"basis": {"name": "mlp", "hidden": [8]}, "trainer": {"iterations": 60}}, 1e-4),
    ],
)
def test_they_work_with_every_method(method, error):
    assert fracreg.solve({"equation": ELEMENT} | method).scalars["max_error"] < error


def test_a_kernel_needs_only_its_values(example, monkeypatch):
    monkeypatch.delattr(example.operator.Decay, "exponentials")
    equation = custom({"t": [0, 30]}, ["y' = cos(t)", "s = maxwell(y, 1)"], "y(0) = 0", ["y", "s"])
    t = np.linspace(0, 30, 50)
    found = fracreg.solve({"equation": equation})["s"](t)
    np.testing.assert_allclose(found, (np.cos(t) + np.sin(t) - np.exp(-t)) / 2, atol=1e-9)


def test_they_work_in_space_and_time():
    equation = custom(
        {"x": [0, math.pi], "t": [0, 1]},
        f"diff(u, t) + maxwell(u, tau) = diff(u, x, 2) + (2*t + t^2 + {STRESS})*sin(x)",
        ["u(x, 0) = 0", "u(0, t) = 0", "u(pi, t) = 0"],
        "u",
        parameters={"tau": 0.4},
        exact="t^2*sin(x)",
    )
    assert fracreg.solve({"equation": equation}).scalars["max_error"] < 1e-9


@pytest.mark.parametrize("method", [{}, {"basis": {"name": "legendre", "degree": 6}}])
def test_an_operators_argument_can_be_fitted(method):
    t = np.linspace(0.1, 2, 20)
    np.savetxt("strain.csv", np.column_stack([t, t**2]), delimiter=",", header="t,y", comments="")
    equation = {key: value for key, value in ELEMENT.items() if key != "exact"}
    fit = {"time": {"initial": 1, "bounds": [0.05, 5]}}
    solution = fracreg.solve({"equation": equation, "data": {"file": "strain.csv"}, "fit": fit} | method)
    assert solution.parameters["time"] == pytest.approx(0.4, rel=1e-6)


def test_a_method_refuses_an_operator_that_it_does_not_know():
    with pytest.raises(fracreg.StudyError, match=r'does not know the operator maxwell.*"collocation"'):
        fracreg.solve({"equation": ELEMENT, "solver": {"name": "grunwald-letnikov"}})


def test_no_method_takes_a_strange_operator_for_another():
    class Strange(Operator):
        word = "strange"
        order = Scope([]).formula("order", 0.5)
        _matrices = None

    @fracreg.register
    class Odd(Equation):
        name = "odd"

        def problem(self):
            scope = Scope([Axis("t", 0, 1)], ["y"])
            residual = scope.term("y").along(0, Strange()).expr + scope.names["y"]
            return Problem(scope, [residual], [Condition("start", scope.equation("start", "y(0) = 1"))])

    for method in ({}, {"solver": {"name": "grunwald-letnikov"}}, {"basis": {"name": "legendre"}}):
        with pytest.raises(fracreg.StudyError, match="does not know the operator strange"):
            fracreg.solve({"equation": {"name": "odd"}} | method)


def test_a_built_in_name_cannot_be_taken(example):
    class Rival(example.Maxwell, MemoryOperator):
        name = "caputo"

    with pytest.raises(ValueError, match="built in"):
        fracreg.register(Rival)
