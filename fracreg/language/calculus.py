"""Symbolic derivatives: along a coordinate, by the terms of an equation, and by a fitted parameter.

Method: the chain rule, from the leaves up, with each function's slopes read from its own formulas.
Cost: linear in the number of distinct nodes for each derivative.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

from fracreg.errors import StudyError
from fracreg.language.functions import ADD, COMPARISONS, DIVIDE, POWERS, SUBTRACT, UNKNOWN_SLOPE, WHERE
from fracreg.language.operators import MAX_ORDER, Delayed, Derivative
from fracreg.language.tree import ONE, ZERO, Expr, Term, apply, rewrite, terms_of, walk
from fracreg.language.vocabulary import fill_in

NEUTRAL_ADVICE = "To carry jumps forward, add an unknown such as z = y - y(t - 1)/2, and differentiate that."


@lru_cache(maxsize=4096)
def _slope(node: Expr, position: int) -> Expr:
    """The derivative of a call by one of its arguments."""
    formula = node.content.slopes[position]
    if formula is None:
        raise StudyError(
            f"{node.content.name} cannot be differentiated by its argument {position + 1}. Make that a constant."
        )
    return fill_in(formula, node.args) if isinstance(formula, str) else apply(formula, *node.args)


def _power_rule(node: Expr, slope: Expr) -> Expr:
    """The derivative of a power with a constant exponent, whose base has the given slope."""
    base, exponent = node.args
    if exponent.value < 0:  # A lower power still would underflow long before this one does.
        return exponent * node * (slope / base)
    change = _slope(node, 0) * slope
    if exponent.value < 1 and any(part.kind == "call" and part.content.switch for part in walk(base)):
        # The root of max(t - 1, 0) is flat before 1, where the chain rule gives infinity times 0.
        return apply(WHERE, apply(COMPARISONS["=="], slope, 0), 0, change)
    return change


def _chain_rule(node: Expr, inner: Sequence[Expr]) -> Expr:
    """The derivative of a call, from those of its arguments."""
    function = node.content
    if all(slope is ZERO for slope in inner):
        return ZERO
    if node.kind == "coupling":
        return node.with_args(inner) if function.linear else apply(UNKNOWN_SLOPE, node)
    if function is WHERE:
        return apply(WHERE, node.args[0], *inner[1:])
    if function is ADD or function is SUBTRACT:
        return apply(function, *inner)
    if function is DIVIDE:  # This form never squares the denominator, which would overflow first.
        return (inner[0] - node * inner[1]) / node.args[1]
    if function in POWERS and node.args[1].is_number and inner[1] is ZERO:
        return _power_rule(node, inner[0])
    return sum((_slope(node, position) * slope for position, slope in enumerate(inner) if slope is not ZERO), ZERO)


def derivative(root: Expr, of_leaf: Callable[[Expr], Expr]) -> Expr:
    """The derivative of a tree with no fluxes, given that of each leaf."""
    slopes: dict[Expr, Expr] = {}
    for node in walk(root):
        slopes[node] = _chain_rule(node, [slopes[arg] for arg in node.args]) if node.args else of_leaf(node)
    return slopes[root]


def partial(root: Expr, leaf: Expr) -> Expr:
    """The derivative by one leaf, with the others held."""
    return derivative(root, lambda other: ONE if other is leaf else ZERO)


@lru_cache(maxsize=256)
def partials(root: Expr) -> Mapping[Term, Expr]:
    """The derivative by each term that appears."""
    return {term: partial(root, term.expr) for term in terms_of([root])}


def _raise_order(term: Term, coordinate: str, axis: int) -> Expr:
    operator = term.operators[axis]
    if operator.removes_coordinate:
        return ZERO
    if isinstance(operator, Delayed):
        raise StudyError(f"to delay a derivative, take it first, as in y'({coordinate} - 1). {NEUTRAL_ADVICE}")
    if operator.local_order is None or any(coordinate in other.order.names for other in term.operators):
        raise StudyError(
            f"a fractional operator cannot be differentiated along {coordinate}. "
            "Make it an unknown with an equation of its own. The slope of a fractional integral is a riemann_liouville."
        )
    if operator.local_order >= MAX_ORDER:
        raise StudyError(f"derivatives go up to order {MAX_ORDER}.")
    return term.along(axis, Derivative(operator.local_order + 1)).expr


def differentiate(root: Expr, coordinate: str, coordinates: Sequence[str] = (), times: int = 1) -> Expr:
    """The derivative along `coordinate`, away from any jumps. Terms have one operator for each of `coordinates`."""

    def of_leaf(node: Expr) -> Expr:
        if node.kind == "term":
            return _raise_order(node.content, coordinate, coordinates.index(coordinate))
        if node.kind == "known" and coordinate in node.names:
            raise StudyError("a fractional operator on a formula cannot be differentiated. Write out its closed form.")
        return ONE if coordinate in node.names else ZERO

    root = expand(root)
    for _ in range(times):
        root = derivative(root, of_leaf)
    return root


def expand(root: Expr) -> Expr:
    """An expression with the derivative of every flux carried out, which holds away from any jumps."""
    return rewrite(root, _expand_flux) if root.has_flux else root


def impulse_axes(root: Expr) -> set[int]:
    """The axes along which an expression differentiates a jump."""
    nodes = walk(root) if root.has_flux else []
    return {node.content.axis for node in nodes if node.kind == "flux" and node.content.jumps}


def expand_exactly(root: Expr, place: str, fixed: int | None = None) -> Expr:
    """As `expand`, but it refuses to drop an impulse from some `place`. One along a `fixed` axis lies elsewhere."""
    if impulse_axes(root) - {fixed}:
        raise StudyError(
            f"the derivative of a jump is an impulse, which {place} cannot hold. Smooth the jump, as with "
            "(1 + tanh(x/1e-4))/2 for heaviside(x), or if no impulse is meant, write out the derivative."
        )
    return expand(root)


@lru_cache(maxsize=256)
def _expand_flux(node: Expr) -> Expr | None:
    if node.kind != "flux":
        return None
    axis, coordinates, _ = node.content
    return differentiate(node.args[0], coordinates[axis], coordinates)
