"""The functions that an unknown may be on one element, and what operators do to them.

Let s run from 0 to 1 over the element, and let level k mean the k-th derivative, or for negative k a repeated integral.
An unknown is the Taylor polynomial of its levels at the element's start, plus

    s^exponent · P(s^stretch),    where P is a polynomial, given by its values at the Radau nodes.

On a regular element the stretch is 1 and the exponent is the `lead`: the highest whole derivative that is needed, so
1 for order 0.5. That gives Radau IIA collocation. Just after a singular point a solution is a series in fractional
powers. The right exponent and stretch make that series nearly a polynomial, so that one element does the work of
dozens. An exponent of 0 allows a jump, and a negative one a solution that is unbounded.

An element's data are a column of numbers: the levels at its start, then the values of P. Every method here returns a
matrix that acts on those data, for an element of length 1.

Cost: a few products of small matrices, each made once for a shape.
Source: Brunner, Collocation Methods for Volterra Integral and Related Functional Equations, Cambridge, 2004; Hou and
Xu, Adv. Comput. Math. 43, 2017, for polynomials in a fractional power.
"""

import math
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from scipy.linalg.lapack import dtrtrs
from scipy.special import exprel

from fracreg.api import Array, Kernel
from fracreg.numerics import legendre
from fracreg.numerics.orders import ceiling
from fracreg.numerics.quadrature import endpoint_rule


@cache
def radau_nodes(count: int) -> Array:
    """The Radau nodes on [0, 1]."""
    return np.asarray((1 + legendre.radau(count)) / 2)


@cache
def to_chebyshev(size: int) -> Array:
    """From Legendre coefficients, since Chebyshev's polynomials are evaluated without a recurrence."""
    nodes = legendre.gauss(size)[0]
    return np.linalg.solve(chebyshev.chebvander(nodes, size - 1), legendre.vandermonde(nodes, size))


@cache
def _scaling(size: int) -> Array:
    """r d/dr on the Legendre coefficients of a polynomial in r on [0, 1]. It is upper triangular."""
    nodes = legendre.gauss(size)[0]
    slopes = legendre.vandermonde(nodes, size) @ legendre.differentiation(size, 1)
    return np.asarray(np.triu(legendre.analysis(size) @ ((1 + nodes)[:, None] * slopes)))


@cache
def _tables(count: int) -> tuple[Array, Array, Array, Array]:
    """The Legendre polynomials at the nodes and at the quadrature's, and the two factors of a convolution.

    For a polynomial P and a node r, P(r r') is a polynomial in r', so its values at a few Gauss nodes fix its integral
    against any density. The third table gives those nodes' weights, and the fourth the values there.
    """
    size, nodes = count + 1, radau_nodes(count)
    at_rule = legendre.vandermonde(1 - 2 * endpoint_rule().gaps, size)
    products = np.outer(nodes, 1 + legendre.gauss(size)[0]) - 1
    return (
        legendre.vandermonde(2 * nodes - 1, size),
        at_rule,
        at_rule @ legendre.analysis(size),
        legendre.vandermonde(products, size),
    )


