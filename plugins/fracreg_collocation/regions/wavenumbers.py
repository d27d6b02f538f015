"""The waves that an axis must hold, although no error shows them missing.

Waves do not mix where coefficients are constant. So a grid that lacks the wave which grows fastest, which has the
lowest eigenvalue, or which a faint forcing drives in resonance, solves all its own waves exactly, as does the next.
Method: the coefficients are frozen at a few points, and each operator is replaced by what it does to a wave.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigvals

from fracreg.api import Array, Expr, Problem, Term, evaluate
from fracreg.language.calculus import partial
from fracreg.language.operators import IDENTITY, Delayed
from fracreg.language.survey import highest_value
from fracreg.language.tree import ZERO, number, rewrite
from fracreg.model.on_grids import action_of
from fracreg_collocation import forcing
from fracreg_collocation.marching.growth import SHARP

_WAVES = np.append(0, np.unique(np.geomspace(1, 4096, 60).astype(int)))
_SHARES = np.array([0.11, 0.37, 0.58, 0.83])
"""Of each axis, at which the coefficients are frozen. Each axis takes them in another order."""
_MARGIN = 1.4
"""The waves around the preferred one grow almost as fast."""
_IN_TUNE = 2.5
"""A wave resonates only if its rate is accurate, which takes so many times the nodes that merely hold it."""
_ROUNDING = 1e-6
"""The share of a rate by which a peak must stand out. Short waves leave the small rates few digits."""
_LEAST_KNOWN = 3
_NODES_PER_WAVE = 4
"""Polynomials need π. The mesh is refined further once the wave shows."""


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


def _symbol(problem: Problem, term: Term, waves: Array) -> Array:
    """For wave vectors with a row for each axis of space."""
    action = action_of(term, problem.domain.space)
    if action.across:
        return np.asarray(np.linalg.norm(waves[list(action.across)], axis=0) ** action.alpha * bool(action.alpha))
    return np.asarray(np.prod((1j * waves) ** np.array(action.orders)[:, None], axis=0))


def _rays(problem: Problem, direction: int) -> list[Array]:
    """Wave vectors that lengthen along one axis: alone, with half a wave between any walls, and along diagonals."""
    region, widths = problem.domain.space, np.diff(problem.analysis.extents())
    along = 2 * math.pi / widths[direction] * _WAVES
    alone = np.outer(np.eye(len(widths))[direction], along)
    others = [index for index in range(len(widths)) if index != direction]
    walled = [index for index in others if region.axes[index].bounded and not region.periodic[index]]
    rays = [alone + math.pi / widths * np.isin(np.arange(len(widths)), walled)[:, None]] if walled else []
    for index in (each for each in others if region.periodic[each]):
        rays += [alone + sign * np.outer(np.eye(len(widths))[index], along) for sign in (1, -1)]
    return [alone, *rays]


def _coefficients(problem: Problem, term: Term, factor: Expr, frequency: float) -> list[Array]:
    """A term's parts in A and in B, at the points."""
    frozen = _frozen(problem, factor)
    if problem.eigenvalues:
        return [frozen, _frozen(problem, partial(factor, problem.eigenvalues.leaf))]
    if problem.time is None:
        bends = action_of(term, problem.domain.space).order > 0
        return [frozen * (not bends), frozen * bends]
    operator = term.operators[problem.time]
    order = highest_value(operator.order, problem.axes)
    is_highest = order > 0 and math.ceil(order) >= problem.analysis.level(term.unknown, problem.time)
    if not frequency:
        return [frozen * (operator == IDENTITY), frozen * is_highest]
    swinging = frozen * (1j * frequency) ** order * (order >= 0 and not isinstance(operator, Delayed))
    return [swinging * (not is_highest), swinging * is_highest]


def _pencils(problem: Problem, direction: int, frequency: float = 0.0) -> list[Array]:
    """A and B in (A + rate B) u = 0, by wavenumber, for each distinct ray and point.

    B has the eigenvalue, or the highest order in time. With a `frequency`, each operator in time is replaced by what it
    does to an oscillation, so a wave with a rate of 1 is in resonance. So it is in a steady problem, where B has the
    derivatives.
    """
    size, rays = len(problem.unknowns), _rays(problem, direction)
    pencils = np.zeros((len(rays), len(_SHARES), 2, len(_WAVES), size, size), dtype=complex)
    for row, factors in enumerate(problem.partials):
        for term, factor in factors.items():
            coefficients = _coefficients(problem, term, factor, frequency)
            symbols = [_symbol(problem, term, ray) for ray in rays]
            pencils[..., row, problem.unknowns.index(term.unknown)] += np.einsum("mp,rw->rpmw", coefficients, symbols)
    return list({each.tobytes(): each for on_ray in pencils for each in on_ray}.values())


