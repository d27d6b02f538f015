"""LU factors of weighted sums of square matrices, in the cheapest form that their pattern allows.

Method: LAPACK's banded or dense LU, or SuperLU. Each row is first scaled to its largest entry, since those of graded
meshes differ by many powers of ten and pivoting compares them.
Cost: the size times the square of the bandwidth if that is small, and up to the cube of the size.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import get_lapack_funcs, hessenberg
from scipy.linalg.lapack import zgbtrf, zgbtrs
from scipy.sparse.linalg import splu

from fracreg.arrays import Array

Matrix = Any
"""A NumPy array or a SciPy sparse array."""
Solver = Callable[[Array], Array]

_BAND_SHARE = 0.25
"""A band wider than this share of the size is no quicker than a dense matrix."""
_WIDEST_BAND = 150
_LARGEST_DENSE = 400
"""Up to this size, dense LU beats SuperLU whatever the pattern."""
_PIVOT_SHARE = 0.1
"""SuperLU keeps a diagonal pivot down to this share of the largest, which spares it most of its fill."""
_FURTHEST_SHIFT = 1e7
"""A reduced pencil loses a digit for each decade between its shift and the weights' ratio."""


class Pencil:
    """Some matrices of one size. `order` may list the rows, and then the columns, so that they become banded."""

    def __init__(self, parts: Sequence[Matrix], order: tuple[Array, Array] | None = None) -> None:
        self.size = parts[0].shape[0]
        self.form = "dense"
        if all(sparse.issparse(part) for part in parts):
            entries = [part.tocoo() for part in parts]
            self.rows, self.columns = order or (_banding_order(parts),) * 2
            row_places, column_places = np.argsort(self.rows), np.argsort(self.columns)
            places = [(row_places[each.row], column_places[each.col]) for each in entries]
            self.below = max(int((row - column).max(initial=0)) for row, column in places)
            self.above = max(int((column - row).max(initial=0)) for row, column in places)
            if self.below + self.above <= min(_BAND_SHARE * self.size, _WIDEST_BAND):
                self.form = "banded"
                self.parts = [self._band(each.data, *place) for each, place in zip(entries, places, strict=True)]
                self.largest = [_largest_in_rows(self.size, each) for each in entries]
                return
            self.form = "sparse" if self.size > _LARGEST_DENSE else "dense"
        if self.form == "sparse":
            self.parts = [part.tocsr() for part in parts]
            self.largest = [_largest_in_rows(self.size, part.tocoo()) for part in parts]
        else:
            self.parts = [part.toarray() if sparse.issparse(part) else part for part in parts]
            self.largest = [np.abs(part).max(axis=1) for part in self.parts]

    def _band(self, values: Array, rows: Array, columns: Array) -> Array:
        """LAPACK's band storage, transposed, with room for the rows that pivoting fills."""
        height = 2 * self.below + self.above + 1
        places = columns * height + (self.below + self.above + rows - columns)
        return np.bincount(places, values, self.size * height).reshape(self.size, height)

    def factorise(self, weights: Sequence[Any]) -> Solver | None:
        """The solver for the sum of the matrices times weights, each a number or one for each column.

        None if that sum is singular.
        """
        sizes = [np.abs(weight).max() * largest for weight, largest in zip(weights, self.largest, strict=True)]
        scale = 1 / np.maximum(np.max(sizes, axis=0), np.finfo(float).tiny)
        if not np.isfinite(scale).all():
            return None
        return {"banded": self._banded, "sparse": self._sparse, "dense": self._dense}[self.form](weights, scale)

    def _banded(self, weights: Sequence[Any], scale: Array) -> Solver | None:
        by_column = [weight[self.columns, None] if np.ndim(weight) else weight for weight in weights]
        band = sum(weight * part for weight, part in zip(by_column, self.parts, strict=True))
        scale = scale[self.rows]
        padded = np.concatenate([np.ones(self.below + self.above), scale, np.ones(self.below)])
        band = band * np.lib.stride_tricks.sliding_window_view(padded, 2 * self.below + self.above + 1)
        factor, substitute = get_lapack_funcs(("gbtrf", "gbtrs"), (band,))
        factors, pivots, singular = factor(band.T, self.below, self.above, overwrite_ab=True)
        if singular:
            return None

        def solve(residual: Array) -> Array:
            solved = np.empty(self.size, factors.dtype)
            solved[self.columns] = substitute(factors, self.below, self.above, scale * residual[self.rows], pivots)[0]
            return solved

        return solve

    def _sparse(self, weights: Sequence[Any], scale: Array) -> Solver | None:
        total = sum(part * weight for weight, part in zip(weights, self.parts, strict=True))
        try:
            factors = splu(sparse.csc_array(sparse.diags_array(scale) @ total), "MMD_AT_PLUS_A", _PIVOT_SHARE)
        except RuntimeError:  # How SuperLU says that a matrix is singular.
            return None
        return lambda residual: factors.solve(scale * residual)

    def _dense(self, weights: Sequence[Any], scale: Array) -> Solver | None:
        total = np.zeros((self.size, self.size), np.result_type(*weights, float), order="F")
        for weight, part in zip(weights, self.parts, strict=True):
            total += weight * part
        total *= scale[:, None]
        factor, substitute = get_lapack_funcs(("getrf", "getrs"), (total,))
        factors, pivots, singular = factor(total, overwrite_a=True)
        return None if singular else lambda residual: substitute(factors, pivots, (scale * residual.T).T)[0]


