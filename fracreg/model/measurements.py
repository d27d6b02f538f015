"""Measured values of the unknowns."""

from typing import NamedTuple

from fracreg.arrays import Array


class Series(NamedTuple):
    """The measurements of one unknown."""

    points: list[Array]
    """One array for each coordinate."""
    values: Array
    uncertainties: Array | None
    """Standard deviations, if the file gives them."""


Measurements = dict[str, Series]
