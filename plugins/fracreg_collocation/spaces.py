"""Piecewise polynomials along the space axis, each fixed by a vector of point values: its state."""

import math
from collections.abc import Callable

import numpy as np

from fracreg.api import ZERO, Array, Mesh, Operator, Problem, evaluate, legendre, operator_matrices, substitute


class Space:
    """Polynomials with `order` - 1 continuous derivatives, collocated at `count` Gauss points on each element."""

    def __init__(self, problem: Problem, unknown: str, edges: Array, count: int) -> None:
        assert problem.space is not None
        self.problem, self.unknown, self.axis = problem, unknown, problem.axes[problem.space]
        self.order = problem.order(unknown, problem.space)
        self.points, self.mesh = Mesh(edges, count).nodes, Mesh(edges, count + self.order)
        self.samples: list[tuple[Array, int]] = []
        """What the state holds: derivatives at points."""
        self._series: dict[int, Array] = {}
        if problem.time is None and problem.has_memory(problem.space) and not problem.laplacian_order():
            self._integrate_highest_derivative(count)
        else:
            self._interpolate_values()
        self.size = self._series[0].shape[1]

    def _integrate_highest_derivative(self, count: int) -> None:
        """Nothing is differentiated, so elements may be as short as a singular start needs."""
        mesh, size = self.mesh, len(self.points) + self.order
        # Radau points stay stable as the order nears the integer below. The last lies just short of any jump.
        self.points = mesh.place(legendre.radau(count))
        self.points[count - 1 :: count] = np.nextafter(mesh.edges[1:], -np.inf)
        self.samples = [(self.points, self.order), *((mesh.edges[:1], k) for k in range(self.order))]
        series = np.zeros((len(mesh), mesh.count, size))
        for element in range(len(mesh)):
            series[element, :count, element * count : (element + 1) * count] = legendre.radau_analysis(count)
        self._series[self.order] = series.reshape(-1, size)
        integrate = np.polynomial.legendre.legint(np.eye(mesh.count), lbnd=-1)[:-1]
        for level in reversed(range(self.order)):
            gains = 2 * mesh.half[:, None] * series[:, 0]
            series = mesh.half[:, None, None] * (integrate @ series)
            series[1:, 0] += np.cumsum(gains[:-1], axis=0)
            series[:, 0, len(self.points) + level] += 1
            self._series[level] = series.reshape(-1, size)

    def _interpolate_values(self) -> None:
        """The state is the values at the points and at finite ends. All else follows from smoothness."""
        mesh, last = self.mesh, len(self.mesh) - 1
        smoothness: dict[tuple[int, int], Array] = {}
        for k in range(self.order):
            inner, ones = np.arange(last), np.ones(last)
            jumps = mesh.local_values(inner, ones, k) - mesh.local_values(inner + 1, -ones, k)
            smoothness |= {(edge + 1, k): row for edge, row in enumerate(jumps)}
        self.samples = [(self.points, 0)]
        for edge, end, share in zip((0, last + 1), (self.axis.start, self.axis.stop), self._shares(), strict=True):
            for k in range(share):
                if math.isfinite(end):
                    self.samples.append((mesh.edges[[edge]], k))
                else:
                    smoothness[edge, k + 1] = mesh.values(mesh.edges[[edge]], k)[0]
        # Where drift dominates, an element takes its value from upstream alone; a continuous slope is unstable there.
        for element, downstream in self._drifting():
            if (downstream, 1) in smoothness:
                smoothness[downstream, 1] = np.eye(1, len(mesh) * mesh.count, (element + 1) * mesh.count - 1)[0]
        rows = np.vstack([*(mesh.values(points, k) for points, k in self.samples), *smoothness.values()])
        scale = np.abs(rows).max(axis=1)
        size = len(rows) - len(smoothness)
        rows /= scale[:, None]
        inverse = np.linalg.inv(rows)
        series = inverse[:, :size]
        if not self.axis.bounded:
            # Rounding must not leak from the bulk into tails, where a growing drift would magnify it.
            series = series + inverse @ (np.eye(len(rows), size) - rows @ series)
        self._series[0] = series / scale[:size]

    def _shares(self) -> tuple[int, int]:
        """How many of the `order` end values belong to each end."""
        space = self.problem.space or 0
        given = [term for each in self.problem.conditions_on(space) for term in each.factors]
        ends = [term.operators[space].at for term in given if term.unknown == self.unknown]
        left = (self.order + (ends.count(self.axis.start) >= ends.count(self.axis.stop))) // 2
        return left, self.order - left

    def _drifting(self) -> list[tuple[int, int]]:
        """Each element in which the first derivative outweighs all higher ones, with its downstream edge."""
        problem, space = self.problem, self.problem.space or 0
        if self.order != 2 or self.axis.bounded:
            return []
        where = {axis.name: axis.scan(9)[:, None] for axis in problem.axes} | {self.axis.name: self.points}
        spacing = np.repeat(2 * self.mesh.half, len(self.points) // len(self.mesh)) / (self.mesh.count - 1) ** 2
        drift, spread = np.zeros(1), np.zeros(1)
        for term, factor in problem.partials[problem.unknowns.index(self.unknown)].items():
            operator = term.operators[space]
            if term.unknown == self.unknown and operator.order is not ZERO:
                values = evaluate(substitute(factor, {each.expr: ZERO for each in problem.terms}), where)
                if operator.local_order == 1:
                    drift = drift + values / spacing
                else:
                    sign = 1 if operator.kind == "laplacian" else -1
                    spread = spread + sign * values / spacing**operator.order.value
        # The equation may be written with either sign; diffusion, or else the time derivative, tells which.
        flow = np.broadcast_to(drift * self._orientation(spread), np.broadcast_shapes(drift.shape, self.points.shape))
        margins = [
            (sign * flow > np.abs(spread)).reshape(-1, len(self.mesh), len(self.points) // len(self.mesh))
            for sign in (-1, 1)
        ]
        return [
            (int(e), int(e) + step)
            for step, holds in enumerate(margins)
            for e in np.flatnonzero(holds.all(axis=(0, 2)))
        ]

    def _orientation(self, spread: Array) -> float:
        if spread.any() or self.problem.time is None:
            return float(np.sign(spread.sum()))
        factors = self.problem.partials[self.problem.unknowns.index(self.unknown)]
        rates = [
            f for term, f in factors.items() if term.operators[self.problem.time].order is not ZERO and f.is_number
        ]
        return float(np.sign(rates[0].value)) if rates else 1.0

    def series(self, level: int) -> Array:
        """The matrix from the state to the Legendre coefficients of a derivative."""
        if level not in self._series:
            mesh, values = self.mesh, self._series[0]
            derivative = legendre.differentiation(mesh.count, level) @ values.reshape(len(mesh), mesh.count, -1)
            self._series[level] = (derivative / mesh.half[:, None, None] ** level).reshape(values.shape)
        return self._series[level]

    def matrix(self, operator: Operator) -> Array:
        """The matrix from the state to an operator's values at the points, or at its one point."""
        parts = operator_matrices(self.mesh, operator, {self.axis.name: self.points}, self.axis.name)
        return np.asarray(sum(rows @ self.series(level) for level, rows in parts.items()))

    def state(self, derivative: Callable[[Array, int], Array]) -> Array:
        """The state of a function, given its derivatives."""
        return np.concatenate([derivative(points, k) for points, k in self.samples])
