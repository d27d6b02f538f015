"""Solves the large Newton systems of an element, without forming them.

The Jacobian is a sum of Kronecker products: for each operator in time, its small matrix on the nodes times a large one
that couples the columns.

Method: the large matrices are averaged over the nodes. In the eigenvectors of the highest operator's matrix the system
then falls apart into one for each pair of complex eigenvalues, as in Radau IIA codes. That is exact for one order and
constant coefficients. Otherwise it is a preconditioner, and Newton's method with acceleration does the rest.
Cost: half as many complex factorisations as there are nodes, each banded, sparse or dense as its matrix allows.
Source: Hairer and Wanner, Solving Ordinary Differential Equations II, Springer, 1996, section IV.8.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from fracreg.api import Array
from fracreg.numerics.factors import ReducedPencil
from fracreg.numerics.newton import Solve
from fracreg_collocation.marching.system import Element

BELOW_TOLERANCE = 1e-3
"""The share of the tolerance that Newton's method may leave in an unknown that has only just become other than 0."""
Key = tuple[int, int]
"""A block, and one of its operators."""


class Factorisable(Protocol):
    """Some large matrices."""

    def factorise(self, weights: Sequence[Any]) -> Callable[[Array], Array] | None:
        """Their sum with some weights. None if it is singular."""


class _Modes(NamedTuple):
    """The time matrices of an element in the eigenvectors of one of them. Of each conjugate pair, one is kept."""

    forward: Array
    back: Sequence[Array]
    """For each block, from the modes to its free values."""
    factors: Mapping[Key, Array]
    """What each operator does to each mode, perhaps by column."""


def _modes(element: Element, lead: Key, keys: Sequence[Key]) -> _Modes:
    def mean(matrix: Array) -> Array:
        return np.asarray(matrix.mean(axis=0)) if matrix.ndim == 3 else matrix

    # Each block's first operator is the identity, so these take its values at the nodes to its free values.
    to_free = [np.linalg.inv(mean(matrices[0])) for matrices in element.matrices]
    eigenvalues, vectors = np.linalg.eig(mean(element.matrices[lead[0]][lead[1]]) @ to_free[lead[0]])
    kept = np.flatnonzero(eigenvalues.imag >= 0)
    own = vectors[:, kept].astype(complex)
    factors = {}
    for block, operator in keys:  # Rayleigh quotients, which are the eigenvalues if the matrices commute.
        images = element.matrices[block][operator] @ (to_free[block] @ own)
        factors[block, operator] = (own.conj() * images).sum(axis=-2)
    doubled = own * np.where(eigenvalues[kept].imag > 0, 2, 1)
    return _Modes(np.linalg.inv(vectors)[kept].astype(complex), [each @ doubled for each in to_free], factors)


def _weight(factors: Mapping[Key, Array], columns: Sequence[slice]) -> Array:
    """One number if that serves. Several blocks, or an order that varies in space, need one for each column."""
    first, *others = factors.values()
    if not (others or first.ndim):
        return first
    weight = np.zeros(columns[-1].stop, complex)
    for (block, _), factor in factors.items():
        weight[columns[block]] = factor
    return weight


def _factorise_all(pencil: Factorisable | ReducedPencil, sums: Sequence[Sequence[Any]]) -> Solve | None:
    """A solver that takes a row for each sum."""
    if isinstance(pencil, ReducedPencil):
        return pencil.factorise_all(sums)
    solvers: list[Solve] = []
    for weights in sums:
        if (solver := pencil.factorise(weights)) is None:
            return None
        solvers.append(solver)
    return lambda rows: np.array([solver(row) for solver, row in zip(solvers, rows, strict=True)])


def attainable(weights: Array, iterate: Array, tolerance: float) -> Array:
    """An unknown that was 0 has no size yet to measure its error by. It takes one from a first iterate."""
    return np.asarray(weights / max(BELOW_TOLERANCE * tolerance * np.abs(iterate * weights).max(), 1))


def factorise(
    element: Element,
    lead: Key,
    groups: Sequence[Sequence[Key]],
    pencil: Factorisable | ReducedPencil,
    columns: Sequence[slice],
) -> Solve | None:
    """From residuals by node and row to free values by node and column.

    `pencil` has a matrix for each group of operators. Those of one group belong to different blocks.
    """
    try:
        modes = _modes(element, lead, [key for group in groups for key in group])
    except np.linalg.LinAlgError:
        return None
    sums = [
        [_weight({key: modes.factors[key][..., mode] for key in group}, columns) for group in groups]
        for mode in range(len(modes.forward))
    ]
    if (solver := _factorise_all(pencil, sums)) is None:
        return None

    def solve(residual: Array) -> Array:
        solved = solver(modes.forward @ residual)
        parts = [(back @ solved[:, own]).real for back, own in zip(modes.back, columns, strict=True)]
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    return solve
