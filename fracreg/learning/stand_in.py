"""A table that stands in for a network whose code a result file cannot hold.

Method: a tensor product of piecewise Legendre series in the basis's own coordinates. Along each axis, every cell whose
last coefficients are not small is halved, until none is left or the table would be too large to save.
Cost: a few evaluations of the network at up to `_MOST_VALUES` points.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fracreg.arrays import Array
from fracreg.components.bases import Interval, Orders, Sampler
from fracreg.numerics.legendre import analysis, differentiation, vandermonde
from fracreg.numerics.mesh import Mesh

_NODES = {1: 24, 2: 24, 3: 28, 4: 22}
"""On a cell, by the number of axes. Most trained networks then need a few cells in a plane, and one or two beyond."""
_MOST_VALUES = 300_000
"""Which is 2.4 MB for each unknown."""
_RESOLVED = 1e-14
_NOISE = 1e-11
"""Last coefficients below this share of the values, which halving does not shrink, are the network's own rounding."""
_MOST_HALVINGS = 40
_SLACK = 1e-4
"""The share of an interval beyond its ends in which the series still serve, since a fit moves the charts a little."""
_AT_ONCE = 2_000_000
"""Entries of the largest array while it is evaluated."""


def _coefficients(sample: Sampler, meshes: Sequence[Mesh]) -> Array:
    """With two axes for each coordinate: the cell, and the degree."""
    values = sample((0,) * len(meshes), np.ix_(*(mesh.nodes for mesh in meshes)))
    series = values.reshape([size for mesh in meshes for size in (len(mesh), mesh.count)])
    for axis, mesh in enumerate(meshes):
        series = np.moveaxis(np.tensordot(analysis(mesh.count), series, (1, 2 * axis + 1)), 0, 2 * axis + 1)
    return series


def _tails(series: Array, axis: int) -> Array:
    """For each cell along an axis, its largest last coefficients, as a share of the largest of all."""
    last = np.moveaxis(np.abs(series), (2 * axis, 2 * axis + 1), (0, 1))[:, -2:]
    return np.asarray(last.reshape(len(last), -1).max(axis=1) / (np.abs(series).max() or 1))


@dataclass(frozen=True, eq=False)
class StandIn:
    """It is a `Sampler`, which is NaN outside the intervals."""

    meshes: Sequence[Mesh]
    series: Array

    @classmethod
    def of(cls, sample: Sampler, intervals: Sequence[Interval]) -> "StandIn":
        """As close to a function as its size allows."""
        count = _NODES[len(intervals)]
        meshes = [Mesh(np.array([each.start, *each.breakpoints, each.stop]), count) for each in intervals]
        if math.prod(len(mesh.nodes) for mesh in meshes) > _MOST_VALUES:
            meshes = [Mesh(mesh.edges[[0, -1]], count) for mesh in meshes]
        series, before = _coefficients(sample, meshes), math.inf
        for _ in range(_MOST_HALVINGS):
            tails = [_tails(series, axis) for axis in range(len(meshes))]
            worst = max(each.max() for each in tails)
            if not worst > _RESOLVED or before / 1.5 < worst < _NOISE:
                break
            finer = list(meshes)
            for axis in sorted(range(len(meshes)), key=lambda axis: -tails[axis].max()):
                middles = meshes[axis].place(np.zeros(1))[tails[axis] > max(_RESOLVED, worst**2)]
                finer[axis] = Mesh(np.union1d(meshes[axis].edges, middles), count)
                if math.prod(len(mesh.nodes) for mesh in finer) > _MOST_VALUES:
                    finer[axis] = meshes[axis]
            if list(map(len, finer)) == list(map(len, meshes)):
                break
            meshes, series, before = finer, _coefficients(sample, finer), worst
        return cls(meshes, series)

    def state(self, name: str) -> dict[str, Array]:
        """Its arrays, under keys that start with a name."""
        edges = {f"{name} edges {axis}": mesh.edges for axis, mesh in enumerate(self.meshes)}
        return {f"{name} series": self.series} | edges

    @classmethod
    def restore(cls, state: Mapping[str, Array], name: str) -> "StandIn":
        """The inverse of `state`."""
        series = state[f"{name} series"]
        return cls([Mesh(state[f"{name} edges {axis}"], size) for axis, size in enumerate(series.shape[1::2])], series)

    def __call__(self, order: Orders, coordinates: Sequence[Array]) -> Array:
        """A derivative at coordinates that broadcast together."""
        arrays = np.broadcast_arrays(*coordinates)
        flat, values = [each.ravel() for each in arrays], np.empty(arrays[0].size)
        located = [mesh.locate(points) for mesh, points in zip(self.meshes, flat, strict=True)]
        cells = np.ravel_multi_index([cell for cell, _ in located], [len(mesh) for mesh in self.meshes])
        step = _AT_ONCE // self.meshes[0].count ** max(len(self.meshes) - 1, 1)
        for cell in np.unique(cells):
            rows = np.flatnonzero(cells == cell)
            for part in np.array_split(rows, math.ceil(len(rows) / step)):
                values[part] = self._in_cell(order, [own[part[0]] for own, _ in located], [s[part] for _, s in located])
        for mesh, points in zip(self.meshes, flat, strict=True):
            slack = _SLACK * np.ptp(mesh.edges)
            values[(points < mesh.edges[0] - slack) | (points > mesh.edges[-1] + slack)] = np.nan
        return values.reshape(arrays[0].shape)

    def _in_cell(self, order: Orders, cell: Sequence[int], places: Sequence[Array]) -> Array:
        first, *rest = (
            vandermonde(own, mesh.count) @ differentiation(mesh.count, times) / mesh.half[index] ** times
            for mesh, times, index, own in zip(self.meshes, order, cell, places, strict=True)
        )
        block = self.series[tuple(each for index in cell for each in (index, slice(None)))]
        values = first @ block.reshape(len(block), -1)
        for table in rest:
            values = np.einsum("pi,pij->pj", table, values.reshape(*table.shape, -1))
        return np.asarray(values[:, 0])
