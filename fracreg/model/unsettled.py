"""The points at which a formula is 0 times a derivative in space that may be infinite.

A polynomial's derivative is finite, so the product would come out as 0 in every pass, whatever its limit.
"""

from collections.abc import Callable, Sequence

import numpy as np

from fracreg.arrays import Array
from fracreg.language.tree import Expr, Term
from fracreg.language.vanishing import inward, unsettled
from fracreg.model.problem import Problem

_BESIDE, _GROWING = 1e-4, 1.01
"""A derivative that is over so many times its value this share of the width away may be infinite."""


class Unsettled:
    """Those of one formula, among the ends and the breakpoints."""

    def __init__(self, problem: Problem, formula: Expr) -> None:
        self.problem = problem
        self.suspects: list[tuple[int, Term, Array]] = []
        for index in problem.domain.space.indices if problem.domain.region else ():
            if (axis := problem.axes[index]).name in formula.names:
                places = np.union1d(axis.finite_ends, problem.analysis.breakpoints[index])
                self.suspects += [(index, *each) for each in unsettled(formula, problem.axes, index, places)]

    def among(self, points: Sequence[Array], term_at: Callable[[Term, Sequence[Array]], Array]) -> Array:
        """Which of some scattered points they are, for the solution that gives `term_at`."""
        found, problem = np.zeros(len(points[0]), dtype=bool), self.problem
        for index, term, places in self.suspects:
            if not (chosen := np.isin(points[index], places)).any():
                continue
            low, high = problem.analysis.extents()[problem.domain.space.indices.index(index)]
            there = [each[chosen] for each in points]
            beside = list(there)
            beside[index] = there[index] + _BESIDE * (high - low) * inward(problem.axes[index], there[index])
            found[chosen] |= np.abs(term_at(term, there)) > _GROWING * np.abs(term_at(term, beside))
        return found
