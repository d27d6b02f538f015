"""Quadrature on [0, 1] for integrands that are singular at the ends.

Method: the trapezoidal rule after a change of variable that sends both ends to infinity, where the integrand then
decays exponentially or faster. The error falls exponentially with the number of nodes, whatever the powers at the ends.
Source: Takahasi and Mori, Publ. RIMS 9, 1974; Trefethen and Weideman, SIAM Review 56, 2014.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from fracreg.arrays import Array
from fracreg.numerics.legendre import analysis, gauss, integral_polynomials

_STEP = 0.19
"""The spacing in the logit of the node. It integrates polynomials of degree 24 times exp(-z(1 - s)) to rounding."""
_EVEN_FROM, _EVEN_TO = -7.0, 26.0
"""The logits between which nodes are evenly spaced. Those polynomials oscillate down to the first, and a layer as thin
as 1e-11 at the right end lies before the second. Beyond them the spacing grows exponentially."""
_LEFT_REACH, _RIGHT_REACH = 10.5, 5.3
"""How far that goes on: to exp(-36,000) on the left, for powers near -1, and to within 1e-98 of the right end."""


class EndpointRule(NamedTuple):
    """Nodes s and weights. Those at the far left underflow, so the nodes are given by their logarithms."""

    logarithms: Array
    """log s."""
    gaps: Array
    """1 - s."""
    log_weights: Array
    """The weights for d(log s). Those for ds are these times s."""

    @property
    def weights(self) -> Array:
        """The weights for ds."""
        return np.asarray(self.log_weights * np.exp(self.logarithms))


@cache
def endpoint_rule() -> EndpointRule:
    """One rule for any integrable power at 0, times any power or thin layer at 1, times a polynomial."""
    first, last = _EVEN_FROM - _LEFT_REACH, _EVEN_TO + _RIGHT_REACH
    steps = first + _STEP * np.arange((last - first) / _STEP)  # A range of floats would round its step by 1e-14.
    left, right = np.exp(_EVEN_FROM - steps), np.exp(steps - _EVEN_TO)
    logits = steps - left + right
    gaps = np.exp(-np.logaddexp(0, logits))
    return EndpointRule(-np.logaddexp(0, -logits), gaps, _STEP * (1 + left + right) * gaps)


PANEL_NODES = 20
"""Gauss nodes on each panel of `fractional_rule`."""
_TANH_SINH_STEP = 1 / 9
_TANH_SINH_STEPS = np.arange(-52, 29)
"""From 1e-220 of the first panel, for a formula that is singular there, to within rounding of its end."""


@cache
def early_panels(panels: int) -> tuple[Array, Array]:
    """Nodes and weights on all but the last of some even panels of [0, 1]: tanh-sinh on the first, then Gauss."""
    argument = _TANH_SINH_STEP * _TANH_SINH_STEPS
    logits = np.pi * np.sinh(argument)
    first = 1 / (1 + np.exp(-logits))
    first_weights = _TANH_SINH_STEP * np.pi * np.cosh(argument) * first / (1 + np.exp(logits))
    nodes, weights = gauss(PANEL_NODES)
    middle = (np.arange(1, panels - 1)[:, None] + (1 + nodes) / 2).ravel()
    middle_weights = np.tile(weights / 2, panels - 2)
    return np.append(first, middle) / panels, np.append(first_weights, middle_weights) / panels


def fractional_rule(order: Array, panels: int) -> tuple[Array, Array]:
    """Nodes in (0, 1), and weights for the fractional integral from 0 to 1 of each order in a column.

    The panels are even, so that the formula may vary throughout. The last one takes the kernel's singularity exactly.
    """
    from scipy.special import rgamma

    early, early_weights = early_panels(panels)
    early_weights = rgamma(order) * early_weights * np.exp((order - 1) * np.log1p(-early))
    last = 1 - (1 - gauss(PANEL_NODES)[0]) / (2 * panels)
    last_weights = panels**-order * integral_polynomials(1.0, order[:, 0], PANEL_NODES) @ analysis(PANEL_NODES)
    return np.append(early, last), np.hstack([early_weights, last_weights])
