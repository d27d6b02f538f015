"""Compares what a term truly does between an element's nodes with what its values at the nodes suggest."""

import numpy as np

from fracreg.api import Array
from fracreg.numerics import legendre
from fracreg_collocation.marching.system import Element

_LEAST_KEPT, _MOST_KEPT = 1e-3, 0.9
"""The shares of an element that are kept when it is cut at a hidden feature, so that it neither vanishes nor stays."""
SURPRISE = 1000
"""Times its last coefficients. A function that strays so far from its interpolant does something between the nodes."""


def interpolation(element: Element, shares: Array) -> Array:
    """The matrix from an element's nodes to some shares of it."""
    count = len(element.times)
    return np.asarray(legendre.vandermonde(2 * shares**element.stretch - 1, count) @ legendre.radau_analysis(count))


def strays(at_nodes: Array, weights: Array, actual: Array, noise: float) -> Array:
    """For each of some points, whether the actual values there are far from those that `weights` interpolate."""
    tails = np.abs(legendre.radau_analysis(len(at_nodes))[-2:] @ at_nodes).sum(axis=0)
    allowed = SURPRISE * tails + noise * np.abs(at_nodes).max(axis=0)
    return np.asarray((np.abs(actual - weights @ at_nodes) > allowed).any(axis=1))


def cut_at(length: float, share: float) -> float:
    """The length of an element that ends at a feature, which lies at some share of the present one."""
    return length * min(max(share, _LEAST_KEPT), _MOST_KEPT)
