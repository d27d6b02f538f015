"""Problems in one variable with conditions at both ends: one global Newton iteration."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg.lapack import dgecon, dgetrf, dgetrs

from fracreg.api import Array, PiecewiseSolution, RunError, require_real
from fracreg_collocation.newton import Linearisation, newton
from fracreg_collocation.rows import Rows


class BoundaryProblem:
    """The discrete problem on one layout.

    A normalising integral is one row too many. It is balanced by a source of unknown strength, which comes out
    negligible if the problem has a solution.
    """

    def __init__(self, rows: Rows) -> None:
        self.rows, self.problem = rows, rows.problem
        self.bound = rows.program.bind({self.problem.names[0]: rows.points})
        low, high = self.problem.window[0]
        self.source = np.zeros((rows.shape[0], rows.shape[0] - rows.shape[1]))
        self.source[rows.rows[0]] = np.exp(-(((2 * rows.points - low - high) / (high - low)) ** 2))[:, None]
        self.state = np.zeros(rows.shape[0])
        self._factored: tuple[Array, ...] | None = None

    def _evaluate(self, state: Array) -> tuple[Array, list[Array], list[Array]]:
        return self.rows.evaluate(self.bound, [state[self.rows.columns[term.unknown]] for term in self.rows.terms])

    def _linearise(self, state: Array) -> Linearisation:
        residual, slopes, _ = self._evaluate(state)
        if self._factored is None or not self.problem.is_linear:
            jacobian = np.hstack([self.rows.jacobian(slopes), self.source])
            scale = self.rows.balance(np.abs(jacobian).max(axis=1))
            self._factored = scale, *dgetrf(jacobian / scale[:, None])
        scale, factors, pivots, singular = self._factored
        residual = (residual + self.source @ state[self.rows.shape[1] :]) / scale
        return residual, lambda: None if singular else dgetrs(factors, pivots, residual)[0]

    def _guesses(self, before: "BoundaryProblem | None") -> Iterator[Array]:
        spaces, spare = self.rows.spaces, np.zeros(self.source.shape[1])
        if before and not self.problem.is_linear:
            yield np.concatenate([*(space.state(before.derivative_of(name)) for name, space in spaces.items()), spare])
        given = [each.value.value for each in self.problem.conditions if each.is_linear and each.value.is_number]
        for level in dict.fromkeys([0.0, *given, 1.0, -1.0]):
            states = [np.full(len(x), level * (k == 0)) for space in spaces.values() for x, k in space.samples]
            yield np.concatenate([*states, spare])

    def derivative_of(self, unknown: str) -> Callable[[Array, int], Array]:
        """The solution's derivatives, as a function of points and order."""
        space, state = self.rows.spaces[unknown], self.state[self.rows.columns[unknown]]
        return lambda x, k: space.mesh.values(x.clip(*space.mesh.edges[[0, -1]])) @ (space.series(k) @ state)

    def solve(self, before: "BoundaryProblem | None") -> PiecewiseSolution:
        """Solve, starting from a coarser solution if there is one."""
        for guess in self._guesses(before):
            with np.errstate(all="ignore"):
                # Weights this large leave it to rounding to end the iteration, which refines even a linear solve.
                state = newton(self._linearise, guess, self._weights() * 1e30, False, 60)
            if state is not None:
                break
        else:
            raise RunError(
                "Newton's method found no solution from constant guesses. The problem may have none, or more than "
                "one. Check the conditions, or train a [basis] with several seeds."
            )
        self.state, rows = state, self.rows
        if not state.any() and self._factored and dgecon(self._factored[1], 1.0)[0] < 1e-13:
            raise RunError(
                "0 is a solution, but not the only one. Add a condition that sets the size, such as integral(y) = 1."
            )
        if self.problem.radicands:
            bases = np.array(np.broadcast_arrays(*self._evaluate(state)[2][: len(self.problem.radicands)], rows.points))
            require_real(bases[:-1], rows.points, self.problem.names[0], 100 * rows.layout.tolerance)
        series = {name: rows.series(name, state[rows.columns[name]]) for name in self.problem.outputs}
        solution = PiecewiseSolution(self.problem, [rows.layout.edges], series)
        solution.relative_estimate = self._imbalance()
        return solution

    def _weights(self) -> Array:
        """What each entry of the state does to the unknown, at most."""
        reach = [np.abs(space.series(0)).max(axis=0) for space in self.rows.spaces.values()]
        return np.concatenate([*reach, np.zeros(self.source.shape[1])])

    def _imbalance(self) -> float:
        """The source's strength relative to the largest term."""
        if not self.source.size:
            return 0.0
        rows, slopes = self.rows, self._evaluate(self.state)[1]
        values = [
            matrix @ self.state[rows.columns[t.unknown]] for t, matrix in zip(rows.terms, rows.matrices, strict=True)
        ]
        sizes = [
            np.abs(slope * values[term]).max() for (_, term), slope in zip(rows.program.entries, slopes, strict=True)
        ]
        return float(abs(self.state[-1]) / max(sizes))
