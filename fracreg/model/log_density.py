"""A solution that is known by its logarithm, as a density in many dimensions must be."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from fracreg.arrays import Array
from fracreg.errors import StudyError
from fracreg.language.program import evaluate
from fracreg.language.tree import substitute, symbol
from fracreg.language.vocabulary import call
from fracreg.model.problem import Problem
from fracreg.model.solution import Solution

_VALUE, _LOGARITHM = "the density", "its logarithm"


class LogDensity(Solution):
    """Its problem has a `motion`. Above three dimensions, a grid is one along the problem's `saved_axes`."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        assert problem.motion is not None
        self.motion = problem.motion

    @abstractmethod
    def log_at(self, x: Array, t: float) -> Array:
        """At one time after the start, and points with a row for each component."""

    @abstractmethod
    def draw(self, t: float, count: int, random: np.random.Generator) -> Array:
        """Points with this density at one time."""

    @abstractmethod
    def mass(self, t: float) -> float:
        """Its integral over space."""

    def logs(self, points: Sequence[Array]) -> Array:
        """At points given as one flat array for each coordinate."""
        x, times = np.array(points[:-1]), points[-1]
        found, order = np.empty(len(times)), np.argsort(times, kind="stable")
        with np.errstate(all="ignore"):
            for own in np.split(order, np.flatnonzero(np.diff(times[order])) + 1) if len(order) else ():
                t = float(times[own[0]])
                found[own] = self.log_at(x[:, own], t) if t > 0 else self.motion.log_initial(x[:, own])
        return found

    def values(self, unknown: str, points: Sequence[Array]) -> Array:
        """They may underflow, which `log(u)` does not."""
        return np.exp(self.logs(points))

    def _anywhere(self, text: str, size: int, points: list[Array]) -> Array:
        if text in self.problem.outputs:
            return super()._anywhere(text, size, points)
        density = self.problem.term(self.problem.density).expr
        formula = substitute(
            self.quantity(text).formula, {call("log", density): symbol(_LOGARITHM), density: symbol(_VALUE)}
        )
        if formula.has_terms:
            raise StudyError("this method gives values, but no derivatives or integrals.")
        logs, valid = np.full(len(points[0]), np.nan), self.holds(points)
        logs[valid] = self.logs([each[valid] for each in points])
        where = dict(zip(self.problem.names, points, strict=True))
        return evaluate(formula, where | {_LOGARITHM: logs, _VALUE: np.exp(logs)})

    def on_grid(self, unknown: str, points: Sequence[Array]) -> Array:
        """With any other components at 0."""
        *space, times = np.ix_(*points)
        return self.at(unknown, [*space, *[0.0] * (self.motion.dimension - len(space)), times])

    def tabulate(self, text: str, points: Sequence[Array]) -> Array:
        """The same."""
        return self.on_grid(text, points)

    def on_diagonal(self, text: str, distances: Array, times: Array) -> Array:
        """On the line through the origin along which all the components are equal."""
        dimension = self.motion.dimension
        return self.at(text, [*[distances[:, None] / np.sqrt(dimension)] * dimension, times])

    def integral(self, unknown: str, times: Array | None = None) -> Array:
        """The mass at each time."""
        assert times is not None
        return np.where(self.inside(self.motion.dimension, times), [self.mass(each) for each in times.tolist()], np.nan)
