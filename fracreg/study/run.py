"""The validated settings of one cell of a study."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from fracreg.components.contracts import Component, Equation, Solver
from fracreg.components.options import validate
from fracreg.components.registry import canonical, registry
from fracreg.errors import StudyError, quote, suggest
from fracreg.inference.parameters import Parameter
from fracreg.learning.checks import check_training
from fracreg.learning.settings import Loss, Operators, Points, Training
from fracreg.model.checks import check_problem
from fracreg.model.measurements import Measurements
from fracreg.model.problem import Problem
from fracreg.study.expansion import DEFAULT_NAMES, TRAINING_TABLES, WHOLE_STUDY
from fracreg.study.fit import read_fit
from fracreg.study.reader import Table
from fracreg.study.settings import Data, General

TABLES = ("equation", "solver", "reference", "data", "fit", *TRAINING_TABLES)
_FIT_WEIGHT = 100.0
"""In a fit the data must outweigh what the basis leaves of the residual, or that biases the parameters."""
ReadData = Callable[[Path, Problem, Data], Measurements]


class Yardstick(NamedTuple):
    """A reference solver and its own tolerance."""

    solver: Solver
    tolerance: float


@dataclass(frozen=True)
class Run:
    """Everything that decides a result, apart from the seed."""

    equation: Equation
    method: Solver | Training
    reference: Yardstick | None
    tolerance: float
    general: General
    fit: dict[str, Parameter]
    measurements: Measurements | None
    work: int
    """Residuals times weights, if it trains a basis."""

    @property
    def trains(self) -> bool:
        """Whether it runs on torch."""
        return isinstance(self.method, Training) or self.method.trains

    @property
    def components(self) -> dict[str, Component]:
        """Its plugins' parts, by table."""
        method = self.method
        parts = (
            {"basis": method.basis, "trainer": method.trainer} if isinstance(method, Training) else {"solver": method}
        )
        return {"equation": self.equation, **parts, **({"reference": self.reference.solver} if self.reference else {})}

    def settings(self) -> Table:
        """Its tables with every default filled in."""
        table: Table = {
            key: {"name": registry().spelling(part), **part.model_dump(exclude_none=True)}
            for key, part in self.components.items()
        }
        if isinstance(self.method, Training):
            table |= {
                key: getattr(self.method, key).model_dump(exclude_none=True) for key in ("points", "loss", "operators")
            }
            table |= {"data": self.method.targets} if self.method.targets else {}
        table["reference"] = (
            table["reference"] | {"tolerance": self.reference.tolerance} if self.reference else {"name": "none"}
        )
        if self.fit:
            table["fit"] = {
                name: {"initial": each.initial, "bounds": [each.low, each.high]} for name, each in self.fit.items()
            }
        return table | self.general.model_dump(exclude_none=True) | {"tolerance": self.tolerance}


def _named(table: Mapping[str, Any], key: str, default: str = "") -> Any:
    given = table.get(key, {})
    return {"name": default or DEFAULT_NAMES[key], **given} if isinstance(given, dict) else given


def _checked_solver(table: Any, key: str, problem: Problem) -> Solver:
    solver: Solver = registry().build("solver", table, key)
    try:
        solver.check(problem)
    except StudyError as error:
        able = [name for name in registry().names("solver") if _default_solver(name, problem)]
        remedy = (
            f'Use {key}.name = "{"collocation" if "collocation" in able else able[0]}".'
            if able
            else 'Train a basis, such as basis.name = "legendre".'
        )
        raise StudyError(f'{key}.name = "{solver.name}" cannot solve this problem: {error} {remedy}') from None
    return solver


def _default_solver(name: str, problem: Problem) -> Solver | None:
    try:
        solver: Solver = registry().build("solver", {"name": name}, "solver")
        solver.check(problem)
    except StudyError:
        return None
    return solver


