"""Even and odd modes, where two eigenvalues are so close that rounding mixes them, as in a double well.

Method: the reflection R and the eigenvalues Λ are matrices on such a group of modes. If they commute but for rounding,
the problem is symmetric, and its modes are their common eigenvectors.
"""

from collections.abc import Sequence

import numpy as np

from fracreg.api import Array
from fracreg_collocation.modes.search import ROUNDING, Found, orthonormal
from fracreg_collocation.solution import CollocationSolution

_PAIRED = 1e-4
"""Rounding barely mixes modes whose eigenvalues differ by a larger share."""
_MIRRORED = 1e-3
"""If two reflections give back a group of modes to within this, it holds its own mirror images."""


def _reflection(modes: Sequence[CollocationSolution]) -> Array:
    """With a row for each mode's mirror image, as a combination of the modes."""
    problem, mesh = modes[0].problem, modes[0].quadrature(0)

    def samples(points: Array) -> Array:
        values = [[mode.unresolved(name, [points]) for name in problem.outputs] for mode in modes]
        return np.asarray(np.nan_to_num(values) * np.sqrt(mesh.weights))

    own, (_, start, stop) = samples(mesh.nodes), problem.axes[0]
    centre = (start + stop) / 2 if problem.axes[0].bounded else np.average(mesh.nodes, weights=(own**2).sum((0, 1)))
    images = samples(2 * centre - mesh.nodes)
    return np.asarray(np.linalg.lstsq(own.reshape(len(modes), -1).T, images.reshape(len(modes), -1).T)[0].T)


def with_parity(found: Found, ties: Array) -> Found:
    """The modes on a line, made even or odd wherever they should be. Of two that tie, the even one comes first.

    `ties` tells which pairs count as one eigenvalue. Any mixture of those is a mode, so they need not commute.
    """
    values, vectors, shift = found.values.copy(), found.vectors.copy(), found.shift
    sizes = np.maximum(np.abs(values), shift.scale)
    groups = np.split(np.arange(len(values)), 1 + np.flatnonzero(np.abs(np.diff(values)) > _PAIRED * sizes[1:]))
    for group in (each for each in groups if len(each) > 1):
        reflection = _reflection([found.discrete.solution(each) for each in vectors[group]])
        middle, rounding = values[group].mean(), ROUNDING * sizes[group[0]]
        offsets = np.diag(values[group] - middle)
        mirrored = reflection @ offsets @ reflection
        is_closed = np.abs(reflection @ reflection - np.eye(len(group))).max() < _MIRRORED
        own_ties = ties[np.ix_(group, group)]
        if not (is_closed and (own_ties.all() or np.abs(mirrored - offsets).max() <= rounding)):
            continue
        symmetric = (offsets + mirrored) / 2
        ranks, columns = np.linalg.eig((shift.direction * symmetric - rounding * reflection).T)
        if np.iscomplexobj(ranks):  # Modes of one parity tie too, so any mixture of them will do.
            continue
        shares = columns.T[ranks.argsort()]
        values[group] = middle + np.diag(shares @ symmetric @ np.linalg.inv(shares))
        vectors[group] = orthonormal(found.discrete, shares @ vectors[group], own_ties)
    return found._replace(values=values, vectors=vectors)
