"""A formula as a function of a dummy name.

Method: the formula is read with the dummy as a parameter, which is then made a symbol. The range is cut where an order
crosses an integer.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from fracreg.errors import StudyError
from fracreg.language.calculus import expand_exactly
from fracreg.language.domain import Axis
from fracreg.language.fitted import FreeValue
from fracreg.language.inputs import falls_short
from fracreg.language.known import panels_for
from fracreg.language.operators import Fractional
from fracreg.language.scope import Scope
from fracreg.language.survey import extremes
from fracreg.language.switches import breakpoints
from fracreg.language.tree import Expr, number, rewrite, symbol, terms_of, walk
from fracreg.language.vocabulary import switch_of

_TRIALS = (0.382, 0.707)
"""The shares of a piece at which the formula is read. Both readings must give the same function.

They are not symmetric, as a formula may be.
"""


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


def _with_own_rules(formula: Expr, dummy: Axis, axes: Sequence[Axis]) -> Expr:
    """With a rule for each operator on a formula that serves for all values of the dummy, not just for one trial."""

    def with_rule(node: Expr) -> Expr | None:
        if node.kind != "known" or dummy.name not in node.content.derivatives[0].names:
            return None
        known = node.content
        (line,) = (axis._replace(start=known.start) for axis in axes if axis.name == known.coordinate)
        others = (*(axis for axis in axes if axis.name != line.name), dummy)
        if (panels := panels_for(known.derivatives, line, others)) is None:
            raise StudyError("an operator acts on a formula that is too sharp for some values of the dummy name.")
        return Expr("known", known._replace(panels=panels))

    return rewrite(formula, with_rule)


def _require_cover(formula: Expr, dummy: Axis) -> None:
    for node in walk(formula):
        if node.function and (knots := node.function.knots) is not None and node.names == {dummy.name}:
            least, most = extremes(node.args[0], [dummy])
            if falls_short(knots, least, most):
                raise StudyError(
                    f"a table covers [{knots[0]:g}, {knots[-1]:g}], but an integral needs it on [{least:g}, {most:g}]."
                )


def with_symbols(formula: Expr, dummies: Sequence[Axis]) -> Expr:
    """A formula that was read with trial values for some dummies, as a function of those."""
    names = {dummy.name for dummy in dummies}

    def as_symbol(node: Expr) -> Expr | None:
        return symbol(node.content[0]) if node.kind == "parameter" and node.content[0] in names else None

    return _replaced(formula, as_symbol)


def _symbolic(scope: Scope, body: Callable[[Expr], Expr], dummy: Axis) -> list[Expr]:
    values = [number(FreeValue(dummy.start + share * (dummy.stop - dummy.start), dummy.name)) for share in _TRIALS]
    scope.dummies.append(dummy)
    try:
        return [with_symbols(expand_exactly(body(value), "an integral"), [dummy]) for value in values]
    finally:
        scope.dummies.pop()


def orders_with(formula: Expr, name: str) -> set[Expr]:
    """The orders in a formula that mention a name."""
    orders = {each.order for term in terms_of([formula]) for each in term.operators}
    orders |= {node.content.order for node in walk(formula) if node.kind == "known"}
    return {order for order in orders if name in order.names}


def pieces_of(scope: Scope, body: Callable[[Expr], Expr], dummy: Axis) -> Iterator[Piece]:
    """`body` reads the formula with a value for the dummy."""
    word, dummy = dummy.name, dummy._replace(name=f"the dummy {dummy.name}")
    cuts = [
        dummy.start,
        *breakpoints([], orders_with(_symbolic(scope, body, dummy)[0], dummy.name), dummy).tolist(),
        dummy.stop,
    ]
    for low, high in pairwise(cuts):
        own = dummy._replace(start=low, stop=high)
        formula, again = (_with_own_rules(each, own, scope.axes) for each in _symbolic(scope, body, own))
        _require_cover(formula, own)
        switches = [switch for node in walk(formula) if (switch := switch_of(node)) and dummy.name in switch.names]
        mixed = [
            each for each in (*switches, *orders_with(formula, dummy.name)) if each.has_terms or len(each.names) > 1
        ]
        if formula is not again or mixed or formula.is_opaque:
            raise StudyError(
                f"{word} may stand only in formulas and in the constant orders of caputo, riemann_liouville and "
                "fractional_integral: not in a kernel, a Python function, or a comparison with a coordinate."
            )
        yield Piece(formula, own)
