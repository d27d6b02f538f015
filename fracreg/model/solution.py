"""What every method returns."""

from __future__ import annotations

import math
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fracreg.arrays import Array
from fracreg.errors import StudyError
from fracreg.language.domain import Axis
from fracreg.language.tree import Term
from fracreg.model.output import Output
from fracreg.model.problem import Problem
from fracreg.model.terms import Terms
from fracreg.model.totals import total_of
from fracreg.numerics.grading import graded, outward
from fracreg.numerics.mesh import Mesh

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fracreg.model.impulses import Impulses
    from fracreg.model.measurements import Measurements
    from fracreg.model.quantities import Quantity
    from fracreg.numerics.grids.grid import Grid

CHUNK = 16_384
"""The most points that are evaluated at once, which bounds the memory."""
_SPANNED = 65_536
"""The most points of the grid that a batch of scattered ones spans."""
_ROUNDED_END = 1e-14
"""A point this share of its size outside the domain is on its end, but for rounding."""
_LEAST_ERROR, _UNJUDGED_ERROR = 1e-10, 1e-3
"""The relative errors that a solution is taken to have at least, and if it has no estimate."""
_QUADRATURE_CELLS, _QUADRATURE_NODES = 8, 12
_END_SHARE = 1e-8
"""The general quadrature grades toward each finite end down to this share, for a root singularity there."""
_TAIL_CELLS = 40
"""And doubles so many times toward an infinite one, which passes 1e12 times the extent."""


def inside(axis: Axis, points: Array) -> Array:
    """Which points lie on an axis."""
    low, high = axis.start - _ROUNDED_END * abs(axis.start), axis.stop + _ROUNDED_END * abs(axis.stop)
    return np.asarray((points >= low) & (points <= high) & np.isfinite(points))


class Loss(NamedTuple):
    """The share by which a formula may be off, and why, as sentences for the user."""

    share: float
    cause: str


class Shortfall(NamedTuple):
    """The relative error of an observed formula at one point."""

    error: float
    name: str
    point: tuple[float, ...]


