"""The validated settings of one cell of a study."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fracreg.components.building import build, default_name
from fracreg.components.contracts import Component, Equation, Solver
from fracreg.components.options import validate
from fracreg.errors import StudyError, quote, suggest
from fracreg.inference.experiments import Experiment
from fracreg.inference.noise import NoiseModel
from fracreg.inference.parameters import Parameter
from fracreg.learning.settings import Loss, Operators, Points, Training
from fracreg.learning.stages import Stages
from fracreg.model.measurements import Measurements
from fracreg.model.problem import Problem
from fracreg.registry import registry
from fracreg.study.expansion import TRAINING_TABLES, WHOLE_STUDY
from fracreg.study.experiments import ONLY, read_experiments, within
from fracreg.study.inputs import Files
from fracreg.study.reader import Table
from fracreg.study.reference import Yardstick, checked_solver, choose_reference
from fracreg.study.settings import Data, General

TABLES = ("equation", "solver", "reference", "data", "fit", "experiments", *TRAINING_TABLES)
_FIT_WEIGHT = 100.0
"""In a fit the data must outweigh what the basis leaves of the residual, or that biases the parameters."""
_WORKED_TO, _JUDGED_BY = 1e-8, 1e-2
"""The default tolerance of a method that can work to one or has no error, and that of any other."""


@dataclass(frozen=True)
class Run:
    """Everything that decides a result, apart from the seed."""

    experiments: Mapping[str, Experiment]
    """By name. With no `[experiments]` there is one, called `ONLY`."""
    method: Solver | Training
    reference: Yardstick | None
    tolerance: float
    general: General
    fit: dict[str, Parameter]
    work: int
    """Residuals times weights, if it trains a basis."""
    words: tuple[Any, ...]
    """The plugins' functions and operators that its formulas call."""
    noise: NoiseModel

    @property
    def equation(self) -> Equation:
        """That of the first experiment."""
        return next(iter(self.experiments.values())).equation

    @property
    def measurements(self) -> Measurements | None:
        """Those of the first experiment, if it has any."""
        return next(iter(self.experiments.values())).measurements or None

    @property
    def inputs(self) -> list[object]:
        """The parameters of every experiment's equation."""
        return [each for experiment in self.experiments.values() for each in experiment.equation.parameters.values()]

    @property
    def observed(self) -> Mapping[str, str]:
        """The formulas of `[observe]`."""
        return self.general.observe or {}

    @property
    def trains(self) -> bool:
        """Whether it runs on torch."""
        return isinstance(self.method, Training) or self.method.trains

    @property
    def components(self) -> dict[str, Component]:
        """Its plugins' parts, by table."""
        parts: dict[str, Component] = {"equation": self.equation}
        if isinstance(self.method, Training):
            parts |= {"basis": self.method.basis, **self.method.trainer.by_key}
        else:
            parts["solver"] = self.method
        if self.reference:
            parts["reference"] = self.reference.solver
        return parts

    def settings(self) -> Table:
        """Its tables with every default filled in."""
        table: Table = {key: _dumped(part) for key, part in self.components.items()}
        if ONLY not in self.experiments:
            table["experiments"] = {
                name: {"equation": _dumped(each.equation), "fit": each.names} for name, each in self.experiments.items()
            }
        if isinstance(self.method, Training):
            if self.method.trainer.is_list:
                table["trainer"] = [table.pop(key) for key in self.method.trainer.by_key]
            table |= {
                key: getattr(self.method, key).model_dump(exclude_none=True) for key in ("points", "loss", "operators")
            }
            table |= {"data": self.method.targets} if self.method.targets else {}
        table["reference"] = (
            table["reference"] | {"tolerance": self.reference.tolerance} if self.reference else {"name": "none"}
        )
        if self.noise != "auto":
            table["data"] = {**table.get("data", {}), "noise": self.noise}
        if self.fit:
            table["fit"] = {
                name: {"initial": each.initial, "bounds": [each.low, each.high]} for name, each in self.fit.items()
            }
        return table | self.general.model_dump(exclude_none=True) | {"tolerance": self.tolerance}


def _dumped(part: Component) -> Table:
    """An equation's arrays, tables and functions stay as they are."""
    name = {"name": registry().spelling(type(part))}
    if isinstance(part, Equation):
        return name | {"parameters": part.parameters, **part.model_dump(exclude_none=True, exclude={"parameters"})}
    return name | part.model_dump(exclude_none=True)


def _named(table: Mapping[str, Any], kind: str) -> Any:
    """A trainer's or a solver's table, with the default name if it has none."""
    given = table.get(kind, {})
    return {"name": default_name(kind), **given} if isinstance(given, dict) else given


