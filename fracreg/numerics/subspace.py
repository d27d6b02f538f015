"""The largest eigenvalues of an operator that can only be applied, and that only to some accuracy.

Method: a block Krylov space, grown by the residuals of its Ritz vectors. A block finds every copy of a repeated
eigenvalue. The smaller a residual is, the less accurately it need be mapped.
Cost: one application for each vector that has not converged, in each of some ten rounds.
Source: Saad, Numerical Methods for Large Eigenvalue Problems, SIAM, 2011; Simoncini, SIAM J. Numer. Anal. 43, 2005.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fracreg.arrays import Array

_ROUGHEST, _MARGIN = 1e-3, 0.1
"""The relative error of an application is at most the first, and this share of what the goal would allow."""
_ROUGH_ENOUGH = 0.03
"""The residual of an estimate that serves only to keep the wanted ones apart from the rest."""
_INDEPENDENT = 1e-7
"""A vector that keeps less of its length outside the space is left out."""
_BLOCKS = 8
"""The space is shrunk to two blocks when it holds so many."""


class Ritz(NamedTuple):
    """The estimates, from the largest magnitude down."""

    values: Array
    vectors: Array
    """As rows. A complex pair has its real and its imaginary part."""
    residuals: Array
    """Each over its value."""


class Subspace:
    """`apply(vector, accuracy)` maps a vector. `weights` scale its entries in the inner product."""

    def __init__(self, apply: Callable[[Array, float], Array], weights: Array, start: Array, goal: float) -> None:
        self.apply, self.weights, self.goal, self.block = apply, weights, goal, len(start)
        self.basis = self.images = np.empty((0, start.shape[1]))
        self._add(start, np.ones(len(start)))

    def _inner(self, first: Array, second: Array) -> Array:
        return np.asarray(first * self.weights**2 @ second.T)

    def _add(self, vectors: Array, sizes: Array) -> None:
        """With some vectors, each of which will enter a Ritz vector by about its size."""
        images = [self.images]
        for vector, size in zip(vectors, sizes.tolist(), strict=True):
            length = np.linalg.norm(vector * self.weights)
            for _ in range(2):
                vector = vector - self._inner(vector, self.basis) @ self.basis
            if (left := np.linalg.norm(vector * self.weights)) > _INDEPENDENT * length:
                self.basis = np.vstack([self.basis, vector / left])
                images.append(self.apply(self.basis[-1], min(_MARGIN * self.goal / size, _ROUGHEST))[None])
        self.images = np.concatenate(images)

    def ritz(self) -> Ritz:
        """From the space as it is."""
        projected = self._inner(self.basis, self.images)
        values, shares = np.linalg.eig(projected)
        order = np.argsort(-np.abs(values), kind="stable")[: 2 * self.block]
        values, shares = values[order], np.where(values.imag < 0, shares.imag, shares.real)[:, order].T
        # Schur vectors stay apart where the eigenvectors of a repeated eigenvalue need not.
        self._schur = np.linalg.qr(shares.T)[0].T
        leading = self._schur[: self.block]
        self._residuals = leading @ self.images - leading @ projected.T @ self.basis
        sizes = np.linalg.norm(self._residuals * self.weights, axis=1) / np.abs(values[: self.block])
        return Ritz(
            values[: self.block], shares[: self.block] @ self.images / np.abs(values[: self.block, None]), sizes
        )

    def improve(self, ritz: Ritz, wanted: int) -> None:
        """Grow it by the residuals of its last estimates. Only the first few are `wanted` to the goal."""
        if len(self.basis) > _BLOCKS * self.block:
            self.basis, self.images = self._schur @ self.basis, self._schur @ self.images
        unsettled = ritz.residuals > np.where(np.arange(len(ritz.values)) < wanted, self.goal, _ROUGH_ENOUGH)
        self._add(self._residuals[unsettled], ritz.residuals[unsettled].clip(max=ritz.residuals[:wanted].max()))
