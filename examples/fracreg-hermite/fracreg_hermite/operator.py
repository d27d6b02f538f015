"""A memory operator for formulas."""

import numpy as np

from fracreg.api import Array, Exponentials, Kernel, MemoryOperator


class Decay(Kernel):
    """exp(-lag/time)."""

    def __init__(self, time: float) -> None:
        self.time = time

    def values(self, lags: Array) -> Array:
        """The kernel."""
        return np.exp(-lags / self.time)

    def exponentials(self, span: float, shortest: float) -> Exponentials:
        """It is just one. Without this method, each step would sum over the whole past."""
        return Exponentials(rates=np.array([1 / self.time]), weights=np.ones(1))


class Maxwell(MemoryOperator):
    """`maxwell(y, time)`: the stress in a Maxwell element with that relaxation time, under the strain y."""

    name = "maxwell"
    limits = {"time": (1e-12, np.inf)}
    derivative = 1

    def kernel(self, time: float) -> Kernel:
        """What the rate of strain is convolved with."""
        return Decay(time)
