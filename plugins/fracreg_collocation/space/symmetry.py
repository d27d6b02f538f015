"""Whether a solution on the whole line is even, so that half the line will do.

Method: the parity of each formula follows from those of its parts, so no narrow lopsided feature can be missed. Even
functions have the same fractional Laplacian as their halves have with an insulated end at 0.
Cost: the dense matrices of a fractional Laplacian are a quarter of the size, and their factors an eighth of the work.
"""

from functools import cache

from fracreg.api import Derivative, Expr, Laplacian, Problem
from fracreg.language.functions import ADD, DIVIDE, MULTIPLY, SUBTRACT, WHOLE_POWER
from fracreg.language.tree import ZERO

_EVEN, _ODD, _NEITHER = 1, -1, 0
_OF_ODD = {
    **dict.fromkeys(["abs", "cos", "cosh", "sech"], _EVEN),
    **dict.fromkeys(["sin", "tan", "atan", "sinh", "tanh", "asinh", "erf", "sign", "_side"], _ODD),
}
"""What some functions make of an odd argument."""


def _of_call(node: Expr, parts: list[int]) -> int:
    if node.content in (MULTIPLY, DIVIDE):
        return parts[0] * parts[1]
    if node.content in (ADD, SUBTRACT):
        own = {part for part, arg in zip(parts, node.args, strict=True) if arg is not ZERO}
        return own.pop() if len(own) == 1 else _NEITHER
    if node.content is WHOLE_POWER and parts[0] == _ODD:
        return _ODD if node.args[1].value % 2 else _EVEN
    if parts == [_ODD] and not node.is_opaque:
        return _OF_ODD.get(node.content.name, _NEITHER)
    return _EVEN if set(parts) == {_EVEN} else _NEITHER


def is_even(problem: Problem) -> bool:
    """Only a linear problem counts, since in any other a lopsided disturbance may be what the user is after."""
    space = problem.domain.line
    name = problem.names[space]

    @cache
    def parity(node: Expr) -> int:
        """If all the unknowns are even."""
        if node.kind == "term":
            operator = node.content.operators[space]
            is_centred = isinstance(operator, Derivative | Laplacian) and operator.at is None
            varies = any(parity(each.order) != _EVEN for each in node.content.operators)
            return (-1) ** (operator.local_order or 0) if is_centred and not varies else _NEITHER
        if not node.has_terms and name not in node.names:
            return _EVEN
        if node.kind == "flux":
            return parity(node.args[0]) * (_ODD if node.content.axis == space else _EVEN)
        if node.kind == "call":
            return _of_call(node, [parity(arg) for arg in node.args])
        return _ODD if node.kind == "symbol" else _NEITHER

    if problem.axes[space].finite_ends or problem.conditions_on(space) or problem.scope.history:
        return False
    formulas = [*problem.conservative, *problem.initial.values()]
    return problem.analysis.is_linear and all(parity(each) == _EVEN for each in formulas)
