"""Rules for all the axes of a region together.

Method: derivatives are the products of each axis's rules. For a Laplacian or an integral, the basis is interpolated by
products of polynomials in its own coordinates, and the operator is applied to those, each times the factor.
Cost: a dense matrix of the training points in space by the nodes of that interpolation.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from fracreg.arrays import Array
from fracreg.language.operators import IDENTITY, Laplacian
from fracreg.language.program import evaluate
from fracreg.language.tree import Expr, Term
from fracreg.learning.ansatz import Ansatz
from fracreg.learning.quadrature import WAVE_NODES
from fracreg.learning.rules import Rule
from fracreg.model.on_grids import action_of, walls_for
from fracreg.model.plain_grid import plain_grid
from fracreg.model.problem import Problem
from fracreg.numerics.grids import walls
from fracreg.numerics.grids.elements import NO_PADDING, Elements
from fracreg.numerics.mesh import Mesh
from fracreg.numerics.product_laplacians import InModes, in_ball, in_box, row_products

_SMOOTH_NODES = {1: 48, 2: 24, 3: 11}
"""Along each axis, by their number: enough to follow a default network as closely as it can be trained."""
_LEAST_NODES = 6
_PADDED_TO, _PADDED_FROM = 1e-9, 1e-4
"""The tolerance of the padding beyond a wall, and the share of the range from the wall on where it holds."""
_BALL_DEGREE = {2: 2.0, 3: 1.5}
"""Over the nodes along an axis. In a ball, products of a higher total degree are nearly ones of a lower."""


def merged(rules: Sequence[Rule]) -> Rule:
    """The local rule that is the product of one for each axis. Its points are rows, and its orders tuples."""
    weights = {
        orders: math.prod(rule.weights[order] for rule, order in zip(rules, orders, strict=True))
        for orders in product(*(rule.weights for rule in rules))
    }
    return Rule(np.column_stack([rule.points for rule in rules]), weights, True)


def on_formula(problem: Problem, term: Term, formula: Expr, points: Array) -> Array:
    """A term's operator in space, applied to a formula in space."""
    region, grid = problem.domain.space, plain_grid(problem)
    names = [axis.name for axis in region.axes]
    state = grid.gather(evaluate(formula, dict(zip(names, grid.coordinates, strict=True))))
    image = grid.weak(action_of(term, region), state, walls_for(problem, term.unknown, len(grid.lines)))
    return grid.sample(image, list(points.T), [0] * len(names))


