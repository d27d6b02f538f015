"""Components from the tables of a study, and the ones that serve by default."""

from collections.abc import Mapping
from typing import Any

from fracreg.components.contracts import Solver
from fracreg.components.options import validate
from fracreg.errors import StudyError, quote
from fracreg.model.problem import Problem
from fracreg.registry import OWN, registry


def build(kind: str, table: Any, key: str = "") -> Any:
    """The equation, basis, trainer or solver that a table describes. `key` names the table in a refusal."""
    key = key or kind
    if not isinstance(table, Mapping):
        raise StudyError(f'{key} = {quote(table)} must be a table. Write [{key}], with name = "..." below it.')
    options = {name: value for name, value in table.items() if name != "name"}
    return validate(registry().find(kind, table.get("name"), key).component, options, key)


def built_in(kind: str) -> list[Any]:
    """The classes of one kind that come with fracreg."""
    return [entry.component for entry in registry().entries if (entry.kind, entry.package) == (kind, OWN)]


def default_name(kind: str) -> str:
    """The name of the component that serves when a study names none."""
    return next(str(component.name) for component in built_in(kind) if component.is_default)


def able_solver(component: type[Solver], problem: Problem) -> Solver | None:
    """A solver with its default options, if it has them and can solve a problem."""
    try:
        solver = validate(component, {}, "solver")
        solver.require_able(problem)
    except StudyError:
        return None
    return solver


def default_solver(problem: Problem) -> Solver | None:
    """The default solver, if it can solve a problem."""
    return able_solver(next(component for component in built_in("solver") if component.is_default), problem)


def other_method(problem: Problem, key: str = "solver") -> str:
    """A sentence that names a method which can solve a problem."""
    classes = [entry.component for entry in registry().entries if entry.kind == "solver"]
    for component in sorted(classes, key=lambda each: (not each.is_default, each.name)):
        if able_solver(component, problem):
            return f'Use {key}.name = "{registry().spelling(component)}".'
    return f'Train a basis, such as basis.name = "{default_name("basis")}".'
