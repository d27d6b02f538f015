"""Riemann and Liouville's derivatives in space, in a form that keeps their digits.

Next to its wall a solution is a root of the distance, so its derivatives are huge, and cancel in Caputo's integral.

Method: for a point x, the elements nearer to the wall than x/2 are integrated by parts. They then act through the
solution's own small values, against the kernel's derivative. The rest keep Caputo's form, from that edge on.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fracreg.api import Array, Derivative, Expr, Fractional, Problem, Term, evaluate
from fracreg.language.domain import grid
from fracreg.language.from_end import FromEnd
from fracreg.language.operators import Points, RiemannLiouville
from fracreg.language.tree import ZERO, substitute
from fracreg.numerics.kernels import PowerLaw
from fracreg.numerics.mesh import Mesh
from fracreg.numerics.orders import ceiling

_POINTS, _ROUNDING = 13, 1e-13
"""Along each axis, at which two factors are compared, and the share within which they are the same."""


def _from_start(mesh: Mesh, points: Array, order: float) -> dict[int, Array]:
    top = ceiling(order)
    cut = (np.searchsorted(mesh.edges, (mesh.edges[0] + points) / 2, "right") - 1).clip(0, len(mesh) - 1)
    is_far = np.repeat(np.arange(len(mesh)) < cut[:, None], mesh.count, axis=1)
    matrices = {top: np.where(is_far, 0, mesh.convolution(points, PowerLaw(top - order)))}
    for level in range(top):
        factors = PowerLaw(level + 1 - order).values((points - mesh.edges[cut])[:, None])
        matrices[level] = factors * mesh.local_values(cut, -np.ones(len(points)))
    matrices[0] += np.where(is_far, mesh.convolution(points, PowerLaw(-order)), 0)
    return matrices


@dataclass(frozen=True)
class _Left(RiemannLiouville):
    def _matrices(self, mesh: Mesh, points: Array, where: Points) -> dict[int, Array]:
        return _from_start(mesh, points, self.alpha.value)


@dataclass(frozen=True)
class _Right(FromEnd):
    def _matrices(self, mesh: Mesh, points: Array, where: Points) -> dict[int, Array]:
        mirrored = _from_start(mesh.mirrored, -points, self.alpha.value)
        return {level: (-1) ** level * mesh.from_mirrored(rows) for level, rows in mirrored.items()}


def _as_whole(problem: Problem, term: Term, factors: Mapping[Term, Expr]) -> dict[Expr, Expr]:
    """What replaces Caputo's derivative and the terms of its wall, if they add up to Riemann and Liouville's."""
    space = problem.domain.line
    (name, start, stop), operator = problem.axes[space], term.operators[space]
    if not isinstance(operator, Fractional | FromEnd) or operator.at is not None or not operator.order.value > 0:
        return {}
    order, top = operator.order, ceiling(operator.order.value)
    whole, wall, side = (_Left(order), start, 1) if isinstance(operator, Fractional) else (_Right(order), stop, -1)
    at_wall = [term.along(space, Derivative(level, at=wall)) for level in range(top)]
    if any(each not in factors or factors[each].has_terms for each in (term, *at_wall)):
        return {}
    where = grid(problem.names, [axis.scan(_POINTS)[1:-1] for axis in problem.axes])
    for level, each in enumerate(at_wall):
        power = PowerLaw(level + 1 - order.value).values(side * (where[name] - wall))
        expected = side ** (top + level) * power * evaluate(factors[term], where)
        if not np.allclose(evaluate(factors[each], where), expected, _ROUNDING, 0):
            return {}
    return {term.expr: side**top * term.along(space, whole).expr} | {each.expr: ZERO for each in at_wall}


def with_whole_derivatives(problem: Problem) -> Problem:
    """An equivalent problem."""
    residuals = []
    for residual, factors in zip(problem.conservative, problem.partials, strict=True):
        found = {old: new for term in factors for old, new in _as_whole(problem, term, factors).items()}
        residuals.append(substitute(residual, found))
    return problem if residuals == problem.conservative else problem.restated(residuals)
