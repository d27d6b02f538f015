"""Walls whose value has a rate of its own, as that of a stirred bath has, and starts apart from the value beside it."""

import numpy as np

from fracreg.api import Problem, RunError, Term, evaluate
from fracreg.model.conditions import SphereCondition
from fracreg.numerics.newton import finite
from fracreg_collocation.space.thicknesses import BESIDE, extent_along, inward, lines_along

_JUMP, _ROUNDED = 0.1, 1e-13
"""An initial value jumps if it leaves its tangent by the first share of its rise, plus the second of its size."""


def _starts_apart(problem: Problem, term: Term, axis: int, wall: float, side: int) -> bool:
    """Whether a term is a rate on a wall, at which an initial value that it needs differs from that beside it."""
    assert problem.time is not None
    if any(term.operators[each].local_order != 0 for each in problem.domain.space.indices):
        return False
    low, high = extent_along(problem, axis)
    points = np.append(wall + side * (high - low) * BESIDE * np.arange(3), np.linspace(low, high))
    for level in range(term.operators[problem.time].highest_level(problem.axes)):
        if (value := problem.initial.get((term.unknown, level))) is not None and value.names:
            values = evaluate(value, {**lines_along(problem, axis), problem.names[axis]: points})
            rise = values[..., 1] - values[..., 2]
            allowed = _JUMP * np.abs(rise) + _ROUNDED * np.abs(finite(values)).max()
            if (np.abs(values[..., 0] - values[..., 1] - rise) > allowed).any():
                return True
    return False


def walls_with_own_start(problem: Problem) -> dict[tuple[str, float], int]:
    """The unknowns and walls whose value has a rate of its own, and starts apart from that beside it, with the side.

    So it is for a stirred bath, or a mass at the end of a bar.
    """
    found: dict[tuple[str, float], int] = {}
    for condition in problem.conditions if problem.time is not None else ():
        is_sphere = isinstance(condition, SphereCondition)
        axis = problem.domain.space.indices[0] if is_sphere else condition.axis
        wall = (problem.axes[axis].stop, -1) if is_sphere else inward(problem, condition)
        if wall and axis != problem.time:
            apart = [term for term in condition.factors if _starts_apart(problem, term, axis, *wall)]
            found |= {(term.unknown, wall[0]): wall[1] for term in apart}
    return found


def refuse_walls_with_own_start(problem: Problem) -> None:
    """For a discretisation that has no state for a wall's own value."""
    for name, _ in walls_with_own_start(problem):
        raise RunError(
            f"the initial value of {name} jumps at a wall that has a rate of its own, which its mesh cannot hold in "
            "this kind of problem. Let it change over a thin layer instead, as with exp(-x/1e-6)."
        )
