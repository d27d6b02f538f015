"""A formula as a function of a dummy name, and a quadrature rule that integrates it over that.

Method: the formula is read with the dummy as a parameter, which is then made a symbol. The range is cut where an order
crosses an integer, and at the formula's own features. Gauss panels are halved until they integrate it, with each term
replaced by what its operator does to a power of time.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fracreg.arrays import Array
from fracreg.errors import StudyError
from fracreg.language.calculus import expand
from fracreg.language.domain import Axis, grid
from fracreg.language.fitted import FreeValue
from fracreg.language.landmarks import landmarks
from fracreg.language.operators import Fractional
from fracreg.language.program import evaluate
from fracreg.language.switches import breakpoints
from fracreg.language.tree import Expr, Term, number, rewrite, substitute, symbol, terms_of, walk
from fracreg.language.vocabulary import switch_of
from fracreg.numerics import legendre

_TRIALS = (0.382, 0.618)
"""The shares of a piece at which the formula is read. Both readings must give the same function."""
_NODES, _TOLERANCE = 20, 1e-13
_MOST_NODES = 4000
_TIME_SCALES = np.exp([-30.0, 0.0])
"""Shares of the range. The rule holds for changes on every scale between them."""
_POINTS = 17
"""Along each coordinate, at which it is tested."""


class Piece(NamedTuple):
    """A stretch of the dummy's range, in which no order crosses an integer."""

    body: Expr
    """With the dummy as a symbol."""
    dummy: Axis

    def at(self, value: Expr) -> Expr:
        """The body at some value of the dummy."""
        return _replaced(self.body, lambda node: value if node is symbol(self.dummy.name) else None)


def _replaced(root: Expr, leaf: Callable[[Expr], Expr | None]) -> Expr:
    """With some leaves replaced, also in the orders of Caputo's derivatives and of integrals."""

    def replace_node(node: Expr) -> Expr | None:
        if node.kind == "known":
            derivatives = tuple(rewrite(each, leaf) for each in node.content.derivatives)
            return Expr(
                "known", node.content._replace(derivatives=derivatives, order=rewrite(node.content.order, leaf))
            )
        if node.kind != "term":
            return leaf(node)
        operators = [
            replace(each, alpha=rewrite(each.alpha, leaf)) if isinstance(each, Fractional) else each
            for each in node.content.operators
        ]
        return node.content._replace(operators=tuple(operators)).expr  # type: ignore[no-any-return]

    return rewrite(root, replace_node)


def _symbolic(body: Callable[[Expr], Expr], dummy: Axis) -> list[Expr]:
    def as_symbol(node: Expr) -> Expr | None:
        return symbol(dummy.name) if node.kind == "parameter" and node.content[0] == dummy.name else None

    values = [number(FreeValue(dummy.start + share * (dummy.stop - dummy.start), dummy.name)) for share in _TRIALS]
    return [_replaced(expand(body(value)), as_symbol) for value in values]


def _orders(formula: Expr, name: str) -> set[Expr]:
    orders = {each.order for term in terms_of([formula]) for each in term.operators}
    orders |= {node.content.order for node in walk(formula) if node.kind == "known"}
    return {order for order in orders if name in order.names}


def pieces_of(body: Callable[[Expr], Expr], dummy: Axis) -> Iterator[Piece]:
    """`body` reads the formula with a value for the dummy."""
    word, dummy = dummy.name, dummy._replace(name=f"the dummy {dummy.name}")
    cuts = [dummy.start, *breakpoints([], _orders(_symbolic(body, dummy)[0], dummy.name), dummy).tolist(), dummy.stop]
    for low, high in pairwise(cuts):
        own = dummy._replace(start=low, stop=high)
        formula, again = _symbolic(body, own)
        switches = [switch for node in walk(formula) if (switch := switch_of(node)) and dummy.name in switch.names]
        mixed = [each for each in (*switches, *_orders(formula, dummy.name)) if each.has_terms or len(each.names) > 1]
        if formula is not again or mixed or formula.is_opaque:
            raise StudyError(
                f"{word} may stand only in formulas and in the constant orders of caputo, riemann_liouville and "
                "fractional_integral: not in a delay, a table, a Python function, or a comparison with a coordinate."
            )
        yield Piece(formula, own)


def _test_function(piece: Piece, axes: Sequence[Axis]) -> tuple[Callable[[Array], Array], Array]:
    """The body with stand-ins for its terms, with a column for each trial. Also its features along the dummy."""
    terms = terms_of([piece.body])

    def stand_in(term: Term, scale: float) -> Expr:
        value = number(1 + terms.index(term) / math.pi)
        for axis, operator in zip(axes, term.operators, strict=True):
            if piece.dummy.name in operator.order.names:
                value *= number(scale * (axis.stop - axis.start)) ** -operator.order
        return value

    trials = [
        substitute(piece.body, {term.expr: stand_in(term, scale) for term in terms}) for scale in _TIME_SCALES.tolist()
    ]
    used = [axis for axis in axes if axis.name in piece.body.names]
    marks = landmarks(trials, [*used, piece.dummy])
    where = grid(
        [axis.name for axis in used],
        [np.union1d(axis.scan(_POINTS), own) for axis, own in zip(used, marks, strict=False)],
    )

    def function(values: Array) -> Array:
        at: dict[str, Any] = {**where, piece.dummy.name: values.reshape(-1, *[1] * len(used))}
        return np.hstack([evaluate(each, at).reshape(len(values), -1) for each in dict.fromkeys(trials)])

    return function, np.union1d(marks[-1], breakpoints(walk(*trials), [], piece.dummy))


def rule_for(piece: Piece, axes: Sequence[Axis]) -> tuple[Array, Array]:
    """The nodes and the weights."""
    function, cuts = _test_function(piece, axes)
    references, shares = legendre.gauss(_NODES)

    def rule(low: Array, high: Array) -> tuple[Array, Array]:
        half = (high - low)[:, None] / 2
        return low[:, None] + half * (1 + references), half * shares

    def sums(low: Array, high: Array) -> tuple[Array, Array]:
        nodes, weights = rule(low, high)
        parts = weights[..., None] * function(nodes.ravel()).reshape(*nodes.shape, -1)
        return parts.sum(axis=1), np.abs(parts).sum(axis=1)

    edges = np.union1d(piece.dummy[1:], cuts)
    while len(edges) * _NODES < _MOST_NODES:
        low, middle, high = edges[:-1], (edges[:-1] + edges[1:]) / 2, edges[1:]
        (whole, sizes), (left, _), (right, _) = sums(low, high), sums(low, middle), sums(middle, high)
        # A trial that is not finite lies where the formula is singular in a coordinate, and says nothing.
        is_rough = (np.abs(whole - left - right) > _TOLERANCE * sizes.sum(axis=0)).any(axis=1)
        if not is_rough.any():
            nodes, weights = rule(low, high)
            return nodes.ravel(), weights.ravel()
        if ((middle == low) | (middle == high))[is_rough].any():
            break
        edges = np.union1d(edges, middle[is_rough])
    raise StudyError("an integral does not converge, or its integrand is too rough. Check it, or change its variable.")