def _stages(table: Table) -> Stages:
    if not isinstance(given := table.get("trainer"), list):
        return Stages([build("trainer", _named(table, "trainer"))])
    if not given:
        raise StudyError('trainer = [] has no stage. List some, as in [{ name = "adam" }, { name = "lbfgs" }].')
    trainers = []
    for index, stage in enumerate(given):
        if not isinstance(stage, dict | str):
            raise StudyError(f'trainer.{index} = {quote(stage)} must be a table, such as {{ name = "adam" }}.')
        own = {"name": stage} if isinstance(stage, str) else {"name": default_name("trainer"), **stage}
        trainers.append(build("trainer", own, f"trainer.{index}"))
    return Stages(trainers, is_list=True)


def _method(table: Table, problem: Problem, data: Data) -> Solver | Training:
    if "basis" not in table:
        stray = [key for key in TRAINING_TABLES if key in table]
        if stray or data.model_extra:
            raise StudyError(
                f"[{stray[0] if stray else 'data'}] as given applies to training. Add a [basis], such as "
                f'name = "{default_name("basis")}", or remove it.'
            )
        if data.file and "fit" not in table:
            raise StudyError("data.file is not used. Name the parameters to learn in [fit], or add a [basis] to train.")
        return checked_solver(_named(table, "solver"), "solver", problem)
    if "solver" in table:
        raise StudyError(
            "[basis] and [solver] are two methods. Keep one, put them in [variants], or make the solver the "
            "[reference]."
        )
    loss = validate(Loss, table.get("loss", {}), "loss")
    if "fit" in table and not (loss.data and loss.physics):
        raise StudyError("[fit] needs both loss.data and loss.physics above 0.")
    if "fit" in table and "data" not in loss.model_fields_set:
        loss = loss.model_copy(update={"data": _FIT_WEIGHT})
    return Training(
        build("basis", table["basis"]),
        _stages(table),
        validate(Points, table.get("points", {}), "points"),
        loss,
        validate(Operators, table.get("operators", {}), "operators"),
        dict(data.model_extra or {}),
    )


def read_run(table: Table, files: Files) -> tuple[Run, list[Problem]]:
    """Check a cell's settings whole. Also gives the problem of each experiment."""
    known = [*TABLES, *General.model_fields, *WHOLE_STUDY]
    if strange := [key for key in table if key not in known]:
        raise StudyError(f"{quote(strange[0])} is not a key of a study. {suggest(strange[0], known)}")
    if "equation" not in table:
        raise StudyError('[equation] is missing. Add it, or start from "fracreg examples".')
    general = validate(General, {key: value for key, value in table.items() if key not in TABLES})
    setups, fit = read_experiments(table, files, general.observe or {})
    (_, measurements, _), problem, data, _ = next(iter(setups.values()))
    method, work = _method(table, problem, data), 0
    if fit and problem.eigenvalues:
        raise StudyError("[fit] cannot be used with equation.eigenvalues. Sweep the parameter instead.")
    if fit and not (measurements or data.model_extra):
        raise StudyError('[fit] needs measurements. Add [data] with file = "measurements.csv".')
    count = sum(len(each.values) for setup in setups.values() for each in setup.experiment.measurements.values())
    if 0 < count < len(fit):
        raise StudyError(f"data.file has {count} values, too few for the {len(fit)} parameters of [fit].")
    if isinstance(method, Training) and (observed := measurements.keys() - set(problem.outputs)):
        raise StudyError(
            f"a [basis] cannot be trained on the observed quantity {min(observed)}. Use the default solver."
        )
    if isinstance(method, Training) and data.noise not in ("auto", "absolute"):
        raise StudyError(
            f'a [basis] is trained on absolute residuals, not data.noise = "{data.noise}". Use the solver.'
        )
    if isinstance(method, Training):
        from fracreg.learning.checks import check_training

        rows, weights = check_training(problem, method, bool(measurements))
        work = method.trainer.step_rows(rows) * weights
    precise = isinstance(method, Solver) and (method.adaptive or method.closed_form)
    tolerance = general.tolerance or (_WORKED_TO if precise else _JUDGED_BY)
    reference = choose_reference(table, problem, method)
    for name, setup in list(setups.items())[1:]:
        with within(name):
            _method(table, setup.problem, setup.data)
            if choose_reference(table, setup.problem, method) != reference:
                raise StudyError("its reference differs from that of the first experiment. Name one in [reference].")
    problems = [setup.problem for setup in setups.values()]
    words = tuple(sorted({word for each in problems for word in each.scope.called}, key=lambda word: word.name))
    experiments = {name: setup.experiment for name, setup in setups.items()}
    return Run(experiments, method, reference, tolerance, general, fit, work, words, data.noise), problems
