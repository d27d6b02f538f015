"""Finds the modes of the linearised equations that grow.

An implicit step much longer than such a mode's time scale damps it. If the mode is still far below the tolerance,
nothing shows the loss, in any pass. So steps are kept short enough to follow every growing mode, seen or not.

Method: with its coefficients frozen, the equations' symbol is Σ S_k λ^(order k). The orders are rounded to multiples
of one, q, which makes it a matrix polynomial in λ^q. Its roots are the eigenvalues of a companion matrix, and one with
an argument below qπ/2 is a mode that grows.
Cost: one small eigenvalue problem for each point at which the coefficients are frozen.
Source: Matignon, Computational Engineering in Systems Applications 2, 1996.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from fracreg.api import Array
from fracreg.numerics.newton import finite

_MOST_DEGREES = 12
_MOST_STATES = 150
"""The size of the companion matrix, beyond which the orders are rounded more coarsely."""
_ORDER_ERROR = 0.02


@cache
def longest_step(count: int, tolerance: float) -> float:
    """The largest |λ| times the length at which so many Radau nodes follow exp(λt) to a tolerance."""
    constant = math.lgamma(2 * count + 1) + math.lgamma(2 * count) - math.lgamma(count + 1) - math.lgamma(count)
    return math.exp((math.log(tolerance) + constant) / (2 * count))


class Symbol:
    """The layout of the companion matrix, for entries that each have an equation, an unknown and an order in time."""

    def __init__(self, equations: Sequence[int], unknowns: Sequence[int], orders: Sequence[float]) -> None:
        rows, columns = (np.unique(each, return_inverse=True)[1] for each in (equations, unknowns))
        self.size = int(columns.max(initial=-1)) + 1
        shifted = np.array(orders) - min(0, *orders, 0)
        self.is_void = not shifted.any() or rows.max(initial=-1) + 1 != self.size
        if self.is_void:
            return
        for degree in range(1, max(min(_MOST_DEGREES, _MOST_STATES // self.size), 1) + 1):
            self.base = shifted.max() / degree
            degrees = np.round(shifted / self.base).astype(int)
            if np.abs(shifted - self.base * degrees).max() <= _ORDER_ERROR:
                break
        tops = np.zeros(self.size, dtype=int)
        np.maximum.at(tops, columns, degrees)
        firsts = np.cumsum(tops) - tops
        self.states = int(tops.sum())
        # Each entry goes to the matrix of the highest powers, or else to the column of its unknown's lower power.
        places = np.where(degrees == tops[columns], columns, self.size + firsts[columns] + degrees)
        self._places = rows * (self.size + self.states) + places
        self._evolving, self._last_states = np.flatnonzero(tops), (firsts + tops - 1)[tops > 0]
        self._shift = np.eye(self.states, k=1)

    def modes(self, slopes: Array) -> Array:
        """The λ on the principal sheet, or else 0, for each row of the entries' coefficients."""
        if self.is_void:
            return np.zeros((len(slopes), 1))
        width = self.size * (self.size + self.states)
        places = self._places + width * np.arange(len(slopes))[:, None]
        table = np.bincount(places.ravel(), slopes.ravel(), width * len(slopes)).reshape(len(slopes), self.size, -1)
        if self.size == self.states == 1:
            roots = finite(-table[:, 0, 1:] / table[:, 0, :1])
            return np.asarray(np.maximum(roots, 0) ** (1 / self.base))
        companion = np.repeat(self._shift[None], len(slopes), axis=0)
        try:
            companion[:, self._last_states] = -np.linalg.solve(table[..., : self.size], table[..., self.size :])[
                :, self._evolving
            ]
            roots = np.linalg.eigvals(companion).astype(complex)
        except np.linalg.LinAlgError:  # The highest derivatives are tied by a constraint, and this form does not hold.
            return np.zeros((len(slopes), 1))
        return np.where(np.abs(np.angle(roots)) < self.base * np.pi / 2, roots ** (1 / self.base), 0)


def fastest_growing(modes: Array, horizon: float) -> float:
    """The largest |λ| among the modes that grow by more than a factor e within a time."""
    return float(np.abs(modes[modes.real * horizon > 1]).max(initial=0))
