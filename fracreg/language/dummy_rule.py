"""A quadrature rule that integrates a formula over a dummy name, whatever values its unknowns take.

Method: the formula is separated into functions of the dummy, each times a factor that holds none. Gauss panels are
halved until they integrate each function, with a term replaced by what its operator does to a power of time. If a
function also holds coordinates, it is tried at new points until those change nothing.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from fracreg.arrays import Array
from fracreg.errors import StudyError
from fracreg.language.calculus import differentiate
from fracreg.language.domain import Axis, grid
from fracreg.language.dummies import Piece, orders_with, with_symbols
from fracreg.language.fronts import can_bend
from fracreg.language.functions import ADD, DIVIDE, MULTIPLY, POWERS, SUBTRACT, WHERE, WHOLE_POWER
from fracreg.language.landmarks import landmarks
from fracreg.language.program import evaluate
from fracreg.language.switches import breakpoints
from fracreg.language.tree import ONE, Expr, Term, apply, number, substitute, terms_of, walk
from fracreg.numerics import legendre
from fracreg.numerics.mesh import Mesh

_NODES, _TOLERANCE = 20, 1e-13
_MOST_NODES = 4000
_MOST_FUNCTIONS = 64
_TIME_SCALES = np.exp([-30.0, 0.0])
"""Shares of the range. The rule holds for changes on every scale between them."""
_POINTS = {1: 64, 2: 8, 3: 3}
"""By the number of coordinates. Along each, a trial spreads so many evenly, and so many by decades from each end."""
_NEAR_EDGES = 10.0 ** -np.arange(4, 15, 2)
"""The distances from a panel's edges, in half-lengths, at which its polynomial is checked."""
_FAR = np.logspace(5, 12, 8)
_MOST_TRIALS = 12
_IN_A_STRETCH = np.array([1e-6, 0.5, 1 - 1e-6])

Integrands = Callable[[Array], Array]
"""Gives a row for each value of the dummy."""


def _products(*lists: Sequence[Expr]) -> list[Expr]:
    return list(dict.fromkeys(first * second for first, second in product(*lists)))


def _combined(node: Expr, parts: Sequence[list[Expr]]) -> list[Expr] | None:
    """The functions of the dummy in a node, from those in its arguments. None if it mixes that with an unknown."""
    function = node.function
    if function in (ADD, SUBTRACT) or node.kind == "flux" or (node.kind == "coupling" and node.content.linear):
        return [each for part in parts for each in part]
    if function is MULTIPLY:
        return _products(*parts)
    if function is DIVIDE and len(parts[1]) == 1:
        return [each / parts[1][0] for each in parts[0]]
    if function is WHERE and parts[0] == [ONE]:
        return parts[1] + parts[2]
    if function is WHERE and not node.args[0].has_terms:
        chosen = apply(WHERE, node.args[0], 1, 0)
        return _products([chosen], parts[1]) + _products([1 - chosen], parts[2])
    if function is WHOLE_POWER and node.args[1].value > 0:
        found = parts[0]
        for _ in range(min(int(node.args[1].value) - 1, _MOST_FUNCTIONS)):
            found = _products(found, parts[0]) if len(found) <= _MOST_FUNCTIONS else found
        return found
    if function in POWERS and node.args[1].is_number and len(parts[0]) == 1:
        return [(parts[0][0] ** 2) ** (node.args[1].value / 2)]
    return None


def _separated(piece: Piece) -> list[Expr]:
    """The functions of the dummy whose sum, with factors that hold none, is the body."""
    name, found = piece.dummy.name, dict[Expr, list[Expr]]()
    for node in walk(piece.body):
        parts = [found[each] for each in node.args]
        if node.kind == "term" or not node.has_terms:
            found[node] = [node if name in node.names or (node.has_terms and orders_with(node, name)) else ONE]
        elif all(part == [ONE] for part in parts):
            found[node] = [ONE]
        elif (combined := _combined(node, parts)) and len(combined) <= _MOST_FUNCTIONS:
            found[node] = list(dict.fromkeys(combined))
        else:
            raise StudyError(
                f"{name} and an unknown stand inside one function, so no fixed rule is sure to integrate it. Integrate "
                "by hand, or choose nodes and weights as vector parameters, as in sum(w*exp(-E/y))."
            )
    return found[piece.body]


def _on_powers(function: Expr, dummy: str, axes: Sequence[Axis]) -> list[Expr]:
    """With each term replaced by what its operators make of a change on the shortest scale, and on the longest."""

    def stand_in(term: Term, scale: float) -> Expr:
        value = ONE
        for axis, operator in zip(axes, term.operators, strict=True):
            if dummy in operator.order.names:
                value *= number(scale * (axis.stop - axis.start)) ** -operator.order
        return value

    terms = terms_of([function])
    return [
        substitute(function, {term.expr: stand_in(term, scale) for term in terms}) for scale in _TIME_SCALES.tolist()
    ]


def _trial_points(axis: Axis, count: int, random: np.random.Generator) -> Array:
    start, stop = axis.scan(2)
    shares = (np.arange(count) + random.random(count)) / count
    distances = (stop - start) * _TIME_SCALES[0] ** shares
    spread = np.interp(shares, np.linspace(0, 1, count + 1), axis.scan(count + 1))
    return np.concatenate([spread, start + distances, stop - distances])


def _far_points(axis: Axis) -> Array:
    """Toward any infinite ends, or else one inside."""
    ends = [sign for sign, end in ((-1, axis.start), (1, axis.stop)) if np.isinf(end)]
    return axis.origin + np.outer(ends, _FAR).ravel() if ends else axis.scan(3)[1:2]


