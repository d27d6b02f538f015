"""Which solver a run is measured against."""

from typing import Any, NamedTuple

from fracreg.components.building import able_solver, build, built_in, default_name, default_solver, other_method
from fracreg.components.contracts import Solver
from fracreg.components.options import validate
from fracreg.errors import StudyError, quote
from fracreg.learning.settings import Training
from fracreg.model.problem import Problem
from fracreg.registry import canonical
from fracreg.study.reader import Table
from fracreg.study.settings import General

_REFERENCE_TOLERANCES = {
    "in time": 1e-12,
    "in space": 1e-10,
    "in both": 1e-8,
    "on a plane": 1e-6,
    "in a volume": 1e-4,
    "in many dimensions": 1e-4,
}
"""Each is about the finest that takes well under a second."""


class Yardstick(NamedTuple):
    """A reference solver and its own tolerance."""

    solver: Solver
    tolerance: float


def checked_solver(table: Any, key: str, problem: Problem) -> Solver:
    """The solver that a table describes, if it can solve a problem."""
    solver: Solver = build("solver", table, key)
    try:
        solver.require_able(problem)
    except StudyError as error:
        remedy = other_method(problem, key)
        raise StudyError(f'{key}.name = "{solver.name}" cannot solve this problem: {error} {remedy}') from None
    return solver


def _closed_form(problem: Problem, method: Solver | Training) -> Solver | None:
    """The solver that evaluates a problem's closed form, if it has one. A closed form cannot vouch for itself."""
    if isinstance(method, Solver) and method.closed_form:
        return None
    if not (problem.exact or problem.is_vast):  # On a grid, the default solver also gives derivatives.
        return None
    solvers = [able_solver(component, problem) for component in built_in("solver") if component.closed_form]
    return next(filter(None, solvers), None)


def _kind(problem: Problem) -> str:
    if problem.is_vast:
        return "in many dimensions"
    if problem.dimensions > 1:
        return "on a plane" if problem.dimensions == 2 else "in a volume"
    return "in time" if problem.space is None else "in space" if problem.time is None else "in both"


def choose_reference(table: Table, problem: Problem, method: Solver | Training) -> Yardstick | None:
    """By default the closed form, or else the default solver, unless that is the method itself."""
    tolerance = _REFERENCE_TOLERANCES[_kind(problem)]
    closed_form = _closed_form(problem, method)
    if "reference" not in table:
        is_default = isinstance(method, Solver) and method.is_default and type(method) in built_in("solver")
        has_own_estimate = is_default or (problem.is_vast and isinstance(method, Solver) and method.closed_form)
        solver = closed_form or (None if has_own_estimate else default_solver(problem))
        return None if solver is None else Yardstick(solver, tolerance)

    if not isinstance(given := table["reference"], dict):
        raise StudyError(f'reference = {quote(given)} must be a table, as in {{ name = "{default_name("solver")}" }}.')
    given = {"name": closed_form.name if closed_form else default_name("solver"), **given}
    if canonical(str(given["name"])) == "none":
        return None
    tolerance = validate(General, {"tolerance": given.pop("tolerance", tolerance)}, "reference").tolerance or tolerance
    solver = checked_solver(given, "reference", problem)
    if solver.closed_form and isinstance(method, Solver) and method.closed_form:
        return None
    return Yardstick(solver, tolerance)
