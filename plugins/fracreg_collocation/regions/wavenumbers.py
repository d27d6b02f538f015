"""The waves that a periodic axis must hold, although no error shows them missing.

Waves do not mix where coefficients are constant. So a grid that lacks the wave which grows fastest, or which has the
lowest eigenvalue, solves all its own waves exactly, and so does the next pass.
Method: the coefficients are frozen at a few points, and each operator is replaced by what it does to a wave.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigvals

from fracreg.api import Array, Expr, Problem, Term, evaluate
from fracreg.language.calculus import partial
from fracreg.language.operators import IDENTITY
from fracreg.language.survey import highest_value
from fracreg.language.tree import ZERO, number, rewrite
from fracreg.model.on_grids import action_of
from fracreg_collocation.modes.shift import first_shift

_WAVES = np.append(0, np.unique(np.geomspace(1, 4096, 60).astype(int)))
_SHARES = np.array([0.11, 0.37, 0.58, 0.83])
"""Of each axis, at which the coefficients are frozen. Each axis takes them in another order."""
_MARGIN = 1.4
"""The waves around the preferred one grow almost as fast."""
_ROUNDING = 1e-9


def _frozen(problem: Problem, formula: Expr) -> Array:
    """At the points, with the unknowns at their initial values, and an eigenvalue at 0."""

    def at_start(node: Expr) -> Expr | None:
        if problem.eigenvalues and node is problem.eigenvalues.leaf:
            return number(0)
        if node.kind != "term":
            return None
        name = node.content.unknown
        return problem.initial.get((name, 0), ZERO) if node.content == problem.term(name) else ZERO

    ranges = [(axis.start, axis.stop) for axis in problem.axes]
    for index, extent in zip(problem.domain.space.indices, problem.analysis.extents(), strict=True):
        ranges[index] = extent
    points = [low + (high - low) * np.roll(_SHARES, index) for index, (low, high) in enumerate(ranges)]
    return np.nan_to_num(evaluate(rewrite(formula, at_start), dict(zip(problem.names, points, strict=True))))


def _symbol(problem: Problem, term: Term, direction: int, wavenumbers: Array) -> Array:
    action = action_of(term, problem.domain.space)
    if action.across:
        return wavenumbers**action.alpha * bool(action.alpha and direction in action.across)
    return (1j * wavenumbers) ** action.orders[direction] * (sum(action.orders) == action.orders[direction])


def _pencil(problem: Problem, direction: int, wavenumbers: Array) -> Array:
    """A and B in (A + rate B) u = 0, by point and wavenumber. B has the eigenvalue, or the highest order in time."""
    size, time = len(problem.unknowns), problem.time
    pencil = np.zeros((2, len(_SHARES), len(wavenumbers), size, size), dtype=complex)
    for row, factors in enumerate(problem.partials):
        for term, factor in factors.items():
            if problem.eigenvalues:
                parts = [factor, partial(factor, problem.eigenvalues.leaf)]
            else:
                assert time is not None
                order = highest_value(term.operators[time].order, problem.axes)
                is_highest = order > 0 and math.ceil(order) >= problem.analysis.level(term.unknown, time)
                parts = [factor if term.operators[time] == IDENTITY else ZERO, factor if is_highest else ZERO]
            symbol = _symbol(problem, term, direction, wavenumbers)
            for matrix, part in zip(pencil, parts, strict=True):
                matrix[..., row, problem.unknowns.index(term.unknown)] += np.outer(_frozen(problem, part), symbol)
    return pencil


class Preferred(NamedTuple):
    """Along one axis. Both are 0 if the longest waves are preferred."""

    waves: float = 0.0
    """How many a grid must hold."""
    gain: float = 0.0
    """A bound on how much faster the best of them grows than the longest, or how much lower its eigenvalue is."""


def preferred_wave(problem: Problem, direction: int) -> Preferred:
    """The most that any of the points asks for."""
    region = problem.domain.space
    orders = {action_of(term, region).order for term in problem.terms} - {0}
    if (problem.time is None and not problem.eigenvalues) or (len(problem.unknowns) == 1 and len(orders) < 2):
        return Preferred()
    low, high = problem.analysis.extents()[direction]
    sign = -first_shift(problem).direction if problem.eigenvalues else 1.0
    stiffness, mass = _pencil(problem, direction, 2 * math.pi / (high - low) * _WAVES)
    found = Preferred()
    for own, weights in zip(stiffness, mass, strict=True):
        rates = sign * np.array([eigvals(-a, b) for a, b in zip(own, weights, strict=True)]).real
        rates = np.where(np.isfinite(rates), rates, -np.inf).max(axis=1)
        best = rates.max()
        is_peak = best - max(rates[0], rates[-1]) > _ROUNDING * abs(best)
        if is_peak and (problem.eigenvalues or best > 0):
            waves, gain = _MARGIN * _WAVES[rates.argmax()], _MARGIN * (best - rates[0])
            found = Preferred(max(found.waves, waves), max(found.gain, gain))
    return found
