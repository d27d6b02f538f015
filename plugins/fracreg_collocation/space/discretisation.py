"""What the equations in space need of a discretisation, and the parts that both of them share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fracreg.api import Array, Problem
from fracreg.language.operators import Operator
from fracreg.numerics import legendre
from fracreg.numerics.factors import Matrix
from fracreg.numerics.mesh import Mesh
from fracreg_collocation.space.first_layout import WALL_STRIP
from fracreg_collocation.space.layout import Layout


class Test(NamedTuple):
    """How one equation's residuals at the points add up to rows: each point has a row, and a weight in it."""

    rows: Array
    weights: Array


def block_diagonal(blocks: Array) -> Any:
    """A sparse matrix from a stack of dense ones."""
    count, height, width = blocks.shape
    columns = np.broadcast_to((width * np.arange(count))[:, None, None] + np.arange(width), blocks.shape)
    starts = width * np.arange(count * height + 1)
    return sparse.csr_array((blocks.ravel(), columns.ravel(), starts), (count * height, count * width))


def sampling(mesh: Mesh, layout: Layout, references: Array) -> Any:
    """The matrix from a mesh's coefficients to values at some places in every element of a layout, and 0 outside."""
    offsets = np.outer(layout.lengths, 1 + references) / 2
    # A place on an edge belongs to its own element, which a point a little inside finds.
    probes = (layout.edges[:-1, None] + np.outer(layout.lengths, 1 + _INWARD * references) / 2).ravel()
    element = np.searchsorted(mesh.edges[1:-1], probes)
    distances = np.repeat(layout.edges[:-1], len(references)) - mesh.edges[element] + offsets.ravel()
    table = legendre.vandermonde((distances / mesh.half[element] - 1).clip(-1, 1), mesh.count)
    table[(probes < mesh.edges[0]) | (probes > mesh.edges[-1])] = 0
    columns = element[:, None] * mesh.count + np.arange(mesh.count)
    starts = mesh.count * np.arange(len(probes) + 1)
    return sparse.csr_array((table.ravel(), columns.ravel(), starts), (len(probes), len(mesh) * mesh.count))


_INWARD = 0.999


class Discretisation(ABC):
    """Each unknown is a vector, its state. Arrays of states have a row for each time, if there is time."""

    references: Array
    """Where, in [-1, 1], each element has its points."""
    points: Array
    """At which the equations are evaluated: those of every element, and perhaps a few more."""
    widths: Mapping[str, int]
    """The length of each unknown's state."""
    tests: Sequence[Test]
    condition_rows: Sequence[int]
    constraints: Any
    """A sparse matrix on all the states together, for the rows that are neither equations nor conditions."""
    row_places: Array
    column_places: Array
    """Where along the mesh each row and each column lies, which orders them into a band."""
    divergence: Matrix
    """The derivative of values at the points, if it keeps fluxes whole."""

    def __init__(self, problem: Problem, layout: Layout) -> None:
        self.problem, self.layout, self.space = problem, layout, problem.domain.line
        self._matrices: dict[tuple[str, Operator], Matrix] = {}
        self._series: dict[tuple[str, int], Matrix] = {}

    @property
    def columns(self) -> dict[str, slice]:
        """Each unknown's part of all the states."""
        ends = np.cumsum(list(self.widths.values())).tolist()
        return {name: slice(end - width, end) for (name, width), end in zip(self.widths.items(), ends, strict=True)}

    @abstractmethod
    def mesh(self, unknown: str) -> Mesh:
        """The mesh of an unknown's Legendre series."""

    @abstractmethod
    def _find_series(self, unknown: str, level: int) -> Matrix: ...

    @abstractmethod
    def _find_matrix(self, unknown: str, operator: Operator) -> Matrix: ...

    @abstractmethod
    def project(self, unknown: str, function: Callable[[Array], Array]) -> Array:
        """The state of a function of the coordinate."""

    @abstractmethod
    def constant(self, unknown: str, value: float) -> Array:
        """The state of a constant."""

    @abstractmethod
    def positions(self, unknown: str) -> Array:
        """The point that each entry of the state belongs to."""

    @abstractmethod
    def transfer(self, unknown: str, source: Any) -> Matrix:
        """The matrix from the states of another discretisation of this kind to this one's."""

    @abstractmethod
    def influence(self, unknown: str) -> Array:
        """What a change of 1 in each entry of the state does to the unknown, at most."""

    @abstractmethod
    def elements(self, unknown: str) -> Array:
        """The element that each entry of the state belongs to."""

    @abstractmethod
    def sizes(self, unknown: str, magnitudes: Array) -> Array:
        """About the largest value on each element, from the magnitudes of a state's entries."""

    def hidden_at_ends(self, unknown: str, states: Array) -> Array:
        """For each end, the most that a layer too thin for its element could add to an unknown, unseen."""
        return np.zeros(2)

    def from_inside(self, unknown: str, states: Array) -> Array:
        """With any entry that a condition gives replaced by the limit of those beside it."""
        return states

    def series_matrix(self, unknown: str, level: int = 0) -> Matrix:
        """From the state to the Legendre coefficients of a derivative."""
        if (unknown, level) not in self._series:
            self._series[unknown, level] = self._find_series(unknown, level)
        return self._series[unknown, level]

    def series(self, unknown: str, states: Array) -> Array:
        """Legendre coefficients by element, from states along the last axis."""
        flat = self.series_matrix(unknown) @ states.reshape(-1, states.shape[-1]).T
        return np.asarray(flat.T.reshape(*states.shape[:-1], len(self.layout), -1))

    def matrix(self, unknown: str, operator: Operator) -> Matrix:
        """From the state to an operator's values at the points, or at its one point."""
        if (unknown, operator) not in self._matrices:
            self._matrices[unknown, operator] = self._find_matrix(unknown, operator)
        return self._matrices[unknown, operator]

    def forget_matrices(self) -> None:
        """Free them. Any that is needed again is found again."""
        self._matrices.clear()

    def apply(self, unknown: str, operator: Operator, states: Array) -> Array:
        """Those values."""
        return np.asarray((self.matrix(unknown, operator) @ states.T).T)

    def _by_series(self, unknown: str, operator: Operator, points: Array) -> Matrix:
        """Any operator's matrix, through its own rule on Legendre series. `points` are measured from the origin."""
        name = self.layout.axis.name
        if operator.at is not None:
            operator = operator.taken_at(operator.at - self.layout.origin)
        parts = operator.matrices(self.mesh(unknown), {name: points}, name)
        total = sum((self.series_matrix(unknown, level).T @ rows.T).T for level, rows in parts.items())
        return sparse.csr_array(total) if operator.removes_coordinate else total

    @property
    def exempt(self) -> Array:
        """The slivers that follow an operator's own singularity. The tolerance sets those, and not their roughness."""
        analysis, layout = self.problem.analysis, self.layout
        if analysis.has_memory(self.space) or (analysis.laplacian_order() and analysis.walls):
            graded = layout.fixed if analysis.has_memory(self.space) else np.array([*analysis.walls]) - layout.origin
            distances = np.abs(layout.edges[:-1, None] - graded).min(axis=1)
            return np.asarray(np.maximum(layout.lengths, distances / 2) < WALL_STRIP * layout.width)
        return np.zeros(len(layout), dtype=bool)
