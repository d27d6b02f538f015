"""Elements that close in on a singular point, and those that pad a line beyond a wall.

Method: a solution that rises as d^power from a point has, on an element at distance d, Legendre coefficients that
start at d^power and fall by a fixed factor. That gives each element the least degree that will do. Galerkin's method
squares the error that an element passes on to others. So where no values are wanted, half the degree serves.
Source: Gui and Babuška, Numer. Math. 49, 1986.
"""

import math

import numpy as np

from fracreg.arrays import Array
from fracreg.numerics.grids.elements import Padding

RATIO = 0.2
"""Each element's distance from the point over that of the one before."""
_DECAY = (1 + RATIO**0.5) / (1 - RATIO**0.5)
"""From one coefficient to the next, on such an element."""
_FIRST_COEFFICIENT, _PASSED_ON = 0.1, 0.3
"""Measured on the square and the disk: the error of degree 0, on an element itself and on those further out."""
_LAST_ELEMENT = 0.05
"""Likewise the error that the element at the point passes on, over its length."""
_LEAST_DEGREE = 2


def _degrees(errors: Array, squared: bool) -> Array:
    """Those that bring some errors down to 1."""
    return np.asarray(np.maximum(np.ceil(np.log(errors) / math.log(_DECAY) / (1 + squared)), _LEAST_DEGREE).astype(int))


def _passed_on(distances: Array, power: float, tolerance: float, strip: float) -> Array:
    return _degrees(_PASSED_ON * distances * np.maximum(distances, strip) ** (power - 1) / tolerance, squared=True)


def graded(first: float, power: float, tolerance: float, strip: float, least: float) -> tuple[Array, Array]:
    """The far edges' distances from the point, falling from `first`, and the degree of the element inside each.

    Distances are shares of the width. The tolerance holds beyond a `strip`, and no element is shorter than `least`.
    """
    hidden = min(tolerance * strip ** (1 - power) / _LAST_ELEMENT, RATIO * strip)
    resolved = tolerance ** (1 / power) if power else 0.0
    levels = math.log(max(hidden, resolved, least) / first) / math.log(RATIO)
    distances = first * RATIO ** np.arange(max(math.ceil(levels), 0) + 1)
    own = _degrees(_FIRST_COEFFICIENT * distances**power / tolerance, squared=False)
    return distances, np.maximum(own * (distances > strip), _passed_on(distances, power, tolerance, strip))


def padding(shortest: float, width: float, alpha: float, dimension: int, tolerance: float, strip: float) -> Padding:
    """From the `shortest` element out to a cut, which costs its distance to the power -(dimension + alpha)."""
    reach = tolerance ** (-1 / (dimension + alpha))
    levels = math.ceil(math.log(shortest / width / reach) / math.log(RATIO))
    distances = np.geomspace(shortest / width, reach, levels + 1)
    near = _passed_on(np.minimum(distances, 1), alpha / 2, tolerance, strip)
    far = _degrees(_PASSED_ON * np.maximum(RATIO * distances, 1) ** -(dimension + alpha) / tolerance, squared=True)
    return Padding(width * np.diff(distances, prepend=0), np.minimum(near, far))
