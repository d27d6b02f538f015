"""The contract tests that the built-in components pass, for the authors of plugins.

Each function raises AssertionError, or the component's own error, at the first breach. The component must be
registered, by its package or with `fracreg.register`.
"""

import pickle
from collections.abc import Mapping
from typing import Any

import cloudpickle
import numpy as np

from fracreg.components.bases import Basis, Interval, LinearBasis, NetworkBasis
from fracreg.components.contracts import Component, Equation, Solver, Trainer
from fracreg.components.registry import kind_of, registry
from fracreg.errors import StudyError
from fracreg.model.checks import check_problem
from fracreg.study.execution.session import run
from fracreg.study.results.loading import load
from fracreg.study.runs.single import solve
from fracreg.study.study import Study


def _custom(domain: dict[str, list[float]], equation: str, conditions: list[str], exact: str) -> dict[str, Any]:
    return {
        "name": "custom",
        "domain": domain,
        "unknowns": ["u"],
        "equations": [equation],
        "conditions": conditions,
        "exact": exact,
    }


PROBLEMS = {
    "initial-value": _custom(
        {"t": [0, 1]}, "caputo(u, 0.5) + u = 1 + t^2 + 2*t^1.5/gamma(2.5)", ["u(0) = 1"], "1 + t^2"
    ),
    "variable-order": {"name": "lane-emden", "alpha": "2 - 0.3*x", "exact": "x^3 - x^2"},
    "two-point": _custom({"x": [0, 1]}, "u'' = u", ["u(0) = 1", "u'(1) + u(1) = 2*e"], "exp(x)"),
    "space-time": _custom(
        {"x": [0, 1], "t": [0, 0.2]},
        "diff(u, t) = diff(u, x, 2)",
        ["u(x, 0) = sin(pi*x)", "u(0, t) = 0", "u(1, t) = 0"],
        "exp(-pi^2*t)*sin(pi*x)",
    ),
    "whole-line": {
        "name": "ffpl",
        "alpha": 1,
        "sigma": 1,
        "diffusion": 0,
        "drift": 0,
        "t_max": 0.5,
        "initial": "1/(1 + x^2)",
        "exact": "(1 + t)/((1 + t)^2 + x^2)",
    },
}
"""Small problems of each kind, with their solutions."""


def _build(component: type[Component], options: Mapping[str, Any]) -> tuple[dict[str, Any], Any]:
    kind, table = kind_of(component), {"name": component.name, **options}
    built = registry().build(kind, table, kind)
    assert type(built) is component, f"another {kind} is registered as {component.name}"
    assert component.__doc__, "it needs a docstring, which `fracreg plugins` shows"
    assert pickle.loads(cloudpickle.dumps(built)).model_dump() == built.model_dump(), (
        "it must survive the trip to a worker"
    )
    assert registry().build(kind, table | built.model_dump(exclude_none=True), kind) == built, (
        "its dumped options must rebuild it"
    )
    component.model_json_schema()
    return table, built


def _check_study(study: dict[str, Any]) -> None:
    """It is accurate, repeats itself, and comes back from its result."""
    dataset, solution = run(study, workers=0), solve(study)
    assert dataset["status"].item() == "ok", dataset["message"].item()
    points = [dataset[name].to_numpy() for name in solution.problem.names]
    for name in solution.problem.outputs:
        saved = dataset[name].to_numpy()[0]
        np.testing.assert_array_equal(solution.on_grid(name, points), saved, "the same seed must give the same numbers")
        np.testing.assert_allclose(
            load(dataset).on_grid(name, points), saved, 1e-12, 1e-12, err_msg="a loaded solution must be the saved one"
        )


def _check_derivatives(basis: Basis) -> None:
    interval, step = Interval(0.5, 2.0, 2), 1e-5
    points = np.array([0.61, 1.07, 1.93])

    def table(where: Any, order: int) -> Any:
        if isinstance(basis, LinearBasis):
            return basis.functions(interval, where, order)
        import torch

        assert isinstance(basis, NetworkBasis)
        network = basis.network([interval])
        weights = network.initial(torch.Generator().manual_seed(0))
        assert len(weights) == basis.weight_count([interval]), "weight_count must be the length of the weights"
        return network.derivatives(weights, torch.tensor(where[:, None]), [(order,)])[0].detach().numpy()

    for order in (1, 2):
        given, slope = (
            table(points, order),
            (table(points + step, order - 1) - table(points - step, order - 1)) / (2 * step),
        )
        assert (np.abs(given - slope) <= 1e-4 * np.abs(slope).max(axis=0) + 1e-8).all(), (
            f"derivative {order} is not the slope of the one below"
        )


def check_basis(component: type[Basis], iterations: int = 40, **options: Any) -> None:
    """Its derivatives are right, and it solves every kind of problem in so many Gauss-Newton steps."""
    table, basis = _build(component, options)
    _check_derivatives(basis)
    for equation in PROBLEMS.values():
        _check_study({"equation": equation, "basis": table, "trainer": {"iterations": iterations}})


def check_trainer(component: type[Trainer], **options: Any) -> None:
    """It trains a linear basis on a linear and a nonlinear problem, and each seed ignores the others."""
    table, _ = _build(component, options)
    for name in ("initial-value", "variable-order"):
        study = {
            "equation": PROBLEMS[name],
            "basis": {"name": "legendre", "degree": 4, "precondition": True},
            "trainer": table,
        }
        _check_study(study)
    together, alone = run(study | {"seeds": 3}, workers=0), run(study | {"seeds": [2]}, workers=0)
    np.testing.assert_array_equal(together["y"].sel(seed=[2]), alone["y"], "a seed must not depend on the others")


def check_solver(component: type[Solver], tolerance: float | None = None, **options: Any) -> None:
    """It solves each kind of problem or refuses it beforehand, and solves at least one."""
    table, _ = _build(component, options)
    solved = 0
    for equation in PROBLEMS.values():
        study = {"equation": equation, "solver": table, "tolerance": tolerance}
        try:
            Study(study)
        except StudyError:
            continue
        _check_study(study)
        solved += 1
    assert solved, "it refuses every problem in fracreg.testing.PROBLEMS"


def check_equation(component: type[Equation], **options: Any) -> None:
    """It is well posed, and two unrelated methods agree on it and with any closed form that it gives."""
    table, equation = _build(component, options)
    check_problem(equation.problem())
    _check_study({"equation": table})
    _check_study({"equation": table, "basis": {"name": "legendre"}, "reference": {"name": "collocation"}})