def _nodes(ansatz: Ansatz, axis: int) -> Mesh:
    """In the basis's coordinate. For a linear basis, the interpolation is exact."""
    basis, interval, pieces = ansatz.basis, ansatz.intervals[axis], ansatz.pieces(axis)
    if (size := basis.piece_size(interval)) is None:
        least = WAVE_NODES if len(basis.edges(interval)) > 2 else _LEAST_NODES
        return Mesh(pieces, max(_SMOOTH_NODES[ansatz.problem.dimensions] // (len(pieces) - 1), least))
    return Mesh(pieces, size + (interval.order if len(basis.edges(interval)) > 2 else 0))


def _cardinals(ansatz: Ansatz, unknown: str, axis: int, points: Array) -> Array:
    """The factor times each interpolating polynomial of an axis, with a row for each point."""
    chart, mesh = ansatz.charts[axis], _nodes(ansatz, axis)
    factor = evaluate(ansatz.factor(unknown, axis), {chart.name: points})
    return np.asarray(factor[:, None] * mesh.on_nodes(mesh.values(chart.image(points))))


def _line(ansatz: Ansatz, axis: int) -> Elements:
    mesh, name = ansatz.meshes[axis], ansatz.problem.names[axis]
    return Elements(mesh.edges, np.full(len(mesh), mesh.count), periodic=name in ansatz.problem.scope.periodic)


def _padded(line: Elements, walled: Sequence[bool], alpha: float, dimension: int) -> Elements:
    width = float(np.ptp(line.edges))
    before, after = (
        walls.padding(line.lengths[-end], width, alpha, dimension, _PADDED_TO, _PADDED_FROM) if is_wall else NO_PADDING
        for end, is_wall in enumerate(walled)
    )
    return replace(line, padding=(before, after))


def _in_modes(ansatz: Ansatz, term: Term, direction: int, points: Array) -> InModes:
    """Along an axis on which no Laplacian acts, each function counts as a mode with no wavenumber."""
    problem, axis = ansatz.problem, ansatz.problem.domain.space.indices[direction]
    operator, line = term.operators[axis], _line(ansatz, axis)
    cardinals = partial(_cardinals, ansatz, term.unknown, axis)
    if not isinstance(operator, Laplacian):
        rows = (
            cardinals(points)
            if operator == IDENTITY
            else np.tile(line.masses @ cardinals(line.nodes), (len(points), 1))
        )
        return InModes(np.zeros(rows.shape[1]), rows, np.eye(rows.shape[1]))
    ends = walls_for(problem, term.unknown, problem.dimensions)[direction]
    if operator.spectral or line.periodic:
        modes = line.modes(ends)
    else:
        walled = [math.isfinite(end) for end in problem.axes[axis][1:]]
        modes = _padded(line, walled, operator.alpha.value, len(operator.across)).padded_modes(ends=ends)
    return InModes(modes.wavenumbers**2, line.table(points) @ modes.back, modes.forward @ cardinals(line.nodes))


def _box_matrix(ansatz: Ansatz, term: Term, points: Array) -> Array:
    distinct, places = zip(*(np.unique(along, return_inverse=True) for along in points.T), strict=True)
    axes = [_in_modes(ansatz, term, direction, along) for direction, along in enumerate(distinct)]
    if alpha := action_of(term, ansatz.problem.domain.space).alpha:
        return in_box(axes, places, alpha)
    return np.asarray(row_products([each.at_points[own] for each, own in zip(axes, places, strict=True)]))


def _ball_matrix(ansatz: Ansatz, term: Term, points: Array) -> Array:
    problem, region = ansatz.problem, ansatz.problem.domain.space
    action, centre = action_of(term, region), np.array(region.centre)[:, None]
    degree = round(_BALL_DEGREE[len(centre)] * max(len(_nodes(ansatz, axis).nodes) for axis in region.indices))
    is_exterior = bool(action.alpha) and not action.spectral
    power = ansatz.discretisation.ball_powers.get(term.unknown, 0) - is_exterior * action.alpha / 2

    def functions(unit: Array) -> Array:
        pairs = zip(region.indices, centre + region.radius * unit, strict=True)
        products = row_products([_cardinals(ansatz, term.unknown, axis, along) for axis, along in pairs])
        return np.asarray((1 - (unit**2).sum(axis=0))[:, None].clip(0) ** power * products)

    if is_exterior:
        unit = (points.T - centre) / region.radius
        return np.asarray(in_ball(functions, unit, action.alpha, degree) / region.radius**action.alpha)
    grid = plain_grid(problem, 2 * degree)
    rings = (np.array(grid.coordinates).swapaxes(0, 1) - centre) / region.radius
    states = grid.gather(np.moveaxis(np.array([functions(ring) for ring in rings]), -1, 0))
    image = grid.weak(action, states, walls_for(problem, term.unknown, 1))
    return grid.sample(image, list(points.T), [0] * len(centre)).T


def nonlocal_rule(ansatz: Ansatz, term: Term, points: Array) -> Rule:
    """For a term's Laplacian or integral, on the bare basis. The points are rows."""
    region = ansatz.problem.domain.space
    distinct, places = np.unique(points, axis=0, return_inverse=True)
    matrix = (_ball_matrix if region.ball else _box_matrix)(ansatz, term, distinct)
    nodes = np.meshgrid(*(_nodes(ansatz, axis).nodes for axis in region.indices), indexing="ij")
    return Rule(np.column_stack([each.ravel() for each in nodes]), {(0,) * len(nodes): matrix[places]}, False)
