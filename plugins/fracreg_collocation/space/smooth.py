"""Collocation with polynomials that are as smooth between elements as the equations' order allows.

It takes any order, any conditions and any operator.

Method: on each element, an unknown of order m is given by its lower derivatives at the left edge and by its m-th at the
collocation points. Rows of their own join the elements. Nothing is differentiated, so elements may differ in length by
any factor. The points are Gauss's, or Radau's under a memory, which stay stable as its order nears the integer below.
Cost: banded, so linear in the elements, unless an operator is nonlocal.
Source: Ascher, Mattheij and Russell, Numerical Solution of Boundary Value Problems for Ordinary Differential Equations,
SIAM, 1995, section 5.6.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import sparse

from fracreg.api import Array, Problem
from fracreg.language.operators import Operator
from fracreg.numerics import legendre
from fracreg.numerics.factors import Matrix
from fracreg.numerics.mesh import Mesh
from fracreg_collocation.space.discretisation import Discretisation, Test, block_diagonal, sampling
from fracreg_collocation.space.layout import Layout


@cache
def _reference_series(count: int, order: int, level: int, radau: bool) -> Array:
    """From an element's state to the series of one derivative, on [-1, 1]."""
    size = count + order
    if level > order:
        return np.asarray(legendre.differentiation(size, 1) @ _reference_series(count, order, level - 1, radau))
    if level == order:
        series = np.zeros((size, size))
        series[:count, order:] = legendre.radau_analysis(count) if radau else legendre.analysis(count)
        return series
    series = legendre.integration(size) @ _reference_series(count, order, level + 1, radau)
    series[0, level] += 1
    return np.asarray(series)


