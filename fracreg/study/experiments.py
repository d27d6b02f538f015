"""The equation and the measurements of each experiment of a run. A study with no `[experiments]` has one."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from fracreg.components.building import build
from fracreg.components.contracts import Equation
from fracreg.components.options import validate
from fracreg.errors import StudyError, quote, suggest
from fracreg.inference.experiments import Experiment
from fracreg.inference.parameters import Parameter
from fracreg.language.inputs import own_errors
from fracreg.model.checks import check_problem
from fracreg.model.measurements import Measurements
from fracreg.model.problem import Problem
from fracreg.registry import registry
from fracreg.study.fit import fit_options, read_fit, require_free_names
from fracreg.study.inputs import Files
from fracreg.study.reader import Table
from fracreg.study.settings import Data, ExperimentOptions, Fitted

MAX_EXPERIMENTS = 1000
ONLY = ""
"""The name of the one experiment of a study that lists none."""


class Setup(NamedTuple):
    """An experiment, with what was read on the way."""

    experiment: Experiment
    problem: Problem
    """At the initial values of the fit."""
    data: Data
    fit: dict[str, Parameter]


@contextmanager
def within(name: str) -> Iterator[None]:
    """Say in any refusal which experiment it is about."""
    try:
        yield
    except StudyError as error:
        raise error if name == ONLY else StudyError(f"{error} (In experiments.{name}.)") from None


def _listed(table: Table) -> dict[str, ExperimentOptions]:
    given = table["experiments"]
    if not (isinstance(given, dict) and 0 < len(given) <= MAX_EXPERIMENTS):
        raise StudyError(
            f"experiments = {quote(given)} must name 1 to {MAX_EXPERIMENTS:,} tests, as in "
            'light = { data = { file = "light.csv" }, parameters = { load = 1 } }.'
        )
    if "fit" not in table or "basis" in table:
        raise StudyError("[experiments] needs a [fit] around a solver, and no [basis]. To only solve, use [variants].")
    for name in given:
        if not re.fullmatch(r"\w[\w.-]{0,49}", name):
            raise StudyError(f"experiments: {quote(name)} is no name. Use up to 50 letters, digits, _, - and points.")
    return {name: validate(ExperimentOptions, each, f"experiments.{name}") for name, each in given.items()}


def _merged(base: Any, own: Table) -> Any:
    """Tables of parameters and of columns add to the study's. Any other key replaces it."""
    if not (own and isinstance(base, dict)):
        return base
    inner = [
        key for key in ("parameters", "columns") if isinstance(base.get(key), dict) and isinstance(own.get(key), dict)
    ]
    return base | own | {key: base[key] | own[key] for key in inner}


def _with_starts(equation: Any, fitted: Mapping[str, Fitted]) -> Any:
    """A key that is fitted need not be given twice."""
    if not (fitted and isinstance(equation, dict)):
        return equation
    fields = registry().find("equation", equation.get("name"), "equation").component.model_fields
    required = [name for name in fitted if name in fields and fields[name].is_required()]
    return {name: fitted[name].initial for name in required if fitted[name].initial is not None} | equation


def _check_own_parameters(
    options: ExperimentOptions, fitted: Mapping[str, Fitted], setup: Setup, observed: Sequence[str]
) -> None:
    mentioned = setup.problem.scope.used | set(
        re.findall(r"\w+", f"{observed} {getattr(setup.experiment.equation, 'domain', '')}")
    )
    for name in (*options.parameters, *options.equation):
        if name in fitted and not fitted[name].each:
            raise StudyError(f"{name} is both set and fitted. Remove one, or set fit.{name}.each = true.")
        if name in options.parameters and name not in mentioned:
            raise StudyError(f"the equation never mentions the parameter {name}. {suggest(name, mentioned)}")


def _check_inside(problem: Problem, measurements: Measurements) -> None:
    """The reader has held each coordinate to its range, which leaves the corners around a ball."""
    region = problem.domain.region
    for series in measurements.values() if region and region.ball else ():
        points = [series.points[axis] for axis in problem.domain.space.indices]
        if len(outside := np.flatnonzero(~problem.domain.space.holds(points))):
            place = ", ".join(f"{each[outside[0]]:g}" for each in points)
            raise StudyError(
                f"data.file has {len(outside):,} points outside the ball, such as ({place}). Remove those rows, or "
                "widen equation.domain."
            )


