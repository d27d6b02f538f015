"""Symbolic derivatives: along a coordinate, and by the terms of an equation."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

from fracreg.errors import StudyError
from fracreg.language.functions import FUNCTIONS
from fracreg.language.parser import parse
from fracreg.language.tree import ONE, ZERO, Expr, Term, apply, substitute, symbol, terms_of, walk
from fracreg.language.vocabulary import Pointwise

MAX_ORDER = 12
_ARGUMENTS = tuple(symbol(name) for name in "abc")


@lru_cache(maxsize=4096)
def _slope(node: Expr, position: int) -> Expr:
    formula = FUNCTIONS[node.op].slopes[position]
    if formula is None:
        raise StudyError(f"{node.op} cannot be differentiated by its argument {position + 1}. Make that a constant.")
    return substitute(_template(formula), dict(zip(_ARGUMENTS, node.args, strict=False)))


@lru_cache
def _template(formula: str) -> Expr:
    return parse(formula, Pointwise({argument.value: argument for argument in _ARGUMENTS}))


def _chain(root: Expr, leaf: Callable[[Expr], Expr]) -> Expr:
    slopes: dict[Expr, Expr] = {}
    for node in walk(root):
        inner = [slopes[arg] for arg in node.args]
        if not inner:
            slopes[node] = leaf(node)
        elif node.op == "where":
            slopes[node] = apply("where", node.args[0], *inner[1:])
        elif node.op in "+-":
            slopes[node] = apply(node.op, *inner)
        else:
            slopes[node] = sum((_slope(node, i) * slope for i, slope in enumerate(inner) if slope is not ZERO), ZERO)
    return slopes[root]


def partial(root: Expr, term: Term) -> Expr:
    """The derivative by one term, with the others held."""
    wanted = term.expr
    return _chain(root, lambda leaf: ONE if leaf is wanted else ZERO)


@lru_cache(maxsize=256)
def partials(root: Expr) -> Mapping[Term, Expr]:
    """The derivative by each term that appears."""
    return {term: partial(root, term) for term in terms_of([root])}


def _raise_order(term: Term, coordinate: str, axis: int) -> Expr:
    operator = term.operators[axis]
    if operator.at is not None or operator.kind == "integral":
        return ZERO
    if operator.local_order is None or any(coordinate in other.order.names for other in term.operators):
        raise StudyError(
            f"a fractional operator cannot be differentiated along {coordinate}. "
            "Use riemann_liouville, or name it as another unknown."
        )
    if operator.local_order >= MAX_ORDER:
        raise StudyError(f"derivatives go up to order {MAX_ORDER}.")
    return term.along(axis, operator._replace(order=operator.order + 1)).expr


def differentiate(root: Expr, coordinate: str, coordinates: Sequence[str] = (), times: int = 1) -> Expr:
    """The total derivative along `coordinate`. Terms have one operator for each of `coordinates`."""

    def leaf(node: Expr) -> Expr:
        if node.op == "term":
            return _raise_order(node.value, coordinate, coordinates.index(coordinate))
        if node.op == "known" and coordinate in node.names:
            raise StudyError("a fractional operator on a formula cannot be differentiated. Write out its closed form.")
        return ONE if coordinate in node.names else ZERO

    for _ in range(times):
        root = _chain(root, leaf)
    return root
