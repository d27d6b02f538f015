"""What every method returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fracreg.arrays import Array
from fracreg.errors import suggest
from fracreg.language.program import evaluate
from fracreg.model.problem import Problem
from fracreg.numerics.mesh import Mesh, graded

_CHUNK = 16_384


class Solution(ABC):
    """The unknowns as functions: `solution["y"](t)`, or `solution["u"](x, t)` in the domain's order."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.error_estimate: float | None = None
        """The largest absolute error, as the method itself estimates it."""
        self.relative_estimate: float | None = None
        """The same, relative to each unknown's largest magnitude."""
        self.standard_error: Solution | None = None
        """For a random method, the standard error of each unknown at each point."""
        self.parameters: dict[str, float] = {}
        """Fitted values."""
        self.scalars: dict[str, float] = {}
        """Further figures for the result file, such as `loss` or `standard_error`."""
        self.resolved: dict[str, Any] = {}
        """What each `auto` came to, as JSON values."""
        self.loss_history: Array = np.empty(0)
        self.advice = ""
        """What to try if the solution proves inaccurate."""
        self.status, self.message = "unverified", ""

    @abstractmethod
    def values(self, unknown: str, points: Sequence[Array]) -> Array:
        """An unknown at points inside the domain, given as one flat array for each coordinate."""

    @abstractmethod
    def state(self) -> dict[str, Array]:
        """The arrays from which its method can restore it."""

    def __getitem__(self, unknown: str) -> Callable[..., Array]:
        if unknown not in self.problem.unknowns:
            raise KeyError(f"there is no unknown {unknown}. {suggest(unknown, self.problem.outputs)}")

        def function(*coordinates: ArrayLike) -> Array:
            if len(coordinates) != len(self.problem.axes):
                raise TypeError(f"call it as {unknown}({', '.join(self.problem.names)})")
            arrays = np.broadcast_arrays(*(np.asarray(values, dtype=float) for values in coordinates))
            return self._anywhere(unknown, [array.ravel() for array in arrays]).reshape(arrays[0].shape)[()]

        return function

    def _inside(self, axis: int, points: Array) -> Array:
        _, start, stop = self.problem.axes[axis]
        return (points >= start - 1e-14 * abs(start)) & (points <= stop + 1e-14 * abs(stop)) & np.isfinite(points)

    def _anywhere(self, unknown: str, points: list[Array]) -> Array:
        inside = np.logical_and.reduce([self._inside(axis, values) for axis, values in enumerate(points)])
        if 0 < len(inside) <= _CHUNK and inside.all():
            return self.values(unknown, points)
        result, index = np.full(len(inside), np.nan), np.flatnonzero(inside)
        for first in range(0, len(index), _CHUNK):
            chunk = index[first : first + _CHUNK]
            result[chunk] = self.values(unknown, [values[chunk] for values in points])
        return result

    def on_grid(self, unknown: str, points: Sequence[Array]) -> Array:
        """An unknown on the tensor product of `points`, with NaN outside the domain."""
        return self[unknown](*np.ix_(*points))

    def integral(self, unknown: str, times: Array | None = None) -> Array:
        """The integral of an unknown over space, at each time if there is time."""
        space = self.problem.space or 0
        mesh = self.quadrature(space)
        points = [mesh.nodes if axis == space or times is None else times for axis in range(len(self.problem.axes))]
        return np.tensordot(mesh.weights, self.on_grid(unknown, points), (0, space))

    def quadrature(self, axis: int) -> Mesh:
        """A mesh on which Gauss rules integrate the solution."""
        _, start, stop = self.problem.axes[axis]
        low, high = self.problem.window[axis]
        middle, outward = (low + high) / 2, (high - low) * (2.0 ** np.arange(0, 40, 1.0) - 1) / 2
        left = graded(start, middle, 1e-8) if np.isfinite(start) else low - outward
        right = graded(stop, middle, 1e-8) if np.isfinite(stop) else high + outward
        edges = [left, np.linspace(low, high, 9), self.problem.breakpoints[axis], right]
        return Mesh(np.unique(np.concatenate(edges)), 12)

    def plot(self, unknown: str | None = None) -> Any:
        """A matplotlib figure of one unknown, or of all."""
        from fracreg.model.sketch import sketch

        return sketch(self, [unknown] if unknown else self.problem.outputs)

    def __repr__(self) -> str:
        estimate = "" if self.error_estimate is None else f", error estimate {self.error_estimate:.1e}"
        functions = ", ".join(f"{name}({', '.join(self.problem.names)})" for name in self.problem.outputs)
        return f"<Solution {functions}: {self.status}{estimate}>"


class ExactSolution(Solution):
    """A problem's closed form."""

    def values(self, unknown: str, points: Sequence[Array]) -> Array:
        """The formula at the points."""
        return evaluate(self.problem.exact[unknown], dict(zip(self.problem.names, points, strict=True)))

    def state(self) -> dict[str, Array]:
        """Nothing: the problem holds it all."""
        return {}
