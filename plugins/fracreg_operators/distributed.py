"""The integral over a dummy name, as in a derivative of distributed order.

    integral(w(a) * caputo(y, a), a, 0, 1) = ∫ w(a) D^a y da.

Method: a Gauss rule turns it into a sum. Where a term's factor depends on the dummy alone, its orders between two
integers become one operator, whose kernel is the sum of their power laws.
Source: Diethelm and Ford, J. Comput. Appl. Math. 225, 2009.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fracreg.api import Array, Axis, Expr, Fractional, Scope, StudyError, Term, evaluate
from fracreg.language.calculus import partials
from fracreg.language.dummies import Piece, pieces_of
from fracreg.language.dummy_rule import rule_for
from fracreg.language.named import DummyOperator, KernelMemory
from fracreg.language.space import axes_named
from fracreg.language.tree import ZERO, components, number, substitute, vector
from fracreg.numerics.kernels import PowerSum
from fracreg.numerics.orders import ceiling

_MOST_TERMS, _MOST_FORMULAS = 200, 1500
"""That an integral may add to an equation, if they cannot be one operator: with unknowns, and with none."""


@dataclass(frozen=True)
class _Distributed(KernelMemory):
    own: PowerSum

    @property
    def word(self) -> str:
        return "integral over an order"

    @property
    def own_kernel(self) -> PowerSum:
        return self.own


def _as_one(term: Term, factor: Expr, dummy: str, nodes: Array, weights: Array) -> Expr | None:
    """The integral of a factor times a term as one operator, or None if it is not of that form."""
    axes = [axis for axis, each in enumerate(term.operators) if dummy in each.order.names]
    if len(axes) != 1 or factor.has_terms or factor.names - {dummy}:
        return None
    operator = term.operators[axes[0]]
    if type(operator) is not Fractional:
        return None
    orders, weights = evaluate(operator.order, {dummy: nodes}), weights * evaluate(factor, {dummy: nodes})
    if not np.isfinite(weights).all():
        raise StudyError("the weight in an integral is not a finite real number throughout its range.")
    if not (used := weights != 0).any():
        return ZERO
    if ceiling(orders.max()) < 0:  # A kernel acts on no level below the unknown itself.
        return None
    # The kernel has size 1, so that the term's factor tells how fast the equation is.
    level, size = ceiling(orders.max()), float(np.copysign(np.abs(weights).sum(), weights.sum()))
    kernel = PowerSum(tuple((weights[used] / size).tolist()), tuple((level - orders[used]).tolist()))
    return size * term.along(axes[0], _Distributed(level, kernel, at=operator.at)).expr


def _integral(
    piece: Piece, outer: Sequence[Axis], symbolic: set[str], axes: Sequence[Axis], derivatives: Mapping[str, int]
) -> Expr:
    """One operator holds only numbers, so a term with any of the `symbolic` parameters stays a sum."""
    nodes, weights = rule_for(piece, axes, outer, derivatives)
    total, rest = ZERO, piece.body
    for term, factor in partials(piece.body).items():
        if symbolic & factor.parameters.union(*(each.order.parameters for each in term.operators)):
            continue
        if (merged := _as_one(term, factor, piece.dummy.name, nodes, weights)) is not None:
            total, rest = total + merged, substitute(rest, {term.expr: ZERO})
    varies = rest.has_terms or rest.names - {piece.dummy.name}
    if varies and len(nodes) > (_MOST_TERMS if rest.has_terms else _MOST_FORMULAS):
        raise StudyError(
            "an integral needs too many terms. Move the factors that hold no dummy outside it, or integrate by hand."
        )
    for node, weight in zip(nodes.tolist(), weights.tolist(), strict=True) if rest is not ZERO else ():
        total += weight * piece._replace(body=rest).at(number(node))
    return total


class DummyIntegral(DummyOperator):
    """`integral(f, a, 0, 1)`: the integral of f over a name of your choice, which may be an order."""

    name = "integral"

    def call(self, scope: Scope, arguments: Sequence[Expr]) -> Expr:
        """With no dummy, it is the integral over a whole axis, or over all of space."""
        return scope.integral(arguments[0], *axes_named(scope, self.name, arguments[1:]))

    def over(self, scope: Scope, body: Callable[[Expr], Expr], dummy: Axis) -> Expr:
        """Piece by piece, and component by component."""
        total = ZERO
        for piece in pieces_of(scope, body, dummy):
            outer, bodies = tuple(scope.dummies), [each for (each,) in components(piece.body)]
            symbolic = {scope.eigenvalue, *(each.name for each in outer)}
            makers = [partial(_integral, piece._replace(body=each), outer, symbolic) for each in bodies]
            parts = [make(scope.axes, {}) for make in makers]
            for each in zip(parts, bodies, makers, strict=True):
                scope.ruled.add(*each)
            total += vector(parts) if piece.body.kind == "vector" else parts[0]
        return total