def _rates(stiffness: Array, mass: Array) -> Array:
    """With a row for each wavenumber."""
    return np.array([eigvals(-a, b) for a, b in zip(stiffness, mass, strict=True)])


class Preferred(NamedTuple):
    """What the waves along one axis ask for."""

    waves: float
    """How many a grid must hold."""
    direction: float
    """For an eigenproblem, 1 if the eigenvalues rise without bound, and -1 if they fall."""
    lowest: float
    """That direction times the lowest eigenvalue of any wave."""
    gain: float
    """A bound on how much lower that is than the longest wave's."""


def _preferred(problem: Problem, stiffness: Array, mass: Array) -> Preferred | None:
    """At one point and along one ray. Any peak of the rates counts, since a second one holds the next eigenvalues."""
    rates = _rates(stiffness, mass).real
    rates[~np.isfinite(rates)] = np.nan
    if (known := np.isfinite(rates).any(axis=1)).sum() < _LEAST_KNOWN:
        return None
    rates, waves = rates[known], _WAVES[known]
    direction = float(np.sign(rates[len(rates) // 2 :].flat[np.nanargmax(np.abs(rates[len(rates) // 2 :]))]))
    rates = np.nanmax(-direction * rates if problem.eigenvalues else rates, axis=1)
    is_peak = rates[1:-1] - np.maximum(rates[:-2], rates[2:]) > _ROUNDING * np.abs(rates[1:-1])
    if not len(peaks := waves[1:-1][is_peak & (bool(problem.eigenvalues) | (rates[1:-1] > 0))]):
        return None
    gain = min(rates.max() - rates[0], abs(rates.max()) + abs(rates[1:-1][is_peak]).max())
    return Preferred(_MARGIN * peaks[-1], direction, -rates.max(), _MARGIN * gain)


def _resonances(problem: Problem, direction: int, frequency: float) -> Array:
    """The numbers of waves at which a barely damped rate has just passed 1, or for a wave that runs backward, -1."""
    found = np.zeros(len(_WAVES) - 1, dtype=bool)
    for stiffness, mass in _pencils(problem, direction, frequency):
        rates = _rates(stiffness, mass)
        counts = bool(frequency) | (rates.real > 0)  # In a steady problem, a negative rate is a mode that decays.
        rings = counts & (np.abs(rates.real) > SHARP / 2 * np.abs(rates.imag))
        is_above = counts & (np.abs(rates) > 1)
        found |= (np.diff(is_above.sum(axis=1)) != 0) & rings.any(axis=1)[1:]
    return np.asarray(_WAVES[1:][found])


def _resonant_waves(problem: Problem, direction: int) -> float:
    """How many an axis must hold for the shortest that a source or a periodic term drives in resonance."""
    if problem.eigenvalues or not problem.domain.space.axes[direction].bounded:
        return 0.0
    if problem.time is None:
        return _IN_TUNE * float(_resonances(problem, direction, 0.0).max(initial=0))
    (_, start, stop), found = problem.axes[problem.time], [0]
    for frequency in forcing.frequencies(problem, problem.time):
        # A wave resonates only once it has crossed the axis, which takes a period for each wavelength.
        waves = _resonances(problem, direction, frequency)
        found += waves[waves < _MARGIN * frequency * (stop - start) / (2 * math.pi)].tolist()
    return _IN_TUNE * max(found)


def needed_waves(problem: Problem, direction: int, may_grow: bool = True) -> float:
    """How many an axis must hold. Unless a mode `may_grow`, only resonance counts."""
    preferred = [each.waves for each in preferred_waves(problem, direction)] if may_grow else []
    return max([_resonant_waves(problem, direction), *preferred])


def edges_for_waves(problem: Problem, direction: int, edges: Array, degree: int, may_grow: bool) -> Array:
    """New edges for those elements of an axis that are too long to hold the waves that it needs."""
    with np.errstate(all="ignore"):
        if not (waves := needed_waves(problem, direction, may_grow)):
            return np.empty(0)
    low, high = problem.analysis.extents()[direction]
    longest, within = (high - low) / waves * degree / _NODES_PER_WAVE, np.unique(edges.clip(low, high))
    parts = [
        np.linspace(left, right, math.ceil((right - left) / longest) + 1)[1:-1] for left, right in pairwise(within)
    ]
    return np.concatenate([[], *parts])


def preferred_waves(problem: Problem, direction: int) -> list[Preferred]:
    """It is empty if the longest waves are preferred everywhere."""
    orders = {action_of(term, problem.domain.space).order for term in problem.terms} - {0}
    if (problem.time is None and not problem.eigenvalues) or (len(problem.unknowns) == 1 and len(orders) < 2):
        return []
    pencils = _pencils(problem, direction)
    return [found for stiffness, mass in pencils if (found := _preferred(problem, stiffness, mass))]
