"""The radii at which a density is held.

Node i lies at i + 1/2 in a coordinate ξ, and owns the cell from i to i + 1. There a function is the polynomial through
the nearest nodes, mirrored at the origin. The radius is width · sinh(y), where y is a smooth function of ξ. What is
interpolated is u over an envelope that has the tail of the jumps.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import polynomial
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import csr_array

from fracreg.api import Array

MOST_NODES = 1200
"""A pass with so many takes about half a minute."""
SIDE = 6
"""Nodes on each side of a polynomial's middle one."""
_OFFSETS = np.arange(-SIDE, SIDE + 1)
TAYLOR = np.array(
    [
        polynomial.polyfromroots(_OFFSETS[k != _OFFSETS]) / np.prod(k - _OFFSETS[k != _OFFSETS], dtype=float)
        for k in _OFFSETS
    ]
).T
"""From a polynomial's values to its coefficients about the middle node, by power."""
_LONGEST_STEP = 0.35
"""In y. Even a power of the radius needs so many nodes in the integral of the jumps."""
_STEEPEST = 0.12
"""The logarithm of the step changes by at most this from one node to the next."""
_SMOOTHING = 3.0
"""Nodes, over which the steps are averaged so that y is smooth."""
_INVERSIONS = 8


@dataclass(frozen=True, eq=False)
class Nodes:
    """`steps` are those of y across each cell."""

    steps: Array
    width: float
    decay: float
    """The envelope's power: d + α."""

    @classmethod
    def following(cls, places: Array, steps: Array, reach: float, width: float, decay: float) -> "Nodes":
        """With at most some steps at some values of y, out to a radius."""
        steps = np.minimum(steps, _LONGEST_STEP)
        steps = (steps + _STEEPEST * np.abs(places[:, None] - places)).min(axis=1)
        chosen, y = [], 0.0
        while y < math.asinh(reach / width):
            chosen.append(float(np.interp(y, places, steps)))
            y += chosen[-1]
        return cls(np.exp(gaussian_filter1d(np.log(chosen), _SMOOTHING, truncate=8)), width, decay)

    def __len__(self) -> int:
        return len(self.steps)

    @cached_property
    def places(self) -> Array:
        """y at the nodes."""
        return np.asarray(np.cumsum(self.steps) - self.steps / 2)

    @cached_property
    def radii(self) -> Array:
        """Of the nodes."""
        return np.asarray(self.width * np.sinh(self.places))

    @cached_property
    def _series(self) -> Array:
        """y in each cell, by power of the distance from its node. Beyond the last, the steps stay the same."""
        beyond = self.places[-1] + self.steps[-1] * np.arange(1, SIDE + 1)
        padded = np.concatenate([-self.places[SIDE - 1 :: -1], self.places, beyond])
        series = TAYLOR @ (np.lib.stride_tricks.sliding_window_view(padded, len(_OFFSETS)).T - self.places)
        return np.asarray(series)

    def rises(self, offsets: Array, derivative: int = 0) -> Array:
        """y less its value at the node, or a derivative, by cell and for some offsets from the node."""
        return np.asarray(polynomial.polyval(offsets, polynomial.polyder(self._series, derivative)))

    def at(self, offsets: Array) -> tuple[Array, Array]:
        """The radius, and its slope by ξ, likewise."""
        y = self.places[:, None] + self.rises(offsets)
        return self.width * np.sinh(y), self.width * np.cosh(y) * self.rises(offsets, 1)

    def locate(self, radii: Array) -> tuple[Array, Array]:
        """The cell of each radius, and its offset. One beyond the last cell is put at that cell's node."""
        y = np.minimum(np.arcsinh(radii / self.width), self.places[-1])
        cells = np.searchsorted(self.places + self.rises(np.array([0.5]))[:, 0], y)
        series, offsets = self._series[:, cells], np.zeros(len(cells))
        for _ in range(_INVERSIONS):
            excess = self.places[cells] + polynomial.polyval(offsets, series, tensor=False) - y
            offsets -= excess / polynomial.polyval(offsets, polynomial.polyder(series), tensor=False)
        return cells, offsets

    def log_envelope(self, radii: Array) -> Array:
        """Near the origin it is a Gaussian of the width."""
        return np.asarray(-self.decay / 2 * np.log1p((radii / self.width) ** 2 / self.decay))

    def stencils(self, cells: Array, weights: Array) -> csr_array:
        """A row for each cell, with weights for the nodes of its polynomial. Past the end, the last value holds."""
        columns = cells[:, None] + _OFFSETS
        columns = np.minimum(np.where(columns < 0, -1 - columns, columns), len(self) - 1)
        rows = np.repeat(np.arange(len(cells)), len(_OFFSETS))
        return csr_array(
            (np.broadcast_to(weights, columns.shape).ravel(), (rows, columns.ravel())), (len(cells), len(self))
        )

    def sampling(self, cells: Array, offsets: Array, derivative: int = 0) -> csr_array:
        """The matrix from values at the nodes to a derivative by ξ at some offsets in some cells."""
        return self.stencils(cells, polynomial.polyval(offsets, polynomial.polyder(TAYLOR, derivative)).T)

    def roughness(self, values: Array) -> Array:
        """About the error of each node's slope, for each column of values."""
        return np.asarray(
            np.abs(self.stencils(np.arange(len(self)), TAYLOR[-1] * math.factorial(SIDE) ** 2 / (2 * SIDE)) @ values)
        )
