"""Keeps an unknown that a nonlinear constraint fixes on its own branch.

Where two roots of a constraint nearly meet, as in (1 - c)(t - c) = 1e-12 c, going straight on is smooth and satisfies
it at every node, but leads onto the other root. The determinant of the constraints' Jacobian then changes its sign,
which it never does along one branch.
"""

from itertools import combinations, permutations

import numpy as np

from fracreg.api import Array, Expr, Problem
from fracreg.language.tree import ONE, ZERO
from fracreg.numerics import legendre

_MOST_CONSTRAINTS = 4
"""Up to so many, the determinant is written out."""
_UNDECIDED = 1e-8
"""Roots that come closer than the square root of the rounding cannot be told from roots that truly cross."""


def determinant_of(problem: Problem) -> Expr | None:
    """That of the equations with no operator, by the unknowns under none. None unless the unknowns can change it."""
    plain = {name: problem.term(name) for name in problem.unknowns}
    operated = {term.unknown for term in problem.terms if term != plain[term.unknown]}
    columns = [term for name, term in plain.items() if name not in operated]
    rows = [row for row in problem.partials if row.keys() <= set(plain.values()) and row.keys() & set(columns)]
    if not any(row[term].has_terms for row in rows for term in row.keys() & set(columns)):
        return None
    if len(rows) != len(columns) or len(rows) > _MOST_CONSTRAINTS:
        return None
    total = ZERO
    for order in permutations(range(len(rows))):
        product = ONE if sum(first > second for first, second in combinations(order, 2)) % 2 == 0 else -ONE
        for row, column in zip(rows, order, strict=True):
            product *= row.get(columns[column], ZERO)
        total += product
    return total if total.has_terms else None


class Branches:
    """Watches the determinant over one pass."""

    def __init__(self) -> None:
        self.largest = 0.0

    def share_before_change(self, values: Array, nodes: Array) -> float | None:
        """The share of an element before the sign changes, if it does. There is a row for each of its `nodes`."""
        self.largest = max(self.largest, float(np.abs(values).max()))
        at_start = (-1.0) ** np.arange(len(nodes)) @ legendre.radau_analysis(len(nodes)) @ values
        signs = np.sign(np.vstack([at_start, values])) * (
            np.abs(np.vstack([at_start, values])) > _UNDECIDED * self.largest
        )
        changed = np.flatnonzero((signs * signs[0] < 0).any(axis=1))
        return float(np.append(0, nodes)[changed[0] - 1]) if len(changed) else None
