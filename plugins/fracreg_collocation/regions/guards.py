"""What the nodes of a grid cannot see: features of a formula between them, and modes that grow."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from fracreg.api import Array, Expr, Problem
from fracreg.language.cells import Side
from fracreg.language.features import Audit
from fracreg.language.operators import Operator
from fracreg.language.tree import substitute, symbol, walk
from fracreg.model.on_grids import gains_of
from fracreg.numerics import legendre
from fracreg.numerics.grids.grid import Action
from fracreg_collocation.marching.response import response_of
from fracreg_collocation.marching.system import Element, Growth
from fracreg_collocation.regions.plan import Plan
from fracreg_collocation.regions.rows import Linearisation, Rows
from fracreg_collocation.space.waves import Part, growth_of_waves, power_of_i

_COLUMNS = 48
"""The points at which a formula is followed through time, besides those of its features and its terms' extremes."""
_POINTS, _WAVENUMBERS = 100, 8
"""At which a system's coefficients are frozen."""
_ERROR_MARGIN = 100
"""Times the tolerance, within which a density counts as 0."""


class _Columns:
    """An audit in which the coordinates of space are terms, so that each point of a grid is a cell."""

    def __init__(self, problem: Problem, tolerance: float) -> None:
        self.names = {problem.term(f"coordinate {axis.name}"): axis.name for axis in problem.domain.space.axes}
        time = {problem.names[problem.time]} if problem.time is not None else set()
        analysis = problem.analysis
        roots = [*problem.residuals, *analysis.divisions, *(each.residual for each in analysis.wall_conditions)]
        varying = [node for node in walk(*roots) if node.function and (node.has_terms or node.names & time)]
        moved = {symbol(name): term.expr for term, name in self.names.items()}
        nodes = [substitute(node, moved) for node in varying if not holds_known(node)]
        self.audit = Audit([node for node in nodes if node.function], tolerance, windows=True)
        self.points = [each.point for each in problem.analysis.features]

    def leaves(self, rows: Rows, at: Linearisation) -> list[Array]:
        """Each of the audit's terms at the grid's points."""
        return [
            rows.grid.full(rows.coordinates[self.names[term]]) if term in self.names else at.values(term)
            for term in self.audit.terms
        ]


def holds_known(node: Expr) -> bool:
    """A fractional operator on a formula reads the coordinates itself. Its formula was searched when it was read."""
    return any(each.kind == "known" for each in walk(node))


_columns = lru_cache(maxsize=4)(_Columns)


def _nearest(rows: Rows, point: Mapping[str, float]) -> int:
    squares = sum((each - point[name]) ** 2 for name, each in rows.coordinates.items() if name in point)
    return int(rows.grid.full(squares).argmin())


def share_before_feature(rows: Rows, at: Linearisation, element: Element, time: str) -> float | None:
    """The share of an element in time before a formula does something that its nodes miss, if one does."""
    columns = _columns(rows.problem, rows.formulation.tolerance)
    if not columns.audit:
        return None
    size, count = rows.grid.full(0).size, len(element.times)
    leaves = [np.broadcast_to(each.reshape(-1, size), (count, size)) for each in columns.leaves(rows, at)]
    chosen = [
        *np.random.default_rng(0).integers(size, size=_COLUMNS),
        *(_nearest(rows, each) for each in columns.points[:_COLUMNS]),
    ]
    for values in leaves:
        chosen += [values[-1].argmin(), values[-1].argmax(), np.ptp(values, axis=0).argmax()]
    start = np.full(len(chosen), element.start)
    side = Side(time, start, start + element.offsets[-1], legendre.radau(count), element.stretch)
    places = [find.places[0] for find in columns.audit.hidden([side], [each[:, chosen].T for each in leaves])]
    return ((1 + min(places)) / 2) ** (1 / element.stretch) if places else None


def has_lost_barriers(density: Array, tolerance: float) -> bool:
    """Whether a density on a ring has two peaks or more, and is nothing but its own error between each two."""
    size = density.max()
    if density.ndim > 1 or density.min() < -_ERROR_MARGIN * tolerance * size:
        return False
    is_peak = density[(density <= 0) | (density > _ERROR_MARGIN * tolerance * size)] > 0
    return bool((is_peak & ~np.roll(is_peak, 1)).sum() > 1)


def _has_bands(rows: Rows) -> bool:
    """Whether it is a system or of a high order, so that short waves may grow while long ones do not."""
    return len(rows.walls) > 1 or max(action.order for action in rows.formulation.actions.values()) > 2


def _squared_wavenumbers(rows: Rows, plan: Plan) -> Array:
    """The lowest that the walls allow, any that a wall feeds, and for a system or a high order, more."""
    problem, widths = rows.problem, [span.width for span in plan.spans]
    is_bounded = all(axis.bounded for axis in problem.axes)
    lowest = min(
        sum((math.pi / 2 * ends.count(math.inf) / width) ** 2 for ends, width in zip(walls, widths, strict=True))
        for walls in rows.walls.values()
    )
    squares = [lowest * is_bounded]
    for condition in (each for each in problem.analysis.wall_conditions if each.natural):
        if (gain := -np.nan_to_num(gains_of(problem, condition)).min()) > 0:
            squares.append(-len(rows.names) * gain * (gain + 2 / min(widths)))
    if _has_bands(rows):
        squares += (
            np.geomspace(math.pi, math.pi * max(rows.grid.shape), _WAVENUMBERS) ** 2 / max(widths) ** 2
        ).tolist()
    return np.array(squares)


def _power_of(action: Action, is_system: bool) -> tuple[complex, float]:
    """The factor and the power of the wavenumber in what an operator does to waves along the diagonal.

    The factor is 0 for one that only carries a wave. In a system that may make it grow.
    """
    if action.alpha:
        return 1.0, action.alpha
    if action.across or (not is_system and any(order % 2 for order in action.orders)):
        return 0.0, 0.0
    order = sum(action.orders)
    return power_of_i(order) / len(action.orders) ** (order / 2), order


def frozen_growth(
    rows: Rows, plan: Plan, slopes: Sequence[Any], orders: Mapping[Operator, float], horizon: float
) -> Growth:
    """At the last node of an element, given the slopes of the equations."""
    problem, formulation, shape = rows.problem, rows.formulation, rows.grid.full(0).shape
    assert problem.time is not None
    at_end = [slope[-1] if np.ndim(slope) > len(shape) else slope for slope in slopes]
    varying = [np.broadcast_to(each, shape) for each in at_end if np.size(each) > 1]
    chosen = [int(pick(each)) for each in varying for pick in (np.argmin, np.argmax)] or [0]
    if len(varying) > 1:
        chosen += np.random.default_rng(0).integers(math.prod(shape), size=_POINTS).tolist()
    squares, places = _squared_wavenumbers(rows, plan), np.unravel_index(chosen, shape)
    parts, volume = [], math.prod(span.width for span in plan.spans)
    for (row, term), slope in zip(formulation.entries, at_end, strict=True):
        entry = row, problem.unknowns.index(term.unknown), orders[term.operators[problem.time]]
        action = formulation.actions[term]
        is_total = bool(action.across) and not action.alpha
        on_wave = _power_of(action, len(problem.unknowns) > 1)
        response = response_of(problem, term.operators[problem.time])
        parts.append(Part(entry, np.broadcast_to(slope, shape)[places], *on_wave, volume * is_total, response))
    return growth_of_waves(
        parts, np.emath.sqrt(squares), max(span.width for span in plan.spans), horizon, _has_bands(rows)
    )
