"""The ansatz: a basis with the linear conditions built in.

    u = lift + v - Σ ψ_j B_j(v),   v = factor · N(chart).

Method: the lift meets every built-in condition. The factor vanishes where a value and its first derivatives are given,
and decays at an infinite end. Any other linear condition B_j is projected out with a ψ_j for which B_i(ψ_j) = δ_ij.
So are the initial values of a solution that oscillates, since its quotient by a factor would be no sum of waves.
Source: Lagaris, Likas and Fotiadis, IEEE Trans. Neural Netw. 9, 1998; Mortari, Mathematics 5, 2017.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import product

import numpy as np

from fracreg.arrays import Array
from fracreg.components.bases import Basis
from fracreg.language.calculus import expand
from fracreg.language.operators import IDENTITY, Derivative
from fracreg.language.program import evaluate
from fracreg.language.tree import ONE, ZERO, Expr, Term, substitute, symbol, terms_of
from fracreg.language.vocabulary import call
from fracreg.learning.constraints import Constraints
from fracreg.learning.discretisation import Discretisation, Ranges, discretise
from fracreg.learning.quadrature import SHARPER, WAVE_NODES, pieces_of
from fracreg.learning.rules import Rule, Targets, axis_rule
from fracreg.model.conditions import Condition
from fracreg.model.on_grids import action_of, plain_in_space
from fracreg.model.problem import Problem
from fracreg.numerics.mesh import Mesh

_SHORT_SPLITS = {"time": np.array([-0.8, -0.3]), "space": np.array([-0.5, 0, 0.5])}
_SHORT_NODES = 14
"""A smooth basis in two variables is sampled at so many nodes between those splits. In time they lean to the start."""
_SPARE_DEGREES = 4
"""Beyond the number of conditions, since some monomials are annulled by all of them, as 1 is by slopes."""
_INDEPENDENT = 1e-9


class Ansatz:
    """A problem's unknowns in terms of a basis."""

    def __init__(self, problem: Problem, basis: Basis, discretisation: Discretisation) -> None:
        self.problem, self.basis, self.discretisation = problem, basis, discretisation
        self.charts, self.intervals, self.meshes = (
            discretisation.charts,
            discretisation.intervals,
            discretisation.meshes,
        )
        self.constraints = Constraints(problem, basis.conditions == "built-in", discretisation.built_in)
        self.groups: list[tuple[int, ...]] = [(axis,) for axis in range(len(problem.axes))]
        """The axes that share a rule. Those of a region do, and come before time."""
        if problem.needs_grid:
            self.groups = [problem.domain.space.indices, *([] if problem.time is None else [(problem.time,)])]
        self.order = [axis for group in self.groups for axis in group]
        """The axes as the basis takes them."""
        self.inputs = [self.intervals[axis] for axis in self.order]
        self.shape = basis.weight_shape(self.inputs)
        """The shape of one unknown's weights."""
        self._chain: dict[tuple[str, int], list[list[Expr]]] = {}

    @classmethod
    def choose(
        cls, problem: Problem, basis: Basis, ranges: Ranges, like: "Ansatz | None" = None, sharp: bool = False
    ) -> "Ansatz":
        """The ansatz with a new discretisation, which may follow that of a nearly equal problem."""
        return cls(problem, basis, discretise(problem, basis, ranges, like.discretisation if like else None, sharp))

    def columns(self, unknown: str) -> slice:
        """An unknown's part of the vector of weights."""
        size, index = math.prod(self.shape), self.problem.unknowns.index(unknown)
        return slice(index * size, (index + 1) * size)

    def where(self, targets: Targets) -> dict[str, Array]:
        """Each coordinate at every one of some targets."""
        return dict(zip((self.problem.names[axis] for axis in self.order), targets.flat(), strict=True))

    def scattered(self, points: Sequence[Array]) -> Targets:
        """The targets with some coordinates along each of the problem's axes."""
        grouped = [points[axis] for axis in self.order]
        if self.problem.needs_grid:
            grouped[: self.problem.dimensions] = [np.column_stack(grouped[: self.problem.dimensions])]
        return Targets(grouped, False)

    def ball_factor(self, unknown: str) -> Expr:
        """The factor that is no product over the axes."""
        if not (power := self.discretisation.ball_powers.get(unknown)):
            return ONE
        region = self.problem.domain.space
        offsets = [symbol(axis.name) - middle for axis, middle in zip(region.axes, region.centre, strict=True)]
        inside = 1 - sum((each**2 for each in offsets), ZERO) / region.radius**2
        return inside if power == 1 else call("max", inside, ZERO) ** power

    def factor(self, unknown: str, index: int) -> Expr:
        """The factor along one axis."""
        return self.discretisation.factors[unknown][index].formula(self.charts[index])

    def pieces(self, index: int) -> Array:
        """The edges, in the basis's coordinate, between which the basis and the problem are smooth."""
        return pieces_of(self.basis, self.intervals[index])

    def _derivative_parts(self, unknown: str, index: int, order: int) -> list[Expr]:
        """The formulas c_j in v⁽ᵏ⁾ = Σ c_j N⁽ʲ⁾, by the rules of Leibniz and Faà di Bruno."""
        diff = self.problem.scope.diff
        chain = self._chain.setdefault((unknown, index), [[self.factor(unknown, index)]])
        while len(chain) <= order:
            slope, last = diff(self.charts[index].forward, index), chain[-1]
            pairs = zip([*last, ZERO], [ZERO, *last], strict=True)
            chain.append([diff(same, index) + lower * slope for same, lower in pairs])
        return chain[order]

    def pull_back(self, rule: Rule, unknown: str, index: int) -> Rule:
        """Turn a rule for v into one for N."""
        chart = self.charts[index]
        weights: dict[int, Array] = {}
        for order, given in rule.weights.items():
            for lower, part in enumerate(self._derivative_parts(unknown, index, order)):
                if part is not ZERO:
                    weights[lower] = weights.get(lower, 0) + given * evaluate(part, {chart.name: rule.points})
        pulled = Rule(chart.image(rule.points), weights, rule.local)
        if self.basis.smooth and len(self.charts) > 1 and rule.points is self.meshes[index].nodes:
            return self._shorten(pulled, index)
        return pulled

    def _shorten(self, rule: Rule, index: int) -> Rule:
        """A smooth basis is so in its own coordinate, where a few values stand in for every quadrature node."""
        edges, splits = self.pieces(index), _SHORT_SPLITS[self.intervals[index].role]
        has_waves = len(self.basis.edges(self.intervals[index])) > 2
        edges = np.union1d(edges, Mesh(edges[:2] if has_waves else edges, 1).place(splits))
        if self.intervals[index].sharp:
            edges = np.union1d(edges, Mesh(edges, 1).place(np.linspace(-1, 1, SHARPER["paired"] + 1)[1:-1]))
        mesh = Mesh(edges, WAVE_NODES if has_waves else _SHORT_NODES)
        weights = sum(each @ mesh.on_nodes(mesh.values(rule.points, order)) for order, each in rule.weights.items())
        return Rule(mesh.nodes, {0: weights}, False)

    @cached_property
    def cardinals(self) -> list[dict[str, Expr]]:
        """For each built-in condition in space, the lowest polynomials that give 1 in it and 0 in the others."""
        ends = self.constraints.ends
        chosen: list[tuple[str, Expr]] = []
        matrix = np.empty((len(ends), 0))
        for degree, name in product(range(len(ends) + _SPARE_DEGREES), self.problem.unknowns):
            if len(chosen) == len(ends):
                break
            candidate = self._monomial(name, degree)
            wider = np.column_stack([matrix, [self._functional(each, name, candidate) for each in ends]])
            if np.linalg.matrix_rank(wider, rtol=_INDEPENDENT) > len(chosen):
                chosen.append((name, candidate))
                matrix = wider
        cardinals = [dict.fromkeys(self.problem.unknowns, ZERO) for _ in ends]
        for (name, candidate), shares in zip(chosen, np.linalg.pinv(matrix).tolist(), strict=True):
            for cardinal, share in zip(cardinals, shares, strict=True):
                cardinal[name] += share * candidate
        return cardinals

    def _monomial(self, unknown: str, degree: int) -> Expr:
        """A power along the axis of space, which decays or vanishes wherever the unknown must."""
        space = self.problem.domain.line
        chart, factor = self.charts[space], self.discretisation.factors[unknown][space]
        base = chart.forward
        if chart.kind != "arctan":
            base = (symbol(chart.name) - chart.start) / (chart.stop - chart.start)
        if self.problem.analysis.laplacian_order(unknown):
            return base**degree * factor.formula(chart)
        return base**degree * factor.envelope(chart)

    def _functional(self, condition: Condition, unknown: str, formula: Expr) -> float:
        """The left side of a condition, if one unknown is a formula and the others are 0."""
        space, total = condition.axis, 0.0
        name = self.problem.names[space]
        for term, factor in condition.factors.items():
            if term.unknown != unknown:
                continue
            rule = axis_rule(term.operators[space], name, {name: np.zeros(1)}, self.meshes[space])
            for order, weights in rule.weights.items():
                samples = evaluate(self.problem.scope.diff(formula, space, order), {name: rule.points})
                total += factor.value * (weights @ samples)[0]
        return total

    def lift(self, unknown: str) -> Expr:
        """A formula that meets the built-in conditions."""
        total = self.constraints.taylor[unknown]
        for cardinal, condition in zip(self.cardinals, self.constraints.ends, strict=True):
            total += cardinal[unknown] * self.constraints.mismatch(condition)
        return total

    @cached_property
    def projected(self) -> list[tuple[Condition, dict[str, Expr]]]:
        """The built-in conditions that the factor does not meet, each with its cardinal function."""
        return [
            (condition, cardinal)
            for condition, cardinal in zip(self.constraints.ends, self.cardinals, strict=True)
            if not all(map(self.constraints.is_pinned, condition.factors))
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
            name = f"given {len(given)}"
            given[name] = formula, operators
            return symbol(name)

        if self.problem.needs_grid:
            return self._less_start(self._expand_in_region(term, known), known)
        total = term.expr + known(self.lift(term.unknown), term)
        for condition, cardinal in self.projected:
            space = condition.axis
            across = self.problem.term(term.unknown).along(space, term.operators[space])
            parts = [
                factor * Term(end.unknown, term.operators).along(space, end.operators[space]).expr
                for end, factor in condition.factors.items()
            ]
            total -= known(cardinal[term.unknown], across) * sum(parts, ZERO)
        return self._less_start(total, known)

    @cached_property
    def subtracted(self) -> dict[str, int]:
        """For each unknown whose factor does not vanish at the start of time, the number of its initial values."""
        if (time := self.problem.time) is None:
            return {}
        free = [name for name, factors in self.discretisation.factors.items() if not factors[time].powers]
        counts = {name: self.constraints.pins(name, time, self.problem.axes[time].start) for name in free}
        return {name: count for name, count in counts.items() if count}

    @property
    def is_product(self) -> bool:
        """Whether each unknown is just its lift plus its factor times the basis."""
        return not (self.projected or self.subtracted)

    def _less_start(self, expression: Expr, known: Callable[[Expr, Term], Expr]) -> Expr:
        """Put v less its own initial Taylor polynomial in the place of v, for the `subtracted` unknowns."""
        if (time := self.problem.time) is None or not self.subtracted:
            return expression
        name, start, _ = self.problem.axes[time]
        replacements = {}
        for term in terms_of([expression]):
            in_time = self.problem.term(term.unknown).along(time, term.operators[time])
            replacements[term.expr] = term.expr
            for level in range(self.subtracted.get(term.unknown, 0)):
                power = known((symbol(name) - start) ** level / math.factorial(level), in_time)
                replacements[term.expr] -= power * term.along(time, Derivative(level, at=start)).expr
        return substitute(expression, replacements)

    def _expand_in_region(self, term: Term, known: Callable[[Expr, Term], Expr]) -> Expr:
        """A ball's factor is differentiated here, and is left to the rule of a nonlocal operator."""
        problem, region, time = self.problem, self.problem.domain.space, self.problem.time
        action, in_time, own = action_of(term, region), plain_in_space(term, region), term.expr
        if not action.across:
            if region.ball:
                own = self.ball_factor(term.unknown) * in_time.expr
                for axis, order in zip(region.indices, action.orders, strict=True):
                    own = expand(problem.scope.diff(own, axis, order))
            return own + known(self.lift(term.unknown), term)
        if time is None or not self.constraints.built_in:
            return own
        elapsed = symbol(problem.names[time]) - problem.axes[time].start
        for (name, level), value in problem.initial.items():
            if name == term.unknown:
                power = known(elapsed**level / math.factorial(level), in_time)
                own += known(value, term.along(time, IDENTITY)) * power
        return own
