"""Edges in geometric progression.

Polynomials on elements that shrink geometrically toward a singular point converge exponentially in the number of
unknowns (Gui and Babuška, Numer. Math. 49, 1986). Elements that grow toward infinity do the same for a power-law tail.
"""

import math

import numpy as np

from fracreg.arrays import Array

RATIO = 0.25
"""Each element's distance from the point over that of the one before. The optimum, near 0.17, is flat."""
_SLIVER = 1e-3
"""Of a range. Where data end in a jump, a search finds that end only beside the jump itself."""


def toward(point: float, other: float, levels: int, ratio: float = RATIO) -> Array:
    """So many edges strictly between two points, closing in on the first."""
    return np.asarray(point + (other - point) * ratio ** np.arange(1, levels + 1))


def graded(point: float, other: float, smallest: float, ratio: float = RATIO) -> Array:
    """Increasing edges between two points, both included, with an element at `point` of at most that share."""
    levels = max(0, math.ceil(math.log(smallest) / math.log(ratio)))
    return np.unique([point, *toward(point, other, levels, ratio), other])


def outward(edge: float, scale: float, growth: float, count: int) -> Array:
    """An edge and the next `count` - 1 beyond it, at distances `scale` (`growth`^k - 1). The scale has a sign."""
    return np.asarray(edge + scale * (growth ** np.arange(count, dtype=float) - 1))


def with_ends(fixed: Array, ends: Array) -> Array:
    """Some fixed edges, and those ends of a range that would leave no sliver beside one of them."""
    gaps = np.abs(np.subtract.outer(ends, fixed)).min(axis=1, initial=math.inf)
    return np.union1d(fixed, ends[gaps > _SLIVER * np.ptp(ends)])
