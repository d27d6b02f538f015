"""The value at the start of an unknown that has no initial condition. It is a limit, which no node holds."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from fracreg.api import Array, Expr, Problem
from fracreg.language.tree import ZERO, substitute

if TYPE_CHECKING:
    from fracreg_collocation.solution import CollocationSolution

_AGREED = 0.3
"""Of the tolerance. Such a limit gains little from pass to pass, so their difference understates its error."""
_BARELY_UNBOUNDED = -1e-3
"""A leading power between this and 0 may as well be 0, and was measured wrongly."""


def given_outright(problem: Problem, unknown: str) -> Expr | None:
    """Its first value, if an equation makes it a formula of the coordinates and of the others' initial values."""
    own = problem.term(unknown)
    starts = {problem.term(name).expr: value for (name, level), value in problem.initial.items() if not level}
    for residual, factors in zip(problem.residuals, problem.partials, strict=True):
        if own in factors:
            value = substitute(-substitute(residual, {own.expr: ZERO}) / factors[own], starts)
            if not (value.has_terms or value.is_opaque):
                return value
    return None


def unsure_starts(
    coarse: CollocationSolution, fine: CollocationSolution, points: list[Array], tolerance: float
) -> set[str]:
    """The unknowns whose limit cannot be told, given the points at which two passes were compared."""
    problem, time = fine.problem, fine.problem.time
    if time is None:
        return set()
    start, found = problem.axes[time].start, set[str]()
    if 0 not in fine.singular_elements() and not any(strip[:2] == (time, start) for strip in fine.strips):
        return found
    at_start = [*points[:time], np.array([start]), *points[time + 1 :]]
    for name in (each for each in problem.outputs if (each, 0) not in problem.initial):
        if (exponent := fine.forms[name][0, 0]) < 0:
            found |= {name} if exponent > _BARELY_UNBOUNDED else set()
            continue
        with np.errstate(all="ignore"):
            limits, doubts = fine.compared_with(coarse, name, at_start)
            later = fine.compared_with(coarse, name, points)[0]
        if problem.space is None:  # The earliest time that was compared may be as good as the start.
            doubts = np.fmin(doubts, np.abs(limits - later[:, :1]))
        if not (doubts <= _AGREED * tolerance * np.maximum(limits, later.max(axis=1, keepdims=True))).all():
            found.add(name)
    return found
