"""Second-order finite differences for one unknown.

Method: centred differences in space, fractional ones included, with one-sided differences in the conditions, and BDF2
in time after one step of backward Euler.
Cost: one dense LU, kept while it serves, and a substitution for each step.
Source: LeVeque, Finite Difference Methods for Ordinary and Partial Differential Equations, SIAM, 2007.
"""

import math
from typing import Any

import numpy as np
from scipy.linalg import matmul_toeplitz, toeplitz

from fracreg.api import Array, Laplacian, PiecewiseSolution, Problem, RunError, evaluate
from fracreg.components.contracts import report
from fracreg.language.operators import IDENTITY, Operator
from fracreg.model.residuals import Residuals
from fracreg.numerics.laplacian import centred_difference_weights
from fracreg.numerics.newton import Newton, Solve, factorise_dense, finite

_NEWTON = Newton(iterations=60, keep_jacobian=0.1)
_NEWTON_TOLERANCE = 1e-9
"""Far below the scheme's own error at any number of steps that it allows."""
_BULK = 1 / math.e
"""The data's range is where they are above this share of their peak."""
_LEAST_HALF_WIDTH = 1.0
"""Since a solution spreads beyond narrow data."""


class _Difference:
    """An operator on the grid: a Toeplitz matrix at the inner points, or one row at an end."""

    def __init__(self, operator: Operator, grid: Array) -> None:
        step, self.column = grid[1] - grid[0], np.zeros(len(grid))
        self.row: Array | None = None
        self.mirror = -1 if operator.local_order == 1 else 1
        """The first row of the matrix over its first column."""
        if operator.at is not None:
            inward = 1 if operator.at == grid[0] else -1
            self.column[:3] = np.array([-3, 4, -1]) * inward / (2 * step) if operator.local_order else (1, 0, 0)
            self.row = self.column[::inward]
        elif isinstance(operator, Laplacian):
            self.column = centred_difference_weights(operator.order.value, len(grid), step)
        else:
            self.column[:2] = [(1, 0), (0, -0.5 / step), (-2 / step**2, 1 / step**2)][operator.local_order or 0]

    def __call__(self, values: Array) -> Array:
        if self.row is not None:
            return np.asarray(self.row[None] @ values)
        if self.column[2]:
            return np.asarray(matmul_toeplitz(self.column, values)[1:-1])
        return np.asarray(self.column[0] * values[1:-1] + self.column[1] * (values[:-2] + self.mirror * values[2:]))

    def matrix(self) -> Array:
        return self.row[None] if self.row is not None else toeplitz(self.column, self.mirror * self.column)[1:-1]


class _Level:
    """The equations at one time, where u_t is `gain` times u plus `rest`."""

    def __init__(self, problem: Problem, grid: Array) -> None:
        space, time = problem.domain.line, problem.time
        self.problem, self.grid = problem, grid
        self.program = Residuals([*problem.residuals, *(each.residual for each in problem.conditions_on(space))])
        self.operators = [_Difference(term.operators[space], grid) for term in self.program.terms]
        self.is_rate = [time is not None and term.operators[time] != IDENTITY for term in self.program.terms]
        axis = problem.axes[space]
        self.cuts = [index for index, end in ((0, axis.start), (-1, axis.stop)) if math.isinf(end)]
        self.gain = 0.0
        self.rest: Any = 0.0
        self.factors: Solve | None = None

    def residual(self, point: Array) -> Array:
        pairs = zip(self.operators, self.is_rate, strict=True)
        terms = [operator(self.gain * point + self.rest if is_rate else point) for operator, is_rate in pairs]
        residuals, self.slopes, _ = self.program.split(self.program(self.bound, terms))
        return np.concatenate([*residuals, point[self.cuts]])

    def factorise(self) -> Solve | None:
        inner = len(self.grid) - 2
        jacobian = np.zeros((len(self.grid),) * 2)
        for (row, term), slope in zip(self.program.entries, self.slopes, strict=True):
            rows = slice(inner) if row == 0 else slice(inner + row - 1, inner + row)
            gain = self.gain if self.is_rate[term] else 1
            jacobian[rows] += gain * finite(np.reshape(slope, (-1, 1))) * self.operators[term].matrix()
        jacobian[np.arange(-len(self.cuts), 0), self.cuts] = 1
        return factorise_dense(jacobian)

    def solve(self, guess: Array, time: float = 0, gain: float = 0, rest: Any = 0) -> Array:
        """The values at one time."""
        names, space = self.problem.names, self.problem.domain.line
        self.bound = self.program.bind(dict.fromkeys(names, np.float64(time)) | {names[space]: self.grid[1:-1]})
        kept = self.factors if gain == self.gain else None
        self.gain, self.rest = gain, rest
        root = _NEWTON(self, guess, 1 / (_NEWTON_TOLERANCE * (np.abs(guess).max() or _NEWTON_TOLERANCE**5)), kept)
        if root is None:
            when = "" if self.problem.time is None else f" at time {time:.6g}"
            raise RunError(
                f"Newton's method found no solution{when}. There may be none, or it needs more steps.", "diverged"
            )
        self.factors = root.solve
        return root.point


def _grid(problem: Problem, steps: int, extent: float) -> Array:
    axis, (low, high) = problem.axes[problem.domain.line], problem.analysis.extent(_BULK)
    reach = extent * max((high - low) / 2, _LEAST_HALF_WIDTH)
    first = axis.start if math.isfinite(axis.start) else (low + high) / 2 - reach
    last = axis.stop if math.isfinite(axis.stop) else (low + high) / 2 + reach
    return np.linspace(first, last, steps + 1)


def solve(problem: Problem, steps: int, extent: float) -> PiecewiseSolution:
    """The values on the grid, joined by straight lines."""
    space, unknown, grid = problem.domain.line, problem.unknowns[0], _grid(problem, steps, extent)
    equations = _Level(problem, grid)
    if problem.time is None:
        given = [each.value.value for each in problem.conditions if each.is_linear and each.value.is_number]
        points, values = [grid], equations.solve(np.full(len(grid), np.mean(given or 0)))
    else:
        times = np.linspace(*problem.axes[problem.time][1:], steps + 1)
        step, levels = times[1] - times[0], [evaluate(problem.initial[unknown, 0], {problem.names[space]: grid})]
        levels.append(equations.solve(levels[0], times[1], 1 / step, -levels[0] / step))
        for time in times[2:]:
            report("step {:,} of {:,}", len(levels), steps)
            before, last = levels[-2:]
            levels.append(equations.solve(2 * last - before, time, 1.5 / step, (before / 2 - 2 * last) / step))
        points, values = ([grid, times], np.array(levels).T) if space == 0 else ([times, grid], np.array(levels))
    solution = PiecewiseSolution.interpolate(problem, points, {unknown: values})
    solution.advice = "Raise solver.steps or solver.extent, or use collocation."
    return solution
