"""Which nodes of a formula could hide a feature between samples, judged by their form alone."""

from collections.abc import Iterable, Sequence
from itertools import combinations

from fracreg.language.functions import (
    ADD,
    CLIPPED_POWER,
    DIVIDE,
    MULTIPLY,
    POWERS,
    REAL_POWER,
    SUBTRACT,
    WHERE,
    WHOLE_POWER,
)
from fracreg.language.tree import ONE, ZERO, Expr, operands, walk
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
        divides = any(each.function is DIVIDE and each.args[1].kind == "symbol" for each in walk(node.args[0]))
        return not 0 < node.args[1].value <= (1 if divides else _LOW_POWER)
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


def _exponent(factor: Expr) -> Expr | None:
    """The logarithm of a factor that is an exponential or a high power, and so may overflow."""
    if factor.function in POWERS and is_sharp(factor) and abs(factor.args[1].value) > _LOW_POWER:
        return factor.args[1] / 2 * call("log", factor.args[0] ** 2)
    name = factor.content.name if is_sharp(factor) else ""
    if name in ("gamma", "rgamma"):  # By Stirling's formula, which is close enough where it overflows.
        size = factor.args[0]
        return (size * call("log", size**2) / 2 - size) * (1 if name == "gamma" else -1)
    return factor.args[0] if name == "exp" else None


def _exponents(node: Expr) -> list[Expr]:
    """Those of the factors of a product or a quotient."""
    found, waiting = [], [(node, 1)]
    while waiting:
        each, sign = waiting.pop()
        if each.function in (MULTIPLY, DIVIDE):
            waiting += [(each.args[0], sign), (each.args[1], -sign if each.function is DIVIDE else sign)]
        elif exponent := _exponent(each):
            found.append(sign * exponent)
    return found


def _variables(node: Expr) -> set[Expr]:
    return {each for each in walk(node) if each.kind in ("symbol", "term")}


def opposed_products(nodes: Sequence[Expr]) -> list[Expr]:
    """Products of such factors in one variable, each as one exponential. t^900*exp(-900*t) is a pulse."""
    found = []
    for exponents in (_exponents(node) for node in nodes if node.function in (MULTIPLY, DIVIDE)):
        if any(_variables(first) & _variables(second) for first, second in combinations(exponents, 2)):
            found.append(call("exp", sum(exponents, ZERO)))
    return list(dict.fromkeys(found))


def is_lifted(node: Expr) -> bool:
    """Whether it is a sum with a positive constant."""
    return node.function is ADD and any(each.is_number and each.value > 0 for each in node.args)


def _squares(node: Expr) -> list[Expr]:
    """What is squared in the parts of a sum."""
    parts = operands(node, (ADD, SUBTRACT, MULTIPLY, DIVIDE))
    return [each.args[0] for each in parts if each.function is WHOLE_POWER and each.args[1].value == 2]


def _may_turn_near_0(base: Expr) -> bool:
    """A straight line cannot, and a plain difference of unknowns mostly ends there."""
    if base.function not in (ADD, SUBTRACT):
        return False
    is_curved = any(each.function for each in operands(base, (ADD, SUBTRACT, MULTIPLY, DIVIDE)))
    return is_lifted(base) or bool(_squares(base)) or (is_curved and not base.has_terms)


def _is_shrunk(node: Expr) -> bool:
    """Whether it is a function times a constant below 1."""
    return node.function is MULTIPLY and abs(node.args[0].value) < 1 and node.args[1].function is not None


def _is_root(node: Expr) -> bool:
    return node.function in (REAL_POWER, CLIPPED_POWER) and 0 < node.args[1].value < 1


def rounded_corners(nodes: Sequence[Expr], terms_move: bool) -> list[Expr]:
    """One over the base of each root or logarithm that may come near 0 and turn back, and the like for inverses.

    That has a peak where the function bends. Its tails are felt far away, but in a difference they may cancel.
    The corner of a root would cost too much to resolve if it moves through a mesh.
    """
    found = []
    for node in (each for each in nodes if each.function and each.args and not each.args[0].is_number):
        base, moves = node.args[0], len(node.names) > 1 or (node.has_terms and terms_move)
        if node.content.name == "asinh":
            found.append(ONE / (base**2 + 1))
        elif node.content.name in ("atanh", "asin", "acos") and _is_shrunk(base) and not moves:
            found.append(ONE / (1 - base**2))
        elif (node.content.name == "log" or (_is_root(node) and not moves)) and _may_turn_near_0(base):
            found.append(ONE / base)
    return list(dict.fromkeys(found))


def smoothed_switches(nodes: Sequence[Expr]) -> list[Expr]:
    """Each z whose magnitude may be rounded off, as in sqrt(z^2 + 1e-8)."""
    sums = [node.args[0] for node in nodes if _is_root(node) and node.args[0].function is ADD]
    return [square for each in sums if not any(arg.value >= _TIGHT for arg in each.args) for square in _squares(each)]
