"""The contract tests that the built-in components pass, for the authors of plugins.

Each function raises AssertionError, or the component's own error, at the first breach. The component must be
registered, by its package or with `fracreg.register`.
"""

import math
import pickle
from collections.abc import Mapping
from typing import Any

import cloudpickle
import numpy as np

from fracreg.components.bases import Basis, Interval, LinearBasis, NetworkBasis
from fracreg.components.building import build, default_name
from fracreg.components.contracts import Component, Equation, Solver
from fracreg.components.factories import Factory
from fracreg.components.trainers import Trainer
from fracreg.errors import StudyError
from fracreg.language.calculus import partial
from fracreg.language.functions import Abbreviation, Function
from fracreg.language.intervals import enclose
from fracreg.language.named import NamedOperator, OperandOperator
from fracreg.language.operators import Memory
from fracreg.language.precision import precise_value
from fracreg.language.program import evaluate
from fracreg.language.tree import number, symbol, walk
from fracreg.language.vocabulary import call
from fracreg.model.checks import check_problem
from fracreg.model.samples import evaluate as on_samples
from fracreg.registry import kind_of, registry
from fracreg.study.execution.session import run
from fracreg.study.results.loading import load
from fracreg.study.runs.single import solve
from fracreg.study.study import Study


def _stated(
    domain: dict[str, list[float]], equation: str, conditions: list[str], exact: str, unknown: str = "u"
) -> dict[str, Any]:
    return {
        "name": default_name("equation"),
        "domain": domain,
        "unknowns": [unknown],
        "equations": [equation],
        "conditions": conditions,
        "exact": exact,
    }


PROBLEMS = {
    "initial-value": _stated(
        {"t": [0, 1]}, "caputo(u, 0.5) + u = 1 + t^2 + 2*t^1.5/gamma(2.5)", ["u(0) = 1"], "1 + t^2"
    ),
    "variable-order": _stated(
        {"x": [0, 1]},
        "caputo(y, 2 - 0.3*x) + 2*y'/x + exp(y) = caputo(x^3 - x^2, 2 - 0.3*x) + 6*x - 4 + exp(x^3 - x^2)",
        ["y(0) = 0", "y'(0) = 0"],
        "x^3 - x^2",
        unknown="y",
    ),
    "two-point": _stated({"x": [0, 1]}, "u'' = u", ["u(0) = 1", "u'(1) + u(1) = 2*e"], "exp(x)"),
    "space-time": _stated(
        {"x": [0, 1], "t": [0, 0.2]},
        "diff(u, t) = diff(u, x, 2)",
        ["u(x, 0) = sin(pi*x)", "u(0, t) = 0", "u(1, t) = 0"],
        "exp(-pi^2*t)*sin(pi*x)",
    ),
    "whole-line": _stated(
        {"x": [-math.inf, math.inf], "t": [0, 0.5]},
        "diff(u, t) = -fractional_laplacian(u, 1)",
        ["u(x, 0) = 1/(1 + x^2)"],
        "(1 + t)/((1 + t)^2 + x^2)",
    ),
}
"""Small problems of each kind, with their solutions."""


def _comparable(component: Component) -> dict[str, Any]:
    """Its options. Code is known by its name, since a copy of it equals nothing."""
    return {key: each.name if isinstance(each, Factory) else each for key, each in component.model_dump().items()}


def _build(component: type[Component], options: Mapping[str, Any]) -> tuple[dict[str, Any], Any]:
    kind, table = kind_of(component), {"name": component.name, **options}
    built = build(kind, table)
    assert type(built) is component, f"another {kind} is registered as {component.name}"
    assert component.__doc__, "it needs a docstring, which `fracreg plugins` shows"
    travelled = pickle.loads(cloudpickle.dumps(built))
    assert _comparable(travelled) == _comparable(built), "it must survive the trip to a worker"
    assert build(kind, table | built.model_dump(exclude_none=True)) == built, "its dumped options must rebuild it"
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
            "basis": {"name": default_name("basis"), "degree": 4, "precondition": True},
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
    _check_study(
        {"equation": table, "basis": {"name": default_name("basis")}, "reference": {"name": default_name("solver")}}
    )