def _data(table: Any, problem: Problem) -> Data:
    """Any key that is no option must name an unknown."""
    known = [*Data.model_fields, *problem.outputs]
    if isinstance(table, dict) and (strange := [key for key in table if key not in known]):
        raise StudyError(f"data.{strange[0]} is not an option or an unknown. {suggest(strange[0], known)}")
    return validate(Data, table, "data")


def _read(
    name: str,
    options: ExperimentOptions,
    table: Table,
    fitted: Mapping[str, Fitted],
    files: Files,
    observed: Mapping[str, str],
) -> Setup:
    settings = _merged(table["equation"], options.equation)
    settings = _merged(settings, {"parameters": options.parameters} if options.parameters else {})
    equation: Equation = build("equation", files.resolved(_with_starts(settings, fitted)))
    own = read_fit(fitted, equation, observed, may_straddle="basis" not in table) if fitted else {}
    equation = equation.with_parameters({key: each.initial for key, each in own.items()}) if own else equation
    with own_errors(equation.parameters.values()):
        problem = equation.problem()
        check_problem(problem)
    if problem.is_vast and (fitted or "data" in table):
        raise StudyError("[fit] and [data] need a problem in at most three dimensions.")

    data = _data(_merged(table.get("data", {}), options.data), problem)
    measurable = (*(each for each in problem.outputs if not problem.term(each).size), *observed)
    if data.file and not measurable:
        name = problem.outputs[0]
        raise StudyError(f'[data] needs a name for what was measured. Give it in [observe], as in first = "{name}[0]".')
    measurements = files.measurements(problem.axes, measurable, data) if data.file else {}
    _check_inside(problem, measurements)
    names = {f"{key}_{name}" if fitted[key].each else key: key for key in own}
    return Setup(
        Experiment(equation, measurements, names), problem, data, {key: own[each] for key, each in names.items()}
    )


def _check_together(setups: Mapping[str, Setup]) -> None:
    if missing := [name for name, each in setups.items() if not each.experiment.measurements]:
        raise StudyError(f'experiments.{missing[0]} needs measurements, as in data = {{ file = "{missing[0]}.csv" }}.')
    if len({(*each.problem.names, *each.problem.scope.declared.items()) for each in setups.values()}) > 1:
        raise StudyError("all the [experiments] must have the same coordinates and unknowns.")
    if len({each.data.noise for each in setups.values()}) > 1:
        raise StudyError("all the [experiments] must have the same noise model. Set data.noise once, in [data].")
    series = [each for setup in setups.values() for each in setup.experiment.measurements.values()]
    if len({each.uncertainties is None for each in series}) > 1:
        raise StudyError("only some of the [experiments] give uncertainties. Give them for all or for none.")


def read_experiments(
    table: Table, files: Files, observed: Mapping[str, str]
) -> tuple[dict[str, Setup], dict[str, Parameter]]:
    """Each experiment by its name, and the parameters of the whole fit."""
    fitted = fit_options(table["fit"]) if "fit" in table else {}
    listed = _listed(table) if "experiments" in table else {ONLY: ExperimentOptions.model_construct()}
    if ONLY in listed and (apart := [name for name, each in fitted.items() if each.each]):
        raise StudyError(f"fit.{apart[0]}.each = true needs [experiments].")
    require_free_names(
        [
            f"{key}_{name}" if each.each else key
            for key, each in fitted.items()
            for name in (listed if each.each else [ONLY])
        ]
    )
    setups = {}
    for name, options in listed.items():
        with within(name):
            setups[name] = _read(name, options, table, fitted, files, observed)
            _check_own_parameters(options, fitted, setups[name], list(observed.values()))
    if ONLY not in setups:
        _check_together(setups)

    fit: dict[str, Parameter] = {}
    for own in fitted:
        found = {
            key: setup.fit[key]
            for setup in setups.values()
            for key, each in setup.experiment.names.items()
            if each == own
        }
        if not found:
            equation = next(iter(setups.values())).experiment.equation
            known = {*equation.parameters, *equation.fittable()} - {own}
            raise StudyError(f"fit.{own} appears in no equation or condition. {suggest(own, known)}")
        fit |= found
    return setups, fit
