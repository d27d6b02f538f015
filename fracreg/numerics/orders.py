"""Whole and fractional orders."""

import math

import numpy as np

from fracreg.arrays import Array

ROUNDING = 1e-12
"""An order this close above a whole number counts as that number, since a formula for it may be off by rounding."""


def ceiling(order: float) -> int:
    """The lowest whole number that is not below an order."""
    return math.ceil(order - ROUNDING)


def ceilings(orders: Array) -> Array:
    """The ceiling of each of some orders."""
    return np.ceil(orders - ROUNDING).astype(int)
