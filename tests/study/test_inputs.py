"""Tables and Python functions as inputs, and what a result file keeps of them."""

import math
import traceback
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse
from scipy.special import erfcx, gamma

import fracreg
from fracreg.report.page import write_report
from support import custom

T = np.array([0, 1e-7, 0.33, 1.7, 3])


def study(equation, conditions="y(0) = 0", unknowns="y", **parameters):
    return {"equation": custom({"t": [0, 3]}, equation, conditions, unknowns) | {"parameters": parameters}}


def ramps(points, values, power):
    """The integral of order power - 1 of a broken line that starts from 0."""
    bends = np.diff(np.diff(values) / np.diff(points), prepend=0)
    return np.maximum(T[:, None] - points[:-1], 0) ** power @ bends / gamma(power + 1)


@pytest.mark.parametrize("seed", range(5))
def test_a_noisy_table_under_an_operator(seed):
    random = np.random.default_rng(seed)
    points, values = np.append(0, np.sort(random.uniform(0, 3, 30))), np.append(0, random.standard_normal(30))
    points[-1], order = 3, random.uniform(0.1, 0.9)
    pd.DataFrame({"t": points, "load": values}).to_csv("load.csv", index=False)
    given = [{"file": "load.csv", "column": "load"}, pd.Series(values, points), xr.DataArray(values, {"t": points})]
    for equation, power in (("caputo(y, a) = g", 1 + order), ("y' = caputo(g, a)", 2 - order)):
        solution = fracreg.solve(study(equation, a=order, g=given[seed % 3]))
        truth = ramps(points, values, power)
        np.testing.assert_allclose(solution["y"](T), truth, atol=1e-8 * np.abs(truth).max())


def test_steps_and_cubics_and_a_table_in_other_units():
    steps = {"points": [0, 1, 2, 3], "values": [0, 2, -1, 0], "interpolation": "step"}
    assert fracreg.solve(study("y' = diff(g, t)", g=steps))["y"]([0.5, 1.5, 2.5]) == pytest.approx([0, 2, -1])
    minutes = np.linspace(0, 180, 7)
    cubic = {"points": minutes, "values": (minutes / 60) ** 3, "interpolation": "cubic"}
    np.testing.assert_allclose(fracreg.solve(study("y' = g(60*t)", g=cubic))["y"](T), T**4 / 4, atol=1e-9)


@pytest.mark.parametrize(
    ("equation", "table", "words"),
    [
        ("y' = g", {"points": [0, 2], "values": [1, 1]}, r"covers \[0, 2\], but is needed on \[0, 3\]"),
        ("y' = g(t - 1)", {"points": [0, 3], "values": [1, 1]}, r"needed on \[-1, 2\]"),
        ("y' = g(y)", {"points": [0, 3], "values": [1, 1]}, "Python function"),
        ("y' = g", {"points": [0, 1, 1, 3], "values": [1, 1, 2, 2]}, "two values"),
        ("y' = g", {"file": "absent.csv"}, "cannot be read"),
    ],
)
def test_bad_tables(equation, table, words):
    with pytest.raises(fracreg.StudyError, match=words):
        fracreg.solve(study(equation, g=table))


def test_a_file_holds_its_tables_and_arrays_and_a_changed_table_is_run_again():
    matrix = sparse.eye(30) * 2
    settings = study("y' = g - A @ y + 0*B @ y", "y(0) = y0", ["y[30]"], A=matrix, B=np.ones((30, 30)), y0=np.zeros(30))
    settings["equation"]["parameters"]["g"] = {"file": "g.csv"}
    settings["observe"] = {"total": "sum(y)", "rate": "y'"}
    for height in (2, 4):
        Path("g.csv").write_text(f"t,g\n0,{height}\n3,{height}\n")
        dataset = fracreg.run(settings, "out.nc", workers=0)
        assert dataset["y"].dims == ("seed", "y_component", "t")
        np.testing.assert_allclose(dataset["total"][0], 15 * height * (1 - np.exp(-2 * dataset["t"])), atol=1e-6)
    assert fracreg.run(settings, "out.nc", workers=0).identical(dataset)
    write_report(dataset, Path("report.html"))
    Path("g.csv").unlink()
    loaded = fracreg.load("out.nc")
    np.testing.assert_allclose(loaded["g - A @ y"](T), loaded["rate"](T), atol=1e-7)


