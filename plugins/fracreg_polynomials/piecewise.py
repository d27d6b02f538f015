"""A polynomial family on one element, or on several with just enough smoothness between them."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from numpy.polynomial import Polynomial
from pydantic import Field

from fracreg.api import Array, Interval, LinearBasis, StudyError
from fracreg_polynomials.grading import element_edges

_WHOLE_DEGREE = {"alone": 28, "space": 32, "time": 14}
_ELEMENT_DEGREE = {"alone": 14, "space": 9, "time": 8}
"""What `auto` comes to. In one variable these reach rounding on smooth solutions. In two, their product stays near 500
weights for one polynomial and 2,500 on elements, where a Gauss-Newton step still takes under a second."""
_FIELD_DEGREE = {3: {"space": 11, "time": 8}, 4: {"space": 6, "time": 4}}
"""The same for one polynomial in three or four variables, which gives some 1,500 weights."""


class Family(NamedTuple):
    """NumPy's functions for a series, whose argument is `stretch` s + `shift`."""

    vander: Callable[..., Any]
    derive: Callable[..., Any]
    evaluate: Callable[..., Any]
    stretch: float
    shift: float

    def table(self, s: Array, count: int, derivative: int) -> Array:
        """A derivative by s of the first `count` polynomials."""
        series = _derivatives(self.derive, count, derivative) * self.stretch**derivative
        return np.asarray(self.vander(self.stretch * s + self.shift, len(series) - 1) @ series)


@cache
def _derivatives(derive: Callable[..., Any], count: int, times: int) -> Array:
    return np.asarray(derive(np.eye(count), times))


@cache
def _hermite(order: int) -> list[Polynomial]:
    """On [0, 1], the polynomials with one unit derivative at one end: all those at 0, then all those at 1."""
    monomials = [Polynomial.basis(n) for n in range(2 * order)]
    matrix = np.array([[each.deriv(k)(end) for each in monomials] for end in (0, 1) for k in range(order)])
    return [Polynomial(column) for column in np.linalg.inv(matrix).T] if order else []


class Polynomials(LinearBasis):
    """The options and the assembly that the families share."""

    advice = 'Try a higher basis.degree with basis.elements = "auto", more points, or longer training.'
    degree: Annotated[int, Field(ge=0, le=300)] | Literal["auto"] = Field(
        "auto", description="The degree on each element, before the factor that builds in the conditions."
    )
    elements: Annotated[int, Field(ge=1, le=500)] | Literal["auto"] = Field(
        1, description="How many pieces, graded toward singular points. `auto` chooses the number."
    )

    @abstractmethod
    def family(self, interval: Interval) -> Family:
        """The polynomials."""

    def _degree(self, interval: Interval, axes: int = 1) -> int:
        if (degree := interval.resolved.get("degree", self.degree)) != "auto":
            return int(degree)
        if self.elements == 1:
            return _FIELD_DEGREE.get(axes, _WHOLE_DEGREE)[interval.role]
        return max(_ELEMENT_DEGREE[interval.role], 2 * interval.order + 2)

    def check(self, intervals: Sequence[Interval]) -> None:
        """Elements need enough coefficients to join smoothly."""
        for interval in intervals:
            if self.elements != 1 and self._degree(interval) < 2 * interval.order - 1:
                raise StudyError(
                    f"basis.degree = {self.degree} is too low for elements. Use at least {2 * interval.order - 1}."
                )

    def edges(self, interval: Interval) -> Array:
        """The edges of the elements."""
        saved = interval.resolved.get("edges")
        return element_edges(interval, self.elements) if saved is None else np.array(saved)

    def resolved(self, intervals: Sequence[Interval]) -> dict[str, list[Any]]:
        """The degree and the edges on each axis."""
        return {
            "degree": [self._degree(each, len(intervals)) for each in intervals],
            "edges": [self.edges(each).tolist() for each in intervals],
        }

    def size(self, interval: Interval) -> int:
        """How many functions there are."""
        return (len(self.edges(interval)) - 1) * (self._degree(interval) + 1 - interval.order) + interval.order

    def combine(self, interval: Interval, points: Array, weights: Array) -> Array:
        """On one element, Clenshaw's recurrence."""
        if self.elements != 1:
            return super().combine(interval, points, weights)
        family = self.family(interval)
        stretch = family.stretch / (interval.stop - interval.start)
        return np.asarray(family.evaluate(stretch * points + (family.shift - stretch * interval.start), weights))

    def functions(self, interval: Interval, points: Array, derivative: int) -> Array:
        """On elements: Hermite functions that join them, then the family times a bubble inside each."""
        edges, order, family = self.edges(interval), interval.order, self.family(interval)
        element, lengths = np.searchsorted(edges[1:-1], points), np.diff(edges)
        length = lengths[element]
        s, scale = (points - edges[element]) / length, length**-derivative
        if len(lengths) == 1:
            return np.asarray(family.table(s, self._degree(interval) + 1, derivative) * scale[:, None])

        rows, count = np.arange(len(points)), self._degree(interval) + 1 - 2 * order
        joints, inside = np.zeros((len(points), len(edges), order)), np.zeros((len(points), len(lengths), count))
        for index, shape in enumerate(_hermite(order)):
            side, k = divmod(index, order)
            joints[rows, element + side, k] = shape.deriv(derivative)(s) * length**k * scale
        if order:
            # Values enter as steps that stay up, so that a constant never cancels across a tiny element.
            joints[:, :, 0] = np.where(np.arange(len(edges)) <= element[:, None], derivative == 0, joints[:, :, 0])
        bubble = Polynomial([0, 4, -4]) ** order
        if count > 0:
            for k in range(derivative + 1):  # Leibniz's rule.
                factor = math.comb(derivative, k) * bubble.deriv(derivative - k)(s) * scale
                inside[rows, element] += factor[:, None] * family.table(s, count, k)
        return np.hstack([joints.reshape(len(points), -1), inside.reshape(len(points), -1)])
