"""The functions of an element that starts at a singular point, and their derivatives."""

import math
from typing import Any

import numpy as np

from fracreg.api import Array
from fracreg.numerics.legendre import differentiation, vandermonde


def singular_functions(share: Array, exponent: Array, stretch: Array, width: int, terms: int, derivative: int) -> Array:
    """A row for each share s of an element: s^exponent times Legendre polynomials in s^stretch, and then powers of s.

    There are `width` functions, of which `terms` are powers. The n-th derivative of s^e P(s^g) is a sum of multiples
    of s^(e - n + j g) P⁽ʲ⁾(s^g). Their factors follow one from another, and are exactly 0 where nothing is singular.
    """
    factors: list[Any] = [np.ones(len(share))]
    for taken in range(derivative):
        kept = [(exponent - taken + index * stretch) * each for index, each in enumerate(factors)]
        raised = [2 * stretch * each for each in factors]
        factors = [first + second for first, second in zip([*kept, 0], [0, *raised], strict=True)]

    table, count = np.zeros((len(share), width)), width - terms
    polynomials = vandermonde(2 * share**stretch - 1, count)
    with np.errstate(divide="ignore", invalid="ignore"):
        for index, factor in enumerate(factors):
            weights = np.where(factor == 0, 0, factor * share ** (exponent - derivative + index * stretch))
            table[:, :count] += weights[:, None] * (
                polynomials @ differentiation(count, index) if index else polynomials
            )
    for power in range(derivative, terms):
        table[:, count + power] = math.perm(power, derivative) * share ** (power - derivative)
    return table