def _around(marks: Array, count: int, random: np.random.Generator) -> Array:
    """Points from the first of any marks to the last."""
    return random.uniform(marks.min(), marks.max(), count) if len(marks) else marks


def _around_switches(functions: Sequence[Expr], axis: Axis) -> Array:
    """The ends, and points near both ends and in the middle of each stretch between switches, however brief."""
    cuts = np.union1d(axis.scan(2), breakpoints(walk(*functions), [], axis))
    return np.append(axis.finite_ends, cuts[:-1, None] + np.diff(cuts)[:, None] * _IN_A_STRETCH)


def _integrands(functions: Sequence[Expr], dummy: str, where: dict[str, Any]) -> Integrands:
    def integrands(values: Array) -> Array:
        at = {**where, dummy: values.reshape(-1, *[1] * len(where))}
        return np.hstack([evaluate(each, at).reshape(len(values), -1) for each in functions])

    return integrands


def _hidden_at_edges(panels: Mesh, at_nodes: Array, integrands: Integrands) -> Array:
    """By panel and function: about what lies between an edge and the nearest node, as a peak's flank may."""
    places, distances = np.append(_NEAR_EDGES - 1, 1 - _NEAR_EDGES), np.tile(_NEAR_EDGES, 2)
    actual = integrands(panels.place(places))
    interpolated = legendre.cardinal(places, _NODES) @ at_nodes.reshape(len(panels), _NODES, -1)
    missed = np.nan_to_num(actual.reshape(interpolated.shape) - interpolated, nan=0, posinf=0, neginf=0)
    return np.asarray((np.outer(panels.half, distances)[..., None] * np.abs(missed)).max(axis=1))


def _refined(edges: Array, integrands: Integrands) -> Array | None:
    """None if that takes too many panels."""

    def sums(panels: Mesh, values: Array) -> tuple[Array, Array]:
        parts = (panels.weights[:, None] * values).reshape(len(panels), _NODES, -1)
        return parts.sum(axis=1), np.abs(parts).sum(axis=1)

    while len(edges) * _NODES < _MOST_NODES:
        low, middle, high = edges[:-1], (edges[:-1] + edges[1:]) / 2, edges[1:]
        panels, halved = Mesh(edges, _NODES), Mesh(np.sort(np.append(edges, middle)), _NODES)
        values = integrands(panels.nodes)
        (whole, sizes), (halves, _) = sums(panels, values), sums(halved, integrands(halved.nodes))
        # A trial that is not finite lies where the formula is singular in a coordinate, and says nothing.
        allowed = _TOLERANCE * sizes.sum(axis=0) + np.finfo(float).tiny
        errors = np.maximum(np.abs(whole - halves[::2] - halves[1::2]), _hidden_at_edges(panels, values, integrands))
        if not (is_rough := (errors > allowed).any(axis=1)).any():
            return edges
        if ((middle == low) | (middle == high))[is_rough].any():
            break
        edges = np.union1d(edges, middle[is_rough])
    return None


def rule_for(
    piece: Piece, axes: Sequence[Axis], outer: Sequence[Axis], derivatives: Mapping[str, int]
) -> tuple[Array, Array]:
    """The nodes and the weights, which hold for all values of the coordinates and of any `outer` dummies.

    They also hold for the `derivatives` up to an order along some coordinates.
    """
    piece = piece._replace(body=with_symbols(piece.body, outer))
    dummy, random = piece.dummy, np.random.default_rng(0)
    functions = list(dict.fromkeys(each for own in _separated(piece) for each in _on_powers(own, dummy.name, axes)))
    for name, order in derivatives.items():
        functions += [differentiate(each, name, times=1 + more) for each in functions for more in range(order)]
    used = [axis for axis in (*axes, *outer) if any(axis.name in each.names for each in functions)]
    # A logarithm or a root is steep where its argument is near 0, which may be on a tiny part of a coordinate's range.
    near_zeros = [ONE / node.args[0] for node in walk(*functions) if can_bend(node) and {dummy.name} < node.names]
    *marks, cuts = landmarks(functions, [*used, dummy])
    *steep, _ = landmarks(near_zeros, [*used, dummy])
    edges = np.unique([dummy.start, dummy.stop, *cuts, *breakpoints(walk(*functions), [], dummy)])
    marks = [np.append(own, _around_switches(functions, axis)) for axis, own in zip(used, marks, strict=True)]
    count = _POINTS.get(len(used), 1)
    for trial in range(_MOST_TRIALS):
        points = [
            np.concatenate([own, _trial_points(axis, count, random), _around(stretch, count, random)])
            for axis, own, stretch in zip(used, marks, steep, strict=True)
        ]
        finer = _refined(edges, _integrands(functions, dummy.name, grid([axis.name for axis in used], points)))
        if finer is None:
            break
        if not used or (trial and len(finer) == len(edges)):
            far = grid([axis.name for axis in used], [_far_points(axis) for axis in used])
            # That may be out of reach, as it is for a wave. Far out, a solution has then mostly faded.
            further = (
                None if all(axis.bounded for axis in used) else _refined(finer, _integrands(functions, dummy.name, far))
            )
            panels = Mesh(finer if further is None else further, _NODES)
            return panels.nodes, panels.weights
        edges = finer
    raise StudyError("an integral does not converge, or its integrand is too rough. Check it, or change its variable.")
