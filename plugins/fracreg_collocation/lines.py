"""The collocation equations on one time element, for all points in space at once.

The Jacobian is a sum of tensor products. In the eigenvectors of the small time matrix it falls apart into one
spatial matrix for each node. That is exact for one order in time with constant coefficients, and otherwise
preconditions GMRES.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.linalg import lu_factor, lu_solve

from fracreg.api import ZERO, Array, Expr, Problem, evaluate
from fracreg_collocation.element import Element
from fracreg_collocation.newton import Linearisation, newton
from fracreg_collocation.rows import Rows
from fracreg_collocation.track import repeated_integration


def _act(matrix: Array, free: Array) -> Array:
    """Apply a time matrix, or one for each position."""
    return np.asarray(matrix @ free if matrix.ndim == 2 else np.einsum("wij,jw->iw", matrix, free))


class LinesSystem:
    """Solves for the lead time derivative of every state at the Radau nodes."""

    def __init__(self, problem: Problem, rows: Rows) -> None:
        assert problem.time is not None and problem.space is not None
        self.problem, self.rows, self.terms, self.time = problem, rows, rows.terms, problem.time
        self.t, self.x = problem.names[problem.time], problem.names[problem.space]
        self.positions = {name: space.state(lambda points, _: points) for name, space in rows.spaces.items()}
        self._orders = [term.operators[self.time].order for term in self.terms]
        varying = [*rows.program.slopes, *self._orders]
        self._autonomous = not any(each.has_terms or self.t in each.names for each in varying)
        self._exact = (
            self._autonomous and len(set(self._orders) - {ZERO}) == 1 and all(o.is_number for o in self._orders)
        )
        lengths = np.repeat(np.diff(rows.layout.edges), rows.layout.count)
        self._importance = np.minimum(1, 20 * lengths / np.ptp(problem.window[problem.space])) ** 2
        self._parts: dict[Expr, tuple[Array, Array]] | None = None
        self._filled: dict[Expr, tuple[Array, ...]] = {}
        self._solvers: dict[float, Callable[[Array], Array]] = {}

    def starts(self, unknown: str) -> Array:
        """The states of an unknown's initial values."""
        space, scope = self.rows.spaces[unknown], self.problem.scope

        def state(value: Expr) -> Array:
            return space.state(lambda x, k: evaluate(scope.diff(value, 1 - self.time, k), {self.x: x}))

        values = [self.problem.initial[unknown, k] for k in range(self.problem.order(unknown, self.time))]
        return np.asarray(np.nan_to_num([state(value) for value in values])).reshape(-1, space.size)

    def judged(self, unknown: str, values: Array) -> Array:
        """Values at the ends may jump to meet their conditions, and errors in a sliver die at once."""
        return np.asarray(values[..., : len(self.rows.points)] * self._importance)

    def prepare(self, element: Element) -> None:
        """Set up an element."""
        self._times, self._operators, self._length = element.times, element.operators, element.length
        self._leads = dict(zip(self.problem.unknowns, element.leads, strict=True))
        self._bound = self.rows.program.bind({self.t: element.times[:, None], self.x: self.rows.points})
        self._solvers = dict(list(self._solvers.items())[-3:]) if self._autonomous else {}

    def _states(self, free: Array, offsets: bool = True) -> list[Array]:
        parts = [free[:, self.rows.columns[term.unknown]] for term in self.terms]
        return [
            _act(matrix, part) + offset * offsets for part, (matrix, offset) in zip(parts, self._operators, strict=True)
        ]

    def watched(self, free: Sequence[Array]) -> Array:
        """The least value of each radicand at each node. Switches are left to the mesh in space."""
        watched = self.rows.evaluate(self._bound, self._states(np.hstack(free)))[2]
        bases = np.broadcast_arrays(*watched[: len(self.problem.radicands)], self._times[:, None])[:-1]
        # The largest magnitude comes in as a shift, since only the sign of what is left counts.
        return np.array([base.min(axis=1) + 1e-6 * np.abs(base).max() for base in bases]).reshape(-1, len(self._times))

    def _part(self, order: Expr, slopes: Sequence[Array]) -> tuple[Array, Array]:
        """The spatial matrix that goes with one order in time, and the largest entry of each row."""
        pairs = zip(self.rows.program.entries, slopes, strict=True)
        part = self.rows.jacobian([s.mean(axis=0) if self._orders[term] is order else None for (_, term), s in pairs])
        largest = np.abs(part).max(axis=1)
        if order is not ZERO:  # Usually the identity, but for rounding.
            self._filled[order] = np.nonzero(np.abs(part) > 1e-12 * largest[:, None])
        return part, largest

    def _by_row(self, orders: Any) -> Array:
        """An order that may vary in space, for each equation's rows and then each condition's."""
        inner = np.tile(np.broadcast_to(orders, self.rows.points.shape), len(self.problem.residuals))
        return np.append(inner, np.full(self.rows.shape[0] - len(inner), np.mean(orders)))

    def _preconditioner(self, slopes: Sequence[Array]) -> Callable[[Array], Array]:
        count, middle = len(self._times), {self.t: self._times.mean(), self.x: self.rows.points}
        orders = {order: evaluate(order, middle) if order.names else order.value for order in self._orders}
        lead = max(range(len(self.terms)), key=lambda i: float(np.mean(orders[self._orders[i]])))
        strength = float(np.mean(orders[self._orders[lead]])) or 1.0
        to_values = {name: repeated_integration(count, k) * self._length**k for name, k in self._leads.items()}
        to_free = {name: np.linalg.inv(matrix) for name, matrix in to_values.items()}
        matrix = self._operators[lead][0]
        rates, vectors = np.linalg.eig(
            matrix.reshape(-1, count, count).mean(axis=0) @ to_free[self.terms[lead].unknown]
        )
        kept = np.flatnonzero(rates.imag >= 0)
        forward, back = np.linalg.inv(vectors)[kept], vectors[:, kept] * np.where(rates[kept].imag > 0, 2, 1)

        if self._parts is None or not self._autonomous:
            self._parts = {order: self._part(order, slopes) for order in orders}
        powers = {order: self._by_row(values) / strength for order, values in orders.items()}
        sizes = [largest * np.abs(rates[0]) ** powers[order] for order, (_, largest) in self._parts.items()]
        scale = 1 / self.rows.balance(np.max(sizes, axis=0))
        plain, factors = self._parts[ZERO][0] * scale[:, None] if ZERO in self._parts else 0.0, []
        for rate in rates[kept].astype(complex):
            matrix = np.empty(self.rows.shape, complex)
            matrix[:] = plain
            for order in (order for order in orders if order is not ZERO):
                (part, _), gain = self._parts[order], scale * rate ** powers[order]
                where = self._filled[order]
                matrix[where] += gain[where[0]] * part[where]
            factors.append(lu_factor(matrix.T, overwrite_a=True, check_finite=False))

        def solve(residual: Array) -> Array:
            modes = forward @ (scale * residual)
            values = (
                back @ [lu_solve(lu, mode, 1, check_finite=False) for lu, mode in zip(factors, modes, strict=True)]
            ).real
            return np.hstack([to_free[name] @ values[:, columns] for name, columns in self.rows.columns.items()])

        return solve

    def _correction(self, residual: Array, slopes: Sequence[Array]) -> Array | None:
        if self._length not in self._solvers:
            self._solvers[self._length] = self._preconditioner(slopes)
        solve = self._solvers[self._length]
        step = solve(residual)
        if self._exact or not np.isfinite(step).all():
            return step
        from scipy.sparse.linalg import LinearOperator, gmres

        def product(scaled: Array) -> Array:
            states, change = self._states(scaled.reshape(step.shape) / self._weights, False), np.zeros(residual.shape)
            values = [state @ matrix.T for state, matrix in zip(states, self.rows.matrices, strict=True)]
            for (row, term), slope in zip(self.rows.program.entries, slopes, strict=True):
                change[:, self.rows.rows[row]] += slope * values[term]
            return np.asarray(solve(change) * self._weights).ravel()

        operator, target = LinearOperator((step.size,) * 2, product, dtype=float), (step * self._weights).ravel()
        found, stalled = gmres(operator, target, rtol=1e-5, atol=0.1, restart=40, maxiter=1)
        return (
            None
            if stalled and np.linalg.norm(product(found) - target) > 0.1 * np.linalg.norm(target)
            else found.reshape(step.shape) / self._weights
        )

    def _linearise(self, free: Array) -> Linearisation:
        residual, slopes, _ = self.rows.evaluate(self._bound, self._states(free))
        # Rows differ in scale by many powers of ten, so only finiteness can tell a bad step.
        return 0 * residual, lambda: self._correction(residual, slopes)

    def solve(self, guess: Sequence[Array], weights: Mapping[str, float], first: bool) -> Sequence[Array] | None:
        """The values that satisfy the equations, or None."""
        self._weights = np.concatenate(
            [np.full(space.size, min(weights[name], 1e100)) for name, space in self.rows.spaces.items()]
        )
        # One exact step leaves only what rounding in the eigenvectors does.
        once = self._exact and self.problem.is_linear and self.rows.layout.tolerance > 1e-9
        free = newton(self._linearise, np.hstack(guess), self._weights, once, 12)
        return None if free is None else [free[:, columns] for columns in self.rows.columns.values()]
