"""The roots and real powers in a formula of a solution.

The solution's own error may carry a base below 0, and there it counts as 0. Further below, the formula has no value.
"""

from collections.abc import Callable

import numpy as np

from fracreg.arrays import Array
from fracreg.language.functions import ADD, CLIPPED_POWER, COMPARISONS, MULTIPLY, REAL_POWER, SUBTRACT, WHERE
from fracreg.language.tree import Expr, apply, walk
from fracreg.model.solution import Solution

_POINTS = (200, 30, 10, 6)
"""Along each axis, by their number, at which the size of a base is taken."""
_MAGNIFIED = 100
"""Times the solution's relative error, by which a base may be off, since it may hold a derivative."""


def allowance(solution: Solution, base: Expr, on_grid: Callable[[list[Array], Expr], Array]) -> float:
    """How far below 0 the solution's error may take a base. That of a sum has the errors of all its parts."""
    axes = range(len(solution.problem.axes))
    points = [solution.readily_known(axis, solution.quadrature(axis).nodes) for axis in axes]
    grid = [each[:: len(each) // _POINTS[len(axes) - 1] + 1] for each in points]
    size, waiting = 0.0, [base]
    while waiting:
        part = waiting.pop()
        if part.function in (ADD, SUBTRACT):
            waiting += part.args
        else:
            size += np.nan_to_num(np.abs(on_grid(grid, part)), posinf=0).max(initial=0)
    return _MAGNIFIED * solution.likely_error() * float(size)


def without_false_zeros(formula: Expr, allowed: Callable[[Expr], float]) -> Expr:
    """A formula that is NaN where a base is further below 0 than is `allowed`, unless a factor of 0 leaves it out."""
    new: dict[Expr, Expr] = {}
    for node in walk(formula):
        args = [new[arg] for arg in node.args]
        if node.content is CLIPPED_POWER:
            is_unreal = apply(COMPARISONS["<"], args[0], -allowed(node.args[0]))
            new[node] = apply(WHERE, is_unreal, apply(REAL_POWER, *args), node.with_args(args))
        elif tuple(args) == node.args:
            new[node] = node
        elif node.content is MULTIPLY:
            gates = [arg for arg, before in zip(args, node.args, strict=True) if arg is before and not arg.is_number]
            product = node.with_args(args)
            new[node] = apply(WHERE, apply(COMPARISONS["=="], gates[0], 0), 0, product) if gates else product
        else:
            new[node] = node.with_args(args)
    return new[formula]