_CELL_EDGES = np.linspace(-3, 3, 26) + 0.0137
"""Where a function is tried. The shift keeps every sample off its poles and jumps."""
_BOUND_SLACK = 0.1
"""Bounds need only show a feature, so a turn that is left out may cost this share of the function's range."""


def check_function(function: Function | Abbreviation, *arguments: float) -> None:
    """Its slopes, its turns and its precise form agree with its values, as each argument varies from those given."""
    assert registry().entry_of(function), f"{function.name} is not registered"
    slopes = function.slopes if isinstance(function, Function) else ["any"] * function.arguments
    given = [*arguments, *[1.0] * len(slopes)][: len(slopes)]
    x, step = symbol("x"), 1e-6
    points = np.linspace(_CELL_EDGES[:-1], _CELL_EDGES[1:], 9)
    for position in (position for position, slope in enumerate(slopes) if slope is not None):
        node = call(function.name, *given[:position], x, *given[position + 1 :])
        values, below, above = (evaluate(node, {"x": points + shift}) for shift in (0, -step, step))
        real = np.isfinite(below) & np.isfinite(above)
        assert real.any(), "it has no finite value from -3 to 3"
        slope, difference = evaluate(partial(node, x), {"x": points[real]}), (above[real] - below[real]) / (2 * step)
        message = f"slope {position + 1} is wrong"
        np.testing.assert_allclose(slope, difference, rtol=1e-4, atol=1e-7, err_msg=message)

        low, high = enclose(walk(node), {x: points[[0, -1]]})[node]
        slack = _BOUND_SLACK * np.ptp(values[real])
        assert not ((values < low - slack) | (values > high + slack)).any(), "its turns lack a peak, a dip or a pole"
        if isinstance(function, Function) and function.precise:
            precise = precise_value(node, {"x": (float(points[real][-1]),)})
            assert math.isclose(precise, values[real][-1], rel_tol=1e-10), "its precise form has other values"


_INNER = 1.8
"""The point of [1, 2] at which an operator is checked."""


def check_operator(definition: type[NamedOperator], *arguments: float, call: str = "") -> None:
    """The default solver and basis agree with its value on a known function. `call` may spell out a call on y.

    If it has one kernel, that value is a quadrature of the kernel, and any exponentials add up to the kernel.
    """
    assert registry().entry_of(definition), f"{definition.name} is not registered"
    assert definition.__doc__, "it needs a docstring, which `fracreg plugins` shows"
    operator = None
    if not call:
        assert issubclass(definition, OperandOperator), "give the text of a call"
        operator, call = (
            definition().operator(*map(number, arguments)),
            f"{definition.name}({', '.join(['y', *map(str, arguments)])})",
        )
        assert isinstance(operator, Memory), "with these arguments it has no memory"
    level = max(int(operator.levels({})), 0) if isinstance(operator, Memory) else 1

    # The operator acts on a power whose derivative at that level is (t - 1)².
    if isinstance(operator, Memory):
        true = _by_kernel(operator, level)
    else:
        true = float(on_samples(call, t=[1, _INNER, 2], y=lambda t: (t - 1) ** 3 / 3)[1])
    equation = {
        "name": default_name("equation"),
        "domain": {"t": [1, 2]},
        "unknowns": ["y", "z"],
        "equations": [f"diff(y, t, {level + 1}) = 2*(t - 1)", f"z' = {call}"],
        "conditions": ["z(1) = 0", *(f"diff(y, t, {times})(1) = 0" for times in range(level + 1))],
    }
    for method, error in (({}, 1e-6), ({"basis": {"name": default_name("basis")}}, 1e-3)):
        found = solve({"equation": equation} | method)["z'"](_INNER)
        assert math.isclose(found, true, rel_tol=error), f"it gives {found} in an equation, and {true} on its own"


def _by_kernel(operator: Memory, level: int) -> float:
    from scipy.integrate import quad

    kernel, lags, length = operator.kernel(level, {}), np.geomspace(1e-6, 1, 25), _INNER - 1
    if (found := kernel.exponentials(1, lags[0])) is not None:
        total = (np.exp(-np.outer(lags, found.rates)) @ found.weights).real
        np.testing.assert_allclose(total, kernel.values(lags), 1e-9, 1e-12, err_msg="its exponentials are not it")
    return float(quad(lambda lag: kernel.values(np.array([lag]))[0] * (length - lag) ** 2, 0, length, epsabs=1e-11)[0])
