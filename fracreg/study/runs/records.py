"""A run's record: the variables that it puts in the result file, and the way back to its solution."""

import json
import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fracreg.arrays import Array
from fracreg.components.bases import Basis
from fracreg.components.contracts import Solver
from fracreg.errors import StudyError
from fracreg.inference.experiments import Experiment
from fracreg.language.program import evaluate
from fracreg.learning.solution import TrainedSolution
from fracreg.model.log_density import LogDensity
from fracreg.model.solution import Solution
from fracreg.study.runs.judge import Grids, Reference

MAX_HISTORY = 10_000


class Field(NamedTuple):
    """An array with named dimensions."""

    dims: tuple[str, ...]
    values: Array


Record = dict[str, Any]
"""Text, numbers and fields, by the name of their variable."""


def field_of(name: str, coordinates: tuple[str, ...], values: Array, has_modes: bool = False) -> Field:
    """The values of an unknown or a formula on the grid. Modes have a dimension of their own, and so has a vector."""
    modes = ["mode"] if has_modes else []
    components = [f"{name}_component"] if values.ndim > len(modes) + len(coordinates) else []
    return Field((*modes, *components, *coordinates), values)


def unpack(values: Array, shapes: Mapping[str, Sequence[int]]) -> dict[str, Array]:
    """Arrays of some shapes, from their values one after another."""
    arrays, first = {}, 0
    for name, shape in shapes.items():
        arrays[name] = values[first : first + math.prod(shape)].reshape(shape)
        first += math.prod(shape)
    return arrays


def record_solution(solution: Solution, method: Basis | Solver, reference: Reference | None, grids: Grids) -> Record:
    """The variables of a run that has a solution."""
    problem, state = solution.problem, solution.state()
    dims, points = tuple(grids.output), list(grids.output.values())
    saved = [*problem.scope.declared, *solution.observed]
    field = partial(field_of, has_modes=solution.eigenvalues is not None)
    record: Record = {name: field(name, dims, solution.tabulate(name, points)) for name in saved}
    if solution.eigenvalues is not None:
        record["eigenvalues"] = Field(("mode",), solution.eigenvalues)
    record |= {name: float(value) for name, value in solution.scalars.items()}
    record |= {f"fit_{name}": value for name, value in solution.parameters.items()}
    if solution.error_estimate is not None:
        record["error_estimate"] = solution.error_estimate
    if (spread := solution.standard_error) is not None:
        record |= {f"{name}_standard_error": Field(dims, spread.on_grid(name, points)) for name in problem.outputs}
    if solution.trusted_until is not None:
        record["trusted_until"] = solution.trusted_until
    if reference is not None and (truth := reference.of(problem)):
        texts = {name: solution.observed.get(name, name) for name in saved}
        record |= {f"{name}_reference": field(name, dims, truth.tabulate(texts[name], points)) for name in saved}
        if truth.error_estimate is not None:
            record["reference_error_estimate"] = truth.error_estimate
    if problem.is_vast and isinstance(solution, LogDensity):
        name, line = problem.density, (dims[0], dims[-1])
        record[f"{name}_line"] = Field(line, solution.on_diagonal(name, points[0], points[-1]))
    for name, unknown in solution.output.integrals.items():
        if problem.time is None:
            record[name] = float(solution.integral(unknown))
        else:
            record[name] = Field((time := problem.names[problem.time],), solution.integral(unknown, grids.output[time]))
    varying = dict.fromkeys(each.order for term in problem.terms for each in term.operators if each.order.names)
    for index, order in enumerate(varying, 1):
        record[f"order_{index}"] = Field(dims, evaluate(order, dict(zip(dims, np.ix_(*points), strict=True))))
    if len(solution.loss_history):
        stride = math.ceil(len(solution.loss_history) / MAX_HISTORY)
        record |= {"loss_history": Field(("iteration",), solution.loss_history[::stride]), "loss_stride": float(stride)}
    if state:
        record["weights"] = Field(("weight",), np.concatenate([values.ravel() for values in state.values()]))
    shapes = {name: values.shape for name, values in state.items()}
    layout: dict[str, Any] = {
        "version": method.layout_version,
        "shapes": shapes,
        "resolved": solution.resolved,
        "parameters": solution.parameters,
        "relative_estimate": solution.relative_estimate,
        "advice": solution.advice,
        "unjudged": solution.unjudged,
    }
    if functions := problem.scope.callees.functions:
        layout["calls"] = {name: calls.remembered for name, calls in functions.items()}
    return record | {"layout": json.dumps(layout)}


def restore_solution(record: Mapping[str, Any], experiment: Experiment, method: Basis | Solver) -> Solution:
    """The solution that a record holds."""
    layout = json.loads(record["layout"])
    if layout["version"] not in (method.layout_version, *method.older_layouts):
        raise StudyError(
            f"this run was saved in layout {layout['version']} of {method.name}, and the installed plugin reads "
            f"layout {method.layout_version}. Install the version that the file names, or run the study again."
        )
    problem = experiment.equation_at(layout["parameters"]).problem()
    state = unpack(record["weights"].values, layout["shapes"]) if layout["shapes"] else {}
    solution: Solution
    if isinstance(method, Solver):
        solution = method.restore(problem, state)
    else:
        solution = TrainedSolution.restore(problem, method, layout["resolved"], state)
    solution.output, solution.trusted_until = experiment.equation.output(), record.get("trusted_until")
    solution.resolved, solution.parameters = layout["resolved"], layout["parameters"]
    solution.error_estimate, solution.relative_estimate = record.get("error_estimate"), layout["relative_estimate"]
    solution.advice, solution.unjudged = layout.get("advice", ""), layout.get("unjudged", "")
    solution.status, solution.message = record["status"], record.get("message", "")
    solution.scalars = {name: value for name, value in record.items() if isinstance(value, float)}
    solution.loss_history = record["loss_history"].values if "loss_history" in record else np.empty(0)
    return solution