class Shape:
    """The functions for unknowns with some `lead`, whose data hold the levels from `lowest` to `top`."""

    def __init__(self, count: int, lowest: int, top: int, lead: int, exponent: float, stretch: float) -> None:
        self.count, self.lowest, self.top, self.lead = count, lowest, top, lead
        self.exponent, self.stretch = exponent, stretch
        self.is_regular = stretch == 1 and exponent == lead
        self.base = max(min(lead, ceiling(exponent)), 0)
        """The level that P gives: the highest that is integrable."""
        self.held = top - lowest + 1
        """How many of the data are levels at the start."""
        self.column_levels = np.append(np.arange(lowest, top + 1), np.full(count, self.base))
        self.nodes = radau_nodes(count) ** (1 / stretch)
        self._series: dict[int, tuple[float, Array]] = {}
        self._weighted: dict[int, Array] = {}

    def series(self, level: int) -> tuple[float, Array]:
        """A level less its Taylor polynomial, as a power of s and the matrix from P to Legendre coefficients."""
        if level not in self._series:
            self._series[level] = self._find_series(level)
        return self._series[level]

    def _find_series(self, level: int) -> tuple[float, Array]:
        size = self.count + 1
        if level == self.base:
            return self.exponent - self.base, np.vstack([legendre.radau_analysis(self.count), np.zeros(self.count)])
        power, series = self.series(level + 1 if level < self.base else level - 1)
        if self.is_regular and level > self.base:
            return 0.0, 2 * legendre.differentiation(size, 1) @ series
        if self.is_regular:
            # Each level is the integral of the last one's interpolant, as in a first-order system. Integrating exactly
            # instead is unstable for stiff equations. At the Radau nodes, the last two polynomials are equal.
            interpolant = np.vstack([series[:-2], series[-2] + series[-1], np.zeros(self.count)])
            return 0.0, legendre.integration(size) @ interpolant / 2
        if level > self.base:
            return power - 1, power * series + self.stretch * _scaling(size) @ series
        return power + 1, dtrtrs((power + 1) * np.eye(size) + self.stretch * _scaling(size), series)[0]

    def _taylor(self, level: int, places: Array) -> Array:
        """The columns of the levels at the start, in the values of one level at some places."""
        columns = np.zeros((*places.shape, self.held))
        for term, higher in enumerate(range(level, self.lead)):
            columns[..., higher - self.lowest] = places**term / math.factorial(term)
        return columns

    def at_nodes(self, level: int) -> Array:
        """A level's values at the nodes."""
        power, series = self.series(level)
        free = self.nodes[:, None] ** power * (_tables(self.count)[0] @ series)
        return np.hstack([self._taylor(level, self.nodes), free])

    def at(self, level: int, shares: Array, length: float) -> Array:
        """A level's values at any shares of an element of some length. At its very start, P counts for nothing."""
        power, series = self.series(level)
        angles = np.arccos(2 * shares**self.stretch - 1)
        free = np.cos(np.outer(angles, np.arange(self.count + 1))) @ (to_chebyshev(self.count + 1) @ series)
        free *= np.where(shares > 0, shares**power, 0)[:, None]
        return Scalable.of(self, np.hstack([self._taylor(level, shares), free]), level).at(length)

    def at_end(self, level: int) -> Array:
        """A level's value at the end, as one row."""
        return np.append(self._taylor(level, np.array(1.0)), self.series(level)[1].sum(axis=0))

    def after_start(self, level: int) -> Array:
        """A level's limit at the start, which must be finite."""
        power, series = self.series(level)
        limit = series[::2].sum(axis=0) - series[1::2].sum(axis=0)
        return np.append(self._taylor(level, np.array(0.0)), limit if power == 0 else np.zeros(self.count))

    def before_start(self, level: int) -> Array:
        """A level's value at the end of the element before."""
        return np.eye(1, self.held + self.count, level - self.lowest).ravel()

    @cached_property
    def from_values(self) -> Array:
        """The inverse of the matrix from P to what it adds to the unknown at the nodes."""
        return np.linalg.inv(self.at_nodes(0)[:, self.held :])

    @cached_property
    def data_powers(self) -> Array:
        """The power of an element's length with which each of the data counts in the unknown, if it does."""
        used = (self.column_levels >= 0) & (self.column_levels < self.lead)
        used[self.held :] = True
        return np.where(used, self.column_levels, 0)

    def coefficients(self, taylor_terms: int) -> Array:
        """The unknown as a Legendre series, and then so many coefficients of its Taylor polynomial.

        On a regular element the series holds it all.
        """
        size = self.count + 1
        matrix = np.zeros((size + taylor_terms, self.held + self.count))
        matrix[:size, self.held :] = self.series(0)[1]
        for level in range(self.lead):
            column = level - self.lowest
            if self.is_regular:  # Its higher coefficients stay exactly 0, since a derivative would magnify rounding.
                power = ((1 + legendre.gauss(level + 1)[0]) / 2) ** level
                matrix[: level + 1, column] = legendre.analysis(level + 1) @ power / math.factorial(level)
            else:
                matrix[size + level, column] = 1 / math.factorial(level)
        return matrix

    @cached_property
    def quadrature(self) -> tuple[Array, Array, Array]:
        """A rule on the element: log s, 1 - s, and the weights for d(log s)."""
        rule = endpoint_rule()
        logarithms = rule.logarithms / self.stretch
        return logarithms, -np.expm1(logarithms), rule.log_weights / self.stretch

    def _power_for_rule(self, power: float) -> Array:
        """s^(power + 1) at the nodes of that rule. The first also stands for what lies before it.

        That is most of the integral for a power just above -1, as an order just above an integer gives.
        """
        logarithms, _, weights = self.quadrature
        values = np.exp((power + 1) * logarithms)
        if power + 1 > 0 and values[0] > 0:
            values[0] += (1 / (power + 1) - values @ weights) / weights[0]
        return np.asarray(values)

    def weighted(self, level: int) -> Array:
        """A level at the nodes of that rule, times their weights for ds."""
        if level not in self._weighted:
            (logarithms, _, weights), (power, series) = self.quadrature, self.series(level)
            places = np.exp(logarithms)
            taylor = (weights * places)[:, None] * self._taylor(level, places)
            free = (weights * self._power_for_rule(power))[:, None] * (_tables(self.count)[1] @ series)
            self._weighted[level] = np.hstack([taylor, free])
        return self._weighted[level]

    def convolution(self, level: int, kernel: Kernel, length: float = 1.0) -> Array:
        """A kernel's convolution with a level, from the start to each node of an element of some length.

        A kernel that differs between places gives a leading axis for those.
        """
        logarithms, gaps, weights = self.quadrature
        reaches = length * self.nodes
        density = reaches[:, None] * kernel.values(reaches[:, None] * gaps) * weights
        # What the rule misses of the kernel's singularity lies at the node itself.
        at_node = kernel.integral(reaches) - density @ np.exp(logarithms)

        taylor = np.zeros((*at_node.shape, self.held))
        for term, higher in enumerate(range(level, self.lead)):
            moment = density @ np.exp((term + 1) * logarithms) + at_node
            taylor[..., higher - self.lowest] = moment * self.nodes**term / math.factorial(term)

        power, series = self.series(min(level, self.base))
        at_nodes, _, to_gauss, products = _tables(self.count)
        gauss_weights = (density * self._power_for_rule(power)) @ to_gauss
        polynomials = (gauss_weights[..., None, :] @ products)[..., 0, :] + at_node[..., None] * at_nodes
        free = self.nodes[:, None] ** power * (polynomials @ series)
        for taken in range(level - self.base):
            free = self._differentiate(free, power + 1 - kernel.singularity - taken)
        return np.concatenate([taylor, free], axis=-1)

    def _differentiate(self, values: Array, power: Any) -> Array:
        """The slope at the nodes of s^power times a polynomial, from its values there.

        A level above the base is not integrable, so the convolution is taken of the base and then differentiated.
        """
        scaling = _tables(self.count)[0][:, :-1] @ _scaling(self.count) @ legendre.radau_analysis(self.count)
        power, nodes = np.asarray(power)[..., None], self.nodes[:, None]
        if power.size > 1:  # A variable order is held at each node's own value, and then the two steps commute.
            return np.asarray((power * values + self.stretch * values @ scaling) / nodes)
        return np.asarray((power * values + self.stretch * nodes**power * (scaling @ (values / nodes**power))) / nodes)

    def gains(self, level: int, rates: Array) -> Array:
        """The integrals of exp(-rate (1 - s)) times a level, with any jump of the level below at the start."""
        if level > self.base:  # By parts.
            ends = self.at_end(level - 1) - np.outer(np.exp(-rates), self.before_start(level - 1))
            return np.asarray(ends - rates[:, None] * self.gains(level - 1, rates))
        logarithms, gaps, weights = self.quadrature
        fading = np.exp(np.outer(-rates, gaps))
        # A fast mode sees only the very end, where the rule has few nodes. A constant is integrated exactly.
        missed = exprel(-rates) - fading @ (weights * np.exp(logarithms))
        return np.asarray(fading @ self.weighted(level) + np.outer(missed, self.at_end(level)))


shape = lru_cache(maxsize=256)(Shape)
"""Equal shapes are one object, which keeps its matrices."""


class Scalable(NamedTuple):
    """A matrix for an element of length 1, and the power of the length that carries each entry over to any other."""

    matrix: Array
    powers: Array

    @classmethod
    def of(cls, shape: Shape, matrix: Array, orders: Any) -> "Scalable":
        """For a matrix whose rows give derivatives of some orders. Entries that are 0 get no power to overflow."""
        return cls(matrix, np.where(matrix != 0, shape.column_levels - orders, 0))

    def at(self, length: float) -> Array:
        """The matrix for an element of some length."""
        return np.asarray(self.matrix * length**self.powers)
