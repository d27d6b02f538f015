"""Refuses an equation that a derivative with a bounded kernel cannot satisfy.

Such a derivative is an integral from the start, so it is 0 there whatever the solution. The rest of its equation must
then be 0 at the start too.
Source: Diethelm, Garrappa, Giusti and Stynes, Fract. Calc. Appl. Anal. 23, 2020.
"""

import copy

import numpy as np

from fracreg.arrays import Array
from fracreg.errors import StudyError
from fracreg.language.domain import grid
from fracreg.language.named import Convolution
from fracreg.language.operators import IDENTITY, Delayed, Memory, Operator
from fracreg.language.program import Program
from fracreg.language.survey import highest_value, survey
from fracreg.language.tree import ZERO, Expr, Term, walk, without_terms
from fracreg.model.exact import ExactSolution
from fracreg.model.problem import Problem
from fracreg.numerics.newton import finite

_POINTS = 9
_ROUNDING, _ROUNDED_SOURCE = 1e-9, 1e-13
"""Of the largest part of the equation at the start, and of its source at any time."""


def _is_bounded(operator: Operator) -> bool:
    return isinstance(operator, Convolution) and operator.definition.starts_from_zero


def _first_value(problem: Problem, term: Term, time: int) -> Expr | None:
    """What a term's operator in time gives at the start, or None if the initial values do not fix that."""
    operator = term.operators[time]
    operator = operator.inner if isinstance(operator, Delayed) else operator
    if isinstance(operator, Memory):
        return ZERO if highest_value(operator.order, problem.axes) <= 0 else None
    return problem.initial.get((term.unknown, operator.local_order or 0))


def _at_start(problem: Problem, term: Term, value: Expr, time: int, points: list[Array]) -> Array:
    """A term's values there, given that."""
    frozen = copy.copy(problem.without_initial_values())
    frozen.exact = {term.unknown: value}
    values = (
        ExactSolution(frozen).term_on_grid(term.along(time, IDENTITY), points) if value is not ZERO else np.zeros(1)
    )
    return values.reshape((term.size, -1) if term.size and value is not ZERO else -1)


def check_bounded_kernels(problem: Problem, time: int) -> None:
    """Raise StudyError if an equation holds one, and fails at the start."""
    if not any(_is_bounded(term.operators[time]) for term in problem.terms):
        return
    points = [
        each.scan(_POINTS)[:1] if index == time else problem.analysis.scan(index, each.scan(_POINTS)[1:-1])
        for index, each in enumerate(problem.axes)
    ]
    where = {name: each.ravel() for name, each in grid(problem.names, points).items()}
    for residual, terms in zip(problem.residuals, problem.partials, strict=True):
        operators = [term.operators[time] for term in terms]
        words = [each.word for each in operators if _is_bounded(each)]
        values = {term: value for term in terms if (value := _first_value(problem, term, time)) is not None}
        if not words or len(values) < len(terms):
            continue
        known = [_at_start(problem, term, value, time, points) for term, value in values.items()]
        parts: list[Expr] = [
            residual,
            *(arg for node in walk(residual) if node.has_terms for arg in node.args if arg.args or arg.has_terms),
        ]
        program = Program([each for each in parts if not each.is_matrix], list(terms))
        with np.errstate(all="ignore"):
            misfit, *sizes = (np.nanmax(np.abs(each), initial=0) for each in program(program.bind(where), known))
        source = without_terms(residual)  # It may be 0 at the start but for rounding.
        later = finite(np.abs(survey(source, problem.axes).values)).max() if not source.size else 0
        if misfit > _ROUNDING * max(sizes, default=0) + _ROUNDED_SOURCE * later:
            name, start, _ = problem.axes[time]
            raise StudyError(
                f"equation.equations has no solution: {words[0]} has a bounded kernel, so it is 0 at {name} = "
                f"{start:g} for every function, but the rest of its equation is {misfit:.3g} from 0 there. Start from "
                "values that make the right side 0, or use caputo. To let the solution jump instead, multiply that "
                f"side by ({name} > {start:g})."
            )
