"""Where along an infinite axis a problem's data lie.

Method: each profile is sampled on cells that double outward, and at the narrow features that bounds find between them.
The range where it is large is then sampled again between its nearest small samples, until enough samples lie inside.
"""

import math
from collections.abc import Sequence

import numpy as np

from fracreg.arrays import Array
from fracreg.language.domain import Axis, grid
from fracreg.language.landmarks import landmarks
from fracreg.language.program import evaluate
from fracreg.language.switches import breakpoints
from fracreg.language.tree import Expr, walk

_UNIT = 1.0
"""The scale of a problem whose data give none."""
_CELL_SAMPLES = 8
_OTHER_SAMPLES, _OTHER_INFINITE_SAMPLES = 9, 21
_ZOOM_SAMPLES = 257
_ENOUGH = 64
"""Samples inside the range, which then fix its ends to about 2% of its length."""
_ZOOMS = 8
"""Each magnifies by up to 128, so these reach the spacing of floats."""
_RAISED = 1e-3
"""Of its peak."""
_DECAYED = 1e-3
"""A profile that is above this share of its peak at the far ends, as a constant is, has no extent."""


def _across(axis: Axis) -> Array:
    """Where a profile is sampled along an axis other than the one that is searched."""
    return axis.scan(_OTHER_SAMPLES if axis.bounded else _OTHER_INFINITE_SAMPLES)


def _profile_range(profile: Expr, axes: Sequence[Axis], line: int, share: float) -> tuple[float, float] | None:
    axis, marks = axes[line], landmarks([profile], axes)
    others = [np.union1d(_across(each), found) for each, found in zip(axes, marks, strict=True)]
    others = [each if name in profile.names else each[:1] for each, (name, *_) in zip(others, axes, strict=True)]

    def sizes(points: Array) -> Array:
        where = grid(
            [each.name for each in axes], [points if index == line else each for index, each in enumerate(others)]
        )
        values = np.moveaxis(np.abs(evaluate(profile, where)), line, 0).reshape(len(points), -1)
        return np.asarray(np.where(np.isfinite(values), values, 0).max(axis=1))

    edges = np.unique(np.concatenate([axis.cells(1), marks[line], breakpoints(walk(profile), [], axis)]))
    points = np.unique(np.linspace(edges[:-1], edges[1:], _CELL_SAMPLES + 1))
    values = sizes(points)
    far = values[[index for index, end in ((0, axis.start), (-1, axis.stop)) if math.isinf(end)]]
    if not far.max() < _DECAYED * values.max():
        return None
    for _ in range(_ZOOMS):
        first, last = np.flatnonzero(values >= share * values.max())[[0, -1]]
        bracket = points[max(first - 1, 0)], points[min(last + 1, len(points) - 1)]
        if points[last] - points[first] > (1 - 2 / _ENOUGH) * (bracket[1] - bracket[0]):
            break
        points = np.union1d(points[first : last + 1], np.linspace(*bracket, _ZOOM_SAMPLES))
        values = sizes(points)
    return float(bracket[0]), float(bracket[1])


def bump_ends(function: Expr, axes: Sequence[Axis], line: int) -> tuple[float, ...]:
    """The ends of the stretch of an infinite axis on which a function is raised, if it fades beyond."""
    return _profile_range(function, axes, line, _RAISED) or ()


def extent_of(
    profiles: Sequence[Expr], axes: Sequence[Axis], line: int, share: float, wells: Array, width: float | None
) -> tuple[float, float]:
    """A bounded axis itself. Otherwise its finite end, any wells, and where a profile is above a share of its peak.

    `wells` are the places along it at which an eigenproblem's modes may gather, and `width` is about theirs.
    """
    axis = axes[line]
    if axis.bounded:
        return axis.start, axis.stop
    ranges = [_profile_range(each, axes, line, share) for each in profiles if axis.name in each.names]
    ends = [end for found in ranges if found for end in found]
    width = width or _UNIT
    middles = wells if np.abs(wells - axis.origin).max(initial=0) > width else np.array([axis.origin])
    ends = ends or [max(middles.min() - width, axis.start), min(middles.max() + width, axis.stop)]
    return min(ends + axis.finite_ends), max(ends + axis.finite_ends)
