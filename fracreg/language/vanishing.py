"""Factors that vanish at a point too slowly to settle their product with a derivative.

The slope of a bounded function may be nearly as large as one over the distance. So x*y' is 0 at x = 0, but the flux
sqrt(x)*y' may have any value there.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from fracreg.arrays import Array
from fracreg.language.calculus import partials
from fracreg.language.domain import Axis
from fracreg.language.program import evaluate
from fracreg.language.tree import Expr, Term, number, substitute, terms_of

_TRIAL = 0.618
"""Stands for each unknown in a factor. It is unlikely to be a root of one."""
_BESIDE = np.array([0, 1e-8, 2e-8])
"""The distances at which a factor is read, as shares of the point's size or else of 1."""
_WHOLE = 1e-3
"""A measured power this near below an order counts as that order."""
_ELSEWHERE = 7
"""The points of each other axis, at one of which it is read."""


def with_trial_values(factor: Expr) -> Expr:
    """With a number in the place of each term."""
    return substitute(factor, {each.expr: number(_TRIAL) for each in terms_of([factor])})


def inward(axis: Axis, points: Array) -> Array:
    """At each point, a direction that stays on the axis."""
    return np.where(points == axis.stop, -1.0, 1.0)


def unsettled(
    formula: Expr, axes: Sequence[Axis], index: int, points: Array, least_order: float = 0.0
) -> Iterator[tuple[Term, Array]]:
    """Each term whose factor vanishes too slowly at some points of an axis, and those points.

    Every term counts as a derivative of at least `least_order`.
    """
    axis = axes[index]
    if axis.name not in formula.names or formula.size or formula.is_opaque:
        return
    where = {each.name: each.scan(_ELSEWHERE)[2] for each in axes}
    where[axis.name] = points + inward(axis, points) * np.where(points == 0, 1, np.abs(points)) * _BESIDE[:, None]
    for term, factor in partials(formula).items():
        operator = term.operators[index]
        order = max(least_order, operator.order.value)
        if operator.removes_coordinate or not order > 0 or axis.name not in factor.names or factor.size:
            continue
        at, near, far = np.abs(evaluate(with_trial_values(factor), where)) + np.zeros((len(_BESIDE), len(points)))
        with np.errstate(all="ignore"):
            powers = np.log2(far / near)
        if (is_slow := (at == 0) & (powers > _WHOLE) & (powers < order - _WHOLE)).any():
            yield term, points[is_slow]
