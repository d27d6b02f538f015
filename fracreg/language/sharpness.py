"""Which nodes of a formula could hide a feature between samples, judged by their form alone."""

from collections.abc import Iterable, Sequence
from itertools import combinations, permutations

from fracreg.language.functions import ADD, CLIPPED_POWER, DIVIDE, MULTIPLY, POWERS, REAL_POWER, WHERE, WHOLE_POWER
from fracreg.language.tree import ONE, ZERO, Expr, walk
from fracreg.language.vocabulary import call, switch_of

_TIGHT = 1e-2
"""A root of a square plus less than this is meant as a magnitude."""
_LOW_POWER = 12
"""Up to this exponent, a power is as easy to follow as its base."""


def is_sharp(node: Expr) -> bool:
    """Whether a node can be flat at every sample and yet have a spike between them."""
    if node.kind != "call" or not (node.names or node.has_terms):
        return False
    if node.content is DIVIDE:  # Dividing by a coordinate itself, as in y'/x, is felt far from its zero.
        return not (node.args[1].is_number or node.args[1].kind == "symbol")
    if node.content in POWERS:
        return not 0 < node.args[1].value <= _LOW_POWER
    return not node.content.tame


def windows_of(switches: Sequence[Expr]) -> list[Expr]:
    """The product of two switches changes its sign only between their flips."""
    return [first * second for first, second in combinations(switches, 2)]


def holding(nodes: Sequence[Expr], parts: Iterable[Expr]) -> set[Expr]:
    """Some parts, and the nodes that hold any of them."""
    found = set(parts)
    for node in walk(*nodes):
        if found.intersection(node.args):
            found.add(node)
    return found


def gates_among(nodes: Sequence[Expr], switched: set[Expr]) -> list[Expr]:
    """The nodes in which a switch cuts off something steep, or another switch. Each part alone may be plain to see."""
    steep = holding(nodes, [*switched, *filter(is_sharp, nodes)])
    cutting = [node for node in nodes if node in switched and (node.function in (MULTIPLY, WHERE) or switch_of(node))]
    return [node for node in cutting if len(steep.intersection(node.args)) > 1]


def is_quotient(node: Expr) -> bool:
    """Whether it divides something that varies."""
    return node.content is DIVIDE and not node.args[0].is_number


def _exponents(node: Expr) -> list[Expr]:
    """The logarithms of those factors of a product that are exponentials or high powers, and so may overflow."""
    if node.function is MULTIPLY:
        return [*_exponents(node.args[0]), *_exponents(node.args[1])]
    if not is_sharp(node):
        return []
    if node.function in POWERS and abs(node.args[1].value) > _LOW_POWER:
        return [node.args[1] / 2 * call("log", node.args[0] ** 2)]
    return [node.args[0]] if node.content.name == "exp" else []


def _variables(node: Expr) -> set[Expr]:
    return {each for each in walk(node) if each.kind in ("symbol", "term")}


def opposed_products(nodes: Sequence[Expr]) -> list[Expr]:
    """Products of such factors in one variable, each as one exponential. t^900*exp(-900*t) is a pulse."""
    found = []
    for exponents in (_exponents(node) for node in nodes if node.function is MULTIPLY):
        if any(_variables(first) & _variables(second) for first, second in combinations(exponents, 2)):
            found.append(call("exp", sum(exponents, ZERO)))
    return list(dict.fromkeys(found))


def rounded_corners(nodes: Sequence[Expr]) -> list[Expr]:
    """One over the base of each root or logarithm that a constant keeps from 0, and the like for asinh.

    That has a peak where the function bends. Its tails are felt far away, but in a difference they may cancel.
    """
    found = []
    for node in nodes:
        name, base = (node.content.name, node.args[0]) if node.function and node.args else ("", node)
        is_root = node.function in (REAL_POWER, CLIPPED_POWER) and 0 < node.args[1].value < 1
        is_lifted = base.function is ADD and any(each.is_number and each.value > 0 for each in base.args)
        if name == "asinh" and not base.is_number:
            found.append(ONE / (base**2 + 1))
        elif is_lifted and (is_root or name == "log"):
            found.append(ONE / base)
    return list(dict.fromkeys(found))


def smoothed_switches(nodes: Sequence[Expr]) -> list[Expr]:
    """Each z whose magnitude is rounded off, as in sqrt(z^2 + 1e-8)."""
    sums = [each.args[1] for each in rounded_corners(nodes)]
    parts = [pair for each in sums if each.function is ADD for pair in permutations(each.args)]
    squares = [one for one, other in parts if one.function is WHOLE_POWER and 0 < other.value < _TIGHT]
    return [each.args[0] for each in squares if each.args[1].value == 2]
