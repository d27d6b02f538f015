"""The series of one pass, as its own elements have them."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from fracreg.api import Array, PiecewiseSolution, Problem
from fracreg.language.vectors import MOST_JUDGED_APART
from fracreg.model.piecewise import contract
from fracreg.numerics.mesh import Mesh
from fracreg_collocation import jumps
from fracreg_collocation.singular import singular_functions

_FORM = 3
"""The columns of `forms` that every unknown has."""


class SingularSeries(PiecewiseSolution):
    """A Legendre series on each element, apart from those that start at a singular point in time.

    On those, an unknown is a Taylor polynomial plus s^exponent times a series in s^stretch, with s from 0 to 1.
    So along time the coefficients are the series' and then the polynomial's, and `forms` has each element's exponent,
    stretch and count of Taylor terms, and then each component's exponent if those of a vector differ.
    """

    def __init__(
        self, problem: Problem, edges: Sequence[Array], coefficients: Mapping[str, Array], forms: Mapping[str, Array]
    ) -> None:
        super().__init__(problem, edges, coefficients)
        self.forms = dict(forms)
        self.origin = 0.0
        """What the edges in space are measured from."""
        self.from_after = False
        """Whether whatever jumps at an edge in time has its new value there."""

    def functions(self, unknown: str, axis: int, points: Array, derivative: int = 0) -> tuple[Array, Array]:
        """Along time, the series' polynomials and then the Taylor polynomial's powers."""
        if axis != self.problem.time:
            return super().functions(unknown, axis, points - self.origin if self.origin else points, derivative)
        return self._in_time(unknown, axis, points, derivative, self.forms[unknown][:, 0])

    def terms_in_time(self, unknown: str) -> int:
        """How many coefficients it has on each element in time."""
        assert self.problem.time is not None
        return int(self.coefficients[unknown].shape[2 * self.problem.time + 1])

    def _in_time(
        self, unknown: str, axis: int, points: Array, derivative: int, exponents: Array
    ) -> tuple[Array, Array]:
        from_after = self.from_after and jumps.can_jump(self.problem, unknown, derivative)
        element, share = self.locate(axis, points, from_after)
        width, terms = self.terms_in_time(unknown), int(self.forms[unknown][0, 2])
        table = singular_functions(share, exponents[element], self.forms[unknown][element, 1], width, terms, derivative)
        if derivative:
            table /= self.lengths(axis, element)[:, None] ** derivative
        return element, table

    def series_on_grid(self, unknown: str, orders: Sequence[int], points: Sequence[Array]) -> Array:
        """The components of a vector may differ in their exponents."""
        if unknown not in self.forms or self.forms[unknown].shape[1] == _FORM:
            return super().series_on_grid(unknown, orders, points)
        distinct, groups = np.unique(self.forms[unknown][:, _FORM:], axis=1, return_inverse=True)
        values = np.empty((len(groups), len(points[0])))
        for group, exponents in enumerate(distinct.T):
            element, table = self._in_time(unknown, 0, points[0], orders[0], exponents)
            values[groups == group] = contract(self.coefficients[unknown][..., groups == group], element, table)
        return values

    def unresolved(self, unknown: str, points: Sequence[Array]) -> Array:
        """On a tensor grid, as its own elements have it, whatever the strips and the initial values."""
        return super().on_grid(unknown, points)

    def by_time(self, values: Array, size: int) -> Array:
        """The largest magnitudes, with a row for each component that is judged apart and a column for each time."""
        magnitudes = np.abs(values) if size else np.abs(values)[None]
        others = tuple(1 + axis for axis in range(len(self.problem.axes)) if axis != self.problem.time)
        magnitudes = magnitudes.max(others).reshape(len(magnitudes), -1)
        return np.asarray(magnitudes.max(axis=0, keepdims=True) if size > MOST_JUDGED_APART else magnitudes)

    def compared_with(self, coarse: Self, unknown: str, points: Sequence[Array]) -> tuple[Array, Array]:
        """Those of an unknown, and of its difference from a coarser solution."""
        values, size = self.unresolved(unknown, points), self.size_of(unknown)
        return self.by_time(values, size), self.by_time(values - coarse.unresolved(unknown, points), size)

    def singular_elements(self) -> Array:
        """The elements in time that are no plain series."""
        forms = {id(form): form for form in self.forms.values()}.values()
        return np.flatnonzero(np.any([(form[:, 0] != 0) | (form[:, 1] != 1) for form in forms], axis=0))

    def singular_points(self, axis: int) -> Array:
        """Also where a switch in the unknowns flipped."""
        own = self.edges[axis][self.singular_elements()] if axis == self.problem.time else []
        return np.union1d(super().singular_points(axis), own)

    def smooth_pieces(self, axis: int) -> Mesh | None:
        """In time, only if it has no singular element."""
        return None if axis == self.problem.time and len(self.singular_elements()) else self.quadrature(axis)

    def quadrature(self, axis: int) -> Mesh:
        """Its own mesh, without the elements that are shorter than the spacing of floats."""
        mesh = super().quadrature(axis)
        return Mesh(np.unique(mesh.edges + (0 if axis == self.problem.time else self.origin)), mesh.count)
