"""Reads the equations and the conditions that a user has typed, on a domain of any shape."""

import math
from collections.abc import Sequence

from fracreg.errors import StudyError, blame, quote, suggest
from fracreg.language.domain import Axis
from fracreg.language.scope import Scope
from fracreg.language.space import holds_normal, normal
from fracreg.language.tree import Expr, components, substitute, symbol
from fracreg.model.conditions import Condition, SphereCondition

_SAME_WIDTH = 1e-12


def check_shape(axes: Sequence[Axis], periodic: Sequence[str], ball: bool) -> None:
    """Refuse periodic coordinates or a ball that the ranges do not allow."""
    by_name = {axis.name: axis for axis in axes}
    for name in periodic:
        if name not in by_name:
            raise StudyError(f"equation.periodic has {quote(name)}, which is no coordinate. {suggest(name, by_name)}")
        if not by_name[name].bounded or (name == "t" and len(axes) > 1):
            raise StudyError(f"equation.periodic has {name}, but only a coordinate of space with a finite range wraps.")
    if not ball:
        return
    widths = [axis.stop - axis.start for axis in axes if axis.name != "t"]
    if periodic:
        raise StudyError('equation.shape = "ball" has no periodic coordinates. Remove one of the two keys.')
    if not widths or not all(
        math.isfinite(each) and math.isclose(each, widths[0], rel_tol=_SAME_WIDTH) for each in widths
    ):
        raise StudyError('equation.shape = "ball" needs finite ranges of one length, such as x = [-1, 1], y = [-1, 1].')


def read_equation(scope: Scope, text: str) -> list[Expr]:
    """Its residual, or that of each component."""
    residual = scope.equation("equation.equations", text)
    if scope.names_boundary or holds_normal(residual, scope.coordinates):
        raise StudyError(f"equation.equations {quote(text)} speaks of the boundary. Move it to equation.conditions.")
    return [part for (part,) in components(residual)]


def _on_every_wall(scope: Scope, text: str, residual: Expr) -> list[Condition]:
    axes = {index: scope.axes[index] for index in scope.space if scope.coordinates[index] not in scope.periodic}
    if scope.ball and len(axes) > 1:
        outward = {
            normal(name): (symbol(name) - (start + stop) / 2) / ((stop - start) / 2)
            for name, start, stop in axes.values()
        }
        return [SphereCondition(text, substitute(residual, outward))]
    walls = [(index, end) for index, axis in axes.items() for end in axis.finite_ends]
    if not walls:
        raise StudyError("the domain has no wall: each coordinate of space is periodic or infinite. Remove it.")
    return [Condition(text, scope.fix(residual, index, end)) for index, end in walls]


def read_condition(scope: Scope, text: str) -> list[Condition]:
    """One for each component, and with `boundary`, for each wall."""
    residual = scope.equation("equation.conditions", text)
    parts = [part for (part,) in components(residual)]
    with blame(f"equation.conditions {quote(text)}"):
        if scope.names_boundary:
            return [each for part in parts for each in _on_every_wall(scope, text, part)]
        if holds_normal(residual, scope.coordinates):
            raise StudyError("normal_derivative needs a wall, as in boundary(normal_derivative(u)) = 0.")
    return [Condition(text, part) for part in parts]