def _reference(table: Table, problem: Problem, method: Solver | Training) -> Yardstick | None:
    given = _named(table, "reference", "exact" if problem.exact else "collocation")
    if not isinstance(given, dict):
        raise StudyError(f'reference = {quote(given)} must be a table, as in {{ name = "collocation" }}.')
    if canonical(str(given["name"])) == "none":
        return None
    usual = 1e-8 if len(problem.axes) == 2 else 1e-12 if problem.space is None else 1e-10
    tolerance = validate(General, {"tolerance": given.pop("tolerance", usual)}, "reference").tolerance or usual
    if "reference" in table:
        return Yardstick(_checked_solver(given, "reference", problem), tolerance)
    if not problem.exact and isinstance(method, Solver) and method.name == "collocation":
        return None
    solver = _default_solver(f"fracreg:{given['name']}", problem)
    return Yardstick(solver, tolerance) if solver else None


def _method(table: Table, problem: Problem, data: Data) -> Solver | Training:
    if "basis" not in table:
        if stray := [key for key in TRAINING_TABLES if key in table] + ["data"] * bool(data.model_extra):
            raise StudyError(
                f'[{stray[0]}] as given applies to training. Add a [basis], such as name = "legendre", or remove it.'
            )
        if data.file and "fit" not in table:
            raise StudyError("data.file is not used. Name the parameters to learn in [fit], or add a [basis] to train.")
        return _checked_solver(_named(table, "solver"), "solver", problem)
    if "solver" in table:
        raise StudyError(
            "[basis] and [solver] are two methods. Keep one, put them in [variants], or make the solver the "
            "[reference]."
        )
    loss = validate(Loss, table.get("loss", {}), "loss")
    if "fit" in table and not (loss.data and loss.physics):
        raise StudyError("[fit] needs both loss.data and loss.physics above 0.")
    return Training(
        registry().build("basis", table["basis"], "basis"),
        registry().build("trainer", _named(table, "trainer"), "trainer"),
        validate(Points, table.get("points", {}), "points"),
        loss
        if "fit" not in table or "data" in loss.model_fields_set
        else loss.model_copy(update={"data": _FIT_WEIGHT}),
        validate(Operators, table.get("operators", {}), "operators"),
        dict(data.model_extra or {}),
    )


def read_run(table: Table, folder: Path, read_data: ReadData) -> tuple[Run, Problem]:
    """Check a cell's settings whole. `folder` is where its data file lies."""
    known = [*TABLES, *General.model_fields, *WHOLE_STUDY]
    for key in (key for key in table if key not in known):
        raise StudyError(f"{quote(key)} is not a key of a study. {suggest(key, known)}")
    if "equation" not in table:
        raise StudyError('[equation] is missing. Add it, or start from "fracreg examples".')
    general = validate(General, {key: value for key, value in table.items() if key not in TABLES})
    equation: Equation = registry().build("equation", _with_starts(table), "equation")
    fit = read_fit(table["fit"], equation) if "fit" in table else {}
    equation = equation.with_parameters({name: each.initial for name, each in fit.items()}) if fit else equation
    problem = equation.problem()
    check_problem(problem)

    data = validate(Data, table.get("data", {}), "data")
    measurements = read_data(folder / data.file, problem, data) if data.file else None
    method, work = _method(table, problem, data), 0
    if fit and not (measurements or data.model_extra):
        raise StudyError('[fit] needs measurements. Add [data] with file = "measurements.csv".')
    if fit and measurements and (count := sum(len(each.values) for each in measurements.values())) < len(fit):
        raise StudyError(f"data.file has {count} values, too few for the {len(fit)} parameters of [fit].")
    if isinstance(method, Training):
        rows, weights = check_training(problem, method, measurements is not None)
        work = method.trainer.step_rows(rows) * weights
    tolerance = general.tolerance or (1e-8 if isinstance(method, Solver) and method.adaptive else 1e-2)
    reference = _reference(table, problem, method)
    return Run(equation, method, reference, tolerance, general, fit, measurements, work), problem


def _with_starts(table: Table) -> Any:
    """A key that is fitted need not be given twice."""
    equation, fit = table["equation"], table.get("fit")
    if not (isinstance(equation, dict) and isinstance(fit, dict)):
        return equation
    fields = registry().find("equation", equation.get("name"), "equation").component.model_fields
    starts = {name: each.get("initial") if isinstance(each, dict) else each for name, each in fit.items()}
    return {
        name: value
        for name, value in starts.items()
        if name in fields and fields[name].is_required() and value is not None
    } | equation
