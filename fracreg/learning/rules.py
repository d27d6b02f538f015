"""Operators as rules: weights times derivatives of a function at some points."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import product
from operator import mul
from typing import Any, NamedTuple

import numpy as np

from fracreg.arrays import Array
from fracreg.components.bases import Orders
from fracreg.language.tree import Operator
from fracreg.model.rules import operator_matrices
from fracreg.numerics.laplacian import centred_difference_weights, point_sum_matrix
from fracreg.numerics.mesh import Mesh


class Rule(NamedTuple):
    """One operator along one axis, with weights for each order of derivative.

    A local rule has one weight for each target, which is also its point. Any other has a row for each target.
    """

    points: Any
    weights: dict[int, Any]
    local: bool

    def take(self, index: Any) -> "Rule":
        """The rule for some of the targets."""
        weights = {k: each[index] for k, each in self.weights.items()}
        return Rule(self.points[index] if self.local else self.points, weights, self.local)


class Targets(NamedTuple):
    """Where residuals are taken: the tensor product of one array for each axis, or scattered points."""

    points: Sequence[Array]
    tensor: bool

    @property
    def count(self) -> int:  # type: ignore[override]
        """How many there are."""
        return math.prod(map(len, self.points)) if self.tensor else len(self.points[0])

    def flat(self) -> list[Array]:
        """The coordinates of every one."""
        return [each.ravel() for each in np.meshgrid(*self.points, indexing="ij")] if self.tensor else list(self.points)


def axis_rule(
    operator: Operator, name: str, where: Mapping[str, Array], mesh: Callable[[], Mesh], laplacian: str = "quadrature"
) -> Rule:
    """The rule at the points `where[name]`. `mesh` is called only for a nonlocal operator."""
    targets, order = where[name], operator.local_order
    if order is not None and operator.at is None:
        return Rule(targets, {order: np.ones(len(targets))}, True)
    if order is not None:
        return Rule(np.array([operator.at]), {order: np.ones((len(targets), 1))}, False)
    if operator.kind == "laplacian" and laplacian != "quadrature":
        return _difference_rule(operator.order.value, targets, laplacian, mesh().edges)
    on = mesh()
    if operator.kind == "laplacian":
        # The rule is singular at edges, so it is taken at the nodes and interpolated.
        between = on.on_nodes(on.values(targets))
        parts = {k: between @ rows for k, rows in operator_matrices(on, operator, {name: on.nodes}, name).items()}
    else:
        parts = operator_matrices(on, operator, where, name)
    shape = len(targets), len(on.nodes)
    return Rule(on.nodes, {k: np.broadcast_to(on.on_nodes(rows), shape) for k, rows in parts.items()}, False)


def _difference_rule(alpha: float, targets: Array, scheme: str, edges: Array) -> Rule:
    from scipy.linalg import toeplitz

    grid, index = np.unique(targets, return_inverse=True)
    step = float(grid[1] - grid[0])
    if scheme == "point-sum":
        return Rule(grid, {0: point_sum_matrix(alpha, len(grid), step)[index]}, False)
    # The function is taken as 0 past the samples. Where it goes on, a few more keep that cut away from the targets.
    beyond = step * np.arange(1, len(grid) // 20 + 2)
    before, after = grid[0] - beyond[::-1], grid[-1] + beyond
    before, after = before[before > edges[0]], after[after < edges[-1]]
    samples = np.concatenate([before, grid, after])
    return Rule(
        samples, {0: toeplitz(centred_difference_weights(alpha, len(samples), step))[len(before) + index]}, False
    )


class Contraction:
    """How the rules of one term combine, on a tensor product or at scattered points.

    Samples of the function are laid out along one index for each distinct set of points.
    """

    def __init__(self, rules: Sequence[Rule], tensor: bool) -> None:
        self.rules = rules
        rows = "ij"[: len(rules)] if tensor else "i" * len(rules)
        letters = [row if rule.local else node for rule, row, node in zip(rules, rows, "kl", strict=False)]
        self._layout = "".join(dict.fromkeys(letters))
        self._positions = [self._layout.index(letter) for letter in letters]
        first, *rest = (row if rule.local else row + node for rule, row, node in zip(rules, rows, "kl", strict=False))
        self._script = f"{','.join([first, self._layout + '...', *rest])}->{''.join(dict.fromkeys(rows))}..."
        self.orders: list[Orders] = list(product(*(rule.weights for rule in rules)))
        self.local = all(rule.local for rule in rules)
        self._weights: dict[Orders, Any] = {}

    def coordinates(self) -> list[Any]:
        """The points to sample, as arrays that broadcast against each other."""
        axes = range(len(self._layout))
        return [
            rule.points.reshape([-1 if axis == position else 1 for axis in axes])
            for rule, position in zip(self.rules, self._positions, strict=True)
        ]

    def weight(self, order: Orders) -> Any:
        """The weight of one derivative at every target, if all the rules are local."""
        if order not in self._weights:
            shapes = (points.shape for points in self.coordinates())
            parts = (rule.weights[k].reshape(shape) for rule, k, shape in zip(self.rules, order, shapes, strict=True))
            self._weights[order] = reduce(mul, parts).reshape(-1)
        return self._weights[order]

    def apply(self, samples: Mapping[Orders, Any], einsum: Callable[..., Any]) -> Any:
        """The term at every target, in one flat axis, followed by any further axes of the samples."""
        total: Any = None
        if self.local:
            first, *rest = (self.weight(order) * samples[order].reshape(-1) for order in self.orders)
            return sum(rest, first)
        for order in self.orders:
            first, *rest = (rule.weights[k] for rule, k in zip(self.rules, order, strict=True))
            part = einsum(self._script, first, samples[order], *rest)
            total = part if total is None else total + part
        return total.reshape(-1, *samples[self.orders[0]].shape[len(self._layout) :])
