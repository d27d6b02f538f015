"""The range of a formula over a domain, for checking arguments and coefficients."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fracreg.arrays import Array
from fracreg.language.domain import Axis, grid
from fracreg.language.landmarks import landmarks
from fracreg.language.program import evaluate
from fracreg.language.tree import Expr

_POINTS = (1025, 65, 17, 9)
"""Along each axis, by the number of coordinates that the formula mentions."""
_COARSE_POINTS = 129


class Survey(NamedTuple):
    """A formula's values, and where they were taken."""

    values: Array
    points: dict[str, Array]

    def place(self, index: int | np.integer) -> str:
        """Text such as ' at x = 0.5', for one of the values."""
        parts = [
            f"{name} = {np.broadcast_to(values, self.values.shape).flat[index]:.6g}"
            for name, values in self.points.items()
        ]
        return f" at {', '.join(parts)}" if parts else ""


def survey(expression: Expr, axes: Sequence[Axis], narrow: bool = False, coarse: bool = False) -> Survey:
    """A formula's values across the axes that it mentions. With `narrow`, also at features that a scan would miss.

    A `coarse` one shows only what holds over a stretch.
    """
    if expression.is_number:
        return Survey(np.array(expression.value), {})
    used = [axis for axis in axes if axis.name in expression.names]
    scans = [axis.scan(min(_POINTS[len(used) - 1], _COARSE_POINTS if coarse else _POINTS[0])) for axis in used]
    if narrow:
        scans = [np.union1d(scan, more) for scan, more in zip(scans, landmarks([expression], used), strict=True)]
    points = grid([axis.name for axis in used], scans)
    return Survey(evaluate(expression, points), points)


@lru_cache(maxsize=256)
def _extremes(expression: Expr, axes: tuple[Axis, ...]) -> tuple[float, float]:
    values = survey(expression, axes, narrow=True).values
    return float(values.min()), float(values.max())


def extremes(expression: Expr, axes: Sequence[Axis]) -> tuple[float, float]:
    """The least and the largest value of a formula on the domain."""
    return (expression.value,) * 2 if expression.is_number else _extremes(expression, tuple(axes))


def highest_value(expression: Expr, axes: Sequence[Axis]) -> float:
    """The largest value of a formula on the domain."""
    return extremes(expression, axes)[1]
