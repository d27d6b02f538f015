"""A formula of a solution exactly on an interface in space, or on a corner in time.

There a coefficient and a slope both jump, and the flux K u' is right only if both are read on one side. So such a point
is moved by a few floats, to the side that the formulas name, or else to the side before.
"""

from typing import TYPE_CHECKING

import numpy as np

from fracreg.api import Array, Expr
from fracreg.language.sides import CLEAR, flips_between, gap_at, steps_along, takes_new_value
from fracreg.language.switches import breakpoints
from fracreg.language.tree import walk

if TYPE_CHECKING:
    from fracreg_collocation.solution import CollocationSolution


def on_one_side(solution: "CollocationSolution", formula: Expr, index: int, points: Array) -> Array:
    """Some points along an axis, with those moved that lie on such a place."""
    problem = solution.problem
    axis, nodes = problem.axes[index], problem.analysis.nodes
    if problem.scope.callees.are_lost:  # A Python function is gone from a loaded result.
        nodes = [node for node in nodes if not node.is_opaque]
        cuts = breakpoints(nodes, [], axis)
    else:
        cuts = problem.analysis.breakpoints[index]
    if not (len(cuts) and formula.has_terms):
        return points
    gaps = gap_at(axis, np.maximum(np.abs(cuts), 0 if index == problem.time else abs(solution.origin)))
    nearest = (cuts + gaps).searchsorted(points).clip(max=len(cuts) - 1)
    chosen = np.flatnonzero(np.abs(points - cuts[nearest]) <= gaps[nearest])
    if not len(chosen):
        return points

    places, reach = cuts[nearest[chosen]], CLEAR * gaps[nearest[chosen]]
    before, after = places - reach, places + reach
    own, moved = steps_along(walk(formula), axis.name), points.copy()
    if index == problem.time:  # Only a sign has a value that belongs to neither side.
        signs = [step for step in own if step.content.switch == "a"]
        is_undecided = flips_between(signs, axis.name, before, after) & (points[chosen] == places)
        moved[chosen] = np.where(is_undecided, before, points[chosen])
        return moved
    given, has_own = steps_along(nodes, axis.name), flips_between(own, axis.name, before, after)
    is_new = np.where(has_own, takes_new_value(own, axis, places), takes_new_value(given, axis, places))
    is_after = np.where(points[chosen] == places, is_new, points[chosen] > places)
    jumps = has_own | flips_between(given, axis.name, before, after)
    moved[chosen] = np.where(jumps, np.where(is_after, after, before), points[chosen])
    return moved
