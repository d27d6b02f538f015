"""The trial solution: a basis with the linear conditions built in.

u = lift + v - Σ ψ_j B_j(v),   v = factor · N(chart).

The lift meets every built-in condition. The factor vanishes where a value and its first derivatives are given, and
decays at an infinite end. Any other linear condition B_j is projected out with a ψ_j for which B_i(ψ_j) = δ_ij.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Literal

import numpy as np

from fracreg.arrays import Array
from fracreg.components.bases import Basis, Interval, LinearBasis, NetworkBasis
from fracreg.errors import StudyError
from fracreg.language.program import evaluate
from fracreg.language.tree import ONE, ZERO, Expr, Term, symbol
from fracreg.learning.charts import Chart, choose_chart
from fracreg.learning.constraints import Constraints
from fracreg.learning.quadrature import quadrature_mesh
from fracreg.learning.rules import Rule, axis_rule
from fracreg.model.conditions import Condition
from fracreg.model.problem import Problem
from fracreg.numerics.mesh import Mesh, graded

Ranges = Mapping[str, tuple[float, float]]


class Trial:
    """A problem's unknowns in terms of a basis."""

    def __init__(self, problem: Problem, basis: Basis, ranges: Ranges, charts: Sequence[Chart] | None = None) -> None:
        self.problem, self.basis = problem, basis
        self.constraints = Constraints(problem, basis.conditions == "built-in")
        self._chain: dict[tuple[str, int], list[list[Expr]]] = {}
        self.charts = list(charts or (self._chart(index, ranges) for index in range(len(problem.axes))))

    def _chart(self, index: int, ranges: Ranges) -> Chart:
        problem = self.problem
        name, start, stop = problem.axes[index]
        if not self.constraints.built_in and (problem.axes[index].bounded or name in ranges):
            return Chart(name, *((start, stop) if problem.axes[index].bounded else ranges[name]))
        resolution = (1e-11 if isinstance(self.basis, LinearBasis) else 1e-6) ** (1 if len(problem.axes) == 1 else 0.66)
        pinned = all(
            self.constraints.pins(each, index, start) >= problem.order(each, index) - 1 for each in problem.unknowns
        )
        return choose_chart(problem, index, resolution, pinned)

    @cached_property
    def intervals(self) -> list[Interval]:
        """What the basis is told of each axis."""
        problem, found = self.problem, []
        for index, chart in enumerate(self.charts):
            start, stop = chart.image(np.array([chart.start, chart.stop])).tolist()
            inner = [point for point in chart.image(problem.breakpoints[index]).tolist() if start < point < stop]
            absorbing = index == problem.space and problem.laplacian_order() is not None
            rough = problem.has_memory(index) or absorbing or (index == problem.time and len(self.charts) > 1)
            role: Literal["alone", "space", "time"] = "time" if index == problem.time else "space"
            order = max(problem.order(name, index) for name in problem.unknowns)
            role = "alone" if len(self.charts) == 1 else role
            found.append(Interval(start, stop, order, tuple(inner), (rough, absorbing), chart.kind != "plain", role))
        return found

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The shape of one unknown's weights."""
        if isinstance(self.basis, LinearBasis):
            return tuple(self.basis.size(interval) for interval in self.intervals)
        if not isinstance(self.basis, NetworkBasis):
            raise StudyError(f"basis.name: {self.basis.name} must subclass LinearBasis or NetworkBasis.")
        return (self.basis.weight_count(self.intervals),)

    @cached_property
    def magnitudes(self) -> Array:
        """The largest value of each function of a linear basis, times the factor."""
        assert isinstance(self.basis, LinearBasis)
        sizes = []
        for index, interval in enumerate(self.intervals):
            images = np.linspace(interval.start, interval.stop, 35)[1:-1]
            points = {self.problem.names[index]: self.charts[index].preimage(images)}
            factor = evaluate(self.factor(self.problem.unknowns[0], index), points)
            sizes.append(np.abs(factor[:, None] * self.basis.functions(interval, images, 0)).max(axis=0))
        return np.asarray(math.prod(np.ix_(*sizes))).ravel()

    def columns(self, unknown: str) -> slice:
        """An unknown's part of the vector of weights."""
        size, index = math.prod(self.shape), self.problem.unknowns.index(unknown)
        return slice(index * size, (index + 1) * size)

    def _envelope(self, unknown: str, index: int) -> Expr:
        chart = self.charts[index]
        if chart.kind != "arctan":
            return ONE
        decay = chart.exponent + (self.problem.laplacian_order(unknown) or 2)
        return (1 + ((symbol(chart.name) - chart.centre) / chart.width) ** 2) ** (-decay / 2)

    def factor(self, unknown: str, index: int) -> Expr:
        """The factor along one axis."""
        chart, factor = self.charts[index], self._envelope(unknown, index)
        x, alpha = symbol(chart.name), self.problem.laplacian_order(unknown) if index == self.problem.space else None
        for end, inward in ((chart.start, 1), (chart.stop, -1)):
            if count := self.constraints.pins(unknown, index, end):
                distance = inward * (x - end)
                power = alpha / 2 if alpha else min(chart.powers.get(unknown, count), count)
                factor *= distance**count * (distance + (chart.gap or 1e-9)) ** (max(power, count - 0.95) - count)
                if chart.kind == "arctan":
                    factor /= (distance + chart.width) ** count
                elif index == self.problem.time and isinstance(self.basis, NetworkBasis):
                    # The factor levels off, so that the network's output has the size of the solution.
                    first = min([0.3 * (chart.stop - end), *(self.problem.breakpoints[index][:1] - end).tolist()])
                    factor /= (distance + first) ** power
        return factor

    def pull_back(self, rule: Rule, unknown: str, index: int) -> Rule:
        """Turn a rule for v into one for N, by the rules of Leibniz and Faà di Bruno."""
        chart, diff = self.charts[index], self.problem.scope.diff
        chain = self._chain.setdefault((unknown, index), [[self.factor(unknown, index)]])
        while len(chain) <= max(rule.weights):
            slope, last = diff(chart.forward, index), chain[-1]
            chain.append([diff(a, index) + b * slope for a, b in zip([*last, ZERO], [ZERO, *last], strict=True)])
        weights: dict[int, Array] = {}
        for k, given in rule.weights.items():
            for j, part in enumerate(chain[k]):
                if part is not ZERO:
                    weights[j] = weights.get(j, 0) + given * evaluate(part, {chart.name: rule.points})
        pulled = Rule(chart.image(rule.points), weights, rule.local)
        shortened = (
            isinstance(self.basis, NetworkBasis) and len(self.charts) > 1 and rule.points is self.meshes[index].nodes
        )
        return self._shorten(pulled, index) if shortened else pulled

    def _shorten(self, rule: Rule, index: int) -> Rule:
        """A network is smooth in its own coordinate, so a few values there stand in for every quadrature node."""
        edges = self.pieces(index)
        splits = np.array([-0.8, -0.3] if self.intervals[index].role == "time" else [-0.5, 0, 0.5])
        mesh = Mesh(np.union1d(edges, Mesh(edges, 1).place(splits)), 10)
        weights = sum(each @ mesh.on_nodes(mesh.values(rule.points, k)) for k, each in rule.weights.items())
        return Rule(mesh.nodes, {0: weights}, False)

    def pieces(self, index: int) -> Array:
        """The edges, in the basis's coordinate, between which the basis and the problem are smooth."""
        interval = self.intervals[index]
        edges = np.union1d(self.basis.edges(interval), interval.breakpoints)
        if isinstance(self.basis, LinearBasis) or interval.role != "alone" or not 0 < len(interval.breakpoints) < 9:
            return edges
        # A network would hide a spike in the gap after a breakpoint, so the points crowd there.
        edges = np.union1d(edges, np.linspace(interval.start, interval.stop, 6))
        after = [graded(point, edges[np.searchsorted(edges, point) + 1], 0.02) for point in interval.breakpoints]
        return np.unique(np.concatenate([edges, *after]))

    @cached_property
    def meshes(self) -> list[Mesh]:
        """For each axis, a mesh whose polynomials stand in for v under nonlocal operators."""
        meshes = []
        for index, (chart, interval) in enumerate(zip(self.charts, self.intervals, strict=True)):
            elements = len(self.basis.edges(interval)) - 1
            size = math.ceil(self.shape[index] / elements) if isinstance(self.basis, LinearBasis) else None
            meshes.append(quadrature_mesh(chart, interval, self.pieces(index), size))
        return meshes

    @cached_property
    def cardinals(self) -> list[dict[str, Expr]]:
        """For each condition in `ends`, the lowest polynomials that give 1 in it and 0 in the others."""
        ends = self.constraints.ends
        chosen: list[tuple[str, Expr]] = []
        matrix = np.empty((len(ends), 0))
        for degree, name in product(range(len(ends) + 4), self.problem.unknowns):
            candidate = self._monomial(name, degree)
            wider = np.column_stack([matrix, [self._functional(each, name, candidate) for each in ends]])
            if np.linalg.matrix_rank(wider, rtol=1e-9) > len(chosen):
                chosen.append((name, candidate))
                matrix = wider
            if len(chosen) == len(ends):
                break
        cardinals = [dict.fromkeys(self.problem.unknowns, ZERO) for _ in ends]
        for (name, candidate), shares in zip(chosen, np.linalg.pinv(matrix).tolist(), strict=True):
            for cardinal, share in zip(cardinals, shares, strict=True):
                cardinal[name] += share * candidate
        return cardinals

    def _monomial(self, unknown: str, degree: int) -> Expr:
        """A power along the space axis, which decays or vanishes wherever the unknown must."""
        space = self.problem.space or 0
        chart = self.charts[space]
        base = (
            chart.forward if chart.kind == "arctan" else (symbol(chart.name) - chart.start) / (chart.stop - chart.start)
        )
        return base**degree * (self.factor if self.problem.laplacian_order(unknown) else self._envelope)(unknown, space)

    def _functional(self, condition: Condition, unknown: str, formula: Expr) -> float:
        """The left side of a condition, if one unknown is a formula and the others are 0."""
        space, total = condition.axis, 0.0
        name = self.problem.names[space]
        for term, factor in condition.factors.items():
            rule = axis_rule(term.operators[space], name, {name: np.zeros(1)}, lambda: self.meshes[space])
            for k, weights in rule.weights.items() if term.unknown == unknown else ():
                total += (
                    factor.value
                    * (weights @ evaluate(self.problem.scope.diff(formula, space, k), {name: rule.points}))[0]
                )
        return total

    def lift(self, unknown: str) -> Expr:
        """A formula that meets the built-in conditions."""
        shares = [
            self.cardinals[j][unknown] * self.constraints.mismatch(each) for j, each in enumerate(self.constraints.ends)
        ]
        return sum(shares, self.constraints.taylor[unknown])

    @cached_property
    def projected(self) -> list[tuple[Condition, dict[str, Expr]]]:
        """The built-in conditions that the factor does not meet, each with its cardinal function."""
        return [
            (each, self.cardinals[j])
            for j, each in enumerate(self.constraints.ends)
            if not all(map(self.constraints.is_pinned, each.factors))
        ]

    def expand(self, term: Term, given: dict[str, tuple[Expr, Term]]) -> Expr:
        """A term of u in terms of v. Operators on formulas become symbols, which are added to `given`."""

        def known(formula: Expr, operators: Term) -> Expr:
            if all(each.local_order is not None and each.at is None for each in operators.operators):
                for axis, operator in enumerate(operators.operators):
                    formula = self.problem.scope.diff(formula, axis, operator.local_order or 0)
                return formula
            if formula is ZERO:
                return ZERO
            given[name := f"given {len(given)}"] = formula, operators
            return symbol(name)

        total, space = term.expr + known(self.lift(term.unknown), term), self.problem.space or 0
        for condition, cardinal in self.projected:
            across = self.problem.term(term.unknown).along(space, term.operators[space])
            parts = [
                factor * Term(end.unknown, term.operators).along(space, end.operators[space]).expr
                for end, factor in condition.factors.items()
            ]
            total -= known(cardinal[term.unknown], across) * sum(parts, ZERO)
        return total