@pytest.mark.parametrize("order", [0.3, 0.8, 1])
def test_a_python_function_with_a_jump_a_corner_and_a_pulse(order):
    def load(t):
        return (2.0 if t > 1.3 else 0.0) + abs(t - 0.7) + 50 * math.exp(-(((t - 2.2) / 0.004) ** 2))

    formula = "2*(t > 1.3) + abs(t - 0.7) + 50*exp(-((t - 2.2)/0.004)^2)"
    truth = fracreg.solve(study(f"caputo(y, {order}) = {formula} - y^3"))["y"](T)
    in_formula = fracreg.solve(study(f"caputo(y, {order}) = f(t) - g(y)", f=load, g=lambda y: y**3))
    np.testing.assert_allclose(in_formula["y"](T), truth, atol=2e-8)
    as_scipy = fracreg.solve_ivp(lambda t, y: load(t) - y**3, (0, 3), [0], order)
    np.testing.assert_allclose(as_scipy["y"](T)[0], truth, atol=2e-8)


def test_a_pulse_in_a_tiny_component_beside_a_large_one():
    solution = fracreg.solve_ivp(lambda t, y: [1e3 * math.sin(t), 1e-9 * (1.2 < t < 1.21)], (0, 3), [0, 0])
    assert solution["y"](3)[1] == pytest.approx(1e-11, rel=1e-8, abs=0)


def test_a_pulse_that_acts_only_in_a_later_state():
    def valve(t, y):
        return [(50 - y[0]) / 10, 1.0 if 70 < t < 70.4 and y[0] > 30 else 0.0]

    assert fracreg.solve_ivp(valve, (0, 100), [20, 1])["y"](100)[1] == pytest.approx(1.4, abs=1e-7)


def test_the_derivative_of_a_python_function_is_not_taken_by_differences():
    solution = fracreg.solve(
        study("y' + caputo(y, 0.5) = diff(f(t), t) + caputo(f(t), 0.5)", f=lambda t: float(t > 1) * t)
    )
    np.testing.assert_allclose(solution["y"](T), (T > 1) * T, atol=1e-8)


def test_python_functions_in_space():
    conditions = ["u(x, 0) = f(x)", "u(0, t) = 0", "u(1, t) = 0"]
    equation = custom({"x": [0, 1], "t": [0, 1]}, "diff(u, t) = diff(K(x)*diff(u, x), x)", conditions, "u")
    parameters = {"f": lambda x: math.sin(math.pi * x), "K": lambda x: 0.1}
    fracreg.run({"equation": equation | {"parameters": parameters}}, "out.nc", workers=0)
    np.testing.assert_allclose(fracreg.load("out.nc")["u"](0.5, [0, 1]), [1, math.exp(-0.1 * math.pi**2)], atol=1e-8)


def test_a_function_travels_to_workers_and_the_solution_loads_without_it():
    def settings(rate):
        return study("caputo(y, 0.5) = f(t, y)", "y(0) = g(2)", ["y[2]"], f=lambda t, y: -rate * y, g=lambda x: x / 2)

    for rate, workers in ((1, 0), (3, 1)):
        fracreg.run(settings(rate), "out.nc", workers=workers)
        np.testing.assert_allclose(fracreg.load("out.nc")["y"](T)[1], erfcx(rate * np.sqrt(T)), atol=1e-8)
    with pytest.raises(fracreg.RunError, match="function f, which a result file does not hold"):
        fracreg.load("out.nc")["f(t, y)"](1)


