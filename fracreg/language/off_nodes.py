"""The values and the bounds of a term between the nodes at which a method has sampled it."""

from collections.abc import Sequence
from functools import lru_cache, reduce

import numpy as np

from fracreg.arrays import Array
from fracreg.numerics import legendre

_UNRESOLVED = 1e-3
"""A term whose last Legendre coefficients are above this share of its size is not a polynomial between its nodes."""
_WAVY = 0.7
"""Fourth differences over second ones. A sine with eight points in a period has less, and a corner more."""
_ROUNDING = 16 * np.finfo(float).eps
"""Of an interpolated value."""


def spread_along(array: Array, side: int, sides: int) -> Array:
    """An array of boxes by points along one side, shaped to broadcast with those of the other sides."""
    return array.reshape(len(array), *(-1 if each == side else 1 for each in range(sides)))


@lru_cache(maxsize=64)
def _analysis(nodes: tuple[float, ...]) -> Array:
    return np.linalg.inv(legendre.vandermonde(np.array(nodes), len(nodes)))


def interpolation(nodes: Array, references: Array) -> Array:
    """The matrices from values at the nodes to values at some places, by the barycentric formula."""
    shares = _analysis(tuple(nodes.tolist()))[-1] / (references[..., None] - nodes + np.finfo(float).tiny ** 0.5)
    return np.asarray(shares / shares.sum(axis=-1, keepdims=True))


def along_sides(matrices: Sequence[Array], values: Array) -> Array:
    """Apply a matrix for each box and side to values of shape (boxes, nodes, nodes, ...)."""
    for matrix in matrices:
        moved = np.moveaxis(values, 1, -1)
        flat = moved.reshape(len(moved), -1, moved.shape[-1]) @ np.swapaxes(matrix, -1, -2)
        values = flat.reshape(*moved.shape[:-1], -1)
    return values


def bounds_between(values: Array) -> Array:
    """Bounds on each part of each box, from values at the parts' ends and middles, widened by their curvature."""
    low = high = values
    for _ in range(values.ndim - 1):
        low, high = np.moveaxis(low, 1, -1), np.moveaxis(high, 1, -1)
        triples = [(each[..., :-1:2], each[..., 1::2], each[..., 2::2]) for each in (low, high)]
        bends = [np.abs(first - 2 * middle + last) / 2 for first, middle, last in triples]
        low, high = reduce(np.minimum, triples[0]) - bends[0], reduce(np.maximum, triples[1]) + bends[1]
    return np.array([low, high])


def tamed(values: Array, samples: Array, nodes: Array) -> Array:
    """Interpolated values, kept from straying where the term does not.

    Rounding could take one back across a switch that has only just flipped. And next to a singular point a term is no
    polynomial, so its interpolant would swing past its true range. Only a crest between inner nodes may do that.
    """
    inner, margin = tuple(range(1, samples.ndim)), _ROUNDING * np.abs(values)
    values = np.asarray(values + np.clip(samples.mean(axis=inner, keepdims=True) - values, -margin, margin))
    tail = np.tensordot(_analysis(tuple(nodes.tolist()))[-2:], samples, (1, 1))
    if np.abs(tail).max() <= _UNRESOLVED * np.abs(samples).max():
        return values
    least, most = (extreme(samples, axis=inner, keepdims=True) for extreme in (np.min, np.max))
    ends = samples[:, [0, -1]]
    low = np.where(ends.min(axis=inner, keepdims=True) > least, -np.inf, least)
    high = np.where(ends.max(axis=inner, keepdims=True) < most, np.inf, most)
    return np.asarray(values.clip(low, high))


def near_samples(values: Array, samples: Array) -> Array:
    """The same for rows of even samples of something rough. Only a smooth crest may rise above them."""
    bends, wiggles = (np.abs(np.diff(samples, order)).max(axis=1, keepdims=True) for order in (2, 4))
    within = values.clip(samples.min(axis=1, keepdims=True), samples.max(axis=1, keepdims=True))
    return np.where(wiggles < _WAVY * bends, values, within)
