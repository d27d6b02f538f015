"""Python functions in formulas. They are called at one point at a time, with NumPy floats, or arrays for vectors.

Their slopes come from differences, and serve only Newton's method: a derivative that a formula asks for is kept whole.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from fracreg.arrays import Array
from fracreg.errors import StudyError, quote
from fracreg.language.functions import Function
from fracreg.language.inputs import PythonFunction
from fracreg.language.vectors import Coupling
from fracreg.numerics.newton import finite

_CENTRAL_STEP, _FORWARD_STEP = 6e-6, 1.5e-8
"""Of an argument's size: the cube root and the square root of the rounding, which balance it against truncation."""
_LEAST_SIZE = 1e-4
"""Of the largest value of an argument. Smaller ones take their steps from this, so that the change is not lost."""
_MOST_REMEMBERED = 1000
_DENSE_SHARE = 0.2
"""A Jacobian with more of its entries other than 0 is quicker as a dense matrix."""


def _sizes(values: Array) -> Array:
    magnitudes = np.abs(values)
    return np.asarray(np.maximum(magnitudes, _LEAST_SIZE * magnitudes.max(initial=0) or 1.0))


class Calls:
    """The uses of a Python function in one problem, under a parameter's name."""

    def __init__(self, name: str, python: PythonFunction) -> None:
        self.name, self.python = name, python
        self.remembered = dict(python.remembered)
        """Its values at constant arguments, and the sizes of its results. A result file keeps them."""
        self._functions: dict[int, Function] = {}

    def results(self, rows: Sequence[Sequence[Any]], size: int = 0) -> Array:
        """Its result for each row of arguments: a number, or a vector of some size."""
        results = np.empty((len(rows), size) if size else len(rows))
        for index, row in enumerate(rows):
            result = self.python(*row)
            if not isinstance(result, float):
                result = self._checked(result, size)
            results[index] = result
        return results

    def _checked(self, result: Any, size: int) -> Array:
        array = np.asarray(result)
        if array.dtype.kind not in "fiub" or array.size != max(size, 1):
            wanted = f"{size} real numbers" if size else "a real number"
            raise StudyError(f"the function {self.name} must return {wanted}, but returned {quote(result)}.")
        return array if array.shape == (size,) else array.reshape(size or ())

    def _values(self, *arguments: Any) -> Any:
        arrays = np.broadcast_arrays(*(np.asarray(each, dtype=float) for each in arguments))
        if arrays[0].ndim:
            rows = list(zip(*(each.flat for each in arrays), strict=True))
            return self.results(rows).reshape(arrays[0].shape)
        key = repr([float(each) for each in arrays])
        if key in self.remembered:
            return np.float64(self.remembered[key])
        (value,) = self.results([[each[()] for each in arrays]])
        if len(self.remembered) < _MOST_REMEMBERED:
            self.remembered[key] = float(value)
        return value

    def pointwise(self, count: int) -> Function:
        """As a function of so many numbers."""
        if count not in self._functions:
            self._functions[count] = _sampled(self.name, self._values, count)
        return self._functions[count]

    def size_at(self, arguments: Sequence[Any]) -> int:
        """The size of its result for some arguments, which is 0 for a number."""
        key = f"size for {[np.size(each) for each in arguments]}"
        if key not in self.remembered:
            result = self.python(*arguments)
            failed = isinstance(result, float) and np.isnan(result)
            sizes = [each.size for each in map(np.asarray, arguments if failed else [result]) if each.ndim]
            self.remembered[key] = max(sizes, default=0)
        return int(self.remembered[key])


class _Slopes(Sequence[Function]):
    """A function's slopes by central differences. Each is made when it is first asked for, as it has slopes too."""

    def __init__(self, name: str, values: Any, count: int) -> None:
        self.name, self.values = name, values
        self._made: list[Function | None] = [None] * count

    def __len__(self) -> int:
        return len(self._made)

    def __getitem__(self, position: Any) -> Any:
        if self._made[position] is None:
            self._made[position] = _sampled(self.name, partial(self._difference, position), len(self))
        return self._made[position]

    def _difference(self, position: int, *arguments: Any) -> Any:
        before, own, after = arguments[:position], np.asarray(arguments[position]), arguments[position + 1 :]
        step = _CENTRAL_STEP * _sizes(own)
        return (self.values(*before, own + step, *after) - self.values(*before, own - step, *after)) / (2 * step)


def _sampled(name: str, values: Any, count: int) -> Function:
    return Function(name, values, _Slopes(name, values, count), turns=(), tame=True, costly=True, opaque=True)


class VectorCall(Coupling):
    """A Python function that takes or gives a vector. `sizes` are those of its arguments."""

    opaque = True

    def __init__(self, calls: Calls, sizes: Sequence[int], size: int) -> None:
        self.calls, self.sizes, self.size = calls, sizes, size

    def _rows(self, arguments: Sequence[Any]) -> list[Any]:
        """The arguments at each point. The vectors are copies, since the function may change them."""
        count = max(each.shape[-1] if each.ndim else 1 for each in arguments)
        columns = [np.empty((count, size) if size else count) for size in self.sizes]
        for column, argument in zip(columns, arguments, strict=True):
            column[...] = argument.T
        return list(zip(*columns, strict=True))

    def values(self, *arguments: Any) -> Array:
        """One call for each point."""
        return self.calls.results(self._rows(arguments), self.size).T

    def jacobian(self, position: int, arguments: Sequence[Any], dense: bool) -> Any:
        """The user's own, or else forward differences."""
        from scipy import sparse

        shape = max(self.size, 1), max(self.sizes[position], 1)
        if self.calls.python.jacobian is not None and position == len(arguments) - 1:
            matrices = [self._given_jacobian(row, shape) for row in self._rows(arguments)]
            if not dense:
                return matrices[0]
            return np.array([each.toarray() if sparse.issparse(each) else each for each in matrices])
        if dense:
            return np.array(list(self._differences(position, arguments))).transpose(2, 1, 0)
        rows, entries = [], []
        for column in self._differences(position, arguments):
            rows.append(np.flatnonzero(column))
            entries.append(column[rows[-1], 0])
        ends = np.cumsum([0, *map(len, rows)])
        matrix = sparse.csc_array((np.concatenate(entries), np.concatenate(rows), ends), shape)
        return matrix.toarray() if matrix.nnz > _DENSE_SHARE * shape[0] * shape[1] else matrix

    def _given_jacobian(self, row: Sequence[Any], shape: tuple[int, int]) -> Any:
        from scipy import sparse

        assert self.calls.python.jacobian is not None
        matrix = self.calls.python.jacobian(*row)
        matrix = sparse.csr_array(matrix) if sparse.issparse(matrix) else np.atleast_2d(np.asarray(matrix, float))
        if matrix.shape != shape:
            raise StudyError(f"jac must give a matrix of shape {shape}, not {matrix.shape}.")
        return matrix

    def _differences(self, position: int, arguments: Sequence[Any]) -> Iterator[Array]:
        """Each column of the Jacobian, by row and point. An entry that is not finite is taken as 0."""
        moved = np.array(arguments[position], ndmin=2)
        arguments = [*arguments[:position], moved if self.sizes[position] else moved[0], *arguments[position + 1 :]]
        middle = self.values(*arguments)
        for component, step in zip(moved, _FORWARD_STEP * _sizes(moved), strict=True):
            original = component.copy()
            component += step
            yield finite(np.atleast_2d((self.values(*arguments) - middle) / step))
            component[:] = original
