"""The modes that grow in a problem in space and time.

Method: the coefficients are frozen at each point, and each operator in space is replaced by what it does to a wave. A
wall that gives out more the more there is holds a mode that decays into the region, with an imaginary wavenumber.
Cost: one small eigenvalue problem for each point and wavenumber.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fracreg.api import Array, Laplacian
from fracreg.language.operators import Operator
from fracreg.numerics.newton import finite
from fracreg_collocation.marching.growth import Symbol, fastest_growing
from fracreg_collocation.marching.system import Growth

if TYPE_CHECKING:
    from fracreg_collocation.space.lines import LinesSystem

_WAVENUMBERS = 8
_POINTS = 48
_MOST_TURNS = 2000
"""Frozen coefficients overstate growth where drift or diffusion carries a mode away, so this caps speed times time."""


def _squared_wavenumbers(system: LinesSystem) -> Array:
    """The lowest that the walls allow, and for a system or a high order, more."""
    problem, space, layout = system.problem, system.formulation.space, system.layout
    conditions = problem.conditions_on(space)
    walls = sum(all(term.operators[space].local_order == 0 for term in each.factors) for each in conditions)
    lowest = math.pi / 2 * min(walls // len(problem.unknowns), 2) / layout.width if layout.axis.bounded else 0.0
    if len(problem.unknowns) == 1 and problem.analysis.level(problem.unknowns[0], space) <= 2:
        return np.array([lowest**2])
    higher = np.geomspace(math.pi / layout.width, layout.count / np.median(layout.lengths), _WAVENUMBERS)
    return np.asarray(np.append(lowest, higher) ** 2)


def _at_walls(system: LinesSystem, slopes: Sequence[Any]) -> list[float]:
    """The squared wavenumber at each wall where the outward slope rises with the value."""
    formulation, layout = system.formulation, system.layout
    factors: dict[tuple[int, float], dict[int | None, float]] = {}
    for (row, term), slope in zip(formulation.program.entries, slopes, strict=True):
        if term < len(formulation.terms) and (operator := system.rows.operators[term]).at is not None:
            factors.setdefault((row, operator.at), {})[operator.local_order] = float(np.ravel(slope)[-1])
    squares = []
    for (_, wall), own in factors.items():
        gain = -own.get(0, 0) / (own.get(1) or math.inf) * (-1 if wall == layout.axis.start else 1)
        if gain > 0:  # The root of k tanh(k width) = gain is below this.
            squares.append(-gain * (gain + 1 / layout.width))
    return squares


def _symbol(operator: Operator, squares: Array) -> Array:
    """What an operator does to waves with these squared wavenumbers. One that only carries a wave counts as 0."""
    if isinstance(operator, Laplacian):
        return np.asarray(np.sign(squares) * np.abs(squares) ** (operator.order.value / 2))
    if operator.local_order is None or operator.local_order % 2 or operator.at is not None:
        return 0 * squares
    return np.asarray((-squares) ** (operator.local_order // 2))


def frozen_growth(
    system: LinesSystem, slopes: Sequence[Any], orders: Mapping[Operator, float], horizon: float
) -> Growth:
    """At the last node of an element, given the slopes of the equations and conditions by their terms."""
    formulation, count = system.formulation, len(system.discretisation.points)
    squares = np.append(_squared_wavenumbers(system), _at_walls(system, slopes))
    chosen = slice(None) if len(system.blocks) == 1 else slice(None, None, count // _POINTS + 1)
    entries, columns = [], []
    for (row, term), slope in zip(formulation.program.entries, slopes, strict=True):
        if row < len(system.blocks) and term < len(formulation.terms):
            at_end = np.broadcast_to(slope[-1] if np.ndim(slope) == 2 else slope, count)[chosen]
            columns.append(np.outer(_symbol(system.rows.operators[term], squares), at_end).ravel())
            entries.append((row, system.term_keys[term][0], orders[system.time_operators[term]]))
    return growth_of_waves(entries, columns, horizon)


def growth_of_waves(entries: Sequence[tuple[int, int, float]], columns: Sequence[Array], horizon: float) -> Growth:
    """From each term's equation, unknown and order in time, and its coefficient for each point and wave."""
    modes = Symbol(*zip(*entries, strict=True)).modes(finite(np.column_stack(columns)))
    speed = min(fastest_growing(modes, horizon), _MOST_TURNS / horizon)
    return Growth(speed, min(float(modes.real.max()), speed))
