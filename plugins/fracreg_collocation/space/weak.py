"""Spectral elements: continuous polynomials on Lobatto nodes, for equations of at most second order in space.

They suit problems that evolve. An error stays in its element, a flux is conserved across any jump, and diffusion damps
even where it nearly vanishes.

Method: the equations are evaluated at each element's own nodes, so twice at an edge, and the two values there are
averaged with their quadrature weights. A derivative includes the jump of its operand across the edge, spread over those
weights. That is Galerkin's method with Lobatto quadrature, written pointwise. At an end with a condition on the slope,
that slope is one more unknown, whose jump from the element's own slope enters in the same way. The fractional Laplacian
is the power of the discrete one, on a mesh that goes on beyond any wall.
Cost: banded, so linear in the elements. The fractional Laplacian is dense, and takes one SVD.
Source: Karniadakis and Sherwin, Spectral/hp Element Methods for Computational Fluid Dynamics, Oxford, 2005.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse

from fracreg.api import Array, Derivative, Laplacian, Problem
from fracreg.language.operators import Operator
from fracreg.numerics import legendre
from fracreg.numerics.factors import Matrix
from fracreg.numerics.mesh import Mesh
from fracreg.numerics.spectral import LobattoLine, line_modes
from fracreg_collocation.space.discretisation import Discretisation, Test, block_diagonal, sampling
from fracreg_collocation.space.layout import Layout
from fracreg_collocation.space.roles import Roles


class Weak(Discretisation):
    """The state holds the values at the nodes, and then any slopes at the ends.

    The points are each element's nodes, and then the two ends again, where those slopes hold. An unknown that is never
    differentiated has a value for each element's own nodes, so that it may jump.
    """

    def __init__(self, problem: Problem, layout: Layout, roles: Roles) -> None:
        super().__init__(problem, layout)
        self.roles, self.line = roles, LobattoLine(layout.lengths, layout.count)
        self.references = legendre.lobatto(layout.count + 1)[0]
        inner = layout.points(self.references).ravel()
        self.points = np.append(inner, inner[[0, -1]])
        self._own = np.append(np.arange(len(inner)), [0, len(inner) - 1])
        """The element's own node that each point lies on."""
        self._continuous = {name: problem.analysis.level(name, self.space) > 0 for name in problem.unknowns}
        self._nodes = {
            name: self.line.nodes if joined else np.arange(len(inner)) for name, joined in self._continuous.items()
        }
        self._counts = {name: int(nodes[-1]) + 1 for name, nodes in self._nodes.items()}
        self._ends = {name: [end for end in (0, 1) if (name, end) in roles.slopes] for name in problem.unknowns}
        self.widths = {name: self._counts[name] + len(self._ends[name]) for name in problem.unknowns}
        self.divergence = self._divergence()
        self._lay_out_rows()

    def _lay_out_rows(self) -> None:
        """Rows go with columns: each equation's with its unknown's nodes, and a condition's with what it fixes."""
        columns, size = self.columns, sum(self.widths.values())
        self.column_places = np.concatenate([self._places(name) for name in self.problem.unknowns])

        def node_row(unknown: str, end: int) -> int:
            return int(columns[unknown].start) + (self._counts[unknown] - 1) * end

        conditions = self.problem.conditions_on(self.space)
        slope_rows: dict[int, list[int]] = {0: [], 1: []}
        for name, ends in self._ends.items():
            for offset, end in enumerate(ends):
                slope_rows[end].append(columns[name].start + self._counts[name] + offset)
        self.condition_rows = []
        for index, condition in enumerate(conditions):
            if index in self.roles.replaced:
                self.condition_rows.append(node_row(*self.roles.replaced[index]))
            elif condition is self.problem.analysis.normalisation:
                self.condition_rows.append(size)
            else:
                self.condition_rows.append(
                    slope_rows[0 if condition.positions == {self.layout.axis.start} else 1].pop()
                )
        infinite = [end for end, position in enumerate(self.layout.axis[1:]) if math.isinf(float(position))]
        held = [end for end in infinite if end not in self.roles.closed]
        cuts = [node_row(name, end) for name, joined in self._continuous.items() if joined for end in held]
        height = max(size, *(row + 1 for row in self.condition_rows), 0)
        self.constraints = sparse.csr_array((np.ones(len(cuts)), (cuts, cuts)), (height, size))
        self.row_places = np.append(self.column_places, np.zeros(height - size))

        taken = np.zeros(height, dtype=bool)
        taken[[*cuts, *self.condition_rows]] = True
        self.tests = []
        for name in self.roles.owners:
            rows = columns[name].start + self._nodes[name][self._own]
            weights = np.append(self._shares(name), [0.0, 0.0])
            self.tests.append(Test(rows, np.where(taken[rows], 0, weights)))

    def _shares(self, unknown: str) -> Array:
        """The weight of each element's own node in the average at its node."""
        return self.line.shares if self._continuous[unknown] else np.ones(len(self.line.nodes))

    def _places(self, unknown: str) -> Array:
        places = np.empty(self._counts[unknown])
        places[self._nodes[unknown]] = self.line.nodes
        return np.append(places, [(-0.5, places[-1] + 0.5)[end] for end in self._ends[unknown]])

    def mesh(self, unknown: str) -> Mesh:
        """With a term for each of an element's nodes."""
        return Mesh(self.layout.edges, self.layout.count + 1)

    def _values(self, unknown: str) -> Matrix:
        """From the state to the values at the points."""
        count = len(self.points)
        entries = np.ones(count), self._nodes[unknown][self._own], np.arange(count + 1)
        return sparse.csr_array(entries, (count, self.widths[unknown]))

    def _find_series(self, unknown: str, level: int) -> Matrix:
        size = self.layout.count + 1
        reference = legendre.differentiation(size, level) @ legendre.lobatto_analysis(size)
        return self._by_element(unknown, reference * (2 / self.layout.lengths[:, None, None]) ** level)

    def _by_element(self, unknown: str, blocks: Array) -> Matrix:
        """The matrix on the state that applies a block to each element's values."""
        matrix = block_diagonal(blocks)
        entries = matrix.data, self._nodes[unknown][matrix.indices], matrix.indptr
        return sparse.csr_array(entries, (matrix.shape[0], self.widths[unknown]))

    def _slopes(self, unknown: str) -> Matrix:
        inner = self._by_element(unknown, self.line.derivatives)
        ends = [inner[[0]], inner[[-1]]]
        for offset, end in enumerate(self._ends[unknown]):
            ends[end] = sparse.eye_array(1, self.widths[unknown], k=self._counts[unknown] + offset)
        return sparse.vstack([inner, *ends], format="csr")

    def _divergence(self) -> Matrix:
        """The derivative of values at the points, with their jumps at the edges and at the ends."""
        line, count = self.line, len(self.line.nodes)
        before = np.append(count, np.arange(self.layout.count, count, self.layout.count + 1))
        after = np.append(np.arange(0, count, self.layout.count + 1), count + 1)
        weights = 1 / line.masses[line.nodes[self._own[before]]]
        rows = np.concatenate([before, before, after, after])
        jumps = sparse.csr_array(
            (np.concatenate([weights, -weights] * 2), (rows, np.concatenate([after, before] * 2))), (count + 2,) * 2
        )
        inner = block_diagonal(line.derivatives)
        inner.resize(count + 2, count + 2)
        crossing = np.ones(count + 2)
        crossing[[count + end for end in self.roles.closed]] = 0
        if self.layout.is_half:
            crossing[count] = 0
        return sparse.csr_array((inner + jumps) * crossing)[self._own]

    def _find_matrix(self, unknown: str, operator: Operator) -> Matrix:
        order, axis = operator.local_order, self.layout.axis
        if isinstance(operator, Laplacian):
            alpha = operator.order.value
            return -self.matrix(unknown, Derivative(2)) if alpha == 2 else self._fractional_laplacian(unknown, alpha)
        if order is None or operator.at not in (None, axis.start, axis.stop):
            return self._by_series(unknown, operator, self.points - self.layout.origin)
        if operator.at is not None:
            return self.matrix(unknown, Derivative(order))[[-2 if operator.at == axis.start else -1]]
        if order == 2:
            return self.divergence @ self.matrix(unknown, Derivative(1))
        return self._slopes(unknown) if order else self._values(unknown)

    def apply(self, unknown: str, operator: Operator, states: Array) -> Array:
        """A second derivative is taken in two steps, so that its rounding is that of a flux and is conserved."""
        if operator.at is None and operator.local_order == 2:
            return np.asarray((self.divergence @ (self.matrix(unknown, Derivative(1)) @ states.T)).T)
        if operator.at is None and operator.local_order == 0:
            return states[..., self._nodes[unknown][self._own]]
        return super().apply(unknown, operator, states)

    def _fractional_laplacian(self, unknown: str, alpha: float) -> Array:
        layout = self.layout
        has_wall = math.isfinite(layout.axis.start) and not layout.is_half
        before = _beyond_wall(layout.lengths)[::-1] if has_wall else np.empty(0)
        after = _beyond_wall(layout.lengths[::-1]) if math.isfinite(layout.axis.stop) else np.empty(0)
        lengths = np.concatenate([before, layout.lengths, after])
        modes = line_modes(lengths.tobytes(), layout.count, layout.width, layout.is_half)
        own = slice(len(before) * layout.count, len(before) * layout.count + self._counts[unknown])
        matrix = np.zeros((self._counts[unknown], self.widths[unknown]))
        matrix[:, : self._counts[unknown]] = (modes.back[own] * modes.wavenumbers**alpha) @ modes.forward[:, own]
        return np.asarray(matrix[self._nodes[unknown][self._own]])

    def project(self, unknown: str, function: Callable[[Array], Array]) -> Array:
        """Its values at the nodes, averaged across a jump, and its own slopes at the ends."""
        values = function(self.points[:-2])
        state = np.bincount(self._nodes[unknown], values * self._shares(unknown))
        by_element = values.reshape(len(self.layout), -1)
        slopes = self.line.derivatives[0, 0] @ by_element[0], self.line.derivatives[-1, -1] @ by_element[-1]
        return np.append(state, [slopes[end] for end in self._ends[unknown]])

    def hidden_at_ends(self, unknown: str, states: Array) -> Array:
        """A condition on the slope holds only weakly. What the element lacks of it is a layer before its first node."""
        hidden = np.zeros(2)
        for offset, end in enumerate(self._ends[unknown]):
            own = self._nodes[unknown].reshape(len(self.layout), -1)[-end]
            missing = states[..., self._counts[unknown] + offset] - states[..., own] @ self.line.derivatives[-end, -end]
            hidden[end] = np.abs(missing).max() * self.line.weights[-end]
        return hidden

    def from_inside(self, unknown: str, states: Array) -> Array:
        """By the polynomial through the other nodes of the wall's element."""
        states, last = states.copy(), legendre.lobatto_analysis(self.layout.count + 1)[-1]
        for end in (end for name, end in self.roles.replaced.values() if name == unknown):
            own = self._nodes[unknown].reshape(len(self.layout), -1)[-end]
            states[..., own[-end]] = 0
            states[..., own[-end]] = -states[..., own] @ last / last[-end]
        return states

    def constant(self, unknown: str, value: float) -> Array:
        """Its slopes are 0."""
        return value * self.influence(unknown)

    def positions(self, unknown: str) -> Array:
        """The nodes, and the ends of any slopes."""
        nodes = np.bincount(self._nodes[unknown], self.points[:-2] * self._shares(unknown))
        return np.append(nodes, self.points[-2:][self._ends[unknown]])

    def transfer(self, unknown: str, source: "Weak") -> Matrix:
        """The values at the new nodes, and the same slopes."""
        own = sampling(source.mesh(unknown), self.layout, self.references) @ source.series_matrix(unknown)
        firsts = np.unique(self._nodes[unknown], return_index=True)[1]
        slopes = sparse.eye_array(len(self._ends[unknown]), source.widths[unknown], k=source._counts[unknown])
        return sparse.vstack([own[firsts], slopes], format="csr")

    def influence(self, unknown: str) -> Array:
        """A slope at an end follows from its condition, and is no part of the solution."""
        return np.append(np.ones(self._counts[unknown]), np.zeros(len(self._ends[unknown])))

    def elements(self, unknown: str) -> Array:
        """A shared node goes with the element after it."""
        per_element = self.layout.count if self._continuous[unknown] else self.layout.count + 1
        inner = np.minimum(np.arange(self._counts[unknown]) // per_element, len(self.layout) - 1)
        return np.append(inner, [(len(self.layout) - 1) * end for end in self._ends[unknown]]).astype(int)

    def sizes(self, unknown: str, magnitudes: Array) -> Array:
        """The largest at its nodes."""
        return np.asarray(magnitudes[self._nodes[unknown]].reshape(len(self.layout), -1).max(axis=1))


_OUTSIDE_GROWTH = 5.0
_OUTSIDE_REACH = 1e8
"""Times the length of the mesh. Cutting the outside there costs that to the power -(1 + alpha)."""


def _beyond_wall(lengths: Array) -> Array:
    """The lengths of elements outside a wall, given those inside from the wall on."""
    count = math.ceil(math.log(_OUTSIDE_REACH * lengths.sum() / lengths[0], _OUTSIDE_GROWTH))
    return np.asarray(lengths[0] * _OUTSIDE_GROWTH ** np.arange(count))
