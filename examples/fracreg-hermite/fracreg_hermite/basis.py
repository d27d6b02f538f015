"""A basis."""

import numpy as np
from numpy.polynomial import hermite_e
from pydantic import Field

from fracreg.api import Array, Interval, LinearBasis


class Hermite(LinearBasis):
    """Hermite polynomials He_n, with the interval stretched over the range where they oscillate."""

    name = "hermite"
    degree: int = Field(24, ge=0, le=60, description="The highest degree.")
    precondition: bool | None = Field(True, description="Whether gradient trainers rescale the weights.")

    def functions(self, interval: Interval, points: Array, derivative: int) -> Array:
        """A derivative of every polynomial, with a row for each point."""
        stretch = 2 * np.sqrt(self.degree + 1) / (interval.stop - interval.start)
        z = stretch * (points - (interval.start + interval.stop) / 2)
        series = hermite_e.hermeder(np.eye(self.degree + 1), derivative, scl=stretch)
        return hermite_e.hermevander(z, len(series) - 1) @ series
