"""The parameters of a `[fit]`."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from fracreg.components.contracts import Equation
from fracreg.components.options import validate
from fracreg.errors import StudyError, quote
from fracreg.inference.parameters import Parameter
from fracreg.language.operators import Laplacian
from fracreg.language.parser import NAME
from fracreg.model.checks import check_problem
from fracreg.model.problem import Problem
from fracreg.study.settings import Fitted

MAX_PARAMETERS = 100
OWN_VARIABLES = ("aic", "correlation", "noise", "residuals", "rms")
_NUDGE, _TRIAL = 1e-7, 1e-5
"""The shares by which a start is moved off a special value, and then again to see whether it matters."""


def _parameter(name: str, options: Fitted, equation: Equation) -> Parameter:
    own = equation.parameters.get(name, getattr(equation, name, None) if name in equation.fittable() else None)
    low, high = options.bounds
    initial = own if options.initial is None else options.initial
    if not isinstance(initial, float):
        if math.isinf(high - low):
            raise StudyError(f"fit.{name}.initial is missing. Give the value to start from.")
        initial = Parameter(low, low, high).between(0.5)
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


def fit_options(table: Any) -> dict[str, Fitted]:
    """The entries of `[fit]`."""
    if not (isinstance(table, dict) and 0 < len(table) <= MAX_PARAMETERS):
        raise StudyError(
            f"fit = {quote(table)} must name 1 to {MAX_PARAMETERS} parameters, as in a = "
            f"{{ initial = 0.7, bounds = [0.1, 1] }}."
        )
    return {
        name: validate(Fitted, {"initial": given} if type(given) in (int, float) else given, f"fit.{name}")
        for name, given in table.items()
    }


def require_free_names(names: Sequence[str]) -> None:
    """Refuse parameters that would be saved over another variable."""
    for name in names:
        if (
            name in OWN_VARIABLES
            or names.count(name) > 1
            or (name.endswith("_stderr") and name.removesuffix("_stderr") in names)
        ):
            raise StudyError(f"fit.{name} would be saved as fit_{name}, which the result file uses. Rename it.")


def read_fit(
    options: Mapping[str, Fitted], equation: Equation, observed: Mapping[str, str], may_straddle: bool
) -> dict[str, Parameter]:
    """Those of the parameters that matter to an equation. The problem must be sound between their bounds."""
    fit = {name: _parameter(name, each, equation) for name, each in options.items()}
    # Toward 0, where an order keeps its ceiling; and off 0, which would hide a term.
    start = {name: each.inside(each.initial * (1 - _NUDGE) or _NUDGE) for name, each in fit.items()}
    problem = equation.with_parameters(start).problem()
    used, never_needed = {}, {each.text for each in problem.lapsed}
    for name, parameter in fit.items():
        step = (parameter.inside(start[name] * (1 - _TRIAL)) - start[name]) or _NUDGE
        moved = equation.with_parameters(start | {name: start[name] + step}).problem()
        if (moved.analysis.nodes, moved.lapsed) != (problem.analysis.nodes, problem.lapsed) or name in _observed_names(
            observed
        ):
            used[name] = parameter
        for bound in filter(math.isfinite, (parameter.low, parameter.high)):
            at_bound = equation.with_parameters(start | {name: parameter.inside(bound)})
            other = _problem_at_bound(name, parameter, bound, at_bound)
            never_needed &= {each.text for each in other.lapsed}
            if not may_straddle and _ceilings(other) != _ceilings(problem):
                raise StudyError(
                    f"fit.{name}.bounds let an order straddle an integer, which a [basis] cannot follow. Keep them on "
                    "one side of it, or use the default solver."
                )
    if never_needed:
        raise StudyError(
            f"equation.conditions {quote(min(never_needed))} is surplus for every order within the bounds of [fit]. "
            "Remove it, or give the order bounds that reach higher."
        )
    return used


def _problem_at_bound(name: str, parameter: Parameter, bound: float, equation: Equation) -> Problem:
    try:
        problem = equation.problem()
        check_problem(problem)
    except StudyError as error:
        raise StudyError(
            f"fit.{name}.bounds = [{parameter.low:g}, {parameter.high:g}] reach a problem that is refused. Narrow "
            "them, or if they let an order straddle an integer, give the conditions that its highest value needs. At "
            f"{name} = {bound:g}: {error}"
        ) from None
    return problem
