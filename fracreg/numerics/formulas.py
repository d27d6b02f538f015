"""Quadrature for fractional integrals of formulas, which may be singular at the start."""

from functools import cache

import numpy as np

from fracreg.arrays import Array
from fracreg.numerics.legendre import analysis, gauss, integral_polynomials

_NODES = 20


@cache
def _early_panels(panels: int) -> tuple[Array, Array]:
    """Tanh-sinh on the first panel, for any integrable power at 0, and Gauss on all others but the last."""
    step = 1 / 9
    argument = step * np.arange(-52, 29)
    first = 1 / (1 + np.exp(-np.pi * np.sinh(argument)))
    first_weights = step * np.pi * np.cosh(argument) * first / (1 + np.exp(np.pi * np.sinh(argument)))
    nodes, weights = gauss(_NODES)
    middle = (np.arange(1, panels - 1)[:, None] + (1 + nodes) / 2).ravel()
    return np.append(first, middle) / panels, np.append(first_weights, np.tile(weights / 2, panels - 2)) / panels


def fractional_rule(order: Array, panels: int) -> tuple[Array, Array]:
    """Nodes in (0, 1), and weights for the integral from 0 to 1 of each order in a column."""
    from scipy.special import rgamma

    early, early_weights = _early_panels(panels)
    kernel = rgamma(order) * early_weights * np.exp((order - 1) * np.log1p(-early))
    last = panels**-order * integral_polynomials(1.0, order[:, 0], _NODES) @ analysis(_NODES)
    return np.append(early, 1 - (1 - gauss(_NODES)[0]) / (2 * panels)), np.hstack([kernel, last])
