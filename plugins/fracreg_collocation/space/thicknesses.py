"""The thicknesses of the layers that the equations can have at a point.

Method: with the coefficients frozen, and each derivative in time replaced by one over the time that passes, the
equations have solutions exp(zx). Each root z is a layer of thickness 1/|z|, whatever balance of terms it comes from:
diffusion, screening, drift, or several unknowns together.
"""

import numpy as np

from fracreg.api import Array, Laplacian, Problem, Term, evaluate
from fracreg.language.operators import IDENTITY
from fracreg.language.survey import highest_value
from fracreg.model.conditions import Condition
from fracreg.numerics.newton import finite
from fracreg_collocation.marching.growth import Symbol
from fracreg_collocation.space.roles import owners_of

BESIDE = 1e-9
"""The share of the width at which a formula is read on each side of a point."""
SHARES = np.array([0.11, 0.37, 0.5, 0.83])
"""Of each other axis, at which a formula is read. Each axis takes them in another order."""


def inward(problem: Problem, condition: Condition) -> tuple[float, int] | None:
    """The wall at which a condition holds, and the side on which the domain lies."""
    _, start, stop = problem.axes[condition.axis]
    return (start, 1) if condition.positions == {start} else (stop, -1) if condition.positions == {stop} else None


def lines_along(problem: Problem, axis: int) -> dict[str, Array]:
    """A few lines along an axis of space, as the other coordinates in columns. A ball has only a diameter."""
    region, lines = problem.domain.space, {}
    for index, (low, high) in zip(region.indices, problem.analysis.extents(), strict=True):
        shares = np.array([0.5]) if region.ball else np.roll(SHARES, index)
        if index != axis:
            lines[problem.names[index]] = (low + (high - low) * shares)[:, None]
    return lines


def extent_along(problem: Problem, axis: int) -> tuple[float, float]:
    """An axis of space, or the part of an infinite one where the data lie."""
    return problem.analysis.extents()[problem.domain.space.indices.index(axis)]


def _order_across(problem: Problem, term: Term, axis: int) -> float | None:
    """A term's order along an axis. None if it makes nothing of a layer that varies along that axis alone."""
    operator, indices = term.operators[axis], problem.domain.space.indices
    if isinstance(operator, Laplacian):  # Below order 1, a corner loses as much as it would in a thicker layer.
        return max(operator.order.value, 1)
    if operator.removes_coordinate or any(term.operators[each] != IDENTITY for each in indices if each != axis):
        return None
    return highest_value(operator.order, problem.axes)


def thicknesses(problem: Problem, axis: int, points: Array, duration: float) -> Array:
    """Those of the layers that may form within a time, with a row for each point. The unknowns are as they start."""
    where = {**lines_along(problem, axis), problem.names[axis]: points[None]}
    if problem.time is not None:
        where[problem.names[problem.time]] = problem.axes[problem.time].start + duration * SHARES[:, None]
    entries, columns = [], []
    for row, factors in enumerate(problem.partials):
        for term, factor in factors.items():
            if (order := _order_across(problem, term, axis)) is None:
                continue
            values = np.broadcast_to(evaluate(problem.analysis.near_start(factor), where), (len(SHARES), len(points)))
            in_time = 0 if problem.time is None else highest_value(term.operators[problem.time].order, problem.axes)
            entries.append((row, problem.unknowns.index(term.unknown), order))
            columns.append(finite(values).T.ravel() * (1j / duration) ** in_time)  # No reaction cancels this rate.
    table, slopes = np.array(entries).reshape(-1, 3), np.transpose(columns)
    # Each unknown counts alone too, since the roots of the whole are lost where one of them does not spread.
    owners = owners_of(problem) if len(problem.unknowns) > 1 else None
    groups = [np.ones(len(table), dtype=bool)]
    for row, name in enumerate(owners or ()):
        groups.append((table[:, 0] == row) & (table[:, 1] == problem.unknowns.index(name)))
    roots = [np.zeros((len(SHARES) * len(points), 1))]
    with np.errstate(all="ignore"):
        for own in filter(np.any, groups):
            roots.append(Symbol(table[own, 0], table[own, 1], table[own, 2].tolist()).magnitudes(slopes[:, own]))
        return np.asarray(1 / np.hstack(roots).reshape(len(points), -1))
