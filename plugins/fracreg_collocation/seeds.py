"""Faint parts of the initial values, as in 1 + 1e-7*sin(x).

Below the tolerance, error control does not follow such a part. Yet a wall may feed it, or it may come to a focus, in
ways that frozen coefficients do not show. So it is followed to some digits of its own.
"""

from collections.abc import Iterable

import numpy as np

from fracreg.api import Expr, Problem
from fracreg.language.functions import ADD, DIVIDE, MULTIPLY, SUBTRACT
from fracreg.language.survey import survey

_ARITHMETIC = (ADD, SUBTRACT, MULTIPLY, DIVIDE)
_FAINT = 10
"""Times the tolerance. A step may lose most of a smaller part."""
_OWN_ERROR = 0.01
"""The share of a faint part that may be lost in a step."""
_FINEST = 1e-12
"""No march works to less."""


def _height(formula: Expr, problem: Problem) -> float:
    values = np.abs(survey(formula, problem.axes, narrow=True).values)
    return float(values[np.isfinite(values)].max(initial=0))


def _sums(formulas: Iterable[Expr]) -> list[Expr]:
    """Those in some formulas that vary, and lie inside no other function than a product or a quotient."""
    found: dict[Expr, None] = {}
    waiting = list(formulas)
    while waiting:
        node = waiting.pop()
        if node not in found and node.names and not node.is_opaque and node.function in _ARITHMETIC:
            found[node] = None
            waiting += node.args
    return [node for node in found if node.function in (ADD, SUBTRACT)]


def tolerance_for_seeds(problem: Problem, tolerance: float) -> float:
    """That at which every term of the initial values is followed, if one is too faint for a tolerance, or else 1."""
    shares = []
    for node in _sums(problem.initial.values()):
        heights = [_height(arg, problem) for arg in node.args]
        varying = [height for arg, height in zip(node.args, heights, strict=True) if arg.names]
        shares += [
            height / max(heights)
            for height in varying
            if _FINEST * max(heights) < height < tolerance * _FAINT * max(heights)
        ]
    return max(_OWN_ERROR * min(shares), _FINEST) if shares else 1.0
