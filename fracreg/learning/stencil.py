"""Equations at a set of targets, rewritten for the ansatz, with a rule for every term."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from fracreg.arrays import Array
from fracreg.language.operators import IDENTITY, Operator
from fracreg.language.program import evaluate
from fracreg.language.tree import Expr, Term, substitute, terms_of
from fracreg.learning.ansatz import Ansatz
from fracreg.learning.region_rules import merged, nonlocal_rule, on_formula
from fracreg.learning.rules import Contraction, Rule, Targets, axis_rule, columns_of
from fracreg.model.on_grids import action_of


class Stencil:
    """`expressions` hold terms of v, and symbols whose values at the targets are in `values`.

    If `bare`, the given expressions are about v already.
    """

    def __init__(
        self,
        ansatz: Ansatz,
        expressions: Sequence[Expr],
        targets: Targets,
        laplacian: str = "quadrature",
        bare: bool = False,
    ) -> None:
        problem, terms = ansatz.problem, terms_of(expressions)
        along = [pair for term in terms for pair in zip(problem.names, term.operators, strict=True)]
        if any(operator.order.names - {name} for name, operator in along):
            targets = targets.scattered()  # An order that depends on other coordinates is no tensor product.
        self.ansatz, self.targets, self._laplacian = ansatz, targets, laplacian
        columns = [column for each in targets.points for column in columns_of(each)]
        self._where = dict(zip((problem.names[axis] for axis in ansatz.order), columns, strict=True))
        self._axis_rules: dict[tuple[int, Operator], Rule] = {}

        @cache
        def pulled(unknown: str, axis: int, operator: Operator) -> Rule:
            return ansatz.pull_back(self._axis_rule(axis, operator), unknown, axis)

        @cache
        def across_region(term: Term) -> Rule:
            return nonlocal_rule(ansatz, term, targets.points[0])

        def rules_of(term: Term) -> list[Rule]:
            if not self._is_nonlocal(term):
                return self._grouped([pulled(term.unknown, axis, term.operators[axis]) for axis in ansatz.order])
            if (time := problem.time) is None:
                return [across_region(term)]
            return [across_region(term.along(time, IDENTITY)), pulled(term.unknown, time, term.operators[time])]

        given: dict[str, tuple[Expr, Term]] = {}
        expanded = {} if bare else {term.expr: ansatz.expand(term, given) for term in terms}
        self.expressions = [substitute(expression, expanded) for expression in expressions]
        self.terms = terms_of(self.expressions)
        self.rules = list(map(rules_of, self.terms))
        self.values = ansatz.where(targets)
        self.values |= {name: self._on_formula(formula, term) for name, (formula, term) in given.items()}
        self._axis_rules.clear()

    def _is_nonlocal(self, term: Term) -> bool:
        """Whether a term reaches across a region."""
        problem = self.ansatz.problem
        return problem.needs_grid and bool(action_of(term, problem.domain.space).across)

    def _axis_rule(self, axis: int, operator: Operator) -> Rule:
        if (axis, operator) not in self._axis_rules:
            self._axis_rules[axis, operator] = self._find_axis_rule(axis, operator)
        return self._axis_rules[axis, operator]

    def _find_axis_rule(self, axis: int, operator: Operator) -> Rule:
        problem, name = self.ansatz.problem, self.ansatz.problem.names[axis]
        where = {name: self._where[name]} if self.targets.tensor else self._where
        if problem.needs_grid and axis != problem.time and operator.at is not None:
            # The rules of a region's axes must all be local, so the targets themselves move there.
            where, operator = {name: np.full_like(where[name], operator.at)}, operator.taken_at(None)
        return axis_rule(operator, name, where, self.ansatz.meshes[axis], self._laplacian)

    def _grouped(self, rules: list[Rule]) -> list[Rule]:
        count = self.ansatz.problem.dimensions
        return [merged(rules[:count]), *rules[count:]] if self.ansatz.problem.needs_grid else rules

    def _on_formula(self, formula: Expr, term: Term) -> Array:
        problem, order, targets = self.ansatz.problem, self.ansatz.order, self.targets
        if self._is_nonlocal(term):
            in_space = targets.points[0]
            return np.repeat(on_formula(problem, term, formula, in_space), targets.count // len(in_space))
        rules = self._grouped([self._axis_rule(axis, term.operators[axis]) for axis in order])
        contraction, samples = Contraction(rules, targets.tensor), {}
        where = dict(zip(self._where, contraction.coordinates(), strict=True))
        for orders in contraction.orders:
            derivative = formula
            for axis, times in zip(order, orders, strict=True):
                derivative = problem.scope.diff(derivative, axis, times)
            samples[orders] = evaluate(derivative, where)
        return np.asarray(contraction.apply(samples, einsum))


def einsum(script: str, *operands: Array) -> Array:
    """NumPy's einsum, with three operands taken two at a time."""
    return np.asarray(np.einsum(script, *operands, optimize=len(operands) > 2))
