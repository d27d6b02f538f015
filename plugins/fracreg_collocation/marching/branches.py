"""Keeps an unknown that a nonlinear constraint fixes on its own branch.

Where two roots of a constraint nearly meet, as in (1 - c)(t - c) = 1e-12 c, going straight on is smooth and satisfies
it at every node, but leads onto the other root. The determinant of the constraints' Jacobian then changes its sign,
which it never does along one branch.

Method: the Jacobian by each unknown's highest term is split into the blocks that must be solved together, and each
block's determinant is watched, so that two changes cannot cancel.
"""

from collections.abc import Callable

import numpy as np

from fracreg.api import Array, Expr, Problem
from fracreg.language.tree import terms_of
from fracreg.model.divisions import leading_blocks
from fracreg.numerics import legendre

_UNDECIDED = 1e-8
"""Roots that come closer than the square root of the rounding cannot be told from roots that truly cross."""


def _nonlinear_blocks(problem: Problem) -> list[list[list[Expr]]]:
    """Those blocks of the Jacobian that depend on an unknown which stands under no operator."""
    operated = {term.unknown for term in problem.terms if term != problem.term(term.unknown)}
    plain = {problem.term(name) for name in problem.unknowns if name not in operated}
    slopes = [row[term] for row in problem.partials for term in row.keys() & plain]
    if plain.isdisjoint(terms_of(slopes)) or len(problem.partials) != len(problem.unknowns):
        return []
    return [
        block
        for terms, block in leading_blocks(problem)
        if plain & set(terms) & set(terms_of(each for row in block for each in row))
    ]


class Branches:
    """Watches the determinants of one problem over one pass."""

    def __init__(self, problem: Problem) -> None:
        self.blocks = _nonlinear_blocks(problem)
        self._largest = np.zeros((len(self.blocks), 1, 1))

    def _determinants(self, values_of: Callable[[Expr], Array]) -> Array:
        """By block, node and column, for a function that gives a formula by node and column."""
        found = []
        for block in self.blocks:
            entries = np.array(np.broadcast_arrays(*(values_of(each) for row in block for each in row)))
            found.append(np.linalg.det(np.moveaxis(entries, 0, -1).reshape(*entries.shape[1:], len(block), len(block))))
        return np.array(np.broadcast_arrays(*found))

    def _changed(self, determinants: Array) -> Array:
        """The nodes at which a sign differs from that at the first."""
        self._largest = np.maximum(self._largest, np.abs(determinants).max(axis=(1, 2), keepdims=True))
        signs = np.sign(determinants) * (np.abs(determinants) > _UNDECIDED * self._largest)
        return np.flatnonzero((signs * signs[:, :1] < 0).any(axis=(0, 2)))

    def share_before_change(self, values_of: Callable[[Expr], Array], nodes: Array) -> float | None:
        """The share of an element in time before a sign changes, if one does."""
        values = self._determinants(values_of)
        at_start = (-1.0) ** np.arange(len(nodes)) @ legendre.radau_analysis(len(nodes)) @ values
        changed = self._changed(np.concatenate([at_start[:, None], values], axis=1))
        return float(np.append(0, nodes)[changed[0] - 1]) if len(changed) else None

    def change_anywhere(self, values_of: Callable[[Expr], Array]) -> bool:
        """Whether a sign changes among the points of a steady problem."""
        return bool(self.blocks) and len(self._changed(self._determinants(values_of))) > 0
