"""Carry out a run for one or more seeds."""

import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fracreg.components.building import default_solver
from fracreg.components.contracts import Context, Solver
from fracreg.errors import RunError, StudyError
from fracreg.language.inputs import own_errors, raise_own_error
from fracreg.learning.settings import Training
from fracreg.model.measurements import Measurements
from fracreg.model.output import component_names
from fracreg.model.problem import Problem
from fracreg.model.solution import Solution
from fracreg.study.run import Run
from fracreg.study.runs.judge import Grids, Reference, judge, solve_reference
from fracreg.study.runs.records import Field, Record, record_solution, restore_solution

if TYPE_CHECKING:
    from fracreg.inference.uncertainty import Estimate


class Outcome(NamedTuple):
    """A solution, with its uncertainty if it was fitted."""

    solution: Solution
    estimate: "Estimate | None" = None
    unaudited: str = ""
    """Why a fit has no uncertainty, if it has none."""


def _fit(run: Run, context: Context) -> Outcome:
    from fracreg.inference.over_solver import SolverModel, fit_over_solver, sample_formulas

    if isinstance(run.method, Solver):
        measurements = run.measurements or {}
        outcome = Outcome(
            *fit_over_solver(
                SolverModel(run.equation, run.method, run.fit, measurements, context, run.observed, run.noise), context
            )
        )
        if run.method.adaptive or run.method.closed_form:
            return outcome
    else:
        from fracreg.inference.joint import JointObjective, train_jointly

        outcome = Outcome(train_jointly(JointObjective(run.equation, run.method, run.fit, run.measurements, context)))
        outcome.solution.output = run.equation.output()
        measurements = run.measurements or sample_formulas(outcome.solution, run.method.targets)
    # How the measured values respond to the parameters belongs to the equation, so the accurate solver tells it.
    if (accurate := default_solver(outcome.solution.problem)) is None:
        return Outcome(outcome.solution, unaudited="the default solver cannot solve this problem.")
    try:
        estimate = SolverModel(run.equation, accurate, run.fit, measurements, context, run.observed, run.noise).audit(
            outcome.solution, run.tolerance
        )
    except (RunError, StudyError) as error:
        return Outcome(outcome.solution, unaudited=f"{accurate.name} failed at the fitted values: {error}")
    return Outcome(outcome.solution, estimate)


def solve_run(
    run: Run, seeds: Sequence[int], context: Context, problem: Problem | None = None
) -> list[Outcome | RunError]:
    """The outcome for each seed. Only a stack of trained seeds may have more than one."""
    tolerance = run.tolerance if np.isfinite(run.tolerance) else Context.tolerance
    context = replace(context, tolerance=tolerance, seed=seeds[0], dtype=run.general.dtype)
    context = replace(context, observed=tuple(run.observed.values()))
    try:
        if run.fit:
            return [_fit(run, context)]
        problem = problem or run.equation.problem()
        if isinstance(run.method, Solver):
            return [Outcome(run.method.solve(problem, context))]
        from fracreg.learning.train import train

        found = train(problem, run.method, run.measurements, seeds, context)
        return [each if isinstance(each, RunError) else Outcome(each) for each in found]
    except RunError as error:
        return [error] * len(seeds)


def settle(run: Run, outcome: Outcome, reference: Reference | None, grids: Grids) -> Reference | None:
    """Give a solution its status. Returns the reference, which is solved here if none came."""
    solution, estimate, unaudited = outcome
    solution.output, solution.observed = run.equation.output(), run.observed
    if reference is None and run.reference is not None:
        reference = solve_reference(solution.problem, run.reference)
    solution.status, solution.message = judge(solution, reference, run.tolerance, grids)
    if estimate is not None:
        solution.scalars |= {f"fit_{name}_stderr": error for name, error in zip(run.fit, estimate.errors, strict=True)}
        if estimate.fault and solution.status in ("ok", "unverified"):
            solution.status = "inaccurate"
        elif estimate.doubt and solution.status == "ok":
            solution.status = "unverified"
        solution.message = " ".join(filter(None, [solution.message, estimate.fault, estimate.doubt, estimate.note]))
    if unaudited:
        solution.status = "unverified" if solution.status == "ok" else solution.status
        solution.message = (
            f"{solution.message} The fit was not checked, and has no standard errors: {unaudited}".strip()
        )
    return reference


def _fit_variables(run: Run, measurements: Measurements, outcome: Outcome, grids: Grids) -> Record:
    series, along = measurements.values(), ("measurement",)
    saved = [*outcome.solution.problem.scope.declared, *run.observed]
    names = [each for name in saved for each in component_names(name, outcome.solution.size_of(name))]
    fitted = np.concatenate([outcome.solution[name](*each.points) for name, each in measurements.items()])
    columns = {
        "measured": [each.values for each in series],
        "measured_unknown": [
            np.full(len(each.values), float(names.index(name))) for name, each in measurements.items()
        ],
        **{f"measured_{name}": [each.points[axis] for each in series] for axis, name in enumerate(grids.output)},
        "measured_uncertainty": [each.uncertainties for each in series if each.uncertainties is not None],
    }
    record: Record = {name: Field(along, np.concatenate(parts)) for name, parts in columns.items() if parts}
    record["fit_residuals"] = Field(along, record["measured"].values - fitted)
    if "noise" in outcome.solution.resolved:
        record["fit_noise"] = "stated" if "measured_uncertainty" in record else outcome.solution.resolved["noise"]
    if outcome.estimate is not None:
        record["fit_correlation"] = Field(("parameter", "other_parameter"), outcome.estimate.correlation)
    return record


class Job(NamedTuple):
    """A run for some seeds. With `earlier` records, their solutions are only sampled on a new grid."""

    label: str
    run: Run
    seeds: Sequence[int]
    earlier: Record | None = None


def run_name(label: str, seed: int) -> str:
    """A run, in words."""
    return f"{label}, seed = {seed}" if label else f"seed = {seed}"


def perform(
    job: Job, reference: Reference | None, grids: Grids, device: str, progress: Callable[[int, float], None]
) -> list[Record]:
    """A record for each seed."""
    run = job.run
    method = run.method.basis if isinstance(run.method, Training) else run.method
    if job.earlier is not None:
        try:
            solution = restore_solution(job.earlier, run.equation, method)
        except Exception as error:
            warnings.warn(f"{method.name} cannot restore a saved run, so it is done again: {error!r}", stacklevel=1)
        else:
            solution.observed = run.observed
            reference = reference or (run.reference and solve_reference(solution.problem, run.reference))
            return [job.earlier | record_solution(solution, method, reference, grids)]
    start = time.perf_counter()
    with own_errors(run.equation.parameters.values()):
        outcomes = solve_run(run, job.seeds, Context(device=device, progress=progress))
    shared, records = {"seconds": (time.perf_counter() - start) / len(outcomes), "device_used": device}, []
    for outcome in outcomes:
        if isinstance(outcome, RunError):
            raise_own_error(run.equation.parameters.values(), outcome)
            records.append(shared | {"status": outcome.status, "message": str(outcome)})
            continue
        reference = settle(run, outcome, reference, grids)
        record = shared | record_solution(outcome.solution, method, reference, grids)
        record |= _fit_variables(run, run.measurements, outcome, grids) if run.measurements else {}
        records.append(record | {"status": outcome.solution.status, "message": outcome.solution.message})
    return records