class ReducedPencil:
    """Two dense matrices A and M that will be summed with many weights, in a form that makes each sum cheap.

    With Q H Qᵀ = (A + σM)⁻¹ M and H of Hessenberg form, (A + λM)⁻¹ = Q (I + (λ - σ) H)⁻¹ Qᵀ (A + σM)⁻¹. So one
    reduction, which costs as much as five complex LUs, brings each further one down to the square of the size.
    Source: Laub, IEEE Trans. Automat. Control 26, 1981.
    """

    def __init__(self, pencil: Pencil) -> None:
        self.pencil, self.shift = pencil, math.nan

    def _reduce(self, shift: float) -> bool:
        size = self.pencil.size
        if (solver := self.pencil.factorise([1.0, shift])) is None:
            return False
        reduced, self.back = hessenberg(solver(self.pencil.parts[1]), calc_q=True, overwrite_a=True, check_finite=False)
        self.shift, self.shifted = shift, solver
        self.band = np.zeros((size + 2, size), order="F")
        for column in range(size):
            own = reduced[: column + 2, column]
            self.band[size - column : size - column + len(own), column] = own
        return True

    def factorise_all(self, sums: Sequence[Sequence[Any]]) -> Solver | None:
        """For the sums with several sets of weights, a solver that takes a row for each. None if one is singular."""
        size, (firsts, seconds) = self.pencil.size, np.array(sums, dtype=complex).T
        ratio = float(np.abs(seconds[0] / firsts[0]))
        if not 1 / _FURTHEST_SHIFT < ratio / self.shift < _FURTHEST_SHIFT and not self._reduce(ratio):
            return None
        factorised = []
        for each in (seconds / firsts - self.shift).tolist():
            band = self.band * each
            band[size] += 1
            factors, pivots, singular = zgbtrf(band, 1, size - 1, overwrite_ab=True)
            if singular:
                return None
            factorised.append((factors, pivots))
        back, shifted = self.back, self.shifted

        def solve(residuals: Array) -> Array:
            reduced = _by_parts(lambda columns: back.T @ shifted(columns), residuals / firsts[:, None])
            solved = [
                zgbtrs(factors, 1, size - 1, row, pivots)[0]
                for (factors, pivots), row in zip(factorised, reduced, strict=True)
            ]
            return _by_parts(back.__matmul__, np.array(solved))

        return solve


class UpdatedPencil:
    """A pencil whose matrices also have a few outer products, which would fill its band. Woodbury's formula adds them.

    `updates` has, for each, the number of its matrix, its column and its row.
    """

    def __init__(self, pencil: Pencil, updates: Sequence[tuple[int, Array, Array]]) -> None:
        self.pencil, self.updates = pencil, updates

    def factorise(self, weights: Sequence[Any]) -> Solver | None:
        """As that of `Pencil`. The sum must also be regular without those products."""
        if (solver := self.pencil.factorise(weights)) is None:
            return None
        columns = np.transpose([solver(column) for _, column, _ in self.updates])
        rows = np.array([weights[part] * row for part, _, row in self.updates])
        try:
            rows = np.linalg.solve(np.eye(len(rows)) + rows @ columns, rows)
        except np.linalg.LinAlgError:
            return None

        def solve(residual: Array) -> Array:
            plain = solver(residual)
            return np.asarray(plain - columns @ (rows @ plain))

        return solve


def _banding_order(parts: Sequence[Matrix]) -> Array:
    """The order of Cuthill and McKee, which brings the entries near the diagonal if any order can."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    return np.asarray(reverse_cuthill_mckee(sparse.csr_array(sum(abs(part) for part in parts))))


def _by_parts(real_map: Solver, rows: Array) -> Array:
    """A real linear map of complex rows, without the complex copy of its matrix that NumPy would make."""
    columns = np.ascontiguousarray(rows.T).view(float)
    return np.asarray(np.ascontiguousarray(real_map(columns)).view(complex).T)


def _largest_in_rows(size: int, entries: Any) -> Array:
    largest = np.zeros(size)
    np.maximum.at(largest, entries.row, np.abs(entries.data))
    return largest
