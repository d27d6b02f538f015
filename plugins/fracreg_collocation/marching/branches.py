"""Keeps an unknown that a nonlinear constraint fixes on its own branch.

Where two roots of a constraint nearly meet, as in (1 - c)(t - c) = 1e-12 c, going straight on is smooth and satisfies
it at every node, but leads onto the other root. The determinant of the constraints' Jacobian then changes its sign,
which it never does along one branch.

Method: the Jacobian by each unknown's highest term is split into the blocks that must be solved together, and each
block's determinant is watched, so that two changes cannot cancel.
"""

import math
from collections.abc import Callable

import numpy as np

from fracreg.api import Array, Expr, Problem
from fracreg.language.tree import terms_of
from fracreg.model.divisions import leading_blocks
from fracreg.numerics import legendre
from fracreg_collocation.marching.system import Element

_SAME = 1e-15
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


def _nonlinear_walls(problem: Problem) -> list[list[list[Expr]]]:
    """The slope of each condition that fixes one value or one flux on a wall of a line by a nonlinear equation."""
    if problem.time is None or problem.space is None or problem.needs_grid:
        return []
    rows = [each.factors for each in problem.conditions_on(problem.space)]
    fixing = []
    for row in rows:
        orders = {term: sum(each.order.value for each in term.operators) for term in row}
        fixing.append({term: slope for term, slope in row.items() if orders[term] == max(orders.values())})
    slopes = [(term, slope) for row in fixing for term, slope in row.items() if term in terms_of([slope])]
    return [[[slope]] for term, slope in slopes if sum(term in row for row in fixing) == 1]


def _lone_constraints(problem: Problem) -> list[list[list[Expr]]]:
    """The slope of each nonlinear equation in a single term, whatever operators the others apply to its unknown."""
    slopes = [entry for row in problem.partials if len(row) == 1 for entry in row.items()]
    return [[[slope]] for term, slope in slopes if slope.has_terms and term == problem.term(term.unknown)]


class Branches:
    """Watches the determinants of one problem over one pass."""

    def __init__(self, problem: Problem) -> None:
        self.blocks = _nonlinear_blocks(problem) + _nonlinear_walls(problem) + _lone_constraints(problem)
        self._largest = np.zeros((len(self.blocks), 1, 1))
        self._ends: dict[float, Array] = {}
        """The determinants at the end of the last accepted element, and of the last one that was tried."""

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

    def share_before_change(self, values_of: Callable[[Expr], Array], nodes: Array, element: Element) -> float | None:
        """The share of an element in time before a sign changes, if one does."""
        values = self._determinants(values_of)
        at_start = (-1.0) ** np.arange(len(nodes)) @ legendre.radau_analysis(len(nodes)) @ values
        self._ends = {end: own for end, own in self._ends.items() if math.isclose(end, element.start, rel_tol=_SAME)}
        for before in () if element.opens else self._ends.values():  # Near 0, the extrapolated sign may be wrong.
            at_start = before if before.shape == at_start.shape else at_start
        self._ends[float(element.times[-1])] = values[:, -1]
        changed = self._changed(np.concatenate([at_start[:, None], values], axis=1))
        return float(np.append(0, nodes)[changed[0] - 1]) if len(changed) else None

    def change_anywhere(self, values_of: Callable[[Expr], Array]) -> bool:
        """Whether a sign changes among the points of a steady problem."""
        return bool(self.blocks) and len(self._changed(self._determinants(values_of))) > 0
