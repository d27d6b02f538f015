"""Real spherical harmonics on a circle or a sphere, and the directions at which they are sampled.

Method: Gauss's rule in the latitude and an even one in the longitude, which are exact for the product of two harmonics
and a cubic. Each harmonic has a mean square of 1.
Cost: the matrices are dense, with a row for each direction and a column for each harmonic.
Source: Atkinson and Han, Spherical Harmonics and Approximations on the Unit Sphere, Springer, 2012.
"""

import math
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import sph_legendre_p_all

from fracreg.arrays import Array
from fracreg.numerics import legendre

_TURN = 0.37
"""Of the spacing, by which the longitudes are turned, so that none lies on an axis, where formulas may jump."""


class Sphere:
    """The harmonics up to some degree, in rising degree. `dimension` is that of the ball inside."""

    def __init__(self, dimension: int, degree: int) -> None:
        self.dimension, self.degree = dimension, degree
        self.area = 2 * math.pi * (dimension - 1)
        pairs = [(n, m) for n in range(degree + 1) for m in (range(-n, n + 1) if dimension == 3 else sorted({-n, n}))]
        self.degrees, self._orders = np.array(pairs).T

        count = 2 * degree + 4
        longitudes = 2 * math.pi * (np.arange(count) + _TURN) / count
        heights, weights = legendre.gauss(degree + 2) if dimension == 3 else (np.zeros(1), np.full(1, 2.0))
        longitudes, heights = (each.ravel() for each in np.meshgrid(longitudes, heights))
        widths = np.sqrt(1 - heights**2)
        self.directions = np.array([widths * np.cos(longitudes), widths * np.sin(longitudes), heights])[:dimension]
        self.shares = np.repeat(weights, count) / (2 * count)
        """Of the whole area."""

    def __reduce__(self) -> tuple[object, ...]:
        return sphere, (self.dimension, self.degree)

    def _factors(self, directions: Array, slopes: bool) -> tuple[Array, Array]:
        """Those in the longitude and in the colatitude: by derivative, direction and harmonic."""
        orders = np.abs(self._orders)
        longitudes = np.arctan2(directions[1], directions[0])
        waves = np.exp(1j * np.outer(longitudes, np.arange(self.degree + 1)))[:, orders]
        waves *= np.where(self._orders < 0, -1j, 1) * np.where(orders, math.sqrt(2), 1)
        around = np.array([waves.real, -orders * waves.imag] if slopes else [waves.real])
        if self.dimension == 2:
            return around, np.ones((1, 1, 1))
        colatitudes = np.arctan2(np.hypot(*directions[:2]), directions[2])
        table = sph_legendre_p_all(self.degree, self.degree, colatitudes, diff_n=int(slopes))
        return around, math.sqrt(self.area) * table[:, self.degrees, orders].swapaxes(1, 2)

    def table(self, directions: Array) -> Array:
        """The harmonics, with a row for each of some directions."""
        around, down = self._factors(directions, slopes=False)
        return np.asarray(around[0] * down[0])

    @cached_property
    def values(self) -> Array:
        """The same at its own directions."""
        return self.table(self.directions)

    @cached_property
    def gradients(self) -> Array:
        """Each Cartesian component of the harmonics' gradients along the sphere."""
        around, down = self._factors(self.directions, slopes=True)
        x, y, *rest = self.directions
        if not rest:
            return np.asarray(np.array([-y, x])[:, :, None] * around[1])
        (z,), width = rest, np.hypot(x, y)
        east, south = np.array([-y, x, 0 * z]) / width**2, np.array([x * z, y * z, -(width**2)]) / width
        return np.asarray(east[:, :, None] * around[1] * down[0] + south[:, :, None] * around[0] * down[1])

    @cached_property
    def turnings(self) -> Array:
        """The eigenvalue of minus the Laplacian on the sphere, for each degree."""
        degrees = np.arange(self.degree + 1.0)
        return np.asarray(degrees * (degrees + self.dimension - 2))

    @cached_property
    def by_degree(self) -> tuple[Array, Array]:
        """The harmonics of each degree as a row of indices, padded by repeating, and where each stands in those."""
        firsts, counts = np.searchsorted(self.degrees, np.arange(self.degree + 1)), np.bincount(self.degrees)
        indices = firsts[:, None] + np.minimum(np.arange(counts.max()), counts[:, None] - 1)
        return indices, self.degrees * counts.max() + np.arange(len(self.degrees)) - firsts[self.degrees]

    def amplitudes(self, series: Array) -> Array:
        """For each degree, the most that it adds anywhere. The harmonics are on the last axis."""
        indicator = self.degrees[:, None] == np.arange(self.degree + 1)
        squares = series.reshape(-1, len(self.degrees)) ** 2 @ indicator
        return np.asarray(np.sqrt(squares.max(axis=0) * indicator.sum(axis=0)))


sphere = lru_cache(maxsize=6)(Sphere)
