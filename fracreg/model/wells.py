"""Where the modes of an eigenproblem on an infinite domain lie: in the lowest wells of its potential."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fracreg.arrays import Array
from fracreg.language.calculus import partial
from fracreg.language.domain import grid
from fracreg.language.operators import Laplacian
from fracreg.language.program import evaluate
from fracreg.language.tree import ZERO, Expr, Term, substitute
from fracreg.language.vocabulary import is_periodic

if TYPE_CHECKING:
    from fracreg.model.problem import Problem

_POINTS = (2001, 401, 81)
_MOST_WELLS = 4
"""Besides one for each mode."""
_FURTHEST, _ROUNDING = 1e12, 1e-9
"""A line is searched this far, for wells that are deeper than this share of the potential."""
_WIDTHS = 2.0 ** np.arange(-80, 80)
"""From below a nucleus to beyond a galaxy, in metres."""


def _order(term: Term) -> float:
    fractional = [each.order.value for each in term.operators if isinstance(each, Laplacian)]
    return fractional[0] if fractional else sum(each.local_order or 0 for each in term.operators)


class _Energies(NamedTuple):
    """The parts of an equation over the weight of its eigenvalue, with the sign for which modes gather in a well."""

    potential: Array
    stiffness: Array
    order: float


def _energies(problem: Problem, row: int, where: dict[str, Array]) -> _Energies | None:
    """None if the potential is constant."""
    assert problem.eigenvalues is not None
    leaf, factors = problem.eigenvalues.leaf, problem.partials[row]
    highest = max(factors, key=_order)
    plain: Expr = factors.get(problem.term(highest.unknown), ZERO)
    if not plain.names:
        return None
    is_laplacian = any(isinstance(each, Laplacian) for each in highest.operators)
    stiffness = evaluate(factors[highest], where) * (1 if is_laplacian else math.cos(math.pi * _order(highest) / 2))
    weight = np.abs(evaluate(partial(plain, leaf), where))
    with np.errstate(all="ignore"):
        potential = np.sign(stiffness) * evaluate(substitute(plain, {leaf: ZERO}), where) / weight
        return _Energies(np.nan_to_num(potential, nan=np.finfo(float).max), np.abs(stiffness) / weight, _order(highest))


def mode_width(problem: Problem, axis: int, wells: Array) -> float | None:
    """About the lowest mode's along an axis: the least over which the potential varies as much as bending costs."""
    centre = wells[0] if len(wells) else [each.origin for each in problem.axes]
    side = 1 if math.isinf(problem.axes[axis].stop) else -1
    where = {name: np.full(len(_WIDTHS), place) for name, place in zip(problem.names, centre, strict=True)}
    where[problem.names[axis]] += side * _WIDTHS
    for row in range(len(problem.partials)):
        if energies := _energies(problem, row, where):
            with np.errstate(all="ignore"):
                binds = np.abs(np.diff(energies.potential)) > (energies.stiffness / _WIDTHS**energies.order)[1:]
            if binds.any() and not binds[0]:
                return float(_WIDTHS[binds.argmax()])
    return None


def _far_out(problem: Problem, scan: Array, end: int) -> Array:
    """Points of a line beyond one end of a scan, if the potential has a well there that is no mere rounding."""
    (axis,) = problem.axes
    if not (math.isinf(axis[1:][end]) and abs(scan[end] - axis.origin) < _FURTHEST):
        return np.empty(0)
    points = axis.origin + np.geomspace(1, _FURTHEST / abs(scan[end] - axis.origin), _POINTS[0])[1:] * (
        scan[end] - axis.origin
    )
    for row in range(len(problem.partials)):
        nearest = _energies(problem, row, {axis.name: points[:1]})
        if nearest is None or nearest.potential[0] == np.finfo(float).max:  # Nothing tunnels through that.
            continue
        if energies := _energies(problem, row, {axis.name: points}):
            potential, bottom = energies.potential, energies.potential.argmin()
            rim = min(potential[: bottom + 1].max(), potential[bottom:].max())
            binding = energies.stiffness[bottom] / abs(points[bottom] - axis.origin) ** energies.order
            if rim - potential[bottom] > max(binding, _ROUNDING * abs(rim)):
                return np.asarray(points)
    return np.empty(0)


def wells_of(problem: Problem) -> Array:
    """A row of coordinates for the bottom of each."""
    from scipy import ndimage

    assert problem.eigenvalues is not None
    count = _POINTS[len(problem.axes) - 1]
    scans = [problem.analysis.scan(index, axis.scan(count)) for index, axis in enumerate(problem.axes)]
    if len(scans) == 1 and not any(map(is_periodic, problem.analysis.nodes)):  # Those have wells without end.
        scans = [np.concatenate([_far_out(problem, scans[0], 0)[::-1], scans[0], _far_out(problem, scans[0], -1)])]
    is_far = np.zeros([len(each) for each in scans], dtype=bool)
    for index, axis in enumerate(problem.axes):
        np.moveaxis(is_far, index, 0)[[end for end in (0, -1) if math.isinf(axis[1:][end])]] = True
    wells: list[list[float]] = []
    for row in range(len(problem.partials)):
        if (energies := _energies(problem, row, grid(problem.names, scans))) is None:
            continue
        potential = energies.potential
        labels, found = ndimage.label(potential == ndimage.minimum_filter(potential, 3))
        inner = np.setdiff1d(np.arange(1, found + 1), labels[is_far])
        bottoms = sorted(ndimage.minimum_position(potential, labels, inner) if len(inner) else [], key=potential.item)
        lowest = bottoms[: _MOST_WELLS + problem.eigenvalues.number]
        wells += [[scan[index] for scan, index in zip(scans, each, strict=True)] for each in lowest]
    return np.reshape(wells, (-1, len(scans)))
