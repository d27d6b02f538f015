"""Caputo and Fabrizio's derivative, whose kernel is one exponential.

    D^a y (t) = 1/(1 - a) ∫ exp(-a (t - s)/(1 - a)) y'(s) ds, from the start of the domain.

Source: Caputo and Fabrizio, Progr. Fract. Differ. Appl. 1, 2015, with the normalisation 1.
"""

import numpy as np

from fracreg.api import Array, Derivative, Exponentials, Expr, Kernel, Memory, MemoryOperator


class _Exponential(Kernel):
    def __init__(self, order: float) -> None:
        self.height, self.rate = 1 / (1 - order), order / (1 - order)

    def values(self, lags: Array) -> Array:
        return np.asarray(self.height * np.exp(-self.rate * lags))

    def integral(self, lengths: Array) -> Array:
        from scipy.special import exprel

        return np.asarray(self.height * lengths * exprel(-self.rate * lengths))

    def exponentials(self, span: float, shortest: float) -> Exponentials:
        return Exponentials(np.array([self.rate]), np.array([self.height]))


class CaputoFabrizio(MemoryOperator):
    """Caputo and Fabrizio's derivative, with an exponential kernel. Order 1 is the ordinary derivative."""

    name = "caputo_fabrizio"
    limits = {"order": (0, 1)}
    derivative, starts_from_zero = 1, True

    def kernel(self, order: float) -> Kernel:
        """The exponential."""
        return _Exponential(order)

    def operator(self, *arguments: Expr) -> Memory | Derivative:
        """At order 1 the kernel has shrunk to a point."""
        return Derivative(1) if arguments[0].value >= 1 else super().operator(*arguments)
