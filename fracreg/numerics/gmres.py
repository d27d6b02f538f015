"""GMRES, for a system that is already preconditioned, so that its residual is about its error.

Method: Arnoldi's, with Gram and Schmidt's projection repeated where it cancels. It stops by the largest entry of the
residual, divided by the least singular value seen, since a poor preconditioner makes the residual understate the error.
Cost: one product for each iteration, and as many vectors of memory as there are iterations between restarts.
Source: Saad, Iterative Methods for Sparse Linear Systems, SIAM, 2003, section 6.5.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular, svdvals

from fracreg.arrays import Array

_CANCELLED = 0.1
"""A vector that loses all but this share of its length to the projection is projected again."""
_ROUNDING = 1e-15
_HEADWAY = 0.7
"""A cycle that leaves more than this share of the residual has stalled."""


class Approximation(NamedTuple):
    """Where the iteration ended."""

    solution: Array
    error: float
    """An estimate of the largest in any entry."""
    iterations: int
    change: float
    """How far the right side was from the solution, as a share of that. It is 0 for an exact preconditioner."""
    gain: float = 1.0
    """The least singular value that was seen."""


def _cycle(
    apply: Callable[[Array], Array], right: Array, goal: float, length: int, gain: float
) -> tuple[Array, Array, float, int]:
    """A correction, the residual that it leaves, the least singular value so far, and the number of products."""
    basis, triangle = np.empty((length + 1, len(right))), np.zeros((length, length))
    rotations: list[tuple[float, float]] = []
    projected = [start := float(np.linalg.norm(right))]
    basis[0] = direction = right / start
    count = 0
    while count < length:
        vector, known = apply(basis[count]), basis[: count + 1]
        before, column = np.linalg.norm(vector), known @ vector
        vector = vector - column @ known
        if (size := float(np.linalg.norm(vector))) < _CANCELLED * before:
            column += (again := known @ vector)
            vector -= again @ known
            size = float(np.linalg.norm(vector))
        entries = column.tolist()
        for row, (cosine, sine) in enumerate(rotations):
            above, below = entries[row : row + 2]
            entries[row : row + 2] = cosine * above + sine * below, cosine * below - sine * above
        if not 0 < (pivot := math.hypot(entries[-1], size)) < math.inf:
            return np.zeros_like(right), right, 0.0, count + 1
        rotations.append((cosine := entries[-1] / pivot, sine := size / pivot))
        triangle[: count + 1, count] = [*entries[:-1], pivot]
        projected[-1:] = cosine * projected[-1], -sine * projected[-1]
        count += 1
        np.divide(vector, size or 1, out=basis[count])
        direction = cosine * basis[count] - sine * direction
        left = abs(projected[-1]) * np.abs(direction).max()
        if abs(projected[-1]) <= _ROUNDING * start:
            break
        if left <= goal * gain and left <= goal * (gain := min(gain, svdvals(triangle[:count, :count])[-1])):
            break
    else:  # A cycle that falls short is the likeliest to have small singular values.
        gain = min(gain, svdvals(triangle)[-1])
    shares = solve_triangular(triangle[:count, :count], projected[:-1], check_finite=False)
    return shares @ basis[:count], projected[-1] * direction, gain, count


def gmres(
    apply: Callable[[Array], Array], right: Array, goal: float, restart: int, most: int, gain: float = 1.0
) -> Approximation:
    """The x with apply(x) = right to within `goal` in each entry, or the best after the `most` iterations.

    `gain` is a singular value that is already known.
    """
    solution, first, used = np.zeros_like(right), right, 0
    size = float(np.abs(right).max())
    while math.isfinite(size) and (size > goal * gain or (size and not used)) and used < most and gain:
        before = np.linalg.norm(right)
        correction, right, gain, count = _cycle(apply, right, goal, min(restart, most - used), gain)
        solution, used, size = solution + correction, used + count, float(np.abs(right).max())
        if count < restart or np.linalg.norm(right) > _HEADWAY * before:
            break
    error = size / gain if gain and math.isfinite(size) else math.inf
    change = (np.abs(solution - first).max() + size) / (np.abs(first).max() or 1)
    return Approximation(solution, error, used, change, gain)
