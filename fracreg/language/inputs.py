"""The parameters that are neither numbers nor formulas: arrays, measured tables and Python functions."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np

from fracreg.arrays import Array
from fracreg.errors import RunError, StudyError, quote
from fracreg.language.functions import Function

Interpolation = Literal["linear", "step", "cubic"]

_ROUNDED_END = 1e-9
"""The share of its range by which a table may fall short of the domain, as when its last time was printed short."""


def real_array(given: Any) -> Array:
    """A copy of some real numbers, as floats."""
    try:
        array = np.array(given)
    except ValueError:
        raise StudyError("its rows differ in length.") from None
    if array.dtype.kind not in "fiu":
        raise StudyError(f"it must hold real numbers, not {quote(given)}.")
    return array.astype(float)


@dataclass(frozen=True, eq=False)
class Values:
    """A constant vector, or a matrix that is dense or one of SciPy's sparse arrays."""

    array: Any

    @classmethod
    def of(cls, given: Any) -> "Values":
        """From lists, an array, or any sparse matrix."""
        if hasattr(given, "tocsr"):
            from scipy.sparse import csr_array

            array = csr_array(given, copy=True)
            entries = array.data = real_array(array.data)
        else:
            array = entries = real_array(given)
        if array.ndim not in (1, 2) or 0 in array.shape:
            raise StudyError(f"it must be a vector or a matrix, but has the shape {array.shape}.")
        if not np.isfinite(entries).all():
            raise StudyError("it holds a value that is not finite.")
        return cls(array)

    @property
    def is_sparse(self) -> bool:
        """Whether only the entries other than 0 are held."""
        return not isinstance(self.array, np.ndarray)

    def __repr__(self) -> str:
        return f"array of {' by '.join(map(str, self.array.shape))}"


@dataclass(frozen=True, eq=False)
class Table:
    """Values at increasing points of a coordinate. With none named, that is the only one, or else time."""

    points: Array
    values: Array
    interpolation: Interpolation = "linear"
    coordinate: str | None = None

    @classmethod
    def of(cls, points: Any, values: Any, interpolation: Any = "linear", coordinate: str | None = None) -> "Table":
        """From rows in any order. Those with no value are left out."""
        if interpolation not in get_args(Interpolation):
            raise StudyError(f'interpolation = {quote(interpolation)} must be "linear", "step" or "cubic".')
        points, values = real_array(points), real_array(values)
        if points.ndim != 1 or points.shape != values.shape:
            raise StudyError(
                f"it needs one value for each point, but the shapes are {values.shape} and {points.shape}."
            )
        present = np.flatnonzero(~np.isnan(values))
        rows = present[np.argsort(points[present], kind="stable")]
        points, values = points[rows], values[rows]
        if len(points) < 2 or not np.isfinite([points, values]).all():
            raise StudyError("it needs at least two rows, and a finite point and value in each.")
        if len(repeated := points[1:][np.diff(points) == 0]):
            raise StudyError(
                f"it has two values at {coordinate or 'the point'} = {repeated[0]:.15g}. Keep one, or for jumps set "
                'interpolation = "step".'
            )
        return cls(points, values, interpolation, coordinate)

    @cached_property
    def function(self) -> Function:
        """The interpolant. A step holds each value from its own point up to the next."""
        from scipy.interpolate import CubicSpline, PPoly

        points, values = self.points, self.values
        if self.interpolation == "cubic":
            return _piecewise(CubicSpline(points, values), points)
        if self.interpolation == "step":
            return _piecewise(PPoly(values[None], np.append(points, 2 * points[-1] - points[0])), points)
        return _piecewise(PPoly([np.diff(values) / np.diff(points), values[:-1]], points), points)

    def __repr__(self) -> str:
        return f"table of {len(self.points):,} rows"


def falls_short(points: Array, low: float, high: float) -> bool:
    """Whether a table's points leave part of a range uncovered."""
    first, last = points[[0, -1]]
    slack = _ROUNDED_END * (last - first)
    return bool(low < first - slack or high > last + slack)


def _piecewise(polynomials: Any, knots: Array, is_slope: bool = False) -> Function:
    """A spline as a function of the language, with its derivatives. The highest of those jumps at the knots."""
    is_constant = len(polynomials.c) == 1
    slope = "0" if is_constant else _piecewise(polynomials.derivative(), knots, is_slope=True)
    turns = polynomials.derivative().roots(extrapolate=False) if len(polynomials.c) > 2 else np.empty(0)
    turns = np.unique(turns[np.isfinite(turns)]).tolist()
    return Function(
        "a table",
        polynomials,
        [slope],
        turns=tuple(turns),
        tame=True,
        knots=knots,
        jumps=is_constant,
        is_slope=is_slope,
    )


@dataclass(eq=False)
class PythonFunction:
    """A user's function, which formulas call. In a study that was loaded from a file, only its name is left."""

    function: Callable[..., Any] | None
    name: str
    jacobian: Callable[..., Any] | None = None
    """By its last argument, for a function of a vector."""
    remembered: Mapping[str, float] = field(default_factory=dict)
    """What it gave while the problem was read, which stands in for it once it is gone."""
    error: Exception | None = None
    """The last arithmetic error that it raised."""

    def __call__(self, *arguments: Any) -> Any:
        """Its value. An iteration may stray outside its domain and come back, so an arithmetic error only gives NaN."""
        if self.function is None:
            raise RunError(f"this needs the Python function {self.name}, which a result file does not hold.")
        try:
            return self.function(*arguments)
        except (ArithmeticError, ValueError) as error:
            if not isinstance(error, ArithmeticError) and not any(words in str(error) for words in _MATH_ERRORS):
                raise
            self.error = error
            return np.nan

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"error": None}

    def __repr__(self) -> str:
        return f"function {self.name}"


_MATH_ERRORS = (
    "math domain error",
    "expected a nonnegative input",
    "expected a positive input",
    "expected a number in",
)
"""How the `math` module words a ValueError for an argument outside a function's domain."""
Input = Values | Table | PythonFunction


def raise_own_error(parameters: Iterable[object], failure: Exception) -> None:
    """If a Python function among some parameters has raised an error, that is the cause of a failure, so raise it."""
    for each in parameters:
        if isinstance(each, PythonFunction) and each.error:
            each.error.add_note(f"fracreg could not get past this: {failure}")
            raise each.error from None


@contextmanager
def own_errors(parameters: Collection[object]) -> Iterator[None]:
    """Do that for any failure of the work inside."""
    for each in parameters:
        if isinstance(each, PythonFunction):
            each.error = None
    try:
        yield
    except (StudyError, RunError) as failure:
        raise_own_error(parameters, failure)
        raise