class Smooth(Discretisation):
    """The state holds the elements one after another."""

    def __init__(self, problem: Problem, layout: Layout) -> None:
        super().__init__(problem, layout)
        analysis, elements, count = problem.analysis, len(layout), layout.count
        self.radau = problem.time is None and analysis.has_memory(self.space)
        self.radau &= not (analysis.laplacian_order() or analysis.looks_ahead(self.space))
        self.references = legendre.radau(count) if self.radau else legendre.gauss(count)[0]
        self.points = layout.points(self.references).ravel()
        self.orders = {name: analysis.level(name, self.space) for name in problem.unknowns}
        self.widths = {name: elements * (count + order) for name, order in self.orders.items()}

        own = np.arange(len(self.points))
        self.tests = [Test(index * len(own) + own, np.ones(len(own))) for index in range(len(problem.residuals))]
        conditions = problem.conditions_on(self.space)
        first = len(own) * len(problem.residuals)
        self.condition_rows = list(range(first, first + len(conditions)))
        places = [np.tile(own // count + 0.5, len(problem.residuals))]
        places.append(np.array([0 if each.positions == {layout.axis.start} else elements for each in conditions]))
        joints = [self._joints(name) for name in problem.unknowns]
        lower = sparse.block_diag([matrix for matrix, _ in joints], format="csr")
        self.constraints = sparse.vstack(
            [sparse.csr_array((first + len(conditions), lower.shape[1])), lower], format="csr"
        )
        self.row_places = np.concatenate([*places, *(each for _, each in joints)])
        self.column_places = np.concatenate([self.elements(name) for name in problem.unknowns])

    def _joints(self, unknown: str) -> tuple[Matrix, Array]:
        """The rows that join an unknown's elements and that make it vanish at an infinite end, and their places."""
        order, axis, elements = self.orders[unknown], self.layout.axis, len(self.layout)
        width = self.layout.count + order
        at_right = np.stack(
            [self._blocks(unknown, level).sum(axis=1) for level in range(order)] or [np.zeros((elements, width))],
            axis=1,
        )[:, :order]
        right = block_diagonal(at_right)
        left = block_diagonal(np.broadcast_to(np.eye(order, width), (elements, order, width)))
        inner = (elements - 1) * order
        rows, places = [right[:inner] - left[order:]], [np.repeat(np.arange(1, elements), order)]
        at_start, at_stop = self._decay_counts(unknown)
        if math.isinf(axis.start):
            rows.append(left[:at_start])
            places.append(np.full(at_start, 0))
        if math.isinf(axis.stop):
            rows.append(right[inner : inner + at_stop])
            places.append(np.full(at_stop, elements))
        return sparse.vstack(rows), np.concatenate(places)

    def _decay_counts(self, unknown: str) -> tuple[int, int]:
        """How many of an unknown's derivatives vanish at an infinite start, and at an infinite stop: half each.

        Of an odd order, the larger half is set at the wall, if there is one. If not, unknowns of odd order take turns,
        as a value and its flux do.
        """
        half, odd = self.orders[unknown] // 2, [name for name, each in self.orders.items() if each % 2]
        if self.layout.axis.finite_ends or unknown not in odd[::2]:
            return half, half
        return half + 1, half if unknown == odd[-1] else half + 1

    def mesh(self, unknown: str) -> Mesh:
        """With a term for each entry of an element's state."""
        return Mesh(self.layout.edges, self.layout.count + self.orders[unknown])

    def _entry_levels(self, unknown: str) -> Array:
        """The derivative that each entry of an element's state is."""
        return np.minimum(np.arange(self.layout.count + self.orders[unknown]), self.orders[unknown])

    def _blocks(self, unknown: str, level: int) -> Array:
        reference = _reference_series(self.layout.count, self.orders[unknown], level, self.radau)
        powers = np.where(reference.any(axis=0), self._entry_levels(unknown) - level, 0)
        return np.asarray(reference * (self.layout.lengths[:, None, None] / 2) ** powers)

    def _find_series(self, unknown: str, level: int) -> Matrix:
        return block_diagonal(self._blocks(unknown, level))

    def _find_matrix(self, unknown: str, operator: Operator) -> Matrix:
        if operator.local_order is None or operator.at is not None:
            points = np.minimum(
                self.mesh(unknown).place(self.references), np.repeat(self.layout.edges[1:], self.layout.count)
            )
            return self._by_series(unknown, operator, points)
        values = legendre.vandermonde(self.references, self.mesh(unknown).count)
        return block_diagonal(values @ self._blocks(unknown, operator.local_order))

    def project(self, unknown: str, function: Callable[[Array], Array]) -> Array:
        """The state of its interpolant on each element, which need not join the next."""
        count, order = self.layout.count, self.orders[unknown]
        series = function(self.layout.points(legendre.gauss(count + order)[0])) @ legendre.analysis(count + order).T
        on_reference = np.linalg.solve(_reference_series(count, order, 0, self.radau), series.T).T
        return np.asarray(on_reference / (self.layout.lengths[:, None] / 2) ** self._entry_levels(unknown)).ravel()

    def constant(self, unknown: str, value: float) -> Array:
        """Its derivatives are 0."""
        return np.tile(np.where(self._entry_levels(unknown) == 0, value, 0.0), len(self.layout))

    def positions(self, unknown: str) -> Array:
        """Each element's left edge, and then its points."""
        return self.layout.points(np.append(np.full(self.orders[unknown], -1), self.references)).ravel()

    def transfer(self, unknown: str, source: "Smooth") -> Matrix:
        """Each entry is a derivative at a point, and is read there."""
        order, mesh, elements = self.orders[unknown], source.mesh(unknown), len(self.layout)
        at_edges = sampling(mesh, self.layout, np.array([-1.0]))
        parts = [at_edges @ source.series_matrix(unknown, level) for level in range(order)]
        parts.append(sampling(mesh, self.layout, self.references) @ source.series_matrix(unknown, order))
        lower = np.arange(order * elements).reshape(order, elements).T
        highest = order * elements + np.arange(len(self.points)).reshape(elements, -1)
        return sparse.vstack(parts, format="csr")[np.hstack([lower, highest]).ravel()]

    def influence(self, unknown: str) -> Array:
        """A derivative's grows with the element's length."""
        return np.asarray(np.abs(self._blocks(unknown, 0)).sum(axis=1).ravel())

    def elements(self, unknown: str) -> Array:
        """Each has as many entries."""
        return np.arange(self.widths[unknown]) // (self.layout.count + self.orders[unknown])

    def sizes(self, unknown: str, magnitudes: Array) -> Array:
        """From the entries that are values, and from the slope."""
        by_element = (magnitudes * self.influence(unknown)).reshape(len(self.layout), -1)
        return np.asarray(
            by_element[:, :2].max(axis=1)
            if self.orders[unknown]
            else magnitudes.reshape(len(self.layout), -1).max(axis=1)
        )
