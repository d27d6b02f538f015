"""Measure a solution against its reference, and give it a status."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fracreg.arrays import Array
from fracreg.components.contracts import Context
from fracreg.errors import RunError
from fracreg.model.problem import Problem
from fracreg.model.solution import Solution
from fracreg.study.run import Yardstick

_DENSE = {1: (2000,), 2: (201, 101)}


class Grids(NamedTuple):
    """Where solutions are saved, and the ranges that `[output]` sets for measuring errors."""

    output: Mapping[str, Array]
    ranges: Mapping[str, tuple[float, float]]

    def dense(self, problem: Problem) -> list[Array]:
        """The points at which errors are measured."""
        points = []
        counts = _DENSE[len(problem.axes)][:: -1 if problem.time == 0 else 1]
        for (name, start, stop), window, count in zip(problem.axes, problem.window, counts, strict=True):
            low, high = np.clip(self.ranges.get(name, window), start, stop)
            if name in self.ranges and (self.ranges[name][0] > stop or self.ranges[name][1] < start):
                low, high = window
            points.append(np.linspace(low, high, count if low < high else 1))
        return points


class Reference(NamedTuple):
    """A reference solution on both grids, or why there is none."""

    dense: Mapping[str, Array] = {}
    output: Mapping[str, Array] = {}
    sizes: Mapping[str, float] = {}
    error_estimate: float | None = None
    relative_estimate: float | None = None
    status: str = "ok"
    message: str = ""


def solve_reference(problem: Problem, yardstick: Yardstick, grids: Grids) -> Reference:
    """Solve and sample a reference."""
    try:
        solution = yardstick.solver.solve(problem, Context(tolerance=yardstick.tolerance))
    except RunError as error:
        return Reference(status=error.status, message=str(error))
    dense = {name: solution.on_grid(name, grids.dense(problem)) for name in problem.outputs}
    output = {name: solution.on_grid(name, list(grids.output.values())) for name in problem.outputs if grids.output}
    whole = (
        dense if not grids.ranges else {name: solution.on_grid(name, Grids({}, {}).dense(problem)) for name in dense}
    )
    sizes = {name: max(_largest(dense[name]), _largest(whole[name])) for name in dense}
    return Reference(dense, output, sizes, solution.error_estimate, solution.relative_estimate)


def _largest(values: Array) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))


def _measure(solution: Solution, reference: Reference, grids: Grids) -> float:
    """Note the absolute errors, and return the largest relative one."""
    points, errors = grids.dense(solution.problem), {}
    for name, true in reference.dense.items():
        errors[name] = np.abs(solution.on_grid(name, points) - true)[np.isfinite(true)]
    every = np.concatenate(list(errors.values()))
    if not len(every):
        return math.nan
    solution.scalars |= {
        "max_error": every.max(),
        "mean_error": every.mean(),
        "rms_error": np.linalg.norm(every) / math.sqrt(len(every)),
    }
    relative = float(np.max([each.max(initial=0) / (reference.sizes[name] or 1) for name, each in errors.items()]))
    return math.inf if math.isnan(relative) else relative


def judge(solution: Solution, reference: Reference | None, tolerance: float, grids: Grids) -> tuple[str, str]:
    """The status and its message. The errors go into the solution's scalars."""
    estimate = solution.relative_estimate
    measured = _measure(solution, reference, grids) if reference and reference.dense else math.nan
    if math.isinf(measured):
        return "diverged", "the solution is not finite everywhere. Try another method, or gentler settings."
    for kind, error in (("measured", measured), ("estimated", estimate)):
        if error is not None and error > tolerance:
            return (
                "inaccurate",
                f"the {kind} relative error, {error:.1e}, is above the tolerance, {tolerance:g}. "
                f"{solution.advice}".strip(),
            )
    if estimate is not None:
        return "ok", ""
    if reference is None:
        return "unverified", "nothing judged this run. Add a [reference] to measure its error."
    if reference.status not in ("ok", "unverified") and math.isfinite(tolerance):
        return (
            "failed",
            f'the reference found no solution to match: {reference.message} Set reference.name = "none" to '
            "keep the run.",
        )
    if math.isnan(measured):
        return (
            "unverified",
            f"its reference gave no values: {reference.message or 'they are not finite.'} Try another [reference].",
        )
    if (reference.relative_estimate or 0) > tolerance:
        return (
            "unverified",
            f"its reference is good only to {reference.relative_estimate:.1e}. Raise tolerance, or try "
            "another [reference].",
        )
    return "ok", ""
