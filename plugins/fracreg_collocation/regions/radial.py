"""Recognises what depends only on the distance from a centre."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fracreg.api import Array, Axis, Expr, Problem, Program, Term, evaluate
from fracreg.language.functions import ADD, DIVIDE, MULTIPLY, SUBTRACT
from fracreg.language.switches import breakpoints
from fracreg.language.tree import number, substitute, symbol, terms_of, walk
from fracreg.language.vocabulary import switch_of
from fracreg.model.on_grids import action_of, plain_in_space
from fracreg.numerics.grids.polar import Polar
from fracreg.numerics.grids.sphere import sphere
from fracreg_collocation.regions.data import Data

_SAME = 1e-11
"""Of the largest value on its sphere, or of the largest anywhere, by which rounding may make a radial function vary."""
_OF_LARGEST = 1e-14
_NEAR_ORIGIN = 2.0
"""Within so many widths of the data, the origin is the centre, since coefficients tend to be radial about it."""
_RADII = np.geomspace(0.01, 100, 9)
_DIRECTIONS_DEGREE = 3
_SIZES = (0.0, 1e-6, 1.0, -1.0, 1e4, -1e4)
"""Of the unknowns in the test. A large term could hide a small one that is not radial."""


def centre_of(problem: Problem) -> list[float]:
    """That of a ball, or one for the whole space."""
    region = problem.domain.space
    if region.ball:
        return region.centre
    low, high = np.array(problem.analysis.extents()).T
    width = (high - low).max()
    is_uniform = not any(
        each.names & {axis.name for axis in region.axes} for row in problem.partials for each in row.values()
    )
    if np.abs(low + high).max() / 2 < _NEAR_ORIGIN * width and not is_uniform:
        return [0.0] * len(low)
    return np.round((low + high) / 2, 1 - math.ceil(math.log10(width / 2))).tolist()  # type: ignore[no-any-return]


def acts_jointly(problem: Problem) -> bool:
    """Whether every Laplacian and integral acts along all the axes of space."""
    region = problem.domain.space
    return all(len(action_of(term, region).across) in (0, len(region.axes)) for term in problem.terms)


def suits_polar(problem: Problem) -> bool:
    """Whether a region is a ball or the whole space, and its operators know nothing of the axes."""
    region, analysis = problem.domain.space, problem.analysis
    is_whole = len(region.axes) > 1 and not any(axis.finite_ends for axis in region.axes)
    in_time = [] if problem.time is None else analysis.operators(problem.time)
    varies = any(axis.name in each.order.names for axis in region.axes for each in in_time)
    return (region.ball or is_whole) and acts_jointly(problem) and not varies


def _is_level(values: Array) -> bool:
    """Whether values are the same along their last axis."""
    values = np.where(np.isfinite(values), values, 0)
    sizes = np.abs(values).max(axis=-1)
    return bool((np.ptp(values, axis=-1) <= _SAME * sizes + _OF_LARGEST * sizes.max()).all())


def radial_breakpoints(problem: Problem, centre: Sequence[float]) -> Array | None:
    """The radii at which formulas jump or bend. None if one jumps anywhere else in space."""
    region = problem.domain.space
    names = [axis.name for axis in region.axes]
    directions = sphere(len(names), _DIRECTIONS_DEGREE).directions
    where = {name: middle + np.outer(_RADII, own) for name, middle, own in zip(names, centre, directions, strict=True)}
    on_ray = {symbol(name): number(middle) for name, middle in zip(names, centre, strict=True)}
    on_ray[symbol(names[0])] += symbol("radius")
    radial = []
    for node in problem.analysis.nodes:
        if (switch := switch_of(node)) and not switch.has_terms and switch.names & set(names):
            if switch.names == set(names) and _is_level(evaluate(switch, where)):
                radial.append(substitute(node, on_ray))
            elif node.content.jumps or (len(switch.names) == 1 and not region.ball):
                return None
    return breakpoints(walk(*radial), [], Axis("radius", 0, region.radius if region.ball else np.inf))


class _Jets:
    """Terms of random radial functions, with the same numbers all over each sphere."""

    def __init__(self, problem: Problem, directions: Array, size: float) -> None:
        self.region, self.directions, self.size = problem.domain.space, directions, size
        self._random, self._drawn = np.random.default_rng(0), {}  # type: ignore[var-annotated]

    def _number(self, *key: Any) -> Any:
        return self._drawn.setdefault(key, self.size * self._random.uniform(0.1, 1))

    def of(self, term: Term) -> Any:
        action, owner = action_of(term, self.region), plain_in_space(term, self.region)
        axes = [axis for axis, order in enumerate(action.orders) for _ in range(order)]
        value = self._number(owner, len(axes), action[1:]) * np.prod(self.directions[axes], axis=0)
        return value + self._number(owner, "along the sphere") * (len(axes) == 2 and axes[0] == axes[1])


def _around_nonlinear(roots: Sequence[Expr]) -> list[Expr]:
    """The formulas inside or around a nonlinear function of the unknowns, which may vanish at any values tried."""

    def is_linear(node: Expr) -> bool:
        varying = [arg.has_terms for arg in node.args]
        is_scaled = (node.content is MULTIPLY and not all(varying)) or (node.content is DIVIDE and not varying[1])
        return not node.function or node.content in (ADD, SUBTRACT) or is_scaled

    nodes = [node for node in walk(*roots) if node.has_terms]
    around: set[Expr] = set()
    for node in nodes:
        if not is_linear(node) or not around.isdisjoint(node.args):
            around.add(node)
    touched = around | set(walk(*(node for node in nodes if not is_linear(node))))
    holders = [node for node in nodes if node in touched]
    return [arg for node in holders for arg in node.args if arg.names and not arg.has_terms]


def is_radial(problem: Problem, grid: Polar, data: Data) -> bool:
    """Whether the solution is radial about a grid's centre. The grid must follow the data, so that it sees them all."""
    region = problem.domain.space
    orders = {term: sum(action_of(term, region).orders) for term in problem.terms}
    second = [each for row in problem.partials for term, each in row.items() if orders[term] == 2]
    # A second derivative along one axis is not radial, so the grid can hold it only under a factor that is.
    if problem.eigenvalues or max(orders.values()) > 2 or any(orders.get(term) == 2 for term in terms_of(second)):
        return False
    grid = grid.with_degree(max(grid.sphere.degree, _DIRECTIONS_DEGREE))
    inside, on_wall = (
        data.at_moments(dict(zip(data.names, each, strict=True))) for each in (grid.coordinates, grid.on_face((0, 1)))
    )
    tests: list[tuple[Expr, dict[str, Array]]] = [
        (each, inside) for each in (*problem.initial.values(), *second, *problem.residuals)
    ]
    tests += [(each, inside) for each in _around_nonlinear(problem.residuals)]
    on_walls = [each.residual for each in problem.analysis.wall_conditions]
    tests += [(each, on_wall) for each in (*on_walls, *_around_nonlinear(on_walls))]
    for formula, where in tests:
        program = Program([formula], terms := terms_of([formula]))
        bound = program.bind(where)
        for size in _SIZES if terms else _SIZES[:1]:
            jets = _Jets(problem, grid.sphere.directions, size)
            if not _is_level(np.atleast_1d(program(bound, [jets.of(term) for term in terms])[0])):
                return False
    return True
