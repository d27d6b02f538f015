"""Quotients in the unknowns whose poles are removable, as in u/(1 - exp(-u)) and 1/tanh(u) - 1/u.

Their bounds are infinite there and their samples all rounding, so an audit that closed in on them would never end.
"""

from collections.abc import Sequence
from functools import lru_cache

from fracreg.language.functions import ADD, DIVIDE, SUBTRACT
from fracreg.language.tree import ONE, ZERO, Expr, substitute, walk


def _vanish_together(first: Expr, second: Expr) -> bool:
    """Whether two formulas do where a part that they share is 0 or 1, as u - 1 and log(u) do at u = 1."""
    if not (first.has_terms and second.has_terms):
        return False
    shared = [node for node in set(walk(first)) & set(walk(second)) if node.has_terms]
    places = [{part: value} for part in shared for value in (ZERO, ONE)]
    return any(substitute(first, each) is ZERO is substitute(second, each) for each in places)


@lru_cache(maxsize=1024)
def _removable_in(node: Expr) -> tuple[Expr, ...]:
    if node.function is DIVIDE and _vanish_together(*node.args):
        return (node,)
    is_pair = node.function in (ADD, SUBTRACT) and all(each.function is DIVIDE for each in node.args)
    return node.args if is_pair and _vanish_together(*(each.args[1] for each in node.args)) else ()


def removable_quotients(nodes: Sequence[Expr]) -> set[Expr]:
    """Those among some nodes. Any steep function inside them is still tested on its own."""
    candidates = [node for node in nodes if node.has_terms and node.function in (ADD, SUBTRACT, DIVIDE)]
    return {each for node in candidates if not (node.is_opaque or node.size) for each in _removable_in(node)}
