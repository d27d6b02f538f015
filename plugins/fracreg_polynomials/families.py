"""The three families. Each is a series in NumPy's polynomial package, on a coordinate s from 0 to 1."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from numpy.polynomial import chebyshev, laguerre, legendre
from pydantic import Field

from fracreg.api import Interval
from fracreg_polynomials.piecewise import Family, Polynomials

_AUTO_REACH = 20.0
"""Laguerre polynomials up to degree 28 or so oscillate on [0, 20], and so differ enough there to be told apart."""


class Legendre(Polynomials):
    """Legendre polynomials: well conditioned, and the first choice for accuracy."""

    name = "legendre"
    is_default = True

    def family(self, interval: Interval) -> Family:
        """P_n(2s - 1)."""
        return Family(legendre.legvander, legendre.legder, legendre.legval, 2, -1)


class Chebyshev(Polynomials):
    """Chebyshev polynomials of the first kind."""

    name = "chebyshev"

    def family(self, interval: Interval) -> Family:
        """T_n(2s - 1)."""
        return Family(chebyshev.chebvander, chebyshev.chebder, chebyshev.chebval, 2, -1)


class Laguerre(Polynomials):
    """Laguerre polynomials of the distance from the start; with two initial values, the paper's ξ² L_n(ξ)."""

    name = "laguerre"
    scale: Annotated[float, Field(gt=0, le=1e6)] | Literal["auto"] = Field(
        "auto", description="The basis is L_n(scale·ξ). The paper's 1 is badly conditioned; `auto` spans 20 in all."
    )

    def _reach(self, interval: Interval) -> float:
        scale = interval.resolved.get("scale", self.scale)
        return _AUTO_REACH if scale == "auto" else float(scale) * (interval.stop - interval.start)

    def family(self, interval: Interval) -> Family:
        """L_n(reach · s)."""
        return Family(laguerre.lagvander, laguerre.lagder, laguerre.lagval, self._reach(interval), 0)

    def resolved(self, intervals: Sequence[Interval]) -> dict[str, list[Any]]:
        """The scale too."""
        scales = [each.resolved.get("scale") or self._reach(each) / (each.stop - each.start) for each in intervals]
        return super().resolved(intervals) | {"scale": scales}
