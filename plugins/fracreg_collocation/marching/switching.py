"""Follows the switches in the unknowns, such as y - 3 in `where(y < 3, ...)`, so that an element ends at each flip.

Method: a step may pass a switch only by a hair, so nothing can hide just behind it. A step that goes further is
tried again, ending where the last element's trend says that the switch will flip.
Cost: about ten attempts for each flip.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fracreg.api import Array
from fracreg.numerics import legendre

_PRECISION, _FINEST = 1e-4, 1e-14
"""A switch is located to this share of the tolerance, in case the motion is far slower beyond, or to rounding."""
_SHORT_OF_FLIP = 0.999
"""The share of the predicted distance that a step covers. Each such step then gains three decades."""
_PAST_FLIP = 2.0
"""The share that it covers when the switch is near enough to be passed."""
_BEFORE_FIRST_NODE = 0.05
"""The share to which an element is cut if a switch has flipped before its first node."""
_BETWEEN = np.linspace(-1, 1, 65)


def precision_for(tolerance: float) -> float:
    """The share of its range by which a switch may be passed. A slower motion beyond it magnifies that error."""
    return max(_PRECISION * tolerance, _FINEST)


class Switches(NamedTuple):
    """The switches on one element. Each array has a row for each."""

    values: Array
    """At the nodes."""
    offsets: Array
    """The nodes' distances from the element's start."""
    largest: Array
    """The largest magnitudes so far."""
    flipped: Array
    """At each node, whether the sign differs from that before the element."""

    @classmethod
    def after(cls, before: Switches | None, values: Array, offsets: Array) -> Switches:
        """On the next element. With nothing `before`, the first node sets the signs."""
        largest = np.abs(values).max(axis=1)
        if before is not None:
            largest = np.maximum(largest, before.largest)
        signs = np.sign(values[:, :1] if before is None else before.values[:, -1:])
        return cls(values, offsets, largest, np.sign(values) * signs < 0)

    @property
    def flips(self) -> bool:
        """Whether any has flipped."""
        return bool(self.flipped.any())

    def overshoots(self, precision: float) -> bool:
        """Whether one has been passed by more than the precision."""
        return bool((np.abs(self.values) * self.flipped > precision * self.largest[:, None]).any())

    def may_graze(self, precision: float) -> bool:
        """Whether one turns back inside the element, nearer to 0 than its last coefficients can tell."""
        series = self.values @ legendre.radau_analysis(len(self.offsets)).T
        doubts = np.abs(series[:, -2:]).sum(axis=1)
        distances = np.abs(series @ legendre.vandermonde(_BETWEEN, len(self.offsets)).T)
        nearest = distances.min(axis=1)
        turns_back = (nearest < distances[:, [0, -1]].min(axis=1)) & ~self.flipped.any(axis=1)
        return bool((turns_back & (doubts > np.maximum(nearest, precision * self.largest))).any())

    def at_zero(self, precision: float) -> bool:
        """Whether one is all but 0 at the element's end."""
        return bool((np.abs(self.values[:, -1]) <= precision * self.largest).any())

    def length_to_flip(self, before: Switches | None, precision: float) -> float:
        """The length for another try at this element, which has a flip."""
        node = int(self.flipped.any(axis=0).argmax())
        predicted = math.inf if before is None else before.distance_to_zero(self.flipped[:, node], precision)
        if predicted < _SHORT_OF_FLIP * self.offsets[node]:
            return predicted
        return float(self.offsets[node - 1] if node else _BEFORE_FIRST_NODE * self.offsets[-1])

    def distance_to_zero(self, chosen: Array, precision: float) -> float:
        """From this element's end to just before the first zero of some switches, or just after it if it is near."""
        last, earlier = self.values[chosen, -1], self.values[chosen, -2]
        distances = last / (earlier - last) * (self.offsets[-1] - self.offsets[-2])
        near = _PAST_FLIP * np.abs(last) < precision * self.largest[chosen]
        distances = distances * np.where(near, _PAST_FLIP, _SHORT_OF_FLIP)
        return float(distances.min(initial=math.inf, where=distances > 0))
