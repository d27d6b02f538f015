"""Vectors and matrices in formulas.

A vector has one of two forms, the same throughout a problem. Written out, it is a node with a formula for each
component, and every method can solve the scalar problem that results. Kept whole, it is a term or a constant with a
size, and whatever mixes its components is a coupling. The trees then stay small however long the vector is.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fracreg.arrays import Array
from fracreg.errors import StudyError
from fracreg.language.functions import ADD, DIVIDE, MULTIPLY, SUBTRACT
from fracreg.language.inputs import Values
from fracreg.language.tree import ZERO, Expr, apply, components, number, vector

MOST_JUDGED_APART = 24
"""Up to this size, each component's error is relative to its own largest magnitude. Beyond, to the vector's."""
_MOST_WRITTEN_ENTRIES = 30_000
"""Of a matrix that is written out. With their derivatives, more would pass the limit on the parts of a formula."""


class WrongForm(StudyError):
    """A problem's vectors cannot have the form that was tried, though they might have the other."""


class Coupling(ABC):
    """A function that mixes the components of whole vectors, which have a row for each and a column for each point."""

    size: int
    """Of its result, or 0 for a number."""
    linear = False
    opaque = False

    @abstractmethod
    def values(self, *arguments: Any, **unused: Any) -> Any:
        """Its result."""

    @abstractmethod
    def jacobian(self, position: int, arguments: Sequence[Any], dense: bool) -> Any:
        """The matrix of its derivatives by one argument at a single point, or if `dense`, one for each point."""


class Product(Coupling):
    """A constant matrix times a vector. With `to_number`, its one row gives a number and not a vector of one."""

    linear = True

    def __init__(self, matrix: Any, to_number: bool = False) -> None:
        self.matrix, self.size = matrix, 0 if to_number else matrix.shape[0]

    def values(self, operand: Any) -> Array:
        """A number stands for that value in every component."""
        if np.ndim(operand) < 2:
            operand = np.ones((self.matrix.shape[1], 1)) * operand
        product = self.matrix @ operand
        return np.asarray(product if self.size else product[0])

    def jacobian(self, position: int, arguments: Sequence[Any], dense: bool) -> Any:
        """The matrix."""
        return self.matrix.toarray() if dense and not isinstance(self.matrix, np.ndarray) else self.matrix


def constant(values: Values, whole: bool) -> Expr:
    """A vector or a matrix as a leaf."""
    if whole or values.array.ndim == 2:
        return Expr("array", values)
    return vector([number(each) for each in values.array.tolist()])


def by_component(function: Callable[..., Expr], *arguments: Expr) -> Expr:
    """A function of some expressions, for each component of any that are written out."""
    if not any(each.kind == "vector" for each in arguments):
        return function(*arguments)
    return vector([function(*row) for row in components(*arguments)])


def _times(matrix: Any, operand: Expr, to_number: bool = False) -> Expr:
    if matrix.shape[1] != operand.size:
        given = f"a vector of {operand.size}" if operand.size else "a number"
        raise StudyError(f"a matrix of {matrix.shape[0]} by {matrix.shape[1]} cannot multiply {given}.")
    if operand.kind != "vector":
        return Expr("coupling", Product(matrix, to_number), (operand,))
    rows, columns = matrix.nonzero()
    if len(rows) > _MOST_WRITTEN_ENTRIES:
        raise WrongForm(f"here a matrix may have {_MOST_WRITTEN_ENTRIES:,} entries other than 0.")
    sums = [ZERO] * matrix.shape[0]
    for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
        sums[row] += float(matrix[row, column]) * operand.args[column]
    return sums[0] if to_number else vector(sums)


def _matrix_times(left: Expr, operand: Expr, transposed: bool) -> Expr:
    """Sums and multiples of matrices are applied part by part, so that a factor may vary or be fitted."""
    if left.kind == "array":
        return _times(left.content.array.T if transposed else left.content.array, operand)
    matrices = [each.is_matrix for each in left.args]
    is_sum = left.function in (ADD, SUBTRACT) and all(matrices)
    is_multiple = (left.function is MULTIPLY and not all(matrices)) or (left.function is DIVIDE and not matrices[1])
    if not (is_sum or is_multiple):
        raise StudyError("a matrix may only be added to another, or multiplied by a number, before @.")
    parts = [_matrix_times(each, operand, transposed) if each.is_matrix else each for each in left.args]
    return apply(left.content, *parts)


def matmul(left: Expr, right: Expr) -> Expr:
    """What @ gives, as in NumPy."""
    if left.is_matrix and right.is_matrix:
        raise StudyError("@ needs a vector on one side. Write A @ (B @ y).")
    if left.is_matrix:
        return _matrix_times(left, right, transposed=False)
    if right.is_matrix:
        return _matrix_times(right, left, transposed=True)
    if not (left.size and right.size):
        raise StudyError("@ multiplies matrices and vectors. For a number, write *.")
    return total(left * right)


def total(operand: Expr) -> Expr:
    """The sum of the components."""
    if operand.is_matrix:
        raise StudyError("sum and norm take a vector, not a matrix.")
    return _times(np.ones((1, operand.size)), operand, to_number=True) if operand.size else operand


def component(operand: Expr, index: Expr) -> Expr:
    """One component, counted from 0, or from the end if the index is negative."""
    if not operand.size:
        raise StudyError("[...] picks a component of a vector. To group, use round brackets.")
    if not (index.is_whole and -operand.size <= index.value < operand.size):
        raise StudyError(
            f"the index of a vector of {operand.size} must be a whole number from 0 to {operand.size - 1}."
        )
    if operand.kind == "vector":
        return operand.args[int(index.value)]
    if operand.kind == "array":
        return number(operand.content.array[int(index.value)])
    return _times(np.eye(1, operand.size, int(index.value) % operand.size), operand, to_number=True)
