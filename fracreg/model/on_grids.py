"""A problem's operators and walls in the terms of a grid."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from fracreg.arrays import Array
from fracreg.language.calculus import partials
from fracreg.language.domain import Region, grid
from fracreg.language.operators import IDENTITY, Derivative, Laplacian
from fracreg.language.program import evaluate
from fracreg.language.tree import ZERO, Expr, Term, number, symbol, without_terms
from fracreg.model.walls import Wall, WallCondition

if TYPE_CHECKING:
    from fracreg.model.problem import Problem
    from fracreg.numerics.grids.grid import Action, Walls

_ALONG_WALL = 7
"""Points along each axis, at which a condition's factors are read."""


def action_of(term: Term, region: Region) -> Action:
    """What a term does in space."""
    from fracreg.numerics.grids.grid import Action

    operators = [term.operators[axis] for axis in region.indices]
    orders = tuple(each.local_order or 0 for each in operators)
    across = tuple(index for index, each in enumerate(operators) if not isinstance(each, Derivative))
    if across and isinstance(laplacian := operators[across[0]], Laplacian):
        return Action(orders, across, laplacian.alpha.value, laplacian.spectral)
    return Action(orders, across)


def plain_in_space(term: Term, region: Region) -> Term:
    """A term with only its operator in time."""
    for axis in region.indices:
        term = term.along(axis, IDENTITY)
    return term


def _normal(region: Region, wall: Wall) -> list[Expr]:
    if region.ball:
        return [
            (symbol(axis.name) - middle) / region.radius
            for axis, middle in zip(region.axes, region.centre, strict=True)
        ]
    return [number((2 * wall.end - 1) * (index == wall.direction)) for index in range(len(region.axes))]


def factors_of(problem: Problem, condition: WallCondition) -> tuple[Expr, Expr]:
    """A condition's derivatives by its unknown's value and by its outward slope."""
    region, factors, own = problem.domain.space, partials(condition.residual), problem.term(condition.unknown)
    slopes = [factors.get(own.along(axis, Derivative(1)), ZERO) for axis in region.indices]
    outward = sum((slope * each for slope, each in zip(slopes, _normal(region, condition.wall), strict=True)), ZERO)
    return factors.get(own, ZERO), outward


def points_on(problem: Problem, wall: Wall) -> dict[str, Array]:
    """A few points of a wall, at a few times."""
    region = problem.domain.space
    where = grid(problem.names, [axis.scan(_ALONG_WALL + 2)[1:-1] for axis in problem.axes])
    if not region.ball:
        name, *ends = region.axes[wall.direction]
        return where | {name: np.array(ends[wall.end])}
    # The points are moved off the centre, and then out to the wall.
    middles = {axis.name: middle for axis, middle in zip(region.axes, region.centre, strict=True)}
    offsets = {name: where[name] - middle + region.radius / math.pi**2 for name, middle in middles.items()}
    stretch = region.radius / np.sqrt(sum(each**2 for each in offsets.values()))
    return where | {name: middle + stretch * offsets[name] for name, middle in middles.items()}


def gains_of(problem: Problem, condition: WallCondition) -> Array:
    """The g in outward slope + g · value, at some points of a condition's wall, with the unknowns at 0."""
    where = points_on(problem, condition.wall)
    value, outward = (evaluate(without_terms(each), where) for each in factors_of(problem, condition))
    with np.errstate(all="ignore"):
        return np.asarray(value / outward)


def walls_for(problem: Problem, unknown: str, lines: int) -> Walls:
    """What holds for an unknown at the ends of so many lines. Where an infinite one is cut, nothing crosses it if the
    unknown is a density, and otherwise the unknown is 0.
    """
    region = problem.domain.space
    ends: list[list[float | None]] = [[None, None] for _ in range(lines)]
    for index in range(lines):
        is_radius = lines < len(region.axes)
        axes = region.indices if is_radius else [region.indices[index]]
        for end, position in enumerate(region.axes[index][1:]):
            if math.isinf(position) and any(problem.analysis.level(unknown, axis) for axis in axes):
                ends[index][end] = 0.0 if unknown == problem.density else math.inf
    for condition in problem.analysis.wall_conditions:
        if condition.unknown == unknown:
            gain = max(np.median(np.nan_to_num(gains_of(problem, condition))), 0) if condition.natural else math.inf
            ends[condition.wall.direction][condition.wall.end] = float(gain)
    return tuple((first, last) for first, last in ends)
