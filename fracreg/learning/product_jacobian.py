"""The Jacobian of a linear basis in space and time, which is never formed.

Method: each term is a slope times a Kronecker product A ⊗ B, of space and of time. At one time, the terms that share B
add up to one matrix in space, M(t). So JᵀJ is the sum over the times of MᵀM ⊗ BᵀB, which is one matrix product.
Cost: the square of the weights times the points in time, where a dense Jacobian takes that times all the points.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple, cast

import torch
from torch import Tensor

from fracreg.components.jacobians import Jacobian
from fracreg.learning.terms import ProductTerms, Terms

Slopes = Sequence[Mapping[int, Tensor]]
"""For each equation, the scaled slope by each of its terms at every target."""
_FEW_IN_SPACE = 8
"""With so few points in space, as a condition has, the dense rows cost less than the pairs of terms."""


class _Factors(NamedTuple):
    """Those of all the terms of an equation that share their unknown and their matrix in time."""

    columns: slice
    in_space: Tensor
    """By time, point and function."""
    in_time: Tensor


def _factors(terms: ProductTerms, slopes: Mapping[int, Tensor]) -> list[_Factors]:
    found: list[_Factors] = []
    for term, slope in slopes.items():
        (a, b), columns = terms.matrices[term], terms.columns[term]
        in_space = slope.view(len(a), len(b)).T[:, :, None] * a
        if same := [each for each in found if each.columns == columns and torch.equal(each.in_time, b)]:
            same[0].in_space.add_(in_space)
        else:
            found.append(_Factors(columns, in_space, b))
    return found


def _add_kronecker_sums(terms: ProductTerms, slopes: Mapping[int, Tensor], gram: Tensor) -> None:
    factors = _factors(terms, slopes)
    starts = {each.columns.start for each in factors}
    for left, right in product(starts, starts):
        pairs = [(p, q) for p, q in product(factors, factors) if (p.columns.start, q.columns.start) == (left, right)]
        in_space = torch.cat([p.in_space.mT @ q.in_space for p, q in pairs])
        in_time = torch.cat([p.in_time[:, :, None] * q.in_time[:, None] for p, q in pairs])
        size, count = in_space.shape[1], in_time.shape[1]
        block = gram[pairs[0][0].columns, pairs[0][1].columns].view(size, count, size, count)
        for function in range(size):  # A strip at a time stays in the cache while it is transposed.
            block[function] += torch.tensordot(in_space[:, function], in_time, ([0], [0])).transpose(0, 1)


class ProductJacobian(Jacobian):
    """Of groups of residuals, each given by its terms and its slopes, and then of the penalty `l2` if there is one."""

    def __init__(self, groups: Sequence[tuple[Terms, Slopes, int]], l2: float, weights: Tensor) -> None:
        self.groups, self.l2, self.weights = groups, l2, weights

    def times(self, step: Tensor) -> Tensor:
        """The terms are linear, so their values at a step are their changes."""
        parts = []
        for terms, slopes, count in self.groups:
            values = terms.values(step[None])[0]
            parts += [sum((each * values[k][0] for k, each in row.items()), step.new_zeros(count)) for row in slopes]
        return torch.cat([*parts, math.sqrt(self.l2) * step] if self.l2 else parts)

    def transposed_times(self, residual: Tensor) -> Tensor:
        """By the terms' own pullback."""
        total, first = torch.zeros_like(self.weights), 0
        for terms, slopes, count in self.groups:
            values, pullback = terms.values(self.weights[None], gradient=True)
            cotangents = [torch.zeros_like(each) for each in values]
            for row in slopes:
                for term, slope in row.items():
                    cotangents[term] += slope * residual[first : first + count]
                first += count
            total += pullback(cotangents)[0]
        return total + math.sqrt(self.l2) * residual[first:] if self.l2 else total

    def gram(self) -> Tensor:
        """Scattered targets, such as measurements, add their dense rows."""
        size = len(self.weights)
        gram = self.weights.new_zeros(size, size)
        gram.diagonal().fill_(self.l2)
        for terms, slopes, count in self.groups:
            products = cast(ProductTerms, terms)
            if products.tensor and len(products.matrices[0][0]) > _FEW_IN_SPACE:
                for row in slopes:
                    _add_kronecker_sums(products, row, gram)
            else:
                rows = self.weights.new_zeros(len(slopes), count, size)
                terms.jacobians(self.weights, slopes, rows)
                gram.addmm_(rows.flatten(0, 1).T, rows.flatten(0, 1))
        return gram