class Solution(ABC):
    """The unknowns as functions: `solution["y"](t)`, or `solution["u"](x, t)` in the domain's order.

    Any formula in the unknowns serves as well, as in `solution["y'"](t)`. A vector's components come first.
    The coordinates may be numbers or arrays, which broadcast together. Outside the domain the values are NaN.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.output = Output()
        self.observed: Mapping[str, str] = {}
        """The formulas of `[observe]`, by name."""
        self._quantities: dict[str, Quantity] = {}
        self.error_estimate: float | None = None
        """The largest absolute error, as the method itself estimates it."""
        self.relative_estimate: float | None = None
        """That estimate relative to each unknown's largest magnitude, which is what `tolerance` bounds."""
        self.eigenvalues: Array | None = None
        """Those of an eigenproblem. Each unknown then has a first axis of modes."""
        self.trusted_until: float | None = None
        """The last time up to which the tolerance is known to hold, for a problem that evolves."""
        self.standard_error: Solution | None = None
        """For a random method, the standard error of each unknown at each point."""
        self.parameters: dict[str, float] = {}
        """The fitted values, by name."""
        self.measurements: Measurements = {}
        """The data that it was fitted to or trained on, by quantity."""
        self.drawn: Mapping[str, Any] = {}
        """The study's `[report]`."""
        self.experiments: dict[str, Solution] = {}
        """After a fit over several experiments, the solution of each. This one is the first."""
        self.margins: Callable[[str, Sequence[ArrayLike], float], Array] | None = None
        """After a fit, gives the half-width of a formula's confidence band at some points and a level."""
        self.scalars: dict[str, float] = {}
        """Further figures by name, such as `max_error`, `loss`, or `fit_k_stderr` for a fitted k."""
        self.resolved: dict[str, Any] = {}
        """The value that each option left at `auto` was given."""
        self.loss_history: Array = np.empty(0)
        """The loss at each step of training."""
        self.lost = Loss(0.0, "")
        """The most that an operator in a formula has left out."""
        self.advice = ""
        """What to try if the solution proves inaccurate."""
        self.unjudged = ""
        """Why it has no estimate, if its method usually gives one."""
        self.status: str = "unverified"
        """`ok` if its error is within the tolerance, `inaccurate` if it is not, and `unverified` if that is unknown."""
        self.message: str = ""
        """Why it is not `ok`, or a remark on a fit."""

    @abstractmethod
    def values(self, unknown: str, points: Sequence[Array]) -> Array:
        """An unknown at points inside the domain, given as one flat array for each coordinate."""

    @abstractmethod
    def state(self) -> dict[str, Array]:
        """The arrays from which its method can restore it."""

    def quantity(self, text: str) -> Quantity:
        """A formula in the unknowns, or the name of one in `observed`."""
        from fracreg.model.quantities import Quantity

        if text not in self._quantities:
            try:
                self._quantities[text] = Quantity(self.problem.scope, "formula", self.observed.get(text, text))
            except StudyError as error:
                raise KeyError(str(error)) from None
        return self._quantities[text]

    def size_of(self, text: str) -> int:
        """The number of components of an unknown or a formula, which is 0 if it is no vector."""
        return self.problem.scope.declared.get(text, 0) if text in self.problem.outputs else self.quantity(text).size

    def __getitem__(self, text: str) -> Callable[..., Array]:
        text = unicodedata.normalize("NFC", text)  # As the study's own names are.
        self.size_of(text)  # A formula that cannot be read is refused at once.

        def function(*coordinates: ArrayLike) -> Array:
            return self.at(text, self._by_axis(text, [np.asarray(each, dtype=float) for each in coordinates]))

        return function

    @property
    def arguments(self) -> list[str]:
        """The names of what its functions are called with."""
        scope = self.problem.scope
        return [scope.position, *self.problem.names[len(scope.space) :]] if scope.position else self.problem.names

    def _by_axis(self, text: str, given: Sequence[Array]) -> Sequence[Array]:
        scope = self.problem.scope
        is_short = bool(scope.position and given) and given[0].shape[-1:] != (len(scope.space),)
        if len(given) != len(self.arguments) or is_short:
            vector = (
                f", with {len(scope.space)} components on the last axis of {scope.position}" if scope.position else ""
            )
            raise TypeError(f"call it as solution[{text!r}]({', '.join(self.arguments)}){vector}")
        return [*np.moveaxis(given[0], -1, 0), *given[1:]] if scope.position else given

    def at(self, text: str, coordinates: Sequence[ArrayLike]) -> Array:
        """An unknown or a formula, at one coordinate for each axis. They broadcast together."""
        arrays = np.broadcast_arrays(*(np.asarray(values, dtype=float) for values in coordinates))
        flat = [self._wrapped(axis, array.ravel()) for axis, array in zip(self.problem.axes, arrays, strict=True)]
        values = self._anywhere(text, self.size_of(text), flat)
        return values.reshape((*values.shape[:-1], *arrays[0].shape))[()]

    def _wrapped(self, axis: Axis, points: Array) -> Array:
        if axis.name not in self.problem.scope.periodic:
            return points
        with np.errstate(invalid="ignore"):
            return np.where(inside(axis, points), points, axis.start + (points - axis.start) % (axis.stop - axis.start))

    def holds(self, points: Sequence[Array]) -> Array:
        """Which points lie in the domain, given one array for each axis. They broadcast together."""
        valid = reduce(np.logical_and, [self.inside(axis, values) for axis, values in enumerate(points)])
        region = self.problem.domain.region
        return valid & region.holds([points[axis] for axis in region.indices]) if region and region.ball else valid

    def band(self, text: str, *coordinates: ArrayLike, level: float = 0.95) -> tuple[Array, Array]:
        """After a fit, the lower and the upper confidence limits of an unknown or a formula at each point.

        `text` names it, and the coordinates follow in the domain's order, as in `solution.band("y", t)`.
        """
        if self.margins is None:
            raise StudyError("only a fit that has standard errors has a band. Add [fit] and [data].")
        if not 0 < level < 1:
            raise StudyError(f"level = {level:g} must lie between 0 and 1, as 0.95 does.")
        middle, margins = self[text](*coordinates), self.margins(text, coordinates, level)
        return middle - margins, middle + margins

    def inside(self, axis: int, points: Array) -> Array:
        """Which points of an axis lie in the domain."""
        return inside(self.problem.axes[axis], points)

    def _anywhere(self, text: str, size: int, points: list[Array]) -> Array:
        valid = self.holds(points)
        is_plain = text in self.problem.outputs
        if is_plain and 0 < len(valid) <= CHUNK and valid.all():
            return self.values(text, points)
        result, index = np.full((size, len(valid)) if size else len(valid), np.nan), np.flatnonzero(valid)
        step = CHUNK if is_plain else CHUNK**2
        for first in range(0, len(index), step):
            chunk = index[first : first + step]
            own = [values[chunk] for values in points]
            result[..., chunk] = self.values(text, own) if is_plain else self.quantity(text).at(self, own)
        return result

    def on_grid(self, unknown: str, points: Sequence[Array]) -> Array:
        """An unknown on the tensor product of `points`, with NaN outside the domain."""
        return self.at(unknown, np.ix_(*points))

    def tabulate(self, text: str, points: Sequence[Array]) -> Array:
        """The same for any formula."""
        return self.on_grid(text, points) if text in self.problem.outputs else self.at(text, np.ix_(*points))

    def derivative_on_grid(self, unknown: str, orders: Sequence[int], points: Sequence[Array]) -> Array:
        """An ordinary derivative of an unknown, of some order along each axis, at points inside the domain."""
        if any(orders):
            raise StudyError("this method gives values, but no derivatives.")
        return self.on_grid(unknown, points)

    def term_on_grid(self, term: Term, points: Sequence[Array]) -> Array:
        """An unknown under any operators."""
        return Terms(self).on_grid(term, points)

    def term_at(self, term: Term, points: Sequence[Array]) -> Array:
        """The same at scattered points, which are taken a few at a time on the grid that they span."""
        if len(points) == 1:
            return self.term_on_grid(term, points)
        distinct = [np.unique(each, return_inverse=True) for each in points]
        if np.prod([len(values) for values, _ in distinct], dtype=float) > max(_SPANNED, 2 * len(points[0])):
            step = math.floor(_SPANNED ** (1 / len(points)))
            firsts = range(0, len(points[0]), step)
            return np.concatenate(
                [self.term_at(term, [each[i : i + step] for each in points]) for i in firsts], axis=-1
            )
        index: Any = (..., *(places for _, places in distinct))
        return np.asarray(self.term_on_grid(term, [values for values, _ in distinct])[index])

    def own_grid(self) -> Grid:
        """One on which integrals over its region are taken."""
        from fracreg.model.plain_grid import plain_grid

        return plain_grid(self.problem)

    def smooth_pieces(self, axis: int) -> Mesh | None:
        """A mesh on whose every element it is a polynomial along an axis, if there is one."""
        return None

    def singular_points(self, axis: int) -> Array:
        """Those after which it may behave as a fractional power."""
        return np.append(self.problem.axes[axis].start, self.problem.analysis.breakpoints[axis])

    def cells(self, axis: int, points: Sequence[Array]) -> tuple[Array, Array]:
        """Edges along an axis that hide no feature on the lines through some points, and the singular points."""
        return self.quadrature(axis).edges, self.singular_points(axis)

    def note_lost(self, share: float, cause: str) -> None:
        """Note that an operator in a formula has left out some share."""
        self.lost = max(self.lost, Loss(share, cause))

    def impulses(self, term: Term, axis: int, points: Sequence[Array]) -> Callable[[Array], Impulses] | None:
        """If a term's values may leave out impulses: what finds them at any edges, on lines through some points."""
        return None

    def has_moving_edges(self) -> bool:
        """Whether it has corners or narrow peaks that lie at other places on each line."""
        return False

    def starts_from_zero(self, unknown: str, axis: int) -> bool:
        """Whether an unknown counts as 0 before the start, so that its first value is a jump."""
        return False

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_quantities": {}}

    def integral(self, unknown: str, times: Array | None = None) -> Array:
        """The integral of an unknown over space. If the problem has time, give an array of `times`."""
        if self.problem.needs_grid:
            return total_of(self, self.problem.term(unknown), times)
        along = self.problem.domain.line if len(self.problem.axes) > 1 else 0
        mesh = self.quadrature(along)
        points = [mesh.nodes if axis == along or times is None else times for axis in range(len(self.problem.axes))]
        return np.tensordot(mesh.weights, self.on_grid(unknown, points), (0, along))

    def on_named_side(self, term: Term, axis: int, points: Array) -> Array:
        """Some points of an axis, with any at which a term jumps moved to the side that the equations name."""
        return points

    def fits_grid(self) -> bool:
        """Whether the rule of its own grid integrates it."""
        return True

    def quadrature(self, axis: int) -> Mesh:
        """A mesh on which Gauss rules integrate the solution."""
        analysis, (_, start, stop) = self.problem.analysis, self.problem.axes[axis]
        low, high = start, stop
        if not self.problem.axes[axis].bounded:
            low, high = analysis.extents(_END_SHARE)[self.problem.domain.space.indices.index(axis)]
        edges = [np.linspace(low, high, _QUADRATURE_CELLS + 1), analysis.breakpoints[axis]]
        for end, near, direction in ((start, low, -1), (stop, high, 1)):
            if np.isfinite(end):
                edges.append(graded(end, (low + high) / 2, _END_SHARE))
            else:
                edges.append(outward(near, direction * (high - low) / 2, 2, _TAIL_CELLS))
        return Mesh(np.unique(np.concatenate(edges)), _QUADRATURE_NODES)

    def telling_points(self, axis: int) -> Array:
        """Where along an axis the solution changes fastest or its method is weakest, so that errors show there."""
        edges = self.quadrature(axis).edges
        return np.union1d(edges, (edges[1:] + edges[:-1]) / 2)

    def readily_known(self, axis: int, points: Array) -> Array:
        """Those of some points at which its values cost no further solving."""
        return points

    def doubt_at(self, points: Sequence[Array]) -> str:
        """Why some values on the tensor product of `points` may miss the estimate, if any may."""
        return ""

    def resolve_observed(self, points: Sequence[Array], tolerance: float) -> Shortfall | None:
        """Bring the observed formulas within a tolerance on such a product, if it can. Else say where they are not."""
        return None

    def likely_error(self) -> float:
        """Relative to the unknowns' sizes, at most."""
        return min(max(self.relative_estimate or _UNJUDGED_ERROR, _LEAST_ERROR), _UNJUDGED_ERROR)

    def size_of_parts(self, unknown: str, points: Sequence[Array]) -> Array | float:
        """On such a product, the sum of the magnitudes that an unknown is added up from, or 0 if that is not known."""
        return 0.0

    def plot(self, unknown: str | None = None, **report: Any) -> Figure:
        """The figures that the report draws of this solution, as one matplotlib figure.

        With `unknown`, they show only that unknown or formula. The keywords `log`, `together`, `phase` and `labels`
        take the place of the same keys of the study's `[report]`, as in `solution.plot(log=["t"])`.
        """
        from fracreg.model.sketch import sketch

        return sketch(self, unknown, {**self.drawn, **({"phase": ()} if unknown else {}), **report})

    def __repr__(self) -> str:
        estimate = "" if self.error_estimate is None else f", error estimate {self.error_estimate:.1e}"
        functions = ", ".join(f"{name}({', '.join(self.arguments)})" for name in self.problem.scope.declared)
        return f"<Solution {functions}: {self.status}{estimate}>"
