"""Second-order finite differences for one unknown."""

import math

import numpy as np
from scipy.linalg import lu_factor, lu_solve, matmul_toeplitz, toeplitz

from fracreg.api import (
    ZERO,
    Array,
    Operator,
    PiecewiseSolution,
    Problem,
    Residuals,
    RunError,
    centred_difference_weights,
    evaluate,
)


class _Difference:
    """An operator on the grid: a Toeplitz matrix at the inner points, or one row at an end."""

    def __init__(self, operator: Operator, grid: Array) -> None:
        step, self.column = grid[1] - grid[0], np.zeros(len(grid))
        self.row: Array | None = None
        self.sign = -1 if operator.local_order == 1 else 1
        if operator.at is not None:
            inward = 1 if operator.at == grid[0] else -1
            self.column[:3] = np.array([-3, 4, -1]) * inward / (2 * step) if operator.local_order else (1, 0, 0)
            self.row = self.column[::inward]
        elif operator.kind == "laplacian":
            self.column = centred_difference_weights(operator.order.value, len(grid), step)
        else:
            self.column[:2] = [(1, 0), (0, -0.5 / step), (-2 / step**2, 1 / step**2)][operator.local_order or 0]

    def __call__(self, values: Array) -> Array:
        if self.row is not None:
            return np.asarray(self.row[None] @ values)
        if self.column[2]:
            return np.asarray(matmul_toeplitz(self.column, values)[1:-1])
        return np.asarray(self.column[0] * values[1:-1] + self.column[1] * (values[:-2] + self.sign * values[2:]))

    def matrix(self) -> Array:
        return self.row[None] if self.row is not None else toeplitz(self.column, self.sign * self.column)[1:-1]


class _Scheme:
    """The equations of one time level, solved by Newton's method with a Jacobian that is kept while it serves."""

    def __init__(self, problem: Problem, grid: Array) -> None:
        space, time = problem.space or 0, problem.time
        self.problem, self.grid = problem, grid
        self.program = Residuals([*problem.residuals, *(each.residual for each in problem.conditions_on(space))])
        self.operators = [_Difference(term.operators[space], grid) for term in self.program.terms]
        self.rates = [time is not None and term.operators[time].order is not ZERO for term in self.program.terms]
        self.cuts = [
            index for index, end in zip((0, -1), problem.axes[space][1:], strict=True) if math.isinf(float(end))
        ]
        self._factors: tuple[float, object] | None = None

    def _factor(self, slopes: list[Array], gain: float) -> object:
        inner = len(self.grid) - 2
        jacobian = np.zeros((len(self.grid),) * 2)
        for (row, term), slope in zip(self.program.entries, slopes, strict=True):
            rows = slice(inner + row - 1, inner + row) if row else slice(inner)
            jacobian[rows] += (
                np.nan_to_num(np.reshape(slope, (-1, 1)))
                * (gain if self.rates[term] else 1)
                * self.operators[term].matrix()
            )
        jacobian[np.arange(-len(self.cuts), 0), self.cuts] = 1
        return lu_factor(jacobian, overwrite_a=True, check_finite=False)

    def solve(self, guess: Array, time: float = 0, gain: float = 0, rest: Array | float = 0) -> Array:
        """The values at one time, where u_t is gain times u plus rest."""
        names, last = self.problem.names, math.inf
        bound = self.program.bind(
            dict.fromkeys(names, np.float64(time)) | {names[self.problem.space or 0]: self.grid[1:-1]}
        )
        for _ in range(60):
            terms = [
                operator(gain * guess + rest if rate else guess)
                for operator, rate in zip(self.operators, self.rates, strict=True)
            ]
            residuals, slopes, _ = self.program.split(self.program(bound, terms))
            if self._factors is None or self._factors[0] != gain:
                self._factors = gain, self._factor(slopes, gain)
            change = lu_solve(self._factors[1], np.concatenate([*residuals, guess[self.cuts]]), check_finite=False)
            guess, size = guess - change, float(np.abs(change).max())
            if size <= 1e-9 * np.abs(guess).max():
                return guess
            self._factors, last = None if size > 0.1 * last else self._factors, size
        raise RunError(
            "Newton's method found no solution"
            + f" at time {time:.6g}" * bool(gain)
            + ". It may blow up there, or need more steps.",
            "diverged",
        )


def solve(problem: Problem, steps: int, extent: float) -> PiecewiseSolution:
    """The values on the grid, joined by straight lines."""
    space, unknown = problem.space or 0, problem.unknowns[0]
    (name, start, stop), (low, high) = problem.axes[space], problem.window[space]
    cuts = (low + high) / 2 + np.array([-1, 1]) * extent * (high - low) / 2
    first, last = np.where(np.isinf([start, stop]), cuts, [start, stop])
    grid = np.linspace(first, last, steps + 1)
    scheme = _Scheme(problem, grid)
    if problem.time is None:
        given = [each.value.value for each in problem.conditions if each.is_linear and each.value.is_number]
        points, values = [grid], scheme.solve(np.full(len(grid), np.mean(given or 0)))
    else:
        times = np.linspace(*problem.window[problem.time], steps + 1)
        step, levels = times[1] - times[0], [evaluate(problem.initial[unknown, 0], {name: grid})]
        levels.append(scheme.solve(levels[0], times[1], 1 / step, -levels[0] / step))
        for time in times[2:]:
            levels.append(
                scheme.solve(2 * levels[-1] - levels[-2], time, 1.5 / step, (levels[-2] / 2 - 2 * levels[-1]) / step)
            )
        points, values = ([grid, times], np.array(levels).T) if problem.time else ([times, grid], np.array(levels))
    solution = PiecewiseSolution.interpolate(problem, points, {unknown: values})
    solution.advice = "Raise solver.steps or solver.extent, or use collocation."
    return solution
