"""Atangana and Baleanu's derivative, whose kernel is a Mittag-Leffler function.

    D^a y (t) = 1/(1 - a) ∫ E_a(-c (t - s)^a) y'(s) ds, with c = a/(1 - a), from the start of the domain.

Method: E_a(-t^a) is the integral over u of exp(-t e^u) sin(πa) / (2π (cosh(au) + cos(πa))). Toward order 1 that density
becomes a spike at u = 0, so the trapezoidal rule is taken in v, with sinh(u) = δ sinh(v), where it has none.
Source: Atangana and Baleanu, Therm. Sci. 20, 2016, with the normalisation 1; Mainardi, Discrete Contin. Dyn. Syst. B
19, 2014, for the density.
"""

import math
from functools import cached_property

import numpy as np

from fracreg.api import Array, Exponentials, Kernel, evaluate
from fracreg.language.tree import symbol
from fracreg.language.vocabulary import call
from fracreg.numerics.approximation import Interpolant
from fracreg.numerics.kernels import FORGOTTEN, SPACING, compressed
from fracreg_operators.caputo_fabrizio import CaputoFabrizio

_LOGARITHMS = np.array([-40.0, -16, -8, -4, -2, 0, 2, 4, 8, 16, 40])
"""Of c t^a, between which the kernel is tabulated. Beyond them it is 1, or 0, to rounding."""
_SLOWEST = 1e-14
"""Over the span, a rate below this does nothing."""
_FAR = 30.0
"""Beyond this v, the map is a shift."""


class _MittagLeffler(Kernel):
    def __init__(self, order: float) -> None:
        self.order, self.factor = order, order / (1 - order)

    def _function(self, arguments: Array, b: float) -> Array:
        return evaluate(call("mittag_leffler", -symbol("z"), self.order, b), {"z": arguments})

    @cached_property
    def _table(self) -> Interpolant:
        return Interpolant.of(lambda logarithms: self._function(np.exp(logarithms), 1), _LOGARITHMS)

    def values(self, lags: Array) -> Array:
        return self._table(math.log(self.factor) + self.order * np.log(lags)) / (1 - self.order)

    def integral(self, lengths: Array) -> Array:
        return np.asarray(lengths * self._function(self.factor * lengths**self.order, 2) / (1 - self.order))

    @property
    def powers(self) -> tuple[float, ...]:
        return (self.order,)

    def exponentials(self, span: float, shortest: float) -> Exponentials:
        order, centre = self.order, math.log(self.factor) / self.order
        delta = math.sin(min(math.pi * (1 - order) / order, math.pi / 2))
        low, high = math.log(_SLOWEST / span) - centre, math.log(FORGOTTEN / shortest) - centre
        v = SPACING * np.arange((low + math.log(delta)) // SPACING, (high - math.log(delta)) / SPACING + 1)
        near = v.clip(-_FAR, _FAR)
        u = np.arcsinh(delta * np.sinh(near)) + (v - near)
        slopes = delta * np.cosh(near) / np.hypot(1, delta * np.sinh(near))
        density = math.sin(math.pi * (1 - order)) / (
            4 * math.pi * (np.sinh(order * u / 2) ** 2 + math.sin(math.pi * (1 - order) / 2) ** 2)
        )
        rates, weights = np.exp(centre + u), SPACING * slopes * density / (1 - order)
        # The rates that are slower still all act as 0. Their weight is what the others leave of the kernel.
        rest = self.values(np.array([span])) - weights @ np.exp(-rates * span)
        return compressed(np.append(0, rates), np.append(rest, weights), span)


class AtanganaBaleanu(CaputoFabrizio):
    """Atangana and Baleanu's derivative, with a Mittag-Leffler kernel. Order 1 is the ordinary derivative."""

    name = "atangana_baleanu"

    def kernel(self, order: float) -> Kernel:
        """At order 0 it is a constant."""
        return _MittagLeffler(order) if order > 0 else super().kernel(0)
