"""Vector unknowns and matrices, written out and kept whole."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import erfcx

import fracreg
from support import custom

T = np.array([0, 1e-6, 0.3, 2])


def solve(size, equation, conditions="y(0) = y0", study=None, **parameters):
    table = custom({"t": [0, 2]}, equation, conditions, [f"y[{size}]"]) | {"parameters": parameters}
    return fracreg.solve({"equation": table, **(study or {})})


def relaxing(matrix, start):
    """D^0.5 y = -matrix y, through the eigenvectors."""
    rates, vectors = np.linalg.eigh(matrix)
    return vectors @ (erfcx(np.outer(rates, np.sqrt(T))) * (vectors.T @ start)[:, None])


@pytest.mark.parametrize("size", [1, 3, 24, 25, 150])
@pytest.mark.parametrize("stiffness", [1, 1e5])
def test_a_linear_system(size, stiffness):
    random = np.random.default_rng(size)
    vectors = np.linalg.qr(random.standard_normal((size, size)))[0]
    matrix, start = vectors * np.geomspace(0.3, stiffness, size) @ vectors.T, random.standard_normal(size)
    solution = solve(size, "caputo(y, 0.5) = -A @ y", A=matrix, y0=start)
    assert solution.status == "ok"
    np.testing.assert_allclose(solution["y"](T), relaxing(matrix, start), atol=1e-8 * np.abs(start).max())
    np.testing.assert_allclose(solution["sum(y) - y[0]"](T), relaxing(matrix, start)[1:].sum(axis=0), atol=1e-7)


def test_a_stiff_sparse_system():
    size = 400
    matrix = sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (size, size)) * size**2
    solution = solve(size, "caputo(y, 0.5) + k*(A/2 + A) @ y = 0", "y(0) = 1", A=matrix, k=1 / 1.5)
    np.testing.assert_allclose(solution["y"](T), relaxing(matrix.toarray(), np.ones(size)), atol=1e-8)


@pytest.mark.parametrize("size", [4, 30])
def test_an_order_and_a_rate_for_each_component(size):
    orders, rates = np.resize([0.5, 1], size), np.linspace(1, 3, size)
    solution = solve(size, "caputo(y, a) = -k*y", "y(0) = 1", a=orders, k=rates.tolist())
    truth = np.where(orders[:, None] == 1, np.exp(-np.outer(rates, T)), erfcx(np.outer(rates, np.sqrt(T))))
    np.testing.assert_allclose(solution["y"](T), truth, atol=1e-8)
    np.testing.assert_allclose(solution["caputo(y, a)"](T[1:]), -rates[:, None] * truth[:, 1:], atol=1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_both_forms_agree(seed, monkeypatch):
    random = np.random.default_rng(seed)
    given = {"A": random.standard_normal((12, 12)) / 3, "y0": random.random(12), "c": random.uniform(0.2, 1.8, 12)}
    term = ["exp(-((t - c)/1e-3)^2)*100", "max(y - c, 0)", "y*sum(y)/norm(y)/9", "fractional_integral(y^2, 0.4)/9"][
        seed
    ]
    equation = f"caputo(y, 0.7) = -y + A @ tanh(y) - {term}"
    written_out = solve(12, equation, **given)
    monkeypatch.setattr("fracreg_equations.custom._MOST_WITH_SWITCHES", 0)
    whole = solve(12, equation, **given)
    assert (written_out.problem.scope.whole, whole.problem.scope.whole) == (False, True)
    np.testing.assert_allclose(whole["y"](T), written_out["y"](T), atol=2e-8)


def test_a_seed_far_below_the_tolerance_grows_in_a_long_vector():
    rates, start = np.append(-np.ones(59), 20), np.append(np.ones(59), 1e-17)
    for matrix in (np.diag(rates), sparse.diags(rates)):
        assert solve(60, "y' = A @ y", A=matrix, y0=start)["y[59]"](2) == pytest.approx(1e-17 * np.exp(40), abs=1e-8)


@pytest.mark.parametrize("method", [{"solver": {"name": "grunwald-letnikov"}}, {"basis": {"name": "legendre"}}])
def test_every_method_takes_a_short_vector_and_refuses_a_long_one(method):
    matrix = [[2, 1], [1, 3]]
    solution = solve(2, "caputo(y, 0.5) = -A @ y", study=method | {"tolerance": 0.05}, A=matrix, y0=[1, 2])
    np.testing.assert_allclose(solution["y"](T[2:]), relaxing(np.array(matrix), [1, 2])[:, 2:], atol=1e-3)
    with pytest.raises(fracreg.StudyError, match=r"long a vector.*collocation"):
        solve(50, "y' = -y", "y(0) = 1", study=method)


def test_a_long_vector_that_a_matrix_fixes():
    matrix = sparse.diags([-1, 2.1, -1], [-1, 0, 1], (40, 40))
    equation = custom({"t": [0, 2]}, ["caputo(q, 0.5) = -v", "D @ v = q"], "q(0) = 1", ["q[40]", "v[40]"])
    solution = fracreg.solve({"equation": equation | {"parameters": {"D": matrix}}})
    np.testing.assert_allclose(solution["q"](T), relaxing(np.linalg.inv(matrix.toarray()), np.ones(40)), atol=1e-8)


def test_a_vector_in_space_and_time():
    conditions = ["u(x, 0) = sin(pi*x)", "u(0, t) = 0", "u(1, t) = 0"]
    equation = custom({"x": [0, 1], "t": [0, 1]}, "diff(u, t) = D*diff(u, x, 2)", conditions, ["u[2]"])
    solution = fracreg.solve({"equation": equation | {"parameters": {"D": [0.1, 0.3]}}})
    np.testing.assert_allclose(solution["u"](0.5, 1), np.exp(-np.array([0.1, 0.3]) * np.pi**2), atol=1e-8)


@pytest.mark.parametrize("size", [3, 40])
@pytest.mark.parametrize(
    ("equation", "words"),
    [
        ("y' = A*y", "@"),
        ("y' = y*short", "meets one of"),
        ("y' = A @ short", "cannot multiply a vector of 2"),
        ("y' = y[99]", "whole number from 0"),
        ("y' = (A + 1) @ y", "only be added to another"),
        ("sum(y)' = 1", "has 1 for the"),
    ],
)
def test_refusals(size, equation, words):
    with pytest.raises(fracreg.StudyError, match=words):
        solve(size, equation, "y(0) = 1", A=np.eye(size), short=[1, 2])
