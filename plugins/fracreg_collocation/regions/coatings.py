"""Layers of low conductance on a box, which hide errors from GMRES.

Averaged coefficients take a wrong drop across such a layer for a far smaller error, so the iteration could stop long
before it has met that mode. Layers that run across the whole box go into the preconditioner. For any other, the
iteration is told how small a singular value to expect.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from fracreg.api import Array
from fracreg.numerics.grids.elements import Elements
from fracreg.numerics.grids.layered import Layers
from fracreg.numerics.grids.line import on_axis
from fracreg_collocation.regions.rows import Part, Rows

_CONTRAST = 10.0
"""The iterations' margin covers any that is milder."""
_LEVELS = _CONTRAST ** -np.arange(1, 17)
"""Relative conductances, below each of which layers are sought."""
_NODE_SPACING = 0.01
"""Of a layer's thickness. An error that bends between its last two nodes shows by only this share."""
_FELT = 0.1
"""Of the tolerance: the least resistance of a layer that counts, relative to that of the box."""


def _gains(points: Array, conductances: Array, least_resistance: float) -> Iterator[float]:
    """For each layer along one line. The points are in widths, and the largest conductance is 1."""
    for level in _LEVELS[conductances.min() < _LEVELS].tolist():
        firsts, stops = np.flatnonzero(np.diff(np.pad(conductances < level, 1))).reshape(-1, 2).T
        for first, stop in zip(firsts.tolist(), stops.tolist(), strict=True):
            thickness, conductance = points[stop - 1] - points[first], conductances[first:stop].max()
            if conductance and thickness > least_resistance * conductance:
                yield float(_NODE_SPACING * (conductance + thickness))


def _conductances(rows: Rows, parts: Sequence[Part]) -> Iterator[tuple[int, Array]]:
    """For each flux that holds the slope along its own axis: that axis, and the size of the factor if it varies."""
    for _, term, factor, axis in parts if rows.grid.is_nodal else ():
        if axis is not None and np.size(factor) > 1 and rows.formulation.actions[term].orders[axis] and factor.any():
            yield axis, np.abs(rows.grid.full(factor))


def _by_point(rows: Rows, values: Array, axis: int) -> Array:
    """With a row for each point of one line."""
    return np.moveaxis(values, rows.grid.axis(axis), 0).reshape(len(rows.grid.lines[axis].points), -1)


def _profile(rows: Rows, values: Array, axis: int) -> Array:
    """The median across the other axes, over its largest."""
    profile = np.median(_by_point(rows, values, axis), axis=1)
    return np.asarray(np.maximum(profile / (profile.max() or 1), _LEVELS[-1]))


def layers_of(rows: Rows, parts: Sequence[Part], scale: Array | None) -> dict[int, Layers]:
    """By line, for one local equation of second order that is divided by a `scale`."""
    actions, found = rows.formulation.actions, {}
    if len(rows.walls) > 1 or any(
        actions[each.term].alpha or actions[each.term].order + (each.axis is not None) > 2 for each in parts
    ):
        return {}
    for axis, sizes in _conductances(rows, parts):
        profile = _profile(rows, sizes, axis)
        if isinstance(rows.grid.lines[axis], Elements) and profile.max() > _CONTRAST * profile.min():
            found[axis] = Layers(profile, np.ones(len(profile)) if scale is None else _profile(rows, scale, axis))
    return found


def least_gain(rows: Rows, parts: Sequence[Part], layers: dict[int, Layers]) -> float:
    """About the least singular value of the preconditioned Jacobian, or 1 if its `layers` leave out no other."""
    found = [1.0]
    for axis, sizes in _conductances(rows, parts):
        if axis in layers:
            sizes = np.maximum(sizes, _LEVELS[-1] * sizes.max()) / on_axis(
                layers[axis].conductances, rows.grid.axis(axis)
            )
        own, (low, high) = _by_point(rows, sizes, axis), rows.problem.analysis.extents()[axis]
        with np.errstate(all="ignore"):
            lowest = np.nanmin(own / own.max(axis=0), axis=1)
        found += _gains(rows.grid.lines[axis].points / (high - low), lowest, _FELT * rows.formulation.tolerance)
    return min(found)
