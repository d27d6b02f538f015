"""The coordinates of a problem."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fracreg.arrays import Array
from fracreg.language.program import evaluate
from fracreg.language.tree import Expr


class Axis(NamedTuple):
    """A coordinate and its range, whose ends may be infinite."""

    name: str
    start: float
    stop: float

    @property
    def bounded(self) -> bool:
        """Whether both ends are finite."""
        return math.isfinite(self.stop - self.start)

    def scan(self, count: int) -> Array:
        """Points that cover the axis: even if it is bounded, else spreading out to 1e4."""
        if self.bounded:
            return np.linspace(self.start, self.stop, count)
        origin = next((end for end in (self.start, self.stop) if math.isfinite(end)), 0.0)
        reach = np.linspace(-10.0 * math.isinf(self.start), 10.0 * math.isinf(self.stop), count)
        return np.asarray(origin + np.sinh(reach))


def grid(names: Sequence[str], points: Sequence[Array]) -> dict[str, Array]:
    """Coordinates that broadcast to the tensor product of `points`."""
    return dict(zip(names, np.ix_(*points), strict=True))


def survey(expression: Expr, axes: Sequence[Axis]) -> tuple[Array, dict[str, Array]]:
    """A formula's values across the axes that it mentions, and where they were taken."""
    if expression.is_number:
        return np.array(expression.value), {}
    used = [axis for axis in axes if axis.name in expression.names]
    points = grid([axis.name for axis in used], [axis.scan(1025 if len(used) == 1 else 65) for axis in used])
    return evaluate(expression, points), points


def describe_point(points: dict[str, Array], shape: tuple[int, ...], index: int) -> str:
    """Text such as ' at x = 0.5', for one entry of a survey."""
    parts = [f"{name} = {np.broadcast_to(values, shape).flat[index]:.6g}" for name, values in points.items()]
    return f" at {', '.join(parts)}" if parts else ""


def highest_value(expression: Expr, axes: Sequence[Axis]) -> float:
    """The largest value of a formula on the domain."""
    return float(expression.value if expression.is_number else survey(expression, axes)[0].max())
