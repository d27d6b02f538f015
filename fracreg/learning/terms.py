"""The terms of a stencil as functions of the weights, in torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fracreg.arrays import Array
from fracreg.components.bases import LinearBasis
from fracreg.learning.rules import Rule, columns_of, orders_of
from fracreg.learning.stacks import RowProducts
from fracreg.learning.stencil import Stencil
from fracreg.numerics.product_laplacians import row_products

Pullback = Callable[[Sequence[Tensor]], Tensor]
Convert = Callable[[Any], Tensor]


class Terms(ABC):
    """Weights come as a stack, with a row for each seed."""

    @abstractmethod
    def values(self, weights: Tensor, gradient: bool = False) -> tuple[Sequence[Tensor], Pullback]:
        """Each term at each target, and the map from their cotangents to the gradient, valid if `gradient` is set."""

    @abstractmethod
    def jacobians(self, weights: Tensor, slopes: Sequence[Mapping[int, Tensor]], out: Tensor) -> None:
        """For one vector of weights, add the Jacobian of each sum of slopes times terms to a block of `out`."""

    @abstractmethod
    def take(self, indices: Sequence[Tensor], tensor: bool) -> "Terms":
        """The terms at the targets of a batch."""


def rule_matrix(basis: LinearBasis, stencil: Stencil, group: int, rule: Rule, tables: dict[Any, Array]) -> Array:
    """A rule applied to each function of a linear basis. `tables` keeps the functions' values for other rules."""
    total, ansatz = np.zeros(1), stencil.ansatz
    for order, weights in rule.weights.items():
        own = []
        for axis, points, k in zip(ansatz.groups[group], columns_of(rule.points), orders_of(order), strict=True):
            if (key := (axis, points.tobytes(), k)) not in tables:
                tables[key] = basis.functions(ansatz.intervals[axis], points, k)
            own.append(tables[key])
        total = total + (row_products([weights[:, None], *own]) if rule.local else weights @ row_products(own))
    return total


def linear_terms(basis: LinearBasis, stencil: Stencil, convert: Convert) -> Terms:
    """The terms of a linear basis: one matrix for each term and axis, built once."""
    tables: dict[Any, Array] = {}
    matrices = [
        [convert(rule_matrix(basis, stencil, *pair, tables)) for pair in enumerate(rules)] for rules in stencil.rules
    ]
    columns = [stencil.ansatz.columns(term.unknown) for term in stencil.terms]
    if len(stencil.ansatz.groups) == 2:
        return ProductTerms(matrices, columns, stencil.targets.tensor)
    size = stencil.ansatz.columns(stencil.ansatz.problem.unknowns[-1]).stop
    stacked = matrices[0][0].new_zeros(size, len(matrices), stencil.targets.count)
    for index, ((matrix,), own) in enumerate(zip(matrices, columns, strict=True)):
        stacked[own, index] = matrix.T
    return MatrixTerms(stacked)


class MatrixTerms(Terms):
    """One variable, or a region alone: a single matrix, by weight, term and target."""

    def __init__(self, matrix: Tensor) -> None:
        self.matrix = matrix
        self._products = RowProducts(matrix.flatten(1))

    def values(self, weights: Tensor, gradient: bool = False) -> tuple[Sequence[Tensor], Pullback]:
        """One product gives all the terms."""
        values = self._products(weights).chunk(self.matrix.shape[1], 1)
        return values, lambda cotangents: self._products(torch.cat(list(cotangents), 1), transposed=True)

    def jacobians(self, weights: Tensor, slopes: Sequence[Mapping[int, Tensor]], out: Tensor) -> None:
        """Rows of the matrix, scaled."""
        for block, row in zip(out, slopes, strict=True):
            for term, slope in row.items():
                block[:, : len(self.matrix)].addcmul_(slope[:, None], self.matrix[:, term].T)

    def take(self, indices: Sequence[Tensor], tensor: bool) -> Terms:
        """Some of the targets."""
        return MatrixTerms(self.matrix[:, :, indices[0]])


class ProductTerms(Terms):
    """Two variables, or a region and time: a term is A W Bᵀ, or at scattered targets the diagonal of that."""

    def __init__(self, matrices: Sequence[Sequence[Tensor]], columns: Sequence[slice], tensor: bool) -> None:
        self.matrices, self.columns, self.tensor = matrices, columns, tensor

    def values(self, weights: Tensor, gradient: bool = False) -> tuple[Sequence[Tensor], Pullback]:
        """One axis at a time."""
        values = []
        for (a, b), own in zip(self.matrices, self.columns, strict=True):
            half = a @ weights[:, own].view(len(weights), a.shape[1], -1)
            values.append((half @ b.T).flatten(1) if self.tensor else (half * b).sum(2))

        def pullback(cotangents: Sequence[Tensor]) -> Tensor:
            total = torch.zeros_like(weights)
            for (a, b), own, given in zip(self.matrices, self.columns, cotangents, strict=True):
                half = given.view(len(weights), len(a), -1) @ b if self.tensor else given[:, :, None] * b
                total[:, own] += (a.T @ half).flatten(1)
            return total

        return values, pullback

    def jacobians(self, weights: Tensor, slopes: Sequence[Mapping[int, Tensor]], out: Tensor) -> None:
        """Row-wise Kronecker products."""
        for block, row in zip(out, slopes, strict=True):
            for term, slope in row.items():
                a, b = self.matrices[term]
                if self.tensor:
                    a, b = a.repeat_interleave(len(b), 0), b.repeat(len(a), 1)
                target = block[:, self.columns[term]].unflatten(1, (a.shape[1], -1))
                target.addcmul_((slope[:, None] * a)[:, :, None], b[:, None, :])

    def take(self, indices: Sequence[Tensor], tensor: bool) -> Terms:
        """Some of the targets."""
        return ProductTerms([[a[indices[0]], b[indices[1]]] for a, b in self.matrices], self.columns, tensor)
