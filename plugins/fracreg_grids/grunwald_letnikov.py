"""The implicit Grünwald-Letnikov scheme, which is of first order.

Method: D^a y(t_n) ≈ h^-a Σ_j (-1)^j binom(a, j) z_(n-j), where z is y less its initial Taylor polynomial below order a.
Cost: the square of the number of steps.
Source: Podlubny, Fractional Differential Equations, Academic Press, 1999, chapters 7 and 8.
"""

import math
from typing import Any

import numpy as np

from fracreg.api import Array, PiecewiseSolution, Problem, RunError, evaluate
from fracreg.components.contracts import report
from fracreg.model.checks import require_real
from fracreg.model.residuals import Residuals
from fracreg.numerics.newton import Newton, Solve, factorise_dense, finite
from fracreg.numerics.orders import ceiling

_ITERATIONS = 60
_NEWTON_TOLERANCE = 1e-11
"""Far below the scheme's own error at any number of steps that it allows."""
_NEGATIVE_BASE = 10
"""Times the step's share of the range, which is about the scheme's error, by which a root's base may be negative."""


def _weights(order: float, count: int, step: float) -> Array:
    return np.asarray(np.cumprod(np.append(step**-order, 1 - (order + 1) / np.arange(1, count))))


class _Level:
    """The equations at one time, where each term is `gains` times its unknown plus `rests`."""

    def __init__(self, problem: Problem) -> None:
        self.program = Residuals(problem.residuals, problem.terms, problem.analysis.radicands)
        self.owners = np.array([problem.unknowns.index(term.unknown) for term in problem.terms])
        self.size = len(problem.unknowns)
        rows, self._terms = np.array(self.program.entries).T
        self._places = rows * self.size + self.owners[self._terms]
        self.gains, self.rests = np.empty(len(self.owners)), np.empty(len(self.owners))
        self.bound: list[Any] = []

    def residual(self, point: Array) -> Array:
        outputs = np.array(self.program(self.bound, self.gains * point[self.owners] + self.rests), dtype=float)
        residual, self.slopes, self.radicands = self.program.split(outputs)
        return np.asarray(residual)

    def factorise(self) -> Solve | None:
        jacobian = np.bincount(self._places, finite(self.slopes) * self.gains[self._terms], self.size**2)
        if self.size == 1:
            return lambda residual: residual / jacobian
        return factorise_dense(jacobian.reshape(self.size, -1))


def _taylor_polynomials(problem: Problem, unknown: str, elapsed: Array) -> Array:
    """An unknown's initial Taylor polynomials with 0, 1, 2... terms, at all the times."""
    levels = range(problem.analysis.order(unknown, 0))
    terms = [problem.initial[unknown, level].value * elapsed**level / math.factorial(level) for level in levels]
    return np.cumsum([np.zeros_like(elapsed), *terms], axis=0)


def solve(problem: Problem, steps: int) -> PiecewiseSolution:
    """The values at the grid points, joined by straight lines."""
    name, start, stop = problem.axes[0]
    times, step = np.linspace(start, stop, steps + 1), (stop - start) / steps
    equations, newton = _Level(problem), Newton(_ITERATIONS, exact_in_one=problem.analysis.is_linear)
    bound = equations.program.bind({name: times[1:]})
    orders = [evaluate(term.operators[0].order, {name: times}) for term in problem.terms]
    fixed_weights = [_weights(each[0], steps + 1, step) if np.ptp(each) == 0 else None for each in orders]

    taylor = [_taylor_polynomials(problem, unknown, times - start) for unknown in problem.unknowns]
    values = np.array([polynomials[-1] for polynomials in taylor])
    remainders = [row - polynomials for row, polynomials in zip(values, taylor, strict=True)]
    radicands, size = np.zeros((len(problem.analysis.radicands), steps)), float(np.abs(values[:, 0]).max())
    for n in range(1, steps + 1):
        report("step {:,} of {:,}", n, steps)
        for index, (owner, order, known) in enumerate(
            zip(equations.owners.tolist(), orders, fixed_weights, strict=True)
        ):
            level = max(ceiling(order[n]), 0)
            count = min(level, n) + 1 if order[n] == level else n + 1  # A whole order has no memory.
            weights = _weights(order[n], count, step) if known is None else known[:count]
            past = weights[1:] @ remainders[owner][level, n - count + 1 : n][::-1]
            equations.gains[index], equations.rests[index] = weights[0], past - weights[0] * taylor[owner][level, n]
        equations.bound = [each[n - 1] if isinstance(each, np.ndarray) and each.ndim else each for each in bound]
        root = newton(equations, values[:, n - 1], 1 / (_NEWTON_TOLERANCE * (size or _NEWTON_TOLERANCE**5)))
        if root is None or not math.isfinite(size := max(abs(root.point).max(), size)):
            raise RunError(
                f"a step has no solution near {name} = {times[n]:.6g}. The solution may end there, or need more steps.",
                "diverged",
            )
        values[:, n] = root.point
        for remainder, polynomials, value in zip(remainders, taylor, root.point, strict=True):
            remainder[:, n] = value - polynomials[:, n]
        if len(radicands):
            equations.residual(root.point)
            radicands[:, n - 1] = equations.radicands

    require_real(radicands, times[1:], name, _NEGATIVE_BASE / steps)
    for row, unknown in zip(values, problem.unknowns, strict=True):
        if not problem.analysis.order(unknown, 0):  # It has no initial value.
            row[0] = row[1]
    solution = PiecewiseSolution.interpolate(problem, [times], dict(zip(problem.unknowns, values, strict=True)))
    solution.advice = "Raise solver.steps, or use collocation."
    return solution
