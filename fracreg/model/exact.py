"""The solution that a closed form gives."""

from collections.abc import Sequence

import numpy as np

from fracreg.arrays import Array
from fracreg.language.landmarks import landmarks
from fracreg.language.program import evaluate
from fracreg.language.tree import Expr
from fracreg.model.solution import Solution


class ExactSolution(Solution):
    """A problem's closed form."""

    def values(self, unknown: str, points: Sequence[Array]) -> Array:
        """The formula at the points."""
        return self._evaluate(unknown, self.problem.exact[unknown], points)

    def derivative_on_grid(self, unknown: str, orders: Sequence[int], points: Sequence[Array]) -> Array:
        """Of the formula."""
        formula = self.problem.exact[unknown]
        for axis, times in enumerate(orders):
            formula = self.problem.scope.diff(formula, axis, times)
        return np.where(self.holds(np.ix_(*points)), self._evaluate(unknown, formula, np.ix_(*points)), np.nan)

    def _evaluate(self, unknown: str, formula: Expr, points: Sequence[Array]) -> Array:
        values, size = evaluate(formula, dict(zip(self.problem.names, points, strict=True))), self.size_of(unknown)
        return np.repeat(values[None], size, axis=0) if size and not formula.size else values

    def telling_points(self, axis: int) -> Array:
        """Also at the formulas' own narrow features."""
        return np.union1d(super().telling_points(axis), landmarks(self.problem.exact.values(), self.problem.axes)[axis])

    def state(self) -> dict[str, Array]:
        """Nothing: the problem holds it all."""
        return {}