@pytest.mark.parametrize("fault", [lambda: 1 / 0, lambda: math.sqrt(-1), lambda: {}["key"], lambda: int("x")])
def test_an_error_in_the_function_comes_with_its_traceback(fault):
    def right_side(t, y):
        return fault() if t > 1 else -y

    with pytest.raises((ZeroDivisionError, ValueError, KeyError)) as caught:
        fracreg.solve_ivp(right_side, (0, 3), [1], 0.5)
    assert not isinstance(caught.value, fracreg.StudyError)
    assert "right_side" in [frame.name for frame in traceback.extract_tb(caught.value.__traceback__)]


@pytest.mark.parametrize("size", [2, 60])
@pytest.mark.parametrize("more", [{}, {"vectorized": True}, {"jac": lambda t, y, rates: sparse.diags(-rates)}])
def test_solve_ivp_as_scipy(size, more):
    rates = np.geomspace(1, 1e4, size)
    solution = fracreg.solve_ivp(lambda t, y, k: -(k * y.T).T, (0, 3), np.ones(size), 0.5, args=(rates,), **more)
    np.testing.assert_allclose(solution["y"](T), erfcx(np.outer(rates, np.sqrt(T))), atol=1e-8)


def test_solve_ivp_with_an_order_for_each_component():
    solution = fracreg.solve_ivp(lambda t, y: [-y[0], -y[1]], (0, 3), [[1, 0], [0, 1]], order=[0.5, 2])
    np.testing.assert_allclose(solution["y"](T), [erfcx(np.sqrt(T)), np.sin(T)], atol=1e-8)
    with pytest.raises(fracreg.StudyError, match="2 rows"):
        fracreg.solve_ivp(lambda t, y: -y, (0, 1), [1, 2, 3], order=1.5)
    with pytest.raises(fracreg.StudyError, match="3 components meets one of 2"):
        fracreg.solve_ivp(lambda t, y: [1, 2], (0, 1), [1, 2, 3])


def test_ranges_in_a_sweep_and_in_the_output():
    settings = study("y' = k") | {
        "sweep": {"equation.parameters.k": {"start": 0.1, "stop": 0.5, "count": 5}},
        "output": {"t": {"start": 1e-3, "stop": 1, "count": 4, "spacing": "log"}},
    }
    dataset = fracreg.run(settings, workers=0)
    np.testing.assert_allclose(dataset["y"].sel(equation_parameters_k=0.3)[0], [3e-4, 3e-3, 3e-2, 0.3])
    with pytest.raises(fracreg.StudyError, match="one sign"):
        fracreg.run(settings | {"output": {"t": {"spacing": "log"}}})


def test_data_for_a_long_vector_needs_an_observed_name():
    Path("decay.csv").write_text("t,first\n0.1,0.9048\n0.5,0.6065\n1,0.3679\n")
    decay = custom({"t": [0, 1]}, "y' = -k*y", "y(0) = 1", "y[30]", parameters={"k": 2})
    study = {"equation": decay, "data": {"file": "decay.csv"}, "fit": {"k": {"bounds": [0, 5]}}}
    with pytest.raises(fracreg.StudyError, match=r'first = "y\[0\]"'):
        fracreg.solve(study)
    assert fracreg.solve(study | {"observe": {"first": "y[0]"}}).parameters["k"] == pytest.approx(1, abs=1e-3)


def test_a_table_with_no_coordinate_is_not_taken_for_one_of_time():
    profile = {"K": {"points": [0, 1], "values": [1, 2]}}
    with pytest.raises(fracreg.StudyError, match="say which coordinate K lies along"):
        fracreg.solve(
            {"equation": custom({"x": [0, 1], "t": [0, 1]}, "diff(u, t) = K", "u(x, 0) = 0", "u", parameters=profile)}
        )
