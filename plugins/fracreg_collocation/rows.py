"""The equations at the collocation points in space, and the conditions at the ends, as rows of one system."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from fracreg.api import Array, Problem, Residuals
from fracreg_collocation.layout import Layout
from fracreg_collocation.newton import finite
from fracreg_collocation.spaces import Space


class Rows:
    """Maps the terms' states to residuals. Arrays may have a leading axis for time."""

    def __init__(self, problem: Problem, layout: Layout) -> None:
        assert problem.space is not None
        self.problem, self.layout, space, edges = problem, layout, problem.space, layout.edges
        self.spaces = {name: Space(problem, name, edges, layout.count) for name in problem.unknowns}
        self.points = self.spaces[problem.unknowns[0]].points
        conditions = [condition.residual for condition in problem.conditions_on(space)]
        self.program = Residuals(
            [*problem.residuals, *conditions], extras=[*problem.radicands, *problem.state_switches]
        )
        self.terms = self.program.terms
        matrix = cache(lambda name, operator: self.spaces[name].matrix(operator))
        self.matrices = [matrix(term.unknown, term.operators[space]) for term in self.terms]
        self.rows = _slices([len(self.points)] * len(problem.residuals) + [1] * len(conditions))
        self.columns = dict(zip(self.spaces, _slices([each.size for each in self.spaces.values()]), strict=True))
        self.shape = self.rows[-1].stop, self.columns[problem.unknowns[-1]].stop

    def evaluate(self, bound: list[Any], states: Sequence[Array]) -> tuple[Array, list[Array], list[Array]]:
        """The residual, its derivatives by the terms, and the watched expressions."""
        values = [state @ matrix.T for state, matrix in zip(states, self.matrices, strict=True)]
        residuals, slopes, watched = self.program.split(self.program(bound, values))
        residual = np.empty((*states[0].shape[:-1], self.shape[0]))
        for rows, each in zip(self.rows, residuals, strict=True):
            residual[..., rows] = each
        widths = [residual[..., self.rows[row]].shape for row, _ in self.program.entries]
        return (
            residual,
            [np.broadcast_to(finite(np.asarray(s)), w) for s, w in zip(slopes, widths, strict=True)],
            watched,
        )

    def jacobian(self, slopes: Sequence[Array | None]) -> Array:
        """The matrix by the states, from one derivative for each row of each entry that is not None."""
        matrix = np.zeros(self.shape)
        for (row, term), slope in zip(self.program.entries, slopes, strict=True):
            if slope is not None:
                matrix[self.rows[row], self.columns[self.terms[term].unknown]] += slope[:, None] * self.matrices[term]
        return matrix

    def balance(self, sizes: Array) -> Array:
        """What to divide each row by, given its largest entry, so that pivoting keeps the tails' relative accuracy.

        In a tail every term balances the jumps from the bulk, however large the drift and so the entries are.
        """
        low, high = self.problem.window[self.problem.space or 0]
        distance = np.abs(2 * self.points - low - high) / (high - low)
        tail, decay = distance > 1, -1 - (self.problem.laplacian_order() or 2)
        for rows in self.rows[: len(self.problem.residuals)]:
            sizes[rows][tail] = sizes[rows][~tail].min() * distance[tail] ** decay
        return sizes

    def series(self, unknown: str, states: Array) -> Array:
        """Legendre coefficients by element, from states along the last axis."""
        space = self.spaces[unknown]
        return np.asarray(states @ space.series(0).T).reshape(*states.shape[:-1], len(space.mesh), -1)


def _slices(sizes: Sequence[int]) -> list[slice]:
    ends = np.cumsum(sizes).tolist()
    return [slice(end - size, end) for size, end in zip(sizes, ends, strict=True)]
