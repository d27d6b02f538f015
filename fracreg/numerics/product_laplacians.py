"""Fractional Laplacians of products of functions of one coordinate each, at scattered points.

Method: in a box, k^α is a sum of terms k² exp(-rate k²). Each is a product over the axes, so only lines are
discretised, and they can be very fine. In a ball, (1 - r²)^(α/2) times a Jacobi polynomial and a solid harmonic has
that same polynomial and harmonic as its fractional Laplacian, times a known number.
Source: Balakrishnan, Pacific J. Math. 10, 1960; Dyda, Kuznetsov and Kwaśnicki, Constr. Approx. 45, 2017.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy.special import eval_jacobi, poch, roots_jacobi

from fracreg.arrays import Array
from fracreg.numerics.grids.sphere import sphere
from fracreg.numerics.kernels import PowerLaw

_BATCH_VALUES = 4_000_000


class InModes(NamedTuple):
    """The functions of one axis, in the modes of -Δ along it."""

    squares: Array
    """Of the modes' wavenumbers."""
    at_points: Array
    """By point and mode."""
    series: Array
    """By mode and function."""

    def filtered(self, factors: Array) -> Array:
        """By point, row of factors and function: the values if each mode is multiplied by its factor."""
        return np.tensordot(self.at_points, factors.T[:, :, None] * self.series[:, None], 1)


def row_products(tables: Sequence[Any]) -> Any:
    """For each row, every product of one entry from each table. The last table's entries run fastest."""
    return reduce(lambda a, b: (a[..., :, None] * b[..., None, :]).reshape(*a.shape[:-1], -1), tables)


def in_box(axes: Sequence[InModes], places: Sequence[Array], alpha: float) -> Array:
    """With a column for each product, and a row for each point, given by its place among those of each axis.

    An axis whose squares are 0 takes no part.
    """
    squares = np.concatenate([each.squares for each in axes])
    rates, weights = np.zeros(1), np.ones(1)
    if alpha < 2:
        rates, weights = PowerLaw(alpha / 2).exponentials(len(axes) * squares.max(), squares[squares > 0].min())
        weights = weights * math.gamma(alpha / 2)
    decays = [np.exp(-np.outer(rates, each.squares)) for each in axes]
    plain = [each.filtered(decay) for each, decay in zip(axes, decays, strict=True)]
    count, sizes = len(places[0]), [each.series.shape[1] for each in axes]
    batches = np.array_split(np.arange(count), 1 + count * len(rates) * math.prod(sizes[:-1]) // _BATCH_VALUES)

    result = np.zeros((count, math.prod(sizes)))
    for index, (each, decay) in enumerate(zip(axes, decays, strict=True)):
        tables = plain.copy()
        tables[index] = each.filtered(weights[:, None] * each.squares * decay)
        for rows in batches:
            *first, last = (table[own[rows]] for table, own in zip(tables, places, strict=True))
            others = row_products([np.ones((len(rows), len(rates), 1)), *first])
            result[rows] += (others.swapaxes(1, 2) @ last).reshape(len(rows), -1)
    return result


def in_ball(functions: Callable[[Array], Array], points: Array, alpha: float, degree: int) -> Array:
    """The same in the unit ball, for (1 - r²)^(α/2) times functions that are about polynomials of some degree.

    Points have their components on the first axis, and the functions give a row for each.
    """
    dimension, power = len(points), alpha / 2
    shell, count = sphere(dimension, degree), degree // 2 + 1
    places, weights = roots_jacobi(count, power, dimension / 2 - 1)
    radii = np.sqrt((1 + places) / 2)
    harmonics = np.array([(shell.shares * shell.values.T) @ functions(each * shell.directions) for each in radii])

    distances, at_points = np.linalg.norm(points, axis=0), shell.table(points)
    values, series = [], []
    for own in range(degree + 1):
        steps, beta = np.arange((degree - own) // 2 + 1), own + dimension / 2 - 1
        at_nodes, at_distances = (
            each[:, None] ** own * eval_jacobi(steps, power, beta, 2 * each[:, None] ** 2 - 1)
            for each in (radii, distances)
        )
        gains = 2**alpha * poch(1 + steps, power) * poch(1 + beta + steps, power)
        analysis = (gains / (weights @ at_nodes**2))[:, None] * at_nodes.T * weights
        series.append(np.tensordot(analysis, harmonics[:, shell.degrees == own], 1).reshape(-1, harmonics.shape[2]))
        values.append(row_products([at_distances, at_points[:, shell.degrees == own]]))
    return np.asarray(np.hstack(values) @ np.vstack(series))
