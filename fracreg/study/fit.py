"""The parameters of a `[fit]`."""

import math
import re
from collections.abc import Mapping
from typing import Any

from fracreg.components.contracts import Equation
from fracreg.components.options import validate
from fracreg.errors import StudyError, quote, suggest
from fracreg.inference.parameters import Parameter
from fracreg.language.operators import Laplacian
from fracreg.language.parser import NAME
from fracreg.model.checks import check_problem
from fracreg.model.problem import Problem
from fracreg.study.settings import Fitted

MAX_PARAMETERS = 100
_OWN_VARIABLES = ("aic", "correlation", "noise", "residuals", "rms")
_NUDGE, _TRIAL = 1e-7, 1e-5
"""The shares by which a start is moved off a special value, and then again to see whether it matters."""


def _parameter(name: str, given: Any, equation: Equation) -> Parameter:
    options = validate(Fitted, {"initial": given} if type(given) in (int, float) else given, f"fit.{name}")
    own = equation.parameters.get(name, getattr(equation, name, None) if name in equation.fittable() else None)
    low, high = options.bounds
    initial = own if options.initial is None else options.initial
    if not isinstance(initial, float):
        if math.isinf(high - low):
            raise StudyError(f"fit.{name}.initial is missing. Give the value to start from.")
        initial = (low + high) / 2
    if not low <= initial <= high:
        raise StudyError(f"fit.{name}.initial = {initial:g} must lie within its bounds, [{low:g}, {high:g}].")
    return Parameter(Parameter(initial, low, high).inside(initial), low, high)


def _ceilings(problem: Problem) -> set[tuple[str, int, int]]:
    """The ceiling of every constant order, and the highest of each unknown."""
    operators = [(term.unknown, *pair) for term in problem.terms for pair in enumerate(term.operators)]
    return {
        (name, axis, operator.highest_level(problem.axes))
        for name, axis, operator in operators
        if not isinstance(operator, Laplacian)
    }


def _observed_names(observed: Mapping[str, str]) -> list[str]:
    return re.findall(NAME, " ".join(observed.values()))


def read_fit(table: Any, equation: Equation, observed: Mapping[str, str]) -> dict[str, Parameter]:
    """Check that each parameter matters, and that the problem keeps its form between the bounds."""
    if not (isinstance(table, dict) and 0 < len(table) <= MAX_PARAMETERS):
        raise StudyError(
            f"fit = {quote(table)} must name 1 to {MAX_PARAMETERS} parameters, as in a = "
            f"{{ initial = 0.7, bounds = [0.1, 1] }}."
        )
    for name in table:
        if name in _OWN_VARIABLES or name.removesuffix("_stderr") in table.keys() - {name}:
            raise StudyError(f"fit.{name} would be saved as fit_{name}, which the result file uses. Rename it.")
    fit = {name: _parameter(name, given, equation) for name, given in table.items()}
    # Toward 0, where an order keeps its ceiling; and off 0, which would hide a term.
    start = {name: each.inside(each.initial * (1 - _NUDGE) or _NUDGE) for name, each in fit.items()}
    problem = equation.with_parameters(start).problem()
    for name, parameter in fit.items():
        step = (parameter.inside(start[name] * (1 - _TRIAL)) - start[name]) or _NUDGE
        moved = equation.with_parameters(start | {name: start[name] + step}).problem()
        if moved.analysis.nodes == problem.analysis.nodes and name not in _observed_names(observed):
            raise StudyError(
                f"fit.{name} appears in no equation or condition. "
                f"{suggest(name, {*equation.parameters, *equation.fittable()} - {name})}"
            )
        for bound in filter(math.isfinite, (parameter.low, parameter.high)):
            _check_bound(
                name, parameter, bound, equation.with_parameters(start | {name: parameter.inside(bound)}), problem
            )
    return fit


def _check_bound(name: str, parameter: Parameter, bound: float, equation: Equation, start: Problem) -> None:
    complaint = f"fit.{name}.bounds = [{parameter.low:g}, {parameter.high:g}]"
    try:
        problem = equation.problem()
        check_problem(problem)
    except StudyError as error:
        raise StudyError(
            f"{complaint} reach a problem that is refused, so narrow them; an order's bounds may not straddle an "
            f"integer. At {name} = {bound:g}: {error}"
        ) from None
    if _ceilings(problem) != _ceilings(start):
        raise StudyError(f"{complaint} let an order straddle an integer. Keep them on one side of it.")
