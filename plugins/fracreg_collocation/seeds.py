"""Faint parts of a solution: a term of the initial values, as in 1 + 1e-7*sin(x), or all that is not steady.

Below the tolerance, error control does not follow such a part. Yet a wall may feed it, or it may come to a focus, in
ways that frozen coefficients do not show. So it is followed to some digits of its own.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from fracreg.api import Array, Expr, Problem
from fracreg.language.functions import ADD, DIVIDE, MULTIPLY, SUBTRACT
from fracreg.language.survey import survey
from fracreg_collocation.solution import CollocationSolution

_ARITHMETIC = (ADD, SUBTRACT, MULTIPLY, DIVIDE)
_FAINT = 10
"""Times the tolerance. A step may lose most of a smaller part."""
_SEED = 1e-3
"""Of the other terms."""
_OWN_ERROR = 0.01
"""The share of a faint part that may be lost in a step."""
_BESIDE_PROFILE = 1e-3
"""Times the tolerance. A fainter change in a profile counts as this."""
_FEW_POINTS, _MANY_POINTS = 3, 40_000
"""Along each axis, which mostly show at once that a solution varies, and in all."""
DEEPEST = 1e-12
"""The lowest tolerance to which faint parts are followed. Below it, rounding slows a march down."""


def _variation(solution: CollocationSolution, points: Sequence[Array], axis: int | None) -> float:
    """The most by which an unknown varies on a grid of points, along one axis or all, as a share of its size."""
    values = [np.ma.masked_invalid(solution.unresolved(name, points)) for name in solution.problem.outputs]
    shares = [np.ma.filled(np.ma.ptp(each, axis) / (np.abs(each).max() or 1), 0) for each in values]
    return float(max(np.max(each) for each in shares))


def tolerance_for_departure(solution: CollocationSolution, tolerance: float) -> float | None:
    """If a solution is steady but for a part that is too faint for its tolerance: one that follows that part."""
    time = solution.problem.time
    assert time is not None
    meshes = [solution.quadrature(axis) for axis in range(len(solution.problem.axes))]
    for most in (_FEW_POINTS, _MANY_POINTS ** (1 / len(meshes))):
        points = [each.nodes[:: math.ceil(len(each.nodes) / most)] for each in meshes]
        if (share := _variation(solution, points, time - len(meshes))) > _FAINT * tolerance:
            return None
    if (overall := _variation(solution, points, None)) <= _FAINT * tolerance:
        share = overall
    elif share > DEEPEST:  # The change may be only the mesh's error in a profile, which is costly to follow far.
        share = max(share, _BESIDE_PROFILE * tolerance)
    finer = max(_OWN_ERROR * share, DEEPEST)
    return finer if share > DEEPEST and finer < tolerance else None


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
            if DEEPEST * max(heights) < height < tolerance * _FAINT * max(heights)
        ]
    return max(_OWN_ERROR * min(shares), DEEPEST) if shares else 1.0


def has_seed(problem: Problem) -> bool:
    """Whether a term of the initial values is faint. If it grows, so do the errors that the other terms leave in it."""
    return tolerance_for_seeds(problem, _SEED / _FAINT) < 1
