"""Three ways to solve the damped linear least squares of one Gauss-Newton step.

Cost: QR takes twice the residuals times the square of the weights. Cholesky takes half the Gram matrix, which is a
quarter of that, or far less where the Jacobian is a sum of Kronecker products.
"""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from fracreg.components.jacobians import Jacobian, gram_of

Solve = Callable[[Tensor], Tensor]
"""Gives the step that best cancels a residual."""

_LEAST_COLUMN = {torch.float64: 1e-300, torch.float32: 1e-30}
_SHIFT = 50
"""In roundings, on a Gram matrix with a unit diagonal: a little more than its own errors, so that Cholesky succeeds."""
_MOST_ITERATIONS = 60
"""Of conjugate gradients. So many cost about a tenth of QR."""
_SETTLED = 1e-8
"""The share of the loss that an iteration may still promise. Directions that hide below it are damped in QR too."""


class IllConditioned(Exception):
    """The Gram matrix has lost too much of the Jacobian."""


def _inverse(gram: Tensor, shift: float) -> Solve | None:
    """Multiplies by the inverse of a symmetric matrix with a shifted diagonal, if that is positive definite."""
    shifted = gram.clone()
    shifted.diagonal().add_(shift)
    if shifted.device.type == "cpu":  # LAPACK works in place here, where torch would copy the matrix twice.
        from scipy.linalg import get_lapack_funcs

        array = shifted.numpy().T
        factor, failed = get_lapack_funcs("potrf", [array])(array, lower=True, overwrite_a=True, clean=False)
        lower = torch.from_numpy(factor)
    else:
        lower, failed = torch.linalg.cholesky_ex(shifted)

    def inverse(vector: Tensor) -> Tensor:
        half = torch.linalg.solve_triangular(lower, vector[:, None], upper=False)
        solved: Tensor = torch.linalg.solve_triangular(lower.T, half, upper=True)[:, 0]
        return solved

    return None if failed else inverse


class Orthogonal:
    """By QR with unit columns, for a linear basis however badly conditioned."""

    def __init__(self, jacobian: Tensor) -> None:
        self.scale = torch.linalg.vector_norm(jacobian, dim=0).clamp(min=_LEAST_COLUMN[jacobian.dtype])
        self.matrix = jacobian.div_(self.scale)

    def solver(self, damping: float) -> Solve | None:
        """It never fails."""
        rows, columns = self.matrix.shape
        augmented = self.matrix.new_zeros(columns, rows + columns).T
        augmented[:rows] = self.matrix
        augmented[rows:].diagonal().fill_(math.sqrt(damping))
        reflectors, factors = torch.geqrf(augmented)

        def solve(residual: Tensor) -> Tensor:
            padded = torch.cat([residual, residual.new_zeros(columns)])[:, None]
            rotated = torch.ormqr(reflectors, factors, padded, transpose=True)[:columns]
            step: Tensor = torch.linalg.solve_triangular(reflectors[:columns], rotated, upper=True)[:, 0] / self.scale
            return step

        return solve


class Preconditioned:
    """The same steps by conjugate gradients on the Jacobian itself, with Cholesky's factors as the preconditioner.

    Those lose the directions in which the Jacobian is weakest, and each such direction costs about one iteration.
    """

    def __init__(self, jacobian: Jacobian) -> None:
        self.jacobian, self.gram = jacobian, jacobian.gram()
        self.scale = self.gram.diagonal().clamp(min=_LEAST_COLUMN[self.gram.dtype]).sqrt()
        self.gram.div_(self.scale).div_(self.scale[:, None])

    def solver(self, damping: float) -> Solve | None:
        """Raises IllConditioned, at once or in a solve, if only QR will do."""
        inverse = _inverse(self.gram, damping + _SHIFT * torch.finfo(self.gram.dtype).eps)
        if inverse is None:
            raise IllConditioned
        return partial(self._iterate, inverse, damping)

    def _iterate(self, inverse: Solve, damping: float, residual: Tensor) -> Tensor:
        step, direction, last_promise = torch.zeros_like(self.scale), torch.zeros_like(self.scale), math.inf
        rounding = torch.finfo(residual.dtype).eps ** 2 * float(residual @ residual)
        for _ in range(_MOST_ITERATIONS):
            gradient = self.jacobian.transposed_times(residual) / self.scale - damping * step
            preconditioned = inverse(gradient)
            promise = float(gradient @ preconditioned)
            if promise <= _SETTLED * float(residual @ residual) + rounding:
                return step / self.scale
            direction = preconditioned + promise / last_promise * direction
            change = self.jacobian.times(direction / self.scale)
            length = promise / (change @ change + damping * direction @ direction)
            step, residual, last_promise = step + length * direction, residual - length * change, promise
        raise IllConditioned


class Normal:
    """By the Gram matrix of the rows or of the columns, for a network, whose damping bounds its conditioning."""

    def __init__(self, jacobian: Tensor) -> None:
        self.jacobian, self.wide = jacobian, jacobian.shape[0] < jacobian.shape[1]
        self.gram = gram_of(jacobian.T if self.wide else jacobian)

    def solver(self, damping: float) -> Solve | None:
        """None if the damping is too small for Cholesky."""
        if (inverse := _inverse(self.gram, damping * float(self.gram.diagonal().mean()))) is None:
            return None
        return (lambda r: inverse(r) @ self.jacobian) if self.wide else (lambda r: inverse(r @ self.jacobian))
