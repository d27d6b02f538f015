"""The collocation equations on one element, for a system in one variable."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.linalg.lapack import dgesv

from fracreg.api import Array, Expr, Problem, Residuals, substitute, symbol
from fracreg_collocation.element import Element
from fracreg_collocation.newton import Linearisation, finite, newton

_DENSE_LIMIT = 250


class OrdinarySystem:
    """Solves for the lead derivative of every unknown at the Radau nodes."""

    positions = None

    def __init__(self, problem: Problem) -> None:
        self.problem, self.terms = problem, problem.terms
        # Just after a start or a breakpoint c, t - c is far below the spacing of floats, so it comes in on its own.
        t, nodes = symbol(problem.names[0]), set(problem.nodes)
        exact: dict[Expr, Expr] = {}
        for cut in (problem.axes[0].start, *problem.breakpoints[0].tolist()):
            since = symbol(repr(cut))
            exact |= {
                node: value
                for node, value in ((t - cut, since), (t + -cut, since), (cut - t, -since))
                if cut and node in nodes
            }
        self._cuts = {float(name) for value in exact.values() for name in value.names}
        residuals = [substitute(residual, exact) for residual in problem.residuals] if exact else problem.residuals
        self.program = Residuals(residuals, self.terms, [*problem.radicands, *problem.state_switches])
        self.size = len(problem.unknowns)
        self._owners = np.array([problem.unknowns.index(term.unknown) for term in self.terms])
        self._rows, self._entry_terms = np.array(self.program.entries).T
        self._columns = self._owners[self._entry_terms]
        lagging = [t.operators[0].local_order == 0 and problem.order(t.unknown, 0) > 0 for t in self.terms]
        self._leading = ~np.array(lagging)[self._entry_terms, None]
        if self.size < 30:
            self._scatter = np.eye(self.size**2)[:, self._rows * self.size + self._columns]

    def starts(self, unknown: str) -> Array:
        """An unknown's initial values."""
        return np.array([self.problem.initial[unknown, k].value for k in range(self.problem.order(unknown, 0))])

    def judged(self, unknown: str, values: Array) -> Array:
        """The part of an unknown's values that the step size answers for."""
        return values

    def prepare(self, element: Element) -> None:
        """Set up an element."""
        self._bound = self.program.bind(
            {self.problem.names[0]: element.times} | {repr(cut): element.since(cut) for cut in self._cuts}
        )
        self._matrices = np.array([matrix for matrix, _ in element.operators])
        self._offsets = np.empty(self._matrices.shape[:2])
        for row, (_, offset) in enumerate(element.operators):
            self._offsets[row] = offset

    def _evaluate(self, free: Array) -> Any:
        values = (self._matrices @ free[self._owners, :, None])[..., 0] + self._offsets
        outputs = self.program(self._bound, list(values))
        table = np.empty((len(outputs), free.shape[1]))
        for row, output in enumerate(outputs):
            table[row] = output
        return self.program.split(table)

    def watched(self, free: Sequence[Array]) -> Array:
        """The radicands and then the switches, with a column for each node."""
        return np.asarray(self._evaluate(np.asarray(free))[2])

    def _correction(self, residual: Array, slopes: Array) -> Array | None:
        blocks, size, count = finite(slopes)[:, :, None] * self._matrices[self._entry_terms], *residual.shape
        if size * count <= _DENSE_LIMIT and size < 30:
            jacobian = (self._scatter @ blocks.reshape(len(blocks), -1)).reshape(size, size, count, count)
            jacobian = jacobian.transpose(0, 2, 1, 3).reshape(size * count, -1)
            scale = 1 / np.abs(jacobian).max(axis=1)
            *_, step, singular = dgesv(scale[:, None] * jacobian, scale * residual.ravel(), overwrite_b=True)
            return None if singular else step.reshape(size, count)
        from scipy.sparse import bsr_array
        from scipy.sparse.linalg import splu

        scale = np.zeros(residual.shape)
        np.maximum.at(scale, self._rows, np.abs(blocks).max(axis=2))
        pointers = np.searchsorted(self._rows, np.arange(size + 1))
        sparse = bsr_array((blocks / scale[self._rows, :, None], self._columns, pointers), (size * count,) * 2).tocsc()
        sparse.sum_duplicates()
        try:
            return np.asarray(splu(sparse).solve((residual / scale).ravel()).reshape(size, count))
        except RuntimeError:
            return None

    def _linearise(self, free: Array) -> Linearisation:
        residual, slopes, _ = self._evaluate(free)
        return residual, lambda: self._correction(residual, slopes)

    def solve(self, guess: Sequence[Array], weights: Mapping[str, float], first: bool) -> Sequence[Array] | None:
        """The values that satisfy the equations, or None."""
        free, scales = np.array(guess), np.array(list(weights.values()))[:, None]
        # Under a root at 0 the Jacobian is unbounded, and Newton's method alone settles on a false branch.
        for _ in range(3 if first and self.problem.radicands else 0):
            residual, slopes, _ = self._evaluate(free)
            step = self._correction(residual, slopes * self._leading)
            free = free if step is None else free - step
        found = newton(self._linearise, free, scales, self.problem.is_linear, 60 if first else 14)
        return None if found is None else list(found)
